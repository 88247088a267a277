"""Writing JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from tfrio import Dataset
from tfrio._columns import dicts_of
from tfrio._example.feature_lists import Wanted
from tfrio._example.parse import parse
from tfrio._reading import Pass, columns_of, with_schema, with_stored_parts
from tfrio._row_errors import BadRows
from tfrio._wire.block import Block
from tfrio.convert._json_values import PAYLOAD, dumps, has_values, json_column, tagged_bytes
from tfrio.convert._table import ROWS_AT_ONCE, Options, warn_of_class_names
from tfrio.schema._fields import undecoded


def jsonl_lines(dataset: Dataset) -> Iterator[str]:
    """Each example of a dataset as one line of strict JSON, with no line ending.

    The values are those that iterating gives, but images stay encoded. Nothing is lost, and
    `convert` reads the lines back. Control characters are escaped, so they are safe to print.
    Records of some other message come as `{"$payload": {"$base64": ...}}`.
    """
    dataset = with_stored_parts(dataset)
    schema = dataset.schema
    shown: set[str] = set()
    stored = dataset if schema is None else with_schema(dataset, undecoded(schema))
    reading = Pass(stored)  # just one, so that a stream works too
    blocks = filter(len, reading.blocks())
    first = list(islice(blocks, 1))
    if schema is None and columns_of(dataset) is None and first and not _is_example(first[0]):
        payloads = (
            payload for block in chain(first, blocks) for payload in block.payloads.tolist()
        )
        yield from (dumps({PAYLOAD: tagged_bytes(payload)}) for payload in payloads)
        return
    for batch, count in reading.column_batches(chain(first, blocks)):
        shown.update(name for name, column in batch.items() if has_values(column))
        for start in range(0, count, ROWS_AT_ONCE):
            stop = min(start + ROWS_AT_ONCE, count)
            columns: list[Any] = [
                json_column(column[start:stop], schema[name] if schema else None, name in shown)
                for name, column in batch.items()
            ]
            for row in dicts_of(list(batch), columns, stop - start):
                yield dumps(row if schema else {n: v for n, v in row.items() if v is not None})


def _is_example(block: Block) -> bool:
    """Whether the block's first record is an Example or a SequenceExample."""
    try:
        parse(block.payloads[:1], Wanted(set(), set()))
    except BadRows:
        return False
    return True


def write(dataset: Dataset, file: IO[bytes], options: Options) -> None:
    warn_of_class_names(dataset, "JSON Lines")
    for line in jsonl_lines(dataset):
        file.write(f"{line}\n".encode())
