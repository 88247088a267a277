"""A stream of bytes to verified blocks. Both checksums of every record are always checked."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfrio._hints import hinted
from tfrio._records.manifest import Tally
from tfrio._records.recover import Recovery
from tfrio._records.window import Pace, Window
from tfrio._wire.block import BLOCK_BYTES, Block
from tfrio._wire.framing import (
    FRAME_BYTES,
    HEADER_BYTES,
    checked_length,
    count_intact,
    find_bounds,
    search_headers,
)
from tfrio._wire.ranges import Spans
from tfrio._wire.recognise import HEAD_BYTES, foreign_kind, is_nearly_header
from tfrio.errors import CorruptError, Error, FormatError, LimitError, TruncatedError

_REACH_AFTER_DAMAGE = 1 << 10  # it doubles from here, so dense damage costs linear time


class Loss(NamedTuple):
    """Bytes that were passed over, and the error that they would have raised."""

    error: Error
    length: int


@dataclass
class Framer:
    """Reads one file, or a stretch of one.

    Attributes:
        record: The number of the next record. A damaged stretch counts as one.
        is_known: The file is known to hold records, so a bad start is damage, not another format.
    """

    window: Window
    path: str
    file_number: int
    record: int
    max_record_bytes: int
    is_known: bool
    tally: Tally | None = None

    def blocks(self, pace: Pace, skips: bool) -> Generator[Block | Loss, None, None]:
        """Every good record. Damage raises, after the records before it, unless `skips` is set."""
        window = self.window
        recovery = Recovery(window, self.max_record_bytes)
        reach = None
        while True:
            if reach is None:
                window.fill(pace.next_bytes())
            if not window.require(1) and not window.failure:
                return
            try:
                block = self._next_block(pace, reach)
            except Error as error:
                error.path, error.record, error.offset = self.path, self.record, window.offset
                if not skips:
                    raise
                if error is window.failure:
                    window.failure = None
                start = window.offset
                recovery.pass_damage()
                yield Loss(error, window.offset - start)
                self.record += 1
                reach = _REACH_AFTER_DAMAGE
            else:
                yield block
                reach = 2 * reach if reach and reach < BLOCK_BYTES else None

    def _next_block(self, pace: Pace, reach: int | None) -> Block:
        """At least one record, or the error of the very next one."""
        window = self.window
        size = self._require_record()
        end = window.end if reach is None else min(window.at + max(reach, size), window.end)
        bounds = find_bounds(window.data, window.at, end)
        if end - window.at > self.max_record_bytes:
            is_too_long = np.diff(bounds) - FRAME_BYTES > self.max_record_bytes
            if is_too_long.any():
                bounds = bounds[: is_too_long.argmax() + 1]
        bounds = pace.cut(window.data, bounds, may_hold_back=not window.is_at_end)
        count, checksums = count_intact(window.data, bounds)
        if not count:
            raise CorruptError("the payload does not match its checksum")
        bounds = bounds[: count + 1]

        origins = np.empty((3, count), np.int64)
        origins[0] = self.file_number
        origins[1] = np.arange(self.record, self.record + count, dtype=np.int64)
        origins[2] = bounds[:-1] + (window.offset - window.at)
        if self.tally:
            self.tally.add(bounds, checksums)
        self.record += count
        window.at = int(bounds[-1])
        sizes = bounds[1:] - bounds[:-1] - FRAME_BYTES
        return Block(Spans(window.data, bounds[:-1] + HEADER_BYTES, sizes), origins)

    def _require_record(self) -> int:
        """The next record's size. Its header is checked before any more is read."""
        window = self.window
        has_header = window.require(HEADER_BYTES)
        length = checked_length(window.data.data, window.at) if has_header else None
        if length is None:
            self._check_is_records()
            if has_header:
                raise CorruptError("the length does not match its checksum")
            raise self._cut_short(HEADER_BYTES, "a header")
        if length > self.max_record_bytes:
            raise LimitError(
                hinted(
                    f"claims {length} bytes, past the limit of {self.max_record_bytes}",
                    "it is set by {}",
                    f"max_record_bytes={self.max_record_bytes}",
                )
            )
        try:
            has_record = window.require(length + FRAME_BYTES)
        except MemoryError:
            raise LimitError(f"claims {length} bytes, which do not fit in memory") from None
        if not has_record:
            raise self._cut_short(length + FRAME_BYTES, "the record")
        return length + FRAME_BYTES

    def _cut_short(self, size: int, what: str) -> Error:
        window = self.window
        remaining = window.available if window.stop is None else window.stop - window.offset
        return window.failure or TruncatedError(
            f"the file is cut short: {what} needs {size} bytes, {remaining} remain"
        )

    def _check_is_records(self) -> None:
        """A bad first header is damage only if there is some sign of records."""
        window = self.window
        head = window.peek(HEAD_BYTES)
        if window.offset or self.is_known or is_nearly_header(head):
            return
        if len(head) < HEADER_BYTES and window.failure:
            return
        kind = foreign_kind(head)
        if kind:
            raise FormatError(f"not a TFRecord file: it looks like {kind}")
        if len(head) < HEADER_BYTES:
            return
        if len(search_headers(window.data, window.at, window.end)) == 0:
            raise FormatError(
                f"not a TFRecord file, or its start is damaged: {head[:12].hex(' ')} ..."
            )
