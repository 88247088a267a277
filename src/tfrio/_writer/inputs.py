"""Sorting what `write` is given into kinds. Each kind becomes one `Input`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import accumulate, groupby, pairwise, zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfrio._columns import GivenBatch, rows_of
from tfrio._dataset import Dataset
from tfrio._example.encode.encoder import Chunker
from tfrio._example.encode.from_values import BYTES_TYPES
from tfrio._example.encode.infer import with_float32
from tfrio._example.splice import frames_of
from tfrio._read.decoding import Decoding
from tfrio._read.reader import Reader
from tfrio._read.resume import Batches, take_rest
from tfrio._threads import default_threads
from tfrio._wire.block import BLOCK_BYTES, Block, regrouped
from tfrio._wire.framing import FRAME_BYTES
from tfrio._writer import huggingface
from tfrio._writer.copying import Copy
from tfrio._writer.job import Job
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.tables import (
    add_table,
    arrow_batches,
    as_columns,
    as_payload,
    count_listed,
    is_arrow,
    is_huggingface,
    is_table,
)
from tfrio.errors import Error, SchemaError
from tfrio.schema._description import Description
from tfrio.schema._fields import Schema, find_message

Advance: TypeAlias = Callable[[int], object]


class Input(NamedTuple):
    """Records that are ready to be written.

    Attributes:
        fields: Those that the job is to encode by. It infers the rest.
        length: The number of records, if that is known.
        feed: Gives the records to a job, and reports each amount to the function.
        describe: Returns the description of what has been fed so far.
        count_records: Works out the number of records, if it can, which may take a pass over them.
    """

    fields: Schema
    length: int | None
    feed: Callable[[Job, Advance], None]
    describe: Callable[[], Description] = Description
    count_records: Callable[[], int | None] = lambda: None


def classify(data: Any, fields: Schema, options: WriteOptions, float32: bool) -> Input:
    """Return the input for anything that `write` takes. `fields` are those that the user gave."""
    if isinstance(data, Dataset):
        return _from_reader(data._reader, 0, 1, fields, options, float32)
    if isinstance(data, Batches):
        return _from_reader(*take_rest(data), fields, options, float32)
    if is_huggingface(data):
        description = Description(class_names=huggingface.find_class_names(data))
        length = len(data) if isinstance(data, Sized) else None
        return Input(fields, length, partial(_feed_huggingface, data, fields), lambda: description)
    if is_arrow(data):
        feed = partial(_feed_examples, arrow_batches(data))
        return Input(fields, getattr(data, "num_rows", None), feed)
    if is_table(data):
        columns, count = as_columns(data, fields)
        return Input(fields, count, partial(_feed_columns, columns, count))
    is_array = isinstance(data, np.ndarray) and data.dtype.kind != "O"
    if is_array or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError(
            'data is a mapping of columns such as {"x": array}, a table, an iterable of examples '
            f"or a Dataset; not {type(data).__name__}"
        )
    length = count_listed(data) if isinstance(data, list | tuple) else None
    examples = Input(fields, length, partial(_feed_examples, data))
    if isinstance(data, Sized):
        return examples._replace(count_records=partial(len, data))
    return examples


def add_record(job: Job, example: Any) -> None:
    """Add one mapping, protobuf message or payload."""
    try:
        if type(example) is dict or isinstance(example, Mapping):
            job.add_example(example)
        elif job.message:
            job.add_message(example)
        else:
            job.add_payload(as_payload(example))
    except Error as error:
        raise job.locate(error) from None


def _from_reader(
    reader: Reader, start: int, multiple: int, fields: Schema, options: WriteOptions, float32: bool
) -> Input:
    """Return the input of a reader's records from `start`, cut down to a `multiple` of them."""
    reader.check_ends("write()")
    if find_message(fields):
        if reader.decoding.columns is not None:
            raise SchemaError("a Message is the whole record, but the dataset has columns=")
        reader, fields = reader.with_decoding(Decoding(fields)), {}
    if float32 and not reader.decoding.is_message:
        known = (reader.description.schema or {}) if reader.decoding.columns is None else {}
        known = known | (reader.decoding.schema or {})
        fields = {n: with_float32(f) for n, f in known.items() if with_float32(f) != f} | fields
    copy = Copy(reader, fields, options.manifest)

    def feed(job: Job, advance: Advance) -> None:
        blocks: Iterator[Block] = copy.blocks(start=start)
        for block in regrouped(blocks, multiple, Block.join):
            if len(block) >= multiple:
                advance(len(block))
                job.add_copies(frames_of(block), copy.describe)

    def count_rest(total: int | None) -> int | None:
        return None if total is None else max(total - start, 0) // multiple * multiple

    def count() -> int | None:
        if not reader.can_reread or (start and reader.skips):
            return None
        return count_rest(copy.count())

    length = None if reader.skips else count_rest(reader.known_length)
    return Input({}, length, feed, copy.describe, count)


def _feed_huggingface(dataset: Any, fields: Schema, job: Job, advance: Advance) -> None:
    if not job.message:
        job.encoder.imply(huggingface.imply_fields(dataset, fields))
    _feed_examples(huggingface.read_examples(dataset, fields), job, advance)


def _feed_examples(examples: Iterable[Any], job: Job, advance: Advance) -> None:
    for is_payload, group in groupby(examples, _is_payload):
        if is_payload and not job.message:
            _feed_payloads(group, job, advance)
            continue
        for example in group:
            if is_arrow(example):
                for batch in arrow_batches(example):
                    advance(batch.num_rows)
                    add_table(job, batch)
            else:
                advance(1)
                add_record(job, example)


def _is_payload(example: Any) -> bool:
    if type(example) is dict:
        return False
    return isinstance(example, BYTES_TYPES) or hasattr(example, "SerializeToString")


def _feed_payloads(records: Iterable[Any], job: Job, advance: Advance) -> None:
    """Check the payloads a block at a time, which is far quicker than one by one."""
    waiting: list[bytes] = []
    size = 0
    try:
        for record in records:
            advance(1)
            waiting.append(as_payload(record))
            size += len(waiting[-1]) + FRAME_BYTES
            if size >= BLOCK_BYTES:
                full, waiting, size = waiting, [], 0
                job.add_payloads(Block.of(full).payloads)
    finally:  # an in-place write keeps the records that came before an exception
        if waiting:
            job.add_payloads(Block.of(waiting).payloads)


def _feed_columns(columns: GivenBatch, count: int, job: Job, advance: Advance) -> None:
    try:
        if job.message:
            for value in rows_of(job.message.take_value(columns)):
                job.add_message(value)
                advance(1)
            return
        chunker = Chunker(job.encoder, columns, count)
        if len(job.sharder.sizes) > 1 and job.sharder.file.compression:
            _feed_side_by_side(chunker, job, advance)
            return
        for frames in chunker.frames(0, count):
            job.add_frames(frames)
            advance(len(frames))
    except Error as error:
        raise job.locate(error) from None


def _feed_side_by_side(chunker: Chunker, job: Job, advance: Advance) -> None:
    """Feed several shards in turn. Each compresses on its own thread."""
    ranges = list(pairwise(accumulate(job.sharder.sizes, initial=0)))
    at_once = default_threads()
    for first in range(0, len(ranges), at_once):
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
