"""Where a dataset goes: its name in a store, and the files that are there now."""

from __future__ import annotations

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple

from tfrio._faults import UsageError
from tfrio._records import manifest as manifests
from tfrio._records.fingerprint import Fingerprint
from tfrio._records.manifest import Entry, Manifest, Tally
from tfrio._records.writing.publication import Publication
from tfrio._records.writing.staging import StagingNames
from tfrio._storage.names import SetName, ShardName, backup_name, index_names
from tfrio._storage.store import File, Sink, Store, write_file
from tfrio.errors import Error
from tfrio.schema._fields import Schema


class Staged(NamedTuple):
    """A finished file under its present name, which is the entry's if it is already in place."""

    name: str
    entry: Entry


class Destination:
    """A dataset's name in a store."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = path
        self.folder, name = store.split(path)
        self.set_name = SetName(name)
        self.set_name.check()
        self._staging = StagingNames(self.set_name)
        if "{shard" in self.folder:
            raise UsageError(
                "the placeholder goes in the file's name, not in a folder's", path=path
            )
        if not name or ((info := store.info(path)) and info.kind == "folder"):
            raise IsADirectoryError(errno.EISDIR, "Give a file's name, not a folder's", path)

    def path_of(self, name: str) -> str:
        return self.store.join(self.folder, name)

    def file(self, name: str) -> File | None:
        info = self.store.info(self.path_of(name))
        return File(self.store, self.path_of(name), info) if info and info.kind == "file" else None

    def staging_name(self) -> str:
        """A hidden name that is never given out twice, and says which process it belongs to."""
        return self._staging.new()

    def is_staged(self, name: str) -> bool:
        return name in self._staging

    def staged(self, name: str, compression: str | None, tally: Tally) -> Staged:
        """A file that has just been written, ready to be listed."""
        file = self.file(name)
        if file is None:
            raise FileNotFoundError(
                errno.ENOENT, "A file being written has gone", self.path_of(name)
            )
        return Staged(name, Entry(name, compression, tally, Fingerprint.of(file)))

    def old_files(self) -> list[str]:
        """The files of the dataset that is there now."""
        present = self.store.names(self.folder)
        if present is None:
            return [self.set_name.name] if self.file(self.set_name.name) else []
        names = self.set_name.files_among(present)
        if not self.set_name.has_placeholder:
            return names
        # A number alone does not make a file ours: a manifest does, or an unbroken run from 0.
        manifest = self.set_name.manifest
        ours = self._listed_in(manifest).intersection(names)
        if not ours or backup_name(manifest) in present:
            in_order = (self.set_name.file_name(ShardName(n, 0)) for n in count())
            ours |= self._listed_in(backup_name(manifest)) or set(
                takewhile(set(names).__contains__, in_order)
            )
        return [name for name in names if name in ours]

    def _listed_in(self, manifest_name: str) -> set[str]:
        with suppress(Error):
            file = self.file(manifest_name)
            if file and not (manifest := manifests.load(file)).is_open:
                return {entry.name for entry in manifest.entries}
        return set()

    def publish(
        self, files: Sequence[Staged], is_sharded: bool, schema: Schema | None, keeps_manifest: bool
    ) -> None:
        """Make `files`, in order, the dataset. If it fails early, the old dataset is put back."""
        of = len(files) if is_sharded else None
        entries, moves = [], {}
        for number, file in enumerate(files):
            name = self.set_name.file_name(ShardName(number, of))
            entries.append(replace(file.entry, name=name))
            if file.name != name:
                moves[file.name] = name
        Publication(self, Manifest(schema, entries), moves, keeps_manifest).run()

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace the manifest alone, for files that are written in place."""
        self.write_beside(self.set_name.manifest, lambda sink: sink.write(manifests.dump(manifest)))

    def write_beside(self, name: str, write: Callable[[Sink], None]) -> None:
        """Make or replace one file in the folder, whole or not at all."""
        staged = self.path_of(self.staging_name())
        try:
            write_file(self.store, staged, write)
            self.store.rename(staged, self.path_of(name))
        except BaseException:
            with suppress(OSError):
                self.store.delete(staged)
            raise

    def remove(self, names: Sequence[str], indexes_of: Sequence[str] = ()) -> None:
        """Delete files, the indexes of others, and what writers that have died left staged."""
        present = set(self.store.names(self.folder) or names)
        indexes = [n for name in indexes_of for n in index_names(name) if n.endswith(".tfindex")]
        # A shard that was written by its own name has its own manifest.
        own_manifests = {SetName(name).manifest for name in indexes_of} - {self.set_name.manifest}
        orphans = list(filter(self._staging.is_orphan, present)) if self.store.is_local else []
        for name in dict.fromkeys([*indexes, *own_manifests, *names, *orphans]):
            if name in present:
                self.store.delete(self.path_of(name))
