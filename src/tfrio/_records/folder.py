"""`Folder`: what one folder held when a source was opened, and whether it still does."""

from __future__ import annotations

import errno
import re
from contextlib import suppress
from functools import cached_property

from tfrio._records import manifest as manifests
from tfrio._records.cached_file import CachedFile
from tfrio._records.data_file import DataFile, ReadOptions
from tfrio._records.manifest import Manifest
from tfrio._row_errors import MissingShardError
from tfrio._storage.names import backup_name, is_companion, manifests_for, numbered_files_of
from tfrio._storage.spelling import as_listed
from tfrio._storage.store import File, Info, Store
from tfrio.errors import FormatError


class Folder:
    """Lists a folder once, and looks up each file and loads each manifest once.

    Attributes:
        seen: What each name that was looked up turned out to be. None if nothing was there.
        warnings: Messages about the folder's files. They are held back until the caller knows that
            no writer was changing the folder.
    """

    def __init__(self, store: Store, path: str, options: ReadOptions) -> None:
        self.store = store
        self.path = path
        self.seen: dict[str, Info | None] = {}
        self.warnings: list[str] = []
        self._options = options
        self._manifests: dict[str, Manifest] = {}

    @cached_property
    def names(self) -> list[str] | None:
        """None if the folder cannot be listed."""
        return self.store.names(self.path)

    @cached_property
    def _name_set(self) -> set[str] | None:
        return None if self.names is None else set(self.names)

    def path_of(self, name: str) -> str:
        return self.store.join(self.path, name)

    def spelling_of(self, name: str) -> str:
        """Return a file's or a set's name in the letter case that the folder lists it with."""
        if not self.store.is_local:
            return name
        return as_listed(self.store, self.path, name, self._name_set or ())

    def look(self, name: str) -> Info | None:
        """Ask the store about a name now, whether or not it is in the listing."""
        self.seen[name] = self.store.info(self.path_of(name))
        return self.seen[name]

    def _info(self, name: str) -> Info | None:
        if name in self.seen:
            return self.seen[name]
        if self._name_set is None or name in self._name_set:
            return self.look(name)
        self.seen[name] = None
        return None

    def file(self, name: str) -> File | None:
        """Return the regular file of that name, if there is one."""
        info = self._info(name)
        return File(self.store, self.path_of(name), info) if info and info.kind == "file" else None

    def is_data(self, name: str) -> bool:
        """Return whether a folder or a glob includes a name. A broken link is, and fails later."""
        if is_companion(name) or self._is_spec(name):
            return False
        info = self._info(name)
        if info is None:
            return True
        is_marker = info.size == 0 and name.startswith("_") and name.isupper()  # such as _DONE
        return info.kind == "file" and not is_marker

    def _is_spec(self, name: str) -> bool:
        """TF-Agents describes the file `NAME` with one record in `NAME.spec`."""
        return name.endswith(".spec") and name.removesuffix(".spec") in (self._name_set or ())

    def data_file(self, name: str) -> DataFile:
        path = self.path_of(name)
        info = self._info(name) or self.look(name)
        if info is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        kind = DataFile if self._options.cache is None else CachedFile
        return kind(File(self.store, path, info), self._options)

    def missing_shard(self, name: str) -> MissingShardError:
        return MissingShardError(
            "this shard of the set is missing; a glob or a list of the others reads just those",
            path=self.path_of(name),
        )

    def link_target(self, name: str) -> str | None:
        """Return the path that a symbolic link leads to. None for any other name."""
        if not self.store.is_local:
            return None
        target = self.store.identity(self.path_of(name))
        return None if target == self.store.join(self._identity, name) else target

    @cached_property
    def _identity(self) -> str:
        return self.store.identity(self.path)

    # Manifests

    def manifest(self, name: str) -> Manifest | None:
        """Return the manifest of that name, if there is one. Raises if it cannot be used."""
        if name not in self._manifests:
            file = self.file(name)
            if file:
                self._manifests[name] = manifests.load(file)
        return self._manifests.get(name)

    def has_backup(self, manifest_name: str) -> bool:
        """Whether a write has started to publish under this manifest, and has not finished.

        A remote folder that cannot be listed is not asked, since it would take another request.
        """
        is_cheap = self.store.is_local or self.names is not None
        name = backup_name(manifest_name)
        return (is_cheap or name in self.seen) and self.file(name) is not None

    def has_manifest(self, name: str) -> bool:
        return self.file(name) is not None or self.has_backup(name)

    def manifest_of(self, file_name: str) -> str | None:
        """Return the name of the manifest that should list a file."""
        after_digits = (name for name, files in self._digit_manifests if files.fullmatch(file_name))
        candidates = filter(self.has_manifest, [*after_digits, *manifests_for(file_name)])
        if not self._digit_manifests:
            return next(candidates, None)
        # `fold1000` could be a shard of `fold1{shard:03d}` or of `fold{shard}`.
        found = list(dict.fromkeys(candidates))
        if len(found) > 1:
            for name in found:
                if self._lists(name, file_name):
                    return name
        return found[0] if found else None

    def is_another_sets(self, file_name: str, manifest_name: str) -> bool:
        """Whether a file whose name fits this manifest's set is listed by another one instead."""
        if self.names is None or self._lists(manifest_name, file_name):
            return False
        other = self.manifest_of(file_name)
        return other is not None and self._lists(other, file_name)

    @cached_property
    def _digit_manifests(self) -> list[tuple[str, re.Pattern[str]]]:
        """The manifests of sets with digits next to the placeholder, and their files' names."""
        found = ((name, numbered_files_of(name)) for name in self.names or () if "NNN" in name)
        return [
            (name.removeprefix(".").removesuffix(".old"), files) for name, files in found if files
        ]

    def _lists(self, manifest_name: str, file_name: str) -> bool:
        with suppress(FormatError):  # that is reported if the manifest comes to be applied
            manifest = self.manifest(manifest_name)
            return manifest is not None and file_name in manifest.names
        return False

    # Noticing writers

    def is_unchanged(self, now: Folder) -> bool:
        """Whether every name that was looked up here is the same in a newer view of the folder."""
        for name, info in self.seen.items():
            manifest = self._manifests.get(name)
            if manifest and manifest.is_open:  # its writer replaces it at every flush
                continue
            found = now._info(name)
            if info and not found:
                found = now.look(name)
            is_growing = not is_companion(name) and _has_grown(info, found)
            if _version(found) != _version(info) and not is_growing:
                return False
            if self._has_vanished(name) or now._has_vanished(name):
                return False
        return True

    def _has_vanished(self, name: str) -> bool:
        """Whether a local name was in the listing, but had gone when it was looked up."""
        is_listed = self.store.is_local and name in (self._name_set or ())
        return is_listed and self._info(name) is None and self.link_target(name) is None

    def has_same_names(self, now: Folder) -> bool:
        """Whether no file that could hold records has been added or removed."""
        return all(map(is_companion, (self._name_set or set()) ^ (now._name_set or set())))


def _version(info: Info | None) -> Info | None:
    """Drop the time, which a remote listing may give differently from a look at one file."""
    return info._replace(modified=None) if info else None


def _has_grown(before: Info | None, now: Info | None) -> bool:
    if before is None or now is None or before.inode is None:
        return False
    return now.inode == before.inode and (now.size or 0) >= (before.size or 0)
