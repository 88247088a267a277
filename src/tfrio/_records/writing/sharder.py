"""Deciding which file each record goes in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfrio._framing.block import Frames
from tfrio._records.writing.output import Output
from tfrio._records.writing.record_file import RecordFile


def even_sizes(records: int, shards: int) -> list[int]:
    """Sizes that differ by one at most, the larger first."""
    return [records // shards + (number < records % shards) for number in range(shards)]


class Sharder:
    """Fills one file after another, up to the limits or to the `sizes` given for each."""

    def __init__(
        self,
        output: Output,
        max_records: int | None,
        max_bytes: int | None,
        sizes: Sequence[int] = (),
    ) -> None:
        self._output = output
        self._max_records = max_records
        self._max_bytes = max_bytes
        self._sizes = sizes
        self._started = 0
        self._file: RecordFile | None = None

    @property
    def file(self) -> RecordFile:
        """The file being filled."""
        return self._file or self.next_file()

    def next_file(self, ends_last: bool = True) -> RecordFile:
        if self._file and ends_last:
            self._output.end_file(self._file)
        self._file = self._output.new_file()
        self._started += 1
        return self._file

    def write(self, frames: Frames) -> None:
        while len(frames):
            if count := self._room_for(frames):
                self.file.write(frames.cut(0, count))
                frames = frames.cut(count, len(frames))
            else:
                self.next_file()

    def _room_for(self, frames: Frames) -> int:
        tally, count = self.file.tally, len(frames)
        limit = self._sizes[self._started - 1] if self._sizes else self._max_records
        if limit is not None:
            count = min(count, limit - tally.records)
        if self._max_bytes is not None:
            end = frames.bounds[0] + self._max_bytes - tally.length
            fitting = int(np.searchsorted(frames.bounds[1:], end, side="right"))
            count = min(count, max(fitting, not tally.records))  # one long record gets its own file
        return count

    def finish(self) -> None:
        """End the last file, after making any that are owed. There is always at least one."""
        while self._started < len(self._sizes):
            self.next_file()
        self._output.end_file(self.file)
