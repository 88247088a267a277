"""Message classes built from the shipped descriptors, in a pool of our own.

A private pool cannot clash with TensorFlow's in one process, and needs no generated code, which
would be tied to one protobuf version.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_POOL: Any = descriptor_pool.DescriptorPool()
_SHIPPED = resources.files(__package__).joinpath("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_SHIPPED).file:
    _POOL.AddSerializedFile(_file.SerializeToString())


def message_class(full_name: str) -> Any:
    """The class of a message. Its `__module__` is set, which pickling needs."""
    cls = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(full_name))
    cls.__module__ = __package__
    return cls


Record = message_class("tfrio.Record")
