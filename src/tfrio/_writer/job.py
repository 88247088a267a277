"""One write, from its options to its commit.

A `Job` is the state behind `write`, `Writer`, `transform` and `convert`. It passes what it is given
through the `Encoder` to the `Sharder`, which decides the file that each record goes in.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfrio._columns import GivenBatch, rows_of
from tfrio._example.encode.encoder import Chunker, Encoder
from tfrio._example.encode.writer_schema import appending_schemas
from tfrio._example.feature_lists import is_plain
from tfrio._example.messages import MessageCodec
from tfrio._records.record_file import RecordFile
from tfrio._threads import default_threads
from tfrio._warnings import warn
from tfrio._wire.block import BLOCK_BYTES, Frames
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import Spans
from tfrio._writer.outputs import InPlaceOutput, Output, WriteOptions, open_output
from tfrio.errors import Error, UsageError
from tfrio.schema._description import Description
from tfrio.schema._fields import Schema

_NOTHING = Description()


class Job:
    """Takes examples, columns and payloads in order. A rejected one changes nothing.

    Args:
        sizes: The exact number of records for each shard, if that is fixed.
        float32: Store inferred float64 features as float32.
    """

    def __init__(
        self,
        dest: Any,
        schema: Schema,
        options: WriteOptions,
        sizes: Sequence[int] = (),
        float32: bool = False,
    ) -> None:
        self._process = os.getpid()
        self._payloads: list[bytes] = []
        self._payload_bytes = 0
        self._is_failed = False
        self._keeps_manifest = options.manifest
        self.is_open = True
        is_sharded = options.has_limit or bool(sizes)
        self.path, self.output, existing = open_output(dest, options, is_sharded)
        self.sharder = Sharder(self.output, options.max_records, options.max_bytes, sizes)
        self.records_before = existing.records if existing else 0
        self._old = _NOTHING  # of the records that are appended to
        if existing:
            self._old = existing.description
        if existing and not existing.records:
            self._old = self._old.with_schema(None)
        # Whether there are records that no schema describes.
        self._has_opaque = bool(self.records_before and self._old.schema is None)
        self._has_copies = False
        self._flushed: Description | None = None
        # Under a `Message`, each value becomes a payload, and the encoder has no fields of its own.
        self.message = MessageCodec.for_schema(schema)
        if self.message:
            schema = {}
        declared, inferred = appending_schemas(schema, self._old.schema)
        self.encoder = Encoder(declared, inferred, default_threads(), self.records_before, float32)
        # Data that is changed in place stays as it is until there is something to write.
        if not (self.output.is_live and (self.output.replaces or existing)):
            with self.writing():
                self.sharder.file  # noqa: B018  A destination that cannot be written fails here.

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which never touches its parent's files."""
        return os.getpid() == self._process

    @property
    def records(self) -> int:
        """How many records this job has taken."""
        return self.encoder.count - self.records_before

    def check_is_usable(self) -> None:
        if not self.is_open:
            state = "has failed" if self._is_failed else "is closed"
            raise UsageError(f"the writer {state}", path=self.path)
        if not self.is_ours:
            message = "the writer belongs to another process: open one in this"
            raise UsageError(message, path=self.path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Abort the job if the block fails, since the files' contents are then unknown."""
        try:
            yield
        except BaseException:
            self._is_failed = True
            self.abort()
            raise

    def locate(self, error: Error) -> Error:
        """Return the error, with the destination as its path if it has none."""
        error.path = error.path or self.path
        return error

    def add_example(self, example: Mapping[str, Any]) -> None:
        if self.message:
            with self._name_record(self.encoder.count):
                value = self.message.take_value(example)
            self.add_message(value)
            return
        if self._payloads:
            self.drain()
        self.encoder.add(example)
        if self.encoder.is_full:
            self.drain()

    def add_message(self, value: object) -> None:
        """Add a value of the schema's `Message` field."""
        [payload] = self._encode_messages([value])
        self.add_payload(payload)

    def _encode_messages(self, values: Iterable[object]) -> list[bytes]:
        assert self.message is not None
        payloads = []
        for record, value in enumerate(values, self.encoder.count):
            with self._name_record(record):
                payloads.append(self.message.encode(value))
        return payloads

    @contextmanager
    def _name_record(self, record: int) -> Iterator[None]:
        try:
            yield
        except Error as error:
            error.record = record
            raise

    def add_payload(self, payload: bytes) -> None:
        if not self._payloads:
            self.drain()
        self._has_opaque |= not self.encoder.admit(payload)
        self._payloads.append(payload)
        self._payload_bytes += len(payload) + FRAME_BYTES
        if self._payload_bytes >= BLOCK_BYTES:
            self.drain()

    def add_payloads(self, payloads: Spans) -> None:
        """Add records that must fit the schema, if there is one, as far as the first that fails."""
        self.drain()
        if not len(payloads):
            return
        before = self.encoder.count
        try:
            self._has_opaque |= not self.encoder.admit_all(payloads)
        except Error as error:
            raise self.locate(error) from None
        finally:
            if self.encoder.count > before:
                self.add_frames(Frames.around(payloads[: self.encoder.count - before]))

    def add_copies(self, frames: Frames, describe: Callable[[], Description]) -> None:
        """Add records of another dataset. `describe` covers them, and all earlier copies."""
        is_in_place = isinstance(self.output, InPlaceOutput)
        description = describe() if self.records_before or is_in_place else _NOTHING
        if self._old.schema is not None and description.schema is None:
            self.add_payloads(frames.payloads)  # they must fit the schema that is there
            return
        self._has_copies = True
        self.check(description)
        self.drain()
        self.encoder.count += len(frames)
        self.add_frames(frames)
        if is_in_place and description != self._flushed:  # so that a kill leaves the schema
            self.flush(description)

    def add_columns(self, columns: GivenBatch, count: int) -> None:
        """Add all of the rows or none. They are all encoded before any is written."""
        self.drain()
        if self.message:
            payloads = Spans.of(self._encode_messages(rows_of(self.message.take_value(columns))))
            with self.encoder.all_or_nothing():
                self._has_opaque |= not self.encoder.admit_all(payloads)
            self.add_frames(Frames.around(payloads))
            return
        with self.encoder.all_or_nothing():
            blocks = list(Chunker(self.encoder, columns, count).frames(0, count))
        for frames in blocks:
            self.add_frames(frames)

    def add_frames(self, frames: Frames) -> None:
        with self.writing():
            self.sharder.write(frames)

    def drain(self) -> None:
        """Write the examples or payloads that are waiting."""
        with self.writing():
            frames: Frames | None
            if self._payloads:
                frames = Frames.around(Spans.of(self._payloads))
            else:
                frames = self.encoder.drain()
            self._payloads, self._payload_bytes = [], 0
            if frames is not None:
                self.sharder.write(frames)

    def flush(self, description: Description = _NOTHING) -> None:
        self.drain()
        if self.output.is_live:
            with self.writing():
                self.sharder.file.flush()
                self.output.flush(self._merge(description))
            self._flushed = description

    def check(self, description: Description) -> None:
        """Raise if this description does not agree with the dataset that is appended to."""
        self._merge(description)

    def _is_described_by_encoder(self, description: Description) -> bool:
        """Return whether the schema is the encoder's. Copies, even of no records, bring theirs."""
        if self._has_copies:
            return False
        return self.encoder.count > 0 or not description.schema

    def _merge(self, description: Description) -> Description:
        """Return the description of the whole dataset, from that of this job's input."""
        is_encoded = self._is_described_by_encoder(description)
        if is_encoded:
            schema = None if self._has_opaque else self.encoder.schema or None
            description = description.with_schema(schema)
        old = self._old
        if old is _NOTHING:
            return description
        # The old fields add nothing if the encoder's grew from them, or if they describe no record.
        if is_encoded or not self.records_before:
            old = old.with_schema(description.schema)
        merged = old.merge(description)
        try:
            merged.check("the dataset and the new records", "nothing was appended")
        except Error as error:
            raise self.locate(error) from None
        return merged

    def finish_files(self) -> None:
        self.drain()
        with self.writing():
            self.sharder.finish()

    def commit(self, description: Description = _NOTHING) -> None:
        """Publish the dataset. `description` gives its class names, and the fields of copies."""
        if self._is_failed:  # the caller caught that error, and must not think that all went well
            self._is_failed = False
            raise UsageError("an earlier write failed, so nothing was published", path=self.path)
        if not self.is_open or not self.is_ours:
            return
        try:
            self.drain()
            whole = self._merge(description)
            self.finish_files()
            self.output.commit(whole)
        except BaseException:
            self.abort()
            raise
        finally:
            self.is_open = self._is_failed = False
        lost = self.encoder.schema | (description.schema or {})
        if whole.schema is None and self._keeps_manifest and not all(map(is_plain, lost.values())):
            warn(f"{self.path} also holds records of unknown form, so its manifest has no schema")

    def abort(self) -> None:
        if self.is_open and self.is_ours:
            self.is_open = False
            self.output.abort()

    def stop(self, describe: Callable[[], Description] = Description) -> None:
        """End after an exception. An in-place write keeps its records, and any other is aborted."""
        try:
            if self.is_open and isinstance(self.output, InPlaceOutput) and not self.output.replaces:
                self.commit(describe())
        finally:
            self.abort()

    def set_aside(self, description: Description) -> str | None:
        """End without replacing anything. Returns the path where the records were kept instead."""
        path = None
        self.output.hide_files()
        if not self.output.is_live and self.records:
            self.finish_files()
            path = self.output.set_aside(self._merge(description))
        self.abort()
        return path


def even_sizes(records: int, shards: int) -> list[int]:
    """Return sizes that differ by one at most, the larger first."""
    size, larger = divmod(records, shards)
    return [size + 1] * larger + [size] * (shards - larger)


class Sharder:
    """Fills one file after another, up to the limits or to the `sizes` given for each."""

    def __init__(
        self,
        output: Output,
        max_records: int | None,
        max_bytes: int | None,
        sizes: Sequence[int] = (),
    ) -> None:
        self._output = output
        self._max_records = max_records
        self._max_bytes = max_bytes
        self.sizes = sizes
        self._started = 0
        self._file: RecordFile | None = None

    @property
    def file(self) -> RecordFile:
        """The file being filled."""
        return self._file or self.next_file()

    def next_file(self, ends_last: bool = True) -> RecordFile:
        if self._file and ends_last:
            self._output.end_file(self._file)
        self._file = self._output.new_file()
        self._started += 1
        return self._file

    def write(self, frames: Frames) -> None:
        while len(frames):
            count = self._count_fitting(frames)
            if count:
                self.file.write(frames.cut(0, count))
                frames = frames.cut(count, len(frames))
            else:
                self.next_file()

    def _count_fitting(self, frames: Frames) -> int:
        tally, count = self.file.tally, len(frames)
        limit = self.sizes[self._started - 1] if self.sizes else self._max_records
        if limit is not None:
            count = min(count, limit - tally.records)
        if self._max_bytes is not None:
            end = frames.bounds[0] + self._max_bytes - tally.length
            fitting = int(np.searchsorted(frames.bounds[1:], end, side="right"))
            if not tally.records:
                fitting = max(fitting, 1)  # one long record gets its own file
            count = min(count, fitting)
        return count

    def finish(self) -> None:
        """End the last file, after making any empty shards that `sizes` calls for."""
        while self._started < len(self.sizes):
            self.next_file()
        self._output.end_file(self.file)
