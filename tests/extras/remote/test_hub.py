"""The real `HfFileSystem`, against a mock of the Hub that counts requests."""

import os
import pickle

import numpy as np
import pytest

import tfrio
from tests.support import assert_same

URL = "hf://datasets/user/data"
SHARDS = 16


def data(seed, rows=SHARDS * 40):
    values = np.random.default_rng(seed).integers(0, 256, (rows, 10_000), np.uint8)
    return {"id": np.arange(rows), "x": values}


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    """So that each shard takes several downloads."""
    monkeypatch.setattr("tfrio._storage.remote._FIRST_READ_BYTES", 50_000)
    monkeypatch.setattr("tfrio._storage.remote._READ_BYTES", 200_000)


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("source", ["/in/a.tfrecord", "/in", "/in/*", "@v1/**/a-*", "list"])
def test_streaming_makes_few_api_calls_and_downloads_the_data_once(hub, source, manifest):
    tfrio.write(hub.folder / "in" / "a.tfrecord", data(0), shards=SHARDS, manifest=manifest)
    files = sorted(hub.folder.glob("in/a-*"))
    urls = [f"{URL}/in/{file.name}" for file in files] if source == "list" else URL + source
    payloads = list(tfrio.open(urls, **hub.options).records())
    assert payloads == list(tfrio.open(files).records())
    assert hub.api_calls() <= SHARDS // 2
    assert sum(hub.downloads) <= 1.05 * sum(file.stat().st_size for file in files)


@pytest.mark.parametrize("beside", ["manifest", "indexes", "nothing"])
def test_later_random_reads_make_no_api_calls(hub, beside):
    tfrio.write(hub.folder / "a.tfrecord", data(0), shards=SHARDS, manifest=beside == "manifest")
    if beside == "indexes":
        tfrio.index(hub.folder / "a.tfrecord")
    schema = {"id": tfrio.Array("int64"), "x": tfrio.Array("uint8", 10_000)}
    dataset = tfrio.open(f"{URL}/a.tfrecord", schema, **hub.options)
    in_a_worker = pickle.loads(pickle.dumps(dataset))
    order = np.random.default_rng(0).permutation(SHARDS * 40)
    batches = (in_a_worker[positions] for positions in order.reshape(-1, 4))
    first = next(batches)
    assert any(path.endswith(".tfindex") for path in hub.requests) == (beside == "indexes")
    assert hub.api_calls() <= SHARDS // 2
    ids = np.concatenate([first["id"], *(batch["id"] for batch in batches)])
    assert sorted(ids) == list(range(SHARDS * 40))
    assert_same(first["x"], data(0)["x"][first["id"]])
    assert hub.api_calls() == 0


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_new_commit_is_never_mixed_with_the_old(hub, is_mirror):
    hub.is_mirror = is_mirror
    tfrio.write(hub.folder / "a", data(0, 9))
    dataset = tfrio.open(f"{URL}/a", on_error="skip", **hub.options)
    hub.api_calls()
    assert_same(dataset.read(), data(0, 9))
    assert hub.api_calls() == 0
    tfrio.write(hub.folder / "a", data(1, 9))
    with pytest.raises(tfrio.Error, match="has changed"):
        dataset.read()
    assert_same(tfrio.read(f"{URL}/a", **hub.options), data(1, 9))
    os.unlink(hub.folder / "a")
    with pytest.raises(tfrio.Error, match="has gone"):
        dataset.read()


def test_a_global_shuffle_asks_for_a_cache_or_a_buffer(hub, tmp_path_factory):
    tfrio.write(hub.folder / "a", data(0, 9))
    dataset = tfrio.open(f"{URL}/a", **hub.options)
    with pytest.raises(tfrio.Error, match="buffer=.*cache="):
        dataset.shuffle(0)
    cached = tfrio.open(f"{URL}/a", cache=tmp_path_factory.mktemp("cache"), **hub.options)
    for shuffled in (dataset.shuffle(0, buffer=4), cached.shuffle(0)):
        assert sorted(shuffled.read()["id"]) == list(range(9))


def test_absent_things(hub):
    for url in (f"{URL}/absent", f"{URL}/absent/*", "hf://datasets/user/absent/a"):
        with pytest.raises(FileNotFoundError, match="absent"):
            tfrio.open(url, **hub.options)
