"""YOLO: one text file for each image, with a row for each object. Coordinates run from 0 to 1.

    class centre_x centre_y width height     a box; classes count from 0, so a box's id is one more
    class x1 y1 x2 y2 x3 y3 ...              a polygon, which is read as the box around it

    Ultralytics   data.yaml has the names, and for each split a folder or a list of images.
                  The rows for images/train/a.jpg are in labels/train/a.txt.
    Darknet       obj.names has the names, and train.txt and valid.txt list the images.
                  The rows for a.jpg are in a.txt beside it.

It is written in the first layout. PyYAML is imported only for `data.yaml`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any

from tfrio import Dataset, FormatError, LimitError
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._detection import (
    Annotated,
    Box,
    Export,
    finite_number,
    given_label_map,
    merged,
    table_of,
    text_of,
)
from tfrio.convert._files import Input, files_under
from tfrio.convert._folders import new_folder, put
from tfrio.convert._image_finder import ImageFinder, by_image, first_splits, parts_of
from tfrio.convert._images_reading import is_image_name, valid_text
from tfrio.convert._label_map import MAX_ID, MOST_LISTED, Classes
from tfrio.convert._table import Options, Table

_SPLITS = ("train", "val", "valid", "validation", "test")
_NAMES_FILE = re.compile(r"(?i).*\.(names|labels)|classes\.txt")
_ROW_START = re.compile(r"\s*[0-9.]+([ \t,;]+[-+0-9.eE]+){4}")
_UNUSED = "(unused {})"  # the name for a gap in the ids, since YOLO allows no gaps
_MAX_YAML_BYTES = 1 << 22


@dataclass
class _Settings:
    """What a data.yaml, or Darknet's files, say about the labels in and under their folder.

    Attributes:
        classes: None if they have no names.
        splits: The folders or lists of each split's images.
        has_keypoints: Each row is a box and then its keypoints.
    """

    path: str
    classes: Classes | None = None
    splits: dict[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False


def read(inputs: list[Input], options: Options) -> Table:
    images: list[Annotated] = []
    class_lists: list[Classes] = []
    for source in inputs:
        finder = ImageFinder(source, options)
        files = list(files_under(finder.source))
        annotations = by_image(_pairs(files, finder, options))
        if not annotations and finder.root != finder.top:  # the source is a data.yaml on its own
            finder = ImageFinder(Input.at(finder.root), options)
            annotations = by_image(_pairs(list(files_under(finder.root)), finder, options))
        if not annotations:
            cause = "it has no YOLO labels, which are .txt files that are named after images"
            raise FormatError(
                hinted(cause, "{} gives the images' folder", "images="), path=source.name
            )
        if finder.source != finder.top:
            files += [entry.path for entry in list(os.scandir(finder.top)) if entry.is_file()]
        settings = _all_settings(source, files, options)
        listed = _listed(settings, files, finder, options)
        if source.path.lower().endswith(".txt"):
            listed = _own_list(source, annotations, finder, options)
            annotations = {image: annotations[image] for image in listed if image in annotations}
        for path, split in finder.divided(annotations, listed, not source.path.endswith(".txt")):
            name, file = os.path.basename(path), annotations.get(path)
            boxes = partial(_boxes, file, _nearest(settings, file or path), options.encoding)
            images.append(Annotated(path, name, file or path, boxes, split or None, name))
        class_lists += [each.classes for each in settings.values() if each.classes]
    return table_of(images, merged(class_lists), inputs[0].name, options, in_pixels=False)


def _pairs(files: list[str], finder: ImageFinder, options: Options) -> Iterator[tuple[str, str]]:
    """Each label file with its image. Other text files are those with no image and no rows."""
    for file in (path for path in files if path.lower().endswith(".txt")):
        stem, places = PurePath(file).stem, finder.places(file)
        image = finder.find(stem, places, file, far=False)
        if image is None and _ROW_START.match(_start_of(file, options)):
            if (image := finder.find(stem, places, file)) is None:
                raise finder.missing(stem, file)
        elif image is None and not os.path.getsize(file):
            image = finder.find(stem, places, file)
        if image is not None:
            yield image, file


def _start_of(file: str, options: Options) -> str:
    with open(file, encoding=options.encoding or "utf-8-sig", errors="replace") as text:
        return text.read(1000)


def _boxes(file: str | None, settings: _Settings, encoding: str | None) -> list[Box]:
    if file is None:
        return []
    rows = enumerate(map(str.split, text_of(file, encoding).splitlines()), 1)
    return [_box(words, f"line {line}", file, settings) for line, words in rows if words]


def _box(words: list[str], line: str, file: str, settings: _Settings) -> Box:
    index, *values = (finite_number(word, f"a value on {line}", file) for word in words)
    number = int(index) + 1
    if not index.is_integer() or not 1 <= number <= MAX_ID:
        raise FormatError(f"{line} starts with {index:g}, which is not a class from 0", path=file)
    if settings.classes is not None and number not in settings.classes:
        cause = f"{line} has the class {number - 1}, which has no name in {settings.path}"
        raise FormatError(cause, path=file)
    name = str(number - 1) if settings.classes is None else settings.classes[number]
    if len(values) in (4, 5) or (len(values) > 5 and settings.has_keypoints):
        x, y, width, height = values[:4]
        edges = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        rest = "keypoints" if settings.has_keypoints else "scores or track ids"
        return Box(edges, name, number, dropped=[rest] * (len(values) > 4))
    if len(values) < 6 or len(values) % 2:
        cause = f"{line} has {len(words)} values, but a box has 5, and a polygon has pairs after"
        raise FormatError(f"{cause} its class; keypoints need kpt_shape in data.yaml", path=file)
    xs, ys = values[0::2], values[1::2]
    return Box((min(xs), min(ys), max(xs), max(ys)), name, number, dropped=["polygons"])


# Names and splits


def _all_settings(source: Input, files: list[str], options: Options) -> dict[str, _Settings]:
    """The settings of each folder that has some. With none, the label map gives the names."""
    own = os.path.abspath(source.path)
    is_yaml = re.compile(r"(?i)\.ya?ml$").search
    yaml_files = [own] if is_yaml(own) else list(filter(is_yaml, files))
    yaml_files.sort(key=lambda path: os.path.basename(path) != "data.yaml")
    found = [each for path in yaml_files if (each := _from_yaml(path, options))]
    if not found:
        names_files = (path for path in files if _NAMES_FILE.fullmatch(os.path.basename(path)))
        found = [_from_names_file(path, options) for path in names_files]
    settings: dict[str, _Settings] = {}
    for each in found:
        first = settings.setdefault(os.path.dirname(each.path), each)
        if first.classes != each.classes and os.path.basename(first.path) != "data.yaml":
            raise FormatError(f"it and {first.path} list different classes", path=each.path)
    if settings:
        return settings
    if label_map := given_label_map(options):
        return {"": _Settings(label_map.path, label_map.classes)}
    cause = f"{source.name} has no data.yaml, obj.names or classes.txt, so classes have no names"
    warn(hinted(cause, "{} gives them some", "label_map="))
    return {"": _Settings("")}


def _nearest(settings: dict[str, _Settings], path: str) -> _Settings:
    """The settings in the closest folder above a file, or else the first that were found."""
    above = (settings.get(str(folder)) for folder in PurePath(path).parents if len(settings) > 1)
    return next(filter(None, above), None) or next(iter(settings.values()))


def _from_names_file(path: str, options: Options) -> _Settings:
    names = [name.strip() for name in text_of(path, options.encoding).rstrip().splitlines()]
    if "" in names:
        line = names.index("") + 1
        warn(f"{path}: line {line} is blank, so it is skipped; if it is a class, give it a name")
    return _Settings(path, dict(enumerate(filter(None, names), 1)))


def _yaml() -> Any:
    try:
        import yaml
    except ImportError:
        raise ImportError("data.yaml needs PyYAML: pip install 'tfrio[yolo]'") from None
    return yaml


def _from_yaml(path: str, options: Options) -> _Settings | None:
    """None for a YAML file that has no `names`."""
    yaml = _yaml()

    def refuse_tag(_: Any, __: str, node: Any) -> None:
        raise FormatError(f"it has the YAML tag {node.tag!r:.80}, which is refused", path=path)

    # `BaseLoader` builds only text, lists and dicts, so a class called `no` keeps its name.
    loader: Any = type("Loader", (yaml.BaseLoader,), {})
    for prefix in ("tag:yaml.org,2002:python/", "!"):
        loader.add_multi_constructor(prefix, refuse_tag)
    try:
        document = yaml.load(text_of(path, options.encoding, _MAX_YAML_BYTES), loader)
    except RecursionError:
        raise LimitError("the YAML nests too deeply", path=path) from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise FormatError(f"not valid YAML ({cause:.200})", path=path) from None
    if not isinstance(document, dict) or "names" not in document:
        return None
    names = document["names"]
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        re.fullmatch("[0-9]{1,9}", str(index)) and isinstance(name, str) for index, name in pairs
    ):
        raise FormatError("`names` is not a list of names, or names by their numbers", path=path)
    classes = {int(index) + 1: valid_text(name) for index, name in pairs}
    splits = {}
    for split in _SPLITS:
        value = document.get(split)
        entries = value if isinstance(value, list) else [value]
        splits[split] = [e for e in entries if isinstance(e, str) and e not in ("", "null", "~")]
    used = {n: name for n, name in classes.items() if name not in ("", _UNUSED.format(n - 1))}
    return _Settings(path, used, splits, "kpt_shape" in document)


def _listed(
    settings: dict[str, _Settings], files: list[str], finder: ImageFinder, options: Options
) -> dict[str, str]:
    """The split of each image that the settings, or lists such as train.txt, give one.

    An image that is in several splits is in the first. Where each of several folders has its own
    data.yaml, the folders are the splits.
    """
    entries = [
        (split, e, s.path) for s in settings.values() for split, es in s.splits.items() for e in es
    ]
    if len(settings) > 1 or not entries:
        lists = {PurePath(p).stem.lower(): p for p in reversed(files) if p.lower().endswith(".txt")}
        entries = [(split, lists[split], lists[split]) for split in _SPLITS if split in lists]
    # Ultralytics requires `val`, so a set with one split gives the same folder for both.
    first_split_of = {entry: split for split, entry, _ in reversed(entries)}
    pairs: list[tuple[str, str]] = []
    for split, entry, origin in entries:
        if split != first_split_of[entry]:
            continue
        if entry.lower().endswith(".txt"):
            list_file = _by_ending(entry, files)
            images = _in_list(list_file, finder, options) if list_file else []
        else:
            folder = _by_ending(entry, [f for f in finder.holders if len(f) >= len(finder.root)])
            images = [p for p in finder.images if folder and p.startswith(folder + os.sep)]
        if not images and origin != entry and split != "test":
            warn(f"{origin} gives {entry!r:.200} for {split}, but that has no images here")
        pairs += [(image, split) for image in images]
    return first_splits(pairs)


def _by_ending(name: str, paths: list[str]) -> str | None:
    """The one path that ends most like a name, which may be from another machine."""
    parts = [part.casefold() for part in parts_of(name)][-64:]
    for start in range(len(parts)):
        ending = os.sep + os.sep.join(parts[start:])
        if found := [path for path in paths if path.casefold().endswith(ending)]:
            return found[0] if len(found) == 1 else None
    return None


def _in_list(file: str, finder: ImageFinder, options: Options) -> list[str]:
    """The images that a list names. A label file with no image has been refused already."""
    places = finder.places(file, PurePath(file).stem)
    names = [name for name in text_of(file, options.encoding).splitlines() if name.strip()]
    images = {name: finder.find(name, places, file) for name in names}
    if absent := [name for name, image in images.items() if image is None]:
        warn(
            f"passed over {len(absent)} images that {file} lists but are missing: {absent[0]:.200}"
        )
    return [image for image in images.values() if image]


def _own_list(
    source: Input, annotations: dict[str, str], finder: ImageFinder, options: Options
) -> dict[str, str]:
    """The images of a source that is one list of images, or one label file. They have no split."""
    path = os.path.abspath(source.path)
    own = [image for image, file in annotations.items() if file == path]
    return dict.fromkeys(own or _in_list(path, finder, options), "")


def write(dataset: Dataset, folder: str, options: Options) -> int:
    yaml = _yaml()
    with new_folder(folder, "a YOLO folder", _belongs) as new:
        export = Export(dataset, new, "images", options, "YOLO", ())
        # Each index is the id minus one, even with gaps, so that train and test get the same ones.
        ids = sorted(export.classes)
        if ids and ids[-1] <= MOST_LISTED:
            ids = list(range(1, ids[-1] + 1))
        indices: dict[int | None, int] = {number: index for index, number in enumerate(ids)}
        os.mkdir(os.path.join(new, "labels"))
        for image in export:
            rows = (f"{indices[box.number]} {_centre_and_size(box)}\n" for box in image.boxes)
            put(new, f"labels/{image.stem}.txt", "".join(rows).encode())
        names = {i: export.classes.get(number, _UNUSED.format(i)) for i, number in enumerate(ids)}
        settings = {"train": "images", "val": "images", "nc": len(names), "names": names}
        put(new, "data.yaml", yaml.safe_dump(settings, sort_keys=False).encode())
    return export.finish()


def _centre_and_size(box: Box) -> str:
    left, top, right, bottom = box.edges
    values = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return " ".join(f"{value:.8f}" for value in values)


def _belongs(path: str) -> bool:
    if path.startswith("images/"):
        return is_image_name(path)
    is_label = path.startswith("labels/") and path.endswith(".txt")
    return is_label or path in ("data.yaml", "labels.cache")
