"""YOLO with a data.yaml, which needs PyYAML."""

import pytest
import yaml

import tfrio
from tests.convert.detection import CAT, JPEG, YOLO_CAT, boxes, record, tree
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


def test_a_class_with_an_empty_name_is_refused(tmp_path):
    with pytest.raises(tfrio.FormatError, match=r"class 0, which has no name in .*data\.yaml"):
        read(tmp_path, "names:\n  0:\n  1: dog")
