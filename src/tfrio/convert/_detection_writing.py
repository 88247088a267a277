"""Writing the images of detection records, and handing their boxes to a format's writer."""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfrio import Dataset
from tfrio._hints import hinted
from tfrio._survey.pictures import Example, flat_values
from tfrio._warnings import warn
from tfrio.convert import _exif, _masks
from tfrio.convert._boxes import (
    AREA,
    CLIPPED,
    CROWD,
    DIFFICULT,
    EDGES,
    LABEL,
    MASK,
    SOURCE_ID,
    TEXT,
    TRUNCATED,
    VIEW,
    Box,
    clip_edges,
    measure_area,
)
from tfrio.convert._class_ids import Numbering, merge_classes, renumber
from tfrio.convert._files import Input
from tfrio.convert._folders import DistinctNames, as_text, put
from tfrio.convert._image_finder import ImageFinder
from tfrio.convert._images_reading import ENCODED, FILENAME, HEIGHT, WIDTH, ImageFile, with_images
from tfrio.convert._images_writing import Exported, ImageExport
from tfrio.convert._label_map import Classes, read_given_label_map
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions, Tally
from tfrio.errors import Error, LimitError, SchemaError
from tfrio.schema import Bytes

_BOX_KEYS = (*EDGES, TEXT, LABEL, CROWD, DIFFICULT, TRUNCATED, AREA, VIEW)


class Layout(NamedTuple):
    """What a format needs of an export.

    Attributes:
        name: The format, for messages.
        images: The subfolder for the images, or "" for none.
        kept: Which of the features beyond boxes and classes the format has a place for.
        is_upright: The format's boxes are in the image as EXIF turns it. The readers of other
            formats disagree about that, so their images have the tag cleared.
    """

    name: str
    images: str
    kept: Collection[str] = ()
    is_upright: bool = False


class Labelled(NamedTuple):
    """One image that has been written. Its boxes have class ids, and edges from 0 to 1."""

    file_name: str
    width: int
    height: int
    source_id: str
    boxes: list[Box]

    @property
    def stem(self) -> str:
        return self.file_name.rpartition(".")[0]

    def scale_to_pixels(self, box: Box) -> list[float]:
        """Return a box's edges in pixels."""
        sides = (self.width, self.height) * 2
        return [share * side for share, side in zip(box.edges, sides, strict=True)]


@dataclass
class WrittenSplit:
    """One split whose images are in `folder`, and whose boxes wait in a temporary file.

    Attributes:
        loses_source_ids: A writer that stores each record's `image/source_id` clears this.
    """

    folder: str
    boxes_file: str
    images: ImageExport
    loses_source_ids: bool = False


class Export:
    """Writes the images of all splits, and can then go over their boxes any number of times.

    Class ids are fixed once, after the last record of the last split.

    Attributes:
        splits: By name, which is None if the data is not split.
        classes: All classes that are known, also those that no box has.
        tally: The format's writer counts its own losses here, and `finish` warns of them.
    """

    def __init__(
        self,
        datasets: Mapping[str | None, Dataset],
        root: str,
        options: ConvertOptions,
        layout: Layout,
    ) -> None:
        self.tally = Tally()
        self._options, self._layout = options, layout
        self._writes_masks = options.masks and MASK in layout.kept
        self._seen: set[tuple[int | None, str]] = set()
        self._file_names: dict[str, DistinctNames] = {}  # by folder
        label_map = read_given_label_map(options)
        self._finder = None
        if options.images is not None:
            self._finder = ImageFinder(Input.at(options.images), options, self.tally)
        self.splits = {
            name: self._write_images(dataset, os.path.join(root, options.split_folders[name]))
            for name, dataset in datasets.items()
        }
        listed = [_list_classes(dataset) for dataset in datasets.values()]
        named = sorted((number, name) for number, name in self._seen if name and number is not None)
        self._names = dict(named)
        for classes in [label_map.classes] if label_map else listed:
            self._names |= classes
        pairs = {(number, self._name_class(number, name)) for number, name in self._seen}
        stored = [{number: name} for number, name in pairs if number is not None]
        own = {} if label_map else merge_classes([*listed, *stored])
        self._new_ids = renumber(own)
        if any(old != new for old, new in self._new_ids.items()):
            cause = f"the class ids run from {min(own)} to {max(own)}, and now start at 1"
            warn(hinted(cause, "{} fixes them", "label_map="))
        own = {self._new_ids[number]: name for number, name in own.items()}
        self._numbering = Numbering(own, {name for _, name in pairs}, label_map)
        self.classes = self._numbering.classes

    def read_images(self, split: WrittenSplit) -> Iterator[Labelled]:
        """Yield a split's images, with the final id and name of each box's class."""
        with open(split.boxes_file, "rb") as lines:
            for line in lines:
                image = Labelled(*json.loads(line))
                boxes = [self._number_box(Box._make(values)) for values in image.boxes]
                yield image._replace(boxes=boxes)

    def finish(self) -> dict[str | None, int]:
        """Warn of what was left out, and return the number of images in each split."""
        self.tally.warn()
        for split in self.splits.values():
            kept = list(_BOX_KEYS)  # `_make_box` has counted the losses among these
            if not split.loses_source_ids:
                kept.append(SOURCE_ID)
            if MASK in self._layout.kept and MASK in split.images.schema:
                kept.append(MASK)
                if not self._options.masks:
                    warn(hinted(f"{MASK} is not carried over", "pass {} to keep it", "masks=True"))
            split.images.warn_of_losses(self._layout.name, kept)
        return {name: split.images.count for name, split in self.splits.items()}

    def _name_class(self, number: int | None, name: str) -> str:
        if name or number is None:
            return name
        return self._names.get(number, str(number))

    def _number_box(self, box: Box) -> Box:
        box = box._replace(name=self._name_class(box.number, box.name))
        if box.number is not None:
            box = box._replace(number=self._new_ids.get(box.number, box.number))
        return box._replace(number=self._numbering.find_id(box))

    def _write_images(self, dataset: Dataset, folder: str) -> WrittenSplit:
        images = _BoxedImages(dataset, self._options, self._finder)
        images.names = self._file_names.setdefault(folder, images.names)
        if images.key and not images.schema.keys() >= set(EDGES):
            raise SchemaError(f"the records have no boxes, which are {', '.join(EDGES)}")
        os.makedirs(os.path.join(folder, self._layout.images), exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._options.scratch, delete=False) as lines:
            split = WrittenSplit(folder, lines.name, images)
            for record in images:
                path = images.file_name(record, self._layout.images, by_stem=True)
                image = self._write_image(record, folder, path)
                self._seen.update((box.number, box.name) for box in image.boxes)
                split.loses_source_ids |= _has_source_id(record.example, image.file_name)
                lines.write(json.dumps(image).encode() + b"\n")
        return split

    def _write_image(self, record: Exported, folder: str, path: str) -> Labelled:
        name, content = path.rpartition("/")[2], record.image.content
        size = record.image.width, record.image.height
        orientation = _exif.read_orientation(content)
        upright_size = _exif.turn_size(*size, orientation)
        # Other programs copy the size and the boxes from annotations of the upright image.
        is_turned = upright_size != size and _get_stated_size(record.example) == list(upright_size)
        drawn_as = orientation if is_turned else _exif.UPRIGHT
        try:
            objects = _group_by_box(record.example)
            if self._writes_masks:
                _add_masks(objects, record.example, size, drawn_as)
            boxes = [self._make_box(values, size, name) for values in objects]
        except Error as error:
            kind = LimitError if isinstance(error, LimitError) else SchemaError
            message = f"{name}: {error.args[0]}"
            raise kind(message, record=record.number, feature=error.feature) from None
        if is_turned:
            boxes = [b._replace(edges=_exif.turn_to_stored(b.edges, orientation)) for b in boxes]
        if self._layout.is_upright:
            boxes = [b._replace(edges=_exif.turn_upright(b.edges, orientation)) for b in boxes]
            size = upright_size
        elif orientation != _exif.UPRIGHT:
            content = _exif.clear_orientation(content)
            self.tally.add("cleared the EXIF rotation of {} images, so that the boxes fit", name)
        put(folder, path, content)
        return Labelled(name, *size, _get_text(record.example, SOURCE_ID), boxes)

    def _make_box(self, values: dict[str, Any], size: tuple[int, int], file_name: str) -> Box:
        edges, was_moved = clip_edges([values[key] for key in EDGES], (1, 1))
        if was_moved:
            self.tally.add(CLIPPED, file_name)
        number = values.get(LABEL)
        name = as_text(values.get(TEXT, ""))
        if not name and number is None:
            raise SchemaError(f"a box has no class in {TEXT} or {LABEL}")
        box_area = measure_area(edges, *size)
        area = values.get(AREA, box_area)
        if not math.isfinite(area):
            area = box_area
        view = as_text(values.get(VIEW, ""))
        has = {key: bool(values.get(key)) for key in (CROWD, DIFFICULT, TRUNCATED)}
        has[AREA] = not math.isclose(area, box_area, rel_tol=1e-3)
        has[VIEW] = view not in ("", "Unspecified")
        for key, is_set in has.items():
            if is_set and key not in self._layout.kept:
                message = f"{self._layout.name} has no place for the {key} of {{}} boxes"
                self.tally.add(message, file_name)
        flags = has[CROWD], has[DIFFICULT], has[TRUNCATED]
        return Box(edges, name, number, *flags, area, view, mask=values.get(MASK))


class _BoxedImages(ImageExport):
    """The records' images. One that holds only its file's name gets the file from `images=`."""

    def __init__(
        self, dataset: Dataset, options: ConvertOptions, finder: ImageFinder | None
    ) -> None:
        if finder is not None and options.image is None:
            schema = {ENCODED: Bytes(optional=True), **(dataset.schema or {})}
            reader = dataset._reader
            dataset = Dataset(reader.with_decoding(reader.decoding.with_schema(schema)))
        super().__init__(dataset, options)
        self._options, self._finder = options, finder
        self._names_of_files: dict[str, str] = {}

    def image_of(self, number: int, example: dict[str, Any]) -> ImageFile | None:
        """Return a record's image. A record with boxes and no image is left out only if asked."""
        name = _get_text(example, FILENAME)
        image = super().image_of(number, example) or self._load_file(name)
        has_boxes = len(flat_values(example.get(EDGES[0]))) > 0
        if image is None and has_boxes and self._options.on_error == "raise":
            cause = f"it has boxes, but its image {name!r:.200} is missing"
            advice = "{} gives the images' folder, and {} leaves it out"
            raise SchemaError(hinted(cause, advice, "images=", 'on_error="skip"'))
        return image

    def _load_file(self, name: str) -> ImageFile | None:
        if self._finder is None:
            return None
        root = self._finder.root
        path = self._finder.claim(name, self._finder.find_places(os.path.join(root, "_")), root)
        if path is None:
            return None
        other = self._names_of_files.setdefault(path, name)
        if other != name:
            raise SchemaError(f"both {other!r:.200} and {name!r:.200} lead to {path}")
        check_links(path, self._options)
        [(_, image)] = with_images([path], str)
        return image


def _list_classes(dataset: Dataset) -> Classes:
    """An id that no class has is named "", or "(7)" in a TFDS folder, where a name is required."""
    names = enumerate(dataset.class_names.get(LABEL, []))
    return {number: name for number, name in names if name not in ("", f"({number})")}


def _get_text(example: Example, key: str) -> str:
    return next(map(as_text, flat_values(example.get(key))), "")


def _get_stated_size(example: Example) -> list[int]:
    return [side for key in (WIDTH, HEIGHT) for side in flat_values(example.get(key)).tolist()]


def _has_source_id(example: Example, file_name: str) -> bool:
    """Return False for an id that only repeats the file's name, as 42 does for 000042.jpg."""
    name = _get_text(example, FILENAME) or file_name
    repeats = ("", name.lstrip("0"), name.rpartition(".")[0].lstrip("0"))
    return _get_text(example, SOURCE_ID).lstrip("0") not in repeats


def _add_masks(
    objects: list[dict[str, Any]], example: Example, size: tuple[int, int], orientation: int
) -> None:
    """Give each of a record's objects its mask as RLE, and the mask's area if it has no other."""
    masks = flat_values(example.get(MASK))
    if len(masks) != len(objects):
        cause = f"it has {len(masks)} values for {len(objects)} boxes, which each need a PNG mask"
        raise SchemaError(cause, feature=MASK)
    _masks.check_size(len(masks), *size)
    for values, content in zip(objects, masks, strict=True):
        try:
            pixels = _masks.decode_png(content, *_exif.turn_size(*size, orientation))
        except Error as error:
            error.feature = MASK
            raise
        values[MASK] = _masks.encode_rle(_exif.turn_pixels_to_stored(pixels, orientation))
        values.setdefault(AREA, float(pixels.sum()))


def _group_by_box(example: Example) -> list[dict[str, Any]]:
    """Return a record's lists of values as one dict for each box. An empty list is absent."""
    count = len(flat_values(example[EDGES[0]]))
    lists = {}
    for key in _BOX_KEYS:
        values = flat_values(example.get(key))
        if not len(values) and (key not in EDGES or not count):
            continue
        if len(values) != count:
            raise SchemaError(f"it has {len(values)} values for {count} boxes", feature=key)
        if values.dtype.kind not in {TEXT: "O", VIEW: "O", LABEL: "iu"}.get(key, "biuf"):
            raise SchemaError(f"its values cannot be of the type {values.dtype}", feature=key)
        lists[key] = values.tolist()
    return [{key: values[at] for key, values in lists.items()} for at in range(count)]
