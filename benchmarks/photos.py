"""Decoding and resizing photographs, with the `fast` extra's decoders and without them."""

import re
import sys
from collections import deque
from importlib.metadata import requires

import numpy as np
import peers
from measure import Table, digest

import tfrio

_SIZE = (224, 224)


def _decoding(workload, clock):
    ways = peers.tensorflow_reads(workload)
    return clock.versus(digest(ways[0]()), peers.tfrio_read(workload), ways)


def _resizing(workload, clock):
    """The two libraries round differently, so the pixels agree closely but not exactly."""
    schema = workload.schema | {"image": tfrio.Image((*_SIZE, 3), resize="stretch")}
    ways = [peers.tfrio_read(workload, schema=schema)]
    ways += peers.tensorflow_reads(workload, resize=_SIZE)
    ours, *theirs = (np.concatenate([batch["image"] for batch in way()]) for way in ways)
    assert all(abs(ours.astype(np.int16) - pixels).mean() < 2 for pixels in theirs)
    first, *others = clock.race([lambda way=way: deque(way(), 0) for way in ways])
    return first, min(others)


def _table(title, data, clock, chosen):
    table = Table(title, ["Workload", "tfrio s", "× TensorFlow"])
    for name in chosen(["photo-jpeg", "photo-jpeg-large", "photo-png"]):
        ours, theirs = _decoding(data.get(name), clock)
        table.add(name, ours, theirs / ours)
    for name in chosen(["photo-jpeg", "photo-jpeg-large"]):
        ours, theirs = _resizing(data.get(name), clock)
        table.add(f"{name} to 224", ours, theirs / ours)
    return table


def photos(data, clock, chosen):
    return _table("Photographs, with `fast`", data, clock, chosen)


def photos_core(data, clock, chosen):
    """Each group has a process of its own, so hiding packages here affects no other."""
    for requirement in requires("tfrio"):
        if re.search(r"extra == .fast.", requirement):
            sys.modules[re.match(r"\w+", requirement)[0]] = None
    return _table("Photographs, without `fast`", data, clock, chosen)
