"""`RecordFile`: one file of records that is being written."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from tfrio._records.manifest import Tally
from tfrio._storage.compression import Deflating
from tfrio._storage.store import Sink
from tfrio._threads import Workers
from tfrio._wire.block import BLOCK_BYTES, Frames

if TYPE_CHECKING:
    from concurrent.futures import Future

_BLOCKS_BEHIND = 2  # how far the writing thread may lag behind the encoder


class RecordFile:
    """Writes framed records and counts them. Large files are compressed and written on a thread.

    Args:
        tally: That of the records already in the sink, when appending.
    """

    def __init__(
        self, sink: Sink, compression: str | None, threaded: bool, tally: Tally | None = None
    ) -> None:
        self.compression = compression
        self.tally = tally or Tally()
        self.is_open = True
        self._sink = Deflating(sink, compression, self.tally.records > 0) if compression else sink
        self._worker = Workers(1) if threaded else None
        self._writes: deque[Future[None]] = deque()

    def write(self, frames: Frames) -> None:
        self.tally.add(frames.bounds, frames.checksums)
        is_worth_a_thread = len(frames.content) >= BLOCK_BYTES // 16
        if self._worker and is_worth_a_thread and self._worker.is_available():
            self._wait(_BLOCKS_BEHIND)
            self._writes.append(self._worker.submit(self._sink.write, frames.content))
        else:
            self._wait(0)
            self._sink.write(frames.content)

    def _wait(self, allowed: int) -> None:
        while len(self._writes) > allowed:
            self._writes[0].result()
            self._writes.popleft()

    def flush(self) -> None:
        self._wait(0)
        self._sink.flush()

    def close(self, sync: bool) -> None:
        if self.is_open:
            self._wait(0)
            self._sink.close(sync)
            self._release()

    def abandon(self) -> None:
        if self.is_open:
            sink = self._sink
            # Newest first, or the thread could write a block that follows a cancelled one.
            begun = [write for write in reversed(self._writes) if not write.cancel()]
            self._release()
            for write in begun:
                write.exception()  # waits: the file must not close under the thread
            sink.abandon()

    def _release(self) -> None:
        self.is_open = False
        del self._sink  # a compressor holds 400 kB, and there may be thousands of shards
        if self._worker:
            self._worker.close()
