"""Where TFDS stores a feature `k`, as ordinary fields.

    k                          the values of all its items; one bytes value an item if encoded
    k/value, k/shape           in place of `k`, when two or more dimensions vary
    k/ragged_flat_values       in place of `k`, in a sequence of sequences
    k/ragged_row_lengths_<n>   beside that: the inner sequences' lengths, outermost first

Most features are one field that gives the finished column. The rest are assembled from parts.
"""

from __future__ import annotations

from typing import NamedTuple

from tfrio._dataset.tfds.features import Dims, Feature
from tfrio.schema._fields import Array, Bytes, Field, Image, Schema, Text, is_deducible, is_fixed


class Parts(NamedTuple):
    """The stored keys of a feature that is assembled."""

    values: str
    shapes: str | None
    row_lengths: list[str]


def is_assembled(feature: Feature) -> bool:
    """Whether no one field can read the feature."""
    _, lengths, dtype, shape, encoding, _ = feature
    if len(lengths) > 1 or encoding == "zlib":
        return True
    if encoding == "image":
        return dtype == "float32" or bool(lengths and len(shape) == 2)
    if encoding == "bytes":
        return not (is_fixed(shape) if lengths else is_deducible(shape))
    return dtype == "uint64"  # stored as the int64 of the same bits


def parts_of(feature: Feature) -> Parts:
    name, depth = feature.name, len(feature.lengths)
    has_shapes = feature.encoding != "image" and feature.shape.count(None) > 1
    values = f"{name}/value" if has_shapes else name
    flat = "/ragged_flat_values" if depth > 1 else ""
    row_lengths = [f"{values}/ragged_row_lengths_{level}" for level in range(depth - 1)]
    return Parts(values + flat, f"{name}/shape{flat}" if has_shapes else None, row_lengths)


def fields_of(feature: Feature) -> Schema:
    """The one field that reads the feature, or a field for each of its parts."""
    shape = (*feature.lengths, *feature.shape)
    if not is_assembled(feature):
        return {feature.name: _field(feature, shape)}
    parts = parts_of(feature)
    fields: Schema = {key: Array("int64", (None,), "list") for key in parts.row_lengths}
    if feature.encoding == "none":
        signed = feature._replace(dtype=feature.dtype.replace("uint64", "int64"))
        fields[parts.values] = _field(signed, (None, *feature.shape) if fields else shape)
    else:
        fields[parts.values] = Bytes((None,), "list", optional=feature.optional)
    if parts.shapes:
        dims = (None, len(feature.shape))
        fields[parts.shapes] = Array("int64", dims, "list", optional=feature.optional)
    return fields


def _field(feature: Feature, shape: Dims) -> Field:
    if feature.encoding == "image":
        return Image(shape, dtype=feature.dtype)
    if feature.dtype in ("text", "string"):
        strings = Text if feature.dtype == "text" else Bytes
        return strings(shape, "list", optional=feature.optional)
    encoding = "list" if feature.encoding == "none" else "raw"
    return Array(feature.dtype, shape, encoding, optional=feature.optional)
