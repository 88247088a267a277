"""Columns that grow piece by piece, without ever holding the pieces and their sum at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._example.columns import Column, is_masked
from tfrio._wire.ranges import Values, offsets_from_lengths
from tfrio.ragged import Ragged


class _GrowingArray:
    """Grows by `realloc`, which moves pages instead of copying them."""

    def __init__(self, expected_rows: int) -> None:
        self._expected_rows = expected_rows
        self._array: Values | None = None
        self.rows = 0

    def add(self, piece: Values) -> None:
        end = self.rows + len(piece)
        if self._array is None or (not self.rows and len(piece)):
            self._array = np.empty((max(end, self._expected_rows), *piece.shape[1:]), piece.dtype)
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
        self._data = _GrowingArray(expected_rows)  # the rows, or a Ragged's lengths
        self._flags = _GrowingArray(expected_rows)  # a mask, or a Ragged's valid
        self._values: GrowingColumn | None = None
        self._width: int | None = None  # while a Ragged's rows are all present and this long
        self._is_masked = False

    def add(self, piece: Column) -> None:
        if isinstance(piece, Ragged):
            self._add_ragged(piece)
        elif is_masked(piece):
            self._is_masked = True
            self._data.add(piece.data)
            self._flags.add(np.ma.getmaskarray(piece))
        else:
            self._data.add(piece)
        self.rows += len(piece)

    def _add_ragged(self, piece: Ragged) -> None:
        if self._values is None:
            # Only one value to a row is safe to expect: wide first rows may be followed by none.
            self._values = GrowingColumn(self._expected_rows if piece._width == 1 else 0)
        self._values.add(piece.values)
        if not self.rows:
            self._width = piece._width
        elif not len(piece):
            return
        elif self._width is not None and piece._width != self._width:
            self._data.add(np.broadcast_to(np.int64(self._width), self.rows))
            self._flags.add(np.broadcast_to(True, self.rows))
            self._width = None
        if self._width is None:
            self._data.add(piece.lengths)
            self._flags.add(piece.valid)

    def finish(self) -> Any:
        if self._values is None:
            data = self._data.finish()
            return np.ma.MaskedArray(data, self._flags.finish()) if self._is_masked else data
        if self._width is not None:
            return Ragged._even(self._values.finish(), self.rows, self._width)
        offsets = offsets_from_lengths(self._data.finish())
        return Ragged._of(self._values.finish(), offsets, self._flags.finish())
