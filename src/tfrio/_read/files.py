"""The plans that every chain of views ends in: the records of files, in order."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tfrio._read.plan import Effort, Plan, Run, digest, read_ahead, skip_records
from tfrio._read.views import Range, fetch_by_group
from tfrio._records.data_file import DataFile, Mark, make_copies
from tfrio._records.fetch import Request, fetch, fetch_one
from tfrio._records.framer import Loss
from tfrio._records.index import Locator
from tfrio._threads import default_threads
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints, offsets_from_lengths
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
        is_whole = not self.start.offset and not self.stop
        return repr(self.data.path) if is_whole else repr(self.data.path) + rows


class Root(Plan):
    """A plan that has no parent, and whose files can each be read alone."""

    @abstractmethod
    def each_file(self) -> list[Plan]:
        """One plan for each file, in order."""

    @abstractmethod
    def some_files(self, places: slice) -> Plan:
        """The plan of some of `each_file`."""

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return change(self)


def plan_of(
    files: Sequence[DataFile], ranges: Sequence[tuple[int, int] | None] | None = None
) -> Plan:
    """The plan of whole files, or of each one's range of records. A range of None is all."""
    pieces = [FileRange(data, number) for number, data in enumerate(files)]
    if ranges is None:
        return Files(pieces)
    cuts = zip(Files(pieces).each_file(), ranges, strict=True)
    return CutFiles(tuple(plan if cut is None else Range(plan, *cut) for plan, cut in cuts))


class Files(Root):
    """The records of `pieces`, one piece after another."""

    def __init__(self, pieces: Sequence[FileRange]) -> None:
        self.pieces = list(pieces)
        self._locators: dict[int, Locator] = {}  # by file number
        self._counts: dict[int, int] = {}  # by place in `pieces`
        self._firsts: list[int] = []  # the position of each piece's first record, then the length

    @classmethod
    def under(cls, plan: Plan) -> Files:
        """Return the plan of all the records of the files that another plan reads from."""
        return cls([FileRange(data, number) for number, data in plan.data_files().items()])

    def data_files(self) -> dict[int, DataFile]:
        return {piece.number: piece.data for piece in self.pieces}

    def describe(self) -> list[Any]:
        return [[piece.start.offset, piece.stop and piece.stop.offset] for piece in self.pieces]

    def expression(self) -> str:
        return _list_in_words([piece.expression() for piece in self.pieces])

    def each_file(self) -> list[Plan]:
        return [Files([piece]) for piece in self.pieces]

    def some_files(self, places: slice) -> Plan:
        return Files(self.pieces[places])

    # Counting

    def length(self, effort: Effort) -> int | None:
        if self._firsts and effort is not Effort.LISTED:
            return self._firsts[-1]
        if effort >= Effort.CHEAP:
            uncounted = (p.data for p in self.pieces if not p.data.listed and not p.stop)
            make_copies(uncounted, default_threads())
        counts = []
        for place in range(len(self.pieces)):
            if (count := self._count_of(place, effort)) is None:
                return None
            counts.append(count)
        self._firsts = [0, *accumulate(counts)]
        return self._firsts[-1]

    def length_up_to(self, most: int, effort: Effort) -> int | None:
        """Later files are not counted, so a look at the first records need not scan or copy all."""
        total = 0
        for place in range(len(self.pieces)):
            if total >= most:
                break
            if (count := self._count_of(place, effort)) is None:
                return None
            total += count
        return min(total, most)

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
        if data.can_seek:
            may_scan = effort is Effort.ANY or data.is_local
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
        return skip_records(_read_pieces(pieces, run), start)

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
        places = np.flatnonzero(np.diff(cuts)).tolist()
        make_copies((self.pieces[place].data for place in places), run.threads)
        requests = [self._request(p, wanted[cuts[p] : cuts[p + 1]]) for p in places]
        sizes = np.concatenate([request.sizes for request in requests])
        if most_bytes and len(wanted) > 1 and sizes.sum() > most_bytes:
            return None
        return fetch(requests, order, run.threads, run.spares)

    def _request(self, place: int, positions: Ints) -> Request:
        piece = self.pieces[place]
        locator = self._locator(piece)
        assert locator is not None
        records = positions + (locator.first_at(piece.start) - self._firsts[place])
        return Request(piece.data, piece.number, records, *locator.spans(records))

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        if not self._firsts:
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


@dataclass(frozen=True, eq=False)
class CutFiles(Root):
    """Files of which some are cut at a record's number, as in the TFDS split `train[:10%]+test`.

    Attributes:
        parts: One plan for each file.
    """

    parts: tuple[Plan, ...]

    def data_files(self) -> dict[int, DataFile]:
        return {number: data for part in self.parts for number, data in part.data_files().items()}

    def length(self, effort: Effort) -> int | None:
        lengths = [part.length(effort) for part in self.parts]
        return None if None in lengths else sum(filter(None, lengths))

    @cached_property
    def _firsts(self) -> Ints:
        """The position of each part's first record, and then the length."""
        return offsets_from_lengths([part.full_length() for part in self.parts])

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        for part in self.parts:
            length = part.full_length() if start else None
            if length is None or start < length:
                yield from part.blocks(run, start)
            start = max(start - (length or 0), 0)

    def why_not_indexable(self) -> str | None:
        return next(filter(None, (part.why_not_indexable() for part in self.parts)), None)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        places = np.searchsorted(self._firsts, positions, "right") - 1
        within = positions - self._firsts[places]
        return fetch_by_group(
            places, lambda place, rows: self.parts[place].fetch(run, within[rows], most_bytes)
        )

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        for part in self.parts:
            if position < part.full_length():
                return part.payload_at(position)
            position -= part.full_length()
        return None

    def describe(self) -> list[Any]:
        return ["CutFiles", *([list(part.data_files()), part.describe()] for part in self.parts)]

    def expression(self) -> str:
        return _list_in_words([part.expression() for part in self.parts])

    def each_file(self) -> list[Plan]:
        return list(self.parts)

    def some_files(self, places: slice) -> Plan:
        return CutFiles(self.parts[places])


def _list_in_words(names: list[str]) -> str:
    if len(names) > 3:  # the hash tells apart lists that begin and end alike
        names = [names[0], f"... {len(names) - 2} more (#{digest(names)[:8]})", names[-1]]
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _read_pieces(pieces: Sequence[FileRange], run: Run) -> Iterator[Block]:
    """Yield the pieces' blocks. A thread reads, inflates and checks one block ahead."""

    def read() -> Generator[Block | Loss, None, None]:
        for data, number, start, stop in pieces:
            yield from data.blocks(
                start, stop.offset if stop else None, number=number, pace=run.pace
            )

    return read_ahead(read(), run, [piece.data for piece in pieces])
