"""What byte strings hold: text, an encoded image, a serialised tensor, or something else.

`look_of` describes one value for a person. `Content` checks every value of a feature, to find the
field that decodes them all. Both use the same three tests:

    text      UTF-8 with no control characters, apart from tabs and line or page breaks
    image     a PNG, JPEG, GIF, BMP or WebP header that Pillow accepts
    tensor    a TensorProto, as `tf.io.serialize_tensor` writes it
"""

from __future__ import annotations

import codecs
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tfrio._example.images import (
    PNG_SIGNATURE,
    check_decodable,
    encoded_shape,
    open_image,
    other_format,
)
from tfrio._example.tensors import decode_tensor
from tfrio._wire.ranges import Spans, Values, offsets_from_lengths, windows
from tfrio.errors import Error
from tfrio.schema._fields import Array, Bytes, Image, Leaf, Shape, Text

_SIGNATURES = {
    "WAV": rb"RIFF....WAVE",
    "FLAC": rb"fLaC\x00",
    "Ogg": rb"OggS\x00",
    "MP4": rb"\x00...ftyp",
    "npy": rb"\x93NUMPY",
    "gzip": rb"\x1f\x8b\x08",
}
_TENSOR_START = re.compile(rb"\x08.\x12", re.S)  # a dtype, then a shape
_TEXT_CHECKED = 4096  # bytes that `look_of` reads
_TEXT_SHOWN = 30  # characters
_BINARY_SHOWN = 8  # bytes


def packed(strings: Spans) -> Spans:
    """The strings end to end, in an array that holds nothing else. They are copied if need be."""
    offsets = offsets_from_lengths(strings.sizes)
    is_packed = offsets[-1] == len(strings.data) and np.array_equal(strings.starts, offsets[:-1])
    return strings if is_packed else Spans(strings.joined(), offsets[:-1], strings.sizes)


def are_text(strings: Spans) -> bool:
    """Whether every string is text."""
    strings = packed(strings)
    content = strings.data
    if not len(content):
        return True
    if content.min() < 0x20 and ((content < 0x09) | ((content > 0x0D) & (content < 0x20))).any():
        return False
    if content.max() < 0x7F:
        return True
    # A string that starts with 10xxxxxx would finish the last character of the one before it.
    if (content == 0x7F).any() or (content[strings.starts[strings.sizes > 0]] >> 6 == 0b10).any():
        return False
    try:
        str(content.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def tensor_in(value: bytes) -> Values | None:
    """The array in a serialised tensor, or None if the bytes are not one."""
    if _TENSOR_START.match(value):
        with suppress(Error):
            return decode_tensor(value)
    return None


# One value, for a person


class Look(NamedTuple):
    """A format's name, and a few words on this one value."""

    name: str
    detail: str = ""


def look_of(value: bytes) -> Look:
    """What a bytes value looks like."""
    with suppress(Error), open_image(value) as image:
        return Look(str(image.format), f"{image.width}x{image.height} {image.mode}")
    if (array := tensor_in(value)) is not None:
        return Look("tensor", f"{'string' if array.dtype == object else array.dtype} {array.shape}")
    with suppress(UnicodeDecodeError):
        is_whole = len(value) <= _TEXT_CHECKED
        text = codecs.getincrementaldecoder("utf-8")().decode(value[:_TEXT_CHECKED], is_whole)
        if are_text(Spans.of([text.encode()])):
            shown = text[:_TEXT_SHOWN] + "..." * (len(text) > _TEXT_SHOWN)
            return Look("text", json.dumps(shown, ensure_ascii=False))
    if image_format := other_format(value):  # before MP4, which starts as HEIF and AVIF do
        return Look(image_format)
    for name, signature in _SIGNATURES.items():
        if re.match(signature, value, re.S):
            return Look(name)
    return Look("binary", value[:_BINARY_SHOWN].hex() + "..." * (len(value) > _BINARY_SHOWN))


# Every value of a feature, for a schema


class Content:
    """Checks the values of one bytes feature, block by block, for text, images or tensors."""

    def __init__(self) -> None:
        self._has_values = False
        self._is_text = True
        self._images: _Images | None = _Images()
        self._tensors: _Tensors | None = _Tensors()

    def add(self, strings: Spans) -> None:
        if not len(strings):
            return
        self._has_values = True
        # Test the first string alone, so that a block of images is not scanned for text.
        self._is_text = self._is_text and are_text(strings[:1]) and are_text(strings)
        if self._images and (self._is_text or not self._images.add(strings)):
            self._images = None
        if self._tensors and (self._is_text or not self._tensors.add(strings)):
            self._tensors = None

    def field(self, shape: Shape, is_complete: bool) -> Leaf:
        """The field for lists of this shape. `is_complete` says that every record was seen."""
        if not self._has_values:
            return Bytes(shape)
        if self._is_text:
            return Text(shape)
        if self._images:
            return self._images.field(shape, is_complete)
        return self._tensors.field() if self._tensors and not shape else Bytes(shape)


class _Images:
    """What the headers say. No pixels are decoded."""

    def __init__(self) -> None:
        self._sizes: set[tuple[int, int]] = set()  # two are enough to show that they differ
        self._channels: dict[tuple[str, bool], int] = {}  # by (mode, has transparency)
        self._dtypes: set[str] = set()
        self._are_jpeg = True

    def add(self, strings: Spans) -> bool:
        """Whether one `Image` field can still decode every value so far."""
        try:
            for view in _without_repeated_png_headers(strings).views():
                self._add_one(view.tobytes())
        except Error:
            return False
        return len(self._dtypes) == 1

    def _add_one(self, value: bytes) -> None:
        with open_image(value) as image:
            dtype = "uint16" if image.mode.startswith("I") else "uint8"
            check_decodable(image, value, (None, None), np.dtype(dtype))
            self._dtypes.add(dtype)
            self._are_jpeg &= image.format in ("JPEG", "MPO")
            if len(self._sizes) < 2:
                self._sizes.add((image.height, image.width))
            if (colours := (image.mode, "transparency" in image.info)) not in self._channels:
                self._channels[colours] = encoded_shape(value)[2]

    def field(self, shape: Shape, is_complete: bool) -> Image:
        # Fixing the channels from a sample would silently convert later images that have others.
        counts = set(self._channels.values())
        size = min(self._sizes) if is_complete and len(self._sizes) == 1 else (None, None)
        channels = min(counts) if is_complete and len(counts) == 1 else None
        [dtype] = self._dtypes
        return Image((*shape, *size, channels), "jpeg" if self._are_jpeg else "png", dtype)


_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_FIRST_CHUNK_NAME_AT = _PNG_HEADER_BYTES + 4


def _without_repeated_png_headers(strings: Spans) -> Spans:
    """The strings, keeping only one of the PNGs whose header is the same as the first's.

    Opening a small image with Pillow takes far longer than reading its record.
    """
    if strings.sizes.min() < _FIRST_CHUNK_NAME_AT + 4:
        return strings
    headers = strings.of_size(_PNG_HEADER_BYTES)
    if not headers[0].tobytes().startswith(PNG_SIGNATURE):
        return strings
    names = windows(strings.data, "S4")[strings.starts + _FIRST_CHUNK_NAME_AT]
    is_repeat = (headers == headers[0]) & (names == b"IDAT")
    is_repeat[is_repeat.argmax()] = False
    return strings[~is_repeat]


class _Tensors:
    """The dtype and shape that the tensors share."""

    def __init__(self) -> None:
        self._dtype: np.dtype[Any] | None = None
        self._shape: Shape = ()
        self._is_text = True

    def add(self, strings: Spans) -> bool:
        """Whether every value so far is a tensor of one dtype and one number of dimensions."""
        for view in strings.views():
            if (array := tensor_in(view.tobytes())) is None:
                return False
            if self._dtype is None:
                self._dtype, self._shape = array.dtype, array.shape
            if (array.dtype, array.ndim) != (self._dtype, len(self._shape)):
                return False
            if array.shape != self._shape:
                pairs = zip(self._shape, array.shape, strict=True)
                self._shape = tuple(size if size == other else None for size, other in pairs)
            if array.dtype == object:
                self._is_text = self._is_text and are_text(Spans.of(list(array.flat)))
        return True

    def field(self) -> Leaf:
        assert self._dtype is not None
        if self._dtype.kind != "O":
            return Array(self._dtype, self._shape, "tensor")
        return (Text if self._is_text else Bytes)(self._shape, "tensor")
