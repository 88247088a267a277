"""Copying columns, and telling which of their rows are the same to the bit."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import repeat
from typing import Any

import numpy as np

from tfrio._example.columns import Column, rows_of
from tfrio._wire.ranges import object_array
from tfrio.ragged import Ragged


def copy_of(column: Column) -> Column:
    """A copy that shares nothing that can be edited."""
    if isinstance(column, Ragged):
        return Ragged._of(copy_of(column.values), column.offsets.copy(), column.valid.copy())
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype != object or set(map(type, column.flat)) <= {bytes, str, type(None)}:
        return column.copy()
    return object_array([copy_of(item) for item in column.flat]).reshape(column.shape)


def is_same(one: Column, other: Column) -> bool:
    """Whether every row has the same dtype, shape and bits."""
    if isinstance(one, Ragged) and isinstance(other, Ragged):
        return (
            np.array_equal(one.offsets, other.offsets)
            and np.array_equal(one.valid, other.valid)
            and is_same(one.values, other.values)
        )
    if _is_plain(one) and _is_plain(other):
        is_alike = (one.dtype, one.shape) == (other.dtype, other.shape)
        return is_alike and one.tobytes() == other.tobytes()
    return row_keys(one) == row_keys(other)


def row_keys(column: Column) -> list[Hashable]:
    """For each row, something that is equal just where the rows are, in any form of column."""
    if _is_plain(column) and column.size:
        rows = np.ascontiguousarray(column).reshape(len(column), -1)
        contents = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
        return list(zip(repeat((column.dtype.str, column.shape[1:])), contents))
    return [_key(row) for row in rows_of(column)]


def _is_plain(column: Column) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in "biufcMm"


def _key(value: Any) -> Hashable:
    if isinstance(value, bytes | str | None):
        return value
    if isinstance(value, np.generic | int | float):
        value = np.asarray(value)
    if _is_plain(value):
        return (value.dtype.str, value.shape), value.tobytes()
    if isinstance(value, Ragged | list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple(row_keys(value))
    return object()
