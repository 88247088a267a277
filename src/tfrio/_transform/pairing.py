"""Which input row each row of the function's result is.

Features that the function does not see follow those rows. The rule, in order:

1. Columns that still know their input rows (see `tracing.py`) decide. They must agree.
2. Otherwise, as many rows as came in are paired by position. If the function was seen to reorder a
   column, that may be wrong, and the user is warned.
3. Anything else is an error. So is a column that is returned sorted, under its own name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tfrio._columns import Batch, Column, Ints, copy_of, rows_of
from tfrio._row_errors import UsageError
from tfrio._transform.tracing import RowLog, is_among, trace_of, traced, untraced
from tfrio._warnings import warn
from tfrio.ragged import Ragged


class Pairing:
    """Gives the function a copy of one batch, and then finds the input rows of its result.

    Args:
        hidden: The name of a feature that the function does not see, if there is one.
    """

    def __init__(self, batch: Batch, count: int, hidden: str | None) -> None:
        self._before = batch
        self._count = count
        self._hidden = hidden
        self._log = RowLog()
        self.given = {name: copy_of(column) for name, column in batch.items()}
        if hidden is not None:
            rows = np.arange(count, dtype=np.int64)
            self.given = {name: traced(c, rows, self._log) for name, c in self.given.items()}
        self._copies = dict(self.given)  # the function may change the dict that it gets

    def rows_of(self, table: Any, columns: Batch, count: int) -> Ints | None:
        """The input row of each of the `count` rows of `table`, whose `columns` these are.

        With no hidden feature, the rows only save encoding unchanged values again, and the caller
        checks them. They are then found from the values, and None means that they were not.
        """
        if self._hidden is None:
            kept = {name: column for name, column in columns.items() if name in self._before}
            if count != self._count:
                return _by_values(self._before, kept)
            is_moved = any(_holds_moved_values(self._before[n], c) for n, c in kept.items())
            return None if is_moved else np.arange(count, dtype=np.int64)

        is_reordered = self._log.is_reordered or _has_other_index(table)
        traces = {name: rows for name, c in columns.items() if (rows := trace_of(c)) is not None}
        own = [rows for name, rows in traces.items() if name in self._before]
        first, *others = own or list(traces.values()) or [np.arange(self._count, dtype=np.int64)]
        is_sorted = any(
            is_among(c, self._log.sorted) for n, c in columns.items() if n in self._before
        )
        if is_sorted or len(first) != count or not all(np.array_equal(first, r) for r in others):
            raise UsageError(
                f"fn returned {count} rows for {self._count}, and it is not clear which is which, "
                f"so the features that it does not see, such as {self._hidden!r}, cannot follow "
                "them: return a mask or an index array, or index every column with the same one, "
                "as in batch[name][rows]; or let fn see every feature"
            )
        untracked = {name: untraced(c) for name, c in columns.items() if name not in traces}
        if (is_reordered and not traces) or self._values_moved(untracked, first, not traces):
            warn(
                "fn seems to reorder rows in a way that tfrio cannot follow, so the features that "
                "it does not see are paired with its rows by position. If it does reorder them, "
                "return an index array instead, or let fn see every feature"
            )
        return first

    def _values_moved(self, untracked: Batch, rows: Ints, by_position: bool) -> bool:
        """Whether the values show a move that tracing missed, in a result or in place."""
        for name, column in untracked.items():
            sources = self._before if by_position else self._before.keys() & {name}
            olds = [self._before[source][rows] for source in sources]
            if any(_holds_moved_values(old, column) for old in olds) and not any(
                is_same(old, column) for old in olds
            ):
                return True
        seen = self._log.computed + self._log.moved
        return any(
            _holds_moved_values(self._before[name], untraced(column), may_repeat=False)
            for name, column in self._copies.items()
            if not is_among(column, seen)
        )


def _has_other_index(table: Any) -> bool:
    """Whether it is a DataFrame, or holds a Series, whose index is not 0 to n-1."""
    for part in table.values() if isinstance(table, Mapping) else [table]:
        if hasattr(part, "iloc") and not np.array_equal(part.index, np.arange(len(part))):
            return True
    return False


def _holds_moved_values(before: Column, after: Column, may_repeat: bool = True) -> bool:
    """Whether `after` has the old values in another order.

    With `may_repeat`, values drawn with repeats count too, if the old ones all differ.
    """
    if _is_plain(before) and _is_plain(after) and before.shape[1:] != after.shape[1:]:
        if before.size != after.size:
            return False
        after = after.reshape(before.shape)
    if _is_plain(before) and isinstance(after, np.ndarray) and after.dtype.kind in "iuf":
        with np.errstate(invalid="ignore", over="ignore"):  # a trip through Python widens numbers
            narrowed = after.astype(before.dtype) if before.dtype.kind in "iuf" else after
        after = narrowed if np.array_equal(narrowed, after, equal_nan=True) else after
    if is_same(before, after):
        return False
    old, new = Counter(row_keys(before)), Counter(row_keys(after))
    return old == new or (may_repeat and len(old) == len(before) and new.keys() <= old.keys())


def _by_values(before: Batch, after: Batch) -> Ints | None:
    """The rows that the columns with only old values point to, if they point to just one set."""
    left_alone = []
    rows = None  # by the first column that settles them; others that agree add nothing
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
    """A hashable value for each row. Two are equal exactly when their rows are."""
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
