"""Giving each class of a detection set one id, from 1, for all of its files and splits.

A source keeps its own ids, plus one if they start at 0. COCO's unused background or parent category
0 is dropped instead. Classes without ids are numbered by sorted name, and so are all classes if the
source's files give one id to different ones.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Sequence

from tfrio._warnings import warn
from tfrio.convert._boxes import Box
from tfrio.convert._label_map import MAX_ID, Classes, LabelMap
from tfrio.errors import SchemaError


def merge_classes(lists: Sequence[Classes]) -> Classes:
    """Join the classes of several files. If these disagree about an id, all get new ids."""
    pairs = {pair for classes in lists for pair in classes.items()}
    classes = dict(sorted(pairs))
    is_one_list = any(len(each) == len(pairs) for each in lists)
    is_one_to_one = len(classes) == len(set(classes.values())) == len(pairs)
    if is_one_list or is_one_to_one:
        return classes
    warn("the source numbers its classes in several ways, so they are numbered again by name")
    return dict(enumerate(sorted({name for _, name in pairs}), 1))


def renumber(ids: Collection[int]) -> dict[int, int]:
    """Map a source's ids to a label map's: the same, or else one more, or else 1, 2, 3."""
    for shift in (0, 1):
        if all(1 <= number + shift <= MAX_ID for number in ids):
            return {number: number + shift for number in ids}
    return {number: place for place, number in enumerate(sorted(ids), 1)}


def warn_of_lookalikes(names: Collection[str], origin: str) -> None:
    """Tell of two classes whose names differ only in letter case or in Unicode form."""
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if first != name:
            warn(f"{origin} has both {first!a:.60} and {name!a:.60}, which are two classes")
            return


class Numbering:
    """The id of each class: from a label map, or else the source's, or else the next free one.

    Args:
        own: The source's list of classes.
        names: The classes that boxes have.
    """

    def __init__(self, own: Classes, names: Collection[str], label_map: LabelMap | None) -> None:
        if label_map is None:
            new = sorted(set(names) - set(own.values()))
            self.classes = own | dict(enumerate(new, max(own, default=0) + 1))
            self._ids = {name: number for number, name in reversed(self.classes.items())}
            return
        lacking = sorted(set(names) - label_map.ids.keys())
        if lacking:
            listed = ", ".join(f"{name!r:.60}" for name in lacking[:10])
            raise SchemaError(f"the label map lacks the classes {listed}", path=label_map.path)
        self.classes, self._ids = label_map.classes, label_map.ids

    def find_id(self, box: Box) -> int:
        """Return the box's own id if that class has the box's name, as names can repeat."""
        if box.number is not None and self.classes.get(box.number) == box.name:
            return box.number
        return self._ids[box.name]
