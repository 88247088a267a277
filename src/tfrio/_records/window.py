"""A buffer that slides along a stream.

How much to read at a time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tfrio._storage.store import Reader
from tfrio._wire.block import BLOCK_BYTES
from tfrio._wire.ranges import Ints, new_buffer
from tfrio.errors import CorruptError, TruncatedError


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
        data = new_buffer(size)
        data[: self.available] = self.data[self.at : self.end]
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
_LONG_RECORD = 1 << 15  # few of these fit a block, so its fixed cost counts for more (`large`)


@dataclass
class Pace:
    """Sizes blocks so that they end where batches do, which saves joining the two parts of one."""

    batch_size: int = 1
    block_bytes: int = BLOCK_BYTES
    _records: int = 0
    _record_bytes: float = 0

    def next_bytes(self) -> int:
        if not self._record_bytes:
            return min(_FIRST_BLOCK_BYTES, self.block_bytes)
        wanted = self.block_bytes * (2 if self._record_bytes > _LONG_RECORD else 1)
        if not self._is_aligning:
            return wanted
        batches = max(math.ceil(wanted / (self._record_bytes * self.batch_size)), 1)
        records = batches * self.batch_size - self._records % self.batch_size
        return int((records + records**0.5 + 1) * self._record_bytes)

    def cut(self, bounds: Ints, may_hold_back: bool) -> Ints:
        count = len(bounds) - 1
        self._record_bytes = int(bounds[-1] - bounds[0]) / count
        spare = (self._records + count) % self.batch_size
        if may_hold_back and self._is_aligning and spare < count:
            count -= spare
        self._records += count
        return bounds[: count + 1]

    @property
    def _is_aligning(self) -> bool:
        return 1 < self.batch_size < 3 * self.block_bytes / self._record_bytes
