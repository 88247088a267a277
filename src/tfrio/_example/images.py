"""Encoding and decoding one image with Pillow. Pixels are always (height, width, channels)."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tfrio._example import jpeg, png
from tfrio._example.fast_images import fast_pixels
from tfrio._limits import MAX_IMAGE_PIXELS
from tfrio._wire.ranges import Values
from tfrio.errors import Error, LimitError, SchemaError

if TYPE_CHECKING:
    import PIL.Image


PNG_SIGNATURE = png.SIGNATURE
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels
# Smaller images spend most of their time in Pillow's Python code, where threads do not help.
THREADED_PIXEL_BYTES = 1 << 14

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")
# Formats that are not read, by their first bytes, so that the error can name them.
_OTHER_FORMATS = {
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "JPEG XL": rb"\0\0\0\x0cJXL |\xff\x0a",
    "AVIF": rb".{4}ftypavi[fs]",
    "HEIF": rb".{4}ftyp(he[iv][cxms]|m[is]f1)",
    "DICOM": rb".{128}DICM",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "Netpbm (PBM, PGM, PPM or PFM)": rb"P[1-7Ff]\s+[\d#W]",
    "Photoshop PSD": rb"8BPS",
    "ICO": rb"\0\0\x01\0[^\0]\0...\0[\0\x01]\0",
    "QOI": rb"qoif",
    "SVG": rb"\s*(<\?xml.{0,400})?<svg",
}
_INDEXED_MODES = ("P", "1", "L", "LA", "I", "I;16")
_JPEG_MAX_SIDE = 65500
_JPEG_QUALITY = 95
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # TensorFlow's, out of 2**15


def is_pillow_image(value: Any) -> bool:
    """Whether it is a Pillow image. This does not import Pillow."""
    return any(cls.__module__ == "PIL.Image" for cls in type(value).__mro__)


@contextmanager
def open_image(file: bytes) -> Iterator[PIL.Image.Image]:
    """The image, with only its header read. Pillow's errors in the block become tfrio's."""
    import PIL.Image

    content = png.without_metadata(file) if file.startswith(png.SIGNATURE) else file
    with translate_pillow_errors():
        try:
            image = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
        except PIL.UnidentifiedImageError:
            raise _unreadable(file) from None
        with image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise _too_large()
            yield image


@contextmanager
def translate_pillow_errors() -> Iterator[None]:
    """Turn whatever a bad image makes Pillow raise into one of tfrio's errors.

    Pillow promises no list of exceptions. Damaged files also end in its assertions, and in a
    `TypeError` or `KeyError` from its plugins.
    """
    import PIL.Image

    try:
        yield
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise _too_large() from None
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise SchemaError(f"the image is damaged ({cause})") from error


def _too_large() -> LimitError:
    return LimitError(f"the image is past the limit of {MAX_IMAGE_PIXELS} pixels")


def other_format(file: bytes) -> str | None:
    """The name of the file's image format, if it is a well-known one that tfrio does not read."""
    matches = (n for n, start in _OTHER_FORMATS.items() if re.match(start, file[:512], re.DOTALL))
    return next(matches, None)


def _unreadable(file: bytes) -> SchemaError:
    readable = ", ".join(_FORMATS)
    name = other_format(file)
    if name is not None:
        return SchemaError(
            f"the image's format is {name}, and tfrio decodes only {readable}: use Bytes()"
        )
    if file.startswith((png.SIGNATURE, b"\xff\xd8\xff")):
        name = "PNG" if file.startswith(png.SIGNATURE) else "JPEG"
        return SchemaError(
            f"the {len(file)} bytes start as a {name}, but are not an encoded image that Pillow "
            "reads: the header is damaged, or of an unusual kind"
        )
    return SchemaError(
        f"the {len(file)} bytes are not an encoded image ({readable}); "
        'bare pixels are an Array("uint8", shape)'
    )


def check_decodable(
    image: PIL.Image.Image,
    file: bytes,
    size: tuple[Any, Any],
    dtype: np.dtype[Any],
    indices: bool = False,
) -> None:
    """Refuse, from its header, an image of the wrong size or one that cannot be decoded whole."""
    check_size((image.height, image.width), size)
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise SchemaError("the image is animated, and only one frame would be kept: use Bytes()")
    if image.format == "PNG":
        png.check_could_be_whole(file)
    if image.format == "PNG" and file[png.DEPTH_AT] == 16:
        if not image.mode.startswith("I"):
            raise SchemaError("Pillow would narrow this 16-bit colour PNG to 8 bits: use Bytes()")
        if dtype != np.uint16:
            raise SchemaError('the PNG has 16 bits to a sample: use Image(dtype="uint16")')
    if image.mode == "P" and image.palette is None and not indices:
        raise SchemaError("the image is damaged (it has no palette)")
    if indices and image.mode not in _INDEXED_MODES:
        raise SchemaError(f"indices=True needs a palette or grey image, and this is {image.mode}")


def check_size(found: tuple[int, ...], size: tuple[Any, Any]) -> None:
    """Refuse a height and width that differ from those in `size` that are numbers."""
    if any(isinstance(want, int) and want != got for want, got in zip(size, found, strict=True)):
        raise SchemaError(
            f"expected an image of height and width {size}, found {found}; to scale images as "
            'they are read, give the Image resize="crop" or resize="stretch"'
        )


def decode_image(
    file: bytes,
    size: tuple[Any, Any],
    channels: int | None,
    dtype: np.dtype[Any],
    *,
    indices: bool = False,
    resize: str | None = None,
    out: Values | None = None,
) -> Values:
    """The pixels of an encoded image.

    Args:
        size: The height and width that it must have, or is resized to. None allows any.
        channels: The number to convert to. None keeps those that the file has.
        indices, resize: As for `Image`.
        out: An array of the result's shape, to fill and return in place of a new one.
    """
    if not resize and not indices and dtype == np.uint8:
        found = _decode_plain_jpeg(file, size, channels, out)
        if found is not None:
            return found
    with open_image(file) as image:
        check_decodable(image, file, (None, None) if resize else size, dtype, indices)
        is_widened = dtype != np.uint8 and not indices and not image.mode.startswith("I")
        # In one piece, libjpeg need never pause for more input, which some files do not allow.
        image.decodermaxblock = len(file)  # type: ignore[attr-defined]
        if resize:
            pixels = _resized_pixels(image, file, size, channels, indices, resize)
        elif indices:
            pixels = _indices(load_image(image, file), file)
        else:
            if channels == 1:
                image.draft("L", image.size)  # a JPEG's own luminance, as TensorFlow takes it
            found = fast_pixels(image, file, out)
            pixels = _pixels(load_image(image, file), channels, out) if found is None else found
    pixels = with_channels(pixels, channels)
    if is_widened:
        pixels = pixels.astype(np.uint16) * np.uint16(257)
    if out is None:
        return np.require(pixels, dtype, ["C", "W"])
    if pixels is not out:
        out[...] = pixels
    return out


def _decode_plain_jpeg(
    file: bytes, size: tuple[Any, Any], channels: int | None, out: Values | None
) -> Values | None:
    """Decode a JPEG that needs no conversion, without Pillow's `open`, which holds the GIL."""
    import PIL.Image

    header = jpeg.read_header(file)
    if header is None or header.height * header.width > MAX_IMAGE_PIXELS:
        return None
    fits = size[0] in (None, header.height) and size[1] in (None, header.width)
    if not fits or channels not in (None, len(header.mode)):
        return None
    found = fast_pixels(header, file, out)
    if found is not None:
        return found
    mode, shape = header.mode, (header.height, header.width, len(header.mode))
    image = PIL.Image.new(mode, (header.width, header.height), None)  # not cleared
    try:
        image.frombytes(file, "jpeg", mode, "")
    except (ValueError, OSError):
        return None  # opening it will say what is wrong
    found = np.empty(shape, np.uint8) if out is None else out
    found[...] = np.frombuffer(image.tobytes(), np.uint8).reshape(shape)
    return found


def load_image(image: PIL.Image.Image, file: bytes) -> PIL.Image.Image:
    """Decode an image that `open_image` opened from `file`. A CMYK JPEG comes back as RGB."""
    image.load()
    if image.mode == "CMYK":
        return _convert_cmyk(image)
    if image.format == "PNG":  # only one whose last row is blank could have rows missing
        last_row = image.crop((0, image.height - 1, *image.size)).tobytes()
        if file[png.INTERLACE_AT] or not last_row.strip(b"\0"):
            png.check_is_whole(file)
    return image


def _convert_cmyk(image: PIL.Image.Image) -> PIL.Image.Image:
    """Return a CMYK JPEG in RGB, with TensorFlow's arithmetic.

    A file with Adobe's marker stores 255 for no ink, and one without it stores 0. Pillow reads
    every file as if it had the marker.
    """
    import PIL.Image

    samples = np.asarray(image)
    light = 255 - samples if "adobe" in image.info else samples
    colours = np.multiply(light[..., :3], light[..., 3:], dtype=np.uint16) // 255
    return PIL.Image.fromarray(colours.astype(np.uint8))


def _pixels(image: PIL.Image.Image, channels: int | None, out: Values | None = None) -> Values:
    """A decoded file's pixels, with any palette looked up. They are `out`, or may be read-only."""
    is_large_rgb = image.mode == "RGB" and 3 * image.width * image.height > THREADED_PIXEL_BYTES
    fits = out is not None and out.shape == (image.height, image.width, 3) and out.dtype == np.uint8
    if out is not None and fits and is_large_rgb:
        # `np.asarray(image)` would copy the pixels twice more. A PPM file ends in the bare pixels.
        tail: Any = _Tail(out, len(f"P6 {image.width} {image.height} 255 "))
        image.save(tail, "PPM")
        return out
    if image.mode.startswith("I"):
        return np.array(image, np.uint16)[..., np.newaxis]
    return np.atleast_3d(np.asarray(_converted(image, _natural_mode(image, channels))))


class _Tail(io.RawIOBase):
    """A file that puts what is written after its first `skipped` bytes into an array."""

    def __init__(self, array: Values, skipped: int) -> None:
        self._target, self._at = array.data.cast("B"), -skipped

    def write(self, content: Any) -> int:
        start, self._at = self._at, self._at + len(content)
        if self._at > 0:
            self._target[max(start, 0) : self._at] = content[max(-start, 0) :]
        return len(content)


def _converted(image: PIL.Image.Image, mode: str) -> PIL.Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _indices(image: PIL.Image.Image, file: bytes) -> Values:
    """A palette image's indices, or the numbers that a grey image stores."""
    if image.mode in ("P", "1"):
        return indices_of(image)
    values = _pixels(image, 1)[..., :1]
    depth = file[png.DEPTH_AT] if image.format == "PNG" else 8
    if depth < 8:
        values = values // (255 // (2**depth - 1))  # Pillow has scaled them to 8 bits
    return values


def indices_of(image: PIL.Image.Image) -> Values:
    """The stored numbers of an image in mode "P" or "1"."""
    values = np.asarray(image)
    return np.atleast_3d(values if image.mode == "P" else (values != 0).astype(np.uint8))


def _resized_pixels(
    image: PIL.Image.Image,
    file: bytes,
    size: tuple[int, int],
    channels: int | None,
    indices: bool,
    resize: str,
) -> Values:
    """Decode an image, and scale it to `size`, a height and width."""
    import PIL.Image

    height, width = size
    across, down = width / image.width, height / image.height
    if resize == "crop":
        across = down = max(across, down)
    # libjpeg can decode at 1/2, 1/4 or 1/8 of the size, for less work. This picks the smallest that
    # still has enough pixels. The scaled size may be fractional, while `image.size` is rounded up.
    needed = math.ceil(image.width * across), math.ceil(image.height * down)
    share_x, share_y = (
        min(width / (image.width * across), 1),
        min(height / (image.height * down), 1),
    )
    drafted = None if indices else image.draft("L" if channels == 1 else None, needed)
    full_x, full_y = drafted[1][2:] if drafted else image.size
    left, top = full_x * (1 - share_x) / 2, full_y * (1 - share_y) / 2
    box = (left, top, full_x - left, full_y - top)

    def scaled(plane: PIL.Image.Image) -> Values:
        # A blend of two class ids would be a third class.
        method = PIL.Image.Resampling.NEAREST if indices else PIL.Image.Resampling.BILINEAR
        return np.atleast_3d(np.asarray(plane.resize((width, height), method, box)))

    image = load_image(image, file)
    if indices:
        return scaled(PIL.Image.fromarray(_indices(image, file)[..., 0].astype(np.int32)))
    mode = _natural_mode(image, channels)
    if mode == "I":
        return scaled(PIL.Image.fromarray(np.array(image, np.float32))).round().astype(np.uint16)
    if mode in ("L", "RGB"):
        return scaled(_converted(image, mode))
    # Given all the channels at once, Pillow would weight the colours by alpha.
    return np.concatenate([scaled(plane) for plane in _converted(image, mode).split()], axis=2)


def encoded_shape(file: bytes) -> tuple[int, int, int]:
    """The shape of an encoded image's pixels, from its header."""
    with open_image(file) as image:
        return shape_of(image)


def shape_of(image: PIL.Image.Image) -> tuple[int, int, int]:
    """The shape of `pixels_of(image)`."""
    return image.height, image.width, len(_natural_mode(image, None))


def pixels_of(image: PIL.Image.Image) -> Values:
    """A Pillow image's pixels, with any palette looked up. Deeper samples keep their type."""
    mode = _natural_mode(image, None)
    return np.atleast_3d(np.asarray(image if mode in ("I", "F") else _converted(image, mode)))


def _natural_mode(image: PIL.Image.Image, channels: int | None) -> str:
    """The mode that holds the image's pixels with no palette: "I", "F" or one of `MODES`."""
    if image.mode[0] in "IF":
        return image.mode[0]
    if image.mode == "P":
        return "RGBA" if image.has_transparency_data else "RGB"
    has_clear_colour = "transparency" in image.info and channels in (2, 4)
    colours = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return colours + "A" if has_clear_colour or image.mode.endswith(("A", "a")) else colours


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
        raise _too_large()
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


def encode_palette_image(image: PIL.Image.Image) -> bytes:
    """An image in mode "P", as a PNG file with the same indices and palette."""
    check_encodable((image.height, image.width, 1), np.dtype(np.uint8), "png")
    # With a short palette, Pillow would use fewer bits and cut the indices that lie past its end.
    mode = "RGBA" if image.palette and image.palette.mode == "RGBA" else "RGB"
    colours = image.getpalette(mode) or []
    image = image.copy()
    image.putpalette(
        colours + [0, 0, 0, 255][: len(mode)] * (256 - len(colours) // len(mode)), mode
    )
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def _memory_file(wants_descriptor: bool) -> BinaryIO:
    """Pillow's JPEG encoder lets other threads run only while it writes to a file descriptor."""
    if wants_descriptor and hasattr(os, "memfd_create"):
        return open(os.memfd_create("image"), "w+b", buffering=0)
    return io.BytesIO()
