"""`cache=` on local compressed files. tests/extras/remote/test_cached.py has the remote ones."""

import errno
import gzip
import itertools
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tfrio
from tests.damage.faults import CHANGES, LOOKS, AtStep, hooked
from tests.damage.files import flipped, ids_in, outcome, rescued
from tests.records import stress
from tests.support import example, framed
from tfrio._records import data_file

IDS = list(range(300))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "data" / "a.tfrecord.gz"


def copies_in(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def counting_inflations():
    return mock.patch.object(data_file, "inflating", wraps=data_file.inflating)


VIEWS = [
    lambda d: d,
    lambda d: d.shuffle(3),
    lambda d: d.shuffle(3, buffer=20),
    lambda d: d.shuffle(1).repeat(2).shard(1, 3),
    lambda d: d.shard(1, 2, by="file").skip(120),
]


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_cached_data_behaves_as_plain_data(path, source, cache, compression, manifest):
    tfrio.write(path, {"id": IDS}, shards=4, manifest=manifest)
    tfrio.write(source, {"id": IDS}, shards=4, manifest=manifest, compression=compression)
    plain, cached = tfrio.open(path), tfrio.open(source, cache=cache)
    assert (len(cached), cached[299]["id"]) == (300, 299)
    assert np.ravel(cached[[7, 200]]["id"]).tolist() == [7, 200]
    for view in VIEWS:
        expected = np.ravel(view(plain).read()["id"]).tolist()
        batches = view(cached).batches(8)
        first = np.ravel(next(batches)["id"]).tolist()
        resumed = view(pickle.loads(pickle.dumps(cached))).batches(8, state=batches.state())
        assert first + [i for batch in resumed for i in np.ravel(batch["id"])] == expected
    assert cached.files == tfrio.open(source).files
    originals = (shard.read_bytes() for shard in path.parent.glob("data-*"))
    assert sorted(copy.read_bytes() for copy in copies_in(cache)) == sorted(originals)


def test_a_state_resumes_with_or_without_the_cache(source, cache):
    tfrio.write(source, {"id": IDS}, shards=2)
    batches = tfrio.open(source).batches(200)
    next(batches)
    [rest] = tfrio.open(source, cache=cache).batches(200, state=batches.state())
    assert rest["id"].tolist() == IDS[200:]


def test_files_are_copied_as_they_are_needed_and_only_once(source, cache):
    tfrio.write(source, {"id": IDS}, shards=6)
    with counting_inflations() as inflating:
        dataset = tfrio.open(source, cache=cache, threads=1)
        assert (len(dataset), copies_in(cache)) == (300, [])
        next(dataset.records())
        assert len(copies_in(cache)) == 1
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda _: ids_in(source, cache=cache), range(4))) == [IDS] * 4
        assert sorted(dataset.shuffle(0).read()["id"]) == IDS
    assert (inflating.call_count, len(copies_in(cache))) == (6, 6)


def test_plain_local_files_are_not_copied(path, cache):
    tfrio.write(path, {"id": IDS})
    assert (ids_in(path, cache=cache), cache.exists()) == (IDS, False)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_changed_source_replaces_its_copy_even_at_the_same_size_and_time(source, cache, manifest):
    datasets, sizes = [], set()
    for value in (1, 2):
        tfrio.write(source, {"id": [value]}, manifest=manifest)
        os.utime(source, (0, 0))
        sizes.add(source.stat().st_size)
        datasets.append(tfrio.open(source, cache=cache))
        assert datasets[-1][0]["id"] == value
    assert len(sizes) == len(copies_in(cache)) == 1
    with pytest.raises(tfrio.CorruptError, match="open it again"):
        datasets[0].read()


def test_files_of_the_same_name_have_their_own_copies(tmp_path, cache):
    for value in (1, 2):
        tfrio.write(tmp_path / str(value) / "a.gz", {"id": [value]})
    assert ids_in(tmp_path / "[12]" / "a.gz", cache=cache) == [1, 2]
    assert len(copies_in(cache)) == 2


def test_the_cache_may_be_cleared_or_cut_short_at_any_time(source, cache):
    tfrio.write(source, {"id": IDS}, manifest=False)
    dataset = tfrio.open(source, cache=cache)
    assert dataset[5]["id"] == 5
    shutil.rmtree(cache)
    assert dataset[6]["id"] == 6
    [copy] = copies_in(cache)
    copy.write_bytes(framed(example(id=[0])))
    assert dataset.read()["id"].tolist() == IDS


@pytest.mark.parametrize("use", [lambda d: d.read()["id"][7], lambda d: d[7]["id"]])
def test_the_cache_may_be_deleted_at_every_step(source, cache, use):
    tfrio.write(source, {"id": IDS})
    steps = [*CHANGES, *LOOKS, (os, "mkdir"), (os, "chmod")]
    for step in itertools.count():
        shutil.rmtree(cache, ignore_errors=True)
        dataset = tfrio.open(source, cache=cache, threads=1)
        hook = AtStep(step, lambda: shutil.rmtree(cache, ignore_errors=True))
        with hooked(hook, steps):
            assert use(dataset) == 7
        if not hook.has_acted:
            break
    assert step > 20


@pytest.mark.posix
def test_a_cache_that_never_keeps_a_copy_is_a_clear_error(source, cache):
    def delete(name, arguments, is_done):
        if name == "replace" and not is_done:
            shutil.rmtree(cache)

    tfrio.write(source, {"id": IDS})
    with hooked(delete), pytest.raises(tfrio.Error, match="deleted 10 times.*cache="):
        ids_in(source, cache=cache)


@pytest.mark.posix
def test_a_copy_is_private_from_its_first_byte(source, cache):
    modes = set()

    def look(name, arguments, is_done):
        if name == "write":
            modes.update(path.stat().st_mode & 0o777 for path in cache.glob("*/.*.tmp"))

    tfrio.write(source, {"id": IDS})
    with hooked(look):
        ids_in(source, cache=cache)
    [copy] = copies_in(cache)
    assert modes == {copy.stat().st_mode & 0o777} == {0o600}
    assert copy.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_damaged_copy_is_blamed_and_made_again(source, cache, on_error):
    tfrio.write(source, {"id": IDS})
    ids_in(source, cache=cache)
    [copy] = copies_in(cache)
    copy.write_bytes(flipped(copy.read_bytes(), 20))
    with pytest.raises(tfrio.CorruptError, match="cached copy .* was damaged"):
        ids_in(source, cache=cache, on_error=on_error)
    assert ids_in(source, cache=cache) == IDS


PAYLOADS = [b"%03d" % n for n in range(100)]


@pytest.mark.parametrize(
    "stored",
    [
        gzip.compress(flipped(framed(*PAYLOADS), 19 * 40 + 13)),
        gzip.compress(framed(*PAYLOADS))[:-4],
    ],
    ids=["flipped record", "cut trailer"],
)
def test_a_damaged_source_reads_as_it_does_without_a_cache(path, cache, stored):
    path.write_bytes(stored)
    (records, error), (expected, expected_error) = outcome(path, cache=cache), outcome(path)
    assert (records, str(error), copies_in(cache)) == (expected, str(expected_error), [])
    intact, damage = rescued(path)
    assert rescued(path, cache=cache) == (intact, damage)
    lost = []
    shuffled = tfrio.open(path, cache=cache, on_error=lost.append).shuffle(0)
    assert (sorted(shuffled.records()), lost) == (intact, damage)
    with pytest.raises(tfrio.CorruptError):
        list(tfrio.open(path, cache=cache).shuffle(0).records())


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_full_disk_is_a_clear_error_and_leaves_nothing(source, cache, on_error):
    def fill(operation, arguments, is_done):
        if operation == "write":
            raise OSError(errno.ENOSPC, "No space left on device")

    tfrio.write(source, {"id": IDS})
    dataset = tfrio.open(source, cache=cache, on_error=on_error)
    with hooked(fill), pytest.raises(tfrio.Error, match="no room.*No space.*cache=") as caught:
        dataset.read()
    assert (caught.value.errno, caught.value.path) == (errno.ENOSPC, str(cache))
    assert copies_in(cache) == []
    assert dataset.read()["id"].tolist() == IDS


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads
@pytest.mark.parametrize("step", [1, 3, 8])
def test_a_killed_process_leaves_no_half_copy_in_use(source, cache, step):
    def read_and_die():
        with hooked(AtStep(step, lambda: signal.raise_signal(signal.SIGKILL))):
            ids_in(source, cache=cache)

    tfrio.write(source, {"id": IDS}, manifest=False)
    assert stress.exit_code(stress.in_child(read_and_die)) == -signal.SIGKILL
    assert ids_in(source, cache=cache) == IDS
    assert [copy.suffix for copy in copies_in(cache)] == [".tfrecord"]


def test_a_relative_cache_stays_where_it_was_opened(source, cache, monkeypatch):
    tfrio.write(source, {"id": IDS})
    monkeypatch.chdir(cache.parent)
    dataset = tfrio.open(source, cache="cache")
    monkeypatch.chdir(source.parent)
    assert (dataset[3]["id"], len(copies_in(cache))) == (3, 1)


def test_a_cache_must_be_a_local_folder(source):
    tfrio.write(source, {"id": IDS})
    for cache, kind in [(True, TypeError), (source, tfrio.Error), ("", tfrio.Error)]:
        with pytest.raises(kind, match="cache"):
            tfrio.open(source, cache=cache)
