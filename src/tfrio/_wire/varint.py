"""Protobuf varints, many at a time.

A varint holds seven bits to a byte, lowest first; the top bit says that another byte follows.
`96 01 05` is 150, then 5. A negative int64 takes ten bytes. Surplus high bits in the tenth byte are
dropped, as protobuf drops them; an eleventh byte is rejected.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._row_errors import map_bad_rows, reject
from tfrio._wire.ranges import (
    LOW_BYTES,
    Buffer,
    Ints,
    Spans,
    Values,
    offsets_from_lengths,
    owners,
    windows,
)

MAX_VARINT_BYTES = 10

# For a varint of each size: which bits of its first word, and of its second, hold the value.
_VALUE_BITS = [
    LOW_BYTES[[min(max(size - skip, 0), 8) for size in range(MAX_VARINT_BYTES + 1)]]
    & np.uint64(0x7F7F7F7F7F7F7F7F)
    for skip in (0, 8)
]

# How much is done in one go: the temporaries stay in the cache, and two threads seldom hand over
# the GIL (`tokens`, `bert`).
_PIECE_BYTES = 1 << 19
_PIECE_VALUES = 1 << 15


# For each round of `_squeeze`: the lane, the bits in half of it, and how much too high each unit of
# the upper half counts.
_ROUNDS: list[tuple[Any, int, Any]] = [
    (np.uint16, 8, np.uint16(2**8 - 2**7)),
    (np.uint32, 16, np.uint32(2**16 - 2**14)),
    (np.uint64, 32, np.uint64(2**32 - 2**28)),
]


def encode_one(value: int) -> bytes:
    """One non-negative varint."""
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def _squeeze(words: Values, longest: int = 8) -> Values:
    """Close up the seven-bit groups in uint32 or uint64 words, in place.

    Every top bit, and every byte past the varint, must be zero. Each round treats the words as
    lanes of twice the width, and moves the upper half of each lane down against the lower half.
    Rounds that varints of `longest` bytes do not need are left out.
    """
    for lane, half_bits, weight in _ROUNDS:
        if half_bits >= 8 * min(longest, words.itemsize):
            break
        lanes = words.view(lane)
        upper = lanes >> lane(half_bits)
        upper *= weight
        lanes -= upper
    return words


def decode_rows(rows: Values, sizes: Ints) -> Ints:
    """The varint that each row of ten or more bytes starts with, given the varints' sizes."""
    longest = int(sizes.max(initial=0))
    if longest <= 1:
        return rows[:, 0].astype(np.int64)
    words = _VALUE_BITS[0].take(sizes, mode="clip")
    words &= rows[:, :8].view("<u8")[:, 0]
    _squeeze(words, longest)
    if longest > 8:
        rest = _VALUE_BITS[1].take(sizes, mode="clip")
        rest &= rows[:, 8:10].view("<u2")[:, 0]
        words |= _squeeze(rest, 2) << np.uint64(56)
    values: Ints = words.view(np.int64)
    return values


def _padded(packed: Buffer, first: int, end: int) -> Buffer:
    """The bytes from `first` to `end`, and 16 more, which may have any value."""
    if end + 16 <= len(packed):
        return packed[first : end + 16]
    return np.concatenate([packed[first:], np.zeros(16, np.uint8)])


def _decode_short(packed: Buffer, starts: Ints) -> Values | None:
    """The varints at `starts` in 32-bit lanes, or None if one is longer than four bytes."""
    words = windows(packed[: starts[-1] + 4], "<u4").copy().take(starts)
    last_bits = ~words
    last_bits &= np.uint32(0x80808080)  # the top bit of each byte that ends a varint
    if not last_bits.min():
        return None
    last_bits -= np.uint32(1)  # sets every bit below the first of those
    last_bits &= np.uint32(0x7F7F7F7F)
    words &= last_bits
    return _squeeze(words)


def decode_packed(runs: Spans) -> tuple[Ints, Ints]:
    """The values of packed runs, and the n+1 offsets of each run's values.

    Runs `96 01 05` and `07` give values `[150, 5, 7]` and offsets `[0, 2, 3]`.
    Rejects a run that ends inside a value, or holds one that is too long.
    """
    byte_offsets = offsets_from_lengths(runs.sizes)
    total = int(byte_offsets[-1])
    packed = runs.joined()
    if packed.max(initial=0) < 0x80:  # every value is one byte, as in masks and small labels
        return packed.astype(np.int64), byte_offsets

    # A value starts at byte 0 and after each last byte; so does the imaginary one past the end.
    is_start = np.empty(total + 1, np.bool_)
    is_start[0] = True
    np.less(packed, 0x80, out=is_start[1:])
    reject(~is_start[byte_offsets[1:]] & (runs.sizes > 0))
    count = int(np.count_nonzero(is_start)) - 1

    values = np.empty(count, np.int64)
    value_offsets = np.full(len(byte_offsets), count, np.int64)
    first = done = 0
    while first < total:
        bounds = np.flatnonzero(is_start[first : first + _PIECE_BYTES])
        with map_bad_rows(lambda i: owners(byte_offsets, first + bounds[i])):  # noqa: B023
            reject(np.array([len(bounds) == 1]))
            content = _padded(packed, first, end := first + int(bounds[-1]))
            piece = _decode_short(content, bounds[:-1])
            if piece is None:
                sizes = np.diff(bounds)
                reject(sizes > MAX_VARINT_BYTES)
                wide = windows(content, "V16")[bounds[:-1]]
                piece = decode_rows(wide.view(np.uint8).reshape(-1, 16), sizes)
        values[done : done + len(piece)] = piece
        rows = slice(*np.searchsorted(byte_offsets, [first, end]))
        value_offsets[rows] = done + np.searchsorted(bounds, byte_offsets[rows] - first)
        first, done = end, done + len(piece)
    return values, value_offsets


def encoded_sizes(values: Ints) -> Ints:
    """How many bytes each value takes."""
    bits = values.view(np.uint64)
    sizes = np.ones(len(bits), np.uint8)
    for shift in range(7, int(bits.max(initial=0)).bit_length(), 7):
        sizes += (bits >= np.uint64(1 << shift)).view(np.uint8)
    return sizes.astype(np.int64)


def store(out: Buffer, at: Ints, values: Ints, sizes: Ints) -> None:
    """Write each value at its position, one byte plane at a time.

    The planes go from last to first. A value too short for a plane is written to its own last
    byte, which a later plane puts right, so no masks are needed and no neighbour is touched.
    """
    if not len(values):
        return
    bits = values.view(np.uint64)
    last = at + sizes - 1
    shortest, longest = int(sizes.min()), int(sizes.max())
    for plane in reversed(range(longest)):
        rest = bits >> np.uint64(7 * plane)
        byte = rest.astype(np.uint8)
        if plane < shortest - 1:
            byte |= 0x80
        elif plane < longest - 1:
            byte |= (rest > 0x7F).view(np.uint8) * np.uint8(0x80)
        if plane < shortest:
            out[plane:][at] = byte
        else:
            out[np.minimum(at + plane, last)] = byte


def _encode_short(values: Ints) -> tuple[Buffer, Ints]:
    """Varints of up to four bytes, and for each of their bytes its place among the 32-bit lanes."""
    words = values.astype(np.uint32)
    words += (words & np.uint32(0x0FFFC000)) * np.uint32(3)  # opens a gap of two bits
    words += words & np.uint32(0x3F803F80)  # and then one in each half
    # A byte is continued if any byte above it is not zero.
    above = words >> np.uint32(8)
    above |= above >> np.uint32(8)
    above |= above >> np.uint32(8)
    continued = (above + np.uint32(0x7F7F7F7F)) & np.uint32(0x80808080)
    words |= continued
    is_used = (continued << np.uint32(1)) | np.uint32(1)
    places = np.flatnonzero(is_used.astype("<u4", copy=False).view(np.bool_))
    return words.astype("<u4", copy=False).view(np.uint8).take(places), places


def encode_packed(values: Ints, offsets: Ints) -> Spans:
    """The inverse of `decode_packed`."""
    pieces = [np.empty(0, np.uint8)]
    byte_offsets = np.empty(len(offsets), np.int64)
    done = 0
    for first in range(0, len(values), _PIECE_VALUES):
        piece = values[first : first + _PIECE_VALUES]
        rows = slice(*np.searchsorted(offsets, [first, first + len(piece)]))
        greatest = piece.view(np.uint64).max()
        if greatest < 1 << 7:
            packed, starts = piece.astype(np.uint8), offsets[rows] - first
        elif greatest < 1 << 28:
            packed, places = _encode_short(piece)
            starts = np.searchsorted(places, 4 * (offsets[rows] - first))
        else:
            sizes = encoded_sizes(piece)
            bounds = offsets_from_lengths(sizes)
            packed, starts = np.empty(bounds[-1], np.uint8), bounds[offsets[rows] - first]
            store(packed, bounds[:-1], piece, sizes)
        byte_offsets[rows] = done + starts
        pieces.append(packed)
        done += len(packed)
    byte_offsets[np.searchsorted(offsets, len(values)) :] = done
    return Spans.between(np.concatenate(pieces), byte_offsets)
