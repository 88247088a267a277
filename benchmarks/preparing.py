"""`random_split` and `drop_duplicates` on many small records, beside reading what they name."""

from collections import deque
from functools import partial

import numpy as np
from measure import Table, in_new_process

import tfrio

_RECORDS = 10_000_000
_SHARES = {"train": 0.9, "val": 0.1}


def _make_columns(count):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, count, count)
    names = np.char.add(b"patient-", (ids // 10).astype("S8")).astype(object)
    return {"id": ids, "label": rng.integers(0, 10, count), "name": names}


def _split(dataset, column, **options):
    """Return a job, and a check of its result."""

    def check(parts):
        train, val = (part.read()[column] for part in parts.values())
        assert len(train) + len(val) == len(dataset) and abs(len(val) / len(dataset) - 0.1) < 0.05
        assert "group" not in options or set(val.tolist()).isdisjoint(train.tolist())

    return partial(dataset.random_split, _SHARES, seed=0, **options), check


def _drop_duplicates(dataset, column):
    def check(view):
        assert view.read()[column].tolist() == list(dict.fromkeys(dataset.read()[column].tolist()))

    return partial(dataset.drop_duplicates, [column]), check


# Each case's column, and what makes its job.
_CASES = {
    "`random_split`": ("id", _split),
    "`random_split`, `stratify=` an integer": ("label", partial(_split, stratify="label")),
    "`random_split`, `group=` an integer": ("id", partial(_split, group="id")),
    "`random_split`, `group=` a string": ("name", partial(_split, group="name")),
    "`drop_duplicates` of an integer": ("id", _drop_duplicates),
    "`drop_duplicates` of a string": ("name", _drop_duplicates),
}


_JOB = """
import preparing, tfrio
column, make = preparing._CASES[{case!r}]
dataset = tfrio.open({path!r}, columns=[column])
job, _ = make(dataset, column)
"""


def _measure_bytes(case, path, count):
    """Return what the job adds to the peak memory of a process, for each record."""
    setup = _JOB.format(case=case, path=str(path))
    (_, before), (_, after) = in_new_process(setup), in_new_process(setup + "job()")
    return round((after - before) * 2**20 / count)


def preparing(data, clock, chosen):
    header = ["Case", "tfrio s", "Time ÷ reading it", "Bytes a record", "Time ÷ a tenth's"]
    table = Table("Preparing", header)
    if not chosen(["preparing"]):
        return table
    count = int(_RECORDS * data.scale)
    whole, tenth = data.folder / "many.tfrecord", data.folder / "fewer.tfrecord"
    tfrio.write(whole, _make_columns(count))
    tfrio.write(tenth, _make_columns(count // 10))
    for case, (column, make) in _CASES.items():
        dataset = tfrio.open(whole, columns=[column])
        job, _ = make(dataset, column)
        small_job, check = make(tfrio.open(tenth, columns=[column]), column)
        check(small_job())
        ways = [job, lambda dataset=dataset: deque(dataset.batches(1024), 0), small_job]
        seconds, reading, small = clock.race(ways)
        table.add(
            case, seconds, seconds / reading, _measure_bytes(case, whole, count), seconds / small
        )
    whole.unlink()
    return table
