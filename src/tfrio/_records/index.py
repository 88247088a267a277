"""Finding the offset of each record in a plain file: from the manifest, an index or a scan.

An index is the text file that DALI and the `tfrecord` package keep. It has one line for each
record: its offset, and its size including the frame. The records b"" and b"abc" give the lines
"0 16" and "16 19". An index is only a hint, and one that does not fit its file is ignored.
"""

from __future__ import annotations

import io
import re
from bisect import bisect_right
from collections import deque
from itertools import pairwise

import numpy as np

from tfrio._records.data_file import DataFile, Mark
from tfrio._records.framer import Loss
from tfrio._records.manifest import with_way_to_ignore
from tfrio._storage.names import index_names
from tfrio._storage.store import File, Sink, Store
from tfrio._warnings import warn
from tfrio._wire.block import BLOCK_BYTES
from tfrio._wire.framing import (
    FRAME_BYTES,
    HEADER_BYTES,
    are_headers,
    checked_length,
    find_bounds,
    length_checksums,
)
from tfrio._wire.ranges import Ints, new_buffer
from tfrio.errors import CorruptError

# Past this size, seeking from header to header is faster than reading the bytes between them.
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
        self._mark_records = [0]
        self._ends: Ints | None = None  # only where damage leaves gaps between records
        self.losses: list[Loss] = []
        data.refresh()
        if bounds is not None:
            self._bounds = bounds
        elif data.options.skips:
            self._scan_past_damage()
        elif data.listed:
            listed = data.listed
            marks = [*map(Mark._make, listed.marks), Mark(listed.records, listed.length)]
            self._unscanned = dict(enumerate(pairwise(marks)))
            self._mark_records = [mark.record for mark in marks]
            self._bounds = np.zeros(listed.records + 1, np.int64)
        else:
            self._bounds = scan_headers(data, Mark(0, 0), data.size or 0)
            if data.entry or data.expected_records is not None:  # raises if it is cut short
                deque(data.blocks(Mark(len(self), int(self._bounds[-1]))), 0)

    @classmethod
    def from_index(cls, data: DataFile) -> Locator | None:
        """From an index, where one fits and would save a scan. A cached copy is scanned instead."""
        if data.is_cached:
            return None if data.listed else cls(data)
        if data.options.skips or (data.entry and (not data.is_whole or data.file.source.is_local)):
            return None
        data.refresh()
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

    def span(self, record: int) -> tuple[int, int]:
        """`spans` for one record, without the cost of making arrays."""
        if self._unscanned:
            self._scan(bisect_right(self._mark_records, record) - 1)
        start = self._bounds.item(record)
        end = self._bounds.item(record + 1) if self._ends is None else self._ends.item(record)
        return start, end - start

    def _scan(self, stretch: int) -> None:
        marks = self._unscanned.get(stretch)
        if marks is None:
            return
        start, end = marks
        bounds = scan_headers(self._data, start, end.offset)
        if len(bounds) - 1 != end.record - start.record:
            message = with_way_to_ignore("the records are not where the manifest says")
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
        self._bounds = np.concatenate([*starts, np.array([self._data.size or 0], np.int64)])
        if self.losses:
            self._ends = self._bounds[:-1] + np.concatenate(sizes) + FRAME_BYTES


def scan_headers(data: DataFile, start: Mark, stop: int) -> Ints:
    """The n+1 offsets of the records from `start` to `stop`. Only the headers are checked."""
    is_local, offset = data.is_local, start.offset
    most = min(BLOCK_BYTES if is_local else 4 * BLOCK_BYTES, stop - offset)
    buffer = new_buffer(most)
    found = [np.array([offset], np.int64)]
    size = most
    while offset < stop:
        size = data.read_ranges(
            np.array([offset], np.int64), np.array([min(size, stop - offset)], np.int64), buffer
        )
        bounds = find_bounds(buffer, 0, size)
        length = checked_length(buffer.data) if size >= HEADER_BYTES else None
        if len(bounds) == 1 and length is not None and length <= stop - offset - FRAME_BYTES:
            bounds = np.array([0, length + FRAME_BYTES], np.int64)
        elif len(bounds) == 1 or not are_headers(buffer, bounds[:-1]).all():
            mark = Mark(start.record + sum(map(len, found)) - 1, offset)
            # Reading the record raises the error that describes the damage.
            deque(data.blocks(mark, None if stop == data.size else stop), 0)
            raise CorruptError("the file changed while it was being read", path=data.path)
        found.append(offset + bounds[1:].astype(np.int64, copy=False))
        offset += int(bounds[-1])
        is_hopping = is_local and bounds[-1] > _HOP_BYTES * (len(bounds) - 1)
        size = HEADER_BYTES if is_hopping else most
    return np.concatenate(found)


# How many of an index's headers are compared with the file before it is used.
_LOCAL_CHECKS = 1 << 14
_REMOTE_CHECKS = 16

_MAX_LINE_BYTES = 48
_LINES_AT_ONCE = 1 << 16


def write_index(sink: Sink, bounds: Ints) -> None:
    """Write the index of the records between n+1 `bounds`."""
    for at in range(0, len(bounds) - 1, _LINES_AT_ONCE):
        piece = bounds[at : at + _LINES_AT_ONCE + 1]
        lines = map("{} {}\n".format, piece[:-1].tolist(), np.diff(piece).tolist())
        sink.write("".join(lines).encode())


def read_index(file: File) -> Ints | None:
    """The n+1 record offsets from an index beside the file, if there is one that fits it."""
    store = file.source
    if not isinstance(store, Store):
        return None
    folder, name = store.split(file.path)
    for index_name in index_names(name):
        path = store.join(folder, index_name)
        info = store.info(path)
        if info and info.kind == "file":
            index = File(store, path, info)
            bounds = _parse(index, file.info.size or 0)
            if bounds is not None and _fits(bounds, index, file):
                return bounds
            warn(f"{path} is out of date or is not an index, so it is ignored: run `tfrio index`")
    return None


def _parse(index: File, size: int) -> Ints | None:
    """None unless the lines cover a file of `size` bytes exactly."""
    most_bytes = (size // FRAME_BYTES + 1) * _MAX_LINE_BYTES
    if (index.info.size or 0) > most_bytes:
        return None
    try:
        text = index.head(most_bytes).decode("utf-8-sig")
        if not text.strip():
            return None if size else np.zeros(1, np.int64)
        if re.search(r"[^0-9\s]", text) or _has_huge_number(text):  # numpy 1 would take floats
            return None
        starts, sizes = np.loadtxt(io.StringIO(text, None), np.int64, None, ndmin=2).T
    except (ValueError, OverflowError):
        return None
    bounds = np.append(starts, size)
    is_tiling = bounds[0] == 0 and (np.diff(bounds) == sizes).all()
    return bounds if is_tiling and ((sizes >= FRAME_BYTES) & (sizes <= size)).all() else None


def _has_huge_number(text: str) -> bool:
    """Whether a number has 19 digits or more. The regex is slow, so a quick test comes first."""
    has_run = "0" * 19 in text.translate(str.maketrans("123456789", "0" * 9))
    return has_run and re.search(r"[1-9][0-9]{18}", text) is not None


def _fits(bounds: Ints, index: File, file: File) -> bool:
    """Whether the headers agree: all of them if the index is the older file, or else a sample."""
    count = len(bounds) - 1
    checks = min(count, _LOCAL_CHECKS if file.source.is_local else _REMOTE_CHECKS)
    is_older = (index.info.modified or 0) < (file.info.modified or 0)
    if file.source.is_local and is_older:
        checks = count
    records = np.linspace(0, count - 1, checks).round().astype(np.int64)
    headers = new_buffer(checks * HEADER_BYTES)
    if checks:
        sizes = np.full(checks, HEADER_BYTES, np.int64)
        file.read_ranges(bounds[records], sizes, headers)
    found = headers[: checks * HEADER_BYTES].view([("length", "<i8"), ("checksum", "<u4")])
    lengths = bounds[records + 1] - bounds[records] - FRAME_BYTES
    return bool(
        ((found["length"] == lengths) & (found["checksum"] == length_checksums(lengths))).all()
    )
