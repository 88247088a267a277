"""What is written comes back equal, however it is written and however it is read."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.schema.strategies import DTYPES, fields, generators, numbers, value_for
from tests.support import assert_same
from tfrio.schema import from_json, to_json


def row_of(column, row):
    value = column[row]
    if isinstance(column, np.ma.MaskedArray):
        return None if column.mask[row].any() else column.data[row]
    is_gap = column.ndim > 1 and value.flat[0] is None if isinstance(column, np.ndarray) else False
    return None if is_gap else value


def comparable(field, value):
    """Steps, and images whose sizes may differ, as lists."""
    if value is None:
        return None
    if isinstance(field, tfrio.Steps):
        return [comparable(field.field, step) for step in value]
    return list(value) if isinstance(field, tfrio.Image) and len(field.shape) == 4 else value


@pytest.mark.slow
@settings(max_examples=2 * settings().max_examples)
@given(fields(), st.sampled_from([1, 7]), generators)
def test_every_field_by_example_by_batch_and_whole(tmp_path_factory, field, count, rng):
    path, again = (tmp_path_factory.mktemp("fields") / "data.tfrecord" for _ in range(2))
    may_be_missing = field.optional or field.default is not None
    sizes = [{"n": int(rng.integers(1, 4)), "m": int(rng.integers(1, 4))} for _ in range(count)]
    values = [value_for(field, rng, size) for size in sizes]
    values = [None if may_be_missing and rng.random() < 0.4 else value for value in values]
    expected = [field.default if value is None else value for value in values]
    expected = [comparable(field, value) for value in expected]
    tfrio.write(path, [{"x": x, **n} for x, n in zip(values, sizes, strict=True)], {"x": field})

    dataset = tfrio.open(path)
    whole = dataset.read()
    for found in (
        [example["x"] for example in dataset],
        [dataset[row]["x"] for row in range(count)],
        [row_of(whole["x"], row) for row in range(count)],
        [row_of(b["x"], row) for b in dataset.batches(3) for row in range(len(b["x"]))],
    ):
        assert_same([comparable(field, value) for value in found], expected)
    assert_same(dataset[:0], {name: column[:0] for name, column in whole.items()})

    if field.default is None:
        tfrio.write(again, whole, dataset.schema)
        assert again.read_bytes() == path.read_bytes()


@given(fields())
def test_a_field_survives_json_pickling_and_its_repr(field):
    schema = {"x": field}
    for copy in (from_json(to_json(schema))["x"], pickle.loads(pickle.dumps(field))):
        assert (copy, hash(copy)) == (field, hash(field))
        assert_same(copy.default, field.default)
    assert eval(repr(field), dict(vars(tfrio))) == field


@pytest.mark.filterwarnings("ignore:feature .* is float64")
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_with_no_schema(path, dtype):
    rng = np.random.default_rng(0)
    shapes = [(), (1,), (2, 3), (0,), (2, 0)]
    for count in (0, 1, 50):
        columns = {str(shape): numbers(rng, dtype, (count, *shape)) for shape in shapes}
        lengths = rng.integers(3, size=count)
        flat = numbers(rng, dtype, (lengths.sum(), 2))
        columns["ragged"] = tfrio.Ragged(flat, np.cumsum([0, *lengths]))
        tfrio.write(path, columns, shards=2)
        assert_same(tfrio.read(path), columns)
    tfrio.write(path, list(tfrio.open(path)))
    assert_same(tfrio.read(path), columns)
