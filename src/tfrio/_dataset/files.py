"""The root of every plan: stretches of files, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfrio._dataset.plan import Effort, Plan, Run, dropping
from tfrio._records.data_file import DataFile, Mark
from tfrio._records.fetch import Request, fetch
from tfrio._records.framer import Loss
from tfrio._records.index import Locator
from tfrio._threads import ahead
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints, offsets_from_lengths
from tfrio.errors import CorruptError


class FileRange(NamedTuple):
    """A file's records from `start` up to `stop`, or to its end. `number` is the file's."""

    data: DataFile
    number: int
    start: Mark = Mark(0, 0)
    stop: Mark | None = None

    @property
    def size(self) -> int:
        """Its stored bytes, or 0 if that is unknown."""
        return (
            self.stop.offset if self.stop else self.data.file.info.size or 0
        ) - self.start.offset


class Files(Plan):
    def __init__(self, pieces: Sequence[FileRange]) -> None:
        self.pieces = list(pieces)
        self._locators: dict[int, Locator] = {}
        self._counts: dict[int, int] = {}  # by place in `pieces`
        self._firsts: Ints | None = None  # the position of each piece's first record, then the end

    def data_files(self) -> dict[int, DataFile]:
        return {piece.number: piece.data for piece in self.pieces}

    def describe(self) -> list[Any]:
        return [[piece.start.offset, piece.stop and piece.stop.offset] for piece in self.pieces]

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return change(self)

    def why_not_indexable(self) -> str | None:
        return self._obstacle

    @cached_property
    def _obstacle(self) -> str | None:
        for data in self.data_files().values():
            if not data.can_seek:
                return f"{data.path} " + ("is compressed" if data.file.can_seek else "cannot seek")
        return None

    def locator(self, piece: FileRange, may_scan: bool = True) -> Locator | None:
        if piece.number not in self._locators:
            piece.data.refresh(may_differ=True)
            locator = Locator.from_index(piece.data)
            if locator is None and not may_scan:
                return None
            self._locators[piece.number] = Locator(piece.data) if locator is None else locator
        return self._locators[piece.number]

    def length(self, effort: Effort) -> int | None:
        if self._firsts is None:
            counts = []
            for place in range(len(self.pieces)):
                if (count := self.count_of(place, effort)) is None:
                    return None
                counts.append(count)
            self._firsts = offsets_from_lengths(counts)
        return int(self._firsts[-1])

    def count_of(self, place: int, effort: Effort) -> int | None:
        """The number of records in one piece."""
        if (
            place not in self._counts
            and (count := self._count(self.pieces[place], effort)) is not None
        ):
            self._counts[place] = count
        return self._counts.get(place)

    def _count(self, piece: FileRange, effort: Effort) -> int | None:
        data = piece.data
        if piece.stop and not data.options.skips:
            return piece.stop.record - piece.start.record
        if data.listed:
            return data.listed.records - piece.start.record
        if effort is Effort.KNOWN or (effort is Effort.CHEAP and data.options.skips):
            return None
        if data.can_seek:
            locator = self.locator(
                piece, may_scan=effort is Effort.ANY or data.file.source.is_local
            )
            if locator is not None:
                stop = locator.first_at(piece.stop) if piece.stop else len(locator)
                return stop - locator.first_at(piece.start)
        if effort is Effort.ANY:
            return sum(len(item) for item in data.blocks() if isinstance(item, Block))
        return None

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        first = 0
        while start and first < len(self.pieces):
            count = self.count_of(first, Effort.KNOWN)
            if count is None or count > start:
                break
            first, start = first + 1, start - count
        pieces = self.pieces[first:]
        if start and pieces and (listed := pieces[0].data.listed) and pieces[0].data.can_seek:
            record = pieces[0].start.record + start
            mark = max([pieces[0].start, *(Mark(*m) for m in listed.marks if m[0] <= record)])
            pieces[0], start = pieces[0]._replace(start=mark), record - mark.record
        return dropping(read_pieces(pieces, run), start)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        self.full_length()
        assert self._firsts is not None
        if run.losses.skips:
            self._report_remembered_losses(run)
        wanted, order = np.unique(positions, return_inverse=True)
        cuts = np.searchsorted(wanted, self._firsts)
        requests = [
            self._request(
                run, self.pieces[place], wanted[cuts[place] : cuts[place + 1]] - self._firsts[place]
            )
            for place in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        if (
            most_bytes
            and len(wanted) > 1
            and sum(int(r.sizes.sum()) for r in requests) > most_bytes
        ):
            return None
        return fetch(requests)[order]

    def _request(self, run: Run, piece: FileRange, records: Ints) -> Request:
        locator = self.locator(piece)
        assert locator is not None
        piece.data.refresh(may_differ=False)
        if not piece.data.entry and locator.info != piece.data.file.info:
            raise CorruptError(
                "the file has changed since it was opened: open it again", path=piece.data.path
            )
        records = records + locator.first_at(piece.start)
        return Request(piece.data, piece.number, records, *locator.spans(records))

    def _report_remembered_losses(self, run: Run) -> None:
        """Random access passes over damage without meeting it, so each pass is told of it here."""
        for number in sorted(self._locators.keys() - run.reported):
            run.reported.add(number)
            for loss in self._locators[number].losses:
                run.losses.report(loss)


def read_pieces(pieces: Sequence[FileRange], run: Run) -> Iterator[Block]:
    """The pieces' blocks. Reading, inflating and checksumming run on a thread, one block ahead."""

    def read() -> Any:
        for data, number, start, stop in pieces:
            data.refresh(may_differ=stop is None and not start.offset)
            yield from data.blocks(start, stop and stop.offset, number=number, pace=run.pace)

    is_threaded = run.threads > 1 and all(p.data.file.source.allows_threads for p in pieces)
    for item in ahead(read()) if is_threaded else read():
        if isinstance(item, Loss):
            run.losses.report(item)
        else:
            yield item
