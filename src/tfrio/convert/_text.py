"""Reading text files, with a record for each line."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from functools import partial

from tfrio import FormatError, Text
from tfrio._columns import GivenBatch
from tfrio._hints import hinted
from tfrio.convert._files import Input
from tfrio.convert._table import TEXT_CHUNK_BYTES, ConvertOptions, Table
from tfrio.schema._fields import Schema

TEXT = "text"


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """Give each line without its ending. An empty line is a record too."""
    schema: Schema = {name: Text() for name in options.chosen([TEXT], inputs[0].name)}
    counts = [sum(map(len, _read_lines(source, options.encoding))) for source in inputs]

    def batches() -> Iterator[tuple[GivenBatch, int]]:
        for source in inputs:
            for lines in _read_lines(source, options.encoding):
                yield dict.fromkeys(schema, lines), len(lines)

    return Table(schema, sum(counts), batches(), counts=counts)


def _read_lines(source: Input, encoding: str | None) -> Iterator[list[str]]:
    """Yield the file's lines, about a megabyte at a time."""
    done = 0
    with source.open_text(encoding, newline=None) as file:
        try:
            for text in iter(partial(file.read_lines, TEXT_CHUNK_BYTES), ""):
                if encoding is None and "\0" in text:  # UTF-16 can pass for UTF-8 with NULs
                    line = done + text.partition("\0")[0].count("\n") + 1
                    raise _refuse_line(source, line, "holds a NUL character")
                lines = text.removesuffix("\n").split("\n")
                done += len(lines)
                yield lines
        except UnicodeError:
            name = encoding or "UTF-8"
            raise _refuse_line(source, _find_bad_line(source, name), f"is not {name}") from None


def _find_bad_line(source: Input, encoding: str) -> int:
    """Return the number of the first line that cannot be decoded."""
    line = 1
    with source.open() as file:
        try:
            for text in codecs.iterdecode(iter(partial(file.readline, 1 << 16), b""), encoding):
                line += text.count("\n")
        except UnicodeError:
            pass
    return line


def _refuse_line(source: Input, line: int, fault: str) -> FormatError:
    advice = "name the file's encoding, such as cp1252 or utf-16, with {}"
    return FormatError(hinted(f"line {line} {fault}", advice, "encoding="), path=source.name)
