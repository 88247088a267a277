"""The vectorised parser, for records in the form that every protobuf library writes.

    record         [0a len Features] [12 len FeatureLists]
    Features       (0a len entry)*            entry: 0a len key, 12 len Feature
    FeatureLists   (0a len entry)*            entry: 0a len key, 12 len (0a len Feature)*
    Feature        empty, or kind len list    kind: 0a bytes, 12 float, 1a int64
    list           (0a len bytes)*, or at most one packed run: 0a len numbers

`{"a": [1]}` is `0a0c 0a0a 0a0161 1205 1a03 0a0101`. Keys may come in any order or be absent.
Anything else is declined with `BadRows`, whether it is legal (unpacked numbers, duplicate keys,
unknown fields) or not: the reference decides, and words the error. The values of keys that are not
wanted are never looked into.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from tfrio._example.feature_lists import Lists, StepLists, Stored, Wanted
from tfrio._example.parse import template
from tfrio._example.parse.entries import EntryTable, find_entries
from tfrio._example.parse.features import read_features
from tfrio._row_errors import map_bad_rows, reject
from tfrio._wire.delimited import FIELD_1, FIELD_2, enter_only, read_bounds, walk
from tfrio._wire.ranges import Buffer, Ints, Spans, every, owners


def parse(payloads: Spans, wanted: Wanted) -> Stored:
    """Parse one or more payloads, or decline some of them."""
    data, starts = payloads.data, payloads.starts
    ends = starts + payloads.sizes
    stored = Stored(len(payloads), {}, {})

    context_starts, context_ends = find_context(payloads)
    if not every(context_ends == ends):
        reject(context_ends > ends)
        lists_starts = enter_only(data, context_ends, ends, FIELD_2)
        table = find_entries(data, lists_starts, ends, wanted.feature_lists)
        stored.other_keys = table.other_keys
        for key, *spans in zip(table.keys, table.starts.T, table.ends.T, strict=True):
            stored.feature_lists[key] = read_steps(data, *spans)
    elif alike := template.parse(data, context_starts, ends, wanted):
        return alike

    table = find_entries(data, context_starts, context_ends, wanted.features)
    stored.features = dict(zip(table.keys, read_features(data, table, FIELD_2), strict=True))
    stored.other_keys |= table.other_keys
    return stored


def find_context(payloads: Spans) -> tuple[Ints, Ints]:
    """Return where each record's map of features starts, and where it claims to end."""
    data, starts = payloads.data, payloads.starts
    context_starts, context_ends = read_bounds(data, starts)
    has_context = (data.take(starts) == FIELD_1) & (payloads.sizes > 0)
    if not every(has_context):
        context_starts[~has_context] = context_ends[~has_context] = starts[~has_context]
    return context_starts, context_ends


def read_steps(data: Buffer, starts: Ints, ends: Ints) -> StepLists:
    """Read one feature list, from where its value is in each record."""
    steps = walk(data, enter_only(data, starts, ends, FIELD_2), ends)
    lists = Lists.missing(0)
    if len(steps.fields):
        table = EntryTable([""], steps.fields[:, np.newaxis], steps.ends[:, np.newaxis])
        with map_bad_rows(partial(owners, steps.offsets)):
            [lists] = read_features(data, table, FIELD_1)
    return StepLists(lists, steps.offsets, starts < ends)
