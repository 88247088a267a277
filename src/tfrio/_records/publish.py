"""Publishing: how files that were written under hidden names become a dataset.

`Destination` is the place that a dataset goes to. Publishing there takes several renames, in an
order that lets a reader tell at every moment whether the old or the new dataset is whole:

1. The old manifest becomes the backup, which is an empty file if there was none, and the new one
   takes its name. No data has changed, so a reader gets the old dataset.
2. The files take their names. Once the old dataset is no longer whole, a reader gets the new one,
   and finds the files that have not moved yet by their content.
3. The old dataset's other files are deleted, and then the backup.

A lock keeps other writers out from the first step to the last. If the writer is killed, the next
one finishes or undoes its work. Until then the backup stays, and no hidden file is deleted.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from tfrio._records import manifest as manifests
from tfrio._records.data_file import ReadOptions
from tfrio._records.folder import Folder
from tfrio._records.lock import locked, locked_in_store
from tfrio._records.manifest import Entry, Fingerprint, Manifest, Tally
from tfrio._records.matching import Interruption
from tfrio._records.staging import StagingNames
from tfrio._storage.names import (
    SetName,
    ShardName,
    backup_name,
    index_names,
    is_manifest,
    natural_key,
)
from tfrio._storage.spelling import fold_case
from tfrio._storage.store import File, Info, Permissions, Sink, Store, fill_sink
from tfrio.errors import CorruptError, Error, UsageError
from tfrio.schema._description import Description


class Staged(NamedTuple):
    """A finished file under its present name, which is the entry's if it is already in place."""

    name: str
    entry: Entry


class Destination:
    """A dataset's name in a store, and the files that are there now."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = path
        self.folder, name = store.split(path)
        self.set_name = SetName(name)
        self.set_name.check()
        self._staging = StagingNames(self.set_name)
        self._lock_name = fold_case(f"{self._staging.prefix}lock")
        self._excludes_others: bool | None = None  # None unless a `lock` block is running
        self._listings: dict[str, tuple[bytes, set[str]]] = {}  # by manifest: its bytes and files
        if "{shard" in self.folder:
            raise UsageError(
                "the placeholder goes in the file's name, not in a folder's", path=path
            )
        if not name or ((info := store.info(path)) and info.kind == "folder"):
            raise IsADirectoryError(errno.EISDIR, "Give a file's name, not a folder's", path)

    @staticmethod
    def resolved(store: Store, path: str) -> Destination:
        """The destination that reading `path` would find, if it is a link or in another case."""
        typed = Destination(store, path)
        if not store.is_local:
            return typed
        folder = Folder(store, typed.folder, ReadOptions())
        name = folder.spelling_of(typed.set_name.name)
        if (target := folder.link_target(name)) and not folder.manifest_of(name):
            return Destination(store, target)
        return typed if name == typed.set_name.name else Destination(store, folder.path_of(name))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other writers from publishing here, if the store has locks. Blocks may be nested."""
        if self._excludes_others is not None:
            yield
            return
        try:
            with self._take_lock() as self._excludes_others:
                yield
        finally:
            self._excludes_others = None

    def _take_lock(self) -> AbstractContextManager[bool]:
        if not self.store.is_local:
            return locked_in_store(self.store, self.path_of(self._lock_name))
        folder = self.store.identity(self.folder)
        os.makedirs(folder, exist_ok=True)
        return locked(self.store.join(folder, self._lock_name))

    @contextmanager
    def lock_to_append(self) -> Iterator[None]:
        """Lock, or raise where there are no locks, since one of two appends could then be lost."""
        with self.lock():
            if not self._excludes_others:
                raise UsageError(
                    "this store or file system cannot keep a second writer out, so an append could "
                    "be lost: write the new records under another name, and read both with a glob",
                    path=self.path,
                )
            yield

    def check_lock_is_free(self) -> None:
        """Raise now, and not after all the work, if a killed writer's lock is in the store."""
        if not self.store.is_local and self.file(self._lock_name):
            with self.lock():
                pass

    @property
    def is_interrupted(self) -> bool:
        """Whether publishing has begun and not ended. Hidden files may then be part of the data."""
        return self.file(backup_name(self.manifest_name)) is not None

    def settle(self) -> None:
        """Finish or undo a killed writer's publishing, and leave the dataset that readers get.

        The caller holds the lock. Raises `CorruptError` if neither dataset is whole.
        """
        if not self.is_interrupted:
            return
        manifest = self.manifest_name
        interruption = Interruption(Folder(self.store, self.folder, ReadOptions()), manifest)
        whole = interruption.outcome()
        # Only the backup tells readers to ignore the other dataset's files, so they go first.
        if whole and whole is interruption.new:
            for name, present in whole.unmoved.items():
                # It is copied, because it may be an equal file that a living writer has staged.
                copy = self.path_of(self.staging_name())
                self.store.copy(self.path_of(present), copy)
                self.store.rename(copy, self.path_of(name))
            self.store.sync_folder(self.folder)
            stale = [name for name in reversed(self.old_files()) if name not in whole.files]
            self.remove(stale, indexes_of=[*stale, *whole.files])
            self.store.delete(self.path_of(backup_name(manifest)))
            return
        if whole and whole.superseded and not whole.manifest.is_open:
            self.remove([name for name in self.old_files() if name in whole.superseded])
        self.restore_backup(manifest)

    def restore_backup(self, manifest_name: str) -> None:
        """Put the old manifest back, or delete the new one if there was no old one."""
        backup = self.file(backup_name(manifest_name))
        if backup and backup.info.size:
            self.store.rename(backup.path, self.path_of(manifest_name))
        elif backup:
            self.store.delete(self.path_of(manifest_name))
            self.store.delete(backup.path)

    @property
    def manifest_name(self) -> str:
        """The set's manifest. One that has an older kind of name keeps it."""
        current, *older = self.set_name.manifests
        for name in older if older and not self.file(current) else ():
            listed = self._listed_in(name) | self._listed_in(backup_name(name))
            if any(map(self.set_name.shard_of, listed)):
                return name
        return current

    def path_of(self, name: str) -> str:
        return self.store.join(self.folder, name)

    def file(self, name: str) -> File | None:
        info = self.store.info(self.path_of(name))
        return File(self.store, self.path_of(name), info) if info and info.kind == "file" else None

    def staging_name(self) -> str:
        """A hidden name that is never given out twice, and says which process it belongs to."""
        return self._staging.new()

    @cached_property
    def permissions(self) -> Permissions | None:
        """What the dataset's files allowed when this was first asked."""
        if not self.store.is_local:  # which saves listing the folder
            return None
        return self.store.permissions([self.path_of(name) for name in self.old_files()])

    def create(self, name: str) -> Sink:
        """Create a file of records that is no more readable than the dataset that was there."""
        return self.store.create_with(self.path_of(name), self.permissions)

    def create_for(self, name: str, final_name: str) -> Sink:
        """Create a file that is as readable as the one it will replace, or else as the dataset."""
        own = self.store.permissions([self.path_of(final_name)])
        return self.store.create_with(self.path_of(name), own or self.permissions)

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
        # `data_2024` may be unrelated to `data_{shard}`. A file is the set's if the manifest lists
        # it, or, with no manifest, if it is in an unbroken run of numbers from 0.
        manifest = self.manifest_name
        ours = self._listed_in(manifest).intersection(names)
        if not ours or backup_name(manifest) in present:
            in_order = (self.set_name.file_name(ShardName(n, 0)) for n in count())
            ours |= self._listed_in(backup_name(manifest)) or set(
                takewhile(set(names).__contains__, in_order)
            )
        return [name for name in names if name in ours]

    def version(self) -> list[tuple[str, Info | None]]:
        """A value that changes whenever a writer publishes here, or starts to."""
        old, manifest = self.old_files(), self.manifest_name
        # Every write changes the manifest, or else replaces the last file or adds another.
        looked_at = {*old[-1:], manifest}
        return [
            (name, self.store.info(self.path_of(name)) if name in looked_at else None)
            for name in (*old, manifest)
        ]

    def check_manifest_is_free(self) -> None:
        """`a{shard:02d}` and `a{shard:03d}` would share a manifest, so the second is refused."""
        if not self.set_name.has_placeholder:
            return
        for name in sorted(self._listed_in(self.manifest_name)):
            if not self.set_name.shard_of(name) and self.file(name):
                raise UsageError(
                    f"its manifest would replace that of another dataset, which holds {name}: "
                    "choose another name, or delete that dataset",
                    path=self.path,
                )

    def _listed_in(self, manifest_name: str) -> set[str]:
        """Return the files of a manifest, or none if it is absent, unusable or open."""
        file = self.file(manifest_name)
        if file is None:
            return set()
        try:
            content = manifests.read_json(file)
            known = self._listings.get(manifest_name)
            if known is None or known[0] != content:  # parsing costs far more than reading
                manifest = manifests.parse(content)
                known = content, set() if manifest.is_open else manifest.names
                self._listings[manifest_name] = known
        except Error:
            return set()
        return known[1]

    def publish(
        self,
        files: Sequence[Staged],
        is_sharded: bool,
        description: Description,
        keeps_manifest: bool,
    ) -> None:
        """Make `files`, in order, the dataset. If that cannot be done, the old one is put back.

        An append must hold `lock` from when it checks the files that it keeps until this returns.
        """
        of = len(files) if is_sharded else None
        entries, moves = [], {}
        for number, file in enumerate(files):
            name = self.set_name.file_name(ShardName(number, of))
            entries.append(replace(file.entry, name=name))
            if file.name != name:
                moves[file.name] = name
        manifest = Manifest(description, entries)
        with self.lock():
            Publication(self, manifest, moves, keeps_manifest).run()

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace the manifest alone, for files that are written in place."""
        self._write_whole(self.manifest_name, lambda sink: sink.write(manifests.dump(manifest)))

    def write_index(self, write: Callable[[Sink], None]) -> str:
        """Make or replace the index of the file at this destination, and return its path."""
        self._write_whole(name := index_names(self.set_name.name)[0], write)
        return self.path_of(name)

    def write_beside(self, name: str, write: Callable[[Sink], None]) -> None:
        """Make or replace one file in the folder, whole or not at all."""
        self.remove_orphans()
        self._write_whole(name, write)

    def _write_whole(self, name: str, write: Callable[[Sink], None]) -> None:
        staged = self.staging_name()
        try:
            fill_sink(self.create_for(staged, name), write)
            self.store.rename(self.path_of(staged), self.path_of(name))
        except BaseException:
            with suppress(OSError):
                self.store.delete(self.path_of(staged))
            raise

    def remove(self, names: Sequence[str], indexes_of: Sequence[str] = ()) -> None:
        """Delete files, and the indexes of others."""
        present = set(self.store.names(self.folder) or names)
        indexes = [n for name in indexes_of for n in index_names(name) if n.endswith(".tfindex")]
        # A shard that was written by its own name has its own manifest.
        own_manifests = {SetName(name).manifest for name in indexes_of} - {self.set_name.manifest}
        for name in dict.fromkeys([*indexes, *own_manifests, *names]):
            if name in present:
                self.store.delete(self.path_of(name))

    def remove_orphans(self) -> None:
        """Delete the files and folders that dead processes of this machine left staged."""
        if not self.store.is_local:
            return
        orphans = list(filter(self._staging.is_orphan, self.store.names(self.folder) or ()))
        # The folder is listed again, now that their writers can no longer start to publish. Any
        # backup counts, because two datasets' hidden names may start alike.
        if not orphans or any(map(_is_backup, self.store.names(self.folder) or ())):
            return
        for name in orphans:
            with suppress(OSError):  # it may be another user's
                if (info := self.store.info(path := self.path_of(name))) and info.kind == "folder":
                    shutil.rmtree(self.store.join(self.store.identity(self.folder), name))
                else:
                    self.store.delete(path)


def _is_backup(name: str) -> bool:
    manifest = name.removeprefix(".").removesuffix(".old")
    return is_manifest(manifest) and name == backup_name(manifest)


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
        self._manifest_name = destination.manifest_name
        self._backup = backup_name(self._manifest_name)
        self._staged_manifest = destination.staging_name()
        self._old: list[str] = []
        self._spares: dict[str, str] = {}  # a second, hidden name for each file that is replaced
        self._is_swapping = self._is_moving = False

    def run(self) -> None:
        try:
            self._settle_earlier_attempt()
            self._old = self._destination.old_files()
            for name in (*self._replaced, *self._leftovers, self._manifest_name):
                self._store.check_replaceable(self._destination.path_of(name))
            self._make_spares()
            # Even with manifest=False, one is needed to tell a half-replaced set from a whole one.
            is_one_step = len(self._names) == 1 and not self._leftovers
            if self._keeps_manifest or not is_one_step or self._has(self._manifest_name):
                self._swap_manifests()
            self._is_moving = True
            self._move(list(self._moves))
            self._clean_up()
        except BaseException:
            with suppress(OSError):
                self._recover()
            raise

    @property
    def _replaced(self) -> set[str]:
        """The old files whose names new files take."""
        return set(self._moves.values()).intersection(self._old)

    @property
    def _leftovers(self) -> list[str]:
        """The other old files. The last is first, so a crash leaves no gap in their numbers."""
        leftovers = set(self._old) - set(self._names) - self._moves.keys()
        return sorted(leftovers, key=natural_key, reverse=True)

    def _has(self, name: str) -> bool:
        return self._destination.file(name) is not None

    def _rename(self, name: str, target: str) -> None:
        self._store.rename(self._destination.path_of(name), self._destination.path_of(target))

    def _write(self, name: str, content: bytes) -> None:
        sink = self._destination.create_for(name, self._manifest_name)
        fill_sink(sink, lambda sink: sink.write(content), sync=bool(self._old))

    def _delete(self, *names: str) -> None:
        for name in names:
            self._store.delete(self._destination.path_of(name))

    def _sync(self) -> None:
        if self._old:
            self._store.sync_folder(self._destination.folder)

    def _settle_earlier_attempt(self) -> None:
        try:
            self._destination.settle()
        except CorruptError:  # there is no whole dataset to keep, and this one replaces the mix
            self._delete(self._backup)

    def _make_spares(self) -> None:
        """Hard links to the files that will be replaced, so that a half-done move can be undone."""
        if not self._store.is_local or len(self._moves) < 2:
            return
        folder = self._store.identity(self._destination.folder)
        try:
            for name in self._replaced:
                self._spares[name] = self._destination.staging_name()
                os.link(os.path.join(folder, name), os.path.join(folder, self._spares[name]))
        except OSError as error:
            # Otherwise there are no hard links here, and copying all the data would cost too much.
            if error.errno == errno.ENOSPC:
                raise

    def _swap_manifests(self) -> None:
        self._write(self._staged_manifest, manifests.dump(self._manifest))
        self._is_swapping = True
        if not self._has(self._manifest_name):
            self._write(self._backup, b"")
        elif self._store.is_local:
            self._rename(self._manifest_name, self._backup)
        else:  # a reader that cannot list the folder must never find the manifest absent
            self._store.copy(*map(self._destination.path_of, (self._manifest_name, self._backup)))
        self._rename(self._staged_manifest, self._manifest_name)
        self._sync()

    def _move(self, names: list[str]) -> None:
        self._store.map(lambda name: self._rename(name, self._moves[name]), names)
        self._sync()

    def _clean_up(self) -> None:
        """If this fails, the backup stays, and tells readers to ignore the leftovers."""
        # Renaming a hard link over another link to the same file does nothing, so one may remain.
        hidden = [*self._spares.values(), *filter(self._destination.is_staged, self._moves)]
        self._destination.remove(
            [*self._leftovers, *(hidden if self._store.is_local else ())],
            indexes_of=[*self._leftovers, *self._names],
        )
        if self._is_swapping:
            self._delete(self._backup, *([] if self._keeps_manifest else [self._manifest_name]))
        self._destination.remove_orphans()

    def _recover(self) -> None:
        """Finish the renames if any has happened. Otherwise, or if that fails, restore the old."""
        unmoved = list(filter(self._has, self._moves))
        is_untouched = bool(unmoved) and len(unmoved) == len(self._moves)
        # A store renames by copying, so a file that is still there may have replaced another.
        if self._is_moving and not (is_untouched and self._store.is_local):
            try:
                self._move(unmoved)
            except OSError:
                if not self._move_back():
                    raise
            else:
                self._clean_up()
                return
        if self._is_swapping:
            self._destination.restore_backup(self._manifest_name)
        staged = filter(self._destination.is_staged, self._moves)
        self._delete(self._staged_manifest, *filter(self._has, [*staged, *self._spares.values()]))

    def _move_back(self) -> bool:
        """Put the old files back. Returns False if that is impossible, or the new set is whole."""
        if not self._store.is_local:
            return False
        moved = {name: target for name, target in self._moves.items() if not self._has(name)}
        spares = {name: spare for name, spare in self._spares.items() if self._has(spare)}
        if len(moved) == len(self._moves) or self._replaced & set(moved.values()) - spares.keys():
            return False
        for name, target in reversed(moved.items()):
            if target in spares:
                self._rename(spares[target], target)
            else:
                self._rename(target, name)
        return True
