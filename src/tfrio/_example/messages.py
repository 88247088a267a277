"""The codec of a `Message` field, whose one value is the whole record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tfrio._columns import Batch
from tfrio._example.decode.decoder import DecodedColumns
from tfrio._example.proto_bytes import serialise_message
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans, object_array
from tfrio.errors import Error, FormatError, SchemaError
from tfrio.schema._fields import Message, Schema, find_message
from tfrio.schema._message_classes import is_message


class MessageCodec:
    """Turns payloads into one object array of messages or bytes, and such values into payloads.

    It is a `Decoder`.
    """

    row_bytes = 8
    expands = False

    def __init__(self, name: str, field: Message) -> None:
        self.name = name
        self._cls = field.cls

    @classmethod
    def for_schema(cls, schema: Schema | None) -> MessageCodec | None:
        """Return the codec of a schema's `Message` field, or None if it has none."""
        found = find_message(schema)
        return None if found is None else cls(*found)

    def parse(self, payload: bytes) -> object:
        """Return the value of one record, or raise a `FormatError`."""
        if self._cls is None:
            return payload
        try:
            return self._cls.FromString(payload)
        except _list_parse_errors():
            cause = f"the record does not parse as {self._cls.DESCRIPTOR.full_name}"
            raise FormatError(cause, feature=self.name) from None

    def decode_one(self, payload: bytes) -> dict[str, Any] | None:
        """Return one example, or None if `decode` would reject the record."""
        try:
            return {self.name: self.parse(payload)}
        except FormatError:
            return None

    def decode(self, payloads: Spans) -> DecodedColumns:
        values = []
        errors: dict[int, Error] = {}
        for row, payload in enumerate(payloads.tolist()):
            try:
                values.append(self.parse(payload))
            except FormatError as error:
                errors[row] = error
        if errors:
            raise BadRows.each(errors)
        return {self.name: object_array(values)}

    def accept(self, decoded: DecodedColumns) -> None:
        pass

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        return decoded

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        return ({self.name: value} for value in decoded[self.name])

    def whole(self, decoded: DecodedColumns) -> Batch:
        return decoded

    def finish(self) -> None:
        pass

    def take_value(self, features: Mapping[str, Any]) -> Any:
        """Return what an example or a dict of columns has under the name, which must be all."""
        if list(features) != [self.name]:
            cause = "a Message is the whole record, so it must be the only feature"
            raise SchemaError(f"{cause}, but found {list(features)!r:.200}", feature=self.name)
        return features[self.name]

    def encode(self, value: object) -> bytes:
        """Return the payload of a message of the field's type, or of bytes that parse as one."""
        if isinstance(value, bytes | bytearray | memoryview):
            self.parse(bytes(value))
            return bytes(value)
        wanted = None if self._cls is None else self._cls.DESCRIPTOR.full_name
        found = value.DESCRIPTOR.full_name if is_message(value) else type(value).__name__
        if not is_message(value) or wanted not in (None, found):
            cause = f"expected {wanted or 'a protobuf message'} or bytes, not {found}"
            raise SchemaError(cause, feature=self.name)
        if not value.IsInitialized():
            raise SchemaError(f"the {found} lacks a required field", feature=self.name)
        return serialise_message(value)


def _list_parse_errors() -> tuple[type[Exception], ...]:
    """Return what parsing may raise. The last two come from protobuf's pure-Python parser."""
    from google.protobuf.message import DecodeError

    return DecodeError, UnicodeDecodeError, RecursionError
