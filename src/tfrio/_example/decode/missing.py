"""Putting missing rows back into a column of the present ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._columns import Column, gap_like, is_masked, join
from tfrio._wire.ranges import Flags, Values, object_array
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Image, Steps


def with_defaults(column: Column, is_missing: Flags, field: Field) -> Column:
    """Missing rows as the field's default."""
    default: Column
    if isinstance(field, Steps):
        assert isinstance(column, Ragged)
        steps = [_one_row(column.values, field.field, step) for step in field.default]
        default = Ragged._even(join([column.values[:0], *steps]), 1, len(steps))
    else:
        default = _one_row(column, field, field.default)
    sources = np.where(is_missing, len(column), np.cumsum(~is_missing) - 1)
    filled = join([column, default])[sources]
    is_objects = not isinstance(filled, Ragged) and filled.dtype == object and filled.ndim == 1
    if is_objects and isinstance(default[0], np.ndarray):
        for row in np.flatnonzero(is_missing):
            filled[row] = filled[row].copy()  # so that writing to one example changes no other
    return filled


def repeat_missing(row: Column, count: int) -> Column:
    """Return `count` copies of a column's one row, which is missing."""
    if isinstance(row, Ragged):
        return gap_like(row, count)
    if not is_masked(row):
        return row.repeat(count, axis=0)
    values = np.asarray(row).repeat(count, axis=0)
    return np.ma.MaskedArray(values, np.ones(values.shape, np.bool_))


def _one_row(like: Column, field: Any, default: Any) -> Column:
    """A column of the same type as `like`, holding the default."""
    dtype = field.dtype if isinstance(field, Array | Image) else object
    value: Values = np.array(default, dtype)
    if value.ndim == 0:
        value = np.full(
            [size if isinstance(size, int) else 1 for size in field.shape], value, dtype
        )
    if isinstance(like, Ragged):
        return Ragged._even(value, 1, len(value))
    return value[np.newaxis] if like.ndim == value.ndim + 1 else object_array([value])
