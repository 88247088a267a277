"""Pascal VOC: one XML file for each image.

    <annotation>
      <filename>a.jpg</filename>
      <size><width>640</width><height>480</height></size>
      <object>
        <name>cat</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>
        <bndbox><xmin>10</xmin><ymin>20</ymin><xmax>110</xmax><ymax>220</ymax></bndbox>
      </object>
    </annotation>

The devkit counts pixels from 1 and includes both ends, so a whole image runs from 1 to its width.
Labelling tools mostly write edges that run from 0. A file follows the devkit if it says so, with
`<source><annotation>PASCAL VOC...`, as the official sets do and as the files written here do.

`ImageSets/Main/train.txt` and the like list the splits. The format has no class ids, so a folder
that is written here also gets a label map, and one that is read keeps the ids of that file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from tfrio import Dataset
from tfrio._hints import hinted
from tfrio.convert._annotation_files import (
    parse_flag,
    parse_number,
    read_bytes,
    read_lines,
    read_text,
    skip_or_raise,
)
from tfrio.convert._boxes import DIFFICULT, TRUNCATED, VIEW, Box, Size
from tfrio.convert._class_ids import merge_classes
from tfrio.convert._detection_reading import Annotated, build_table
from tfrio.convert._detection_writing import Export, Labelled, Layout
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import put
from tfrio.convert._image_finder import (
    ImageFinder,
    allow_dataset_folders,
    index_by_image,
    split_path,
)
from tfrio.convert._images_reading import is_image_name
from tfrio.convert._label_map import FILE_NAME, Classes, format_label_map, read_own_label_maps
from tfrio.convert._links import is_inside
from tfrio.convert._source_splits import assign_splits
from tfrio.convert._table import ConvertOptions, Table, Tally
from tfrio.errors import FormatError, SchemaError

_ANNOTATIONS = "Annotations"
_LAYOUT = Layout("Pascal VOC", "JPEGImages", (DIFFICULT, TRUNCATED, VIEW))
_DEVKIT = "PASCAL VOC"
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_SPLIT_LIST = re.compile(r"/imagesets/(?:main/)?(train|val|valid|validation|test|trainval)\.txt$")
_OBJECTS = ".//object"  # some tools put them inside <objects>
_KEPT = ("name", "pose", "truncated", "difficult", "bndbox")
# What warnings call an object's other elements. Any that is not listed is among its "attributes".
_DROPPED = {"part": "parts", "polygon": "polygons", "point": "points", "occluded": "occluded flags"}
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    options, tally = allow_dataset_folders(inputs, options), Tally()
    groups: dict[str, tuple[ImageFinder, list[str]]] = {}
    for source in inputs:  # the files of a glob share their folder's finder
        finder = ImageFinder(source, options, tally)
        files = files_under(source.path) if os.path.isdir(source.path) else [source.path]
        groups.setdefault(finder.source, (finder, []))[1].extend(map(os.path.abspath, files))
    is_whole = all(os.path.isdir(source.path) for source in inputs)
    images: list[Annotated] = []
    class_lists: list[Classes] = []
    for finder, files in groups.values():
        images += _list_images(files, finder, is_whole)
        class_lists += read_own_label_maps(files, options)
    classes = merge_classes(class_lists)
    return build_table(images, classes, inputs[0].name, options, tally, has_views=True)


def _list_images(files: list[str], finder: ImageFinder, is_whole: bool) -> Iterator[Annotated]:
    sizes: dict[str, Size] = {}
    exported: set[str] = set()
    pairs = []
    for file in files:
        if is_whole and not file.lower().endswith(".xml"):
            continue
        root = _parse_xml(file, finder.options)
        if root.tag != "annotation":
            finder.tally.add("passed over {} XML files that are not Pascal VOC's", file)
            continue
        sizes[file] = _read_size(root, file)
        if _is_early_export(root, file):
            exported.add(file)
        image = _find_image(root, file, finder)
        if image is not None:
            _check_objects(root, file, finder)
            pairs.append((image, file))
    if not sizes:
        cause = "it has no Pascal VOC annotations, which are XML files with <annotation>"
        raise FormatError(cause, path=finder.source if is_whole else files[0])
    annotations = index_by_image(pairs)
    listed = _read_splits(files, annotations, finder)
    for path, split in finder.list_images(annotations, listed, is_whole):
        name = os.path.basename(path)
        if path in annotations:
            file = annotations[path]
            read_boxes = partial(_read_boxes, file, finder.options)
            exif = "ignore" if file in exported else None
            yield Annotated(path, name, file, read_boxes, split, name, sizes[file], exif=exif)
        else:
            yield Annotated(path, name, path, list, split, name)


def _is_early_export(root: Element, file: str) -> bool:
    """Return whether version 0.2 wrote a file. It kept EXIF tags, and its boxes ignore them."""
    tags = [child.tag for child in root if child.tag != "object"]
    if tags != ["folder", "filename", "size", "segmented"]:
        return False
    label_map = PurePath(file).parent.parent / FILE_NAME
    return _get_text(root, "folder") == _LAYOUT.images and os.path.isfile(label_map)


def _read_size(root: Element, file: str) -> Size:
    width = parse_number(_get_text(root, "size/width") or 0, "the width", file)
    height = parse_number(_get_text(root, "size/height") or 0, "the height", file)
    return width, height


def _find_image(root: Element, file: str, finder: ImageFinder) -> str | None:
    """Return the image with the XML file's own name, as the devkit does, or else its <filename>.

    Renaming files leaves <filename> stale.
    """
    places = finder.find_places(file)
    stem, stated = PurePath(file).stem, _get_text(root, "filename")
    parts = split_path(stated)
    last = parts[-1] if parts else stem
    agrees = stem.casefold() in (last.casefold(), PurePath(last).stem.casefold())
    own_name = last if agrees else stem
    own = finder.find_near(own_name, places, file)
    if own is not None:
        other = own if stated == own_name else finder.find_near(stated, places, file) or own
        if other != own and not agrees:
            message = "{} files name another image, but go with the one of their own name"
            finder.tally.add(message, file)
        is_in_subfolder = agrees and is_inside(other, os.path.dirname(own))
        names = [stated if is_in_subfolder and other != own else own_name]
    elif len(parts) > 1:
        names = [stated] if agrees else [stated, stem]
    else:
        names = _add_folder([last, stem], root, finder)
    for name in names:
        image = finder.claim(name, places, file)
        if image is not None:
            return image
    finder.report_missing(stated or stem, file)
    return None


def _add_folder(names: list[str], root: Element, finder: ImageFinder) -> list[str]:
    """Put <folder> before each name, if the source has such a folder of images."""
    folder = _get_text(root, "folder")
    return [f"{folder}/{name}" for name in names] if finder.has_folder(folder) else names


def _check_objects(root: Element, file: str, finder: ImageFinder) -> None:
    if not len(root) and not read_bytes(file, finder.options).strip():
        finder.tally.add("{} XML files are empty, so their images have no boxes", file)
    for element in root.iterfind(_OBJECTS):
        if _is_set(element) and not _has_box(element):
            cause = "an object has no <bndbox>"
            skip_or_raise("objects with no box", cause, file, finder.options, finder.tally)


def _read_splits(
    files: list[str], annotations: dict[str, str], finder: ImageFinder
) -> dict[str, str]:
    """Return the split of each image that `ImageSets` lists. `trainval` takes those in no other."""
    by_annotation = {file: image for image, file in annotations.items()}
    members: dict[str, list[str]] = {}
    for file in files:
        match = _SPLIT_LIST.search(PurePath(file).as_posix().lower())
        if match is None:
            continue
        top = re.split(r"(?i)[/\\]imagesets[/\\](?!.*imagesets)", file)[0]
        places = finder.find_places(os.path.join(top, _ANNOTATIONS, "_"))
        for name in filter(None, read_lines(file, finder.options)):
            image = by_annotation.get(os.path.join(top, _ANNOTATIONS, f"{name}.xml"))
            image = image or finder.find(name, places, file)
            if image is None:
                finder.report_missing(name, file)
            else:
                members.setdefault(match[1], []).append(image)
    in_trainval = members.pop("trainval", [])
    listed = assign_splits(members)
    return listed | {image: "trainval" for image in in_trainval if image not in listed}


def _parse_xml(file: str, options: ConvertOptions) -> Element:
    """Return the file's root, with tags in lower case.

    Entities are refused, since they can expand without end or read other files.
    """

    def refuse_entity(name: str, *_: object) -> None:
        raise FormatError(f"it declares the XML entity {name!r:.40}, which is refused", path=file)

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.lower(), attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    # XML declares its own encoding, which the parser follows if it is given bytes.
    content = read_text(file, options) if options.encoding else read_bytes(file, options)
    if not content.strip():
        return Element("annotation")
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        advice = "if it is not UTF-8, name its encoding with {}"
        message = hinted(f"not valid XML ({error})", advice, "encoding=")
        raise FormatError(message, path=file) from None
    return builder.close()


def _get_text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _is_set(element: Element) -> bool:
    return any(text.strip() not in ("", "0") for text in element.itertext())


def _has_box(element: Element) -> bool:
    return any(_get_text(element, f"bndbox/{edge}") for edge in _EDGES)


def _read_boxes(file: str, options: ConvertOptions) -> list[Box]:
    root = _parse_xml(file, options)
    first_pixel = 1 if _get_text(root, "source/annotation").upper().startswith(_DEVKIT) else 0
    boxes = []
    for element in filter(_has_box, root.iterfind(_OBJECTS)):
        name = _get_text(element, "name")
        if not name:
            raise FormatError("an object has no <name>", path=file)
        left, top, right, bottom = (
            parse_number(_get_text(element, f"bndbox/{edge}"), f"<{edge}>", file) for edge in _EDGES
        )
        others = (child.tag for child in element if child.tag not in _KEPT and _is_set(child))
        box = Box(
            (left - first_pixel, top - first_pixel, right, bottom),
            name,
            is_difficult=parse_flag(_get_text(element, "difficult"), "<difficult>", file),
            is_truncated=parse_flag(_get_text(element, "truncated"), "<truncated>", file),
            view=_get_text(element, "pose") or "Unspecified",
            dropped=sorted({_DROPPED.get(tag, "attributes") for tag in others}),
        )
        boxes.append(box)
    return boxes


def write(
    splits: Mapping[str | None, Dataset], folder: str, options: ConvertOptions
) -> dict[str | None, int]:
    export = Export(splits, folder, options, _LAYOUT)
    for split in export.splits.values():
        os.mkdir(os.path.join(split.folder, _ANNOTATIONS))
        for image in export.read_images(split):
            put(split.folder, f"{_ANNOTATIONS}/{image.stem}.xml", _format_xml(image, export.tally))
        put(split.folder, FILE_NAME, format_label_map(export.classes))
    return export.finish()


def belongs(path: str) -> bool:
    """Return whether an export writes files such as this one, so that it may replace it."""
    if path.startswith(f"{_LAYOUT.images}/"):
        return is_image_name(path)
    return path == FILE_NAME or (path.startswith(f"{_ANNOTATIONS}/") and path.endswith(".xml"))


def _format_xml(image: Labelled, tally: Tally) -> bytes:
    def add(parent: Element, **children: object) -> None:
        for tag, value in children.items():
            text = str(value)
            if _NOT_IN_XML.search(text):
                raise SchemaError(f"XML cannot hold {text!r:.60}, from {image.file_name}")
            SubElement(parent, tag).text = text

    root = Element("annotation")
    add(root, folder=_LAYOUT.images, filename=image.file_name)
    add(SubElement(root, "source"), annotation=_DEVKIT)
    add(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
    add(root, segmented=0)
    for box in image.boxes:
        element = SubElement(root, "object")
        add(element, name=box.name, pose=box.view or "Unspecified")
        add(element, truncated=int(box.is_truncated), difficult=int(box.is_difficult))
        left, top, right, bottom = image.scale_to_pixels(box)
        xmin, xmax = _round_to_pixels(left, right, image.width)
        ymin, ymax = _round_to_pixels(top, bottom, image.height)
        shifts = xmin - 1 - left, ymin - 1 - top, xmax - right, ymax - bottom
        if max(map(abs, shifts)) > 0.01:
            tally.add("rounded {} boxes to whole pixels", image.file_name)
        add(SubElement(element, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    indent(root)
    return tostring(root, encoding="unicode").encode() + b"\n"


def _round_to_pixels(start: float, stop: float, side: int) -> tuple[int, int]:
    """Return the first and last pixel between two edges, from 1. There is always at least one."""
    first = min(round(start) + 1, side)
    return first, max(round(stop), first)
