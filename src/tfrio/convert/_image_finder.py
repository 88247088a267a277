"""Finding the image that an annotation names, and never another annotation's.

Annotations often hold paths from another machine. An image is only looked for inside one folder, so
a drive, a leading slash and anything up to a ".." are cut off first. Then, in any letter case:

    1. The name loses folders from its start until it is in a place where the format keeps images.
       "C:\\old\\cam1\\A.JPG" finds images/cam1/a.jpg or, if no folder is called cam1, images/a.jpg.
    2. Otherwise the finder searches for the one image whose path ends with the whole name, and is
       not in another split's folder. "a.jpg" finds photos/a.jpg; "cam2/a.jpg" never finds
       cam1/a.jpg.

What a search finds is refused if other annotations use its folder, or if the annotations beside
this one have their images elsewhere.
"""

from __future__ import annotations

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._files import Input, files_under
from tfrio.convert._images_reading import IMAGE_KINDS, is_image_name
from tfrio.convert._links import is_inside
from tfrio.convert._source_splits import (
    may_be_same_split,
    split_of_folder,
    split_of_path,
)
from tfrio.convert._splits import split_in_name
from tfrio.convert._table import ConvertOptions, Tally
from tfrio.errors import FormatError, UsageError

_IMAGE_FOLDERS = ("images", "JPEGImages")
_ANNOTATION_FOLDERS = ("annotations", "labels")
_OTHER_IMAGE = re.compile(r"(?i)\.(tiff?|hei[cf]|avif|jp2|dng|mpo|p[bfgp]m)$")
_STARTS_OUTSIDE = re.compile(r"\s*([/\\]|\.\.|[A-Za-z]+:)")
_MOST_PARTS = 64  # of a name, counted from its end
_ADVICE = "{} gives the images' folder"

Folders = tuple[str, ...]


def split_path(name: str) -> list[str]:
    """Return the folders and the file in a name from an annotation, without any that lead out."""
    parts: list[str] = []
    for part in re.split(r"[/\\]", re.sub(r"^[A-Za-z]:", "", name.strip())):
        if part.strip(". "):
            parts.append(part)
        elif part not in ("", "."):  # Windows reads ".. " as ".." too
            parts = []
    return parts


def name_image(name: str, path: str, earlier: dict[str, list[str]], origin: str) -> str:
    """Return the name in records of the image at `path`, which an annotation calls `name`.

    Args:
        earlier: What the same file has called each image so far. Two names may not share one.
    """
    parts = split_path(name)
    if earlier.setdefault(path, parts) != parts:
        other = "/".join(earlier[path])
        raise FormatError(f"both {other!r:.200} and {name!r:.200} lead to {path}", path=origin)
    is_exact = path.endswith(os.sep + os.sep.join(parts))
    return "/".join(parts) if is_exact else os.path.basename(path)


def allow_dataset_folders(inputs: Sequence[Input], options: ConvertOptions) -> ConvertOptions:
    """Return options by which links may lead anywhere within each source's whole dataset."""
    tops = [_find_top(_find_folder(source)) for source in inputs if not source.is_copy]
    return replace(options, named_paths=list(dict.fromkeys([*options.named_paths, *tops])))


def _find_folder(source: Input) -> str:
    path = os.path.abspath(source.path)
    return path if os.path.isdir(path) else os.path.dirname(path)


def _find_top(folder: str) -> str:
    is_below = os.path.basename(folder).lower() in _ANNOTATION_FOLDERS
    return os.path.dirname(folder) if is_below else folder


@dataclass(frozen=True)
class Places:
    """Where the images of an annotation file may be.

    Attributes:
        folders: The folders in which a path may start, the likeliest first.
        nearest: Those of them in which a bare file name counts.
        split: The split that the file's name or folder gives.
        own: The file's folders within the dataset, apart from those of splits.
    """

    folders: Sequence[str]
    nearest: Sequence[str]
    split: str | None
    own: Folders


class ImageFinder:
    """The images of one source.

    Attributes:
        source: The source if it is a folder, and otherwise the folder that it is in.
        top: The whole dataset's folder: `source`, or its parent if it is `annotations` or `labels`.
        root: The only folder in which images are looked for: `images=`, or else `top`.
        tally: Counts what the source's reader skips.
    """

    def __init__(self, source: Input, options: ConvertOptions, tally: Tally) -> None:
        if source.is_copy and options.images is None:
            cause = "the annotations are not a local file"
            raise UsageError(hinted(cause, "give their images' folder with {}", "images="))
        self.options, self.tally = options, tally
        self.source = _find_folder(source)
        self.top = _find_top(self.source)
        self.root = os.path.abspath(os.path.expanduser(options.images or self.top))
        if not os.path.isdir(self.root):
            raise UsageError(hinted("it is not a folder", "check {}", "images="), path=self.root)
        self._places: dict[tuple[str, str], Places] = {}
        self._users: dict[str, set[Folders]] = defaultdict(set)
        self._homes: dict[Folders, set[str]] = defaultdict(set)
        self._searched: set[str | Folders] = set()

    def find_places(self, annotation: str, title: str = "") -> Places:
        """Return where the images of an annotation file may be.

        Args:
            title: The stem of a file that covers many images, such as "instances_val2017". It can
                name their folder and their split.
        """
        key = os.path.dirname(annotation), title
        if key not in self._places:
            self._places[key] = self._build_places(annotation, title)
        return self._places[key]

    def _build_places(self, annotation: str, title: str) -> Places:
        relative = os.path.relpath(os.path.dirname(annotation), self.top)
        parts = [] if relative.startswith(os.pardir) else split_path(relative)
        split = split_in_name(title) or split_of_path(annotation, os.path.dirname(self.top))
        names = [*split_path(title.rpartition("_")[2]), split or ""] if title else []
        names = [name for name in names if name.lower() not in ("", *_ANNOTATION_FOLDERS)]
        ranks = []
        for ways in _list_ways(parts, names):
            folders = dict.fromkeys(os.path.join(self.root, *way) for way in ways)
            ranks.append(list(filter(os.path.isdir, folders)))
        nearest = next((rank for rank in ranks if any(map(_has_images, rank))), [])
        own = tuple(_spell_plainly(part) for part in parts if not split_of_folder(part))
        return Places(list(dict.fromkeys(f for rank in ranks for f in rank)), nearest, split, own)

    def find_near(self, name: str, places: Places, origin: str) -> str | None:
        """Return the image that step 1 gives for `name`, in the annotation file `origin`."""
        parts = split_path(name)[-_MOST_PARTS:]
        if not parts:
            return None
        for folder in places.folders if len(parts) > 1 else places.nearest:
            path = os.path.join(folder, *parts)
            if os.path.isfile(path):  # an exact name is found without listing the whole source
                return path
        for start in range(len(parts)):
            is_bare = start == len(parts) - 1
            if is_bare and start > 0 and self.has_folder(parts[-2]):
                return None
            for folder in places.nearest if is_bare else places.folders:
                found = self._by_path.get(_to_key(os.path.join(folder, *parts[start:])))
                if found:
                    return _choose_one(found, name, origin)
        return None

    def find(self, name: str, places: Places, origin: str) -> str | None:
        """Return the image that either step gives. This suits lists, which hold no boxes."""
        return self.find_near(name, places, origin) or self._search(name, places, origin)

    def claim(self, name: str, places: Places, origin: str) -> str | None:
        """Return the image for an annotation's boxes, and refuse one that may be another's."""
        near = self.find_near(name, places, origin)
        image = near or self._search(name, places, origin)
        if image is None:
            return None
        folder = os.path.dirname(image)
        user = (*places.own, "", *split_path(name.casefold())[:-1])
        if user not in self._users[folder]:
            self._users[folder].add(user)
            self._homes[user].add(self._find_home(folder))
        if near is None:
            self._searched |= {folder, user}
        if folder in self._searched and len(self._users[folder]) > 1:
            cause = f"its image {name!r:.200} is in {folder}, which other annotations also use"
            raise FormatError(hinted(cause, _ADVICE, "images="), path=origin)
        if user in self._searched and len(self._homes[user]) > 1:
            homes = " and ".join(sorted(self._homes[user]))
            cause = f"its image {name!r:.200} and those beside it are spread over {homes}"
            raise FormatError(hinted(cause, _ADVICE, "images="), path=origin)
        return image

    def _search(self, name: str, places: Places, origin: str) -> str | None:
        parts = split_path(name)
        scope = next((folder for folder in places.folders if folder in self.holders), None)
        if not parts or scope is None:
            return None
        if _STARTS_OUTSIDE.match(name) and len(self._folders) == 1:  # it has been renamed
            parts = parts[-1:]
        ending = _spell_plainly("/".join(["", *parts]))
        required = set()
        if any(folder in _ANNOTATION_FOLDERS for folder in places.own):
            required = set(places.own).difference(_ANNOTATION_FOLDERS)  # cam1 in labels/cam1
        found = []
        for path in self._by_name.get(_to_key(parts[-1]), ()):
            spelt = _spell_plainly(path)
            if not is_inside(path, scope) or not required.issubset(spelt.split("/")):
                continue
            if not spelt.endswith(ending) and not _to_key(path).endswith(ending):
                continue
            if may_be_same_split(places.split, split_of_path(path, self.root)):
                found.append(path)
        return _choose_one(found, name, origin) if found else None

    def _find_home(self, folder: str) -> str:
        """Return the first folder below the root that is not a split's. `images=` is one home."""
        if self.options.images is not None:
            return self.root
        parts = split_path(os.path.relpath(folder, self.root))
        return os.path.join(self.root, *[part for part in parts if not split_of_folder(part)][:1])

    def find_split(self, image: str, places: Places) -> str | None:
        """Return the split of an image's annotation file, or else of the image's folder."""
        return places.split or split_of_path(image, self.root)

    def report_missing(self, name: str, origin: str) -> None:
        """Raise the error for an image that was not found, or count it if the user skips those."""
        if self.options.on_error != "raise":
            self.tally.add("skipped {} entries whose images are missing", origin)
            return
        cause = f"its image {name!r:.200} is not in {self.root} ({IMAGE_KINDS})"
        advice = _ADVICE + ", and {} leaves it out"
        raise FormatError(hinted(cause, advice, "images=", 'on_error="skip"'), path=origin)

    def has_folder(self, name: str) -> bool:
        """Return whether a folder of this name, below the root, has images directly in it."""
        return _spell_plainly(name) in self._folder_names

    @cached_property
    def images(self) -> list[str]:
        """Every image under the root, in natural order."""
        return list(filter(is_image_name, self._files))

    @cached_property
    def holders(self) -> set[str]:
        """The folders that have images at any depth, from the root down."""
        above = {str(parent) for folder in self._folders for parent in PurePath(folder).parents}
        return {folder for folder in self._folders | above if is_inside(folder, self.root)}

    @cached_property
    def _files(self) -> list[str]:
        return list(files_under(self.root))

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.images:
            index[_to_key(path)].append(path)
        return index

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.images:
            index[_to_key(os.path.basename(path))].append(path)
        return index

    @cached_property
    def _folders(self) -> set[str]:
        """The folders that have images directly in them."""
        return set(map(os.path.dirname, self.images))

    @cached_property
    def _folder_names(self) -> set[str]:
        return {_spell_plainly(os.path.basename(path)) for path in self._folders - {self.root}}

    def list_images(
        self, annotations: Mapping[str, str], listed: Mapping[str, str], is_whole: bool
    ) -> list[tuple[str, str | None]]:
        """Return the images of a format with one annotation file for each, and their splits.

        An image with no annotation file counts if a split lists it, if annotated images share its
        folder, or if it is under `images` or `JPEGImages`. So masks and plots are left out.

        Args:
            annotations: Each annotated image's file.
            listed: The split of each image that a list names.
            is_whole: False if the user chose single files. Then no other images are added.
        """
        beside = self._list_images_beside(annotations) if is_whole else []
        chosen = dict.fromkeys([*listed, *beside, *annotations])
        bare = [path for path in chosen if path not in annotations]
        if bare:
            warn(f"{len(bare)} images have no annotation file, so no boxes, such as {bare[0]}")
        images = []
        for path in chosen:
            split = listed.get(path) or split_of_path(path, self.root)
            if split is None and path in annotations:
                split = split_of_path(annotations[path], self.top)
            images.append((path, split))
        return images

    def _list_images_beside(self, annotated: Iterable[str]) -> list[str]:
        folders = set(map(os.path.dirname, annotated))
        if self.source == self.top:
            usual = set(map(str.lower, _IMAGE_FOLDERS))
            for folder in self._folders:
                if usual.intersection(os.path.relpath(folder, self.root).lower().split(os.sep)):
                    folders.add(folder)
        files = [path for path in self._files if os.path.dirname(path) in folders]
        unread = list(filter(_OTHER_IMAGE.search, files))
        if unread:
            warn(
                f"passed over {len(unread)} images that are not {IMAGE_KINDS}, such as {unread[0]}"
            )
        return list(filter(is_image_name, files))


def _list_ways(parts: list[str], names: Sequence[str]) -> list[list[list[str]]]:
    """Return the folders that may hold the images of an annotation's folder, in three ranks.

    For `a/labels/b` the second rank has a/images/b, a/b, a/labels/b/images and a/labels/b. The
    third has the folders above those. The first has the subfolders of both that are called `names`.
    """
    beside = [[name] for name in _IMAGE_FOLDERS] + [[]]
    near = [[*parts, *folder] for folder in beside]
    for at, part in enumerate(parts):
        if part.lower() in _ANNOTATION_FOLDERS:
            near = [[*parts[:at], *folder, *parts[at + 1 :]] for folder in beside] + near
    above = [[*parts[:at], *folder] for at in reversed(range(len(parts))) for folder in beside]
    named = [[*way, name] for name in names for way in near + above]
    return [named, near, above]


def _has_images(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(is_image_name(entry.name) for entry in entries)


def _spell_plainly(path: str) -> str:
    """Return the path in lower case, with "/", and with the accents joined that macOS parts."""
    return unicodedata.normalize("NFC", path.replace(os.sep, "/").casefold())


def _to_key(path: str) -> str:
    """Return the path spelt plainly, and without an image's suffix."""
    path = _spell_plainly(path)
    return path.rpartition(".")[0] if is_image_name(path) else path


def _choose_one(found: list[str], name: str, origin: str) -> str:
    """Of images that differ in suffix or letter case, return the one that is spelt as the name."""
    last = split_path(name)[-1]
    exact = [path for path in found if last in (os.path.basename(path), PurePath(path).stem)]
    alike = [path for path in found if os.path.basename(path).casefold() == last.casefold()]
    if len(set(map(os.path.dirname, alike or found))) == 1:
        found = exact or alike or found
    else:
        found = alike or found
    if len(found) > 1:
        cause = f"its image {name!r:.200} could be {found[0]} or {found[1]}"
        raise FormatError(hinted(cause, _ADVICE, "images="), path=origin)
    return found[0]


def index_by_image(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return each image's annotation file, from (image, file) pairs. Copies count once."""
    files: dict[str, str] = {}
    for image, file in pairs:
        other = files.setdefault(image, file)
        if other != file and not filecmp.cmp(other, file, shallow=False):
            raise FormatError(f"it and {other} both describe {image}", path=file)
    return files
