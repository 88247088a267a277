"""The shortcut for features that are one number, or one short string, wherever they are present.

Such a field is six bytes of header, all but the kind fixed by the field's size, then the value:

    12 05 | 1a 03 | 0a 01 | 07          the int64 7

So one word checks the three nested headers, and the next holds the number.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from tfrio._example.stored import BYTES, FLOAT, INT, Lists
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1
from tfrio._wire.ranges import Buffer, Ints, Spans, Values, load_words
from tfrio.ragged import Ragged

_HEADER_BYTES = 6
_LONGEST_FIELD = 129  # with a length of one byte
_KIND_SHIFT = 16
# Fields read in one go, so that they and the temporaries stay in the L2 cache (`table`).
_STRIP_FIELDS = 1 << 15


@cache
def _headers(tag: int) -> Values:
    """By a field's size, its header with 0 for the kind. No header matches a size under six."""
    headers = [
        int.from_bytes([tag, size - 2, 0, size - 4, FIELD_1, size - 6], "little")
        for size in range(_HEADER_BYTES, _LONGEST_FIELD + 1)
    ]
    return np.array([1 << 63] * _HEADER_BYTES + headers, np.uint64)


def read_scalars(data: Buffer, starts: Ints, sizes: Ints, tag: int) -> dict[int, Lists]:
    """The rows of a (feature, record) table that the shortcut applies to, with their values."""
    rows = np.flatnonzero(sizes.max(axis=1) <= _LONGEST_FIELD)
    found = {}
    step = max(_STRIP_FIELDS // sizes.shape[1], 1)
    for first in range(0, len(rows), step):
        strip = rows[first : first + step]
        for row, lists in _read_strip(data, starts[strip], sizes[strip], tag).items():
            found[int(strip[row])] = lists
    return found


def _read_strip(data: Buffer, starts: Ints, sizes: Ints, tag: int) -> dict[int, Lists]:
    count = sizes.shape[1]
    shortest, longest = sizes.min(axis=1).tolist(), sizes.max(axis=1).tolist()
    # From two bytes early, so that the value starts a word.
    header, value = load_words(data, starts - 2, 2)
    header >>= np.uint64(16)
    header ^= _headers(tag).take(sizes)  # leaves only the kind, if the rest is as expected
    is_present = sizes > 0
    if 0 in shortest:
        header *= is_present
    greatest = header.max(axis=1)
    is_alike = ((header == greatest[:, np.newaxis]) >= is_present).all(axis=1)
    kinds = (greatest * is_alike / (1 << _KIND_SHIFT)).tolist()

    columns: dict[int, tuple[int, Values | Spans]] = {}
    for row, kind in enumerate(kinds):
        if kind == BYTES:
            strings = Spans(data, starts[row] + _HEADER_BYTES, sizes[row] - _HEADER_BYTES)
            columns[row] = BYTES, strings
        elif kind == FLOAT and longest[row] == _HEADER_BYTES + 4:
            if shortest[row] == longest[row] or np.isin(sizes[row], (0, longest[row])).all():
                columns[row] = FLOAT, value[row].astype("<u4").view("<f4")

    most = _HEADER_BYTES + varint.MAX_VARINT_BYTES
    if rows := [row for row, kind in enumerate(kinds) if kind == INT and longest[row] <= most]:
        chosen = rows if len(rows) < len(kinds) else slice(None)
        words, value_sizes = [value[chosen]], sizes[chosen] - _HEADER_BYTES
        if max(longest[row] for row in rows) > _HEADER_BYTES + 8:
            words += load_words(data, starts[chosen] + (_HEADER_BYTES + 8))
        numbers, is_one = varint.decode_words(words, value_sizes)
        is_scalar = np.ravel((is_one >= is_present[chosen]).all(axis=1))
        columns |= {row: (INT, numbers[i]) for i, row in enumerate(rows) if is_scalar[i]}

    return {
        row: Lists(kind, Ragged._even(values, count, 1))
        if shortest[row]
        else Lists.of_counts(kind, values[is_present[row]], is_present[row], is_present[row])
        for row, (kind, values) in columns.items()
    }
