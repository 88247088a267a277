"""Converting to a TFDS folder. tests/extras/tensorflow has TFDS itself load such folders."""

import json

import numpy as np
import pytest

import tfrio
from tests.convert.detection import tree
from tests.convert.samples import picture
from tests.tfds.sample import FOLDER, UNUSUAL_FIELDS, image_files, unusual_example
from tests.tfds.test_features import assert_is_example, plain
from tfrio.convert import convert


def features_of(folder):
    return json.loads((folder / "features.json").read_text())


def children(node):
    return node.get("sequence", {"feature": node})["feature"]["featuresDict"]["features"]


def test_a_folder_keeps_its_splits_features_and_names(tmp_path):
    out = tmp_path / "Copy-1" / "2.0.0"
    assert convert(FOLDER, out, to_format="tfds", shards=2) == {str(out): 6}
    assert features_of(out) == features_of(FOLDER)
    info = json.loads((out / "dataset_info.json").read_text())
    assert (info["name"], info["version"]) == ("copy_1", "2.0.0")
    lengths = {split["name"]: split["shardLengths"] for split in info["splits"]}
    assert lengths == {"train": ["3", "2"], "test": ["1", "0"]}
    dataset = tfrio.open(out, split="train+test")
    assert dataset.class_names == {"label": ["a", "b", "c"]}
    for number, found in zip(range(6), dataset, strict=True):
        assert_is_example(found, number)


@pytest.mark.parametrize("way", ["view", "write", "transform"])
def test_chosen_episodes_keep_the_original_features(tmp_path, path, way):
    source = tfrio.open(FOLDER, split="train")
    view = source.filter(lambda batch: batch["id"] % 2 == 1, columns=["id"]).take(2)
    if way == "write":
        tfrio.write(path, view)
    elif way == "transform":
        tfrio.transform(source, path, lambda batch: batch["id"] % 2 == 1, workers=1)
    convert(view if way == "view" else path, tmp_path / "out", to_format="tfds")
    assert features_of(tmp_path / "out") == features_of(FOLDER)
    for number, found in zip([1, 3], tfrio.open(tmp_path / "out"), strict=True):
        assert_is_example(found, number)


def test_only_changed_features_are_described_afresh(tmp_path, path):
    def change(batch):
        reward = batch["steps/reward"]
        bonus = tfrio.Ragged(reward.values * 2, reward.offsets)
        return {"steps/reward": reward, "steps/bonus": bonus, "score": batch["id"] + 1}

    source = tfrio.open(FOLDER, split="train")
    tfrio.transform(source, path, change, columns=["id", "steps/reward"], workers=1)
    convert(path, tmp_path / "out", to_format="tfds")
    old, new = children(features_of(FOLDER)), children(features_of(tmp_path / "out"))
    assert (old.keys() - new.keys(), new.keys() - old.keys()) == ({"id"}, {"score"})
    assert children(new["steps"]).pop("bonus")["tensor"]["dtype"] == "float32"
    assert all(new[name] == old[name] for name in old.keys() - {"id"})
    assert tfrio.open(tmp_path / "out")[2]["steps/bonus"].tolist() == [4, 18]


def test_columns_keep_their_part_of_the_tree(tmp_path):
    options = {"tfds_split": "test", "columns": ["steps/observation"]}
    convert(FOLDER, tmp_path / "out", to_format="tfds", **options)
    [steps] = children(features_of(tmp_path / "out")).values()
    assert steps["pythonClassName"].endswith("Dataset")
    assert list(tfrio.open(tmp_path / "out", split="test")[0]) == ["steps/observation/image"]


def test_an_image_folder_gets_images_splits_and_class_names(tmp_path):
    files = {f"{name}/{n}.png": picture(seed=n) for name in ("cat", "dog") for n in range(2)}
    shares = {"train": 0.75, "test": 0.25}
    convert(
        tree(tmp_path / "in", files), tmp_path / "out", to_format="tfds", split=shares, shuffle=0
    )
    dataset = tfrio.open(tmp_path / "out", split="train")
    assert (len(dataset), dataset[0]["image/encoded"].shape) == (3, (3, 4, 3))
    assert dataset.class_names == {"image/class/label": ["cat", "dog"]}


def test_files_named_after_splits_become_those_splits(tmp_path):
    paths = [tmp_path / "a-train.tfrecord", tmp_path / "a-val.tfrecord"]
    for number, path in enumerate(paths):
        tfrio.write(path, {"x": [number]}, manifest=False)
    convert(paths, tmp_path / "out", to_format="tfds")
    assert tfrio.read(tmp_path / "out", split="val+train")["x"].tolist() == [1, 0]


def test_every_kind_of_field_keeps_its_values(tmp_path, path):
    tfrio.write(path, map(unusual_example, range(3)), UNUSUAL_FIELDS)
    convert(path, tmp_path / "out", to_format="tfds")
    for found, expected in zip(tfrio.open(tmp_path / "out"), tfrio.open(path), strict=True):
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            assert plain(found[name]) == plain(value), name


def test_what_tfds_has_no_type_for_is_pointed_out(tmp_path, path):
    tfrio.write(path, {"when": np.array(["1970-01-03"], "datetime64[D]")})
    with pytest.warns(UserWarning, match="no times"):
        convert(path, tmp_path / "out", to_format="tfds")
    assert tfrio.read(tmp_path / "out")["when"].tolist() == [2]
    with pytest.raises(tfrio.Error, match="split called 'all'"):
        convert(path, tmp_path / "other", to_format="tfds", split={"all": 1})


def test_missing_values_that_tfds_cannot_leave_out(tmp_path, path):
    tfrio.write(
        path,
        [{"list": [1, 2], "wide": np.float64(0.1)}, {}],
        {"wide": tfrio.Array("f8", optional=True)},
    )
    with pytest.raises(tfrio.SchemaError, match=r"'wide'.*default"):
        convert(path, tmp_path / "out", to_format="tfds")
    fields = {"list": tfrio.Array("int64", (None,), optional=True)}
    fields["wide"] = tfrio.Array("float64", default=-1)
    with pytest.warns(UserWarning, match="'list' is empty in 1 records"):
        convert(path, tmp_path / "out", to_format="tfds", schema=fields)
    found = tfrio.read(tmp_path / "out")
    assert (found["list"].to_list(), found["wide"].tolist()) == ([[1, 2], []], [0.1, -1])


def test_only_image_files_that_tfds_would_misread_become_png(tmp_path, path):
    files = image_files()
    tfrio.write(path, {"x": list(files.values())}, {"x": tfrio.Image((6, 8, 3))})
    convert(path, tmp_path / "out", to_format="tfds")
    stored = tfrio.read(tmp_path / "out", {"x": tfrio.Bytes()})["x"]
    for (name, file), found in zip(files.items(), stored, strict=True):
        is_copied = name.startswith(("PNG", "JPEG L", "JPEG RGB"))
        assert found == file if is_copied else found.startswith(b"\x89PNG"), name
    assert tfrio.read(tmp_path / "out")["x"].tolist() == tfrio.read(path)["x"].tolist()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_masks_keep_their_class_ids(tmp_path, path, dtype):
    files = image_files()
    names = ["PNG 1", "PNG L", "PNG P", "PNG of four colours", "GIF P", "BMP P"]
    field = tfrio.Image((6, 8, 1), dtype=dtype, indices=True)
    tfrio.write(path, {"x": [files[name] for name in names]}, {"x": field})
    convert(path, tmp_path / "out", to_format="tfds")
    found = tfrio.read(tmp_path / "out")["x"]
    assert found.tolist() == tfrio.read(path)["x"].tolist()
    assert np.unique(found[3]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        (tfrio.Array("int64", (2, 0)), np.zeros((2, 0), int), "has a 0"),
        (tfrio.Steps(tfrio.Array("int64", (2, None))), [[[1], [2]], [[1, 2], [3, 4]]], "differ"),
        (tfrio.Steps(tfrio.Image()), [np.zeros((n, 2, 3), "u1") for n in (1, 2)], "differ"),
    ],
)
def test_what_tfds_could_not_read_is_refused(tmp_path, path, field, value, cause):
    tfrio.write(path, [{"x": value}], {"x": field})
    with pytest.raises(tfrio.SchemaError, match=f"'x': TFDS cannot read .*{cause}"):
        convert(path, tmp_path / "out", to_format="tfds")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_opened", [False, True])
def test_a_declared_dtype_converts_the_stored_values(tmp_path, path, is_opened):
    stored = {"raw": tfrio.Array("int16", (2,), "raw"), "list": tfrio.Array("int64")}
    tfrio.write(path, {"raw": [[1, 2]], "list": [3]}, stored)
    fields = {"raw": tfrio.Array("float16", (2,)), "list": tfrio.Array("float32")}
    if is_opened:
        convert(tfrio.open(path, fields), tmp_path / "out", to_format="tfds")
    else:
        convert(path, tmp_path / "out", to_format="tfds", schema=fields)
    found = tfrio.read(tmp_path / "out")
    assert (found["raw"].dtype, found["list"].dtype) == (np.float16, np.float32)
    assert (found["raw"].tolist(), found["list"].tolist()) == ([[1, 2]], [3])


@pytest.mark.parametrize("late", [[300], [1, 2]])
def test_a_record_that_does_not_fit_the_declared_schema_is_refused(tmp_path, path, late):
    tfrio.write(path, [{"x": [1]}, {"x": late}], manifest=False)
    with pytest.raises(tfrio.SchemaError, match="record 1.*'x'"):
        convert(path, tmp_path / "out", to_format="tfds", schema={"x": tfrio.Array("uint8")})
