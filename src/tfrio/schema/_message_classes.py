"""Protobuf classes that can go to other processes, whichever descriptor pool they come from.

pickle sends a class as its module and name. A class that was built from descriptors has no module
to be imported from, so it is sent as those descriptors, and built again where it arrives.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtoMessage

MessageClass: TypeAlias = "type[ProtoMessage]"


class Recipe(NamedTuple):
    """A message's full name, and its serialised .proto files, each after those that it imports."""

    name: str
    files: tuple[bytes, ...]


_classes: dict[Recipe, MessageClass] = {}


def is_message(value: object) -> TypeGuard[ProtoMessage]:
    """Return whether a value is a protobuf message, without loading protobuf."""
    return is_message_class(type(value))


def is_message_class(value: object) -> TypeGuard[MessageClass]:
    """Return whether a value is the class of a protobuf message, without loading protobuf."""
    module = sys.modules.get("google.protobuf.message")
    if module is None or not isinstance(value, type):
        return False
    return issubclass(value, module.Message) and value is not module.Message


def make_portable(cls: MessageClass) -> MessageClass | Recipe:
    """Return what pickle can send for a class. It can then send the messages and their parts."""
    if _is_importable(cls):
        return cls
    files: dict[str, bytes] = {}
    _add_file(files, cls.DESCRIPTOR.file)
    recipe = Recipe(cls.DESCRIPTOR.full_name, tuple(files.values()))
    _register(cls, recipe)
    return recipe


def load_class(portable: MessageClass | Recipe) -> MessageClass:
    """Return the class that `make_portable` was given, or else one that is built like it."""
    if not isinstance(portable, Recipe):
        return portable
    if portable not in _classes:
        from google.protobuf import descriptor_pool, message_factory

        pool = descriptor_pool.DescriptorPool()
        for file in portable.files:
            pool.AddSerializedFile(file)
        descriptor = pool.FindMessageTypeByName(portable.name)
        _register(message_factory.GetMessageClass(descriptor), portable)
    return _classes[portable]


def _is_importable(cls: MessageClass) -> bool:
    return getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls


def _register(cls: MessageClass, recipe: Recipe) -> None:
    """Tell pickle how to send the messages of a class, and of each class within it."""
    from google.protobuf.message_factory import GetMessageClass

    def reduce(message: ProtoMessage) -> tuple[Callable[..., ProtoMessage], tuple[Recipe, bytes]]:
        return _parse, (recipe, message.SerializePartialToString())

    _classes.setdefault(recipe, cls)
    if cls in copyreg.dispatch_table or _is_importable(cls):
        return
    copyreg.pickle(cls, reduce)
    for field in cls.DESCRIPTOR.fields:
        part: Any = field.message_type  # each backend has its own class of descriptor
        if part is not None:
            _register(GetMessageClass(part), Recipe(part.full_name, recipe.files))


def _add_file(files: dict[str, bytes], file: Any) -> None:
    if file.name not in files:
        for imported in file.dependencies:
            _add_file(files, imported)
        files[file.name] = file.serialized_pb


def _parse(recipe: Recipe, payload: bytes) -> ProtoMessage:
    return load_class(recipe).FromString(payload)
