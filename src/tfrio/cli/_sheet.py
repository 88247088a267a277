"""Drawing a contact sheet: pictures in rows, each with its boxes and over its caption."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfrio._survey.pictures import OBJECT_PREFIX, Example, class_name, flat_values
from tfrio._warnings import printable

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_LONGEST = 60  # characters in a caption; the sheet cuts it further, to what fits

# In pixels.
_SMALLEST_CELL, _LARGEST_CELL, CELL_WITH_BOXES = 64, 256, 416
_USUAL_WIDTH = 800
_GAP = 6
_TEXT = 12
_CAPTION = 18

_PAPER, _INK, _BLANK = "white", "black", "#dddddd"
_BOX_COLOURS = ("#ffd400", "#00e5ff", "#ff6ec7", "#7dff5a", "#ff9440", "#c0a0ff", "#ffffff")


class Box(NamedTuple):
    """The edges are fractions of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float
    name: str


class Tile(NamedTuple):
    """One record on the sheet."""

    image: Image.Image | None
    caption: str
    boxes: list[Box]


def caption_of(value: Any, names: Sequence[str]) -> str:
    """A feature's first few values, as one short line. `names` are those of its classes."""
    return ", ".join(_words(flat_values(value)[:10], names))[:_LONGEST]


def boxes_of(example: Example, class_names: Mapping[str, Sequence[str]]) -> list[Box]:
    """The boxes under the Object Detection API's keys, each with its class's name or number."""
    edges = [flat_values(example.get(f"{OBJECT_PREFIX}bbox/{edge}")) for edge in _EDGES]
    if any(edge.dtype.kind not in "iuf" or len(edge) != len(edges[0]) for edge in edges):
        return []
    corners = np.clip(np.nan_to_num(np.stack(edges, axis=1)), 0, 1).tolist()

    def classes(key: str) -> list[str]:
        values = flat_values(example.get(key))
        has_one_each = len(values) == len(corners)
        return _words(values, class_names.get(key, ())) if has_one_each else [""] * len(corners)

    texts, numbers = classes(f"{OBJECT_PREFIX}class/text"), classes(f"{OBJECT_PREFIX}class/label")
    return [
        Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), text or number)
        for (x0, y0, x1, y1), text, number in zip(corners, texts, numbers, strict=True)
    ]


def _words(values: Any, names: Sequence[str]) -> list[str]:
    return [_word(class_name(value, names)) for value in values]


def _word(value: Any) -> str:
    if isinstance(value, bytes):
        value = value[: 4 * _LONGEST].decode(errors="replace")
    return printable((f"{value:.4g}" if isinstance(value, np.floating) else str(value))[:_LONGEST])


def draw_sheet(tiles: Sequence[Tile]) -> Image.Image:
    """The tiles in rows, each over its caption."""
    longest = max(max(tile.image.size) for tile in tiles if tile.image)
    has_boxes = any(tile.boxes for tile in tiles)
    cell = CELL_WITH_BOXES if has_boxes else min(max(longest, _SMALLEST_CELL), _LARGEST_CELL)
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
