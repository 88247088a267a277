"""The reference parser: one record at a time through the protobuf library.

It is slow and plainly right, and shares no parsing with the vectorised code. Nobody optimises it.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    KIND_NAMES,
    NO_KIND,
    Lists,
    StepLists,
    Stored,
    TooSparse,
    Wanted,
    common_kind,
)
from tfrio._hints import hinted
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans, offsets_from_lengths
from tfrio.errors import Error, FormatError

_KINDS = {None: NO_KIND} | {name: kind for kind, name in KIND_NAMES.items()}
_NOT_AN_EXAMPLE = hinted(
    "the payload is not a well-formed Example or SequenceExample",
    "records() gives the raw bytes",
    command="`tfrio inspect` says what it looks like",
)


def parse(payloads: Sequence[bytes], wanted: Wanted) -> Stored:
    """Parse payloads. Rejects those that are not an Example or a SequenceExample."""
    records = []
    errors: dict[int, Error] = {}
    for row, payload in enumerate(payloads):
        if (record := _read_record(payload)) is None:
            errors[row] = FormatError(_NOT_AN_EXAMPLE)
        records.append(record)
    if errors:
        raise BadRows.each(errors)
    features, others = _by_key([r.features for r in records], wanted.features)
    feature_lists, other_lists = _by_key([r.feature_lists for r in records], wanted.feature_lists)
    return Stored(
        len(records),
        {key: _lists(values) for key, values in features.items()},
        {key: _step_lists(values) for key, values in feature_lists.items()},
        others | other_lists,
    )


def _read_record(payload: bytes) -> Any:
    from google.protobuf.message import DecodeError

    from tfrio.proto._pool import Record

    try:
        record = Record.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return None
    return None if _is_other_message(record) else record


def _is_other_message(record: Any) -> bool:
    """Protobuf accepts many foreign messages, as a record with stray fields and no list in it."""
    entries, list_entries = record.features.entry, record.feature_lists.entry
    steps = (step for entry in list_entries for step in entry.value.feature)
    if any(e.value.WhichOneof("kind") for e in entries) or any(s.WhichOneof("kind") for s in steps):
        return False
    size = record.ByteSize()
    record.DiscardUnknownFields()
    has_unknown = len(record.SerializeToString()) != size
    return has_unknown or not all(entry.HasField("value") for entry in [*entries, *list_entries])


def _by_key(maps: list[Any], wanted: Set[str] | None) -> tuple[dict[str, list[Any]], set[str]]:
    """Each wanted key's value in each record, or None; and the other keys.

    If a record has a key twice, the last one counts.
    """
    dicts = [{entry.key: entry.value for entry in entries.entry} for entries in maps]
    every_key = dict.fromkeys(key for found in dicts for key in found)
    keys = [key for key in every_key if wanted is None or key in wanted]
    if wanted is None:
        TooSparse.check(len(keys), len(dicts), sum(map(len, dicts)))
    return {key: [found.get(key) for found in dicts] for key in keys}, every_key.keys() - keys


def _lists(features: list[Any]) -> Lists:
    names = [None if feature is None else feature.WhichOneof("kind") for feature in features]
    kinds = np.array([_KINDS[name] for name in names], np.uint8)
    kind = common_kind(kinds)
    if kind not in KIND_NAMES:
        return Lists.without_values(kinds)
    rows = [getattr(f, name).value if name else () for f, name in zip(features, names, strict=True)]
    flat = [value for row in rows for value in row]
    values: Any
    if kind == BYTES:
        values = Spans.of(flat)
    elif kind == FLOAT:
        values = np.array(flat, "<u4").view("<f4")
    else:
        values = np.array(flat, np.int64)
    return Lists.of_counts(
        kind, values, np.array([len(row) for row in rows], np.int64), kinds != NO_KIND
    )


def _step_lists(feature_lists: list[Any]) -> StepLists:
    rows = [() if found is None else found.feature for found in feature_lists]
    steps = _lists([step for row in rows for step in row])
    valid = np.array([found is not None for found in feature_lists])
    return StepLists(steps, offsets_from_lengths([len(row) for row in rows]), valid)
