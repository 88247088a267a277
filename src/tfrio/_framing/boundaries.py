"""Where records start. Lengths are only followed here; nothing is trusted until it is checked."""

from __future__ import annotations

import struct

import numpy as np

from tfrio._framing.checksum import FRAME_BYTES, HEADER_BYTES, length_checksums
from tfrio._wire.ranges import Buffer, Flags, Ints, every, windows

_LENGTH = struct.Struct("<Q").unpack_from

_SAMPLE_RECORDS = 16
# From this many records, many cursors beat a Python loop (`small`, `table`).
_MANY_RECORDS = 1500
_RECORDS_PER_CURSOR = 8


def find_bounds(data: Buffer, start: int, end: int) -> Ints:
    """The n+1 offsets of the records that claim to lie whole within `data[start:end]`."""
    bounds = _even_bounds(data, start, end)
    sample = _follow(data, int(bounds[-1]), end, _SAMPLE_RECORDS)
    if len(sample) < _SAMPLE_RECORDS:
        return np.concatenate([bounds, sample]) if len(sample) else bounds
    expected = (end - sample[-1]) * len(sample) // (sample[-1] - bounds[-1])
    parts = [bounds, sample]
    if expected >= _MANY_RECORDS:
        parts += _many_cursors(data, int(sample[-1]), end, int(expected))
    return np.concatenate([*parts, _follow(data, int(parts[-1][-1]), end, end)])


def _follow(data: Buffer, at: int, end: int, most: int) -> Ints:
    """The ends of up to `most` records, one after another."""
    view = data.data
    ends = []
    for _ in range(most):
        if (at := at + _LENGTH(view, at)[0] + FRAME_BYTES) > end:
            break
        ends.append(at)
    return np.array(ends, np.int64)


def _many_cursors(data: Buffer, start: int, end: int, expected: int) -> list[Ints]:
    """The ends of most of the records, by following lengths from many likely headers at once.

    The result counts only as far as each cursor lands exactly on the next one's start, so a header
    inside a payload costs time but is never believed. The list is empty if nothing was gained.
    """
    seeds = np.append(start, _some_headers(data, start + 1, end, expected // _RECORDS_PER_CURSOR))
    if len(seeds) < expected // (4 * _RECORDS_PER_CURSOR):
        return []
    lengths = windows(data, "<u8")
    cursors, limits = seeds[:-1], seeds[1:]
    found: list[Ints] = []
    while len(cursors) and len(found) < 16 * _RECORDS_PER_CURSOR:
        claimed = np.minimum(lengths[cursors], np.uint64(end)).view(np.int64)
        cursors = cursors + claimed + FRAME_BYTES
        found.append(cursors)
        goes_on = cursors < limits
        if not every(goes_on):
            if np.count_nonzero(cursors > limits):
                return []
            cursors, limits = cursors[goes_on], limits[goes_on]
    ends = np.sort(np.concatenate(found))
    return [ends[: np.searchsorted(ends, cursors[0], "right")] if len(cursors) else ends]


def _some_headers(data: Buffer, start: int, end: int, count: int) -> Ints:
    """Up to about `count` good headers, spread through the data.

    The high bytes of a length are zero, and in most headers they cover an aligned 32-bit word.
    """
    first = (start + 7) // 4
    is_zero = data[4 * first : (end - HEADER_BYTES) & ~3].view(np.uint32) == 0
    last_zeros = 4 * (first + np.flatnonzero(is_zero[:-1] > is_zero[1:]))
    chosen = last_zeros[:: len(last_zeros) // count + 1]
    # The checksum starts at the first byte that is not zero, unless that is its second.
    after = data.take(chosen[:, np.newaxis] + np.arange(4, 8))
    candidates: Ints = chosen + (after != 0).argmax(axis=1) - 4
    return candidates[are_headers(data, candidates)]


def _even_bounds(data: Buffer, start: int, end: int) -> Ints:
    """The bounds of the leading records that are as long as the first, from one strided view."""
    length: int = _LENGTH(data.data, start)[0]
    stride = length + FRAME_BYTES
    if start + stride > end or _LENGTH(data.data, start + stride)[0] != length:
        return np.array([start], np.int64)
    differs = windows(data, "<u8")[start : end - stride + 1 : stride] != length
    count = int(differs.argmax()) if differs.any() else len(differs)
    return np.arange(start, start + stride * count + 1, stride, dtype=np.int64)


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
