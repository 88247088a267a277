import errno
import io
import os
import threading

import numpy as np
import pytest

import tfrio
from tests.damage.faults import hooked
from tests.damage.files import contents, ids_in, outcome, shard_of
from tests.support import framed


def names_in(folder):
    return sorted(contents(folder))


@pytest.mark.parametrize(
    ("name", "first", "manifest"),
    [
        ("a.tfrecord", "a-00000-of-00002.tfrecord", "_a.tfrecord.json"),
        ("a.tfrecord.gz", "a-00000-of-00002.tfrecord.gz", "_a.tfrecord.gz.json"),
        ("a", "a-00000-of-00002", "_a.json"),
        ("v1.5", "v1.5-00000-of-00002", "_v1.5.json"),
        ("a [1].rec", "a [1]-00000-of-00002.rec", "_a [1].rec.json"),
        pytest.param(  # Windows allows no star in a file's name
            "a [1] *.rec",
            "a [1] *-00000-of-00002.rec",
            "_a [1] *.rec.json",
            marks=pytest.mark.posix,
        ),
        ("a_{shard:03d}.tfrecords", "a_000.tfrecords", "_a_NNN.tfrecords.json"),
        ("a{shard}", "a0", "_aNNN.json"),
        ("名" * 70, "名" * 70 + "-00000-of-00002", f"_{'名' * 70}.json"),
    ],
    ids=range(9),
)
def test_names_of_shards(tmp_path, name, first, manifest):
    folder = tmp_path / "made" / "as needed"
    tfrio.write(folder / name, {"id": [0, 1, 2]}, shards=2)
    assert names_in(folder)[:2] == [manifest, first]
    assert ids_in(folder / name) == ids_in(folder) == [0, 1, 2]


@pytest.mark.parametrize("name", ["{shard}{shard}", "a{shard:x}", "{shard}/a", "folder/", "."])
def test_a_name_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises((tfrio.Error, IsADirectoryError)):
        tfrio.write(f"{tmp_path}/{name}", [b"a"])
    assert not names_in(tmp_path)


def test_limits_start_new_shards_in_order(path):
    tfrio.write(path, ({"id": n} for n in range(10)), max_records=4)
    assert [ids_in(file) for file in tfrio.open(path).files] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    tfrio.write(path, [b"", b"", bytes(100), b"", b"1"], max_bytes=32)
    assert [os.path.getsize(file) for file in tfrio.open(path).files] == [32, 116, 16, 17]


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("name", ["data.tfrecord", "data_{shard}.tfrecord"])
def test_fewer_shards_leave_no_old_ones_and_delete_nothing_else(tmp_path, name, manifest):
    others = ["data_2024.tfrecord", "data.tfrecord.bak", "data-00000-of-00002.tfrecord.gz"]
    others += ["data2-00000-of-00001.tfrecord", "data.txt", ".data.tfrecord.mine.tmp"]
    for other in others:
        (tmp_path / other).write_bytes(b"mine")
    tfrio.write(tmp_path / name, [b"old"] * 4, shards=4, manifest=manifest)
    tfrio.index(sorted(set(tmp_path.glob("data*")) - {tmp_path / other for other in others}))
    tfrio.write(tmp_path / name, [b"new"] * 2, shards=2, manifest=manifest)
    files = contents(tmp_path)
    assert [files.pop(other) for other in others] == [b"mine"] * len(others)
    assert [content for n, content in files.items() if n[0] != "_"] == [framed(b"new")] * 2


def test_rewriting_a_set_removes_the_manifests_of_shards_that_were_written_alone(path):
    for number in range(2):
        tfrio.write(shard_of(path, number, 2), {"id": [number]})
    assert ids_in(path) == [0, 1]
    tfrio.write(path, {"id": [5, 6]}, shards=2)
    assert (len(names_in(path.parent)), ids_in(path.parent)) == (3, [5, 6])


@pytest.mark.posix
def test_a_rewritten_file_keeps_its_permissions(path):
    tfrio.write(path, [b"old"])
    path.chmod(0o600)
    tfrio.write(path, [b"new"])
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_exception_in_the_block_leaves_the_older_file(path):
    tfrio.write(path, {"id": [1]})
    before = contents(path.parent)
    with pytest.raises(KeyboardInterrupt), tfrio.Writer(path, max_records=1) as writer:
        writer.write_batch({"id": [2, 3]})
        raise KeyboardInterrupt
    assert contents(path.parent) == before


def test_a_rejected_example_leaves_the_writer_usable(path):
    with tfrio.Writer(path) as writer:
        writer.write({"id": 0})
        for bad in ({"id": "text", "extra": 1}, {"id": 2**63}, {"id": object()}, 5):
            with pytest.raises(tfrio.SchemaError):
                writer.write(bad)
        with pytest.raises(tfrio.SchemaError):
            writer.write_batch({"id": [7, "text"]})
        writer.write({"id": 1})
    assert list(tfrio.open(path)) == [{"id": 0}, {"id": 1}]


def test_a_change_of_working_folder_does_not_move_a_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tfrio.Writer("a.tfrecord") as writer:
        monkeypatch.chdir(tmp_path.parent)
        writer.write({"id": 1})
    assert ids_in(tmp_path / "a.tfrecord") == [1]


LARGE = {"id": np.arange(40), "pad": np.zeros((40, 2**18), np.uint8)}  # several blocks


@pytest.mark.parametrize("shards", [None, 3])
def test_writing_onto_the_source_works(path, shards):
    tfrio.write(path, LARGE, shards=2)
    tfrio.write(path, tfrio.open(path).skip(1), shards=shards)
    tfrio.write(path, (example for example in tfrio.open(path)), append=True)
    assert ids_in(path) == list(range(1, 40)) * 2


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_failure_on_the_writing_thread_reaches_the_caller(path, compression):
    def fail_off_the_main_thread(*_):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOSPC, "No space left")

    tfrio.write(path, {"id": [1]})
    before = contents(path.parent)
    with pytest.raises(OSError, match="No space"), hooked(fail_off_the_main_thread):
        tfrio.write(path, LARGE, shards=2, compression=compression)
    assert contents(path.parent) == before


def test_writing_onto_the_source_in_place_is_refused(path):
    tfrio.write(path, LARGE, shards=2)
    for data in (tfrio.open(path), iter(tfrio.open(path))):
        with pytest.raises(tfrio.Error, match="being read"):
            tfrio.write(path, data, atomic=False)
        assert ids_in(path) == list(range(40))


class Trickle(io.RawIOBase):
    """Takes three bytes a call, until it is full."""

    def __init__(self, room=10**6):
        self.content, self.room = b"", room

    def write(self, content):
        if len(self.content) + len(content[:3]) > self.room:
            raise OSError(errno.ENOSPC, "No space left")
        self.content += content[:3]
        return len(content[:3])


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_file_object_that_takes_little_gets_the_same_file(path, compression):
    tfrio.write(path, {"id": range(9)}, compression=compression)
    tfrio.write(sink := Trickle(), {"id": range(9)}, compression=compression)
    assert (sink.content, sink.closed) == (path.read_bytes(), False)
    with pytest.raises(OSError, match="No space"):
        tfrio.write(Trickle(len(sink.content) - 1), {"id": range(9)}, compression=compression)


def test_a_writer_that_has_failed_does_not_pass_for_finished():
    writer = tfrio.Writer(Trickle(room=0))
    writer.write(b"a")
    with pytest.raises(OSError, match="No space"):
        writer.flush()
    with pytest.raises(tfrio.Error, match="has failed"):
        writer.write(b"b")
    with pytest.raises(tfrio.Error, match="nothing was published"):
        writer.close()


@pytest.mark.parametrize("options", [{"shards": 2}, {"max_records": 1}, {"append": True}])
def test_a_file_object_takes_no_shards_and_no_append(options):
    with pytest.raises(tfrio.Error, match="need a path"):
        tfrio.write(io.BytesIO(), [b"a"], **options)


@pytest.mark.posix
def test_a_named_pipe_is_written_through_and_not_replaced(path):
    os.mkfifo(path)
    writing = threading.Thread(target=tfrio.write, args=(path, [b"a", b"b"]), daemon=True)
    writing.start()
    assert outcome(path) == ([b"a", b"b"], None)
    writing.join()
    assert (path.is_fifo(), os.listdir(path.parent)) == (True, [path.name])
