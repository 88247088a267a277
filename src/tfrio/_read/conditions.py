"""`--where`: conditions such as `age>=40` and `label=cat`, as a filter. Nothing is run as code."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Batch, Column, missing_rows, present_rows
from tfrio._read.auto import choose_decoding
from tfrio._read.filtering import Condition, filtered
from tfrio._read.reader import Reader
from tfrio._wire.ranges import Flags, Values
from tfrio.errors import SchemaError, UsageError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Image, Steps, leaf_of

_OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONDITION = re.compile(r"""("[^"]*" *|'[^']*' *|[^=!<>]+)(==|!=|<=|>=|=|<(?!>)|>)(.*)""", re.S)
_TIME = re.compile(r"(\d{4}-\d\d(?:-\d\d)?|\d{4})(?:[T ]([\d:.]+) ?(?:Z|([+-])(\d\d):?(\d\d)?)?)?")
_BOOLEANS = {"true": "1", "false": "0"}
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_PARTS_OF_A_SECOND = ("s", "ms", "us", "ns", "ps", "fs", "as")
_PAST_ANY_INTEGER = 1 << 65


class Comparison(NamedTuple):
    """One condition. A value that `is_quoted` is text or a class name, and never a class number."""

    name: str
    sign: str
    value: str
    is_quoted: bool

    def refuse(self, cause: str) -> UsageError:
        """Return the error for a value that cannot be compared with the feature."""
        return UsageError(f"it cannot be compared with {self.value!r}: {cause}", feature=self.name)


def parse_condition(text: str) -> Comparison:
    """Return the parts of `NAME<VALUE`, or raise a `UsageError`."""
    match = _CONDITION.fullmatch(text.strip())
    if match is None or not match[3]:
        raise UsageError(
            f"{text!r} is not a condition: write a feature, one of = != < <= > >=, and a value, "
            "as in 'age>=40'"
        )
    name, value = match[1].strip(), match[3].strip()
    return Comparison(_unquote(name), match[2], _unquote(value), _unquote(value) != value)


def keep_where(reader: Reader, conditions: Sequence[str]) -> Reader:
    """Return a reader of the records that meet every condition. It pickles.

    The conditions are checked first. They may name features that the reader's `columns` omits.
    """
    if not conditions:
        return reader
    comparisons = tuple(map(parse_condition, conditions))
    names = list(dict.fromkeys(comparison.name for comparison in comparisons))
    decoding = choose_decoding(reader, names)
    test = Where(comparisons, reader.description.class_names)
    schema = decoding.schema
    if schema is not None:
        for comparison in comparisons:
            test.compare(comparison, _make_empty(comparison.name, schema.get(comparison.name)))
    elif reader.can_reread:
        _try_on_first_values(reader.without_reports().with_decoding(decoding), test)
    return reader.with_plan(filtered(reader.plan, Condition(test, names, decoding, reader.skips)))


@dataclass(frozen=True)
class Where:
    """A function for `filter`. A record passes if it has each feature, and meets each condition."""

    comparisons: tuple[Comparison, ...]
    class_names: Mapping[str, Sequence[str]]

    def __call__(self, batch: Batch) -> Flags:
        passes = np.ones(len(batch[self.comparisons[0].name]), np.bool_)
        for comparison in self.comparisons:
            has_value, values = _find_scalars(comparison.name, batch[comparison.name])
            passes &= has_value
            if len(values):
                passes[has_value] &= self.compare(comparison, values)
        return passes

    def compare(self, comparison: Comparison, values: Values) -> Flags:
        """Return which of a feature's values meet the condition."""
        kind = values.dtype.kind
        if kind == "O":
            return _compare_strings(comparison, values)
        if kind == "f":
            return _compare_floats(comparison, values)
        if kind == "M":
            return _compare_times(comparison, values)
        if kind == "m":
            number = _parse_number(comparison, f"give a count of the unit of {values.dtype}")
            return _compare_integers(comparison, values.view(np.int64), number) & ~np.isnat(values)
        if kind == "c":
            raise comparison.refuse("it holds complex numbers")
        if kind == "b":
            word = _BOOLEANS.get(comparison.value.lower(), comparison.value)
            if word not in _BOOLEANS.values():
                raise comparison.refuse("give true or false")
            return _compare_integers(comparison, values.astype(np.uint8), Fraction(word))
        return _compare_classes(comparison, values, self.class_names.get(comparison.name, ()))


def _unquote(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _make_empty(name: str, field: Field | None) -> Values:
    """Return no values, of the field's dtype. Raises unless the field can be a scalar."""
    if field is None:
        raise _not_scalar(name, "a group of features")
    if isinstance(field, Steps | Image) or leaf_of(field).shape not in ((), (1,), (None,)):
        raise _not_scalar(name, repr(field))
    return np.empty(0, field.dtype if isinstance(field, Array) else object)


def _not_scalar(name: str, found: str) -> SchemaError:
    return SchemaError(f"a condition needs a scalar, but it is {found}", feature=name)


def _try_on_first_values(reader: Reader, test: Where) -> None:
    """Read until each feature has been met, since only the records can tell its type."""
    decoder = reader.decoding.new_decoder()
    unseen = {comparison.name for comparison in test.comparisons}
    has_records = False
    for piece in reader.map(decoder):
        has_records = True
        batch = decoder.batch(piece.columns, len(piece.positions))
        test(batch)
        unseen = {name for name in unseen if not len(present_rows(batch[name]))}
        if not unseen:
            return
    if has_records:
        decoder.whole({})  # this refuses a column that no record has


def _find_scalars(name: str, column: Column) -> tuple[Flags, Values]:
    """Return which rows have a value, and those values. An empty list has none."""
    if isinstance(column, Ragged):
        if isinstance(column.values, Ragged) or (column.lengths > 1).any():
            raise _not_scalar(name, "a list")
        return column.lengths == 1, column.values
    is_missing = missing_rows(column)
    has_value = np.ones(len(column), np.bool_) if is_missing is None else ~is_missing
    return has_value, np.asarray(present_rows(column)).reshape(-1)


def _apply(comparison: Comparison, values: Values, other: Any) -> Flags:
    return np.asarray(_OPERATORS[comparison.sign](values, other), np.bool_)


def _is_ordering(comparison: Comparison) -> bool:
    return comparison.sign[0] in "<>"


def _compare_strings(comparison: Comparison, values: Values) -> Flags:
    if len(values) and isinstance(values[0], bytes):
        return _apply(comparison, values, comparison.value.encode(errors="surrogateescape"))
    return _apply(comparison, values, comparison.value)


def _compare_floats(comparison: Comparison, values: Values) -> Flags:
    """Compare in the feature's own precision, so that a float32 of 0.1 equals `0.1`."""
    try:
        number = float(comparison.value)
    except ValueError:
        raise comparison.refuse("give a number") from None
    if math.isnan(number):
        if _is_ordering(comparison):
            raise comparison.refuse("NaN has no order, so use = or !=")
        return _apply(comparison, np.isnan(values), True)
    with np.errstate(all="ignore"):
        rounded = values.dtype.type(number)
    if rounded == 0 or np.isinf(rounded):  # the number may be outside the feature's range
        return _apply(comparison, values.astype(np.float64), number)
    return _apply(comparison, values, rounded)


def _compare_classes(comparison: Comparison, values: Values, names: Sequence[str]) -> Flags:
    """Compare integers with a number, or with the number of the class that has this name."""
    value = comparison.value
    numbers = [number for number, name in enumerate(names) if name == value]
    if not numbers:
        listed = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
        advice = f"give a number or a class name ({listed})" if names else "give a number"
        if names and comparison.is_quoted:
            raise comparison.refuse(f"no class has that name ({listed})")
        return _compare_integers(comparison, values, _parse_number(comparison, advice))
    is_also_number = not comparison.is_quoted and value in map(str, range(len(names)))
    if is_also_number and numbers != [int(value)]:
        raise comparison.refuse(
            f'that is the name of one class and the number of another, so write "{value}" in '
            f"quotes for the name, or +{value} for the number"
        )
    if not _is_ordering(comparison):
        return _apply(comparison, np.isin(values, numbers), True)
    if len(numbers) > 1:
        raise comparison.refuse("several classes have that name, so give a number")
    return _compare_integers(comparison, values, Fraction(numbers[0]))


def _parse_number(comparison: Comparison, advice: str) -> Fraction:
    """Return a number that compares with any 64-bit integer exactly as the value does."""
    try:
        number = Decimal(comparison.value)
    except InvalidOperation:
        raise comparison.refuse(advice) from None
    if number.is_nan():
        raise comparison.refuse(advice)
    number = min(max(number, Decimal(-_PAST_ANY_INTEGER)), Decimal(_PAST_ANY_INTEGER))
    return Fraction(math.floor(number) + math.ceil(number), 2)


def _compare_integers(comparison: Comparison, values: Values, number: Fraction) -> Flags:
    """Compare exactly. numpy would round both sides to float64."""
    limits = np.iinfo(values.dtype)
    if not limits.min <= number <= limits.max:
        return np.full(len(values), _OPERATORS[comparison.sign](0, number))
    below = values.dtype.type(math.floor(number))
    if number.denominator == 1:
        return _apply(comparison, values, below)
    return _apply(comparison, np.where(values > below, 1, -1), 0)


def _compare_times(comparison: Comparison, values: Values) -> Flags:
    """Compare counts of the feature's unit, since numpy overflows when it changes a unit."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype("datetime64[D]")
    unit, multiple = np.datetime_data(values.dtype)
    if unit in _SECONDS:
        unit_seconds = Fraction(_SECONDS[unit])
    else:
        unit_seconds = Fraction(1, 1000 ** _PARTS_OF_A_SECOND.index(unit))
    count = _parse_time(comparison) / (unit_seconds * multiple)
    return _compare_integers(comparison, values.view(np.int64), count) & ~np.isnat(values)


def _parse_time(comparison: Comparison) -> Fraction:
    """Return the seconds since 1970. A time with no zone is in UTC."""
    refusal = comparison.refuse("give a time such as 2024-05-31 or 2024-05-31T14:30:00")
    match = _TIME.fullmatch(comparison.value)
    if match is None:
        raise refusal
    date, clock, sign, hours, minutes = match.groups("")
    clock, _, decimals = clock.partition(".")
    try:
        whole = np.datetime64(f"{date}T{clock}" if clock else date, "s")
        seconds = int(whole.astype(np.int64)) + Fraction(f"0.{decimals}0")
    except ValueError:
        raise refusal from None
    offset = 3600 * int(hours or 0) + 60 * int(minutes or 0)
    return seconds + offset if sign == "-" else seconds - offset
