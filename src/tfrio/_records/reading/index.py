"""Record indexes, as DALI and the `tfrecord` package keep them.

One line for each record: its offset and its size with the frame, in decimal. The records b"" and
b"abc" give "0 16\\n16 19\\n". An index is only a hint: one that does not fit its file is ignored.
"""

from __future__ import annotations

import io
import re

import numpy as np

from tfrio._framing.checksum import FRAME_BYTES, HEADER_BYTES, length_checksums
from tfrio._messages import warn
from tfrio._storage.names import index_names
from tfrio._storage.store import File, Sink, Store
from tfrio._wire.ranges import Ints, new_buffer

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
        if (info := store.info(path)) and info.kind == "file":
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
    """Of 19 digits or more. The search is slow, so a run of that many is looked for first."""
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
        file.source.read_ranges(file.path, bounds[records], np.full(checks, HEADER_BYTES), headers)
    found = headers[: checks * HEADER_BYTES].view([("length", "<i8"), ("checksum", "<u4")])
    lengths = bounds[records + 1] - bounds[records] - FRAME_BYTES
    return bool(
        ((found["length"] == lengths) & (found["checksum"] == length_checksums(lengths))).all()
    )
