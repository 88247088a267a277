"""How staged files become a dataset. The one place that publishes.

Publishing is several renames, in an order that keeps every moment readable or plainly broken:

1. The old manifest becomes the backup, which is an empty file if there was none, and the new one
   takes its name. No data has changed, so a reader gets the old dataset.
2. The files take their names. Until the last one has, neither manifest may fit: a clear error.
3. The old dataset's other files go, and then the backup.

Where a dataset goes: its name in a store, and the files that are there now.

The hidden names of files that are not published yet: `.<set>.<host>-<process>.<random>.tmp`.
"""

from __future__ import annotations

import errno
import os
import platform
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple

from tfrio._records import manifest as manifests
from tfrio._records.data_file import ReadOptions
from tfrio._records.manifest import ClassNames, Entry, Fingerprint, Manifest, Tally
from tfrio._records.matching import Folder, is_unreplaced
from tfrio._row_errors import UsageError
from tfrio._storage.names import SetName, ShardName, backup_name, index_names, natural_key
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
        self,
        files: Sequence[Staged],
        is_sharded: bool,
        schema: Schema | None,
        keeps_manifest: bool,
        class_names: ClassNames | None = None,
    ) -> None:
        """Make `files`, in order, the dataset. If it fails early, the old dataset is put back."""
        of = len(files) if is_sharded else None
        entries, moves = [], {}
        for number, file in enumerate(files):
            name = self.set_name.file_name(ShardName(number, of))
            entries.append(replace(file.entry, name=name))
            if file.name != name:
                moves[file.name] = name
        manifest = Manifest(schema, entries, class_names=class_names or {})
        Publication(self, manifest, moves, keeps_manifest).run()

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


class Publication:
    """One attempt to publish.

    Args:
        moves: The final name of each file that does not have it yet, by its present name.
    """

    def __init__(
        self,
        destination: Destination,
        manifest: Manifest,
        moves: Mapping[str, str],
        keeps_manifest: bool,
    ) -> None:
        self._destination = destination
        self._store = destination.store
        self._manifest = manifest
        self._moves = moves
        self._keeps_manifest = keeps_manifest
        self._names = [entry.name for entry in manifest.entries]
        self._manifest_name = destination.set_name.manifest
        self._backup = backup_name(self._manifest_name)
        self._staged_manifest = destination.staging_name()
        self._old: list[str] = []
        self._is_swapping = self._is_moving = False

    def run(self) -> None:
        """If it fails before any data has moved, the old dataset is put back."""
        try:
            self._old = self._destination.old_files()
            self._settle_earlier_attempt()
            # Even where none is kept, a manifest tells a half-replaced set from a whole one.
            is_one_step = len(self._names) == 1 and not self._leftovers
            if self._keeps_manifest or not is_one_step or self._has(self._manifest_name):
                self._swap_manifests()
            self._is_moving = True
            self._finish(list(self._moves))
        except BaseException:
            with suppress(OSError):
                self._recover()
            raise

    @property
    def _leftovers(self) -> list[str]:
        """The last first, so that those which a crash leaves are still numbered without a gap."""
        leftovers = set(self._old) - set(self._names) - self._moves.keys()
        return sorted(leftovers, key=natural_key, reverse=True)

    def _has(self, name: str) -> bool:
        return self._destination.file(name) is not None

    def _rename(self, name: str, target: str) -> None:
        self._store.rename(self._destination.path_of(name), self._destination.path_of(target))

    def _write(self, name: str, content: bytes) -> None:
        path = self._destination.path_of(name)
        write_file(self._store, path, lambda sink: sink.write(content), sync=bool(self._old))

    def _delete(self, *names: str) -> None:
        for name in names:
            self._store.delete(self._destination.path_of(name))

    def _sync(self) -> None:
        if self._old:
            self._store.sync_folder(self._destination.folder)

    def _settle_earlier_attempt(self) -> None:
        """Of the two manifests that a killed writer left, keep the one that describes the data."""
        if self._has(self._backup):
            folder = Folder(self._store, self._destination.folder, ReadOptions())
            if is_unreplaced(folder, self._manifest_name):
                self._restore_backup()
            else:
                self._delete(self._backup)

    def _swap_manifests(self) -> None:
        self._write(self._staged_manifest, manifests.dump(self._manifest))
        self._is_swapping = True
        if self._has(self._manifest_name):
            self._rename(self._manifest_name, self._backup)
        else:
            self._write(self._backup, b"")
        self._rename(self._staged_manifest, self._manifest_name)
        self._sync()

    def _restore_backup(self) -> None:
        backup = self._destination.file(self._backup)
        if backup and backup.info.size:
            self._rename(self._backup, self._manifest_name)
        elif backup:
            self._delete(self._manifest_name, self._backup)

    def _finish(self, unmoved: list[str]) -> None:
        self._store.map(lambda name: self._rename(name, self._moves[name]), unmoved)
        self._sync()
        self._destination.remove(self._leftovers, indexes_of=[*self._leftovers, *self._names])
        if self._is_swapping:
            self._delete(self._backup, *([] if self._keeps_manifest else [self._manifest_name]))

    def _recover(self) -> None:
        """Go back while the old dataset is whole. After that, the only way is on."""
        unmoved = list(filter(self._has, self._moves))
        if self._is_moving and (len(unmoved) < len(self._moves) or not self._moves):
            self._finish(unmoved)
            return
        if self._is_swapping:
            self._restore_backup()
        self._delete(self._staged_manifest, *filter(self._destination.is_staged, unmoved))


_MOST_NAME_BYTES = 100  # of the set's name; a whole file name may have 255


class StagingNames:
    """Those of one dataset."""

    def __init__(self, set_name: SetName) -> None:
        stem = os.fsencode(set_name.manifest[1 : -len(".json")])[:_MOST_NAME_BYTES]
        self._prefix = f".{stem.decode(errors='ignore')}."
        self._pattern = re.compile(
            rf"{re.escape(self._prefix)}(\w{{8}})-(\d{{1,7}})\.\w{{12}}\.tmp"
        )

    def new(self) -> str:
        return f"{self._prefix}{_host()}-{os.getpid()}.{os.urandom(6).hex()}.tmp"

    def __contains__(self, name: str) -> bool:
        return self._pattern.fullmatch(name) is not None

    def is_orphan(self, name: str) -> bool:
        """Whether it was staged by a process of this machine that has since died."""
        found = self._pattern.fullmatch(name)
        if not found or found[1] != _host() or os.name != "posix":
            return False
        try:
            os.kill(int(found[2]), 0)  # no signal is sent
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"
