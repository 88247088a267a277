"""What some bytes look like. It is a hint for a person: nothing is decoded on its word."""

from __future__ import annotations

import codecs
import json
import re
from contextlib import suppress
from typing import NamedTuple

from tfrio._example.images import open_image
from tfrio._example.tensors import decode_tensor
from tfrio.errors import Error

_SIGNATURES = {
    "WAV": rb"RIFF....WAVE",
    "FLAC": rb"fLaC\x00",
    "Ogg": rb"OggS\x00",
    "MP4": rb"\x00...ftyp",
    "TIFF": rb"II\*\x00|MM\x00\*",
    "npy": rb"\x93NUMPY",
    "gzip": rb"\x1f\x8b\x08",
}
_TENSOR_START = re.compile(rb"\x08.\x12", re.S)  # a dtype, then a shape
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_TEXT_CHECKED = 4096  # bytes
_TEXT_SHOWN = 30  # characters
_BINARY_SHOWN = 8  # bytes


class Look(NamedTuple):
    """A format's name, and a few words on this one value."""

    name: str
    detail: str = ""


def look_of(value: bytes) -> Look:
    """The look of a bytes value."""
    with suppress(Error), open_image(value) as image:
        return Look(str(image.format), f"{image.width}x{image.height} {image.mode}")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, value, re.S):
            return Look(name)
    if _TENSOR_START.match(value):
        with suppress(Error):
            array = decode_tensor(value)
            dtype = "string" if array.dtype == object else array.dtype
            return Look("tensor", f"{dtype} {array.shape}")
    with suppress(UnicodeDecodeError):
        is_whole = len(value) <= _TEXT_CHECKED
        text = codecs.getincrementaldecoder("utf-8")().decode(value[:_TEXT_CHECKED], is_whole)
        if not _CONTROL.search(text):
            shown = text[:_TEXT_SHOWN] + "..." * (len(text) > _TEXT_SHOWN)
            return Look("text", json.dumps(shown, ensure_ascii=False))
    return Look("binary", value[:_BINARY_SHOWN].hex() + "..." * (len(value) > _BINARY_SHOWN))


def look_of_payload(payload: bytes) -> Look:
    """The look of a record that is not an Example, which is most often some other message."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    look = look_of(payload)
    if look.name == "binary":
        with suppress(DecodeError):
            fields = UnknownFieldSet(Empty.FromString(payload))
            numbers = {fields[n].field_number for n in range(len(fields))}
            return Look("protobuf", f"fields {', '.join(map(str, sorted(numbers)[:10]))}")
    return look
