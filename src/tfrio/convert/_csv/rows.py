"""CSV text to columns of cells: the delimiter, the header, and then the rows under it.

Python's `csv` module defines how text is cut into cells. For speed, `_cut_regular` does the same
with numpy wherever a piece of text is regular, and leaves anything else to that module.
"""

from __future__ import annotations

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrio import FormatError
from tfrio._columns import Flags, Ints, Spans
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.convert._files import Input, TextFile
from tfrio.convert._table import Options, in_chunks, text_chunk_size

MAX_CELL_CHARACTERS = 2**25  # so that a stray quote cannot swallow a file

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 23
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'

# A lookup table: True for each byte that can start a whitespace character in UTF-8.
_MAY_START_SPACE = np.zeros(256, np.bool_)
_MAY_START_SPACE[[*range(9, 14), *range(28, 33), 0xC2, 0xE1, 0xE2, 0xE3]] = True


def _private_csv_module() -> Any:
    """A second instance of the module behind `csv`, whose size limit no other code shares."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL_CHARACTERS)
    return module


_csv = _private_csv_module()


class Rows(NamedTuple):
    """Consecutive rows of a file.

    Attributes:
        lines: The line on which each row starts, from 1.
        columns: Each column's cells, as UTF-8 without their quotes.
    """

    lines: Ints
    columns: list[Spans]


def first_bytes(cells: Spans) -> Any:
    """The first byte of each cell. An empty cell gives a space."""
    if not len(cells.data):
        return np.full(len(cells), ord(" "), np.uint8)
    return np.where(cells.sizes > 0, cells.data.take(cells.starts, mode="clip"), np.uint8(ord(" ")))


def missing_cells(cells: Spans, words: Sequence[str]) -> Flags:
    """Which cells are empty or one of `words`, apart from the spaces around them."""
    may_start = _MAY_START_SPACE.copy()
    for word in filter(None, words):
        may_start[word.encode(errors="replace")[0]] = True
    is_missing: Flags = cells.sizes == 0
    unsure = np.flatnonzero(may_start[first_bytes(cells)] & ~is_missing)
    if len(unsure):
        stripped = map(str.strip, map(bytes.decode, cells[unsure].tolist()))
        is_missing[unsure] = list(map({"", *words}.__contains__, stripped))
    return is_missing


@dataclass
class CsvFile:
    """One file, and how it is laid out.

    Attributes:
        header_line: Where the header starts, from 1; or 0 if there is none.
        names: One for each column. It is empty where the header gives none.
        is_spaced: Whether a space follows each delimiter.
    """

    source: Input
    encoding: str | None
    delimiter: str
    header_line: int
    names: list[str]
    is_spaced: bool = False

    @classmethod
    def of(cls, source: Input, options: Options) -> CsvFile:
        """Find the layout from the file's first lines."""
        skipped = max((options.header_line or 0) - 1, 0)
        sample = _first_lines(source, options.encoding, skipped)
        stated = re.fullmatch(r'"?sep=(.)"?[,;\s]*', sample[0]) if sample else None  # Excel's hint
        if stated:
            sample[0] = "\n"
        delimiter = options.delimiter or (stated[1] if stated else _delimiter(sample, source))
        rows = _sample_rows(sample, delimiter)
        if not rows:
            raise FormatError("it has no header, and no rows", path=source.name)
        if options.header_line == 0:
            names = [f"column_{place + 1}" for place in range(len(rows[0].cells))]
            return cls(source, options.encoding, delimiter, 0, names)

        line, header = rows[0] if options.header_line else _checked_header(rows, source)
        is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
        names = [cell.strip() for cell in dict(_sample_rows(sample, delimiter, is_spaced))[line]]
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                cause = f"line {skipped + line} names two columns {name!r}"
                advice = "rename one, or if that is not the header, give {}"
                raise FormatError(hinted(cause, advice, "header_line="), path=source.name)
        return cls(source, options.encoding, delimiter, skipped + line, names, is_spaced)

    def rows(self) -> Iterator[Rows]:
        """The rows under the header, a few megabytes at a time."""
        size = text_chunk_size(len(self.names))
        with self.source.open_text(self.encoding) as file:
            for _ in range(self.header_line - 1):
                file.read_lines()
            line = max(self.header_line, 1)
            if self.header_line:  # a quoted name may hold line breaks
                header = _csv.reader(iter(file.read_lines, ""), **self._dialect)
                try:
                    next(header, None)
                except _csv.Error as error:
                    raise FormatError(f"line {line}: {error}", path=self.source.name) from None
                line += header.line_num
            while text := _read_rows(file, size):
                rows, line = self._cut_regular(text, line) or self._cut_any(text, line, file)
                if len(rows.lines):
                    yield rows

    @property
    def _dialect(self) -> dict[str, Any]:
        return {"delimiter": self.delimiter, "skipinitialspace": self.is_spaced, "strict": True}

    def _cut_any(self, text: str, first: int, file: TextFile) -> tuple[Rows, int]:
        """The rows of `text`, which starts on line `first`, and the number of the line after them.

        If the text ends inside quotes, the rest of that row comes from `file`. Empty rows are
        passed over unless they are quoted: `"",""` is a record with no features.
        """
        lines, width = io.StringIO(text, newline="").readlines(), len(self.names)
        reader = _csv.reader(chain(lines, iter(file.read_lines, "")), **self._dialect)
        starts: list[int] = []
        cells: list[str] = []
        done = 0
        try:
            for row in reader:
                if "".join(row).strip() or '"' in lines[done]:
                    if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                        raise self._uneven(first + done, len(row))
                    starts.append(first + done)
                    cells += row[:width]
                if (done := reader.line_num) >= len(lines):
                    break
        except _csv.Error as error:
            raise FormatError(f"line {first + done}: {error}", path=self.source.name) from None
        spans = Spans.of(list(map(str.encode, cells)))
        columns = [spans[place::width] for place in range(width)]
        return Rows(np.array(starts, np.int64), columns), first + done

    def _uneven(self, line: int, cells: int) -> FormatError:
        cause = (
            f"line {line}: expected {len(self.names)} cells as in line {self.header_line or 1}, "
            f"found {cells}"
        )
        advice = "if that is not the header, or is cut in the wrong places, give {} or {}"
        return FormatError(
            hinted(cause, advice, "header_line=", "delimiter="), path=self.source.name
        )

    def _cut_regular(self, text: str, first: int) -> tuple[Rows, int] | None:
        """As `_cut_any`, or None if the text is not regular.

        In regular text, lines end in LF or CRLF, quotes enclose whole cells, and every row has one
        cell for each column and is not blank.
        """
        if self.is_spaced or not self.delimiter.isascii() or len(text) > MAX_CELL_CHARACTERS:
            return None
        width = len(self.names)
        data = np.frombuffer((text if text.endswith("\n") else text + "\n").encode(), np.uint8)
        is_line_feed = data == _LINE_FEED
        ends = np.flatnonzero(is_line_feed | (data == ord(self.delimiter)))  # of the cells
        returns = np.flatnonzero(data == _RETURN) if "\r" in text else ends[:0]
        quotes = np.flatnonzero(data == _QUOTE) if '"' in text else ends[:0]
        if not is_line_feed[returns + 1].all() or not self._enclose_cells(data, quotes):
            return None
        lines_before = np.cumsum(is_line_feed[ends], dtype=np.int64)
        line_count = int(lines_before[-1])
        if len(quotes):  # a mark with an odd number of quotes before it is part of a cell
            is_outside = np.searchsorted(quotes, ends) % 2 == 0
            ends, lines_before = ends[is_outside], lines_before[is_outside]
            returns = returns[np.searchsorted(quotes, returns) % 2 == 0]
        if len(ends) % width:
            return None
        ends_row = is_line_feed[ends].reshape(-1, width)
        if not ends_row[:, -1].all() or np.count_nonzero(ends_row) != len(ends_row):
            return None

        if len(quotes) or len(returns):
            # Drop the quotes. In "", which stands for one quote, the second is kept.
            is_kept = np.ones(len(data), np.bool_)
            is_kept[quotes[1::2]] = is_kept[returns] = False
            is_kept[quotes[::2]] = data[quotes[::2] - 1] == _QUOTE
            data, ends = data[is_kept], ends - np.searchsorted(np.flatnonzero(~is_kept), ends)
        starts = np.concatenate([np.zeros(1, np.int64), ends[:-1] + 1])
        starts, sizes = (a.reshape(-1, width).T.copy() for a in (starts, ends - starts))
        columns = [Spans(data, *column) for column in zip(starts, sizes, strict=True)]
        if _has_blank_row(columns):
            return None
        lines = first + np.concatenate(
            [np.zeros(1, np.int64), lines_before[width - 1 : -1 : width]]
        )
        return Rows(lines, columns), first + line_count

    def _enclose_cells(self, data: Any, quotes: Ints) -> bool:
        """Whether the quotes come in pairs that start and end a cell, or stand for a quote."""
        borders = np.zeros(256, np.bool_)
        borders[[ord(self.delimiter), _QUOTE, _LINE_FEED, _RETURN]] = True
        before, after = data[quotes[::2] - 1], data[quotes[1::2] + 1]  # data[-1] is a line feed
        return len(before) == len(after) and bool(borders[before].all() and borders[after].all())


def _read_rows(file: TextFile, size: int) -> str:
    """About `size` characters. If they end inside quotes, a few more lines may close those."""
    pieces = [file.read_lines(size)]
    quotes, more = pieces[0].count('"'), 0
    while quotes % 2 and more < size // 16 and (line := file.read_lines()):
        pieces.append(line)
        quotes, more = quotes + line.count('"'), more + len(line)
    return "".join(pieces)


def _has_blank_row(columns: list[Spans]) -> bool:
    rows = np.flatnonzero(missing_cells(columns[0], ()))
    for cells in columns[1:]:
        if not len(rows):
            break
        rows = rows[missing_cells(cells[rows], ())]
    return len(rows) > 0


# The layout, from a sample of the first lines.


class _SampleRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next(n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip())

    def fits_under(self, header: _SampleRow) -> bool:
        return self.width <= len(header.cells) <= len(self.cells)


def _first_lines(source: Input, encoding: str | None, skipped: int) -> list[str]:
    with closing(source.lines(encoding)) as lines:
        sized = ((line, len(line)) for line in islice(lines, skipped, skipped + _SAMPLE_LINES))
        sample: list[str] = next(in_chunks(sized, _SAMPLE_CHARACTERS), [])
    if sample and "\0" in sample[0]:
        advice = "if it is text, set {} to its encoding, such as utf-16-le"
        raise FormatError(hinted("it holds NUL bytes", advice, "encoding="), path=source.name)
    return sample


def _sample_rows(lines: list[str], delimiter: str, is_spaced: bool = False) -> list[_SampleRow]:
    """The rows that are not blank."""
    reader = _csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced)
    rows, line = [], 1
    with suppress(_csv.Error):  # reading the whole file reports it
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_SampleRow(line, cells))
            line = reader.line_num + 1
    return rows


def _delimiter(sample: list[str], source: Input) -> str:
    """The mark that cuts the header into several cells. If two do, the row below must agree."""
    found = {}
    for mark in _DELIMITERS:
        if rows := _sample_rows(sample, mark):
            header, *below = rows[_header_place(rows) :]
            if len(header.cells) > 1:
                found[mark] = (not all(row.fits_under(header) for row in below[:1]), header.line)
    marks = [mark for mark, rank in found.items() if rank == min(found.values())]
    if "\t" in marks and source.name.lower().endswith((".tsv", ".tsv.gz")):
        return "\t"
    if len(marks) > 1:
        cause = f"both {marks[0]!r} and {marks[1]!r} could separate its cells"
        raise FormatError(hinted(cause, "say which with {}", "delimiter="), path=source.name)
    return marks[0] if marks else ","


def _header_place(rows: list[_SampleRow]) -> int:
    """The header is the first row, unless a title lies above it.

    A title fills at most half of the columns, or is narrower than the table and has an empty row
    after it. The row under the header must then have as many cells as the header.
    """
    widths = [row.width for row in rows]
    place = widths.index(widest := max(widths))
    if not place or rows[place].line == rows[place - 1].line + 1:
        place = next(place for place, width in enumerate(widths) if 2 * width > widest)
    if place + 1 == len(rows):  # it may be one column, with a stray delimiter in its last cell
        return place if len(rows[0].cells) > 1 else 0
    return place if rows[place + 1].fits_under(rows[place]) else 0


def _checked_header(rows: list[_SampleRow], source: Input) -> _SampleRow:
    """The header. A row with numbers in it may be data, so only two such headers are accepted.

    One is pandas's `,0,1,2`. The other has years after a name. Unless those are successive, the
    next row must have no years under them, and there is a warning.
    """
    header, *below = rows[_header_place(rows) :]
    line, cells = header.line, [cell.strip() for cell in header.cells]
    numbers = {place: cell for place, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}
    is_from_pandas = cells == ["", *map(str, range(len(cells) - 1))]
    are_years = 0 not in numbers and all(map(_YEAR.fullmatch, numbers.values()))
    steps = {int(b) - int(a) for a, b in pairwise(numbers.values())} if are_years else set()
    if numbers and not is_from_pandas and steps not in ({1}, {-1}):
        cause = f"line {line} holds the number {numbers[min(numbers)]}, so it may not be a header"
        advice = f"set {{}} to {line} if it is, or to 0 if there is none"
        under = [cell for row in below[:1] for n, cell in enumerate(row.cells) if n in numbers]
        if not are_years or not under or any(_YEAR.fullmatch(cell.strip()) for cell in under):
            raise FormatError(hinted(cause, advice, "header_line="), path=source.name)
        warn(hinted(f"{source.name}: {cause}, but is read as one", advice, "header_line="))
    if header is not rows[0]:
        cause = f"{source.name}: line {line} is taken for the header, under a title"
        warn(hinted(cause, "{} names another line", "header_line="))
    return header
