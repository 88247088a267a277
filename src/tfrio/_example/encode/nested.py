"""Nested dicts as flat features, named as they are from an Arrow struct.

    {"a": {"b": 1, "c": 2}}             {"a/b": 1, "a/c": 2}
    {"a": [{"b": 1}, {"b": 2}]}         {"a/b": [1, 2]}

A column of dicts is a list of dicts, so the same rule flattens examples and tables.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfrio._limits import MAX_JSON_DEPTH
from tfrio.errors import LimitError, SchemaError


def holds_dicts(value: Any, depth: int = 0) -> bool:
    """Whether it is a dict, or a list of dicts at any depth, judging by its first real item."""
    if not is_list(value):
        return isinstance(value, Mapping)
    first = next((item for item in value if not is_blank(item)), None)
    return depth < MAX_JSON_DEPTH and holds_dicts(first, depth + 1)


def is_blank(value: Any) -> bool:
    """Whether it is None or an empty list. Either can stand where dicts would."""
    return value is None or (is_list(value) and not len(value))


def flattened(items: Iterable[tuple[str, Any]], depth: int = 0) -> dict[str, Any]:
    """The (name, value) pairs as a dict, with each nested value replaced by its parts."""
    flat: dict[str, Any] = {}
    for name, value in items:
        if depth > MAX_JSON_DEPTH:
            raise LimitError(f"the dicts nest deeper than the limit of {MAX_JSON_DEPTH}")
        for part, content in _parts(name, value, depth + 1):
            if part in flat:
                raise SchemaError(
                    "a feature and a part of a dict both have this name", feature=part
                )
            flat[part] = content
    return flat


def _parts(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if not holds_dicts(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise SchemaError(f"a dict's keys must be strings, not {key!r:.40}", feature=name)
        yield from flattened(((f"{name}/{k}", v) for k, v in value.items()), depth).items()
    else:
        if not all(is_blank(item) or holds_dicts(item) for item in value):
            raise SchemaError("it mixes dicts with other values", feature=name)
        rows = [flattened([(name, item)], depth) for item in value]
        names = dict.fromkeys(part for row in rows for part in row)
        # If a row has None or [] for the dict `a`, then `a/b` and the like get that value.
        blanks = {n for row in rows for n in row if not is_blank(row[n])}.symmetric_difference(
            names
        )
        parents = {part[:at] for part in names for at, c in enumerate(part) if c == "/"} & blanks
        for part in names:
            if part not in parents:
                above = [parent for parent in parents if part.startswith(parent + "/")]
                yield (
                    part,
                    [next((row[n] for n in (part, *above) if n in row), None) for row in rows],
                )


def is_list(value: Any) -> bool:
    """Return whether it is a list, a tuple or a 1-D array of objects."""
    is_objects = type(value) is np.ndarray and value.dtype == object and value.ndim == 1
    return is_objects or isinstance(value, list | tuple)
