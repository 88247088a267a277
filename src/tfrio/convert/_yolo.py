"""YOLO: one text file for each image, with a row for each object.

    class centre_x centre_y width height     a box; classes count from 0, so a box's id is one more
    class centre_x centre_y width height x y [visibility] ...    a box and its keypoints
    class x1 y1 x2 y2 x3 y3 ...              a polygon, which is read as the box around it

Coordinates run from 0 to 1, across the image as its EXIF tag turns it. Ultralytics has the rows for
images/train/a.jpg in labels/train/a.txt, and Darknet has them in a.txt beside it. Both are read,
and the first is written.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePath

from tfrio import Dataset
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._annotation_files import parse_number, read_lines
from tfrio.convert._boxes import Box
from tfrio.convert._class_ids import merge_classes
from tfrio.convert._detection_reading import Annotated, build_table
from tfrio.convert._detection_writing import Export, Layout
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import put
from tfrio.convert._image_finder import ImageFinder, allow_dataset_folders, index_by_image
from tfrio.convert._images_reading import is_image_name
from tfrio.convert._label_map import MAX_ID, MOST_LISTED, Classes
from tfrio.convert._links import check_links
from tfrio.convert._source_splits import UNLISTED, VALIDATION, split_of_folder
from tfrio.convert._table import ConvertOptions, Table, Tally
from tfrio.convert._yolo_settings import (
    DATA_YAML,
    UNUSED,
    Settings,
    find_settings,
    import_yaml,
    read_list,
    read_settings,
    read_splits,
)
from tfrio.errors import FormatError

_LAYOUT = Layout("YOLO", "images", is_upright=True)
_ROW = re.compile(rb"(?m)^\W*[0-9.]+([ \t,;]+[-+0-9.eE]+){4}")
_HEAD_BYTES = 1000
_VISIBILITIES = {0, 1, 2}


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    options, tally = allow_dataset_folders(inputs, options), Tally()
    images: list[Annotated] = []
    class_lists: list[Classes] = []
    for source in inputs:
        finder = ImageFinder(source, options, tally)
        files = list(files_under(finder.source))
        annotations = index_by_image(_pair_labels(files, finder))
        if not annotations and finder.root != finder.top:  # the source is a data.yaml on its own
            finder = ImageFinder(Input.at(finder.root), options, tally)
            files = list(dict.fromkeys([*files, *files_under(finder.root)]))
            annotations = index_by_image(_pair_labels(files, finder))
        if not annotations:
            cause = "it has no YOLO labels, which are .txt files that are named after images"
            message = hinted(cause, "{} gives the images' folder", "images=")
            raise FormatError(message, path=source.name)
        if finder.source != finder.top:
            files += [entry.path for entry in list(os.scandir(finder.top)) if entry.is_file()]
        settings = read_settings(source, files, finder)
        images += _list_images(source, files, annotations, settings, finder)
        class_lists += [each.classes for each in settings.values() if each.classes]
    return build_table(images, merge_classes(class_lists), inputs[0].name, options, tally)


def _pair_labels(files: Iterable[str], finder: ImageFinder) -> Iterator[tuple[str, str]]:
    """Yield each image with its label file. Other text files have no image and no rows."""
    for file in filter(_is_text, files):
        stem = PurePath(file).stem
        image = finder.claim(stem, finder.find_places(file), file)
        if image is not None:
            yield image, file
        elif _has_rows(file, finder.options):
            finder.report_missing(stem, file)


def _is_text(path: str) -> bool:
    return path.lower().endswith(".txt")


def _has_rows(file: str, options: ConvertOptions) -> bool:
    """Look at the bytes, since a README may be in any encoding. UTF-16 puts zeros among them."""
    check_links(file, options)
    with open(file, "rb") as opened:
        return bool(_ROW.search(opened.read(_HEAD_BYTES).replace(b"\0", b"")))


def _list_images(
    source: Input,
    files: list[str],
    annotations: dict[str, str],
    settings: dict[str, Settings],
    finder: ImageFinder,
) -> Iterator[Annotated]:
    is_whole = not _is_text(source.path)
    if is_whole:
        labels = set(annotations.values())
        lists = [file for file in files if _is_text(file) and file not in labels]
        listed = read_splits(settings.values(), lists, finder)
    else:  # one label file, or one list of images
        own = os.path.abspath(source.path)
        chosen = [image for image, file in annotations.items() if file == own]
        listed = dict.fromkeys(chosen or read_list(own, finder), "")
        annotations = {image: annotations[image] for image in listed if image in annotations}
    for each in settings.values():
        own_labels = (f for f in annotations.values() if find_settings(settings, f) is each)
        if not each.has_keypoints and not each.has_polygons:
            _refuse_possible_keypoints(own_labels, finder.options)
    for path, split in finder.list_images(annotations, listed, is_whole):
        name = os.path.basename(path)
        if path in annotations:
            file = annotations[path]
            read_boxes = partial(_read_boxes, file, find_settings(settings, file), finder.options)
            yield Annotated(
                path, name, file, read_boxes, split, name, in_pixels=False, exif="apply"
            )
        else:
            yield Annotated(path, name, path, list, split, name)


def _read_rows(file: str, options: ConvertOptions) -> Iterator[tuple[str, list[float]]]:
    """Yield each row's numbers, after its place in the file."""
    for number, text in enumerate(read_lines(file, options), 1):
        if text:
            what = f"a value on line {number}"
            yield f"line {number}", [parse_number(word, what, file) for word in text.split()]


def _refuse_possible_keypoints(files: Iterable[str], options: ConvertOptions) -> None:
    """Raise if all the rows that would be read as polygons could also be boxes with keypoints."""
    first, length = None, None
    for file in files:
        try:
            rows = [row[1:] for _, row in _read_rows(file, options) if _may_be_polygon(row[1:])]
        except FormatError:  # it is reported, or skipped, when its boxes are read
            continue
        for values in rows:
            if length not in (None, len(values)) or not _may_have_keypoints(values):
                return
            first, length = first or file, len(values)
    if first is not None:
        raise FormatError(
            "its rows could be polygons, or boxes with keypoints; in a data.yaml with the names, "
            "give `kpt_shape` for keypoints, or `task: segment` for polygons",
            path=first,
        )


def _may_be_polygon(values: Sequence[float]) -> bool:
    return len(values) >= 6 and len(values) % 2 == 0


def _may_have_keypoints(values: Sequence[float]) -> bool:
    """Return whether the values fit a box and then keypoints, of which one is inside the box."""
    left, top, right, bottom = _measure_edges(values)
    rest = values[4:]
    if len(rest) % 3 == 0 and _VISIBILITIES.issuperset(rest[2::3]):
        return True
    points = [(x, y) for x, y in zip(rest[0::2], rest[1::2], strict=True) if x > 0 or y > 0]
    return not points or any(left <= x <= right and top <= y <= bottom for x, y in points)


def _measure_edges(values: Sequence[float]) -> tuple[float, float, float, float]:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _read_boxes(file: str, settings: Settings, options: ConvertOptions) -> list[Box]:
    return [_make_box(row, line, file, settings) for line, row in _read_rows(file, options)]


def _make_box(row: list[float], line: str, file: str, settings: Settings) -> Box:
    index, *values = row
    number = int(index) + 1
    if not index.is_integer() or not 1 <= number <= MAX_ID:
        raise FormatError(f"{line} starts with {index:g}, which is not a class from 0", path=file)
    if settings.classes is not None and number not in settings.classes:
        cause = f"{line} has the class {number - 1}, which has no name in {settings.path}"
        raise FormatError(cause, path=file)
    name = str(number - 1) if settings.classes is None else settings.classes[number]
    if len(values) == 4:
        return Box(_measure_edges(values), name, number)
    if len(values) > 4 and settings.has_keypoints:
        return Box(_measure_edges(values), name, number, dropped=["keypoints"])
    if len(values) == 5:
        return Box(_measure_edges(values), name, number, dropped=["scores or track ids"])
    if not _may_be_polygon(values):
        cause = f"{line} has {len(row)} values, but a box has 5, and a polygon has pairs after"
        raise FormatError(f"{cause} its class; keypoints need kpt_shape in data.yaml", path=file)
    xs, ys = values[0::2], values[1::2]
    return Box((min(xs), min(ys), max(xs), max(ys)), name, number, dropped=["polygons"])


def write(
    splits: Mapping[str | None, Dataset], folder: str, options: ConvertOptions
) -> dict[str | None, int]:
    yaml = import_yaml()
    export = Export(splits, folder, options, _LAYOUT)
    ids = _list_ids(export.classes)
    indices: dict[int | None, int] = {number: index for index, number in enumerate(ids)}
    for split in export.splits.values():
        os.mkdir(os.path.join(split.folder, "labels"))
        for image in export.read_images(split):
            rows = (f"{indices[box.number]} {_format_edges(box)}\n" for box in image.boxes)
            put(split.folder, f"labels/{image.stem}.txt", "".join(rows).encode())
    names = {at: export.classes.get(number, UNUSED.format(at)) for at, number in enumerate(ids)}
    folders = options.split_folders
    for place in [""] if options.has_shared_folder else folders.values():
        settings: dict[str, object] = {"train": None}  # Ultralytics requires the key
        for role, name in _assign_roles(list(splits)).items():
            images = posixpath.join("/", folders[name], _LAYOUT.images)
            settings[role] = posixpath.relpath(images, f"/{place}")
        settings |= {"nc": len(names), "names": names}
        text = yaml.safe_dump(settings, sort_keys=False)
        put(os.path.join(folder, place), DATA_YAML, text.encode())
    return export.finish()


def belongs(path: str) -> bool:
    """Return whether an export, or training on it, writes such a file, which may be replaced."""
    if path.startswith(f"{_LAYOUT.images}/"):
        return is_image_name(path)
    is_label = path.startswith("labels/") and path.endswith(".txt")
    return is_label or path in (DATA_YAML, "labels.cache")


def _list_ids(classes: Classes) -> list[int]:
    """Return the id for each index: one more, even across gaps, so that two exports agree."""
    last = max(classes, default=0)
    if last <= MOST_LISTED:
        return list(range(1, last + 1))
    cause = f"the class ids reach {last}, so YOLO's indices count only the classes that are here"
    warn(hinted(cause, "{} makes two sets share them", "label_map="))
    return sorted(classes)


def _assign_roles(names: list[str | None]) -> dict[str, str | None]:
    """Return the splits that data.yaml gives as train, val and test.

    Splits with other names fill train and then val. Ultralytics requires val, so failing those it
    is test, or at last train.
    """
    roles: dict[str, str | None] = {}
    others = []
    for name in names:
        role = split_of_folder(name or "")
        if role in VALIDATION:
            role = "val"
        if role is None:
            others.append(name)
        else:
            roles.setdefault(role, name)
    others.sort(key=lambda name: name == UNLISTED)
    if "train" not in roles and others:
        roles["train"] = others.pop(0)
    if "val" not in roles and others and others[0] != UNLISTED:
        roles["val"] = others[0]
    if "val" not in roles:
        roles["val"] = roles["test"] if "test" in roles else roles["train"]
    return {role: roles[role] for role in ("train", "val", "test") if role in roles}


def _format_edges(box: Box) -> str:
    left, top, right, bottom = box.edges
    values = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return " ".join(f"{value:.8f}" for value in values)
