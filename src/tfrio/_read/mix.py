"""The plan of `mix`, which draws each record from one of several plans.

A mix runs in *phases*. The first draws from all the sources, until it draws from one that has run
out. With `until="first"` that is the end. With `until="all"`, the next phase draws from the others.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfrio._read.combining import Combination
from tfrio._read.draws import Draws
from tfrio._read.plan import ENDLESS, Effort, EpochEffect, Plan, Run, skip_records
from tfrio._read.views import fetched_blocks
from tfrio._records.window import Pace
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import Error

_FIRST_DRAWS = 64  # of a stream. Later blocks are sized by how many bytes these took.


class _Phase(NamedTuple):
    """A stretch of a mix in which no source runs out.

    Attributes:
        start: Its first position in the mix.
        sources: The sources that it draws from, one for each weight of `draws`.
        taken: For every source of the mix, how many records the earlier phases took.
    """

    start: int
    draws: Draws
    sources: tuple[int, ...]
    taken: tuple[int, ...]

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return each position's source, and its position in that source."""
        places, within = self.draws.at(positions - self.start)
        sources = np.array(self.sources, np.int64)[places]
        return sources, within + np.array(self.taken, np.int64)[sources]

    def count_taken(self, position: int) -> tuple[int, ...]:
        """Return how many records of each source come before a position."""
        taken = list(self.taken)
        counts = self.draws.counts_at(position - self.start)
        for source, count in zip(self.sources, counts, strict=True):
            taken[source] += count
        return tuple(taken)

    def find_end(self, lengths: Sequence[int]) -> int:
        """Return the first position that draws from a source with no record left."""
        left = [lengths[source] - self.taken[source] for source in self.sources]
        if all(lengths[source] == ENDLESS for source in self.sources):
            return ENDLESS
        return min(self.start + self.draws.end(left), ENDLESS)

    def follow(self, end: int) -> _Phase | None:
        """Return the phase without the source that had run out at `end`, if any source is left."""
        if len(self.sources) == 1:
            return None
        gone, _ = self.draws.one_at(end - self.start)
        weights = self.draws.weights[:gone] + self.draws.weights[gone + 1 :]
        sources = self.sources[:gone] + self.sources[gone + 1 :]
        return _Phase(end, Draws(weights, self.draws.seed), sources, self.count_taken(end))


@dataclass(frozen=True, eq=False)
class Mix(Combination):
    """Draws from `sources`. The draws are the same in every epoch, so that the length is too.

    Attributes:
        goes_on: Whether it goes on with the other sources when one has run out.
    """

    draws: Draws
    goes_on: bool = False

    @cached_property
    def _first_phase(self) -> _Phase:
        count = len(self.sources)
        return _Phase(0, self.draws, tuple(range(count)), (0,) * count)

    @cached_property
    def _phases(self) -> list[_Phase]:
        phases = [self._first_phase]
        if not self.goes_on:
            return phases
        lengths = [plan.full_length() for plan in self.sources]
        while True:
            end = phases[-1].find_end(lengths)
            following = None if end == ENDLESS else phases[-1].follow(end)
            if following is None:
                return phases
            phases.append(following)

    def _find_phase(self, position: int) -> _Phase:
        return self._phases[bisect_right(self._phases, position, key=lambda p: p.start) - 1]

    def length(self, effort: Effort) -> int | None:
        lengths = self.source_lengths(effort)
        if lengths is None:
            return None
        return min(sum(lengths), ENDLESS) if self.goes_on else self.draws.end(lengths)

    def describe(self) -> list[Any]:
        sources = [plan.describe() for plan in self.sources]
        description = ["Mix", sources, self.draws.weights, self.draws.seed]
        return [*description, "all"] if self.goes_on else description

    def expression(self) -> str:
        sources = ", ".join(plan.expression() for plan in self.sources)
        until = ", until='all'" if self.goes_on else ""
        return f"mix([{sources}], {list(self.draws.weights)}, seed={self.draws.seed}{until})"

    @property
    def epoch_effect(self) -> EpochEffect:
        effect = super().epoch_effect
        return effect if self.goes_on else effect.after_choosing_by_position()

    @property
    def is_scattered(self) -> bool:
        return all(plan.is_scattered for plan in self.sources)

    @property
    def is_endless(self) -> bool:
        endless = [plan.is_endless for plan in self.sources]
        return any(endless) if self.goes_on else all(endless)

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        starts = np.array([phase.start for phase in self._phases], np.int64)
        numbers = np.searchsorted(starts, positions, "right") - 1
        sources, within = np.empty_like(positions), np.empty_like(positions)
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            sources[rows], within[rows] = self._phases[number].locate(positions[rows])
        return sources, within

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        phase = self._find_phase(position)
        place, within = phase.draws.one_at(position - phase.start)
        source = phase.sources[place]
        return self.sources[source].payload_at(phase.taken[source] + within, epoch)

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        if self.is_scattered:
            return fetched_blocks(self, run, start)
        if not self.goes_on or not start:
            return self._stream(run, self._first_phase, start)
        if self.length(Effort.KNOWN) is None:  # only reading shows where the phases change
            return skip_records(self._stream(run, self._first_phase, 0), start)
        return self._stream(run, self._find_phase(start), start)

    def _stream(self, run: Run, first_phase: _Phase, start: int) -> Iterator[Block]:
        # Each source holds a block or two, so they share one block's bytes, and the threads.
        share = max(run.pace.block_bytes // len(self.sources), 1)
        threads = run.threads if len(self.sources) <= run.threads else 1
        streams = [
            _Stream(plan, Run(run.losses, threads, Pace(1, share)), first)
            for plan, first in zip(self.sources, first_phase.count_taken(start), strict=True)
        ]
        if not all(streams[source].reach_start() for source in first_phase.sources):
            return  # the mix ends before `start`
        phase: _Phase | None = first_phase
        count = _FIRST_DRAWS
        while phase:
            sources, _ = phase.locate(np.arange(start, start + count, dtype=np.int64))
            block, ended = self._draw(streams, sources)
            start += len(block)
            if len(block):
                yield block
            if ended and ended.error:
                raise ended.error
            if ended:
                phase = phase.follow(start) if self.goes_on else None
                count = _FIRST_DRAWS
            else:
                block_bytes = int(block.payloads.sizes.sum()) + 64 * count
                count = max(min(run.pace.block_bytes * count // block_bytes, 8 * count), 1)

    def _draw(self, streams: list[_Stream], sources: Ints) -> tuple[Block, _Stream | None]:
        """Return the records of these draws as far as the first stream that ends, and that one."""
        drawn_from = np.flatnonzero(np.bincount(sources)).tolist()
        ended = None
        for source in drawn_from:
            draws = np.flatnonzero(sources == source)
            found = streams[source].fill(len(draws))
            if found < len(draws):
                sources, ended = sources[: draws[found]], streams[source]
        parts = [Block.of([])]
        counts = np.bincount(sources, minlength=len(streams))
        for source in drawn_from:
            parts += [self.renumber(source, part) for part in streams[source].take(counts[source])]
        rows = np.empty(len(sources), np.int64)  # for each draw, its row in the joined parts
        rows[np.argsort(sources, kind="stable")] = np.arange(len(sources), dtype=np.int64)
        return Block.join(parts)[rows], ended


class _Stream:
    """One source of a mix, from position `first` on.

    Attributes:
        error: What stopped it early. It is raised only once the records before it have come.
    """

    def __init__(self, plan: Plan, run: Run, first: int) -> None:
        self._first = first
        # Starting one record early shows whether the source is at least `first` records long.
        self._blocks = plan.blocks(run, max(first - 1, 0))
        self._held: deque[Block] = deque()
        self._held_rows = 0
        self.error: Error | None = None

    def reach_start(self) -> bool:
        """Pass over the record before `first`, and return whether there was one."""
        if not self._first:
            return True
        found = self.fill(1)
        if self.error:
            raise self.error
        self.take(found)
        return found == 1

    def fill(self, count: int) -> int:
        """Read until `count` records are held. Return that number, or as many as there are."""
        try:
            while self._held_rows < count and not self.error:
                if self._held:  # a filter may have kept a few records of a large buffer: let it go
                    self._held[-1] = Block.join([self._held[-1]])
                block = next(self._blocks, None)
                if block is None:
                    break
                self._held.append(block)
                self._held_rows += len(block)
        except Error as error:
            self.error = error
        return min(self._held_rows, count)

    def take(self, count: int) -> list[Block]:
        """Remove and return the next `count` records, which must be held."""
        parts = []
        self._held_rows -= count
        while count:
            head = self._held.popleft()
            if count < len(head):
                self._held.appendleft(head[count:])
            parts.append(head[:count])
            count -= len(parts[-1])
        return parts
