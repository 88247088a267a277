"""How a CSV file is laid out: its delimiter, and the header under any title. Then its rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

from tfrio import FormatError
from tfrio._warnings import warn
from tfrio.convert._files import Input
from tfrio.convert._table import TEXT_CHUNK_BYTES, Options, in_chunks

MAX_CELL_CHARACTERS = 2**25  # so that a stray quote cannot swallow a file

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")

Row = tuple[int, list[str]]  # the line where it starts, and its cells


@dataclass
class CsvLayout:
    """One file's layout.

    Attributes:
        names: One for each column. It is empty where the header gives none.
        header_line: Where the header starts, from 1; or 0 if there is none.
        is_spaced: Whether a space follows each delimiter.
    """

    source: Input
    encoding: str | None
    delimiter: str
    header_line: int
    names: list[str]
    is_spaced: bool = False

    @classmethod
    def of(cls, source: Input, options: Options) -> CsvLayout:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        with closing(source.lines(options.encoding)) as lines:
            start = max((options.header_line or 0) - 1, 0)
            sized = ((line, len(line)) for line in islice(lines, start, start + _SAMPLE_LINES))
            sample = next(in_chunks(sized, 8 * TEXT_CHUNK_BYTES), [])
        if sample and "\0" in sample[0]:
            raise FormatError(
                "it holds NUL bytes: if it is text, set encoding= to what it is, such as utf-16-le",
                path=source.name,
            )
        stated = re.fullmatch(r'"?sep=(.)"?[,;\s]*', sample[0]) if sample else None  # Excel's hint
        if stated:
            sample[0] = "\n"
        delimiter = options.delimiter or (stated[1] if stated else _delimiter(sample, source))
        rows = _sample_rows(sample, delimiter)
        if not rows:
            raise FormatError("it has no header, and no rows", path=source.name)
        if options.header_line == 0:
            names = [f"column_{place + 1}" for place in range(len(rows[0][1]))]
            return cls(source, options.encoding, delimiter, 0, names)

        line, header = rows[0] if options.header_line else _header(rows, source)
        is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
        names = [cell.strip() for cell in dict(_sample_rows(sample, delimiter, is_spaced))[line]]
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                raise FormatError(
                    f"line {start + line} names two columns {name!r}: rename one, or if it is not "
                    "the header, give header_line=",
                    path=source.name,
                )
        return cls(source, options.encoding, delimiter, start + line, names, is_spaced)

    def rows(self) -> Iterator[tuple[Row, int]]:
        """The rows under the header, and their sizes.

        Empty rows are passed over, unless they are quoted: `"",""` is a record with no features.
        """
        start, width = max(self.header_line - 1, 0), len(self.names)
        raw = ""
        lines = (raw := text for text in islice(self.source.lines(self.encoding), start, None))
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.is_spaced, strict=True
        )
        line = start + 1
        try:
            for cells in reader:
                text = "".join(cells)
                if line != self.header_line and (text.strip() or '"' in raw):
                    if len(cells) < width or "".join(cells[width:]).strip():
                        raise csv.Error(self._uneven(len(cells)))
                    yield (line, cells[:width]), len(text) + 8 * width
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise FormatError(f"line {line}: {error}", path=self.source.name) from None

    def _uneven(self, cells: int) -> str:
        return (
            f"expected {len(self.names)} cells as in line {self.header_line or 1}, found {cells}; "
            "if that is not the header, or is cut in the wrong places, give header_line= or "
            "delimiter="
        )


def _sample_rows(lines: Iterable[str], delimiter: str, is_spaced: bool = False) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced)
    rows, line = [], 1
    with suppress(csv.Error):  # the whole read reports it
        for cells in reader:
            if "".join(cells).strip():
                rows.append((line, cells))
            line = reader.line_num + 1
    return rows


def _delimiter(sample: list[str], source: Input) -> str:
    """The one that cuts the most rows into the same number of cells, and then into the most."""
    scores = {}
    for delimiter in _DELIMITERS:
        widths = [len(cells) for _, cells in _sample_rows(sample, delimiter)]
        counts = Counter(width for width in widths if width > 1)
        count, width = max(((count, width) for width, count in counts.items()), default=(0, 0))
        # Lone cells among the rows mean one column of text, in which the mark happens to occur.
        if count and (widths[0] > 1 or 1 < count > 0.8 * (len(widths) - widths.index(width))):
            scores[delimiter] = (count, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise FormatError(
            f"both {best[0]!r} and {best[1]!r} cut its rows evenly: say which with delimiter=",
            path=source.name,
        )
    return best[0] if best else ","


def _header(rows: list[Row], source: Input) -> Row:
    """The first row that is not a title: one that is half as wide at most, or is set apart."""
    widths = [max(n for n, cell in enumerate(cells, 1) if cell.strip()) for _, cells in rows]
    usual, _ = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0]
    width = min(max(widths), usual)
    at = next(n for n, found in enumerate(widths) if 2 * found > width)
    full = next(n for n, found in enumerate(widths) if found >= width)
    if at < full < len(rows) - 1 and rows[full][0] > rows[full - 1][0] + 1:
        at = full
    line, header = rows[at]
    numbers = [cell.strip() for cell in header if _NUMBER.fullmatch(cell.strip())]
    is_counted = numbers == [str(n) for n in range(len(numbers))]  # as pandas numbers columns
    are_years = all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)
    if not (are_years or (is_counted and len(numbers) >= len(header) - 1 > 0)):
        raise FormatError(
            f"line {line} holds the number {numbers[0]}, so it may not be a header: set "
            f"header_line= to {line} if it is, or to 0 if there is none",
            path=source.name,
        )
    if at:
        warn(
            f"{source.name}: line {line} is taken for the header, and the text above it for a "
            "title; header_line= names another"
        )
    return rows[at]
