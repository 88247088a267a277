"""The files of one folder, held against the manifests beside them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from tfrio._faults import MissingShardError
from tfrio._messages import warn
from tfrio._records import manifest as manifests
from tfrio._records.fingerprint import Likeness
from tfrio._records.manifest import HOW_TO_IGNORE, Entry, Manifest
from tfrio._records.reading.data_file import DataFile, ReadOptions
from tfrio._storage.names import backup_name, manifests_for
from tfrio._storage.store import File, Store
from tfrio._threads import map_ahead
from tfrio.errors import CorruptError
from tfrio.schema._fields import Schema

_REMOTE_THREADS = 16


@dataclass
class Applied:
    """A manifest that holds: the files that it vouches for, and those that it lists in vain."""

    manifest: Manifest
    files: dict[str, DataFile] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    other: list[str] = field(default_factory=list)
    superseded: set[str] = field(default_factory=set)  # left by a write that was interrupted

    @property
    def schema(self) -> Schema | None:
        return self.manifest.schema


class Folder:
    """Lists a folder at most once, however many files are read from it."""

    def __init__(self, store: Store, path: str, options: ReadOptions) -> None:
        self.store = store
        self.path = path
        self._options = options
        self._files: dict[str, File | None] = {}

    @cached_property
    def names(self) -> list[str] | None:
        return self.store.names(self.path)

    @cached_property
    def _name_set(self) -> set[str] | None:
        return None if self.names is None else set(self.names)

    def path_of(self, name: str) -> str:
        return self.store.join(self.path, name)

    def file(self, name: str) -> File | None:
        """The regular file of that name, if there is one."""
        if name not in self._files:
            is_possible = self._name_set is None or name in self._name_set
            info = self.store.info(self.path_of(name)) if is_possible else None
            is_file = info is not None and info.kind == "file"
            self._files[name] = (
                File(self.store, self.path_of(name), info) if info and is_file else None
            )
        return self._files[name]

    def data_file(self, name: str) -> DataFile:
        path = self.path_of(name)
        if (info := file.info if (file := self.file(name)) else self.store.info(path)) is None:
            raise FileNotFoundError(f"no such file: {path}")
        return DataFile(File(self.store, path, info), self._options)

    def has_manifest(self, name: str) -> bool:
        return bool(self.file(name) or (self.names is not None and self.file(backup_name(name))))

    def manifest_of(self, file_name: str) -> str | None:
        """The name of the manifest that should list a file."""
        return next(filter(self.has_manifest, manifests_for(file_name)), None)

    def apply(self, manifest_name: str, names: set[str] | None) -> Applied | None:
        """Check the listed files, or those of them in `names`. None if the data is not the listed.

        Raises if some files are the listed ones and some are not.
        """
        current = self.file(manifest_name)
        if self.names is not None and (backup := self.file(backup_name(manifest_name))):
            return self._apply_either([file for file in (current, backup) if file])
        assert current
        applied = self._check(manifests.load(current), names)
        if not applied.files:
            if applied.other or (applied.absent and self._has_unlisted(applied, manifest_name)):
                warn(
                    f"{current.path} does not describe the data beside it, which another program "
                    "must have replaced, so it is not applied"
                )
            return None
        for entry in applied.manifest.entries:
            if entry.name in applied.other:
                if not (data := self.data_file(entry.name)).adopt(entry, look_harder=True):
                    raise CorruptError(
                        "this is not the file that the manifest lists, though other shards are: a "
                        f"write was interrupted, or two datasets are mixed; {HOW_TO_IGNORE}",
                        path=data.path,
                    )
                applied.files[entry.name] = data
        return applied

    def _has_unlisted(self, applied: Applied, manifest_name: str) -> bool:
        return any(
            manifest_name in manifests_for(name) for name in self.names or () if name[0] not in "._"
        )

    def _apply_either(self, files: list[File]) -> Applied:
        """Publishing was interrupted, or is under way: the new dataset or the old may be whole."""
        found = [manifests.load(file) for file in files]
        for manifest in found:
            applied = self._check(manifest, None)
            is_exact = all(data.is_whole or not data.entry for data in applied.files.values())
            if is_exact and not applied.absent and not applied.other:
                applied.superseded = {
                    e.name for m in found for e in m.entries
                } - applied.files.keys()
                return applied
        raise CorruptError(
            "a write was interrupted while it replaced this dataset, so old and new files are mixed: "
            f"write it again; {HOW_TO_IGNORE}",
            path=files[0].path,
        )

    def _check(self, manifest: Manifest, names: set[str] | None) -> Applied:
        def check(entry: Entry) -> DataFile | None:
            if not self.file(entry.name):
                return None
            data = self.data_file(entry.name)
            if (manifest.is_open and entry.fingerprint.compare(data.file) in _GROWN) or data.adopt(
                entry
            ):
                applied.files[entry.name] = data
            return data

        applied = Applied(manifest)
        entries = [entry for entry in manifest.entries if names is None or entry.name in names]
        threads = 1 if self.store.is_local or len(entries) < 2 else _REMOTE_THREADS
        for entry, data in zip(entries, map_ahead(check, entries, threads), strict=True):
            if entry.name not in applied.files:
                (applied.other if data else applied.absent).append(entry.name)
        return applied

    def missing_shard(self, name: str) -> MissingShardError:
        return MissingShardError(
            "this shard of the set is missing; a glob or a list of the others reads just those",
            path=self.path_of(name),
        )


_GROWN = (Likeness.SAME, Likeness.LONGER)
