"""`Writer`: examples one at a time, or a batch at a time."""

from __future__ import annotations

import atexit
import sys
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from types import FrameType, TracebackType
from typing import Any, Self

from tfrio._dataset.inputs import add_table, as_payload
from tfrio._messages import warn
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._records.writing.job import Job, WriteOptions
from tfrio._records.writing.unclosed import Birthplace
from tfrio._storage.locate import StorageOptions
from tfrio.errors import Error


class Writer:
    """Writes a dataset, which appears at `dest` when the writer is closed. Use it in a `with`.

    An exception inside the `with` leaves whatever was at `dest` before. A rejected example changes
    nothing, and the writer can go on.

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
        storage_options: For fsspec, when `dest` is a URL.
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
        storage_options: StorageOptions = None,
    ) -> None:
        options = WriteOptions(
            compression, max_records, max_bytes, append, atomic, manifest, storage_options
        )
        self._birthplace = Birthplace(sys._getframe(1))
        self._job = Job(dest, given_schema(schema, storage_options) or {}, options)
        _open_writers.add(self)

    def write(self, example: Any) -> None:
        """Add a mapping from names to values, a protobuf message, or a payload as bytes."""
        self._job.check_is_usable()
        add(self._job, example)

    def write_batch(self, columns: Any) -> None:
        """Add the rows of a mapping of columns, a DataFrame or an Arrow table: all or none."""
        self._job.check_is_usable()
        add_table(self._job, columns)

    def flush(self) -> None:
        """With `atomic=False` or a file object, let others read what is written so far."""
        self._job.check_is_usable()
        self._job.flush()

    def close(self) -> None:
        """Finish and publish the dataset. A second call does nothing."""
        self._job.commit()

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
            self._job.stop()

    def __del__(self) -> None:
        if hasattr(self, "_job"):
            self._finish_unclosed(sys._getframe().f_back)

    def _finish_unclosed(self, dropped_in: FrameType | None) -> None:
        job = self._job
        if not job.is_open or not job.is_ours:
            return
        if job.output.is_overtaken():
            outcome = "and another writer has since written there, so that data is left as it is"
        elif job.output.replaces and not self._birthplace.was_left_normally(dropped_in):
            outcome = "perhaps because of an exception, so the older data is left as it was"
        else:
            job.commit()
            warn(f"the writer of {job.path} was never closed; its records have been written")
            return
        if paths := job.set_aside():
            outcome += f"; its own records are in {', '.join(paths[:3])}"
        warn(f"the writer of {job.path} was never closed, {outcome}")


def add(job: Job, example: Any) -> None:
    """One example of any kind that `Writer.write` takes."""
    try:
        if type(example) is dict or isinstance(example, Mapping):
            job.add_example(example)
        else:
            job.add_payload(as_payload(example))
    except Error as error:
        raise job.locate(error) from None


_open_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


@atexit.register
def _finish_open_writers() -> None:
    with ExitStack() as finishing:  # if one fails, the others still finish
        for writer in _open_writers:
            finishing.callback(writer._finish_unclosed, None)
