"""Decoded pieces to batches of one size, or to one batch of everything."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import repeat
from typing import Any

from tfrio._dataset.decoding import DecodedBlock
from tfrio._example.columns import Batch, dicts_of, gap_like, join_pieces, split
from tfrio._example.decoder import DecodedColumns, Decoder
from tfrio._example.growing import GrowingColumn
from tfrio.errors import Error


class Batches(Iterator[Batch]):
    """The iterator that `Dataset.batches` returns."""

    def __init__(
        self,
        batches: Generator[tuple[Batch, int], None, None],
        position: int,
        state_at: Callable[[int], dict[str, Any]],
    ) -> None:
        self._batches = batches
        self._position = position
        self._state_at = state_at

    def __next__(self) -> Batch:
        batch, self._position = next(self._batches)
        return batch

    def state(self) -> dict[str, Any]:
        """Where the iterator is, as a small dict of JSON values, for `batches(size, state=...)`."""
        return self._state_at(self._position)

    def close(self) -> None:
        """Let go of the open file and the threads now, instead of when this is collected."""
        self._batches.close()


def cut_batches(
    pieces: Iterable[DecodedBlock], decoder: Decoder, size: int, drop_remainder: bool
) -> Generator[tuple[Batch, int], None, None]:
    """Each batch, and the position after its last record."""
    held: list[tuple[DecodedColumns, int]] = []
    held_rows = position = 0

    def release() -> tuple[Batch, int]:
        nonlocal held, held_rows
        batch, held, held_rows = decoder.batch(join_pieces(held), held_rows), [], 0
        return batch, position

    def hold(piece: DecodedBlock, start: int, stop: int) -> None:
        nonlocal held_rows, position
        if stop > start:
            held.append(
                ({label: c[start:stop] for label, c in piece.columns.items()}, stop - start)
            )
            held_rows, position = held_rows + stop - start, int(piece.positions[stop - 1]) + 1

    try:
        for piece in pieces:
            rows = len(piece.positions)
            start = min(-held_rows % size, rows)
            hold(piece, 0, start)
            if held_rows == size:
                yield release()
            whole = (rows - start) // size
            parts = [split(column, start, size, whole) for column in piece.columns.values()]
            batches = map(decoder.batch, dicts_of(list(piece.columns), parts, whole), repeat(size))
            yield from zip(
                batches, (piece.positions[start + size - 1 :: size] + 1).tolist(), strict=True
            )
            hold(piece, start + whole * size, rows)
    except Error:
        if held and not drop_remainder:  # the good records before damage still come
            yield release()
        raise
    if held and not drop_remainder:
        yield release()


def collect(pieces: Iterable[DecodedBlock], expected_rows: int) -> DecodedColumns | None:
    """Every piece's rows in one set of columns. None if there are no rows."""
    growing: dict[Any, GrowingColumn] = {}
    models: DecodedColumns = {}
    rows = 0
    for piece in pieces:
        for label, column in piece.columns.items():
            if label not in growing:
                growing[label], models[label] = GrowingColumn(expected_rows), column[:0]
            if gap := rows - growing[label].rows:
                growing[label].add(gap_like(column, gap))
            growing[label].add(column)
        rows += len(piece.positions)
    for label, column in growing.items():
        if column.rows < rows:
            column.add(gap_like(models[label], rows - column.rows))
    return {label: column.finish() for label, column in growing.items()} if rows else None
