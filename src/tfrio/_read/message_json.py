"""`--message`: records of a known class, as JSON values by protobuf's own mapping."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfrio._read.reader import Reader
from tfrio._warnings import warn
from tfrio.errors import FormatError

if TYPE_CHECKING:
    from google.protobuf.message import Message


def map_messages(reader: Reader) -> Iterator[object]:
    """Yield the JSON value of each record. The reader's one field is a `Message` with a class."""
    from google.protobuf import json_format

    incomplete = 0
    for examples, piece in reader.example_pieces():
        for row, example in enumerate(examples):
            [message] = example.values()
            pool = message.DESCRIPTOR.file.pool
            try:
                value = json_format.MessageToDict(message, descriptor_pool=pool)
            except (json_format.Error, OverflowError, TypeError, ValueError) as error:
                number, record, offset = piece.block.origins[:, row].tolist()
                path = reader.list_files()[number].path
                cause = f"the message has no JSON form: {error}"
                raise FormatError(cause, path=path, record=record, offset=offset) from None
            incomplete += drop_unknown_fields(message)
            yield value
    if incomplete:
        warn(f"fields that the class lacks were left out of {incomplete:,} of the records")


def drop_unknown_fields(message: Message) -> bool:
    """Remove the fields that the message's class does not declare, and say if there were any."""
    size = len(message.SerializePartialToString())
    message.DiscardUnknownFields()
    return len(message.SerializePartialToString()) != size
