"""The feature specs, and how each turns stored lists into a column and a column into a result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Column, missing_rows, ragged_of_counts, ragged_of_width
from tfrio._example.decode.decoder import load
from tfrio._example.decode.shapes import for_each, nested
from tfrio._example.feature_lists import Lists
from tfrio._row_errors import reject
from tfrio._wire.ranges import Ints, offsets_from_lengths
from tfrio.compat._conversion import STRING, array, as_dtype
from tfrio.compat._tensor import tensor
from tfrio.compat._uneven import fill_value, ragged_or_dense, sparse_of
from tfrio.errors import LimitError, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Bytes

_MAX_EMPTY_ROWS = 1 << 16  # in one record; a row id can claim any number of them


# The ways in which a `RaggedFeature` divides its values. Each example is for [[1, 2], [], [3]].


class RowLengths(NamedTuple):
    """The feature `key` holds 2, 0, 1."""

    key: str


class RowSplits(NamedTuple):
    """The feature `key` holds 0, 2, 2, 3."""

    key: str


class RowStarts(NamedTuple):
    """The feature `key` holds 0, 2, 2."""

    key: str


class RowLimits(NamedTuple):
    """The feature `key` holds 2, 2, 3."""

    key: str


class ValueRowIds(NamedTuple):
    """The feature `key` holds 0, 0, 2."""

    key: str


class UniformRowLength(NamedTuple):
    """Every row has `length` values."""

    length: int


def partitioned(items: Ragged, partitions: Sequence[Any], encoded: list[Ragged]) -> Ragged:
    """Each record's values, divided. `encoded` has the features of the partitions with a key."""
    for partition in reversed(partitions):
        if isinstance(partition, UniformRowLength):
            items = _uniform(items, partition.length)
        elif isinstance(partition, RowLengths):
            items = nested(items, encoded.pop())
        else:
            records = [(partition, *r) for r in zip(encoded.pop(), items.lengths, strict=True)]
            lengths = for_each(lambda record: _row_lengths(*record), records)
            flat = np.concatenate([np.empty(0, np.int64), *lengths])
            items = nested(items, Ragged(flat, offsets_from_lengths(list(map(len, lengths)))))
    return items


def _uniform(items: Ragged, length: int) -> Ragged:
    counts = items.lengths
    reject(counts % length != 0, lambda i: SchemaError(f"{counts[i]} is no multiple of {length}"))
    values, rows = items.values, len(items.values) // length
    if isinstance(values, Ragged):
        return Ragged(ragged_of_width(values, rows, length), items.offsets // length)
    return Ragged(values.reshape(rows, length, *values.shape[1:]), items.offsets // length)


def _row_lengths(partition: Any, stored: Ints, count: int) -> Ints:
    if not len(stored):
        return stored
    if isinstance(partition, RowSplits | RowStarts) and stored[0]:
        raise SchemaError(f"its first row starts at {stored[0]}, not at 0")
    if isinstance(partition, RowSplits):
        return np.diff(stored)
    if isinstance(partition, RowStarts):
        return np.diff(stored, append=count)
    if isinstance(partition, RowLimits):
        return np.diff(stored, prepend=0)
    if stored.min() < 0 or (np.diff(stored) < 0).any():
        raise SchemaError("its row ids must rise from 0")
    if stored[-1] > len(stored) + _MAX_EMPTY_ROWS:
        raise LimitError(f"its row ids make more than the limit of {_MAX_EMPTY_ROWS} empty rows")
    return np.bincount(stored)


class FixedLenFeature(NamedTuple):
    """Exactly `shape` values. A missing feature is `default_value`, or else an error."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of `shape`: a feature list's steps, or the items of one feature.

    A batch is padded with `default_value`. In an Example it needs `allow_missing=True`.
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a `SparseTensor`."""

    dtype: Any


class _RaggedFeature(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = np.dtype(np.int32)
    validate: bool = False


class RaggedFeature(_RaggedFeature):
    """Any number of values, under `value_key`, divided by `partitions` from the outermost in."""

    __slots__ = ()
    RowLengths = RowLengths
    RowLimits = RowLimits
    RowSplits = RowSplits
    RowStarts = RowStarts
    UniformRowLength = UniformRowLength
    ValueRowIds = ValueRowIds


def identity(spec: Any) -> Any:
    """What makes specs equal. Tuples alone ignore their class, and cannot compare arrays."""
    kind = type(spec)
    if kind is RaggedFeature:
        return spec, tuple(map(type, spec.partitions))
    if kind not in (FixedLenFeature, VarLenFeature, FixedLenSequenceFeature):
        raise ValueError(f"expected a spec such as FixedLenFeature, not {spec!r:.60}")
    if kind is VarLenFeature or (spec[-1] is None and type(spec[0]) in (list, tuple)):
        return spec
    shape, dtype, *_, default = spec
    if default is not None and type(default) not in (int, str, bytes):
        values = array(default, dtype)
        default = values.tolist() if values.dtype == STRING else values.tobytes()
    return dims_of(shape), *spec[1:-1], default


def keys_of(name: str, spec: Any) -> list[str]:
    """The stored keys that a spec reads."""
    if not isinstance(spec, RaggedFeature):
        return [name]
    return [spec.value_key or name, *(p.key for p in spec.partitions if hasattr(p, "key"))]


def dims_of(shape: Any) -> tuple[Any, ...]:
    if type(shape) in (list, tuple):
        return tuple(shape)
    if shape is None:
        raise ValueError("the spec has no shape")
    return tuple(np.reshape(shape, -1).tolist())


def field(dtype: Any, shape: tuple[Any, ...], **options: Any) -> Array | Bytes:
    if dtype is None or as_dtype(dtype).name not in ("int64", "float32", "object"):
        raise TypeError(f"a feature's dtype is int64, float32 or string, not {dtype}")
    if as_dtype(dtype) == STRING:
        return Bytes(shape, "list", **options)
    return Array(as_dtype(dtype), shape, "list", **options)


def fixed_dims(spec: FixedLenFeature | FixedLenSequenceFeature) -> tuple[Any, ...]:
    dims = dims_of(spec.shape)
    if None in dims or min(dims, default=1) < 1:
        raise ValueError(f"every size in a spec's shape must be 1 or more, not {spec.shape}")
    return tuple(map(int, dims))


def column_of(spec: Any, lists: list[Lists]) -> Column:
    """One row for each record or step, from the lists under `keys_of`."""
    if isinstance(spec, FixedLenFeature):
        dims, default = fixed_dims(spec), spec.default_value
        if default is not None:
            default = array(default, spec.dtype)
            if default.size != math.prod(dims):
                raise ValueError(f"the default {spec.default_value!r:.60} is not of shape {dims}")
            default = default.reshape(dims)
        return load(field(spec.dtype, dims, default=default), lists[0], {})
    if isinstance(spec, FixedLenSequenceFeature):
        if not spec.allow_missing:
            raise ValueError("outside a feature list, it needs allow_missing=True")
        return _any_number(spec.dtype, fixed_dims(spec), lists[0])
    values = _any_number(spec.dtype, (), lists[0])
    if isinstance(spec, VarLenFeature):
        return values
    encoded = [_any_number(np.int64, (), found) for found in lists[1:]]
    return partitioned(values, spec.partitions, encoded)


def _any_number(dtype: Any, dims: tuple[Any, ...], lists: Lists) -> Ragged:
    """Here a missing feature is an empty one."""
    rows = load(field(dtype, (None, *dims), optional=True), lists, {})
    assert isinstance(rows, Ragged)
    return rows if missing_rows(rows) is None else ragged_of_counts(rows.values, rows.lengths)


def result_of(spec: Any, rows: Column) -> Any:
    """What TensorFlow gives for some rows of a column, or for one."""
    if type(spec) is FixedLenFeature:
        return tensor(rows)
    if isinstance(spec, VarLenFeature):
        return sparse_of(rows)
    if isinstance(spec, RaggedFeature):
        return ragged_or_dense(rows, spec.row_splits_dtype)
    if isinstance(rows, Ragged):
        rows = rows.to_padded(fill_value(spec.default_value, as_dtype(spec.dtype)))
    return tensor(rows)
