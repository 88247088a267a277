"""Folders of images, `class/file.jpg`, as Examples with the usual `image/...` keys."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrio import Array, Bytes, Error, FormatError, LimitError, Text
from tfrio._columns import Batch
from tfrio._example.images import check_decodable, encode_image, open_image
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._storage.names import natural_key
from tfrio._threads import default_threads, map_ahead
from tfrio._warnings import printable, warn
from tfrio.convert._files import Input
from tfrio.convert._table import CHUNK_BYTES, Options, Table, in_chunks
from tfrio.schema._fields import Schema

ENCODED, FILENAME = "image/encoded", "image/filename"
CLASS_LABEL, CLASS_TEXT = "image/class/label", "image/class/text"

_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp")
CLUTTER = (".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_TASK_BYTES = 1 << 18  # small files go to a thread several at a time

Entry = tuple[str, str | None, str]  # an image's path, its class, and its name within that


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_clutter(name: str) -> bool:
    """Whether an operating system left it there."""
    return name.startswith(".") or name.lower() in CLUTTER


def files_under(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files in and under a folder, in natural order. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) in above:
        return
    for name in sorted(os.listdir(folder), key=natural_key):
        if not is_clutter(name):
            path = os.path.join(folder, name)
            yield from files_under(path, (*above, real)) if os.path.isdir(path) else [path]


def read(inputs: list[Input], options: Options) -> Table:
    """Labels number the class folders from 0 in `sorted` order, as Keras and torchvision do."""
    count, loose, passed_over, example = 0, 0, 0, ""
    classes, has_own_images = set(), False
    for path, label, name in _entries(inputs):
        if not is_image_name(path):
            passed_over, example = passed_over + 1, example or path
            continue
        count, loose = count + 1, loose + (label is None)
        has_own_images |= label is not None and "/" not in name
    for source in inputs:  # a class with no images still takes a number, so that splits agree
        names = os.listdir(source.path) if os.path.isdir(source.path) else []
        classes |= {n for n in names if not is_clutter(n) and os.path.isdir(f"{source.path}/{n}")}
    if not count:
        raise FormatError(f"it holds no images ({', '.join(_SUFFIXES)})", path=inputs[0].name)
    if passed_over:
        warn(f"passed over files not named as images: {passed_over}, such as {example}")
    if loose < count and not has_own_images:
        warn(
            f"the classes are {', '.join(sorted(classes)[:5])}, whose images all lie deeper; "
            "if those are splits, convert each one's folder"
        )

    fields: Schema = {ENCODED: Bytes(), "image/format": Text(), FILENAME: Text()}
    fields |= {"image/height": Array("int64"), "image/width": Array("int64")}
    if loose < count:
        fields[CLASS_LABEL] = Array("int64", optional=loose > 0)
        fields[CLASS_TEXT] = Text(optional=loose > 0)
    schema = {name: fields[name] for name in options.chosen(fields, inputs[0].name)}
    numbers = {label: number for number, label in enumerate(sorted(classes))}

    def examples(entries: list[Entry]) -> list[dict[str, Any]]:
        return [
            _image_features(path, options.resize)
            | {FILENAME: _as_text(name)}
            | ({CLASS_LABEL: numbers[label], CLASS_TEXT: _as_text(label)} if label else {})
            for path, label, name in entries
        ]

    def batches() -> Iterator[tuple[Batch, int]]:
        sized = ((e, os.path.getsize(e[0]) + 4096) for e in _entries(inputs) if is_image_name(e[0]))
        done = map_ahead(examples, in_chunks(sized, _TASK_BYTES), default_threads())
        rows = ((row, len(row[ENCODED]) + 1024) for rows in done for row in rows)
        for chunk in in_chunks(rows, CHUNK_BYTES):
            yield {name: [row.get(name) for row in chunk] for name in schema}, len(chunk)

    return Table(schema, count, batches())


def _entries(inputs: list[Input]) -> Iterator[Entry]:
    for source in inputs:
        if not os.path.isdir(source.path):
            yield source.path, None, os.path.basename(source.name)
            continue
        for path in files_under(source.path):
            top, *rest = os.path.relpath(path, source.path).split(os.sep)
            yield (path, top, "/".join(rest)) if rest else (path, None, top)


def _as_text(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _image_features(path: str, size: tuple[int, int] | None) -> dict[str, Any]:
    if not os.path.isfile(path) or os.path.getsize(path) >= MAX_RECORD_BYTES:
        raise LimitError(f"an image is a file of under {MAX_RECORD_BYTES} bytes", path=path)
    with open(path, "rb") as file:
        content = file.read()
    try:
        with open_image(content) as image:
            format = "jpeg" if image.format == "MPO" else str(image.format).lower()
            width, height = size or image.size
            if size:
                format = "jpeg" if format == "jpeg" else "png"
                content = encode_image(_resized(image, content, size), format)
            else:
                image.draft(None, (1, 1))  # the cheapest decoding that still meets any damage
                image.load()
    except Error as error:
        kind = LimitError if isinstance(error, LimitError) else FormatError
        cause = printable(str(error).partition(";")[0].partition(": use")[0])
        raise kind(f"cannot read the image: {cause}", path=path) from None
    return {ENCODED: content, "image/format": format, "image/height": height, "image/width": width}


def _resized(image: Any, content: bytes, size: tuple[int, int]) -> Any:
    """The pixels, turned upright first, since the new file has no orientation tag."""
    from PIL import Image, ImageOps

    check_decodable(image, content, (None, None), np.dtype(np.uint16))
    image.draft(None, (2 * max(size), 2 * max(size)))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        pixels = np.array(image.convert("F").resize(size, Image.Resampling.BILINEAR))
        return pixels.round().astype(np.uint16)[..., np.newaxis]
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(image.convert(mode).resize(size, Image.Resampling.BILINEAR))
