"""Examples as a folder of images, `class/file.jpg`. No name from a record can leave it."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import suppress
from typing import Any

import numpy as np

from tfrio import Array, Bytes, Dataset, Error, Image, SchemaError
from tfrio._example.images import check_encodable, encode_image, open_image
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio.convert._images_reading import (
    CLASS_LABEL,
    CLASS_TEXT,
    CLUTTER,
    ENCODED,
    FILENAME,
    is_image_name,
)
from tfrio.convert._table import with_schema
from tfrio.schema._fields import Schema
from tfrio.schema._undecoded import undecoded

_CLASS_KEYS = (CLASS_TEXT, CLASS_LABEL, "label", "class")
_NAME_KEYS = (FILENAME, "filename", "file_name")
_KEYS_IN_THE_FILE = ("image/format", "image/height", "image/width", "image/channels", CLASS_LABEL)
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg"}
_UNSAFE = re.compile(r'[/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_MOST_NAME_BYTES = 200


def write(dataset: Dataset, folder: str) -> None:
    """The folder appears whole or not at all. It replaces only a folder of images."""
    folder = os.path.realpath(folder)
    _check_replaceable(folder)
    os.makedirs(parent := os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(".tmp", ".tfrio-", parent) as staging:
        os.mkdir(new := os.path.join(staging, "new"))
        _fill(dataset, new)
        with suppress(FileNotFoundError):
            os.rename(folder, os.path.join(staging, "old"))
        os.rename(new, folder)


def _check_replaceable(folder: str) -> None:
    if os.path.isfile(folder) or folder == os.getcwd():
        raise UsageError("images need a folder of their own", path=folder)
    for parent, _, names in os.walk(folder):
        for name in names:
            if not is_image_name(name) and name.lower() not in CLUTTER:
                raise UsageError(
                    f"only a folder of images is replaced; this has {os.path.join(parent, name)}",
                    path=folder,
                )


def _fill(dataset: Dataset, folder: str) -> None:
    schema = dataset.schema or {}
    stored = with_schema(dataset, undecoded(schema))
    first = next(iter(stored), None)
    if first is None:
        return
    image_key = _image_key(schema, first)
    class_key = next((key for key in _CLASS_KEYS if key in schema), "")
    name_key = next((key for key in _NAME_KEYS if key in schema), "")
    imageless = 0
    for number, example in enumerate(stored):
        if (image := _lone(example[image_key])) is None or not len(image):
            imageless += 1
            continue
        try:
            content, suffix = _file(image)
        except Error as error:
            error.record, error.feature = number, image_key
            raise
        label, name = _lone(example.get(class_key)), _lone(example.get(name_key))
        place = os.path.join(folder, "" if label is None else _safe(label))
        stem, extension = os.path.splitext(f"{number:06d}" if name is None else _safe(name, True))
        if not is_image_name(extension):
            stem, extension = stem + extension, suffix
        os.makedirs(place, exist_ok=True)
        while os.path.lexists(path := os.path.join(place, stem + extension)):
            stem += f"-{number}"
        with open(path, "xb") as file:
            file.write(content)
    if imageless:
        warn(f"passed over {imageless} records that have no {image_key!r}")
    if rest := sorted(schema.keys() - {image_key, class_key, name_key, *_KEYS_IN_THE_FILE}):
        warn(f"a folder of images has no place for {len(rest)} features: {', '.join(rest[:10])}")


def _image_key(schema: Schema, first: dict[str, Any]) -> str:
    """The feature that holds the images: a declared one, encoded bytes, or else bare pixels."""
    candidates = [ENCODED] if ENCODED in schema else []
    candidates += [name for name, field in schema.items() if isinstance(field, Image)]
    for sort in (Bytes, Array):
        for name in (name for name, field in schema.items() if isinstance(field, sort)):
            with suppress(Error):
                _file(_lone(first[name]))
                candidates.append(name)
    if not candidates:
        raise SchemaError(
            "no feature holds one encoded image, or uint8 pixels; bare pixels need their shape "
            "from schema="
        )
    return candidates[0]


def _lone(value: Any) -> Any:
    """A list of one value as that value, and an empty list as missing."""
    if getattr(value, "ndim", 0) == 1 and len(value) < 2:
        return value[0] if len(value) else None
    return value


def _file(image: Any) -> tuple[bytes, str]:
    """An image's file, and its suffix."""
    if isinstance(image, bytes):
        with open_image(image) as opened:
            format = str(opened.format)
        return image, _SUFFIXES.get(format, f".{format.lower()}")
    if getattr(image, "ndim", 0) not in (2, 3) or image.dtype not in (np.uint8, np.uint16):
        raise SchemaError("it is not one encoded image, or uint8 pixels")
    pixels = np.atleast_3d(image)
    check_encodable(pixels.shape, pixels.dtype, "png")
    return encode_image(pixels, "png"), ".png"


def _safe(value: Any, is_file: bool = False) -> str:
    """One name that any file system takes as a plain, visible file or folder."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = re.split(r"[/\\]", text)[-1] if is_file else text
    text = text.encode()[-_MOST_NAME_BYTES:].decode(errors="ignore")
    return _UNSAFE.sub("_", "".join(c if c.isprintable() else "_" for c in text)) or "_"
