"""`shuffle(buffer=)`, the shuffle for records that can only be read in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from tfrio._read.files import Root
from tfrio._read.permutation import choices, key_of, shuffled_range
from tfrio._read.plan import Plan, Run, skip_records
from tfrio._read.views import Shuffled
from tfrio._records.window import Pace
from tfrio._wire.block import BLOCK_BYTES, Block
from tfrio._wire.ranges import Ints, Values, object_array
from tfrio.errors import UsageError

_FILES_AT_ONCE = 16  # part of the order: changing it changes every buffered shuffle


@dataclass(frozen=True, eq=False)
class BufferShuffle(Shuffled):
    """Once the buffer holds `size` records, each new record replaces a random one, which comes out.

    Directly over several files, it first shuffles the files and takes their records in turn.
    """

    size: int

    def _tag(self) -> list[Any]:
        return ["BufferShuffle", self.seed, self.epoch, self.size]

    def _call(self) -> str:
        return f"shuffle({self._arguments()}, buffer={self.size})"

    @property
    def is_scattered(self) -> bool:
        return False

    def why_not_indexable(self) -> str | None:
        return "it is shuffled through a buffer"

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        raise UsageError("a view that is shuffled through a buffer has no random access")

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        return skip_records(self._shuffle(run), start)

    def _read_incoming(self, run: Run) -> Iterator[Block]:
        files = self.parent.each_file() if isinstance(self.parent, Root) else []
        if len(files) < 2:
            # The buffer copies each block twice, so they are kept small.
            yield from self.parent.blocks(replace(run, pace=Pace(1, BLOCK_BYTES)))
            return
        order = shuffled_range(key_of(self.seed, self.epoch, 1), len(files))
        for group in np.array_split(order, -(-len(order) // _FILES_AT_ONCE)):
            yield from _interleave([files[place] for place in group], run)

    def _shuffle(self, run: Run) -> Iterator[Block]:
        key = key_of(self.seed, self.epoch, 2)
        incoming = self._read_incoming(run)
        payloads, origins, rest = fill_buffer(incoming, self.size)
        seen = 0
        for block in chain([rest] if rest else [], incoming):
            positions = np.arange(seen, seen + len(block), dtype=np.int64)
            slots = choices(key, positions, len(payloads))
            seen += len(block)
            yield exchange(payloads, origins, block, slots)
        order = shuffled_range(key_of(self.seed, self.epoch, 3), len(payloads))
        for rows in np.array_split(order, sum(map(len, payloads)) // BLOCK_BYTES + 1):
            if len(rows):
                yield Block.of(payloads[rows].tolist(), origins[:, rows])


def fill_buffer(blocks: Iterator[Block], size: int) -> tuple[Values, Ints, Block | None]:
    """Return the first `size` payloads, their origins, and what is left of the last block."""
    payloads: list[bytes] = []
    origins = [np.zeros((3, 0), np.int64)]
    rest = None
    while len(payloads) < size:
        block = next(blocks, None)
        if not block:
            break
        taken, rest = block[: size - len(payloads)], block[size - len(payloads) :]
        payloads += taken.payloads.tolist()
        origins.append(taken.origins)
    return object_array(payloads), np.concatenate(origins, axis=1), rest


def exchange(payloads: Values, origins: Ints, block: Block, slots: Ints) -> Block:
    """Put each record of the block in its slot of the buffer, and return those that come out.

    If two records of the block have the same slot, the later one replaces the earlier.
    """
    by_slot = np.argsort(slots, kind="stable")
    repeats = slots[by_slot[1:]] == slots[by_slot[:-1]]
    followers, leaders = by_slot[1:][repeats], by_slot[:-1][repeats]
    last_in_slot = by_slot[np.append(~repeats, True)]

    new_payloads = block.payloads.objects()
    out_payloads, out_origins = payloads[slots], origins[:, slots]
    out_payloads[followers] = new_payloads[leaders]
    out_origins[:, followers] = block.origins[:, leaders]
    payloads[slots[last_in_slot]] = new_payloads[last_in_slot]
    origins[:, slots[last_in_slot]] = block.origins[:, last_in_slot]
    return Block.of(out_payloads.tolist(), out_origins)


def _refill(
    heads: Iterable[tuple[Block | None, Iterator[Block]]],
) -> list[tuple[Block, Iterator[Block]]]:
    """Replace each empty block by the next of its stream, and drop the streams that have ended."""
    filled = []
    for rest, stream in heads:
        block = rest or next(stream, None)
        if block:
            filled.append((block, stream))
    return filled


def _interleave(files: list[Plan], run: Run) -> Iterator[Block]:
    """Yield one record from each file in turn, until all have ended."""
    share = BLOCK_BYTES // len(files)
    streams = [file.blocks(Run(run.losses, 1, Pace(1, share))) for file in files]
    heads = _refill((None, stream) for stream in streams)
    while heads:
        blocks = []
        # The files' blocks end at different records, so each step may be short. Join several.
        gathered = 0
        while heads and gathered < BLOCK_BYTES:
            rounds = min(len(block) for block, _ in heads)
            joined = Block.join([block[:rounds] for block, _ in heads])
            rows = np.arange(len(joined), dtype=np.int64)
            blocks.append(joined[rows.reshape(len(heads), rounds).T.ravel()])
            gathered += len(joined.payloads.data) + 16 * len(joined)
            heads = _refill((block[rounds:], stream) for block, stream in heads)
        yield blocks[0] if len(blocks) == 1 else Block.join(blocks)
