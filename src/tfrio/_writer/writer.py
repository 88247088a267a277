"""`Writer`: a dataset written one example, or one batch, at a time."""

from __future__ import annotations

import atexit
import os
import re
import sys
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from types import FrameType, TracebackType
from typing import Any, Self

from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._storage import StorageOptions
from tfrio._warnings import warn
from tfrio._writer.inputs import add_table, as_payload
from tfrio._writer.job import Job, WriteOptions
from tfrio.errors import Error

_OTHER_SUFFIXES = re.compile(
    r"\.(np[yz]|parquet|parq|pq|jsonl?|ndjson|[ct]sv|tar|tgz)(\.gz)?$", re.IGNORECASE
)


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
        float32: Store inferred float64 features as float32 lists, as TensorFlow code expects.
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
        float32: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        options = WriteOptions(
            compression, max_records, max_bytes, append, atomic, manifest, storage_options
        )
        self._creating_calls = CreatingCalls(sys._getframe(1))
        warn_of_suffix(dest)
        self._job = Job(dest, given_schema(schema, storage_options) or {}, options, (), float32)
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
        with job.output.lock():  # no other writer may publish between the check and the commit
            if job.output.is_overtaken():
                outcome = "and another writer has since written there, whose data is left as it is"
            elif job.output.replaces and not self._creating_calls.ended_normally(dropped_in):
                outcome = "perhaps because of an exception, so the older data is left as it was"
            else:
                kept = job.output.keep_replaced()
                job.commit()
                outcome = "its records have been written"
                if kept:
                    outcome += f", and the older data that they replaced is kept as {kept}"
                warn(f"the writer of {job.path} was never closed; {outcome}")
                return
        if paths := job.set_aside():
            outcome += f"; its own records are in {', '.join(paths[:3])}"
        warn(f"the writer of {job.path} was never closed, {outcome}")


def warn_of_suffix(dest: Any) -> None:
    """Warn if the name of the destination suggests a format that only `convert` writes."""
    name = os.fsdecode(dest) if isinstance(dest, str | os.PathLike) else ""
    if found := _OTHER_SUFFIXES.search(name):
        warn(
            f"{name} is written as TFRecord, although its name ends in {found[0]}; "
            "tfrio.convert writes other formats"
        )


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


class CreatingCalls:
    """Tells whether the code that made an unclosed writer ran to its end, or raised.

    Python does not tell `__del__` why an object died, and a handled exception leaves no trace. So
    this remembers the calls that were under way when the writer was made, and later looks for signs
    of a normal end. Without one, the writer does not replace older data.
    """

    def __init__(self, creator: FrameType) -> None:
        # If a wrapper class or subclass made the writer, its owner is the code that made that.
        while creator.f_code.co_name == "__init__" and creator.f_back:
            creator = creator.f_back
        # Holding these frames would keep their locals, the writer among them, alive.
        self._creator = _identity(creator)
        self._callers = set()
        frame = creator
        while frame.f_back:
            frame = frame.f_back
            self._callers.add((_identity(frame), frame.f_lasti))
        self._outermost = frame

    def ended_normally(self, dropped_in: FrameType | None) -> bool:
        """`dropped_in` is the frame that let go of the writer, or None as the program ends."""
        if dropped_in is None:
            from opcode import opname

            last = self._outermost.f_code.co_code[self._outermost.f_lasti]
            return opname[last].startswith("RETURN")
        # A function that returns frees its locals while its caller is still at the call. One that
        # raises is kept by the traceback until the caller has moved on.
        is_returning = (_identity(dropped_in), dropped_in.f_lasti) in self._callers
        frame: FrameType | None = dropped_in
        while frame and _identity(frame) != self._creator:
            frame = frame.f_back
        return sys.exception() is None and (is_returning or frame is not None)


def _identity(frame: FrameType) -> tuple[int, int]:
    return id(frame), id(frame.f_code)
