"""Image files that TFDS decodes to the pixels that tfrio gives.

TFDS calls `tf.image.decode_image(file, channels, dtype)`. That gives GIF and WebP a fourth
dimension, fails on most BMP files, cannot be asked for two channels or add alpha to a JPEG, and
turns a palette's indices into colours. Such files are decoded here, and stored as PNG.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tfrio._example import png
from tfrio._example.images import (
    MODES,
    check_decodable,
    check_encodable,
    decode_image,
    encode_image,
    open_image,
)
from tfrio.schema._fields import Image

if TYPE_CHECKING:
    import PIL.Image


def decoded_shape(field: Image) -> tuple[int | None, int | None, int | None]:
    """Return the height, width and channels of one of the field's images; None where they vary."""
    sizes = [size if isinstance(size, int) else None for size in field.shape[-3:]]
    if len(sizes) == 1:  # another feature holds the whole shape
        return None, None, None
    return sizes[0], sizes[1], sizes[2] if len(sizes) == 3 else 1


def make_readable(file: bytes, field: Image) -> bytes:
    """Return the file itself if TFDS decodes it as the field does, and otherwise a PNG."""
    height, width, channels = decoded_shape(field)
    with open_image(file) as image:
        size = (None, None) if field.resize else (height, width)
        check_decodable(image, file, size, field.dtype, field.indices)
        needs_resizing = field.resize and image.size != (width, height)
        if not needs_resizing and _is_decoded_alike(image, file, field):
            return file
        # TensorFlow itself widens 8-bit samples to 16 bits, as tfrio does.
        keeps_dtype = field.indices or image.mode.startswith("I")
    pixels = decode_image(
        file,
        (height, width),
        None if channels == 3 else channels,  # TensorFlow drops alpha, so the file can keep it
        field.dtype if keeps_dtype else np.dtype(np.uint8),
        indices=field.indices,
        resize=field.resize if needs_resizing else None,
    )
    check_encodable(pixels.shape, pixels.dtype, "png")
    return encode_image(pixels, "png")


def _is_decoded_alike(image: PIL.Image.Image, file: bytes, field: Image) -> bool:
    channels = decoded_shape(field)[2]
    if image.format in ("JPEG", "MPO"):
        return image.mode in ("L", "RGB") and channels in (None, 1, 3) and not field.indices
    if image.format != "PNG":
        return False
    depth = file[png.DEPTH_AT]
    if field.indices:
        return image.mode not in ("P", "LA") and depth == 8 * field.dtype.itemsize
    if depth == 16:
        return channels != 2
    # libpng's own conversions to grey and to RGBA depend on the file's gamma and depth.
    return channels is None or channels == 3 or image.mode == MODES[channels]
