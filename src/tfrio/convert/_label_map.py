"""Label maps: the Object Detection API's list of classes, in protobuf's text format.

    item {
      name: "/m/01g317"
      id: 1
      display_name: "person"
    }

Ids start at 1, since the API keeps 0 for the background. Other fields are ignored.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tfrio._storage import PathLike
from tfrio.convert._files import decode_text
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions
from tfrio.errors import FormatError, LimitError

FILE_NAME = "label_map.pbtxt"
MAX_ID = 2**31 - 1
MOST_LISTED = 100_000  # classes in a list that has a place for every id

_MAX_BYTES = 1 << 23

Classes = dict[int, str]  # names by id


@dataclass(frozen=True)
class LabelMap:
    """A label map that was read from a file.

    Attributes:
        classes: Each item's display name if it has one, and otherwise its name.
        ids: Each item's id, under both of its names.
    """

    path: str
    content: bytes
    classes: Classes
    ids: dict[str, int]

    @classmethod
    def read(cls, where: PathLike) -> LabelMap:
        path = os.path.expanduser(where)
        with open(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise LimitError(f"a label map is at most {_MAX_BYTES} bytes", path=path)
        try:
            with decode_text(io.BytesIO(content), None, path, newline=None) as decoded:
                text = decoded.read()
        except FormatError:  # the file is copied for the API, which reads no other encoding
            raise FormatError("a label map has to be saved as UTF-8", path=path) from None
        message = _build_message_class()()
        try:
            text_format.Parse(text, message, allow_unknown_field=True)
        except (text_format.ParseError, ValueError, RecursionError) as error:
            raise FormatError(f"it is not a label map ({error!s:.120})", path=path) from None
        items = [item for item in message.item if (item.id, item.name) != (0, "background")]
        if not items:
            raise FormatError("it is not a label map, since it has no `item`", path=path)
        classes: Classes = {}
        ids: dict[str, int] = {}
        for item in items:
            name = item.display_name or item.name
            if item.id < 1 or not name:
                cause = f"the item {name!r:.60} has the id {item.id}"
                raise FormatError(f"{cause}, but each needs a name and an id from 1", path=path)
            classes.setdefault(item.id, name)
            ids.setdefault(item.name or name, item.id)
            ids.setdefault(name, item.id)
        return cls(path, content, classes, ids)


def read_given_label_map(options: ConvertOptions) -> LabelMap | None:
    """Return the label map that the user gave, if any."""
    return None if options.label_map is None else LabelMap.read(options.label_map)


def read_own_label_maps(paths: Iterable[str], options: ConvertOptions) -> list[Classes]:
    """Return the classes of each label map among a source's files, unless the user gave one."""
    if options.label_map is not None:
        return []
    class_lists = []
    for path in paths:
        if os.path.basename(path) == FILE_NAME and os.path.isfile(path) and os.path.getsize(path):
            check_links(path, options)
            class_lists.append(LabelMap.read(path).classes)
    return class_lists


def format_label_map(classes: Classes) -> bytes:
    """Return the content of a label map file."""
    message = _build_message_class()()
    for number, name in sorted(classes.items()):
        message.item.add(name=name, id=number)
    return text_format.MessageToString(message, as_utf8=True).encode()


@cache
def _build_message_class() -> Any:
    """Return the API's `StringIntLabelMap`, with only the fields that are used here."""
    file = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    field = descriptor_pb2.FieldDescriptorProto
    item = file.message_type.add(name="Item")
    item.field.add(name="name", number=1, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL)
    item.field.add(name="id", number=2, type=field.TYPE_INT32, label=field.LABEL_OPTIONAL)
    item.field.add(
        name="display_name", number=3, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL
    )
    file.message_type.add(name="LabelMap").field.add(
        name="item", number=1, type=field.TYPE_MESSAGE, type_name="Item", label=field.LABEL_REPEATED
    )
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))
