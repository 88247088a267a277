"""Each record once, with real DataLoaders."""

import copy
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import tfrio
import tfrio.torch
from tests.extras.torch import jobs
from tests.pages import ROOT
from tfrio.torch import IterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids(loader):
    return [int(i) for batch in loader for i in batch["id"].reshape(-1)]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("ours", "theirs"), [(None, None), (3, None), (None, 3)])
def test_each_pass_gives_each_record_once(path, compression, ours, theirs):
    tfrio.write(path, {"id": np.arange(10)}, compression=compression, manifest=False)
    view = tfrio.open(path, {"id": tfrio.Array("int64")})
    loader = DataLoader(IterableDataset(view, ours), theirs, num_workers=4)
    assert sorted(ids(loader)) == sorted(ids(loader)) == list(range(10))


@pytest.mark.parametrize("buffer", [None, 8])
def test_batches_do_not_depend_on_workers(path, buffer):
    tfrio.write(path, {"id": np.arange(50)}, shards=3)
    view = tfrio.open(path).shuffle(5, buffer=buffer)
    expected = [batch["id"].tolist() for batch in view.batches(8)]
    for workers in (0, 3):
        loader = DataLoader(IterableDataset(view, 8), None, num_workers=workers)
        assert [batch["id"].tolist() for batch in loader] == expected
        assert len(loader) == 7


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_workers_follow_the_epoch(path, method):
    tfrio.write(path, {"id": np.arange(30)})
    dataset = copy.deepcopy(IterableDataset(tfrio.open(path).shuffle(1), 4, jobs.widened))
    loader = DataLoader(
        dataset, None, num_workers=2, persistent_workers=True, multiprocessing_context=method
    )
    for epoch in (0, 1, 5):
        dataset.set_epoch(epoch)
        found = ids({"id": batch["id"][:, -1]} for batch in loader)
        assert found == tfrio.open(path).shuffle(1, epoch=epoch).read()["id"].tolist()


@pytest.mark.parametrize("job", ["select", "random_split", "drop_duplicates"])
def test_chosen_records_are_the_same_in_every_epoch(path, job):
    tfrio.write(path, {"id": np.arange(40), "group": np.arange(40) % 13}, shards=3)
    source = tfrio.open(path).shuffle(1)
    view = {
        "select": source.select(np.arange(39, 0, -3)),
        "random_split": source.random_split({"a": 0.5, "b": 0.5}, seed=0)["a"],
        "drop_duplicates": source.drop_duplicates(["group"]),
    }[job]
    dataset = IterableDataset(view.shuffle(2), 4)
    loader = DataLoader(dataset, None, num_workers=2)
    first = ids(loader)
    dataset.set_epoch(1)
    second = ids(loader)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(view.read()["id"].tolist())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_map_style_dataset_serves_a_sampler(path, method):
    tfrio.write(path, {"id": np.arange(30)}, shards=4)
    dataset = tfrio.torch.Dataset(tfrio.open(path), jobs.doubled)
    assert (len(dataset), dataset[torch.tensor(-1)]) == (30, {"id": 29, "twice": 58})
    order = [29, 3, 3, 17, 0]
    loader = DataLoader(dataset, 2, sampler=order, num_workers=1, multiprocessing_context=method)
    assert ids(loader) == order


@pytest.mark.parametrize("prefetch", [2, 40])
def test_batches_outlive_the_memory_that_carried_them(path, prefetch):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 40_000), np.uint8)
    tfrio.write(path, {"pixels": pixels})
    dataset = IterableDataset(tfrio.open(path), 2)
    loader = DataLoader(dataset, None, num_workers=2, prefetch_factor=prefetch)
    for _ in range(2):
        kept = [pair[0]["pixels"] for pair in zip(loader, loader, strict=True)]
        assert np.array_equal(torch.cat(kept), pixels)


def test_two_ranks_take_equal_steps(path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    tfrio.write(path, {"id": np.arange(33)}, shards=3)
    torch.multiprocessing.spawn(jobs.train_as_rank, (str(path.parent),), nprocs=2)
    for rank in range(2):
        seen, steps = torch.load(path.parent / f"rank{rank}.pt")
        assert (sorted(seen.tolist()), steps) == ([0] + [1] * 32, 4)


def test_a_workers_error_keeps_its_type_and_place(path):
    tfrio.write(path, {"id": np.arange(30)}, manifest=False)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(tfrio.TruncatedError, match="record 29"):
        list(DataLoader(IterableDataset(tfrio.open(path), 4), None, num_workers=2))


def test_what_cannot_work_is_refused(path):
    tfrio.write(path, {"id": np.arange(3)}, compression="gzip")
    with pytest.raises(tfrio.Error, match="no random access"):
        tfrio.torch.Dataset(tfrio.open(path))
    with pytest.raises(TypeError, match=r"tfrio\.open"):
        IterableDataset(path)
    with path.open("rb") as file, pytest.raises(tfrio.Error, match="cannot share a file object"):
        list(DataLoader(IterableDataset(tfrio.open(file)), num_workers=2))


def test_the_example_learns_the_digits():
    script = ROOT / "examples" / "train_digits.py"
    printed = subprocess.run(
        [sys.executable, script], stdout=subprocess.PIPE, text=True, check=True
    )
    assert float(re.search(r"test accuracy ([\d.]+)%", printed.stdout)[1]) > 93
