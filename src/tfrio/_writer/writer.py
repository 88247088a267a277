"""`Writer`: a dataset written one example, or one batch, at a time."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from tfrio._records.lock import LockedError
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._storage import StorageOptions
from tfrio._warnings import warn
from tfrio._writer.inputs import add_record
from tfrio._writer.job import Job
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.tables import add_table
from tfrio.schema._description import Description, check_class_names

_OTHER_SUFFIXES = re.compile(
    r"\.(np[yz]|parquet|parq|pq|jsonl?|ndjson|[ct]sv|tar|tgz)(\.gz)?$", re.IGNORECASE
)


class Writer:
    """Writes a dataset, which appears at `dest` when the writer is closed. Use it in a `with`.

    An exception inside the `with` leaves whatever was at `dest` before. A rejected example changes
    nothing, and the writer can go on. A writer that is never closed publishes only if that replaces
    nothing.

    Args:
        dest: A path or URL, whose folders are made as needed, or a binary file object. A name may
            hold a placeholder for the shard's number: `data_{shard:03d}.tfrecord`.
        schema: Fields for some or all of the features, or the path of their JSON. The rest are
            inferred.
        compression: "gzip", "zlib" or None. "auto" goes by the suffix: .gz, .zlib or .zz.
        max_records, max_bytes: Start a new shard at this many records, or uncompressed bytes.
        append: Add to the dataset that is there, after checking its tail.
        atomic: False writes in place, so that others can read what has been flushed.
        manifest: False writes no manifest, and removes one that is there.
        float32: Store inferred float64 features as float32 lists, as TensorFlow code expects.
        storage_options: For fsspec, when `dest` is a URL.
        class_names: For each feature that holds class numbers, the names of class 0, 1 and so on.
    """

    def __init__(
        self,
        dest: Any,
        schema: SchemaLike = None,
        *,
        compression: str | None = "auto",
        max_records: int | None = None,
        max_bytes: int | None = None,
        append: bool = False,
        atomic: bool = True,
        manifest: bool = True,
        float32: bool = False,
        storage_options: StorageOptions = None,
        class_names: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        options = WriteOptions(
            compression, max_records, max_bytes, append, atomic, manifest, storage_options
        )
        self._description = Description(class_names=check_class_names(class_names))
        warn_of_suffix(dest)
        self._job = Job(dest, given_schema(schema, storage_options) or {}, options, (), float32)
        with self._job.writing():
            self._job.check(self._description)
        # At exit the newest finalizer runs first, so this precedes those that close connections.
        weakref.finalize(self, _finish_unclosed, self._job, self._description)

    def write(self, example: Any) -> None:
        """Add a mapping from names to values, a protobuf message, or a payload as bytes."""
        self._job.check_is_usable()
        add_record(self._job, example)

    def write_batch(self, columns: Any) -> None:
        """Add the rows of a mapping of columns, a DataFrame or an Arrow table: all or none."""
        self._job.check_is_usable()
        add_table(self._job, columns)

    def flush(self) -> None:
        """With `atomic=False` or a file object, let others read what is written so far."""
        self._job.check_is_usable()
        self._job.flush(self._description)

    def close(self) -> None:
        """Finish and publish the dataset. A second call does nothing."""
        self._job.commit(self._description)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._job.stop(lambda: self._description)


def _finish_unclosed(job: Job, description: Description) -> None:
    """Publish the records if that replaces nothing, and otherwise keep them under other names."""
    if not job.is_open or not job.is_ours:
        return
    try:
        with job.output.lock():  # no other writer may publish between the check and the commit
            if job.output.is_overtaken():
                outcome = "and another writer has since written there, whose data is left as it is"
            elif job.output.replaces:
                outcome = "so the older data is left as it was (close it, or use `with`)"
            else:
                job.commit(description)
                warn(f"the writer of {job.path} was never closed; its records have been written")
                return
    except LockedError:
        outcome = "and another writer holds the lock, so nothing is published"
    path = job.set_aside(description)
    if path:
        outcome += f"; its own records are in {path}"
    warn(f"the writer of {job.path} was never closed, {outcome}")


# The first finalizer registers the exit handler that runs them all. Exit handlers run newest first,
# so any that the program registers after this import can still close its writers.
weakref.finalize(Writer, int).detach()


def warn_of_suffix(dest: Any) -> None:
    """Warn if the name of the destination suggests a format that only `convert` writes."""
    name = os.fsdecode(dest) if isinstance(dest, str | os.PathLike) else ""
    found = _OTHER_SUFFIXES.search(name)
    if found:
        warn(
            f"{name} is written as TFRecord, although its name ends in {found[0]}; "
            "tfrio.convert writes other formats"
        )
