"""Image columns. Small PNGs are decoded together, and everything else one by one."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._example.columns import Column
from tfrio._example.load.shapes import Sizes, for_each, shape_of_row, shaped, stacked
from tfrio._example.load.values import only_values
from tfrio._example.stored import with_values
from tfrio._faults import blaming
from tfrio._values.image import decode_image, with_channels
from tfrio._values.small_png import decode_small_pngs
from tfrio._wire.ranges import Spans, Values, object_array, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Image, Shape, fits_shape, is_fixed

# With fewer images than this, decoding them together saves nothing (`png`).
_FEW_IMAGES = 4


def load_images(field: Image, rows: Ragged, sizes: Sizes) -> Column:
    """The column of an `Image`, from rows that are all present."""
    if len(field.shape) < 4:
        return _decode(field, field.shape, only_values(rows, "an image"), sizes)

    sizes_by_image = {name: np.repeat(values, rows.lengths) for name, values in sizes.items()}
    shaped(with_values(rows, np.empty(len(rows.values))), field.shape[:1], sizes)  # checks counts
    with blaming(lambda images: owners(rows.offsets, images)):
        images = _decode(field, field.shape[1:], rows.values, sizes_by_image)
    if is_fixed(field.shape):
        return images.reshape(len(rows), *field.shape)
    return object_array(list(with_values(rows, images)))


def _decode(field: Image, shape: Shape, files: Spans, sizes: Sizes) -> Column:
    """One array for all the images if their shape is fixed, and otherwise an object array."""

    def decode_one(row: int) -> Values:
        height, width, channels = (*shape_of_row(shape, sizes, row), 1)[:3]
        if channels not in (None, 1, 2, 3, 4):
            raise SchemaError(f"an image has 1 to 4 channels, not {channels}")
        pixels = decode_image(
            files[row : row + 1].tolist()[0], (height, width), channels, field.dtype
        )
        return pixels if len(shape) == 3 else pixels[..., 0]

    arrays: list[Any] = [None] * len(files)
    if together := _decode_together(field, shape, files):
        done, pixels = together
        if len(done) == len(files) and is_fixed(shape):
            return pixels
        for row, image in zip(done.tolist(), pixels, strict=True):
            arrays[row] = image
    remaining = [row for row, image in enumerate(arrays) if image is None]
    with blaming(np.array(remaining).take):
        for row, image in zip(remaining, for_each(decode_one, remaining), strict=True):
            arrays[row] = image
    return stacked(arrays, shape, field.dtype) if is_fixed(shape) else object_array(arrays)


def _decode_together(field: Image, shape: Shape, files: Spans) -> tuple[Values, Values] | None:
    """The rows that are small PNGs of the field's size, and their pixels."""
    dims: Any = (*shape, 1)[:3]
    if len(files) < _FEW_IMAGES or field.dtype != np.uint8 or any(isinstance(d, str) for d in dims):
        return None
    decoded = decode_small_pngs(files)
    if decoded is None or not fits_shape(decoded[1].shape[1:3], dims[:2]):
        return None
    pixels = with_channels(decoded[1], dims[2])
    return np.flatnonzero(decoded[0]), pixels if len(shape) == 3 else pixels[..., 0]
