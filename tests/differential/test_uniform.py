"""The shortcut for records of one layout, against the reference."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.support import assert_same, example, framed
from tfrio._example.parse import uniform

MAKERS = {
    "byte": lambda rng: [int(rng.integers(128))],
    "wide": lambda rng: [int(rng.integers(2**14, 2**21))],
    "negative": lambda rng: [-int(rng.integers(1, 99))],
    "one or two": lambda rng: [300] if rng.integers(2) else [1, 2],
    "integers": lambda rng: rng.integers(128, 999, 40).tolist(),
    "float": lambda rng: [rng.random()],
    "floats": lambda rng: rng.random(20).tolist(),
    "empty": lambda rng: [b""],
    "short": lambda rng: [rng.bytes(3)],
    "long": lambda rng: [rng.bytes(200)],
}


def outcome(payloads, is_reference):
    """The examples and losses, and whether the shortcut gave any."""
    losses, used, parse = [], [], uniform.parse
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFRIO_REFERENCE", "1" * is_reference)
        patch.setattr(uniform, "parse", lambda *a: used.append(parse(*a)) or used[-1])
        examples = list(tfrio.open(io.BytesIO(framed(*payloads)), on_error=losses.append))
    return examples, losses, any(used)


def records(names, rng):
    return [example(**{name: MAKERS[name](rng) for name in names}) for _ in range(12)]


names = st.sets(st.sampled_from(sorted(MAKERS)), min_size=1, max_size=4).map(sorted)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(names, generators)
def test_records_of_one_layout_take_the_shortcut(names, rng):
    payloads = records(names, rng)
    examples, losses, was_used = outcome(payloads, False)
    assert was_used and not losses
    assert_same(examples, outcome(payloads, True)[0])


@given(names, generators, st.sampled_from([[0], [7], range(12)]))
def test_a_changed_bit_is_judged_alike(names, rng, rows):
    payloads = [bytearray(payload) for payload in records(names, rng)]
    for _ in range(8):
        at, bit = rng.integers(min(len(payloads[0]), 60)), 1 << rng.integers(8)
        changed = [payload.copy() for payload in payloads]
        for row in rows:
            changed[row][at] ^= bit
        assert_same(*(outcome(map(bytes, changed), way)[:2] for way in (False, True)))
