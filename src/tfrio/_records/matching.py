"""Deciding whether a manifest describes the files beside it.

The files may be the listed ones, damaged copies of them, or another program's. If a write was
stopped while publishing, there are two manifests to choose from, and some of the new files may
still have the names that they were written under. And a file that was renamed or
compressed may have left its manifest behind.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from tfrio._example.feature_lists import is_plain
from tfrio._hints import hinted
from tfrio._records.data_file import DataFile
from tfrio._records.folder import Folder
from tfrio._records.manifest import (
    SAMPLE_BYTES,
    Entry,
    Fingerprint,
    Likeness,
    Manifest,
    load,
    with_way_to_ignore,
)
from tfrio._storage.compression import inflating
from tfrio._storage.names import SetName, backup_name, is_companion, is_manifest, manifests_for
from tfrio._storage.store import File, FileChangedError, fill
from tfrio.errors import CorruptError, Error

_MOST_MANIFESTS_TRIED = 32  # in the search for one that was left behind, to keep `open` quick


class UnfinishedWriteError(CorruptError):
    """An interrupted write left a whole dataset, but a glob or a list cannot name all of it."""


@dataclass
class Match:
    """How the files that a manifest lists compare with it.

    Attributes:
        files: The listed files that are there. They may be damaged.
        absent: The listed names that are not there.
        other: The entries whose name now belongs to a different file.
        superseded: After an interrupted write, the names that only the other manifest lists.
            Otherwise None.
        unmoved: After an interrupted write, the present name of each file that has not yet taken
            its listed one.
    """

    manifest: Manifest
    files: dict[str, DataFile] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    other: list[Entry] = field(default_factory=list)
    superseded: set[str] | None = None
    unmoved: dict[str, str] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        is_cut = any(data.entry and not data.is_whole for data in self.files.values())
        return not (is_cut or self.absent or self.other)


def apply_manifest(folder: Folder, name: str, wanted: Container[str] | None) -> Match | None:
    """Compare the listed files, or only the `wanted` ones, with a manifest.

    Returns None if none of the files is a listed one. Raises if some are, and a wanted one is not.
    """
    if folder.has_backup(name) or (manifest := folder.manifest(name)) is None:
        return _match_after_interruption(folder, name, wanted)
    match = _compare(folder, manifest, wanted)
    if not match.files and wanted is not None:
        match = _compare(folder, manifest, None)
    if not match.is_whole and folder.names is None and folder.file(backup_name(name)):
        return _match_after_interruption(folder, name, wanted)
    if not match.files:
        beside = (other for other in folder.names or () if not is_companion(other))
        if match.other or any(name in manifests_for(other) for other in beside):
            cause = (
                f"{folder.path_of(name)} does not describe the data beside it, which another "
                "program must have replaced or renamed, so it is not applied"
            )
            advice = "if its schema still holds, pass its path as {}"
            folder.warnings.append(hinted(cause, advice, "schema="))
        return None
    for entry in match.other:
        if wanted is None or entry.name in wanted:
            match.files[entry.name] = _damaged_copy(folder, entry)
    return match


def _compare(folder: Folder, manifest: Manifest, wanted: Container[str] | None) -> Match:
    def listed_file(entry: Entry) -> DataFile | None:
        if manifest.is_open and folder.store.is_local:
            folder.look(entry.name)  # an earlier look may be older than the manifest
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
    """A shard that differs while the others match is either damaged, or from another write."""
    data = folder.data_file(entry.name)
    if not data.adopt(entry, look_harder=True):
        cause = (
            "this is not the file that the manifest lists, though other shards are: a write was "
            "interrupted, or two datasets are mixed"
        )
        raise CorruptError(with_way_to_ignore(cause), path=data.path)
    return data


def _match_after_interruption(
    folder: Folder, name: str, wanted: Container[str] | None
) -> Match | None:
    match = Interruption(folder, name).outcome()
    if match and wanted is not None and not all(map(folder.file, match.unmoved)):
        raise UnfinishedWriteError(
            "a write has not finished naming its files, so a glob or a list would miss some: give "
            "the dataset's name or its folder",
            path=folder.path_of(name),
        )
    return match


class Interruption:
    """Publishing was interrupted, or is under way: the new dataset or the old may be whole."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name
        self.new = self._match(name)
        self.old = self._match(backup_name(name))

    def _match(self, name: str) -> Match | None:
        """None also for the empty backup, which stands for older data that had no manifest."""
        try:
            manifest = self._folder.manifest(name)
        except FileChangedError:
            raise
        except Error:
            return None
        return _compare(self._folder, manifest, None) if manifest else None

    def outcome(self) -> Match | None:
        """Return the dataset that is whole. None if that is the older one, without a manifest."""
        new, old = self.new, self.old
        if new and _choose_if_whole(new, old):
            return new
        if old and _choose_if_whole(old, new):
            return old
        has_new = new and any(data.is_whole for data in new.files.values())
        if has_new or (old and old.files):
            self.new = new = _match_unmoved(self._folder, new.manifest) if new else None
            if new and _choose_if_whole(new, old):
                return new
            cause = (
                "old and new files are mixed, because a write is replacing this dataset or was "
                "interrupted while it did: try again, or else write it again"
            )
            raise CorruptError(with_way_to_ignore(cause), path=self._folder.path_of(self._name))
        return None


def _choose_if_whole(match: Match, rival: Match | None) -> bool:
    """Return whether `match` is whole, and if so note the files that it supersedes."""
    rivals = {entry.name: entry for entry in rival.manifest.entries} if rival else {}
    if not match.is_whole or not _has_own_records(match, rivals):
        return False
    match.superseded = {*rivals, *match.unmoved.values()} - match.files.keys()
    return True


def _match_unmoved(folder: Folder, manifest: Manifest) -> Match:
    """Find each listed file by its content, under its listed name or the one it was written under.

    Every file is complete before the first one is renamed, so together they are the new dataset.
    """
    sizes = {entry.fingerprint.size for entry in manifest.entries}
    waiting = defaultdict(list)  # names, by their file's size and tail
    for name in filter(_is_temporary, folder.names or ()):
        file = folder.file(name)
        if file and file.info.size in sizes:
            with suppress(PermissionError):  # it is another user's
                waiting[file.info.size, Fingerprint.of(file).tail].append(name)
    match = Match(manifest)
    for entry in manifest.entries:
        alike = waiting[entry.fingerprint.size, entry.fingerprint.tail]
        found = _find_listed(folder, entry, [entry.name, *alike])
        if found is None:
            match.absent.append(entry.name)
            continue
        match.files[entry.name] = folder.data_file(found)
        match.files[entry.name].adopt(entry)
        if found != entry.name:
            match.unmoved[entry.name] = found
            alike.remove(found)
    return match


def _is_temporary(name: str) -> bool:
    """Return whether a name is that of a staged file, or of a shard that is written in place."""
    return (name.startswith(".") and name.endswith(".tmp")) or "-of-00000" in name


def _find_listed(folder: Folder, entry: Entry, names: list[str]) -> str | None:
    """Return the first of the files that is the entry's. If several fit it, they are read."""
    fitting = []
    for name in names:
        file = folder.file(name)
        if file and entry.fingerprint.compare(file) is Likeness.SAME:
            fitting.append(name)
    for name in fitting:
        if len(fitting) == 1 or folder.data_file(name).stored_digest() == entry.tally.digest:
            return name
    return None


def _has_own_records(match: Match, rivals: dict[str, Entry]) -> bool:
    """Whether the files hold this manifest's records. Those that could be either's are read."""
    for name, data in match.files.items():
        if entry := data.entry:
            rival = rivals.get(name)
            is_twin = rival and rival.fingerprint == entry.fingerprint and rival != entry
            if (is_twin or not rivals) and data.stored_digest() != entry.tally.digest:
                return False
    return True


def warn_of_manifest_left_behind(folder: Folder, data: DataFile) -> None:
    """Warn if a manifest in the folder lists this file's records, but under another name.

    A copy beside its original gets the warning only if its values would come back as raw bytes or
    in another type. In a remote folder, only manifests whose own files have gone are fetched.
    """
    names = [name for name in folder.names or () if is_manifest(name)]
    if not names or not data.file.info.size:
        return
    sets = {SetName.holding(name).name for name in folder.names or () if not is_manifest(name)}
    in_use = {manifest for name in sets for manifest in manifests_for(name)}
    candidates = [name for name in names if folder.store.is_local or name not in in_use]
    content = _Content(data)
    for name in sorted(candidates, key=in_use.__contains__)[:_MOST_MANIFESTS_TRIED]:
        with suppress(Error, OSError):  # a fault in another dataset must not stop this one
            if (info := folder.store.info(folder.path_of(name))) is None:
                continue
            manifest = load(File(folder.store, folder.path_of(name), info))
            fields = (manifest.description.schema or {}).values()
            matters = bool(fields) and (name not in in_use or not all(map(is_plain, fields)))
            if matters and any(map(content.is_listed_as, manifest.entries)):
                cause = (
                    f"{data.path} has no manifest, so it is read without its dtypes and shapes, "
                    f"but {folder.path_of(name)} describes its records under another name"
                )
                advice = "to use that schema, pass the manifest's path as {}"
                folder.warnings.append(hinted(cause, advice, "schema="))
                return


class _Content:
    """Recognises a listed file after it has been renamed, compressed or decompressed."""

    def __init__(self, data: DataFile) -> None:
        self._data = data

    def is_listed_as(self, entry: Entry) -> bool:
        data = self._data
        if data.compression is None and entry.compression:
            return data.file.info.size == entry.tally.length and self._digest == entry.tally.digest
        if data.compression and entry.compression is None:
            return bool(entry.tally.records) and entry.fingerprint.has_head(self._inflated_head)
        is_same_size = data.file.info.size == entry.fingerprint.size
        return is_same_size and entry.fingerprint.compare(data.file) is Likeness.SAME

    @cached_property
    def _digest(self) -> int | None:
        return self._data.stored_digest()

    @cached_property
    def _inflated_head(self) -> bytes:
        head = memoryview(bytearray(SAMPLE_BYTES))
        with inflating(self._data.file.open, str(self._data.compression), False) as reader:
            return bytes(head[: fill(reader, head)])
