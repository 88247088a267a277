"""A local `File` reads one version of a file, or raises."""

import os
import pickle

import numpy as np
import pytest

import tfrio
from tfrio._storage import File, locate
from tfrio._storage.store import fill


@pytest.fixture
def file(path):
    path.write_bytes(b"0123456789")
    os.utime(path, (1, 1))
    store, name = locate(path)
    return File(store, name, store.info(name))


def replace(path):
    path.with_name("new").write_bytes(b"abcdefghijklmnop")
    os.replace(path.with_name("new"), path)


@pytest.mark.parametrize(
    "change",
    [replace, os.unlink, lambda p: p.write_bytes(b"abcdefghij"), lambda p: os.truncate(p, 8)],
)
def test_a_change_is_an_error_but_not_damage(path, file, change):
    change(path)
    for read in (lambda: file.head(4), lambda: file.read(2, 4)):
        with pytest.raises(tfrio.Error, match="since it was opened") as caught:
            read()
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.path, str(error)) == (str(path), str(caught.value))
        assert isinstance(error, FileNotFoundError if change is os.unlink else OSError)
        assert not isinstance(error, tfrio.CorruptError)


def test_overwriting_in_place_is_noticed_part_way_through_a_read(path, file):
    target = memoryview(bytearray(4))
    with file.open() as reader:
        assert fill(reader, target) == 4
        path.write_bytes(b"abcdefghij")
        with pytest.raises(tfrio.Error, match="has changed"):
            fill(reader, target)


def test_a_file_that_has_grown_still_reads(path, file):
    with path.open("ab") as more:
        more.write(b"more")
    assert file.read(8, 2) == b"89"


def test_a_pattern_is_not_a_file(tmp_path):
    tfrio.write(tmp_path / "in" / "a.rec", {"x": np.arange(5)}, shards=2)
    for pattern in ("in/*", "in/a-0000?-of-*", "*/*.rec", "**/*.rec", "i?/[a]*"):
        assert tfrio.open(tmp_path / pattern).count() == 5
    with pytest.raises(FileNotFoundError):
        tfrio.open(tmp_path / "o*" / "*")
