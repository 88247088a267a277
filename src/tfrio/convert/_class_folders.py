"""Folders laid out as `class/file` or `split/class/file`, which hold images or any other files.

The top folders are splits if each is named after a different one, and otherwise they are classes.
A class has the same number in every split.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tfrio import FormatError, LimitError, SchemaError
from tfrio._storage.names import is_hidden
from tfrio._warnings import warn
from tfrio.convert._files import Input, files_under
from tfrio.convert._label_map import MOST_LISTED, LabelMap, read_given_label_map
from tfrio.convert._links import check_links
from tfrio.convert._splits import split_in_name
from tfrio.convert._table import ConvertOptions


class Entry(NamedTuple):
    """One file of a folder. `name` is its path within the folder of its class, if it has one."""

    path: str
    label: str | None
    name: str
    split: str | None


class _Root(NamedTuple):
    """A folder of class folders, which may be one split of a source; or a single file."""

    path: str
    name: str
    split: str | None = None


class ClassFolders:
    """The files of a source, with their classes and splits. Iterating lists them again.

    Args:
        is_member: Says by a file's path whether it is to be read.
        pass_over: Is called with the path of each other file.

    Attributes:
        parts: The number of files in each of the source's own splits.
        has_loose_files: Whether any file is outside the class folders.
        ids: Each class folder's number, which is the same in every split. It is the label map's,
            or else the folder's place in `sorted` order, as in Keras and torchvision.
    """

    def __init__(
        self,
        inputs: list[Input],
        is_member: Callable[[str], bool],
        options: ConvertOptions,
        pass_over: Callable[[str], None] = lambda path: None,
    ) -> None:
        label_map = read_given_label_map(options)
        self._roots = _find_roots(inputs, is_member)
        self._is_member = is_member
        sizes: Counter[str | None] = Counter()
        labels: set[str | None] = set()
        has_shallow_files = False
        for entry in _list_entries(self._roots):
            if not is_member(entry.path):
                pass_over(entry.path)
                continue
            check_links(entry.path, options)
            sizes[entry.split] += 1
            labels.add(entry.label)
            has_shallow_files |= entry.label is not None and "/" not in entry.name
        used = {label for label in labels if label is not None}
        self.count = sizes.total()
        self.parts = {name: size for name, size in sizes.items() if name is not None}
        self.has_labels = bool(used)
        self.has_loose_files = None in labels

        # An empty folder still takes a number, so that train and test agree.
        classes = sorted({name for root in self._roots for name in _list_folders(root.path)})
        if used and not has_shallow_files:
            _check_deep_classes(classes, inputs[0].name)
        if label_map is None:
            self.ids = {label: number for number, label in enumerate(classes)}
            self.class_names = list(map(valid_text, classes))
        else:
            self.ids = label_map.ids
            self.class_names = _list_mapped_classes(label_map, used)

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entry in _list_entries(self._roots) if self._is_member(entry.path))


def _list_mapped_classes(label_map: LabelMap, used: Collection[str]) -> list[str]:
    """Return the name for each id from 0. The map must have every class that is used."""
    lacking = sorted(name for name in used if name not in label_map.ids)
    if lacking:
        listed = ", ".join(f"{name!r:.60}" for name in lacking[:10])
        raise SchemaError(f"the label map lacks the class folders {listed}", path=label_map.path)
    count = max(label_map.classes) + 1
    if count > MOST_LISTED:
        raise LimitError(f"the ids of class folders are below {MOST_LISTED}", path=label_map.path)
    return [label_map.classes.get(number, "") for number in range(count)]


def _check_deep_classes(classes: list[str], path: str) -> None:
    """Tell of class folders that hold only other folders, which may be the real classes."""
    cause = f"the classes are {', '.join(classes[:5])}, whose files all lie deeper"
    if len(set(filter(None, map(split_in_name, classes)))) > 1:
        raise FormatError(f"{cause}; give the folders of the splits as the sources", path=path)
    warn(f"{cause}; if the classes are below those, convert each one's folder")


def _find_roots(inputs: list[Input], is_member: Callable[[str], bool]) -> list[_Root]:
    """Return the inputs, or the folders in the only one. They are splits if all are named so."""
    roots = [_Root(source.path, source.name) for source in inputs]
    if len(roots) > 1:
        return _name_splits(roots) or roots
    top = roots[0].path
    paths = [os.path.join(top, name) for name in _list_folders(top)]
    splits = _name_splits([_Root(path, path) for path in paths])
    if not splits or (len(splits) == 1 and not _list_folders(splits[0].path)):
        return roots  # one folder with no classes in it is the class "train"
    for name in filter(is_member, sorted(os.listdir(top))):
        if not is_hidden(name) and not os.path.isdir(os.path.join(top, name)):
            cause = f"it has a folder for each split, and {name} is in none"
            raise FormatError(f"{cause}; move that, or give the folders as sources", path=top)
    return splits


def _name_splits(roots: list[_Root]) -> list[_Root]:
    """Return the folders with their splits, if each names a different one. Otherwise []."""
    names = [split_in_name(os.path.basename(os.path.abspath(root.path))) for root in roots]
    are_folders = all(os.path.isdir(root.path) for root in roots)
    if not are_folders or None in names or len(set(names)) < len(names):
        return []
    return [root._replace(split=name) for root, name in zip(roots, names, strict=True)]


def _list_folders(path: str) -> list[str]:
    if not os.path.isdir(path):
        return []
    entries = list(os.scandir(path))
    return sorted(entry.name for entry in entries if entry.is_dir() and not is_hidden(entry.name))


def _list_entries(roots: list[_Root]) -> Iterator[Entry]:
    for root in roots:
        if not os.path.isdir(root.path):
            yield Entry(root.path, None, os.path.basename(root.name), None)
            continue
        for path in files_under(root.path):
            top, *rest = os.path.relpath(path, root.path).split(os.sep)
            if rest:
                yield Entry(path, top, "/".join(rest), root.split)
            else:
                yield Entry(path, None, top, root.split)


def valid_text(name: str) -> str:
    """A file's name, with escapes for any bytes of it that are not valid Unicode."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()
