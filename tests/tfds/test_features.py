"""Each kind of TFDS feature. The files in data/ were written by TFDS's own encoders."""

import json
import pickle
import zlib

import numpy as np
import pytest

import tfrio
from tests.convert.samples import picture
from tests.support import assert_same, framed
from tests.support import example as payload
from tests.tfds.sample import FOLDER, example
from tfrio._read.auto import with_stored_parts

TFDS = "tensorflow_datasets.core.features."


def plain(value):
    if isinstance(value, tfrio.Ragged):
        return value.to_list()
    if isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def assert_is_example(found, number):
    expected = example(number)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if isinstance(value, list):
            assert plain(found[name]) == plain(value), name
        else:
            assert_same(found[name], value)


def folder_of(tmp_path, features, *payloads):
    root = {"pythonClassName": TFDS + "FeaturesDict", "featuresDict": {"features": features}}
    (tmp_path / "features.json").write_text(json.dumps(root))
    (tmp_path / "d-train.tfrecord-00000-of-00001").write_bytes(framed(*payloads))
    return tmp_path


def tensor(dtype, *dims, **options):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": list(map(str, dims))}, **options}}


def sequence(feature):
    return {"sequence": {"feature": feature, "length": "-1"}}


def test_examples_are_what_tfds_was_given():
    dataset = pickle.loads(pickle.dumps(tfrio.open(FOLDER, split="train")))
    for number, found in zip(range(5), dataset, strict=True):
        assert_is_example(found, number)
        assert_is_example(dataset[number], number)


def test_batches_hold_the_same_rows():
    dataset = tfrio.open(FOLDER, split="train")
    for batch in (dataset.read(), next(dataset.batches(5)), dataset[:]):
        assert batch["depth"].shape == (5, 2, 3, 1)
        for number in range(5):
            row = {name: column[number] for name, column in batch.items()}
            assert_is_example(row | {"maybe": row["maybe"] or None}, number)
    assert {len(column) for column in dataset.take(0).read().values()} == {0}


def test_columns_choose_features():
    assert list(tfrio.read(FOLDER, split="test", columns=["words", "id"])) == ["words", "id"]
    assert tfrio.open(FOLDER, split="test", columns=["raw"]).schema == {
        "raw": tfrio.Array("float64", (2, 2), "raw")
    }
    with pytest.raises(tfrio.SchemaError, match="'step'"):
        tfrio.open(FOLDER, split="test", columns=["step"])


def test_a_schema_or_manifest_false_sets_the_features_aside():
    stored = tfrio.read(FOLDER, split="test", manifest=False)
    assert stored["image"][0].startswith(b"\x89PNG")
    assert "dynamic/shape" in stored
    assert_same(tfrio.read(FOLDER, {"id": tfrio.Array("int8")}, split="test"), {"id": np.int8([5])})


def test_a_copy_keeps_every_stored_part(path):
    tfrio.write(path, tfrio.open(FOLDER, split="test"))
    [copied] = tfrio.open(path)
    assert_same(copied["image"], example(5)["image"])
    assert copied["dynamic/shape"].tolist() == [[6, 3, 2]]


def test_stored_parts_match_the_schema():
    dataset = tfrio.open(FOLDER, split="test", columns=["dynamic", "id"])
    parts = tfrio.Dataset(with_stored_parts(dataset._reader))
    assert list(parts[0]) == list(parts.schema) == ["dynamic/value", "dynamic/shape", "id"]


def test_old_files_with_type_and_content(tmp_path):
    def node(name, content, **more):
        return {"type": TFDS + name, "content": content, **more}

    item = node("feature.Tensor", {"shape": [2], "dtype": "uint8"})
    as_proto = json.dumps(tensor("bool")["tensor"])
    features = {
        "pairs": node("sequence_feature.Sequence", {"feature": item, "length": None}),
        "text": node("text_feature.Text", {}),
        "flag": node("tensor_feature.Tensor", as_proto, proto_cls="TensorFeature"),
    }
    folder_of(tmp_path, {}, payload(pairs=[1, 2, 3, 4], text=[b"a"], flag=[1]))
    (tmp_path / "features.json").write_text(json.dumps(node("FeaturesDict", features)))
    expected = {"pairs": np.uint8([[1, 2], [3, 4]]), "text": "a", "flag": np.True_}
    assert_same(tfrio.open(tmp_path)[0], expected)


@pytest.mark.parametrize(
    "node",
    [
        {"pythonClassName": "mine.Graph", "jsonFeature": {"json": "{}"}},
        {"pythonClassName": "mine.Graph", "newKind": {}},
        tensor("bfloat16"),
        {"image": {"dtype": "uint16", "shape": {"dimensions": ["2", "2", "3"]}}},
    ],
)
def test_an_unknown_feature_stays_as_stored(tmp_path, node):
    record = payload(**{"g": [b"x"], "g/edges": [1, 2], "gap": [9], "n": [3]})
    folder_of(tmp_path, {"g": node, "n": tensor("int8")}, record, record)
    with pytest.warns(UserWarning, match="'g'.*as it is stored"):
        dataset = tfrio.open(tmp_path)
    assert plain(dataset[0]["g"]) == [b"x"]
    assert {name: plain(c) for name, c in dataset.read().items()} == {
        "n": [3, 3],
        "g": [b"x", b"x"],
        "g/edges": [[1, 2], [1, 2]],
    }
    assert list(tfrio.read(tmp_path, columns=["n"])) == ["n"]
    assert list(tfrio.Dataset(with_stored_parts(dataset._reader)).schema) == ["n", "g", "g/edges"]


def test_optional_features_that_are_assembled(tmp_path):
    features = {
        "z": tensor("uint8", 2, encoding="zlib", optional=True),
        "u": tensor("uint64", optional=True),
    }
    folder_of(tmp_path, features, payload(z=[zlib.compress(b"\1\2")], u=[-1]), payload())
    assert [{n: plain(v) for n, v in found.items()} for found in tfrio.open(tmp_path)] == [
        {"z": [1, 2], "u": 2**64 - 1},
        {"z": None, "u": None},
    ]


ZIPPED = tensor("uint8", 2, encoding="zlib")
DYNAMIC = tensor("uint8", -1, -1, 1, encoding="zlib")
NESTED = sequence(sequence(tensor("int64")))
TWO = zlib.compress(b"ab")


@pytest.mark.parametrize(
    ("node", "stored", "cause"),
    [
        (ZIPPED, {"x": [b"junk"]}, "broken"),
        (ZIPPED, {"x": [TWO[:-2]]}, "whole zlib stream"),
        (ZIPPED, {"x": [TWO, TWO]}, "found 2"),
        (ZIPPED, {"x": [zlib.compress(bytes(10**6))]}, "more than 2 bytes"),
        (ZIPPED, {"x": [zlib.compress(b"a")]}, "needs 2 bytes, found 1"),
        (DYNAMIC, {"x/value": [TWO], "x/shape": [-1, 2, 1]}, "expected the shape"),
        (DYNAMIC, {"x/value": [TWO], "x/shape": [1, 1, 2]}, "expected the shape"),
        (DYNAMIC, {"x/value": [TWO], "x/shape": []}, "lacks a shape"),
        (DYNAMIC, {"x/value": [TWO], "x/shape": [2**40, 2**40, 1]}, "limit"),
        (NESTED, {"x/ragged_flat_values": [1, 2], "x/ragged_row_lengths_0": [1]}, "add up to 1"),
        (NESTED, {"x/ragged_flat_values": [1], "x/ragged_row_lengths_0": [2, -1]}, "not fit"),
    ],
)
def test_parts_that_do_not_fit_are_named(tmp_path, node, stored, cause):
    folder_of(tmp_path, {"x": node}, payload(**stored))
    with pytest.raises(tfrio.Error, match=cause) as caught:
        tfrio.read(tmp_path)
    assert (caught.value.feature, caught.value.record) == ("x", 0)


def test_a_bad_record_can_be_skipped(tmp_path):
    folder_of(tmp_path, {"x": ZIPPED}, payload(x=[TWO]), payload(x=[b"junk"]), payload(x=[TWO]))
    damage = []
    assert tfrio.read(tmp_path, on_error=damage.append)["x"].shape == (2, 2)
    assert len(damage) == 1


@pytest.mark.parametrize(
    "node", [7, {"tensor": []}, {"sequence": {}}, tensor("int8", "x"), tensor("int8", 2**40)]
)
def test_a_malformed_description_says_how_to_read_anyway(tmp_path, node):
    folder_of(tmp_path, {"x": node}, payload(x=[1]))
    with pytest.raises(tfrio.Error, match=r"features\.json.*manifest=False"):
        tfrio.open(tmp_path)
    assert tfrio.read(tmp_path, manifest=False)["x"].tolist() == [1]


def test_a_name_selects_everything_under_it():
    dataset = tfrio.open(FOLDER, split="train", columns=["steps/observation", "pair"])
    assert list(dataset[1]) == ["steps/observation/image", "pair/de", "pair/en"]
    whole = tfrio.open(FOLDER, split="train")
    longer = whole.filter(lambda batch: batch["steps/reward"].lengths > 1, columns=["steps"])
    assert [found["id"] for found in longer] == [2]


def test_class_names_come_from_the_label_files(tmp_path):
    assert tfrio.open(FOLDER, split="test").class_names == {"label": ["a", "b", "c"]}
    label = {"classLabel": {"numClasses": "2"}}
    objects = sequence({"featuresDict": {"features": {"a/b": label, "unnamed": label}}})
    (tmp_path / "objects-a.b.labels.txt").write_bytes("é \r\n\r\nx y".encode())
    found = tfrio.open(folder_of(tmp_path, {"objects": objects})).class_names
    assert found == {"objects/a/b": ["é", "x y"]}


def test_equal_frames_of_an_unstated_size_are_one_array(tmp_path):
    video = {"video": {"shape": {"dimensions": ["-1", "-1", "-1", "3"]}}}
    clips = [[picture()] * 2, [picture(), picture(size=(2, 2))]]
    dataset = tfrio.open(folder_of(tmp_path, {"v": video}, *(payload(v=clip) for clip in clips)))
    equal, uneven = (found["v"] for found in dataset)
    assert (equal.shape, equal.dtype) == ((2, 3, 4, 3), np.uint8)
    assert [frame.shape for frame in uneven] == [(3, 4, 3), (2, 2, 3)]
    assert dataset.read()["v"][0].shape == (2, 3, 4, 3)


def test_text_that_is_not_utf8_points_to_bytes(tmp_path):
    folder = folder_of(tmp_path, {"t": {"text": {}}}, payload(t=[b"\xff"]))
    with pytest.raises(tfrio.SchemaError, match=r"'t'.*not UTF-8.*Bytes"):
        tfrio.read(folder)
    assert tfrio.read(folder, {"t": tfrio.Bytes()})["t"].tolist() == [b"\xff"]


@pytest.mark.parametrize("content, names", [(b"a\rb\r", {"x": ["a", "b"]}), (b"\n", {})])
def test_label_files_with_other_line_ends_or_no_names(tmp_path, content, names):
    (tmp_path / "x.labels.txt").write_bytes(content)
    label = {"classLabel": {"numClasses": "2"}}
    assert tfrio.open(folder_of(tmp_path, {"x": label})).class_names == names


def test_a_key_that_the_description_lacks_is_named(tmp_path):
    with pytest.raises(tfrio.FormatError, match="lacks the key 'dtype'"):
        tfrio.open(folder_of(tmp_path, {"x": {"tensor": {}}}))
