"""Plans, which choose records and their order before any is decoded, and one pass over a plan.

A plan is a chain of views that ends in the files. `open(path).shuffle(0).take(5)` is

    Range(Shuffle(Files(...), seed=0, epoch=0), 0, 5)

A record's *position* is its place in one plan's order. Every plan can stream its records as
blocks. Most can also work out which position of their parent each of their own positions is, which
gives random access and the global shuffle. Both ways give the same order.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tfrio._records.framer import Loss
from tfrio._records.window import Pace
from tfrio._threads import ahead
from tfrio._warnings import warn
from tfrio._wire.block import MOST_BLOCK_BYTES, Block
from tfrio._wire.ranges import Ints
from tfrio._wire.spares import Spares
from tfrio.errors import Damage, Error, UsageError

if TYPE_CHECKING:
    from tfrio._records.data_file import DataFile


ENDLESS = 2**62  # the length of a plan that repeats for ever


class Effort(IntEnum):
    """How much work to do to learn a length. Each level includes those before it."""

    LISTED = 0  # look in manifests, so that every process gets the same answer
    KNOWN = 1  # use what earlier calls have found
    CHEAP = 2  # read indexes, and scan the headers of local plain files
    ANY = 3  # read everything


class EpochEffect(IntEnum):
    """What can differ between two epochs of a plan. Each level includes those before it."""

    NOTHING = 0  # there is no shuffle, or only one beneath take() or skip()
    ORDER = 1  # shuffle()
    RECORDS = 2  # shuffle().shard(i, n)
    LENGTH = 3  # shuffle().shard(i, n).filter(fn)

    def after_choosing_by_position(self) -> EpochEffect:
        """Where the order differs, the same positions hold other records."""
        return EpochEffect.RECORDS if self is EpochEffect.ORDER else self


class Plan(ABC):
    """A sequence of records. A plan never changes, though it remembers what it learns of files."""

    _full_length: int | None = None

    @abstractmethod
    def data_files(self) -> dict[int, DataFile]:
        """The files that it may read, under the numbers that `Block.origins` gives them."""

    @abstractmethod
    def length(self, effort: Effort) -> int | None:
        """The number of records, or None if finding it would take more effort."""

    def length_up_to(self, most: int, effort: Effort) -> int | None:
        """The length, or `most` if that is less."""
        length = self.length(effort)
        return None if length is None else min(length, most)

    def full_length(self) -> int:
        """The number of records, even if that means reading them all."""
        if self._full_length is None:
            vars(self)["_full_length"] = self.length(Effort.ANY)  # a view's attributes are frozen
            assert self._full_length is not None
        return self._full_length

    @abstractmethod
    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        """The records from position `start` on. No block is empty."""

    @abstractmethod
    def why_not_indexable(self) -> str | None:
        """Why there is no random access, in words that follow "because". None if there is."""

    @abstractmethod
    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        """The records at one or more positions; None if several would take over `most_bytes`."""

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        """A quick `at_epoch(epoch).fetch` of one record.

        It gives None for anything unusual, such as damage. `fetch` then reports what is wrong.
        """
        return None

    @abstractmethod
    def describe(self) -> list[Any]:
        """Everything that fixes the order, apart from the files' content, as JSON values."""

    @abstractmethod
    def expression(self) -> str:
        """The calls that make this plan, for `repr`."""

    @abstractmethod
    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        """The same views over `change(files)`. Raises if a view has chosen records by position."""

    def at_epoch(self, epoch: int) -> Plan:
        """Return the plan with `epoch` added to each shuffle that is not beneath a cut."""
        return self

    @property
    def parents(self) -> tuple[Plan, ...]:
        """The plans that this one takes its records from."""
        return ()

    def walk(self) -> Iterator[Plan]:
        """Yield this plan and every plan beneath it."""
        yield self
        for parent in self.parents:
            yield from parent.walk()

    @cached_property
    def known_columns(self) -> set[str]:
        """The names in `columns=` that some record of the files has been found to have."""
        return set()

    @property
    def epoch_effect(self) -> EpochEffect:
        return EpochEffect.NOTHING

    @property
    def is_scattered(self) -> bool:
        """Whether the order is unrelated to the files', so records are fetched, not streamed."""
        return False

    @property
    def is_endless(self) -> bool:
        return False


def digest(document: Any) -> str:
    """A short hash of JSON values. Saved resume states hold these."""
    from hashlib import sha256

    return sha256(json.dumps(document).encode()).hexdigest()[:16]


def skip_records(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without their first `count` records."""
    for block in blocks:
        if count < len(block):
            yield block[count:] if count else block
        count = max(count - len(block), 0)


@dataclass
class Run:
    """One pass over a plan.

    Attributes:
        pace: Chooses the size of each block.
        spares: For the records that are fetched. They are too large to keep after the pass.
    """

    losses: Losses
    threads: int = 1
    pace: Pace = field(default_factory=Pace)
    spares: Spares = field(default_factory=lambda: Spares(2 * MOST_BLOCK_BYTES))


OnError: TypeAlias = Literal["raise", "skip"] | Callable[[Damage], object]

_MOST_WARNINGS = 3  # for single losses. One more warning then gives the total.


def check_on_error(on_error: OnError) -> None:
    if not callable(on_error) and on_error not in ("raise", "skip"):
        raise UsageError(f'on_error is "raise", "skip" or a function, not {on_error!r}')


def damage_of(loss: Loss) -> Damage:
    error = loss.error
    reason = str(Error(error.args[0], record=error.record, feature=error.feature))
    return Damage(error.path or "", error.offset or 0, loss.length, reason)


class Losses:
    """Applies `on_error` to the bad records and damaged bytes that one pass meets.

    Attributes:
        skips: Whether the pass goes on after a loss.
        first: The error of the first loss that was skipped.
    """

    def __init__(self, on_error: OnError) -> None:
        self.skips = on_error != "raise"
        self.first: Error | None = None
        self._on_error = on_error
        self._count = self._bytes = 0
        self._warned_of = _MOST_WARNINGS
        self._reported_lists: set[int] = set()

    def report(self, loss: Loss) -> None:
        """Raise the loss's error, warn of it, or call the user's function."""
        if not self.skips:
            raise loss.error
        self.first = self.first or loss.error
        if callable(self._on_error):
            self._on_error(damage_of(loss))
            return
        self._count += 1
        self._bytes += loss.length
        if self._count <= _MOST_WARNINGS:
            amount = f" {loss.length} bytes" if loss.length else ""
            warn(f"skipped{amount}: {loss.error}")

    def report_once(self, losses: list[Loss]) -> None:
        """Report a list that a plan keeps, unless this pass has reported it already.

        Random access never meets the damage that an earlier scan skipped, but each pass must still
        report it.
        """
        if losses and id(losses) not in self._reported_lists:
            self._reported_lists.add(id(losses))
            for loss in losses:
                self.report(loss)

    def close(self) -> None:
        """Warn of the total, if some losses have had no warning of their own."""
        if self._count > self._warned_of:
            self._warned_of = self._count
            warn(
                f"skipped {self._count} bad records or stretches in all, {self._bytes} bytes; "
                "a function given as on_error is handed each"
            )


class HeldLosses(Losses):
    """Keeps the skipped losses in `held`, for someone else to report."""

    def __init__(self, skips: bool) -> None:
        super().__init__("skip" if skips else "raise")
        self.held: list[Loss] = []

    def report(self, loss: Loss) -> None:
        if not self.skips:
            raise loss.error
        self.held.append(loss)


def read_ahead(
    items: Generator[Block | Loss, None, None], run: Run, files: Iterable[DataFile]
) -> Iterator[Block]:
    """Yield the blocks and report the losses, while a thread makes the next one."""
    is_threaded = run.threads > 1 and all(data.file.source.allows_threads for data in files)
    for item in ahead(items) if is_threaded else items:
        if isinstance(item, Loss):
            run.losses.report(item)
        else:
            yield item
