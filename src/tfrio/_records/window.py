"""`Window` is a buffer that slides along a stream, and `Pace` says how far to fill it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tfrio._storage.store import Reader
from tfrio._wire.block import BLOCK_BYTES, MOST_BLOCK_BYTES, Block, block_bytes_for, rows_in
from tfrio._wire.delimited import count_features
from tfrio._wire.framing import FOOTER_BYTES, FRAME_BYTES, HEADER_BYTES
from tfrio._wire.ranges import Buffer, Ints, new_buffer
from tfrio._wire.spares import Spares
from tfrio.errors import CorruptError, TruncatedError

_spares = Spares()


class Window:
    """The unread bytes are `data[at:end]`. Each fill takes a new buffer, so blocks stay valid.

    Attributes:
        stop: The offset where the stream is known to end, if it is known.
        failure: Why the stream ended early. It is kept until the bytes before it are used up.
    """

    def __init__(self, reader: Reader, offset: int, stop: int | None) -> None:
        self._reader = reader
        self._origin = offset  # of data[0]
        self.stop = stop
        self.data = new_buffer(0)
        self.at = self.end = 0
        self.is_at_end = stop is not None and offset >= stop
        self.failure: CorruptError | None = None

    @property
    def offset(self) -> int:
        return self._origin + self.at

    @property
    def available(self) -> int:
        return self.end - self.at

    def peek(self, size: int) -> bytes:
        return self.data[self.at : min(self.at + size, self.end)].tobytes()

    def fill(self, size: int) -> None:
        """Read until `size` bytes are available, or the stream ends."""
        if self.stop is not None:
            size = min(size, self.stop - self.offset)
        if self.is_at_end or size <= self.available:
            return
        data = _spares.new_buffer(size)
        # A memoryview copies without releasing the GIL. With numpy, the decoding thread would take
        # the GIL here, and the read could not start until it had finished its block.
        data.data[: self.available] = self.data.data[self.at : self.end]
        self.data, self._origin, self.at, self.end = data, self.offset, 0, self.available
        try:
            while self.end < size and (count := self._reader.readinto(data.data[self.end : size])):
                self.end += count
        except CorruptError as failure:
            self.failure = failure
        reached = self._origin + self.end
        self.is_at_end = self.end < size or reached == self.stop
        if self.end < size and self.stop is not None and not self.failure:
            self.failure = TruncatedError(f"the data ends at byte {reached}, not at {self.stop}")

    def require(self, size: int) -> bool:
        """Make `size` bytes available if the stream has them.

        A size is only a claim. Where the end is known, one past it reads nothing; elsewhere the
        buffer at most doubles, so memory follows the bytes that really come.
        """
        if self.stop is not None and self.offset + size > self.stop:
            return False
        while self.available < size and not self.is_at_end:
            step = size if self.stop is not None else min(size, 2 * self.available)
            self.fill(max(step, self.available + BLOCK_BYTES))
        return self.available >= size

    def discard(self, size: int) -> None:
        """Move on by `size` bytes, or to the end, without holding them."""
        while size > self.available and not self.is_at_end:
            size -= self.available
            self.at = self.end
            self.fill(BLOCK_BYTES)
        self.at += min(size, self.available)


_FIRST_BLOCK_BYTES = 1 << 18  # so that a look at the first records is quick
_MOST_FEATURES = 100  # that are counted; more would not make a block larger


class Pace:
    """Chooses the size of each block of one pass.

    Blocks end where batches do, if a batch fits in one, because a batch that spans two blocks has
    to be copied together.

    Args:
        block_bytes: The size to aim for, which is by default `block_bytes_for` the first records.
    """

    def __init__(self, batch_size: int = 1, block_bytes: int | None = None) -> None:
        self.batch_size = batch_size
        self._block_bytes = block_bytes
        self._records = 0
        self._record_bytes = 0.0

    @property
    def block_bytes(self) -> int:
        return BLOCK_BYTES if self._block_bytes is None else self._block_bytes

    def rows_for(self, record_bytes: float) -> int:
        """How many records of this mean size make a block."""
        return rows_in(self.block_bytes, record_bytes, self.batch_size)

    def next_bytes(self) -> int:
        """How many bytes the window should hold for the next block."""
        if not self._record_bytes:
            return min(_FIRST_BLOCK_BYTES, self.block_bytes)
        if not self._is_aligning:
            return self.block_bytes
        records = self.rows_for(self._record_bytes) - self._records % self.batch_size
        spare = records**0.5 + 1  # since the next records may be longer than the last
        return int((records + spare) * self._record_bytes)

    def cut(self, data: Buffer, bounds: Ints, may_hold_back: bool) -> Ints:
        """The bounds of the records that make the next block, out of those that have been read."""
        count = len(bounds) - 1
        self._record_bytes = int(bounds[-1] - bounds[0]) / count
        start, end = int(bounds[0]) + HEADER_BYTES, int(bounds[1]) - FOOTER_BYTES
        self._learn_block_bytes(data, start, end, self._record_bytes)
        spare = (self._records + count) % self.batch_size
        if may_hold_back and self._is_aligning and spare < count:
            count -= spare
        self._records += count
        return bounds[: count + 1]

    def divide(self, records: Block) -> Iterator[Block]:
        """Yield records that were fetched together, in equal blocks of about the usual size."""
        payloads = records.payloads
        size = int(payloads.sizes.sum()) + FRAME_BYTES * len(records)
        start = payloads.starts.item(0)
        end = start + payloads.sizes.item(0)
        self._learn_block_bytes(payloads.data, start, end, size / len(records))
        # `rows_for` would leave a short last block, which costs as many calls as a full one.
        count = max(round(size / self.block_bytes), 1)
        rows = math.ceil(len(records) / count / self.batch_size) * self.batch_size
        for first in range(0, len(records), rows):
            yield records[first : first + rows]

    def _learn_block_bytes(self, data: Buffer, start: int, end: int, record_bytes: float) -> None:
        """Size the blocks by the payload `data[start:end]`, unless they have a size."""
        if self._block_bytes is None:
            features = count_features(data.data, start, end, _MOST_FEATURES)
            self._block_bytes = block_bytes_for(features, record_bytes)

    @property
    def _is_aligning(self) -> bool:
        most_bytes = min(4 * self.block_bytes, MOST_BLOCK_BYTES)
        return 1 < self.batch_size <= most_bytes / self._record_bytes
