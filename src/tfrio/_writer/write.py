"""`write`: a whole dataset in one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from tfrio._columns import Batch
from tfrio._dataset.auto import blocks_to_copy
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.plan import Effort
from tfrio._dataset.progress import progress_bar
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.encode.encoder import Chunker
from tfrio._example.encode.infer import with_float32
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._row_errors import UsageError, whole_number
from tfrio._threads import default_threads
from tfrio._warnings import warn
from tfrio._wire.block import Block
from tfrio._writer import huggingface
from tfrio._writer.inputs import (
    add_table,
    arrow_batches,
    as_columns,
    is_arrow,
    is_huggingface,
    is_table,
    records_in,
)
from tfrio._writer.job import Job, WriteOptions, even_sizes
from tfrio._writer.writer import add, warn_of_suffix
from tfrio.errors import Error
from tfrio.schema._fields import Schema

Advance = Callable[[int], object]


def write(
    dest: Any,
    data: Any,
    schema: SchemaLike = None,
    *,
    shards: int | None = None,
    length: int | None = None,
    progress: bool = False,
    float32: bool = False,
    **writer_options: Any,
) -> None:
    """Write a dataset. It appears at `dest` whole, or not at all.

    Args:
        dest: A path, URL or binary file object, as for `Writer`.
        data: A mapping of columns, where a lone scalar repeats down its column; a DataFrame or
            Arrow table; an iterable of examples; a Hugging Face dataset; or a `Dataset`, whose
            payloads are copied untouched.
        schema: Fields for some or all of the features. The rest are inferred.
        shards: Divide the records, in order, among this many files that differ by one at most.
        length: How many examples an iterable holds. `shards` needs it for a generator.
        progress: Show a progress bar on stderr.
        float32: Store inferred float64 features as float32 lists, as TensorFlow code expects.
        writer_options: `Writer`'s keyword arguments.
    """
    options = WriteOptions.of_writer(**writer_options)
    fields = given_schema(schema, options.storage_options)
    warn_of_suffix(dest)
    write_data(
        dest,
        data,
        fields,
        options,
        shards=shards,
        length=length,
        progress=progress,
        float32=float32,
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
) -> None:
    """`write`, with its options already checked, and no warning about the destination's suffix."""
    columns = None
    known: int | None
    if is_arrow(data):
        data, known = arrow_batches(data), getattr(data, "num_rows", None)
    elif is_table(data):
        columns, known = as_columns(data, fields or {})
    else:
        known = _known_length(data, must=shards is not None and length is None)
    if isinstance(data, Dataset):
        names, features = options.class_names or data.class_names, data._settings.tfds_features
        options = replace(options, class_names=names, tfds_features=features)
        _warn_of_copying(data, float32)
    elif is_huggingface(data):
        options = replace(options, class_names=huggingface.class_names_of(data))
        known = len(data) if isinstance(data, Sized) else None
        data = huggingface.examples_in(data, fields or {})
    length = None if length is None else whole_number("length", length)
    if length is not None and known not in (None, length):
        raise UsageError(f"length={length}, but the data has {known} records")
    length = known if length is None else length
    sizes = _shard_sizes(shards, length, options)

    is_copy = isinstance(data, Dataset)
    with (
        writing(dest, {} if is_copy else fields or {}, options, sizes, float32) as job,
        progress_bar(progress, length) as advance,
    ):
        if columns is not None:
            _write_columns(job, columns, sizes or [length or 0], advance)
        elif is_copy:
            _copy(job, data, fields, _counting(length, advance))
        else:
            _write_examples(job, data, _counting(length, advance))
        if length is not None and (written := job.encoder.count - job.records_before) != length:
            raise UsageError(f"expected {length} records, but the data ended after {written}")


@contextmanager
def writing(
    dest: Any,
    schema: Schema,
    options: WriteOptions,
    sizes: Iterable[int] = (),
    float32: bool = False,
) -> Iterator[Job]:
    """A job that is committed if the block ends without an exception."""
    job = Job(dest, schema, options, list(sizes), float32)
    try:
        yield job
    except BaseException:
        job.stop()
        raise
    job.commit()


def _known_length(data: Any, must: bool) -> int | None:
    if isinstance(data, Dataset):
        data._check_ends("write()")
        can_reread = all(f.file.info.kind == "file" for f in data._plan.data_files().values())
        return data._plan.length(Effort.ANY if must and can_reread else Effort.KNOWN)
    is_array = isinstance(data, np.ndarray) and data.dtype.kind != "O"
    if is_array or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError(
            'data is a mapping of columns such as {"x": array}, a table, an iterable of examples '
            f"or a Dataset; not {type(data).__name__}"
        )
    if isinstance(data, list | tuple):
        return records_in(data)
    return len(data) if must and isinstance(data, Sized) else None


def _shard_sizes(shards: int | None, length: int | None, options: WriteOptions) -> list[int]:
    if shards is None:
        return []
    if options.has_limit:
        raise UsageError("give shards, or max_records and max_bytes, but not both")
    if length is None:
        raise UsageError(
            "shards needs the number of records: pass length=, or use max_records= or max_bytes="
        )
    return even_sizes(length, whole_number("shards", shards, 1))


def _counting(length: int | None, advance: Advance) -> Advance:
    """Wrap `advance` so that it refuses more than `length` records."""
    seen = 0

    def count(more: int) -> None:
        nonlocal seen
        seen += more
        if length is not None and seen > length:
            raise UsageError(f"expected {length} records, but the data has more")
        advance(more)

    return count


def _write_examples(job: Job, examples: Iterable[Any], advance: Advance) -> None:
    for example in examples:
        if is_arrow(example):
            for batch in arrow_batches(example):
                advance(batch.num_rows)
                add_table(job, batch)
        else:
            advance(1)
            add(job, example)


def _write_columns(job: Job, columns: Batch, sizes: list[int], advance: Advance) -> None:
    try:
        chunker = Chunker(job.encoder, columns, sum(sizes))
        if len(sizes) > 1 and job.sharder.file.compression:
            _write_side_by_side(job, chunker, sizes, advance)
            return
        for frames in chunker.frames(0, sum(sizes)):
            job.add_frames(frames)
            advance(len(frames))
    except Error as error:
        raise job.locate(error) from None


def _write_side_by_side(job: Job, chunker: Chunker, sizes: list[int], advance: Advance) -> None:
    """Feed several shards in turn. Each compresses on its own thread."""
    ranges = list(pairwise(accumulate(sizes, initial=0)))
    for first in range(0, len(ranges), at_once := default_threads()):
        group = ranges[first : first + at_once]
        files = [
            job.sharder.next_file(ends_last=False) if first + n else job.sharder.file
            for n in range(len(group))
        ]
        for blocks in zip_longest(*(chunker.frames(*rows) for rows in group)):
            for file, frames in zip(files, blocks, strict=True):
                if frames is not None:
                    with job.writing():
                        file.write(frames)
                    advance(len(frames))
        with job.writing():
            for file in files:
                job.output.end_file(file)


def _warn_of_copying(dataset: Dataset, float32: bool) -> None:
    own = dataset._settings.schema
    if isinstance(own, Error):
        warn(f"the source's manifests disagree on {own.feature!r}, so no schema is copied")
    elif float32 and (wide := [n for n, f in (own or {}).items() if with_float32(f) != f]):
        warn(
            f"a Dataset's records are copied untouched, so float32=True does not change "
            f"{wide[0]!r}: write its examples, or what read() returns"
        )


def _copy(job: Job, dataset: Dataset, given: Schema | None, advance: Advance) -> None:
    """Copy the payloads. Any `given` fields join the schema, and are checked on every record."""
    own = dataset._settings.schema
    schema = (own if isinstance(own, dict) else {}) | (given or {}) or None
    run = dataset._run()
    blocks = blocks_to_copy(dataset, run)
    if given:
        pieces = dataset._decoding(SchemaDecoder(given), run).pieces(blocks)
        blocks = (piece.block for piece in pieces)
    job.copied_schema = schema and resolve_encodings(schema, Block.of([]).payloads)
    is_first = True
    with closing(run.losses):
        for block in blocks:
            if schema and is_first:
                job.copied_schema, is_first = resolve_encodings(schema, block.payloads), False
            advance(len(block))
            job.add_payloads(block.payloads)
