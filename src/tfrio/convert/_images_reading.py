"""Reading image files, and folders laid out as `class/file.jpg`, into the usual `image/` keys."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfrio import Array, Bytes, Error, FormatError, LimitError, Text
from tfrio._columns import GivenBatch
from tfrio._example.images import check_decodable, encode_image, load_image, open_image
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._threads import default_threads, map_ahead
from tfrio._warnings import printable, warn
from tfrio.convert._class_folders import ClassFolders, valid_text
from tfrio.convert._files import Input
from tfrio.convert._formats import FORMATS
from tfrio.convert._splits import SPLIT_FEATURE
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


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """Give each image with its size and format, and its class if it is in a class folder."""
    passed_over: list[str] = []

    def pass_over(path: str) -> None:
        if _OTHER_IMAGE.search(path) and options.on_error == "raise":
            cause = f"this image is not {IMAGE_KINDS}"
            advice = "save it as one of those, or leave such files out with {}"
            flag = advice.format("--skip-damaged")
            raise FormatError(hinted(cause, advice, 'on_error="skip"', command=flag), path=path)
        passed_over.append(path)

    folders = ClassFolders(inputs, is_image_name, options, pass_over)
    if not folders.count:
        raise FormatError(f"it holds no images ({IMAGE_KINDS})", path=inputs[0].name)
    if passed_over:
        warn(f"passed over files not named as images: {len(passed_over)}, such as {passed_over[0]}")

    fields = dict(IMAGE_FIELDS)
    if folders.has_labels:
        fields[CLASS_LABEL] = Array("int64", optional=folders.has_loose_files)
        fields[CLASS_TEXT] = Text(optional=folders.has_loose_files)
    if len(folders.parts) > 1:
        fields[SPLIT_FEATURE] = Text()
    schema = {name: fields[name] for name in options.chosen(fields, inputs[0].name)}

    def examples() -> Iterator[dict[str, Any]]:
        lost_profiles = 0
        for entry, image in with_images(folders, lambda entry: entry.path, options.resize):
            lost_profiles += image.lost_profile
            example = image.features(entry.name) | {SPLIT_FEATURE: entry.split}
            if entry.label is not None:
                example[CLASS_LABEL] = folders.ids[entry.label]
                example[CLASS_TEXT] = valid_text(entry.label)
            yield example
        if lost_profiles:
            warn(f"resizing dropped the colour profiles of {lost_profiles} images")

    names = {CLASS_LABEL: folders.class_names} if CLASS_LABEL in schema else {}
    batches = image_batches(examples(), schema)
    return Table(schema, folders.count, batches, folders.parts, class_names=names)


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
) -> Iterator[tuple[GivenBatch, int]]:
    """Examples that each hold an encoded image, as the batches of a `Table`."""
    return batches_of(((example, len(example[ENCODED]) + 4096) for example in examples), schema)


def _image_file(path: str, size: tuple[int, int] | None) -> ImageFile:
    if not os.path.isfile(path) or os.path.getsize(path) >= MAX_RECORD_BYTES:
        raise LimitError(f"an image is a file of under {MAX_RECORD_BYTES} bytes", path=path)
    with open(path, "rb") as file:
        content = file.read()
    try:
        if size:
            return resize_image(content, size)
        with open_image(content) as image:
            format = format_of(image)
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


def resize_image(
    content: bytes, size: tuple[int, int], turns: bool = True, blends: bool = True
) -> ImageFile:
    """Return an encoded image at another size: a JPEG as a JPEG, and any other as a PNG.

    Args:
        turns: Apply the EXIF rotation first, since the new file has no such tag.
        blends: False takes the nearest pixel, as a mask needs.
    """
    with open_image(content) as image:
        format = "jpeg" if format_of(image) == "jpeg" else "png"
        has_profile = bool(image.info.get("icc_profile")) and not _has_palette(image)
        resized = _encode_at_size(image, content, size, format, turns, blends)
    return ImageFile(resized, format, *size, lost_profile=has_profile)


def _encode_at_size(
    image: Any, content: bytes, size: tuple[int, int], format: str, turns: bool, blends: bool
) -> bytes:
    from PIL import Image, ImageOps

    check_decodable(image, content, (None, None), np.dtype(np.uint16))
    keeps_palette = _has_palette(image)
    image.draft(None, (2 * max(size), 2 * max(size)))
    tags = image.getexif().tobytes()
    image = load_image(image, content)
    image.info["exif"] = tags  # loading a CMYK image drops them
    if turns:
        image = ImageOps.exif_transpose(image)
    method = Image.Resampling.BILINEAR if blends else Image.Resampling.NEAREST
    if keeps_palette:  # the indices may be a mask's class ids, which must not be blended
        file = io.BytesIO()
        image.resize(size, Image.Resampling.NEAREST).save(file, "PNG")
        return file.getvalue()
    if image.mode.startswith("I"):
        pixels = np.array(image.convert("F").resize(size, method))
        return encode_image(pixels.round().astype(np.uint16)[..., np.newaxis], format)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    smooth = image.convert(mode).resize(size, method)
    return encode_image(np.atleast_3d(smooth), format)
