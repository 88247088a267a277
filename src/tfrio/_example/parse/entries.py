"""From the entries of a map in each record to a (key, record) table of their values."""

from __future__ import annotations

from collections.abc import Set
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrio._example.feature_lists import TooSparse
from tfrio._row_errors import BadRows, blaming, reject
from tfrio._wire.delimited import FIELD_1, Items, read_bounds, walk
from tfrio._wire.ranges import LOW_BYTES, Buffer, Ints, Values, every, load_words, owners
from tfrio.errors import FormatError

_MAX_KEY_BYTES = 127  # a longer key has a longer length, and is declined

# A key's *field* is its tag, its length and its bytes. _FIELD_MASKS[w][size] keeps, in word w,
# the bytes that belong to the field of a key of that size.
_FIELD_MASKS = LOW_BYTES[np.clip(np.arange(2, 130) - 8 * np.arange(17)[:, None], 0, 8)]

_HASH_BITS = 13
_HASH_ROUNDS = 64
_GOLDEN = 0x9E3779B97F4A7C15


class EntryTable(NamedTuple):
    """Where the values of some keys are, in some records.

    Attributes:
        starts, ends: The value fields in the order that they lie in memory, then an empty one.
        cells: For each (key, record), which of those fields it is. -1, the empty one, if none.
    """

    keys: list[str]
    starts: Ints
    ends: Ints
    cells: Ints
    other_keys: Set[str] = frozenset()

    @classmethod
    def of(cls, keys: list[str], starts: Ints, ends: Ints, cells: Ints) -> EntryTable:
        return cls(keys, np.append(starts, 0), np.append(ends, 0), cells)


def find_entries(data: Buffer, starts: Ints, ends: Ints, wanted: Set[str] | None) -> EntryTable:
    """The wanted keys of one map in each record, and where their values are."""
    count = len(starts)
    entries = walk(data, starts, ends)
    if not len(entries.starts):
        return EntryTable.of([], entries.starts, entries.ends, np.empty((0, count), np.int64))

    with blaming(partial(owners, entries.offsets)):
        key_sizes = data[1:].take(entries.starts).astype(np.int64)
        key_ends = entries.starts + key_sizes
        key_ends += 2
        reject((key_ends >= entries.ends) | (key_sizes > _MAX_KEY_BYTES))
        words = _key_fields(data, entries.starts, key_sizes)
        numbers = None
        keys = _shared_keys(data, entries, words)
        if keys is None:
            numbers, examples = _number_keys(words)
            keys = _read_keys(data, entries.starts[examples])
            if None in keys:
                reject(np.array([key is None for key in keys]).take(numbers))
        chosen = {key: n for n, key in enumerate(keys) if key is not None and _is_in(key, wanted)}
        if len(chosen) < len(keys):
            # These entries will not be read, but a second key in one would count: allow one field.
            reject(read_bounds(data, key_ends)[1] != entries.ends)

    others = {key for key in keys if key is not None and key not in chosen}
    if numbers is None:
        table = _shared_table(chosen, key_ends.reshape(count, -1), entries.ends.reshape(count, -1))
        return table._replace(other_keys=others)
    if wanted is None:
        TooSparse.check(len(chosen), count, len(numbers))
    rows = np.full(len(keys), -1)
    rows[list(chosen.values())] = np.arange(len(chosen))
    table = _scattered_table(list(chosen), rows.take(numbers), key_ends, entries)
    return table._replace(other_keys=others)


def _shared_keys(data: Buffer, entries: Items, words: list[Values]) -> list[str | None] | None:
    """The shortcut for records that all have the first record's keys, in its order."""
    width = entries.width
    if not width or not all(every(word[width:] == word[:-width]) for word in words):
        return None
    keys = _read_keys(data, entries.starts[:width])
    return None if None in keys or len(set(keys)) < width else keys


def _shared_table(chosen: dict[str, int], starts: Ints, ends: Ints) -> EntryTable:
    """From the (record, entry) spans of a shared layout, and the place of each chosen key."""
    count, width = len(starts), len(chosen)
    if width < starts.shape[1]:
        starts, ends = (span.take(list(chosen.values()), axis=1) for span in (starts, ends))
    cells = np.arange(width)[:, np.newaxis] + np.arange(count) * width
    return EntryTable.of(list(chosen), starts, ends, cells)


def _scattered_table(keys: list[str], rows: Ints, starts: Ints, entries: Items) -> EntryTable:
    """From each entry's row in the table, which is -1 if its key is not wanted."""
    count, ends = len(entries.offsets) - 1, entries.ends
    records = np.repeat(np.arange(count), np.diff(entries.offsets))
    if not every(is_wanted := rows >= 0):
        kept = np.flatnonzero(is_wanted)
        rows, records, starts, ends = rows[kept], records[kept], starts[kept], ends[kept]
    places, fields = rows * count + records, np.arange(len(rows))
    cells = np.full(len(keys) * count, -1)
    cells[places] = fields
    if np.count_nonzero(cells >= 0) < len(fields):  # a key came twice in one record
        with blaming(records.take):
            reject(cells.take(places) != fields)
    return EntryTable.of(keys, starts, ends, cells.reshape(-1, count))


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


def _key_fields(data: Buffer, starts: Ints, key_sizes: Ints) -> list[Values]:
    """Each entry's whole key field as words, padded with zeros."""
    words = load_words(data, starts, (int(key_sizes.max()) + 2 + 7) // 8)
    for word, masks in zip(words, _FIELD_MASKS, strict=False):
        word &= masks.take(key_sizes)
    return words


def _number_keys(words: list[Values]) -> tuple[Ints, Ints]:
    """A number for each entry's key, and one example entry for each number.

    Entries are hashed to slots, and one that lands in a slot becomes its example. Each entry is
    compared whole with that example; those that differ collided, and go round again.
    """
    unnumbered = np.arange(len(words[0]))
    numbers = unnumbered
    examples: list[int] = []
    for attempt in range(_HASH_ROUNDS):
        multiplier = np.uint64(_GOLDEN * (2 * attempt + 1) % 2**64)
        hashes = words[0] * multiplier
        for word in words[1:]:
            hashes ^= word
            hashes *= multiplier
        slots = (hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64)

        by_slot = np.full(1 << _HASH_BITS, -1)
        by_slot[slots] = np.arange(len(slots))
        used = np.flatnonzero(by_slot >= 0)
        chosen = by_slot[used]
        by_slot[used] = np.arange(len(used))
        found = by_slot.take(slots)
        differs = np.zeros(len(slots), np.bool_)
        for word in words:
            differs |= word != word[chosen].take(found)

        if attempt:
            numbers[unnumbered] = found + len(examples)
        else:
            numbers = found
        examples += unnumbered[chosen].tolist()
        if not differs.any():
            return numbers, np.array(examples)
        unnumbered, words = unnumbered[differs], [word[differs] for word in words]
    raise BadRows(unnumbered, lambda _: FormatError("too many keys"))
