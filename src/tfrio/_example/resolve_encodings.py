"""Filling in the encodings of a schema that was only used for reading, so that it can be stored."""

from __future__ import annotations

from contextlib import suppress

from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    FeatureKey,
    Wanted,
    features_of,
    key_of,
    lists_of,
    with_encoding,
)
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans
from tfrio.schema._fields import (
    Array,
    Field,
    Schema,
    is_deducible,
    leaf_of,
    replace_leaf,
)

# Parsing takes memory for each key in each record, so sparse records go a few at a time.
_RECORDS_AT_ONCE = 256
_ENCODINGS = {BYTES: "raw", FLOAT: "list", INT: "list"}


def resolve_encodings(schema: Schema, payloads: Spans) -> Schema:
    """Return the schema with each `encoding=None` set to what these records use, or the default."""
    keys = {name: key_of(name, field) for name, field in schema.items() if _is_open(field)}
    encodings = _find_encodings(set(keys.values()), payloads)
    resolved = dict(schema)
    for name, key in keys.items():
        resolved[name] = replace_leaf(schema[name], encoding=encodings.get(key))
    return {name: with_encoding(field) for name, field in resolved.items()}


def _is_open(field: Field) -> bool:
    """Return whether the field reads both lists and raw bytes."""
    leaf = leaf_of(field)
    return isinstance(leaf, Array) and leaf.encoding is None and is_deducible(leaf.shape)


def _find_encodings(keys: set[FeatureKey], payloads: Spans) -> dict[FeatureKey, str]:
    """Return each key's encoding in the first records that have it."""
    encodings: dict[FeatureKey, str] = {}
    features = {key.key for key in keys if not key.is_steps}
    feature_lists = {key.key for key in keys if key.is_steps}
    for start in range(0, len(payloads), _RECORDS_AT_ONCE):
        if not features and not feature_lists:
            break
        part = payloads[start : start + _RECORDS_AT_ONCE]
        with suppress(BadRows):  # they are copied all the same, and fail when they are decoded
            for key, found in features_of(parse(part, Wanted(features, feature_lists))):
                kind = lists_of(found).kind
                if kind in _ENCODINGS:
                    encodings[key] = _ENCODINGS[kind]
                    (feature_lists if key.is_steps else features).discard(key.key)
    return encodings
