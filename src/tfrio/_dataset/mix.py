"""`mix`, which draws each record from one of several datasets.

The draws come in rounds of 1,024. Within a round each source has its share of the draws, in a
random order. The shares carry their fractions over from round to round, so the proportions are
exact in the long run. How often each source is drawn before any round is then a matter of
arithmetic, which is what lets a mix start at any position at once.
"""

from __future__ import annotations

import math
import numbers
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from tfrio._dataset.auto import Inferred
from tfrio._dataset.dataset import Dataset, Settings
from tfrio._dataset.permutation import key_of, random_bits
from tfrio._dataset.plan import ENDLESS, Effort, EpochEffect, Plan, Run
from tfrio._dataset.views import fetch_by_group, fetched_blocks
from tfrio._example.feature_lists import with_encoding
from tfrio._records.data_file import DataFile
from tfrio._records.window import Pace
from tfrio._row_errors import UsageError, whole_number
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Field, Schema

_ROUND = 1024  # part of the order: changing it changes every mix
_FIRST_DRAWS = 64  # of a stream. Later blocks are sized by how many bytes these took.


def mix(
    datasets: Iterable[Dataset], weights: Iterable[float] | None = None, *, seed: int
) -> Dataset:
    """A dataset that draws each record from one of several, and keeps the order of each.

    It ends when it draws from one that has run out, so `repeat()` those that should not end it.

    Args:
        datasets: Datasets or views with the same schema and the same `on_error`.
        weights: Each dataset is drawn in proportion to its weight. By default they are equal.
        seed: Fixes the order of the draws.
    """
    views = [datasets] if isinstance(datasets, Dataset | str) else list(datasets)
    if isinstance(datasets, Dataset) or not all(isinstance(view, Dataset) for view in views):
        raise TypeError("mix takes a list of datasets, each from tfrio.open() or a view of one")
    if not views:
        raise UsageError("mix needs at least one dataset")
    shares = _whole_weights([1] * len(views) if weights is None else list(weights))
    if len(shares) != len(views):
        raise UsageError(f"there are {len(views)} datasets and {len(shares)} weights")
    plans = tuple(view._plan for view, share in zip(views, shares, strict=True) if share)
    draws = Draws(tuple(filter(None, shares)), whole_number("seed", seed))
    return Dataset(Mix(plans, draws), _common_settings(views))


def _whole_weights(weights: list[Any]) -> list[int]:
    """The smallest whole numbers in exactly the same proportions."""
    ratios = []
    for weight in weights:
        if not isinstance(weight, numbers.Real):
            raise TypeError(f"a weight must be a number, not {weight!r:.40}")
        if not 0 <= float(weight) < math.inf:
            raise UsageError(f"a weight must be finite and at least 0, not {weight}")
        ratios.append(float(weight).as_integer_ratio())
    if not any(weights):
        raise UsageError("at least one weight must be above 0")
    scale = math.lcm(*(denominator for _, denominator in ratios))
    whole = [numerator * scale // denominator for numerator, denominator in ratios]
    divisor = math.gcd(*whole)
    return [weight // divisor for weight in whole]


def _common_settings(views: list[Dataset]) -> Settings:
    first, every = views[0], [view._settings for view in views]
    schema = first.schema
    for number, view in enumerate(views[1:], 1):
        if view._settings.on_error != first._settings.on_error:
            raise UsageError(f"datasets 0 and {number} must be opened with the same on_error")
        if schema is not None and view.schema is not None:
            schema = _agreed_schema(schema, view.schema, number)
        elif schema is not None or view.schema is not None:
            raise _disagreement(number, "only one of them has a schema")
        # Without a schema this compares `columns`. For TFDS it shows features that are assembled.
        if view._no_rows(view._decoder()).keys() != first._no_rows(first._decoder()).keys():
            raise _disagreement(number, "they give different columns")
    class_names = {
        feature: names
        for feature, names in first.class_names.items()
        if all(view.class_names.get(feature) == names for view in views)
    }
    missing = [error for settings in every for error in settings.missing]
    # The decoder of a schema that "auto" took from a sample must go on checking for new features.
    sampled = (s for s in every if isinstance(s.decoder, Inferred) and not s.decoder.is_complete)
    return replace(next(sampled, every[0]), schema=schema, missing=missing, class_names=class_names)


def _agreed_schema(schema: Schema, other: Schema, number: int) -> Schema:
    for name in sorted(schema.keys() ^ other.keys()):
        raise _disagreement(number, "only one of them has this feature", name)
    agreed: dict[str, Field] = {}
    for name, field in schema.items():
        if with_encoding(field) != with_encoding(other[name]):
            raise _disagreement(number, f"they have {field!r} and {other[name]!r}", name)
        # A manifest names each field's encoding. A field that leaves it open reads that one too.
        agreed[name] = other[name] if field == with_encoding(field) else field
    return agreed


def _disagreement(number: int, cause: str, feature: str | None = None) -> SchemaError:
    message = f"the schemas of datasets 0 and {number} differ: {cause}"
    return SchemaError(f"{message}; open them with the same schema and columns", feature=feature)


@dataclass(frozen=True)
class Draws:
    """Which source each position of a mix draws from.

    Attributes:
        weights: Whole numbers above 0, one for each source.
    """

    weights: tuple[int, ...]
    seed: int

    def counts_before(self, round_number: int) -> list[int]:
        """How many of the earlier rounds' draws went to each source.

        Each source takes its share, rounded, of what the sources before it have left. So no count
        ever falls from one round to the next.
        """
        counts, draws, weight_left = [], round_number * _ROUND, sum(self.weights)
        for weight in self.weights:
            counts.append((2 * draws * weight + weight_left) // (2 * weight_left))
            draws, weight_left = draws - counts[-1], weight_left - weight
        return counts

    def at(self, positions: Ints) -> tuple[Ints, Ints]:
        """Each position's source, and its position in that source."""
        rounds, within = np.divmod(positions, _ROUND)
        by_round = np.argsort(rounds, kind="stable")
        drawn = np.empty((2, len(positions)), np.int64)
        for rows in np.split(by_round, np.flatnonzero(np.diff(rounds[by_round])) + 1):
            drawn[:, rows] = _round_of(self, int(rounds[rows[0]]))[:, within[rows]]
        return drawn[0], drawn[1]

    def counts_at(self, position: int) -> list[int]:
        """How many of the draws before a position went to each source."""
        number, within = divmod(position, _ROUND)
        earlier = np.bincount(_round_of(self, number)[0, :within], minlength=len(self.weights))
        return [a + b for a, b in zip(self.counts_before(number), earlier.tolist(), strict=True)]

    def end(self, lengths: Sequence[int]) -> int:
        """The first position that draws from a source with no record left."""

        def has_run_out(number: int) -> bool:
            return any(map(int.__gt__, self.counts_before(number + 1), lengths))

        number = bisect_right(range(ENDLESS // _ROUND), False, key=has_run_out)
        if number == ENDLESS // _ROUND:
            return ENDLESS
        sources, positions = _round_of(self, number)
        return number * _ROUND + int((positions >= np.array(lengths, np.int64)[sources]).argmax())


@lru_cache(32)
def _round_of(draws: Draws, number: int) -> Ints:
    """A (2, 1024) array: the source of each draw of a round, and its position in that source."""
    before = np.array(draws.counts_before(number), np.int64)
    counts = np.array(draws.counts_before(number + 1), np.int64) - before
    places = np.arange(_ROUND, dtype=np.int64)
    in_order = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
    drawn = np.empty((2, _ROUND), np.int64)
    bits = random_bits(key_of(draws.seed, 0, 4), number * _ROUND + places)
    drawn[0] = in_order[np.argsort(bits)]
    offsets = before - (np.cumsum(counts) - counts)
    drawn[1, np.argsort(drawn[0], kind="stable")] = places + offsets[in_order]
    return drawn


@dataclass(frozen=True, eq=False)
class Mix(Plan):
    """Draws from `sources` until it draws from one that has run out.

    The draws are the same in every epoch, so that the length is too.
    """

    sources: tuple[Plan, ...]
    draws: Draws

    @cached_property
    def _file_offsets(self) -> list[int]:
        """What is added to each source's file numbers, so that no two sources share one."""
        return [0, *accumulate(max(plan.data_files(), default=0) + 1 for plan in self.sources)]

    def _renumbered(self, source: int, block: Block) -> Block:
        origins = block.origins.copy()
        origins[0] += self._file_offsets[source]
        return Block(block.payloads, origins)

    def data_files(self) -> dict[int, DataFile]:
        return {
            offset + number: data
            for offset, plan in zip(self._file_offsets, self.sources, strict=False)
            for number, data in plan.data_files().items()
        }

    def length(self, effort: Effort) -> int | None:
        lengths = []
        for plan in self.sources:
            if (length := plan.length(effort)) is None:
                return None
            lengths.append(length)
        return self.draws.end(lengths)

    def why_not_indexable(self) -> str | None:
        return next(filter(None, (plan.why_not_indexable() for plan in self.sources)), None)

    def describe(self) -> list[Any]:
        sources = [plan.describe() for plan in self.sources]
        return ["Mix", sources, self.draws.weights, self.draws.seed]

    def expression(self) -> str:
        sources = ", ".join(plan.expression() for plan in self.sources)
        return f"mix([{sources}], {list(self.draws.weights)}, seed={self.draws.seed})"

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return replace(self, sources=tuple(plan.with_files(change) for plan in self.sources))

    def at_epoch(self, epoch: int) -> Plan:
        if self.epoch_effect is EpochEffect.NOTHING:
            return self
        return replace(self, sources=tuple(plan.at_epoch(epoch) for plan in self.sources))

    @property
    def epoch_effect(self) -> EpochEffect:
        return max(plan.epoch_effect for plan in self.sources).after_choosing_by_position()

    @property
    def is_scattered(self) -> bool:
        return all(plan.is_scattered for plan in self.sources)

    @property
    def is_endless(self) -> bool:
        return all(plan.is_endless for plan in self.sources)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        sources, within = self.draws.at(positions)

        def fetch(source: int, rows: Ints) -> Block | None:
            block = self.sources[source].fetch(run, within[rows], most_bytes)
            return None if block is None else self._renumbered(source, block)

        return fetch_by_group(sources, fetch)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        source, within = _round_of(self.draws, position // _ROUND)[:, position % _ROUND].tolist()
        return self.sources[int(source)].payload_at(within, epoch)

    def blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        return fetched_blocks(self, run, start) if self.is_scattered else self._streamed(run, start)

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        # Each source holds a block or two, so they share one block's bytes, and the threads.
        share = max(run.pace.block_bytes // len(self.sources), 1)
        threads = run.threads if len(self.sources) <= run.threads else 1
        streams = [
            _Stream(plan, Run(run.losses, threads, Pace(1, share)), first)
            for plan, first in zip(self.sources, self.draws.counts_at(start), strict=True)
        ]
        if start and not all(stream.reaches_its_start() for stream in streams):
            return  # the mix ends before `start`
        count = _FIRST_DRAWS
        while True:
            sources, _ = self.draws.at(np.arange(start, start + count, dtype=np.int64))
            block, ended = self._drawn(streams, sources)
            if len(block):
                yield block
            if ended and ended.error:
                raise ended.error
            if ended:
                return
            start += count
            block_bytes = int(block.payloads.sizes.sum()) + 64 * count
            count = max(min(run.pace.block_bytes * count // block_bytes, 8 * count), 1)

    def _drawn(self, streams: list[_Stream], sources: Ints) -> tuple[Block, _Stream | None]:
        """The records of these draws, as far as the first stream that ends, and that stream."""
        parts = [Block.of([])]
        rows = np.empty(len(sources), np.int64)  # for each draw, its row in the joined parts
        taken, stop, ended = 0, len(sources), None
        for source in np.flatnonzero(np.bincount(sources)).tolist():
            draws = np.flatnonzero(sources[:stop] == source)
            blocks = streams[source].take(len(draws))
            parts += [self._renumbered(source, block) for block in blocks]
            found = sum(map(len, blocks))
            rows[draws[:found]] = np.arange(taken, taken + found, dtype=np.int64)
            taken += found
            if found < len(draws):
                stop, ended = int(draws[found]), streams[source]
        return Block.join(parts)[rows[:stop]], ended


class _Stream:
    """One source of a mix, from position `first` on.

    Attributes:
        error: What stopped it early. It is raised only once the records before it have come.
    """

    def __init__(self, plan: Plan, run: Run, first: int) -> None:
        self._first = first
        # Starting one record early shows whether the source is at least `first` records long.
        self._blocks = plan.blocks(run, max(first - 1, 0))
        self._head: Block | None = None
        self.error: Error | None = None

    def reaches_its_start(self) -> bool:
        """Passes over the record before `first`, and says whether there was one."""
        does_reach = not self._first or bool(self.take(1))
        if self.error:
            raise self.error
        return does_reach

    def take(self, count: int) -> list[Block]:
        """The next `count` records, or as many as there are."""
        parts: list[Block] = []
        try:
            while count and (head := self._head or next(self._blocks, None)):
                if parts:  # a filter may have kept a few records of a large buffer: let that go
                    parts[-1] = Block.join(parts[-1:])
                parts.append(head[:count])
                self._head, count = head[count:], count - len(parts[-1])
        except Error as error:
            self.error = error
        return parts
