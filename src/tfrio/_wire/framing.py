"""The frame around a record, and its two checksums.

    uint64 n | uint32 masked CRC of those 8 bytes | n bytes | uint32 masked CRC of the n bytes

All little-endian. The record b"abc" is `0300000000000000 b099490e 616263 6e57f121`. The CRC is
CRC-32C; masking rotates it right by 15 bits and adds a constant.

Where records start. Lengths are only followed here; nothing is trusted until it is checked.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tfrio._wire.ranges import Buffer, Flags, Ints, Spans, Values, every, windows

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES

HEADER = struct.Struct("<QI")

_MASK_DELTA = 0xA282EAD8
_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF

Crc = TypeVar("Crc", int, Values)


@cache
def crc_function() -> Callable[..., int]:
    """`crc32c(data, value=0)`. Imported late, since it takes half as long to import as numpy."""
    from crc32c import crc32c

    return crc32c


def mask(crc: Crc) -> Crc:
    """The stored form of a CRC, or of a uint32 array of them."""
    masked: Crc = ((crc >> 15 | crc << 17) + _MASK_DELTA) & _ONES
    return masked


def unmask(masked: Crc) -> Crc:
    """The inverse of `mask`."""
    rotated = (masked - _MASK_DELTA) & _ONES
    crc: Crc = (rotated << 15 | rotated >> 17) & _ONES
    return crc


def length_checksum(length: int) -> int:
    """The masked CRC in the header of a record of `length` bytes."""
    return mask(crc_function()(length.to_bytes(8, "little")))


@cache
def _length_tables() -> Values:
    """A CRC is linear, so it is the XOR of what each byte adds: one table for each of the eight."""
    crc = crc_function()
    added = [[crc((b << 8 * k).to_bytes(8, "little")) for b in range(256)] for k in range(8)]
    tables = np.array(added, np.uint32)
    tables[1:] ^= tables[0, 0]
    return tables


def length_checksums(lengths: Values) -> Values:
    """`length_checksum` of each 64-bit length."""
    lengths = lengths.view(np.uint64)
    tables = _length_tables()
    crcs: Values = tables[0].take(lengths.astype(np.uint8))
    for k in range(1, (int(lengths.max(initial=0)).bit_length() + 7) // 8):
        crcs ^= tables[k].take((lengths >> np.uint64(8 * k)).astype(np.uint8))
    return mask(crcs)


def payload_checksums(payloads: Spans) -> Values:
    """The masked CRC of each payload."""
    return mask(np.fromiter(map(crc_function(), payloads.views()), np.uint32, len(payloads)))


def _rewind(register: int, bits: int) -> int:
    """Run the CRC's shift register backwards."""
    for _ in range(bits):
        register = ((register ^ _POLYNOMIAL) << 1 | 1) if register >> 31 else register << 1
    return register


def length_with_checksum(checksum: int) -> int:
    """The one length below 2**32 that has this masked CRC. It recovers a damaged length."""
    return _rewind(unmask(checksum) ^ _ONES, 64) ^ _ONES


# The little-endian word whose own CRC is 0. Any bytes followed by `their CRC ^ _RESET` have CRC 0.
_RESET = _rewind(_ONES, 32) ^ _ONES


def count_intact(data: Buffer, bounds: Ints) -> tuple[int, Values]:
    """How many leading records pass both checksums, and their payloads' stored checksums.

    `bounds` holds the n+1 offsets of whole records that lie end to end. Patching each checksum
    field as `_RESET` describes puts a running CRC back to its start after every segment, so one
    call checks them all. A fault that its own CRC would catch is always caught; several cancel with
    odds of 2**-32. The checksum fields of the intact records are left overwritten.
    """
    count = len(bounds) - 1
    words = windows(data, "<u4")
    fields = np.concatenate([bounds[:-1] + 8, bounds[1:] - FOOTER_BYTES])
    stored = words[fields]
    words[fields] = unmask(stored) ^ np.uint32(_RESET)
    if crc_function()(data[bounds[0] : bounds[-1]]) == 0:
        return count, stored[count:]

    words[fields] = stored
    payloads = Spans(data, bounds[:-1] + HEADER_BYTES, np.diff(bounds) - FRAME_BYTES)
    is_bad = length_checksums(windows(data, "<u8")[bounds[:-1]]) != stored[:count]
    is_bad |= payload_checksums(payloads) != stored[count:]
    intact = int(is_bad.argmax())
    return intact, stored[count : count + intact]


def checked_length(data: Any, at: int = 0) -> int | None:
    """The length in the header at `at`, or None if its checksum is wrong."""
    length, checksum = HEADER.unpack_from(data, at)
    return int(length) if length_checksum(length) == checksum else None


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
