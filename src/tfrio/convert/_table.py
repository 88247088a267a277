"""What passes between the formats: a `Table` on the way in, and a `Dataset` on the way out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from tfrio import Dataset, SchemaError, Steps
from tfrio._columns import Batch
from tfrio._example.feature_lists import Wanted
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio.schema._fields import Field, Schema, leaf_of

CHUNK_BYTES = 1 << 23  # of arrays that are read at once
TEXT_CHUNK_BYTES = 1 << 20  # of text, which takes many times that as Python objects
ROWS_AT_ONCE = 512  # that are turned into Python objects, to be written as text


@dataclass(frozen=True)
class Options:
    """What a reader is told. `convert` describes each."""

    schema: Schema = field(default_factory=dict)
    columns: Sequence[str] | None = None
    resize: tuple[int, int] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    missing: Sequence[str] = ()

    def chosen(self, names: Collection[str], path: str) -> list[str]:
        """The columns to read, of those that a source has."""
        for name in self.columns or ():
            if name not in names:
                known = ", ".join(map(repr, list(names)[:20]))
                raise SchemaError(f"there is no such column, only {known}", path=path, feature=name)
        return list(names if self.columns is None else self.columns)


@dataclass
class Table:
    """A source that has been looked over, and whose rows are still to be read.

    Attributes:
        batches: Columns of a few megabytes, each with its number of rows.
        parts: The names and sizes of the source's own splits, in order, if it has any.
        payloads: Records that are not Examples, in place of batches.
        is_inferred: Whether the dtypes were chosen here, and not by the source.
    """

    schema: Schema
    count: int
    batches: Iterable[tuple[Batch, int]]
    parts: dict[str, int] = field(default_factory=dict)
    payloads: Iterable[bytes] = ()
    is_inferred: bool = False


def with_schema(dataset: Dataset, schema: Schema | None, columns: Any = None) -> Dataset:
    """The same records, decoded another way."""
    view = copy(dataset)
    view._settings = replace(dataset._settings, schema=schema, columns=columns)
    return view


def batches_of(dataset: Dataset) -> Iterator[tuple[Batch, int]]:
    """Batches that are bounded in bytes, however large the records are."""
    yield from batches_or_payloads(dataset)[1]


def batches_or_payloads(dataset: Dataset, may_be_other: bool = False) -> tuple[bool, Iterator[Any]]:
    """False and the batches; or, if the first record is some other message, True and the payloads.

    The records are read once, so a stream works too.
    """
    run, decoder = dataset._run(), dataset._decoder(by_example=True)
    blocks = filter(len, dataset._blocks(run))
    first = list(islice(blocks, 1))
    every = chain(first, blocks)
    try:
        if may_be_other and first:
            parse(first[0].payloads[:1], Wanted(set(), set()))
    except BadRows:
        return True, (payload for block in every for payload in block.payloads.tolist())

    def batches() -> Iterator[tuple[Batch, int]]:
        with closing(run.losses):
            for piece in dataset._decoding(decoder, run, may_divide=True).pieces(every):
                yield decoder.batch(piece.columns, len(piece.positions)), len(piece.positions)
        decoder.finish()

    return False, batches()


def with_leaf(field: Field, change: Callable[[Any], Field]) -> Field:
    """The field, or for `Steps` the field of one step, changed."""
    leaf = change(leaf_of(field))
    return field._replace(field=leaf) if isinstance(field, Steps) else leaf


def in_chunks(rows: Iterable[tuple[Any, int]], limit: int) -> Iterator[list[Any]]:
    """Lists of rows, from (row, size) pairs. Each list ends once its sizes reach `limit`."""
    chunk, total = [], 0
    for row, size in rows:
        chunk.append(row)
        total += size
        if total >= limit:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
