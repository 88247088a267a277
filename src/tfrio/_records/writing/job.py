"""One write, from its options to its commit: the state behind `Writer`, `write` and `transform`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tfrio._example.chunks import Chunker
from tfrio._example.columns import Column
from tfrio._example.encoder import Encoder
from tfrio._example.store.appending import appending_schemas
from tfrio._example.stored import is_plain
from tfrio._faults import UsageError
from tfrio._framing.block import BLOCK_BYTES, Frames
from tfrio._framing.checksum import FRAME_BYTES
from tfrio._messages import warn
from tfrio._records.writing.dataset_output import InPlaceOutput
from tfrio._records.writing.opening import WriteOptions, open_output
from tfrio._records.writing.sharder import Sharder
from tfrio._threads import default_threads
from tfrio._wire.ranges import Spans
from tfrio.errors import Error
from tfrio.schema._fields import Schema

__all__ = ["Job", "WriteOptions"]


class Job:
    """Takes examples, columns and payloads in order. A rejected one changes nothing.

    Args:
        sizes: The exact number of records for each shard, if that is fixed.

    Attributes:
        copied_schema: What the manifest says of payloads that come in bulk, unchecked.
    """

    def __init__(
        self, dest: Any, schema: Schema, options: WriteOptions, sizes: Sequence[int] = ()
    ) -> None:
        self._process = os.getpid()
        self._payloads: list[bytes] = []
        self._payload_bytes = 0
        self._is_failed = False
        self._keeps_manifest = options.manifest
        self.is_open = True
        self.copied_schema: Schema | None = None
        is_sharded = options.has_limit or bool(sizes)
        self.path, self.output, existing = open_output(dest, options, is_sharded)
        self.sharder = Sharder(self.output, options.max_records, options.max_bytes, sizes)
        self._old_schema = existing.schema if existing else None
        self.records_before = existing.records if existing else 0
        # Records of unknown content, which the schema cannot speak for.
        self._has_opaque = bool(self.records_before and self._old_schema is None)
        declared, inferred = appending_schemas(
            schema, self._old_schema if self.records_before else None
        )
        self.encoder = Encoder(declared, inferred, default_threads(), self.records_before)
        if not (self.output.is_live and self.output.replaces):
            with self.writing():
                self.sharder.file  # noqa: B018  A destination that cannot be written fails here.

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which never touches its parent's files."""
        return os.getpid() == self._process

    def check_is_usable(self) -> None:
        if not self.is_open:
            state = "has failed" if self._is_failed else "is closed"
            raise UsageError(f"the writer {state}", path=self.path)
        if not self.is_ours:
            message = "the writer belongs to another process: open one in this"
            raise UsageError(message, path=self.path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Once a write has failed, what is in the files is unknown, so the job is over."""
        try:
            yield
        except BaseException:
            self._is_failed = True
            self.abort()
            raise

    def locate(self, error: Error) -> Error:
        error.path = error.path or self.path
        return error

    def add_example(self, example: Mapping[str, Any]) -> None:
        if self._payloads:
            self.drain()
        self.encoder.add(example)
        if self.encoder.is_full:
            self.drain()

    def add_payload(self, payload: bytes) -> None:
        if not self._payloads:
            self.drain()
        self._has_opaque |= not self.encoder.admit(payload)
        self._payloads.append(payload)
        self._payload_bytes += len(payload) + FRAME_BYTES
        if self._payload_bytes >= BLOCK_BYTES:
            self.drain()

    def add_payloads(self, payloads: Spans) -> None:
        """Records in bulk, which `copied_schema` describes."""
        self.drain()
        self._has_opaque = True
        self.encoder.count += len(payloads)
        if len(payloads):
            self.add_frames(Frames.around(payloads))

    def add_columns(self, columns: Mapping[str, Column], count: int) -> None:
        """All of the rows or none of them, so they are encoded before any is written."""
        self.drain()
        with self.encoder.all_or_nothing():
            blocks = list(Chunker(self.encoder, columns, count).frames(0, count))
        for frames in blocks:
            self.add_frames(frames)

    def add_frames(self, frames: Frames) -> None:
        with self.writing():
            self.sharder.write(frames)

    def drain(self) -> None:
        with self.writing():
            frames = (
                Frames.around(Spans.of(self._payloads)) if self._payloads else self.encoder.drain()
            )
            self._payloads, self._payload_bytes = [], 0
            if frames is not None:
                self.sharder.write(frames)

    def flush(self) -> None:
        self.drain()
        if self.output.is_live:
            with self.writing():
                self.sharder.file.flush()
                self.output.flush(self._schema())

    def _schema(self) -> Schema | None:
        is_alike = not self.records_before or self.copied_schema == self._old_schema
        if self.copied_schema is not None and is_alike:
            return self.copied_schema
        return None if self._has_opaque else self.encoder.schema or None

    def finish_files(self) -> None:
        self.drain()
        with self.writing():
            self.sharder.finish()

    def commit(self) -> None:
        if self._is_failed:  # the caller went on after the failure, and must not think it done
            self._is_failed = False
            raise UsageError("an earlier write failed, so nothing was published", path=self.path)
        if not self.is_open or not self.is_ours:
            return
        try:
            self.finish_files()
            self.output.commit(schema := self._schema())
        except BaseException:
            self.abort()
            raise
        finally:
            self.is_open = self._is_failed = False
        lost = self.encoder.schema | (self.copied_schema or {})
        if schema is None and self._keeps_manifest and not all(map(is_plain, lost.values())):
            warn(f"{self.path} also holds records of unknown form, so its manifest has no schema")

    def abort(self) -> None:
        if self.is_open and self.is_ours:
            self.is_open = False
            self.output.abort()

    def stop(self) -> None:
        """After an exception: records that others can already see are completed, and no others."""
        if self.is_open and isinstance(self.output, InPlaceOutput) and not self.output.replaces:
            self.commit()
        self.abort()

    def set_aside(self) -> list[str]:
        """End without replacing anything. Returns the paths where the records were kept instead."""
        paths = []
        if not self.output.is_live and self.encoder.count:
            self.finish_files()
            paths = self.output.set_aside()
        self.abort()
        return paths
