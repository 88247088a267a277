"""Kinds of error that are not public names, and the way a codec blames rows of a block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfrio.errors import Error, FormatError, UsageError

_MOST_KEYS = 5  # that a message lists
_LONGEST_KEY = 200  # characters that are compared and shown; comparing takes quadratic time


class MissingShardError(Error, FileNotFoundError):
    """A shard of a set is absent: both a missing file and a damaged dataset."""


class BadRows(Exception):
    """Rows of a block that failed one check.

    A codec knows rows, not files. It names every row that fails, so that skipping them all takes
    one more pass; its caller adds the path, record and offset.

    Attributes:
        rows: The failing rows.
        explain: Gives the error of `rows[i]`, from i.
    """

    def __init__(self, rows: NDArray[Any], explain: Callable[[int], Error]) -> None:
        self.rows = rows
        self.explain = explain

    @classmethod
    def each(cls, errors: dict[int, Error]) -> BadRows:
        """From errors that were found one row at a time."""
        return cls(np.array(list(errors)), list(errors.values()).__getitem__)


def _unusual(row: int) -> Error:
    return FormatError("the record has an unusual form")


def reject(is_bad: NDArray[Any], explain: Callable[[int], Error] = _unusual) -> None:
    """Raise `BadRows` if any flag is set. `explain` takes a position in the flattened flags."""
    if np.count_nonzero(is_bad):
        rows = np.flatnonzero(is_bad)
        raise BadRows(rows, lambda i: explain(int(rows[i])))


@contextmanager
def map_bad_rows(owner_of: Callable[[NDArray[Any]], NDArray[Any]]) -> Iterator[None]:
    """Pass the blame for bad parts (values, steps, entries) on to the rows that own them."""
    try:
        yield
    except BadRows as bad:
        bad.rows = owner_of(bad.rows)
        raise


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """An integer argument, checked."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise UsageError(f"{name} must be at least {least}, not {value}")
    return int(value)


def nearest_keys(key: str, keys: Iterable[str]) -> str:
    """Words for a message about a `key` that is not among `keys`. Empty if there are no keys.

    For example "the nearest keys that exist are 'label', 'labels'". If none is spelt much like
    `key`, the least unlike are given.
    """
    from difflib import get_close_matches

    by_spelling: dict[str, list[str]] = {}
    for other in sorted(set(keys) - {key}):
        by_spelling.setdefault(other.lower()[:_LONGEST_KEY], []).append(other)
    spelling = key.lower()[:_LONGEST_KEY]
    within = [other for other in by_spelling if spelling in other.split("/")]  # "image/label"
    close = [*get_close_matches(spelling, by_spelling, _MOST_KEYS), *within]
    close = close or get_close_matches(spelling, by_spelling, _MOST_KEYS, cutoff=0)
    found = [other for name in dict.fromkeys(close) for other in by_spelling[name]][:_MOST_KEYS]
    listed = ", ".join(repr(other[:_LONGEST_KEY]) for other in found)
    if len(found) > 1:
        return f"the nearest keys that exist are {listed}"
    return f"the nearest key that exists is {listed}" if found else ""


def with_nearest_keys(message: str, key: str, keys: Iterable[str]) -> str:
    """The message, followed by the nearest keys in brackets if there are any."""
    nearest = nearest_keys(key, keys)
    return f"{message} ({nearest})" if nearest else message


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, from the extra tfrio[{extra}]: pip install {package}"
        ) from error
