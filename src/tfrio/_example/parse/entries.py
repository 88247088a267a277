"""From the entries of a map in each record to a (record, key) table of their values."""

from __future__ import annotations

from collections.abc import Set
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrio._example.feature_lists import TooSparse
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.delimited import FIELD_1, FIELD_2, Items, read_bounds, walk
from tfrio._wire.ranges import Buffer, Ints, Values, owners, prefix_masks, windows
from tfrio.errors import FormatError

_MAX_KEY_BYTES = 127  # a longer key has a longer length, and is declined

_HASH_BITS = 13
_HASH_ROUNDS = 64
_FIRST_EXAMPLES = 4096  # entries, which nearly always hold every key
_GOLDEN = 0x9E3779B97F4A7C15


class EntryTable(NamedTuple):
    """Where the values of some keys are, in some records.

    Attributes:
        starts, ends: (record, key) arrays of where each value's field is. Both are 0 where the
            record lacks the key.
        other_keys: The keys that are there, but are not wanted.
    """

    keys: list[str]
    starts: Ints
    ends: Ints
    other_keys: Set[str] = frozenset()


def find_entries(
    data: Buffer, starts: Ints, ends: Ints, wanted: Set[str] | None, is_whole: bool = False
) -> EntryTable:
    """The wanted keys of one map in each record, and where their values are.

    Args:
        is_whole: Give where each whole entry starts, in place of its value. An entry is then
            rejected unless it is a key and one value, with no padding in its own length.
    """
    count = len(starts)
    entries = walk(data, starts, ends)
    if not len(entries.starts):
        return EntryTable([], np.empty((count, 0), np.int64), np.empty((count, 0), np.int64))

    with map_bad_rows(partial(owners, entries.offsets)):
        key_sizes = data[1:].take(entries.starts).astype(np.int64)
        key_ends = entries.starts + key_sizes
        key_ends += 2
        reject((key_ends >= entries.ends) | (key_sizes > _MAX_KEY_BYTES))
        numbers, examples = _number_keys(_key_fields(data, entries.starts, key_sizes))
        keys = _read_keys(data, entries.starts[examples])
        if None in keys:
            reject(np.array([key is None for key in keys]).take(numbers))
        chosen = {key: n for n, key in enumerate(keys) if key is not None and _is_in(key, wanted)}
        if is_whole:
            reject((data.take(key_ends) != FIELD_2) | (data.take(entries.starts - 1) == 0))
        if is_whole or len(chosen) < len(keys):
            # These entries will not be read, but a second key in one would count: allow one field.
            reject(read_bounds(data, key_ends)[1] != entries.ends)

    others = {key for key in keys if key is not None and key not in chosen}
    places = list(chosen.values())
    if wanted is None:
        TooSparse.check(len(chosen), count, len(numbers))
    columns = np.full(len(keys), -1, np.int64)
    columns[places] = np.arange(len(chosen), dtype=np.int64)
    firsts = entries.fields if is_whole else key_ends
    starts, ends = _scattered(len(chosen), columns.take(numbers), firsts, entries)
    return EntryTable(list(chosen), starts, ends, others)


def _scattered(width: int, columns: Ints, starts: Ints, entries: Items) -> tuple[Ints, Ints]:
    """The table's starts and ends, from each entry's column, which is -1 if it is not wanted.

    Rejects records that have a key twice.
    """
    count, ends = len(entries.offsets) - 1, entries.ends
    cells = np.repeat(np.arange(count, dtype=np.int64) * width, np.diff(entries.offsets))
    cells += columns
    if columns.min() < 0:
        kept = np.flatnonzero(columns >= 0)
        cells, starts, ends = cells[kept], starts[kept], ends[kept]
    table = np.zeros((2, count * width), np.int64)
    table[0][cells], table[1][cells] = starts, ends
    if np.count_nonzero(table[1]) < len(cells):
        with map_bad_rows(lambda twice: cells[twice] // width):
            reject(table[1].take(cells) != ends)
    return table[0].reshape(count, width), table[1].reshape(count, width)


def _is_in(key: str, wanted: Set[str] | None) -> bool:
    return wanted is None or key in wanted


def _read_keys(data: Buffer, starts: Ints) -> list[str | None]:
    """The key of each entry, or None where the entry does not start with a short UTF-8 key."""
    view = data.data
    keys: list[str | None] = []
    for start in starts.tolist():
        size = view[start + 1]
        try:
            is_key = view[start] == FIELD_1 and size <= _MAX_KEY_BYTES
            keys.append(str(view[start + 2 : start + 2 + size], "utf-8") if is_key else None)
        except UnicodeDecodeError:
            keys.append(None)
    return keys


def _key_fields(data: Buffer, starts: Ints, key_sizes: Ints) -> Values:
    """Each entry's key with its tag and length, as a row of uint64 words padded with zeros."""
    width = -(-(int(key_sizes.max()) + 2) // 16) * 16
    words = windows(data, f"V{width}")[starts].view("<u8")
    words &= prefix_masks(width)[2:].take(key_sizes).view("<u8")
    return words.reshape(len(starts), -1)


def _number_keys(words: Values) -> tuple[Ints, Ints]:
    """A number for each entry's key, and one example entry for each number.

    Entries are hashed to slots, and one that lands in a slot becomes its example. Each entry is
    compared whole with that example. Those that differ go round again, with another hash.
    """
    numbers = unnumbered = np.empty(0, np.int64)
    examples: list[int] = []
    for attempt in range(_HASH_ROUNDS):
        multiplier = np.uint64(_GOLDEN * (2 * attempt + 1) % 2**64)
        hashes = words[:, 0] * multiplier
        for word in words.T[1:]:
            hashes ^= word
            hashes *= multiplier
        hashes >>= np.uint64(64 - _HASH_BITS)
        slots = hashes.view(np.int64)

        candidates = slots if attempt else slots[:_FIRST_EXAMPLES]
        by_slot = np.zeros(1 << _HASH_BITS, np.int64)
        by_slot[candidates] = np.arange(1, len(candidates) + 1, dtype=np.int64)
        used = np.flatnonzero(by_slot)
        chosen = by_slot[used] - 1
        by_slot[used] = np.arange(len(used), dtype=np.int64)
        found = by_slot.take(slots)
        differs = words != words[chosen].take(found, axis=0)

        if attempt:
            numbers[unnumbered] = found + len(examples)
        else:
            numbers = found
        examples += (unnumbered[chosen] if attempt else chosen).tolist()
        if not np.count_nonzero(differs):
            return numbers, np.array(examples, np.int64)
        again = np.flatnonzero(differs) // words.shape[1]
        again = again[np.diff(again, prepend=-1) > 0]
        unnumbered, words = unnumbered[again] if attempt else again, words.take(again, axis=0)
    raise BadRows(unnumbered, lambda _: FormatError("too many keys"))
