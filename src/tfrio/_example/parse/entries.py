"""Where each key's value lies in each record: from the entries of a map to a (key, record) table."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from tfrio._example.stored import TooSparse
from tfrio._faults import BadRows, blaming, reject
from tfrio._wire.delimited import FIELD_1, Items, read_bounds, walk
from tfrio._wire.ranges import LOW_BYTES, Buffer, Ints, Values, load_words
from tfrio.errors import FormatError

_MAX_KEY_BYTES = 127  # a longer key has a longer length, and is declined

# A key's *field* is its tag, its length and its bytes. _FIELD_MASKS[w][size] keeps, in word w, the
# bytes that belong to the field of a key of that size.
_FIELD_MASKS = LOW_BYTES[np.clip(np.arange(2, 130) - 8 * np.arange(17)[:, None], 0, 8)]

_HASH_BITS = 13
_HASH_ROUNDS = 64
_GOLDEN = 0x9E3779B97F4A7C15


class Table(NamedTuple):
    """The (key, record) spans of the value fields. A key that a record lacks has the span (0, 0)."""

    keys: list[str]
    starts: Ints
    ends: Ints


def find_entries(data: Buffer, starts: Ints, ends: Ints, wanted: Set[str] | None) -> Table:
    """The wanted keys of one map in each record, and where their values are."""
    count = len(starts)
    entries = walk(data, starts, ends)
    if not len(entries.starts):
        return Table([], *np.empty((2, 0, count), np.int64))
    return _shared_layout(data, entries, count, wanted) or _any_layout(data, entries, count, wanted)


def _shared_layout(
    data: Buffer, entries: Items, count: int, wanted: Set[str] | None
) -> Table | None:
    """The shortcut for records that all have the first record's keys, in its order."""
    if entries.ranks is not None:
        return None
    starts, ends = entries.starts.reshape(-1, count), entries.ends.reshape(-1, count)
    keys = _read_keys(data, starts[:, 0])
    if None in keys or len(set(keys)) < len(keys) or keys != _read_keys(data, starts[:, -1]):
        return None
    key_sizes = data.take(starts[:, :1] + 1).astype(np.int64)
    for word in _key_fields(data, starts, key_sizes):
        if (word != word[:, :1]).any():
            return None
    chosen = {key: row for row, key in enumerate(keys) if key is not None and _is_in(key, wanted)}
    with blaming(lambda cells: cells % count):
        key_ends = _key_ends(data, starts, key_sizes, ends, len(chosen) < len(keys))
    rows = list(chosen.values()) if len(chosen) < len(keys) else slice(None)
    return Table(list(chosen), key_ends[rows], ends[rows])


def _any_layout(data: Buffer, entries: Items, count: int, wanted: Set[str] | None) -> Table:
    """Tell the keys apart, then scatter each entry to its key's row."""
    starts, ends, records = entries.starts, entries.ends, entries.messages
    key_sizes = data[1:].take(starts).astype(np.int64)
    with blaming(records.take):
        reject(key_sizes > _MAX_KEY_BYTES)
        key_numbers, examples = _number_keys(_key_fields(data, starts, key_sizes))
        keys = _read_keys(data, starts[examples])
        if None in keys:
            reject(np.array([key is None for key in keys]).take(key_numbers))

    chosen = {key: row for row, key in enumerate(keys) if key is not None and _is_in(key, wanted)}
    with blaming(records.take):
        key_ends = _key_ends(data, starts, key_sizes, ends, len(chosen) < len(keys))
    if wanted is None:
        TooSparse.check(len(chosen), count, len(starts))
    elif len(chosen) < len(keys):
        renumbered = np.full(len(keys), -1)
        renumbered[list(chosen.values())] = np.arange(len(chosen))
        key_numbers = renumbered.take(key_numbers)
        kept = np.flatnonzero(key_numbers >= 0)
        key_ends, ends = key_ends[kept], ends[kept]
        records, key_numbers = records[kept], key_numbers[kept]

    with blaming(records.take):
        cells = key_numbers * count + records
        start_table, end_table = np.zeros((2, len(chosen) * count), np.int64)
        start_table[cells], end_table[cells] = key_ends, ends
        if np.count_nonzero(start_table) < len(cells):  # a key came twice in one record
            reject(start_table.take(cells) != key_ends)
    return Table(list(chosen), start_table.reshape(-1, count), end_table.reshape(-1, count))


def _key_ends(data: Buffer, starts: Ints, key_sizes: Ints, ends: Ints, has_unwanted: bool) -> Ints:
    """Rejects an entry that has nothing after its key, or that ends within it.

    An entry that will not be read is also checked to hold one field more: a second key would count.
    """
    key_ends = starts + (key_sizes + 2)
    reject(key_ends >= ends)
    if has_unwanted:
        reject(read_bounds(data, key_ends)[1] != ends)
    return key_ends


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
