"""YOLO with a data.yaml, which needs PyYAML."""

import pytest
import yaml
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import tfrio
from tests.convert.detection import CAT, JPEG, YOLO_CAT, boxes, record, tree
from tests.convert.detection_sets import WRITERS, check_conversion, photo_sets
from tfrio.convert import convert

DOG = ("dog", 2, *CAT[2:])


def pair(images, labels, name, row):
    return {f"{images}/{name}.jpg": JPEG, f"{labels}/{name}.txt": row}


def two_splits(images, labels):
    train = pair(images.format("train"), labels.format("train"), "a", YOLO_CAT)
    return train | pair(images.format("hold"), labels.format("hold"), "b", "1" + YOLO_CAT[1:])


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize(
    "files",
    [
        two_splits("images/{}", "labels/{}")
        | {"data.yaml": "path: ../datasets/x\ntrain: images/train\nval: images/hold\ntest:\n"},
        two_splits("{}/images", "{}/labels")
        | {"data.yaml": "train: ../train/images\nval: ../hold/images\ntest: ../test/images\n"},
        two_splits("images/{}", "labels/{}")
        | {"data.yaml": "train: [/content/x/images/train/]\nval: D:\\x\\Images\\hold\n"},
        two_splits("images/{}", "labels/{}")
        | {"data.yaml": "train: one.txt\nval: /old/two.txt\n"}
        | {"one.txt": "./images/train/a.jpg\n", "two.txt": "data/images/hold/b.jpg\n"},
    ],
)
def test_stale_paths_still_give_the_splits(tmp_path, files, source):
    files = files | {"data.yaml": files["data.yaml"] + "names:\n  1: dog\n  0: cat\n"}
    convert(tree(tmp_path / "in", files) / source, tmp_path / "{split}.rec", from_format="yolo")
    assert boxes(tmp_path / "train.rec") == {"a.jpg": [CAT]}
    assert boxes(tmp_path / "val.rec") == {"b.jpg": [DOG]}


def read(tmp_path, settings, row=YOLO_CAT):
    files = pair("images", "labels", "a", row) | {"data.yaml": settings}
    convert(tree(tmp_path / "in", files), tmp_path / "a.rec", from_format="yolo")
    return boxes(tmp_path / "a.rec")["a.jpg"]


@pytest.mark.parametrize("name", ["no", "007", "1.50", "null"])
def test_a_name_stays_as_it_is_typed(tmp_path, name):
    assert read(tmp_path, f"names: [{name}]") == [(name, *CAT[1:])]


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    with pytest.warns(UserWarning, match="keypoints of 1"):
        assert read(tmp_path, "names: [cat]\nkpt_shape: [1, 2]", "0 .35 .3 .5 .4 .9 .9") == [CAT]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("names: !!python/object/apply:os.mkdir [ran]", "YAML tag"),
        ("names: !include other.yaml", "YAML tag"),
        ("names: [cat", "not valid YAML"),
        ("names: cat", "not a list of names"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nnames: [*b, *b]", "not a list of names"),
        ("names: " + "[" * 2000, "nests too deeply"),
    ],
    ids=range(6),
)
def test_bad_yaml_is_refused_and_runs_nothing(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfrio.Error, match=rf"data\.yaml.*{cause}"):
        read(tmp_path, settings)
    assert not (tmp_path / "ran").exists()


def test_there_and_back_with_gaps_among_the_ids(tmp_path, path):
    tfrio.write(path, [record(text=["no", "é: #"], label=[4, 2]), record("b.jpg", (), ())])
    convert(path, out := tmp_path / "out", to_format="yolo")
    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    assert names == {0: "(unused 0)", 1: "é: #", 2: "(unused 2)", 3: "no"}
    rows = [row.split() for row in (out / "labels" / "a.txt").read_text().splitlines()]
    assert list(map(float, rows[0])) == pytest.approx([3, 0.35, 0.3, 0.5, 0.4])
    assert (out / "labels" / "b.txt").read_text() == ""
    convert(out, tmp_path / "back.rec", from_format="yolo")
    assert boxes(tmp_path / "back.rec") == {
        "a.jpg": [("no", 4, *CAT[2:]), ("é: #", 2, *CAT[2:])],
        "b.jpg": [],
    }
    assert "unused" not in (tmp_path / "label_map.pbtxt").read_text()


def test_splits_that_were_written_apart_are_read_apart(tmp_path, path):
    tfrio.write(path, [record(), record("b.jpg", ["dog"], [2])])
    convert(path, tmp_path / "out", to_format="yolo", split={"train": 0.5, "val": 0.5})
    convert(tmp_path / "out", tmp_path / "{split}.rec", from_format="yolo")
    assert boxes(tmp_path / "train.rec") == {"a.jpg": [CAT]}
    assert boxes(tmp_path / "val.rec") == {"b.jpg": [DOG]}


def test_one_split_s_folder_has_the_names_in_the_data_yaml_above(tmp_path, path):
    tfrio.write(path, [record(), record("b.jpg", ["dog"], [2])])
    convert(path, tmp_path / "out", to_format="yolo", split={"train": 0.5, "val": 0.5})
    convert(tmp_path / "out" / "val", tmp_path / "b.rec", from_format="yolo")
    assert boxes(tmp_path / "b.rec") == {"b.jpg": [DOG]}


def test_a_class_with_an_empty_name_is_refused(tmp_path):
    with pytest.raises(tfrio.FormatError, match=r"class 0, which has no name in .*data\.yaml"):
        read(tmp_path, "names:\n  0:\n  1: dog")


@pytest.mark.parametrize("source", WRITERS)
@hypothesis_settings(max_examples=8)
@given(photos=photo_sets(), upright=st.booleans())
def test_every_box_stays_on_its_object_with_its_class(source, photos, upright):
    check_conversion(photos, source, "yolo", upright)


def test_a_task_says_that_rows_are_polygons(tmp_path):
    row = "0 .5 .5 .6 .6 .4 .4"
    with pytest.raises(tfrio.FormatError, match="task: segment"):
        read(tmp_path, "names: [cat]", row)
    with pytest.warns(UserWarning, match="polygons of 1"):
        found = read(tmp_path, "names: [cat]\ntask: segment", row)
    assert found == [("cat", 1, 0.4, 0.4, 0.6, 0.6)]


def test_a_missing_train_folder_does_not_stand_for_test_s(tmp_path):
    files = pair("test/images", "test/labels", "a", YOLO_CAT)
    files["data.yaml"] = "train: ../train/images\ntest: ../test/images\nnames: [cat]"
    with pytest.warns(UserWarning, match="for train, but that has no images"):
        convert(tree(tmp_path / "in", files), tmp_path / "{split}.rec", from_format="yolo")
    assert [file.name for file in tmp_path.glob("*.rec")] == ["test.rec"]


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        (["test", "valid", "train"], {"train": "train", "val": "valid", "test": "test"}),
        (["train", "test"], {"train": "train", "val": "test", "test": "test"}),
        (["fit", "dev"], {"train": "fit", "val": "dev"}),
    ],
)
def test_splits_share_one_data_yaml(tmp_path, path, names, roles):
    tfrio.write(path, [record(f"{name}.jpg") for name in names])
    out = tmp_path / "out"
    for _ in range(2):
        shares = dict.fromkeys(names, 1 / len(names))
        convert(path, out, to_format="yolo", split=shares, overwrite=True)
    [file] = out.rglob("data.yaml")
    found = yaml.safe_load(file.read_text())
    for role, name in roles.items():
        assert [image.name for image in (out / found[role]).iterdir()] == [f"{name}.jpg"]


@pytest.mark.filterwarnings("ignore:the class ids")
@pytest.mark.parametrize("labels", [[(), ()], [[0], [1]], [[200_000], [300_000]]])
def test_splits_in_folders_of_their_own_agree_and_validate_on_val(tmp_path, path, labels):
    tfrio.write(path, [record(label=labels[0]), record("b.jpg", ["dog"], labels[1])])
    convert(path, tmp_path / "y_{split}", to_format="yolo", split={"train": 0.5, "val": 0.5})
    for folder in (tmp_path / "y_train", tmp_path / "y_val"):
        found = yaml.safe_load((folder / "data.yaml").read_text())
        assert found["names"] == {0: "cat", 1: "dog"}
        assert [image.name for image in (folder / found["train"]).iterdir()] == ["a.jpg"]
        assert [image.name for image in (folder / found["val"]).iterdir()] == ["b.jpg"]
    assert (tmp_path / "y_val" / "labels" / "b.txt").read_text().startswith("1 ")
