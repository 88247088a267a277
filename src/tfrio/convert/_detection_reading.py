"""Turning the annotated images that a detection format's reader lists into records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert import _exif, _label_map, _masks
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
    Size,
    clip_edges,
    measure_area,
)
from tfrio.convert._class_folders import valid_text
from tfrio.convert._class_ids import Numbering, warn_of_lookalikes
from tfrio.convert._images_reading import IMAGE_FIELDS, ImageFile, with_images
from tfrio.convert._label_map import MOST_LISTED, Classes, format_label_map, read_given_label_map
from tfrio.convert._links import check_links
from tfrio.convert._source_splits import UNLISTED, assign_splits
from tfrio.convert._table import ConvertOptions, Table, Tally, batches_of
from tfrio.errors import FormatError, LimitError, UsageError
from tfrio.schema import Array, Bytes, Text
from tfrio.schema._fields import Schema

_FIELDS: Schema = {
    **IMAGE_FIELDS,
    SOURCE_ID: Text(),
    **dict.fromkeys([*EDGES, AREA], Array("float32", (None,))),
    TEXT: Text((None,)),
    **dict.fromkeys([LABEL, CROWD, DIFFICULT, TRUNCATED], Array("int64", (None,))),
}


class Annotated(NamedTuple):
    """One image of a source.

    Attributes:
        name: Its name in the records.
        origin: The annotation file, for messages.
        read_boxes: It is called in each pass, which saves keeping all the boxes.
        stated_size: The width and height that the annotation gives, with 0 for none.
        in_pixels: False if the edges are fractions of the image's size, as in YOLO.
        exif: The value for `exif=` that the annotation's format or origin implies, if any.
        line: The first line of a CSV that names it.
    """

    path: str
    name: str
    origin: str
    read_boxes: Callable[[], list[Box]]
    split: str | None
    source_id: str
    stated_size: Size = (0, 0)
    in_pixels: bool = True
    exif: str | None = None
    line: int | None = None


def drop_copies(images: list[Annotated]) -> list[Annotated]:
    """Keep an image that several files list once, in one split. They have to agree on its boxes."""

    def summarise(image: Annotated) -> list[tuple[str, list[float], str]]:
        return sorted((box.name, list(box.edges), repr(box.mask)) for box in image.read_boxes())

    firsts: dict[str, Annotated] = {}
    members: dict[str, list[str]] = {}
    kept = []
    for image in images:
        if image.split is not None:
            members.setdefault(image.split, []).append(image.path)
        first = firsts.setdefault(image.path, image)
        if first.origin == image.origin:
            kept.append(image)
        elif first.name != image.name or summarise(first) != summarise(image):
            cause = f"it and {first.origin} both describe {image.path}, and differ"
            raise FormatError(f"{cause}; convert one file at a time", path=image.origin)
    splits = assign_splits(members)
    return [image._replace(split=splits.get(image.path)) for image in kept]


def build_table(
    images: list[Annotated],
    classes: Classes,
    origin: str,
    options: ConvertOptions,
    tally: Tally,
    has_views: bool = False,
) -> Table:
    """Return the records for a source's images, split by split.

    Args:
        classes: The source's own list of classes, if it has one.
        tally: What the reader has counted so far.
    """
    for annotated in images:
        check_links(annotated.path, options)
    if options.on_error != "raise":
        images = [annotated for annotated in images if _is_sound(annotated, options, tally)]
    numbers = _survey_boxes(images, options, tally)
    if images and not numbers:
        warn(f"none of the images of {origin} has a box")
    label_map = read_given_label_map(options)
    if not classes and label_map is None:  # each name was typed with its box
        warn_of_lookalikes(numbers, origin)
    if not classes:
        classes = {number: name for name, number in numbers.items() if number}
    numbering = Numbering(classes, numbers, label_map)
    tally.warn()
    if not images and options.on_error != "raise":
        raise FormatError("no image is left to convert", path=origin)

    parts = Counter(annotated.split or UNLISTED for annotated in images)
    order = {part: place for place, part in enumerate(parts)}
    images = sorted(images, key=lambda annotated: order[annotated.split or UNLISTED])
    fields = dict(_FIELDS)
    if has_views:
        fields[VIEW] = Text((None,))
    if options.masks:
        fields[MASK] = Bytes((None,))
    if len(parts) > 1:
        fields["split"] = Text()
    schema = {name: fields[name] for name in options.chosen(fields, origin)}

    class_names = {}
    last = max(numbering.classes, default=0)
    if LABEL in schema and 0 < last <= MOST_LISTED:
        class_names[LABEL] = [numbering.classes.get(number, "") for number in range(last + 1)]
    text = label_map.content if label_map else format_label_map(numbering.classes)
    return Table(
        schema,
        len(images),
        batches_of(_read_examples(images, numbering, options), schema),
        parts={} if set(parts) <= {UNLISTED} else dict(parts),
        class_names=class_names,
        beside={_label_map.FILE_NAME: text},
    )


def _is_sound(annotated: Annotated, options: ConvertOptions, tally: Tally) -> bool:
    """Try one image and its boxes, since a table's length has to be known before its rows."""
    try:
        [(_, image)] = with_images([annotated.path], str)
        _place_objects(annotated, image, options, Tally())
    except FormatError as error:
        tally.add("skipped {} images that are damaged or have bad boxes", str(error))
        return False
    return True


def _survey_boxes(
    images: list[Annotated], options: ConvertOptions, tally: Tally
) -> dict[str, int | None]:
    """Return the source's own id for each class that a box has, and count what boxes lose."""
    numbers = {}
    unused_masks: Counter[str] = Counter()
    for annotated in images:
        for box in annotated.read_boxes():
            numbers[box.name] = box.number
            for what in box.dropped:
                tally.add(f"the {what} of {{}} objects are not carried over", annotated.origin)
            if box.mask and not options.masks:
                unused_masks[annotated.origin] += 1
    if unused_masks:
        cause = f"the polygons or masks of {unused_masks.total()} objects are not carried over"
        first = next(iter(unused_masks))
        warn(hinted(f"{cause}, first in {first}", "pass {} to keep them", "masks=True"))
    return numbers


def _read_examples(
    images: list[Annotated], numbering: Numbering, options: ConvertOptions
) -> Iterator[tuple[dict[str, object], int]]:
    """Yield each image's example, and about how many bytes it takes."""
    tally = Tally()
    for annotated, image in with_images(images, lambda annotated: annotated.path):
        boxes, masks = _place_objects(annotated, image, options, tally)
        example = image.features(annotated.name) | {
            SOURCE_ID: valid_text(annotated.source_id),
            "split": annotated.split or UNLISTED,
            **{key: [box.edges[at] for box in boxes] for at, key in enumerate(EDGES)},
            TEXT: [box.name for box in boxes],
            LABEL: [numbering.find_id(box) for box in boxes],
            CROWD: [int(box.is_crowd) for box in boxes],
            DIFFICULT: [int(box.is_difficult) for box in boxes],
            TRUNCATED: [int(box.is_truncated) for box in boxes],
            AREA: [box.area for box in boxes],
            VIEW: [box.view for box in boxes],
            MASK: masks,
        }
        yield example, len(image.content) + sum(map(len, masks)) + 4096
    tally.warn()


def _place_objects(
    annotated: Annotated, image: ImageFile, options: ConvertOptions, tally: Tally
) -> tuple[list[Box], list[bytes]]:
    """Return an image's boxes as fractions of its stored pixels, and their masks if asked."""
    boxes = annotated.read_boxes()
    placed, masks = [], []
    line = annotated.line
    try:
        orientation = _choose_orientation(annotated, image, bool(boxes), options)
        size = (1, 1)
        if annotated.in_pixels:
            size = _exif.turn_size(image.width, image.height, orientation)
        if options.masks:
            _masks.check_size(len(boxes), *size)
        for box in boxes:
            line = box.line
            edges, was_moved = clip_edges(box.edges, size)
            if was_moved:
                place = annotated.name if line is None else f"line {line}"
                tally.add(CLIPPED, f"{annotated.origin} ({place})")
            edges = _exif.turn_to_stored(edges, orientation)
            area = measure_area(edges, image.width, image.height)
            if options.masks:
                pixels = _masks.draw(box.mask, *size)
                masks.append(_masks.encode_png(_exif.turn_pixels_to_stored(pixels, orientation)))
                area = float(pixels.sum())
            placed.append(box._replace(edges=edges, area=area if box.area is None else box.area))
    except (FormatError, LimitError) as error:
        place = annotated.path if line is None else f"line {line}: {annotated.path}"
        raise type(error)(f"{place}: {error.args[0]}", path=annotated.origin) from None
    return placed, masks


def _choose_orientation(
    annotated: Annotated, image: ImageFile, has_boxes: bool, options: ConvertOptions
) -> int:
    """Return how the image was turned when its boxes were drawn.

    The stated size tells, if it fits only one way up. Then `exif=` does, and then the annotation.
    """
    orientation = _exif.read_orientation(image.content)
    upright_size = _exif.turn_size(image.width, image.height, orientation)
    fits_stored = _fits(annotated.stated_size, (image.width, image.height))
    fits_upright = _fits(annotated.stated_size, upright_size)
    if not fits_stored and not fits_upright:
        stated = "{:g}x{:g}".format(*annotated.stated_size)
        raise FormatError(f"the image is {image.width}x{image.height}, but is listed as {stated}")
    if orientation == _exif.UPRIGHT or not fits_upright or not has_boxes:
        return _exif.UPRIGHT
    if not fits_stored:
        return orientation
    choice = options.exif or annotated.exif
    if choice is not None:
        return orientation if choice == "apply" else _exif.UPRIGHT
    cause = "an EXIF tag turns the image, and its annotation fits it either way up"
    advice = 'set {} to "apply" if the boxes were drawn on the turned image, or else to "ignore"'
    raise UsageError(hinted(cause, advice, "exif="), path=annotated.path)


def _fits(stated: Size, size: Size) -> bool:
    return stated[0] in (0, size[0]) and stated[1] in (0, size[1])
