"""COCO's JSON: lists of `images`, `categories`, and `annotations` that refer to both by id.

    {"images": [{"id": 7, "file_name": "a.jpg", "width": 640, "height": 480}],
     "categories": [{"id": 1, "name": "cat"}],
     "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "bbox": [left, top, width, height],
                      "area": 1200.5, "iscrowd": 0}]}

A source is such a file, or a folder with one for each split. It is written as `annotations.json`
beside `images/`. COCO has no difficult or truncated flag, so those go in `attributes`, as in CVAT.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from tfrio import Dataset
from tfrio._warnings import warn
from tfrio.convert._annotation_files import parse_flag, parse_number, read_text, skip_or_raise
from tfrio.convert._boxes import AREA, CROWD, DIFFICULT, MASK, TRUNCATED, Box
from tfrio.convert._class_folders import valid_text
from tfrio.convert._class_ids import merge_classes, renumber
from tfrio.convert._detection_reading import Annotated, build_table, drop_copies
from tfrio.convert._detection_writing import Export, Labelled, Layout, WrittenSplit
from tfrio.convert._files import Input, files_under
from tfrio.convert._image_finder import ImageFinder, allow_dataset_folders, name_image
from tfrio.convert._images_reading import is_image_name
from tfrio.convert._label_map import Classes
from tfrio.convert._masks import import_pycocotools, pack_polygons
from tfrio.convert._table import ConvertOptions, Table, Tally
from tfrio.errors import FormatError, LimitError

_ANNOTATIONS = "annotations.json"
_LAYOUT = Layout("COCO", "images", (CROWD, DIFFICULT, TRUNCATED, AREA, MASK))
# How an export starts. Its boxes fit the stored pixels, also where version 0.2 left an EXIF tag.
_START = '{"info": {}, "licenses": []'  # pycocotools needs "info" to score results
_MAX_BYTES = 1 << 32  # COCO's own largest file has about a ninth of this
# The official download has these beside `instances_*.json`, about the same images.
_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|panoptic_|stuff_")
_KEPT = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "difficult", "truncated"}
_KEPT |= {"segmentation"}  # `build_table` counts those that are not asked for
# What warnings call an annotation's other keys. Any that is not listed is among its "attributes".
_DROPPED = {
    "keypoints": "keypoints",
    "num_keypoints": "keypoints",
    "caption": "captions",
    "score": "scores",
}

_Entry = dict[str, Any]  # a JSON object
_Categories = dict[str, tuple[int, str]]  # the new id and the name, for each of a file's own ids


class _Document(NamedTuple):
    """One annotation file. `classes` has the ids as the file gives them."""

    file: Input
    content: _Entry
    classes: Classes
    finder: ImageFinder


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    if options.masks:
        import_pycocotools()
    options, tally = allow_dataset_folders(inputs, options), Tally()
    documents = []
    for source in inputs:
        finder = ImageFinder(source, options, tally)
        for file, content in _read_files(source, options):
            with _reporting_malformed(file):
                documents.append(_Document(file, content, _list_classes(content, file), finder))
    if not any(map(_needs_class_zero, documents)):
        for document in documents:
            document.classes.pop(0, None)
    new_ids = renumber({number for document in documents for number in document.classes})
    images: list[Annotated] = []
    class_lists = []
    for document in documents:
        categories = {str(old): (new_ids[old], name) for old, name in document.classes.items()}
        class_lists.append(dict(categories.values()))
        with _reporting_malformed(document.file):
            images += _list_images(document, categories)
    images = drop_copies(images)
    return build_table(images, merge_classes(class_lists), inputs[0].name, options, tally)


@contextmanager
def _reporting_malformed(file: Input) -> Iterator[None]:
    """Turn the errors of JSON that has another shape than COCO's into one that names the file."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
        raise FormatError(f"an entry is malformed: {cause}", path=file.name) from None


def _read_files(source: Input, options: ConvertOptions) -> Iterator[tuple[Input, _Entry]]:
    """Yield the source's annotation files, each with its content."""
    is_folder = os.path.isdir(source.path)
    files = [source]
    if is_folder:
        files = [Input.at(p) for p in files_under(source.path) if p.lower().endswith(".json")]
    has_instances = any(os.path.basename(f.path).startswith("instances_") for f in files)
    others = []
    for file in files:
        is_other = has_instances and _OTHER_TASKS.match(os.path.basename(file.path))
        content = None if is_other else _parse_json(file, options)
        if isinstance(content, dict) and isinstance(content.get("images"), list):
            yield file, content
        else:
            others.append(file.name)
    if len(others) == len(files):
        subject = "it holds no" if is_folder else "it is not a"
        raise FormatError(f'{subject} COCO file, which has a list of "images"', path=source.name)
    if others:
        warn(f"passed over {len(others)} JSON files that are not COCO's boxes, such as {others[0]}")


def _parse_json(file: Input, options: ConvertOptions) -> object:
    def shrink_outlines(entry: _Entry) -> _Entry:
        """Polygons are most of a file. Unless they are needed, keep only whether there was one."""
        if "segmentation" in entry:
            shrink = pack_polygons if options.masks else bool
            entry["segmentation"] = shrink(entry["segmentation"])
        return entry

    text = read_text(file, options, _MAX_BYTES)
    try:
        return json.loads(text, object_hook=shrink_outlines)
    except RecursionError:
        raise LimitError("the JSON nests too deeply", path=file.name) from None
    except ValueError as error:
        raise FormatError(f"not valid JSON ({error})", path=file.name) from None


def _spell_id(value: object) -> str:
    """Return an id in one form, since a file may have 7 in one place, and "7" or 7.0 in another."""
    if not isinstance(value, int | float | str):
        raise TypeError(f"{value!r:.40} is not an id")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _list_classes(content: _Entry, file: Input) -> Classes:
    classes: Classes = {}
    for entry in content.get("categories") or ():
        number, name = int(_spell_id(entry["id"])), valid_text(str(entry["name"])).strip()
        if entry["name"] is None or not name:
            raise FormatError(f"the category {number} has no name", path=file.name)
        if classes.setdefault(number, name) != name:
            raise FormatError(f"two categories have the id {number}", path=file.name)
    return classes


def _needs_class_zero(document: _Document) -> bool:
    """Return whether a file has a category 0 that is a real class.

    It is often the background, or in Roboflow's exports the parent of the others. If no box of the
    source uses it, it is removed, so that the other ids need not change.
    """
    name = document.classes.get(0)
    if name is None:
        return False
    categories, annotations = document.content["categories"], document.content.get("annotations")
    parents = [entry.get("supercategory") for entry in categories if _spell_id(entry["id"]) != "0"]
    if name not in parents and name.strip("_").lower() != "background":
        return True
    with _reporting_malformed(document.file):
        return any(_spell_id(entry.get("category_id", "")) == "0" for entry in annotations or ())


def _list_images(document: _Document, categories: _Categories) -> Iterator[Annotated]:
    origin, finder = document.file.name, document.finder
    title = os.path.basename(origin).rpartition(".")[0]
    places = finder.find_places(os.path.abspath(document.file.path), title)
    annotations = _group_annotations(document)
    exif = "ignore" if _is_export(document.file) else None
    names: dict[str, list[str]] = {}
    for image, image_id in zip(document.content["images"], annotations, strict=True):
        name = str(image.get("file_name") or image.get("coco_url") or image["file_name"])
        path = finder.claim(name, places, origin)
        if path is None:
            finder.report_missing(name, origin)
            continue
        name = name_image(name, path, names, origin)
        width = parse_number(image.get("width") or 0, f"the width of {name}", origin)
        height = parse_number(image.get("height") or 0, f"the height of {name}", origin)
        read_boxes = partial(_read_boxes, annotations[image_id], categories, name, origin)
        split = finder.find_split(path, places)
        yield Annotated(path, name, origin, read_boxes, split, image_id, (width, height), exif=exif)


def _is_export(file: Input) -> bool:
    start = f'{_START},\n"categories": [\n'.encode()
    with open(file.path, "rb") as opened:
        return opened.read(len(start)) == start


def _group_annotations(document: _Document) -> dict[str, list[_Entry]]:
    """Return the annotations of each image's id, in the order of the images."""
    origin, finder = document.file.name, document.finder
    groups: dict[str, list[_Entry]] = {}
    for image in document.content["images"]:
        image_id = _spell_id(image["id"])
        if image_id in groups:
            raise FormatError(f"two images have the id {image_id:.60}", path=origin)
        groups[image_id] = []
    for entry in document.content.get("annotations") or ():
        image_id = _spell_id(entry["image_id"])
        if image_id not in groups:
            cause = f'an annotation is of the image {image_id:.60}, which is not among the "images"'
            skip_or_raise("annotations of no image", cause, origin, finder.options, finder.tally)
        elif not entry.get("bbox"):
            cause = f'an annotation of the image {image_id:.60} has no "bbox"'
            skip_or_raise("annotations with no box", cause, origin, finder.options, finder.tally)
        elif finder.options.masks and not entry.get("segmentation"):
            cause = f'an annotation of the image {image_id:.60} has no "segmentation"'
            skip_or_raise("annotations with no mask", cause, origin, finder.options, finder.tally)
        else:
            groups[image_id].append(entry)
    return groups


def _read_boxes(
    entries: list[_Entry], categories: _Categories, image: str, origin: str
) -> list[Box]:
    boxes = []
    what = f"a value in an annotation of {image}"
    for entry in entries:
        bbox, category = entry["bbox"], entry.get("category_id")
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise FormatError(f"a bbox of {image} is {bbox!r:.80}, not four numbers", path=origin)
        if not isinstance(category, int | float | str) or _spell_id(category) not in categories:
            cause = f"a box of {image} has the category {category!r:.40}"
            raise FormatError(f'{cause}, which is not among the "categories"', path=origin)
        number, name = categories[_spell_id(category)]
        left, top, width, height = (parse_number(value, what, origin) for value in bbox)
        area, crowd = entry.get("area"), entry.get("iscrowd")
        if isinstance(entry.get("attributes"), dict):  # as CVAT writes them
            entry = entry["attributes"] | entry | {"attributes": None}
        others = (key for key, value in entry.items() if value and key not in _KEPT)
        box = Box(
            (left, top, left + width, top + height),
            name,
            number,
            parse_flag(crowd, what, origin),
            parse_flag(entry.get("difficult"), what, origin),
            parse_flag(entry.get("truncated"), what, origin),
            None if area is None else parse_number(area, what, origin),
            dropped=sorted({_DROPPED.get(key, "attributes") for key in others}),
            mask=entry.get("segmentation"),
        )
        boxes.append(box)
    return boxes


def write(
    splits: Mapping[str | None, Dataset], folder: str, options: ConvertOptions
) -> dict[str | None, int]:
    if options.masks:
        import_pycocotools()
    export = Export(splits, folder, options, _LAYOUT)
    for split in export.splits.values():
        _write_json(export, split)
    return export.finish()


def belongs(path: str) -> bool:
    """Return whether an export writes files such as this one, so that it may replace it."""
    return path == _ANNOTATIONS or (path.startswith(f"{_LAYOUT.images}/") and is_image_name(path))


def _write_json(export: Export, split: WrittenSplit) -> None:
    source_ids = [image.source_id for image in export.read_images(split)]
    ids = [int(text) for text in source_ids if re.fullmatch(r"[0-9]{1,18}", text)]
    if len(set(ids)) == len(source_ids):
        split.loses_source_ids = False
    else:
        ids = list(range(1, len(source_ids) + 1))
    categories = (
        {"id": number, "name": name, "supercategory": "none"}
        for number, name in sorted(export.classes.items())
    )
    images = (
        {"id": number, "file_name": image.file_name, "width": image.width, "height": image.height}
        for number, image in zip(ids, export.read_images(split), strict=True)
    )
    path = os.path.join(split.folder, _ANNOTATIONS)
    with open(path, "x", encoding="ascii", newline="\n") as file:
        file.write(_START)
        _write_list(file, "categories", categories)
        _write_list(file, "images", images)
        _write_list(file, "annotations", _list_annotations(export.read_images(split), ids))
        file.write("}\n")


def _list_annotations(images: Iterable[Labelled], image_ids: list[int]) -> Iterator[_Entry]:
    count = 0
    for image_id, image in zip(image_ids, images, strict=True):
        for box in image.boxes:
            count += 1
            left, top, right, bottom = image.scale_to_pixels(box)
            entry: _Entry = {
                "id": count,
                "image_id": image_id,
                "category_id": box.number,
                # The records hold float32, so further digits would be rounding noise.
                "bbox": [round(value, 3) for value in (left, top, right - left, bottom - top)],
                "area": round(box.area or 0, 3),
                "iscrowd": int(box.is_crowd),
                "segmentation": box.mask or [],
            }
            if box.is_difficult or box.is_truncated:
                entry["attributes"] = {"difficult": box.is_difficult, "truncated": box.is_truncated}
            yield entry


def _write_list(file: IO[str], name: str, entries: Iterable[_Entry]) -> None:
    """Write one more list of the document, with an entry on each line."""
    file.write(f',\n"{name}": [')
    for number, entry in enumerate(entries):
        file.write(("," if number else "") + "\n" + json.dumps(entry))
    file.write("\n]")
