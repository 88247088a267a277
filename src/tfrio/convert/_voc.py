"""Pascal VOC: one XML file for each image.

    <annotation>
      <filename>a.jpg</filename>
      <size><width>640</width><height>480</height></size>
      <object>
        <name>cat</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>
        <bndbox><xmin>10</xmin><ymin>20</ymin><xmax>110</xmax><ymax>220</ymax></bndbox>
      </object>
    </annotation>

Edges are divided by the image's size with no offset, as in the Object Detection API's own script.
`ImageSets/Main/train.txt` and the like list the splits. The format has no class ids, so a folder
that is written here also gets a label map, and one that is read keeps the ids of that file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from typing import Any
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from tfrio import Dataset, FormatError, SchemaError
from tfrio._hints import hinted
from tfrio.convert._detection import (
    DIFFICULT,
    TRUNCATED,
    VIEW,
    Annotated,
    Box,
    Export,
    Labelled,
    bytes_of,
    finite_number,
    flag,
    merged,
    table_of,
    text_of,
)
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import new_folder, put
from tfrio.convert._image_finder import ImageFinder, by_image, first_splits, parts_of
from tfrio.convert._images_reading import is_image_name
from tfrio.convert._label_map import FILE_NAME, LabelMap, label_map_text
from tfrio.convert._table import Options, Table, Tally

_ANNOTATIONS, _IMAGES = "Annotations", "JPEGImages"
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_SPLIT_LIST = re.compile(r"/imagesets/(?:main/)?(train|val|valid|validation|test|trainval)\.txt$")
_OBJECTS = ".//object"  # some tools put them inside <objects>
_KEPT = ("name", "pose", "truncated", "difficult", "bndbox")
# What warnings call an object's other elements. Any that is not listed is among its "attributes".
_DROPPED = {"part": "parts", "polygon": "polygons", "point": "points", "occluded": "occluded flags"}
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")


def read(inputs: list[Input], options: Options) -> Table:
    images: list[Annotated] = []
    class_lists, tally = [], Tally()
    groups: dict[str, tuple[ImageFinder, list[str]]] = {}
    for source in inputs:  # the files of a glob share their folder's finder
        finder = ImageFinder(source, options)
        files = files_under(source.path) if os.path.isdir(source.path) else [source.path]
        groups.setdefault(finder.source, (finder, []))[1].extend(map(os.path.abspath, files))
    is_whole = all(os.path.isdir(source.path) for source in inputs)
    for finder, files in groups.values():
        xml_files = [path for path in files if path.lower().endswith(".xml") or not is_whole]
        sizes: dict[str, tuple[float, float]] = {}
        annotations = by_image(_pairs(xml_files, finder, options, sizes, tally))
        if not annotations:
            cause = "it has no Pascal VOC annotations, which are XML files with <annotation>"
            raise FormatError(cause, path=finder.source if is_whole else files[0])
        listed = _listed(files, annotations, finder, options)
        for path, split in finder.divided(annotations, listed, is_whole):
            name, file = os.path.basename(path), annotations.get(path)
            boxes = partial(_boxes, file, options.encoding)
            size = sizes.get(file or "", (0, 0))
            images.append(Annotated(path, name, file or path, boxes, split, name, size))
        if options.label_map is None:
            maps = (path for path in files if os.path.basename(path) == FILE_NAME)
            class_lists += [LabelMap.read(path).classes for path in maps if os.path.getsize(path)]
    tally.warn()
    return table_of(images, merged(class_lists), inputs[0].name, options, has_views=True)


def _pairs(
    files: list[str],
    finder: ImageFinder,
    options: Options,
    sizes: dict[str, tuple[float, float]],
    tally: Tally,
) -> Iterator[tuple[str, str]]:
    """Each annotation file with its image. Its stated size goes in `sizes`.

    The image with the XML file's own name comes first, since renaming leaves <filename> stale.
    """
    for file in files:
        root = _parsed(file, options.encoding)
        if root.tag != "annotation":
            tally.add("passed over {} XML files that are not Pascal VOC's", file)
            continue
        if not len(root) and not bytes_of(file).strip():
            tally.add("{} XML files are empty, so their images have no boxes", file)
        stem, stated, places = PurePath(file).stem, _text(root, "filename"), finder.places(file)
        last = "".join(parts_of(stated)[-1:])
        agrees = stem.casefold() in (last.casefold(), PurePath(last).stem.casefold())
        image = (
            finder.find(last if agrees else stem, places, file, far=False)
            or finder.find(stated, places, file)
            or finder.find(stem, places, file)
        )
        if image is None:
            raise finder.missing(stated or stem, file)
        if not agrees and finder.find(stated, places, file, far=False) not in (None, image):
            tally.add("{} files name another image, but go with the one of their own name", file)
        width, height = (
            finite_number(_text(root, f"size/{side}") or 0, f"the {side}", file)
            for side in ("width", "height")
        )
        sizes[file] = width, height
        for element in root.iterfind(_OBJECTS):
            if _is_set(element) and not _has_box(element):
                tally.add("passed over {} objects that have no <bndbox>", file)
        yield image, file


def _listed(
    files: list[str], annotations: dict[str, str], finder: ImageFinder, options: Options
) -> dict[str, str]:
    """The split of each image that `ImageSets` lists. `trainval` takes those in no other list."""
    lists = [(m[1], f) for f in files if (m := _SPLIT_LIST.search(PurePath(f).as_posix().lower()))]
    by_annotation = {file: image for image, file in annotations.items()}
    pairs: list[tuple[str, str]] = []
    for split, file in sorted(lists, key=lambda pair: pair[0] != "train"):
        top = re.split(r"(?i)[/\\]imagesets[/\\](?!.*imagesets)", file)[0]
        places = finder.places(os.path.join(top, _ANNOTATIONS, "_"))
        for name in filter(None, map(str.strip, text_of(file, options.encoding).splitlines())):
            image = by_annotation.get(os.path.join(top, _ANNOTATIONS, f"{name}.xml"))
            if (image := image or finder.find(name, places, file)) is None:
                raise finder.missing(name, file)
            pairs.append((image, split))
    listed = first_splits(pair for pair in pairs if pair[1] != "trainval")
    return listed | {image: split for image, split in pairs if image not in listed}


def _parsed(file: str, encoding: str | None) -> Element:
    """The file's root, with tags in lower case.

    Entities are refused, since they can expand without end or read other files.
    """

    def refuse_entity(name: str, *_: Any) -> None:
        raise FormatError(f"it declares the XML entity {name!r:.40}, which is refused", path=file)

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.lower(), attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    content = text_of(file, encoding) if encoding else bytes_of(file)
    if not content.strip():
        return Element("annotation")
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        advice = "if it is not UTF-8, name its encoding with {}"
        message = hinted(f"not valid XML ({error})", advice, "encoding=")
        raise FormatError(message, path=file) from None
    return builder.close()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _is_set(element: Element) -> bool:
    return any(text.strip() not in ("", "0") for text in element.itertext())


def _has_box(element: Element) -> bool:
    return any(_text(element, f"bndbox/{edge}") for edge in _EDGES)


def _boxes(file: str | None, encoding: str | None) -> list[Box]:
    if file is None:
        return []
    boxes = []
    for element in filter(_has_box, _parsed(file, encoding).iterfind(_OBJECTS)):
        if not (name := _text(element, "name")):
            raise FormatError("an object has no <name>", path=file)
        others = (child.tag for child in element if child.tag not in _KEPT and _is_set(child))
        box = Box(
            [finite_number(_text(element, f"bndbox/{e}"), f"<{e}>", file) for e in _EDGES],
            name,
            is_difficult=flag(_text(element, "difficult"), "<difficult>", file),
            is_truncated=flag(_text(element, "truncated"), "<truncated>", file),
            view=_text(element, "pose") or "Unspecified",
            dropped=sorted({_DROPPED.get(tag, "attributes") for tag in others}),
        )
        boxes.append(box)
    return boxes


def write(dataset: Dataset, folder: str, options: Options) -> int:
    with new_folder(folder, "a Pascal VOC folder", _belongs) as new:
        export = Export(dataset, new, _IMAGES, options, "Pascal VOC", (DIFFICULT, TRUNCATED, VIEW))
        os.mkdir(os.path.join(new, _ANNOTATIONS))
        for image in export:
            put(new, f"{_ANNOTATIONS}/{image.stem}.xml", _xml(image, export.tally))
        put(new, FILE_NAME, label_map_text(export.classes))
    return export.finish()


def _belongs(path: str) -> bool:
    if path.startswith(f"{_IMAGES}/"):
        return is_image_name(path)
    return path == FILE_NAME or (path.startswith(f"{_ANNOTATIONS}/") and path.endswith(".xml"))


def _xml(image: Labelled, tally: Tally) -> bytes:
    def add(parent: Element, **children: Any) -> None:
        for tag, value in children.items():
            if _NOT_IN_XML.search(text := str(value)):
                raise SchemaError(f"XML cannot hold {text!r:.60}, from {image.file_name}")
            SubElement(parent, tag).text = text

    root = Element("annotation")
    add(root, folder=_IMAGES, filename=image.file_name)
    add(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
    add(root, segmented=0)
    for box in image.boxes:
        element = SubElement(root, "object")
        add(element, name=box.name, pose=box.view or "Unspecified")
        add(element, truncated=int(box.is_truncated), difficult=int(box.is_difficult))
        edges = image.in_pixels(box)
        if any(abs(edge - round(edge)) > 0.01 for edge in edges):  # many readers need integers
            tally.add("rounded {} boxes to whole pixels", image.file_name)
        add(SubElement(element, "bndbox"), **dict(zip(_EDGES, map(round, edges), strict=True)))
    indent(root)
    return tostring(root, encoding="unicode").encode() + b"\n"
