"""How much to read at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tfrio._framing.block import BLOCK_BYTES
from tfrio._wire.ranges import Ints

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
