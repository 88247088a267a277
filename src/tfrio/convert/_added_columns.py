"""Columns whose values lie outside the table: in the files that it names, or in folder names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfrio import Array, Bytes, FormatError, LimitError, SchemaError, Text
from tfrio._columns import GivenBatch, rows_of
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._row_errors import with_nearest_keys
from tfrio._storage.names import is_hidden
from tfrio.convert._files import Input
from tfrio.convert._links import check_links, is_inside
from tfrio.convert._table import CHUNK_BYTES, ConvertOptions, Table, decoded_text, in_chunks
from tfrio.errors import UsageError
from tfrio.schema._fields import Field, leaf_of

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def with_partitions(table: Table, inputs: list[Input], options: ConvertOptions) -> Table:
    """The table with a column for each key of folders such as `day=1/`, unless it has one.

    The column is int64 if every value is an integer, and otherwise text.
    """
    keys = [key for key in options.partition_keys if key not in table.schema]
    values: dict[str, list[Any]] = {}
    schema = dict(table.schema)
    for key in keys:
        texts = [source.partitions.get(key) for source in inputs]
        field: Field = Text(optional=None in texts)
        values[key] = texts
        are_integers = all(text is None or _INTEGER.fullmatch(text) for text in texts)
        if are_integers and isinstance(options.schema.get(key), Array | None):
            field = Array("int64", optional=field.optional)
            values[key] = [text and int(text) for text in texts]
        schema[key] = field
    chosen = replace(options, partition_keys=()).chosen(schema, inputs[0].name)

    def batches() -> Iterator[tuple[GivenBatch, int]]:
        for number, batch, count in _numbered_batches(table):
            batch = {**batch} | {key: [values[key][number]] * count for key in keys}
            yield {name: batch[name] for name in chosen if name in batch}, count

    return replace(table, schema={name: schema[name] for name in chosen}, batches=batches())


def with_embedded_files(table: Table, inputs: list[Input], options: ConvertOptions) -> Table:
    """The table with each path in the `embed` columns replaced by the bytes of its file."""
    schema = dict(table.schema)
    for name in options.embed:
        if name not in schema:
            cause = with_nearest_keys("the table has no such column", name, schema)
            raise SchemaError(hinted(cause, "check {}", "embed="), feature=name)
        leaf = leaf_of(schema[name])
        if not isinstance(leaf, Text | Bytes):
            message = hinted("it does not hold text", "{} takes a column of paths", "embed=")
            raise SchemaError(message, feature=name)
        files = Bytes(leaf.shape, optional=leaf.optional)
        schema[name] = files if leaf is schema[name] else schema[name]._replace(field=files)
    readers = [_FileReader(source, options) for source in inputs]

    def batches() -> Iterator[tuple[GivenBatch, int]]:
        first = 0
        for number, batch, count in _numbered_batches(table):
            names = [name for name in options.embed if name in batch]
            paths = {n: list(rows_of(decoded_text(batch[n], table.schema[n]))) for n in names}
            reader = readers[number]
            rows = (reader.row(paths, row, first + row) for row in range(count))
            start = 0
            for chunk in in_chunks(rows, CHUNK_BYTES):
                others = {
                    name: column[start : start + len(chunk)] for name, column in batch.items()
                }
                yield others | {name: [row[name] for row in chunk] for name in names}, len(chunk)
                start += len(chunk)
            first += count

    return replace(table, schema=schema, batches=batches())


def _numbered_batches(table: Table) -> Iterator[tuple[int, GivenBatch, int]]:
    """Each batch, after the number of the input that it came from."""
    ends = np.cumsum(table.counts or [table.count], dtype=np.int64)
    start = 0
    for batch, count in table.batches:
        yield min(int(np.searchsorted(ends, start, side="right")), len(ends) - 1), batch, count
        start += count


def _folder_of_files(source: Input, options: ConvertOptions) -> str:
    if options.images is not None:
        folder = os.path.expanduser(options.images)
        if not os.path.isdir(folder):
            raise UsageError(hinted("not a local folder", "check {}", "images="), path=folder)
    elif source.is_copy:
        cause = "the table is not a local file, so its paths have no folder to start from"
        raise UsageError(hinted(cause, "name one with {}", "images="), path=source.name)
    else:
        folder = os.path.dirname(source.path)
    return os.path.realpath(folder)


class _FileReader:
    """Reads the files that a table names. They must be inside its folder, or that of `images`."""

    def __init__(self, source: Input, options: ConvertOptions) -> None:
        self._folder = _folder_of_files(source, options)
        self._origin = source.name
        self._options = options
        self._names_by_stem: dict[str, dict[str, list[str]]] = {}  # for each folder
        self._size = 0

    def row(self, paths: dict[str, list[Any]], row: int, record: int) -> tuple[dict[str, Any], int]:
        """The files that one row names in each column, and their total size."""
        files, self._size = {}, 0
        for name, column in paths.items():
            try:
                files[name] = self._read(column[row])
            except (FormatError, LimitError) as error:
                error.path, error.record, error.feature = self._origin, record, name
                raise
        return files, self._size

    def _read(self, value: Any) -> Any:
        """The bytes for one path, or lists of them for lists of paths."""
        if value is None:
            return None
        if not isinstance(value, str | bytes):
            return [self._read(item) for item in value]
        path = self._path_of(os.fsdecode(value))
        self._size += os.path.getsize(path)
        if self._size >= MAX_RECORD_BYTES:
            raise LimitError(f"with {path}, the record is past {MAX_RECORD_BYTES} bytes")
        with open(path, "rb") as file:
            return file.read()

    def _path_of(self, name: str) -> str:
        path = os.path.join(self._folder, name.replace("\\", "/").replace("\0", "\\0"))
        is_own = is_inside(os.path.realpath(path), self._folder)
        if not is_own and not is_inside(os.path.normpath(path), self._folder):
            cause = f"{name!r:.200} is outside the folder {self._folder}"
            raise FormatError(hinted(cause, "{} names a folder that holds every file", "images="))
        if not is_own:
            check_links(path, self._options)
        if os.path.isfile(path):
            return path
        found = self._add_extensions(path)
        if len(found) == 1:
            check_links(found[0], self._options)
            return found[0]
        if found:
            listed = " or ".join(map(os.path.basename, found[:5]))
            raise FormatError(f"{name!r:.200} could be {listed}; add the extension in the table")
        cause = f"there is no file {name!r:.200} in {self._folder}, with any extension or none"
        if self._options.images is not None:
            raise FormatError(cause)
        raise FormatError(hinted(cause, "{} names the folder that holds the files", "images="))

    def _add_extensions(self, path: str) -> list[str]:
        """Return the files whose path is this one and an extension."""
        folder, stem = os.path.split(path)
        if folder not in self._names_by_stem:
            by_stem = self._names_by_stem[folder] = {}
            for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
                if not is_hidden(name):
                    by_stem.setdefault(os.path.splitext(name)[0], []).append(name)
        paths = [os.path.join(folder, name) for name in self._names_by_stem[folder].get(stem, ())]
        return list(filter(os.path.isfile, paths))
