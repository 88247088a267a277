"""Encoded images, one at a time, through Pillow. Pixels are always (height, width, channels).

Whether a PNG holds all the rows that it claims. Pillow fills in missing ones with zeros.

signature (8) | length, "IHDR" (8) | width, height, depth, colour type, ..., interlace | chunks
"""

from __future__ import annotations

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tfrio._limits import MAX_IMAGE_PIXELS
from tfrio._wire.ranges import Values
from tfrio.errors import Error, LimitError, SchemaError

if TYPE_CHECKING:
    import PIL.Image


PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by number of channels
# Smaller images spend their time in Pillow's Python, where threads only get in each other's way.
THREADED_PIXEL_BYTES = 1 << 14

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")
_PNG_DEPTH_AT = 24
_JPEG_MAX_SIDE = 65500
_JPEG_QUALITY = 95
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # TensorFlow's, out of 2**15


@contextmanager
def open_image(value: bytes) -> Iterator[PIL.Image.Image]:
    """An image with only its header read. Pillow's failures inside become tfrio's errors."""
    import PIL.Image

    too_large = LimitError(f"the image is past the limit of {MAX_IMAGE_PIXELS} pixels")
    try:
        with PIL.Image.open(io.BytesIO(value), formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise too_large
            yield image
    except Error:
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise SchemaError(
            f"the {len(value)} bytes are not an encoded image ({', '.join(_FORMATS)}); "
            'bare pixels are an Array("uint8", shape)'
        ) from None
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        IndexError,
        struct.error,
        zlib.error,
    ) as error:
        raise SchemaError(f"the image is damaged ({error})") from None


def check_decodable(
    image: PIL.Image.Image, value: bytes, size: tuple[Any, Any], dtype: np.dtype[Any]
) -> None:
    """Refuse, from its header, an image of another size or one that decoding would narrow."""
    found = (image.height, image.width)
    if any(isinstance(want, int) and want != got for want, got in zip(size, found, strict=True)):
        raise SchemaError(f"expected an image of height and width {size}, found {found}")
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise SchemaError("the image is animated, and only one frame would be kept: use Bytes()")
    if image.format == "PNG":
        check_could_be_whole(value)
    if image.format == "PNG" and value[_PNG_DEPTH_AT] == 16:
        if not image.mode.startswith("I"):
            raise SchemaError("Pillow would narrow this 16-bit colour PNG to 8 bits: use Bytes()")
        if dtype != np.uint16:
            raise SchemaError('the PNG has 16 bits to a sample: use Image(dtype="uint16")')


def decode_image(
    value: bytes, size: tuple[Any, Any], channels: int | None, dtype: np.dtype[Any]
) -> Values:
    """The pixels of an encoded image, with `channels` channels, or with those that it stores."""
    with open_image(value) as image:
        check_decodable(image, value, size, dtype)
        if image.format == "PNG":
            last_row = image.crop((0, image.height - 1, *image.size)).tobytes()
            check_is_whole(value, ends_in_zeros=not last_row.strip(b"\0"))
        if image.mode.startswith("I"):
            return with_channels(np.array(image, np.uint16)[..., None], channels)
        if channels == 1:
            image.draft("L", image.size)  # a JPEG's own luminance, as TensorFlow takes it
        mode = _natural_mode(image, channels)
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    pixels = with_channels(pixels.reshape(*pixels.shape[:2], -1), channels)
    return pixels if dtype == np.uint8 else pixels.astype(np.uint16) * np.uint16(257)


def encoded_shape(value: bytes) -> tuple[int, int, int]:
    """The shape of an encoded image's pixels, from its header."""
    with open_image(value) as image:
        return image.height, image.width, len(_natural_mode(image, None))


def pixels_of(image: PIL.Image.Image) -> Values:
    """A Pillow image's pixels, with any palette looked up. Deeper samples keep their type."""
    mode = _natural_mode(image, None)
    return np.atleast_3d(np.asarray(image if mode in ("I", "F") else image.convert(mode)))


def _natural_mode(image: PIL.Image.Image, channels: int | None) -> str:
    if image.mode[0] in "IF":
        return image.mode[0]
    is_keyed = "transparency" in image.info and (image.mode == "P" or channels in (2, 4))
    colours = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return colours + "A" if is_keyed or image.mode.endswith(("A", "a")) else colours


def with_channels(pixels: Values, channels: int | None) -> Values:
    """Convert the last axis as TensorFlow does: alpha is dropped, not blended, or added opaque."""
    found = pixels.shape[-1]
    if channels in (None, found):
        return pixels
    colours = pixels[..., : 1 if found < 3 else 3]
    if found >= 3 and channels in (1, 2):
        colours = ((colours @ _GREY_WEIGHTS) >> 15)[..., None]
    result = np.empty((*pixels.shape[:-1], channels or 0), pixels.dtype)
    result[..., : 1 if channels in (1, 2) else 3] = colours
    if channels in (2, 4):
        result[..., -1] = pixels[..., -1] if found in (2, 4) else np.iinfo(pixels.dtype).max
    return result


def check_encodable(shape: tuple[int, ...], dtype: np.dtype[Any], format: str) -> None:
    """Refuse pixels that the format cannot hold, or that could not be read back."""
    height, width, channels = shape
    if channels not in ((1, 3) if format == "jpeg" else MODES) or not height * width:
        raise SchemaError(f"{format.upper()} cannot hold an image of shape {shape}")
    if dtype == np.uint16 and channels != 1:
        raise SchemaError('Pillow writes 16-bit PNG for grey only: use Array("uint16", shape)')
    if height * width > MAX_IMAGE_PIXELS:
        raise LimitError(f"the image is past the limit of {MAX_IMAGE_PIXELS} pixels")
    if format == "jpeg" and max(height, width) > _JPEG_MAX_SIDE:
        raise LimitError(f"a JPEG's sides are at most {_JPEG_MAX_SIDE} pixels, not {shape[:2]}")


def encode_image(pixels: Values, format: str, quality: int | None = None) -> bytes:
    """Pixels that pass `check_encodable`, as a PNG or JPEG file."""
    import PIL.Image

    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    options = {"quality": quality or _JPEG_QUALITY} if format == "jpeg" else {}
    with _memory_file(format == "jpeg" and pixels.nbytes > THREADED_PIXEL_BYTES) as file:
        image.save(file, format, **options)
        file.seek(0)
        return file.read()


def _memory_file(wants_descriptor: bool) -> BinaryIO:
    """Pillow's JPEG encoder releases the GIL only when it writes to a descriptor (`photo-jpeg`)."""
    if wants_descriptor and hasattr(os, "memfd_create"):
        return open(os.memfd_create("image"), "w+b", buffering=0)
    return io.BytesIO()


_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_INTERLACE_AT = 28
# Each pass of an interlaced image: its first column and row, then the step across and down.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_ADAM7 += [(0, 1, 1, 2)]
_MOST_INFLATION = 1032  # of any deflate stream
_TOO_SHORT = "the image is damaged (it has fewer rows than it claims)"


def check_could_be_whole(png: bytes) -> None:
    """Refuse, before anything is allocated, a file too small for its pixels."""
    if _scanline_bytes(png) > _MOST_INFLATION * len(png):
        raise SchemaError(_TOO_SHORT)


def check_is_whole(png: bytes, ends_in_zeros: bool) -> None:
    """Inflate it again, unless its last row shows that the stream got that far."""
    if ends_in_zeros or png[_INTERLACE_AT]:
        needed = _scanline_bytes(png)
        if len(zlib.decompressobj().decompress(b"".join(_idat_chunks(png)), needed)) < needed:
            raise SchemaError(_TOO_SHORT)


def _scanline_bytes(png: bytes) -> int:
    name, width, height, depth, colour = struct.unpack_from(">4sIIBB", png, 12)
    if name != b"IHDR" or colour not in _SAMPLES:
        raise SchemaError("the image is damaged (it does not start with a valid header)")
    total = 0
    for left, top, across, down in _ADAM7 if png[_INTERLACE_AT] else [(0, 0, 1, 1)]:
        if bits := len(range(left, width, across)) * depth * _SAMPLES[colour]:
            total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
    return total


def _idat_chunks(png: bytes) -> Iterator[bytes]:
    at = 8
    while at + 8 <= len(png):
        size, name = struct.unpack_from(">I4s", png, at)
        if name == b"IDAT":
            yield png[at + 8 : at + 8 + size]
        at += size + 12
