"""What an example says about its picture: a label, and Object Detection boxes."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from tfrio._warnings import printable
from tfrio.cli._show.pictures import Example, flat_values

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
