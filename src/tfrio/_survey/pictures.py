"""Finding an example's picture and its label, however they are stored.

`tfrio show`, the notebook view and the export to image files share these functions, so they agree.
An example here is one dict from a `Dataset`, with or without a schema. A picture is one of:

    an encoded image                  PNG, JPEG, GIF, BMP or WebP bytes
    an array with a shape             from the schema, or from a serialised tensor
    bare pixels or a list of numbers  with its shape in one feature, or its height and width in two
"""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tfrio._example.images import load_image, open_image
from tfrio._survey.content import look_of, tensor_in
from tfrio._wire.ranges import Values
from tfrio.errors import Error
from tfrio.ragged import Ragged

if TYPE_CHECKING:
    import PIL.Image

Example: TypeAlias = Mapping[str, Any]
Picture: TypeAlias = bytes | Values  # an encoded image, or pixels as (height, width, channels)

OBJECT_PREFIX = "image/object/"  # of the Object Detection API's boxes and their classes

_IMAGE_NAME = re.compile(r"image|img|pixel|frame|rgb|photo|picture", re.I)
_NOT_THE_PHOTO = re.compile(r"mask|segment|depth|label", re.I)
_LABEL_NAMES = [  # the best first: words say more than numbers
    r"(class|label)[/_](text|name)s?$",
    r"(^|/)(label|class|target|category|y)s?$",
    r"label",
]
_SIZE_NAMES = [("height", "width"), ("rows", "cols"), ("h", "w")]
_RAW_DTYPES = {1: "u1", 2: "<u2", 4: "<f4", 8: "<f8"}  # by the bytes in one sample
_BASE64 = re.compile(rb"[\w+/-]+")
_SMALLEST_SIDE = 4  # a smaller array is a picture only if its name or the user says so
_DIM = 64  # an 8-bit picture whose values all stay under this is brightened
_LARGEST_SMOOTHED = 2048  # a longer side is first subsampled to this, which bounds memory


# Which features


def image_feature(example: Example) -> str | None:
    """The feature most likely to be the example's picture, if any holds one."""
    best_first = sorted(
        example, key=lambda name: (bool(_NOT_THE_PHOTO.search(name)), not _IMAGE_NAME.search(name))
    )
    return next((name for name in best_first if picture_of(example, name) is not None), None)


def label_feature(example: Example, class_names: Mapping[str, Sequence[str]]) -> str | None:
    """The feature most likely to be the picture's label: by its name, or else one with classes."""
    names = [name for name in example if not name.startswith(OBJECT_PREFIX)]
    matches = [name for pattern in _LABEL_NAMES for name in names if re.search(pattern, name, re.I)]
    return next(iter(matches or [name for name in names if name in class_names]), None)


# Their values


def flat_values(value: Any) -> Values:
    """A feature's values in one dimension, whatever its field. A missing feature has none."""
    while isinstance(value, Ragged):
        value = value.values
    if isinstance(value, bytes | str):
        return np.array([value], object)
    return np.ravel(() if value is None else value)


def class_name(value: Any, names: Sequence[str]) -> Any:
    """The name of the class with this number, or the value itself if it has no name."""
    is_named = isinstance(value, int | np.integer) and 0 <= value < len(names)
    return names[value] if is_named and names[value] else value


def picture_of(example: Example, name: str, is_chosen: bool = False) -> Picture | None:
    """A feature's picture exactly as it is stored, or None. Of several frames, it is the first.

    Args:
        is_chosen: The user says that it is an image, so flat values may be taken for a square.
    """
    value = example.get(name)
    items = None
    while isinstance(value, Ragged) or (isinstance(value, np.ndarray) and value.dtype == object):
        items, value = value, value[0] if len(value) else None
    is_called_image = is_chosen or bool(_IMAGE_NAME.search(name.replace(OBJECT_PREFIX, "")))
    array, may_be_square = value, is_called_image
    if isinstance(value, str) and is_called_image:  # "auto" reads base64, and some pixels, as text
        is_split = len(value) == 1 and isinstance(items, np.ndarray)
        array, may_be_square = "".join(flat_values(items if is_split else value)).encode(), False
    elif isinstance(value, bytes):
        with suppress(Error), open_image(value):
            return value
        if len(value) == 1 and isinstance(items, np.ndarray):  # one bytes value for each sample
            array = b"".join(items)
        elif (tensor := tensor_in(value)) is not None:
            array = tensor
    if isinstance(array, bytes) or (isinstance(array, np.ndarray) and array.ndim == 1):
        array = _with_shape(array, example, name, may_be_square)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        return None
    if not array.size or array.ndim < 2:
        return None
    pixels = _channels_last(array)
    is_large = min(pixels.shape[:2]) >= _SMALLEST_SIDE
    return pixels if is_called_image or isinstance(value, bytes) or is_large else None


def _with_shape(flat: Picture, example: Example, name: str, may_be_square: bool) -> Values | None:
    """Bare pixels or flat numbers, in the shape that other features give them."""
    prefixes = [name[: match.end()] for match in re.finditer(r"[/_]", name)]
    for prefix in [f"{name}/", f"{name}_", *reversed(prefixes), "", "image/", "image_", "img_"]:
        shape = _sizes(example, f"{prefix}shape")
        if 2 <= len(shape) <= 4 and (pixels := _reshaped(flat, shape)) is not None:
            return pixels
        for height, width in _SIZE_NAMES:
            match _sizes(example, prefix + height), _sizes(example, prefix + width):
                case [rows], [columns]:
                    return _folded(flat, (rows, columns), may_be_square)
    return _folded(flat, None, may_be_square)


def _sizes(example: Example, name: str) -> list[int]:
    """A feature's values, if they are a few positive integers."""
    values = flat_values(example.get(name))
    are_sizes = values.dtype.kind in "iu" and len(values) <= 4 and (values > 0).all()
    return list(map(int, values)) if are_sizes else []


def _reshaped(flat: Picture, shape: list[int]) -> Values | None:
    """The values in a known shape, which also tells how many bytes each one takes."""
    count = math.prod(shape)
    if isinstance(flat, bytes):
        if len(flat) % count or len(flat) // count not in _RAW_DTYPES:
            return None
        flat = np.frombuffer(flat, _RAW_DTYPES[len(flat) // count])
    return flat.reshape(shape) if flat.size == count else None


def _folded(flat: Picture, size: tuple[int, int] | None, may_be_square: bool) -> Values | None:
    """The values as (height, width, channels), if their number fits `size`, or else a square."""
    if isinstance(flat, bytes):
        if size and len(flat) == 4 * math.prod(size) and _BASE64.fullmatch(flat):
            flat = base64.urlsafe_b64decode(flat)  # RGB, as Google's TFRecorder stores it
        for sample_bytes, dtype in _RAW_DTYPES.items() if size else [(1, "u1")]:
            if len(flat) % sample_bytes == 0:
                pixels = _folded(np.frombuffer(flat, dtype), size, may_be_square)
                if pixels is not None and not _are_floats(pixels):
                    return pixels
        return None
    for channels in (1, 3, 4):
        side = math.isqrt(flat.size // channels)
        height, width = size or (side, side)
        is_likely = size or (may_be_square and side >= 2 * _SMALLEST_SIDE)
        if is_likely and flat.size == height * width * channels > 1:
            return flat.reshape(height, width, channels)
    return None


def _are_floats(pixels: Values) -> bool:
    """Whether four bytes for each pixel are one float32, rather than RGBA.

    Colours that are read as floats come out extremely large or small.
    """
    if pixels.dtype != np.uint8 or pixels.shape[-1] != 4:
        return False
    with np.errstate(invalid="ignore"):
        sizes = np.abs(pixels.view("<f4"))
        return bool(((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e12))).all())


def _channels_last(array: Values) -> Values:
    """(height, width, 1 to 4), from channels first or last, and from the first of many frames."""
    array = array[(0,) * (array.ndim - 3)] if array.ndim > 2 else array[..., None]
    if array.shape[-1] > 4:
        array = np.moveaxis(array if len(array) <= 4 else array[:1], 0, -1)
    return array


# Thumbnails


def thumbnail(picture: Picture, side: int) -> PIL.Image.Image | None:
    """The picture in RGB for a person to look at, at most `side` pixels long. None if damaged."""
    import PIL.Image

    try:
        pixels = _sampled_pixels(picture, side) if isinstance(picture, bytes) else picture
    except Error:
        return None
    step = math.ceil(max(pixels.shape[:2]) / _LARGEST_SMOOTHED)
    colours = _visible(pixels[::step, ::step, : 3 if pixels.shape[-1] >= 3 else 1])
    image = PIL.Image.fromarray(np.broadcast_to(colours, (*colours.shape[:2], 3)))
    image.thumbnail((side, side))
    return image


def _sampled_pixels(encoded: bytes, side: int) -> Values:
    """Enough pixels for a thumbnail. Only Pillow's own copy of a large image is ever full size."""
    import PIL.Image

    with open_image(encoded) as opened:
        opened.draft(None, (side, side))  # a JPEG can be decoded at a fraction of its size
        step = math.ceil(max(opened.size) / _LARGEST_SMOOTHED)
        size = math.ceil(opened.width / step), math.ceil(opened.height / step)
        image = load_image(opened, encoded).resize(size, PIL.Image.Resampling.NEAREST)
        return np.atleast_3d(np.asarray(image if image.mode[0] == "I" else image.convert("RGB")))


def _visible(pixels: Values) -> Values:
    """Ordinary 8-bit pixels as they are. Others are stretched, so that their greatest is white."""
    if pixels.dtype.kind in "iu" and pixels.min() >= 0 and _DIM <= pixels.max() <= 255:
        return pixels.astype(np.uint8)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(pixels.astype(np.float64), copy=False, posinf=0, neginf=0)
        levels -= min(levels.min(), 0)
        levels /= levels.max() or 1
        levels *= 255
        return np.asarray(np.nan_to_num(levels, copy=False).round(out=levels), np.uint8)


def other_formats_in(example: dict[str, Any]) -> str:
    """A remark that names the formats in an example of which nothing could be drawn."""
    formats = [
        f"the {format} data in {name!r}"
        for name, value in example.items()
        for first in flat_values(value)[:1]
        if isinstance(first, bytes) and (format := look_of(first).name) not in ("text", "binary")
    ]
    return f" (tfrio does not read {' or '.join(formats[:3])})" if formats else ""
