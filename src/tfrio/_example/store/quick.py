"""Shortcuts from a value to its cell, for `Writer.write` in a loop.

Each serves one field and one type of value, and returns None unless the value plainly fits. Then
the general path takes over, to widen the field or to word the error.
"""

from __future__ import annotations

import array
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tfrio._example.store.cells import Cell
from tfrio._example.stored import NUMBER_DTYPES, list_kind
from tfrio.ragged import Ragged
from tfrio.schema._casting import integer_range
from tfrio.schema._fields import Array, Bytes, Field, Steps, Text, is_fixed

Shortcut = Callable[[Any], Cell]

_EXACT_FLOAT32 = 2.0**23  # below this, float32 keeps a number's whole part


def no_shortcut(value: Any) -> None:
    return None


def shortcut(field: Field, value_type: type) -> Shortcut:
    """The shortcut for values of exactly this type."""
    found = None
    if isinstance(field, Steps):
        found = _for_steps(field, value_type)
    elif isinstance(field, Bytes | Text) and field.encoding == "list":
        found = _for_strings(field, value_type)
    elif isinstance(field, Array) and field.encoding != "tensor":
        if value_type is np.ndarray or issubclass(value_type, np.generic):
            found = _for_numpy(field, value_type)
        elif field.encoding == "list":
            found = _for_python(field, value_type)
    return found or no_shortcut


def _for_steps(field: Steps, value_type: type) -> Shortcut | None:
    step = field.field
    by_type: Callable[[type], Shortcut] = cache(partial(shortcut, step))

    def one_by_one(steps: Any) -> Cell:
        cells = [by_type(type(value))(value) for value in steps]
        return None if None in cells else cells

    if value_type is not np.ndarray:
        return one_by_one if value_type in (list, Ragged) else None
    if not isinstance(step, Array) or step.encoding == "tensor" or not is_fixed(step.shape):
        return lambda steps: one_by_one(steps) if steps.ndim else None
    flat_bytes = shortcut(step._replace(shape=(None, *step.shape), default=None), value_type)

    def together(steps: Any) -> Cell:
        if not (content := flat_bytes(steps)):
            return None
        if not step.shape and step.encoding == "list":
            return np.frombuffer(content, NUMBER_DTYPES[list_kind(step.dtype)]).tolist()
        return np.frombuffer(content, f"V{len(content) // len(steps)}").tolist()

    return together if 0 not in step.shape else None


def _for_strings(field: Bytes | Text, value_type: type) -> Shortcut | None:
    item_type = bytes if isinstance(field, Bytes) else str

    def one(value: Any) -> Cell:
        try:
            return value.encode()
        except UnicodeError:
            return None

    def several(values: list[Any]) -> Cell:
        if not set(map(type, values)) <= {item_type}:
            return None
        try:
            return list(values if item_type is bytes else map(str.encode, values))
        except UnicodeError:
            return None

    if not field.shape and value_type is item_type:
        return bytes if item_type is bytes else one
    if field.shape == (None,) and value_type is np.ndarray:
        return lambda values: (
            several(values.tolist()) if values.ndim == 1 and values.dtype.kind in "OSU" else None
        )
    return several if field.shape == (None,) and value_type is list else None


def _for_python(field: Array, value_type: type) -> Shortcut | None:
    if not field.shape and value_type in (int, bool) and field.dtype.kind in "biu":
        low, high = integer_range(field.dtype)
        high = min(high, 2**63 - 1)
        return lambda value: value if low <= value <= high else None
    if not field.shape and value_type in (int, float) and field.dtype == np.float32:
        return lambda value: value if -_EXACT_FLOAT32 < value < _EXACT_FLOAT32 else None
    if (
        field.shape != (None,)
        or value_type is not list
        or field.dtype.name not in ("int64", "float32")
    ):
        return None
    is_float = field.dtype.kind == "f"

    def several(values: list[Any]) -> Cell:
        try:
            if not is_float:
                return array.array("q", values).tobytes()
            if values and type(values[0]) not in (int, float):
                return None
            numbers = np.frombuffer(array.array("f", values), np.float32)
        except (TypeError, OverflowError):
            return None
        return numbers.tobytes() if np.abs(numbers).max(initial=0) < _EXACT_FLOAT32 else None

    return several


def _for_numpy(field: Array, value_type: type) -> Shortcut | None:
    dtype, shape = field.dtype, field.shape
    stored = dtype.newbyteorder("<")
    if field.encoding == "raw" and dtype.kind == "b":
        return None  # a true may be any byte but 0, and has to be stored as 1
    if field.encoding == "list":
        stored = NUMBER_DTYPES[list_kind(dtype)]
        if not np.can_cast(dtype, stored) or dtype.kind in "Mm":
            return None
        if not shape:
            return (float if dtype.kind == "f" else int) if value_type is dtype.type else None
    is_open, rank, inner = shape[:1] == (None,), len(shape), shape[1:]

    def flat_bytes(value: Any) -> Cell:
        found = value.shape
        fits = len(found) == rank and found[1:] == inner if is_open else found == shape
        return value.astype(stored, copy=False).tobytes() if fits and value.dtype == dtype else None

    return flat_bytes
