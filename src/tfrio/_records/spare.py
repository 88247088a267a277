"""Buffers for reading blocks, which are used again once nothing refers to them.

malloc would often do that too. But it keeps memory apart for each thread, and every pass reads on a
new one. Memory that is new to the process can take longer to get than the read that fills it.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from tfrio._wire.block import MOST_BLOCK_BYTES
from tfrio._wire.ranges import PADDING, Buffer, new_buffer

_LEAST_BYTES = 1 << 20

# One pass holds three buffers: the last block's, this one's, and the one that is being filled.
_spare: deque[Buffer] = deque(maxlen=3)


class _Loan:
    """The owner of an array's memory. numpy keeps it alive for as long as any view of the array."""

    def __init__(self, memory: Buffer, size: int) -> None:
        self._memory = memory
        self._give_back = _spare.append  # at exit, the module's names may be gone
        self.__array_interface__ = memory[:size].__array_interface__

    def __del__(self) -> None:
        self._give_back(self._memory)


def borrow_buffer(size: int) -> Buffer:
    """Return an uninitialised buffer for `size` bytes, as `new_buffer` does."""
    if not _LEAST_BYTES < size <= MOST_BLOCK_BYTES:
        return new_buffer(size)
    try:
        memory = _spare.pop()
    except IndexError:
        memory = new_buffer(0)
    if len(memory) < size + PADDING:
        memory = new_buffer(size + size // 8)  # so that the next blocks fit too
    return np.asarray(_Loan(memory, size + PADDING))
