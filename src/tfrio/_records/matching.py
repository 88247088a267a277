"""Holding a manifest against the files beside it.

One folder's files, each looked up once.
"""

from __future__ import annotations

import errno
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property

from tfrio._records import manifest as manifests
from tfrio._records.data_file import DataFile, ReadOptions
from tfrio._records.manifest import HOW_TO_IGNORE, Entry, Likeness, Manifest
from tfrio._row_errors import MissingShardError
from tfrio._storage.names import backup_name, is_companion, manifests_for
from tfrio._storage.store import File, Info, Store
from tfrio._warnings import warn
from tfrio.errors import CorruptError, Error


class Folder:
    """Lists a folder at most once, however many files are read from it."""

    def __init__(self, store: Store, path: str, options: ReadOptions) -> None:
        self.store = store
        self.path = path
        self._options = options
        self._infos: dict[str, Info | None] = {}

    @cached_property
    def names(self) -> list[str] | None:
        return self.store.names(self.path)

    @cached_property
    def _name_set(self) -> set[str] | None:
        return None if self.names is None else set(self.names)

    def path_of(self, name: str) -> str:
        return self.store.join(self.path, name)

    def _info(self, name: str) -> Info | None:
        if name not in self._infos:
            is_possible = self._name_set is None or name in self._name_set
            self._infos[name] = self.store.info(self.path_of(name)) if is_possible else None
        return self._infos[name]

    def file(self, name: str) -> File | None:
        """The regular file of that name, if there is one."""
        info = self._info(name)
        return File(self.store, self.path_of(name), info) if info and info.kind == "file" else None

    def is_data(self, name: str) -> bool:
        """Whether a folder or a glob takes a name. A broken link is taken, so it is an error."""
        return not is_companion(name) and (
            (info := self._info(name)) is None or info.kind == "file"
        )

    def data_file(self, name: str) -> DataFile:
        path = self.path_of(name)
        # A file system may take spellings that it does not list, as in another letter case.
        if (info := self._info(name) or self.store.info(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return DataFile(File(self.store, path, info), self._options)

    def has_backup(self, manifest_name: str) -> bool:
        """Whether a write has started to publish under this manifest, and has not finished."""
        return self.names is not None and self.file(backup_name(manifest_name)) is not None

    def has_manifest(self, name: str) -> bool:
        return self.file(name) is not None or self.has_backup(name)

    def manifest_of(self, file_name: str) -> str | None:
        """The name of the manifest that should list a file."""
        return next(filter(self.has_manifest, manifests_for(file_name)), None)

    def missing_shard(self, name: str) -> MissingShardError:
        return MissingShardError(
            "this shard of the set is missing; a glob or a list of the others reads just those",
            path=self.path_of(name),
        )


@dataclass
class Match:
    """How the files that a manifest lists compare with it.

    Attributes:
        files: Those that it vouches for, which may be damaged.
        absent: Those that are not there.
        other: Those in whose place is some other file.
        superseded: After an interrupted write, the names that either of its manifests lists, less
            those of the dataset that stands. None at other times.
    """

    manifest: Manifest
    files: dict[str, DataFile] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    other: list[Entry] = field(default_factory=list)
    superseded: set[str] | None = None

    @property
    def is_whole(self) -> bool:
        is_cut = any(data.entry and not data.is_whole for data in self.files.values())
        return not (is_cut or self.absent or self.other)


def apply_manifest(folder: Folder, name: str, wanted: Container[str] | None) -> Match | None:
    """Check the listed files, or the `wanted` ones. None if the data is not the listed data.

    Raises if some files are the listed ones, and a wanted one is not.
    """
    file = folder.file(name)
    if file is None or folder.has_backup(name):
        return _Interruption(folder, name).outcome()
    manifest = manifests.load(file)
    match = _compare(folder, manifest, wanted)
    if not match.files and wanted is not None:
        match = _compare(folder, manifest, None)
    if not match.files:
        beside = (other for other in folder.names or () if other[0] not in "._")
        if match.other or any(name in manifests_for(other) for other in beside):
            warn(
                f"{file.path} does not describe the data beside it, which another program must "
                "have replaced or renamed, so it is not applied"
            )
        return None
    for entry in match.other:
        if wanted is None or entry.name in wanted:
            match.files[entry.name] = _damaged_copy(folder, entry)
    return match


def is_unreplaced(folder: Folder, name: str) -> bool:
    """Whether a write that left a backup of this manifest stopped with the older data whole."""
    interruption = _Interruption(folder, name)
    try:
        return interruption.new is None or interruption.outcome() is not interruption.new
    except CorruptError:
        return False


def _compare(folder: Folder, manifest: Manifest, wanted: Container[str] | None) -> Match:
    def listed_file(entry: Entry) -> DataFile | None:
        if not folder.file(entry.name):
            return None
        data = folder.data_file(entry.name)
        may_have_grown = (Likeness.SAME, Likeness.LONGER)
        if manifest.is_open and entry.fingerprint.compare(data.file) in may_have_grown:
            return data
        return data if data.adopt(entry) else None

    match = Match(manifest)
    entries = [entry for entry in manifest.entries if wanted is None or entry.name in wanted]
    for entry, data in zip(entries, folder.store.map(listed_file, entries), strict=True):
        if data:
            match.files[entry.name] = data
        elif folder.file(entry.name):
            match.other.append(entry)
        else:
            match.absent.append(entry.name)
    return match


def _damaged_copy(folder: Folder, entry: Entry) -> DataFile:
    """The odd one out in a set that otherwise matches is damaged, or it does not belong."""
    data = folder.data_file(entry.name)
    if not data.adopt(entry, look_harder=True):
        raise CorruptError(
            "this is not the file that the manifest lists, though other shards are: a write was "
            f"interrupted, or two datasets are mixed; {HOW_TO_IGNORE}",
            path=data.path,
        )
    return data


class _Interruption:
    """Publishing was interrupted, or is under way: the new dataset or the old may be whole."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name
        self.new = self._match(name)
        self.old = self._match(backup_name(name))

    def _match(self, name: str) -> Match | None:
        """None also for the empty backup, which stands for older data that had no manifest."""
        try:
            manifest = manifests.load(file) if (file := self._folder.file(name)) else None
        except Error:
            return None
        return _compare(self._folder, manifest, None) if manifest else None

    def outcome(self) -> Match | None:
        """The dataset that stands. None if it is the older, and no manifest describes it."""
        new, old = self.new, self.old
        for match, rival in ((new, old), (old, new)):
            rivals = {entry.name: entry for entry in rival.manifest.entries} if rival else {}
            if match and match.is_whole and _has_own_records(match, rivals):
                match.superseded = rivals.keys() - match.files.keys()
                return match
        has_new = new and any(data.is_whole for data in new.files.values())
        if has_new or (old and old.files):
            raise CorruptError(
                "a write was interrupted while it replaced this dataset, so old and new files are "
                f"mixed: write it again; {HOW_TO_IGNORE}",
                path=self._folder.path_of(self._name),
            )
        return None


def _has_own_records(match: Match, rivals: dict[str, Entry]) -> bool:
    """Read the files that fingerprints cannot tell from the rival dataset's."""
    for name, data in match.files.items():
        if entry := data.entry:
            rival = rivals.get(name)
            is_twin = rival and rival.fingerprint == entry.fingerprint and rival != entry
            if (is_twin or not rivals) and data.stored_digest() != entry.tally.digest:
                return False
    return True
