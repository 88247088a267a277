"""`shard(by="file")` and `splits`, which divide files so that each reader has its own bytes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from tfrio._read.concat import Concat
from tfrio._read.files import FileRange, Files, Root
from tfrio._read.filtering import Filter
from tfrio._read.plan import Plan
from tfrio._read.views import Range, Repeat
from tfrio._records.data_file import Mark
from tfrio._records.index import Locator
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, UsageError

# A manifest's marks are used as the places to cut if none is more than this many targets from the
# next. Otherwise the offset of every record is needed.
_COARSEST = 2


def shard_by_file(plan: Plan, index: int, count: int, remainder: str) -> Plan:
    """Return every `count`th file. "drop" and "pad" even out the shards' numbers of records."""

    def choose(root: Root) -> Plan:
        files = len(root.each_file())
        if files < count:
            raise UsageError(
                f'{count} shards by="file" need as many files, and there are {files}: '
                'use by="record", or write more shards'
            )
        return root.some_files(slice(index, None, count))

    own = plan.with_files(choose)
    if remainder == "keep" or plan.is_endless:
        return own
    others = (shard_by_file(plan, other, count, "keep") for other in range(count))
    lengths = [shard.full_length() for shard in others]
    if remainder == "drop":
        return Range(own, 0, min(lengths), deals_anew=True)
    if max(lengths) and not lengths[index]:
        raise UsageError(f"shard {index} has no records to pad with")
    return Range(Repeat(own, None), 0, max(lengths))


def splits(plan: Plan, target_bytes: int) -> list[Plan]:
    """Return plans of about `target_bytes` each, which hold every record once, in order."""
    if isinstance(plan, Filter):  # each part tests its own records, so nothing is read here
        return [replace(plan, parent=part) for part in splits(plan.parent, target_bytes)]
    if isinstance(plan, Concat):
        return [part for source in plan.sources for part in splits(source, target_bytes)]
    if not isinstance(plan, Files):
        return _cut_view(plan, target_bytes)
    groups: list[list[FileRange]] = [[]]
    size = 0
    for piece in (part for whole in plan.pieces for part in _cut(whole, target_bytes)):
        if size and size + piece.size > target_bytes:
            groups.append([])
            size = 0
        groups[-1].append(piece)
        size += piece.size
    return [Files(group) for group in groups]


def _cut_view(plan: Plan, target_bytes: int) -> list[Plan]:
    """Cut a view into ranges of positions. One with no random access stays whole."""
    if plan.is_endless:
        raise UsageError("a view that repeats for ever cannot be split")
    if plan.why_not_indexable():
        return [plan]
    files = Files.under(plan)
    record_bytes = sum(piece.size for piece in files.pieces) / max(files.full_length(), 1)
    step = max(int(target_bytes / max(record_bytes, 1)), 1)
    return [Range(plan, first, first + step) for first in range(0, plan.full_length() or 1, step)]


def _cut(piece: FileRange, target_bytes: int) -> Iterator[FileRange]:
    """Cut only where a record is known to start: a payload may itself hold framed records."""
    start = piece.start
    if piece.size > target_bytes and piece.data.can_seek and not piece.data.is_cached:
        records, offsets = _find_starts(piece, target_bytes)
        end = start.offset + piece.size
        parts = -(-piece.size // target_bytes)
        aims = np.linspace(start.offset, end, min(parts, 4 * len(offsets)) + 1)[1:-1]
        for place in np.unique(np.searchsorted(offsets, aims)).tolist():
            if place < len(offsets) and start.offset < offsets[place] < end:
                stop = Mark(int(records[place]), int(offsets[place]))
                yield piece._replace(start=start, stop=stop)
                start = stop
    yield piece._replace(start=start)


def _find_starts(piece: FileRange, target_bytes: int) -> Ints:
    """Return (2, n) record numbers and offsets, from the manifest, an index or a scan."""
    data = copy(piece.data)
    data.options = data.options._replace(skips=False)
    listed = data.listed
    marks = np.array(listed.marks if listed and listed.marks else [(0, 0)], np.int64).T
    if listed and np.diff(marks[1], append=listed.length).max() <= _COARSEST * target_bytes:
        return marks
    with suppress(Error):  # whoever reads that split will report the damage
        locator = Locator.from_index(data)
        if locator is None and data.file.source.is_local:
            locator = Locator(data)
        if locator is not None:
            bounds = locator.bounds()
            return np.stack([np.arange(len(bounds), dtype=np.int64), bounds])
    return marks
