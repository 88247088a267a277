"""How time and memory grow with the data."""

import numpy as np
import peers
import workloads
from measure import Table, digest, in_new_process

import tfrio


def growth(data, clock, chosen):
    header = [
        "Ten times the",
        "Read time ×",
        "Write time ×",
        "Streaming peak MB",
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
        path = data.folder / "growth.tfrecord"
        small, large = (
            _measure(cases[name](np.random.default_rng(0), k), path, clock) for k in (1, 10)
        )
        peaks = f"{small[2]:.0f} → {large[2]:.0f}"
        table.add(name, large[0] / small[0], large[1] / small[1], peaks, large[3])
    return table


def _measure(workload, path, clock):
    writing = clock.time(
        lambda: tfrio.write(path, workload.columns), lambda: path.unlink(missing_ok=True)
    )
    [reading] = clock.read(digest([workload.columns]), peers.tfrio_read(workload, path))
    streaming = in_new_process(
        f"import tfrio\nfor _ in tfrio.open({str(path)!r}).batches(256): pass"
    )[1]
    whole = in_new_process(f"import tfrio; tfrio.read({str(path)!r})")[1]
    return (
        reading,
        writing,
        streaming,
        whole * 2**20 / sum(c.nbytes for c in workload.columns.values()),
    )
