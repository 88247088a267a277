"""The plan of `concat`: the records of several plans, one plan after another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from tfrio._read.combining import Combination
from tfrio._read.plan import ENDLESS, Effort, Run
from tfrio._read.views import fetched_blocks
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints


@dataclass(frozen=True, eq=False)
class Concat(Combination):
    """Only the last of `sources` may be endless."""

    def length(self, effort: Effort) -> int | None:
        lengths = self.source_lengths(effort)
        return None if lengths is None else min(sum(lengths), ENDLESS)

    def describe(self) -> list[Any]:
        return ["Concat", [plan.describe() for plan in self.sources]]

    def expression(self) -> str:
        return f"concat([{', '.join(plan.expression() for plan in self.sources)}])"

    @property
    def is_scattered(self) -> bool:
        return all(plan.is_scattered for plan in self.sources)

    @property
    def is_endless(self) -> bool:
        return self.sources[-1].is_endless

    @cached_property
    def _firsts(self) -> Ints:
        """The position of each source's first record."""
        lengths = (plan.full_length() for plan in self.sources[:-1])
        return np.array([0, *accumulate(lengths)], np.int64)

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        sources = self._firsts.searchsorted(positions, "right") - 1
        return sources, positions - self._firsts[sources]

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        source = int(self._firsts.searchsorted(position, "right")) - 1
        return self.sources[source].payload_at(position - self._firsts.item(source), epoch)

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        return fetched_blocks(self, run, start) if self.is_scattered else self._stream(run, start)

    def _stream(self, run: Run, start: int) -> Iterator[Block]:
        for source, plan in enumerate(self.sources):
            length = plan.length(Effort.KNOWN) if start else None
            if length is not None and length <= start:
                start -= length
                continue
            # Without a length, only reading shows whether `start` lies in this source.
            first = start if length is not None or plan.is_endless else 0
            start -= first
            for block in plan.blocks(run, first):
                if start < len(block):
                    yield self.renumber(source, block[start:])
                start = max(start - len(block), 0)
