"""Several writers and readers on one dataset: the lock, and reads that keep to one version."""

import errno
import os
import shutil
import signal
import threading
import warnings
from contextlib import suppress
from itertools import count
from unittest import mock

import numpy as np
import pytest

import tfrio
from tests.damage.faults import LOOKS, AtStep, hooked
from tests.damage.files import contents, ids_in, shard_of
from tests.records import stress
from tests.support import example, framed
from tfrio._records.lock import locked
from tfrio._storage.local import LocalStore

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads


def version(number, rows=6):
    return {"id": np.full(rows, number, np.uint64), "m": np.ones((rows, 2, 2), np.float32)}


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("layout", ["single", "sharded", "numbered"])
def test_writers_appenders_readers_and_kills(tmp_path, layout):
    counts = stress.run(tmp_path, layout, operations=60, seed=0)
    assert counts["append: done"] and counts["read: done"], counts


@pytest.mark.parametrize("shards", [None, 2])
def test_an_append_cannot_slip_in_while_another_publishes(path, shards):
    tfrio.write(path, {"id": [0, 0]}, shards=shards)
    first, second = tfrio.Writer(path, append=True), tfrio.Writer(path, append=True)
    first.write({"id": 1})
    second.write({"id": 2})
    errors = []

    def close_second():
        try:
            second.close()
        except tfrio.Error as error:
            errors.append(error)

    rival = threading.Thread(target=close_second)

    def before_the_first_rename(name, arguments, is_done):
        if name == "replace" and rival.ident is None:
            rival.start()
            rival.join(0.1)

    with hooked(before_the_first_rename):
        first.close()
        rival.join()
    assert (ids_in(path), len(errors)) == ([0, 0, 1], 1)
    assert not [name for name in contents(path.parent) if name.startswith(".")]


@pytest.mark.posix
def test_a_killed_holder_does_not_block_even_if_its_child_lives_on(path):
    lock = path.with_name(f".{path.name}.lock")
    wait, release = os.pipe()

    def hold_fork_and_die():
        with locked(str(lock)):
            stress.in_child(lambda: (os.close(release), os.read(wait, 1)))
            signal.raise_signal(signal.SIGKILL)

    assert stress.exit_code(stress.in_child(hold_fork_and_die)) == -signal.SIGKILL
    assert lock.exists()
    writing = threading.Thread(target=tfrio.write, args=(path, {"id": [1]}), daemon=True)
    writing.start()
    writing.join(20)
    os.close(release)
    os.close(wait)
    assert (writing.is_alive(), lock.exists(), ids_in(path)) == (False, False, [1])


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP])
@pytest.mark.parametrize("atomic", [True, False])
def test_a_file_system_without_locks_takes_writes_but_no_appends(path, code, atomic, monkeypatch):
    monkeypatch.setattr("tfrio._records.lock._TRIES", 3)
    with mock.patch("filelock.lock_descriptor", side_effect=OSError(code, "No locks")):
        tfrio.write(path, {"id": [0]}, atomic=atomic)
        with pytest.raises(tfrio.Error, match="cannot keep a second writer out"):
            tfrio.write(path, {"id": [1]}, append=True, atomic=atomic)
    assert ids_in(path) == [0]


@pytest.mark.parametrize("code", [errno.ESTALE, errno.ENOLCK, errno.EBADF, errno.EINTR])
def test_a_lock_error_that_may_pass_is_tried_again(path, code):
    failures = [OSError(code, "Not now")] * 3
    with (
        mock.patch("filelock.lock_descriptor", side_effect=[*failures, True]) as lock,
        locked(str(path)) as is_held,
    ):
        assert (is_held, lock.call_count) == (True, 4)


@pytest.mark.parametrize(
    ("code", "message"),
    [(errno.ESTALE, "Never"), (errno.EIO, "Never"), (errno.EBADF, "another user's")],
)
def test_any_other_lock_error_stops_the_write(path, code, message, monkeypatch):
    monkeypatch.setattr("tfrio._records.lock._TRIES", 3)
    tfrio.write(path, {"id": [0]})
    with (
        mock.patch("filelock.lock_descriptor", side_effect=OSError(code, "Never")),
        pytest.raises(OSError, match=message),
    ):
        tfrio.write(path, {"id": [1]})
    assert ids_in(path) == [0]


@pytest.mark.posix
def test_every_user_can_open_the_lock_for_writing_as_nfs_requires(path):
    with locked(str(path)):
        assert path.stat().st_mode & 0o777 == 0o666


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("name", ["a", "a{shard}"])
def test_an_append_in_place_keeps_other_appends_out_until_it_ends(tmp_path, name, atomic):
    path = tmp_path / name
    tfrio.write(path, {"id": [0]})
    options = {"append": True, "atomic": atomic}
    waiting = threading.Thread(target=tfrio.write, args=(path, {"id": [3]}), kwargs=options)
    with tfrio.Writer(path, append=True, atomic=False) as writer:
        writer.write({"id": 1})
        writer.flush()
        with pytest.raises(tfrio.Error, match="close that writer first"):
            tfrio.write(path, {"id": [9]}, **options)
        waiting.start()
        waiting.join(0.05)
        writer.write({"id": 2})
    waiting.join()
    assert (ids_in(path), tfrio.verify(path).ok) == ([0, 1, 2, 3], True)


def test_a_lock_file_that_cannot_be_deleted_does_not_fail_the_write(path):
    unlink = os.unlink

    def refuse(name):
        if name.endswith(".lock"):
            raise PermissionError
        unlink(name)

    with mock.patch("os.unlink", refuse):
        tfrio.write(path, {"id": [0]})
    tfrio.write(path, {"id": [1]}, append=True)
    assert (ids_in(path), len(contents(path.parent))) == ([0, 1], 2)


def test_readers_take_no_lock_and_write_nothing(path):
    tfrio.write(path, {"id": [0, 1]}, shards=2)
    os.utime(path.parent, (0, 0))
    with mock.patch("filelock.lock_descriptor", side_effect=AssertionError):
        assert ids_in(path) == [0, 1]
        assert tfrio.open(path)[1] == {"id": 1}
    assert path.parent.stat().st_mtime == 0


@pytest.mark.posix  # Windows does not let a file be replaced while it is open
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize(
    ("name", "before", "after", "source"),
    [
        ("a.rec", None, None, "a.rec"),
        ("a.rec", 2, 2, "a.rec"),
        ("a.rec", None, 2, "a.rec"),
        ("a.rec", 2, None, "."),
        ("a{shard}.rec", 2, 3, "a*"),
    ],
)
@pytest.mark.slow
def test_a_rewrite_at_any_step_of_a_read(tmp_path, name, before, after, source, manifest):
    def write(number, shards):
        tfrio.write(tmp_path / name, version(number), shards=shards, manifest=manifest)

    schema = None if manifest else {"id": tfrio.Array("uint64")}
    outcomes = set()
    for step in count(0, 2):
        with hooked(lambda *_: None):  # no syncing, for speed
            write(1, before)
            with hooked(rewrite := AtStep(step, lambda: write(2, after)), LOOKS):
                try:
                    ids = tfrio.read(tmp_path / source, schema, threads=1)["id"]
                except tfrio.Error as error:
                    assert "open it again" in str(error)
                    outcomes.add("error")
                else:
                    assert (ids.dtype, ids.tolist()) == (np.uint64, [ids[0]] * 6)
                    outcomes.add(int(ids[0]))
        if not rewrite.has_acted:
            break
    assert outcomes == {1, 2, "error"}


USES = {
    "read": lambda dataset: dataset.read(),
    "one": lambda dataset: dataset[-1],
    "many": lambda dataset: dataset[[0, -1]],
    "shuffled": lambda dataset: dataset.shuffle(0).read(),
}


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("use", USES)
def test_files_that_differ_only_in_their_middles_are_another_version(path, use, manifest, on_error):
    ids = np.zeros(2000, np.int64)
    tfrio.write(path, {"id": ids}, shards=2, manifest=manifest)
    for file in path.parent.iterdir():
        os.utime(file, (0, 0))
    dataset = tfrio.open(path, on_error=on_error)
    dataset[0]
    ids[[500, 1500]] = 1
    tfrio.write(path, {"id": ids}, shards=2, manifest=manifest)
    with pytest.raises(tfrio.CorruptError, match="open it again"):
        USES[use](dataset)


@pytest.mark.parametrize("use", USES)
def test_a_deleted_or_overwritten_foreign_file_is_a_tfrio_error(path, use):
    path.write_bytes(framed(example(id=[1]), example(id=[1])))
    dataset = tfrio.open(path)
    os.utime(path, (0, 0))
    assert USES[use](dataset)
    path.write_bytes(framed(*[example(id=[2])] * 3))  # the same inode, and longer
    with pytest.raises(tfrio.CorruptError, match="has changed"):
        USES[use](dataset)
    path.unlink()
    with pytest.raises(tfrio.CorruptError, match="has gone"):
        USES[use](dataset)


@pytest.mark.parametrize("manifest", [True, False])
def test_an_open_dataset_follows_a_growing_file(path, manifest):
    with tfrio.Writer(path, atomic=False, manifest=manifest) as writer:
        writer.write({"id": 0})
        writer.flush()
        dataset = tfrio.open(path)
        assert dataset[0]["id"] == 0
        writer.write({"id": 1})
        writer.flush()
        assert (dataset.read()["id"].tolist(), dataset[0]["id"]) == ([0, 1], 0)


def test_a_writer_that_flushes_all_the_time_does_not_keep_readers_out(path):
    with tfrio.Writer(path, atomic=False) as writer:
        writer.write({"id": 0.5})
        writer.flush()
        is_flushing = False

        def flush(name, arguments, is_done):
            nonlocal is_flushing
            if name == "names" and not is_flushing:
                is_flushing = True
                writer.write({"id": 0.5})
                writer.flush()
                is_flushing = False

        with hooked(flush, LOOKS):
            assert set(ids_in(path)) == {0.5}


def test_files_that_keep_arriving_do_not_keep_readers_out(tmp_path):
    numbers = count()

    def add(name="names", arguments=(), is_done=True):
        if name == "names" and is_done:
            (tmp_path / f"part-{next(numbers)}").write_bytes(framed(example(id=[1])))

    add()
    with hooked(add, LOOKS):
        assert set(ids_in(tmp_path)) == set(ids_in(tmp_path / "part*")) == {1}


def test_ignoring_manifests_does_not_hide_an_unfinished_write(path, monkeypatch):
    monkeypatch.setattr("tfrio._records.discover._PAUSES", (0,))
    tfrio.write(path, {"id": [0, 1]}, shards=2)
    path.with_name(f"._{path.name}.json.old").touch()
    with pytest.warns(UserWarning, match="has not finished"):
        assert ids_in(path, manifest=False) == [0, 1]


@pytest.mark.parametrize("held", [0, 1, 2])
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("name", ["a.rec", "a{shard}.rec"])
def test_a_rewrite_that_cannot_replace_a_shard_leaves_the_old_set(tmp_path, name, manifest, held):
    tfrio.write(tmp_path / name, {"id": [0, 1, 2]}, shards=3, manifest=manifest)
    before = contents(tmp_path)
    stuck = tfrio.open(tmp_path / name).files[held]

    def refuse(operation, arguments, is_done):
        if operation == "replace" and arguments[-1] == stuck:
            raise PermissionError(errno.EACCES, "The file is open in another process")

    with mock.patch("time.sleep"), hooked(refuse), pytest.raises(PermissionError):
        tfrio.write(tmp_path / name, {"id": [5, 6, 7]}, shards=3, manifest=manifest)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("shards", [2, 3])
def test_a_rewrite_while_a_shard_is_open_leaves_one_whole_set(path, shards):
    tfrio.write(path, {"id": [0, 1, 2]}, shards=3)
    before = contents(path.parent)
    with shard_of(path, 1, 3).open("rb"):
        if os.name == "nt":
            with pytest.raises(PermissionError, match="open or read-only"):
                tfrio.write(path, {"id": [5, 6, 7]}, shards=shards)
            assert (ids_in(path), contents(path.parent)) == ([0, 1, 2], before)
        else:
            tfrio.write(path, {"id": [5, 6, 7]}, shards=shards)
            assert ids_in(path) == [5, 6, 7]


def test_an_old_shard_that_cannot_be_deleted_is_not_read(path):
    tfrio.write(path, {"id": [0, 1, 2]}, shards=3)

    def refuse(operation, arguments, is_done):
        if operation == "unlink" and arguments[-1] == str(shard_of(path, 1, 3)):
            raise PermissionError(errno.EACCES, "The file is open in another process")

    with mock.patch("time.sleep"), hooked(refuse), pytest.raises(PermissionError):
        tfrio.write(path, {"id": [5, 6]}, shards=2)
    with warnings.catch_warnings(action="error"):
        assert ids_in(path) == ids_in(path.parent) == [5, 6]


@pytest.mark.posix
def test_what_a_dead_process_staged_is_removed_but_not_a_live_one_s(path):
    def stage_and_die():
        writer = tfrio.Writer(path)
        signal.raise_signal(signal.SIGKILL)
        writer.close()

    stress.exit_code(stress.in_child(stage_and_die))
    [orphan] = path.parent.iterdir()
    with tfrio.Writer(path) as writer:
        assert not orphan.exists()
        tfrio.write(path, {"id": [0]})
        writer.write({"id": 1})
    assert (ids_in(path), len(contents(path.parent))) == ([1], 2)


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(("before", "name"), [(4, "a{shard}.rec"), (4, "a.rec"), (None, "a.rec")])
def test_a_killed_writers_leftovers_are_never_read_while_the_next_publishes(
    tmp_path, before, name, append
):
    first, killed = tmp_path / "first", tmp_path / "killed"

    def copy_before_cleaning_up(operation, arguments, is_done):
        if operation == "unlink" and not killed.exists():
            shutil.copytree(first, killed)

    def read(operation, arguments, is_done):
        for source in (killed, killed / "a*") if is_done else ():
            with suppress(tfrio.Error):
                seen.add(tuple(tfrio.read(source, threads=1)["id"]))

    seen = set()
    tfrio.write(first / name, version(1, 4), shards=before)
    with hooked(copy_before_cleaning_up):
        tfrio.write(first / name, version(2, 2), shards=2)
    with hooked(read), warnings.catch_warnings(action="ignore"):
        tfrio.write(killed / name, version(3, 2), shards=None if append else 2, append=append)
    assert seen == {(2, 2), (2, 2, 3, 3) if append else (3, 3)}


def test_a_manifest_that_is_listed_but_moves_at_each_look_is_not_taken_for_absent(path):
    tfrio.write(path, version(1))
    info, misses = LocalStore.info, iter(range(4))

    def moving(store, name):
        is_away = name.endswith(".json") and next(misses, None) is not None
        return None if is_away else info(store, name)

    with mock.patch.object(LocalStore, "info", moving):
        assert tfrio.read(path)["id"].dtype == np.uint64
