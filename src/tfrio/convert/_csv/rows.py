"""CSV text to columns of cells, once the delimiter and the header are known.

Python's `csv` module defines how text is cut into cells. For speed, `_cut_regular` does the same
with numpy wherever a piece of text is regular, and leaves anything else to that module.

If quote marks join several lines into one row, and yet every line is a whole row without them, an
error asks for `quoting`. It does not if the header starts with a quote mark, or if the file has one
column and is not TSV.
"""

from __future__ import annotations

import csv
import io
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfrio import FormatError
from tfrio._hints import hinted
from tfrio._wire.ranges import Flags, Ints, Spans, Values
from tfrio.convert._files import Input, TextFile
from tfrio.convert._table import text_chunk_size

if TYPE_CHECKING:
    import _csv

MAX_CELL_CHARACTERS = 2**25  # so that a stray quote cannot swallow a file

_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'
_SIZE_LIMIT_LOCK = threading.Lock()

# A lookup table: True for each byte that can start a whitespace character in UTF-8.
_MAY_START_SPACE = np.zeros(256, np.bool_)
_MAY_START_SPACE[[*range(9, 14), *range(28, 33), 0xC2, 0xE1, 0xE2, 0xE3]] = True


@dataclass(frozen=True)
class Dialect:
    """How a line is cut into cells.

    Attributes:
        has_quoting: Whether quote marks enclose cells. Otherwise they are ordinary characters.
        is_spaced: Whether a space follows each delimiter.
    """

    delimiter: str
    has_quoting: bool = True
    is_spaced: bool = False

    @contextmanager
    def open_reader(self, lines: Iterable[str], strict: bool = True) -> Iterator[_csv.Reader]:
        """Give a `csv.reader`. The whole process shares its size limit, so that is put back."""
        with _SIZE_LIMIT_LOCK:
            limit = csv.field_size_limit(MAX_CELL_CHARACTERS)
            try:
                yield csv.reader(
                    lines,
                    delimiter=self.delimiter,
                    quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
                    skipinitialspace=self.is_spaced,
                    strict=strict,
                )
            finally:
                csv.field_size_limit(limit)


class Rows(NamedTuple):
    """Consecutive rows of a file.

    Attributes:
        lines: The line on which each row starts, from 1.
        cells: All of their cells, row after row, as UTF-8 without their quotes.
        next_line: The number of the line after them.
        has_line_breaks: Whether any cell holds a line break.
    """

    lines: Ints
    cells: Spans
    next_line: int
    has_line_breaks: bool

    def column(self, place: int) -> Spans:
        """Return the cells of one column, counted from 0."""
        width = len(self.cells) // len(self.lines)
        starts, sizes = self.cells.starts[place::width], self.cells.sizes[place::width]
        return Spans(self.cells.data, starts.copy(), sizes.copy())


def first_bytes(cells: Spans) -> Values:
    """Return the first byte of each cell. An empty cell gives a space."""
    if not len(cells.data):
        return np.full(len(cells), ord(" "), np.uint8)
    return np.where(cells.sizes > 0, cells.data.take(cells.starts, mode="clip"), np.uint8(ord(" ")))


def missing_cells(cells: Spans, words: Sequence[str]) -> Flags:
    """Flag the cells that are empty or one of `words`, apart from the spaces around them."""
    may_start = _MAY_START_SPACE.copy()
    for word in filter(None, words):
        may_start[word.encode(errors="replace")[0]] = True
    is_missing: Flags = cells.sizes == 0
    unsure = np.flatnonzero(may_start[first_bytes(cells)] & ~is_missing)
    if len(unsure):
        stripped = map(str.strip, map(bytes.decode, cells[unsure].tolist()))
        is_missing[unsure] = list(map({"", *words}.__contains__, stripped))
    return is_missing


@dataclass(frozen=True)
class CsvFile:
    """One file, and how it is laid out.

    Attributes:
        header_line: Where the header starts, from 1; or 0 if there is none.
        names: One for each column. It is empty where the header gives none.
        is_quoting_settled: Whether the user, or a quoted header, has said what quote marks mean.
    """

    source: Input
    encoding: str | None
    dialect: Dialect
    header_line: int
    names: list[str]
    is_quoting_settled: bool = False

    def rows(self) -> Iterator[Rows]:
        """Yield the rows under the header, a few megabytes at a time."""
        size = text_chunk_size(len(self.names))
        with self.source.open_text(self.encoding) as file:
            line = self._skip_header(file)
            while text := _read_rows(file, size):
                rows = self._cut_regular(text, line) or self._cut_any(text, line, file)
                line = rows.next_line
                if len(rows.lines):
                    yield rows

    def _skip_header(self, file: TextFile) -> int:
        """Read past the title and the header, and return the number of the next line."""
        if not self.header_line:
            return 1
        for _ in range(self.header_line - 1):
            file.read_lines()
        with self.dialect.open_reader(iter(file.read_lines, "")) as reader:
            try:
                next(reader, None)  # a quoted name may hold line breaks
            except csv.Error as error:
                raise self._malformed(self.header_line, error) from None
            return self.header_line + reader.line_num

    def _cut_any(self, text: str, first: int, file: TextFile) -> Rows:
        """Cut `text`, which starts on line `first`.

        If the text ends inside quotes, the rest of that row comes from `file`. Empty rows are
        passed over unless they are quoted: `"",""` is a record with no features.
        """
        lines, width = io.StringIO(text, newline="").readlines(), len(self.names)
        starts: list[int] = []
        cells: list[str] = []
        done = 0
        has_line_breaks = False
        with self.dialect.open_reader(chain(lines, iter(file.read_lines, ""))) as reader:
            try:
                for row in reader:
                    if "".join(row).strip() or '"' in lines[done]:
                        if len(row) < width or "".join(row[width:]).strip():
                            raise self._uneven(first + done, len(row), lines[done])
                        starts.append(first + done)
                        cells += row[:width]
                    has_line_breaks |= reader.line_num > done + 1
                    done = reader.line_num
                    if done >= len(lines):
                        break
            except csv.Error as error:
                raise self._malformed(first + done, error) from None
        spans = Spans.of(list(map(str.encode, cells)))
        return Rows(np.array(starts, np.int64), spans, first + done, has_line_breaks)

    def _malformed(self, line: int, error: csv.Error) -> FormatError:
        message = f"line {line}: {error}".replace("\t", r"\t")
        if self.dialect.has_quoting:
            advice = "if quote marks are ordinary characters in this file, set {} to none"
            message = hinted(message, advice, "quoting=")
        return FormatError(message, path=self.source.name)

    def _uneven(self, line: int, cells: int, text: str) -> FormatError:
        cause = (
            f"line {line}: expected {len(self.names)} cells as in line {self.header_line or 1}, "
            f"found {cells}"
        )
        advice = "if that is not the header, or is cut in the wrong places, give {} or {}"
        options = ["header_line=", "delimiter="]
        if self.dialect.has_quoting and '"' in text:
            advice += ", and if quote marks are ordinary characters, set {} to none"
            options.append("quoting=")
        return FormatError(hinted(cause, advice, *options), path=self.source.name)

    def _cut_regular(self, text: str, first: int) -> Rows | None:
        """Do as `_cut_any` does, or return None if the text is not regular.

        In regular text, lines end in LF or CRLF, quotes enclose whole cells, and every row has one
        cell for each column and is not blank.
        """
        delimiter = self.dialect.delimiter
        if self.dialect.is_spaced or not delimiter.isascii() or len(text) > MAX_CELL_CHARACTERS:
            return None
        width = len(self.names)
        data = np.frombuffer((text if text.endswith("\n") else text + "\n").encode(), np.uint8)
        is_line_feed = data == _LINE_FEED
        ends = np.flatnonzero(is_line_feed | (data == ord(delimiter)))  # of the cells
        returns = np.flatnonzero(data == _RETURN) if "\r" in text else ends[:0]
        has_quotes = self.dialect.has_quoting and '"' in text
        quotes = np.flatnonzero(data == _QUOTE) if has_quotes else ends[:0]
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
        cells = Spans(data, starts, ends - starts)
        if _has_blank_row(cells, width):
            return None
        lines = first + np.concatenate(
            [np.zeros(1, np.int64), lines_before[width - 1 : -1 : width]]
        )
        return Rows(lines, cells, first + line_count, has_line_breaks=len(lines) < line_count)

    def _enclose_cells(self, data: Values, quotes: Ints) -> bool:
        """Say whether the quotes come in pairs that start and end a cell, or stand for a quote."""
        borders = np.zeros(256, np.bool_)
        borders[[ord(self.dialect.delimiter), _QUOTE, _LINE_FEED, _RETURN]] = True
        before, after = data[quotes[::2] - 1], data[quotes[1::2] + 1]  # data[-1] is a line feed
        return len(before) == len(after) and bool(borders[before].all() and borders[after].all())


def _read_rows(file: TextFile, size: int) -> str:
    """Read about `size` characters. If they end inside quotes, a few more lines may close those."""
    pieces = [file.read_lines(size)]
    quotes, more = pieces[0].count('"'), 0
    while quotes % 2 and more < size // 16:
        line = file.read_lines()
        if not line:
            break
        pieces.append(line)
        quotes, more = quotes + line.count('"'), more + len(line)
    return "".join(pieces)


def _has_blank_row(cells: Spans, width: int) -> bool:
    """Say whether any row has only empty cells. Only rows that start with one are looked at."""
    rows = np.flatnonzero(missing_cells(cells[::width], ()))
    places = rows[:, np.newaxis] * width + np.arange(width, dtype=np.int64)
    is_missing = missing_cells(cells[places.ravel()], ())
    return bool(is_missing.reshape(-1, width).all(axis=1).any())
