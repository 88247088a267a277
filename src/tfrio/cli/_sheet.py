"""Drawing a contact sheet."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfrio._example.pictures import Example, flat_values
from tfrio._warnings import printable
from tfrio._wire.ranges import Values

_OBJECT = "image/object/"
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_LABEL_NAMES = [  # the best first: words say more than numbers
    r"(class|label)[/_](text|name)s?$",
    r"(^|/)(label|class|target|category|y)s?$",
    r"label",
]
_LONGEST = 60  # characters; the sheet cuts further, to what fits


class Box(NamedTuple):
    """Its edges are shares of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float
    name: str


def label_feature(example: Example) -> str | None:
    """The feature most likely to be the picture's label."""
    names = [name for name in example if not name.startswith(_OBJECT)]
    matches = (name for pattern in _LABEL_NAMES for name in names if re.search(pattern, name, re.I))
    return next(matches, None)


def caption_of(value: Any) -> str:
    """A feature's first few values, as one short line."""
    return ", ".join(map(_word, flat_values(value)[:10]))[:_LONGEST]


def boxes_of(example: Example) -> list[Box]:
    """The boxes under the Object Detection API's keys, each with its class's name or number."""
    edges = [flat_values(example.get(f"{_OBJECT}bbox/{edge}")) for edge in _EDGES]
    if any(edge.dtype.kind not in "iuf" or len(edge) != len(edges[0]) for edge in edges):
        return []
    corners = np.clip(np.nan_to_num(np.stack(edges, axis=1)), 0, 1).tolist()
    texts, numbers = (
        list(map(_word, classes)) if len(classes) == len(corners) else [""] * len(corners)
        for classes in (flat_values(example.get(f"{_OBJECT}class/{k}")) for k in ("text", "label"))
    )
    return [
        Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), text or number)
        for (x0, y0, x1, y1), text, number in zip(corners, texts, numbers, strict=True)
    ]


def _word(value: Any) -> str:
    if isinstance(value, bytes):
        value = value[: 4 * _LONGEST].decode(errors="replace")
    return printable((f"{value:.4g}" if isinstance(value, np.floating) else str(value))[:_LONGEST])


# In pixels.
_SMALLEST_CELL, _LARGEST_CELL, _CELL_WITH_BOXES = 64, 256, 416
_USUAL_WIDTH = 800
_GAP = 6
_TEXT = 12
_CAPTION = 18

_PAPER, _INK, _BLANK = "white", "black", "#dddddd"
_BOX_COLOURS = ("#ffd400", "#00e5ff", "#ff6ec7", "#7dff5a", "#ff9440", "#c0a0ff", "#ffffff")


class Tile(NamedTuple):
    """One record on the sheet."""

    image: Image.Image | None
    caption: str
    boxes: list[Box]

    @classmethod
    def of(cls, pixels: Values | None, caption: str, boxes: list[Box]) -> Tile:
        """Keeps no more of the pixels than a cell can show."""
        if pixels is None:
            return cls(None, caption, [])
        image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        image.thumbnail((_CELL_WITH_BOXES, _CELL_WITH_BOXES))
        return cls(image, caption, boxes)


def draw_sheet(tiles: Sequence[Tile]) -> Image.Image:
    """The tiles in rows, each over its caption."""
    longest = max(max(tile.image.size) for tile in tiles if tile.image)
    has_boxes = any(tile.boxes for tile in tiles)
    cell = _CELL_WITH_BOXES if has_boxes else min(max(longest, _SMALLEST_CELL), _LARGEST_CELL)
    columns = min(max(math.ceil(math.sqrt(len(tiles))), _USUAL_WIDTH // cell), len(tiles))
    across, down = cell + _GAP, cell + _CAPTION + _GAP
    size = (_GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down)

    sheet = Image.new("RGB", size, _PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(_TEXT)
    names = sorted({box.name for tile in tiles for box in tile.boxes})
    colours = {name: _BOX_COLOURS[n % len(_BOX_COLOURS)] for n, name in enumerate(names)}
    for number, tile in enumerate(tiles):
        left, top = _GAP + number % columns * across, _GAP + number // columns * down
        picture = (
            _fitted(tile.image, cell) if tile.image else Image.new("RGB", (cell, cell), _BLANK)
        )
        _draw_boxes(picture, tile.boxes, colours)
        sheet.paste(picture, (left + (cell - picture.width) // 2, top + cell - picture.height))
        caption = _cut_to_fit(tile.caption, cell, pen)
        pen.text((left + (cell - pen.textlength(caption)) // 2, top + cell + 2), caption, _INK)
    return sheet


def _fitted(image: Image.Image, cell: int) -> Image.Image:
    """A small picture keeps its square pixels."""
    scale = cell / max(image.size)
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS)


def _draw_boxes(picture: Image.Image, boxes: list[Box], colours: dict[str, str]) -> None:
    pen = ImageDraw.Draw(picture)
    pen.font = ImageFont.load_default(_TEXT - 2)
    width, height = picture.width - 1, picture.height - 1
    for box in boxes:
        outline = (box.left * width, box.top * height, box.right * width, box.bottom * height)
        pen.rectangle(outline, outline=colours[box.name], width=2)
    for box in boxes:  # after every outline, so that none crosses a name
        if box.name:
            length = pen.textlength(box.name) + 2
            x, y = max(min(box.left * width, width - length), 0), max(box.top * height - _TEXT, 0)
            pen.rectangle((x, y, x + length, y + _TEXT), colours[box.name])
            pen.text((x + 1, y), box.name, _INK)


def _cut_to_fit(text: str, width: int, pen: ImageDraw.ImageDraw) -> str:
    candidates = [text, *(text[:length] + "..." for length in range(len(text) - 1, -1, -1))]
    return next(shown for shown in candidates if pen.textlength(shown) <= width)
