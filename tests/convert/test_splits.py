"""A source's own splits stay apart, and classes have the same numbers in all of them."""

import os

import pytest

import tfrio
from tests.convert.samples import picture, rows
from tfrio.convert import convert

OWN = {"test": range(100, 104), "train": range(10)}
SHARES = {"train": 0.8, "val": 0.2}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record_files(tmp_path):
    for name, ids in OWN.items():
        tfrio.write(f"in/{name}.tfrecord", {"id": list(ids)}, shards=2)
    return "in"


def tfds_folder(tmp_path):
    convert(record_files(tmp_path), "tfds", to_format="tfds")
    return "tfds"


def csv_files(tmp_path):
    for name, ids in {"a_train": range(5), "b_test": OWN["test"], "c_train": range(5, 10)}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["id", *map(str, ids)]))
    return "*.csv"


def split_feature(tmp_path):
    tfrio.write("all.tfrecord", [{"id": n, "split": name} for name in OWN for n in OWN[name]])
    return "all.tfrecord"


def split_column(tmp_path):
    convert(split_feature(tmp_path), "all.jsonl")
    return "all.jsonl"


def opened(tmp_path):
    return tfrio.open(split_feature(tmp_path))


SOURCES = [record_files, tfds_folder, csv_files, split_feature, split_column, opened]


@pytest.mark.parametrize("make", SOURCES)
def test_shares_divide_only_the_train_split(tmp_path, make):
    written = convert(make(tmp_path), "out/{split}.npz", shuffle=0, split=SHARES)
    assert written == {"out/train.npz": 8, "out/val.npz": 2, "out/test.npz": 4}
    convert("out/test.npz", "back")
    assert sorted(row["id"] for row in rows("back")) == list(OWN["test"])


@pytest.mark.parametrize("make", SOURCES)
def test_a_share_may_not_take_the_name_of_an_own_split(tmp_path, make):
    with pytest.raises(tfrio.Error, match="has the splits.*use new names"):
        convert(make(tmp_path), "out/{split}", split={"train": 0.5, "test": 0.5})
    assert not os.path.exists("out")


def test_tfds_splits_that_are_added_up_stay_apart(tmp_path):
    written = convert(tfds_folder(tmp_path), "o/{split}", tfds_split="train[:5]+test", split=SHARES)
    assert written == {"o/train": 4, "o/val": 1, "o/test": 4}


def test_dropping_the_feature_split_does_not_mix_the_splits(tmp_path):
    written = convert(split_feature(tmp_path), "o/{split}", columns=["id"], split=SHARES)
    assert written == {"o/train": 8, "o/val": 2, "o/test": 4}
    assert rows("o/test") == [{"id": n} for n in OWN["test"]]


@pytest.fixture
def pictures(tmp_path):
    for name in ("train/cat/a.png", "train/dog/b.png", "test/dog/c.png"):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        (tmp_path / "in" / name).write_bytes(picture())
    return "in"


def test_folders_named_after_splits_are_not_classes(pictures):
    assert convert(pictures, "{split}.tfrecord") == {"test.tfrecord": 1, "train.tfrecord": 2}
    assert [row["image/class/label"] for row in rows("test.tfrecord")] == [1]


def test_a_file_called_train_gets_no_other_split(pictures):
    with pytest.raises(tfrio.Error, match=r"test and train.*\{split\}"):
        convert(pictures, "train.tfrecord")
    with pytest.warns(UserWarning, match="'split' tells apart"):
        assert convert(pictures, "all.tfrecord") == {"all.tfrecord": 3}


def test_every_exported_split_has_a_folder_for_every_class(pictures):
    convert(pictures, "out", to_format="images")
    assert sorted(os.listdir("out/test")) == sorted(os.listdir("out/train")) == ["cat", "dog"]


@pytest.mark.parametrize("make", SOURCES)
def test_the_placeholder_alone_keeps_a_sources_splits(tmp_path, make):
    assert convert(make(tmp_path), "o/{split}") == {"o/train": 10, "o/test": 4}


@pytest.mark.parametrize("format", ["images", "tfds"])
def test_splits_that_number_their_classes_differently_share_no_folder(format):
    for name, names in {"train": ["cat", "dog"], "test": ["dog", "cat"]}.items():
        columns = {"image": [picture()], "label": [0]}
        tfrio.write(f"in/{name}.tfrecord", columns, class_names={"label": names})
    with pytest.raises(tfrio.SchemaError, match="number its classes differently"):
        convert("in", "out", to_format=format)


def test_another_file_or_folder_beside_the_splits_does_not_mix_them(tmp_path, pictures):
    (tmp_path / "sample.csv").write_text("id\n7\n")
    written = convert(csv_files(tmp_path), "o/{split}", split=SHARES)
    assert written == {"o/train": 8, "o/val": 2, "o/test": 4, "o/unlisted": 1}
    os.mkdir("in/sample")
    with pytest.raises(tfrio.FormatError, match="give the folders of the splits"):
        convert(pictures, "p/{split}", split=SHARES)
    assert convert(["in/train", "in/test"], "p/{split}") == {"p/train": 2, "p/test": 1}
