"""Values cut down to what a person can read on one line, as JSON values."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._row_errors import BadRows
from tfrio._survey.content import Look, look_of
from tfrio._survey.nested import Explorer, Repeats, Value
from tfrio._wire.block import Block
from tfrio.cli._terminal import counted
from tfrio.ragged import Ragged

_ROOM = 60  # characters for one value, roughly


def shorten(value: Any) -> Any:
    """Return the short form of a decoded value, or of one from a line of `tfrio cat`."""
    match value:
        case {"$payload": {"$base64": encoded}}:
            explorer = Explorer(steps=100_000, most_repeats=3)
            return {"$payload": _shorten_field(explorer.explore(base64.b64decode(encoded)))}
        case {"$base64": encoded} | {"$image": encoded}:
            return shorten(base64.b64decode(encoded))
        case {"$float": inner} | {"$steps": inner} | {"$array": inner}:
            return shorten(inner)
        case dict():
            return {name: shorten(inner) for name, inner in value.items()}
        case bytes():
            return _describe_bytes(value, look_of(value))
        case list() | np.ndarray() | Ragged():
            return _take_first_items(value)
        case str() if len(value) > _ROOM:
            return f"{value[:_ROOM]}... {len(value) - _ROOM:,} more"
        case np.datetime64() | np.timedelta64() | np.complexfloating():
            return str(value)
        case np.floating():
            return shorten(float(value))
        case np.generic():
            return shorten(value.item())
        case float() if not math.isfinite(value):
            return str(value)
        case float() if abs(value) < 1e38 and float(np.float32(value)) == value:
            return float(str(np.float32(value)))  # 0.1, not 0.10000000149011612
    return value


def _describe_bytes(content: bytes, look: Look) -> Any:
    if look.name == "text":
        return shorten(content.decode(errors="replace"))
    return f"<{' '.join(look).strip()}, {counted(len(content), 'byte')}>"


def _take_first_items(items: Sequence[Any] | np.ndarray[Any, Any] | Ragged) -> list[Any]:
    shown: list[Any] = []
    for item in items:
        if len(str(shown)) > _ROOM and len(shown) < len(items) - 1:
            return [*shown, f"... {len(items) - len(shown):,} more"]
        shown.append(shorten(item))
    return shown


def _shorten_field(value: Value) -> Any:
    if not isinstance(value.content, bytes):
        return shorten(value.content)
    if value.fields:
        return {str(number): _shorten_repeats(found) for number, found in value.fields.items()}
    if value.look.name != "Example":
        return _describe_bytes(value.content, value.look)
    decoder = SchemalessDecoder(None)
    try:
        [example] = decoder.examples(decoder.decode(Block.of([value.content]).payloads), 1)
    except BadRows:  # a feature list whose steps differ in kind
        return _describe_bytes(value.content, value.look)
    return {"$example": shorten(example)}


def _shorten_repeats(found: Repeats) -> Any:
    shown = list(map(_shorten_field, found.first))
    if len(shown) < found.total:
        return [*shown, f"... {found.total - len(shown):,} more"]
    return shown[0] if found.total == 1 else shown
