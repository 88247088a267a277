"""Filling in the encodings of a schema that was only used for reading, so that it can be stored."""

from __future__ import annotations

from contextlib import suppress

from tfrio._example.feature_lists import BYTES, FLOAT, INT, Stored, Wanted, with_encoding
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans
from tfrio.schema._fields import (
    Array,
    Schema,
    Steps,
    is_deducible,
    leaf_of,
    replace_leaf,
    stored_key,
)


def resolve_encodings(schema: Schema, payloads: Spans) -> Schema:
    """The schema with each `encoding=None` set to what these records use, or to the default."""
    open_fields = {
        n: f
        for n, f in schema.items()
        if isinstance(leaf := leaf_of(f), Array) and not leaf.encoding
    }
    keys = {stored_key(name, field) for name, field in open_fields.items()}
    stored = Stored(0, {}, {})
    with suppress(BadRows):  # they are copied all the same, and fail when they are decoded
        stored = parse(payloads, Wanted(keys, keys)) if keys else stored

    resolved = dict(schema)
    for name, field in open_fields.items():
        key, leaf = stored_key(name, field), leaf_of(field)
        steps = stored.feature_lists.get(key)
        lists = (steps and steps.steps) if isinstance(field, Steps) else stored.features.get(key)
        encoding = lists and {BYTES: "raw", FLOAT: "list", INT: "list"}.get(lists.kind)
        if encoding and is_deducible(leaf.shape):
            resolved[name] = replace_leaf(field, encoding=encoding)
    return {name: with_encoding(field) for name, field in resolved.items()}
