"""A run that is resumed sees the batches that an unbroken run sees."""

import json
import multiprocessing
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrio
from tests.extras.torch import jobs
from tests.pages import ROOT
from tfrio.torch import IterableDataset

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.set_vital. is deprecated"
)


@pytest.fixture
def records(path):
    tfrio.write(path, {"id": np.arange(22)}, shards=2)
    return tfrio.open(path)


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def epoch_of(records, epoch):
    return ids(records.shuffle(0, epoch=epoch).batches(4))


@pytest.mark.posix
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["plain", "gzip", "cached"])
def test_training_that_is_killed_and_resumed(tmp_path, kind, workers):
    digits = np.load(ROOT / "examples" / "data" / "digits.npz")
    source = str(tmp_path / ("data.tfrecord" if kind == "plain" else "data.tfrecord.gz"))
    tfrio.write(source, {"id": np.arange(1797), **digits}, shards=3)
    cache = tmp_path / "cache" if kind == "cached" else None

    def run(name, killed_at=None):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        process = multiprocessing.get_context("fork").Process(
            target=jobs.train_with_checkpoints, args=(source, cache, workers, folder, killed_at)
        )
        process.start()
        process.join()
        assert process.exitcode == (-signal.SIGKILL if killed_at else 0)
        weights = torch.load(folder / "checkpoint.pt")[-1]["weight"]
        return (folder / "log").read_text().splitlines(), weights

    assert len(run("broken", killed_at=10)[0]) == 10  # in the middle of the second epoch
    assert len(run("broken", killed_at=14)[0]) == 14  # after that epoch's last batch
    (log, weights), (unbroken_log, unbroken_weights) = run("broken"), run("unbroken")
    assert log == unbroken_log
    assert len({line[2:] for line in log}) == 21
    assert torch.equal(weights, unbroken_weights)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_state_holds_the_epoch_and_the_next_pass_is_whole(records, workers, persistent):
    def new():
        dataset = IterableDataset(records.shuffle(0), 4)
        options = {"num_workers": workers, "persistent_workers": persistent}
        return dataset, StatefulDataLoader(dataset, None, **options)

    dataset, loader = new()
    dataset.set_epoch(3)
    states = [loader.state_dict() for _ in loader]
    states.append(loader.state_dict())

    dataset, loader = new()
    loader.load_state_dict(states[2])
    assert ids(loader) == epoch_of(records, 3)[3:]
    assert ids(loader) == epoch_of(records, 3)
    dataset.set_epoch(4)
    assert ids(loader) == epoch_of(records, 4)

    dataset, loader = new()  # from a checkpoint between two epochs
    loader.load_state_dict(states[-1])
    dataset.set_epoch(4)
    assert ids(loader) == epoch_of(records, 4)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(("ours", "theirs"), [(4, None), (None, 4)])
def test_a_filtered_mix_resumes_without_transforming_what_it_passes(records, workers, ours, theirs):
    odd = records.shuffle(1).filter(lambda batch: batch["id"] % 2 == 1, columns=["id"])
    view = tfrio.mix([records.shuffle(0).repeat(), odd.repeat()], [3, 1], seed=0).take(60)
    calls = torch.zeros(3, dtype=torch.int64).share_memory_()

    def counted(example):
        calls[getattr(torch.utils.data.get_worker_info(), "id", 0)] += 1
        return example

    def new():
        return StatefulDataLoader(IterableDataset(view, ours, counted), theirs, num_workers=workers)

    loader = new()
    batches, states = zip(*((b["id"].tolist(), loader.state_dict()) for b in loader), strict=True)
    assert sorted(np.concatenate(batches)) == sorted(view.read()["id"])
    calls.zero_()
    loader = new()
    loader.load_state_dict(states[10])
    assert ids(loader) == list(batches[11:])
    assert calls.sum() == 16


def test_skipped_records_do_not_shift_the_position(path):
    tfrio.write(path, [{"id": n} if n % 3 else {"other": n} for n in range(12)], manifest=False)
    view = tfrio.open(path, {"id": tfrio.Array("int64")}, on_error=str)
    dataset, resumed = IterableDataset(view), IterableDataset(view)
    examples = iter(dataset)
    assert [next(examples)["id"] for _ in range(3)] == [1, 2, 4]
    resumed.load_state_dict(dataset.state_dict())
    assert ids(resumed) == [5, 7, 8, 10, 11]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
def test_a_state_of_one_process_resumes_in_a_plain_loader(records, workers, persistent):
    saved = IterableDataset(records.shuffle(0), 4)
    saved.set_epoch(2)
    next(iter(saved))
    state = json.loads(json.dumps(saved.state_dict()))

    dataset = IterableDataset(records.shuffle(0), 4)
    loader = DataLoader(dataset, None, num_workers=workers, persistent_workers=persistent)
    dataset.set_epoch(7)
    assert ids(loader) == epoch_of(records, 7)
    dataset.load_state_dict(state)
    assert dataset.state_dict() == state
    assert ids(loader) == epoch_of(records, 2)[1:]
    assert ids(loader) == epoch_of(records, 2)
    for epoch, first in [(2, 1), (5, 0)]:
        dataset.load_state_dict(state)
        dataset.set_epoch(epoch)
        assert ids(loader) == epoch_of(records, epoch)[first:]


def test_a_stored_state_still_loads(records):
    """Users' checkpoints hold states of this form."""
    dataset = IterableDataset(records.shuffle(0), 4)
    state = {
        "version": 1,
        "position": 8,
        "data": "d2016652901a72b5",
        "view": "a3ad00791399a072",
        "epoch": 2,
        "skipped": 0,
        "finished": False,
    }
    dataset.load_state_dict(state)
    assert ids(dataset) == epoch_of(records, 2)[2:]


def test_states_that_cannot_be_right(records):
    dataset = IterableDataset(records.shuffle(0), 4)
    with pytest.raises(ValueError, match="another view"):
        IterableDataset(records.shuffle(1), 4).load_state_dict(dataset.state_dict())
    for bad in ({}, None, dataset.state_dict() | {"epoch": -1}, records.batches(4).state()):
        with pytest.raises(tfrio.FormatError):
            dataset.load_state_dict(bad)
    next(iter(DataLoader(dataset, None, num_workers=1)))
    with pytest.warns(UserWarning, match="StatefulDataLoader"):
        assert dataset.state_dict()["position"] == 0


def test_half_used_loaders_end_quietly(path):
    tfrio.write(path, {"x": np.zeros((40_000, 500), np.uint8)})
    code = f"""
import tfrio, tfrio.torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
kept = []
for kind, workers in (DataLoader, 0), (StatefulDataLoader, 0), (StatefulDataLoader, 1):
    dataset = tfrio.torch.IterableDataset(tfrio.open({str(path)!r}), 256)
    loader = kind(dataset, None, num_workers=workers)
    kept.append(batches := iter(loader))
    for _ in range(5):
        next(batches)
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", code], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
