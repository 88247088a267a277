"""Large buffers that are used again once nothing refers to them.

malloc would often do that too. But it keeps memory apart for each thread, and every pass works on
new threads. Memory that is new to the process can take longer to get than to fill.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from tfrio._wire.block import MOST_BLOCK_BYTES
from tfrio._wire.ranges import PADDING, Buffer, new_buffer

_LEAST_BYTES = 1 << 20
_KEPT = 3  # as many as one pass holds: the last result, this one, and the one that is being made


class _Loan:
    """The owner of an array's memory. numpy keeps it alive for as long as any view of the array."""

    def __init__(self, memory: Buffer, size: int, spares: deque[Buffer]) -> None:
        self._memory = memory
        self._spares = spares
        self.__array_interface__ = memory[:size].__array_interface__

    def __del__(self) -> None:
        self._spares.append(self._memory)


class Spares:
    """The memory of the last few buffers of one kind. Any thread may use it.

    Args:
        most_bytes: Larger buffers are not kept.
    """

    def __init__(self, most_bytes: int = MOST_BLOCK_BYTES) -> None:
        self._most_bytes = most_bytes
        self._spares: deque[Buffer] = deque(maxlen=_KEPT)

    def new_buffer(self, size: int) -> Buffer:
        """Return an uninitialised buffer for `size` bytes, with its padding."""
        if not _LEAST_BYTES < size <= self._most_bytes:
            return new_buffer(size)
        try:
            memory = self._spares.pop()
        except IndexError:
            memory = new_buffer(0)
        if len(memory) > 4 * size:  # it would be wasted if the buffer were kept
            self._spares.append(memory)
            return new_buffer(size)
        if len(memory) < size + PADDING:
            del memory  # so that the two are never held together
            memory = new_buffer(size + size // 16)  # so that the next ones fit too
        return np.asarray(_Loan(memory, size + PADDING, self._spares))
