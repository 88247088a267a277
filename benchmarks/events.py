"""TensorBoard logs to a DataFrame of scalars."""

from functools import partial

import numpy as np
from measure import Table

import tfrio
from tfrio.convert import read_events
from tfrio.proto import Event

_TAGS = [f"{part}/{name}" for part in ("train", "test") for name in ("loss", "top1", "top5", "f1")]


def _simple_value(number):
    """Return a value as PyTorch writes it."""
    return {"simple_value": number}


def _tensor(number):
    """Return a value as TensorFlow 2 writes it."""
    return {
        "tensor": {"dtype": "DT_FLOAT", "tensor_shape": {}, "tensor_content": number.tobytes()},
        "metadata": {"plugin_data": {"plugin_name": "scalars"}},
    }


def _make_events(count, make_value):
    yield Event(wall_time=1.7e9, file_version="brain.Event:2").SerializeToString()
    for row, number in enumerate(np.random.default_rng(0).random(count, np.float32)):
        step, tag = divmod(row, len(_TAGS))
        summary = {"value": [{"tag": _TAGS[tag], **make_value(number)}]}
        yield Event(wall_time=1.7e9 + row / 100, step=step, summary=summary).SerializeToString()


def _read_with_tfrio(path):
    import pandas

    return pandas.DataFrame(read_events(path))


def _read_with_tbparse(path, kind):
    """It is told which kind of event to parse, and is not asked for the run or the time."""
    from tbparse import SummaryReader

    return getattr(SummaryReader(str(path), event_types={kind}), kind)


def events(data, clock, chosen):
    import tensorflow  # noqa: F401  With it, tbparse reads records in C++ and not in Python.

    count = int(1_000_000 * data.scale)
    table = Table("TensorBoard logs", ["Log", "tfrio s", "× tbparse"])
    kinds = {"scalars": ("PyTorch", _simple_value), "tensors": ("TensorFlow 2", _tensor)}
    for kind in chosen(list(kinds)):
        writer, make_value = kinds[kind]
        path = data.folder / f"events.out.tfevents.{kind}"
        tfrio.write(path, _make_events(count, make_value), manifest=False)
        ways = [partial(_read_with_tfrio, path), partial(_read_with_tbparse, path, kind)]
        first, second = (way().sort_values(["tag", "step"]) for way in ways)
        assert len(first) == count
        for name in ("step", "tag", "value"):
            assert first[name].tolist() == second[name].tolist()
        ours, theirs = clock.race(ways)
        table.add(f"{count:,} scalars, as {writer} writes them", ours, theirs / ours)
    return table
