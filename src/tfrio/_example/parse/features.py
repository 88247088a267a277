"""Reading the values of Features, once it is known where each key's field is in each record.

The nested headers are checked for the whole (record, key) table at once. Only moving the values
out is done one key at a time. Keys that hold one number or one short string take the shortcut in
`short`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._columns import ragged_of_counts, ragged_of_width
from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    KIND_NAMES,
    NO_KIND,
    NUMBER_DTYPES,
    Lists,
    common_kind,
)
from tfrio._example.parse import short
from tfrio._example.parse.entries import EntryTable
from tfrio._row_errors import map_bad_rows, reject
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, enter, enter_only, walk
from tfrio._wire.ranges import Buffer, Flags, Ints, Spans, Values, every

_HEADER_BYTES = 6  # of a field that holds one short value
_LONGEST_SHORT = {INT: varint.MAX_VARINT_BYTES, FLOAT: 4, BYTES: short.LONGEST_LENGTH - 4}
# Fields that are read in one go, so that they and the temporaries stay in the L2 cache. Measured by
# the "mixed" benchmark.
_STRIP_FIELDS = 1 << 14
_SAMPLE_RECORDS = 64


def read_features(data: Buffer, table: EntryTable, tag: int) -> list[Lists]:
    """One `Lists` for each key, from fields that should have this tag. Rejects by record."""
    found = _read_scalars(data, table, tag) if table.keys else {}
    if rest := [column for column in range(len(table.keys)) if column not in found]:
        starts, ends = (np.ascontiguousarray(span.T[rest]) for span in (table.starts, table.ends))
        found.update(zip(rest, read_lists(data, starts, ends, tag), strict=True))
    return [found[column] for column in range(len(table.keys))]


def read_lists(data: Buffer, starts: Ints, ends: Ints, tag: int) -> list[Lists]:
    """`read_features` for any lists, from (key, record) arrays of where the fields are."""
    with map_bad_rows(lambda places: places % starts.shape[1]):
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
            features.append(Lists(BYTES, ragged_of_width(runs, len(runs), 1)))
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
        return Lists(FLOAT, ragged_of_width(runs.of_size(size).view("<f4"), len(runs), size // 4))
    reject(runs.sizes & 3 != 0)
    return Lists.of_counts(FLOAT, runs.joined().view("<f4"), runs.sizes >> 2, valid)


def _strings(data: Buffer, list_starts: Ints, list_ends: Ints, valid: Flags | None) -> Lists:
    _, starts, ends, offsets = walk(data, list_starts, list_ends)
    return Lists.of_counts(BYTES, Spans(data, starts, ends - starts), np.diff(offsets), valid)


def _read_scalars(data: Buffer, table: EntryTable, tag: int) -> dict[int, Lists]:
    """The keys that are one number, or one short string, wherever they are present; by column."""
    # Each key is tried as the kind that it has in a few sample records, if it is short there.
    sample = slice(0, None, len(table.starts) // _SAMPLE_RECORDS + 1)
    kinds = data[2:].take(table.starts[sample].max(axis=0))
    longest = (table.ends[sample] - table.starts[sample]).max(axis=0) - _HEADER_BYTES
    found = {}
    for kind, limit in _LONGEST_SHORT.items():
        columns = np.flatnonzero((kinds == kind) & (longest <= limit) & (longest >= 0))
        if not len(columns):
            continue
        is_misfit, numbers = _match(data, table, columns, tag, kind)
        has_misfit: Any = is_misfit.any(axis=1).tolist()
        for place, column in enumerate(columns.tolist()):
            valid = table.ends[:, column] > 0 if has_misfit[place] else None
            if valid is not None and np.count_nonzero(is_misfit[place] & valid):
                continue
            values: Values | Spans
            if kind == BYTES:
                starts = table.starts[:, column] + _HEADER_BYTES
                values = Spans(data, starts, table.ends[:, column] - starts)
            else:
                values = numbers[place].copy()  # so that one column does not keep the others alive
            if valid is None:
                found[column] = Lists(kind, ragged_of_width(values, len(values), 1))
            else:
                found[column] = Lists(kind, ragged_of_counts(values[valid], valid, valid))
    return found


def _match(
    data: Buffer, table: EntryTable, columns: Ints, tag: int, kind: int
) -> tuple[Flags, Values]:
    """Which fields of some keys are not one short value of `kind`, and the others' numbers.

    Both are (key, record) arrays. A missing field counts as a misfit.
    """
    forms = short.forms_of(bytes([tag, 4, kind, 2, FIELD_1, 0]), None if kind == BYTES else kind)
    shape = (len(columns), len(table.starts))
    is_misfit, numbers = np.zeros(shape, np.bool_), np.empty(shape, NUMBER_DTYPES.get(kind, "V0"))
    step = max(_STRIP_FIELDS // len(columns), 1)
    for first in range(0, shape[1], step):
        strip = slice(first, first + step)
        starts = table.starts[strip].take(columns, axis=1).ravel()
        sizes = table.ends[strip].take(columns, axis=1).ravel()
        sizes -= starts
        sizes -= _HEADER_BYTES
        is_bad = data[_HEADER_BYTES - 1 :].take(starts) != sizes
        fields = short.fetch(data, starts, forms)
        is_bad |= short.differences(fields, sizes, forms).view(np.uint16)[:, 0] != 0
        if np.count_nonzero(is_bad):
            is_misfit[:, strip] = is_bad.reshape(-1, len(columns)).T
        if kind != BYTES:
            values = short.numbers_in(fields[:, _HEADER_BYTES:], sizes, kind)
            numbers[:, strip] = values.reshape(-1, len(columns)).T
    return is_misfit, numbers
