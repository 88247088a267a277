"""Converting a whole column of numbers to feature lists, with no loop over its rows."""

from __future__ import annotations

import math
from typing import TypeGuard

import numpy as np

from tfrio._columns import (
    Column,
    insert_missing,
    is_masked,
    mark_missing,
    missing_rows,
    present_rows,
    ragged_of_counts,
    ragged_of_width,
    row_mask,
)
from tfrio._example.feature_lists import (
    BYTES,
    NUMBER_DTYPES,
    Lists,
    StepLists,
    list_kind,
)
from tfrio._example.tensors import as_raw
from tfrio._row_errors import map_bad_rows, reject
from tfrio._wire.ranges import Flags, Spans, Values, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._casting import PART_MASKED, cast
from tfrio.schema._fields import Array, Field, Steps, fits_shape


def is_numeric(column: object) -> TypeGuard[Column]:
    """Whether it is an array of numbers, or a `Ragged` of any depth over one."""
    while isinstance(column, Ragged):
        column = column.values
        if is_masked(column):
            return False
    return isinstance(column, np.ndarray) and column.dtype.kind in "biufcMm"


def is_vectorisable(field: Field, column: Column) -> bool:
    """Whether `store_column` applies. Otherwise the column goes row by row."""
    if isinstance(field, Steps):
        return isinstance(column, Ragged) and is_vectorisable(field.field, column.values)
    if not isinstance(field, Array) or field.encoding == "tensor" or not is_numeric(column):
        return False
    if not isinstance(column, Ragged):
        return fits_shape(column.shape[1:], field.shape)
    is_flat = not isinstance(column.values, Ragged)
    return is_flat and field.shape[:1] == (None,) and fits_shape(column.values.shape, field.shape)


def missing_in(column: Column) -> Flags | None:
    """`missing_rows`, which also rejects rows that are partly masked."""
    is_missing = missing_rows(column)
    if is_missing is not None and is_masked(column):
        reject(row_mask(column).all(axis=1) != is_missing, lambda _: SchemaError(PART_MASKED))
    return is_missing


def leaves_out_nat(field: Array) -> bool:
    """Whether NaT is stored as a missing feature. As an int64 it would look like a real time."""
    is_time = field.dtype.kind in "Mm" and not field.shape
    return is_time and field.encoding == "list" and field.optional and field.default is None


def store_column(field: Field, column: Column) -> Lists | StepLists:
    """The feature lists of a column that `is_vectorisable`. Rejects rows that do not fit."""
    if isinstance(field, Steps):
        assert isinstance(column, Ragged)
        offsets = column.offsets
        with map_bad_rows(lambda steps: owners(offsets, steps)):
            is_missing = missing_in(column.values)
            if is_missing is not None:
                reject(
                    is_missing & (not field.field.optional),
                    lambda _: SchemaError("a step is missing"),
                )
            steps = store_column(field.field, column.values)
        assert isinstance(steps, Lists)
        return StepLists(steps, column.offsets, column.valid)
    assert isinstance(field, Array)
    if (
        leaves_out_nat(field)
        and isinstance(column, np.ndarray)
        and column.dtype.kind == field.dtype.kind
    ):
        times = np.ma.getdata(column)
        column = mark_missing(times, np.isnat(times) | np.ma.getmaskarray(column))
    is_missing = missing_in(column)
    if is_missing is None:
        return _store_present(field, column)
    with map_bad_rows(np.flatnonzero(~is_missing).take):
        lists = _store_present(field, present_rows(column))
    return Lists(lists.kind, insert_missing(lists.rows, is_missing))


def _store_present(field: Array, column: Column) -> Lists:
    if isinstance(column, Ragged):
        counts = column.lengths * math.prod(column.values.shape[1:])
        items = ragged_of_counts(np.asarray(column.values), counts)
    else:
        items = ragged_of_width(np.asarray(column), len(column), math.prod(column.shape[1:]))
    with map_bad_rows(lambda positions: owners(items.offsets, positions)):
        items.values = stored_numbers(field, cast(items.values, field.dtype))
    if field.encoding == "list":
        return Lists(list_kind(field.dtype), items)
    spans = Spans.between(items.values.view(np.uint8), items.offsets * field.dtype.itemsize)
    return Lists(BYTES, ragged_of_width(spans, len(items), 1))


def stored_numbers(field: Array, values: Values) -> Values:
    """Values of the field's dtype as they are stored: flat, and int64, float32 or raw."""
    if field.encoding == "list":
        stored = NUMBER_DTYPES[list_kind(field.dtype)]
        values = cast(values.view(np.int64) if field.dtype.kind in "Mm" else values, stored)
    return as_raw(values)
