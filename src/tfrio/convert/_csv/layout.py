"""Finding a CSV file's delimiter and header, from its first lines.

The delimiter is the comma, semicolon, tab or bar that first cuts two successive rows into the same
number of cells. A first line such as Excel's `sep=;` also gives it. In a `.tsv` file it is the tab,
unless only another mark cuts the first row.

The header is the first row. One that holds a number, or a date above another date, could be data.
Two such headers are accepted: pandas's `,0,1,2`, and a run of years after a name, unless the next
row has years in the same columns.

A title above the header is skipped if a name stands above a column of numbers or dates, and each
row of the title fills at most half of the columns. A title may fill more, though fewer than the
header, if it has no numbers and an empty row follows it.

A file that these rules leave open is an error that names the option to pass.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from tfrio import FormatError, LimitError
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._csv.rows import CsvFile, Dialect
from tfrio.convert._files import Input
from tfrio.convert._inference import MAX_COLUMNS
from tfrio.convert._table import ConvertOptions, in_chunks

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 23
_EXCEL_DELIMITER = re.compile(r'"?sep=(.)"?[,;\s]*')
_NUMBER = re.compile(r"[-+−]?[.,]?\d+([.,]\d+)*([eE][-+]?\d+)?")
_NUMBER_OR_DATE = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/'\seETZ%]*")
_YEAR = re.compile(r"(19|20)[0-9]{2}")


@dataclass(frozen=True)
class _Row:
    """A row that is not blank. `cells` have no spaces around them."""

    line: int
    cells: list[str]
    is_spaced: bool

    @cached_property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")

    @cached_property
    def numbers(self) -> dict[int, str]:
        """The cells that are numbers, by column."""
        return {place: cell for place, cell in enumerate(self.cells) if _NUMBER.fullmatch(cell)}

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    def fits_under(self, header: _Row) -> bool:
        width = len(header.cells)
        return len(self.cells) >= width and not any(self.cells[width:])


def find_layout(source: Input, options: ConvertOptions) -> CsvFile:
    """Return the file with its dialect, header and column names."""
    skipped = max((options.header_line or 0) - 1, 0)
    sample = _read_sample(source, options.encoding, skipped)
    has_quoting = options.quoting != "none"
    stated = _EXCEL_DELIMITER.fullmatch(sample[0]) if sample else None
    if stated:
        sample[0] = "\n"
    if options.delimiter:
        delimiter = options.delimiter
    elif stated:
        delimiter = stated[1]
    else:
        delimiter = _find_delimiter(sample, has_quoting, source, options.header_line is None)
    dialect = Dialect(delimiter, has_quoting)
    rows = _cut_sample(sample, dialect)
    if not rows:
        raise FormatError("it has no header, and no rows", path=source.name)
    width = len(rows[0].cells)
    if width > MAX_COLUMNS and options.columns is None:
        cause = f"its {width} columns are past the limit of {MAX_COLUMNS}"
        raise LimitError(hinted(cause, "choose some with {}", "columns="), path=source.name)
    is_settled = options.quoting is not None
    if options.header_line == 0:
        names = [f"column_{place + 1}" for place in range(width)]
        return CsvFile(source, options.encoding, dialect, 0, names, is_settled)

    header = rows[0] if options.header_line else _find_header(rows, source, options.missing)
    header_text = sample[header.line - 1 :]
    dialect = replace(dialect, is_spaced=header.is_spaced)
    names = _cut_sample(header_text, dialect)[0].cells if header.is_spaced else header.cells
    line = skipped + header.line
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            cause = f"line {line} names two columns {name!r}"
            advice = "rename one, or if that is not the header, give {}"
            raise FormatError(hinted(cause, advice, "header_line="), path=source.name)
    is_settled |= header_text[0].startswith('"')
    return CsvFile(source, options.encoding, dialect, line, names, is_settled)


def _read_sample(source: Input, encoding: str | None, skipped: int) -> list[str]:
    with closing(source.lines(encoding)) as lines:
        sized = ((line, len(line)) for line in islice(lines, skipped, skipped + _SAMPLE_LINES))
        sample: list[str] = next(in_chunks(sized, _SAMPLE_CHARACTERS), [])
    if sample and "\0" in sample[0]:
        advice = "if it is text, set {} to its encoding, such as utf-16-le"
        raise FormatError(hinted("it holds NUL bytes", advice, "encoding="), path=source.name)
    return sample


def _cut_sample(lines: list[str], dialect: Dialect) -> list[_Row]:
    """Return the rows that are not blank. Reading the whole file reports any that are malformed."""
    rows, line = [], 1
    with dialect.open_reader(lines, strict=False) as reader, suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip():
                is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                rows.append(_Row(line, list(map(str.strip, cells)), is_spaced))
            line = reader.line_num + 1
    return rows


# The delimiter


def _find_delimiter(
    sample: list[str], has_quoting: bool, source: Input, may_have_title: bool
) -> str:
    """Return the first mark to cut two successive rows alike, or else one that cuts the first."""
    is_tsv = source.name.lower().endswith((".tsv", ".tsv.gz"))
    usual = "\t" if is_tsv else ","
    first_lines = {}  # for each mark, the first line that it cuts as it does the next
    in_first_row = []
    for mark in _DELIMITERS:
        rows = _cut_sample(sample, Dialect(mark, has_quoting))
        if rows and len(rows[0].cells) > 1:
            in_first_row.append(mark)
        if not may_have_title or (is_tsv and mark != "\t"):
            rows = rows[:2]
        for row, below in pairwise(rows):
            if len(row.cells) > 1 and below.fits_under(row):
                first_lines[mark] = row.line
                break
    marks = [mark for mark, line in first_lines.items() if line == min(first_lines.values())]
    marks = marks or in_first_row
    if not marks or (is_tsv and "\t" in marks):
        return usual
    if len(marks) > 1:
        cause = f"both {marks[0]!r} and {marks[1]!r} could separate its cells"
        raise FormatError(hinted(cause, "say which with {}", "delimiter="), path=source.name)
    return marks[0]


# The header


def _find_header(rows: list[_Row], source: Input, missing: Collection[str]) -> _Row:
    """Return the first row, or the row under a title."""
    place = 0 if _names_every_column(rows[0], rows[1:]) else _skip_title(rows, source, missing)
    header, below = rows[place], rows[place + 1 :]
    value = _find_value(header, below)
    if value:
        cause = f"line {header.line} holds {value!r:.40}, so it can be a row or the header"
        advice = f"set {{}} to {header.line} if it is the header, or to 0 if there is none"
        raise FormatError(hinted(cause, advice, "header_line="), path=source.name)
    if place:
        cause = f"{source.name}: line {header.line} is taken for the header, under a title"
        warn(hinted(cause, "{} names another line", "header_line="))
    return header


def _names_every_column(header: _Row, below: list[_Row]) -> bool:
    """Say whether every value has a name above it. pandas and R give the first column none."""
    width = len(header.cells)
    unnamed = [place for place in range(1, width) if not header.cells[place]]
    return not any(any(row.cells[width:]) or any(map(row.cell, unnamed)) for row in below)


def _skip_title(rows: list[_Row], source: Input, missing: Collection[str]) -> int:
    """Return the header's place among rows of which the first leaves some columns unnamed.

    A later row can be the header if it is fuller than all above it, and holds only names.
    """
    rivals = []
    fullest = rows[0].filled
    for place in range(1, len(rows) - 1):
        row, below = rows[place], rows[place + 1 :]
        if row.filled > fullest and not _find_value(row, below):
            if _is_title(rows[:place], row) and _stands_above_numbers(row, below, missing):
                return place
            rivals.append(row)
        fullest = max(fullest, row.filled)
    if not rivals or _stands_above_numbers(rows[0], rows[1:], missing):
        return 0
    cause = f"the header can be line {rows[0].line}, or line {rivals[-1].line} under a title"
    message = hinted(cause, "say which with {}", "header_line=")
    raise FormatError(message, path=source.name)


def _is_title(rows: list[_Row], header: _Row) -> bool:
    """A title fills at most half of the columns, or has no numbers and an empty row after it."""
    if all(2 * row.filled <= len(header.cells) for row in rows):
        return True
    return header.line > rows[-1].line + 1 and not any(row.numbers for row in rows)


def _stands_above_numbers(header: _Row, below: list[_Row], missing: Collection[str]) -> bool:
    """Say whether one of the row's names has numbers or dates under it, and nothing else."""
    no_value = {"", *missing}
    for place, name in enumerate(header.cells):
        if name in no_value:
            continue
        cells = {row.cell(place) for row in below} - no_value
        if cells and all(map(_NUMBER_OR_DATE.fullmatch, cells)):
            return True
    return False


def _find_value(row: _Row, below: list[_Row]) -> str | None:
    """Return a cell that is a value rather than a name: a number, or a date above another."""
    if row.cells == ["", *map(str, range(len(row.cells) - 1))]:  # as pandas numbers its columns
        return None
    under = below[0] if below else _Row(0, [], False)
    if row.numbers:
        return None if _has_run_of_years(row, under) else row.numbers[min(row.numbers)]
    for cell, lower in zip(row.cells, under.cells, strict=False):
        is_above_date = _NUMBER_OR_DATE.fullmatch(lower) and not _NUMBER.fullmatch(lower)
        if is_above_date and _NUMBER_OR_DATE.fullmatch(cell):
            return cell
    return None


def _has_run_of_years(row: _Row, under: _Row) -> bool:
    """Say whether its numbers are years such as `2019,2020` or `2000,2005,2010`, after a name."""
    if 0 in row.numbers or not all(map(_YEAR.fullmatch, row.numbers.values())):
        return False
    if all(_YEAR.fullmatch(under.cell(place)) for place in row.numbers):
        return False
    steps = [int(later) - int(year) for year, later in pairwise(row.numbers.values())]
    if len(steps) == 1:
        return abs(steps[0]) == 1
    return len(set(steps)) == 1
