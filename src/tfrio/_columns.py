"""Operations on columns, whichever type they have.

A column holds one feature of many records. It is one of these, and each marks a missing row in its
own way:

    a plain array of numbers     has no missing rows
    a masked array of numbers    the row is masked
    an object array              the row is None, or holds nothing but None
    a `Ragged`                   the row's `valid` flag is False, and it has no items

A batch is a dict of equally long columns. This module is the only one outside the codecs that needs
to know how a `Ragged` is held.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import is_
from typing import Any, TypeAlias, TypeGuard, overload

import numpy as np

from tfrio._wire.ranges import (
    Flags,
    Ints,
    Values,
    every,
    object_array,
    offsets_from_lengths,
)
from tfrio.ragged import Ragged

Column: TypeAlias = Values | Ragged
Batch: TypeAlias = dict[str, Column]
# A writer also takes a list with one value for each row.
GivenColumn: TypeAlias = Column | list[Any]
GivenBatch: TypeAlias = Mapping[str, GivenColumn]
# A batch in the public API. Users know each feature's type from their schema. A type checker does
# not, and with a union it would make them narrow every column before they could use it.
UserBatch: TypeAlias = dict[str, Any]


# Building a Ragged from parts that are known to agree. Unlike `Ragged(...)`, these check nothing.


def ragged_of_offsets(values: Any, offsets: Ints, valid: Flags | None = None) -> Ragged:
    """Rows that start at n+1 int64 `offsets`. Without `valid`, every row is present."""
    return Ragged._of(values, offsets, valid)


def ragged_of_width(values: Any, rows: int, width: int) -> Ragged:
    """`rows` rows that are all present, with `width` items each."""
    return Ragged._even(values, rows, width)


def ragged_of_counts(values: Any, counts: Ints | Flags, valid: Flags | None = None) -> Ragged:
    """Rows of the given lengths."""
    if valid is not None and not every(valid):
        return Ragged._of(values, offsets_from_lengths(counts), valid)
    if len(counts) and every(counts == counts[0]):
        return Ragged._even(values, len(counts), int(counts[0]))
    return Ragged._of(values, offsets_from_lengths(counts))


def with_values(rows: Ragged, values: Any) -> Ragged:
    """The same rows, with each item replaced by the one at the same place in `values`."""
    return rows._over(values)


def known_width(rows: Ragged) -> int | None:
    """The length of every row, if they are known to be present and equally long. Takes no time."""
    return rows._width


# Missing rows.


def is_masked(column: object) -> TypeGuard[np.ma.MaskedArray[Any, Any]]:
    """Whether it is a masked array, asked without importing `numpy.ma`."""
    return (
        type(column) is not np.ndarray
        and isinstance(column, np.ndarray)
        and hasattr(column, "mask")
    )


def row_mask(column: Values) -> Values:
    """A masked array's mask, as (rows, values in a row)."""
    return np.ma.getmaskarray(column).reshape(len(column), column[:1].size)


def missing_rows(column: Column) -> Flags | None:
    """Which rows are missing, or None if none is. A row that is partly masked counts as missing."""
    is_missing: Any
    if isinstance(column, Ragged):
        return None if column._is_complete() else ~column.valid
    if is_masked(column):
        is_missing = row_mask(column).any(axis=1)
    elif column.dtype == object and column.size:
        is_none = np.fromiter(map(is_, column.flat, repeat(None)), np.bool_, column.size)
        is_missing = is_none.reshape(len(column), -1).all(axis=1)
    else:
        return None
    return is_missing if np.count_nonzero(is_missing) else None


def valid_rows(column: Column) -> Flags:
    """One flag for each row: whether it is present."""
    is_missing = missing_rows(column)
    return np.ones(len(column), np.bool_) if is_missing is None else ~is_missing


def has_present_rows(rows: Ragged) -> bool:
    """Whether any row is present."""
    if rows._sparse:
        return len(rows._sparse[0]) > 0
    return len(rows) > 0 if rows._valid is None else bool(np.count_nonzero(rows._valid))


def numbered_rows(rows: Ragged) -> tuple[Ints, Ragged]:
    """The numbers of the present rows, and those rows. Takes no time for missing ones if sparse."""
    present, offsets = rows._present()
    return present, Ragged._of(rows.values, offsets)


def compacted(rows: Ragged) -> Ragged:
    """The same rows, in the sparse form if most of them are missing."""
    if rows._valid is None or not _is_sparse(int(np.count_nonzero(rows._valid)), len(rows)):
        return rows
    return Ragged._scattered(rows.values, len(rows), *rows._present())


def _is_sparse(present: int, rows: int) -> bool:
    """Whether the sparse form takes under a quarter of the memory of the general one."""
    return 8 * present < rows


@overload
def present_rows(column: Ragged) -> Ragged: ...
@overload
def present_rows(column: Values) -> Values: ...
def present_rows(column: Column) -> Column:
    """The column without its missing rows, and without a mask. A `Ragged` shares its values."""
    is_missing = missing_rows(column)
    if isinstance(column, Ragged):
        if is_missing is None:
            return column
        return ragged_of_counts(column.values, np.diff(column._present()[1]))
    values: Values = column.data if is_masked(column) else column
    return values if is_missing is None else values[~is_missing]


@overload
def insert_missing(present: Ragged, is_missing: Flags) -> Ragged: ...
@overload
def insert_missing(present: Values, is_missing: Flags) -> Values: ...
def insert_missing(present: Column, is_missing: Flags) -> Column:
    """The inverse of `present_rows`: one row for each flag, taken in turn from `present`.

    Numbers always come back masked, even if no row is missing, so that the type of a column
    depends on its field and not on the records.
    """
    if isinstance(present, Ragged):
        counts = np.zeros(len(is_missing), np.int64)
        counts[~is_missing] = present.lengths
        return ragged_of_counts(present.values, counts, ~is_missing)
    if not np.count_nonzero(is_missing):
        return mark_missing(present, is_missing)
    shape = (len(is_missing), *present.shape[1:])
    spread = np.empty(shape, object) if present.dtype == object else np.zeros(shape, present.dtype)
    spread[~is_missing] = present
    return spread if present.dtype == object else _mask_in_place(spread, is_missing)


def mark_missing(column: Column, is_missing: Flags) -> Column:
    """The column with the flagged rows marked as missing. In a `Ragged` they must be empty."""
    if isinstance(column, Ragged):
        return Ragged(column.values, column.offsets, ~is_missing)
    if column.dtype.kind in "OSU":
        if column.dtype != object or np.count_nonzero(is_missing):
            column = column.astype(object)
            column[is_missing] = None
        return column
    needs_copy = column.dtype.kind in _HIDDEN_VALUES and np.count_nonzero(is_missing)
    return _mask_in_place(column.copy() if needs_copy else column, is_missing)


# What a missing row holds under its mask, by kind of dtype, so that code that drops the mask cannot
# take it for data. Integers and booleans have no such value.
_HIDDEN_VALUES = {"f": np.nan, "c": np.nan, "M": "NaT", "m": "NaT"}


def _mask_in_place(column: Values, is_missing: Flags) -> Column:
    mask = np.zeros(column.shape, np.bool_)
    if np.count_nonzero(is_missing):
        mask[is_missing] = True
        if column.dtype.kind in _HIDDEN_VALUES:
            column[is_missing] = _HIDDEN_VALUES[column.dtype.kind]
    return np.ma.MaskedArray(column, mask)


# Columns to rows.


def rows_of(column: GivenColumn) -> Iterable[Any]:
    """Each row's value, with None for a missing one."""
    values: Values
    if is_masked(column):
        values = column.data
    elif type(column) is np.ndarray and column.ndim > 1:
        values = column
    else:
        return column
    is_missing = missing_rows(column)
    if is_missing is None:
        return values
    return [None if gone else row for row, gone in zip(values, is_missing.tolist(), strict=True)]


def examples_of(batch: GivenBatch, count: int) -> Iterator[dict[str, Any]]:
    """The `count` rows of a batch, as dicts."""
    return dicts_of(list(batch), [rows_of(column) for column in batch.values()], count)


def dicts_of(
    names: list[Any], columns: list[Iterable[Any]], count: int
) -> Iterator[dict[Any, Any]]:
    """One dict for each place along the columns."""
    rows = zip(*columns, strict=True) if columns else repeat((), count)
    return map(dict, map(zip, repeat(names), rows))


# Cutting and joining.


def split(column: Column, start: int, size: int, count: int) -> Iterable[Column]:
    """`count` pieces of `size` rows each, from row `start`."""
    if not count:
        return ()
    if type(column) is np.ndarray:
        return column[start : start + count * size].reshape(count, size, *column.shape[1:])
    if isinstance(column, Ragged) and column._width is not None:
        width = column._width
        values = split(column.values, start * width, size * width, count)
        return map(Ragged._even, values, repeat(size), repeat(width))
    if isinstance(column, Ragged) and column._sparse:
        parts = [gap_like(column, size)] * count
        for part in set(((column._sparse[0] - start) // size).tolist()):
            if 0 <= part < count:
                parts[part] = column[start + part * size : start + (part + 1) * size]
        return parts
    return (column[at : at + size] for at in range(start, start + count * size, size))


def join(columns: Sequence[Column]) -> Column:
    """The columns' rows in turn. The dtype comes from the columns that are not empty."""
    ragged = [column for column in columns if isinstance(column, Ragged)]
    if len(ragged) == len(columns):
        return _join_ragged(ragged)
    arrays = [_as_objects(c) if isinstance(c, Ragged) else c for c in columns]
    filled = [array for array in arrays if len(array)] or arrays[:1]
    if not any(map(is_masked, arrays)):
        return np.concatenate(filled)
    # np.ma.concatenate would shrink a mask with no flag set to a scalar.
    mask = np.concatenate([np.ma.getmaskarray(array) for array in filled])
    return np.ma.MaskedArray(np.concatenate([np.ma.getdata(array) for array in filled]), mask)


def _join_ragged(columns: Sequence[Ragged]) -> Ragged:
    first = columns[0]
    values = join([column.values for column in columns])
    if first._width is not None and all(column._width == first._width for column in columns):
        return Ragged._even(values, sum(map(len, columns)), first._width)
    offsets = offsets_from_lengths(np.concatenate([column.lengths for column in columns]))
    return Ragged._of(values, offsets, np.concatenate([column.valid for column in columns]))


def _as_objects(rows: Ragged) -> Values:
    """The rows as an object array of arrays.

    A field such as `Array("uint8", "shape")` gives a `Ragged` where `shape` holds one size, and an
    object array where it holds several. If the two meet, the object array can hold both.
    """
    return object_array(list(rows))


def gap_like(column: Ragged, count: int) -> Ragged:
    """`count` missing rows that can be joined to `column`."""
    return Ragged._scattered(column.values[:0], count, np.zeros(0, np.int64), np.zeros(1, np.int64))


def join_pieces(pieces: Sequence[tuple[dict[Any, Column], int]]) -> dict[Any, Column]:
    """Join (columns, row count) pieces. Without a schema, a piece may lack a column."""
    first = pieces[0][0]
    if len(pieces) == 1:
        return first
    if all(columns.keys() == first.keys() for columns, _ in pieces):
        return {label: join([columns[label] for columns, _ in pieces]) for label in first}
    table = GrowingTable()
    for columns, count in pieces:
        table.add(columns, count)
    return table.finish()


def copy_of(column: Column) -> Column:
    """A copy that shares no array with the column, however deep."""
    if isinstance(column, Ragged):
        return Ragged._of(copy_of(column.values), column.offsets.copy(), column.valid.copy())
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype != object or set(map(type, column.flat)) <= {bytes, str, type(None)}:
        return column.copy()
    return object_array([copy_of(item) for item in column.flat]).reshape(column.shape)


def bytes_in(column: GivenColumn) -> int:
    """About how much memory the numbers in a column take, those of arrays within it included."""
    if isinstance(column, Ragged):
        return bytes_in(column.values)
    if not isinstance(column, np.ndarray) or column.dtype.kind != "O":
        return getattr(column, "nbytes", 0)
    is_nested = any(isinstance(item, np.ndarray) for item in column.flat[:16])
    return int(column.nbytes) + (sum(map(bytes_in, column.flat)) if is_nested else 0)


def objects_in(column: Column) -> int:
    """How many Python objects, such as strings, a column holds."""
    if isinstance(column, Ragged):
        return objects_in(column.values)
    return column.size if isinstance(column, np.ndarray) and column.dtype == object else 0


def integer_bytes_in(column: Column) -> int:
    """The size of a column's int64 values."""
    if isinstance(column, Ragged):
        return integer_bytes_in(column.values)
    return column.nbytes if isinstance(column, np.ndarray) and column.dtype == np.int64 else 0


# glibc gives an array of this size its own pages. A smaller one grows in the heap, where each
# place that it moves out of stays resident. So an array that grows quickly skips those sizes.
_OWN_PAGES_BYTES = 1 << 25


class _GrowingArray:
    """An array that grows at its end, by `realloc`, which moves pages instead of copying them."""

    def __init__(self, expected_rows: int) -> None:
        self._expected_rows = expected_rows
        self._array: Values | None = None
        self.rows = 0

    def add(self, piece: Values) -> None:
        end = self.rows + len(piece)
        if self._array is None or (not self.rows and len(piece)):
            self._array = np.empty((max(end, self._expected_rows), *piece.shape[1:]), piece.dtype)
        elif end > len(self._array) and self._array.nbytes < _OWN_PAGES_BYTES <= 8 * piece.nbytes:
            filled, rows = self._array[: self.rows], _OWN_PAGES_BYTES // piece[:1].nbytes + 1
            self._array = np.empty((max(end, rows), *filled.shape[1:]), filled.dtype)
            self._array[: self.rows] = filled
        elif end > len(self._array):
            self._resize(self._array, max(end, self.rows + self.rows // 8))
        if len(piece):
            self._array[self.rows : end] = piece
        self.rows = end

    def finish(self) -> Values:
        assert self._array is not None
        self._resize(self._array, self.rows)
        return self._array

    @staticmethod
    def _resize(array: Values, rows: int) -> None:
        array.resize((rows, *array.shape[1:]), refcheck=False)  # no view of it exists yet


class GrowingColumn:
    """Collects the pieces of one column. `expected_rows` saves growing, where it is known."""

    def __init__(self, expected_rows: int = 0) -> None:
        self.rows = 0
        self._expected_rows = expected_rows
        self._data = _GrowingArray(expected_rows)
        self._mask: _GrowingArray | None = None
        self._ragged: _GrowingRagged | None = None

    def add(self, piece: Column) -> None:
        if isinstance(piece, Ragged) and not self._data.rows:
            self._ragged = self._ragged or _GrowingRagged(self._expected_rows)
            self._ragged.add(piece)
        elif is_masked(piece):
            self._mask = self._mask or _GrowingArray(self._expected_rows)
            self._data.add(piece.data)
            self._mask.add(np.ma.getmaskarray(piece))
        else:
            if self._ragged:
                self._data.add(_as_objects(self._ragged.finish()))
                self._ragged = None
            self._data.add(_as_objects(piece) if isinstance(piece, Ragged) else piece)
        self.rows += len(piece)

    def add_missing(self, count: int) -> None:
        """Add missing rows to a column that is a `Ragged`."""
        if count:
            self._ragged = self._ragged or _GrowingRagged(self._expected_rows)
            self._ragged.add_missing(count)
            self.rows += count

    def finish(self) -> Any:
        if self._ragged:
            return self._ragged.finish()
        data = self._data.finish()
        return np.ma.MaskedArray(data, self._mask.finish()) if self._mask else data


class _GrowingRagged:
    """Collects the pieces of a `Ragged`. A missing row takes no memory."""

    def __init__(self, expected_rows: int) -> None:
        self._rows = 0
        self._expected_rows = expected_rows
        self._values: GrowingColumn | None = None
        self._width: int | None = None  # while the rows are all present and this long
        self._lengths = _GrowingArray(0)  # of the present rows, once there is no `_width`
        self._present: _GrowingArray | None = None  # their numbers, once a row is missing

    def add(self, piece: Ragged) -> None:
        if self._values is None:
            # Reserve room only for one value in each row. If the first rows are wide, later ones
            # may be empty, and the reserve could be far more than the whole column needs.
            is_one_each = piece._width == 1 and not self._rows
            self._values = GrowingColumn(self._expected_rows if is_one_each else 0)
        self._values.add(piece.values)
        if not self._rows:
            self._width = piece._width
        if len(piece) and (self._width is None or piece._width != self._width):
            self._start_lists(has_missing=not piece._is_complete())
            if self._present:
                present, offsets = piece._present()
                self._present.add(present + self._rows)
                self._lengths.add(offsets[1:] - offsets[:-1])
            else:
                self._lengths.add(piece.lengths)
        self._rows += len(piece)

    def add_missing(self, count: int) -> None:
        self._start_lists(has_missing=True)
        self._rows += count

    def _start_lists(self, has_missing: bool) -> None:
        """List the lengths, and if need be the numbers, of the rows so far."""
        if self._width is not None:
            self._lengths.add(np.broadcast_to(np.int64(self._width), self._rows))
            self._width = None
        if has_missing and not self._present:
            self._present = _GrowingArray(0)
            self._present.add(np.arange(self._rows, dtype=np.int64))

    def finish(self) -> Ragged:
        assert self._values is not None
        values = self._values.finish()
        if self._width is not None or not self._rows:
            return Ragged._even(values, self._rows, self._width or 0)
        offsets = offsets_from_lengths(self._lengths.finish())
        if not self._present:
            return Ragged._of(values, offsets)
        present = self._present.finish()
        rows = Ragged._scattered(values, self._rows, present, offsets)
        if _is_sparse(len(present), self._rows):
            return rows
        return Ragged._of(values, rows.offsets, rows.valid)


class GrowingTable:
    """Collects pieces of several columns. A piece may lack a column that is a `Ragged`.

    Each piece is copied as it comes, so the pieces and their sum are never held at once.
    """

    def __init__(self, expected_rows: int = 0) -> None:
        self.rows = 0
        self._expected_rows = expected_rows
        self._columns: dict[Any, GrowingColumn] = {}

    def add(self, columns: Mapping[Any, Column], count: int) -> None:
        for label, piece in columns.items():
            if label not in self._columns:
                self._columns[label] = GrowingColumn(self._expected_rows)
            column = self._columns[label]
            column.add_missing(self.rows - column.rows)
            column.add(piece)
        self.rows += count

    def finish(self) -> dict[Any, Column]:
        for column in self._columns.values():
            column.add_missing(self.rows - column.rows)
        return {label: column.finish() for label, column in self._columns.items()}
