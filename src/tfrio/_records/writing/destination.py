"""Where a dataset goes, and how staged files become that dataset. The one place that publishes.

Publishing is several renames, in an order that keeps every moment readable or plainly broken:

1. The old manifest becomes the backup, and the new one takes its name. No file has changed, so a
   reader falls back on the backup and gets the old dataset.
2. The files take their names. Until the last one has, neither manifest fits: a clear error.
3. The old dataset's other files go, and then the backup.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple

from tfrio._faults import UsageError
from tfrio._records import manifest as manifests
from tfrio._records.fingerprint import Fingerprint
from tfrio._records.manifest import Entry, Manifest, Tally
from tfrio._storage.names import SetName, Shard, backup_name, index_names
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
        return f"{self._staging_prefix()}{_host()}-{os.getpid()}.{os.urandom(6).hex()}.tmp"

    def _staging_prefix(self) -> str:
        return f".{self.set_name.manifest[1:-5][:100]}."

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
        if self.set_name.has_placeholder:  # a number alone does not make a file ours
            in_order = (self.set_name.file_name(Shard(n, 0)) for n in count())
            ours = self._listed() or set(takewhile(set(names).__contains__, in_order))
            return [name for name in names if name in ours]
        return names

    def _listed(self) -> set[str]:
        listed = set()
        for name in (self.set_name.manifest, backup_name(self.set_name.manifest)):
            with suppress(Error):
                if (file := self.file(name)) and not (manifest := manifests.load(file)).is_open:
                    listed |= {entry.name for entry in manifest.entries}
        return listed

    def publish(
        self, files: Sequence[Staged], is_sharded: bool, schema: Schema | None, keeps_manifest: bool
    ) -> None:
        """Make `files`, in order, the dataset. If it fails early, the old dataset is put back."""
        of = len(files) if is_sharded else None
        names = [self.set_name.file_name(Shard(n, of)) for n in range(len(files))]
        moves = {
            file.name: name for file, name in zip(files, names, strict=True) if file.name != name
        }
        entries = [replace(file.entry, name=name) for file, name in zip(files, names, strict=True)]
        manifest, backup = self.set_name.manifest, backup_name(self.set_name.manifest)
        new_manifest = self.staging_name()
        had_manifest = is_swapping = is_moving = False

        def finish(staged_names: Iterable[str]) -> None:
            for staged in staged_names:
                self.store.rename(self.path_of(staged), self.path_of(moves[staged]))
            if old:
                self.store.sync_folder(self.folder)
            self.remove(leftovers, indexes_of=[*leftovers, *names])
            self.remove([backup] if keeps_manifest else [backup, manifest])

        try:
            old = self.old_files()
            leftovers = sorted(set(old) - set(names) - moves.keys())
            had_manifest = self.file(manifest) is not None
            # Even where none is kept, a manifest is what tells a half-replaced set from a whole one.
            if keeps_manifest or had_manifest or len(files) > 1 or leftovers:
                content = manifests.dump(Manifest(schema, entries))
                write_file(
                    self.store,
                    self.path_of(new_manifest),
                    lambda sink: sink.write(content),
                    sync=bool(old),
                )
                is_swapping = True
                if had_manifest:
                    self.store.rename(self.path_of(manifest), self.path_of(backup))
                self.store.rename(self.path_of(new_manifest), self.path_of(manifest))
                if old:
                    self.store.sync_folder(self.folder)
            is_moving = True
            finish(moves)
        except BaseException:
            with suppress(OSError):
                unmoved = [staged for staged in moves if not is_moving or self.file(staged)]
                if is_moving and (len(unmoved) < len(moves) or not moves):
                    finish(unmoved)  # the old dataset is no longer whole, so the only way is on
                else:
                    if is_swapping:
                        self._restore_manifest(had_manifest, new_manifest)
                    self.remove([new_manifest, *filter(self.is_staged, moves)])
            raise

    def _restore_manifest(self, had_manifest: bool, new_manifest: str) -> None:
        manifest, backup = self.set_name.manifest, backup_name(self.set_name.manifest)
        if not had_manifest:
            self.store.delete(self.path_of(manifest))
        elif not (self.file(manifest) and self.file(new_manifest)):  # else neither has moved
            self.store.rename(self.path_of(backup), self.path_of(manifest))

    def is_staged(self, name: str) -> bool:
        return name.startswith(self._staging_prefix()) and name.endswith(".tmp")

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
        indexes = [
            index
            for name in indexes_of
            for index in index_names(name)
            if index.endswith(".tfindex")
        ]
        for name in [*names, *indexes, *filter(self._is_orphan, present)]:
            if name in present:
                self.store.delete(self.path_of(name))
                present.remove(name)

    def _is_orphan(self, name: str) -> bool:
        if not self.is_staged(name) or os.name != "posix" or not self.store.is_local:
            return False
        found = re.fullmatch(
            rf"{re.escape(self._staging_prefix())}{_host()}-(\d{{1,7}})\.\w+\.tmp", name
        )
        try:
            os.kill(int(found[1]) if found else os.getpid(), 0)
        except OSError as error:
            return error.errno == errno.ESRCH
        return False


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
