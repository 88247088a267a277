"""Where each record of a plain file is: from its manifest, an index or a scan of its headers."""

from __future__ import annotations

from collections import deque
from itertools import pairwise

import numpy as np

from tfrio._framing.block import BLOCK_BYTES
from tfrio._framing.boundaries import are_headers, find_bounds
from tfrio._framing.checksum import FRAME_BYTES, HEADER_BYTES, checked_length
from tfrio._records.manifest import HOW_TO_IGNORE
from tfrio._records.reading.data_file import DataFile, Mark
from tfrio._records.reading.framer import Loss
from tfrio._records.reading.index import read_index
from tfrio._wire.ranges import Ints, new_buffer
from tfrio.errors import CorruptError

# Past this size, hopping from header to header beats reading the bytes between them.
_HOP_BYTES = 1 << 16


class Locator:
    """The offsets of one file's records, at eight bytes a record.

    With a manifest, only the stretch between two marks is scanned, when it is first needed.

    Attributes:
        losses: The damage that was passed over, if the file's options skip it.
    """

    def __init__(self, data: DataFile, bounds: Ints | None = None) -> None:
        self._data = data
        self._unscanned: dict[int, tuple[Mark, Mark]] = {}
        self._mark_records = np.zeros(1, np.int64)
        self._ends: Ints | None = None  # only where damage leaves gaps between records
        self.losses: list[Loss] = []
        self.info = data.file.info
        if bounds is not None:
            self._bounds = bounds
        elif data.options.skips:
            self._scan_past_damage()
        elif listed := data.listed:
            marks = [*map(Mark._make, listed.marks), Mark(listed.records, listed.length)]
            self._unscanned = dict(enumerate(pairwise(marks)))
            self._mark_records = np.array([mark.record for mark in marks])
            self._bounds = np.zeros(listed.records + 1, np.int64)
        else:
            self._bounds = scan_headers(data, Mark(0, 0), data.file.info.size or 0)
            if data.entry or data.expected_records is not None:  # its end says if it is cut
                deque(data.blocks(Mark(len(self), int(self._bounds[-1]))), 0)

    @classmethod
    def from_index(cls, data: DataFile) -> Locator | None:
        """From an index, where one fits and would save a scan."""
        if data.options.skips or (data.entry and (not data.is_whole or data.file.source.is_local)):
            return None
        bounds = read_index(data.file)
        records = data.listed.records if data.listed else data.expected_records
        if bounds is None or records not in (None, len(bounds) - 1):
            return None
        return cls(data, bounds)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def bounds(self) -> Ints:
        """The n+1 offsets of every record, and of the file's end."""
        for stretch in list(self._unscanned):
            self._scan(stretch)
        return self._bounds

    def first_at(self, mark: Mark) -> int:
        """The place of the first record at or after a mark. Skipped damage shifts the places."""
        return int(np.searchsorted(self._bounds, mark.offset)) if self.losses else mark.record

    def spans(self, records: Ints) -> tuple[Ints, Ints]:
        """The offsets and framed sizes of these records."""
        if self._unscanned:
            stretches = np.searchsorted(self._mark_records, records, side="right") - 1
            for stretch in self._unscanned.keys() & set(stretches.tolist()):
                self._scan(stretch)
        starts = self._bounds[records]
        ends = self._bounds[records + 1] if self._ends is None else self._ends[records]
        return starts, ends - starts

    def _scan(self, stretch: int) -> None:
        if (marks := self._unscanned.get(stretch)) is None:
            return
        start, end = marks
        bounds = scan_headers(self._data, start, end.offset)
        if len(bounds) - 1 != end.record - start.record:
            message = f"the records are not where the manifest says; {HOW_TO_IGNORE}"
            raise CorruptError(
                message, path=self._data.path, record=start.record, offset=start.offset
            )
        self._bounds[start.record : end.record + 1] = bounds
        self._unscanned.pop(stretch, None)

    def _scan_past_damage(self) -> None:
        starts, sizes = [], [np.zeros(0, np.int64)]
        for item in self._data.blocks():
            if isinstance(item, Loss):
                self.losses.append(item)
            else:
                starts.append(item.origins[2].copy())
                sizes.append(item.payloads.sizes)
        self._bounds = np.concatenate([*starts, [self._data.file.info.size or 0]])
        if self.losses:
            self._ends = self._bounds[:-1] + np.concatenate(sizes) + FRAME_BYTES


def scan_headers(data: DataFile, start: Mark, stop: int) -> Ints:
    """The n+1 offsets of the records from `start` to `stop`. Only the headers are checked."""
    source, offset = data.file.source, start.offset
    most = min(BLOCK_BYTES if source.is_local else 4 * BLOCK_BYTES, stop - offset)
    buffer = new_buffer(most)
    found = [np.array([offset], np.int64)]
    size = most
    while offset < stop:
        size = source.read_ranges(
            data.path, np.array([offset]), np.array([min(size, stop - offset)]), buffer
        )
        bounds = find_bounds(buffer, 0, size)
        length = checked_length(buffer.data) if size >= HEADER_BYTES else None
        if len(bounds) == 1 and length is not None and length <= stop - offset - FRAME_BYTES:
            bounds = np.array([0, length + FRAME_BYTES])
        elif len(bounds) == 1 or not are_headers(buffer, bounds[:-1]).all():
            mark = Mark(start.record + sum(map(len, found)) - 1, offset)
            # The framer words the error.
            deque(data.blocks(mark, None if stop == data.file.info.size else stop), 0)
            raise CorruptError("the file changed while it was being read", path=data.path)
        found.append(offset + bounds[1:])
        offset += int(bounds[-1])
        is_hopping = source.is_local and bounds[-1] > _HOP_BYTES * (len(bounds) - 1)
        size = HEADER_BYTES if is_hopping else most
    return np.concatenate(found)
