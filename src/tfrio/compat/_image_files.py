"""Encoding, decoding and rescaling images, with TensorFlow's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio import _reading, _writing
from tfrio._columns import Values
from tfrio.compat._tensor import Tensor, array, integers, one_string, tensor
from tfrio.compat.errors import InvalidArgumentError, value_errors

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = np.uint8, name: str | None = None
) -> Tensor:
    """An encoded image as (height, width, channels), with the stored channels if that is 0."""
    if np.dtype(dtype) not in (_UINT8, _UINT16):
        raise InvalidArgumentError(f"a PNG decodes to uint8 or uint16, not {np.dtype(dtype)}")
    return tensor(_pixels(one_string(contents), channels, np.dtype(dtype)))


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

    With `try_recover_truncated`, a cut file decodes, and the part that it lacks is filled in.
    """
    if ratio != 1 or not fancy_upscaling:
        raise NotImplementedError("for ratio and fancy_upscaling, decode with Pillow")
    if try_recover_truncated and is_jpeg(contents):  # libjpeg fills in up to an end marker
        contents = one_string(contents) + b"\xff\xd9"
    return decode_png(contents, channels)


def decode_and_crop_jpeg(contents: Any, crop_window: Any, *options: Any, **named: Any) -> Tensor:
    """`decode_jpeg`, then the window (top, left, height, width) of its result."""
    top, left, height, width = integers(crop_window)
    part = decode_jpeg(contents, *options, **named)[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or part.shape[:2] != (height, width):
        raise InvalidArgumentError(f"the window {integers(crop_window)} is not within the image")
    return tensor(part)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether the bytes start as a JPEG file does."""
    return tensor(np.bool_(one_string(contents).startswith(b"\xff\xd8\xff")))


def extract_jpeg_shape(
    contents: Any, output_type: Any = np.int32, name: str | None = None
) -> Tensor:
    """The height, width and channels of an encoded image, from its header."""
    with value_errors():
        return tensor(np.array(_reading.encoded_shape(one_string(contents)), output_type))


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """As `decode_png`."""
    return decode_png(contents, channels)


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """A still GIF, as (1, height, width, 3)."""
    return tensor(_pixels(one_string(contents), 3, _UINT8)[np.newaxis])


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = np.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """A PNG, JPEG, BMP, WebP or still GIF, rescaled to `dtype`. A GIF has an axis of frames."""
    value, target = one_string(contents), np.dtype(dtype)
    if value.startswith(b"GIF8"):
        pixels = _pixels(value, 3, _UINT8)
        return convert_image_dtype(pixels[np.newaxis] if expand_animations else pixels, target)
    is_deep = value.startswith(_reading.PNG_SIGNATURE) and target != _UINT8
    return convert_image_dtype(_pixels(value, channels, _UINT16 if is_deep else _UINT8), target)


def _pixels(value: bytes, channels: int | None, dtype: np.dtype[Any]) -> Values:
    if channels not in (None, 0, 1, 3, 4):
        raise InvalidArgumentError(f"channels is 0, 1, 3 or 4, not {channels}")
    is_16_bit = value.startswith(_reading.PNG_SIGNATURE) and value[24:25] == b"\x10"
    with value_errors():
        stored = _UINT16 if is_16_bit else dtype
        pixels = _reading.decode_image(value, (None, None), channels or None, stored)
    return pixels if stored == dtype else (pixels >> 8).astype(dtype)


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """A (height, width, channels) array of uint8, or grey uint16, as a PNG file's bytes."""
    return _encoded(image, "png", (_UINT8, _UINT16), None)


def encode_jpeg(
    image: Any, format: str = "", quality: int = 95, *_tuning: Any, **_more_tuning: Any
) -> Tensor:
    """A (height, width, 1 or 3) array of uint8 as a JPEG. Other options are ignored."""
    channels = {"": None, "grayscale": 1, "rgb": 3}.get(format, 0)
    if not 0 <= quality <= 100 or channels not in (None, *np.shape(image)[-1:]):
        raise InvalidArgumentError("quality is from 0 to 100, and format must fit the channels")
    return _encoded(image, "jpeg", (_UINT8,), max(int(quality), 1))


def _encoded(image: Any, format: str, dtypes: tuple[Any, ...], quality: int | None) -> Tensor:
    pixels = array(image, None if hasattr(image, "dtype") else np.uint8)
    if pixels.ndim != 3 or pixels.dtype not in dtypes:
        found = f"{pixels.dtype} of shape {pixels.shape}"
        raise InvalidArgumentError(
            f"expected uint8 of shape (height, width, channels), not {found}"
        )
    with value_errors():
        _writing.check_encodable(pixels.shape, pixels.dtype, format)
        return tensor(_writing.encode_image(pixels, format, quality))


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Rescale between floats from 0 to 1 and an integer type's range, rounding as TensorFlow does.

    Floats outside that range are clamped only with `saturate`.
    """
    values, target = array(image), np.dtype(dtype)
    source = values.dtype
    if source.kind not in "iuf" or target.kind not in "iuf":
        raise InvalidArgumentError(f"images are floats or integers, not {source} and {target}")
    if source.kind == "f" and target.kind == "f":
        return tensor(values.astype(target))
    if target.kind == "f":
        return tensor(values.astype(target) * target.type(1 / np.iinfo(source).max))

    limits = np.iinfo(target)
    if source.kind == "f":
        scaled = values * source.type(limits.max + 0.5)
    elif (source_levels := np.iinfo(source).max + 1) > limits.max + 1:
        scaled = values // source.type(source_levels // (limits.max + 1))
    else:
        scaled = np.maximum(values, source.type(0)) if saturate and not limits.min else values
        return tensor(scaled.astype(target) * target.type((limits.max + 1) // source_levels))
    with np.errstate(invalid="ignore"):
        result = scaled.astype(target)
    if saturate:
        result = np.where(scaled >= float(limits.max), target.type(limits.max), result)
        result = np.where(scaled <= float(limits.min), target.type(limits.min), result)
    return tensor(result)
