"""The shortcut for records of one layout, against the reference."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.support import assert_same, example, framed
from tfrio._example.parse import template

MAKERS = {
    "byte": lambda rng: [int(rng.integers(128))],
    "wide": lambda rng: [int(rng.integers(2 ** rng.integers(1, 63)))],
    "negative": lambda rng: [-int(rng.integers(1, 99))],
    "one or two": lambda rng: [300] if rng.integers(2) else [1, 2],
    "integers": lambda rng: rng.integers(1, 999, 40).tolist(),
    "float": lambda rng: [rng.random()],
    "floats": lambda rng: rng.random(40).tolist(),
    "some floats": lambda rng: rng.random(rng.integers(1, 4)).tolist(),
    "empty": lambda rng: [b""],
    "short": lambda rng: [rng.bytes(rng.integers(0, 100))],
    "long": lambda rng: [rng.bytes(200)],
}


def outcome(payloads, is_reference, columns=None):
    """The examples and losses, and whether the shortcut gave any."""
    losses, used, parse = [], [], template.parse
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(template, "_FEW_RECORDS", 8)
        patch.setenv("TFRIO_REFERENCE", "1" * is_reference)
        patch.setattr(template, "parse", lambda *a: used.append(parse(*a)) or used[-1])
        examples = list(
            tfrio.open(io.BytesIO(framed(*payloads)), columns=columns, on_error=losses.append)
        )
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


@pytest.mark.slow
@given(names, generators, st.sampled_from([[0], [7], range(12)]))
def test_a_changed_bit_is_judged_alike(names, rng, rows):
    payloads = [bytearray(payload) for payload in records(names, rng)]
    for _ in range(8):
        at, bit = rng.integers(min(*map(len, payloads), 60)), 1 << rng.integers(8)
        changed = [payload.copy() for payload in payloads]
        for row in rows:
            changed[row][at] ^= bit
        assert_same(*(outcome(map(bytes, changed), way)[:2] for way in (False, True)))


ODD_VALUES = [[300], [-1], [1, 2], [0.5], [0.5, 0.5], [7], [b"a"], [b"abcd"]]


@given(generators, st.integers(2, 30), st.sampled_from(ODD_VALUES), st.booleans())
def test_neighbouring_numbers_are_read_together_until_one_differs(rng, count, odd, chooses):
    makers = {f"n{i:02}": MAKERS[rng.choice(["byte", "float"])] for i in range(count)}
    rows = [{name: make(rng) for name, make in makers.items()} for _ in range(12)]
    columns = list(makers)[::2] if chooses else None
    examples, _, was_used = outcome([example(**row) for row in rows], False, columns)
    assert was_used
    assert_same(examples, outcome([example(**row) for row in rows], True, columns)[0])

    rows[rng.integers(12)][rng.choice(list(makers))] = odd
    payloads = [example(**row) for row in rows]
    assert_same(*(outcome(payloads, way, columns)[:2] for way in (False, True)))


@given(generators, st.sampled_from([[0], [7], range(12)]))
def test_a_changed_bit_among_neighbouring_numbers_is_judged_alike(rng, rows):
    payloads = [bytearray(example(a=[1], b=[0.5], c=[2])) for _ in range(12)]
    at, bit = rng.integers(len(payloads[0])), 1 << rng.integers(8)
    for row in rows:
        payloads[row][at] ^= bit
    assert_same(*(outcome(map(bytes, payloads), way)[:2] for way in (False, True)))


@given(names, generators, st.data())
def test_a_chosen_key_is_found_where_another_is_expected(names, rng, data):
    chosen = data.draw(st.sampled_from(names))
    others = {f"{name}.{n}": MAKERS[name](rng) for n, name in enumerate(names)}
    payloads = [example(**others, **{chosen: MAKERS[chosen](rng)}) for _ in range(12)]
    examples, _, was_used = outcome(payloads, False, [chosen])
    assert was_used
    assert_same(examples, outcome(payloads, True, [chosen])[0])

    # A later duplicate wins, though the other records have an unwanted key of its size there.
    same_size = chosen[:-1] + "~"
    payloads = [example(**{chosen: [1], same_size: [2]})] * 12
    payloads[5] = payloads[5].replace(same_size.encode(), chosen.encode())
    assert outcome(payloads, False, [chosen])[0][5][chosen] == [2]


def test_a_wide_table_comes_back_across_blocks_of_two_sizes(path):
    rng = np.random.default_rng(0)
    table = {f"n{i}": rng.integers(2**40, size=3000) for i in range(100)}
    tfrio.write(path, table)
    assert_same(tfrio.read(path), table)
    assert_same(tfrio.read(path, columns=["n7"]), {"n7": table["n7"]})
