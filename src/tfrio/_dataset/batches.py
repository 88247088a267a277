"""Cutting decoded blocks into batches of one size, and resuming from any batch.

A resume state is the position of the next record, with hashes of the data and of the view:

    {"version": 1, "position": 640, "data": "5d3f0c1e9a7b2c44", "view": "0be17a52c6d98f03"}
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from tfrio._columns import Batch, GrowingTable, dicts_of, join_pieces, split
from tfrio._dataset.decoding import DecodedBlock
from tfrio._dataset.plan import ENDLESS, Plan, digest
from tfrio._example.decode.decoder import DecodedColumns, Decoder
from tfrio._limits import parse_json
from tfrio._row_errors import UsageError
from tfrio._wire.block import regrouped
from tfrio._wire.ranges import Ints
from tfrio.errors import FormatError

STATE_VERSION = 1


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
        """Close the open file and stop the threads now, without waiting for garbage collection."""
        self._batches.close()


@dataclass(slots=True)
class _Rows:
    """Decoded columns, and the position of each row in the plan."""

    columns: DecodedColumns
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> _Rows:
        return _Rows({label: c[rows] for label, c in self.columns.items()}, self.positions[rows])

    @staticmethod
    def join(parts: Sequence[_Rows]) -> _Rows:
        columns = join_pieces([(part.columns, len(part)) for part in parts])
        return _Rows(columns, np.concatenate([part.positions for part in parts]))


def cut_batches(
    pieces: Iterable[DecodedBlock], decoder: Decoder, size: int, drop_remainder: bool
) -> Generator[tuple[Batch, int], None, None]:
    """Each batch, and the position after its last record."""
    parts = (_Rows(piece.columns, piece.positions) for piece in pieces)
    for part in regrouped(parts, size, _Rows.join):
        if count := len(part) // size:
            columns = [split(column, 0, size, count) for column in part.columns.values()]
            batches = map(decoder.batch, dicts_of(list(part.columns), columns, count), repeat(size))
            yield from zip(batches, (part.positions[size - 1 :: size] + 1).tolist(), strict=True)
        elif not drop_remainder:
            yield decoder.batch(part.columns, len(part)), int(part.positions[-1]) + 1


def collect(pieces: Iterable[DecodedBlock], expected_rows: int) -> DecodedColumns | None:
    """The rows of all the pieces, in one set of columns. None if there are no rows."""
    table = GrowingTable(expected_rows)
    for piece in pieces:
        table.add(piece.columns, len(piece.positions))
    return table.finish() if table.rows else None


class Resumption:
    """Makes and checks the resume states of one view. They hold no path, so the data may move."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _digests(self) -> dict[str, str]:
        files = [data.identity() for data in self._plan.data_files().values()]
        return {"data": digest(files), "view": digest(self._plan.describe())}

    def state_at(self, position: int) -> dict[str, Any]:
        return {"version": STATE_VERSION, "position": position, **self._digests}

    def position_of(self, state: Mapping[str, Any] | str) -> int:
        found = parse_json(state) if isinstance(state, str) else state
        position = found.get("position") if isinstance(found, Mapping) else None
        if type(position) is not int or not 0 <= position < ENDLESS:
            raise FormatError("the state is not one that an iterator's state() gave")
        if (version := found.get("version")) != STATE_VERSION:
            raise FormatError(f"the state's version is {version!r:.20}, not {STATE_VERSION}")
        if found.get("data") != self._digests["data"]:
            raise UsageError("the state was saved from other data")
        if found.get("view") != self._digests["view"]:
            raise UsageError(
                "the state was saved from another view: a seed, epoch, shard or count differs"
            )
        return position
