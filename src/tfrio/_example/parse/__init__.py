"""Payloads to stored lists: by the vectorised parser, and by the reference where it declines.

If both parsers took some of a block's records, `merge` puts their results back in order.
"""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import numpy as np

from tfrio._example.feature_lists import (
    BYTES,
    KIND_NAMES,
    NO_KIND,
    Lists,
    StepLists,
    Stored,
    Wanted,
    common_kind,
)
from tfrio._example.parse import reference, vectorised
from tfrio._example.parse.mapped import MappedPayloads
from tfrio._row_errors import BadRows, map_bad_rows
from tfrio._wire.ranges import Ints, Spans, expand_ranges, offsets_from_lengths

# Under both of these, the vectorised parser's fixed cost is more than the reference's whole cost
# (`ds[i]` on `table` and on `tokens`).
_TINY_RECORDS = 4
_TINY_BYTES = 2048

# Each decline costs another pass over the block, so they are bounded.
_MAX_DECLINES = 16

# How many records each path has parsed in this process, for tests and benchmarks.
records_parsed: Counter[str] = Counter()


def is_tiny(payloads: Spans) -> bool:
    return len(payloads) < _TINY_RECORDS and int(payloads.sizes.sum()) < _TINY_BYTES


def parse(payloads: Spans, wanted: Wanted) -> Stored:
    """Parse a block's payloads. Rejects those that are not an Example or a SequenceExample.

    Only the records that the vectorised parser declines go to the reference.
    """
    count = len(payloads)
    usual = np.arange(count)
    parts = []
    is_vectorised = not is_tiny(payloads) and not os.environ.get("TFRIO_REFERENCE")
    if is_vectorised and isinstance(payloads, MappedPayloads):
        mapped = payloads.parse(wanted)
        if mapped is not None:
            return mapped
    for _ in range(_MAX_DECLINES if is_vectorised else 0):
        try:
            stored = vectorised.parse(payloads if len(usual) == count else payloads[usual], wanted)
        except BadRows as declined:
            usual = np.delete(usual, declined.rows)
            if not len(usual):
                break
        else:
            records_parsed["vectorised"] += len(usual)
            if len(usual) == count:
                return stored
            parts.append((usual, stored))
            break

    unusual = np.delete(np.arange(count), usual) if parts else np.arange(count)
    with map_bad_rows(unusual.take):
        stored = reference.parse(payloads[unusual].tolist(), wanted)
    records_parsed["reference"] += len(unusual)
    return merge(count, [*parts, (unusual, stored)]) if parts else stored


def merge(count: int, parts: list[tuple[Ints, Stored]]) -> Stored:
    """All `count` records. Each part is some row numbers, and what was parsed from those rows."""
    features: dict[str, list[tuple[Ints, Lists]]] = {}
    feature_lists: dict[str, list[tuple[Ints, StepLists]]] = {}
    for rows, stored in parts:
        for key, lists in stored.features.items():
            features.setdefault(key, []).append((rows, lists))
        for key, step_lists in stored.feature_lists.items():
            feature_lists.setdefault(key, []).append((rows, step_lists))
    return Stored(
        count,
        {key: _merge_lists(count, found) for key, found in features.items()},
        {key: _merge_steps(count, found) for key, found in feature_lists.items()},
        {key for _, stored in parts for key in stored.other_keys},
    )


def _merge_lists(count: int, parts: list[tuple[Ints, Lists]]) -> Lists:
    kinds, counts = np.zeros(count, np.uint8), np.zeros(count, np.int64)
    for rows, lists in parts:
        kinds[rows], counts[rows] = lists.row_kinds(), lists.rows.lengths
    kind = common_kind(kinds)
    if kind not in KIND_NAMES:
        return Lists.without_values(kinds)

    parts = [(rows, lists) for rows, lists in parts if lists.kind == kind]
    offsets = offsets_from_lengths(counts)
    places = np.concatenate([expand_ranges(offsets[rows], counts[rows]) for rows, _ in parts])
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    pieces = [lists.rows.values for _, lists in parts]
    values: Any
    if kind == BYTES:
        sizes = np.concatenate([piece.sizes for piece in pieces])
        data = np.concatenate([piece.joined() for piece in pieces])
        values = Spans.between(data, offsets_from_lengths(sizes))
    else:
        values = np.concatenate(pieces)
    return Lists.of_counts(kind, values[order], counts, kinds != NO_KIND)


def _merge_steps(count: int, parts: list[tuple[Ints, StepLists]]) -> StepLists:
    valid, counts = np.zeros(count, np.bool_), np.zeros(count, np.int64)
    for rows, part in parts:
        valid[rows], counts[rows] = (
            True if part.valid is None else part.valid,
            np.diff(part.offsets),
        )
    offsets = offsets_from_lengths(counts)
    steps = [(expand_ranges(offsets[rows], counts[rows]), part.steps) for rows, part in parts]
    return StepLists(_merge_lists(int(offsets[-1]), steps), offsets, valid)
