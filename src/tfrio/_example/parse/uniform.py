"""The shortcut for Examples that differ only in their values, as arrays of one shape do.

Such records lie at a fixed stride, and form a matrix of bytes. The first is walked in Python, the
bytes around its values are compared down the matrix, and each feature is then a range of columns.
It saves most of the vectorised parser's cost per block (`raw`, `digits`, `embedding`).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfrio._example.stored import BYTES, FLOAT, INT, Lists, Stored, Wanted
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, FIELD_2, read_one
from tfrio._wire.ranges import Buffer, Spans, Values, every, load_words
from tfrio.ragged import Ragged

_FEW_RECORDS = 8
_LONG_VALUE = 32  # left out of the comparison, where a shorter one is masked


class _Value(NamedTuple):
    """Where a feature's one string or packed run is, in each record."""

    kind: int
    start: int
    end: int


def parse(payloads: Spans, wanted: Wanted) -> Stored | None:
    """The parsed records, or None if the shortcut does not apply. May decline some of them."""
    count, starts = len(payloads), payloads.starts
    if count < _FEW_RECORDS or not (size := payloads.common_size()):
        return None
    stride = int(starts[1] - starts[0])
    if stride < size or not every(starts[1:] - starts[:-1] == stride):
        return None
    first = int(starts[0])
    matrix = np.ndarray((count, size), np.uint8, payloads.data, first, (stride, 1))
    values = _walk_first(payloads.data.data[first:], size)
    if values is None or not _have_one_layout(matrix, list(values.values())):
        return None
    keys = [key for key in values if wanted.features is None or key in wanted.features]
    return Stored(count, {key: _read(payloads, matrix, values[key]) for key in keys}, {})


def _walk_first(record: memoryview, size: int) -> dict[str, _Value] | None:
    """None unless each feature is one string or one packed run, under a key of its own."""

    def body(at: int, tag: int, end: int) -> int:
        start, stop = read_one(record, at)
        if record[at] != tag or stop != end:
            raise ValueError
        return start

    values = {}
    try:
        at = body(0, FIELD_1, size)
        while at < size:
            entry, end = read_one(record, at)
            key_start, key_end = read_one(record, entry)
            if not (record[at] == record[entry] == FIELD_1 and key_end < end <= size):
                return None
            feature = body(key_end, FIELD_2, end)
            key, kind = str(record[key_start:key_end], "utf-8"), record[feature]
            start = body(body(feature, kind, end), FIELD_1, end)
            is_numbers = start < end and (kind == INT or (kind == FLOAT and (end - start) % 4 == 0))
            if key in values or not (kind == BYTES or is_numbers):
                return None
            values[key], at = _Value(kind, start, end), end
    except ValueError:  # invalid UTF-8 too
        return None
    return values


def _have_one_layout(matrix: Buffer, values: list[_Value]) -> bool:
    """Whether every record is the first, outside the values."""
    must_match = np.full(matrix.shape[1], 0xFF, np.uint8)
    edges = [0]
    for _, start, end in values:
        must_match[start:end] = 0
        if end - start > _LONG_VALUE:
            edges += (start, end)
    for start, end in zip(edges[::2], [*edges[1::2], matrix.shape[1]], strict=True):
        differences = matrix[:, start:end] ^ matrix[0, start:end]
        differences &= must_match[start:end]
        if differences.max(initial=0):
            return False
    return True


def _read(payloads: Spans, matrix: Buffer, value: _Value) -> Lists:
    kind, start, end = value
    count, size = len(payloads), end - start
    if kind == FLOAT:
        floats = matrix[:, start:end].view("<f4").flatten()
        return Lists(FLOAT, Ragged._even(floats, count, size // 4))
    if kind == INT and size == 1:
        numbers: Values = matrix[:, start].astype(np.int64)
        if numbers.max() < 0x80:
            return Lists(INT, Ragged._even(numbers, count, 1))
    spans = Spans(payloads.data, payloads.starts + start, np.full(count, size))
    if kind == BYTES:
        return Lists(BYTES, Ragged._even(spans, count, 1))
    if size <= varint.MAX_VARINT_BYTES:
        words = load_words(spans.data, spans.starts, (size + 7) // 8)
        numbers, is_one = varint.decode_words(words, spans.sizes)
        if every(is_one):
            return Lists(INT, Ragged._even(numbers, count, 1))
    numbers, offsets = varint.decode_packed(spans)
    return Lists.of_counts(INT, numbers, np.diff(offsets))
