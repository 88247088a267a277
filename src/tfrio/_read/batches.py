"""Cutting decoded pieces into batches or examples, or collecting them all into one batch.

A column of long strings may come as `Spans`. Its `bytes` are made here, shortly before they are
used. A whole block of them would leave the cache, and need fresh memory from the system each time.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np

from tfrio._columns import Batch, Column, GrowingTable, dicts_of, join_pieces, split
from tfrio._example.decode.decoder import DecodedColumns, Decoder
from tfrio._read.loop import DecodedBlock
from tfrio._wire.block import regrouped
from tfrio._wire.ranges import Ints, Spans

# A place in a pass: the position of the next record, and the file number and offset of the last.
Cursor: TypeAlias = tuple[int, int, int]


def cursors_after(positions: Ints, origins: Ints) -> Iterator[Cursor]:
    """Return the place that follows each of these records."""
    return zip((positions + 1).tolist(), origins[0].tolist(), origins[2].tolist(), strict=True)


@dataclass(slots=True)
class _Rows:
    """Decoded columns, with each row's position in the plan and its origin in the files."""

    columns: DecodedColumns
    positions: Ints
    origins: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> _Rows:
        columns = {label: column[rows] for label, column in self.columns.items()}
        return _Rows(columns, self.positions[rows], self.origins[:, rows])

    def cursors(self, size: int) -> Iterator[Cursor]:
        """Return the place that follows each batch of `size` rows."""
        lasts = slice(size - 1, None, size)
        return cursors_after(self.positions[lasts], self.origins[:, lasts])

    @staticmethod
    def join(parts: Sequence[_Rows]) -> _Rows:
        return _Rows(
            join_pieces([(_with_strings(part.columns), len(part)) for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.origins for part in parts], axis=1),
        )


def cut_batches(
    pieces: Iterable[DecodedBlock], decoder: Decoder, size: int, drop_remainder: bool
) -> Generator[tuple[Batch, Cursor], None, None]:
    """Yield each batch, and the place after its last record."""
    parts = (_Rows(piece.columns, piece.positions, piece.block.origins) for piece in pieces)
    for part in regrouped(parts, size, _Rows.join):
        count = len(part) // size
        if count:
            columns = [_split(column, size, count) for column in part.columns.values()]
            batches = map(decoder.batch, dicts_of(list(part.columns), columns, count), repeat(size))
            yield from zip(batches, part.cursors(size), strict=True)
        elif not drop_remainder:
            batch = decoder.batch(_with_strings(part.columns), len(part))
            yield batch, next(part.cursors(len(part)))


def cut_examples(piece: DecodedBlock, decoder: Decoder) -> Iterator[dict[str, Any]]:
    """Return the rows of one piece, as dicts."""
    columns = {
        label: chain.from_iterable(column.object_groups()) if isinstance(column, Spans) else column
        for label, column in piece.columns.items()
    }
    return decoder.examples(columns, len(piece.positions))


def _split(column: Column | Spans, size: int, count: int) -> Iterable[Column]:
    """Return the first `count` batches of one column."""
    if not isinstance(column, Spans):
        return split(column, 0, size, count)
    groups = column[: count * size].object_groups(size)
    return chain.from_iterable(group.reshape(-1, size) for group in groups)


def _with_strings(columns: DecodedColumns) -> DecodedColumns:
    return {
        label: column.objects() if isinstance(column, Spans) else column
        for label, column in columns.items()
    }


def collect(pieces: Iterable[DecodedBlock], expected_rows: int) -> DecodedColumns | None:
    """Return the rows of all the pieces in one set of columns, or None if there are no rows."""
    table = GrowingTable(expected_rows)
    for piece in pieces:
        table.add(piece.columns, len(piece.positions))
    return table.finish() if table.rows else None
