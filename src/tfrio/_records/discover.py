"""From a source, in any of its forms, to its files and their schema. The one place that does so.

What the names of a set's files say about the set, with no manifest.
"""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from typing import Any, NamedTuple

from tfrio._records.cache import cache_folder
from tfrio._records.data_file import DataFile, ReadOptions
from tfrio._records.manifest import ClassNames, Manifest, joined_class_names
from tfrio._records.matching import Folder, Match, apply_manifest
from tfrio._row_errors import UsageError
from tfrio._storage import StorageOptions, locate, objects
from tfrio._storage.names import (
    SetName,
    ShardName,
    expanded,
    natural_key,
    partition_key,
    renumbered,
    warn_of_partitions,
)
from tfrio._storage.store import File, Store
from tfrio._warnings import warn
from tfrio.errors import Error
from tfrio.schema._fields import Schema


class _Asked(Enum):
    """How the files were asked for, from the most demanding way to the least."""

    SET = auto()  # every shard, and no other file
    FOLDER = auto()  # every shard that a manifest lists
    GLOB = auto()  # what matches, but not two generations of one set
    FILE = auto()  # just what is named


@dataclass
class Found:
    """A source's files in order, each with its manifest's schema or None.

    Attributes:
        missing: An error for each absent shard, if damage is being skipped.
        class_names: Those of the manifests, without any feature on which they disagree.
    """

    files: list[DataFile] = field(default_factory=list)
    schemas: list[Schema | None] = field(default_factory=list)
    missing: list[Error] = field(default_factory=list)
    class_names: ClassNames = field(default_factory=dict)


class _Place(NamedTuple):
    folder: Folder
    name: str


def find(
    source: Any, options: ReadOptions, use_manifests: bool, storage_options: StorageOptions
) -> Found:
    """The files of a path, glob, folder, shard set, URL or file object, or of a list of these."""
    options = options._replace(cache=cache_folder(options.cache))
    finder = _Finder(options, use_manifests, storage_options)
    finder.add(source)
    if not finder.found.files:
        raise FileNotFoundError("the source is an empty list")
    found = finder.found
    for data in found.files:
        data.pin()
    found.class_names = _common_class_names(finder.manifests.values())
    stored = {name for manifest in finder.manifests.values() for name in manifest.schema or ()}
    typed = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    warn_of_partitions([data.path for data in found.files], typed, stored)
    return found


def _common_class_names(manifests: Iterable[Manifest]) -> ClassNames:
    common: ClassNames = {}
    disputed: set[str] = set()
    for manifest in manifests:
        common, features = joined_class_names(common, manifest.class_names)
        disputed.update(features)
    for feature in sorted(disputed):
        warn(f"the files number the classes of {feature!r} differently, so it has no class names")
    return {feature: names for feature, names in common.items() if feature not in disputed}


class _Finder:
    def __init__(
        self, options: ReadOptions, use_manifests: bool, storage_options: StorageOptions
    ) -> None:
        self.found = Found()
        self.manifests: dict[int, Manifest] = {}  # those that apply, by `id`
        self._options = options
        self._use_manifests = use_manifests
        self._storage_options = storage_options
        self._folders: dict[str, Folder] = {}
        self._whole_matches: dict[_Place, Match | None] = {}
        self._missing: set[_Place] = set()

    def add(self, source: Any) -> None:
        if isinstance(source, str | os.PathLike):
            self._add_path(*locate(source, self._storage_options))
        elif hasattr(source, "read") and not hasattr(source, "records"):
            self._add_object(source, objects.name_of(source))
        elif isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | dict):
            self._add_list(source)
        else:
            raise TypeError(
                "a source is a path, glob, folder, URL or binary file object, or a list of these; "
                f"not {type(source).__name__} (bytes in memory go in an io.BytesIO)"
            )

    def _add_list(self, sources: Iterable[Any]) -> None:
        """Files that follow one another are taken together, to read their manifest once."""
        items = (self._as_file(source) or source for source in sources)
        for are_files, run in groupby(items, lambda item: isinstance(item, _Place)):
            if are_files:
                self._add_files(list(run), _Asked.FILE)
            else:
                for source in run:
                    self.add(source)

    def _as_file(self, source: Any) -> _Place | None:
        if not isinstance(source, str | os.PathLike):
            return None
        place = self._place(*locate(source, self._storage_options))
        return place if place.folder.file(place.name) else None

    def _add_object(self, file: Any, path: str) -> None:
        source = objects.source_for(file)
        info = source.info(path)
        assert info
        self.found.files.append(DataFile(File(source, path, info), self._options))
        self.found.schemas.append(None)

    def _folder(self, store: Store, path: str) -> Folder:
        return self._folders.setdefault(path, Folder(store, path, self._options))

    def _place(self, store: Store, path: str) -> _Place:
        folder_path, name = store.split(path)
        return _Place(self._folder(store, folder_path), name)

    def _add_path(self, store: Store, path: str) -> None:
        folder, name = place = self._place(store, path)
        info = store.info(path)
        if info is None:
            if shards := expanded(name):
                self._add_shards(folder, shards)
            elif not self._add_set(folder, SetName(name)):
                self._add_glob(store, path)
        elif info.kind == "stream":
            self._add_object(open(path, "rb"), path)  # noqa: SIM115
        elif info.kind == "folder":
            self._add_folder(self._folder(store, path))
        elif SetName(name).has_placeholder or len(_files_of(folder, SetName(name))) < 2:
            self._add_files([place], _Asked.FILE)
        else:  # there are shards of the same name
            self._add_set(folder, SetName(name))

    def _add_shards(self, folder: Folder, names: Iterable[str]) -> None:
        places = []
        for name in names:
            if not folder.file(name):
                raise folder.missing_shard(name)
            places.append(_Place(folder, name))
        self._add_files(places, _Asked.FILE)

    def _add_set(self, folder: Folder, set_name: SetName) -> bool:
        names = set(_files_of(folder, set_name))
        if self._use_manifests and folder.has_manifest(set_name.manifest):
            match = self._match(_Place(folder, set_name.manifest), None)
            names.update(filter(set_name.shard_of, match.files if match else ()))
        places = [_Place(folder, name) for name in sorted(names, key=natural_key)]
        self._add_files(places, _Asked.SET, set_name)
        return bool(names)

    def _add_folder(self, folder: Folder) -> None:
        names = sorted(filter(folder.is_data, folder.names or ()), key=natural_key)
        if not names:
            message = "No record files directly in the folder"
            if pattern := _partition_glob(folder.store, folder.path):
                message += f". It is partitioned into subfolders, which the glob {pattern!r} reads"
            raise FileNotFoundError(errno.ENOENT, message, folder.path)
        self._add_files([_Place(folder, name) for name in names], _Asked.FOLDER)

        def dataset_of(name: str) -> str:
            manifest = folder.manifest_of(name) if self._use_manifests else None
            return manifest[1 : -len(".json")] if manifest else SetName.holding(name).name

        datasets = set(map(dataset_of, names))
        if len(datasets) > 1 and not datasets.issubset(names):  # lone files are parts of one
            shown = ", ".join(sorted(datasets, key=natural_key)[:10])
            warn(
                f"{folder.path} holds several datasets, which are read as one: {shown}; give one "
                "name to read only that"
            )

    def _add_glob(self, store: Store, pattern: str) -> None:
        paths = store.glob(pattern) if re.search(r"[*?[]", pattern) else []
        named_hidden = _hidden_folders(pattern)
        visible = (path for path in paths if len(_hidden_folders(path)) <= len(named_hidden))
        matches = (self._place(store, path) for path in sorted(visible, key=natural_key))
        if not (places := [place for place in matches if place.folder.is_data(place.name)]):
            message = "No record files match" if paths else "No such file, shard set or match"
            raise FileNotFoundError(errno.ENOENT, message, pattern)
        self._add_files(places, _Asked.GLOB)

    def _add_files(
        self, places: Sequence[_Place], asked: _Asked, set_name: SetName | None = None
    ) -> None:
        matches = self._settle(places, asked)
        by_set: dict[tuple[Folder, SetName], list[str]] = {}
        for folder, name in filter(matches.__contains__, places):
            match = matches[_Place(folder, name)]
            data = match.files.get(name) if match else None
            is_vouched = match is not None and (data is not None or match.manifest.is_open)
            self.found.files.append(data or folder.data_file(name))
            self.found.schemas.append(match.manifest.schema if match and is_vouched else None)
            if match and is_vouched:
                self.manifests[id(match.manifest)] = match.manifest
            by_set.setdefault((folder, set_name or SetName.holding(name)), []).append(name)
        if asked is not _Asked.FILE:
            for (folder, own_set), names in by_set.items():
                self._check_set(folder, own_set, names, asked)

    def _settle(self, places: Sequence[_Place], asked: _Asked) -> dict[_Place, Match | None]:
        """The files to read, once the manifests have had their say, and the match of each."""
        matches: dict[_Place, Match | None] = {}
        by_manifest: dict[_Place, list[str]] = {}
        for place in places:
            if self._use_manifests and (own := place.folder.manifest_of(place.name)):
                by_manifest.setdefault(_Place(place.folder, own), []).append(place.name)
            else:
                matches[place] = None
        for manifest, names in by_manifest.items():
            is_all_wanted = asked in (_Asked.SET, _Asked.FOLDER)
            match = self._match(manifest, None if is_all_wanted else set(names))
            if match and asked is not _Asked.FILE and not match.files.keys().isdisjoint(names):
                names = _without_strays(manifest, match, names, asked)
                for name in match.absent if is_all_wanted else ():
                    self._note_missing(_Place(manifest.folder, name))
            matches |= {_Place(manifest.folder, name): match for name in names}
        return matches

    def _match(self, manifest: _Place, wanted: set[str] | None) -> Match | None:
        if wanted is not None:
            return apply_manifest(*manifest, wanted)
        if manifest not in self._whole_matches:
            self._whole_matches[manifest] = apply_manifest(*manifest, None)
        return self._whole_matches[manifest]

    def _check_set(
        self, folder: Folder, set_name: SetName, names: list[str], asked: _Asked
    ) -> None:
        check_is_one_write(set_name, names, folder.path_of(set_name.name))
        for name in missing_shards(set_name, names) if asked is not _Asked.GLOB else ():
            if asked is _Asked.SET:
                self._note_missing(_Place(folder, name))
            elif (folder, name) not in self._missing:
                warn(f"{folder.path_of(name)} is missing from its set")
                return

    def _note_missing(self, shard: _Place) -> None:
        error = shard.folder.missing_shard(shard.name)
        if not self._options.skips:
            raise error
        if shard not in self._missing:
            self._missing.add(shard)
            self.found.missing.append(error)


def _files_of(folder: Folder, set_name: SetName) -> list[str]:
    return set_name.files_among(folder.names or [])


def _partition_glob(store: Store, folder: str) -> str | None:
    """The glob for the files of a folder that holds `day=1/`, `day=2/` and so on, at any depth."""
    pattern, is_partitioned = glob.escape(folder), False
    while name := next(filter(partition_key, sorted(store.names(folder) or ())), None):
        folder, is_partitioned = store.join(folder, name), True
        pattern = store.join(pattern, f"{glob.escape(partition_key(name) or '')}=*")
    return store.join(pattern, "*") if is_partitioned else None


def _hidden_folders(path: str) -> list[str]:
    """Such as Spark's `_temporary`, where the files of failed tasks stay."""
    return re.findall(r"(?<![^/\\])_[^/\\]*[/\\]", path)


def _without_strays(manifest: _Place, match: Match, names: list[str], asked: _Asked) -> list[str]:
    """Leave out the files that are named like the dataset's own, but are from another write."""
    names = [name for name in names if name not in (match.superseded or ())]
    if match.manifest.is_open:
        return names
    # Otherwise a number in its name is too little to tie a file to a set with a placeholder.
    is_tied = asked is _Asked.SET or match.superseded is not None
    strays = {
        name
        for name in names
        if name not in match.files and (is_tied or SetName.holding(name).manifest == manifest.name)
    }
    if strays:
        path = manifest.folder.path_of(min(strays))
        warn(f"{path} is not in its set's manifest, so it is not read")
    return [name for name in names if name not in strays]


_MOST_MISSING = 1000  # a file's name can claim any number of shards


def check_is_one_write(set_name: SetName, names: Sequence[str], path: str) -> None:
    """Refuse a lone file beside shards, or shards of two counts."""
    by_write = {"" if set_name.has_placeholder else renumbered(name, 0): name for name in names}
    if len(by_write) > 1:
        one, other, *_ = by_write.values()
        raise UsageError(
            f"{one} and {other} are from different writes of one set: delete the old files, or "
            "list the ones to read",
            path=path,
        )


def missing_shards(set_name: SetName, names: Sequence[str]) -> Iterator[str]:
    """The gaps among the files of one write."""
    shards = [shard for name in names if (shard := set_name.shard_of(name))]
    numbers = {shard.number for shard in shards}
    count = shards[0].of or max(numbers)
    for number in range(min(count, len(numbers) + _MOST_MISSING)):
        if number not in numbers:
            is_named = set_name.has_placeholder
            yield (
                set_name.file_name(ShardName(number, 0))
                if is_named
                else renumbered(names[0], number)
            )
