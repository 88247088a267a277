"""Which input row each of a function's output rows is. None wherever there is doubt.

Copying columns, and telling which of their rows are the same to the bit.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tfrio._columns import Batch, Column, rows_of
from tfrio._transform.tracing import is_computed, trace_of, untraced
from tfrio._wire.ranges import Ints, object_array
from tfrio.ragged import Ragged


def pair(before: Batch, returned: Batch, count: int, new_count: int, is_hint: bool) -> Ints | None:
    """By the columns' traces where they have any.

    Equal values can be chance, so they count only if the answer `is_hint`, and will be checked.
    """
    traces = {name: rows for name, c in returned.items() if (rows := trace_of(c)) is not None}
    own = [rows for name, rows in traces.items() if name in before] or list(traces.values())
    if not all(np.array_equal(rows, own[0]) for rows in own[1:]):
        return None
    after = {name: untraced(column) for name, column in returned.items() if name in before}
    if own or count == new_count:
        rows = own[0] if own else np.arange(count)
        is_moved = (
            _is_reordered(before[name][rows], column)
            for name, column in after.items()
            if not is_computed(returned[name])
        )
        return None if any(is_moved) else rows

    return _by_values(before, after) if is_hint else None


def _by_values(before: Batch, after: Batch) -> Ints | None:
    """Goes by the columns that hold only old values, and so seem to have been left alone."""
    left_alone = []
    rows = None  # by the first column that is enough alone; those that agree with it add nothing
    for name, column in after.items():
        if rows is None or not is_same(before[name][rows], column):
            old, new = row_keys(before[name]), row_keys(column)
            if set(new) <= set(old):
                left_alone.append((old, new))
                rows = _only_match(old, new) if rows is None else rows
    if not left_alone:
        return None
    olds, news = zip(*left_alone, strict=True)
    return _only_match(list(zip(*olds, strict=True)), list(zip(*news, strict=True)))


def _is_reordered(before: Column, after: Column) -> bool:
    """Whether these are the old values in other places, and not plainly a relabelling of them."""
    if is_same(before, after):
        return False
    old, new = row_keys(before), row_keys(after)
    distinct = len(set(old))
    if Counter(old) != Counter(new):  # they may still have been drawn, with repeats
        moved = sum(map(operator.ne, old, new))
        return distinct == len(old) > 8 and set(new) <= set(old) and 2 * moved > len(old)
    return distinct == len(old) or len(set(zip(old, new, strict=True))) > distinct


def _only_match(old: Sequence[Hashable], new: Sequence[Hashable]) -> Ints | None:
    """The rows, if each value occurs once, or if just one mask gives these values."""
    occurrences = Counter(old)
    if all(occurrences[key] == 1 for key in new):
        places = {key: row for row, key in enumerate(old)}
        return np.array([places[key] for key in new])
    earliest, latest = _earliest(old, new), _earliest(old[::-1], new[::-1])
    is_only = len(earliest) == len(new) and earliest == [len(old) - 1 - r for r in latest[::-1]]
    return np.array(earliest) if is_only else None


def _earliest(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[int]:
    """The first rows of `old` that give `new` in order, for as much of `new` as can be given."""
    rows: list[int] = []
    for row, key in enumerate(old):
        if len(rows) < len(new) and key == new[len(rows)]:
            rows.append(row)
    return rows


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
