"""Appends to object stores: each lands or raises, whatever other writers do."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

import fsspec
import pytest
import s3fs

import tfrio
from tfrio._storage import locate, write_file
from tfrio._storage.remote import RemoteStore

LOCK = ".a.lock"


@dataclass
class Place:
    folder: str
    options: dict

    def write(self, *ids, **options):
        tfrio.write(f"{self.folder}/a", {"id": ids}, storage_options=self.options, **options)

    def read(self):
        return tfrio.read(f"{self.folder}/a", storage_options=self.options)["id"].tolist()

    @property
    def store(self):
        return locate(self.folder, self.options)[0]

    def names(self):
        return sorted(self.store.names(self.folder))


@pytest.fixture
def place(request, tmp_path):
    if request.param == "memory":
        return Place(f"memory://{tmp_path.name}", {})
    server = request.getfixturevalue(request.param)
    if request.param == "s3":
        return Place(server.url, server.options)
    return Place("gs://bucket", server.options["storage_options"])


everywhere = pytest.mark.parametrize("place", ["s3", "gcs", "memory"], indirect=True)
on_servers = pytest.mark.parametrize("place", ["s3", "gcs"], indirect=True)
in_memory = pytest.mark.parametrize("place", ["memory"], indirect=True)


@everywhere
@pytest.mark.parametrize("options", [{}, {"shards": 1}, {"atomic": False}])
def test_concurrent_appends_each_land_or_raise(place, options):
    def append(number):
        try:
            place.write(number, append=True, **options)
        except tfrio.Error:
            return None
        return number

    with ThreadPoolExecutor(3) as pool:
        landed = [number for number in pool.map(append, range(6)) if number is not None]
    assert landed
    assert sorted(place.read()) == landed
    assert not [name for name in place.names() if name.startswith(".")]


@everywhere
def test_an_append_cannot_slip_in_while_another_publishes(place, monkeypatch):
    monkeypatch.setattr("tfrio._records.lock._STORE_WAIT_SECONDS", 0)
    place.write(0)
    kind = type(place.store)
    rename, errors = kind.rename, []

    def rename_after_a_rival(*arguments):
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(place.write, 2, append=True).exception())
        rename(*arguments)

    monkeypatch.setattr(kind, "rename", rename_after_a_rival)
    place.write(1, append=True)
    assert place.read() == [0, 1]
    assert ["holds this lock" in str(error) for error in errors] == [True, True]


@in_memory
def test_an_append_notices_a_rewrite_that_ends_in_the_same_shard(place):
    place.write(0, 1, shards=2)
    writer = tfrio.Writer(f"{place.folder}/a", append=True)
    writer.write({"id": 2})
    place.write(5, 1, shards=2)
    with pytest.raises(tfrio.Error, match="another writer"):
        writer.close()
    assert place.read() == [5, 1]


@on_servers
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads
@pytest.mark.parametrize("step", [0, 1, 2])
def test_a_killed_appender_leaves_one_version_and_does_not_block_its_machine(place, step):
    def append_and_die():
        kind, steps = type(place.store), itertools.count()
        rename = kind.rename
        kind.allows_threads = False
        kind.rename = lambda *a: signal.raise_signal(9) if next(steps) == step else rename(*a)
        place.write(2, append=True)

    place.write(0, 1, shards=2, manifest=False)
    child = multiprocessing.get_context("fork").Process(target=append_and_die, daemon=True)
    child.start()
    child.join(60)
    assert (child.exitcode, LOCK in place.names()) == (-9, True)
    standing = [0, 1, 2] if step == 2 else [0, 1]
    with pytest.warns(UserWarning) if step == 2 else nullcontext():  # of the old shards
        assert place.read() == standing
    place.write(3, append=True)
    assert (place.read(), LOCK in place.names()) == ([*standing, 3], False)


@in_memory
@pytest.mark.parametrize("append", [True, False])
def test_another_machines_lock_is_named_before_any_work_and_never_taken(place, append, monkeypatch):
    monkeypatch.setattr("tfrio._records.lock._STORE_WAIT_SECONDS", 0)
    place.write(0)
    lock = f"{place.folder}/{LOCK}"
    write_file(place.store, lock, lambda sink: sink.write(b"elsewhere %d 01\n" % os.getpid()))
    with pytest.raises(tfrio.Error, match="delete the lock") as caught:
        tfrio.Writer(f"{place.folder}/a", append=append)
    assert caught.value.path == lock
    place.store.delete(lock)
    place.write(1, append=True)
    assert place.read() == [0, 1]


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_a_server_that_ignores_the_condition_takes_no_appends(place, monkeypatch):
    fs = s3fs.S3FileSystem(**place.options)
    pipe = fs.pipe_file
    monkeypatch.setattr(fs, "pipe_file", lambda path, content, mode: pipe(path, content))
    place.write(0)
    with pytest.raises(tfrio.Error, match="cannot keep a second writer out"):
        place.write(1, append=True)
    assert (place.read(), place.names()) == ([0], ["_a.json", "a"])


def test_a_file_system_that_cannot_create_if_absent_takes_no_appends(tmp_path):
    place = Place(f"local://{tmp_path}", {})
    place.write(0)
    with pytest.raises(tfrio.Error, match="cannot keep a second writer out"):
        place.write(1, append=True)
    assert place.read() == [0]


@in_memory
@pytest.mark.filterwarnings("ignore::UserWarning")  # of the files that are left
def test_a_store_that_copies_but_fails_to_delete_keeps_a_whole_dataset(place, monkeypatch):
    def delete(store, path):
        if path.endswith(".tmp") and store.read_head(path, 1) != b"{":
            raise PermissionError
        fsspec.filesystem("memory").store.pop(store._inner(path), None)

    place.write(0, 1, 2, shards=3)
    monkeypatch.setattr(RemoteStore, "delete", delete)
    with pytest.raises(PermissionError):
        place.write(2, 1, 0, shards=3)
    assert place.read() == [2, 1, 0]


@on_servers
def test_a_writer_that_is_open_when_the_program_ends_publishes(place):
    """With a host's name, the client needs a pool of threads for its look-up."""
    options = place.options | {
        "endpoint_url": place.options["endpoint_url"].replace("127.0.0.1", "localhost")
    }
    program = f"""if True:
        import socket, tfrio
        # The name leads to the server alone. No answer and no connection is used twice.
        look_up = socket.getaddrinfo
        socket.getaddrinfo = lambda host, *a, **k: look_up("127.0.0.1", *a, **k)
        import aiohttp.connector
        aiohttp.connector._DNSCacheTable.__contains__ = lambda *_: False
        aiohttp.connector.BaseConnector.force_close = True
        writer = tfrio.Writer("{place.folder}/a", storage_options={options!r})
        writer.write({{"id": 1}})
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert b"its records have been written" in done.stderr, done.stderr
    assert (place.read(), place.names()) == ([1], ["_a.json", "a"])
