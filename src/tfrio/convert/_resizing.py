"""Resizing the encoded images in records, and correcting the features that describe them.

Every feature of encoded images is resized, or only that of `image=`. Arrays of pixels are not. JPEG
is written again at quality 95, and the others as PNG. The EXIF rotation is applied, unless a record
has several image features or a feature with "box" in its name, whose parts must still line up.

`image/height`, `image/width`, `image/format` and `image/object/area` are corrected, or the like
under the image's own name. So are `height`, `width` and `shape`, if they held the image's size.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from google.protobuf.message import DecodeError

import tfrio
from tfrio import Array, Bytes, Dataset, Error, FormatError, Image, SchemaError
from tfrio._example.images import open_image
from tfrio._hints import hinted
from tfrio._threads import default_threads, map_ahead
from tfrio._warnings import warn
from tfrio.convert._images_reading import ENCODED, ImageFile, resize_image
from tfrio.convert._scratch import Scratch
from tfrio.convert._splits import Splits
from tfrio.convert._table import ConvertOptions, Misuse, in_chunks, is_under
from tfrio.proto import SequenceExample
from tfrio.schema._fields import Schema, leaf_of, named_sizes, replace_leaf, stored_key

_TASK_BYTES = 1 << 18  # small records go to a thread several at a time
_NOT_BLENDED = re.compile(r"mask|seg|label|annotation|depth", re.I)
_SHARED_PREFIXES = ("image/", "image_", "img_", "")
_AREA = "image/object/area"

Size = tuple[int, int]  # width and height
Lists = dict[str, list[Any]]  # for each key, its one `Feature` message, or one for each step


def resize_records(splits: Splits, size: Size, options: ConvertOptions, scratch: Scratch) -> Splits:
    """Return temporary copies in which the images have this size. Other features are untouched."""
    resizers = {name: _Resizer(dataset, size, options) for name, dataset in splits.items()}
    resized = {name: resizer.save(scratch.make_path()) for name, resizer in resizers.items()}
    tally = sum((resizer.tally for resizer in resizers.values()), Counter[str]())
    if tally["records"] and not tally["images"]:
        cause = "no feature holds" if options.image is None else f"{options.image!r} holds no"
        if options.image is None and options.columns is not None:
            cause = "none of the chosen columns holds"
        raise SchemaError(f"{cause} encoded images, such as JPEG or PNG files, to resize")
    if tally["profiles"]:
        warn(f"resizing dropped the colour profiles of {tally['profiles']} images")
    if tally["damaged"]:
        warn(f"passed over {tally['damaged']} records with an image that cannot be read")
    return resized


class _Resizer:
    """Resizes one dataset.

    Attributes:
        tally: The numbers of records, resized images, lost profiles and damaged records.
    """

    def __init__(self, dataset: Dataset, size: Size, options: ConvertOptions) -> None:
        self._dataset = dataset
        self._size = size
        self._options = options
        reader = dataset._reader
        self._schema = (reader.description.schema or {}) | (reader.decoding.fields or {})
        self._leaves = {stored_key(n, field): leaf_of(field) for n, field in self._schema.items()}
        self._wanted = reader.decoding.columns if options.image is None else [options.image]
        self._resized_keys: set[str] = set()
        self.tally: Counter[str] = Counter()

    def save(self, path: str) -> Dataset:
        """Return the resized records, which are stored at `path`."""
        reader = self._dataset._reader
        length = reader.known_length if self._options.on_error == "raise" else None
        tfrio.write(
            path, self._payloads(), manifest=False, length=length, progress=self._options.progress
        )
        decoding = replace(reader.decoding, fields=self._with_new_size(reader.decoding.fields))
        schema = self._with_new_size(reader.description.schema)
        description = replace(reader.description, schema=schema)
        plan = tfrio.open(path)._reader.plan
        return Dataset(
            replace(reader, plan=plan, decoding=decoding, description=description, missing=())
        )

    def _with_new_size(self, schema: Schema | None) -> Schema | None:
        if schema is None:
            return None
        changed = dict(schema)
        for name, field in schema.items():
            leaf = leaf_of(field)
            if isinstance(leaf, Image) and stored_key(name, field) in self._resized_keys:
                frames, channels = leaf.shape[:-3], leaf.shape[len(leaf.shape[:-3]) + 2 :]
                shape = (*frames, *reversed(self._size), *channels)
                changed[name] = replace_leaf(field, shape=shape, resize=None)
        return changed

    def _payloads(self) -> Iterator[bytes]:
        def resize_all(task: list[tuple[int, bytes]]) -> list[tuple[bytes | None, list[Any]]]:
            return [self._resize_record(number, payload) for number, payload in task]

        sized = ((row, len(row[1]) + 4096) for row in enumerate(self._dataset.records()))
        for done in map_ahead(resize_all, in_chunks(sized, _TASK_BYTES), default_threads()):
            for payload, lost_profiles in done:
                self.tally.update(records=1, images=len(lost_profiles), profiles=sum(lost_profiles))
                if payload is None:
                    self.tally["damaged"] += 1
                else:
                    yield payload

    def _resize_record(self, number: int, payload: bytes) -> tuple[bytes | None, list[bool]]:
        """Return the new payload, or None to skip it, and whether each image lost its profile."""
        try:
            message = SequenceExample.FromString(payload)  # an Example has no feature lists
            lists = {key: [feature] for key, feature in message.context.feature.items()}
            for key, steps in message.feature_lists.feature_list.items():
                lists.setdefault(key, []).extend(steps.feature)
            images = self._resize_features(lists)
        except DecodeError:
            raise FormatError("it is not an Example", record=number) from None
        except Misuse:
            raise
        except Error as error:
            if self._options.on_error != "raise":
                return None, []
            error.record = number
            raise
        if not images:
            return payload, []
        return message.SerializeToString(deterministic=True), [i.lost_profile for i in images]

    def _resize_features(self, lists: Lists) -> list[ImageFile]:
        sizes = {key: self._find_image_size(key, features) for key, features in lists.items()}
        old_sizes = {key: size for key, size in sizes.items() if size}
        # Boxes and masks go by the stored pixels, so turning the image would part it from them.
        turns = len(old_sizes) == 1 and not any("box" in key for key in lists)
        images = []
        for key, old_size in sorted(old_sizes.items()):
            if not self._is_wanted(key):
                continue
            is_mask = _NOT_BLENDED.search(key) or getattr(self._leaves.get(key), "indices", False)
            for values in (feature.bytes_list.value for feature in lists[key]):
                for place, content in enumerate(values):
                    if content:
                        images.append(self._resize_file(key, content, turns, not is_mask))
                        values[place] = images[-1].content
            self._resized_keys.add(key)
            self._correct_facts(lists, key, old_size, images[-1])
        return images

    def _resize_file(self, key: str, content: bytes, turns: bool, blends: bool) -> ImageFile:
        try:
            return resize_image(content, self._size, turns, blends)
        except Error as error:
            error.feature = key
            raise

    def _is_wanted(self, key: str) -> bool:
        if self._wanted is None:
            return True
        names = [key, *(n for n, field in self._schema.items() if stored_key(n, field) == key)]
        return any(is_under(name, wanted) for name in names for wanted in self._wanted)

    def _find_image_size(self, key: str, features: Sequence[Any]) -> Size | None:
        """Return the size of a feature's first image, or None if it holds no encoded images."""
        leaf = self._leaves.get(key)
        first = next((v for feature in features for v in feature.bytes_list.value if v), None)
        if first is None or not isinstance(leaf, Image | Bytes | None):
            return None
        try:
            with open_image(first) as image:
                return image.width, image.height
        except Error as error:
            if self._is_wanted(key) and (isinstance(leaf, Image) or key == ENCODED):
                error.feature = key
                raise
            return None

    def _correct_facts(self, lists: Lists, key: str, old_size: Size, image: ImageFile) -> None:
        """Correct the sizes, format and areas that stand beside an image.

        Those named after the image are its own. Others, such as `height`, are if they had its size.
        """
        parent = re.sub(r"[^/_]*$", "", key)
        own = [f"{key}/", f"{key}_", *([parent] if parent else [])]
        old = [old_size[1], old_size[0]]
        new = [image.height, image.width]
        for prefix in dict.fromkeys([*own, *_SHARED_PREFIXES]):
            names = [f"{prefix}height", f"{prefix}width"]
            sides = [_get_integers(lists, name) for name in names]
            if prefix in own or _hold_size(sides, old) or _hold_size(sides, old[::-1]):
                self._refuse_tied_arrays(names)
                for side, length in zip(sides, new, strict=True):
                    side[:] = [length] * len(side)
            shape = _get_integers(lists, f"{prefix}shape")
            for start in range(len(shape) - 1):
                if list(shape[start : start + 2]) == old:
                    shape[start : start + 2] = new
                    break
        for prefix in own if parent else [*own, *_SHARED_PREFIXES]:
            for feature in lists.get(f"{prefix}format", ()):
                formats = feature.bytes_list.value
                if image.format == "png" and {v.lower() for v in formats} & {
                    b"gif",
                    b"bmp",
                    b"webp",
                }:
                    formats[:] = [b"png"] * len(formats)
        if key == ENCODED:
            scale = image.width * image.height / (old_size[0] * old_size[1])
            for feature in lists.get(_AREA, ()):
                if feature.HasField("float_list"):
                    feature.float_list.value[:] = [a * scale for a in feature.float_list.value]

    def _refuse_tied_arrays(self, names: Sequence[str]) -> None:
        for key, leaf in self._leaves.items():
            if isinstance(leaf, Array) and set(named_sizes(leaf.shape)) & set(names):
                cause = "it takes its shape from the image's size, but an array cannot be resized"
                advice = "first save a copy without it, with {}"
                raise Misuse(hinted(f"{key!r}: {cause}", advice, "columns="))


def _hold_size(sides: Sequence[Sequence[int]], size: Sequence[int]) -> bool:
    """Return whether a height or a width is present, and each that is has this value."""
    pairs = zip(sides, size, strict=True)
    return any(sides) and all(list(side) in ([], [length]) for side, length in pairs)


def _get_integers(lists: Lists, key: str) -> Any:
    """Return a feature's integers, which can be changed in place, or [] if it has none."""
    features = lists.get(key, [])
    if len(features) == 1 and features[0].HasField("int64_list"):
        return features[0].int64_list.value
    return []
