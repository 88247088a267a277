"""Reading CSV, in two passes: one to infer each column's type from all rows, and one for values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfrio import Array, FormatError, SchemaError
from tfrio._columns import Batch, Column, Flags, Ints, Spans, insert_missing, object_array
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._csv.cells import Cells, Reader, plain_numbers, reader_for
from tfrio.convert._csv.rows import CsvFile, Rows, first_bytes, missing_cells
from tfrio.convert._files import Input
from tfrio.convert._table import Options, Table, encoded_text
from tfrio.schema._fields import Field


class _Present(NamedTuple):
    """Part of a column: the cells that are not missing, their lines, and a flag for every row."""

    cells: Spans
    lines: Ints
    is_missing: Flags


def read(inputs: list[Input], options: Options) -> Table:
    files = [CsvFile.of(source, options) for source in inputs]
    columns, counts = _surveyed(files, options)
    path, count = inputs[0].name, sum(counts)
    names = options.chosen(columns, path)
    fields = {name: options.schema.get(name) for name in names}
    marks = _decimal_marks(columns, fields, files[0], options)
    readings = {}
    for name, declared in fields.items():
        cells, mark = columns[name], marks.get(name, ".")
        if declared:
            readings[name] = _Reading(name, declared, reader_for(declared, mark), mark)
            continue
        readings[name] = _Reading(name, *cells.reading(mark, count), mark, cells)
        if cells.odd and 2 * cells.odd_count <= cells.present and name not in options.embed:
            line, cell = cells.odd
            cause = f"{path}: {name!r} is stored as text, because line {line} holds {cell!r:.40}"
            warn(hinted(cause, "if that stands for no value, name it with {}", "missing="))

    def batches() -> Iterator[tuple[Batch, int]]:
        for file in files:
            for rows in file.rows():
                found = zip(_names(file), rows.columns, strict=True)
                batch = {
                    name: readings[name].column(_present(cells, rows, options), file.source.name)
                    for name, cells in found
                    if name in readings
                }
                yield {name: batch[name] for name in names if name in batch}, len(rows.lines)

    schema = {name: reading.field for name, reading in readings.items()}
    return Table(schema, count, batches(), is_inferred=True, counts=counts)


def _surveyed(files: list[CsvFile], options: Options) -> tuple[dict[str, Cells], list[int]]:
    """The first pass. Gives each column that has a name or a value, and each file's row count."""
    columns: dict[str, Cells] = {}
    counts = []
    for file in files:
        for name in _names(file):
            is_paths = name in options.embed  # a file may be named 17
            columns.setdefault(name, Cells(numbers={}, is_boolean=False) if is_paths else Cells())
        counts.append(0)
        for rows in file.rows():
            counts[-1] += len(rows.lines)
            for name, cells in zip(_names(file), rows.columns, strict=True):
                columns[name].add(*_present(cells, rows, options)[:2])
    named = {name for file in files for name in file.names}
    return {n: cells for n, cells in columns.items() if cells.present or n in named}, counts


def _names(file: CsvFile) -> list[str]:
    names = [name or f"column_{place + 1}" for place, name in enumerate(file.names)]
    if len(set(names)) < len(names):
        raise FormatError("give every column a name in the header", path=file.source.name)
    return names


def _present(cells: Spans, rows: Rows, options: Options) -> _Present:
    is_missing = missing_cells(cells, options.missing)
    if not is_missing.any():
        return _Present(cells, rows.lines, is_missing)
    return _Present(cells[~is_missing], rows.lines[~is_missing], is_missing)


def _decimal_marks(
    columns: Mapping[str, Cells],
    fields: Mapping[str, Field | None],
    file: CsvFile,
    options: Options,
) -> dict[str, str]:
    """The decimal mark of each column whose numbers have a point or a comma in them.

    Each column's own cells give its mark. Decimal commas are usual only in files that semicolons
    separate. In other files `1.250` has a decimal point, and an ambiguous comma is an error.
    """
    if options.decimal:
        return dict.fromkeys(fields, options.decimal)
    proven = {name: cells.proven_mark for name, cells in columns.items()}
    has_points, has_commas = (mark in proven.values() for mark in ".,")
    marks = {}
    for name, declared in fields.items():
        cells = columns[name]
        if not (cells.marked and cells.numbers and isinstance(declared, Array | None)):
            continue
        line, cell = cells.marked
        if not any(numbers.has_floats for numbers in cells.numbers.values()):
            # Only thousands are marked, as in 1.250.000. Three points may be an IP address.
            is_grouped = file.delimiter == ";" and "." not in cells.numbers and cell.count(".") != 3
            marks[name], is_sure = "," if is_grouped else ".", True
        elif proven[name] == ",":
            marks[name] = ","
            is_sure = file.delimiter == ";" or not (file.delimiter == "," or has_points)
        else:
            marks[name] = "."
            is_sure = proven[name] == "." or not (
                file.delimiter == ";" or "," in cell or has_commas
            )
        if not is_sure:
            cause = f"line {line}: {cell!r:.40} can be read with a decimal point or a decimal comma"
            message = hinted(cause, "say which the file uses with {}", "decimal=")
            raise FormatError(message, path=file.source.name, feature=name)
    return marks


@dataclass
class _Reading:
    """How one column's cells become values.

    Attributes:
        surveyed: What the first pass found, unless the user declared the field.
    """

    name: str
    field: Field
    read: Reader
    mark: str
    surveyed: Cells | None = None

    def column(self, present: _Present, path: str) -> Column:
        values = encoded_text(present.cells) if self.read is str else self._numbers(present.cells)
        if values is None:
            values = self._one_by_one(present, path)
        if len(values) != len(present.cells):
            raise FormatError("it changed while it was being read", path=path)
        return insert_missing(values, present.is_missing) if present.is_missing.any() else values

    def _numbers(self, cells: Spans) -> Any:
        """The cells as an array, if they are booleans or plain numbers."""
        field, surveyed = self.field, self.surveyed
        if not isinstance(field, Array) or field.shape or field.dtype.kind not in "biuf":
            return None
        if surveyed is None:
            return plain_numbers(cells, self.mark)
        if field.dtype.kind == "b":
            starts = first_bytes(cells) | 0x20  # in lower case
            return starts == ord("t") if np.isin(starts, list(b"tf")).all() else None
        if self.mark in surveyed.plain_marks:
            return plain_numbers(
                cells, self.mark, "int64" if field.dtype.kind == "i" else "float64"
            )
        found = plain_numbers(cells, self.mark)
        return found if found is None else found.astype(field.dtype)

    def _one_by_one(self, present: _Present, path: str) -> Any:
        values: list[Any] = []
        texts = list(map(bytes.decode, present.cells.tolist()))
        try:
            for text in texts:
                values.append(self.read(text))
        except ValueError as error:
            line, text = present.lines[len(values)], texts[len(values)]
            cause = f"line {line}: {text!r:.40} does not fit ({error})"
            raise SchemaError(cause, path=path, feature=self.name) from None
        if self.surveyed and isinstance(self.field, Array) and self.mark in self.surveyed.numbers:
            return np.array(values, self.field.dtype)
        return object_array(values)
