"""The plan that every chain of views ends in: the records of files, in order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tfrio._dataset.plan import Effort, Plan, Run, digest, dropping
from tfrio._records.data_file import DataFile, Mark
from tfrio._records.fetch import Request, fetch, fetch_one
from tfrio._records.framer import Loss
from tfrio._records.index import Locator
from tfrio._threads import ahead
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import Error


class FileRange(NamedTuple):
    """A file's records from `start` up to `stop`, or to its end.

    Attributes:
        number: The file's number in `Block.origins`.
    """

    data: DataFile
    number: int
    start: Mark = Mark(0, 0)
    stop: Mark | None = None

    @property
    def size(self) -> int:
        """Its stored bytes, or 0 if that is unknown."""
        end = self.stop.offset if self.stop else self.data.file.info.size or 0
        return end - self.start.offset

    def expression(self) -> str:
        rows = f"[{self.start.record}:{self.stop.record if self.stop else ''}]"
        return repr(self.data.path) + rows * bool(self.start.offset or self.stop)


class Files(Plan):
    """The records of `pieces`, one piece after another."""

    def __init__(self, pieces: Sequence[FileRange]) -> None:
        self.pieces = list(pieces)
        self._locators: dict[int, Locator] = {}  # by file number
        self._counts: dict[int, int] = {}  # by place in `pieces`
        self._firsts: list[int] = []  # the position of each piece's first record, then the length

    def data_files(self) -> dict[int, DataFile]:
        return {piece.number: piece.data for piece in self.pieces}

    def describe(self) -> list[Any]:
        return [[piece.start.offset, piece.stop and piece.stop.offset] for piece in self.pieces]

    def expression(self) -> str:
        names = [piece.expression() for piece in self.pieces]
        if len(names) > 3:  # the hash tells apart lists that begin and end alike
            names[1:-1] = [f"... {len(names) - 2} more (#{digest(names)[:8]})"]
        return names[0] if len(names) == 1 else f"[{', '.join(names)}]"

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return change(self)

    # Counting

    def length(self, effort: Effort) -> int | None:
        if self._firsts and effort is not Effort.LISTED:
            return self._firsts[-1]
        counts = []
        for place in range(len(self.pieces)):
            if (count := self._count_of(place, effort)) is None:
                return None
            counts.append(count)
        self._firsts = [0, *accumulate(counts)]
        return self._firsts[-1]

    def _count_of(self, place: int, effort: Effort) -> int | None:
        """The number of records in one piece."""
        if place not in self._counts or effort is Effort.LISTED:
            if (count := self._count(self.pieces[place], effort)) is None:
                return None
            self._counts[place] = count
        return self._counts[place]

    def _count(self, piece: FileRange, effort: Effort) -> int | None:
        data = piece.data
        if piece.stop and not data.options.skips:
            return piece.stop.record - piece.start.record
        if data.listed:
            return data.listed.records - piece.start.record
        if effort <= Effort.KNOWN or (effort is Effort.CHEAP and data.options.skips):
            return None
        if effort is Effort.CHEAP and data.is_cached:  # that could mean copying every file
            return None
        if data.can_seek:
            may_scan = effort is Effort.ANY or data.file.source.is_local
            if (locator := self._locator(piece, may_scan)) is not None:
                stop = locator.first_at(piece.stop) if piece.stop else len(locator)
                return stop - locator.first_at(piece.start)
        if effort is Effort.ANY:
            return sum(len(item) for item in data.blocks() if isinstance(item, Block))
        return None

    # Streaming

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        """Counts and marks that are already known save reading the records before `start`."""
        first = 0
        while start and first < len(self.pieces):
            count = self._count_of(first, Effort.KNOWN)
            if count is None or count > start:
                break
            first, start = first + 1, start - count
        pieces = self.pieces[first:]
        if start and pieces and (listed := pieces[0].data.listed) and pieces[0].data.can_seek:
            record = pieces[0].start.record + start
            mark = max([pieces[0].start, *(Mark(*m) for m in listed.marks if m[0] <= record)])
            pieces[0], start = pieces[0]._replace(start=mark), record - mark.record
        return dropping(read_pieces(pieces, run), start)

    # Random access

    def why_not_indexable(self) -> str | None:
        return self._obstacle

    @cached_property
    def _obstacle(self) -> str | None:
        for data in self.data_files().values():
            if not data.can_seek:
                return f"{data.path} " + ("is compressed" if data.file.can_seek else "cannot seek")
        return None

    def _locator(self, piece: FileRange, may_scan: bool = True) -> Locator | None:
        if piece.number not in self._locators:
            locator = Locator.from_index(piece.data)
            if locator is None and not may_scan:
                return None
            self._locators[piece.number] = Locator(piece.data) if locator is None else locator
        return self._locators[piece.number]

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        self.full_length()
        if run.losses.skips:
            for number in sorted(self._locators):
                run.losses.report_once(self._locators[number].losses)
        wanted, order = np.unique(positions, return_inverse=True)
        cuts = np.searchsorted(wanted, np.array(self._firsts, np.int64))
        requests = [
            self._request(place, wanted[cuts[place] : cuts[place + 1]])
            for place in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        sizes = np.concatenate([request.sizes for request in requests])
        if most_bytes and len(wanted) > 1 and sizes.sum() > most_bytes:
            return None
        return fetch(requests)[order]

    def _request(self, place: int, positions: Ints) -> Request:
        piece = self.pieces[place]
        locator = self._locator(piece)
        assert locator is not None
        records = positions + (locator.first_at(piece.start) - self._firsts[place])
        return Request(piece.data, piece.number, records, *locator.spans(records))

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        self.full_length()
        place = bisect_right(self._firsts, position) - 1
        piece = self.pieces[place]
        if piece.data.options.skips and self._has_losses:
            return None
        try:
            locator = self._locator(piece)
            assert locator is not None
            span = locator.span(position - self._firsts[place] + piece.start.record)
            return fetch_one(piece.data, *span)
        except Error:
            return None

    @cached_property
    def _has_losses(self) -> bool:
        """Whether counting the records skipped any damage."""
        return any(locator.losses for locator in self._locators.values())


def read_pieces(pieces: Sequence[FileRange], run: Run) -> Iterator[Block]:
    """The pieces' blocks. A thread reads, inflates and checks one block ahead of the caller."""

    def read() -> Generator[Block | Loss, None, None]:
        for data, number, start, stop in pieces:
            yield from data.blocks(
                start, stop.offset if stop else None, number=number, pace=run.pace
            )

    is_threaded = run.threads > 1 and all(p.data.file.source.allows_threads for p in pieces)
    for item in ahead(read()) if is_threaded else read():
        if isinstance(item, Loss):
            run.losses.report(item)
        else:
            yield item
