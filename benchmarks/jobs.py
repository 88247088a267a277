"""What training and data-prep jobs do: shuffle, load through PyTorch, transform."""

import os
import tempfile
import warnings
from collections import deque
from functools import partial

import numpy as np
import peers
from measure import Table, apart, digest, removing, unordered

import tfrio

_LOADED = {"raw": 50_000, "table": 10_000}  # records; `tfrecord` is slow on tables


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


def _add_column(data, name, clock):
    workload = data.get(name)
    [column, *_] = [n for n, f in workload.schema.items() if f == tfrio.Array("int64")]
    ours, theirs = data.folder / f"added-{name}", data.folder / f"looped-{name}"

    def add(batch):  # a real file has no manifest, so its column is a Ragged
        return batch | {"new": np.asarray(batch[column]).reshape(-1) + 1}

    ways = [
        partial(tfrio.transform, workload.path, ours, add, columns=[column]),
        partial(peers.tensorflow_add_column, workload.path, theirs, column),
    ]
    peers.start_tensorflow()
    seconds, peer_seconds = clock.race(ways, removing(ours, theirs))
    expected = digest(map(add, tfrio.open(workload.path, workload.schema).batches(1024)))
    schema = workload.schema | {"new": tfrio.Array("int64")}
    for path in (ours, theirs):
        assert digest(tfrio.open(path, schema).batches(1024)) == expected
        path.unlink()
    return seconds, "TensorFlow's record loop", peer_seconds


def _shuffled(path, clock):
    """The dataset is opened once, as in training, so the scan of its headers is not timed."""
    view = tfrio.open(path)
    ways = [partial(view.shuffle(0).batches, 1024), partial(view.batches, 1024)]
    sums = [
        sum(int(np.sum(v, dtype=np.uint64)) for b in way() for v in _integers(b)) for way in ways
    ]
    assert sums[0] == sums[1]
    ours, in_order = clock.race([lambda way=way: deque(way(), 0) for way in ways])
    return ours, "our batches in order", in_order


def _integers(batch):
    return [column for column in batch.values() if column.dtype == np.int64]


def _shuffled_gigabytes(data, name, clock):
    source = tfrio.open(data.get(name).path)
    times = max(round(3e9 * data.scale**2 / os.path.getsize(source.files[0])), 1)
    with tempfile.TemporaryDirectory(dir=data.folder) as folder:
        tfrio.write(f"{folder}/large", source.repeat(times), shards=16)
        return _shuffled(f"{folder}/large", clock)


def _filtered(workload, clock):
    view = tfrio.open(workload.path).repeat(4)
    most = np.quantile(workload.columns["label"], 0.1)
    tenth = view.filter(lambda batch: batch["label"] <= most, columns=["label"])
    kept = workload.columns["label"] <= most
    expected = {name: column[kept] for name, column in view.take(len(kept)).read().items()}
    assert digest(tenth.batches(32)) == digest([expected] * 4)
    ours, whole = clock.race([lambda v=v: deque(v.batches(32), 0) for v in (tenth, view)])
    return ours, "decoding all", whole


def _cached(data, name, clock):
    """Each epoch opens the dataset again and shuffles it. Checking the outputs fills the cache."""
    workload, folder = data.get(name), data.folder / f"cached-{name}"
    folder.mkdir()
    for file in ("plain.tfrecord", "packed.gz"):
        tfrio.write(folder / file, workload.columns, shards=4)

    def epoch(file, **options):
        return tfrio.open(folder / file, **options).shuffle(0).batches(1024)

    plain = partial(epoch, "plain.tfrecord")
    ours, theirs = clock.read(
        digest(plain()), partial(epoch, "packed.gz", cache=folder / "c"), plain
    )
    return ours, "plain files", theirs


def jobs(data, clock, chosen):
    """TensorFlow comes last, because a process that has loaded it should not fork."""
    table = Table("Jobs", ["Case", "tfrio s", "Beside", "× that"])

    def add(case, ours, peer, theirs):
        table.add(case, ours, peer, theirs / ours)

    for _ in chosen(["transform"]):
        workload, paths = data.get("raw"), [data.folder / f"transformed{n}" for n in (2, 1)]
        ways = [
            partial(tfrio.transform, workload.path, path, _busy, workers=workers)
            for path, workers in zip(paths, (2, 1), strict=True)
        ]
        two, one = clock.race(ways, removing(*paths))
        for path in paths:
            assert digest(tfrio.open(path).batches(1024)) == digest([_busy(workload.columns)])
        add("CPU-bound `transform`, 2 workers", two, "1 worker", one)

    for _ in chosen(["filter"]):
        add("`filter` keeps a tenth of `photo-jpeg`", *_filtered(data.get("photo-jpeg"), clock))

    for name in ("raw", "table") if chosen(["cache"]) else ():
        add(f"Second epoch of gzip `{name}` with `cache=`", *_cached(data, name, clock))

    for name in ("raw", "table") if chosen(["loader"]) else ():
        batched, by_example, theirs = apart(_loaders, data.head(name, _LOADED[name]), clock)
        add(f"DataLoader, 2 workers, `{name}`, our `batch_size`", batched, "tfrecord", theirs)
        add(f"DataLoader, 2 workers, `{name}`, its `batch_size`", by_example, "tfrecord", theirs)

    for name in ("raw", "table", "small") if chosen(["shuffle"]) else ():
        add(f"Global shuffle, `{name}`", *_shuffled(data.get(name).path, clock))

    for name in ("raw", "table") if chosen(["large-shuffle"]) else ():
        add(f"Global shuffle, 3 GB of `{name}`", *_shuffled_gigabytes(data, name, clock))

    for name in ("raw", "table") if chosen(["shuffle"]) else ():
        workload = data.get(name)
        view = tfrio.open(workload.path)
        ways = [partial(view.shuffle(0, buffer=size).batches, 1024) for size in (None, 10_000)]
        ways += peers.tensorflow_reads(workload, shuffle=10_000)
        whole, buffered, *theirs = clock.read(unordered([workload.columns]), *ways)
        add(f"Global shuffle, `{name}`", whole, "TensorFlow's `shuffle(10000)`", min(theirs))
        add(f"`buffer=10000`, `{name}`", buffered, "TensorFlow's `shuffle(10000)`", min(theirs))

    real = ["taxi"] if data.corpus else []
    for name in ("raw", "table", "small", *real) if chosen(["add-column"]) else ():
        add(f"`transform` adds a column to `{name}`", *_add_column(data, name, clock))
    return table
