"""The frame around a record, and its two checksums.

    uint64 n | uint32 masked CRC of those 8 bytes | n bytes | uint32 masked CRC of the n bytes

All little-endian. The record b"abc" is `0300000000000000 b099490e 616263 6e57f121`. The CRC is
CRC-32C; masking rotates it right by 15 bits and adds a constant.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tfrio._wire.ranges import Buffer, Ints, Spans, Values, windows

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
