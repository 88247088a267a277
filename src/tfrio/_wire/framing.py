"""The frame around a record, and its two checksums.

    uint64 n | uint32 masked CRC of those 8 bytes | n bytes | uint32 masked CRC of the n bytes

All little-endian. The record b"abc" is `0300000000000000 b099490e 616263 6e57f121`. The CRC is
CRC-32C; masking rotates it right by 15 bits and adds a constant.

Reading a block takes two steps. `find_bounds` follows the lengths to find where the records claim
to start, and `count_intact` then checks both checksums of all of them at once.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache
from itertools import chain, repeat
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
# Below this, a copy of a payload is made sooner than a view of it. Measured by writing "small".
_SHORT_PAYLOAD_BYTES = 1024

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
    is_short = int(payloads.sizes.sum()) < _SHORT_PAYLOAD_BYTES * len(payloads)
    contents = chain.from_iterable(payloads.object_groups()) if is_short else payloads.views()
    return mask(np.fromiter(map(crc_function(), contents), np.uint32, len(payloads)))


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

    `bounds` holds the n+1 offsets of whole records that lie end to end. Each checksum field is
    overwritten as `_RESET` describes, which puts a running CRC back to its start if the checksum
    was right. One call over the whole block then checks them all. Any one fault that its own
    checksum would catch is caught; several cancel out with odds of 2**-32. The checksum fields of
    the intact records are left overwritten. `data` must have its padding.
    """
    count = len(bounds) - 1
    # A joint is the 16 bytes between two payloads: a checksum, the next length and its checksum.
    joints, places = windows(data, f"V{FRAME_BYTES}"), bounds[1:] - FOOTER_BYTES
    stored = joints[places]
    words = stored.view("<u4").reshape(count, 4)
    payload_fields, length_fields = words[:, 0].copy(), words[:-1, 3].copy()
    words[:, 0] = unmask(payload_fields) ^ np.uint32(_RESET)
    words[:-1, 3] = unmask(length_fields) ^ np.uint32(_RESET)
    joints[places] = stored
    first, end = int(bounds[0]), int(bounds[-1])
    is_first_good = checked_length(data.data, first) is not None
    if is_first_good and crc_function()(data[first + HEADER_BYTES : end]) == 0:
        return count, payload_fields

    windows(data, "<u4")[places] = payload_fields
    windows(data, "<u4")[bounds[1:-1] + 8] = length_fields
    payloads = Spans(data, bounds[:-1] + HEADER_BYTES, np.diff(bounds) - FRAME_BYTES)
    is_bad = ~are_headers(data, bounds[:-1]) | (payload_checksums(payloads) != payload_fields)
    intact = int(is_bad.argmax())
    return intact, payload_fields[:intact]


def checked_length(data: Any, at: int = 0) -> int | None:
    """The length in the header at `at`, or None if its checksum is wrong."""
    length, checksum = HEADER.unpack_from(data, at)
    return int(length) if length_checksum(length) == checksum else None


_LENGTH = struct.Struct("<Q").unpack_from

_SAMPLE_RECORDS = 48  # from which the sizes of the later records are estimated
_RECORDS_PER_CURSOR = 24
# Following many cursors takes as long to set up as a Python loop takes for this many records, and
# as long again for each record as a search of this many bytes. Measured by the "raw" and "small"
# benchmarks.
_SET_UP_RECORDS = 800
_SEARCH_BYTES_PER_RECORD = 200


def find_bounds(data: Buffer, start: int, end: int) -> Ints:
    """The n+1 offsets of the records that claim to lie whole within `data[start:end]`."""
    parts = [_even_bounds(data, start, end)]
    sample = _follow(data, parts[0].item(-1), end, _SAMPLE_RECORDS)
    parts.append(sample)
    if len(sample) == _SAMPLE_RECORDS:
        seeds = _some_headers(data, sample, end)
        ends = _many_cursors(data, seeds, end)
        rest_start = ends.item(-1) if len(ends) else sample.item(-1)
        parts += [ends, _follow(data, rest_start, end, end)]
    return np.concatenate(parts)


def _follow(data: Buffer, at: int, end: int, most: int) -> Ints:
    """The ends of up to `most` records from `at` on, one after another."""
    view, length_at = data.data, _LENGTH
    ends = []
    for _ in repeat(None, most):
        at += length_at(view, at)[0] + FRAME_BYTES
        if at > end:
            break
        ends.append(at)
    return np.array(ends, np.int64)


def _many_cursors(data: Buffer, seeds: Ints, end: int) -> Ints:
    """The ends of the records between some likely headers, by following them all at once.

    The first seed is known to be a record. The result counts only as far as each cursor lands
    exactly on the place where the next one started. So something in a payload that looks like a
    header costs time, but is never believed.
    """
    cursors, limits = seeds[:-1], seeds[1:]
    if not len(cursors):
        return cursors
    lengths, most = windows(data, "<u8"), np.uint64(end)
    steps: list[Ints] = []
    while len(steps) < 8 * _RECORDS_PER_CURSOR and np.count_nonzero(cursors < limits):
        for _ in range(4 if steps else _RECORDS_PER_CURSOR + 1):
            cursors = cursors + np.minimum(lengths[cursors], most).view(np.int64)
            cursors += FRAME_BYTES
            steps.append(np.minimum(cursors, end, out=cursors))
    table = np.array(steps)  # (step, cursor)
    has_landed = (table == limits).any(axis=0)
    good = len(limits) if every(has_landed) else int(has_landed.argmin())
    ends: Ints = table.T[:good][(table <= limits).T[:good]]
    return ends


def _some_headers(data: Buffer, sample: Ints, end: int) -> Ints:
    """The end of the sample, and then good headers at about even distances up to `end`.

    A short stretch is searched around each place where the sample's mean size puts a header. The
    less its sizes vary, the shorter that is. Where a Python loop is quicker, nothing is searched.
    """
    start, sizes = sample.item(-1), (sample[1:] - sample[:-1]).tolist()
    mean = sum(sizes) / len(sizes)
    count = (end - start) / mean
    # The sample may have missed a rare size, so its deviation is never taken as 0.
    deviation = math.dist(sizes, [mean] * len(sizes)) / math.sqrt(len(sizes)) + 0.1
    drift = count * deviation / math.sqrt(len(sizes))  # the standard error of the last place
    width = int(min(5 * drift, mean + 4 * deviation)) + HEADER_BYTES
    searched_bytes = width * count / _RECORDS_PER_CURSOR
    if _SET_UP_RECORDS + searched_bytes / _SEARCH_BYTES_PER_RECORD > count:
        return sample[-1:]

    spacing = mean * _RECORDS_PER_CURSOR
    width = min(width, int(spacing / 2))
    firsts = np.arange(start + spacing - width / 2, end - width, spacing).astype(np.int64)
    is_zero = windows(data, f"V{width}")[firsts].view(np.uint8) == 0
    # The top five bytes of a length are zero, and the first byte of its checksum seldom is.
    found = ((is_zero[3:-5] & is_zero[5:-3] & is_zero[7:-1]) > is_zero[8:]).nonzero()[0]
    stretches = found // width
    places = firsts[stretches] + found % width
    is_header = are_headers(data, places)
    places, stretches = places[is_header], stretches[is_header]
    is_first = stretches[1:] != stretches[:-1]
    return np.concatenate([sample[-1:], places[:1], places[1:][is_first]])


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
