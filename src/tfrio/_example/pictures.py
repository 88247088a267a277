"""Finding the picture in an example's feature, however it is stored."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tfrio._example.images import decode_image, open_image
from tfrio._example.tensors import decode_tensor
from tfrio._wire.ranges import Values
from tfrio.errors import Error
from tfrio.ragged import Ragged

Example = Mapping[str, Any]

_IMAGE_NAME = re.compile(r"image|img|pixel|frame|rgb|photo|picture", re.I)
_NOT_THE_PHOTO = re.compile(r"mask|segment|depth|label", re.I)
_SIZE_NAMES = [("height", "width"), ("rows", "cols"), ("h", "w")]
_RAW_DTYPES = {1: "u1", 2: "<u2", 4: "<f4", 8: "<f8"}  # by bytes to a sample
_BASE64 = re.compile(rb"[\w+/-]+")
_SMALLEST_SIDE = 4  # of an array that nothing but its shape marks as a picture
_DIM = 64  # a uint8 picture that stays under this is brightened


def image_feature(example: Example) -> str | None:
    """The feature most likely to be the example's picture, if any holds one."""
    by_promise = sorted(
        example, key=lambda name: (bool(_NOT_THE_PHOTO.search(name)), not _IMAGE_NAME.search(name))
    )
    return next((name for name in by_promise if picture_of(example, name) is not None), None)


def picture_of(example: Example, name: str, is_chosen: bool = False) -> Values | None:
    """A feature as uint8 (height, width, 1 or 3), or None. Of several images, it is the first.

    Args:
        is_chosen: The user says that it is an image, so flat values may be taken for a square.
    """
    value = example.get(name)
    while isinstance(value, Ragged) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = value[0] if len(value) else None
    is_promised = is_chosen or bool(_IMAGE_NAME.search(name.replace("image/object/", "")))
    array = _from_bytes(value) if isinstance(value, bytes) else value
    if isinstance(array, bytes | np.ndarray) and np.ndim(array) < 2:
        array = _folded(array, _stated_size(example, name), is_promised)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf" or not array.size:
        return None
    pixels = _channels_last(array)
    is_evident = is_promised or isinstance(value, bytes) or min(pixels.shape[:2]) >= _SMALLEST_SIDE
    return _visible(pixels) if is_evident else None


def flat_values(value: Any) -> Values:
    """A feature's values in one dimension, whatever its field. A missing feature has none."""
    while isinstance(value, Ragged):
        value = value.values
    if isinstance(value, bytes | str):
        return np.array([value], object)
    return np.ravel(() if value is None else value)


def _from_bytes(value: bytes) -> Values | bytes:
    """The array in an encoded image or a serialised tensor, and otherwise the bytes."""
    with suppress(Error), open_image(value) as image:
        if image.mode.startswith("I"):
            return decode_image(value, (None, None), 1, np.dtype(np.uint16))
        return np.asarray(image.convert("RGB"))
    with suppress(Error):
        return decode_tensor(value)
    return value


def _stated_size(example: Example, name: str) -> tuple[int, int] | None:
    """The height and width in features such as `image/height`, `image_height` or `height`."""
    prefixes = [name[: match.end()] for match in re.finditer(r"[/_]", name)]
    for prefix in [f"{name}/", f"{name}_", *reversed(prefixes), "", "image/", "image_", "img_"]:
        for pair in _SIZE_NAMES:
            sides = [flat_values(example.get(prefix + side)) for side in pair]
            if all(s.size == 1 and s.dtype.kind in "iu" and s[0] > 0 for s in sides):
                return int(sides[0][0]), int(sides[1][0])
    return None


def _folded(flat: Values | bytes, size: tuple[int, int] | None, is_promised: bool) -> Values | None:
    """Flat numbers or bare pixels as (height, width, channels), if their number fits."""
    if isinstance(flat, bytes):
        if size and len(flat) == 4 * math.prod(size) and _BASE64.fullmatch(flat):
            flat = base64.urlsafe_b64decode(flat)  # RGB, as Google's TFRecorder stores it
        for sample_bytes, dtype in _RAW_DTYPES.items() if size else [(1, "u1")]:
            if len(flat) % sample_bytes == 0:
                pixels = _folded(np.frombuffer(flat, dtype), size, is_promised)
                if pixels is not None and not _are_floats(pixels):
                    return pixels
        return None
    for channels in (1, 3, 4):
        side = math.isqrt(flat.size // channels)
        height, width = size or (side, side)
        is_likely = size or (is_promised and side >= 2 * _SMALLEST_SIDE)
        if is_likely and flat.size == height * width * channels > 1:
            return flat.reshape(height, width, channels)
    return None


def _are_floats(pixels: Values) -> bool:
    """Four bytes to a pixel are RGBA or one float32. Colours read as floats are of wild size."""
    if pixels.dtype != np.uint8 or pixels.shape[-1] != 4:
        return False
    with np.errstate(invalid="ignore"):
        sizes = np.abs(pixels.view("<f4"))
        return bool(((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e12))).all())


def _channels_last(array: Values) -> Values:
    """(height, width, 1 or 3), from channels first or last, and from the first of many frames."""
    array = array[(0,) * (array.ndim - 3)] if array.ndim > 2 else array[..., None]
    if array.shape[-1] > 4:
        array = np.moveaxis(array if len(array) <= 4 else array[:1], 0, -1)
    return array[..., : 3 if array.shape[-1] >= 3 else 1]


def _visible(pixels: Values) -> Values:
    """Ordinary 8-bit pixels as they are. Others are stretched, so that their greatest is white."""
    if pixels.dtype.kind in "iu" and pixels.min() >= 0 and _DIM <= pixels.max() <= 255:
        return pixels.astype(np.uint8)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        levels -= min(levels.min(), 0)
        return np.asarray(np.nan_to_num(levels / levels.max() * 255).round(), np.uint8)
