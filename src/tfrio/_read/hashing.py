"""A 128-bit hash of each row of a batch, which depends only on the row's values.

A hash is two uint64 *lanes*, so n hashes are a (2, n) array. Each value is scrambled together with
its place, and a row's hash is the sum of those. Equal numbers have one hash, so 0.0 and -0.0 do,
and so do all NaNs.

`random_split(group=)` chooses a group's part by these hashes, and promises that it never changes.
"""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256

import numpy as np

from tfrio._columns import Column, missing_rows, present_rows
from tfrio._read.permutation import random_bits, scramble
from tfrio._wire.ranges import Ints, Values
from tfrio.ragged import Ragged
from tfrio.schema._message_classes import is_message

_LANE_KEYS = np.array([[0x243F6A8885A308D3], [0x13198A2E03707344]], np.uint64)  # digits of pi
_SHORT_BYTES = 64  # a longer string is replaced by its digest, which C works out more quickly


def hash_rows(batch: Mapping[str, Column], count: int) -> Values:
    """Return the hash of each row. A missing value adds nothing, as if the batch lacked it."""
    total = np.zeros((2, count), np.uint64)
    for name, column in batch.items():
        key = _hash_strings([name.encode()])
        is_missing = missing_rows(column)
        rows = slice(None) if is_missing is None else ~is_missing
        total[:, rows] += scramble(_hash_present(present_rows(column)) + key)
    return total


def hash_column(column: Column) -> Values:
    """Return the hash of each value of a column, with 0 for a missing one."""
    is_missing = missing_rows(column)
    if is_missing is None:
        return _hash_present(present_rows(column))
    hashes = np.zeros((2, len(column)), np.uint64)
    hashes[:, ~is_missing] = _hash_present(present_rows(column))
    return hashes


def _hash_present(column: Column) -> Values:
    if not len(column):
        return np.zeros((2, 0), np.uint64)
    if isinstance(column, Ragged):
        return _hash_lists(hash_column(column.values), column.offsets)
    if column.dtype != object:
        return _hash_numbers(column)
    if column.ndim > 1:
        offsets = np.arange(len(column) + 1, dtype=np.int64) * column[:1].size
        return _hash_lists(hash_column(column.reshape(-1)), offsets)
    if isinstance(column[0], bytes):
        return _hash_strings(column.tolist())
    if isinstance(column[0], str):
        return _hash_strings([text.encode() for text in column.tolist()])
    if is_message(column[0]):  # the order of its fields in the record does not matter
        return _hash_strings([m.SerializePartialToString(deterministic=True) for m in column])
    return np.concatenate([_hash_array(item) for item in column], axis=1)


def _hash_array(item: Values | Ragged) -> Values:
    """Return the one hash of a value whose shape differs from row to row."""
    if isinstance(item, Ragged):
        return _hash_lists(hash_column(item), np.array([0, len(item)], np.int64))
    shape = _hash_numbers(np.array([[item.ndim, *item.shape]], np.int64))
    return scramble(shape + _hash_present(item.reshape(1, item.size)))


def _hash_lists(hashes: Values, offsets: Ints) -> Values:
    """Return the hash of each list, from those of the items and n+1 offsets."""
    lengths = np.diff(offsets)
    places = np.arange(offsets[-1], dtype=np.int64) - np.repeat(offsets[:-1], lengths)
    sums = np.zeros((2, len(places) + 1), np.uint64)
    np.cumsum(scramble(hashes + random_bits(1, places)), axis=1, out=sums[:, 1:])
    return scramble(np.diff(sums[:, offsets]) + _LANE_KEYS + lengths.astype(np.uint64))


def _hash_numbers(numbers: Values) -> Values:
    """Return the hash of each row of an array. One number hashes alike in any width of its type."""
    kind = numbers.dtype.kind
    if kind == "c":
        return _hash_numbers(np.stack([numbers.real, numbers.imag], axis=-1))
    if kind == "f":
        is_wide = numbers.ndim == 1 or numbers.dtype.itemsize > 8
        with np.errstate(invalid="ignore"):  # for signalling NaNs
            numbers = numbers.astype(np.float64 if is_wide else numbers.dtype) + 0  # -0.0 is 0.0
        numbers[np.isnan(numbers)] = np.nan
    elif numbers.ndim == 1 or kind in "Mm":
        numbers = numbers.astype(np.int64)
    flat = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<")).reshape(-1)
    rows = flat.view(np.uint8).reshape(len(numbers), flat.nbytes // len(numbers))
    if rows.shape[1] > _SHORT_BYTES:
        return _hash_strings([sha256(row.data).digest() for row in rows])
    words = np.zeros((len(rows), -(-rows.shape[1] // 8)), "<u8")
    words.view(np.uint8)[:, : rows.shape[1]] = rows
    return _hash_words(words)


def _hash_strings(strings: list[bytes]) -> Values:
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    longest = int(lengths.max())
    if longest > _SHORT_BYTES:
        strings = [s if len(s) <= _SHORT_BYTES else sha256(s).digest() for s in strings]
    width = max(-(-min(longest, _SHORT_BYTES) // 8), 1)
    words = np.array(strings, f"S{8 * width}").view("<u8").reshape(len(strings), width)
    return scramble(_hash_words(words) + random_bits(2, lengths))


def _hash_words(words: Values) -> Values:
    """Return the hash of each row of uint64 words. Zeros at the end of a row do not change it."""
    total = np.zeros((2, len(words)), np.uint64)
    keys = scramble(_LANE_KEYS + random_bits(3, np.arange(words.shape[1])))
    for place in range(words.shape[1]):
        key = keys[:, place : place + 1]
        total += scramble(words[:, place] + key) - scramble(key)
    return total + _LANE_KEYS
