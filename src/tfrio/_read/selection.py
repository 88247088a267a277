"""`Select`, the view of given positions. `random_split` and `drop_duplicates` give one too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfrio._columns import is_masked
from tfrio._read.access import PositionError, check_positions, refuse_access
from tfrio._read.plan import ENDLESS, Effort, EpochEffect, Plan, Run
from tfrio._read.reader import Reader
from tfrio._read.views import View, stream_positions
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints, Values
from tfrio.errors import UsageError

# Fetching a record costs a few times as much as streaming past it. So fewer than one record in
# this many are fetched, even if they are in order.
_SPARSE = 16


@dataclass(frozen=True, eq=False)
class Select(View):
    """The records at `positions` of the parent. As with a cut, they never change with the epoch."""

    positions: Ints

    @cached_property
    def _hash(self) -> str:
        from hashlib import sha256

        return sha256(np.ascontiguousarray(self.positions, "<i8").data).hexdigest()[:16]

    def _tag(self) -> list[Any]:
        return ["Select", self._hash]

    def _call(self) -> str:
        return f"select(#{self._hash[:8]})"

    def length(self, effort: Effort) -> int:
        return len(self.positions)

    @property
    def is_endless(self) -> bool:
        return False

    def at_epoch(self, epoch: int) -> Plan:
        return self

    @property
    def epoch_effect(self) -> EpochEffect:
        return EpochEffect.NOTHING

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        raise UsageError('shard(by="file") must come before records are chosen: use by="record"')

    @cached_property
    def ascends(self) -> bool:
        """Whether one pass in order meets the records in turn."""
        return not np.any(self.positions[1:] < self.positions[:-1])

    @property
    def is_scattered(self) -> bool:
        if not self.ascends or self.parent.is_scattered:
            return True
        if self.parent.why_not_indexable() or not len(self.positions):
            return False
        return _SPARSE * len(self.positions) < int(self.positions[-1] - self.positions[0])

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        return self.parent.fetch(run, self.positions[positions], most_bytes)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        return self.parent.payload_at(self.positions.item(position))

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        return stream_positions(self.parent, run, self.positions[start:])


def select(reader: Reader, chosen: Any) -> Select:
    """Return the view of a user's index array, list or mask, once that is checked."""
    indices = _as_indices(chosen)
    if reader.plan.is_endless or not reader.can_reread:
        if indices.dtype == np.bool_ or np.any(indices < 0):
            raise PositionError("the length is not known, so positions are integers from 0")
        length = ENDLESS
    else:
        length = reader.plan.full_length()
    view = Select(reader.plan, check_positions(indices, length))
    obstacle = None if view.ascends else reader.plan.why_not_indexable()
    if obstacle:
        cause = f"positions out of order need random access, and there is none, because {obstacle}"
        raise refuse_access(reader.plan, cause, "positions that ascend")
    if reader.skips and length != ENDLESS:
        _check_rows_match(reader, length)
    return view


def _check_rows_match(reader: Reader, length: int) -> None:
    """Refuse if reading leaves out some records, since its rows then have other positions."""
    if reader.decoding.refusal:
        return
    pieces = reader.without_reports().map(reader.decoding.new_decoder(), may_divide=True)
    rows = sum(len(piece.positions) for piece in pieces)
    if 0 < rows < length:  # records that are not Examples give no rows, and are chosen as payloads
        raise UsageError(
            f"on_error skips {length - rows} of the {length} records because they do not decode, "
            "so the rows that are read do not match the positions: save a clean copy with "
            "tfrio.write(dest, dataset), and select from that"
        )


def _as_indices(chosen: Any) -> Values:
    if is_masked(chosen) and chosen.dtype == np.bool_:
        chosen = chosen.filled(False)  # as in `filter`, a row with no value does not pass
    indices = np.asarray(chosen)
    if is_masked(chosen) and np.ma.is_masked(chosen):
        raise PositionError("some of the positions are masked")
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "biu"):
        raise PositionError(
            "select takes a list of integers, or one boolean for each record, not "
            f"{type(chosen).__name__} ({indices.dtype}, of shape {indices.shape})"
        )
    return indices
