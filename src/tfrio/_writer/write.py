"""`write`: a whole dataset in one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tfrio._read.progress import progress_bar
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions
from tfrio._writer.inputs import Advance, Input, classify
from tfrio._writer.job import Job, even_sizes
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.writer import warn_of_suffix
from tfrio.errors import UsageError
from tfrio.schema._description import ClassNames, Description, check_class_names
from tfrio.schema._fields import Schema


def write(
    dest: Any,
    data: Any,
    schema: SchemaLike = None,
    *,
    shards: int | None = None,
    length: int | None = None,
    progress: bool = False,
    float32: bool = False,
    class_names: Mapping[str, Sequence[str]] | None = None,
    compression: str | None = "auto",
    max_records: int | None = None,
    max_bytes: int | None = None,
    append: bool = False,
    atomic: bool = True,
    manifest: bool = True,
    storage_options: StorageOptions = None,
) -> None:
    """Write a dataset. It appears at `dest` whole, or not at all.

    Args:
        dest: A path, URL or binary file object, as for `Writer`.
        data: A mapping of columns, where a lone scalar repeats down its column; a DataFrame or
            Arrow table; an iterable of examples; a Hugging Face dataset; or a `Dataset` or its
            `batches()`, which is saved as it reads.
        schema: Fields for some or all of the features. The rest are inferred.
        shards: Divide the records, in order, among this many files that differ by one at most.
        length: How many examples an iterable holds. `shards` needs it for a generator.
        progress: Show a progress bar on stderr.

    The other arguments are as for `Writer`.
    """
    options = WriteOptions(
        compression, max_records, max_bytes, append, atomic, manifest, storage_options
    )
    warn_of_suffix(dest)
    write_data(
        dest,
        data,
        given_schema(schema, storage_options),
        options,
        shards=shards,
        length=length,
        progress=progress,
        float32=float32,
        class_names=check_class_names(class_names),
    )


def write_data(
    dest: Any,
    data: Any,
    fields: Schema | None,
    options: WriteOptions,
    *,
    shards: int | None = None,
    length: int | None = None,
    progress: bool = False,
    float32: bool = False,
    class_names: ClassNames | None = None,
) -> int:
    """Do the work of `write`, with no warning about the suffix. Returns the number of records."""
    if shards is not None and options.has_limit:
        raise UsageError("give shards, or max_records and max_bytes, but not both")
    shards = None if shards is None else whole_number("shards", shards, 1)
    source = classify(data, fields or {}, options, float32)
    length = _settle_length(source, length, is_needed=shards is not None)
    sizes = [] if shards is None or length is None else even_sizes(length, shards)

    def describe() -> Description:
        description = source.describe()
        return replace(description, class_names=description.class_names | (class_names or {}))

    with (
        writing(dest, source.fields, options, sizes, float32, describe) as job,
        progress_bar(progress, length) as advance,
    ):
        source.feed(job, _refuse_past(length, advance))
        if length is not None and job.records != length:
            raise UsageError(f"expected {length} records, but the data ended after {job.records}")
    return job.records


@contextmanager
def writing(
    dest: Any,
    schema: Schema,
    options: WriteOptions,
    sizes: Iterable[int] = (),
    float32: bool = False,
    describe: Callable[[], Description] = Description,
) -> Iterator[Job]:
    """Give a job that is committed, as `describe` then says, if the block raises no exception."""
    job = Job(dest, schema, options, list(sizes), float32)
    try:
        job.check(describe())
        yield job
        description = describe()
    except BaseException:
        job.stop(describe)
        raise
    job.commit(description)


def _settle_length(source: Input, given: int | None, is_needed: bool) -> int | None:
    if given is not None:
        given = whole_number("length", given)
        if source.length not in (None, given):
            raise UsageError(f"length={given}, but the data has {source.length} records")
        return given
    if source.length is not None or not is_needed:
        return source.length
    length = source.count_records()
    if length is None:
        raise UsageError(
            "shards needs the number of records: pass length=, or use max_records= or max_bytes="
        )
    return length


def _refuse_past(length: int | None, advance: Advance) -> Advance:
    """Wrap `advance` so that it refuses more than `length` records."""
    seen = 0

    def count(more: int) -> None:
        nonlocal seen
        seen += more
        if length is not None and seen > length:
            raise UsageError(f"expected {length} records, but the data has more")
        advance(more)

    return count
