"""What every step of a plan offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from tfrio._dataset.losses import Losses
from tfrio._framing.block import Block
from tfrio._records.reading.pace import Pace
from tfrio._wire.ranges import Ints

if TYPE_CHECKING:
    from tfrio._records.reading.data_file import DataFile

ENDLESS = 2**62  # the length of a plan that repeats for ever


class Effort(IntEnum):
    """How far to go to learn a length."""

    KNOWN = 0  # manifests, and what is remembered
    CHEAP = 1  # also indexes, and scanning the headers of local plain files
    ANY = 2  # also reading everything


@dataclass
class Run:
    """One pass over a plan."""

    losses: Losses
    threads: int = 1
    pace: Pace = field(default_factory=Pace)
    reported: set[int] = field(default_factory=set)  # files whose remembered losses were told


class Plan(ABC):
    """A sequence of records. Plans are immutable, apart from what they remember of the files."""

    @abstractmethod
    def data_files(self) -> dict[int, DataFile]:
        """The files that it may read, by the numbers that blocks' origins use."""

    @abstractmethod
    def length(self, effort: Effort) -> int | None: ...

    @abstractmethod
    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        """The records from position `start` on. No block is empty."""

    @abstractmethod
    def why_not_indexable(self) -> str | None:
        """What stands in the way of `fetch`, if anything does."""

    @abstractmethod
    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        """The records at one or more positions; None if several would take over `most_bytes`."""

    @abstractmethod
    def describe(self) -> list[Any]:
        """Everything that fixes the order, apart from the files' content, as JSON values."""

    @abstractmethod
    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        """The same views over other files. Refused if a view has chosen among the records."""

    def at_epoch(self, epoch: int) -> Plan:
        """The same plan, with every shuffle moved on by `epoch`."""
        return self

    @property
    def is_scattered(self) -> bool:
        """Whether the order has no relation to the files', so that streaming is of no use."""
        return False

    @property
    def is_endless(self) -> bool:
        return False

    def full_length(self) -> int:
        length = self.length(Effort.ANY)
        assert length is not None
        return length


def dropping(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without their first `count` records."""
    for block in blocks:
        if count < len(block):
            yield block[count:] if count else block
        count = max(count - len(block), 0)
