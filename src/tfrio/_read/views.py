"""The views that choose records by position: take, skip, shard, repeat and shuffle."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from tfrio._read.permutation import key_of, permute, permute_one
from tfrio._read.plan import (
    ENDLESS,
    Effort,
    EpochEffect,
    HeldLosses,
    Plan,
    Run,
    read_ahead,
    skip_records,
)
from tfrio._records.data_file import DataFile
from tfrio._records.framer import Loss
from tfrio._warnings import warn
from tfrio._wire.block import BLOCK_BYTES, Block, rows_in
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, UsageError

_FIRST_FETCH = 256  # records. Later fetches are sized by how many bytes these took.
_GROWTH = 16  # of one fetch over the last, so that the first batches come quickly
# The more records are fetched at once, the closer together they lie in the files, and the less is
# read for each. Up to three such windows are in memory. Measured by the "shuffle" benchmark.
_WINDOW_BLOCKS = 12
_INDEX_BYTES = 96  # about what the positions and offsets of one record take


@dataclass(frozen=True, eq=False)
class View(Plan):
    """A plan made from another one. Unless a subclass says otherwise, it is as long."""

    parent: Plan

    @property
    def parents(self) -> tuple[Plan, ...]:
        return (self.parent,)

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

    def expression(self) -> str:
        return f"{self.parent.expression()}.{self._call()}"

    @abstractmethod
    def _call(self) -> str:
        """The call of `Dataset` that makes this view."""

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return replace(self, parent=self.parent.with_files(change))

    def at_epoch(self, epoch: int) -> Plan:
        parent = self.parent.at_epoch(epoch)
        return self if parent is self.parent else replace(self, parent=parent)

    @property
    def epoch_effect(self) -> EpochEffect:
        return self.parent.epoch_effect

    @property
    def is_scattered(self) -> bool:
        return self.parent.is_scattered

    @property
    def is_endless(self) -> bool:
        return self.parent.is_endless

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        return fetched_blocks(self, run, start) if self.is_scattered else self._streamed(run, start)

    @abstractmethod
    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        """`blocks`, made from the parent's blocks."""


def fetched_blocks(plan: Plan, run: Run, start: int) -> Iterator[Block]:
    """Yield a plan's blocks by random access, which reads no record that the plan leaves out."""
    windows = read_ahead(_fetch_windows(plan, run, start), run, plan.data_files().values())
    return chain.from_iterable(map(run.pace.divide, windows))


def _fetch_windows(plan: Plan, run: Run, start: int) -> Generator[Block | Loss, None, None]:
    """Yield windows of records that grow to `_WINDOW_BLOCKS` blocks, and the losses among them."""
    held = HeldLosses(run.losses.skips)
    own_run = replace(run, losses=held)
    most_bytes = _WINDOW_BLOCKS * min(run.pace.block_bytes, BLOCK_BYTES)
    end, size = plan.full_length(), run.pace.batch_size
    count = rows_in(_FIRST_FETCH, 1, size)
    while start < end:
        positions = np.arange(start, min(start + count, end), dtype=np.int64)
        fetched_bytes = 0
        for block in _fetch_in_parts(plan, own_run, positions, 3 * most_bytes // 2):
            fetched_bytes += int(block.payloads.sizes.sum()) + _INDEX_BYTES * len(block)
            yield from held.held
            held.held.clear()
            yield block
        start += len(positions)
        row_bytes = fetched_bytes / len(positions)
        count = rows_in(min(_GROWTH * fetched_bytes, most_bytes), row_bytes, size)


def _fetch_in_parts(plan: Plan, run: Run, positions: Ints, most_bytes: int) -> Iterator[Block]:
    """Halve a fetch that is too large, or that meets damage, so that the records before it come."""
    try:
        block = plan.fetch(run, positions, most_bytes)
    except Error:
        if len(positions) == 1:
            raise
        block = None
    if block is not None:
        yield block
        return
    for half in np.array_split(positions, 2):
        yield from _fetch_in_parts(plan, run, half, most_bytes)


def stream_positions(plan: Plan, run: Run, positions: Ints) -> Iterator[Block]:
    """Yield the records at positions that never descend, from one pass in order."""
    if not len(positions):
        return
    seen, done = int(positions[0]), 0
    for block in plan.blocks(run, seen):
        end = int(np.searchsorted(positions, seen + len(block)))
        if end > done:
            yield block[positions[done:end] - seen]
        if end == len(positions):
            return
        seen, done = seen + len(block), end
    raise UsageError(f"position {positions[done]} is outside the dataset, which has ended")


def fetch_by_group(groups: Ints, fetch: Callable[[int, Ints], Block | None]) -> Block | None:
    """One block from several fetches. `fetch(group, rows)` gives the rows that have that group."""
    by_group = np.argsort(groups, kind="stable")
    parts = []
    for rows in np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1):
        if (part := fetch(int(groups[rows[0]]), rows)) is None:
            return None
        parts.append(part)
    return parts[0] if len(parts) == 1 else Block.join(parts)[np.argsort(by_group)]


@dataclass(frozen=True, eq=False)
class _Choice(View):
    """A view that keeps some positions of its parent and leaves out the others."""

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        raise UsageError('shard(by="file") must come before take, skip and shard(by="record")')

    @property
    def epoch_effect(self) -> EpochEffect:
        return self.parent.epoch_effect.after_choosing_by_position()


@dataclass(frozen=True, eq=False)
class Range(_Choice):
    """`skip` and `take`: the positions from `first` up to `stop`.

    It holds the same records in every epoch, so that the two sides of a cut never share one. A
    stretch of an endless view is no such cut, and does move on with the epoch.

    Attributes:
        deals_anew: Move on with the epoch in any case, as the shards that this evens out do.
    """

    first: int
    stop: int = ENDLESS
    deals_anew: bool = False

    @property
    def _is_fixed(self) -> bool:
        return not self.deals_anew and not self.parent.is_endless

    def at_epoch(self, epoch: int) -> Plan:
        return self if self._is_fixed else super().at_epoch(epoch)

    @property
    def epoch_effect(self) -> EpochEffect:
        return EpochEffect.NOTHING if self._is_fixed else super().epoch_effect

    def _tag(self) -> list[Any]:
        return ["Range", self.first, self.stop]

    def _call(self) -> str:
        if self.stop == ENDLESS:
            return f"skip({self.first})"
        if self.first:
            return f"take({self.stop}).skip({self.first})"
        return f"take({self.stop})"

    @property
    def is_endless(self) -> bool:
        return self.parent.is_endless and self.stop == ENDLESS

    def length(self, effort: Effort) -> int | None:
        if self.stop == ENDLESS:
            end = self.parent.length(effort)
        else:
            end = self.parent.length_up_to(self.stop, effort)
        if end is None or end == ENDLESS:
            return end
        return max(end - self.first, 0)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        return self.parent.fetch(run, positions + self.first, most_bytes)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        return self.parent.payload_at(position + self.first, 0 if self._is_fixed else epoch)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        left = self.stop - self.first - start
        if left <= 0:
            return
        for block in self.parent.blocks(run, self.first + start):
            yield block[:left]
            left -= len(block)
            if left <= 0:
                return


@dataclass(frozen=True, eq=False)
class Shard(_Choice):
    """The records are dealt to `count` shards in rounds, `run_length` at a time. This is `index`.

    If the last round does not reach every shard, "drop" leaves it out, and "pad" completes it with
    the first records again. Both need a `run_length` of 1.
    """

    index: int
    count: int
    remainder: str = "keep"
    run_length: int = 1

    def _tag(self) -> list[Any]:
        return ["Shard", self.index, self.count, self.remainder, self.run_length]

    def _call(self) -> str:
        remainder = "" if self.remainder == "keep" else f", remainder={self.remainder!r}"
        return f"shard({self.index}, {self.count}{remainder})"

    def _length_from(self, parent_length: int) -> int:
        if parent_length == ENDLESS:
            return ENDLESS
        rounds, rest = divmod(parent_length, self.count * self.run_length)
        if self.remainder != "keep":
            return rounds + (self.remainder == "pad" and rest > 0)
        own_rest = min(max(rest - self.index * self.run_length, 0), self.run_length)
        return rounds * self.run_length + own_rest

    def _parent_position(self, position: Any) -> Any:
        """Of one position, or of an array of them. Padding lies past the parent's end."""
        rounds, within = divmod(position, self.run_length)
        return (rounds * self.count + self.index) * self.run_length + within

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        sources = self._parent_position(positions) % self.parent.full_length()
        return self.parent.fetch(run, sources, most_bytes)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        source = self._parent_position(position) % self.parent.full_length()
        return self.parent.payload_at(source, epoch)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        if self.remainder == "pad":
            return skip_records(self._padded(run), start)
        seen = self._parent_position(start)
        return self._whole_rounds(run, seen) if self.remainder == "drop" else self._kept(run, seen)

    def _own_rows(self, seen: int, block: Block) -> Ints:
        """This shard's rows of a block that starts at the parent's position `seen`."""
        positions = np.arange(seen, seen + len(block), dtype=np.int64)
        return np.flatnonzero(positions // self.run_length % self.count == self.index)

    def _kept(self, run: Run, seen: int) -> Iterator[Block]:
        for block in self.parent.blocks(run, seen):
            if len(rows := self._own_rows(seen, block)):
                yield block[rows]
            seen += len(block)

    def _whole_rounds(self, run: Run, seen: int) -> Iterator[Block]:
        """Holds a record back until the rest of its round is read, so no count is needed."""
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
            row = (self.index - seen % self.count) % seen
            yield Block.join(firsts)[row : row + 1]


@dataclass(frozen=True, eq=False)
class Repeat(View):
    """`times` passes over the parent, or passes without end. Each is the parent's next epoch."""

    times: int | None

    def _tag(self) -> list[Any]:
        return ["Repeat", self.times]

    def _call(self) -> str:
        return f"repeat({'' if self.times is None else self.times})"

    @property
    def is_endless(self) -> bool:
        return self.times is None or (self.times > 0 and self.parent.is_endless)

    @property
    def _has_equal_passes(self) -> bool:
        return self.parent.epoch_effect < EpochEffect.LENGTH

    def length(self, effort: Effort) -> int | None:
        if self._has_equal_passes:
            return super().length(effort)
        if effort is not Effort.ANY:
            return None
        if self.times is None:
            return ENDLESS
        return min(sum(self.parent.at_epoch(n).full_length() for n in range(self.times)), ENDLESS)

    def _length_from(self, parent_length: int) -> int:
        return min(parent_length * (ENDLESS if self.times is None else self.times), ENDLESS)

    def at_epoch(self, epoch: int) -> Plan:
        return super().at_epoch(epoch * (self.times or 1))

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        passes, within = np.divmod(positions, self.parent.full_length())
        if self.epoch_effect is EpochEffect.NOTHING:
            return self.parent.fetch(run, within, most_bytes)
        return fetch_by_group(
            passes, lambda n, rows: self.parent.at_epoch(n).fetch(run, within[rows], most_bytes)
        )

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        number, within = divmod(position, self.parent.full_length())
        return self.parent.payload_at(within, epoch * (self.times or 1) + number)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        """An unknown length is learnt from the first pass. Counting first would read it twice."""
        number, length = 0, self.parent.length(Effort.KNOWN)
        while length != 0:
            passed, start = divmod(start, length) if length else (0, start)
            number += passed
            if self.times is not None and number >= self.times:
                return
            seen = start if length else 0
            for block in self.parent.at_epoch(number).blocks(run, seen):
                yield from skip_records([block], max(start - seen, 0))
                seen += len(block)
            number, start = number + 1, max(start - seen, 0)
            if self._has_equal_passes:
                length = seen
            elif not seen and self.times is None:  # going on might never give another record
                warn(f"repeat() has ended, because the filter kept no record in pass {number}")
                return


@dataclass(frozen=True, eq=False)
class Shuffled(View):
    """What both kinds of shuffle share: an order that `seed` and `epoch` fix."""

    seed: int
    epoch: int

    def _arguments(self) -> str:
        return f"{self.seed}, epoch={self.epoch}" if self.epoch else f"{self.seed}"

    def at_epoch(self, epoch: int) -> Plan:
        if not epoch:
            return self
        return replace(self, parent=self.parent.at_epoch(epoch), epoch=self.epoch + epoch)

    @property
    def epoch_effect(self) -> EpochEffect:
        return max(self.parent.epoch_effect, EpochEffect.ORDER)


@dataclass(frozen=True, eq=False)
class Shuffle(Shuffled):
    """The global shuffle."""

    def _tag(self) -> list[Any]:
        return ["Shuffle", self.seed, self.epoch]

    def _call(self) -> str:
        return f"shuffle({self._arguments()})"

    @property
    def is_scattered(self) -> bool:
        return True

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        sources = permute(key_of(self.seed, self.epoch), positions, self.parent.full_length())
        return self.parent.fetch(run, sources, most_bytes)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        key = key_of(self.seed, self.epoch + epoch)
        return self.parent.payload_at(permute_one(key, position, self.parent.full_length()), epoch)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        return fetched_blocks(self, run, start)
