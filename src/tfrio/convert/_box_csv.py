"""A CSV with a row for each box, whose edges are in pixels from 0.

    filename,width,height,class,xmin,ymin,xmax,ymax
    a.jpg,640,480,cat,10,20,110,220

A source is such a file, or a folder with one for each split. It is written among the images, and
a label map beside it keeps the class ids. In a folder it is called `_annotations.csv`, as Roboflow
does. There an image with no boxes has no row, because the usual `generate_tfrecord.py` fails on
empty cells. Under any other name such an image needs a row, since the folder may be shared.
"""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tfrio import Dataset
from tfrio._columns import rows_of
from tfrio._hints import with_prefix
from tfrio._storage import natural_key
from tfrio._storage.names import is_hidden
from tfrio._warnings import warn
from tfrio.convert import _csv
from tfrio.convert._annotation_files import parse_number, skip_or_raise
from tfrio.convert._box_columns import (
    COLUMNS,
    EDGE_COLUMNS,
    SIZE_COLUMNS,
    find_columns,
    list_matches,
)
from tfrio.convert._boxes import Box, Size
from tfrio.convert._class_ids import merge_classes
from tfrio.convert._csv.layout import find_layout
from tfrio.convert._csv.rows import CsvFile
from tfrio.convert._detection_reading import Annotated, build_table, drop_copies
from tfrio.convert._detection_writing import Export, Labelled, Layout
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import put
from tfrio.convert._formats import FORMATS
from tfrio.convert._image_finder import ImageFinder, allow_dataset_folders, name_image, split_path
from tfrio.convert._images_reading import is_image_name
from tfrio.convert._label_map import FILE_NAME, format_label_map, read_own_label_maps
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions, Table, Tally
from tfrio.errors import FormatError
from tfrio.schema import Array

_ANNOTATIONS = "_annotations.csv"
_LAYOUT = Layout("a CSV of boxes", "")
# Text that a spreadsheet may run gets an apostrophe before it. So does such text that has
# apostrophes before it already, so that reading can always take one away.
_NEEDS_APOSTROPHE = re.compile(r"'*[\s=+@-]")


class _Row(NamedTuple):
    """One row. Empty text is "", an empty side of `size` is 0, and an empty edge is None."""

    line: int
    file_name: str
    class_name: str
    size: Size
    edges: list[float | None]


@dataclass
class _Listed:
    """What the rows of one image say. `line` is that of the first."""

    name: str
    line: int
    size: Size = (0, 0)
    boxes: list[Box] = field(default_factory=list)


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    options, tally = allow_dataset_folders(inputs, options), Tally()
    images: list[Annotated] = []
    files: list[tuple[Input, ImageFinder]] = []
    for source in inputs:
        finder = ImageFinder(source, options, tally)
        for file in _find_files(source, options):
            images += _list_images(file, finder)
            files.append((file.source, finder))
    images = drop_copies(images)
    images += _list_background_images(files, images)
    _warn_of_unnamed_images(images)
    if not images and options.on_error == "raise":
        raise FormatError("it has no rows", path=inputs[0].name)
    folders = dict.fromkeys(os.path.dirname(file.path) for file, _ in files if not file.is_copy)
    label_maps = [os.path.join(folder, FILE_NAME) for folder in folders]
    classes = merge_classes(read_own_label_maps(label_maps, options))
    return build_table(images, classes, inputs[0].name, options, tally)


def _find_files(source: Input, options: ConvertOptions) -> list[CsvFile]:
    """Return the source itself, or those of a folder's CSV files that have a column of edges."""
    if not os.path.isdir(source.path):
        return [_find_layout(source, options)]
    files, others = [], []
    for path in filter(FORMATS["csv"].matches, files_under(source.path)):
        check_links(path, options)
        file = _find_layout(Input.at(path), options)
        if any(list_matches(column, file.names) for column in EDGE_COLUMNS):
            files.append(file)
        else:
            others.append(path)
    if not files:
        cause = f"it holds no CSV file with the columns {', '.join(EDGE_COLUMNS)}"
        raise FormatError(cause, path=source.name)
    if others:
        warn(f"passed over {len(others)} CSV files that have no boxes, such as {others[0]}")
    return files


def _find_layout(source: Input, options: ConvertOptions) -> CsvFile:
    """Return a file's layout. With no header, it has all the columns in their usual order."""
    file = find_layout(source, options)
    if file.header_line:
        return file
    if len(file.names) != len(COLUMNS):
        cause = f"with no header, its columns have to be {', '.join(COLUMNS)}"
        raise FormatError(cause, path=source.name)
    return replace(file, names=list(COLUMNS))


@contextmanager
def _reporting_line(line: int) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(with_prefix(f"line {line}: ", error.args[0]), path=error.path) from None


def _read_rows(file: CsvFile, options: ConvertOptions) -> Iterator[_Row]:
    origin = file.source.name
    names = find_columns(file.names, file.header_line, origin)
    others = [name for name in file.names if name and name not in names.values()]
    if others:
        listed = ", ".join(f"{name!r:.40}" for name in others[:10])
        warn(f"{len(others)} columns of {origin} are not carried over: {listed}")
    places = {column: file.names.index(name) for column, name in names.items()}
    text_places = places.pop("filename"), places.pop("class")
    texts = _read_texts(file, text_places, options)
    for (line, file_name, class_name), numbers in zip(
        texts, _read_numbers(file, places, options), strict=True
    ):
        with _reporting_line(line):
            for column, number in numbers.items():
                parse_number(number, column, origin)
        width, height = (numbers.get(column, 0) for column in SIZE_COLUMNS)
        edges = [numbers.get(column) for column in EDGE_COLUMNS]
        yield _Row(line, file_name, class_name, (width, height), edges)


def _read_texts(
    file: CsvFile, places: tuple[int, int], options: ConvertOptions
) -> Iterator[tuple[int, str, str]]:
    """Yield each row's line, and the text in two of its cells."""

    def decode(cell: bytes) -> str:
        text = cell.decode().strip()
        return "" if text in options.missing else _remove_guard(text)

    for rows in file.rows():
        first, second = (map(decode, rows.column(place).tolist()) for place in places)
        yield from zip(rows.lines.tolist(), first, second, strict=True)


def _read_numbers(
    file: CsvFile, places: Mapping[str, int], options: ConvertOptions
) -> Iterator[dict[str, float]]:
    """Yield the numbers that each row has, by column. The CSV reader settles the decimal mark."""
    names = [file.names[at] if file.header_line else f"column_{at + 1}" for at in places.values()]
    options = replace(
        options,
        columns=names,
        schema=dict.fromkeys(names, Array("float64", optional=True)),
        partition_keys=(),
        header_line=file.header_line,
        delimiter=file.dialect.delimiter,
    )
    for batch, _ in _csv.read([file.source], options).batches:
        for values in zip(*(rows_of(batch[name]) for name in names), strict=True):
            pairs = zip(places, values, strict=True)
            yield {column: float(value) for column, value in pairs if value is not None}


def _group_rows(file: CsvFile, finder: ImageFinder) -> list[_Listed]:
    """Return what a file says of each image, in the order of their first rows."""
    origin = file.source.name
    images: dict[tuple[str, ...], _Listed] = {}
    for row in _read_rows(file, finder.options):
        edges = [edge for edge in row.edges if edge is not None]
        lacking = _list_lacking(row)
        if lacking:
            cause = f"line {row.line}: it has no {', '.join(lacking)}"
            skip_or_raise("rows with empty cells", cause, origin, finder.options, finder.tally)
        if not row.file_name:
            continue
        key = tuple(split_path(row.file_name))
        image = images.setdefault(key, _Listed(row.file_name, row.line))
        image.size = _merge_sizes(image, row, origin)
        if edges and not lacking:
            image.boxes.append(Box(edges, row.class_name, line=row.line))
    _refuse_fractions([box for image in images.values() for box in image.boxes], origin)
    return list(images.values())


def _list_lacking(row: _Row) -> list[str]:
    """Return the columns that a row leaves empty, and needs. One with no box needs only a file."""
    lacking = [] if row.file_name else ["filename"]
    box = dict(zip(("class", *EDGE_COLUMNS), (row.class_name or None, *row.edges), strict=True))
    empty = [column for column, value in box.items() if value is None]
    return lacking if len(empty) == len(box) else lacking + empty


def _merge_sizes(image: _Listed, row: _Row, origin: str) -> Size:
    if any(old and new and old != new for old, new in zip(image.size, row.size, strict=True)):
        sizes = "{:g}x{:g}, but in an earlier row {:g}x{:g}".format(*row.size, *image.size)
        raise FormatError(f"line {row.line}: {image.name!r:.200} is {sizes}", path=origin)
    return image.size[0] or row.size[0], image.size[1] or row.size[1]


def _refuse_fractions(boxes: list[Box], origin: str) -> None:
    """Refuse edges that run from 0 to 1. A tool may let some of those reach a little past 1."""
    edges = [edge for box in boxes for edge in box.edges]
    if edges and max(edges) < 2 and not all(edge.is_integer() for edge in edges):
        cause = f"line {boxes[0].line}: this and all other boxes end within two pixels of a corner"
        advice = "edges are in pixels, so multiply fractions by the image's width and height"
        raise FormatError(f"{cause}; {advice}", path=origin)


def _list_images(file: CsvFile, finder: ImageFinder) -> Iterator[Annotated]:
    origin = file.source.name
    title = os.path.basename(origin).removesuffix(".gz").rpartition(".")[0]
    places = finder.find_places(os.path.abspath(file.source.path), title)
    names: dict[str, list[str]] = {}
    for image in _group_rows(file, finder):
        with _reporting_line(image.line):
            path = finder.claim(image.name, places, origin)
            if path is None:
                finder.report_missing(image.name, origin)
                continue
            name = name_image(image.name, path, names, origin)
        split = finder.find_split(path, places)
        yield Annotated(
            path, name, origin, image.boxes.copy, split, name, image.size, line=image.line
        )


def _list_background_images(
    files: list[tuple[Input, ImageFinder]], listed: list[Annotated]
) -> list[Annotated]:
    """Return the images beside each `_annotations.csv` that no row names."""
    taken = {image.path for image in listed}
    images = []
    for file, finder in files:
        path = os.path.abspath(file.path)
        if os.path.basename(path) != _ANNOTATIONS or finder.options.images is not None:
            continue
        places = finder.find_places(path)
        for image in _list_images_in(os.path.dirname(path)):
            if image not in taken:
                taken.add(image)
                name, split = os.path.basename(image), finder.find_split(image, places)
                images.append(Annotated(image, name, image, list, split, name))
    if images:
        warn(f"{len(images)} images have no row, so no boxes, such as {images[0].path}")
    return images


def _warn_of_unnamed_images(listed: list[Annotated]) -> None:
    """Count the other images in the same folders. They may be another split's, so they stay out."""
    taken = {image.path for image in listed}
    folders = sorted(set(map(os.path.dirname, taken)))
    others = [path for folder in folders for path in _list_images_in(folder) if path not in taken]
    if others:
        cause = f"passed over {len(others)} images that no row names, such as {others[0]}"
        warn(f"{cause}; a row with only a filename gives an image with no boxes")


def _list_images_in(folder: str) -> list[str]:
    names = (name for name in os.listdir(folder) if is_image_name(name) and not is_hidden(name))
    paths = (os.path.join(folder, name) for name in sorted(names, key=natural_key))
    return list(filter(os.path.isfile, paths))


def write(
    splits: Mapping[str | None, Dataset], folder: str, options: ConvertOptions
) -> dict[str | None, int]:
    export = Export(splits, folder, options, _LAYOUT)
    for name, split in export.splits.items():
        path = options.split_files.get(name, os.path.join(split.folder, _ANNOTATIONS))
        lists_all = os.path.basename(path) != _ANNOTATIONS
        with open(path, "x", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            for image in export.read_images(split):
                if image.boxes or lists_all:
                    writer.writerows(_format_rows(image, export.tally))
    for place in {split.folder for split in export.splits.values()}:
        put(place, FILE_NAME, format_label_map(export.classes))
    return export.finish()


def list_named_images(path: str) -> set[str]:
    """Return the images that an earlier export to this file has put beside it."""
    if not os.path.isfile(path):
        return set()
    with open(path, encoding="utf-8", errors="replace", newline="") as file, suppress(csv.Error):
        names = {_remove_guard(row[0]) for row in csv.reader(file) if row}
        return set(filter(is_image_name, names))
    return set()


def _remove_guard(text: str) -> str:
    """Return a cell without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and _NEEDS_APOSTROPHE.match(text) else text


def belongs(path: str) -> bool:
    """Return whether an export writes files such as this one, so that it may replace it."""
    return path in (_ANNOTATIONS, FILE_NAME) or ("/" not in path and is_image_name(path))


def _format_rows(image: Labelled, tally: Tally) -> Iterator[list[object]]:
    def guard(text: str) -> str:
        if not _NEEDS_APOSTROPHE.match(text):
            return text
        message = "an apostrophe was put before {} cells, which a spreadsheet would run"
        tally.add(message, image.file_name)
        return f"'{text}"

    if not image.boxes:
        yield [guard(image.file_name), image.width, image.height, "", "", "", "", ""]
    for box in image.boxes:
        # The records hold float32, so further digits would be rounding noise.
        edges = [f"{round(edge, 3):.12g}" for edge in image.scale_to_pixels(box)]
        yield [guard(image.file_name), image.width, image.height, guard(box.name), *edges]
