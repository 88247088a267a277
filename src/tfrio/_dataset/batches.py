"""Decoded pieces to batches of one size, or to one batch of everything.

The resume state: a position, and digests of the data and the view that it is a position in.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from tfrio._columns import Batch, GrowingColumn, dicts_of, gap_like, join_pieces, split
from tfrio._dataset.decoding import DecodedBlock
from tfrio._dataset.plan import ENDLESS, Plan
from tfrio._example.decode.decoder import DecodedColumns, Decoder
from tfrio._limits import parse_json
from tfrio._records.data_file import DataFile
from tfrio._records.manifest import SAMPLE_BYTES, Fingerprint
from tfrio._row_errors import UsageError
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, FormatError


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


class _Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self: ...


Part = TypeVar("Part", bound=_Sliceable)


def regrouped(
    parts: Iterable[Part], size: int, join: Callable[[Sequence[Part]], Part]
) -> Iterator[Part]:
    """The same rows, in parts that each hold a whole number of batches of `size` rows.

    Only the last part may be shorter than `size`. With `size` 4, parts of 10, 1 and 7 rows become
    parts of 8, 4, 4 and 2. Only the batches that span two parts are copied. If reading fails, the
    rows before the failure come first.
    """
    held: list[Part] = []  # the start of a batch
    held_rows = 0
    try:
        for part in parts:
            start = min(-held_rows % size, len(part))
            stop = len(part) - (len(part) - start) % size
            if start and held_rows + start == size:
                yield join([*held, part[:start]])
                held, held_rows = [], 0
            elif start:
                # Joined alone, a few rows no longer keep a large buffer alive.
                held, held_rows = [*held, join([part[:start]])], held_rows + start
            if stop > start:
                yield part if stop - start == len(part) else part[start:stop]
            if stop < len(part):
                held, held_rows = [part[stop:]], len(part) - stop
    except Error:
        if held:
            yield join(held)
        raise
    if held:
        yield join(held)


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


VERSION = 1


class Resumption:
    """Makes and checks the states of one view. Paths play no part, so the data may be moved."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _digests(self) -> dict[str, str]:
        files = [_identity(data) for data in self._plan.data_files().values()]
        return {"data": _digest(files), "view": _digest(self._plan.describe())}

    def state_at(self, position: int) -> dict[str, Any]:
        return {"version": VERSION, "position": position, **self._digests}

    def position_of(self, state: Mapping[str, Any] | str) -> int:
        found = parse_json(state) if isinstance(state, str) else state
        position = found.get("position") if isinstance(found, Mapping) else None
        if type(position) is not int or not 0 <= position < ENDLESS:
            raise FormatError("the state is not one that an iterator's state() gave")
        if found.get("version") != VERSION:
            raise FormatError(f"the state's version is {found.get('version')!r:.20}, not {VERSION}")
        if found.get("data") != self._digests["data"]:
            raise UsageError("the state was saved from other data")
        if found.get("view") != self._digests["view"]:
            raise UsageError(
                "the state was saved from another view: a seed, epoch, shard or count differs"
            )
        return position


def _identity(data: DataFile) -> list[Any]:
    if data.entry:
        return [data.entry.fingerprint.size, data.entry.fingerprint.tail, data.entry.tally.digest]
    if data.file.info.kind == "stream":
        return [data.file.head(SAMPLE_BYTES).hex()]
    return list(Fingerprint.of(data.file))


def _digest(document: Any) -> str:
    from hashlib import sha256

    return sha256(json.dumps(document).encode()).hexdigest()[:16]
