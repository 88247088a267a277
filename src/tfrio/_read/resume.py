"""Resume states, and the iterator of batches that gives them.

A state is the position of the next record, with hashes of the data, of the view, and of where the
last record came from:

    {"version": 1, "position": 640, "data": "5d3f0c1e9a7b2c44", "view": "0be17a52c6d98f03",
     "last": "91c07e2b"}

Skipped damage shifts the positions after it, and changes a global shuffle. "last" shows whether
damage that is newer than the state has done so. A state may lack it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfrio._columns import UserBatch
from tfrio._limits import parse_json
from tfrio._read.batches import Cursor
from tfrio._read.combining import Combination
from tfrio._read.plan import ENDLESS, Plan, digest
from tfrio._read.reader import Reader
from tfrio._read.views import Repeat, Shuffle, Shuffled, View
from tfrio.errors import FormatError, UsageError

STATE_VERSION = 1


class Batches(Iterator[UserBatch]):
    """The iterator that `Dataset.batches` returns."""

    def __init__(
        self, reader: Reader, size: int, drop_remainder: bool, state: Mapping[str, Any] | str | None
    ) -> None:
        self._reader = reader
        self._whole_batches = size if drop_remainder else 1
        self._resumption = Resumption(reader)
        start = 0 if state is None else self._resumption.load(state)
        self._cursor = cursor_at(start)
        self._batches = reader.batches(size, start, drop_remainder)

    def __next__(self) -> UserBatch:
        batch, self._cursor = next(self._batches)
        return batch

    def state(self) -> dict[str, Any]:
        """Return where the iterator is, as a small dict of JSON values, for `batches(state=)`."""
        return self._resumption.save(self._cursor)

    def close(self) -> None:
        """Close the open file and stop the threads now, without waiting for garbage collection."""
        self._batches.close()


def take_rest(batches: Batches) -> tuple[Reader, int, int]:
    """End an iterator, and return what it had left to give.

    That is its reader's records from a position on, cut down to a multiple of some number.
    """
    batches.close()
    return batches._reader, batches._cursor[0], batches._whole_batches


def cursor_at(position: int) -> Cursor:
    """Return the place at which a pass starts, where no record has been given yet."""
    return position, -1, -1


def name_epoch(plan: Plan, epoch: int) -> Plan:
    """Return the plan whose hash stands for `plan.at_epoch(epoch)` in a loader's state.

    It has the epoch added to every shuffle, even one that a cut holds still.
    """
    if isinstance(plan, Combination):
        return replace(plan, sources=tuple(name_epoch(source, epoch) for source in plan.sources))
    if not isinstance(plan, View):
        return plan
    if isinstance(plan, Shuffled):
        plan = replace(plan, epoch=plan.epoch + epoch)
    passes = plan.times if isinstance(plan, Repeat) else None
    return replace(plan, parent=name_epoch(plan.parent, epoch * (passes or 1)))


class Resumption:
    """Makes and checks the resume states of one view. They hold no path, so the data may move.

    Args:
        named_plan: The plan whose hash the states hold, if it is not the reader's.
    """

    def __init__(self, reader: Reader, named_plan: Plan | None = None) -> None:
        self._reader = reader
        self._named_plan = named_plan or reader.plan
        self._loaded: dict[str, Any] = {}

    @cached_property
    def _digests(self) -> dict[str, str]:
        plan = self._reader.plan
        files = [data.identity() for data in plan.data_files().values()]
        return {"data": digest(files), "view": digest(self._named_plan.describe())}

    @cached_property
    def _shuffled_lengths(self) -> list[int]:
        plans = self._reader.plan.walk()
        return [plan.parent.full_length() for plan in plans if isinstance(plan, Shuffle)]

    def _hash_origin(self, file_number: int, offset: int) -> str:
        return digest([file_number, offset, self._shuffled_lengths])[:8]

    def save(self, cursor: Cursor) -> dict[str, Any]:
        """Return the state of a pass that has come to this place."""
        position, file_number, offset = cursor
        state = {"version": STATE_VERSION, "position": position, **self._digests}
        if offset >= 0:
            state["last"] = self._hash_origin(file_number, offset)
        elif self._loaded.get("position") == position and "last" in self._loaded:
            state["last"] = self._loaded["last"]
        return state

    def load(self, state: Mapping[str, Any] | str) -> int:
        """Return a state's position. Raises if it is not a state of this view of this data."""
        found = parse_json(state) if isinstance(state, str) else state
        position = found.get("position") if isinstance(found, Mapping) else None
        if type(position) is not int or not 0 <= position < ENDLESS:
            raise FormatError("the state is not one that an iterator's state() gave")
        version = found.get("version")
        if version != STATE_VERSION:
            raise FormatError(f"the state's version is {version!r:.20}, not {STATE_VERSION}")
        if found.get("data") != self._digests["data"]:
            raise UsageError("the state was saved from other data")
        if found.get("view") != self._digests["view"]:
            raise UsageError(
                "the state was saved from another view: a seed, epoch, shard or count differs"
            )
        if position and "last" in found and self._has_shifted(position, found["last"]):
            raise UsageError(
                "the data has been damaged since the state was saved, and skipping the damage "
                "changes the order: restore the files, or start again without the state"
            )
        self._loaded = dict(found)
        return position

    def _has_shifted(self, position: int, last: object) -> bool:
        """Return whether the record before `position` is not the one that it was."""
        if not self._reader.skips or not self._reader.can_reread:
            return False
        blocks: Any = self._reader.without_reports().blocks(start=position - 1)
        with closing(blocks):
            block = next(blocks, None)
        if block is None:
            return True
        file_number, _, offset = block.origins[:, 0].tolist()
        return self._hash_origin(file_number, offset) != last
