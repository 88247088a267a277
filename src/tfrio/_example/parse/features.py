"""The values in a (feature, record) table of fields that each hold a Feature.

Headers are checked for the whole table at once. Only moving the values out is done by feature.
"""

from __future__ import annotations

import numpy as np

from tfrio._example.parse.entries import EntryTable
from tfrio._example.parse.scalars import read_scalars
from tfrio._example.stored import BYTES, FLOAT, INT, KIND_NAMES, NO_KIND, Lists, common_kind
from tfrio._faults import blaming, reject
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, enter, enter_only, walk
from tfrio._wire.ranges import Buffer, Flags, Ints, Spans, Values, every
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
