"""The column of a TFDS feature, from the columns of its stored parts."""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np

from tfrio._dataset.tfds.features import Dims, Feature
from tfrio._dataset.tfds.layout import parts_of
from tfrio._example.columns import Column
from tfrio._example.decoder import DecodedColumns
from tfrio._example.load.gaps import with_gaps
from tfrio._example.load.nesting import nested
from tfrio._example.load.shapes import count_error, for_each, stacked
from tfrio._example.stored import with_values
from tfrio._faults import blaming, reject
from tfrio._limits import MAX_ARRAY_BYTES
from tfrio._values.image import decode_image
from tfrio._wire.ranges import Values, owners
from tfrio.errors import LimitError, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import fits_shape, is_fixed


def assemble(feature: Feature, columns: DecodedColumns) -> Column:
    """Rejects the records whose parts disagree or do not decode."""
    parts = parts_of(feature)
    column = columns[parts.values]
    if feature.encoding != "none":
        column = _decoded(feature, column, columns[parts.shapes] if parts.shapes else None)
    elif feature.dtype == "uint64" and isinstance(column, Ragged):
        column = with_values(column, column.values.view(np.uint64))
    elif feature.dtype == "uint64":
        column = _unsigned(column)
    for key in reversed(parts.row_lengths):
        column = nested(column, columns[key])
    return column


def _unsigned(signed: Values) -> Values:
    if signed.dtype != object:
        return signed.astype(np.uint64)
    return np.frompyfunc(lambda row: row if row is None else row.view(np.uint64), 1, 1)(signed)  # type: ignore[no-any-return]


def _decoded(feature: Feature, encoded: Ragged, shapes: Ragged | None) -> Column:
    """From each record's encoded items, with their shapes if those are stored."""
    counts = encoded.lengths
    expected = (*feature.lengths, 1)[0] if len(feature.lengths) < 2 else None
    if expected is not None:
        reject(
            (counts != expected) & encoded.valid,
            lambda i: SchemaError(f"expected {expected} encoded values, found {counts[i]}"),
        )
    if shapes is not None:
        reject(shapes.lengths != counts, lambda _: SchemaError("it lacks a shape for each value"))
    dims = [feature.shape] * counts.sum() if shapes is None else map(tuple, shapes.values.tolist())
    with blaming(lambda bad_items: owners(encoded.offsets, bad_items)):
        arrays = for_each(lambda p: _item(feature, *p), [*zip(encoded.values, dims, strict=True)])
    items = stacked(arrays, feature.shape, np.dtype(feature.dtype))
    if not feature.lengths:
        return with_gaps(items, ~encoded.valid) if feature.optional else items
    if expected is not None and is_fixed(feature.shape) and not feature.optional:
        return items.reshape(len(counts), expected, *feature.shape)
    return with_values(encoded, items)


def _item(feature: Feature, value: bytes, shape: Dims) -> Values:
    dtype = np.dtype(feature.dtype)
    if feature.encoding == "image":
        height, width, channels = (*shape, 1)[:3]
        if dtype == np.float32:  # the four bytes of each float are a pixel's RGBA
            return decode_image(value, (height, width), 4, np.dtype(np.uint8)).view("<f4")
        pixels = decode_image(value, (height, width), channels, dtype)
        return pixels if len(shape) == 3 else pixels[..., 0]

    sizes: Any = [size for size in shape if size is not None]
    if is_fixed(shape) and (
        min(sizes, default=0) < 0 or not fits_shape(tuple(sizes), feature.shape)
    ):
        raise SchemaError(f"expected the shape {feature.shape}, found {shape}")
    if feature.encoding == "zlib":
        value = _inflated(value, math.prod(sizes) * dtype.itemsize if is_fixed(shape) else None)
    try:
        flat = np.frombuffer(value, dtype.newbyteorder("<")).astype(dtype)
        return flat.reshape([-1 if size is None else size for size in shape])
    except ValueError:
        raise count_error(shape, len(value), dtype.itemsize) from None


def _inflated(value: bytes, size: int | None) -> bytes:
    too_large = LimitError(f"the tensor is past the limit of {MAX_ARRAY_BYTES} bytes")
    most = MAX_ARRAY_BYTES if size is None else size
    if most > MAX_ARRAY_BYTES:
        raise too_large
    stream = zlib.decompressobj()
    try:
        content = stream.decompress(value, most + 1)
    except zlib.error as error:
        raise SchemaError(f"the tensor's zlib stream is broken ({error})") from None
    if len(content) > most:
        raise too_large if size is None else SchemaError(f"it inflates to more than {size} bytes")
    if not stream.eof or stream.unused_data:
        raise SchemaError("the tensor is not one whole zlib stream")
    return content
