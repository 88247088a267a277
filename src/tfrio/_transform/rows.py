"""How the rows that the function returns relate to those of its batch.

Features that the function does not see are paired with its rows by position, so `check_positions`
refuses a result that has plainly moved them. When it sees every feature, its rows are its own
business, and `match_rows` only serves to copy what it left unchanged.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import repeat
from typing import Any, TypeGuard

import numpy as np

from tfrio._columns import Batch, GivenBatch, GivenColumn, rows_of
from tfrio._wire.ranges import Ints, Values
from tfrio.errors import Error, UsageError
from tfrio.ragged import Ragged

_RULE = (
    "Row i of the result belongs to row i of the batch, because fn does not see every feature. "
    "To drop or reorder rows, return a mask or an index array, or filter first, as in "
    "transform(dataset.filter(keep), ...). Or let fn see every feature, by leaving out columns="
)


def check_positions(table: object, columns: GivenBatch, batch: Batch, count: int) -> None:
    """Raise unless row i of `table`, whose `columns` these are, can be row i of the batch."""
    for column in columns.values():
        if len(column) != count:
            raise UsageError(f"fn returned {len(column)} rows for a batch of {count}. {_RULE}")
    for part in table.values() if isinstance(table, Mapping) else [table]:
        index = getattr(part, "index", None)
        if hasattr(part, "iloc") and not np.array_equal(np.asarray(index), np.arange(count)):
            raise UsageError(f"fn returned pandas data whose index is not 0 to n-1. {_RULE}")
    for name, column in columns.items():
        if name in batch and _is_reordered(batch[name], column):
            raise UsageError(f"fn returned the old values in another order. {_RULE}", feature=name)


def _is_reordered(old: GivenColumn, new: GivenColumn) -> bool:
    if is_same(old, new):
        return False
    old, new = _make_comparable(old, new)
    is_scalars = _is_plain(old) and _is_plain(new) and old.size == new.size == len(old)
    if is_scalars and not np.array_equal(np.sort(old, None), np.sort(new, None), equal_nan=True):
        return False  # the usual case, at a tenth of the cost
    old_keys, new_keys = row_keys(old), row_keys(new)
    return old_keys != new_keys and Counter(old_keys) == Counter(new_keys)


def _make_comparable(old: GivenColumn, new: GivenColumn) -> tuple[GivenColumn, GivenColumn]:
    """Return equally long rows of one shape and dtype, since a trip through lists changes those."""
    try:
        old_rows, new_rows = (np.asarray(column).reshape(len(column), -1) for column in (old, new))
    except (ValueError, TypeError, Error):  # their lengths vary
        return old, new
    if isinstance(old, np.ma.MaskedArray) and old.mask.any():
        return old, new
    if old_rows.dtype.kind in "iuf" and new_rows.dtype.kind in "iuf":
        dtype = np.result_type(old_rows, new_rows)
        return old_rows.astype(dtype), new_rows.astype(dtype)
    return old, new


def match_rows(columns: GivenBatch, batch: Batch) -> dict[str, Ints]:
    """Return the row of the batch that each row comes from, for the columns that only moved.

    Those are the columns that hold only old values, provided that the values of each row also stood
    together in a row of the batch. One such column proves nothing, since new labels can be among
    the old ones, unless the batch has no other.
    """
    old_rows: list[Hashable] = []
    new_rows: list[Hashable] = []
    names: list[str] = []
    for name in columns.keys() & batch.keys():
        old, new = row_keys(batch[name]), row_keys(columns[name])
        if not set(new) <= set(old):
            continue
        if names:
            old = list(zip(old_rows, old, strict=True))
            new = list(zip(new_rows, new, strict=True))
        places = {key: row for row, key in enumerate(old)}
        if not places.keys() >= set(new):
            return {}
        # A row's number stands for its values so far, which keeps the keys short.
        old_rows, new_rows = [places[key] for key in old], [places[key] for key in new]
        names.append(name)
    if len(names) < min(len(batch), 2):
        return {}
    return dict.fromkeys(names, np.array(new_rows, np.int64))


def find_values(column: GivenColumn, among: GivenColumn) -> Ints:
    """Return the row of `among` that equals each row, or -1. A row's own number comes first."""
    old, new = row_keys(among), row_keys(column)
    places = {key: row for row, key in enumerate(old)}
    found = [places.get(key, -1) for key in new]
    for row, (old_key, new_key) in enumerate(zip(old, new, strict=False)):
        if old_key == new_key:
            found[row] = row
    return np.array(found, np.int64)


def is_same(one: GivenColumn, other: GivenColumn) -> bool:
    """Return whether every row has the same dtype, shape and bits."""
    if len(one) != len(other):
        return False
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


def row_keys(column: GivenColumn) -> list[Hashable]:
    """Return a hashable value for each row. Two are equal exactly when their rows are."""
    if _is_plain(column) and column.size:
        rows = np.ascontiguousarray(column).reshape(len(column), -1)
        contents = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
        return list(zip(repeat((column.dtype.str, column.shape[1:])), contents))
    return [_make_key(row) for row in rows_of(column)]


def _is_plain(column: object) -> TypeGuard[Values]:
    return type(column) is np.ndarray and column.dtype.kind in "biufcMm"


def _make_key(value: Any) -> Hashable:
    if isinstance(value, bytes | str | None):
        return value
    if isinstance(value, np.generic | int | float):
        value = np.asarray(value)
    if _is_plain(value):
        return (value.dtype.str, value.shape), value.tobytes()
    if isinstance(value, Ragged | list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple(row_keys(list(value) if isinstance(value, tuple) else value))
    return object()
