"""Where a write's records go. `open_output` picks one of three kinds of `Output`.

    StagedOutput     hidden files, which the commit publishes: the default
    InPlaceOutput    files under their final names from the start: `atomic=False`
    ObjectOutput     a file object or a pipe

An append first checks the dataset that is there, which is an `Existing`.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import deque
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfrio._hints import hinted
from tfrio._records import data_file
from tfrio._records.data_file import ChangedError, DataFile, Mark, ReadOptions
from tfrio._records.discover import Found, find
from tfrio._records.manifest import Manifest, Tally
from tfrio._records.publish import Destination, Staged
from tfrio._records.record_file import RecordFile
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions, locate, objects
from tfrio._storage.compression import checked_compression, compression_by_suffix
from tfrio._storage.names import ShardName, backup_name
from tfrio._storage.objects import ObjectSink
from tfrio._storage.store import File, Sink, fill
from tfrio._wire.block import BLOCK_BYTES, Block, Frames
from tfrio.errors import UsageError
from tfrio.schema._description import Description, merge_all

# Adding a shard to a set with `-of-` names renames all the others, so many small appends would take
# quadratic time. From this many shards on, they extend the last one until it has this many bytes.
_MANY_SHARDS = 16
_SMALL_SHARD_BYTES = 1 << 22


class Output(ABC):
    """Hands out a dataset's files in order, and then commits or aborts them all."""

    is_live = True  # whether others can read the records before the commit
    replaces = False  # whether a commit would now replace older data

    @abstractmethod
    def new_file(self) -> RecordFile: ...

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=False)

    def flush(self, description: Description) -> None:  # noqa: B027
        """Record the state of the dataset, once the open file has been flushed."""

    @abstractmethod
    def commit(self, description: Description) -> None:
        """Publish the dataset, once every file has ended."""

    @abstractmethod
    def abort(self) -> None:
        """Give up the files. This never raises."""

    def lock(self) -> AbstractContextManager[None]:
        """Keep other writers from publishing, so that `is_overtaken` holds until the commit."""
        return nullcontext()

    def hide_files(self) -> None:  # noqa: B027
        """Prepare for `set_aside`: files that have not been started must replace nothing."""

    def is_overtaken(self) -> bool:
        """Return whether another writer has changed the destination since this one began."""
        return False

    def set_aside(self, description: Description) -> str | None:
        """Publish the ended files under a hidden name, in place of a commit. Returns its path."""
        return None


class ObjectOutput(Output):
    """One file, in a file object, with no manifest."""

    def __init__(self, file: Any, compression: str | None, is_ours: bool) -> None:
        self._object, self._is_ours = file, is_ours
        self._file = RecordFile(ObjectSink(file), compression, threaded=False)

    def new_file(self) -> RecordFile:
        return self._file

    def commit(self, description: Description) -> None:
        if self._is_ours:
            self._object.close()

    def abort(self) -> None:
        self._file.abandon()
        with suppress(OSError):
            self.commit(Description())


@dataclass
class ShardLayout:
    """What is being written.

    Attributes:
        existing: The dataset being appended to.
        extends_last: The new records go at the end of its last file, and not in new shards.
        version: That of the destination, from before `existing` was read.
    """

    destination: Destination
    compression: str | None
    is_sharded: bool
    keeps_manifest: bool
    version: object
    is_append: bool = False
    existing: Existing | None = None
    extends_last: bool = False


class _DatasetOutput(Output):
    def __init__(self, layout: ShardLayout) -> None:
        self._layout = layout
        self._destination = layout.destination
        self._store = layout.destination.store
        self._files: dict[str, RecordFile] = {}
        self._kept: list[Staged] = []
        self._continued: DataFile | None = None
        self._old = self._destination.old_files()
        self.replaces = bool(self._old) and not layout.existing
        self._hidden: list[str] = []
        if layout.existing:
            self._kept = layout.existing.as_staged(self._destination)
        if layout.existing and layout.extends_last:
            self._continued = layout.existing.files[-1]
            self._kept.pop()

    def is_overtaken(self) -> bool:
        return self._destination.version() != self._layout.version

    def lock(self) -> AbstractContextManager[None]:
        return self._destination.lock()

    def _make_hidden_name(self) -> str:
        self._hidden.append(self._destination.staging_name())
        return self._hidden[-1]

    def _start(self, name: str, sink: Sink, continues: bool = False) -> RecordFile:
        existing = self._layout.existing
        tally = deepcopy(existing.tallies[-1]) if existing and continues else None
        self._files[name] = RecordFile(sink, self._layout.compression, True, tally)
        return self._files[name]

    def _list_written(self) -> list[Staged]:
        return [self._destination.staged(n, f.compression, f.tally) for n, f in self._files.items()]

    def _publish(self, files: list[Staged], description: Description) -> None:
        layout = self._layout
        self._destination.publish(files, layout.is_sharded, description, layout.keeps_manifest)

    def abort(self) -> None:
        for file in self._files.values():
            file.abandon()
        for name in self._hidden:
            with suppress(OSError):
                self._store.delete(self._destination.path_of(name))

    def set_aside(self, description: Description) -> str | None:
        name = self._destination.staging_name().removesuffix(".tmp") + ".unclosed"
        aside = Destination(self._store, self._destination.path_of(name))
        aside.permissions = self._destination.permissions
        files = self._list_written()
        aside.publish(files, len(files) > 1, description, self._layout.keeps_manifest)
        return aside.path


class StagedOutput(_DatasetOutput):
    """Files under hidden names, which a commit publishes."""

    is_live = False

    def __init__(self, layout: ShardLayout) -> None:
        super().__init__(layout)
        self._destination.remove_orphans()

    def new_file(self) -> RecordFile:
        name = self._make_hidden_name()
        sink = self._destination.create(name)
        old, existing = self._continued, self._layout.existing
        # TensorFlow reads only the first of several zlib streams, so one is compressed afresh.
        is_copied = False
        if old and existing and existing.tallies[-1].records:
            is_copied = old.compression != "zlib" and not old.file.info.is_inflated
        file = self._start(name, sink, continues=is_copied)
        if old and is_copied:
            chunk = memoryview(bytearray(BLOCK_BYTES))
            with old.stored_bytes() as reader:
                while size := fill(reader, chunk):
                    sink.write(chunk[:size])
        elif old:
            for block in old.blocks():
                assert isinstance(block, Block)
                file.write(Frames.around(block.payloads))
        return file

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=bool(self._old))

    def commit(self, description: Description) -> None:
        files = self._list_written()
        with self._destination.lock_to_append() if self._layout.is_append else self.lock():
            if self._layout.is_append and self.is_overtaken():
                raise ChangedError(
                    "another writer changed the dataset during this append, so nothing was added: "
                    "append again",
                    path=self._destination.path,
                )
            self._publish_after_kept(files, description)

    def _publish_after_kept(self, files: list[Staged], description: Description) -> None:
        if self._kept and not self._continued and not files[0].entry.tally.records:
            self._store.delete(self._destination.path_of(files.pop().name))
        of = len(self._kept) + len(files)
        files = [
            *(self._copy_if_renamed(file, ShardName(n, of)) for n, file in enumerate(self._kept)),
            *files,
        ]
        self._hidden = []  # from here on, publishing decides what to delete after an error
        self._publish(files, description)

    def _copy_if_renamed(self, file: Staged, shard: ShardName) -> Staged:
        """Stage a copy of a kept shard if its name changes, so that the old set stays whole."""
        if self._destination.set_name.file_name(shard) == file.name:
            return file
        name = self._make_hidden_name()
        self._store.copy(self._destination.path_of(file.name), self._destination.path_of(name))
        return Staged(name, file.entry)


class InPlaceOutput(_DatasetOutput):
    """Files under their own names from the start. Older data goes when the first file is made.

    An append holds the lock until it ends, since a second one would write to the same files.
    """

    def __init__(self, layout: ShardLayout) -> None:
        super().__init__(layout)
        self._newest: File | None = None
        self._appending = ExitStack()
        path = self._destination.path
        if self._kept and not self._destination.set_name.has_placeholder:
            raise UsageError(
                hinted("adding shards renames the others", "that needs {}", "atomic=True"),
                path=path,
            )
        if self._continued and self._continued.compression == "zlib":
            raise UsageError(
                hinted("a zlib file is rewritten to append", "that needs {}", "atomic=True"),
                path=path,
            )

    def new_file(self) -> RecordFile:
        if not self.is_live:
            name = self._make_hidden_name()
            return self._start(name, self._destination.create(name))
        if not self._files:
            if self._layout.is_append:
                self._appending.enter_context(self._destination.lock_to_append())
            with self.lock():
                self._prepare()
                return self._start_next_file()
        return self._start_next_file()

    def _start_next_file(self) -> RecordFile:
        shard = ShardName(
            len(self._kept) + len(self._files), 0 if self._layout.is_sharded else None
        )
        name = self._destination.set_name.file_name(shard)
        existing = self._layout.existing
        continues = bool(self._continued and existing and existing.records)
        if continues:
            sink = self._store.create(self._destination.path_of(name), append=True)
        else:
            sink = self._destination.create(name)
        file = self._start(name, sink, continues)
        self._newest = self._destination.file(name) if self._store.is_local else None
        return file

    def _prepare(self) -> None:
        """Delete the manifest, or mark it as open, before the files that it lists change."""
        existing = self._layout.existing
        if self._layout.is_append and self.is_overtaken():
            raise self._make_replaced_error()
        if existing is None:
            self._remove_old_data()
            return
        files = self._kept or existing.as_staged(self._destination)
        self._open_manifest(files, existing.description)

    def is_overtaken(self) -> bool:
        if not self._files:
            return super().is_overtaken()
        if self._newest is None:
            return False
        info = self._store.info(self._newest.path)
        return info is None or info.inode != self._newest.info.inode

    def _remove_old_data(self) -> None:
        destination = self._destination
        self._old = destination.old_files()
        _ = destination.permissions  # the new files take them, so they are noted before these go
        if data_file.is_being_read(
            {self._store.identity(destination.path_of(n)) for n in self._old}
        ):
            cause = "it is being read, and writing it in place would lose the rest"
            raise UsageError(hinted(cause, "use {}", "atomic=True"), path=destination.path)
        manifest = destination.manifest_name
        for name in (*self._old, manifest):
            self._store.check_replaceable(destination.path_of(name))
        destination.remove([*self._old, manifest, backup_name(manifest)], indexes_of=self._old)
        destination.remove_orphans()
        self.replaces = False

    def _open_manifest(self, files: list[Staged], description: Description) -> None:
        if self._layout.keeps_manifest:
            entries = [file.entry for file in files]
            self._destination.write_manifest(Manifest(description, entries, is_open=True))
        else:
            self._destination.remove([self._destination.manifest_name])

    def flush(self, description: Description) -> None:
        if self._layout.keeps_manifest and self._store.is_local:
            with self.lock():
                if self.is_overtaken():
                    raise self._make_replaced_error()
                self._open_manifest(self._kept + self._list_written(), description)

    def commit(self, description: Description) -> None:
        with self._appending, self.lock():
            if self.is_overtaken():
                raise self._make_replaced_error()
            self._publish(self._kept + self._list_written(), description)

    def abort(self) -> None:
        with self._appending:
            super().abort()

    def hide_files(self) -> None:
        self.is_live = bool(self._files)

    def _make_replaced_error(self) -> ChangedError:
        message = "another writer changed the dataset while this one wrote it in place"
        return ChangedError(message, path=self._destination.path)


@dataclass
class WriteOptions:
    """`Writer`'s keyword arguments, checked."""

    compression: str | None = "auto"
    max_records: int | None = None
    max_bytes: int | None = None
    append: bool = False
    atomic: bool = True
    manifest: bool = True
    storage_options: StorageOptions = None

    def __post_init__(self) -> None:
        self.compression = checked_compression(self.compression)
        if self.max_records is not None:
            self.max_records = whole_number("max_records", self.max_records, 1)
        if self.max_bytes is not None:
            self.max_bytes = whole_number("max_bytes", self.max_bytes, 1)

    @property
    def has_limit(self) -> bool:
        return self.max_records is not None or self.max_bytes is not None


class Opened(NamedTuple):
    """What to call the destination in messages, its output, and the dataset being appended to."""

    path: str
    output: Output
    existing: Existing | None = None


def open_output(dest: Any, options: WriteOptions, is_sharded: bool) -> Opened:
    """Check the destination and choose its output. No data that is there changes yet."""
    if not isinstance(dest, str | os.PathLike):
        if not hasattr(dest, "write"):
            raise TypeError(
                f"a destination is a path, a URL or a binary file object, not {dest!r:.40}"
            )
        path = objects.name_of(dest)
        _check_suits_a_stream(path, options, is_sharded)
        # The name is no guide: an object that is named "x.gz" may be compressing already.
        compression = None if options.compression == "auto" else options.compression
        return Opened(path, ObjectOutput(dest, compression, is_ours=False))

    store, path = locate(dest, options.storage_options)
    is_auto = options.compression == "auto"
    compression = compression_by_suffix(path) if is_auto else options.compression
    info = store.info(path)
    if info and info.kind == "stream":
        _check_suits_a_stream(path, options, is_sharded)
        return Opened(path, ObjectOutput(open(path, "wb"), compression, is_ours=True))

    destination = Destination.resolved(store, path)
    destination.check_manifest_is_free()
    if is_auto and destination.path != path:  # a link's target keeps the compression that it names
        compression = compression_by_suffix(destination.path)
    is_sharded |= destination.set_name.has_placeholder
    if options.append:
        with destination.lock_to_append():
            destination.settle()
            version = destination.version()
            found = _find_existing(destination, options.storage_options, options.manifest)
    else:
        destination.check_lock_is_free()
        found, version = None, destination.version()
    layout = ShardLayout(
        destination, compression, is_sharded, options.manifest, version, options.append
    )
    if found:
        _follow_existing(layout, Existing.of(found), options)
    output = StagedOutput(layout) if options.atomic else InPlaceOutput(layout)
    return Opened(path, output, layout.existing)


def _check_suits_a_stream(path: str, options: WriteOptions, is_sharded: bool) -> None:
    if is_sharded or options.append:
        raise UsageError("shards and appending need a path, not a stream", path=path)


def _follow_existing(layout: ShardLayout, existing: Existing, options: WriteOptions) -> None:
    """Make an append keep the sharding and the compression of the dataset that is there."""
    destination, layout.existing = layout.destination, existing
    last = existing.files[-1]
    asks_for_shards = layout.is_sharded  # by its options, or by a placeholder in its name
    layout.is_sharded |= destination.store.split(last.path)[1] != destination.set_name.name
    is_crowded = len(existing.files) >= _MANY_SHARDS
    has_room = existing.tallies[-1].length < _SMALL_SHARD_BYTES
    layout.extends_last = not layout.is_sharded or (is_crowded and has_room and not asks_for_shards)
    if last.file.info.size != 0:
        if options.compression not in ("auto", last.compression):
            message = f"its compression is {last.compression}, not {options.compression}"
            raise UsageError(message, path=last.path)
        layout.compression = last.compression


@dataclass
class Existing:
    """The dataset that an append adds to: its files, their tallies, and what its manifest says."""

    files: list[DataFile]
    tallies: list[Tally]
    description: Description

    @classmethod
    def at(
        cls, destination: Destination, storage_options: StorageOptions, use_manifest: bool = True
    ) -> Existing | None:
        """Check what is there, changing no record. Raises if its tail is cut or damaged."""
        with destination.lock_to_append():
            destination.settle()
            found = _find_existing(destination, storage_options, use_manifest)
        return cls.of(found) if found else None

    @classmethod
    def of(cls, found: Found) -> Existing:
        tallies = [_check_and_tally(data, data is found.files[-1]) for data in found.files]
        merged = merge_all(found.descriptions)
        merged.check("the files' manifests", "write the dataset again")
        return cls(found.files, tallies, merged)

    @property
    def records(self) -> int:
        return sum(tally.records for tally in self.tallies)

    def as_staged(self, destination: Destination) -> list[Staged]:
        """Return its files as they stand, ready to be listed again."""
        staged = []
        for data, tally in zip(self.files, self.tallies, strict=True):
            name = destination.store.split(data.path)[1]
            if data.entry and data.listed:
                staged.append(Staged(name, data.entry))
            else:
                staged.append(destination.staged(name, data.compression, tally))
        return staged


def _find_existing(
    destination: Destination, storage_options: StorageOptions, use_manifest: bool
) -> Found | None:
    old = destination.old_files()
    if not old:
        return None
    found = find(
        destination.path, ReadOptions(max_record_bytes=2**62), use_manifest, storage_options
    )
    _check_is_one_dataset(destination, old, found.files)
    return found


def _check_is_one_dataset(destination: Destination, old: list[str], files: list[DataFile]) -> None:
    """Refuse where publishing would delete a file, or leave another manifest untrue."""
    manifest = destination.manifest_name
    names = {destination.store.split(data.path)[1] for data in files}
    strays = set(old) - names
    if strays:
        message = "it is named like the dataset's files, but is not one: move it, then append"
        raise UsageError(message, path=destination.path_of(min(strays)))
    if files[0].entry and destination.set_name.name in names and not destination.file(manifest):
        message = "it is one shard of a set: append under the set's name"
        raise UsageError(message, path=destination.path)


def _check_and_tally(data: DataFile, is_last: bool) -> Tally:
    """Check a file and return its tally. A manifest saves reading all but the tail."""
    listed = data.listed
    if listed and (data.can_seek or not is_last):
        if is_last and listed.marks:
            deque(data.blocks(Mark(*listed.marks[-1])), 0)
        return listed
    tally = Tally()
    deque(data.blocks(tally=tally), 0)
    return tally
