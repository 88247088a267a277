"""What the cells of a CSV column are, judged from all of them: numbers, booleans, lists or text.

A number has no leading zero, and an integer no plus sign, so `01234` and `+4912345` are text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from tfrio import Array, SchemaError, Steps, Text
from tfrio.convert._inference import ColumnSurvey, Numbers
from tfrio.convert._json_values import loads
from tfrio.schema._fields import Field

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = "\u00a0\u2009\u202f'\u2019"  # between thousands, besides the other mark
_BOOLEANS = {"true": True, "false": False}
_JSON_STARTS = ("[", '{"$')
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,19})").fullmatch
# What `float` reads as it stands, with no overflow and no integer rounded.
_PLAIN_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?").fullmatch
_LOOKS_LIKE_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?").fullmatch


def _pattern(mark: str) -> Callable[[str], Any]:
    groups = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_GROUPING}][0-9]{{3}}){{1,6}}"
    whole, fraction = f"(?:0|[1-9][0-9]{{0,19}}|{groups})", f"[{mark}][0-9]+"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|{fraction})(?:e[-+]?[0-9]+)?"
    return re.compile(rf"(?!\+[0-9]+$)[-+−]?(?:{digits}|nan|inf|infinity)", re.I | re.A).fullmatch


_NUMBER = {mark: _pattern(mark) for mark in _OTHER_MARK}
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(f"{other}{_GROUPING}", ""))
    for mark, other in _OTHER_MARK.items()
}


def _number(cell: str, mark: str) -> int | float:
    plain = cell.translate(_PLAIN[mark])
    if _INTEGER(plain):
        return int(plain)
    if math.isinf(value := float(plain)) and "n" not in plain.lower():
        raise ValueError("it is too large for a float64")
    return value


def _json_or_text(cell: str) -> Any:
    return loads(cell) if cell.startswith(_JSON_STARTS) else cell


def _tag_or_text(cell: str) -> Any:
    return loads(cell) if cell.startswith('{"$') else cell


@dataclass
class Cells:
    """The readings of a column that every cell so far allows.

    Attributes:
        numbers: By decimal mark.
        is_plain: Whether `int` or `float` can read every cell as it stands.
        marked: The first cell with a point or a comma in it, and its line.
        odd: The first cell that does not look like a number, and its line.
        json: By the function that reads a cell.
    """

    present: int = 0
    numbers: dict[str, Numbers] = field(default_factory=lambda: {".": Numbers(), ",": Numbers()})
    is_plain: bool = True
    is_boolean: bool = True
    json: dict[Callable[[str], Any], ColumnSurvey] = field(
        default_factory=lambda: {_json_or_text: ColumnSurvey(), _tag_or_text: ColumnSurvey()}
    )
    marked: tuple[int, str] | None = None
    odd: tuple[int, str] | None = None
    odd_count: int = 0

    def add(self, cells: Sequence[str | None], lines: Sequence[int]) -> None:
        texts = [cell for cell in cells if cell is not None]
        bare = list(map(str.strip, texts))
        self.present += len(texts)
        self.is_boolean = self.is_boolean and all(cell.lower() in _BOOLEANS for cell in bare)
        self.is_plain &= bare == texts
        self._add_numbers(bare)
        placed = ((line, c.strip()) for line, c in zip(lines, cells, strict=True) if c is not None)
        if not self.numbers:
            self.odd_count += len(bare) - sum(map(bool, map(_LOOKS_LIKE_NUMBER, bare)))
            self.odd = self.odd or next((p for p in placed if not _LOOKS_LIKE_NUMBER(p[1])), None)
        elif not self.marked and not {".", ","}.isdisjoint("".join(bare)):
            self.marked = next((p for p in placed if "." in p[1] or "," in p[1]), None)
        is_text = not any(map(str.startswith, texts, repeat(_JSON_STARTS)))
        for read, survey in list(self.json.items()):
            try:
                survey.add(texts[:1] if is_text else list(map(read, texts)))
            except ValueError:
                del self.json[read]

    def _add_numbers(self, cells: list[str]) -> None:
        ints = list(map(int, cells)) if self.numbers and all(map(_INTEGER, cells)) else None
        is_plain = ints is not None or all(map(_PLAIN_FLOAT, cells))
        self.is_plain &= is_plain
        for mark, numbers in list(self.numbers.items()):
            try:
                if ints is not None:
                    numbers.add_ints(ints)
                elif is_plain and mark == ".":
                    numbers.add_floats(list(map(float, cells)))
                elif all(map(_NUMBER[mark], cells)):
                    values = [_number(cell, mark) for cell in cells]
                    numbers.add_ints([value for value in values if isinstance(value, int)])
                    numbers.add_floats([value for value in values if isinstance(value, float)])
                else:
                    del self.numbers[mark]
            except ValueError:
                del self.numbers[mark]

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark, if the cells have fractions and are numbers with that mark alone."""
        marks = [mark for mark, numbers in self.numbers.items() if numbers.has_floats]
        return marks[0] if self.marked and len(self.numbers) == len(marks) == 1 else None

    @property
    def needs_mark(self) -> bool:
        """Whether the decimal mark changes what they are."""
        return bool(self.marked and any(n.has_floats for n in self.numbers.values()))

    def reading(self, mark: str, count: int) -> tuple[Field, Callable[[str], Any]]:
        """The field for `count` rows, and the function that reads a cell."""
        is_optional = self.present < count
        if self.present and mark in self.numbers:
            found = Array(self.numbers[mark].dtype, optional=is_optional)
            if self.is_plain and mark == ".":
                return found, float if self.numbers[mark].has_floats else int
            return found, reader_for(found, mark)
        if self.present and self.is_boolean:
            return Array("bool", optional=is_optional), reader_for(Array("bool"), mark)
        for read, survey in self.json.items():
            survey.present = self.present
            return survey.field(count), read
        return Text(optional=is_optional), str


def reader_for(field: Field, mark: str) -> Callable[[str], Any]:
    """The function that reads a cell as a field's value, or raises `ValueError`."""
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
        if _NUMBER[mark](cell):
            return _number(cell, mark)
        if cell.lower() not in _BOOLEANS:
            raise SchemaError("it is not a number")
        return _BOOLEANS[cell.lower()]

    return read
