"""`Ragged`: rows of differing length, held as one array of values and n+1 offsets."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tfrio._wire.ranges import Flags, Ints, Values, every, expand_ranges, offsets_from_lengths

__all__ = ["Ragged"]


class Ragged:
    """Rows of differing length. Row i is `values[offsets[i]:offsets[i + 1]]`.

    `ragged[i]` is a row, or None where the row is missing. A slice, an index array or a boolean
    mask gives another `Ragged`. `np.asarray` works when the rows are equally long.

    Args:
        values: Every row's items, end to end: an array of any rank, or a `Ragged`.
        offsets: n+1 rising integers, from 0 to `len(values)`.
        valid: Which rows are present; all by default. A missing row has no items.
    """

    # The rows are described in one of three ways, and `offsets` and `valid` work for all of them:
    #   even     `_width` items in each row. Such columns are common, and this form is quick to cut.
    #   sparse   `_sparse` holds the numbers of the present rows, and the offsets of those alone.
    #            Missing rows then take no memory, which matters when there are thousands of keys.
    #   general  `_offsets`, and `_valid` unless every row is present.
    __slots__ = ("_offsets", "_rows", "_sparse", "_valid", "_width", "values")
    values: Any
    _offsets: Ints | None
    _valid: Flags | None
    _width: int | None
    _sparse: tuple[Ints, Ints] | None
    _rows: int

    def __init__(self, values: Any, offsets: ArrayLike, valid: ArrayLike | None = None) -> None:
        self.values = values if isinstance(values, Ragged | np.ndarray) else _as_items(values)
        bounds = np.asarray(offsets)
        if bounds.ndim != 1 or not len(bounds) or bounds.dtype.kind not in "iu":
            raise ValueError("offsets must be n+1 integers")
        self._offsets = bounds.astype(np.int64, copy=False)
        self._rows, self._width, self._sparse = len(bounds) - 1, None, None
        if bounds[0] != 0 or bounds[-1] != len(self.values) or (self.lengths < 0).any():
            raise ValueError(f"offsets must rise from 0 to len(values), {len(self.values)}")
        self._valid = None if valid is None else np.asarray(valid, np.bool_)
        if self._valid is not None and (
            self._valid.shape != (self._rows,) or self.lengths[~self._valid].any()
        ):
            raise ValueError("valid must have one flag for each row, and missing rows no values")

    @classmethod
    def _of(cls, values: Any, offsets: Ints, valid: Flags | None = None) -> Ragged:
        """From parts that are known to agree."""
        self = cls.__new__(cls)
        self.values, self._offsets, self._valid = values, offsets, valid
        self._rows, self._width, self._sparse = len(offsets) - 1, None, None
        return self

    @classmethod
    def _even(cls, values: Any, rows: int, width: int) -> Ragged:
        """From `rows` present rows of `width` items each."""
        self = cls.__new__(cls)
        self.values, self._rows, self._width = values, rows, width
        self._offsets = self._valid = self._sparse = None
        return self

    @classmethod
    def _scattered(cls, values: Any, rows: int, present: Ints, offsets: Ints) -> Ragged:
        """From the rising numbers of the present rows, and the offsets of those rows alone."""
        self = cls.__new__(cls)
        self.values, self._rows, self._sparse = values, rows, (present, offsets)
        self._offsets = self._valid = self._width = None
        return self

    def _over(self, values: Any) -> Ragged:
        """The same rows over other values, one for one."""
        if self._width is not None:
            return Ragged._even(values, self._rows, self._width)
        if self._sparse:
            return Ragged._scattered(values, self._rows, *self._sparse)
        return Ragged._of(values, self.offsets, self._valid)

    def _is_complete(self) -> bool:
        """Whether every row is present."""
        if self._sparse:
            return len(self._sparse[0]) == self._rows
        return self._valid is None or every(self._valid)

    def _present(self) -> tuple[Ints, Ints]:
        """The numbers of the present rows, and the offsets of those rows alone."""
        if self._sparse:
            return self._sparse
        present = np.flatnonzero(self.valid)
        return present, np.append(self.offsets[present], self.offsets[-1])

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> Ragged:
        """From lists or arrays, with None for a missing row. Uneven items nest a `Ragged`."""
        rows = list(rows)
        for row in rows:
            if isinstance(row, str | bytes) or not (row is None or isinstance(row, Sized)):
                raise TypeError(f"a row is a list, an array or None, not {row!r:.40}")
        lengths = [0 if row is None else len(row) for row in rows]
        present = [row for row in rows if row is not None]
        typed = [row for row in present if isinstance(row, np.ndarray)]
        filled = [row for row in present if len(row)] or typed
        arrays = [row for row in filled if isinstance(row, np.ndarray)]
        if filled and len(arrays) == len(filled) and len({a.shape[1:] for a in arrays}) == 1:
            module: Any = np.ma if any(hasattr(array, "mask") for array in arrays) else np
            values: Any = module.concatenate(arrays)
        else:
            values = _as_items([item for row in filled for item in row])
        valid = np.array([row is not None for row in rows], np.bool_)
        return cls._of(values, offsets_from_lengths(lengths), valid)

    @property
    def offsets(self) -> Ints:
        """Where each row starts in `values`, then where the last one ends."""
        if self._sparse:
            present, offsets = self._sparse
            return np.repeat(offsets, np.diff(present, prepend=-1, append=self._rows))
        if self._offsets is None:
            self._offsets = np.arange(self._rows + 1, dtype=np.int64) * (self._width or 0)
        return self._offsets

    @property
    def valid(self) -> Flags:
        """Which rows are present. A row that is empty is present."""
        if self._sparse:
            valid = np.zeros(self._rows, np.bool_)
            valid[self._sparse[0]] = True
            return valid
        if self._valid is None:
            self._valid = np.ones(self._rows, np.bool_)
        return self._valid

    @property
    def lengths(self) -> Ints:
        """The number of items in each row."""
        offsets = self.offsets
        return offsets[1:] - offsets[:-1]

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[Any]:
        values = self.values
        if self._width is not None and type(values) is np.ndarray:
            return iter(values.reshape(self._rows, self._width, *values.shape[1:]))
        return self._marking_missing(values[a:b] for a, b in pairwise(self.offsets.tolist()))

    def _marking_missing(self, rows: Iterator[Any]) -> Iterator[Any]:
        if self._is_complete():
            return rows
        return (row if ok else None for row, ok in zip(rows, self.valid.tolist(), strict=True))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(self._rows)
            return self._cut(start, max(start, stop))
        if isinstance(index, slice) or np.ndim(index):
            rows = np.arange(self._rows, dtype=np.int64)[index]
            lengths = self.lengths[rows]
            values = self.values[expand_ranges(self.offsets[rows], lengths)]
            return Ragged._of(values, offsets_from_lengths(lengths), self.valid[rows])
        row = operator.index(index)
        if not -self._rows <= row < self._rows:
            raise IndexError(f"row {row} is outside {self._rows} rows")
        row %= self._rows
        if self._sparse:
            one = self._cut(row, row + 1)
            return one.values if one._is_complete() else None
        if self._valid is not None and not self._valid[row]:
            return None
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def _cut(self, start: int, stop: int) -> Ragged:
        if (width := self._width) is not None:
            return Ragged._even(self.values[start * width : stop * width], stop - start, width)
        if self._sparse:
            present, offsets = self._sparse
            low, high = present.searchsorted((start, stop))
            values, offsets = self.values[offsets[low] : offsets[high]], offsets[low : high + 1]
            present = present[low:high] - start
            return Ragged._scattered(values, stop - start, present, offsets - offsets[0])
        offsets = self.offsets[start : stop + 1]
        first = offsets[0]
        valid = None if self._valid is None else self._valid[start:stop]
        return Ragged._of(self.values[first : offsets[-1]], offsets - first, valid)

    def to_list(self) -> list[Any]:
        """Nested Python lists, with None for a missing row."""
        values = self.values
        if isinstance(values, Ragged):
            items = values.to_list()
        elif values.dtype == object and values.ndim == 1:
            items = [item.tolist() if isinstance(item, np.ndarray) else item for item in values]
        else:
            items = values.tolist()
        return list(self._marking_missing(items[a:b] for a, b in pairwise(self.offsets.tolist())))

    def to_padded(self, fill: Any, length: int | None = None) -> Values:
        """An `(n, length, ...)` array with `fill` after each row's items.

        `length` defaults to the longest row's; a shorter one cuts rows. Nested rows are padded to
        their own longest.
        """
        values: Any = self.values
        values = values.to_padded(fill) if isinstance(values, Ragged) else values
        lengths = self.lengths
        width = int(lengths.max(initial=0)) if length is None else length
        if values.dtype.kind in "SU":  # fixed-width strings would cut a longer fill short
            values = values.astype(object)
        if values.dtype.kind in "biu" and not _is_exactly(fill, values.dtype):
            raise ValueError(f"the fill value {fill!r} does not fit {values.dtype}")
        padded = np.empty((self._rows, width, *values.shape[1:]), values.dtype)
        padded.fill(fill)
        kept = np.minimum(lengths, width)
        if length is not None:
            values = values[expand_ranges(self.offsets[:-1], kept)]
        padded[np.arange(width, dtype=np.int64) < kept[:, None]] = (
            values.filled(fill) if hasattr(values, "mask") else values
        )
        return padded

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Values:
        lengths = self.lengths
        width = int(lengths.max(initial=0))
        if (lengths != width).any() or not self.valid.all():
            raise ValueError("rows differ in length or are missing: use to_padded() or to_list()")
        values = np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)
        return values.reshape(self._rows, width, *values.shape[1:])

    def _compare(self, other: object) -> Any:
        """Refuse `batch["label"] == 3`, which Python would answer with a single False."""
        if isinstance(other, int | float | str | bytes | np.generic):
            raise TypeError(
                "a Ragged cannot be compared with a value: compare its .values, or get plain "
                'columns from tfrio.open(source, "auto")'
            )
        return NotImplemented

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        rows = ", ".join(repr(row) for row in self[:4].to_list())
        cut = len(rows) > 200 or self._rows > 4
        return f"<Ragged of {self._rows} rows: [{rows[:200]}{' ...' if cut else ''}]>"


def _is_exactly(fill: Any, dtype: np.dtype[Any]) -> bool:
    try:
        with np.errstate(invalid="ignore"):
            return bool(np.array(fill).astype(dtype).item() == fill)
    except (TypeError, ValueError, OverflowError):
        return False


def _is_python_integers(item: Any) -> bool:
    if isinstance(item, list | tuple | range):
        return all(map(_is_python_integers, item))
    return isinstance(item, int)


def _as_items(items: Any) -> Values | Ragged:
    """Python items as an array, or as a `Ragged` if they are sequences of differing length."""
    if all(isinstance(item, list | tuple | np.ndarray | Ragged) for item in items):
        if len(items) and len({len(item) for item in items}) > 1:
            return Ragged.from_rows(items)
    elif any(item is None for item in items) and any(np.ndim(item) for item in items):
        return Ragged.from_rows(items)
    try:
        array = np.array(items)
    except ValueError:  # uneven further down
        return Ragged.from_rows(items)
    if array.dtype == np.int32 and _is_python_integers(items):  # numpy 1's default on Windows
        return array.astype(np.int64)
    # Use objects where numpy would lose something: an "S" array drops trailing NULs, and integers
    # as large as 2**63 + 1 become floats.
    is_rounded = array.dtype.kind == "f" and len(items) and all(type(i) is int for i in items)
    return np.array(items, object) if array.dtype.kind in "SU" or is_rounded else array
