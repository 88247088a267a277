"""Turning a source (a path, glob, folder, shard set, URL, file object or list) into its files.

Readers take no lock, so a writer may publish while a folder is being looked at. `find` therefore
looks again when it has finished, and starts over if anything that it relied on has changed. What it
returns is one version of each dataset, with that version's schema.
"""

from __future__ import annotations

import errno
import glob
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import groupby
from typing import Any, NamedTuple

from tfrio._records.cache import cache_folder
from tfrio._records.data_file import ChangedError, DataFile, ReadOptions
from tfrio._records.folder import Folder
from tfrio._records.listing import glob_visible
from tfrio._records.manifest import Manifest, with_way_to_ignore
from tfrio._records.markers import refuse_any_marker, refuse_marked
from tfrio._records.matching import Match, apply_manifest, warn_of_manifest_left_behind
from tfrio._storage import StorageOptions, locate, objects
from tfrio._storage.names import (
    SetName,
    ShardName,
    expanded,
    is_companion,
    manifests_for,
    natural_key,
    partition_key,
    renumbered,
    warn_of_partitions,
)
from tfrio._storage.store import File, FileChangedError, Store
from tfrio._warnings import warn
from tfrio.errors import CorruptError, Error, UsageError
from tfrio.schema._description import Description

_PAUSES = (0, 0.002, 0.005, 0.01, 0.03, 0.1, 0.2)  # seconds before each new look at a busy folder
_UNDESCRIBED = Description()
_MOST_MISSING = 1000  # to report; a file's name can claim any number of shards


@dataclass
class Found:
    """A source's files in order.

    Attributes:
        descriptions: What each file's manifest says of its records. The files of one manifest share
            one object, and so do the files that have none.
        missing: An error for each absent shard, if damage is being skipped.
    """

    files: list[DataFile] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    missing: list[Error] = field(default_factory=list)


def find(
    source: Any,
    options: ReadOptions,
    use_manifests: bool,
    storage_options: StorageOptions,
    has_schema: bool = False,
) -> Found:
    """Find the files of a source.

    Args:
        has_schema: The user gave a schema, so a manifest that was left behind is not looked for.
    """
    options = options._replace(cache=cache_folder(options.cache))
    if not (sources := list(_flatten(source, storage_options))):
        raise FileNotFoundError("the source is an empty list")
    previous = None
    for pause in (*_PAUSES, None):
        finder = _Finder(options, use_manifests, has_schema)
        if finder.try_to_add(sources, previous, is_last_try=pause is None):
            return finder.finish(source)
        previous = finder
        time.sleep(pause or 0)
    name = next(item.path for item in sources)
    raise ChangedError("other writers keep changing the dataset: open it again", path=name)


class _Path(NamedTuple):
    """A path from the user. One that is an item of a list is read alone if it is a file."""

    store: Store
    path: str
    is_in_list: bool


def _flatten(
    source: Any, storage_options: StorageOptions, is_in_list: bool = False
) -> Iterator[_Path | File]:
    """Yield the paths and file objects in a source, which may be a one-use iterator."""
    if isinstance(source, str | os.PathLike):
        yield _Path(*locate(source, storage_options), is_in_list)
    elif hasattr(source, "read") and not hasattr(source, "records"):
        yield _object_file(source, objects.name_of(source))
    elif isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | dict):
        for item in source:
            yield from _flatten(item, storage_options, is_in_list=True)
    else:
        raise TypeError(
            "a source is a path, glob, folder, URL or binary file object, or a list of these; "
            f"not {type(source).__name__} (bytes in memory go in an io.BytesIO)"
        )


def _object_file(file: Any, path: str) -> File:
    source = objects.source_for(file)
    info = source.info(path)
    assert info
    return File(source, path, info)


class _Asked(Enum):
    """How the files were asked for, which decides what must be there."""

    SET = auto()  # every shard, and no other file
    FOLDER = auto()  # every shard that a manifest lists
    GLOB = auto()  # whatever matches, but not files from two writes of one set
    FILE = auto()  # just what is named


class _Place(NamedTuple):
    folder: Folder
    name: str


class _Finder:
    """One attempt to find a source's files."""

    def __init__(self, options: ReadOptions, use_manifests: bool, has_schema: bool) -> None:
        self._found = Found()
        self._options = options
        self._use_manifests = use_manifests
        self._has_schema = has_schema
        self._folders: dict[str, Folder] = {}
        self._globs: dict[tuple[Store, str], set[str]] = {}
        self._pipes: dict[str, File] = {}
        self._matches: dict[_Place, Match | None] = {}  # of whole manifests
        self._applied: dict[int, Description] = {}  # by the `id` of a manifest in `_folders`
        self._unlisted: dict[Folder, DataFile] = {}  # each folder's first file with no manifest
        self._missing: set[_Place] = set()
        self._being_published: list[_Place] = []  # noted only when manifests are ignored
        self._outcome: bool | None = None  # whether it succeeded; None if a file changed meanwhile

    def try_to_add(
        self, sources: list[_Path | File], previous: _Finder | None, is_last_try: bool
    ) -> bool:
        """Find the files. Returns False if a writer got in the way, and the result is no good."""
        self._pipes = previous._pipes if previous else {}  # each can be opened only once
        try:
            self._add_all(sources)
            for source, files in groupby(self._found.files, lambda data: data.file.source):
                source.map(lambda data: data.pin(), list(files))
        except FileChangedError:
            return False
        except (Error, FileNotFoundError):
            if self._was_undisturbed(previous, is_suspect=True):
                raise
            return False
        if self._being_published and not is_last_try:
            return False
        return self._was_undisturbed(previous, is_suspect=False)

    def _was_undisturbed(self, previous: _Finder | None, is_suspect: bool) -> bool:
        """Return whether the folders are still as they were seen.

        A remote listing gives each file's version, and later reads are checked against that. So a
        remote folder is listed again only if something in it looked wrong.
        """
        has_new_files = False
        for folder in self._folders.values():
            if folder.store.is_local or is_suspect or folder.warnings:
                now = Folder(folder.store, folder.path, self._options)
                if not folder.is_unchanged(now):
                    return False
                has_new_files |= bool(folder.seen) and not folder.has_same_names(now)
        for (store, pattern), paths in self._globs.items():
            has_new_files |= store.is_local and paths != self._find_matches(store, pattern)
        self._outcome = not is_suspect
        if not has_new_files:
            return True
        # New files may be the rest of a rewritten set, or may have nothing to do with these. They
        # are harmless if nothing has been replaced since an earlier attempt that ended alike.
        if previous is None or previous._outcome != self._outcome:
            return False
        return previous._is_still_true(self)

    def _is_still_true(self, later: _Finder) -> bool:
        return all(
            folder.is_unchanged(later._folder(folder.store, path))
            for path, folder in list(self._folders.items())
        )

    def finish(self, source: Any) -> Found:
        """Give the warnings that were held back, and return what was found."""
        found = self._found
        for folder, data in self._unlisted.items():
            if not (self._has_schema or folder.warnings or self._applied):
                warn_of_manifest_left_behind(folder, data)
        for folder in self._folders.values():
            for message in folder.warnings:
                warn(message)
        if self._being_published:
            folder, name = self._being_published[0]
            warn(f"a write of {folder.path_of(name)} has not finished, so its files may be mixed")
        stored = {name for applied in self._applied.values() for name in applied.schema or ()}
        typed = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
        warn_of_partitions([data.path for data in found.files], typed, stored)
        return found

    # From each kind of source to the names of its files

    def _add_all(self, sources: list[_Path | File]) -> None:
        """Consecutive files of a list are added together, so their manifest is compared once."""
        items = (self._as_listed_file(source) or source for source in sources)
        for are_files, run in groupby(items, lambda item: isinstance(item, _Place)):
            if are_files:
                self._add_files([item for item in run if isinstance(item, _Place)], _Asked.FILE)
                continue
            for source in run:
                if isinstance(source, File):
                    self._add_object(source)
                elif isinstance(source, _Path):
                    self._add_path(source.store, source.path)

    def _as_listed_file(self, source: _Path | File) -> _Place | None:
        if isinstance(source, File) or not source.is_in_list:
            return None
        place = self._place(source.store, source.path)
        return place if place.folder.file(place.name) else None

    def _add_object(self, file: File) -> None:
        self._found.files.append(DataFile(file, self._options))
        self._found.descriptions.append(_UNDESCRIBED)

    def _folder(self, store: Store, path: str) -> Folder:
        if path not in self._folders:
            self._folders[path] = Folder(store, path, self._options)
        return self._folders[path]

    def _place(self, store: Store, path: str) -> _Place:
        folder_path, name = store.split(path)
        folder = self._folder(store, folder_path)
        return _Place(folder, folder.spelling_of(name))

    def _add_path(self, store: Store, path: str) -> None:
        info = store.info(path)
        if info and info.kind == "stream":
            if path not in self._pipes:
                self._pipes[path] = _object_file(open(path, "rb"), path)  # noqa: SIM115
            self._add_object(self._pipes[path])
            return
        if info and info.kind == "folder":
            self._add_folder(self._folder(store, path))
            return
        folder, name = place = self._place(store, path)
        folder.seen.setdefault(name, info)
        if info is None:
            shards = expanded(name)
            if shards:
                self._add_shards(folder, shards)
            elif not self._add_set(folder, SetName(name)):
                self._add_glob(store, path)
        elif SetName(name).has_placeholder or len(_files_of(folder, SetName(name))) < 2:
            self._add_files([place], _Asked.FILE)
        else:  # there are shards of the same name
            self._add_set(folder, SetName(name))

    def _add_shards(self, folder: Folder, names: Iterable[str]) -> None:
        places = []
        for name in map(folder.spelling_of, names):
            if not folder.file(name):
                raise folder.missing_shard(name)
            places.append(_Place(folder, name))
        self._add_files(places, _Asked.FILE)

    def _add_set(self, folder: Folder, set_name: SetName) -> bool:
        """Add a set's files, and return whether there is such a set."""
        names = set(_files_of(folder, set_name))
        manifest = None
        if self._use_manifests:
            manifest = next(filter(folder.has_manifest, set_name.manifests), None)
        if manifest:
            match = self._match(_Place(folder, manifest), None)
            names.update(filter(set_name.shard_of, match.files if match else ()))
        if manifest and set_name.has_placeholder:  # `fold10` may be a shard of `fold1{shard}`
            names = {name for name in names if not folder.is_another_sets(name, manifest)}
        places = [_Place(folder, name) for name in sorted(names, key=natural_key)]
        own = manifest if set_name.has_placeholder else None
        self._add_files(places, _Asked.SET, set_name, own)
        return bool(names)

    def _add_folder(self, folder: Folder) -> None:
        refuse_any_marker(folder.store, folder.path, folder.names or ())
        names = sorted(filter(folder.is_data, folder.names or ()), key=natural_key)
        if folder.names is None:
            message = "The folder cannot be listed: give the name of a file or a shard set in it"
            raise PermissionError(errno.EACCES, message, folder.path)
        if not names:
            message = "No record files directly in the folder"
            pattern = _partition_glob(folder.store, folder.path)
            if pattern:
                message += f". It is partitioned into subfolders, which the glob {pattern} reads"
            raise FileNotFoundError(errno.ENOENT, message, folder.path)
        self._add_files([_Place(folder, name) for name in names], _Asked.FOLDER)

        def dataset_of(name: str) -> str:
            manifest = folder.manifest_of(name) if self._use_manifests else None
            return manifest[1 : -len(".json")] if manifest else SetName.holding(name).name

        datasets = set(map(dataset_of, names))
        if len(datasets) > 1 and not datasets.issubset(names):  # single files count as one dataset
            shown = ", ".join(sorted(datasets, key=natural_key)[:10])
            folder.warnings.append(
                f"{folder.path} holds several datasets, which are read as one: {shown}; give one "
                "name to read only that"
            )

    def _add_glob(self, store: Store, pattern: str) -> None:
        paths = self._globs[store, pattern] = self._find_matches(store, pattern)
        matches = (self._place(store, path) for path in sorted(paths, key=natural_key))
        places = [place for place in matches if place.folder.is_data(place.name)]
        if not places:
            is_pattern = re.search(r"[*?[]", pattern)
            message = "No record files match" if is_pattern else "No such file or shard set"
            raise FileNotFoundError(errno.ENOENT, message, pattern)
        by_folder: dict[Folder, list[str]] = {}
        for folder, name in places:
            by_folder.setdefault(folder, []).append(name)
        for folder, names in by_folder.items():
            refuse_marked(store, folder.path, folder.names or (), names)
        self._add_files(places, _Asked.GLOB)

    @staticmethod
    def _find_matches(store: Store, pattern: str) -> set[str]:
        """Return a glob's matches, without companion files or what is in hidden folders."""
        if not re.search(r"[*?[]", pattern):
            return set()
        paths = glob_visible(store, pattern)
        return {path for path in paths if not is_companion(store.split(path)[1])}

    # From the names to files, as their manifests describe them

    def _add_files(
        self,
        places: Sequence[_Place],
        asked: _Asked,
        set_name: SetName | None = None,
        manifest: str | None = None,
    ) -> None:
        matches = self._matches_of(places, asked, manifest)
        if asked is _Asked.FOLDER:
            places = sorted(matches, key=lambda place: natural_key(place.name))
        by_set: dict[tuple[Folder, SetName], list[str]] = {}
        for place in filter(matches.__contains__, places):
            self._add_file(place, matches[place])
            own_set = set_name or SetName.holding(place.name)
            by_set.setdefault((place.folder, own_set), []).append(place.name)
        if asked is not _Asked.FILE:
            for (folder, own_set), names in by_set.items():
                self._check_set(folder, own_set, names, asked)

    def _add_file(self, place: _Place, match: Match | None) -> None:
        folder, name = place
        data = match.files.get(name) if match else None
        if match is None and self._use_manifests:
            match, data = self._follow_link(place)
        manifest = match.manifest if match and (data or match.manifest.is_open) else None
        data = data or folder.data_file(name)
        self._found.files.append(data)
        self._found.descriptions.append(self._describe(manifest) if manifest else _UNDESCRIBED)
        if manifest:
            return
        if self._use_manifests:
            self._unlisted.setdefault(folder, data)
        elif folder.names and any(map(folder.has_backup, manifests_for(name))):
            self._being_published.append(place)

    def _describe(self, manifest: Manifest) -> Description:
        self._applied[id(manifest)] = manifest.description
        return manifest.description

    def _follow_link(self, link: _Place) -> tuple[Match | None, DataFile | None]:
        """A symbolic link with no manifest of its own uses that of its target."""
        path = link.folder.link_target(link.name)
        if path is None:
            return None, None
        folder, name = self._place(link.folder.store, path)
        manifest = folder.manifest_of(name) if folder.file(name) else None
        if manifest is None:
            return None, None
        match = self._match(_Place(folder, manifest), {name})
        if match is None or name not in match.files:
            return None, None
        data = match.files[name]
        return match, replace(data, file=replace(data.file, path=link.folder.path_of(link.name)))

    def _matches_of(
        self, places: Sequence[_Place], asked: _Asked, manifest_name: str | None
    ) -> dict[_Place, Match | None]:
        """Return the files to read, each with its manifest's match. Stray files are left out."""
        matches: dict[_Place, Match | None] = {}
        by_manifest: dict[_Place, list[str]] = {}
        for place in places:
            folder, name = place
            own = None
            if self._use_manifests:
                own = manifest_name or folder.manifest_of(name)
            if own:
                by_manifest.setdefault(_Place(folder, own), []).append(name)
            else:
                matches[place] = None
        for manifest, names in by_manifest.items():
            is_all_wanted = asked in (_Asked.SET, _Asked.FOLDER)
            match = self._match(manifest, None if is_all_wanted else set(names))
            if match and _decides_the_files(match, names, asked):
                names = _drop_strays(manifest, match, names, asked)
                if asked is _Asked.FOLDER:  # an interrupted write leaves shards under hidden names
                    names = list(dict.fromkeys([*names, *match.files]))
                if is_all_wanted:
                    for name in match.absent:
                        self._note_missing(_Place(manifest.folder, name))
            elif match and match.superseded and not match.superseded.isdisjoint(names):
                path = manifest.folder.path_of(min(match.superseded.intersection(names)))
                cause = "it is from a write that has not finished, or that is being replaced"
                raise CorruptError(with_way_to_ignore(cause), path=path)
            matches |= {_Place(manifest.folder, name): match for name in names}
        return matches

    def _match(self, manifest: _Place, wanted: set[str] | None) -> Match | None:
        if wanted is not None:
            return apply_manifest(*manifest, wanted)
        if manifest not in self._matches:
            self._matches[manifest] = apply_manifest(*manifest, None)
        return self._matches[manifest]

    def _check_set(
        self, folder: Folder, set_name: SetName, names: list[str], asked: _Asked
    ) -> None:
        """Check what the names alone can show: files from two writes, and missing shards."""
        _check_is_one_write(set_name, names, folder.path_of(set_name.name))
        if asked is _Asked.GLOB:
            return
        for name in _missing_shards(set_name, names):
            if asked is _Asked.SET:
                self._note_missing(_Place(folder, name))
            elif (folder, name) not in self._missing:
                folder.warnings.append(f"{folder.path_of(name)} is missing from its set")
                return

    def _note_missing(self, shard: _Place) -> None:
        error = shard.folder.missing_shard(shard.name)
        if not self._options.skips:
            raise error
        if shard not in self._missing:
            self._missing.add(shard)
            self._found.missing.append(error)


def _files_of(folder: Folder, set_name: SetName) -> list[str]:
    return set_name.files_among(folder.names or [])


def _partition_glob(store: Store, folder: str) -> str | None:
    """Return the glob for a folder that holds `day=1/`, `day=2/` and so on, at any depth."""
    pattern = glob.escape(folder)
    is_partitioned = False
    while True:
        name = min(filter(partition_key, store.names(folder) or ()), default=None)
        if name is None:
            break
        folder = store.join(folder, name)
        info = store.info(folder)
        if info is None or info.kind != "folder":
            break
        pattern = store.join(pattern, f"{glob.escape(partition_key(name) or '')}=*")
        is_partitioned = True
    return store.join(pattern, "*") if is_partitioned else None


def _decides_the_files(match: Match, names: list[str], asked: _Asked) -> bool:
    """Return whether the manifest says which files are read, rather than the names found."""
    if asked is _Asked.FILE:
        return False
    if asked is _Asked.FOLDER and match.superseded is not None:
        return True
    return not match.files.keys().isdisjoint(names)


def _drop_strays(manifest: _Place, match: Match, names: list[str], asked: _Asked) -> list[str]:
    """Leave out the files that are named like the dataset's own, but are from another write."""
    names = [name for name in names if name not in (match.superseded or ())]
    if match.manifest.is_open:
        return names
    # In a folder or a glob, `data_2024` need not be a stray shard of `data_{shard}`.
    is_about_the_set = asked is _Asked.SET or match.superseded is not None
    strays = {
        name
        for name in names
        if name not in match.files
        and (is_about_the_set or SetName.holding(name).manifest == manifest.name)
    }
    if strays:
        path = manifest.folder.path_of(min(strays))
        manifest.folder.warnings.append(f"{path} is not in its set's manifest, so it is not read")
    return [name for name in names if name not in strays]


def _check_is_one_write(set_name: SetName, names: Sequence[str], path: str) -> None:
    """Refuse a single file beside shards of the same name, or shards with two different counts."""
    by_write = {"" if set_name.has_placeholder else renumbered(name, 0): name for name in names}
    if len(by_write) > 1:
        one, other, *_ = by_write.values()
        raise UsageError(
            f"{one} and {other} are from different writes of one set: delete the old files, or "
            "list the ones to read",
            path=path,
        )


def _missing_shards(set_name: SetName, names: Sequence[str]) -> Iterator[str]:
    """Yield the names that are missing among the files of one write."""
    shards = list(filter(None, map(set_name.shard_of, names)))
    numbers = {shard.number for shard in shards}
    count = shards[0].of or max(numbers)
    for number in range(min(count, len(numbers) + _MOST_MISSING)):
        if number in numbers:
            continue
        if set_name.has_placeholder:
            yield set_name.file_name(ShardName(number, 0))
        else:
            yield renumbered(names[0], number)
