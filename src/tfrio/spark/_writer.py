"""Writing from Spark. Tasks write hidden files, and the driver publishes those that Spark kept.

The folder that a job writes to holds:

    part-00000.tfrecord[.gz]               a part
    _part-NNN.tfrecord[.gz].json           the manifest of all the parts
    .part-NNN.tfrecord.job-<id>.<n>.tmp    a file that a task has written, not yet published
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

import tfrio
from tfrio._arrow import arrow_schema, from_arrow, implied_schema, pa, recorded_field
from tfrio._example.encode.encoder import Chunker, Encoder
from tfrio._example.feature_lists import is_plain
from tfrio._records.publish import Destination, Staged
from tfrio._records.record_file import RecordFile
from tfrio._storage import SetName, StorageOptions, backup_name, is_companion, locate
from tfrio._writer.job import Sharder
from tfrio._writer.outputs import Existing, Output
from tfrio.errors import Error, SchemaError, UsageError
from tfrio.schema._description import Description, common_schema
from tfrio.schema._fields import Schema
from tfrio.spark._options import SparkOptions
from tfrio.spark._types import exchanged_schema, mark_wall_clocks


@dataclass
class Written(WriterCommitMessage):
    """One task's files, and the schema that its records ended with."""

    files: list[Staged]
    schema: Schema


class SparkWriter(DataSourceArrowWriter):
    """The constructor raises every error that it can foresee, so that the job never starts."""

    def __init__(self, given: Mapping[str, str], columns: StructType, overwrite: bool) -> None:
        options = SparkOptions(given, "compression", "maxBytes", "maxRecords")
        self._limits = options.number("maxRecords"), options.number("maxBytes")
        self._columns = exchanged_schema(columns)
        self._declared = mark_wall_clocks(options.schema or {}, self._columns)
        compression = options.choice("compression", "gzip", "zlib", "none") or "auto"
        self._parts = PartFolder(
            str(options.source),
            None if compression == "none" else compression,
            overwrite,
            options.storage_options,
        )
        if overwrite:
            self._parts.check_holds_only_parts()
        kept, old = self._parts.appended_to()
        self._columns = _with_old_fields(self._columns, old.schema or {})
        self._syncs = bool(self._parts.old_files())
        self._schema_after(kept, old.schema, [self._encoder().schema])

    def _encoder(self) -> Encoder:
        encoder = Encoder(self._declared, {}, threads=1)
        implied = implied_schema(self._columns, self._declared)
        encoder.imply(mark_wall_clocks(implied, self._columns))
        return encoder

    def _schema_after(
        self, kept: list[Staged], old: Schema | None, new: list[Schema]
    ) -> Schema | None:
        """The manifest's schema, once records of the schemas `new` follow the kept parts."""
        schema = common_schema(new)
        parts = self._parts
        unlisted = set(parts.data_names()) - ({file.name for file in kept} if old else set())
        if not parts.overwrite and any(map(parts.file, unlisted)):
            for name, field in schema.items():
                if not is_plain(field):
                    raise SchemaError(
                        f"the files that are there have no schema, so {field!r} would be read back "
                        "as plain bytes: cast it, or save to another folder",
                        path=parts.folder,
                        feature=name,
                    )
        if old is None:
            return None if kept else schema
        try:
            return common_schema([old, schema])
        except SchemaError as error:
            name = str(error.feature)
            message = f"the dataset has it as {old[name]!r}, not {schema[name]!r}: cast the column"
            raise SchemaError(message, path=parts.folder, feature=name) from None

    def write(self, iterator: Iterator[Any]) -> Written:
        encoder = self._encoder()
        fields = encoder.schema
        output = _TaskOutput(self._parts, self._syncs)
        sharder = Sharder(output, *self._limits)
        try:
            for batch in iterator:
                columns = from_arrow(
                    self._with_metadata(batch), fields, encoder.count, encoder.takes_spans
                )
                for frames in Chunker(encoder, columns, len(batch)).frames(0, len(batch)):
                    sharder.write(frames)
            if encoder.count:
                sharder.finish()
            output.commit(Description(encoder.schema))
            return Written(output.staged, encoder.schema)
        except BaseException:
            output.abort()
            raise

    def _with_metadata(self, batch: Any) -> Any:
        pairs = zip(self._columns, batch.columns, strict=True)
        schema = pa.schema([field.with_type(array.type) for field, array in pairs])
        return pa.RecordBatch.from_arrays(batch.columns, schema=schema)

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        written = [message for message in messages if isinstance(message, Written)]
        with self._parts.lock():  # another job may have ended since this one began
            kept, old = self._parts.appended_to()
            files = [*kept, *(file for message in written for file in message.files)]
            if not files:  # one empty part, to carry the schema
                output = _TaskOutput(self._parts, self._syncs)
                output.end_file(output.new_file())
                output.commit(Description())
                files = output.staged
            schemas = [self._encoder().schema, *(message.schema for message in written)]
            schema = self._schema_after(kept, old.schema, schemas)
            self._parts.commit(files, Description(schema, old.class_names))

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        if not self._parts.is_interrupted:  # after half a commit, they are part of the data
            self._parts.remove(self._parts.staged_names())


def _with_old_fields(columns: Any, old: Schema) -> Any:
    """Give each column that has no field the dataset's. It applies only if the types agree."""
    metadata = {field.name: field.metadata for field in arrow_schema(old)}
    return pa.schema(
        column.with_metadata(metadata[column.name])
        if column.name in metadata and not recorded_field(column)
        else column
        for column in columns
    )


class _TaskOutput(Output):
    """Staged files. A commit only lists them, for the driver to publish."""

    def __init__(self, parts: PartFolder, syncs: bool) -> None:
        self._parts = parts
        self._syncs = syncs
        self._files: dict[str, RecordFile] = {}
        self.staged: list[Staged] = []

    def new_file(self) -> RecordFile:
        parts = self._parts
        name = parts.staging_name()
        sink = parts.create(name)
        self._files[name] = RecordFile(sink, parts.compression, threaded=False)
        return self._files[name]

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=self._syncs)

    def commit(self, description: Description) -> None:
        files = self._files.items()
        self.staged = [self._parts.staged(name, f.compression, f.tally) for name, f in files]

    def abort(self) -> None:
        for name, file in self._files.items():
            file.abandon()
            with suppress(OSError):
                self._parts.store.delete(self._parts.path_of(name))


_SET_NAMES = {
    compression: SetName(f"part-{{shard:05d}}.tfrecord{suffix}")
    for compression, suffix in {None: "", "gzip": ".gz", "zlib": ".zlib"}.items()
}
_ANY_PART = re.compile(r"part-([mr]-)?[0-9]")  # as Spark and Hadoop name them


class PartFolder(Destination):
    """One job's view of the folder.

    Args:
        compression: "auto" is none, or when appending that of the parts already there.
    """

    def __init__(
        self, folder: str, compression: str | None, overwrite: bool, storage_options: StorageOptions
    ) -> None:
        store, folder = locate(folder, storage_options)
        info = store.info(folder)
        if info and info.kind != "folder":
            raise NotADirectoryError(errno.ENOTDIR, "Spark writes a folder of parts", folder)
        names = store.names(folder) or []
        before = [kind for kind, name in _SET_NAMES.items() if name.manifest in names]
        if before and not overwrite and compression not in ("auto", before[0]):
            raise UsageError(f"its compression is {before[0]}, not {compression}", path=folder)
        if compression == "auto":
            compression = before[0] if before and not overwrite else None
        super().__init__(store, store.join(folder, _SET_NAMES[compression].name))
        self.compression = compression
        self.overwrite = overwrite
        self._storage_options = storage_options
        self._job_prefix = f".{self.set_name.manifest[1:-5]}.job-{os.urandom(8).hex()}."

    def staging_name(self) -> str:
        """A name with the job's id, since the writing process may end long before the commit."""
        return f"{self._job_prefix}{os.urandom(6).hex()}.tmp"

    def _names(self) -> list[str]:
        return self.store.names(self.folder) or []

    def data_names(self) -> list[str]:
        """What a read of the folder would take, and its subfolders."""
        return sorted(name for name in self._names() if not is_companion(name))

    def old_files(self) -> list[str]:
        """An overwrite replaces every part, whichever program wrote it."""
        if not self.overwrite:
            return super().old_files()
        return [name for name in self.data_names() if _ANY_PART.match(name) and self.file(name)]

    def check_holds_only_parts(self) -> None:
        """Refuse other record files. We may not delete them, and they would mix with our parts."""
        for name in self.data_names():
            if not _ANY_PART.match(name) and self.file(name) and self._holds_records(name):
                raise UsageError(
                    "an overwrite replaces only part-* files, so these records would be read along "
                    "with the new ones: delete the file, or save to another folder",
                    path=self.path_of(name),
                )

    def _holds_records(self, name: str) -> bool:
        dataset = tfrio.open(
            [self.path_of(name)], manifest=False, storage_options=self._storage_options
        )
        try:
            return bool(dataset.take(1).count())
        except Error:
            return False

    def appended_to(self) -> tuple[list[Staged], Description]:
        """The parts that stay before the new ones, and their manifest's description."""
        if self.overwrite:
            return [], Description()
        strays = set(self.set_name.files_among(self._names())) - set(self.old_files())
        if strays:
            message = "it is not one of the dataset's parts, and an append could take its name"
            raise UsageError(message, path=self.path_of(min(strays)))
        existing = Existing.at(self, self._storage_options)
        if existing is None:
            return [], Description()
        return existing.as_staged(self), existing.description

    def commit(self, files: Sequence[Staged], description: Description) -> None:
        unseen = {file.name for file in files} - set(self._names())
        if unseen:
            message = "The driver cannot see a task's file; is the folder shared by all machines?"
            raise FileNotFoundError(errno.ENOENT, message, self.path_of(min(unseen)))
        old = self.old_files() if self.overwrite else []
        self.publish(files, True, description, True)
        others = [name.manifest for name in _SET_NAMES.values() if name != self.set_name]
        stale = [*others, *map(backup_name, others), *(f".{name}.crc" for name in old)]
        self.remove([*(stale if self.overwrite else ()), *self.staged_names()])

    def staged_names(self) -> list[str]:
        """Every file of this job that is not published, those of lost and repeated tasks too."""
        return [name for name in self._names() if name.startswith(self._job_prefix)]
