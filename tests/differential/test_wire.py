"""Varints and ranges in bulk, against plain Python."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.differential import wire
from tests.differential.strategies import Kind, counts, seeds
from tfrio._wire import ranges, varint
from tfrio._wire.block import Block

integers = st.builds(
    Kind,
    st.just(wire.INT),
    st.sampled_from([(1,), (0, 1, 2, 9), (0, 0, 0, 300)]),
    st.sampled_from([7, 14, 21, 28, 29, 56, 57, 64]),
    st.just(0),
    st.just(0),
)
size_mixes = st.sampled_from([(0,), (5,), (8, 9, 16), (0, 1, 2, 3, 70, 300), (1, 2047, 2048, 5000)])


@given(integers, counts, seeds)
def test_packed_varints_both_ways(kind, count, rng):
    rows = [kind.draw(rng)[1] for _ in range(count)]
    runs = [b"".join(map(wire.varint, row)) for row in rows]
    values, offsets = varint.decode_packed(Block.of(runs).payloads)
    assert values.dtype == np.int64
    assert values.tolist() == [value for row in rows for value in row]
    assert offsets.tolist() == list(accumulate(map(len, rows), initial=0))
    assert varint.encode_packed(values, offsets).tolist() == runs


@given(size_mixes, counts, seeds)
def test_copying_ranges_touches_nothing_else(mix, count, rng):
    strings = [rng.randbytes(rng.choice(mix)) for _ in range(count)]
    order = np.array(rng.sample(range(count), count))
    spans = Block.of(strings).payloads[order]
    expected = b"".join(b"--" + strings[row] for row in order)
    target = ranges.new_buffer(len(expected))
    target[:] = ord("-")
    places = np.cumsum(spans.sizes + 2) - spans.sizes
    ranges.copy_ranges(target, places, spans.data, spans.starts, spans.sizes)
    assert target.tobytes() == expected.ljust(len(target), b"-")
    assert spans.tolist() == [strings[row] for row in order]
    assert spans.joined().tobytes() == b"".join(strings[row] for row in order)


@pytest.mark.parametrize(("least", "most"), [(3000, 3000), (3000, 3002), (1000, 12_000)])
def test_many_long_ranges_are_copied_exactly(least, most):
    rng = np.random.default_rng(0)
    strings = [rng.bytes(size) for size in rng.integers(least, most + 1, 400)]
    order = rng.permutation(400)
    joined = ranges.Spans.of(strings)[order].joined()
    assert joined.tobytes() == b"".join(strings[row] for row in order)
