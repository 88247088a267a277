"""Read and write TFRecord files straight from numpy, with no TensorFlow.

    tfrio.write("train.tfrecord", {"image": X, "label": y}, shards=4)
    data = tfrio.read("train.tfrecord")
    for batch in tfrio.open("train.tfrecord").shuffle(seed=0).batches(256):
        ...

`tfrio.compat`, `tfrio.convert`, `tfrio.spark` and `tfrio.torch` are imported by name.
"""

import typing as _typing

from tfrio._dataset import Dataset, concat, infer_schema, mix, open, read
from tfrio._transform import transform
from tfrio._verify import index, repair, verify
from tfrio._writer.write import write
from tfrio._writer.writer import Writer
from tfrio.errors import (
    CorruptError,
    Damage,
    Error,
    FormatError,
    LimitError,
    SchemaError,
    TruncatedError,
    UsageError,
)
from tfrio.ragged import Ragged
from tfrio.schema import Array, Bytes, Image, Message, Steps, Text

__version__ = "0.3.0"

__all__ = [
    "Array",
    "Bytes",
    "CorruptError",
    "Damage",
    "Dataset",
    "Error",
    "FormatError",
    "Image",
    "LimitError",
    "Message",
    "Ragged",
    "SchemaError",
    "Steps",
    "Text",
    "TruncatedError",
    "UsageError",
    "Writer",
    "concat",
    "index",
    "infer_schema",
    "mix",
    "open",
    "read",
    "repair",
    "transform",
    "verify",
    "write",
]

if _typing.TYPE_CHECKING:
    from tfrio import proto as proto
else:

    def __getattr__(name: str) -> object:
        """`tfrio.proto` is imported on first use, because it loads protobuf."""
        if name != "proto":
            raise AttributeError(f"module 'tfrio' has no attribute {name!r}")
        import importlib

        return importlib.import_module("tfrio.proto")
