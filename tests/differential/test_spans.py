"""Making `bytes` a size at a time, against slicing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfrio._wire.ranges import Spans


@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([0, 1, 47, 48, 2000]),
    longest=st.sampled_from([0, 1, 9, 70, 2047, 2048]),
)
def test_strings_keep_every_byte(seed, count, longest):
    rng = np.random.default_rng(seed)
    data = rng.integers(0, 2, 5000, np.uint8)  # half are NULs, which some numpy strings drop
    starts, sizes = (
        rng.integers(0, 2900, count),
        rng.integers(max(longest - 20, 0), longest + 1, count),
    )
    strings = Spans(data, starts, sizes).tolist()
    assert strings == [data[a : a + n].tobytes() for a, n in zip(starts, sizes, strict=True)]
    assert set(map(type, strings)) <= {bytes}
