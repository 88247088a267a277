"""The two ways that a dataset's files reach a store: staged, or in place."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

from tfrio._faults import UsageError
from tfrio._framing.block import BLOCK_BYTES, Block, Frames
from tfrio._records.manifest import Manifest
from tfrio._records.reading import in_use
from tfrio._records.reading.data_file import DataFile
from tfrio._records.writing.destination import Destination, Staged
from tfrio._records.writing.existing import Existing
from tfrio._records.writing.output import Output
from tfrio._records.writing.record_file import RecordFile
from tfrio._storage.names import ShardName, backup_name
from tfrio._storage.store import File, Sink, fill
from tfrio.errors import CorruptError
from tfrio.schema._fields import Schema


@dataclass
class ShardLayout:
    """What is being written.

    Attributes:
        existing: The dataset being appended to. Shards are added to, and a lone file continued.
    """

    destination: Destination
    compression: str | None
    is_sharded: bool
    keeps_manifest: bool
    is_append: bool = False
    existing: Existing | None = None


class _DatasetOutput(Output):
    def __init__(self, layout: ShardLayout) -> None:
        self._layout = layout
        self._destination = layout.destination
        self._store = layout.destination.store
        self._files: dict[str, RecordFile] = {}
        self._kept: list[Staged] = []
        self._continued: DataFile | None = None
        self._old = self._destination.old_files()
        self._last_old = self._destination.file(self._old[-1]) if self._old else None
        self.replaces = bool(self._old) and not layout.existing
        if (existing := layout.existing) and not layout.is_sharded:
            [self._continued] = existing.files
        elif existing:
            self._kept = existing.as_staged(self._destination)

    def is_overtaken(self) -> bool:
        last = self._last_old
        is_changed = last is not None and self._store.info(last.path) != last.info
        return is_changed or self._destination.old_files() != self._old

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

    def __init__(self, layout: ShardLayout) -> None:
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
        if self._layout.is_append and self.is_overtaken():
            message = "another writer changed the dataset during this append, so nothing was added"
            raise CorruptError(message, path=self._destination.path)
        if self._kept and not files[0].entry.tally.records:
            self._store.delete(self._destination.path_of(files.pop().name))
        of = len(self._kept) + len(files)
        files = [
            *(self._renamable(file, ShardName(n, of)) for n, file in enumerate(self._kept)),
            *files,
        ]
        self._hidden = []  # publishing cleans up after itself, and knows when not to
        self._publish(files, schema)

    def _renamable(self, file: Staged, shard: ShardName) -> Staged:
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
        kept = []
        for path in map(self._destination.path_of, self._files):
            kept.append(path.removesuffix(".tmp") + ".unclosed")
            self._store.rename(path, kept[-1])
        return kept


class InPlaceOutput(_DatasetOutput):
    """Files under their own names from the start. Older data goes when the first file is made."""

    def __init__(self, layout: ShardLayout) -> None:
        super().__init__(layout)
        self._newest: File | None = None
        path = self._destination.path
        if self._kept and not self._destination.set_name.has_placeholder:
            raise UsageError("adding shards renames the others, which needs atomic=True", path=path)
        if self._continued and self._continued.compression == "zlib":
            raise UsageError(
                "a zlib file is rewritten to append, which needs atomic=True", path=path
            )

    def new_file(self) -> RecordFile:
        if not self._files:
            self._prepare()
        shard = ShardName(
            len(self._kept) + len(self._files), 0 if self._layout.is_sharded else None
        )
        name = self._destination.set_name.file_name(shard)
        existing = self._layout.existing
        continues = bool(self._continued and existing and existing.records)
        sink = self._store.create(self._destination.path_of(name), continues)
        file = self._start(name, sink, continues)
        self._newest = self._destination.file(name) if self._store.is_local else None
        return file

    def _prepare(self) -> None:
        """No manifest may go on vouching for files that are about to change."""
        existing = self._layout.existing
        if existing is None:
            self._remove_old_data()
            return
        self._open_manifest(self._kept or existing.as_staged(self._destination), existing.schema)

    def is_overtaken(self) -> bool:
        if not self._files:
            return super().is_overtaken()
        if self._newest is None:
            return False
        info = self._store.info(self._newest.path)
        return info is None or info.inode != self._newest.info.inode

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
        if self.is_overtaken():
            message = "another writer replaced the dataset while this one wrote it in place"
            raise CorruptError(message, path=self._destination.path)
        self._publish(self._kept + self._written(), schema)
