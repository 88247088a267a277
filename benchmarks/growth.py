"""How time and memory grow with the data."""

from collections import deque
from functools import partial

import numpy as np
import peers
import workloads
from measure import Table, digest, in_new_process, removing

import tfrio


def growth(data, clock, chosen):
    header = [
        "Ten times the",
        "Read time ×",
        "Write time ×",
        "Streaming peak MB",
        "Shuffle, filter and mix: peak MB",
        "`read()` peak ÷ result",
    ]
    table = Table("Growth", header)
    n = max(int(20_000 * data.scale), 10)
    cases = {
        "records": lambda rng, k: workloads.table(rng, 5 * n * k),
        "features": lambda rng, k: workloads.table(rng, n, 13 * k, 27 * k),
        "record size": lambda rng, k: workloads.raw(rng, n, 3072 * k),
    }
    for name in chosen(cases):
        sizes = [cases[name](np.random.default_rng(0), k) for k in (1, 10)]
        table.add(name, *_measure(sizes, [data.folder / f"growth{k}" for k in (1, 10)], clock))
    return table


_STREAM = "for _ in tfrio.open(path).batches(256): pass"
_PIPELINE = """
view = tfrio.open(path).shuffle(0)
kept = view.filter(lambda batch: batch[name] >= 0, columns=[name := list(view.schema)[-1]])
for _ in tfrio.mix([view, kept], seed=0, until="first").batches(256): pass
"""


def _peak(code, path):
    return in_new_process(f"import tfrio; path = {str(path)!r}\n{code}")[1]


def _measure(sizes, paths, clock):
    pairs = list(zip(sizes, paths, strict=True))
    writes = [partial(tfrio.write, path, workload.columns) for workload, path in pairs]
    writing = clock.race(writes, removing(*paths))
    reads = [peers.tfrio_read(workload, path) for workload, path in pairs]
    for read, workload in zip(reads, sizes, strict=True):
        assert digest(read()) == digest([workload.columns])
    reading = clock.race([lambda read=read: deque(read(), 0) for read in reads])
    peaks = [
        " → ".join(f"{_peak(code, path):.0f}" for path in paths) for code in (_STREAM, _PIPELINE)
    ]
    result_mb = sum(column.nbytes for column in sizes[1].columns.values()) / 2**20
    whole = _peak("tfrio.read(path)", paths[1]) / result_mb
    for path in paths:
        path.unlink()
    return reading[1] / reading[0], writing[1] / writing[0], *peaks, whole
