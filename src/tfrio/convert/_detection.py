"""What COCO, Pascal VOC and YOLO share: boxes, classes, and the Object Detection API's keys.

A format's reader lists `Annotated` images, and `table_of` turns those into records. Its writer
gets `Labelled` images from an `Export`, which has already written the image files.

Each feature under `image/object/` is a list with one value for each box. A box's edges are
fractions of the image's width and height, and its area is in square pixels.
"""

from __future__ import annotations

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from tfrio import Array, Dataset, Error, FormatError, LimitError, SchemaError, Text
from tfrio._hints import hinted
from tfrio._limits import MAX_JSON_BYTES
from tfrio._reading import flat_values
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio.convert import _label_map
from tfrio.convert._files import Input
from tfrio.convert._folders import as_text, put
from tfrio.convert._image_finder import UNLISTED
from tfrio.convert._images_reading import (
    FILENAME,
    IMAGE_FIELDS,
    ImageFile,
    image_batches,
    valid_text,
    with_images,
)
from tfrio.convert._images_writing import Exported, ImageExport
from tfrio.convert._label_map import MOST_LISTED, Classes, LabelMap, label_map_text
from tfrio.convert._table import Options, Table, Tally
from tfrio.schema._fields import Schema

EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
TEXT, LABEL = "image/object/class/text", "image/object/class/label"
CROWD, DIFFICULT = "image/object/is_crowd", "image/object/difficult"
TRUNCATED, AREA, VIEW = "image/object/truncated", "image/object/area", "image/object/view"
SOURCE_ID = "image/source_id"

_BOX_KEYS = (*EDGES, TEXT, LABEL, CROWD, DIFFICULT, TRUNCATED, AREA, VIEW)
_FIELDS: Schema = {
    **IMAGE_FIELDS,
    SOURCE_ID: Text(),
    **dict.fromkeys([*EDGES, AREA], Array("float32", (None,))),
    TEXT: Text((None,)),
    **dict.fromkeys([LABEL, CROWD, DIFFICULT, TRUNCATED], Array("int64", (None,))),
}
_CLIPPED = "clipped {} boxes that reach outside their images"
_ROUNDING = 1e-6  # YOLO's six decimals can put an edge this far outside


class Box(NamedTuple):
    """One object.

    Attributes:
        edges: Left, top, right and bottom.
        name: Its class.
        number: The id that the source gives its class, if any. Ids start at 1.
        area: In square pixels. With None, the area of the box is used.
        view: Pascal VOC's `pose`.
        dropped: What the source holds for it that records do not, such as "polygons".
    """

    edges: Sequence[float]
    name: str
    number: int | None = None
    is_crowd: bool = False
    is_difficult: bool = False
    is_truncated: bool = False
    area: float | None = None
    view: str = ""
    dropped: Sequence[str] = ()


class Annotated(NamedTuple):
    """One image of a source.

    Attributes:
        name: Its name in the records.
        origin: The annotation file, for messages.
        boxes: Returns its boxes. It is called in each of two passes, which saves keeping them all.
        stated_size: The width and height that the annotation gives, with 0 for none.
    """

    path: str
    name: str
    origin: str
    boxes: Callable[[], list[Box]]
    split: str | None
    source_id: str
    stated_size: tuple[float, float] = (0, 0)


def finite_number(value: Any, what: str, origin: str) -> float:
    """A number from an annotation file, which may hold it as text."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise FormatError(f"{what} is {value!r:.40}, which is not a number", path=origin)


def flag(value: Any, what: str, origin: str) -> bool:
    """A flag from an annotation file. One that is absent or empty is not set."""
    if (word := str(value).lower()) in ("", "none", "unspecified", "false", "no", "true", "yes"):
        return word in ("true", "yes")
    return finite_number(value, what, origin) != 0


def bytes_of(file: Input | str, most: int = MAX_JSON_BYTES) -> bytes:
    """An annotation file's content, unless it has over `most` bytes."""
    file = Input.at(file) if isinstance(file, str) else file
    if not os.path.isfile(file.path) or os.path.getsize(file.path) > most:
        raise LimitError(f"this has to be a file of at most {most} bytes", path=file.name)
    with open(file.path, "rb") as opened:
        content = opened.read()
    if content.startswith(b"\x1f\x8b"):
        raise FormatError("it is gzipped, so decompress it first", path=file.name)
    return content


def text_of(file: Input | str, encoding: str | None, most: int = MAX_JSON_BYTES) -> str:
    """An annotation file's text, without a byte-order mark."""
    try:
        return bytes_of(file, most).decode(encoding or "UTF-8").removeprefix("\ufeff")
    except UnicodeError:
        advice = "name its encoding with {}, as in cp1252 or utf-16"
        message = hinted(f"the text is not {encoding or 'UTF-8'}", advice, "encoding=")
        raise FormatError(message, path=file if isinstance(file, str) else file.name) from None
    except LookupError:
        raise UsageError(f"{encoding!r} is not the name of a text encoding") from None


def merged(lists: Sequence[Classes]) -> Classes:
    """The classes of several files. If these disagree about an id, all get new ids."""
    pairs = {pair for classes in lists for pair in classes.items()}
    classes = dict(sorted(pairs))
    is_one_list = any(len(each) == len(pairs) for each in lists)
    if is_one_list or len(classes) == len(set(classes.values())) == len(pairs):
        return classes
    warn("the source numbers its classes in several ways, so they are numbered again by name")
    return dict(enumerate(sorted({name for _, name in pairs}), 1))


def renumbering(ids: Collection[int]) -> dict[int, int]:
    """The id in a label map for each of a source's: the same if it can be, or else one more."""
    for shift in (0, 1):
        if all(1 <= number + shift <= _label_map.MAX_ID for number in ids):
            return {number: number + shift for number in ids}
    return {number: place for place, number in enumerate(sorted(ids), 1)}


class _Numbering:
    """The id of each class: from a label map, or else the source's, or else the next free one.

    Args:
        own: The source's list of classes.
        names: The classes that boxes have.
    """

    def __init__(self, own: Classes, names: Collection[str], label_map: LabelMap | None) -> None:
        if label_map is None:
            new = sorted(set(names) - set(own.values()))
            self.classes = own | dict(enumerate(new, max(own, default=0) + 1))
            self._ids = {name: number for number, name in reversed(self.classes.items())}
            return
        if lacking := sorted(set(names) - label_map.ids.keys()):
            listed = ", ".join(f"{name!r:.60}" for name in lacking[:10])
            raise SchemaError(f"the label map lacks the classes {listed}", path=label_map.path)
        self.classes, self._ids = label_map.classes, label_map.ids

    def id_of(self, box: Box) -> int:
        """The box's own id if that class has the box's name, since names need not be unique."""
        if box.number is not None and self.classes.get(box.number) == box.name:
            return box.number
        return self._ids[box.name]


def given_label_map(options: Options) -> LabelMap | None:
    return None if options.label_map is None else LabelMap.read(options.label_map)


def _clipped(edges: Sequence[float], size: tuple[int, int]) -> tuple[list[float], bool]:
    """Edges as fractions of `size`, within 0 to 1, and whether any had to be moved."""
    left, top, right, bottom = shares = [e / side for e, side in zip(edges, size * 2, strict=True)]
    if not (left <= right and top <= bottom):
        raise FormatError(f"a box is inverted: {_shown(edges)}")
    if (left >= 1 < right) or (top >= 1 < bottom) or (right <= 0 > left) or (bottom <= 0 > top):
        extent = "0 to 1" if size == (1, 1) else f"{size[0]}x{size[1]}"
        raise FormatError(
            f"a box lies wholly outside its image, which spans {extent}: {_shown(edges)}"
        )
    is_outside = min(shares) < -_ROUNDING or max(shares) > 1 + _ROUNDING
    return [min(max(share, 0.0), 1.0) for share in shares], is_outside


def _shown(edges: Sequence[float]) -> str:
    return "left {:g}, top {:g}, right {:g}, bottom {:g}".format(*edges)


# Reading


def table_of(
    images: list[Annotated],
    classes: Classes,
    origin: str,
    options: Options,
    in_pixels: bool = True,
    has_views: bool = False,
) -> Table:
    """The records for a source's images, split by split.

    Args:
        classes: The source's own list of classes, if it has one.
        in_pixels: False if the boxes' edges are fractions of the image's size already.
    """
    tally = Tally()
    numbers: dict[str, int | None] = {}
    for annotated in images:
        for box in annotated.boxes():
            numbers[box.name] = box.number
            for what in box.dropped:
                tally.add(f"the {what} of {{}} objects are not carried over", annotated.origin)
    if images and not numbers:
        warn(f"none of the images of {origin} has a box")
    label_map = given_label_map(options)
    classes = classes or {number: name for name, number in numbers.items() if number}
    numbering = _Numbering(classes, numbers, label_map)

    parts = Counter(annotated.split or UNLISTED for annotated in images)
    order = {part: place for place, part in enumerate(parts)}
    fields = _FIELDS | ({VIEW: Text((None,))} if has_views else {})
    fields |= {"split": Text()} if len(parts) > 1 else {}
    schema = {name: fields[name] for name in options.chosen(fields, origin)}

    def examples() -> Iterator[dict[str, Any]]:
        by_split = sorted(images, key=lambda annotated: order[annotated.split or UNLISTED])
        for annotated, image in with_images(by_split, lambda annotated: annotated.path):
            try:
                _check_size(annotated, image, tally)
                objects = _objects(annotated, image, in_pixels, numbering, tally)
            except Error as error:
                message = f"{annotated.path}: {error.args[0]}"
                raise FormatError(message, path=annotated.origin) from None
            yield image.features(annotated.name) | objects
        tally.warn()

    classes = numbering.classes
    last = max(classes, default=0)
    has_names = LABEL in schema and 0 < last <= MOST_LISTED
    text = label_map.content if label_map else label_map_text(classes)
    return Table(
        schema,
        len(images),
        image_batches(examples(), schema),
        parts={} if set(parts) <= {UNLISTED} else dict(parts),
        class_names={LABEL: [classes.get(n, "") for n in range(last + 1)]} if has_names else {},
        beside={_label_map.FILE_NAME: text},
    )


def _check_size(annotated: Annotated, image: ImageFile, tally: Tally) -> None:
    width, height = annotated.stated_size
    if width not in (0, image.width) or height not in (0, image.height):
        cause = f"the image is {image.width}x{image.height}, but is listed as {width:g}x{height:g}"
        if (height, width) == (image.width, image.height):
            cause += (
                "; it was probably annotated as turned by an EXIF tag, which TensorFlow ignores, "
                "so save it upright first"
            )
        raise FormatError(cause)
    if image.is_turned:
        tally.add(
            "{} images have an EXIF rotation, which TensorFlow ignores, so boxes that were drawn "
            "on the rotated view do not fit",
            annotated.path,
        )


def _objects(
    annotated: Annotated, image: ImageFile, in_pixels: bool, numbering: _Numbering, tally: Tally
) -> dict[str, Any]:
    """The features that come from the annotation."""
    boxes = []
    for box in annotated.boxes():
        edges, is_outside = _clipped(
            box.edges, (image.width, image.height) if in_pixels else (1, 1)
        )
        if is_outside:
            tally.add(_CLIPPED, f"{annotated.origin} ({annotated.name})")
        area = _area(edges, image.width, image.height) if box.area is None else box.area
        boxes.append(box._replace(edges=edges, area=area))
    return {
        SOURCE_ID: valid_text(annotated.source_id),
        "split": annotated.split or UNLISTED,
        **{key: [box.edges[at] for box in boxes] for at, key in enumerate(EDGES)},
        TEXT: [box.name for box in boxes],
        LABEL: [numbering.id_of(box) for box in boxes],
        CROWD: [int(box.is_crowd) for box in boxes],
        DIFFICULT: [int(box.is_difficult) for box in boxes],
        TRUNCATED: [int(box.is_truncated) for box in boxes],
        AREA: [box.area for box in boxes],
        VIEW: [box.view for box in boxes],
    }


def _area(shares: Sequence[float], width: int, height: int) -> float:
    left, top, right, bottom = shares
    return (right - left) * width * (bottom - top) * height


# Writing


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

    def in_pixels(self, box: Box) -> list[float]:
        sides = (self.width, self.height) * 2
        return [share * side for share, side in zip(box.edges, sides, strict=True)]


class Export:
    """Writes a dataset's images, and can then go over their annotations any number of times.

    The classes are known only after the last record, so annotations are kept in a temporary file.

    Args:
        folder: From `new_folder`. The images go in its subfolder `place`.
        kind: The format, for messages.
        kept: Which of the features beyond boxes and classes the format has a place for.

    Attributes:
        classes: All classes that are known, also those that no box has.
        count: The number of images.
        tally: The format's writer counts its own losses here, and `finish` warns of them.
        keeps_source_ids: The writer sets this if it has stored each record's `image/source_id`.
    """

    def __init__(
        self,
        dataset: Dataset,
        folder: str,
        place: str,
        options: Options,
        kind: str,
        kept: Collection[str],
    ) -> None:
        self.tally = Tally()
        self.keeps_source_ids = self._has_source_ids = False
        self._kind, self._kept = kind, kept
        self._label_map = given_label_map(options)
        self._images = ImageExport(dataset, options)
        if self._images.key and not self._images.schema.keys() >= set(EDGES):
            raise SchemaError(f"the records have no boxes, which are {', '.join(EDGES)}")
        listed = dataset.class_names.get(LABEL, [])
        # An id that no class has is named "", or "(7)" in a TFDS folder, where a name is required.
        own = {n: name for n, name in enumerate(listed) if name not in ("", f"({n})")}
        self._names = self._label_map.classes if self._label_map else own

        self._waiting = os.path.join(os.path.dirname(folder), "annotations")
        os.mkdir(os.path.join(folder, place))
        seen: set[tuple[int | None, str]] = set()
        with open(self._waiting, "w", encoding="ascii", newline="\n") as waiting:
            for record in self._images:
                path = self._images.file_name(record, place, by_stem=True)
                put(folder, path, record.image.content)
                labelled = self._labelled(record, path.rpartition("/")[2])
                seen.update((box.number, box.name) for box in labelled.boxes)
                waiting.write(json.dumps(labelled) + "\n")
        stored = [{number: name} for number, name in seen if number is not None]
        own = {} if self._label_map else merged([own, *stored])
        new_ids = renumbering(own)
        if any(old != new for old, new in new_ids.items()):
            cause = f"the class ids run from {min(own)} to {max(own)}, and now start at 1"
            warn(hinted(cause, "{} fixes them", "label_map="))
        own = {new_ids[number]: name for number, name in own.items()}
        self._numbering = _Numbering(own, {name for _, name in seen}, self._label_map)
        self.classes, self.count = self._numbering.classes, self._images.count

    def __iter__(self) -> Iterator[Labelled]:
        with open(self._waiting, encoding="ascii") as waiting:
            for line in waiting:
                labelled = Labelled(*json.loads(line))
                boxes = (Box._make(values) for values in labelled.boxes)
                numbered = [box._replace(number=self._numbering.id_of(box)) for box in boxes]
                yield labelled._replace(boxes=numbered)

    def finish(self) -> int:
        """Warn of what was left out, and return the number of images."""
        self.tally.warn()
        kept = list(_BOX_KEYS)  # `_box` has counted the losses among these
        if self.keeps_source_ids or not self._has_source_ids:
            kept.append(SOURCE_ID)
        self._images.warn_of_losses(self._kind, kept)
        return self.count

    def _labelled(self, record: Exported, file_name: str) -> Labelled:
        width, height = record.image.width, record.image.height
        try:
            boxes = [self._box(values, record, file_name) for values in _by_box(record.example)]
        except Error as error:
            message = f"{file_name}: {error.args[0]}"
            raise SchemaError(message, record=record.number, feature=error.feature) from None
        source_id = next(map(as_text, flat_values(record.example.get(SOURCE_ID))), "")
        # An id that only repeats the file's name, as 42 does for 000042.jpg, is not lost.
        name = next(map(as_text, flat_values(record.example.get(FILENAME))), file_name)
        repeats = ("", name.lstrip("0"), name.rpartition(".")[0].lstrip("0"))
        self._has_source_ids |= source_id.lstrip("0") not in repeats
        return Labelled(file_name, width, height, source_id, boxes)

    def _box(self, values: dict[str, Any], record: Exported, file_name: str) -> Box:
        edges, is_outside = _clipped([values[key] for key in EDGES], (1, 1))
        if is_outside:
            self.tally.add(_CLIPPED, file_name)
        number = values.get(LABEL)
        name = as_text(values.get(TEXT, ""))
        if not name and number is None:
            raise SchemaError(f"a box has no class in {TEXT} or {LABEL}")
        box_area = _area(edges, record.image.width, record.image.height)
        area = values.get(AREA, box_area)
        has_own_area = math.isfinite(area) and not math.isclose(area, box_area, rel_tol=1e-3)
        view = as_text(values.get(VIEW, ""))
        extras = {key: bool(values.get(key)) for key in (CROWD, DIFFICULT, TRUNCATED)}
        extras |= {AREA: has_own_area, VIEW: view not in ("", "Unspecified")}
        for key, is_set in extras.items():
            if is_set and key not in self._kept:
                self.tally.add(f"{self._kind} has no place for the {key} of {{}} boxes", file_name)
        flags = extras[CROWD], extras[DIFFICULT], extras[TRUNCATED]
        name = name or self._names.get(number or 0, str(number))
        return Box(edges, name, number, *flags, area if math.isfinite(area) else box_area, view)


def _by_box(example: dict[str, Any]) -> list[dict[str, Any]]:
    """A record's lists of values, as one dict for each box. An empty list counts as absent."""
    count = len(flat_values(example[EDGES[0]]))
    lists = {}
    for key in _BOX_KEYS:
        values = flat_values(example.get(key))
        if not len(values) and (key not in EDGES or not count):
            continue
        if len(values) != count:
            raise SchemaError(f"it has {len(values)} values for {count} boxes", feature=key)
        kinds = "O" if key in (TEXT, VIEW) else "iu" if key == LABEL else "biuf"
        if values.dtype.kind not in kinds:
            raise SchemaError(f"its values cannot be of the type {values.dtype}", feature=key)
        lists[key] = values.tolist()
    return [{key: values[at] for key, values in lists.items()} for at in range(count)]
