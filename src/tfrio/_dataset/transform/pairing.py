"""Which input row each of a function's output rows is. None wherever there is doubt."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from tfrio._dataset.transform.comparing import is_same, row_keys
from tfrio._dataset.transform.tracing import is_computed, trace_of, untraced
from tfrio._example.columns import Batch, Column
from tfrio._wire.ranges import Ints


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
