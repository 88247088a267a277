"""Splits, shards, and the other ways to name a TFDS dataset."""

import json
import shutil

import pytest

import tfrio
from tests.support import framed
from tests.tfds.sample import FOLDER

FIRST, SECOND = (f"sample-train.tfrecord-0000{n}-of-00002" for n in range(2))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "1.0.0")


def ids(source, **options):
    found = tfrio.read(source, columns=["id"], **options)["id"]
    return found.dtype.name, found.tolist()


def change_info(folder, change):
    info = json.loads((folder / "dataset_info.json").read_text())
    change(info)
    (folder / "dataset_info.json").write_text(json.dumps(info))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sample-train.tfrecord", [0, 1, 2, 3, 4]), (SECOND, [3, 4]), ("*", [5, 0, 1, 2, 3, 4])],
)
def test_a_set_a_shard_or_a_glob_is_decoded(name, expected):
    assert ids(FOLDER / name) == ("int32", expected)


@pytest.mark.parametrize("manifest", [True, False])
def test_several_splits_need_a_choice(manifest):
    assert ids(f"{FOLDER}/", split="test", manifest=manifest)[1] == [5]
    assert ids([FOLDER, FOLDER], split="test", manifest=manifest)[1] == [5, 5]
    for split in (None, "valid"):
        with pytest.raises(tfrio.Error, match="'test', 'train'"):
            tfrio.open(FOLDER, split=split, manifest=manifest)


def test_one_split_needs_none(folder):
    change_info(folder, lambda info: info["splits"].pop(0))
    assert ids(folder) == ("int32", [5])


def test_split_is_refused_elsewhere(path):
    tfrio.write(path, {"x": [1]})
    for source in (path, path.parent):
        with pytest.raises(ValueError, match="needs a TFDS folder"):
            tfrio.open(source, split="train")


def test_a_missing_shard_is_named(folder):
    (folder / FIRST).unlink()
    with pytest.raises(FileNotFoundError, match=FIRST):
        tfrio.open(folder, split="train")
    with pytest.warns(UserWarning, match=FIRST):
        assert ids(folder, split="train", on_error="skip")[1] == [3, 4]


@pytest.mark.parametrize("use", [tfrio.Dataset.read, tfrio.Dataset.count, len])
def test_a_shard_cut_between_records_is_revealed(folder, use):
    records = list(tfrio.open(folder / FIRST).records())
    (folder / FIRST).write_bytes(framed(*records[:2]))
    with pytest.raises(tfrio.CorruptError, match=f"{FIRST}.*lists 3"):
        use(tfrio.open(folder, split="train"))
    assert ids(folder, split="train", manifest=False)[1] == [0, 1, 3, 4]


def test_shards_are_named_by_their_template(folder):
    (folder / "sample-test.tfrecord-00000-of-00001").rename(folder / "test_00000.rec")
    template = "{SPLIT}_{SHARD_INDEX}.rec"
    change_info(folder, lambda info: info["splits"][1].update(filepathTemplate=template))
    assert ids(folder, split="test") == ids(folder / "test_00000.rec") == ("int32", [5])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda info: info.update(fileFormat="array_record"), "array_record"),
        (lambda info: info["splits"][0].update(filepathTemplate="../x"), "not a file's name"),
        (lambda info: info["splits"][0].update(shardLengths=["many"]), "malformed"),
    ],
)
def test_unusable_info_is_refused(folder, change, cause):
    change_info(folder, change)
    with pytest.raises(tfrio.FormatError, match=cause):
        tfrio.open(folder, split="train")


def test_files_that_are_not_tfds_s_are_left_alone(folder):
    tfrio.write(folder / "mine.tfrecord", {"id": [7]}, shards=1, manifest=False)
    assert ids(folder / "mine.tfrecord") == ("int64", [7])
    with pytest.raises(tfrio.SchemaError, match="do not share"):
        tfrio.read([folder / FIRST, folder / "mine.tfrecord"])
    (folder / "features.json").write_text('["a", "list"]')
    assert ids(folder / FIRST) == ("int64", [0, 1, 2])


def test_a_template_may_give_each_split_a_folder(folder):
    (folder / "train").mkdir()
    for number, name in enumerate((FIRST, SECOND)):
        (folder / name).rename(folder / "train" / f"data.tfrecord-0000{number}")
    template = "{SPLIT}/data.{FILEFORMAT}-{SHARD_INDEX}"
    change_info(folder, lambda info: info["splits"][0].update(filepathTemplate=template))
    assert ids(folder, split="train") == ids(folder / "train") == ("int32", [0, 1, 2, 3, 4])
    assert ids(folder / "train" / "data.tfrecord-00001") == ("int32", [3, 4])


@pytest.mark.parametrize("split", [None, "train"])
def test_a_folder_above_the_versions_names_them(tmp_path, split):
    for version in ("1.0.0", "1.10.0"):
        shutil.copytree(FOLDER, tmp_path / "sample" / "small" / version)
    with pytest.raises(tfrio.Error, match=r"one of 1\.0\.0, 1\.10\.0$"):
        tfrio.open(tmp_path / "sample" / "small", split=split)
    with pytest.raises(tfrio.Error, match=r"one of small/1\.0\.0, small/1\.10\.0$"):
        tfrio.open(tmp_path / "sample", split=split)
