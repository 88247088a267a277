"""Finding the images that annotations name, and telling which split each belongs to.

Annotations often hold paths from another machine, so a name is matched by how it ends. It is
only ever looked for inside one folder: a drive, a leading slash and anything up to a ".." are cut
off first. For "C:\\old\\train\\A.JPG" the finder tries, in any letter case,

    1. old/train/a.jpg, train/a.jpg and a.jpg, in each of the places where the format keeps images;
    2. the one image named a.jpg anywhere under the first of those places that has images.

If some folder of images is called `train`, the image has to be in such a folder. Step 2 never gives
an annotation in one split's folder an image from another's.
"""

from __future__ import annotations

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath

from tfrio import FormatError
from tfrio._hints import hinted
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio.convert._files import Input, files_under
from tfrio.convert._images_reading import IMAGE_KINDS, is_image_name
from tfrio.convert._table import Options

UNLISTED = "unlisted"  # the split of images that are in none of a source's splits

_IMAGE_FOLDERS = ("images", "JPEGImages")
_ANNOTATION_FOLDERS = ("annotations", "labels")
_OTHER_IMAGE = re.compile(r"(?i)\.(tiff?|hei[cf]|avif|jp2|dng|mpo|p[bfgp]m)$")
_SPLIT = re.compile(r"(?<![a-z])(train|val|valid|validation|test)(?![a-z])")
# The whole name of a split's folder: "train", "val2017" or "obj_train_data".
_SPLIT_FOLDER = re.compile(rf"(obj_)?{_SPLIT.pattern}(_data|[0-9]*)")


def split_in_name(name: str) -> str | None:
    """The split that a file's name mentions, as "instances_val2017.json" does."""
    found = _SPLIT.findall(name.lower())
    return found[-1] if found else None


def split_of_folders(path: str, root: str) -> str | None:
    """The split that a folder between `root` and the file is named after."""
    folders = PurePath(os.path.relpath(path, root)).parts[:-1]
    return next((m[2] for name in folders if (m := _SPLIT_FOLDER.fullmatch(name.lower()))), None)


def parts_of(name: str) -> list[str]:
    """The folders and the file in a name from an annotation, without any that lead outside."""
    parts: list[str] = []
    for part in re.split(r"[/\\]", re.sub(r"^[A-Za-z]:", "", name.strip())):
        if not part.strip(". "):  # Windows reads ".. " as ".." too
            parts = parts if part in ("", ".") else []
        else:
            parts.append(part)
    return parts


def _stem(path: str) -> str:
    """The path in lower case, with "/" between its parts and without an image's suffix."""
    path = path.replace(os.sep, "/").casefold()
    return path.rpartition(".")[0] if is_image_name(path) else path


class ImageFinder:
    """The images of one source.

    Attributes:
        source: The source if it is a folder, and otherwise the folder that it is in.
        top: The whole dataset's folder: `source`, or its parent if it is `annotations` or `labels`.
        root: The only folder in which images are looked for: `images=`, or else `top`.
    """

    def __init__(self, source: Input, options: Options) -> None:
        if source.name != source.path and options.images is None:
            cause = "the annotations are not a local file"
            raise UsageError(hinted(cause, "give their images' folder with {}", "images="))
        path = os.path.abspath(source.path)
        self.source = path if os.path.isdir(path) else os.path.dirname(path)
        is_below = os.path.basename(self.source).lower() in _ANNOTATION_FOLDERS
        self.top = os.path.dirname(self.source) if is_below else self.source
        self.root = os.path.abspath(os.path.expanduser(options.images or self.top))
        if not os.path.isdir(self.root):
            raise UsageError(hinted("it is not a folder", "check {}", "images="), path=self.root)
        self._places: dict[tuple[str, ...], list[str]] = {}

    def places(self, annotation: str, *own: str) -> list[str]:
        """The folders where the images of an annotation file may be, the likeliest first.

        Args:
            own: Names that the folder of this file's images may have, such as "train2017".
        """
        key = (os.path.dirname(annotation), *own)
        if key not in self._places:
            relative = os.path.relpath(key[0], self.top)
            parts = [] if relative.startswith(os.pardir) else parts_of(relative)
            ways = self._ways(parts, own)
            folders = (os.path.join(self.root, *way) for way in ways)
            self._places[key] = list(filter(os.path.isdir, dict.fromkeys(folders)))
        return self._places[key]

    @staticmethod
    def _ways(parts: list[str], own: Sequence[str]) -> list[list[str]]:
        """For `a/labels/b`: a/images/b, a/b, a/labels/b/images, a/labels/b, then those above it."""
        beside = [[name] for name in _IMAGE_FOLDERS] + [[]]
        nearest = [[*parts, *folder] for folder in beside]
        for at, part in enumerate(parts):
            if part.lower() in _ANNOTATION_FOLDERS:
                mirrored = [[*parts[:at], *folder, *parts[at + 1 :]] for folder in beside]
                nearest = mirrored + nearest
        above = [[*parts[:at], *folder] for at in reversed(range(len(parts))) for folder in beside]
        return [[*way, name] for name in own for way in nearest + above] + nearest + above

    def find(self, name: str, places: Sequence[str], origin: str, far: bool = True) -> str | None:
        """The image that `name` stands for, in the annotation file `origin`.

        Args:
            far: Also search the subfolders of `places`.
        """
        if not (parts := parts_of(name)):
            return None
        for place in places:  # an exact name is found without listing any folder
            if os.path.isfile(path := os.sep.join([place, *parts])):
                return path
        shortest = 2 if len(parts) > 1 and parts[-2].casefold() in self._folder_names else 1
        tails = [_stem("/".join(parts[-size:])) for size in range(shortest, len(parts[-64:]) + 1)]
        for tail in reversed(tails):
            for place in places:
                if found := self._by_path.get(f"{_stem(place + os.sep)}{tail}"):
                    return _only(found, name, origin)
        scope = next((place for place in places if place in self.holders), None)
        if not far or scope is None:
            return None
        below = os.path.join(scope, "")
        found = [path for path in self._by_ending.get(tails[0], ()) if path.startswith(below)]
        if shortest == 1 and (own := split_of_folders(origin, self.top)):
            splits = ((path, split_of_folders(path, self.root) or own) for path in found)
            found = [path for path, split in splits if split[:3] == own[:3]]  # val is valid
        return _only(found, name, origin) if found else None

    def missing(self, name: str, origin: str) -> FormatError:
        cause = f"its image {name!r:.200} is not in {self.root} ({IMAGE_KINDS})"
        return FormatError(hinted(cause, "{} gives the images' folder", "images="), path=origin)

    @cached_property
    def images(self) -> list[str]:
        """Every image under the root, in natural order."""
        return list(filter(is_image_name, self._files))

    @cached_property
    def _files(self) -> list[str]:
        return list(files_under(self.root))

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.images:
            index[_stem(path)].append(path)
        return index

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """The images by their names, and by their names with one folder."""
        index = defaultdict(list)
        for path in self.images:
            *_, folder, name = _stem(path).split("/")
            index[name].append(path)
            index[f"{folder}/{name}"].append(path)
        return index

    @cached_property
    def _folders(self) -> set[str]:
        """The folders that have images directly in them."""
        return set(map(os.path.dirname, self.images))

    @cached_property
    def _folder_names(self) -> set[str]:
        return {os.path.basename(f).casefold() for f in self._folders if f != self.root}

    @cached_property
    def holders(self) -> set[str]:
        """The folders that have images at any depth."""
        return self._folders | {str(up) for f in self._folders for up in PurePath(f).parents}

    def divided(
        self, annotations: Mapping[str, str], listed: Mapping[str, str], takes_bare: bool
    ) -> list[tuple[str, str | None]]:
        """The images of a format with one annotation file for each, and the split of each one.

        An image with no annotation file counts if a split lists it, if annotated images share its
        folder, or if it is under `images` or `JPEGImages`. So masks and plots are left out.

        Args:
            annotations: Each annotated image's file.
            listed: The split of each image that a list names.
            takes_bare: Whether to add such images. It is False if the user chose single files.
        """
        folders = set(map(os.path.dirname, annotations))
        if takes_bare and self.source == self.top:
            usual = set(map(str.lower, _IMAGE_FOLDERS))
            within = {f: os.path.relpath(f, self.root).lower().split(os.sep) for f in self._folders}
            folders |= {folder for folder, names in within.items() if usual.intersection(names)}
        near = [path for path in self.images if takes_bare and os.path.dirname(path) in folders]
        chosen = dict.fromkeys([*listed, *near, *annotations])
        if bare := [path for path in chosen if path not in annotations]:
            warn(f"{len(bare)} images have no annotation file, so no boxes, such as {bare[0]}")
        others = filter(_OTHER_IMAGE.search, self._files if takes_bare else ())
        if unread := [path for path in others if os.path.dirname(path) in folders]:
            warn(
                f"passed over {len(unread)} images that are not {IMAGE_KINDS}, such as {unread[0]}"
            )
        by_folder = {
            folder: split_of_folders(os.path.join(folder, "_"), self.root)
            for folder in set(map(os.path.dirname, chosen))
        }
        return [(path, listed.get(path) or by_folder[os.path.dirname(path)]) for path in chosen]


def _only(found: list[str], name: str, origin: str) -> str:
    """Of images that differ in suffix or letter case, the one that is spelt as in the name."""
    last = parts_of(name)[-1]
    exact = [p for p in found if last in (os.path.basename(p), PurePath(p).stem)]
    alike = [p for p in found if os.path.basename(p).casefold() == last.casefold()]
    found = exact or alike or found
    if len(found) > 1:
        cause = f"its image {name!r:.200} could be {found[0]} or {found[1]}"
        raise FormatError(hinted(cause, "{} gives the images' folder", "images="), path=origin)
    return found[0]


def by_image(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each image's annotation file, from (image, file) pairs. Copies of a file count once."""
    files: dict[str, str] = {}
    for image, file in pairs:
        if (other := files.setdefault(image, file)) != file and not filecmp.cmp(other, file, False):
            raise FormatError(f"it and {other} both describe {image}", path=file)
    return files


def first_splits(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each image's split, from (image, split) pairs. An image in several goes to the first."""
    splits: dict[str, str] = {}
    shared = {image: split for image, split in pairs if splits.setdefault(image, split) != split}
    if shared:
        image = min(shared)
        warn(
            f"{len(shared)} images are in several splits and go only to the first, such as "
            f"{image}, which is in {splits[image]} and {shared[image]}"
        )
    return splits
