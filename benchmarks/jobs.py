"""What training and data-prep jobs do: shuffle, load through PyTorch, transform."""

import warnings
from functools import partial

import numpy as np
import peers
from measure import Table, apart, digest, unordered

import tfrio


def _loaders(workload, clock):
    from tfrecord.torch.dataset import TFRecordDataset
    from torch.utils.data import DataLoader

    import tfrio.torch

    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    view, size = tfrio.open(workload.path), 256
    [index] = tfrio.index(workload.path)
    theirs = TFRecordDataset(workload.path, index, peers.tfrecord_description(workload.schema))
    loaders = [
        DataLoader(tfrio.torch.IterableDataset(view, batch_size=size), None, num_workers=2),
        DataLoader(tfrio.torch.IterableDataset(view), size, num_workers=2),
        DataLoader(theirs, size, num_workers=2),
    ]
    expected = unordered([workload.columns])
    return clock.read(expected, *(loader.__iter__ for loader in loaders))


def _busy(batch):
    """About 40 µs of pure Python for each record."""
    return batch | {"label": np.array([sum(range(2000 + i)) % 10 for i in batch["label"].tolist()])}


def jobs(data, clock, chosen):
    """TensorFlow comes last, because a process that has loaded it should not fork."""
    table = Table("Jobs", ["Case", "tfrio s", "Beside", "Its s", "× that"])

    def add(case, ours, peer, theirs):
        table.add(case, ours, peer, theirs, theirs / ours)

    for _ in chosen(["transform"]):
        workload, out = data.get("raw"), data.folder / "transformed.tfrecord"
        times = []
        for workers in (2, 1):
            times.append(
                clock.time(
                    lambda: tfrio.transform(workload.path, out, _busy, workers=workers),  # noqa: B023
                    lambda: out.unlink(missing_ok=True),  # noqa: B023
                )
            )
            assert digest(tfrio.open(out).batches(1024)) == digest([_busy(workload.columns)])
        add("CPU-bound `transform`, 2 workers", times[0], "1 worker", times[1])

    for name in ("raw", "table") if chosen(["loader"]) else ():
        batched, by_example, theirs = apart(_loaders, data.get(name), clock)
        add(f"DataLoader, 2 workers, `{name}`, our `batch_size`", batched, "tfrecord", theirs)
        add(f"DataLoader, 2 workers, `{name}`, its `batch_size`", by_example, "tfrecord", theirs)

    for name in ("raw", "table") if chosen(["shuffle"]) else ():
        workload = data.get(name)
        view = tfrio.open(workload.path)
        ways = [partial(view.shuffle(0, buffer=size).batches, 1024) for size in (None, 10_000)]
        ways += peers.tensorflow_reads(workload, shuffle=10_000)
        whole, buffered, *theirs = clock.read(unordered([workload.columns]), *ways)
        add(f"Global shuffle, `{name}`", whole, "TensorFlow's `shuffle(10000)`", min(theirs))
        add(f"`buffer=10000`, `{name}`", buffered, "TensorFlow's `shuffle(10000)`", min(theirs))
    return table
