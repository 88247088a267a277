"""Features as strict JSON values, and back. What JSON lacks is an object with a `$` key.

    {"$base64": "//4AgA=="}                bytes that are not text
    {"$image": "iVBORw0K..."}              an `Image`, as its stored file
    {"$float": "NaN"}                      NaN, -NaN, Infinity or -Infinity
    {"$steps": [[5], [6, 7]]}              a feature list
    {"$array": ["2024-01-31"], "dtype": "datetime64[D]", "shape": [1]}
                                           times, complex numbers, and an empty list's dtype

A float is written as the double that equals it, so 0.1 and float32's 0.10000000149011612 differ.
"""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio import Array, Image, Ragged, Steps
from tfrio._columns import rows_of
from tfrio.schema._fields import Field, leaf_of

PAYLOAD = "$payload"  # the one key of a line for a record that is not an Example

_BINARY = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# json escapes the C0 controls. These are the others that act on a terminal, or end a line.
_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False)


class StepList(list[Any]):
    """What `$steps` holds."""


class StepArray(np.ndarray[Any, Any]):
    """What `$steps` holds, if that is an `$array`."""


class TaggedImage(bytes):
    """What `$image` holds."""


class NamedFloat(float):
    """A NaN or Infinity in the text, as opposed to a number such as 1e999 that overflowed."""


def dumps(value: Any) -> str:
    """One line of JSON that is safe to print."""
    text = _ENCODER.encode(value)
    if text.isascii() and "\x7f" not in text:
        return text
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def json_column(column: Any, field: Field | None, shows_kind: bool = True) -> list[Any]:
    """Each row as a JSON value, or None if it is missing. Images must not have been decoded.

    Args:
        field: None for a column that was read with no schema.
        shows_kind: Whether other rows reveal the dtype, so that an empty list can be plain `[]`.
    """
    is_image = field is not None and isinstance(leaf_of(field), Image)
    rows = _rows(column, _image if is_image else _string, shows_kind)
    is_nested = isinstance(column, Ragged) and isinstance(column.values, Ragged)
    if is_nested or isinstance(field, Steps):
        return [row if row is None else {"$steps": row} for row in rows]
    return rows


def has_values(column: Any) -> bool:
    """Whether a column holds anything but empty lists."""
    return has_values(column.values) if isinstance(column, Ragged) else bool(column.size)


def _rows(column: Any, string: Callable[[Any], Any], shows_kind: bool) -> list[Any]:
    values = column.values if isinstance(column, Ragged) else column
    if isinstance(values, np.ndarray):
        dtype = values.dtype
        if dtype.kind in "cMm" or dtype.char == "g" or not (shows_kind or dtype == np.int64):
            return [row if row is None else _typed(np.asarray(row)) for row in rows_of(column)]
    if isinstance(column, Ragged):
        items, bounds = _rows(values, string, shows_kind), column.offsets.tolist()
        places = zip(bounds, bounds[1:], column.valid.tolist(), strict=False)
        return [items[start:stop] if valid else None for start, stop, valid in places]
    if np.ma.isMaskedArray(column):
        rows = zip(_rows(column.data, string, shows_kind), rows_of(column), strict=True)
        return [None if original is None else row for row, original in rows]
    if column.dtype == object and column.ndim > 1:
        return [None if None in row else _rows(row, string, True) for row in column]
    if column.dtype == object:
        return [
            _rows(item[np.newaxis], string, item.size > 0)[0]
            if isinstance(item, np.ndarray)
            else string(item)
            for item in column
        ]
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        is_named = ~np.isfinite(column)
        column = column.astype(object)
        column[is_named] = [{"$float": _float_name(value)} for value in column[is_named]]
    return column.tolist()  # type: ignore[no-any-return]


def _float_name(value: float) -> str:
    name = "NaN" if math.isnan(value) else "Infinity"
    return f"-{name}" if math.copysign(1, value) < 0 else name


def _string(value: bytes | str | None) -> Any:
    if not isinstance(value, bytes):
        return value
    try:
        if not _BINARY.search(value):
            return value.decode()
    except UnicodeDecodeError:
        pass
    return tagged_bytes(value)


def tagged_bytes(value: bytes) -> dict[str, str]:
    return {"$base64": base64.b64encode(value).decode()}


def _image(value: bytes | None) -> Any:
    return None if value is None else {"$image": base64.b64encode(value).decode()}


def _typed(array: Any) -> dict[str, Any]:
    flat = array.reshape(-1)
    items = flat.astype(np.int64) if array.dtype.kind == "m" else flat.astype(str)
    dtype = "bytes" if array.dtype == object else array.dtype.name
    return {"$array": items.tolist(), "dtype": dtype, "shape": list(array.shape)}


def _untagged(pairs: list[tuple[str, Any]]) -> Any:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    if len(found) > 3:
        return found
    match found:
        case {"$base64": str(text), **rest} if not rest:
            return base64.b64decode(text, validate=True)
        case {"$image": str(text), **rest} if not rest:
            return TaggedImage(base64.b64decode(text, validate=True))
        case {"$float": str(text), **rest} if not rest:
            return NamedFloat(text)
        case {"$steps": list(steps), **rest} if not rest:
            return StepList(steps)
        case {"$steps": np.ndarray(ndim=rank) as array, **rest} if rank and not rest:
            return array.view(StepArray)
        case {"$array": [], "dtype": "bytes", "shape": list(shape)}:
            return np.empty(0, object).reshape(shape)
        case {"$array": list(items), "dtype": str(dtype), "shape": list(shape)}:
            return np.array(items, Array(dtype).dtype).reshape(shape)
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_untagged, parse_constant=NamedFloat)


def loads(text: str) -> Any:
    """The value in some JSON, with the `$` objects decoded. Any fault is a `ValueError`."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None
