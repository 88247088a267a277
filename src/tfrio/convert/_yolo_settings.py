"""What a YOLO set says about its labels: the names of the classes, and each split's images.

    Ultralytics   data.yaml has the names, and for each split a folder or a list of images.
    Darknet       obj.names has the names, and train.txt and valid.txt list the images.

PyYAML is imported only for `data.yaml`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._annotation_files import read_lines, read_text
from tfrio.convert._class_folders import valid_text
from tfrio.convert._files import Input
from tfrio.convert._image_finder import ImageFinder, split_path
from tfrio.convert._label_map import Classes, read_given_label_map
from tfrio.convert._links import is_inside
from tfrio.convert._source_splits import SPLITS, VALIDATION, assign_splits, split_of_folder
from tfrio.convert._table import ConvertOptions
from tfrio.errors import FormatError, LimitError

DATA_YAML = "data.yaml"
UNUSED = "(unused {})"  # the name for a gap in the ids, since YOLO allows no gaps

_NAMES_FILE = re.compile(r"(?i).*\.(names|labels)|classes\.txt")
_MAX_YAML_BYTES = 1 << 22
_MOST_PARTS = 64  # of a path, counted from its end


@dataclass
class Settings:
    """What a data.yaml, or Darknet's files, say about the labels in and under their folder.

    Attributes:
        classes: None if they have no names.
        splits: The folders or lists of each split's images.
        has_keypoints: They say that each row is a box and then its keypoints.
        has_polygons: They say that longer rows are polygons.
    """

    path: str
    classes: Classes | None = None
    splits: dict[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False
    has_polygons: bool = False


def import_yaml() -> Any:
    """Return the module, or say which extra it is in."""
    try:
        import yaml
    except ImportError:
        raise ImportError("data.yaml needs PyYAML: pip install 'tfrio[yolo]'") from None
    return yaml


def read_settings(source: Input, files: list[str], finder: ImageFinder) -> dict[str, Settings]:
    """Return the settings of each folder that has some. With none, a label map gives the names."""
    own, options = os.path.abspath(source.path), finder.options
    yaml_files = [own] if _is_yaml(own) else list(filter(_is_yaml, files))
    yaml_files.sort(key=lambda path: os.path.basename(path) != DATA_YAML)
    found = list(filter(None, (_read_yaml(path, options) for path in yaml_files)))
    if not found:
        names_files = (path for path in files if _NAMES_FILE.fullmatch(os.path.basename(path)))
        found = [_read_names(path, options) for path in names_files]
    settings: dict[str, Settings] = {}
    for each in found:
        first = settings.setdefault(os.path.dirname(each.path), each)
        if first.classes != each.classes and os.path.basename(first.path) != DATA_YAML:
            raise FormatError(f"it and {first.path} list different classes", path=each.path)
    if settings:
        return settings
    above = os.path.join(os.path.dirname(finder.top), DATA_YAML)
    if split_of_folder(os.path.basename(finder.top)) and os.path.isfile(above):
        shared = _read_yaml(above, options)  # the source is one split of a larger set
        if shared is not None:
            return {"": replace(shared, splits={})}
    label_map = read_given_label_map(options)
    if label_map:
        return {"": Settings(label_map.path, label_map.classes)}
    cause = f"{source.name} has no data.yaml, obj.names or classes.txt, so classes have no names"
    warn(hinted(cause, "{} gives them some", "label_map="))
    return {"": Settings("")}


def find_settings(settings: dict[str, Settings], file: str) -> Settings:
    """Return the settings in the closest folder above a label file, or else the only names."""
    first, *others = settings.values()
    if not others:
        return first
    for folder in map(str, PurePath(file).parents):
        if folder in settings:
            return settings[folder]
    for other in others:
        if other.classes != first.classes:
            cause = f"its classes could be those of {first.path} or of {other.path}"
            raise FormatError(cause, path=file)
    return first


def _is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _read_names(path: str, options: ConvertOptions) -> Settings:
    names = read_lines(path, options)
    while names and not names[-1]:
        names.pop()
    if "" in names:
        cause = f"line {names.index('') + 1} is blank, so the later classes' numbers are unclear"
        raise FormatError(f"{cause}; delete the line, or give that class a name", path=path)
    return Settings(path, dict(enumerate(names, 1)))


def _read_yaml(path: str, options: ConvertOptions) -> Settings | None:
    """Return None for a YAML file that has no `names`."""
    document = _parse_yaml(path, options)
    if not isinstance(document, dict) or "names" not in document:
        return None
    names = document["names"]
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        re.fullmatch("[0-9]{1,9}", str(index)) and isinstance(name, str) for index, name in pairs
    ):
        raise FormatError("`names` is not a list of names, or names by their numbers", path=path)
    classes = {
        int(index) + 1: valid_text(name)
        for index, name in pairs
        if name not in ("", UNUSED.format(index))
    }
    splits = {}
    for split in SPLITS:
        value = document.get(split)
        entries = value if isinstance(value, list) else [value]
        splits[split] = [e for e in entries if isinstance(e, str) and e not in ("", "null", "~")]
    has_polygons = document.get("task") in ("segment", "obb")
    return Settings(path, classes, splits, "kpt_shape" in document, has_polygons)


def _parse_yaml(path: str, options: ConvertOptions) -> object:
    yaml = import_yaml()

    def refuse_tag(_: object, __: str, node: Any) -> None:
        raise FormatError(f"it has the YAML tag {node.tag!r:.80}, which is refused", path=path)

    # `BaseLoader` builds only text, lists and dicts, so a class called `no` keeps its name.
    loader: Any = type("Loader", (yaml.BaseLoader,), {})
    for prefix in ("tag:yaml.org,2002:python/", "!"):
        loader.add_multi_constructor(prefix, refuse_tag)
    try:
        return yaml.load(read_text(path, options, _MAX_YAML_BYTES), loader)
    except RecursionError:
        raise LimitError("the YAML nests too deeply", path=path) from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise FormatError(f"not valid YAML ({cause:.200})", path=path) from None


def read_splits(
    settings: Collection[Settings], lists: Collection[str], finder: ImageFinder
) -> dict[str, str]:
    """Return the split of each image that the settings, or else lists such as train.txt, give.

    Args:
        lists: The source's text files that are not labels.
    """
    members: dict[str, list[str]] = {}
    for each in settings:
        entries = [(split, entry) for split, given in each.splits.items() for entry in given]
        # Among several sets, one that gives the same folder for all splits goes by folder names.
        if len(settings) > 1 and len({entry for _, entry in entries}) == 1:
            continue
        scope = os.path.dirname(each.path) if len(settings) > 1 else ""
        for split, entry in entries:
            if split in VALIDATION and entry in each.splits["test"] and _is_in_test(entry):
                continue  # a set with no validation split validates on its test split
            images = _list_entry(entry, each.path, scope, lists, finder)
            members.setdefault(split, []).extend(images)
            if not images and split != "test":
                warn(f"{each.path} gives {entry!r:.200} for {split}, but that has no images here")
    if not members:
        for file in lists:
            split = PurePath(file).stem.lower()
            if split in SPLITS:
                members.setdefault(split, []).extend(read_list(file, finder))
    return assign_splits(members)


def _is_in_test(entry: str) -> bool:
    return "test" in map(split_of_folder, split_path(entry)[-2:])


def _list_entry(
    entry: str, origin: str, scope: str, lists: Collection[str], finder: ImageFinder
) -> list[str]:
    """Return the images of a folder or list that a data.yaml names."""
    is_list = entry.lower().endswith(".txt")
    paths = lists if is_list else finder.holders
    path: str | None = os.path.normpath(os.path.join(os.path.dirname(origin), entry))
    if path not in paths:
        path = _match_ending(entry, [each for each in paths if not scope or is_inside(each, scope)])
    if path is None:
        return []
    if is_list:
        return read_list(path, finder)
    start = os.path.join(path, "")
    return [image for image in finder.images if image.startswith(start)]


def _match_ending(name: str, paths: list[str]) -> str | None:
    """Return the one path that ends most like a name, which may be from another machine."""
    parts = split_path(name.casefold())[-_MOST_PARTS:]
    for start in range(len(parts)):
        if start == len(parts) - 1 and start > 0 and split_of_folder(parts[start - 1]):
            return None  # "train/images" is missing, and another "images" is not train's
        ending = os.sep + os.sep.join(parts[start:])
        found = [path for path in paths if path.casefold().endswith(ending)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def read_list(file: str, finder: ImageFinder) -> list[str]:
    """Return the images that a list names."""
    places = finder.find_places(file, PurePath(file).stem)
    images = []
    for name in filter(None, read_lines(file, finder.options)):
        image = finder.find(name, places, file)
        if image is None:
            finder.report_missing(name, file)
        else:
            images.append(image)
    return images
