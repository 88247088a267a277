"""What is stored, and what the manifest says of it."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.support import assert_same, example, framed
from tfrio import Array, Bytes, Image, Steps, Text


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.tfrecord"


def jpeg(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=40)
    return file.getvalue()


JPEGS = [jpeg(seed) for seed in range(6)]


@pytest.fixture(params=[(8, 8, 3), (None, None, 3)])
def photos(request, path):
    schema = {"photo": Image(request.param, "jpeg")}
    tfrio.write(path, {"photo": JPEGS, "id": np.arange(6)}, schema)
    return path


def stored(path, name="photo"):
    return tfrio.read(path, {name: Bytes()})[name].tolist()


@pytest.mark.parametrize(
    ("fn", "columns", "rows"),
    [
        (lambda b: b | {"new": 1}, None, range(6)),
        (lambda b: b | {"new": 1}, ["photo"], range(6)),
        (lambda b: b | {"new": 1}, ["id"], range(6)),
        (lambda b: {"photo": b["photo"][[4, 1]], "new": 1}, None, [4, 1]),
    ],
)
def test_images_left_alone_keep_their_bytes(photos, out, fn, rows, columns):
    tfrio.transform(photos, out, fn, columns=columns, workers=1)
    assert stored(out) == [JPEGS[row] for row in rows]
    assert tfrio.open(out).schema["photo"] == tfrio.open(photos).schema["photo"]


@pytest.mark.parametrize(
    ("fn", "rows"),
    [
        (lambda b: {"photo": [p.copy() for p in b["photo"]][::2]}, [0, 2, 4]),
        (lambda b: {"photo": np.stack(list(b["photo"]))[3:]}, [3, 4, 5]),
    ],
)
def test_copied_images_keep_their_bytes_but_cannot_lead_hidden_features(photos, out, fn, rows):
    with pytest.raises(ValueError, match="3 rows for a batch of 6"):
        tfrio.transform(photos, out, fn, columns=["photo"], workers=1)
    tfrio.transform(photos, out, fn, workers=1)
    assert stored(out) == [JPEGS[row] for row in rows]
    assert tfrio.open(out).schema["photo"] == tfrio.open(photos).schema["photo"]


def test_only_the_image_edited_in_place_is_encoded_again(photos, out):
    def blacken(batch):
        batch["photo"][2][:] = 0
        return batch

    tfrio.transform(photos, out, blacken, workers=1)
    assert [a == b for a, b in zip(stored(out), JPEGS, strict=True)] == [i != 2 for i in range(6)]
    assert not tfrio.open(out)[2]["photo"].any()


def test_a_renamed_image_keeps_its_bytes(photos, out):
    tfrio.transform(photos, out, lambda b: {"picture": b["photo"]}, workers=1)
    assert stored(out, "picture") == JPEGS
    assert list(tfrio.open(out).schema) == ["picture"]


def test_a_cropped_image_stays_an_image(photos, out):
    def crop(batch):
        return {"photo": [p[: 1 + i] for p, i in zip(batch["photo"], batch["id"], strict=True)]}

    tfrio.transform(photos, out, crop, batch_size=2, workers=1)
    assert [len(photo) for photo in tfrio.read(out)["photo"]] == [1, 2, 3, 4, 5, 6]
    assert all(content.startswith(b"\xff\xd8") for content in stored(out))


def test_a_declared_field_is_used_even_for_a_column_left_alone(photos, out):
    tfrio.transform(photos, out, lambda b: b, schema={"photo": Image((8, 8, 3))}, workers=1)
    assert all(content.startswith(b"\x89PNG") for content in stored(out))
    assert_same(tfrio.read(out)["photo"], np.stack(tfrio.read(photos)["photo"]))


SCHEMA = {
    "id": Array("int64"),
    "wide": Array("float64", (2,), key="stored/wide"),
    "grid": Array("uint8", (None, None), "tensor"),
    "sized": Array("uint8", ("h", 2)),
    "h": Array("int64"),
    "name": Text(optional=True),
    "count": Array("int32", default=-1),
    "maybe": Array("float32", optional=True),
    "tokens": Array("int64", (None,)),
    "steps": Steps(Array("int64", (None,)), optional=True),
}


def rich(i):
    return {
        "id": i,
        "wide": np.array([i, np.nan]),
        "grid": np.full((i, 3 - i % 3), i, np.uint8),
        "sized": np.full((i + 1, 2), i, np.uint8),
        "name": f"n{i}" if i % 2 else None,
        "count": i if i % 3 else None,
        "maybe": None if i % 2 else 0.5,
        "tokens": list(range(i)),
        "steps": [[i] * k for k in range(i)] if i != 4 else None,
    }


@pytest.mark.parametrize(
    ("columns", "step"), [(None, 1), (None, -1), (None, -2), *(([name], 1) for name in SCHEMA)]
)
def test_every_kind_of_feature_passes_through(path, out, tmp_path, columns, step):
    tfrio.write(path, map(rich, range(7)), SCHEMA)

    def fn(batch):
        return {name: column[::step] for name, column in batch.items()} | {"new": "x"}

    tfrio.transform(path, out, fn, columns=columns, workers=1)
    expected = tmp_path / "expected"
    tfrio.write(expected, [rich(i) | {"new": "x"} for i in range(7)[::step]], SCHEMA)
    assert out.read_bytes() == expected.read_bytes()
    assert tfrio.open(out).schema == tfrio.open(expected).schema


def test_changed_columns_keep_their_fields(path, out, tmp_path):
    tfrio.write(path, map(rich, range(7)), SCHEMA)
    tfrio.write(other := tmp_path / "other", map(rich, range(7, 14)), SCHEMA)
    tfrio.transform(path, out, lambda b: tfrio.read(other), workers=1)
    assert_same(tfrio.read(out), tfrio.read(other))
    assert tfrio.open(out).schema == tfrio.open(other).schema


def test_a_column_of_another_dtype_or_shape_gets_a_new_field(path, out):
    tfrio.write(path, {"x": np.ones((3, 4), np.uint8), "y": np.ones((3, 4), np.uint8)})
    changed = {"x": np.full((3, 4), 0.5, np.float32), "y": np.ones((3, 2), np.uint8)}
    tfrio.transform(path, out, lambda b: changed, workers=1)
    assert_same(tfrio.read(out), changed)


def test_sizes_stay_with_the_array_that_needs_them(path, out):
    tfrio.write(path, map(rich, range(3)), SCHEMA)
    tfrio.transform(path, out, lambda b: {"sized": b["sized"]}, workers=1)
    assert_same(tfrio.read(out), tfrio.read(path, columns=["sized", "h"]))
    with pytest.raises(tfrio.SchemaError, match="'h'"):
        tfrio.transform(path, out, lambda b: b | {"sized": [s[:1] for s in b["sized"]]}, workers=1)
    with pytest.raises(tfrio.SchemaError, match="'sized'"):
        tfrio.transform(path, out, lambda b: b | {"h": b["h"] + 1}, workers=1)


def test_batches_that_differ_share_one_schema(path, out):
    tfrio.write(path, {"id": np.arange(3)})
    made = [
        {"a": [None], "b": [[]], "c": np.ones((1, 2), np.int32)},
        {"a": ["x"], "b": [[1.5]], "c": np.ones((1, 3), np.int32), "d": [4]},
        {"a": [None], "b": [[]], "c": np.ones((1, 2), np.int32)},
    ]
    tfrio.transform(path, out, lambda b: made[b["id"][0]], batch_size=1, workers=1)
    found = tfrio.read(out)
    assert found["a"].tolist() == [None, "x", None]
    assert found["b"].to_list() == [[], [1.5], []]
    assert found["c"].lengths.tolist() == [2, 3, 2]
    assert found["d"].tolist() == [None, 4, None]


def test_batches_that_conflict_are_refused(path, out):
    tfrio.write(path, {"id": np.arange(2)})

    def fn(batch):
        return {"x": [0.5 if batch["id"][0] else 1]}

    with pytest.raises(tfrio.SchemaError, match="schema="):
        tfrio.transform(path, out, fn, batch_size=1, workers=1)
    tfrio.transform(path, out, fn, batch_size=1, workers=1, schema={"x": Array("float32")})
    assert tfrio.read(out)["x"].tolist() == [1, 0.5]


def foreign(i, **more):
    return example(id=[i], blob=[b"\x00" * i], xs=[0.5] * (i + 1), **more)


def test_a_filter_of_a_foreign_file_copies_its_records(path, out):
    unpacked = bytes.fromhex("0a0c0a0a0a02696412041a020807")
    path.write_bytes(framed(foreign(0), unpacked, foreign(2)))
    tfrio.transform(path, out, lambda b: np.asarray(b["id"]) > 0, columns="id", workers=1)
    assert out.read_bytes() == framed(unpacked, foreign(2))
    assert tfrio.open(out).schema is None


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_a_foreign_file_gains_a_column(path, out, columns):
    path.write_bytes(framed(*map(foreign, range(5))))

    def fn(batch):
        return batch | {"twice": np.asarray(batch["id"]).astype(np.uint8) * 2}

    tfrio.transform(path, out, fn, columns=columns, batch_size=2, workers=1)
    assert out.read_bytes() == framed(*(foreign(i, twice=[bytes([2 * i])]) for i in range(5)))
    found = tfrio.read(out)
    assert_same(found["twice"], np.arange(0, 10, 2, np.uint8)[:, None])
    assert_same(found["id"], np.arange(5, dtype=np.int64))
    assert found["xs"].lengths.tolist() == [1, 2, 3, 4, 5]


def test_features_outside_a_given_schema_are_kept(path, out):
    path.write_bytes(framed(*map(foreign, range(3))))
    source = tfrio.open(path, {"id": Array("int64")})
    tfrio.transform(source, out, lambda b: b | {"next": b["id"] + 1}, workers=1)
    assert out.read_bytes() == framed(*(foreign(i, next=[i + 1]) for i in range(3)))


def test_class_names_stay_unless_their_feature_changes(out):
    source = tfrio.open(
        Path(__file__).parents[1] / "tfds" / "data", split="train", columns=["label"]
    )
    tfrio.transform(source, out, lambda b: b | {"new": 1}, workers=1)
    assert tfrio.open(out).class_names["label"] == source.class_names["label"]
    tfrio.transform(source, out, lambda b: {"label": b["label"] + 10}, workers=1)
    assert "label" not in tfrio.open(out).class_names


@pytest.fixture
def labelled(path):
    """Six pets, whose labels have class names."""
    source = Path(__file__).parents[1] / "compatibility/fixtures/0.2.0/converted/pictures.tfrecord"
    return tfrio.open(source).repeat(2)


LABEL = "image/class/label"


def of_dogs(batch):
    return {name: column[batch[LABEL] == 1] for name, column in batch.items()}


def test_class_names_stay_when_a_dict_drops_rows(labelled, out):
    tfrio.transform(labelled, out, of_dogs)
    assert tfrio.read(out)[LABEL].tolist() == [1] * 4
    assert tfrio.open(out).class_names == labelled.class_names


@pytest.mark.parametrize(
    "fn",
    [
        lambda b: b | {LABEL: 1 - b[LABEL]},
        lambda b: of_dogs(b) | {LABEL: of_dogs(b)[LABEL] - 1},
        lambda b: {LABEL: of_dogs(b)[LABEL] - 1, "new": 1},
    ],
)
def test_new_labels_lose_the_names_even_if_they_are_among_the_old(labelled, out, fn):
    tfrio.transform(labelled, out, fn)
    assert not tfrio.open(out).class_names


@pytest.mark.parametrize("shards", [None, 2])
def test_new_labels_can_be_given_names(labelled, out, shards):
    names = {LABEL: ["dog", "cat"]}
    options = {"class_names": names, "shards": shards}
    tfrio.transform(labelled, out, lambda b: b | {LABEL: 1 - b[LABEL]}, **options)
    assert tfrio.open(out).class_names == names


def test_a_name_in_columns_selects_what_is_under_it(labelled, out):
    seen = []
    tfrio.transform(labelled, out, seen.extend, columns=["image/class"])
    assert sorted(seen) == [LABEL, "image/class/text"]


@pytest.mark.parametrize("shards", [None, 2])
def test_the_writers_options(path, out, shards):
    tfrio.write(path, {"id": np.arange(3)})
    options = {"float32": True, "compression": "gzip", "manifest": False, "shards": shards}
    tfrio.transform(path, out, lambda b: {"half": b["id"] / 2}, **options)
    files = sorted(out.parent.glob("*out*"))
    assert [file.read_bytes()[:2] for file in files] == [b"\x1f\x8b"] * (shards or 1)
    assert_same(tfrio.read(files)["half"], np.float32([0, 0.5, 1]))


def test_a_feature_of_two_kinds_can_be_filtered_but_not_described(path, out):
    payloads = [example(id=[0], odd=[1]), example(id=[1], odd=[b"x"])]
    path.write_bytes(framed(*payloads))
    tfrio.transform(path, out, lambda b: [1, 0], columns=["id"])
    assert out.read_bytes() == framed(*payloads[::-1])
    with pytest.raises(tfrio.SchemaError, match="'odd'.*kind differs"):
        tfrio.transform(path, out, lambda b: b | {"new": 1}, columns=["id"])


def test_too_many_keys_in_a_batch_is_a_clear_error(path, out):
    path.write_bytes(framed(*(example(id=[n], **{f"k{n}": [1]}) for n in range(1100))))
    options = {"fn": lambda b: {"id": np.asarray(b["id"]) + 1}, "columns": ["id"]}
    with pytest.raises(tfrio.LimitError, match="lower batch_size"):
        tfrio.transform(path, out, batch_size=1100, **options)
