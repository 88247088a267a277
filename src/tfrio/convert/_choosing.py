"""Which records a conversion keeps: `where`, `drop_duplicates` and `limit`.

Each of a source's own splits is treated on its own. What is left out is counted in a log message,
which the command shows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfrio import Dataset, SchemaError
from tfrio._hints import hinted
from tfrio._read.choosing import find_distinct
from tfrio._read.conditions import keep_where, parse_condition
from tfrio._read.filtering import Filter
from tfrio._read.progress import Progress
from tfrio._read.reader import Reader
from tfrio._read.selection import Select
from tfrio._read.views import Repeat
from tfrio._row_errors import whole_number
from tfrio._wire.ranges import Ints
from tfrio.convert._splits import Splits
from tfrio.convert._table import Misuse
from tfrio.convert._tfrecord import TIPS

EVERY_FEATURE = ["*"]


@dataclass(frozen=True)
class Choice:
    """The arguments of `convert` that choose records. Making it checks them."""

    where: Sequence[str]
    distinct: Sequence[str] | None
    limit: int | None
    progress: bool

    def __post_init__(self) -> None:
        for condition in self.where:
            parse_condition(condition)
        if self.limit is not None:
            whole_number("limit", self.limit, 1)
        names = self.distinct
        if names is not None and names != EVERY_FEATURE and (not names or {"", "*"} & set(names)):
            advice = "{} takes the names of features, or '*' alone for all"
            raise Misuse(
                hinted(f"{','.join(names)!r} names no features", advice, "drop_duplicates=")
            )

    @property
    def features(self) -> list[str]:
        """The features that are named."""
        names = [parse_condition(condition).name for condition in self.where]
        if self.distinct is None or self.distinct == EVERY_FEATURE:
            return names
        return [*names, *self.distinct]

    @property
    def reads_values(self) -> bool:
        return bool(self.where) or self.distinct is not None

    def keep_matching(self, splits: Splits) -> Splits:
        """Return the records that meet the conditions. Raises if there were some, and none does."""
        if not self.where:
            return splits
        kept, before = self._keep(splits, lambda reader: _find_matching(reader, self.where))
        after = _count(kept)
        conditions = " and ".join(self.where)
        if before and not after:
            raise SchemaError(f"none of its records has {conditions}, so nothing was written")
        _report(before, after, f"for not having {conditions}")
        return kept

    def keep_distinct(self, splits: Splits, columns: Sequence[str] | None) -> Splits:
        """Return the first of each set of duplicates. "*" stands for the written `columns`."""
        if self.distinct is None:
            return splits
        names = columns if self.distinct == EVERY_FEATURE else self.distinct
        kept, before = self._keep(splits, lambda reader: find_distinct(reader, names))
        _report(before, _count(kept), "as duplicates")
        return kept

    def _keep(self, splits: Splits, find: Callable[[Reader], Ints]) -> tuple[Splits, int]:
        """Return the records at the positions that `find` gives, and how many records it read."""
        kept: Splits = {}
        read = 0
        for name, dataset in splits.items():
            reader, progress = dataset._reader, Progress(self.progress)
            positions = find(replace(reader, progress=progress))
            kept[name] = Dataset(reader.with_plan(Select(reader.plan, positions)))
            read += progress.records
        return kept, read

    def keep_first(self, splits: Splits) -> Splits:
        """Return records up to the limit. The rest are not read just to be counted."""
        if self.limit is None:
            return splits
        lengths = [dataset._reader.known_length for dataset in splits.values()]
        known = [length for length in lengths if length is not None]
        if len(known) < len(lengths):
            TIPS.info(f"any records past the limit of {self.limit:,} are left out, uncounted")
        else:
            after = sum(min(length, self.limit) for length in known)
            _report(sum(known), after, f"past the limit of {self.limit:,}")
        return {name: dataset.take(self.limit) for name, dataset in splits.items()}


def _find_matching(reader: Reader, where: Sequence[str]) -> Ints:
    """Return the positions of the records that meet the conditions."""
    plan = keep_where(replace(reader, progress=None), where).plan
    while not isinstance(plan, Filter):  # a filter goes beneath a repeat
        assert isinstance(plan, Repeat)
        plan = plan.parent
    decoder = plan.condition.decoding.new_decoder()
    found = [np.zeros(0, np.int64)]
    for piece in reader.map(decoder):
        count = len(piece.positions)
        passes = plan.condition.mask(decoder.batch(piece.columns, count), count)
        found.append(piece.positions[passes])
    decoder.finish()
    return np.concatenate(found)


def _count(splits: Splits) -> int:
    return sum(dataset._reader.plan.full_length() for dataset in splits.values())


def _report(before: int, after: int, reason: str) -> None:
    if after < before:
        TIPS.info(f"left out {before - after:,} of {before:,} records {reason}")
