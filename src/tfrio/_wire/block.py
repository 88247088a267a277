"""The units that flow through tfrio: a `Block` on the way in, and `Frames` on the way out.

`block_bytes_for` is the one rule for their size, in reading and in writing, and `regrouped` makes
them end where batches do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from tfrio._wire.framing import (
    FOOTER_BYTES,
    FRAME_BYTES,
    HEADER_BYTES,
    length_checksums,
    payload_checksums,
)
from tfrio._wire.ranges import (
    Buffer,
    Ints,
    Spans,
    Values,
    copy_ranges,
    new_buffer,
    offsets_from_lengths,
    windows,
)
from tfrio.errors import Error

# Large enough to hide Python's cost per call, and small enough to stay in the L3 cache. It is the
# size for work that only moves bytes.
BLOCK_BYTES = 1 << 22
# glibc maps an array larger than this afresh each time, and the system then has to clear it.
MOST_BLOCK_BYTES = 1 << 25
# Each feature costs a few dozen numpy calls in each block, and two threads hand over the GIL at
# every call. Measured by the "table" and "wide" benchmarks.
_BYTES_PER_FEATURE = 1 << 18
# Copying long strings holds the GIL, so those calls cannot overlap the next block's. Measured by
# the "large" and "chess" benchmarks.
_LONG_RECORD_BYTES = 1 << 14


def block_bytes_for(features: int, record_bytes: float = 0) -> int:
    """How large a block to work on: 8 MiB, 16 for long records, or up to 24 for many features."""
    least = (4 if record_bytes > _LONG_RECORD_BYTES else 2) * BLOCK_BYTES
    return min(max(features * _BYTES_PER_FEATURE, least), 6 * BLOCK_BYTES)


def rows_in(size: int, row_bytes: float, batch_size: int = 1) -> int:
    """How many rows come nearest to `size` bytes, as one or more whole batches."""
    return max(round(size / max(row_bytes, 1) / batch_size), 1) * batch_size


@dataclass(slots=True)
class Block:
    """Verified payloads in one buffer, and where each came from.

    Attributes:
        origins: A (3, n) array: each record's file number, record number and offset.
    """

    payloads: Spans
    origins: Ints

    @classmethod
    def of(cls, payloads: Sequence[bytes], origins: Ints | None = None) -> Block:
        """From payloads in memory. Without origins, they are numbered from 0."""
        if origins is None:
            origins = np.zeros((3, len(payloads)), np.int64)
            origins[1] = np.arange(len(payloads), dtype=np.int64)
        padded = Spans.of([*payloads, new_buffer(0).tobytes()])
        return cls(padded[:-1], origins)

    @classmethod
    def join(cls, blocks: Sequence[Block]) -> Block:
        """The blocks' records in turn, copied to a buffer of their own."""
        sizes = np.concatenate([block.payloads.sizes for block in blocks])
        offsets = offsets_from_lengths(sizes)
        data = new_buffer(int(offsets[-1]))
        row = 0
        for block in blocks:
            part = block.payloads
            copy_ranges(data, offsets[row : row + len(part)], part.data, part.starts, part.sizes)
            row += len(part)
        origins = np.concatenate([block.origins for block in blocks], axis=1)
        return cls(Spans(data, offsets[:-1], sizes), origins)

    def __len__(self) -> int:
        return len(self.payloads)

    def __getitem__(self, rows: slice | Values) -> Block:
        return Block(self.payloads[rows], self.origins[:, rows])


@dataclass(slots=True)
class Frames:
    """Framed records, end to end, as they go into a file.

    Attributes:
        bounds: The n+1 offsets of the records in `data`.
        is_sealed: Whether the lengths and checksums are there. They are written when first needed,
            so records that are only taken apart again never pay for them.
    """

    data: Buffer
    bounds: Ints
    is_sealed: bool = True

    @classmethod
    def allocate(cls, sizes: Ints) -> Frames:
        """Room for payloads of these sizes. Fill `payloads` before anything else."""
        bounds = offsets_from_lengths(sizes + FRAME_BYTES)
        return cls(new_buffer(int(bounds[-1])), bounds, is_sealed=False)

    @classmethod
    def around(cls, payloads: Spans) -> Frames:
        """The payloads, framed."""
        frames = cls.allocate(payloads.sizes)
        starts = frames.payloads.starts
        copy_ranges(frames.data, starts, payloads.data, payloads.starts, payloads.sizes)
        return frames.seal()

    @property
    def payloads(self) -> Spans:
        return Spans(self.data, self.bounds[:-1] + HEADER_BYTES, np.diff(self.bounds) - FRAME_BYTES)

    @property
    def content(self) -> memoryview:
        return self.seal().data.data[self.bounds[0] : self.bounds[-1]]

    @property
    def checksums(self) -> Values:
        """The payloads' stored checksums."""
        return windows(self.seal().data, "<u4")[self.bounds[1:] - FOOTER_BYTES]

    def seal(self) -> Frames:
        """Write the lengths and checksums, unless they are there."""
        if self.is_sealed:
            return self
        payloads = self.payloads
        words = windows(self.data, "<u4")
        windows(self.data, "<i8")[self.bounds[:-1]] = payloads.sizes
        words[self.bounds[:-1] + 8] = length_checksums(payloads.sizes)
        words[self.bounds[1:] - FOOTER_BYTES] = payload_checksums(payloads)
        self.is_sealed = True
        return self

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def cut(self, start: int, stop: int) -> Frames:
        """Records `start` to `stop`, not copied."""
        return Frames(self.seal().data, self.bounds[start : stop + 1])


class _Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self: ...


Part = TypeVar("Part", bound=_Sliceable)


def regrouped(
    parts: Iterable[Part], size: int, join: Callable[[Sequence[Part]], Part]
) -> Iterator[Part]:
    """The same rows, in parts that each hold a whole number of batches of `size` rows.

    Only the last part may be shorter than `size`. With `size` 4, parts of 10, 1 and 7 rows become
    parts of 8, 4, 4 and 2. Only the batches that span two parts are copied. If reading fails, the
    rows before the failure come first.
    """
    held: list[Part] = []  # the start of a batch
    held_rows = 0
    try:
        for part in parts:
            start = min(-held_rows % size, len(part))
            stop = len(part) - (len(part) - start) % size
            if start and held_rows + start == size:
                yield join([*held, part[:start]])
                held, held_rows = [], 0
            elif start:
                # Joined alone, a few rows no longer keep a large buffer alive.
                held, held_rows = [*held, join([part[:start]])], held_rows + start
            if stop > start:
                yield part if stop - start == len(part) else part[start:stop]
            if stop < len(part):
                held, held_rows = [part[stop:]], len(part) - stop
    except Error:
        if held:
            yield join(held)
        raise
    if held:
        yield join(held)
