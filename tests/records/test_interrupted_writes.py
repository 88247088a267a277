"""Whenever a write stops, readers get the old dataset or the new one, whole."""

import errno
import os
import shutil
import signal
import warnings
from itertools import count, product

import numpy as np
import pytest

import tfrio
from tests.damage.faults import CHANGES, LOOKS, AtStep, hooked
from tests.damage.files import contents, ids_in, shard_of
from tests.records import stress

NAME, NUMBERED = "data.tfrecord", "data_{shard:02d}.tfrecord"
OLD, NEW = list(range(6)), list(range(10, 16))  # their files are the same size
SCHEMA = {"id": tfrio.Array("int64")}

OLDS = {
    "nothing": None,
    "one file": {},
    "two shards": {"shards": 2},
    "three shards": {"shards": 3},
    "one foreign file": {"manifest": False},
    "three foreign shards": {"shards": 3, "manifest": False},
}
NEWS = {
    "one file": {},
    "two shards": {"shards": 2},
    "three shards": {"shards": 3},
    "one file, no manifest": {"manifest": False},
    "two shards, no manifest": {"shards": 2, "manifest": False},
    "append": {"append": True},
    "append shards": {"append": True, "max_records": 3},
}


class Case:
    """One write over one older dataset, in a folder that can be put back as it was."""

    def __init__(self, folder, name, old, new):
        self.folder, self.path, self._options = folder, folder / name, NEWS[new]
        self.old = None if OLDS[old] is None else OLD
        self.new = (self.old or []) + NEW if "append" in new else NEW
        if self.old:
            tfrio.write(self.path, {"id": OLD}, **OLDS[old])
        self.before = contents(folder)
        self.is_one_rename = name == NAME and "shards" not in old + new

    def write(self):
        tfrio.write(self.path, {"id": NEW}, **self._options)

    def reset(self, files=None):
        for file in self.folder.iterdir():
            file.unlink()
        for name, content in (self.before if files is None else files).items():
            (self.folder / name).write_bytes(content)

    def readings(self):
        """What the set's name, a glob and the folder give: ids, None for no file, or "error"."""
        for source in (self.path, self.folder / "data*", self.folder):
            try:
                with warnings.catch_warnings(action="ignore"):  # of files that are left over
                    yield ids_in(source, schema=SCHEMA, threads=1)
            except tfrio.Error:
                yield "error"
            except FileNotFoundError:
                yield None

    def check_is_not_a_mix(self):
        """Only a glob may fail, as it cannot match the files that still have hidden names."""
        by_name, by_glob, by_folder = self.readings()
        assert by_name in (self.old, self.new), sorted(contents(self.folder))
        assert by_folder == by_name, sorted(contents(self.folder))
        assert by_glob == by_name or (by_glob == "error" and not self.is_one_rename)

    def states(self):
        """The folder at every moment of the write, which is what a kill would leave."""
        states = []

        def look(*_):
            if (state := contents(self.folder)) not in states:
                states.append(state)

        with hooked(look):
            self.write()
        return states

    def check_is_tidy(self, expected):
        assert list(self.readings()) == [expected] * 3
        assert not [name for name in contents(self.folder) if name.startswith(".")]


def published(state):
    return {name: content for name, content in state.items() if not name.endswith(".tmp")}


def distinct(states):
    return list({str(sorted(published(state).items())): state for state in states}.values())


@pytest.mark.parametrize(("name", "old", "new"), list(product((NAME, NUMBERED), OLDS, NEWS)))
@pytest.mark.slow
def test_no_moment_shows_a_mix(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    states = distinct(case.states())
    case.check_is_tidy(case.new)
    for state in states:
        case.reset(state)
        case.check_is_not_a_mix()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (NAME, "one file", "one file"),
        (NAME, "two shards", "two shards"),
        (NAME, "three foreign shards", "two shards"),
        (NUMBERED, "three shards", "two shards"),
        (NUMBERED, "three foreign shards", "two shards, no manifest"),
    ],
)
@pytest.mark.slow
def test_a_second_write_may_be_interrupted_too(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    third = list(range(20, 26))
    first_states = distinct(case.states())
    case.write = lambda: tfrio.write(case.path, {"id": third}, **NEWS[new])
    for state in first_states:
        case.reset(state)
        [standing, *_] = case.readings()
        later_states = distinct(case.states())
        case.reset(published(contents(tmp_path)))  # this process staged them, and has not ended
        case.check_is_tidy(third)
        for later in later_states:
            case.reset(later)
            assert next(case.readings()) in (standing, third), (sorted(state), sorted(later))


@pytest.mark.parametrize("name", [NAME, NUMBERED])
@pytest.mark.parametrize("old", ["two shards", "three foreign shards"])
@pytest.mark.parametrize("new", ["three shards", "append shards"])
@pytest.mark.slow
def test_an_append_after_a_kill_adds_to_what_readers_got(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    for state in distinct(case.states()):
        case.reset(state)
        [standing, *_] = case.readings()
        with hooked(lambda *_: None):
            tfrio.write(case.path, {"id": [99]}, append=True)
        assert list(case.readings()) == [[*standing, 99]] * 3, sorted(state)


def test_a_kill_while_shards_written_in_place_are_renamed_loses_none(tmp_path):
    case = Case(tmp_path, NAME, "nothing", "one file")
    writer = tfrio.Writer(case.path, atomic=False, max_records=2)
    writer.write_batch({"id": NEW})
    writer.flush()
    case.write = writer.close
    for state in distinct(case.states()):
        case.reset(state)
        [by_name, _, by_folder] = case.readings()
        assert by_name == by_folder == NEW, sorted(state)


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads
def test_no_clean_up_deletes_the_files_that_a_killed_rewrite_had_not_moved(path, tmp_path_factory):
    def kill_before_the_second_shard(name, arguments, is_done):
        if name == "replace" and arguments[-1] == str(shard_of(path, 1, 3)):
            signal.raise_signal(signal.SIGKILL)

    def reverse():
        with hooked(kill_before_the_second_shard):
            tfrio.write(path, {"id": ids_in(path)[::-1]}, shards=3)

    tfrio.write(path, {"id": OLD}, shards=3)
    assert stress.exit_code(stress.in_child(reverse)) == -signal.SIGKILL
    with pytest.raises(KeyError), tfrio.Writer(path):
        raise KeyError
    fixed = tmp_path_factory.mktemp("repaired") / "a"
    assert tfrio.repair(path, fixed).ok
    assert ids_in(path) == ids_in(fixed) == OLD[::-1]
    tfrio.write(path, tfrio.open(path), shards=2)
    assert (ids_in(path), len(contents(path.parent))) == (OLD[::-1], 3)


def test_repair_does_not_mix_the_files_that_a_glob_finds_after_a_kill(tmp_path):
    case = Case(tmp_path, NAME, "three foreign shards", "append")
    first = "data-00000-of-00004.tfrecord"
    case.reset(next(state for state in case.states() if first in state))
    with pytest.raises(tfrio.CorruptError, match="give the dataset's name or its folder"):
        tfrio.repair(tmp_path / "data*", tmp_path / "fixed")


FAILING = [
    (NAME, "nothing", "two shards"),
    (NAME, "one file", "one file"),
    (NAME, "one file", "append"),
    (NAME, "one foreign file", "one file, no manifest"),
    (NAME, "two shards", "append shards"),
    (NAME, "three foreign shards", "two shards, no manifest"),
    (NUMBERED, "three shards", "two shards"),
]
FAULTS = [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left"), RuntimeError()]


def raising(error):
    def act():
        raise error

    return act


@pytest.mark.parametrize(("name", "old", "new"), FAILING)
def test_an_exception_at_any_operation_leaves_the_old_or_the_new(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    for step in count():
        case.reset()
        hook = AtStep(step, raising(fault := FAULTS[step % 3]))
        try:
            with hooked(hook, CHANGES + LOOKS if case.is_one_rename else CHANGES):
                case.write()
        except type(fault):
            pass
        else:  # a failed hard link becomes a copy
            assert not hook.has_acted or new == "append shards"
            case.check_is_tidy(case.new)
        if not hook.has_acted:
            break
        if contents(tmp_path) != case.before:
            case.check_is_tidy(case.new)
    assert step > 8


@pytest.mark.parametrize(("name", "old", "new"), FAILING)
def test_a_disk_that_stays_full_leaves_the_old_files(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    needing_room = [op for op in CHANGES if op[1] in ("create", "write", "close")]
    for step in count():
        calls = count()

        def fill(operation, arguments, is_done, step=step, calls=calls):
            if not is_done and next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left")

        try:
            with hooked(fill, needing_room):
                case.write()
            break
        except OSError as error:
            assert (error.errno, contents(tmp_path)) == (errno.ENOSPC, case.before)
    assert step >= 3


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads
@pytest.mark.parametrize(("name", "old", "new"), [FAILING[1], FAILING[-1]])
def test_a_killed_writer_leaves_no_mix_and_the_next_tidies_up(tmp_path, name, old, new):
    case = Case(tmp_path, name, old, new)
    for step in count(1, 2):
        case.reset()
        if not (child := os.fork()):
            try:
                with hooked(AtStep(step, lambda: signal.raise_signal(signal.SIGKILL))):
                    case.write()
            finally:
                os._exit(0)
        was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        case.check_is_not_a_mix()
        with hooked(lambda *_: None):
            case.write()
        case.check_is_tidy(NEW)
        if not was_killed:
            break
    assert step > 16


@pytest.mark.parametrize("has_manifest", [True, False])
def test_shards_that_differ_only_in_their_middles_are_not_mixed(path, has_manifest):
    old = np.zeros(2000, np.int64)
    new = old.copy()
    new[[500, 1500]] = 1
    tfrio.write(path, {"id": old}, shards=2, manifest=has_manifest)
    seen = []

    def read(name, arguments, is_done):
        if name == "replace" and is_done:
            seen.append(int(tfrio.open(path, SCHEMA)[[500, 1500]]["id"].sum()))

    with hooked(read):
        tfrio.write(path, {"id": new}, shards=2)
    assert seen == ([0, 0, 2, 2] if has_manifest else [2, 2, 2])


def test_files_are_synced_before_they_replace_older_data(path):
    def operations_of_a_write():
        done = []

        def note(name, arguments, is_done):
            if is_done and name == "fsync":
                done.append("sync")
            elif is_done and name in ("replace", "unlink"):
                done.append(f"{name} {os.path.basename(arguments[-1])}")

        with hooked(note):
            tfrio.write(path, {"id": NEW}, shards=2)
        return done

    assert "sync" not in operations_of_a_write()
    shutil.rmtree(path.parent)
    tfrio.write(path, {"id": OLD})
    folder_sync = ["sync"] if os.name == "posix" else []  # Windows cannot sync a folder
    assert operations_of_a_write() == [
        *["sync"] * 3,
        "replace ._data.tfrecord.json.old",
        "replace _data.tfrecord.json",
        *folder_sync,
        "replace data-00000-of-00002.tfrecord",
        "replace data-00001-of-00002.tfrecord",
        *folder_sync,
        "unlink data.tfrecord",
        "unlink ._data.tfrecord.json.old",
    ]
