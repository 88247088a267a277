"""The decoder for the TFDS features that a field alone cannot read.

The schema reads each stored key. This decoder then inflates tensors, gives them their stored
shapes, divides flat values into nested sequences, and stacks the frames of videos.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfrio._columns import Batch, Column, examples_of, insert_missing, with_values
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder, with_feature_name
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.decode.shapes import count_error, for_each, nested, stacked
from tfrio._example.feature_lists import FeatureKey
from tfrio._example.images import decode_image
from tfrio._limits import MAX_ARRAY_BYTES
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._tfds.features import Dims, Feature, Unknown, is_assembled, parts_of
from tfrio._wire.ranges import Spans, Values, object_array, owners
from tfrio.errors import LimitError, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Schema, fits_shape, is_fixed


def needs_decoder(feature: Feature | Unknown) -> bool:
    """Whether reading a feature takes more than its fields."""
    return isinstance(feature, Unknown) or is_assembled(feature) or _has_unsized_frames(feature)


def _has_unsized_frames(feature: Feature) -> bool:
    """Whether it is a video, or a sequence of images, whose size features.json leaves open."""
    is_frames = feature.encoding == "image" and len(feature.lengths) == 1
    return is_frames and not is_fixed(feature.shape)


class TfdsDecoder(SchemaDecoder):
    """Assembles features from the parts that `schema` reads, and gives unknown ones as stored.

    Args:
        is_unknown: Says whether a stored key belongs to a feature that cannot be decoded. None if
            there is no such feature.
    """

    def __init__(
        self, features: Sequence[Feature], schema: Schema, is_unknown: Callable[[str], bool] | None
    ) -> None:
        super().__init__(schema)
        self.expands = True
        self._known = features
        self._is_unknown = is_unknown
        self._as_stored = SchemalessDecoder(None)

    def decode(self, payloads: Spans) -> DecodedColumns:
        parts = super().decode(payloads)
        decoded: DecodedColumns = {}
        for feature in self._known:
            try:
                column = assemble(feature, parts) if is_assembled(feature) else parts[feature.name]
            except BadRows as bad:
                raise with_feature_name(bad, feature.name) from None
            if _has_unsized_frames(feature):
                column = object_array([_clip(feature, frames) for frames in column])
            decoded[feature.name] = column
        if self._is_unknown:
            stored = self._as_stored.decode(payloads)
            decoded |= {key: c for key, c in stored.items() if self._is_unknown(key.key)}
        return decoded

    def accept(self, decoded: DecodedColumns) -> None:
        self._as_stored.accept(_divided(decoded)[1])

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        known, unknown = _divided(decoded)
        return known | self._as_stored.batch(unknown, count)

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        return examples_of(self.batch(decoded, count), count)

    def whole(self, decoded: DecodedColumns) -> Batch:
        known, unknown = _divided(decoded)
        return known | self._as_stored.whole(unknown)


def _divided(decoded: DecodedColumns) -> tuple[DecodedColumns, DecodedColumns]:
    unknown = {key: column for key, column in decoded.items() if isinstance(key, FeatureKey)}
    return {name: column for name, column in decoded.items() if name not in unknown}, unknown


def _clip(feature: Feature, frames: Values) -> Values:
    """One record's frames as one array, unless they differ in size."""
    if not len(frames):
        return np.empty([0, *(size or 0 for size in feature.shape)], feature.dtype)
    return np.stack(list(frames)) if len({frame.shape for frame in frames}) == 1 else frames


def assemble(feature: Feature, columns: DecodedColumns) -> Column:
    """A feature's column, from those of its keys. Rejects records that do not decode."""
    parts = parts_of(feature)
    column: Column = columns[parts.values]
    if feature.encoding != "none":
        shapes = columns[parts.shapes] if parts.shapes else None
        column = _decoded(feature, columns[parts.values], shapes)
    elif feature.dtype == "uint64" and isinstance(column, Ragged):
        column = with_values(column, column.values.view(np.uint64))
    elif feature.dtype == "uint64" and isinstance(column, np.ndarray):
        column = _unsigned(column)
    for key in reversed(parts.row_lengths):
        assert isinstance(column, Ragged)
        column = nested(column, columns[key])
    return column


def _unsigned(signed: Values) -> Values:
    if signed.dtype != object:
        return signed.astype(np.uint64)
    return np.frompyfunc(lambda row: row if row is None else row.view(np.uint64), 1, 1)(signed)  # type: ignore[no-any-return]


def _decoded(feature: Feature, encoded: Ragged, shapes: Ragged | None) -> Column:
    """The column for each record's encoded items, given their shapes if those are stored."""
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
    with map_bad_rows(lambda bad_items: owners(encoded.offsets, bad_items)):
        arrays = for_each(lambda p: _item(feature, *p), [*zip(encoded.values, dims, strict=True)])
    items = stacked(arrays, feature.shape, np.dtype(feature.dtype))
    if not feature.lengths:
        return insert_missing(items, ~encoded.valid) if feature.optional else items
    if expected is not None and is_fixed(feature.shape) and not feature.optional:
        assert isinstance(items, np.ndarray)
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
