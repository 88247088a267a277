"""COCO's polygons and run lengths (RLE), to and from the PNG masks of records.

A mask is as large as its image, with 1 on the object and 0 elsewhere. RLE counts pixels down each
column in turn, in runs that are off and on the object, starting with off.

pycocotools draws polygons and compresses RLE. Its C code trusts its input, so it is only given
polygons that have been checked. A source's RLE never reaches it: it reads past the end of a string
that is cut short, and leaves the rest of the mask unset if the runs are too few.

The Object Detection API reads these with `load_instance_masks: true` and `mask_type: PNG_MASKS`.
"""

from __future__ import annotations

import io
from array import array
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType

import numpy as np
import PIL.Image

from tfrio._example.images import load_image, open_image
from tfrio._hints import hinted
from tfrio._wire.ranges import Ints, Values
from tfrio.errors import FormatError, LimitError, SchemaError, UsageError

MAX_PIXELS = 50_000_000  # from 3 * 2**24, pycocotools' buffer for compressed RLE can be too short
MAX_PIXELS_OF_ALL = 2**34  # in the masks of one image
MAX_OUTLINE = 2**21  # pixels round one object. pycocotools allocates 80 bytes for each

# In compressed RLE, each character is "0" plus five bits of a number, the lowest first, and a flag.
_ZERO, _BITS, _SIGN, _MORE = ord("0"), 5, 0x10, 0x20
_MOST_BITS = 35


def import_pycocotools() -> ModuleType:
    """Return its module for masks, or say which extra it is in."""
    try:
        from pycocotools import mask
    except ImportError:
        raise ImportError("masks need pycocotools: pip install 'tfrio[masks]'") from None
    module: ModuleType = mask
    return module


def pack_polygons(segmentation: object) -> object:
    """Return a list of polygons as arrays, which take a quarter of the memory. Others are kept."""
    if isinstance(segmentation, list) and all(isinstance(part, list) for part in segmentation):
        with suppress(TypeError, OverflowError):
            return [array("d", part) for part in segmentation]
    return segmentation


def check_size(count: int, width: int, height: int) -> None:
    """Refuse masks that are too large, or too many for one image."""
    if count and width * height > MAX_PIXELS:
        raise LimitError(f"a mask of {width}x{height} is past the limit of {MAX_PIXELS} pixels")
    if count * width * height > MAX_PIXELS_OF_ALL:
        limit = f"the limit of {MAX_PIXELS_OF_ALL} pixels for one image"
        raise LimitError(f"{count} masks of {width}x{height} are past {limit}")


def draw(segmentation: object, width: int, height: int) -> Values:
    """Return the pixels of an annotation's "segmentation", as `pack_polygons` gave it."""
    if segmentation is None:
        raise UsageError(hinted("only COCO and records hold masks", "leave out {}", "masks=True"))
    if isinstance(segmentation, dict):
        parts = [_read_runs(segmentation, width, height)]
    else:
        polygons = _check_polygons(segmentation, width, height)
        drawn = import_pycocotools().frPyObjects(polygons, height, width)
        parts = [np.array(_decompress(rle["counts"].decode()), np.int64) for rle in drawn]
    return _fill_runs(parts, width * height).reshape(width, height).T


def _check_polygons(segmentation: object, width: int, height: int) -> list[list[float]]:
    """Return the polygons that have three points or more, since the others cover nothing."""
    if not isinstance(segmentation, list) or not all(isinstance(p, array) for p in segmentation):
        raise FormatError("a segmentation is neither RLE nor a list of lists of numbers")
    if any(len(part) % 2 for part in segmentation):
        raise FormatError("a polygon has an odd number of coordinates")
    polygons = [np.array(part).reshape(-1, 2) for part in segmentation if len(part) >= 6]
    if not polygons:
        raise FormatError("a segmentation has no polygon with three points")
    sides = np.array([width, height])
    outline = 0.0
    for points in polygons:
        if not ((points >= -sides) & (points <= 2 * sides)).all():  # this also refuses NaN
            raise FormatError(f"a polygon has a point far outside its image of {width}x{height}")
        outline += np.abs(points - np.roll(points, 1, axis=0)).max(axis=1).sum()
    if outline > MAX_OUTLINE:
        raise LimitError(f"an object's outline is past the limit of {MAX_OUTLINE} pixels")
    return [points.ravel().tolist() for points in polygons]


def _read_runs(rle: dict[str, object], width: int, height: int) -> Ints:
    size, runs = rle.get("size"), rle.get("counts")
    if size != [height, width]:
        cause = f'an RLE mask has the "size" {size!r:.40}'
        raise FormatError(f"{cause}, but its image's height and width are {[height, width]}")
    if isinstance(runs, str):
        runs = _decompress(runs)
    if not isinstance(runs, list) or not all(type(run) is int and run >= 0 for run in runs):
        raise FormatError('the "counts" of an RLE mask are not whole numbers from 0')
    if sum(runs) != width * height:
        raise FormatError(f"the runs of an RLE mask do not add up to {width}x{height} pixels")
    return np.array(runs, np.int64)


def _decompress(text: str) -> list[int]:
    """Return the runs. From the fourth on, each is stored as its change from the last but one."""
    runs: list[int] = []
    number = bits = 0
    for character in text:
        code = ord(character) - _ZERO
        if not 0 <= code < 2 * _MORE or bits >= _MOST_BITS:
            raise FormatError('the "counts" of an RLE mask are not in COCO\'s compressed form')
        number |= (code % _MORE) << bits
        bits += _BITS
        if code & _MORE:
            continue
        if code & _SIGN:
            number -= 1 << bits
        runs.append(number + runs[-2] if len(runs) > 2 else number)
        number = bits = 0
    if bits:
        raise FormatError('the "counts" of an RLE mask are cut short')
    return runs


def _fill_runs(parts: Sequence[Ints], size: int) -> Values:
    """Return `size` pixels, with 1 where any part is on. Each pixel is written only once."""
    borders = np.concatenate([np.cumsum(runs)[: len(runs) // 2 * 2] for runs in parts])
    order = np.argsort(borders)
    depths = np.cumsum(np.where(order % 2, -1, 1))  # starts and stops take turns in `borders`
    values = np.concatenate([[False], depths > 0]).astype(np.uint8)
    return np.repeat(values, np.diff(borders[order], prepend=0, append=size))


def encode_png(pixels: Values) -> bytes:
    """Return a mask as a PNG file with one channel."""
    file = io.BytesIO()
    PIL.Image.fromarray(np.ascontiguousarray(pixels)).save(file, "PNG")
    return file.getvalue()


def decode_png(content: object, width: int, height: int) -> Values:
    """Return a record's mask. As in the Object Detection API, any grey above 0 is the object."""
    if not isinstance(content, bytes):
        raise SchemaError("a mask is not an image file")
    with open_image(content) as image:
        if image.size != (width, height):
            sizes = f"{image.width}x{image.height}, but its image is {width}x{height}"
            raise SchemaError(f"a mask is {sizes}")
        load_image(image, content)
        pixels: Values = np.minimum(np.asarray(image.convert("L")), 1)
    return pixels


def encode_rle(pixels: Values) -> dict[str, object]:
    """Return a mask as a "segmentation" in compressed RLE."""
    rle = import_pycocotools().encode(np.asfortranarray(pixels))
    return {"size": list(pixels.shape), "counts": rle["counts"].decode()}
