"""Writing records' images as files, and as a folder laid out as `class/file.jpg`.

Every split gets a folder for every class, so that readers number the classes alike. A record with a
list of frames gives a file for each, such as `000007_00002.jpg` for the third frame of record 7.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tfrio import Array, Bytes, Dataset, Error, Image, SchemaError, Text
from tfrio._example.images import check_encodable, encode_image, open_image
from tfrio._hints import hinted
from tfrio._survey.pictures import (
    class_name,
    flat_values,
    image_feature,
    label_feature,
    other_formats_in,
    picture_of,
)
from tfrio._warnings import warn
from tfrio.convert._folders import DistinctNames, as_text, put, safe_name
from tfrio.convert._images_reading import (
    CLASS_LABEL,
    CLASS_TEXT,
    ENCODED,
    FILENAME,
    ImageFile,
    format_of,
    is_image_name,
)
from tfrio.convert._splits import Splits
from tfrio.convert._table import ConvertOptions
from tfrio.convert._views import has_records, with_schema
from tfrio.schema._fields import Schema, leaf_of, undecoded

_CLASS_KEYS = (CLASS_TEXT, CLASS_LABEL, "label", "class")
_NAME_KEYS = (FILENAME, "filename", "file_name")
# Features that only repeat what an image file says of itself.
_IN_THE_FILE = re.compile(r"((image|img)[/_])?(format|height|width|channels|shape)")
_RECORDS_SEARCHED = 36  # for an image: as many as `tfrio show` draws


def write(splits: Splits, folder: str, options: ConvertOptions) -> dict[str | None, int]:
    """Returns the number of records that were written in each split.

    Every split gets a folder for every class, since readers number the folders that they find.
    """
    first = next(filter(has_records, splits.values()), next(iter(splits.values())))
    image_key = ImageExport(first, options).key
    label_key = find_label(first, options, image_key)
    classes = _ClassFolders(first.class_names.get(label_key or "", []))
    roots = {name: os.path.join(folder, options.split_folders[name]) for name in splits}
    exports = {}
    for name, dataset in splits.items():
        export = exports[name] = _FrameExport(dataset, replace(options, image=image_key or None))
        for record in export.split_frames(label_key):
            place = classes.folder_of(record.example, label_key)
            os.makedirs(os.path.join(roots[name], place), exist_ok=True)
            put(roots[name], export.file_name(record, place), record.image.content)
    for root, place in product(roots.values(), classes.folders):
        os.makedirs(os.path.join(root, place), exist_ok=True)

    found = label_feature(dict.fromkeys(first.schema or {}), {})
    if label_key is None and found:
        warn(
            hinted(
                f"{found!r} is not used as the label", "{} makes a folder for each value", "label="
            )
        )
    kept = [label_key, CLASS_LABEL] if classes.has_usual_numbers() else [label_key]
    for export in exports.values():
        export.warn_of_losses("a folder of images", kept)
    return {name: export.count for name, export in exports.items()}


class _ClassFolders:
    """One folder for each distinct label.

    Args:
        class_names: The names that stand for a label's numbers.
    """

    def __init__(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self._distinct = DistinctNames()
        self._folders: dict[tuple[Any, ...], str] = {}
        self._numbers: set[tuple[Any, str]] = set()

    @property
    def folders(self) -> list[str]:
        return list(self._folders.values())

    def folder_of(self, example: dict[str, Any], key: str | None) -> str:
        """Several labels are joined by commas. An image with none goes in the top folder."""
        labels = tuple(flat_values(example.get(key or "")))
        if not labels:
            return ""
        if labels not in self._folders:
            words = (as_text(class_name(label, self._class_names) or label) for label in labels)
            name = safe_name(",".join(words))
            self._folders[labels] = self._distinct.claim(name, len(self._folders))
        folder = self._folders[labels]
        self._numbers.update((number, folder) for number in flat_values(example.get(CLASS_LABEL)))
        return folder

    def has_usual_numbers(self) -> bool:
        """Whether reading the folder back would give each class the number that it has now."""
        return self._numbers <= set(enumerate(sorted(self._folders.values())))


def find_image(dataset: Dataset, options: ConvertOptions) -> str | None:
    """The feature that the user chose as the image, or else the one that `tfrio show` draws."""
    schema = dataset.schema or {}
    if options.image is not None:
        return _chosen(options.image, schema, "image=")
    if ENCODED in schema:
        return ENCODED
    examples = with_schema(dataset, undecoded(schema)).take(_RECORDS_SEARCHED)
    declared = (name for name, field in schema.items() if isinstance(field, Image))
    return next(filter(None, map(image_feature, examples)), None) or next(declared, None)


def find_label(dataset: Dataset, options: ConvertOptions, image_key: str | None) -> str | None:
    """The feature that the user chose as the label, or else one that holds integers or words."""
    schema = dataset.schema or {}
    if options.label is not None:
        return _chosen(options.label, schema, "label=")
    first = next(iter(with_schema(dataset, undecoded(schema)).take(1)), {})

    def may_be_label(name: str) -> bool:
        leaf = leaf_of(schema[name])
        is_word = isinstance(leaf, Bytes | Text) or leaf.dtype.kind in "biu" or name in _CLASS_KEYS
        return is_word and name != image_key and picture_of(first, name) is None

    names = dict.fromkeys(filter(may_be_label, schema))
    usual = next((key for key in _CLASS_KEYS if key in names), None)
    return usual or label_feature(names, dataset.class_names)


def _chosen(name: str, schema: Schema, option: str) -> str:
    if name in schema:
        return name
    known = ", ".join(map(repr, get_close_matches(name, schema, 5) or list(schema)[:20]))
    cause = f"there is no such feature, only {known}"
    raise SchemaError(hinted(cause, "check {}", option), feature=name)


def _is_pixels(field: Any) -> bool:
    return isinstance(field, Array) and len(field.shape) in (2, 3) and field.dtype in ("u1", "u2")


class Exported(NamedTuple):
    """A record that has an image.

    Attributes:
        number: Its position in the dataset.
        frame: Which of its images this is, if it has several.
    """

    number: int
    example: dict[str, Any]
    image: ImageFile
    frame: int | None = None


class ImageExport:
    """One pass over the records that have an image, with an account of what it leaves out.

    Attributes:
        key: The feature that holds the images.
        count: The images so far.
        names: The file names given out. Exports that fill one folder share them.
    """

    def __init__(self, dataset: Dataset, options: ConvertOptions) -> None:
        self.schema = dataset.schema or {}
        self._examples = with_schema(dataset, undecoded(self.schema))
        small = (name for name, field in self.schema.items() if _is_pixels(field))
        self.key = find_image(dataset, options) or next(small, "")
        first = [] if self.key else list(self._examples.take(1))
        if first:
            advice = "name their feature with {}, and give the shape of bare pixels with {}"
            cause = "no feature holds images" + other_formats_in(first[0])
            raise SchemaError(hinted(cause, advice, "image=", "schema="))
        self._name_key = next((key for key in _NAME_KEYS if key in self.schema), "")
        self.names = DistinctNames()
        self.count = self._imageless = self._renamed = 0

    def __iter__(self) -> Iterator[Exported]:
        for number, example in enumerate(self._examples):
            try:
                image = self.image_of(number, example)
            except Error as error:
                error.record, error.feature = number, self.key
                raise
            if image is None:
                self._imageless += 1
                continue
            self.count += 1
            yield Exported(number, example, image)

    def image_of(self, number: int, example: dict[str, Any]) -> ImageFile | None:
        """Return a record's image, or None to pass the record over."""
        return image_file(example, self.key)

    def file_name(self, record: Exported, place: str = "", by_stem: bool = False) -> str:
        """A new, safe path in the folder `place`: the record's own name, or else its number.

        Args:
            by_stem: No two names may differ only in their suffixes.
        """
        own = next(map(as_text, flat_values(record.example.get(self._name_key))), None)
        name = f"{record.number:06d}" if own is None else safe_name(re.split(r"[/\\]", own)[-1])
        stem, suffix = os.path.splitext(name)
        if not is_image_name(suffix):
            stem, suffix = name, suffix_of(record.image.format)
        prefix = f"{place}/" if place else ""
        if record.frame is not None:
            stem, own = f"{stem}_{record.frame:05d}", None
        stem = self.names.claim(prefix + stem, record.number, "" if by_stem else suffix)
        self._renamed += own is not None and prefix + own not in (stem, stem + suffix)
        return stem + suffix

    def warn_of_losses(self, kind: str, kept: Collection[str | None]) -> None:
        """Tell what was left out. `kept` are the features that the caller found a place for."""
        if self._imageless:
            warn(f"passed over {self._imageless} records that have no {self.key!r}")
        if self._renamed:
            warn(f"renamed {self._renamed} images, to give each a plain file name of its own")
        others = self.schema.keys() - {self.key, self._name_key, *kept}
        rest = [name for name in others if not _IN_THE_FILE.fullmatch(name)]
        if rest:
            warn(f"{kind} has no place for {len(rest)} features: {', '.join(sorted(rest)[:10])}")


class _FrameExport(ImageExport):
    """An export that also takes records with a list of images, such as a video's frames."""

    def image_of(self, number: int, example: dict[str, Any]) -> ImageFile | None:
        frames = _list_frames(example, self.key)
        self._images = [image_file(example | {self.key: frame}, self.key) for frame in frames]
        return next(filter(None, self._images), None)

    def split_frames(self, label_key: str | None) -> Iterator[Exported]:
        """Yield each image. If there are as many labels as frames, each frame has its own."""
        for record in self:
            if len(self._images) == 1:
                yield record
                continue
            labels = flat_values(record.example.get(label_key or ""))
            for frame, image in enumerate(self._images):
                example = record.example
                if label_key and len(labels) == len(self._images):
                    example = example | {label_key: labels[frame]}
                if image is not None:
                    yield Exported(record.number, example, image, frame)


def _list_frames(example: dict[str, Any], key: str) -> list[Any]:
    """Return a feature's encoded images, the frames of its 4-D pixels, or else just its value."""
    value = example[key]
    if isinstance(value, np.ndarray) and value.ndim == 4:
        return list(value)
    values = flat_values(value)
    if values.dtype == object and len(values) > 1:
        first = next(filter(None, values), None)
        if isinstance(picture_of({key: first}, key), bytes):
            return list(values)
    return [value]


def suffix_of(format: str) -> str:
    return ".jpg" if format == "jpeg" else f".{format}"


def image_file(example: dict[str, Any], key: str) -> ImageFile | None:
    """A feature's image: as it is if it is encoded, or else as a PNG. None if it is empty."""
    values = flat_values(example[key])
    is_strings = values.dtype == object
    stored_bytes = sum(len(v) for v in values if v is not None) if is_strings else values.nbytes
    if not stored_bytes:
        return None
    picture = picture_of(example, key, True)
    if picture is None:
        cause = "it is not an encoded image, or pixels of a known shape"
        raise SchemaError(hinted(cause, "give the shape of bare pixels with {}", "schema="))
    if len(values) > 1 if isinstance(picture, bytes) else stored_bytes >= 2 * picture.nbytes:
        advice = "choose a feature with one image in each record with {}"
        raise SchemaError(hinted("it holds several images", advice, "image="))
    content = picture if isinstance(picture, bytes) else _png(picture)
    with open_image(content) as image:
        return ImageFile(content, format_of(image), *image.size)


def _png(pixels: Any) -> bytes:
    if pixels.dtype not in (np.uint8, np.uint16):
        if pixels.dtype.kind not in "biu" or not 0 <= pixels.min() <= pixels.max() <= 255:
            raise SchemaError(
                f"a PNG file cannot hold these {pixels.dtype} pixels exactly: convert to npz, or "
                "scale them to uint8 first"
            )
        pixels = pixels.astype(np.uint8)
    check_encodable(pixels.shape, pixels.dtype, "png")
    return encode_image(pixels, "png")
