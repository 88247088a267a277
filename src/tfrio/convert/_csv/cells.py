"""The type of a CSV column, inferred from all of its cells: numbers, booleans, lists or text.

A number has no leading zero, and an integer no plus sign, so `01234` and `+4912345` are text.

Cells arrive as `Spans` of UTF-8. Most columns of numbers are *plain*, as `-12` and `3.5e-7` are:
one regular expression checks all of their cells at once, and numpy parses them. Other numbers, such
as `1 234,5`, are read one at a time.

Integers are int64, or uint64 if needed, and text past that. Floats are float32 if that is exact,
and otherwise float64. A column's own cells give its decimal mark. If it has only cells like these,
an error asks for the mark:

    1,250 or 100,200,300   always
    1.250 or 1.100.200     if semicolons separate the cells, or another column has decimal commas;
                           otherwise the first is 1.25, and the second is text
    1,5                    if commas separate the cells, or if tabs or bars do and another column
                           has decimal points; otherwise it is 1.5
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfrio import Array, SchemaError, Steps, Text
from tfrio._wire.ranges import Ints, Spans, Values, offsets_from_lengths
from tfrio.convert._csv.rows import first_bytes
from tfrio.convert._inference import ColumnSurvey, Numbers
from tfrio.convert._json_values import loads
from tfrio.schema._fields import Field

CellReader = Callable[
    [str], Any
]  # from a cell to its value; it raises `ValueError` if there is none

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = "\u00a0\u2009\u202f'\u2019"  # between thousands, besides the other mark
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,19})").fullmatch

# The patterns below match cells that each come after the byte FF, which UTF-8 never holds. The
# limits on digits keep out whatever could overflow, and integers that a float64 would round.
_START = 0xFF
_PLAIN_INTEGERS = re.compile(rb"(?:\xff-?+(?:[1-8][0-9]{0,18}+|9[0-9]{0,17}+|0))*+").fullmatch
_PLAIN_FLOATS = {
    mark: re.compile(
        rb"(?:\xff(?:-?+(?:(?:[1-9][0-9]{0,14}+|0)(?:[%b][0-9]{1,40}+)?+"
        rb"(?:[eE][-+]?+[0-9]{1,2}+)?+|inf)|nan|NaN))*+" % mark.encode()
    ).fullmatch
    for mark in _OTHER_MARK
}
_FOR_NUMPY = bytes.maketrans(b"\xff,", b" .")
_NUMBER_LIKE = rb"\s*+[-+]?+[.,]?+[0-9][0-9.,]*+(?:[eE][-+]?+[0-9]++)?+\s*+(?![^\xff])"
_NUMBER_LIKE_CELLS = re.compile(rb"\xff()" + _NUMBER_LIKE).findall
_FIRST_OTHER_CELL = re.compile(rb"\xff(?!%b)" % _NUMBER_LIKE).search


def _number_pattern(mark: str) -> Callable[[str], re.Match[str] | None]:
    separator = f"[{_OTHER_MARK[mark]}{_GROUPING}]"
    groups = rf"[1-9][0-9]{{0,2}}({separator})[0-9]{{3}}(?:\1[0-9]{{3}}){{0,5}}"
    whole, fraction = f"(?:0|[1-9][0-9]{{0,19}}|{groups})", f"[{mark}][0-9]+"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|{fraction})(?:e[-+]?[0-9]+)?"
    return re.compile(rf"(?!\+[0-9]+$)[-+−]?(?:{digits}|nan|inf|infinity)", re.I | re.A).fullmatch


_IS_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
_FOR_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(f"{other}{_GROUPING}", ""))
    for mark, other in _OTHER_MARK.items()
}


def _number(cell: str, mark: str) -> int | float:
    plain = cell.translate(_FOR_PYTHON[mark])
    if _INTEGER(plain):
        return int(plain)
    value = float(plain)
    if math.isinf(value) and "n" not in plain.lower():
        raise ValueError("it is too large for a float64")
    return value


def _joined(cells: Spans) -> bytes:
    """Return the cells end to end, each after the byte FF."""
    if not len(cells):
        return b""
    if not cells.starts[0]:  # there is no byte before the first to overwrite
        return b"\xff" + cells[:1].tolist()[0] + _joined(cells[1:])
    longer = Spans(cells.data, cells.starts - 1, cells.sizes + 1)
    joined = longer.joined()
    joined[offsets_from_lengths(longer.sizes)[:-1]] = _START
    return joined.tobytes()


def _parsed(joined: bytes, dtype: str) -> Values:
    return np.fromstring(joined.translate(_FOR_NUMPY), dtype, sep=" ")


def plain_numbers(cells: Spans, mark: str, is_checked_as: str | None = None) -> Values | None:
    """Return the cells as int64 or float64 if all are plain numbers, or else None.

    Args:
        is_checked_as: The dtype to parse them as, if they are already known to be plain.
    """
    joined = _joined(cells)
    if is_checked_as:
        return _parsed(joined, is_checked_as)
    if _PLAIN_INTEGERS(joined):
        return _parsed(joined, "int64")
    return _parsed(joined, "float64") if _PLAIN_FLOATS[mark](joined) else None


def _json_or_text(cell: str) -> Any:
    return loads(cell) if cell.startswith(("[", '{"$')) else cell


def _tag_or_text(cell: str) -> Any:
    return loads(cell) if cell.startswith('{"$') else cell


@dataclass
class Cells:
    """The types that still fit a column, given the cells that have been added.

    Attributes:
        present: How many cells have been added.
        numbers: For each decimal mark with which every cell is a number, the dtype they need.
        plain_marks: The decimal marks with which every cell is a plain number.
        marked: The line and text of the first cell with a point or a comma in it.
        odd: The line and text of the first cell that does not look like a number.
        json: For each JSON reader that can parse every cell, a survey of the values.
    """

    present: int = 0
    numbers: dict[str, Numbers] = field(default_factory=lambda: {".": Numbers(), ",": Numbers()})
    plain_marks: set[str] = field(default_factory=lambda: {".", ","})
    is_boolean: bool = True
    marked: tuple[int, str] | None = None
    odd: tuple[int, str] | None = None
    odd_count: int = 0
    json: dict[CellReader, ColumnSurvey] = field(
        default_factory=lambda: {_json_or_text: ColumnSurvey(), _tag_or_text: ColumnSurvey()}
    )

    def add(self, cells: Spans, lines: Ints) -> None:
        """Take some cells that are not missing, and their line numbers."""
        if not len(cells):
            return
        self.present += len(cells)
        joined = _joined(cells)

        def cell_at(position: int) -> tuple[int, str]:
            row = joined.count(_START, 0, position + 1) - 1
            return int(lines[row]), cells[row : row + 1].tolist()[0].decode().strip()

        if self.is_boolean:
            self.is_boolean = _are_booleans(cells[:1]) and _are_booleans(cells)
        if self.numbers:
            self._add_numbers(joined)
        if not self.numbers:
            self.odd_count += len(cells) - len(_NUMBER_LIKE_CELLS(joined))
            found = None if self.odd else _FIRST_OTHER_CELL(joined)
            if found:
                self.odd = cell_at(found.start())
        elif not self.marked:
            marks = {joined.find(b"."), joined.find(b",")} - {-1}
            if marks:
                self.marked = cell_at(min(marks))
        self._add_json(cells)

    def _add_numbers(self, joined: bytes) -> None:
        ints = _parsed(joined, "int64") if _PLAIN_INTEGERS(joined) else None
        for mark, numbers in list(self.numbers.items()):
            try:
                if ints is not None:
                    numbers.add_ints(ints)
                elif _PLAIN_FLOATS[mark](joined):
                    # Once float32 is ruled out, the values cannot change the dtype.
                    numbers.add_floats(_parsed(joined, "float64") if numbers.fits_float32 else [0])
                else:
                    self.plain_marks.discard(mark)
                    _add_each_number(numbers, joined, mark)
            except ValueError:
                del self.numbers[mark]

    def _add_json(self, cells: Spans) -> None:
        if not self.json:
            return
        starts = first_bytes(cells)
        may_be_json = ((starts == ord("[")) | (starts == ord("{"))).any()
        texts = [cell.decode() for cell in (cells if may_be_json else cells[:1]).tolist()]
        for read, survey in list(self.json.items()):
            try:
                survey.add(list(map(read, texts)))
            except ValueError:
                del self.json[read]

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark, if the cells have fractions and are numbers with that mark alone."""
        marks = [mark for mark, numbers in self.numbers.items() if numbers.has_floats]
        return marks[0] if self.marked and len(self.numbers) == len(marks) == 1 else None

    def reading(self, mark: str, count: int) -> tuple[Field, CellReader]:
        """Return the field for a column of `count` rows, and the function that reads a cell."""
        is_optional = self.present < count
        found: Field = Text(optional=is_optional)
        if self.present and mark in self.numbers:
            found = Array(self.numbers[mark].dtype, optional=is_optional)
        elif self.present and self.is_boolean:
            found = Array("bool", optional=is_optional)
        elif self.json:
            read, survey = next(iter(self.json.items()))
            survey.present = self.present
            found = survey.field(count)
            if found != Text(optional=is_optional):
                return found, read
        return found, reader_for(found, mark)


def _are_booleans(cells: Spans) -> bool:
    return all(cell.decode().strip().lower() in _BOOLEANS for cell in set(cells.tolist()))


def _add_each_number(numbers: Numbers, joined: bytes, mark: str) -> None:
    values = []
    for found in re.finditer(rb"[^\xff]+", joined):
        cell = found[0].decode().strip()
        if not _IS_NUMBER[mark](cell):
            raise ValueError("it is not a number")
        values.append(_number(cell, mark))
    numbers.add_ints([value for value in values if isinstance(value, int)])
    numbers.add_floats([value for value in values if isinstance(value, float)])


def reader_for(field: Field, mark: str) -> CellReader:
    """Return the function that reads a cell as a field's value. For plain text it is `str`."""
    if isinstance(field, Text) and not field.shape:
        return str
    if isinstance(field, Steps) or (isinstance(field, Array | Text) and field.shape):
        return loads
    if not isinstance(field, Array):
        return _json_or_text if vars(field)["shape"] else _tag_or_text
    if field.dtype.kind in "Mmc":
        return lambda cell: _tag_or_text(cell.strip())

    def read(cell: str) -> Any:
        cell = cell.strip()
        if cell.isdecimal():  # declared as a number, so `007` is one
            return int(cell)
        if _IS_NUMBER[mark](cell):
            return _number(cell, mark)
        if cell.lower() not in _BOOLEANS:
            raise SchemaError("it is not a number")
        return _BOOLEANS[cell.lower()]

    return read
