"""CSV and its relatives. A cell that holds a list or binary bytes is spelt as in JSON Lines."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from tfrio import Dataset, FormatError, Ragged, SchemaError, Steps
from tfrio._columns import Batch, rows_of
from tfrio._warnings import printable, warn
from tfrio.convert._csv.cells import Cells, reader_for
from tfrio.convert._csv.layout import CsvLayout
from tfrio.convert._files import Input
from tfrio.convert._inference import as_column
from tfrio.convert._json_values import dumps, has_values, json_column
from tfrio.convert._table import (
    ROWS_AT_ONCE,
    TEXT_CHUNK_BYTES,
    Options,
    Table,
    batches_of,
    in_chunks,
    with_schema,
)
from tfrio.schema._fields import Field, Schema, leaf_of
from tfrio.schema._undecoded import undecoded

_FORMULA_STARTS = ("=", "+", "-", "@")

Chunk = tuple[Sequence[int], dict[str, list[str | None]]]  # each row's line, and the columns


def read(inputs: list[Input], options: Options) -> Table:
    """The first pass finds each column's field, so that a late row can still widen it."""
    layouts = [CsvLayout.of(source, options) for source in inputs]
    path = inputs[0].name
    columns: dict[str, Cells] = defaultdict(Cells)
    count = 0
    for layout in layouts:
        for name in _names(layout):
            columns[name]  # a column comes back even if there are no rows
        for lines, chunk in _chunks(layout, options):
            count += len(lines)
            for name, texts in chunk.items():
                columns[name].add(texts, lines)
    named = {name for layout in layouts for name in layout.names}
    names = options.chosen([n for n, c in columns.items() if c.present or n in named], path)

    proven = {cells.proven_mark for cells in columns.values() if cells.proven_mark}
    schema: Schema = {}
    readers = {}
    for name in names:
        cells, declared = columns[name], options.schema.get(name)
        is_number = declared is None or hasattr(declared, "dtype")
        mark = options.decimal or (_decimal_mark(cells, proven, layouts[0]) if is_number else ".")
        if declared:
            schema[name], readers[name] = declared, reader_for(declared, mark)
            continue
        schema[name], readers[name] = cells.reading(mark, count)
        if cells.odd and 2 * cells.odd_count <= cells.present:
            warn(
                f"{path}: {name!r} is stored as text, because line {cells.odd[0]} holds "
                f"{cells.odd[1]!r:.40}; if that stands for no value, name it with missing="
            )

    def batches() -> Iterator[tuple[Batch, int]]:
        for layout in layouts:
            for lines, chunk in _chunks(layout, options):
                batch = {
                    name: _values(chunk[name], lines, readers[name], name, layout.source.name)
                    for name in schema
                    if name in chunk
                }
                inferred = batch.keys() - options.schema.keys()
                yield batch | {n: as_column(batch[n], schema[n]) for n in inferred}, len(lines)

    return Table(schema, count, batches(), is_inferred=True)


def _names(layout: CsvLayout) -> list[str]:
    names = [name or f"column_{place + 1}" for place, name in enumerate(layout.names)]
    if len(set(names)) < len(names):
        raise FormatError("give every column a name in the header", path=layout.source.name)
    return names


def _chunks(layout: CsvLayout, options: Options) -> Iterator[Chunk]:
    missing = {"", *options.missing}
    for rows in in_chunks(layout.rows(), TEXT_CHUNK_BYTES):
        lines, cells = zip(*rows, strict=True)
        columns = zip(_names(layout), zip(*cells, strict=True), strict=True)
        yield lines, {n: [None if c.strip() in missing else c for c in col] for n, col in columns}


def _decimal_mark(cells: Cells, proven: set[str], layout: CsvLayout) -> str:
    """From the column's own cells, or else from the other columns, or else from the delimiter."""
    if not cells.marked or not cells.needs_mark:
        return "," if proven == {","} and layout.delimiter != "," else "."
    line, cell = cells.marked
    marks = {cells.proven_mark} if cells.proven_mark else proven
    if not marks and layout.delimiter != ";" and "," not in cell:
        return "."
    if marks == {","} and layout.delimiter != ";" and "." in proven:
        return "."  # beside decimal points, "1,2" is text
    if len(marks) == 1 and (marks != {","} or layout.delimiter != ","):
        return min(marks)
    raise FormatError(
        f"line {line}: {cell!r:.40} can be read with a decimal point or a decimal comma: say which "
        "the file uses with decimal=",
        path=layout.source.name,
    )


def _values(
    cells: list[str | None], lines: Sequence[int], read: Callable[[str], Any], name: str, path: str
) -> list[Any]:
    values = []
    try:
        for cell in cells:
            values.append(None if cell is None else read(cell))
    except ValueError as error:
        raise SchemaError(
            f"line {lines[len(values)]}: {cells[len(values)]!r:.40} does not fit ({error})",
            path=path,
            feature=name,
        ) from None
    return values


def write(dataset: Dataset, file: IO[bytes], options: Options) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    is_tabbed = file.name.lower().removesuffix(".gz").endswith(".tsv")
    delimiter = options.delimiter or ("\t" if is_tabbed else ",")
    schema = dataset.schema or {}
    dataset = with_schema(dataset, undecoded(schema))
    single = _single_valued(dataset)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    quoting_writer = csv.writer(
        text, delimiter=delimiter, quoting=csv.QUOTE_ALL
    )  # not an empty row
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
    for batch, count in batches_of(dataset):
        for start in range(0, count, ROWS_AT_ONCE):
            columns = (
                _cells(batch[name][start : start + ROWS_AT_ONCE], field, name in single, spelt)
                for name, field in schema.items()
            )
            put(zip(*columns, strict=True))
    if guarded:
        warn(f"an apostrophe was put before {guarded} cells, which a spreadsheet would run")


def _single_valued(dataset: Dataset) -> set[str]:
    """The optional lists that hold just one value wherever they are present."""
    lists = {
        name: field
        for name, field in (dataset.schema or {}).items()
        if field.optional and not isinstance(field, Steps) and leaf_of(field).shape == (None,)
    }
    single = set(lists)
    for batch, _ in batches_of(with_schema(dataset, lists)) if lists else ():
        single -= {name for name, rows in batch.items() if (rows.lengths != rows.valid).any()}
    return single


def _cells(column: Any, field: Field, is_single: bool, spelt: Callable[[Any], Any]) -> list[Any]:
    if is_single:
        values = iter(_cells(column.values, field, False, spelt))
        return [next(values) if valid else None for valid in column.valid]
    if isinstance(column, Ragged) or column.ndim > 1 or column.dtype.kind not in "fM":
        return list(map(spelt, json_column(column, field, has_values(column))))
    # As short as tells the value from every other of its dtype: 5.1 for a float32.
    return [None if value is None else np.str_(value) for value in rows_of(column)]
