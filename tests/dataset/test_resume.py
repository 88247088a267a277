"""What a state holds, and which states are refused. test_model.py resumes at every step."""

import json
import shutil

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import ids_in
from tfrio._example.parse import records_parsed


def state_after(view, batches, size=2):
    iterator = view.batches(size)
    for _ in range(batches):
        next(iterator)
    return iterator.state()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_resuming_decodes_nothing_that_it_passes_over(path, compression):
    tfrio.write(path, {"id": np.arange(5000)}, shards=2, compression=compression)
    view = tfrio.open(path, threads=1).shuffle(0, buffer=compression and 100).repeat(2)
    state = json.dumps(state_after(view, 99, 100))
    assert len(state) < 120
    before = records_parsed.total()
    remainder = ids_in(view.batches(100, state=state))
    assert records_parsed.total() - before == 100
    assert remainder == view.read()["id"][-100:].tolist()


def test_the_data_may_be_moved(tmp_path):
    tfrio.write(tmp_path / "a" / "data", {"id": np.arange(5)})
    state = state_after(tfrio.open(tmp_path / "a"), 1)
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert ids_in(tfrio.open(tmp_path / "b").batches(9, state=state)) == [2, 3, 4]


@pytest.mark.parametrize("manifest", [True, False])
def test_a_state_from_other_data_is_refused(path, manifest):
    tfrio.write(path, {"id": np.arange(5)}, manifest=manifest)
    state = state_after(tfrio.open(path), 1)
    tfrio.write(path, {"id": np.arange(5) + 1}, manifest=manifest)
    with pytest.raises(ValueError, match="other data"):
        tfrio.open(path).batches(2, state=state)


def test_a_state_from_another_view_is_refused(source):
    dataset = source("plain")
    state = state_after(dataset.shuffle(0).shard(0, 2), 1)
    for view in (
        dataset.shuffle(1).shard(0, 2),
        dataset.shuffle(0, epoch=1).shard(0, 2),
        dataset.shuffle(0).shard(1, 2),
        dataset.shard(0, 2).shuffle(0),
    ):
        with pytest.raises(ValueError, match="another view"):
            view.batches(2, state=state)


@pytest.mark.parametrize("change", [{"version": 2}, {"position": -1}, {"position": "3"}])
def test_a_malformed_state_is_refused(source, change):
    state = state_after(source("plain"), 1)
    for bad in (state | change, "{", "[]", {}):
        with pytest.raises(tfrio.FormatError):
            source("plain").batches(2, state=bad)


@pytest.mark.parametrize(
    "view",
    [
        lambda dataset: dataset,
        lambda dataset: dataset.shuffle(0),
        lambda dataset: dataset.shuffle(0, buffer=20),
        lambda dataset: dataset.shard(1, 2),
    ],
)
@pytest.mark.parametrize("place", [0.3, 0.5, 0.75])
def test_newer_damage_gives_the_rest_or_a_refusal(path, view, place):
    tfrio.write(path, {"id": np.arange(1000) + 10**6})
    dataset = view(tfrio.open(path))
    done = len(dataset) * 6 // 10
    rest, state = ids_in(dataset.skip(done).batches(9)), state_after(dataset, 1, done)
    content = bytearray(path.read_bytes())
    content[int(len(content) * place) + 20] ^= 1
    path.write_bytes(content)
    damaged = view(tfrio.open(path, on_error=str))
    try:
        found = ids_in(damaged.batches(9, state=state))
    except ValueError as error:
        assert "damaged since the state was saved" in str(error)
        assert place < 0.6 or "shuffle(0)" in repr(damaged)
    else:
        assert place > 0.6 and found[:50] == rest[:50]
