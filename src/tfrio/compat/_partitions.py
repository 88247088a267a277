"""The ways in which a `RaggedFeature` divides its values. Each example is for [[1, 2], [], [3]]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrio._example.decode.shapes import for_each, nested
from tfrio._row_errors import reject
from tfrio._wire.ranges import Ints, offsets_from_lengths
from tfrio.errors import LimitError, SchemaError
from tfrio.ragged import Ragged

_MAX_EMPTY_ROWS = 1 << 16  # in one record; a row id can claim any number of them


class RowLengths(NamedTuple):
    """The feature `key` holds 2, 0, 1."""

    key: str


class RowSplits(NamedTuple):
    """The feature `key` holds 0, 2, 2, 3."""

    key: str


class RowStarts(NamedTuple):
    """The feature `key` holds 0, 2, 2."""

    key: str


class RowLimits(NamedTuple):
    """The feature `key` holds 2, 2, 3."""

    key: str


class ValueRowIds(NamedTuple):
    """The feature `key` holds 0, 0, 2."""

    key: str


class UniformRowLength(NamedTuple):
    """Every row has `length` values."""

    length: int


def partitioned(items: Ragged, partitions: Sequence[Any], encoded: list[Ragged]) -> Ragged:
    """Each record's values, divided. `encoded` has the features of the partitions with a key."""
    for partition in reversed(partitions):
        if isinstance(partition, UniformRowLength):
            items = _uniform(items, partition.length)
        elif isinstance(partition, RowLengths):
            items = nested(items, encoded.pop())
        else:
            records = [(partition, *r) for r in zip(encoded.pop(), items.lengths, strict=True)]
            lengths = for_each(lambda record: _row_lengths(*record), records)
            flat = np.concatenate([np.empty(0, np.int64), *lengths])
            items = nested(items, Ragged(flat, offsets_from_lengths(list(map(len, lengths)))))
    return items


def _uniform(items: Ragged, length: int) -> Ragged:
    counts = items.lengths
    reject(counts % length != 0, lambda i: SchemaError(f"{counts[i]} is no multiple of {length}"))
    values, rows = items.values, len(items.values) // length
    if isinstance(values, Ragged):
        return Ragged(Ragged._even(values, rows, length), items.offsets // length)
    return Ragged(values.reshape(rows, length, *values.shape[1:]), items.offsets // length)


def _row_lengths(partition: Any, stored: Ints, count: int) -> Ints:
    if not len(stored):
        return stored
    if isinstance(partition, RowSplits | RowStarts) and stored[0]:
        raise SchemaError(f"its first row starts at {stored[0]}, not at 0")
    if isinstance(partition, RowSplits):
        return np.diff(stored)
    if isinstance(partition, RowStarts):
        return np.diff(stored, append=count)
    if isinstance(partition, RowLimits):
        return np.diff(stored, prepend=0)
    if stored.min() < 0 or (np.diff(stored) < 0).any():
        raise SchemaError("its row ids must rise from 0")
    if stored[-1] > len(stored) + _MAX_EMPTY_ROWS:
        raise LimitError(f"its row ids make more than the limit of {_MAX_EMPTY_ROWS} empty rows")
    return np.bincount(stored)
