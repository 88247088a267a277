"""From a source, in any of its forms, to its files and their schema. The one place that does so."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from tfrio._faults import UsageError
from tfrio._messages import warn
from tfrio._records.reading.data_file import DataFile, ReadOptions
from tfrio._records.reading.folder import Applied, Folder
from tfrio._storage import objects
from tfrio._storage.locate import StorageOptions, locate
from tfrio._storage.names import SetName, Shard, is_companion, natural_key
from tfrio._storage.store import File, Store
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
    """

    files: list[DataFile] = field(default_factory=list)
    schemas: list[Schema | None] = field(default_factory=list)
    missing: list[Error] = field(default_factory=list)


def find(
    source: Any, options: ReadOptions, use_manifests: bool, storage_options: StorageOptions
) -> Found:
    """The files of a path, glob, folder, shard set, URL or file object, or of a list of these."""
    finder = _Finder(options, use_manifests, storage_options)
    finder.add(source, is_listed=False)
    if not finder.found.files:
        raise FileNotFoundError("the source is an empty list")
    return finder.found


class _Finder:
    def __init__(
        self, options: ReadOptions, use_manifests: bool, storage_options: StorageOptions
    ) -> None:
        self.found = Found()
        self._options = options
        self._use_manifests = use_manifests
        self._storage_options = storage_options
        self._folders: dict[str, Folder] = {}

    def add(self, source: Any, is_listed: bool) -> None:
        if isinstance(source, str | os.PathLike):
            self._add_path(*locate(source, self._storage_options), is_listed)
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
        """Plain files that follow one another are taken together, to read their manifest once."""
        files: list[tuple[Folder, str]] = []
        for source in sources:
            if isinstance(source, str | os.PathLike):
                store, path = locate(source, self._storage_options)
                folder_path, name = store.split(path)
                if (folder := self._folder(store, folder_path)).file(name):
                    files.append((folder, name))
                    continue
            self._add_files(files, _Asked.FILE)
            files = []
            self.add(source, is_listed=True)
        self._add_files(files, _Asked.FILE)

    def _add_object(self, file: Any, path: str) -> None:
        source = objects.source_for(file)
        info = source.info(path)
        assert info
        self.found.files.append(DataFile(File(source, path, info), self._options))
        self.found.schemas.append(None)

    def _folder(self, store: Store, path: str) -> Folder:
        return self._folders.setdefault(path, Folder(store, path, self._options))

    def _add_path(self, store: Store, path: str, is_listed: bool) -> None:
        info = store.info(path)
        folder_path, name = store.split(path)
        folder = self._folder(store, folder_path)
        if info and info.kind == "stream":
            self._add_object(open(path, "rb"), path)  # noqa: SIM115
        elif info and info.kind == "folder":
            self._add_folder(self._folder(store, path))
        elif info and (
            is_listed or SetName(name).has_placeholder or not self._is_contested(folder, name)
        ):
            self._add_files([(folder, name)], _Asked.FILE)
        elif not self._add_set(
            folder, SetName(name if info else re.sub(r"@\d+(?=\.|$)", "", name))
        ):
            self._add_glob(store, path)

    @staticmethod
    def _is_contested(folder: Folder, name: str) -> bool:
        return len(SetName(name).files_among(folder.names or [])) > 1

    def _add_set(self, folder: Folder, set_name: SetName) -> bool:
        names = set_name.files_among(folder.names or [])
        applied = None
        if self._use_manifests and folder.has_manifest(set_name.manifest):
            applied = folder.apply(set_name.manifest, None)
        if applied and all(set_name.shard_of(entry.name) for entry in applied.manifest.entries):
            names = self._settled(folder, applied, list({*names, *applied.files}), _Asked.SET)
            for name in sorted(names, key=natural_key):
                self._append(folder, name, applied)
            return True
        self._add_files([(folder, name) for name in names], _Asked.SET, tried=set_name.manifest)
        if set_name.has_placeholder:
            self._check_is_whole(folder, set_name, names, _Asked.SET)
        return bool(names)

    def _add_folder(self, folder: Folder) -> None:
        names = [
            name for name in folder.names or () if not is_companion(name) and folder.file(name)
        ]
        if not names:
            raise FileNotFoundError(
                errno.ENOENT, "No record files directly in the folder", folder.path
            )
        self._add_files([(folder, name) for name in sorted(names, key=natural_key)], _Asked.FOLDER)
        sets = {SetName.holding(name).name for name in names}
        if self._use_manifests:
            numbered = {name for name in names if "NNN" in (folder.manifest_of(name) or "")}
            sets = (sets - numbered) | {str(folder.manifest_of(name))[1:-5] for name in numbered}
        if len(sets) > 1 and len(sets - set(names)) > 0:
            warn(
                f"{folder.path} holds several datasets, which are read as one: "
                f"{', '.join(sorted(sets, key=natural_key)[:10])}; give one name to read only that"
            )

    def _add_glob(self, store: Store, pattern: str) -> None:
        files = []
        for path in sorted(
            store.glob(pattern) if re.search(r"[*?[]", pattern) else (), key=natural_key
        ):
            folder_path, name = store.split(path)
            if not is_companion(name) and (folder := self._folder(store, folder_path)).file(name):
                files.append((folder, name))
        if not files:
            raise FileNotFoundError(errno.ENOENT, "No such file, shard set or match", pattern)
        self._add_files(files, _Asked.GLOB)

    def _add_files(
        self, files: list[tuple[Folder, str]], asked: _Asked, tried: str | None = None
    ) -> None:
        by_manifest: dict[tuple[Folder, str | None], list[str]] = {}
        for folder, name in files:
            manifest = folder.manifest_of(name) if self._use_manifests else None
            by_manifest.setdefault((folder, None if manifest == tried else manifest), []).append(
                name
            )

        kept: dict[tuple[Folder, str], Applied | None] = {}
        for (folder, manifest), names in by_manifest.items():
            applied = None
            if manifest:
                applied = folder.apply(manifest, None if asked is _Asked.FOLDER else set(names))
            for name in self._settled(folder, applied, names, asked) if applied else names:
                kept[folder, name] = applied

        by_set: dict[tuple[Folder, SetName], list[str]] = {}
        for folder, name in files:
            if (folder, name) in kept:
                self._append(folder, name, kept[folder, name])
                by_set.setdefault((folder, SetName.holding(name)), []).append(name)
        for (folder, set_name), names in by_set.items() if asked is not _Asked.FILE else ():
            self._check_is_whole(folder, set_name, names, asked)

    def _append(self, folder: Folder, name: str, applied: Applied | None) -> None:
        is_vouched = applied is not None and (name in applied.files or applied.manifest.is_open)
        data = applied.files.get(name) if applied else None
        self.found.files.append(data or folder.data_file(name))
        self.found.schemas.append(applied.schema if applied and is_vouched else None)

    def _settled(
        self, folder: Folder, applied: Applied, names: list[str], asked: _Asked
    ) -> list[str]:
        """The names to read, now that a manifest has said which files are the dataset."""
        for name in applied.absent if asked in (_Asked.SET, _Asked.FOLDER) else ():
            self._note_missing(folder, name)
        if asked is _Asked.FILE or applied.manifest.is_open:
            return names
        own_set = SetName.holding(applied.manifest.entries[0].name)
        unlisted = {name for name in names if name not in applied.files} - applied.superseded
        strays = {name for name in unlisted if asked is _Asked.SET or own_set.shard_of(name)}
        if strays:
            warn(f"{folder.path_of(min(strays))} is not in its set's manifest, so it is not read")
        return [name for name in names if name not in strays and name not in applied.superseded]

    def _check_is_whole(
        self, folder: Folder, set_name: SetName, names: list[str], asked: _Asked
    ) -> None:
        shards = {shard: name for name in names if (shard := set_name.shard_of(name))}
        counts = {shard.of: name for shard, name in shards.items()}
        if len(counts) > 1:
            raise UsageError(
                f"{' and '.join(list(counts.values())[:2])} are from different writes of one set: "
                "delete the old files, or list the ones to read",
                path=folder.path_of(set_name.name),
            )
        if not shards or None in counts or asked is _Asked.GLOB:
            return
        [(count, example)] = counts.items()
        numbers = range(min(count or max(shards).number, len(shards) + _MOST_MISSING))
        for shard in (Shard(n, count) for n in numbers if Shard(n, count) not in shards):
            name = (
                re.sub(r"-\d{5,}(?=-of-)", f"-{shard.number:05d}", example)
                if count
                else set_name.file_name(shard)
            )
            if asked is _Asked.SET:
                self._note_missing(folder, name)
            elif all(error.path != folder.path_of(name) for error in self.found.missing):
                warn(f"{folder.path_of(name)} is missing from its set")
                break

    def _note_missing(self, folder: Folder, name: str) -> None:
        if not self._options.skips:
            raise folder.missing_shard(name)
        self.found.missing.append(folder.missing_shard(name))


_MOST_MISSING = 1000  # named one by one; a file's name can claim any number of shards
