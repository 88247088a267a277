"""Both shortcuts for finding records, against following one length after another."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import framed, header
from tfrio._wire import framing
from tfrio._wire.ranges import new_buffer

FILLINGS = {
    "random": lambda rng, size: rng.bytes(size),
    "zeros": lambda rng, size: bytes(size),
    "sparse": lambda rng, size: bytes((rng.random(size) < 0.1).astype(np.uint8)),
    "nested": lambda rng, size: (
        framed(rng.bytes(size), b"inner") if size % 50 == 0 else b"x" * size
    ),
}


def followed(content, start):
    bounds = [start]
    while bounds[-1] + 8 <= len(content):
        end = bounds[-1] + struct.unpack_from("<Q", content, bounds[-1])[0] + 16
        if end > len(content):
            break
        bounds.append(end)
    return bounds


def found(content, start=0):
    data = new_buffer(len(content))
    data[:] = 0
    data[: len(content)] = np.frombuffer(content, np.uint8)
    return framing.find_bounds(data, start, len(content)).tolist()


@given(
    seed=st.integers(0, 2**32),
    filling=st.sampled_from(list(FILLINGS)),
    even=st.sampled_from([0, 1, 100]),
    start=st.integers(0, 9),
    cut=st.integers(0, 200),
    lie=st.sampled_from([None, 2**32 + 5, 2**63, 2**64 - 1]),
)
def test_bounds_are_those_of_following_each_length(seed, filling, even, start, cut, lie):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 90, 150)
    records = [framed(FILLINGS[filling](rng, int(size))) for size in sizes]
    records = [framed(b"same")] * even + [records[i] for i in rng.integers(0, 150, 3000)]
    if lie:
        records[rng.integers(len(records))] = header(lie) + framed(b"12345")[12:]
    content = b"\xff" * start + b"".join(records)
    content = content[: len(content) - cut]
    assert found(content, start) == followed(content, start)


@pytest.mark.parametrize("filling", ["random", "zeros"])
def test_many_cursors_find_nearly_all_of_many_records(filling, monkeypatch):
    rng = np.random.default_rng(0)
    content = framed(*(b"\n" + FILLINGS[filling](rng, int(n)) for n in rng.integers(20, 90, 5000)))
    one_by_one = []
    follow = framing._follow
    monkeypatch.setattr(
        framing, "_follow", lambda *a: one_by_one.append(follow(*a)) or one_by_one[-1]
    )
    assert found(content) == followed(content, 0)
    assert sum(map(len, one_by_one)) < 500


@pytest.mark.parametrize("filling", ["random", "zeros"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_long_records_of_nearly_one_size(filling, is_sorted, monkeypatch):
    """Sorted sizes drift away from the first records' mean, which may only cost time."""
    rng = np.random.default_rng(0)
    records = [framed(b"\n" + FILLINGS[filling](rng, size)) for size in (3000, 3001, 3002)]
    choices = rng.integers(0, 3, 2500)
    content = b"".join(records[i] for i in (np.sort(choices) if is_sorted else choices))
    one_by_one = []
    follow = framing._follow
    monkeypatch.setattr(
        framing, "_follow", lambda *a: one_by_one.append(follow(*a)) or one_by_one[-1]
    )
    assert found(content) == followed(content, 0)
    assert is_sorted or sum(map(len, one_by_one)) < 250
