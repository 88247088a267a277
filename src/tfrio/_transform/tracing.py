"""Columns that remember which input rows they hold, through indexing and elementwise arithmetic.

Values alone cannot tell `ids[::-1]` from `9 - ids`, nor `ids[:5]` from `ids[5:] - 5`. Features that
the function never saw must follow the right rows, so it is lent these. Any other operation gives
a column with no trace.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._columns import Column, is_masked
from tfrio._wire.ranges import Ints
from tfrio.ragged import Ragged


def traced(column: Column, rows: Ints | None, by_arithmetic: bool = False) -> Column:
    """The same data, marked as these rows of the input."""
    marked: Any
    if rows is None:
        return untraced(column)
    if isinstance(column, Ragged):
        marked = _TracedRagged._of(column.values, column.offsets, column._valid)
    else:
        marked = column.view(_TracedMasked if is_masked(column) else _TracedArray)
    marked._input_rows, marked._is_computed = rows, by_arithmetic
    return marked


def untraced(column: Column) -> Column:
    if isinstance(column, _TracedArray):
        return column.view(np.ndarray)
    if isinstance(column, _TracedMasked):
        return np.ma.MaskedArray(np.asarray(column), np.ma.getmaskarray(column))
    return column


def trace_of(column: Column) -> Ints | None:
    """The input row of each of its rows, if that is known."""
    rows = getattr(column, "_input_rows", None)
    return rows if rows is not None and len(rows) == len(column) else None


def is_computed(column: Column) -> bool:
    """Whether arithmetic made its values, so that any likeness to other rows' is chance."""
    return getattr(column, "_is_computed", False)


class _Traced:
    def _indexed(self, index: Any, result: Column) -> Column:
        first, *others = index if isinstance(index, tuple) and index else (index,)
        rows = trace_of(self)
        is_basic = all(isinstance(i, int | slice | None) or i is Ellipsis for i in others)
        if rows is None or not is_basic or not (isinstance(first, slice) or np.ndim(first) == 1):
            return untraced(result)
        return traced(result, rows[first], is_computed(self))


class _TracedRagged(_Traced, Ragged):
    def __getitem__(self, index: Any) -> Any:
        return self._indexed(index, super().__getitem__(index))


class _TracedMasked(_Traced, np.ma.MaskedArray):
    def __getitem__(self, index: Any) -> Any:
        return self._indexed(index, super().__getitem__(index))


class _TracedArray(_Traced, np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        result = self.view(np.ndarray)[index]
        return result if type(index) is int else self._indexed(index, result)

    def __iter__(self) -> Any:
        return iter(self.view(np.ndarray))

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def astype(self, *arguments: Any, **options: Any) -> Any:
        cast = self.view(np.ndarray).astype(*arguments, **options)
        return traced(cast, trace_of(self), is_computed(self))

    def take(self, indices: Any, axis: Any = None, *others: Any, **options: Any) -> Any:
        result = self.view(np.ndarray).take(untraced(indices), axis, *others, **options)
        is_by_row = axis == 0 or (axis is None and self.ndim == 1)
        is_by_row &= options.get("mode", "raise") == "raise" and not others
        return self._indexed(np.asarray(indices, np.int64), result) if is_by_row else result

    def repeat(self, repeats: Any, axis: Any = None) -> Any:
        result = self.view(np.ndarray).repeat(repeats, axis)
        is_by_row = axis == 0 or (axis is None and self.ndim == 1)
        return self._indexed(np.arange(len(self)).repeat(repeats), result) if is_by_row else result

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out")
        options = {
            name: tuple(map(untraced, value)) if name == "out" else untraced(value)
            for name, value in options.items()
        }
        result = getattr(ufunc, method)(*map(untraced, inputs), **options)
        if out is not None and len(out) == 1:
            return traced(out[0], trace_of(out[0]), by_arithmetic=True)
        if method != "__call__" or ufunc.signature or type(result) is not np.ndarray:
            return result
        traces = [
            rows
            for operand in inputs
            if (rows := trace_of(operand)) is not None
            and (np.ndim(operand), len(rows)) == (result.ndim, len(result))
        ]
        is_agreed = traces and all(np.array_equal(rows, traces[0]) for rows in traces[1:])
        return traced(result, traces[0] if is_agreed else None, by_arithmetic=True)
