"""The fields of a protobuf message whose class is unknown, by number.

The wire format does not say what a field means, so one rule is applied. A length-delimited value is
the first of these that it can be: an image or another known format, an Example, text, a message, or
binary. Fixed-width numbers are floats, and varints are signed integers.
"""

from __future__ import annotations

import struct
from typing import NamedTuple, TypeAlias

from tfrio._example.feature_lists import Wanted, features_of
from tfrio._example.parse import reference
from tfrio._row_errors import BadRows
from tfrio._survey.content import Look, look_of

MOST_DEPTH = 8
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_FLOAT_FORMATS = {_FIXED64: struct.Struct("<d"), _FIXED32: struct.Struct("<f")}
_MOST_FIELD_NUMBER = (1 << 29) - 1
# Work is counted in steps of about a microsecond, so that the result is the same on any machine.
_STEPS_FOR_A_LOOK = 50
_BYTES_IN_A_STEP = 512

WireValue: TypeAlias = int | float | memoryview


class Value(NamedTuple):
    """One value of a field. If its look is "protobuf", `fields` holds its own fields."""

    look: Look
    content: int | float | bytes
    fields: dict[int, Repeats]


class Repeats(NamedTuple):
    """The first few values of a field in one message, and how many it has."""

    first: list[Value]
    total: int


class Explorer:
    """Reads messages until its steps are spent. What it has not reached by then is left out.

    Args:
        most_repeats: How many values of a repeated field to look into.
    """

    def __init__(self, steps: int, most_repeats: int) -> None:
        self._steps = steps
        self._most_repeats = most_repeats

    @property
    def is_spent(self) -> bool:
        return self._steps <= 0

    def explore(self, content: bytes, depth: int = 0) -> Value:
        """Return what a record, or a value `depth` messages inside it, holds."""
        self._steps -= _STEPS_FOR_A_LOOK
        look = look_of(content)
        # The tag of field 1 is a line break, so a message that holds one string can pass for text.
        may_be_message = look.name == "binary" or (look.name == "text" and content[:1] == b"\n")
        found = self._split(memoryview(content)) if may_be_message else None
        if may_be_message and not found and self.is_spent:
            return Value(Look("unread"), content, {})
        if not found:
            return Value(look, content, {})
        if depth and found.keys() <= {1, 2} and _is_example(content):
            return Value(Look("Example"), content, {})
        numbers = sorted(found)
        look = Look("protobuf", f"fields {', '.join(map(str, numbers[:10]))}")
        if depth == MOST_DEPTH:
            return Value(look, content, {})
        fields = {number: self._explore_field(found[number], depth + 1) for number in numbers}
        self._steps -= len(content) // _BYTES_IN_A_STEP
        return Value(look, content, fields)

    def _explore_field(self, values: list[WireValue], depth: int) -> Repeats:
        first = []
        for value in values[: self._most_repeats]:
            if not isinstance(value, memoryview):
                first.append(
                    Value(Look("integer" if isinstance(value, int) else "float"), value, {})
                )
            elif not self.is_spent:
                first.append(self.explore(value.tobytes(), depth))
        return Repeats(first, len(values))

    def _split(self, content: memoryview) -> dict[int, list[WireValue]] | None:
        """Return each field's values, or None if this is not a message or the steps run out."""
        fields: dict[int, list[WireValue]] = {}
        at = 0
        try:
            while at < len(content) and not self.is_spent:
                self._steps -= 1
                number, value, at = _read_field(content, at)
                fields.setdefault(number, []).append(value)
        except (IndexError, ValueError, struct.error):
            return None
        return fields if at == len(content) else None


def look_of_payload(payload: bytes) -> Look:
    """Return what a record that is not an Example looks like. Most often it is another message."""
    return Explorer(steps=100_000, most_repeats=0).explore(payload).look


def _is_example(content: bytes) -> bool:
    """Return whether the bytes are an Example or a SequenceExample that has a feature."""
    try:
        return any(features_of(reference.parse([content], Wanted())))
    except BadRows:
        return False


def _read_field(content: memoryview, at: int) -> tuple[int, WireValue, int]:
    """Return a field's number, its value, and where it ends."""
    tag, at = _read_varint(content, at)
    number, wire_type = divmod(tag, 8)
    if not 0 < number <= _MOST_FIELD_NUMBER:
        raise ValueError("not a field's number")
    if wire_type == _VARINT:
        value, at = _read_varint(content, at)
        return number, value - (1 << 64) if value >> 63 else value, at
    if wire_type == _DELIMITED:
        size, at = _read_varint(content, at)
        return number, content[at : at + size], at + size
    if wire_type not in _FLOAT_FORMATS:
        raise ValueError("not a wire type")
    layout = _FLOAT_FORMATS[wire_type]
    return number, layout.unpack_from(content, at)[0], at + layout.size


def _read_varint(content: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        byte = content[at + place]
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value % (1 << 64), at + place + 1
    raise ValueError("the varint is too long")
