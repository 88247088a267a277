"""Encoding, decoding and rescaling images, with TensorFlow's arguments."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from tfrio._example import images, png
from tfrio._warnings import warn
from tfrio._wire.ranges import Values
from tfrio.compat._arrays import cast, saturate_cast
from tfrio.compat._conversion import array, as_dtype, integers, one_string
from tfrio.compat._tensor import Tensor, tensor
from tfrio.compat.errors import InvalidArgumentError, value_errors
from tfrio.errors import SchemaError

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_SIGNATURES = {
    "PNG": png.SIGNATURE,
    "JPEG": b"\xff\xd8\xff",
    "GIF": b"GIF8",
    "BMP": b"BM",
    "WebP": b"RIFF",
}
# What TensorFlow can convert each format to. With 0 it keeps the stored channels.
_CHANNELS = {"PNG": (0, 1, 3, 4), "JPEG": (0, 1, 3), "GIF": (0, 3), "BMP": (0, 3, 4)}
_JPEG_END = b"\xff\xd9"
_BMP_BITS_AT = 28
_SRGB_GAMMA = 0.45455


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = np.uint8, name: str | None = None
) -> Tensor:
    """An encoded image as (height, width, channels), with the stored channels if that is 0."""
    if as_dtype(dtype) not in (_UINT8, _UINT16):
        raise InvalidArgumentError(f"a PNG decodes to uint8 or uint16, not {as_dtype(dtype)}")
    formats = ("PNG", "JPEG", "GIF") if as_dtype(dtype) == _UINT8 else ("PNG",)
    return tensor(_pixels(_file_in(formats, contents), channels, as_dtype(dtype)))


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """As `decode_png`. The pixels are always those of `dct_method="INTEGER_ACCURATE"`.

    With `try_recover_truncated`, a cut file decodes with a warning, and its lost part is grey.
    """
    if ratio != 1 or not fancy_upscaling:
        raise NotImplementedError("for ratio and fancy_upscaling, use Pillow")
    try:
        return decode_png(contents, channels)
    except InvalidArgumentError:
        if not (try_recover_truncated and _is_cut_jpeg(one_string(contents))):
            raise
    # libjpeg fills in the picture once it meets an end marker.
    pixels = decode_png(one_string(contents) + _JPEG_END, channels)
    warn("a JPEG is cut short: the part that it lacks is grey, where TensorFlow's is arbitrary")
    return pixels


def decode_and_crop_jpeg(contents: Any, crop_window: Any, *options: Any, **named: Any) -> Tensor:
    """`decode_jpeg`, then the window (top, left, height, width) of its result."""
    top, left, height, width = integers(crop_window)
    part = decode_jpeg(contents, *options, **named)[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or part.shape[:2] != (height, width):
        raise InvalidArgumentError(f"the window {integers(crop_window)} is not within the image")
    return tensor(part)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether the bytes start as a JPEG file does."""
    return tensor(np.bool_(_format_of(one_string(contents)) == "JPEG"))


def extract_jpeg_shape(
    contents: Any, output_type: Any = np.int32, name: str | None = None
) -> Tensor:
    """The height, width and channels of a JPEG, from its header."""
    file = _file_in(("JPEG",), contents)
    with value_errors(), images.open_image(file) as image:
        shape = image.height, image.width, len(image.getbands())  # four for CMYK
    return tensor(np.array(shape, as_dtype(output_type)))


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """A BMP as (height, width, channels)."""
    return tensor(_pixels(_file_in(("BMP",), contents), channels, _UINT8))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """A still GIF, as (1, height, width, 3)."""
    return tensor(_pixels(_file_in(("GIF", "PNG", "JPEG"), contents), 3, _UINT8)[np.newaxis])


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = np.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """An image of any format, rescaled to `dtype`. A GIF or a WebP has an axis of frames."""
    file, target = one_string(contents), as_dtype(dtype)
    format = _format_of(file)
    is_deep = format == "PNG" and target != _UINT8
    pixels = _pixels(file, channels or 0, _UINT16 if is_deep else _UINT8)
    if expand_animations and format in ("GIF", "WebP"):
        pixels = pixels[np.newaxis]
    return convert_image_dtype(pixels, target)


def _format_of(file: bytes) -> str:
    return next((name for name, start in _SIGNATURES.items() if file.startswith(start)), "")


def _is_cut_jpeg(file: bytes) -> bool:
    return _format_of(file) == "JPEG" and not file.endswith(_JPEG_END)


def _file_in(formats: tuple[str, ...], contents: Any) -> bytes:
    file = one_string(contents)
    format = _format_of(file)
    if format and format not in formats:
        raise InvalidArgumentError(f"the image is a {format}: use decode_image")
    return file


@value_errors()
def _pixels(file: bytes, channels: int, dtype: np.dtype[Any]) -> Values:
    format = _format_of(file)
    allowed = _CHANNELS.get(format) or (0, images.encoded_shape(file)[-1])
    if channels not in allowed:
        raise ValueError(f"for this {format}, use channels in {allowed}, not {channels}")
    if format == "GIF":
        channels = 3
    if format == "JPEG" and channels == 1 and extract_jpeg_shape(file)[-1] == 4:
        raise ValueError("for a CMYK JPEG, use channels=3")
    if format == "BMP":
        _check_bmp(file, channels)
    if format == "PNG" and channels == 1 and _gamma_of(file) != 1:
        return _grey_with_gamma(file, dtype)
    depth = int.from_bytes(file[png.DEPTH_AT : png.DEPTH_AT + 1]) if format == "PNG" else 8
    if depth < 8 and channels == 4 and images.encoded_shape(file)[-1] != 4:
        raise ValueError(f"TensorFlow gives a {depth}-bit PNG a faint alpha: use channels=3")
    stored = _UINT16 if depth == 16 else dtype
    try:
        pixels = images.decode_image(file, (None, None), channels or None, stored)
    except SchemaError as error:
        if not _is_cut_jpeg(file):
            raise
        raise ValueError(f"{error}: use decode_jpeg(try_recover_truncated=True)") from None
    return pixels if stored == dtype else (pixels >> 8).astype(dtype)


def _check_bmp(file: bytes, channels: int) -> None:
    """TensorFlow takes each byte of a pixel for a channel, even a palette's index or padding."""
    bits = int.from_bytes(file[_BMP_BITS_AT : _BMP_BITS_AT + 2], "little")
    if bits == 8 * images.encoded_shape(file)[-1] or (bits, channels) == (32, 3):
        return
    advice = "channels=3" if bits == 32 else "Pillow"
    raise NotImplementedError(f"TensorFlow gives this {bits}-bit BMP's bare bytes: use {advice}")


def _gamma_of(file: bytes) -> float:
    """Return the gamma that libpng allows for when it makes a colour PNG grey, or else 1."""
    if images.encoded_shape(file)[-1] < 3:
        return 1
    content = {name: slice(start + 8, end - 4) for name, start, end in png.chunks(file)}
    if b"sRGB" in content:
        return _SRGB_GAMMA
    gamma = int.from_bytes(file[content[b"gAMA"]]) / 100_000 if b"gAMA" in content else 1
    return gamma if gamma and abs(gamma - 1) > 0.05 else 1


def _grey_with_gamma(file: bytes, dtype: np.dtype[Any]) -> Values:
    """Mix the colours in linear light, rounded to 8 bits at each step as libpng does."""
    if dtype != _UINT8:
        raise NotImplementedError("for a PNG with a gamma, use channels=3 and rgb_to_grayscale")
    colours = images.decode_image(file, (None, None), 3, _UINT8)
    gamma, levels = _gamma_of(file), np.arange(256) / 255
    to_linear = np.round(255 * levels ** (1 / gamma)).astype(np.uint32)
    from_linear = np.round(255 * levels**gamma).astype(np.uint8)
    # In 256ths, because `with_channels` rounds down.
    linear = (images.with_channels(to_linear[colours] << 8, 1) + 128) >> 8
    is_grey = (colours == colours[..., :1]).all(axis=-1, keepdims=True)
    return np.where(is_grey, colours[..., :1], from_linear[linear])


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """A (height, width, channels) array of uint8, or grey uint16, as a PNG file's bytes."""
    return tensor(images.encode_image(_encodable(image, "png", (_UINT8, _UINT16)), "png"))


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    *_metadata: Any,
    **_more_metadata: Any,
) -> Tensor:
    """A (height, width, 1 or 3) array of uint8 as a JPEG. Densities and XMP are not stored."""
    import PIL.Image

    pixels = _encodable(image, "jpeg", (_UINT8,))
    channels = {"": None, "grayscale": 1, "rgb": 3}.get(format, 0)
    if not 0 <= quality <= 100 or channels not in (None, pixels.shape[-1]):
        raise InvalidArgumentError("quality is from 0 to 100, and format must fit the channels")
    file = io.BytesIO()
    PIL.Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(
        file,
        "jpeg",
        quality=max(int(quality), 1),
        subsampling=-1 if chroma_downsampling else "4:4:4",
    )
    return tensor(file.getvalue())


@value_errors()
def _encodable(image: Any, format: str, dtypes: tuple[np.dtype[Any], ...]) -> Values:
    pixels = array(image, None if hasattr(image, "dtype") else np.uint8)
    if pixels.ndim != 3 or pixels.dtype not in dtypes:
        found = f"{pixels.dtype} of shape {pixels.shape}"
        raise ValueError(f"use uint8 of shape (height, width, channels), not {found}")
    images.check_encodable(pixels.shape, pixels.dtype, format)
    return pixels


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Rescale between floats from 0 to 1 and an integer type's range, rounding as TensorFlow does.

    Without `saturate`, a float outside that range is treated as `cast` treats it.
    """
    values, target = array(image), as_dtype(dtype)
    source = values.dtype
    if source.kind not in "iuf" or target.kind not in "iuf":
        raise InvalidArgumentError(f"images are floats or integers, not {source} and {target}")
    if source.kind == "f" and target.kind == "f":
        return tensor(values.astype(target))
    if target.kind == "f":
        return tensor(values.astype(target) * target.type(1 / np.iinfo(source).max))

    narrow = saturate_cast if saturate else cast
    levels = np.iinfo(target).max + 1
    with np.errstate(all="ignore"):
        if source.kind == "f":
            return tensor(narrow(values * source.type(levels - 0.5), target))
        source_levels = np.iinfo(source).max + 1
        if source_levels > levels:
            return tensor(narrow(values // source.type(source_levels // levels), target))
        return tensor(np.asarray(narrow(values, target)) * target.type(levels // source_levels))
