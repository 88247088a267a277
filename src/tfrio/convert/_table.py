"""What passes between `convert` and the formats.

A reader is given `ConvertOptions` and returns a `Table`. A writer is given a `Dataset` and the
same options.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfrio import Dataset, Ragged, SchemaError
from tfrio._columns import GivenBatch, GivenColumn, ragged_of_width, with_values
from tfrio._read.plan import OnError
from tfrio._row_errors import with_nearest_keys
from tfrio._storage import PathLike, StorageOptions
from tfrio._warnings import warn
from tfrio._wire.ranges import Spans, object_array
from tfrio.errors import UsageError
from tfrio.schema._description import Description, check_class_names, merge_all
from tfrio.schema._fields import Field, Schema, leaf_of

CHUNK_BYTES = 1 << 23  # how much array data is read at once
TEXT_CHUNK_BYTES = 1 << 20  # less for text, which takes many times its size once it is parsed
ROWS_AT_ONCE = 512  # how many rows become Python objects at once, to be written as text


class Misuse(UsageError):
    """Arguments that do not go together, whatever the data. The command exits with 2."""


@dataclass(frozen=True)
class ConvertOptions:
    """The arguments of `convert` that formats need. Its docstring describes them.

    Attributes:
        schema: The fields that the user declared for a source that is not TFRecord.
        spare_columns: Columns to read as well as `columns`, if the source has them.
        partition_keys: The columns that folder names give. `convert` adds them after the reader.
        named_paths: The local files and folders that the user named, for `check_links`.
        scratch: A folder for temporary files, which is removed when the conversion ends.
        split_folders: For `Writes.FOLDERS`, each split's folder as a path from the writer's, such
            as "train". It exists and is empty. It is "" for data that is not split.
        split_files: For `Writes.FILES_AMONG_IMAGES`, the hidden path of each split's file.
        has_shared_folder: For `Writes.FOLDERS`, whether to write the format's `shared_files`.
        dest: For `Writes.FOLDER_OF_SPLITS`, the path that the folder will have.
    """

    schema: Schema = field(default_factory=dict)
    from_format: str | None = None
    columns: Sequence[str] | None = None
    float32: bool = False
    resize: tuple[int, int] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    missing: Sequence[str] = ()
    quoting: str | None = None
    follow_links: bool = False
    images: PathLike | None = None
    label_map: PathLike | None = None
    exif: str | None = None
    masks: bool = False
    on_error: OnError = "raise"
    embed: Sequence[str] = ()
    image: str | None = None
    label: str | None = None
    tfds_split: str | None = None
    shards: int | None = None
    max_records: int | None = None
    max_bytes: int | None = None
    compression: str | None = "auto"
    overwrite: bool = False
    progress: bool = False
    storage_options: StorageOptions = None
    spare_columns: Sequence[str] = ()
    partition_keys: Sequence[str] = ()
    named_paths: Sequence[str] = ()
    scratch: str | None = None
    split_folders: Mapping[str | None, str] = field(default_factory=dict)
    split_files: Mapping[str | None, str] = field(default_factory=dict)
    has_shared_folder: bool = False
    dest: str = ""

    def chosen(self, names: Collection[str], path: str) -> list[str]:
        """The columns to read, of the `names` that the source at `path` has.

        Where there is no column `a`, asking for it chooses `a/b` and all others under that name.
        """
        if self.columns is None:
            return list(names)
        chosen: list[str] = []
        for wanted in self.columns:
            found = [wanted] if wanted in names else [n for n in names if is_under(n, wanted)]
            if not found and wanted not in self.partition_keys:
                known = ", ".join(map(repr, list(names)[:20]))
                cause = f"there is no such column, only {known}"
                if len(names) > 20:
                    cause = with_nearest_keys("there is no such column", wanted, names)
                raise SchemaError(cause, path=path, feature=wanted)
            chosen += found
        chosen += [name for name in self.spare_columns if name in names]
        if self.partition_keys and not chosen:
            return list(names)[:1]  # to count the rows by
        return list(dict.fromkeys(chosen))


def is_under(name: str, parent: str) -> bool:
    """Whether a feature is `parent` itself, or a part of it such as `parent/x`."""
    return f"{name}/".startswith(f"{parent}/")


@dataclass
class Table:
    """A source whose fields and length are known, and whose rows are still to be read.

    Attributes:
        batches: Dicts of columns of a few megabytes, each with its number of rows. Text may
            come as `encoded_text` gives it.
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
    batches: Iterable[tuple[GivenBatch, int]]
    parts: dict[str, int] = field(default_factory=dict)
    payloads: Iterable[bytes] = ()
    is_inferred: bool = False
    class_names: dict[str, list[str]] = field(default_factory=dict)
    beside: dict[str, bytes] = field(default_factory=dict)
    counts: Sequence[int] = ()


class Tally:
    """Counts repeated events, so that each kind gets one warning, which says where it first was."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def add(self, message: str, place: str) -> None:
        """`message` has "{}" where the count goes."""
        self._counts[message] += 1
        self._firsts.setdefault(message, place)

    def warn(self) -> None:
        for message, count in self._counts.items():
            warn(f"{message.format(count)}, first in {self._firsts[message]}")


def encoded_text(strings: Spans) -> Ragged:
    """A column of one UTF-8 string to a row, in the form that the encoder takes most quickly."""
    return ragged_of_width(strings, len(strings), 1)


def decoded_text(column: GivenColumn, field: Field) -> GivenColumn:
    """A column from `encoded_text`, or a `Ragged` of `Spans`, as `str`. Others are unchanged."""
    if not (isinstance(column, Ragged) and isinstance(column.values, Spans)):
        return column
    lists = with_values(column, object_array(list(map(bytes.decode, column.values.tolist()))))
    if leaf_of(field).shape:
        return lists
    return [None if row is None else row[0] for row in lists]


def agreed_class_names(by_file: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, list[str]]:
    """Return the class names that several files give. A number has to mean one class in all."""
    merged = merge_all([Description(class_names=check_class_names(names)) for names in by_file])
    merged.check("the files", "convert them one by one, or leave it out with {}", "columns=")
    return merged.class_names


def warn_of_class_names(dataset: Dataset, format: str) -> None:
    """For a format that cannot store class names. A feature `x/text` beside `x/label` has them."""
    features = dataset.schema or {}
    with_text = {n.removesuffix("text") + "label" for n in features if n.endswith("/text")}
    names = [n for n in dataset.class_names if n in features and n not in with_text]
    if names:
        listed = ", ".join(map(repr, names))
        warn(f"{format} has no place for the class names of {listed}, only for their numbers")


def text_chunk_size(columns: int) -> int:
    """Characters to read at once: more for wide tables, as each column has a fixed cost."""
    return TEXT_CHUNK_BYTES * min(1 + columns // 16, 4)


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


def batches_of(
    examples: Iterable[tuple[Mapping[str, Any], int]], schema: Schema
) -> Iterator[tuple[GivenBatch, int]]:
    """The batches of a `Table`, from pairs of an example and its size in bytes."""
    for chunk in in_chunks(examples, CHUNK_BYTES):
        yield {name: [example.get(name) for example in chunk] for name in schema}, len(chunk)
