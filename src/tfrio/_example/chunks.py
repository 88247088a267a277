"""Long columns, encoded a block at a time."""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Mapping

import numpy as np

from tfrio._example.columns import Column, bytes_in
from tfrio._example.encoder import Encoder
from tfrio._example.store.arrays import is_numeric
from tfrio._framing.block import Frames

_FIRST_ROWS = 16
# Python's cost is per feature per block, so wide tables get larger blocks (`wide`).
_BYTES_PER_FEATURE = 1 << 15
_MOST_BYTES = 1 << 25


class Chunker:
    """Cuts columns into runs of rows that encode to about a block, going by the last run."""

    def __init__(self, encoder: Encoder, columns: Mapping[str, Column], count: int) -> None:
        self._encoder = encoder
        self._columns = columns
        self._first_record = encoder.count
        for_features = min(len(columns) * _BYTES_PER_FEATURE, _MOST_BYTES)
        self._block_bytes = max(encoder.block_bytes, for_features)
        self._row_bytes = sum(bytes_in(column) for column in columns.values()) / max(count, 1)
        is_measured = all(map(is_numeric, columns.values()))
        self._rows = self._rows_for(4 * self._row_bytes)
        self._rows = self._rows if is_measured else min(self._rows, _FIRST_ROWS)
        if not count:
            encoder.declare_from(columns)

    def _rows_for(self, row_bytes: float) -> int:
        return max(
            int(self._block_bytes / max(row_bytes, self._row_bytes, 16 * len(self._columns), 1)), 1
        )

    def frames(self, start: int, stop: int) -> Iterator[Frames]:
        """Rows `start` to `stop`."""
        while start < stop:
            end = min(start + self._rows, stop)
            chunk = {name: column[start:end] for name, column in self._columns.items()}
            frames = self._encoder.encode(chunk, end - start, self._first_record + start)
            self._rows = min(self._rows_for(len(frames.content) / len(frames)), 64 * self._rows)
            for column in chunk.values():
                _release_pages(column)
            yield frames
            start = end


def _release_pages(column: Column) -> None:
    """Let go of what was read from a memory-mapped array, so that it is never all resident."""
    # A copy-on-write map would lose its changes.
    if (
        not isinstance(column, np.memmap)
        or column.mode == "c"
        or not hasattr(mmap, "MADV_DONTNEED")
    ):
        return
    base: object = column
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap):
        base.madvise(mmap.MADV_DONTNEED)
