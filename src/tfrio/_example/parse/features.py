"""The values in a (feature, record) table of fields that each hold a Feature.

Headers are checked for the whole table at once. Only moving the values out is done by feature.

The shortcut for features that are one number, or one short string, wherever they are present.

Such a field is six bytes of header, all but the kind fixed by the field's size, then the value:

    12 05 | 1a 03 | 0a 01 | 07          the int64 7

So one word checks the three nested headers, and the next holds the number.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    KIND_NAMES,
    NO_KIND,
    Lists,
    common_kind,
    ragged_of_counts,
)
from tfrio._example.parse.entries import EntryTable
from tfrio._row_errors import blaming, reject
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, enter, enter_only, walk
from tfrio._wire.ranges import Buffer, Flags, Ints, Spans, Values, every, load_words
from tfrio.ragged import Ragged


def read_features(data: Buffer, table: EntryTable, tag: int) -> list[Lists]:
    """One `Lists` for each key, from fields that should have this tag. Rejects by record."""
    found = read_scalars(data, table, tag) if table.keys else {}
    if rest := [row for row in range(len(table.keys)) if row not in found]:
        cells = table.cells[rest]
        with blaming(lambda places: places % cells.shape[1]):
            lists = _read_lists(data, table.starts.take(cells), table.ends.take(cells), tag)
        found.update(zip(rest, lists, strict=True))
    return [found[row] for row in range(len(table.keys))]


def _read_lists(data: Buffer, starts: Ints, ends: Ints, tag: int) -> list[Lists]:
    kinds, list_starts, is_one_list = enter(data, enter_only(data, starts, ends, tag), ends)
    reject(~is_one_list)
    tags, value_starts, is_one_field = enter(data, list_starts, ends)
    is_one_value = is_one_field & (tags == FIELD_1)  # one string, or one packed run
    if not every(is_one_value):
        reject(~(is_one_value | (list_starts == ends) | (kinds == BYTES)))
    sizes = ends - value_starts

    features = []
    for row, row_kinds in enumerate(kinds):
        kind, valid = int(row_kinds[0]), None
        if not every(row_kinds == kind):
            kind, valid = common_kind(row_kinds), row_kinds != NO_KIND
        runs = Spans(data, value_starts[row], sizes[row])
        if kind in (INT, FLOAT):
            features.append(read_runs(kind, runs, valid))
        elif kind == BYTES and every(is_one_value[row]):
            features.append(Lists(BYTES, Ragged._even(runs, len(runs), 1)))
        elif kind == BYTES:
            features.append(_strings(data, list_starts[row], ends[row], valid))
        else:
            features.append(_without_values(row_kinds))
    return features


def _without_values(kinds: Values) -> Lists:
    reject(~np.isin(kinds, [NO_KIND, *KIND_NAMES]))
    return Lists.without_values(kinds)


def read_runs(kind: int, runs: Spans, valid: Flags | None) -> Lists:
    """The numbers in one packed run from each record."""
    if kind == INT:
        values, offsets = varint.decode_packed(runs)
        return Lists.of_counts(INT, values, offsets[1:] - offsets[:-1], valid)
    if (size := runs.common_size()) and size % 4 == 0:
        return Lists(FLOAT, Ragged._even(runs.of_size(size).view("<f4"), len(runs), size // 4))
    reject(runs.sizes & 3 != 0)
    return Lists.of_counts(FLOAT, runs.joined().view("<f4"), runs.sizes >> 2, valid)


def _strings(data: Buffer, list_starts: Ints, list_ends: Ints, valid: Flags | None) -> Lists:
    _, starts, ends, offsets, _ = walk(data, list_starts, list_ends)
    return Lists.of_counts(BYTES, Spans(data, starts, ends - starts), np.diff(offsets), valid)


_HEADER_BYTES = 6
_LONGEST_FIELD = 129  # with a length of one byte
_KIND_SHIFT = 16
_MISSING = 0xFF  # in place of a kind, and above them all
# Fields read in one go, so that they and the temporaries stay in the L2 cache (`table`).
_STRIP_FIELDS = 1 << 14


@cache
def _headers(tag: int) -> Values:
    """By a field's size, its header with 0 for the kind. None matches a size out of range."""
    headers = [
        int.from_bytes([tag, size - 2, 0, size - 4, FIELD_1, size - 6], "little")
        for size in range(_HEADER_BYTES, _LONGEST_FIELD + 1)
    ]
    return np.array([1 << 63] * _HEADER_BYTES + headers + [1 << 63], np.uint64)


def read_scalars(data: Buffer, table: EntryTable, tag: int) -> dict[int, Lists]:
    """The rows of the table that the shortcut applies to, with their values."""
    sizes = table.ends - table.starts
    if sizes[:-1].min() > _LONGEST_FIELD:
        return {}
    kinds, numbers = np.empty(len(sizes), np.uint8), np.empty(len(sizes), np.int64)
    for first in range(0, len(sizes), _STRIP_FIELDS):
        strip = slice(first, first + _STRIP_FIELDS)
        kinds[strip], numbers[strip] = _read_fields(data, table.starts[strip], sizes[strip], tag)
    kinds[-1] = _MISSING

    count = table.cells.shape[1]
    kind_table = kinds.take(table.cells)
    ranges = zip(kind_table.min(axis=1).tolist(), kind_table.max(axis=1).tolist(), strict=True)
    found = {}
    for row, (kind, highest) in enumerate(ranges):
        cells, valid = table.cells[row], None
        if kind != highest:
            valid = kind_table[row] != _MISSING
            if not every((kind_table[row] == kind) == valid):
                continue
            cells = cells[valid]
        values: Values | Spans
        if kind == INT:
            values = numbers.take(cells)
        elif kind == FLOAT:
            values = numbers.take(cells).astype("<u4").view("<f4")
        elif kind == BYTES:
            values = Spans(data, table.starts.take(cells), sizes.take(cells))
            values.starts += _HEADER_BYTES
            values.sizes -= _HEADER_BYTES
        else:
            continue
        rows = (
            Ragged._even(values, count, 1)
            if valid is None
            else ragged_of_counts(values, valid, valid)
        )
        found[row] = Lists(kind, rows)
    return found


def _read_fields(data: Buffer, starts: Ints, sizes: Ints, tag: int) -> tuple[Values, Ints]:
    """Each field's kind, or 0 unless it is one short value; and its integer or float bits."""
    # From two bytes early, so that the value starts a word.
    header, value = load_words(data, starts - 2, 2)
    header >>= np.uint64(16)
    header ^= _headers(tag).take(sizes, mode="clip")  # leaves only the kind, if all else is right
    value_sizes = sizes - _HEADER_BYTES
    is_bytes = header == BYTES << _KIND_SHIFT
    is_float = (header == FLOAT << _KIND_SHIFT) & (value_sizes == 4)
    is_int = (header == INT << _KIND_SHIFT) & (value_sizes <= varint.MAX_VARINT_BYTES)

    numbers = value.view(np.int64)
    if np.count_nonzero(is_int):
        value_sizes *= is_int
        words = [value.copy()]
        if value_sizes.max() > 8:
            words += load_words(data, starts + (_HEADER_BYTES + 8))
        integers, is_int = varint.decode_words(words, value_sizes)
        numbers *= is_float
        numbers |= integers
    kinds = is_bytes * np.uint8(BYTES) | is_float * np.uint8(FLOAT) | is_int * np.uint8(INT)
    return kinds, numbers
