"""Reading images without decoding them, for formats that keep the encoded files."""

from __future__ import annotations

from tfrio.schema._fields import Bytes, Field, Image, Schema, Steps, leaf_of


def undecoded(schema: Schema) -> Schema:
    """The schema to read with, so that images stay the bytes that they are stored as."""
    return {name: undecoded_field(field) for name, field in schema.items()}


def undecoded_field(field: Field) -> Field:
    if not isinstance(leaf := leaf_of(field), Image):
        return field
    is_optional = field.optional or field.default is not None
    if isinstance(field, Steps):
        return field._replace(field=undecoded_field(leaf), optional=is_optional, default=None)
    return Bytes(leaf.shape[:-3], optional=is_optional, key=field.key)
