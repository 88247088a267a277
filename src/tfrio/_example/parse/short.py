"""The shortcut for a feature that holds one short value: a number, a string or a packed run.

"Short" means that every length in the header is one byte. The whole header then follows from the
value's size, since each byte of value adds one to each length:

    0a 0a | 0a 01 61 | 12 05 | 1a 03 | 0a 01 | 07          the entry {"a": [7]}
    0a 0b | 0a 01 61 | 12 06 | 1a 04 | 0a 02 | 96 01       the entry {"a": [150]}

So a small table can list, for each size, the bits that must be there. One gather fetches the header
and the number, and one comparison checks all the nested fields at once. For an integer, it also
checks the top bit of each byte, which shows that the value is exactly one varint.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfrio._example.feature_lists import FLOAT, INT
from tfrio._wire import varint
from tfrio._wire.ranges import Buffer, Flags, Ints, Values, windows

LONGEST_LENGTH = 0x7F  # that takes one byte
NUMBER_SIZES = {INT: range(1, varint.MAX_VARINT_BYTES + 1), FLOAT: range(4, 5)}


class Forms(NamedTuple):
    """The allowed forms of a header and its value. Row i is for a value of `least + i` bytes.

    Attributes:
        masks: uint64 words, in which the bits that are checked are set.
        expected: What those bits must be.
    """

    least: int
    masks: Values
    expected: Values


@lru_cache(1 << 10)
def forms_of(empty_header: bytes, number_kind: int | None) -> Forms:
    """The forms of a header, given as it would be before a value of no bytes.

    Args:
        empty_header: That of a whole entry, or of its Feature field alone.
        number_kind: INT or FLOAT to allow only one such number. None allows any short value.
    """
    width, room = len(empty_header), LONGEST_LENGTH - empty_header[1]
    allowed = range(room + 1) if number_kind is None else NUMBER_SIZES[number_kind]
    sizes = np.array([size for size in allowed if size <= room], np.uint8)[:, np.newaxis]
    needed = width + (0 if number_kind is None else varint.MAX_VARINT_BYTES)
    masks, expected = np.zeros((2, len(sizes), -(-needed // 16) * 16), np.uint8)
    masks[:, :width], expected[:, :width] = 0xFF, list(empty_header)
    expected[:, sorted({1, width - 5, width - 3, width - 1})] += sizes
    if number_kind == INT:
        places = np.arange(varint.MAX_VARINT_BYTES, dtype=np.int64)
        masks[:, width:needed] = (places < sizes) * 0x80
        expected[:, width:needed] = (places + 1 < sizes) * 0x80
    return Forms(allowed[0], masks.view("<u8"), expected.view("<u8"))


def fetch(data: Buffer, starts: Ints, forms: Forms) -> Values:
    """The bytes from each start on, as a (fields, bytes) array that is as wide as the forms."""
    width = 8 * forms.masks.shape[1]
    return windows(data, f"V{width}")[starts].view(np.uint8).reshape(len(starts), width)


def differences(fields: Values, sizes: Ints, forms: Forms) -> Flags:
    """For each word of each fetched field, whether it differs from the form for that value size.

    A size with no form gets the nearest one, whose last length then differs from that size. So each
    size must be the one that its field's own last length byte gives.
    """
    rows = sizes - forms.least if forms.least else sizes
    found = forms.masks.take(rows, axis=0, mode="clip")
    found &= fields.view("<u8")
    differs: Flags = found != forms.expected.take(rows, axis=0, mode="clip")
    return differs


def numbers_in(values: Values, sizes: Ints, kind: int) -> Values:
    """The number that each row of bytes starts with, for fields that matched their forms."""
    if kind == FLOAT:
        return values[:, :4].view("<f4")[:, 0].copy()
    return varint.decode_rows(values, sizes)
