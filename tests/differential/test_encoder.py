"""The encoder writes the bytes of protobuf's deterministic mode, by column and by example."""

import io
from unittest import mock

import numpy as np
from google.protobuf.internal import api_implementation
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.differential.strategies import Kind, counts, keys, kinds, seeds
from tests.differential.wire import BYTES, DTYPES, FLOAT, INT, as_array, serialised
from tests.support import framed
from tfrio import proto
from tfrio._example.encode import serialise

long_keys = keys | st.sampled_from(["k" * 128, "k" * 20_000])


def in_upb_order(by_key):
    return dict(sorted(by_key.items(), key=lambda item: item[0].encode() + b"\xff"))


def field_for(kind, is_scalar):
    shape, is_optional = () if is_scalar else (None,), kind.missing > 0
    if kind.kind == BYTES:
        return tfrio.Bytes(shape, optional=is_optional)
    return tfrio.Array(DTYPES[kind.kind], shape, optional=is_optional)


def drawn(kind, rng):
    """A feature with its kind set. No NaN is signalling: a Python float would change it."""
    _, values = kind._replace(unset=0).draw(rng)
    if kind.kind == FLOAT:
        values = [v | 0x400000 if v & 0x7FFFFFFF > 0x7F800000 else v for v in values]
    return kind.kind, values


def column_of(kind, rows, is_scalar):
    """The rows (features, or None) in the form that a read gives."""
    flat = as_array(kind.kind, [value for row in rows if row for value in row[1]])
    valid = np.array([row is not None for row in rows], bool)
    if not is_scalar:
        return tfrio.Ragged(flat, np.cumsum([0, *(len(r[1]) if r else 0 for r in rows)]), valid)
    column = np.full(len(rows), None if kind.kind == BYTES else 0, flat.dtype)
    column[valid] = flat
    return column if kind.kind == BYTES or valid.all() else np.ma.MaskedArray(column, ~valid)


def written(data, schema):
    file = io.BytesIO()
    tfrio.write(file, data, schema)
    return file.getvalue()


def check(features, feature_lists, count, rng):
    records = [({}, {}) for _ in range(count)]
    examples = [{} for _ in range(count)]
    schema, columns = {}, {}

    def value_of(found, is_scalar, as_python):
        value = as_array(*found)
        value = value.tolist() if as_python else value
        return value[0] if is_scalar else value

    for key, kind in features.items():
        is_scalar, as_python = kind.lengths == (1,), rng.random() < 0.5
        rows = [None if rng.random() < kind.missing else drawn(kind, rng) for _ in range(count)]
        schema[key], columns[key] = field_for(kind, is_scalar), column_of(kind, rows, is_scalar)
        for row, record, example in zip(rows, records, examples, strict=True):
            if row:
                record[0][key], example[key] = row, value_of(row, is_scalar, as_python)
    for key, kind in feature_lists.items():
        name, is_scalar = f"steps of {key}", kind.lengths == (1,)
        valid = [rng.random() >= kind.missing for _ in range(count)]
        rows = [[drawn(kind, rng) for _ in range(ok * rng.choice([0, 1, 3]))] for ok in valid]
        inner = field_for(kind._replace(missing=0), is_scalar)
        schema[name] = tfrio.Steps(inner, key=key, optional=True)
        steps = column_of(kind, [step for row in rows for step in row], is_scalar)
        columns[name] = tfrio.Ragged(steps, np.cumsum([0, *map(len, rows)]), valid)
        for ok, row, record, example in zip(valid, rows, records, examples, strict=True):
            if ok:
                record[1][key], example[name] = row, [value_of(s, is_scalar, True) for s in row]

    payloads = [serialised(tuple(map(in_upb_order, record))) for record in records]
    if api_implementation.Type() == "upb":
        messages = map(proto.SequenceExample.FromString, payloads)
        assert [message.SerializeToString(deterministic=True) for message in messages] == payloads
    assert written(columns, schema) == framed(*payloads)
    assert written(examples, schema) == framed(*payloads)


@given(
    st.dictionaries(long_keys, kinds(), min_size=1, max_size=4),
    st.dictionaries(keys, kinds(), max_size=2) | st.just({}),
    counts | st.just(1),
    seeds,
)
def test_columns_and_examples_give_protobufs_bytes(features, feature_lists, count, rng):
    check(features, feature_lists, count, rng)


@settings(max_examples=15)
@given(st.sampled_from([INT, FLOAT, BYTES]), st.sampled_from([110, 16_360]), seeds)
def test_sizes_around_a_longer_length_prefix(kind, size, rng):
    if kind == BYTES:
        values = [[bytes(size + extra)] for extra in range(30)]
    else:
        values = [[1] * ((size + extra) // (4 if kind == FLOAT else 1)) for extra in range(30)]
    rows = [(kind, value) for value in rng.sample(values, rng.choice([2, 30]))]
    model = Kind(kind, (), 0, 0, 0)
    found = written({"a": column_of(model, rows, False)}, {"a": field_for(model, False)})
    assert found == framed(*(serialised(({"a": row}, {})) for row in rows))


@given(st.dictionaries(keys, kinds(), min_size=1, max_size=5), seeds)
def test_messages_are_written_in_the_same_order_on_any_backend(features, rng):
    record = {key: drawn(kind, rng) for key, kind in features.items() if kind.kind != FLOAT}
    message = proto.Example.FromString(serialised((record, {})))
    assert written([message], None) == framed(serialised((in_upb_order(record), {})))


@given(
    st.sampled_from(["uint8", "int16", "float64", "complex64", "uint64"]),
    st.sampled_from([(), (1,), (3, 5), (0,), (700,)]),
    counts,
    seeds,
)
def test_raw_arrays_are_their_little_endian_bytes(dtype, shape, count, rng):
    stored = np.dtype(dtype).newbyteorder("<")
    content = rng.randbytes(count * int(np.prod(shape)) * stored.itemsize)
    column = np.frombuffer(content, stored).reshape(count, *shape)
    rows = [column[row : row + 1].tobytes() for row in range(count)]
    expected = framed(*(serialised(({"a": (BYTES, [row])}, {})) for row in rows))
    schema = {"a": tfrio.Array(dtype, shape, "raw")}
    assert written({"a": column}, schema) == expected
    assert written([{"a": row} for row in column], schema) == expected


@settings(max_examples=10)
@given(st.sampled_from([INT, FLOAT]), st.sampled_from([0, 4, 108, 300]), counts, seeds)
def test_neighbouring_scalars_are_laid_out_together(kind, padding, count, rng):
    names = [f"{n}{'k' * rng.randint(0, padding)}" for n in range(6)]
    features = {name: Kind(kind, (1,), rng.choice([7, 31, 64]), 0, 0) for name in names}
    features |= {"z": Kind(BYTES, (1,), 0, 0, 0)}
    with mock.patch.object(serialise, "_scalar_entries", wraps=serialise._scalar_entries) as used:
        check(features, {}, count, rng)
    assert used.called


def test_long_strings_are_copied_one_by_one():
    rows = [[bytes([n]) * 9000, b""][: n % 3] for n in range(1, 6)]
    payloads = [serialised(({"a": (BYTES, row)}, {})) for row in rows]
    with mock.patch.object(serialise, "_long_strings", wraps=serialise._long_strings) as used:
        assert written({"a": rows}, {"a": tfrio.Bytes((None,))}) == framed(*payloads)
    assert used.called
