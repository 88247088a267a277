"""`Dataset.filter`: the view that chooses records by their values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfrio._columns import Batch, UserBatch, is_masked
from tfrio._read.decoding import Decoding
from tfrio._read.loop import DecodedBlock, DecodeLoop
from tfrio._read.plan import ENDLESS, Effort, EpochEffect, HeldLosses, Plan, Run, skip_records
from tfrio._read.views import Range, Repeat, Shuffled, View, stream_positions
from tfrio._records.framer import Loss
from tfrio._wire.block import Block
from tfrio._wire.ranges import Flags, Ints
from tfrio.errors import UsageError


@dataclass(frozen=True)
class Condition:
    """The user's function, and how to decode the batches that it is given.

    Attributes:
        columns: The names that the user gave, which resume states depend on.
        skips: Whether `on_error` skips the records that cannot be decoded.
    """

    fn: Callable[[UserBatch], Any]
    columns: Sequence[str] | None
    decoding: Decoding
    skips: bool

    def mask(self, batch: Batch, count: int) -> Flags:
        returned = self.fn(batch)
        # Testing an optional column gives a masked array. A row with no value does not pass.
        mask: Flags = np.ma.filled(returned, False) if is_masked(returned) else np.asarray(returned)
        if mask.dtype != np.bool_ or mask.shape not in ((count,), (count, 1)):
            raise UsageError(
                f"filter's function is given a batch of {count} records and must return one "
                f"boolean for each, not {type(returned).__name__} ({mask.dtype}, of shape "
                f"{mask.shape})"
            )
        return mask.reshape(count)


def filtered(plan: Plan, condition: Condition) -> Plan:
    """Return the plan of the records that meet the condition."""
    if isinstance(plan, Repeat) and _can_filter_each_pass(plan):
        return replace(plan, parent=filtered(plan.parent, condition))
    return Filter(plan, condition)


def _can_filter_each_pass(plan: Repeat) -> bool:
    """Return whether to filter inside the repeat, which gives the same records.

    A resume can then skip whole passes, and a filter that keeps nothing comes to an end. Saved
    states hold the hash of the resulting plan, so the answer for a plan must never change.
    """
    cuts = [part for part in plan.walk() if isinstance(part, Range)]
    cuts_a_shuffle = any(isinstance(part, Shuffled) for cut in cuts for part in cut.walk())
    return plan.epoch_effect <= EpochEffect.ORDER and not cuts_a_shuffle


@dataclass(frozen=True, eq=False)
class Filter(View):
    """Streaming tests the records as they come. Random access first tests them all, once.

    After that, streaming uses those answers too, so the view keeps the length that it has given.
    """

    condition: Condition

    def _tag(self) -> list[Any]:
        return ["Filter", self.condition.columns]

    def _call(self) -> str:
        fn, columns = self.condition.fn, self.condition.columns
        name = getattr(fn, "__name__", type(fn).__name__)  # its repr would hold an address
        return f"filter({name})" if columns is None else f"filter({name}, columns={columns})"

    @property
    def is_scattered(self) -> bool:
        return False

    @property
    def epoch_effect(self) -> EpochEffect:
        effect = self.parent.epoch_effect
        return EpochEffect.LENGTH if effect is EpochEffect.RECORDS else effect

    def length(self, effort: Effort) -> int | None:
        if effort < (Effort.KNOWN if self._is_scanned else Effort.ANY):
            return None
        if self.is_endless and self.parent.full_length() == ENDLESS:
            return ENDLESS
        return len(self._scan[0])

    def why_not_indexable(self) -> str | None:
        if self.is_endless:
            return "it is filtered after it repeats for ever"
        if self.epoch_effect is not EpochEffect.NOTHING:  # each epoch would need a scan of its own
            return self.parent.why_not_indexable() or "it is filtered after a shuffle, not before"
        return self.parent.why_not_indexable()

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        kept, losses = self._scan
        run.losses.report_once(losses)
        return self.parent.fetch(run, kept[positions], most_bytes)

    def payload_at(self, position: int, epoch: int = 0) -> bytes | None:
        kept, losses = self._scan
        return None if losses else self.parent.payload_at(kept.item(position))

    @property
    def _is_scanned(self) -> bool:
        return "_scan" in vars(self)

    @cached_property
    def _scan(self) -> tuple[Ints, list[Loss]]:
        """The parent's positions that pass, and the records that could not be decoded."""
        # The parent reports its own losses whenever records are fetched from it.
        blocks = self.parent.blocks(Run(HeldLosses(self.condition.skips)))
        losses = HeldLosses(self.condition.skips)
        kept = [piece.positions[mask] for piece, mask in self._tested(blocks, Run(losses))]
        return np.concatenate([np.zeros(0, np.int64), *kept]), losses.held

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        if self._is_scanned:
            kept, losses = self._scan
            run.losses.report_once(losses)
            return stream_positions(self.parent, run, kept[start:])
        # The decoding gets a `Run` of its own, because block sizes should suit the final decoder.
        tested = self._tested(self.parent.blocks(run), Run(run.losses, run.threads))
        return skip_records((piece.block[np.flatnonzero(mask)] for piece, mask in tested), start)

    def _tested(self, blocks: Iterable[Block], run: Run) -> Iterator[tuple[DecodedBlock, Flags]]:
        decoder = self.condition.decoding.new_decoder()
        for piece in DecodeLoop(decoder, run, self).pieces(blocks):
            count = len(piece.positions)
            yield piece, self.condition.mask(decoder.batch(piece.columns, count), count)
        decoder.finish()
