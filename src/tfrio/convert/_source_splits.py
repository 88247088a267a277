"""Telling which of a source's own splits a file is in, from names and lists."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import PurePath

from tfrio._warnings import warn

UNLISTED = "unlisted"  # the split of images that are in none of a source's splits
VALIDATION = ("val", "valid", "validation")
SPLITS = ("train", *VALIDATION, "test")

# The whole name of a split's folder: "train", "testing", "val2017" or "obj_train_data".
_SPLIT_FOLDER = re.compile(
    rf"(?:obj_)?({'|'.join(SPLITS)})(?:ing)?[-_ ]?(?:data|set|images|labels|[0-9]*)", re.I
)


def split_of_folder(name: str) -> str | None:
    """Return the split that a folder is named after."""
    match = _SPLIT_FOLDER.fullmatch(name)
    return match[1].lower() if match else None


def split_of_path(path: str, root: str) -> str | None:
    """Return the split that a folder between `root` and the file is named after."""
    folders = PurePath(os.path.relpath(path, root)).parts[:-1]
    return next(filter(None, map(split_of_folder, folders)), None)


def may_be_same_split(one: str | None, other: str | None) -> bool:
    """Return False only if both splits are known, and differ by more than their spelling."""
    if one is None or other is None:
        return True
    return one == other or (one in VALIDATION and other in VALIDATION)


def assign_splits(members: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Return each image's split, given each split's images.

    An image in several goes to test, or else to validation, so that it is not trained on. A split
    with exactly the images of an earlier one is only another name for it: Ultralytics requires
    `val`, so a set with one split gives the same folder for both.
    """
    splits: dict[str, str] = {}
    moved: dict[str, str] = {}
    earlier: list[set[str]] = []
    for split in sorted(members, key=SPLITS.index):
        images = set(members[split])
        if images in earlier:
            continue
        earlier.append(images)
        moved |= {image: splits[image] for image in images & splits.keys()}
        splits |= dict.fromkeys(members[split], split)
    if moved:
        image = min(moved)
        warn(
            f"{len(moved)} images are in several splits and go to only one, such as {image}, "
            f"which goes to {splits[image]} and not to {moved[image]}"
        )
    return splits
