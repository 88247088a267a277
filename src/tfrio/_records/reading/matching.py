"""Holding a manifest against the files beside it."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from tfrio._messages import warn
from tfrio._records import manifest as manifests
from tfrio._records.fingerprint import Likeness
from tfrio._records.manifest import HOW_TO_IGNORE, Entry, Manifest
from tfrio._records.reading.data_file import DataFile
from tfrio._records.reading.folder import Folder
from tfrio._storage.names import backup_name, manifests_for
from tfrio.errors import CorruptError, Error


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
