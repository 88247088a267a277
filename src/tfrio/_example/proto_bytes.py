"""Serialising a protobuf message to the same bytes in every process and on every backend."""

from __future__ import annotations

from typing import Any

from tfrio._wire.delimited import FIELD_1, FIELD_2, header

# The maps in each message: the field that holds one, that field's tag, and the map's name.
_MAPS = {
    "tensorflow.Example": [("features", FIELD_1, "feature")],
    "tensorflow.SequenceExample": [
        ("context", FIELD_1, "feature"),
        ("feature_lists", FIELD_2, "feature_list"),
    ],
}


def key_order(key: bytes) -> bytes:
    """upb's order for map keys: by their bytes, but a key follows those that it is a prefix of."""
    return key + b"\xff"


def serialise_message(message: Any) -> bytes:
    """The deterministic serialisation that upb gives."""
    from google.protobuf.internal import api_implementation

    payload: bytes = message.SerializeToString(deterministic=True)
    if api_implementation.Type() == "upb" or message.DESCRIPTOR.full_name not in _MAPS:
        return payload
    reordered = b""
    for field, tag, map_name in _MAPS[message.DESCRIPTOR.full_name]:
        if message.HasField(field):
            values = getattr(getattr(message, field), map_name)
            keys = sorted((key.encode() for key in values), key=key_order)
            reordered += _field(tag, b"".join(_entry(key, values[key.decode()]) for key in keys))
    return reordered if len(reordered) == len(payload) else payload  # else it has unknown fields


def _field(tag: int, body: bytes) -> bytes:
    return header(tag, len(body)) + body


def _entry(key: bytes, value: Any) -> bytes:
    return _field(FIELD_1, _field(FIELD_1, key) + _field(FIELD_2, value.SerializeToString()))
