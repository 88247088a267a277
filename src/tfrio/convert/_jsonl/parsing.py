"""Lines of JSON to columns of values. `{"a": {"b": 1}}` gives the column `a/b`.

`parse_each` defines the result, and words the errors. For speed, `parse_together` parses many lines
in one call wherever that is sure to give the same.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress, filterfalse
from operator import is_not, itemgetter
from typing import Any, NamedTuple

from tfrio import FormatError
from tfrio._hints import hinted
from tfrio._limits import MAX_JSON_DEPTH
from tfrio.convert._json_values import NamedFloat, loads

_PLAIN_DECODER = json.JSONDecoder(parse_constant=NamedFloat)
_SPACE_BEFORE_COLON = re.compile(r'"\s+:')


class PartName(str):
    """The name of a nested object's part, as opposed to a key that happens to hold a slash."""


class Keyed(NamedTuple):
    """The values of one key, nulls included, and the rows that have that key."""

    rows: Sequence[int]
    values: list[Any]


Parsed = tuple[dict[str, Keyed], int]  # the columns, and the number of rows


def parse_each(lines: list[str], first: int, path: str) -> Parsed:
    """Parse lines one at a time, passing over blank ones. The first is line number `first`."""
    rows = []
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            if line.startswith("["):
                raise ValueError("it is an array; `jq -c '.[]'` puts its items on lines")
            row = loads(line)
            if not isinstance(row, dict):
                raise ValueError("it is some other value")
            rows.append(_flattened(row) if line.count("{") > 1 else row)
        except ValueError as error:
            cause = f"line {number} is not one JSON object, as JSON Lines needs ({error})"
            if number == 1 and path.lower().endswith(".json"):
                cause = hinted(cause, "if it is COCO's annotations, set {} to coco", "from_format=")
            raise FormatError(cause, path=path) from None
    return _by_key(rows, range(len(rows))), len(rows)


def parse_together(lines: list[str], text: str) -> Parsed | None:
    """As `parse_each`, for the `lines` of `text`.

    Gives None if there is an error, a key that is given twice or starts with `$`, or an object
    inside a list.
    """
    # The lines become one array, with "$" between them. No line holds that string itself, so if it
    # comes back as every second item, then each line was exactly one value.
    if '"$"' in text or "\\u0024" in text:
        return None
    filled = list(filterfalse(str.isspace, filter(None, lines)))
    try:
        items = _PLAIN_DECODER.decode("[" + '\n,"$",'.join(filled) + "]")
    except (ValueError, RecursionError):
        return None
    rows = items[::2]
    if items[1::2] != ["$"] * (len(filled) - 1) or len(rows) != len(filled):
        return None
    columns: dict[str, Keyed] = {}
    keys = _add_columns(columns, rows, range(len(rows)), "", depth=0)
    # Each key has a colon after its closing quote. If a key was given twice, or is in an object
    # inside a list, then there are more such colons than keys that were counted.
    if keys is None or (keys != text.count(":") and keys != _colons_after_quotes(text)):
        return None
    return dict(sorted(columns.items(), key=lambda item: item[1].rows[0])), len(rows)


def _colons_after_quotes(text: str) -> int:
    return text.count('":') + len(_SPACE_BEFORE_COLON.findall(text))


def _add_columns(
    columns: dict[str, Keyed], objects: list[Any], rows: Sequence[int], prefix: str, depth: int
) -> int | None:
    """Add a column for each key of the objects. Returns the number of their keys, at any depth."""
    if set(map(type, objects)) != {dict} or depth > MAX_JSON_DEPTH:
        return None
    count = 0
    for key, column in _by_key(objects, rows).items():
        name = PartName(prefix + key) if prefix else key
        if name in columns or key.startswith("$"):
            return None
        count += len(column.values)
        first = next(filter(partial(is_not, None), column.values), None)
        if type(first) is list and first and type(first[0]) is dict:
            return None
        if type(first) is not dict:
            columns[name] = column
            continue
        if None in column.values:
            nulls = [row for row, value in zip(*column, strict=True) if value is None]
            columns[name] = Keyed(nulls, [None] * len(nulls))
            column = without_nulls(column)
        inner = _add_columns(columns, column.values, column.rows, f"{name}/", depth + 1)
        if inner is None:
            return None
        count += inner
    return count


def without_nulls(column: Keyed) -> Keyed:
    is_present = list(map(partial(is_not, None), column.values))
    return Keyed(*(list(compress(part, is_present)) for part in column))


def _by_key(objects: list[dict[str, Any]], rows: Sequence[int]) -> dict[str, Keyed]:
    if objects and len(set(map(len, objects))) == 1:
        with suppress(KeyError):  # usually, all have the keys of the first
            return {key: Keyed(rows, list(map(itemgetter(key), objects))) for key in objects[0]}
    columns: dict[str, Any] = {key: Keyed([], []) for key in dict.fromkeys(chain(*objects))}
    for row, found in zip(rows, objects, strict=True):
        for key, value in found.items():
            places, values = columns[key]
            places.append(row)
            values.append(value)
    return columns


def _flattened(row: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a/b": 1}`, and a list of objects as one list for each key."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"it nests deeper than the limit of {MAX_JSON_DEPTH}")
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if type(value) is list and value and all(type(item) is dict for item in value):
            keys = dict.fromkeys(key for item in value for key in item)
            if any(len(item) < len(keys) for item in value):
                raise ValueError(f"the objects in {name!r} differ in their keys")
            value = {key: [item[key] for item in value] for key in keys}
        parts = {name: value}
        if type(value) is dict:
            parts = {PartName(f"{name}/{k}"): v for k, v in _flattened(value, depth + 1).items()}
        twice = flat.keys() & parts.keys()
        if twice:
            raise ValueError(f"two values would be named {min(twice)!r}")
        flat |= parts
    return flat
