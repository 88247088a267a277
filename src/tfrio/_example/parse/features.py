"""The values in a (feature, record) table of Feature messages.

Headers are checked for the whole table at once. Only moving the values out is done by feature.
"""

from __future__ import annotations

import numpy as np

from tfrio._example.stored import BYTES, FLOAT, INT, KIND_NAMES, NO_KIND, Lists, common_kind
from tfrio._faults import blaming, reject
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, enter, walk
from tfrio._wire.ranges import Buffer, Flags, Ints, Spans, Values
from tfrio.ragged import Ragged


def read_features(data: Buffer, starts: Ints, ends: Ints) -> list[Lists]:
    """One `Lists` for each row of the table. Rejects by position in the flattened table."""
    if not len(starts):
        return []
    kinds, list_starts, is_one_list = enter(data, starts, ends)
    reject(~is_one_list)
    tags, value_starts, is_one_field = enter(data, list_starts, ends)
    is_one_value = is_one_field & (tags == FIELD_1)  # one string, or one packed run
    if not is_one_value.all():
        reject(~(is_one_value | (list_starts == ends) | (kinds == BYTES)))
    sizes = ends - value_starts

    count = starts.shape[1]
    highest = kinds.max(axis=1)
    is_complete = (kinds.min(axis=1) == highest).tolist()
    is_single = is_one_value.all(axis=1).tolist()
    shortest, longest = sizes.min(axis=1), sizes.max(axis=1)
    scalars = _integer_scalars(data, value_starts, sizes, np.flatnonzero(highest == INT), longest)

    features = []
    rows = zip(highest.tolist(), shortest.tolist(), longest.tolist(), strict=True)
    for row, (kind, least, most) in enumerate(rows):
        valid = None if is_complete[row] else kinds[row] != NO_KIND
        with blaming(lambda records: records + row * count):  # noqa: B023
            if kind not in KIND_NAMES or (valid is not None and common_kind(kinds[row]) != kind):
                lists = _without_values(kinds[row])
            elif row in scalars and least:
                lists = Lists(INT, Ragged._even(scalars[row], count, 1))
            elif row in scalars:
                has_value = sizes[row] > 0
                lists = Lists.of_counts(INT, scalars[row][has_value], has_value, valid)
            elif kind == BYTES and not is_single[row]:
                lists = _strings(data, list_starts[row], ends[row], valid)
            else:
                runs = Spans(data, value_starts[row], sizes[row])
                if kind == BYTES:
                    lists = Lists(BYTES, Ragged._even(runs, count, 1))
                elif kind == FLOAT:
                    lists = _floats(runs, valid, most if least == most else 0)
                else:
                    values, offsets = varint.decode_packed(runs)
                    lists = Lists.of_counts(INT, values, np.diff(offsets), valid)
        features.append(lists)
    return features


def _without_values(kinds: Values) -> Lists:
    reject(~np.isin(kinds, [NO_KIND, *KIND_NAMES]))
    return Lists.without_values(kinds)


def _integer_scalars(
    data: Buffer, starts: Ints, sizes: Ints, rows: Ints, longest: Ints
) -> dict[int, Ints]:
    """Of the integer features `rows`, those with one value at most in a record, decoded together."""
    rows = rows[longest[rows] <= varint.MAX_VARINT_BYTES]
    if not len(rows):
        return {}
    values, is_one = varint.decode_single(data, starts[rows], sizes[rows])
    found = zip(rows.tolist(), values, np.ravel(is_one.all(axis=1)), strict=True)
    return {row: column for row, column, is_scalar in found if is_scalar}


def _floats(runs: Spans, valid: Flags | None, common_size: int) -> Lists:
    if common_size and common_size % 4 == 0:
        values = runs.of_size(common_size).view("<f4")
        return Lists(FLOAT, Ragged._even(values, len(runs), common_size // 4))
    reject(runs.sizes & 3 != 0)
    return Lists.of_counts(FLOAT, runs.joined().view("<f4"), runs.sizes >> 2, valid)


def _strings(data: Buffer, list_starts: Ints, list_ends: Ints, valid: Flags | None) -> Lists:
    starts, ends, offsets = walk(data, list_starts, list_ends).by_message(len(list_starts))
    return Lists.of_counts(BYTES, Spans(data, starts, ends - starts), np.diff(offsets), valid)
