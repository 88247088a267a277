"""What every step of a plan offers.

A plan chooses records, before any is decoded: a chain of views that ends in the files.

Each step can stream its parent's blocks. Most can also say which of its parent's positions each of
its own is, which gives random access and the global shuffle. The order is the same either way.

What a pass over the data does about damage: `on_error`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tfrio._records.framer import Loss
from tfrio._records.window import Pace
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import Damage, Error

if TYPE_CHECKING:
    from tfrio._records.data_file import DataFile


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


OnError: TypeAlias = Literal["raise", "skip"] | Callable[[Damage], object]

_LOSSES_TOLD = 3  # one by one; after them, only the total


def check_on_error(on_error: OnError) -> None:
    if not callable(on_error) and on_error not in ("raise", "skip"):
        raise UsageError(f'on_error is "raise", "skip" or a function, not {on_error!r}')


def damage_of(loss: Loss) -> Damage:
    error = loss.error
    reason = str(Error(error.args[0], record=error.record, feature=error.feature))
    return Damage(error.path or "", error.offset or 0, loss.length, reason)


class Losses:
    """The losses of one pass."""

    def __init__(self, on_error: OnError) -> None:
        self.skips = on_error != "raise"
        self.first: Error | None = None
        self._on_error = on_error
        self._count = self._bytes = 0
        self._told = _LOSSES_TOLD

    def report(self, loss: Loss) -> None:
        if not self.skips:
            raise loss.error
        self.first = self.first or loss.error
        if callable(self._on_error):
            self._on_error(damage_of(loss))
            return
        self._count += 1
        self._bytes += loss.length
        if self._count <= _LOSSES_TOLD:
            warn(f"skipped{f' {loss.length} bytes' * bool(loss.length)}: {loss.error}")

    def close(self) -> None:
        """Tell the total, if there is more to it than has been told."""
        if self._count > self._told:
            self._told = self._count
            warn(
                f"skipped {self._count} bad records or stretches in all, {self._bytes} bytes; "
                "a function given as on_error is handed each"
            )
