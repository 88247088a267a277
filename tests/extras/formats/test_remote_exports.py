"""Shards and splits are planned and published in a remote store as they are locally."""

import fsspec
import pytest

import tfrio
from tfrio.convert import convert


@pytest.mark.parametrize("suffix", ["tar", "tfrecord"])
def test_splits_of_shards_are_replaced_whole(tmp_path, path, suffix):
    folder = f"memory://{tmp_path.name}"
    dest, options = f"{folder}/{{split}}.{suffix}", {"split": {"a": 0.5, "b": 0.5}}
    tfrio.write(path, {"cls": [0] * 6})
    convert(path, dest, shards=3, **options)
    tfrio.write(path, {"cls": [1] * 4})
    with pytest.raises(FileExistsError):
        convert(path, dest, shards=2, **options)
    convert(path, dest, shards=2, overwrite=True, **options)
    convert(f"{folder}/*.{suffix}", tmp_path / "back")
    assert tfrio.read(tmp_path / "back")["cls"].tolist() == [1] * 4
    assert not [name for name in fsspec.filesystem("memory").find(folder) if "/." in name]


@pytest.mark.parametrize("format", ["files", "images", "tensorboard"])
def test_a_remote_folder_is_not_taken_for_an_empty_file(tmp_path, format):
    folder = f"memory://{tmp_path.name}/in"
    tfrio.write(f"{folder}/a.tfrecord", {"id": [1]})
    with pytest.raises(tfrio.UsageError, match="is a remote folder"):
        convert(folder, tmp_path / "b.tfrecord", from_format=format)
