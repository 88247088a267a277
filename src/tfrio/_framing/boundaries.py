"""Where records start. Lengths are only followed here; nothing is trusted until it is checked."""

from __future__ import annotations

import struct

import numpy as np

from tfrio._framing.checksum import FRAME_BYTES, HEADER_BYTES, length_checksums
from tfrio._wire.ranges import Buffer, Flags, Ints, windows

_LENGTH = struct.Struct("<Q").unpack_from


def find_bounds(data: Buffer, start: int, end: int) -> Ints:
    """The n+1 offsets of the records that claim to lie whole within `data[start:end]`."""
    even = _even_bounds(data, start, end)
    at = int(even[-1])
    view = data.data
    later = []
    while (at := at + _LENGTH(view, at)[0] + FRAME_BYTES) <= end:
        later.append(at)
    return np.concatenate([even, later]) if later else even


def _even_bounds(data: Buffer, start: int, end: int) -> Ints:
    """The bounds of the leading records that are as long as the first, from one strided view."""
    length = _LENGTH(data.data, start)[0]
    stride = length + FRAME_BYTES
    if start + stride > end or _LENGTH(data.data, start + stride)[0] != length:
        return np.array([start], np.int64)
    differs = windows(data, "<u8")[start : end - stride + 1 : stride] != length
    count = int(differs.argmax()) if differs.any() else len(differs)
    return np.arange(start, start + stride * count + 1, stride, np.int64)


def are_headers(data: Buffer, positions: Ints) -> Flags:
    """Whether a length with a good checksum starts at each position."""
    checksums = length_checksums(windows(data, "<u8")[positions])
    return np.equal(checksums, windows(data, "<u4")[positions + 8])


def search_headers(data: Buffer, start: int, end: int) -> Ints:
    """Every position where a good header lies whole within `data[start:end]`."""
    count = max(end - start - HEADER_BYTES + 1, 0)
    # A real length is below 2**40, which leaves few places to check.
    top_bytes = data[start + 5 :][:count] | data[start + 6 :][:count] | data[start + 7 :][:count]
    candidates = start + np.flatnonzero(top_bytes == 0)
    return candidates[are_headers(data, candidates)]
