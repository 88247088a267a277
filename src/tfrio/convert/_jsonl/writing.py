"""Writing JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from tfrio import Dataset
from tfrio._columns import dicts_of
from tfrio._example.feature_lists import Wanted
from tfrio._example.parse import parse
from tfrio._read.auto import with_stored_parts
from tfrio._read.message_json import map_messages
from tfrio._row_errors import BadRows
from tfrio._wire.block import Block
from tfrio.convert._json_values import PAYLOAD, dumps, has_values, json_column, tagged_bytes
from tfrio.convert._table import ROWS_AT_ONCE, ConvertOptions, warn_of_class_names
from tfrio.schema._fields import find_message, undecoded


def jsonl_lines(dataset: Dataset) -> Iterator[str]:
    """Yield each example of a dataset as one line of strict JSON, with no line ending.

    The values are those that iterating gives, but images stay encoded. Nothing is lost, and
    `convert` reads the lines back. Control characters are escaped, so they are safe to print.
    With a `Message` field, a record comes in protobuf's JSON mapping. Otherwise, records of some
    other message come as `{"$payload": {"$base64": ...}}`.
    """
    message = find_message(dataset.schema)
    if message is not None and message[1].cls is None:
        yield from (dumps({PAYLOAD: tagged_bytes(payload)}) for payload in dataset.records())
        return
    if message is not None:
        yield from map(dumps, map_messages(dataset._reader))
        return
    reader = with_stored_parts(dataset._reader)
    schema, columns = reader.decoding.schema, reader.decoding.columns
    shown: set[str] = set()
    if schema is not None:
        reader = reader.with_decoding(reader.decoding.with_schema(undecoded(schema)))
    run = reader.start()  # just one pass, so that a stream works too
    blocks = reader.blocks(run)
    first = list(islice(blocks, 1))
    if schema is None and columns is None and first and not _is_example(first[0]):
        payloads = (
            payload for block in chain(first, blocks) for payload in block.payloads.tolist()
        )
        yield from (dumps({PAYLOAD: tagged_bytes(payload)}) for payload in payloads)
        return
    for batch, count in reader.column_batches(run, chain(first, blocks)):
        shown.update(name for name, column in batch.items() if has_values(column))
        for start in range(0, count, ROWS_AT_ONCE):
            stop = min(start + ROWS_AT_ONCE, count)
            values: list[Any] = [
                json_column(column[start:stop], schema[name] if schema else None, name in shown)
                for name, column in batch.items()
            ]
            for row in dicts_of(list(batch), values, stop - start):
                yield dumps(row if schema else {n: v for n, v in row.items() if v is not None})


def _is_example(block: Block) -> bool:
    """Say whether the block's first record is an Example or a SequenceExample."""
    try:
        parse(block.payloads[:1], Wanted(set(), set()))
    except BadRows:
        return False
    return True


def write(dataset: Dataset, file: IO[bytes], options: ConvertOptions) -> None:
    warn_of_class_names(dataset, "JSON Lines")
    for line in jsonl_lines(dataset):
        file.write(f"{line}\n".encode())
