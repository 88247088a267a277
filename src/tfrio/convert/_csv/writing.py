"""Writing CSV.

Lists and binary bytes are spelt as in JSON Lines, floats have the fewest digits that identify them,
and a record with no values is a row of `""`.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from tfrio import Dataset, Ragged, Steps
from tfrio._columns import rows_of
from tfrio._read.reader import Reader
from tfrio._warnings import printable, warn
from tfrio.convert._json_values import dumps, has_values, json_column
from tfrio.convert._table import ROWS_AT_ONCE, ConvertOptions, warn_of_class_names
from tfrio.schema._fields import Field, Schema, leaf_of, undecoded

_FORMULA_STARTS = ("=", "+", "-", "@")


def write(dataset: Dataset, file: IO[bytes], options: ConvertOptions) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    is_tabbed = file.name.lower().removesuffix(".gz").endswith(".tsv")
    delimiter = options.delimiter or ("\t" if is_tabbed else ",")
    warn_of_class_names(dataset, "CSV")
    schema = dataset.schema or {}
    reader = _with_fields(dataset._reader, undecoded(schema))
    single = _find_single_valued(reader)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    # A record with no values is quoted, so that a reader does not take it for an empty row.
    quoting_writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    guarded = 0

    def put(rows: Any) -> None:
        for row in rows:
            (quoting_writer if {None, ""}.issuperset(row) else writer).writerow(row)
        file.write(text.getvalue().encode())
        text.seek(0)
        text.truncate()

    def spelt(value: Any) -> Any:
        nonlocal guarded
        if isinstance(value, list | dict):
            return dumps(value)
        if not isinstance(value, str):
            return value
        if value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")):
            guarded, value = guarded + 1, f"'{value}"
        return printable(value) if is_terminal else value

    is_terminal = file.isatty()
    put([list(map(spelt, schema))] if schema else [])
    for batch, count in reader.column_batches():
        for start in range(0, count, ROWS_AT_ONCE):
            columns = (
                _cells(batch[name][start : start + ROWS_AT_ONCE], field, name in single, spelt)
                for name, field in schema.items()
            )
            put(zip(*columns, strict=True))
    if guarded:
        warn(f"an apostrophe was put before {guarded} cells, which a spreadsheet would run")


def _with_fields(reader: Reader, fields: Schema) -> Reader:
    return reader.with_decoding(reader.decoding.with_schema(fields))


def _find_single_valued(reader: Reader) -> set[str]:
    """Return the optional lists that hold just one value wherever they are present."""
    lists = {
        name: field
        for name, field in (reader.decoding.schema or {}).items()
        if field.optional and not isinstance(field, Steps) and leaf_of(field).shape == (None,)
    }
    single = set(lists)
    if not lists:
        return single
    for batch, _ in _with_fields(reader, lists).column_batches():
        for name, rows in batch.items():
            if isinstance(rows, Ragged) and (rows.lengths != rows.valid).any():
                single.discard(name)
    return single


def _cells(column: Any, field: Field, is_single: bool, spelt: Callable[[Any], Any]) -> list[Any]:
    if is_single:
        values = iter(_cells(column.values, field, False, spelt))
        return [next(values) if valid else None for valid in column.valid]
    if isinstance(column, Ragged) or column.ndim > 1 or column.dtype.kind not in "fM":
        return list(map(spelt, json_column(column, field, has_values(column))))
    # numpy gives the fewest digits that identify a value in its own dtype: 5.1 for a float32.
    return [None if value is None else np.str_(value) for value in rows_of(column)]
