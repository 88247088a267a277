"""Columns that track which input rows they hold.

When `columns=` hides features from the user's function, those features must follow the rows that
it returns. Values alone cannot tell `ids[::-1]` from `9 - ids`, so the function gets subclasses of
the usual column types. Each has two extra attributes:

- `_rows_in`, the input row of each of its rows. It is kept through indexing, elementwise
  arithmetic and reshaping. After any other step it is None.
- `_log`, shared by the batch's columns and by all that are made from them. It records whether the
  function reordered anything, which still helps once `_rows_in` is lost.

Converting a column, by `np.asarray`, `tolist` or into a DataFrame, gives plain data with neither.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfrio._columns import Column, Ints, is_masked, ragged_of_offsets, with_values
from tfrio.ragged import Ragged

# numpy's functions, by how they treat rows. The first kind are built from indexing and from array
# methods, so the methods below see what they do.
_BY_METHODS = {
    *(np.sort, np.argsort, np.partition, np.argpartition, np.take, np.take_along_axis, np.repeat),
    *(np.flip, np.flipud, np.fliplr, np.roll, np.rot90, np.split, np.array_split, np.compress),
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.swapaxes),
}
_ELEMENTWISE = {np.where, np.clip, np.round, np.around, np.copy, np.nan_to_num}
_REORDERING = {np.lexsort, np.unique, np.delete, np.insert, np.extract, np.resize}


@dataclass
class RowLog:
    """What the function did to one batch's columns.

    Attributes:
        is_reordered: It selected, sorted or shuffled rows of some column.
        moved: Arrays whose rows it moved in place. No view of them knows its rows any longer.
        sorted: Those of `moved` that it sorted.
        computed: Arrays that it changed by arithmetic in place, which moves no row.
    """

    is_reordered: bool = False
    moved: list[Any] = field(default_factory=list)
    sorted: list[Any] = field(default_factory=list)
    computed: list[Any] = field(default_factory=list)


def is_among(column: Column, arrays: list[Any]) -> bool:
    """Whether the column is one of the arrays, or a view of one."""
    data = column.values if isinstance(column, Ragged) else column
    return isinstance(data, np.ndarray) and any(np.may_share_memory(data, a) for a in arrays)


def traced(column: Column, rows: Ints | None, log: RowLog) -> Column:
    """The same data, marked as these rows of the input."""
    marked: Any
    if isinstance(column, Ragged):
        has_one_each = bool((column.lengths == 1).all())  # as most features have, with no schema
        values = traced(column.values, rows, log) if has_one_each else column.values
        marked = _TracedRagged._of(values, column.offsets, column.valid)
    elif isinstance(column, np.ndarray) and column.ndim:
        marked = column.view(_TracedMasked if is_masked(column) else _TracedArray)
    else:
        return column
    marked._rows_in, marked._log = rows, log
    return marked


def untraced(column: Any) -> Any:
    """The same data, as a plain column."""
    if isinstance(column, _TracedArray):
        return np.ndarray.view(column, np.ndarray)
    if isinstance(column, _TracedRagged):
        return ragged_of_offsets(untraced(column.values), column.offsets, column.valid)
    if isinstance(column, Ragged) and isinstance(column.values, _Traced):
        return with_values(column, untraced(column.values))
    if isinstance(column, np.ma.MaskedArray):
        return np.ma.MaskedArray(np.asarray(column), np.ma.getmask(column))
    return column


def trace_of(column: Any) -> Ints | None:
    """The input row of each of the column's rows, if that is known."""
    if not isinstance(column, _Traced) or column._log is None or column._rows_in is None:
        return None
    if is_among(column, column._log.moved) or len(column._rows_in) != len(column):
        return None
    return column._rows_in


def _plain(value: Any) -> Any:
    """An argument of a numpy function, which may be a list of columns, with nothing traced."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return untraced(value) if isinstance(value, _Traced) else value


def _agreed_rows(operands: Any, result: Any) -> Ints | None:
    """The rows of an elementwise result: those of its traced operands, if they all agree."""
    traces = [
        trace_of(operand)
        for operand in operands
        if isinstance(operand, _Traced)
        and (getattr(operand, "ndim", None), len(operand)) == (result.ndim, len(result))
    ]
    known = [rows for rows in traces if rows is not None]
    return known[0] if known and all(np.array_equal(r, known[0]) for r in known[1:]) else None


def _split(index: Any) -> tuple[Any, tuple[Any, ...]]:
    """The part of an index that chooses rows, and the rest."""
    first, *others = index if isinstance(index, tuple) and index else (index,)
    return untraced(first), tuple(others)


class _Traced:
    """Indexing, for all three kinds of column."""

    _rows_in: Ints | None = None
    _log: RowLog | None = None
    _last_read = -1  # the last row that was read on its own

    def __len__(self) -> int:
        return len(untraced(self))

    def __repr__(self) -> str:
        return repr(untraced(self))

    def __iter__(self) -> Any:
        return iter(untraced(self))

    def __getitem__(self, index: Any) -> Any:
        return self._indexed(index, untraced(self)[_plain(index)])

    def _indexed(self, index: Any, result: Any) -> Any:
        first, others = _split(index)
        if self._log is None or first is None or (first is Ellipsis and not np.ndim(result)):
            return result
        if first is Ellipsis:
            keeps_rows = sum(part is not None for part in others) < getattr(self, "ndim", 1)
            return self._like(result) if keeps_rows else self._indexed(others, result)
        if not isinstance(first, slice) and not np.ndim(first):
            self._read(int(first) % len(self))
            return result
        if not isinstance(first, slice) and np.ndim(first) > 1:
            self._log.is_reordered = True
            return result
        every_row = np.arange(len(self), dtype=np.int64)
        self._log.is_reordered |= not np.array_equal(every_row[first], every_row)
        # With more than one index array, numpy may put another axis first.
        is_by_row = all(isinstance(i, int | slice | None) or i is Ellipsis for i in others)
        is_by_row |= isinstance(first, slice) and len(others) == 1
        rows = trace_of(self)
        return traced(result, rows[first] if is_by_row and rows is not None else None, self._log)

    def _read(self, row: int) -> None:
        """Reading rows one by one reorders them, unless each loop takes them all in turn."""
        if self._log and row not in (self._last_read, (self._last_read + 1) % len(self)):
            self._log.is_reordered = True
        self._last_read = row

    def _like(self, result: Any, keeps_rows: bool = True) -> Any:
        """A result that was made from this column without moving a row."""
        if self._log is None or not np.ndim(result) or len(result) != len(self):
            return result
        return traced(result, trace_of(self) if keeps_rows else None, self._log)


class _TracedRagged(_Traced, Ragged):
    def to_list(self) -> Any:
        return untraced(self).to_list()

    def to_padded(self, fill: Any, length: int | None = None) -> Any:
        return self._like(untraced(self).to_padded(fill, length))


def _keeping_rows(name: str) -> Callable[..., Any]:
    """An array method whose result has the same rows, provided that it has as many."""

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        result = getattr(untraced(self), name)(*_plain(arguments), **options)
        return self._like(result, name != "reshape" or options.get("order", "C") == "C")

    return method


class _TracedNumpy(_Traced):
    """The methods of plain and masked arrays that move rows, or that are known not to."""

    ndim: Any

    astype, copy, round, clip = map(_keeping_rows, ("astype", "copy", "round", "clip"))
    reshape, ravel, flatten, squeeze = map(
        _keeping_rows, ("reshape", "ravel", "flatten", "squeeze")
    )

    def _is_along_rows(self, axis: Any) -> bool:
        return axis is None or axis % self.ndim == 0

    def _moved(self) -> None:
        if self._log:
            self._log.is_reordered = True
            if not is_among(self, self._log.moved):
                self._log.moved.append(untraced(self))

    def __setitem__(self, index: Any, value: Any) -> None:
        first, _ = _split(index)
        rows, new_rows = trace_of(self), trace_of(value) if np.ndim(first) < 2 else None
        if isinstance(first, int | np.integer):
            if self._last_read not in (-1, first % len(self)):  # a swap, as shuffling makes
                self._moved()
        elif not (rows is None or new_rows is None or np.array_equal(rows[first], new_rows)):
            self._moved()
        untraced(self)[_plain(index)] = untraced(value)

    def sort(self, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        before = np.asarray(self).tobytes()
        untraced(self).sort(axis, *arguments, **options)
        if self._log and self._is_along_rows(axis) and np.asarray(self).tobytes() != before:
            self._moved()
            self._log.sorted.append(untraced(self))

    def partition(self, kth: Any, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        untraced(self).partition(kth, axis, *arguments, **options)
        if self._is_along_rows(axis):
            self._moved()

    def argsort(self, axis: Any = -1, *arguments: Any, **options: Any) -> Any:
        return self._order(untraced(self).argsort(axis, *arguments, **options), axis)

    def argpartition(self, kth: Any, axis: Any = -1, *arguments: Any, **options: Any) -> Any:
        return self._order(untraced(self).argpartition(kth, axis, *arguments, **options), axis)

    def _order(self, indices: Any, axis: Any) -> Any:
        if self._log and self._is_along_rows(axis):
            self._log.is_reordered = True
        return indices

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        return self._chosen(
            lambda array, axis: array.take(_plain(indices), axis, mode=mode), axis, out
        )

    def repeat(self, repeats: Any, axis: Any = None) -> Any:
        return self._chosen(lambda array, axis: array.repeat(_plain(repeats), axis), axis)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return self._chosen(lambda array, axis: array.compress(_plain(condition), axis), axis, out)

    def _chosen(self, choose: Callable[[Any, Any], Any], axis: Any, out: Any = None) -> Any:
        """Apply a method that selects along an axis, and apply it to the row numbers too."""
        result = choose(untraced(self), axis)
        if not self._is_along_rows(axis):
            result = self._like(result)
        elif axis is None and self.ndim > 1:
            result = self._order(result, axis)
        else:
            result = self._indexed(choose(np.arange(len(self), dtype=np.int64), 0), result)
        if out is not None:
            out[...] = result
        return result if out is None else out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _BY_METHODS:
            return super().__array_function__(function, types, arguments, options)  # type: ignore[misc]
        result = function(*_plain(arguments), **{k: _plain(v) for k, v in options.items()})
        if self._log is None or not isinstance(result, np.ndarray) or not result.ndim:
            return result
        self._log.is_reordered |= function in _REORDERING
        if function in _ELEMENTWISE:
            return traced(result, _agreed_rows(arguments, result), self._log)
        return self._like(result, keeps_rows=False)


class _TracedMasked(_TracedNumpy, np.ma.MaskedArray):
    filled = _keeping_rows("filled")

    def _update_from(self, source: Any) -> None:
        """numpy.ma calls this on every result that it makes from `source`."""
        super()._update_from(untraced(source) if type(source) is _TracedArray else source)  # type: ignore[misc]
        self._log = getattr(source, "_log", None) or self._log


class _TracedArray(_TracedNumpy, np.ndarray[Any, Any]):
    def __array_finalize__(self, source: Any) -> None:
        self._log = getattr(source, "_log", None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        plain_options = {name: _plain(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*_plain(inputs), **plain_options)
        is_elementwise = method == "__call__" and not ufunc.signature
        if len(outs := options.get("out", ())) == 1:
            if is_elementwise and isinstance(outs[0], _TracedArray):
                outs[0]._computed_from(inputs)
            return outs[0]
        if self._log is None or type(result) is not np.ndarray or not result.ndim:
            return result
        if is_elementwise:
            return traced(result, _agreed_rows(inputs, result), self._log)
        axes = np.atleast_1d(options.get("axis", 0)).tolist()
        return self._like(result, method == "reduce" and not any(map(self._is_along_rows, axes)))

    def _computed_from(self, inputs: Any) -> None:
        """It has just been overwritten with an elementwise result, as by `x *= 2`."""
        rows, new_rows = trace_of(self), _agreed_rows(inputs, self)
        if rows is not None and (new_rows is None or not np.array_equal(rows, new_rows)):
            if any(trace_of(operand) is not None for operand in inputs if operand is not self):
                self._moved()
        elif self._log and not is_among(self, self._log.computed):
            self._log.computed.append(untraced(self))
