"""The three ways that files reach their place: staged, in place, or through a file object."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from tfrio._faults import UsageError
from tfrio._framing.block import BLOCK_BYTES, Block, Frames
from tfrio._records.manifest import Manifest
from tfrio._records.reading import in_use
from tfrio._records.reading.data_file import DataFile
from tfrio._records.writing.destination import Destination, Staged
from tfrio._records.writing.existing import Existing
from tfrio._records.writing.record_file import RecordFile
from tfrio._storage.names import Shard, backup_name
from tfrio._storage.objects import ObjectSink
from tfrio._storage.store import Sink, fill
from tfrio.errors import CorruptError
from tfrio.schema._fields import Schema


class Output(ABC):
    """Hands out a dataset's files in order, and then commits or aborts them all."""

    is_live = True  # whether others can read the records before the commit
    replaces = False  # whether a commit would now replace older data

    @abstractmethod
    def new_file(self) -> RecordFile: ...

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=False)

    def flush(self, schema: Schema | None) -> None:  # noqa: B027
        """Called once the open file has been flushed."""

    @abstractmethod
    def commit(self, schema: Schema | None) -> None:
        """Called once every file has ended."""

    @abstractmethod
    def abort(self) -> None:
        """Never raises."""

    def set_aside(self) -> list[str]:
        """Keep the ended files under other names, in place of a commit. Returns their paths."""
        return []


class ObjectOutput(Output):
    """One file, in a file object, with no manifest."""

    def __init__(self, file: Any, compression: str | None, is_ours: bool) -> None:
        self._object, self._is_ours = file, is_ours
        self._file = RecordFile(ObjectSink(file), compression, threaded=False)

    def new_file(self) -> RecordFile:
        return self._file

    def commit(self, schema: Schema | None) -> None:
        if self._is_ours:
            self._object.close()

    def abort(self) -> None:
        self._file.abandon()
        with suppress(OSError):
            self.commit(None)


@dataclass
class Layout:
    """What is being written.

    Attributes:
        existing: The dataset being appended to. New shards follow its own; a lone file is continued.
    """

    destination: Destination
    compression: str | None
    is_sharded: bool
    keeps_manifest: bool
    existing: Existing | None = None


class _DatasetOutput(Output):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._destination = layout.destination
        self._store = layout.destination.store
        self._files: dict[str, RecordFile] = {}
        self._kept: list[Staged] = []
        self._continued: DataFile | None = None
        self._old = self._destination.old_files()
        self.replaces = bool(self._old) and not layout.existing
        if (existing := layout.existing) and not layout.is_sharded:
            [self._continued] = existing.files
        elif existing:
            for data, tally in zip(existing.files, existing.tallies, strict=True):
                name = self._store.split(data.path)[1]
                staged = Staged(name, data.entry) if data.entry else None
                self._kept.append(staged or self._destination.staged(name, data.compression, tally))

    def _start(self, name: str, sink: Sink, continues: bool = False) -> RecordFile:
        existing = self._layout.existing
        tally = deepcopy(existing.tallies[0]) if existing and continues else None
        self._files[name] = RecordFile(sink, self._layout.compression, True, tally)
        return self._files[name]

    def _written(self) -> list[Staged]:
        return [self._destination.staged(n, f.compression, f.tally) for n, f in self._files.items()]

    def _publish(self, files: list[Staged], schema: Schema | None) -> None:
        self._destination.publish(
            files, self._layout.is_sharded, schema, self._layout.keeps_manifest
        )

    def abort(self) -> None:
        for file in self._files.values():
            file.abandon()


class StagedOutput(_DatasetOutput):
    """Files under hidden names, which a commit publishes."""

    is_live = False

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._hidden: list[str] = []

    def _hidden_name(self) -> str:
        self._hidden.append(self._destination.staging_name())
        return self._hidden[-1]

    def new_file(self) -> RecordFile:
        name = self._hidden_name()
        sink = self._store.create(self._destination.path_of(name))
        old, existing = self._continued, self._layout.existing
        # TensorFlow reads only the first of several zlib streams, so one is compressed afresh.
        is_copied = bool(old and existing and existing.records and old.compression != "zlib")
        file = self._start(name, sink, continues=is_copied)
        if old and is_copied:
            chunk = memoryview(bytearray(BLOCK_BYTES))
            with self._store.open(old.path, 0, old.file.info.size) as reader:
                while size := fill(reader, chunk):
                    sink.write(chunk[:size])
        elif old:
            for block in old.blocks():
                assert isinstance(block, Block)
                file.write(Frames.around(block.payloads))
        return file

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=bool(self._old))

    def commit(self, schema: Schema | None) -> None:
        files = self._written()
        if existing := self._layout.existing:
            self._check_is_unchanged(existing)
            if self._kept and not files[0].entry.tally.records:
                self._store.delete(self._destination.path_of(files.pop().name))
        of = len(self._kept) + len(files)
        files = [
            *(self._renamable(file, Shard(n, of)) for n, file in enumerate(self._kept)),
            *files,
        ]
        self._hidden = []  # publishing cleans up after itself, and knows when not to
        self._publish(files, schema)

    def _check_is_unchanged(self, existing: Existing) -> None:
        is_same = all(self._store.info(data.path) == data.file.info for data in existing.files)
        if not is_same or self._destination.old_files() != self._old:
            message = "another writer changed the dataset during this append, so nothing was added"
            raise CorruptError(message, path=self._destination.path)

    def _renamable(self, file: Staged, shard: Shard) -> Staged:
        """A kept shard whose name changes is staged as a copy, so the old set stays whole."""
        if self._destination.set_name.file_name(shard) == file.name:
            return file
        name = self._hidden_name()
        self._store.copy(self._destination.path_of(file.name), self._destination.path_of(name))
        return Staged(name, file.entry)

    def abort(self) -> None:
        super().abort()
        for name in self._hidden:
            with suppress(OSError):
                self._store.delete(self._destination.path_of(name))

    def set_aside(self) -> list[str]:
        paths = [self._destination.path_of(name) for name in self._files]
        for path in paths:
            self._store.rename(path, path.removesuffix(".tmp") + ".unclosed")
        return [path.removesuffix(".tmp") + ".unclosed" for path in paths]


class InPlaceOutput(_DatasetOutput):
    """Files under their own names from the start. Older data goes when the first file is made."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        path = self._destination.path
        if self._kept and not self._destination.set_name.has_placeholder:
            raise UsageError("adding shards renames the others, which needs atomic=True", path=path)
        if self._continued and self._continued.compression == "zlib":
            raise UsageError(
                "a zlib file is rewritten to append, which needs atomic=True", path=path
            )

    def new_file(self) -> RecordFile:
        destination, existing = self._destination, self._layout.existing
        if self.replaces:
            self._remove_old_data()
        elif existing and not self._files:
            before = [
                destination.staged(self._old[0], self._layout.compression, existing.tallies[0])
            ]
            self._open_manifest(self._kept or before, existing.schema)
        elif not self._files:
            destination.remove([destination.set_name.manifest])
        shard = Shard(len(self._kept) + len(self._files), 0 if self._layout.is_sharded else None)
        name = destination.set_name.file_name(shard)
        continues = bool(self._continued and existing and existing.records)
        return self._start(
            name, self._store.create(destination.path_of(name), continues), continues
        )

    def _remove_old_data(self) -> None:
        destination = self._destination
        if in_use.is_being_read({self._store.identity(destination.path_of(n)) for n in self._old}):
            message = (
                "it is being read, and writing it in place would lose the rest: use atomic=True"
            )
            raise UsageError(message, path=destination.path)
        manifest = destination.set_name.manifest
        destination.remove([*self._old, manifest, backup_name(manifest)], indexes_of=self._old)
        self.replaces = False

    def _open_manifest(self, files: list[Staged], schema: Schema | None) -> None:
        if self._layout.keeps_manifest:
            self._destination.write_manifest(
                Manifest(schema, [f.entry for f in files], is_open=True)
            )
        else:
            self._destination.remove([self._destination.set_name.manifest])

    def flush(self, schema: Schema | None) -> None:
        if self._layout.keeps_manifest and self._store.is_local:
            self._open_manifest(self._kept + self._written(), schema)

    def commit(self, schema: Schema | None) -> None:
        self._publish(self._kept + self._written(), schema)
