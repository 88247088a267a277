"""Reading image files, and folders laid out as `class/file.jpg`, into the usual `image/` keys."""

from __future__ import annotations

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfrio import Array, Bytes, Error, FormatError, LimitError, Text
from tfrio._columns import Batch
from tfrio._example.images import check_decodable, encode_image, load_image, open_image
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._storage.names import is_hidden
from tfrio._threads import default_threads, map_ahead
from tfrio._warnings import printable, warn
from tfrio.convert._files import Input, files_under
from tfrio.convert._formats import FORMATS
from tfrio.convert._links import check_links
from tfrio.convert._splits import SPLIT_FEATURE, split_in_name
from tfrio.convert._table import ConvertOptions, Table, batches_of, in_chunks
from tfrio.schema._fields import Schema

T = TypeVar("T")

ENCODED, FORMAT, FILENAME = "image/encoded", "image/format", "image/filename"
HEIGHT, WIDTH = "image/height", "image/width"
CLASS_LABEL, CLASS_TEXT = "image/class/label", "image/class/text"

IMAGE_FIELDS: Schema = {
    ENCODED: Bytes(),
    FORMAT: Text(),
    FILENAME: Text(),
    HEIGHT: Array("int64"),
    WIDTH: Array("int64"),
}
IMAGE_KINDS = "JPEG, PNG, GIF, BMP or WebP"

_OTHER_IMAGE = re.compile(r"(?i)\.(tiff?|hei[cf]|avif|jp2|jxl|p[bgpn]m|tga|dcm)$")
_TASK_BYTES = 1 << 18  # small files go to a thread several at a time

is_image_name = FORMATS["images"].matches


class ImageFile(NamedTuple):
    """An encoded image.

    Attributes:
        lost_profile: It had a colour profile before it was resized.
    """

    content: bytes
    format: str
    width: int
    height: int
    lost_profile: bool = False

    def features(self, name: str) -> dict[str, Any]:
        sizes = {HEIGHT: self.height, WIDTH: self.width}
        return {ENCODED: self.content, FORMAT: self.format, FILENAME: valid_text(name), **sizes}


class _Entry(NamedTuple):
    """One file of a folder. `name` is its path within the folder of its class, if it has one."""

    path: str
    label: str | None
    name: str
    split: str | None


class _Root(NamedTuple):
    """A folder of class folders, which may be one split of a source; or a single image."""

    path: str
    name: str
    split: str | None = None


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """Labels number the class folders from 0 in `sorted` order, as Keras and torchvision do."""
    roots = _find_roots(inputs)
    sizes: Counter[str | None] = Counter()
    loose = shallow = 0
    passed_over: list[str] = []
    for entry in _list_entries(roots):
        if is_image_name(entry.path):
            check_links(entry.path, options)
            sizes[entry.split] += 1
            if entry.label is None:
                loose += 1
            elif "/" not in entry.name:
                shallow += 1
        elif _OTHER_IMAGE.search(entry.path) and options.on_error == "raise":
            cause = f"this image is not {IMAGE_KINDS}"
            advice = "save it as one of those, or leave such files out with {}"
            flag = advice.format("--skip-damaged")
            message = hinted(cause, advice, 'on_error="skip"', command=flag)
            raise FormatError(message, path=entry.path)
        else:
            passed_over.append(entry.path)
    count = sizes.total()
    if not count:
        raise FormatError(f"it holds no images ({IMAGE_KINDS})", path=inputs[0].name)
    if passed_over:
        warn(f"passed over files not named as images: {len(passed_over)}, such as {passed_over[0]}")

    parts = {name: size for name, size in sizes.items() if name is not None}
    fields = dict(IMAGE_FIELDS)
    if loose < count:
        fields[CLASS_LABEL] = Array("int64", optional=loose > 0)
        fields[CLASS_TEXT] = Text(optional=loose > 0)
    if len(parts) > 1:
        fields[SPLIT_FEATURE] = Text()
    schema = {name: fields[name] for name in options.chosen(fields, inputs[0].name)}
    # A folder with no images still takes a number, so that train and test agree.
    classes = sorted({name for root in roots for name in _list_folders(root.path)})
    if loose < count and not shallow:
        _check_deep_classes(classes, inputs[0].name)
    numbers = {label: number for number, label in enumerate(classes)}

    def examples() -> Iterator[dict[str, Any]]:
        entries = (entry for entry in _list_entries(roots) if is_image_name(entry.path))
        lost_profiles = 0
        for entry, image in with_images(entries, lambda entry: entry.path, options.resize):
            lost_profiles += image.lost_profile
            example = image.features(entry.name) | {SPLIT_FEATURE: entry.split}
            if entry.label is not None:
                example |= {CLASS_LABEL: numbers[entry.label], CLASS_TEXT: valid_text(entry.label)}
            yield example
        if lost_profiles:
            warn(f"resizing dropped the colour profiles of {lost_profiles} images")

    names = {CLASS_LABEL: list(map(valid_text, classes))} if CLASS_LABEL in schema else {}
    return Table(schema, count, image_batches(examples(), schema), parts, class_names=names)


def _check_deep_classes(classes: list[str], path: str) -> None:
    """Tell of class folders that hold only other folders, which may be the real classes."""
    cause = f"the classes are {', '.join(classes[:5])}, whose images all lie deeper"
    if len(set(filter(None, map(split_in_name, classes)))) > 1:
        raise FormatError(f"{cause}; give the folders of the splits as the sources", path=path)
    warn(f"{cause}; if the classes are below those, convert each one's folder")


def _find_roots(inputs: list[Input]) -> list[_Root]:
    """Return the inputs, or the folders in the only one. They are splits if all are named so."""
    roots = [_Root(source.path, source.name) for source in inputs]
    if len(roots) > 1:
        return _name_splits(roots) or roots
    top = roots[0].path
    paths = [os.path.join(top, name) for name in _list_folders(top)]
    splits = _name_splits([_Root(path, path) for path in paths])
    if not splits or (len(splits) == 1 and not _list_folders(splits[0].path)):
        return roots  # one folder with no classes in it is the class "train"
    for name in filter(is_image_name, sorted(os.listdir(top))):
        if not is_hidden(name):
            cause = f"it has a folder for each split, and {name} is in none"
            raise FormatError(f"{cause}; move that, or give the folders as sources", path=top)
    return splits


def _name_splits(roots: list[_Root]) -> list[_Root]:
    """Return the folders with their splits, if each names a different one. Otherwise []."""
    names = [split_in_name(os.path.basename(os.path.abspath(root.path))) for root in roots]
    are_folders = all(os.path.isdir(root.path) for root in roots)
    if not are_folders or None in names or len(set(names)) < len(names):
        return []
    return [root._replace(split=name) for root, name in zip(roots, names, strict=True)]


def _list_folders(path: str) -> list[str]:
    if not os.path.isdir(path):
        return []
    entries = list(os.scandir(path))
    return sorted(entry.name for entry in entries if entry.is_dir() and not is_hidden(entry.name))


def _list_entries(roots: list[_Root]) -> Iterator[_Entry]:
    for root in roots:
        if not os.path.isdir(root.path):
            yield _Entry(root.path, None, os.path.basename(root.name), None)
            continue
        for path in files_under(root.path):
            top, *rest = os.path.relpath(path, root.path).split(os.sep)
            if rest:
                yield _Entry(path, top, "/".join(rest), root.split)
            else:
                yield _Entry(path, None, top, root.split)


def valid_text(name: str) -> str:
    """A file's name, with escapes for any bytes of it that are not valid Unicode."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()


def with_images(
    items: Iterable[T], path_of: Callable[[T], str], size: tuple[int, int] | None = None
) -> Iterator[tuple[T, ImageFile]]:
    """Each item with its image, which is read and checked on threads, and resized to `size`."""

    def load(task: list[T]) -> list[tuple[T, ImageFile]]:
        return [(item, _image_file(path_of(item), size)) for item in task]

    sized = ((item, os.path.getsize(path_of(item)) + 4096) for item in items)
    for done in map_ahead(load, in_chunks(sized, _TASK_BYTES), default_threads()):
        yield from done


def image_batches(
    examples: Iterable[dict[str, Any]], schema: Schema
) -> Iterator[tuple[Batch, int]]:
    """Examples that each hold an encoded image, as the batches of a `Table`."""
    return batches_of(((example, len(example[ENCODED]) + 4096) for example in examples), schema)


def _image_file(path: str, size: tuple[int, int] | None) -> ImageFile:
    if not os.path.isfile(path) or os.path.getsize(path) >= MAX_RECORD_BYTES:
        raise LimitError(f"an image is a file of under {MAX_RECORD_BYTES} bytes", path=path)
    with open(path, "rb") as file:
        content = file.read()
    try:
        with open_image(content) as image:
            format = format_of(image)
            if size:
                format = "jpeg" if format == "jpeg" else "png"
                has_profile = bool(image.info.get("icc_profile")) and not _has_palette(image)
                resized = _resized(image, content, size, format)
                return ImageFile(resized, format, *size, lost_profile=has_profile)
            width, height = image.size
            image.draft(None, (1, 1))  # decode at the smallest scale, which still finds damage
            load_image(image, content)
            return ImageFile(content, format, width, height)
    except Error as error:
        kind = LimitError if isinstance(error, LimitError) else FormatError
        cause = printable(str(error).partition(";")[0].partition(": use")[0])
        raise kind(f"cannot read the image: {cause}", path=path) from None


def format_of(image: Any) -> str:
    """A Pillow image's format, as `image/format` has it. Many cameras' JPEGs are MPO to Pillow."""
    return "jpeg" if image.format == "MPO" else str(image.format).lower()


def _has_palette(image: Any) -> bool:
    return bool(image.format == "PNG" and image.mode == "P")


def _resized(image: Any, content: bytes, size: tuple[int, int], format: str) -> bytes:
    """The new file. It has no orientation tag, so the pixels are turned upright first."""
    from PIL import Image, ImageOps

    check_decodable(image, content, (None, None), np.dtype(np.uint16))
    keeps_palette = _has_palette(image)
    image.draft(None, (2 * max(size), 2 * max(size)))
    tags = image.getexif().tobytes()
    image = load_image(image, content)
    image.info["exif"] = tags  # loading a CMYK image drops them
    image = ImageOps.exif_transpose(image)
    if keeps_palette:  # the indices may be a mask's class ids, which must not be blended
        file = io.BytesIO()
        image.resize(size, Image.Resampling.NEAREST).save(file, "PNG")
        return file.getvalue()
    if image.mode.startswith("I"):
        pixels = np.array(image.convert("F").resize(size, Image.Resampling.BILINEAR))
        return encode_image(pixels.round().astype(np.uint16)[..., np.newaxis], format)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    smooth = image.convert(mode).resize(size, Image.Resampling.BILINEAR)
    return encode_image(np.atleast_3d(smooth), format)
