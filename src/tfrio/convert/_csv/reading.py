"""Reading CSV, in two passes: one to infer each column's type from all rows, and one for values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfrio import Array, FormatError, SchemaError
from tfrio._columns import Batch, Column, insert_missing
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio._wire.ranges import Flags, Ints, Spans, Values, object_array
from tfrio.convert._csv.cells import CellReader, Cells, plain_numbers, reader_for
from tfrio.convert._csv.layout import find_layout
from tfrio.convert._csv.rows import CsvFile, Rows, first_bytes, missing_cells
from tfrio.convert._files import Input
from tfrio.convert._inference import MAX_COLUMNS
from tfrio.convert._table import ConvertOptions, Table, encoded_text
from tfrio.schema._fields import Field


class _PresentCells(NamedTuple):
    """Part of a column: the cells that are not missing, their lines, and a flag for every row."""

    cells: Spans
    lines: Ints
    is_missing: Flags


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    files = [find_layout(source, options) for source in inputs]
    path = inputs[0].name
    all_names = dict.fromkeys(name for file in files for name in _names(file))
    chosen = options.chosen(all_names, path)
    delimiters = {file.dialect.delimiter for file in files}
    # Beside other delimiters, even a column that is left out can put the decimal mark in doubt.
    needs_all = not delimiters <= {",", ";"} and len(all_names) <= MAX_COLUMNS
    columns, counts = _survey(files, list(all_names) if needs_all else chosen, options)
    names, count = [name for name in chosen if name in columns], sum(counts)
    fields = {name: options.schema.get(name) for name in names}
    marks = _decimal_marks(columns, fields, delimiters, path, options)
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
            places = _find_places(file, names)
            for rows in file.rows():
                batch = {
                    name: readings[name].column(_present(rows, place, options), file.source.name)
                    for name, place in places.items()
                }
                yield batch, len(rows.lines)

    schema = {name: reading.field for name, reading in readings.items()}
    return Table(schema, count, batches(), is_inferred=True, counts=counts)


def _survey(
    files: list[CsvFile], names: list[str], options: ConvertOptions
) -> tuple[dict[str, Cells], list[int]]:
    """Make the first pass. Return each column that has a name or a value, and each file's rows."""
    columns = {name: Cells() for name in names}
    for name in columns.keys() & options.embed:
        columns[name] = Cells(numbers={}, is_boolean=False)  # a file may be named 17
    counts = []
    for file in files:
        places = _find_places(file, names)
        count, has_line_breaks = 0, False
        for rows in file.rows():
            count += len(rows.lines)
            has_line_breaks |= rows.has_line_breaks
            for name, place in places.items():
                present = _present(rows, place, options)
                columns[name].add(present.cells, present.lines)
        if has_line_breaks and not file.is_quoting_settled:
            _check_quoting(file, count)
        counts.append(count)
    kept = {name for file in files for name in file.names}.union(options.columns or ())
    return {n: cells for n, cells in columns.items() if cells.present or n in kept}, counts


def _check_quoting(file: CsvFile, count: int) -> None:
    """Refuse a file of `count` rows that is also a table if quote marks are ordinary characters."""
    if len(file.names) == 1 and file.dialect.delimiter != "\t":
        return  # any text is a table of one column, so CSV's own rule decides
    unquoted = replace(file, dialect=replace(file.dialect, has_quoting=False))
    try:
        lines = sum(len(rows.lines) for rows in unquoted.rows())
    except FormatError:
        return
    if lines != count:
        cause = (
            f"it has {count} rows if quote marks enclose cells, and {lines} if they are ordinary "
            "characters"
        )
        advice = "set {} to standard for the first, or to none for the second"
        raise FormatError(hinted(cause, advice, "quoting="), path=file.source.name)


def _find_places(file: CsvFile, names: list[str]) -> dict[str, int]:
    """Return the place of each of the named columns that the file has."""
    places = {name: place for place, name in enumerate(_names(file))}
    return {name: places[name] for name in names if name in places}


def _names(file: CsvFile) -> list[str]:
    names = [name or f"column_{place + 1}" for place, name in enumerate(file.names)]
    if len(set(names)) < len(names):
        raise FormatError("give every column a name in the header", path=file.source.name)
    return names


def _present(rows: Rows, place: int, options: ConvertOptions) -> _PresentCells:
    cells = rows.column(place)
    is_missing = missing_cells(cells, options.missing)
    if not is_missing.any():
        return _PresentCells(cells, rows.lines, is_missing)
    return _PresentCells(cells[~is_missing], rows.lines[~is_missing], is_missing)


def _decimal_marks(
    columns: Mapping[str, Cells],
    fields: Mapping[str, Field | None],
    delimiters: set[str],
    path: str,
    options: ConvertOptions,
) -> dict[str, str]:
    """Return the decimal mark of each column whose numbers have a point or a comma in them.

    Each column's own cells give its mark. Decimal commas are usual only in files that semicolons
    separate. In other files `1.250` has a decimal point, and an ambiguous comma is an error.
    Marks that could only be between thousands prove nothing: `1.100.200` may be a version, and
    `100,200,300` a list.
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
        has_fractions = any(numbers.has_floats for numbers in cells.numbers.values())
        marks[name] = proven[name] or "."
        if proven[name] == ",":
            is_sure = delimiters == {";"} or not ("," in delimiters or has_points)
        elif proven[name] == ".":
            is_sure = True
        else:
            is_sure = not (";" in delimiters or "," in cell or has_commas)
        if is_sure:
            continue
        if has_fractions:
            cause = f"line {line}: {cell!r:.40} can be read with a decimal point or a decimal comma"
            advice = "say which the file uses with {}"
        else:
            cause = f"line {line}: {cell!r:.40} can be text, or a number with its thousands marked"
            as_number, as_text = (".", ",") if "," in cell else (",", ".")
            advice = f"set {{}} to '{as_number}' for a number, or to '{as_text}' for text"
        raise FormatError(hinted(cause, advice, "decimal="), path=path, feature=name)
    return marks


@dataclass
class _Reading:
    """How one column's cells become values.

    Attributes:
        surveyed: What the first pass found, unless the user declared the field.
    """

    name: str
    field: Field
    read: CellReader
    mark: str
    surveyed: Cells | None = None

    def column(self, present: _PresentCells, path: str) -> Column:
        values = encoded_text(present.cells) if self.read is str else self._numbers(present.cells)
        if values is None:
            values = self._one_by_one(present, path)
        if len(values) != len(present.cells):
            raise FormatError("it changed while it was being read", path=path)
        return insert_missing(values, present.is_missing) if present.is_missing.any() else values

    def _numbers(self, cells: Spans) -> Values | None:
        """Return the cells as an array, if they are booleans or plain numbers."""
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

    def _one_by_one(self, present: _PresentCells, path: str) -> Values:
        values: list[object] = []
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
