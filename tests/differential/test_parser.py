"""The vectorised parser gives the reference's values, dtypes and errors."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.differential.paths import on_both_paths, opened
from tests.differential.strategies import Kind, blocks, counts, seeds
from tests.differential.wire import BYTES, FLOAT, INT, as_array, serialised
from tests.support import assert_same


def assert_vectorised(parsed, count):
    assert parsed == {"vectorised": count}


@given(blocks())
def test_usual_records_all_take_the_vectorised_path(records):
    dataset = opened(map(serialised, records))
    _, error, parsed = on_both_paths(lambda: [dataset.read(), *dataset.batches(20)])
    assert error is None
    assert parsed.keys() == {"vectorised"}
    assert parsed["vectorised"] >= 2 * len(records)


@given(blocks(steps=False))
def test_examples_hold_the_values_that_were_stored(records):
    dataset = opened(map(serialised, records))
    examples, _, parsed = on_both_paths(lambda: dataset)
    expected = [{k: as_array(*v) for k, v in found.items() if v[0]} for found, _ in records]
    assert_same(examples, expected)
    assert_vectorised(parsed, len(records))


def fields(kind):
    """Fields that mostly suit lists of this kind, and sometimes do not."""
    options = {
        "shape": st.sampled_from([(None,), (None,), (None,), (), (3,), (None, 2)]),
        "optional": st.sampled_from([True, True, False]),
    }
    dtypes = {INT: ["int64", "int64", "int32", "uint8", "bool"], FLOAT: ["float32", "float64"]}
    numbers = st.builds(
        tfrio.Array,
        st.sampled_from(dtypes.get(kind, ["uint8", "int16", "int64"])),
        default=st.sampled_from([None, 1]),
        **options,
    )
    strings = [st.builds(cls, **options) for cls in (tfrio.Bytes, tfrio.Bytes, tfrio.Text)]
    return st.one_of(numbers, *strings) if kind == BYTES else numbers


@pytest.mark.slow
@given(blocks(), st.data())
def test_a_schema_gives_the_same_columns_and_losses(records, data):
    kinds = {key: value[0] for found, _ in records for key, value in found.items() if value[0]}
    step_kinds = {
        key: step[0] for _, lists in records for key in lists for step in lists[key] if step[0]
    }
    schema = {key: data.draw(fields(kind)) for key, kind in kinds.items()}
    for key, kind in step_kinds.items():
        schema[f"steps of {key}"] = tfrio.Steps(data.draw(fields(kind)), key=key, optional=True)
    schema = {name: field for name, field in schema.items() if data.draw(st.booleans())}
    payloads = list(map(serialised, records))

    def skipping():
        losses = []
        yield opened(payloads, schema, on_error=losses.append).read()
        yield [(loss.offset, loss.length, loss.reason) for loss in losses]

    _, _, parsed = on_both_paths(lambda: opened(payloads, schema).batches(20))
    assert parsed["vectorised"] >= len(records)
    on_both_paths(skipping)


@settings(max_examples=15)
@given(blocks(), seeds)
def test_a_change_of_kind_is_the_same_error(records, rng):
    row = rng.randrange(1, len(records))
    for number, (features, _) in enumerate(records):
        features["mixed"] = (FLOAT if number == row else INT, [1])
    dataset = opened(map(serialised, records))
    _, error, parsed = on_both_paths(lambda: [dataset.read()])
    assert (error[0], error[1], error[3]) == (tfrio.SchemaError, row, "mixed")
    assert parsed["vectorised"] >= len(records)


def without_borrowed_dtypes(example):
    """A feature list with no values takes its dtype from the records that share its block."""
    return {
        name: (value.offsets, value.valid, value.values.shape)
        if isinstance(value, tfrio.Ragged) and not len(value.values)
        else value
        for name, value in example.items()
    }


@pytest.mark.slow
@given(blocks(), seeds)
def test_damage_under_good_checksums_is_judged_alike(records, rng):
    payloads = list(map(serialised, records))
    for row in rng.sample(range(len(payloads)), 3):
        changed = bytearray(payloads[row])
        at = min(int(rng.expovariate(1 / 20)), len(changed) - 1)
        changed[at] = rng.choice([0, 0x0A, 0x12, 0x1A, 0x80, 0xFF, (changed[at] + 1) % 256])
        payloads[row] = bytes(changed[: rng.choice([None, None, None, -1])])

    def skipping():
        losses = []
        yield from map(without_borrowed_dtypes, opened(payloads, on_error=losses.append))
        yield [(loss.offset, loss.reason) for loss in losses]

    on_both_paths(lambda: map(without_borrowed_dtypes, opened(payloads)))
    _, _, parsed = on_both_paths(skipping)
    assert parsed["vectorised"] >= len(records) - 3


def test_losses_stay_in_order_when_a_block_is_divided():
    kinds = [INT, INT, FLOAT, INT, FLOAT, INT, INT, INT]
    payloads = [serialised(({"a": (kind, [1])}, {})) for kind in kinds]
    payloads[0] = payloads[5] = b"\xff"
    payloads[3] = b"\x0a\x05"
    losses = []
    assert len(list(opened(payloads, on_error=losses.append))) == 5
    assert [loss.reason[:8] for loss in losses] == ["record 0", "record 3", "record 5"]


@settings(max_examples=12)
@given(counts, st.sampled_from([128, 129, 300, 20_000]))
def test_keys_of_any_length_are_read(count, size):
    key = "k" * size
    payloads = [serialised(({"a": (INT, [-row]), key: (INT, [row])}, {})) for row in range(count)]
    [columns], _, _ = on_both_paths(lambda: [opened(payloads).read()])
    numbers = np.arange(count, dtype=np.int64)
    assert_same(columns, {"a": -numbers, key: numbers})


@pytest.mark.parametrize(
    ("count", "kind"),
    [
        (60, Kind(INT, (0, 700, 1500), 14, 0, 0)),
        (30, Kind(INT, (900,), 64, 0, 0)),
        (60, Kind(FLOAT, (600, 5000), 0, 0.1, 0)),
        (60, Kind(BYTES, (1,), 700, 0, 0)),
        (8, Kind(BYTES, (0, 500), 7, 0, 0)),
        (5000, Kind(INT, (1,), 64, 0.1, 0.1)),
    ],
)
def test_long_lists_and_large_blocks(count, kind):
    rng = random.Random(0)
    records = [({"x": kind.draw(rng), "id": (INT, [row])}, {}) for row in range(count)]
    dataset = opened(map(serialised, records))
    examples, _, parsed = on_both_paths(lambda: dataset)
    assert_same(examples, [{k: as_array(*v) for k, v in r.items() if v[0]} for r, _ in records])
    assert parsed["vectorised"] >= count - 3


def test_thousands_of_distinct_keys_are_told_apart():
    rng = random.Random(0)
    names = [f"feature/{number}" for number in range(3000)]
    records = [({k: (INT, [len(k) + i]) for k in rng.sample(names, 100)}, {}) for i in range(60)]
    dataset = opened(map(serialised, records))
    examples, _, parsed = on_both_paths(lambda: dataset)
    assert_same(examples, [{k: as_array(*v) for k, v in r.items()} for r, _ in records])
    assert_vectorised(parsed, len(records))


@given(counts, seeds)
def test_one_record_with_another_key_of_the_same_size_is_noticed(count, rng):
    row, size = rng.randrange(count), rng.choice([1, 6, 7, 15, 50])
    at = rng.randrange(size)
    usual, other = "k" * size, "k" * at + "j" + "k" * (size - at - 1)
    records = [({other if i == row else usual: (INT, [i])}, {}) for i in range(count)]
    dataset = opened(map(serialised, records))
    examples, _, parsed = on_both_paths(lambda: dataset)
    assert [list(example) for example in examples] == [list(found) for found, _ in records]
    assert_vectorised(parsed, count)
