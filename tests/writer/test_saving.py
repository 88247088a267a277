"""Saving a view: what is saved is what is read, and the manifest hides no feature."""

import io

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.pages import ROOT
from tests.support import assert_same
from tfrio import Array, Bytes, Image, Steps, Text

PEOPLE = {"email": ["a@example.com", "b@example.com"], "label": [0, 1], "ward": [1, 0]}
CLASSES = {"label": ["well", "ill"], "ward": ["secret ward", "other"]}


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy" / "copy.tfrecord"


def stored_keys(path):
    return {name for example in tfrio.open(path, manifest=False) for name in example}


def jpeg(side=64):
    noise = np.random.default_rng(0).integers(0, 255, (side, side, 3), "uint8")
    PIL.Image.fromarray(noise).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.mark.parametrize("schema", [None, "auto", {"label": Array("int64"), "email": Text()}])
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("batched", [False, True])
def test_columns_drops_the_other_features(path, copy, schema, manifest, batched):
    tfrio.write(path, PEOPLE, class_names=CLASSES, manifest=manifest)
    view = tfrio.open(path, schema, columns=["label"])
    tfrio.write(copy, view.batches(5) if batched else view)
    assert_same(tfrio.read(copy), view.read())
    everything = b"".join(file.read_bytes() for file in copy.parent.iterdir())
    assert b"example.com" not in everything and b"secret" not in everything
    assert tfrio.open(copy).class_names == ({"label": CLASSES["label"]} if manifest else {})


def test_columns_given_to_filter_drop_nothing(path, copy):
    tfrio.write(path, PEOPLE)
    tfrio.write(copy, tfrio.open(path).filter(lambda b: b["label"] == 1, columns=["label"]))
    assert list(tfrio.open(copy)) == [{"email": "b@example.com", "label": 1, "ward": 0}]


def test_a_misspelt_column_writes_nothing(path, copy):
    tfrio.write(path, PEOPLE, manifest=False)
    with pytest.raises(tfrio.SchemaError, match="'lable'.*'label'"):
        tfrio.write(copy, tfrio.open(path, columns=["lable"]))
    assert not copy.exists()


def test_a_feature_that_holds_a_shape_stays_and_is_described(path, copy):
    masks = [{"mask": np.ones((2, 3), "uint8"), "id": 1}]
    tfrio.write(path, masks, {"mask": Array("uint8", ("height", "width"))})
    tfrio.write(copy, tfrio.open(path, columns=["mask"]))
    assert stored_keys(copy) == tfrio.open(copy).schema.keys() == {"mask", "height", "width"}
    assert tfrio.open(copy)[0]["mask"].shape == (2, 3)


def test_a_feature_list_is_dropped_apart_from_its_namesake(path, copy):
    schema = {"a": Array("int64"), "steps": Steps(Array("int64"), key="a")}
    tfrio.write(path, [{"a": 1, "steps": [2, 3]}], schema)
    tfrio.write(copy, tfrio.open(path, columns=["a"]))
    assert stored_keys(copy) == {"a"}


@pytest.mark.parametrize("manifest", [True, False])
def test_a_partial_schema_drops_nothing_and_the_manifest_describes_all(path, copy, manifest):
    tfrio.write(path, [{"a": 1, "b": 2.5}, {"a": 2, "b": 0.5, "c": "x"}], manifest=manifest)
    tfrio.write(copy, tfrio.open(path, {"b": Array("int64", key="a")}))
    assert list(tfrio.open(copy).records()) == list(tfrio.open(path).records())
    saved = tfrio.read(copy)
    assert (saved["b"].tolist(), saved["b_"].tolist()) == ([1, 2], [2.5, 0.5])
    assert list(saved) == ["b", "b_", "c"]


def test_a_feature_that_the_sources_manifest_hides_is_described(path, copy):
    tfrio.write(path, PEOPLE)
    manifest = path.with_name(f"_{path.name}.json")
    manifest.write_text(
        manifest.read_text().replace('"email"', '"e"').replace('"text"', '"text", "optional": true')
    )
    tfrio.write(copy, tfrio.open(path))
    assert tfrio.open(copy)[0]["email"] == b"a@example.com"


def test_a_feature_that_no_field_describes_is_refused(path, copy):
    tfrio.write(path, {"a": [1], "b": [1]}, manifest=False)
    tfrio.write(other := path.with_name("other"), {"a": [2], "b": ["x"]}, manifest=False)
    view = tfrio.open([path, other], {"a": Array("int64")})
    with pytest.raises(tfrio.SchemaError, match="'b'.*manifest=False"):
        tfrio.write(copy, view)
    tfrio.write(copy, view, manifest=False)
    assert tfrio.open(copy).count() == 2


@pytest.mark.parametrize("shards", [None, 2])
def test_skipped_records_are_left_out_and_reported_once(path, copy, shards):
    tfrio.write(path, {"image": [jpeg(), jpeg()[:1000], jpeg()]}, manifest=False)
    lost = []
    tfrio.write(copy, tfrio.open(path, {"image": Image()}, on_error=lost.append), shards=shards)
    assert len(lost) == 1 and "record 1" in lost[0].reason
    assert tfrio.read(copy, {"image": Bytes()})["image"].tolist() == [jpeg(), jpeg()]


def test_a_record_that_reading_refuses_is_not_saved(path, copy):
    tfrio.write(path, {"a": [[1], [2, 3]]}, manifest=False)
    with pytest.raises(tfrio.SchemaError, match="record 1"):
        tfrio.write(copy, tfrio.open(path, {"a": Array("int64")}))


def test_resized_images_are_stored_at_their_new_size(path, copy):
    tfrio.write(path, {"image": [jpeg(200), jpeg(150)], "id": [1, 2]}, manifest=False)
    view = tfrio.open(path, {"image": Image((8, 8, 3), resize="crop")})
    tfrio.write(copy, view)
    assert np.array_equal(
        tfrio.read(copy, {"image": Image((8, 8, 3))})["image"], view.read()["image"]
    )
    assert tfrio.read(copy)["id"].tolist() == [1, 2]


def test_a_converted_array_is_stored_in_its_new_dtype(path, copy):
    tfrio.write(path, {"tokens": np.array([[1, 2, 3, 4]], "uint16"), "x": np.array([[0.1]])})
    view = tfrio.open(path, {"tokens": Array("int32", (None,))})
    assert view[0]["tokens"].tolist() == [1, 2, 3, 4]
    tfrio.write(copy, view, float32=True)
    saved = tfrio.open(copy)[0]
    assert (saved["tokens"].dtype, saved["tokens"].tolist()) == (np.int32, [1, 2, 3, 4])
    assert tfrio.read(copy, manifest=False)["x"].tolist() == [np.float32(0.1)]


def test_files_that_store_different_dtypes_are_not_reinterpreted(path, copy):
    tfrio.write(path, {"a": np.ones((1, 4), "uint8")})
    tfrio.write(copy, {"a": np.ones((1, 4), "uint16")})
    declared = {"a": Array("uint16", (None,))}
    with pytest.raises(tfrio.SchemaError, match="different dtypes"):
        tfrio.open([path, copy], declared)
    with pytest.raises(tfrio.SchemaError, match="different stored dtypes"):
        tfrio.mix([tfrio.open(p, declared) for p in (path, copy)], seed=0, until="all")


def test_chosen_tfds_features_are_saved_with_their_parts(copy):
    view = tfrio.open(ROOT / "tests/tfds/data", split="test", columns=["dynamic", "id"])
    tfrio.write(copy, view)
    assert stored_keys(copy) == tfrio.open(copy).schema.keys() == view.schema.keys()


def test_a_manifest_keeps_no_tfds_description_of_a_dropped_feature(copy, path):
    source = ROOT / "tests/compatibility/fixtures/0.2.0/converted/from_tfds.tfrecord"

    def describe_image(saved):
        document = tfrio.open(saved)._reader.description.tfds_features
        return document["featuresDict"]["features"]["image"]["featuresDict"]["features"]

    whole = describe_image(source)
    tfrio.write(copy, tfrio.open(source, columns=["image/encoded"]))
    assert describe_image(copy) == {"encoded": whole["encoded"]}
    tfrio.transform(
        source, path, lambda batch: {"name": batch["image/filename"]}, columns=["image/filename"]
    )
    del whole["filename"]
    assert describe_image(path) == whole


@pytest.mark.parametrize(("drop_remainder", "end"), [(False, 10), (True, 9)])
@pytest.mark.parametrize("shards", [None, 2])
def test_batches_are_written_as_their_remaining_rows(path, copy, drop_remainder, end, shards):
    tfrio.write(path, {"id": np.arange(10)})
    batches = tfrio.open(path).batches(3, drop_remainder=drop_remainder)
    next(batches)
    tfrio.write(copy, batches, shards=shards)
    assert tfrio.read(copy)["id"].tolist() == list(range(3, end))


def test_a_filter_is_asked_once_about_each_record(path, copy):
    tfrio.write(path, {"id": np.arange(100) % 50})
    seen = set()

    def is_new(batch):
        return np.array([n not in seen and not seen.add(n) for n in batch["id"].tolist()])

    tfrio.write(copy, tfrio.open(path).filter(is_new), shards=4)
    assert tfrio.read(copy)["id"].tolist() == list(range(50))


def test_an_appended_view_keeps_or_widens_the_schema(path, copy):
    tfrio.write(path, {"a": np.ones((2, 3), "uint8"), "b": [1, 2]})
    tfrio.write(copy, {"a": np.ones((1, 3), "uint8")})
    tfrio.write(copy, tfrio.open(path), append=True)
    tfrio.write(copy, tfrio.open(path, manifest=False), append=True)
    saved = tfrio.read(copy)
    assert (saved["a"].shape, saved["b"].tolist()) == ((5, 3), [None, 1, 2, 1, 2])
    tfrio.write(path, {"a": np.ones((2, 3), "int16")})
    with pytest.raises(tfrio.SchemaError, match="nothing was appended"):
        tfrio.write(copy, tfrio.open(path), append=True)
    assert len(tfrio.open(copy)) == 5
