"""Boxes, and the keys under which TensorFlow's Object Detection API stores them.

Each feature under `image/object/` is a list with one value for each box. In records, a box's edges
are fractions of the width and height of the stored pixels, and its area is in square pixels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfrio.errors import FormatError

EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
TEXT, LABEL = "image/object/class/text", "image/object/class/label"
CROWD, DIFFICULT = "image/object/is_crowd", "image/object/difficult"
TRUNCATED, AREA, VIEW = "image/object/truncated", "image/object/area", "image/object/view"
MASK = "image/object/mask"
SOURCE_ID = "image/source_id"

CLIPPED = "clipped {} boxes that reach outside their images"

_ROUNDING = 1e-6  # YOLO's six decimals can put an edge this far outside

Size = tuple[float, float]  # width and height


class Box(NamedTuple):
    """One object.

    Attributes:
        edges: Left, top, right and bottom.
        name: Its class.
        number: The id that the source gives its class, if any.
        area: In square pixels. With None, the area of the box is used.
        view: Pascal VOC's `pose`.
        dropped: What the source holds for it that records do not, such as "polygons".
        mask: Its "segmentation" as COCO has it, or only True if masks were not asked for.
        line: Where it is in its file, from 1, if that is a CSV.
    """

    edges: Sequence[float]
    name: str
    number: int | None = None
    is_crowd: bool = False
    is_difficult: bool = False
    is_truncated: bool = False
    area: float | None = None
    view: str = ""
    dropped: Sequence[str] = ()
    mask: object = None
    line: int | None = None


def clip_edges(edges: Sequence[float], size: Size) -> tuple[list[float], bool]:
    """Return the edges as fractions of `size`, from 0 to 1, and whether any had to be moved."""
    shares = [edge / side for edge, side in zip(edges, size * 2, strict=True)]
    left, top, right, bottom = shares
    if not (left <= right and top <= bottom):  # this also refuses NaN
        raise FormatError(f"a box is inverted: {_describe(edges)}")
    if _lies_outside(left, right) or _lies_outside(top, bottom):
        extent = "0 to 1" if size == (1, 1) else f"{size[0]}x{size[1]}"
        raise FormatError(
            f"a box lies wholly outside its image, which spans {extent}: {_describe(edges)}"
        )
    was_moved = min(shares) < -_ROUNDING or max(shares) > 1 + _ROUNDING
    return [min(max(share, 0.0), 1.0) for share in shares], was_moved


def measure_area(shares: Sequence[float], width: int, height: int) -> float:
    """Return the square pixels of a box whose edges are fractions of an image's size."""
    left, top, right, bottom = shares
    return (right - left) * width * (bottom - top) * height


def _lies_outside(start: float, stop: float) -> bool:
    return (start >= 1 and stop > 1) or (start < 0 and stop <= 0)


def _describe(edges: Sequence[float]) -> str:
    return "left {:g}, top {:g}, right {:g}, bottom {:g}".format(*edges)
