"""The passes that choose records by their values, for `drop_duplicates` and `random_split`.

Each decodes only the features that it names, keeps a hash for each record, and gives positions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tfrio._columns import Batch, GrowingColumn, insert_missing, valid_rows
from tfrio._read.auto import choose_decoding
from tfrio._read.decoding import Decoding
from tfrio._read.hashing import hash_column, hash_rows
from tfrio._read.permutation import key_of, random_bits, scramble
from tfrio._read.reader import Reader
from tfrio._read.shares import apportion, check_shares
from tfrio._wire.ranges import Flags, Ints, Values
from tfrio.errors import LimitError, SchemaError, UsageError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Image, Steps, leaf_of

_CHUNK = 1 << 14  # records to work on at once, so that temporary arrays stay in the cache
_GROUPS, _ORDER = 5, 6  # keep these random numbers apart from those of shuffles and mixes


class _Hashes(NamedTuple):
    """One row for each record that could be decoded, and their positions if any could not."""

    rows: Values
    positions: Ints | None

    def locate(self, is_chosen: Flags) -> Ints:
        """Return the positions of some of the records."""
        return np.flatnonzero(is_chosen) if self.positions is None else self.positions[is_chosen]


def find_distinct(reader: Reader, columns: str | Iterable[str] | None) -> Ints:
    """Return the position of the first record with each distinct value of these features."""
    _check_source(reader, "drop_duplicates()")
    decoding = choose_decoding(reader, columns)
    if decoding.columns == ():
        raise UsageError("columns is empty: name some features, or pass None to compare them all")
    hashes = _hash_records(reader, decoding, lambda batch, count: hash_rows(batch, count).T)
    return hashes.locate(_mark_firsts(hashes.rows.reshape(-1, 2)))


def divide_at_random(
    reader: Reader, shares: Mapping[str, float], seed: int, group: str | None, stratify: str | None
) -> dict[str, Ints]:
    """Return the positions of each part, in ascending order."""
    fractions = check_shares(shares)
    if group is not None and stratify is not None:
        raise UsageError("give group or stratify, not both: whole groups cannot keep exact shares")
    _check_source(reader, "random_split()")
    if group is not None:
        hashes = _hash_scalars(reader, group)
        parts = _assign_groups(hashes.rows, fractions, seed)
    elif stratify is not None:
        hashes = _hash_scalars(reader, stratify)
        parts = _assign_classes(hashes.rows, fractions, seed)
    else:
        hashes = _Hashes(np.zeros(reader.plan.full_length(), np.uint64), None)
        parts = _assign_classes(hashes.rows, fractions, seed)
    return {name: hashes.locate(parts == number) for number, name in enumerate(shares)}


def _check_source(reader: Reader, job: str) -> None:
    reader.check_ends(job)
    if not reader.can_reread:
        raise UsageError(f"{job} reads the records twice, so a pipe must be saved to a file first")


def _hash_records(
    reader: Reader, decoding: Decoding, hash_batch: Callable[[Batch, int], Values]
) -> _Hashes:
    decoder = decoding.with_encoded_images().new_decoder(by_example=True)
    rows, positions = GrowingColumn(reader.known_length or 0), GrowingColumn()
    for piece in reader.map(decoder, may_divide=True):
        count = len(piece.positions)
        batch = decoder.batch(piece.columns, count)
        for start in range(0, count, _CHUNK):
            chunk = {name: column[start : start + _CHUNK] for name, column in batch.items()}
            rows.add(hash_batch(chunk, min(count - start, _CHUNK)))
        if reader.skips:
            positions.add(piece.positions)
    if not rows.rows:
        return _Hashes(np.zeros(0, np.uint64), None)
    decoder.whole({})  # without a schema, this refuses a column that no record has
    return _Hashes(rows.finish(), positions.finish() if reader.skips else None)


def _hash_scalars(reader: Reader, name: str) -> _Hashes:
    """Return 64 bits of the hash of one feature, which must have at most one value in a record."""
    if not isinstance(name, str):
        raise TypeError(f"group and stratify take the name of one feature, not {name!r:.40}")
    decoding = choose_decoding(reader, [name])
    schema = decoding.schema
    if schema is not None:
        field = schema.get(name)
        if field is None or isinstance(field, Steps | Image) or leaf_of(field).shape:
            found = "a group of features" if field is None else repr(field)
            raise SchemaError(f"it must be a scalar, but it is {found}", feature=name)

    def hash_batch(batch: Batch, count: int) -> Values:
        column = batch[name]
        if isinstance(column, Ragged):  # there is no schema
            is_present = valid_rows(column)
            if isinstance(column.values, Ragged) or np.any(column.lengths != is_present):
                raise SchemaError("it must be a scalar, but it is a list", feature=name)
            column = insert_missing(column.values, ~is_present)
        first_lane: Values = hash_column(column)[0]
        return first_lane

    return _hash_records(reader, decoding, hash_batch)


def _mark_firsts(hashes: Values) -> Flags:
    """Return whether each row of an (n, 2) array is the first with its value.

    Sorting plain numbers is many times quicker than a stable argsort. So each row's number takes
    the place of the low bits of its hash, and sorting then brings equal rows together, in order.
    """
    count = len(hashes)
    low_bits = np.uint64((1 << count.bit_length()) - 1)
    keys = hashes[:, 0] & ~low_bits
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    is_first = np.ones(count, np.bool_)
    clashes = [np.zeros(0, np.uint64)]  # high bits that different hashes share
    for start in range(0, count, _CHUNK):
        chunk = keys[start : start + _CHUNK + 1]
        pairs = np.flatnonzero((chunk[1:] ^ chunk[:-1]) <= low_bits)
        earlier, later = ((chunk[pairs + step] & low_bits).view(np.int64) for step in (0, 1))
        differences = hashes.take(earlier, axis=0) ^ hashes.take(later, axis=0)
        is_equal = (differences[:, 0] | differences[:, 1]) == 0
        is_first[later[is_equal]] = False
        clashes.append(chunk[pairs[~is_equal]] & ~low_bits)
    for high_bits in np.unique(np.concatenate(clashes)):
        start, stop = keys.searchsorted(high_bits), keys.searchsorted(high_bits | low_bits, "right")
        rows = (keys[start:stop] & low_bits).view(np.int64)
        rows = rows[is_first[rows]]
        _, firsts = np.unique(hashes[rows], axis=0, return_index=True)
        is_first[np.delete(rows, firsts)] = False
    return is_first


def _assign_groups(hashes: Values, fractions: Values, seed: int) -> Values:
    """Return each record's part, from its own hash and the seed alone."""
    bounds = (np.cumsum(fractions)[:-1] * 2.0**53).astype(np.uint64)
    key = np.uint64(key_of(seed, 0, _GROUPS))
    parts = np.empty(len(hashes), np.min_scalar_type(len(fractions)))
    for start in range(0, len(hashes), _CHUNK):
        draws = scramble(hashes[start : start + _CHUNK] + key) >> np.uint64(11)
        parts[start : start + _CHUNK] = bounds.searchsorted(draws, "right")
    return parts


def _assign_classes(hashes: Values, fractions: Values, seed: int) -> Values:
    """Return each record's part, so that every class, and the whole, is divided by the shares.

    The hashes are overwritten by sort keys: a class's number, random bits, and the row's number.
    """
    classes, sizes = np.unique(hashes, return_counts=True)
    row_bits, class_bits = len(hashes).bit_length(), len(classes).bit_length()
    if row_bits + class_bits > 63:
        raise LimitError(f"{len(hashes)} records in {len(classes)} classes are too many to split")
    low_bits = np.uint64((1 << row_bits) - 1)
    for start in range(0, len(hashes), _CHUNK):
        keys = hashes[start : start + _CHUNK]
        rows = np.arange(start, start + len(keys), dtype=np.uint64)
        numbers = classes.searchsorted(keys).astype(np.uint64) << np.uint64(64 - class_bits)
        draws = random_bits(key_of(seed, 0, _ORDER), rows) >> np.uint64(class_bits)
        keys[:] = numbers | (draws & ~low_bits) | rows
    hashes.sort()
    hashes &= low_bits
    numbers = np.arange(len(fractions), dtype=np.min_scalar_type(len(fractions)))
    parts = np.empty(len(hashes), numbers.dtype)
    counts = apportion(sizes, fractions, seed).reshape(-1)
    parts[hashes.view(np.int64)] = np.repeat(np.tile(numbers, len(classes)), counts)
    return parts
