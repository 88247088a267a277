"""The views that are arithmetic on positions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfrio._dataset.permutation import key_of, permute
from tfrio._dataset.plan import ENDLESS, Effort, Plan, Run, dropping
from tfrio._records.data_file import DataFile
from tfrio._row_errors import UsageError
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import Error

_FIRST_FETCH = 256


@dataclass(frozen=True, eq=False)
class View(Plan):
    """A plan over another. By default it keeps its parent's length and does not choose records."""

    parent: Plan

    def data_files(self) -> dict[int, DataFile]:
        return self.parent.data_files()

    def length(self, effort: Effort) -> int | None:
        length = self.parent.length(effort)
        return None if length is None else self._length_from(length)

    def _length_from(self, parent_length: int) -> int:
        return parent_length

    def why_not_indexable(self) -> str | None:
        return self.parent.why_not_indexable()

    def describe(self) -> list[Any]:
        return [self.parent.describe(), *self._tag()]

    @abstractmethod
    def _tag(self) -> list[Any]:
        """The view's name and arguments. Saved resume states hold their hash: never change them."""

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        raise UsageError('shard(by="file") must come before take, skip and shard(by="record")')

    def at_epoch(self, epoch: int) -> Plan:
        return replace(self, parent=self.parent.at_epoch(epoch))

    @property
    def is_scattered(self) -> bool:
        return self.parent.is_scattered

    @property
    def is_endless(self) -> bool:
        return self.parent.is_endless

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        return self._fetched(run, start) if self.is_scattered else self._streamed(run, start)

    @abstractmethod
    def _streamed(self, run: Run, start: int) -> Iterator[Block]: ...

    def _fetched(self, run: Run, start: int) -> Iterator[Block]:
        """Only this view's own records are read, however many its parents hold."""
        end, size = self.full_length(), run.pace.batch_size
        count = max(_FIRST_FETCH // size, 1) * size
        while start < end:
            positions = np.arange(start, min(start + count, end))
            fetched_bytes = 0
            for block in self._fetched_in_parts(run, positions):
                fetched_bytes += int(block.payloads.sizes.sum()) + 64 * len(block)
                yield block
            start += len(positions)
            count = (
                max(round(run.pace.block_bytes * len(positions) / fetched_bytes / size), 1) * size
            )

    def _fetched_in_parts(self, run: Run, positions: Ints) -> Iterator[Block]:
        """Halve what is too large, or holds damage, so that the records before it still come."""
        try:
            block = self.fetch(run, positions, 4 * run.pace.block_bytes)
        except Error:
            if len(positions) == 1:
                raise
            block = None
        if block is not None:
            yield block
            return
        for half in np.array_split(positions, 2):
            yield from self._fetched_in_parts(run, half)


@dataclass(frozen=True, eq=False)
class Range(View):
    """`skip` and `take`: the positions from `first` up to `stop`."""

    first: int
    stop: int = ENDLESS

    def _tag(self) -> list[Any]:
        return ["Range", self.first, self.stop]

    @property
    def is_endless(self) -> bool:
        return self.parent.is_endless and self.stop == ENDLESS

    def _length_from(self, parent_length: int) -> int:
        end = min(parent_length, self.stop)
        return ENDLESS if end == ENDLESS else max(end - self.first, 0)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        return self.parent.fetch(run, positions + self.first, most_bytes)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        left = self.stop - self.first - start
        for block in self.parent.blocks(run, self.first + start) if left > 0 else ():
            yield block[:left]
            if (left := left - len(block)) <= 0:
                return


@dataclass(frozen=True, eq=False)
class Shard(View):
    """Every `count`th run of `run_length` records, from run `index`.

    "drop" leaves out a last round that does not reach every shard; "pad" completes it with the
    first records again. Both need runs of one record.
    """

    index: int
    count: int
    remainder: str = "keep"
    run_length: int = 1

    def _tag(self) -> list[Any]:
        return ["Shard", self.index, self.count, self.remainder, self.run_length]

    def _length_from(self, parent_length: int) -> int:
        if parent_length == ENDLESS:
            return ENDLESS
        rounds, rest = divmod(parent_length, self.count * self.run_length)
        if self.remainder != "keep":
            return rounds + (self.remainder == "pad" and rest > 0)
        own_rest = min(max(rest - self.index * self.run_length, 0), self.run_length)
        return rounds * self.run_length + own_rest

    def _parent_position(self, position: Any) -> Any:
        rounds, within = divmod(position, self.run_length)
        return (rounds * self.count + self.index) * self.run_length + within

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        return self.parent.fetch(
            run, self._parent_position(positions) % self.parent.full_length(), most_bytes
        )

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        if self.remainder == "pad":
            return dropping(self._padded(run), start)
        seen = self._parent_position(start)
        return self._whole_rounds(run, seen) if self.remainder == "drop" else self._kept(run, seen)

    def _own_rows(self, seen: int, block: Block) -> Ints:
        positions = np.arange(seen, seen + len(block))
        return np.flatnonzero(positions // self.run_length % self.count == self.index)

    def _kept(self, run: Run, seen: int) -> Iterator[Block]:
        for block in self.parent.blocks(run, seen):
            if len(rows := self._own_rows(seen, block)):
                yield block[rows]
            seen += len(block)

    def _whole_rounds(self, run: Run, seen: int) -> Iterator[Block]:
        """A record waits until the rest of its round has been seen, so no count is needed."""
        waiting, round_end = None, 0
        for block in self.parent.blocks(run, seen):
            rows = self._own_rows(seen, block)
            first, seen = seen, seen + len(block)
            if waiting is not None and seen >= round_end:
                yield waiting
                waiting = None
            if len(rows) and (round_end := first + int(rows[-1]) - self.index + self.count) > seen:
                waiting, rows = block[rows[-1:]], rows[:-1]
            if len(rows):
                yield block[rows]

    def _padded(self, run: Run) -> Iterator[Block]:
        firsts, seen = [], 0
        for block in self.parent.blocks(run):
            if seen < self.count:
                firsts.append(Block.join([block[: self.count - seen]]))
            if len(rows := self._own_rows(seen, block)):
                yield block[rows]
            seen += len(block)
        if 0 < seen % self.count <= self.index:
            yield Block.join(firsts)[np.array([(self.index - seen % self.count) % seen])]


@dataclass(frozen=True, eq=False)
class Repeat(View):
    """The parent `times` over, or for ever, one epoch further on each pass."""

    times: int | None

    def _tag(self) -> list[Any]:
        return ["Repeat", self.times]

    @property
    def is_endless(self) -> bool:
        return self.times is None or (self.times > 0 and self.parent.is_endless)

    def _length_from(self, parent_length: int) -> int:
        return min(parent_length * (ENDLESS if self.times is None else self.times), ENDLESS)

    def at_epoch(self, epoch: int) -> Plan:
        return replace(self, parent=self.parent.at_epoch(epoch * (self.times or 1)))

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return replace(self, parent=self.parent.with_files(change))

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        passes, within = np.divmod(positions, self.parent.full_length())
        if not self.is_scattered:
            return self.parent.fetch(run, within, most_bytes)
        rows = [np.flatnonzero(passes == number) for number in np.unique(passes)]
        parts = []
        for chosen in rows:
            part = self.parent.at_epoch(int(passes[chosen[0]])).fetch(
                run, within[chosen], most_bytes
            )
            if part is None:
                return None
            parts.append(part)
        return parts[0] if len(parts) == 1 else Block.join(parts)[np.argsort(np.concatenate(rows))]

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        """An unknown length is learnt from the first pass: counting first would read it twice."""
        number, length = 0, self.parent.length(Effort.KNOWN)
        while length != 0:
            passed, start = divmod(start, length) if length else (0, start)
            number += passed
            if self.times is not None and number >= self.times:
                return
            seen = start if length else 0
            for block in self.parent.at_epoch(number).blocks(run, seen):
                yield from dropping([block], max(start - seen, 0))
                seen += len(block)
            number, length, start = number + 1, seen, max(start - seen, 0)


@dataclass(frozen=True, eq=False)
class Shuffle(View):
    """Every record, in an order that `seed` and `epoch` fix."""

    seed: int
    epoch: int

    def _tag(self) -> list[Any]:
        return ["Shuffle", self.seed, self.epoch]

    @property
    def is_scattered(self) -> bool:
        return True

    def at_epoch(self, epoch: int) -> Plan:
        return replace(self, parent=self.parent.at_epoch(epoch), epoch=self.epoch + epoch)

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return replace(self, parent=self.parent.with_files(change))

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        sources = permute(key_of(self.seed, self.epoch), positions, self.parent.full_length())
        return self.parent.fetch(run, sources, most_bytes)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        return self._fetched(run, start)
