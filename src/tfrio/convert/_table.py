"""What passes between `convert` and the formats.

A reader is given `Options` and returns a `Table`. A writer is given a `Dataset` and `Options`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfrio import Dataset, SchemaError, Steps
from tfrio._columns import Batch
from tfrio._reading import column_batches as batches_of  # noqa: F401
from tfrio._reading import with_schema as with_schema
from tfrio._storage import PathLike, StorageOptions
from tfrio.schema._fields import Field, Schema, leaf_of

CHUNK_BYTES = 1 << 23  # how much array data is read at once
TEXT_CHUNK_BYTES = 1 << 20  # less for text, which takes many times its size as Python objects
ROWS_AT_ONCE = 512  # how many rows become Python objects at once, to be written as text


@dataclass(frozen=True)
class Options:
    """The arguments of `convert` that formats need. Its docstring describes them.

    Attributes:
        schema: The fields that the user declared for a source that is not TFRecord.
        source: A TFRecord source as it was opened. A writer may be given a temporary copy of it.
    """

    schema: Schema = field(default_factory=dict)
    columns: Sequence[str] | None = None
    float32: bool = False
    resize: tuple[int, int] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    missing: Sequence[str] = ()
    images: PathLike | None = None
    label_map: PathLike | None = None
    embed: Sequence[str] = ()
    image: str | None = None
    label: str | None = None
    tfds_split: str | None = None
    shards: int | None = None
    max_bytes: int | None = None
    compression: str | None = "auto"
    overwrite: bool = False
    progress: bool = False
    storage_options: StorageOptions = None
    source: Dataset | None = None

    def chosen(self, names: Collection[str], path: str) -> list[str]:
        """The columns to read, of the `names` that the source at `path` has."""
        for name in self.columns or ():
            if name not in names:
                known = ", ".join(map(repr, list(names)[:20]))
                raise SchemaError(f"there is no such column, only {known}", path=path, feature=name)
        return list(names if self.columns is None else self.columns)


@dataclass
class Table:
    """A source whose fields and length are known, and whose rows are still to be read.

    Attributes:
        batches: Dicts of columns of a few megabytes, each with its number of rows.
        parts: The names and sizes of the source's own splits, in order, if it has any.
        payloads: Records that are not Examples, in place of batches.
        is_inferred: Whether the reader chose the dtypes, because the source does not state them.
        class_names: The names of each label feature's classes, for the manifest.
        beside: Small files, by name, to write in the folder of a TFRecord destination.
        counts: The number of rows from each input, where the inputs' rows follow one another.
            No batch then holds rows of two inputs.
    """

    schema: Schema
    count: int
    batches: Iterable[tuple[Batch, int]]
    parts: dict[str, int] = field(default_factory=dict)
    payloads: Iterable[bytes] = ()
    is_inferred: bool = False
    class_names: dict[str, list[str]] = field(default_factory=dict)
    beside: dict[str, bytes] = field(default_factory=dict)
    counts: Sequence[int] = ()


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
