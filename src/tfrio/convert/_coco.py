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
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

from tfrio import Dataset, FormatError, LimitError
from tfrio._warnings import warn
from tfrio.convert._detection import (
    AREA,
    CROWD,
    DIFFICULT,
    TRUNCATED,
    Annotated,
    Box,
    Export,
    finite_number,
    flag,
    merged,
    renumbering,
    table_of,
    text_of,
)
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import new_folder
from tfrio.convert._image_finder import ImageFinder, parts_of, split_in_name, split_of_folders
from tfrio.convert._images_reading import is_image_name, valid_text
from tfrio.convert._label_map import Classes
from tfrio.convert._table import Options, Table

_ANNOTATIONS, _IMAGES = "annotations.json", "images"
_MAX_BYTES = 1 << 32  # COCO's own largest file has about a ninth of this
# The official download has these beside `instances_*.json`, about the same images.
_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|panoptic_|stuff_")
_KEPT = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "difficult", "truncated"}
# What warnings call an annotation's other keys. Any that is not listed is among its "attributes".
_DROPPED = {
    "segmentation": "polygons or masks",
    "keypoints": "keypoints",
    "num_keypoints": "keypoints",
    "caption": "captions",
    "score": "scores",
}


def read(inputs: list[Input], options: Options) -> Table:
    images: list[Annotated] = []
    class_lists = []
    for source in inputs:
        finder = ImageFinder(source, options)
        for file, document in _documents(source, options):
            try:
                categories = _categories(document, file.name)
                images += _images(document, file, categories, finder)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
                raise FormatError(f"an entry is malformed: {cause}", path=file.name) from None
            class_lists.append(dict(categories.values()))
    return table_of(images, merged(class_lists), inputs[0].name, options)


def _documents(source: Input, options: Options) -> Iterator[tuple[Input, Any]]:
    """The source's annotation files, each with its content."""
    is_folder = os.path.isdir(source.path)
    files = [source]
    if is_folder:
        files = [Input.at(p) for p in files_under(source.path) if p.lower().endswith(".json")]
    has_instances = any(os.path.basename(f.path).startswith("instances_") for f in files)
    others = []
    for file in files:
        is_other = has_instances and _OTHER_TASKS.match(os.path.basename(file.path))
        document = None if is_other else _parsed(file, options.encoding)
        if isinstance(document, dict) and isinstance(document.get("images"), list):
            yield file, document
        else:
            others.append(file.name)
    if len(others) == len(files):
        subject = "it holds no" if is_folder else "it is not a"
        raise FormatError(f'{subject} COCO file, which has a list of "images"', path=source.name)
    if others:
        warn(f"passed over {len(others)} JSON files that are not COCO's boxes, such as {others[0]}")


def _parsed(file: Input, encoding: str | None) -> Any:
    def without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
        """Polygons are most of a file. To save memory, keep only whether there was one."""
        if "segmentation" in entry:
            entry["segmentation"] = bool(entry["segmentation"])
        return entry

    try:
        return json.loads(text_of(file, encoding, _MAX_BYTES), object_hook=without_outlines)
    except RecursionError:
        raise LimitError("the JSON nests too deeply", path=file.name) from None
    except ValueError as error:
        raise FormatError(f"not valid JSON ({error})", path=file.name) from None


def _id(value: Any) -> str:
    """An id in one form, since a file may have 7 in one place, and "7" or 7.0 in another."""
    if not isinstance(value, int | float | str):
        raise TypeError(f"{value!r:.40} is not an id")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _categories(document: Any, origin: str) -> dict[str, tuple[int, str]]:
    """The id in a label map and the name, for each of the file's own ids."""
    entries = document.get("categories") or []
    names: Classes = {}
    for entry in entries:
        number, name = int(_id(entry["id"])), valid_text(str(entry["name"]))
        if entry["name"] is None or not name.strip():
            raise FormatError(f"the category {number} has no name", path=origin)
        if names.setdefault(number, name) != name:
            raise FormatError(f"two categories have the id {number}", path=origin)
    # Category 0 is often not a real class: it is the background, or in Roboflow's exports the
    # parent of the others. If no box uses it, it is removed, so that the other ids need not change.
    parents = {entry.get("supercategory") for entry in entries if _id(entry["id"]) != "0"}
    if 0 in names and (names[0] in parents or names[0].strip("_").lower() == "background"):
        used = (_id(entry.get("category_id", "")) for entry in document.get("annotations") or ())
        if "0" not in used:
            del names[0]
    return {str(old): (new, names[old]) for old, new in renumbering(names).items()}


def _images(
    document: Any, file: Input, categories: dict[str, tuple[int, str]], finder: ImageFinder
) -> list[Annotated]:
    origin, path = file.name, os.path.abspath(file.path)
    entries: dict[str, list[Any]] = {}
    for image in document["images"]:
        if (image_id := _id(image["id"])) in entries:
            raise FormatError(f"two images have the id {image_id:.60}", path=origin)
        entries[image_id] = []
    boxless = 0
    for entry in document.get("annotations") or ():
        if (image_id := _id(entry["image_id"])) not in entries:
            cause = f"an annotation is of the image {image_id:.60}"
            raise FormatError(f'{cause}, which is not among the "images"', path=origin)
        if entry.get("bbox"):
            entries[image_id].append(entry)
        else:
            boxless += 1
    if boxless:
        warn(f'passed over {boxless} annotations that have no "bbox" in {origin}')

    stem = os.path.basename(origin).rpartition(".")[0]
    split = split_in_name(stem) or split_of_folders(path, os.path.dirname(finder.top))
    own_folders = dict.fromkeys([*parts_of(stem.rpartition("_")[2]), *filter(None, [split])])
    places = finder.places(path, *own_folders)
    found = []
    for image, (image_id, own) in zip(document["images"], entries.items(), strict=True):
        name = str(image.get("file_name") or image.get("coco_url") or image["file_name"])
        if (image_path := finder.find(name, places, origin)) is None:
            raise finder.missing(name, origin)
        parts = parts_of(name)
        is_exact = image_path.endswith(os.sep + os.sep.join(parts))
        name = "/".join(parts) if is_exact else os.path.basename(image_path)
        width, height = (
            finite_number(image.get(side) or 0, f"the {side} of {name}", origin)
            for side in ("width", "height")
        )
        boxes = partial(_boxes, own, categories, name, origin)
        found.append(Annotated(image_path, name, origin, boxes, split, image_id, (width, height)))
    return found


def _boxes(
    entries: list[Any], categories: dict[str, tuple[int, str]], image: str, origin: str
) -> list[Box]:
    boxes = []
    what = f"a value in an annotation of {image}"
    for entry in entries:
        bbox, category = entry["bbox"], entry.get("category_id")
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise FormatError(f"a bbox of {image} is {bbox!r:.80}, not four numbers", path=origin)
        if not isinstance(category, int | float | str) or _id(category) not in categories:
            cause = f"a box of {image} has the category {category!r:.40}"
            raise FormatError(f'{cause}, which is not among the "categories"', path=origin)
        number, name = categories[_id(category)]
        left, top, width, height = (finite_number(value, what, origin) for value in bbox)
        area, crowd = entry.get("area"), entry.get("iscrowd")
        if isinstance(attributes := entry.get("attributes"), dict):  # as CVAT writes them
            entry = attributes | entry | {"attributes": None}
        others = (key for key, value in entry.items() if value and key not in _KEPT)
        box = Box(
            (left, top, left + width, top + height),
            name,
            number,
            flag(crowd, what, origin),
            flag(entry.get("difficult"), what, origin),
            flag(entry.get("truncated"), what, origin),
            None if area is None else finite_number(area, what, origin),
            dropped=sorted({_DROPPED.get(key, "attributes") for key in others}),
        )
        boxes.append(box)
    return boxes


def write(dataset: Dataset, folder: str, options: Options) -> int:
    with new_folder(folder, "a COCO folder", _belongs) as new:
        export = Export(dataset, new, _IMAGES, options, "COCO", (CROWD, DIFFICULT, TRUNCATED, AREA))
        ids = _image_ids([image.source_id for image in export])
        export.keeps_source_ids = ids is not None
        ids = ids or list(range(1, export.count + 1))
        categories = (
            {"id": number, "name": name, "supercategory": "none"}
            for number, name in sorted(export.classes.items())
        )
        images = (
            {
                "id": number,
                "file_name": image.file_name,
                "width": image.width,
                "height": image.height,
            }
            for number, image in zip(ids, export, strict=True)
        )
        with open(os.path.join(new, _ANNOTATIONS), "x", encoding="ascii", newline="\n") as file:
            file.write('{"info": {}, "licenses": []')  # pycocotools needs "info" to score results
            _write_list(file, "categories", categories)
            _write_list(file, "images", images)
            _write_list(file, "annotations", _annotations(export, ids))
            file.write("}\n")
    return export.finish()


def _belongs(path: str) -> bool:
    return path == _ANNOTATIONS or (path.startswith(f"{_IMAGES}/") and is_image_name(path))


def _image_ids(source_ids: list[str]) -> list[int] | None:
    """The records' own ids, if they are distinct integers."""
    own = [int(text) for text in source_ids if re.fullmatch(r"[0-9]{1,18}", text)]
    return own if len(set(own)) == len(source_ids) else None


def _annotations(export: Export, image_ids: list[int]) -> Iterator[dict[str, Any]]:
    count = 0
    for image_id, image in zip(image_ids, export, strict=True):
        for box in image.boxes:
            count += 1
            left, top, right, bottom = image.in_pixels(box)
            flags = {"difficult": box.is_difficult, "truncated": box.is_truncated}
            yield {
                "id": count,
                "image_id": image_id,
                "category_id": box.number,
                # The records hold float32, so further digits would be rounding noise.
                "bbox": [round(value, 3) for value in (left, top, right - left, bottom - top)],
                "area": round(box.area or 0, 3),
                "iscrowd": int(box.is_crowd),
                "segmentation": [],
                **({"attributes": flags} if any(flags.values()) else {}),
            }


def _write_list(file: IO[str], name: str, entries: Iterable[dict[str, Any]]) -> None:
    """One more list of the document, with an entry on each line."""
    file.write(f',\n"{name}": [')
    for number, entry in enumerate(entries):
        file.write(("," if number else "") + "\n" + json.dumps(entry))
    file.write("\n]")
