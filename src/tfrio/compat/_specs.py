"""The feature specs, and how each turns stored lists into a column and a column into a result."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Column
from tfrio._example.decode.decoder import load
from tfrio._example.feature_lists import Lists, ragged_of_counts
from tfrio.compat import _partitions
from tfrio.compat._tensor import STRING, array, tensor
from tfrio.compat._uneven import fill_value, ragged_or_dense, sparse_of
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Bytes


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
    RowLengths = _partitions.RowLengths
    RowLimits = _partitions.RowLimits
    RowSplits = _partitions.RowSplits
    RowStarts = _partitions.RowStarts
    UniformRowLength = _partitions.UniformRowLength
    ValueRowIds = _partitions.ValueRowIds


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
    if dtype is None or np.dtype(dtype).name not in ("int64", "float32", "object"):
        raise TypeError(f"a feature's dtype is int64, float32 or string, not {dtype}")
    if np.dtype(dtype) == STRING:
        return Bytes(shape, "list", **options)
    return Array(dtype, shape, "list", **options)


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
    return _partitions.partitioned(values, spec.partitions, encoded)


def _any_number(dtype: Any, dims: tuple[Any, ...], lists: Lists) -> Ragged:
    """Here a missing feature is an empty one."""
    rows: Ragged = load(field(dtype, (None, *dims), optional=True), lists, {})
    return rows if rows._valid is None else ragged_of_counts(rows.values, rows.lengths)


def result_of(spec: Any, rows: Column) -> Any:
    """What TensorFlow gives for some rows of a column, or for one."""
    if type(spec) is FixedLenFeature:
        return tensor(rows)
    if isinstance(spec, VarLenFeature):
        return sparse_of(rows)
    if isinstance(spec, RaggedFeature):
        return ragged_or_dense(rows, spec.row_splits_dtype)
    if isinstance(rows, Ragged):
        rows = rows.to_padded(fill_value(spec.default_value, np.dtype(spec.dtype)))
    return tensor(rows)
