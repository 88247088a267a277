"""The shortcut for Examples that follow the first record's layout, as a table's rows do.

They have the same keys in the same order, and each feature is one string or one packed run, either
short or always of one size. An entry's whole header then follows from its first length byte:

    0a 0a | 0a 01 61 | 12 05 | 1a 03 | 0a 01 | 07          {"a": [7]}

So one gather for each feature fetches the header and the number, and a few comparisons check it.
The general parser makes several times as many passes (`table`, `digits`, `raw`).
"""

from __future__ import annotations

from collections.abc import Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfrio._example.feature_lists import BYTES, FLOAT, INT, KIND_NAMES, Lists, Stored, Wanted
from tfrio._example.parse.features import read_runs
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, FIELD_2, read_bounds, read_one
from tfrio._wire.ranges import Buffer, Ints, Spans, Values, every, load_words, windows
from tfrio.ragged import Ragged

# With fewer records, the cost per feature outweighs the saving (`wide`).
_FEW_RECORDS = 256
_LONGEST_SHORT = 0x7F
_LONGEST_HEADER = 192  # within a buffer's padding


class _Entry(NamedTuple):
    """One feature of a record: all the bytes that lead up to its value, and the value's size."""

    key: str
    kind: int
    header: bytes
    size: int
    is_short: bool  # every length is one byte


class _NotAlike(Exception):
    """The shortcut does not apply."""


def parse(data: Buffer, starts: Ints, ends: Ints, wanted: Wanted) -> Stored | None:
    """The records whose maps lie in these spans, or None. It may decline some of them."""
    if len(starts) < _FEW_RECORDS:
        return None
    try:
        entries = _layout(data, starts, ends)
        features = _follow(data, starts, ends, entries, wanted.features)
    except _NotAlike:
        return None
    return Stored(len(starts), features, {}, {entry.key for entry in entries} - features.keys())


def width_of(payloads: Spans) -> int:
    """How many features these records have, if the shortcut seems to apply to them, or else 0."""
    if not len(payloads):
        return 0
    data, starts = payloads.data, payloads.starts
    try:
        return len(_layout(data, read_bounds(data, starts)[0], starts + payloads.sizes))
    except _NotAlike:
        return 0


def _layout(data: Buffer, starts: Ints, ends: Ints) -> list[_Entry]:
    """The first record's entries, if the last record's are like them."""
    try:
        first, last = (_entries(data.data, int(starts[i]), int(ends[i])) for i in (0, -1))
    except UnicodeDecodeError:
        raise _NotAlike from None
    if list(map(_outline, first)) != list(map(_outline, last)):
        raise _NotAlike
    return first


def _entries(data: memoryview, at: int, end: int) -> list[_Entry]:
    """One record, walked in Python."""

    def body(tag_at: int, tag: int) -> int:
        start, stop = read_one(data, tag_at)
        if data[tag_at] != tag or stop != entry_end:
            raise _NotAlike
        return start

    entries = []
    while at < end:
        entry, entry_end = read_one(data, at)
        key_start, key_end = read_one(data, entry)
        if not (data[at] == data[entry] == FIELD_1 and key_end < entry_end <= end):
            raise _NotAlike
        feature = body(key_end, FIELD_2)
        value = body(body(feature, kind := data[feature]), FIELD_1)
        if kind not in KIND_NAMES or value - at > _LONGEST_HEADER:
            raise _NotAlike
        key = str(data[key_start:key_end], "utf-8")
        is_short = value - at == 10 + key_end - key_start
        entries.append(_Entry(key, kind, data[at:value].tobytes(), entry_end - value, is_short))
        at = entry_end
    if len({entry.key for entry in entries}) < len(entries):
        raise _NotAlike
    return entries


def _outline(entry: _Entry) -> tuple[str, int, int]:
    return entry.key, entry.kind, 0 if entry.is_short else entry.size


def _follow(
    data: Buffer, cursors: Ints, ends: Ints, entries: list[_Entry], wanted: Set[str] | None
) -> dict[str, Lists]:
    """Move every record's cursor through the entries, reading those that are wanted."""
    endings = {(len(key), key[-1:]) for key in map(str.encode, wanted or ())}
    features = {}
    for entry in entries:
        key = entry.key.encode()
        is_wanted = wanted is None or entry.key in wanted
        if not is_wanted and entry.is_short and key and (len(key), key[-1:]) not in endings:
            sizes = _pass_over(data, cursors, key)
        else:
            sizes, first_word = _match(data, cursors, entry)
        starts = cursors + len(entry.header)
        cursors = starts + sizes
        if np.count_nonzero(cursors > ends):
            raise _NotAlike
        if is_wanted:
            features[entry.key] = _values(entry.kind, Spans(data, starts, sizes), first_word)
    if not every(cursors == ends):
        raise _NotAlike
    return features


@lru_cache(1 << 12)
def _header_words(header: bytes, is_short: bool) -> list[tuple[np.uint64, np.uint64, np.uint64]]:
    """For each word of a header: its mask, what a byte of value adds to it, and the rest of it."""
    width = len(header)
    # Each byte of a short value adds one to each of the four lengths.
    per_byte = sum(1 << 8 * at for at in (1, width - 5, width - 3, width - 1)) if is_short else 0
    numbers = (
        (1 << 8 * width) - 1,
        per_byte,
        int.from_bytes(header, "little") - header[-1] * per_byte,
    )
    words = (np.frombuffer(n.to_bytes((width + 7) // 8 * 8, "little"), "<u8") for n in numbers)
    return list(zip(*words, strict=True))


def _match(data: Buffer, cursors: Ints, entry: _Entry) -> tuple[Ints, Values]:
    """Check each record's header against the entry's. Returns the values' sizes and first words."""
    width, words = len(entry.header), _header_words(entry.header, entry.is_short)
    rows = windows(data, f"V{8 * len(words) + 8}")[cursors].view(np.uint8).reshape(len(cursors), -1)
    if entry.is_short:
        sizes = np.subtract(rows[:, 1], width - 2, dtype=np.int64)
        if sizes.view(np.uint64).max() > _LONGEST_SHORT - (width - 2):  # a negative one too
            raise _NotAlike
    else:
        sizes = np.full(len(cursors), entry.size)

    for stored, (mask, per_byte, rest) in zip(rows.view("<u8").T, words, strict=False):
        found = stored & mask
        if per_byte:
            found -= sizes.view(np.uint64) * per_byte
        if np.count_nonzero(found != rest):
            raise _NotAlike
    return sizes, rows[:, width : width + 8].view("<u8")[:, 0]


def _pass_over(data: Buffer, cursors: Ints, key: bytes) -> Ints:
    """The values' sizes, in entries whose key's size and last byte show that it is not wanted."""
    lengths = data[1:].take(cursors)
    is_alike = (data[3:].take(cursors) == len(key)) & (
        data[3 + len(key) :].take(cursors) == key[-1]
    )
    # One field must fill the rest, since a second key would count.
    rest = data[5 + len(key) :].take(cursors)
    if not every(
        is_alike & (lengths - rest == len(key) + 4) & (lengths <= _LONGEST_SHORT) & (rest < lengths)
    ):
        raise _NotAlike
    sizes: Ints = np.subtract(lengths, len(key) + 8, dtype=np.int64)
    return sizes


def _values(kind: int, runs: Spans, first_word: Values) -> Lists:
    count = len(runs)
    if kind == BYTES:
        return Lists(BYTES, Ragged._even(runs, count, 1))
    if kind == FLOAT and every(runs.sizes == 4):
        return Lists(FLOAT, Ragged._even(first_word.astype("<u4").view("<f4"), count, 1))
    if kind == INT and (longest := runs.sizes.max()) <= varint.MAX_VARINT_BYTES:
        later_words = load_words(runs.data, runs.starts + 8) if longest > 8 else []
        numbers, is_one = varint.decode_words([first_word.copy(), *later_words], runs.sizes)
        if every(is_one):
            return Lists(INT, Ragged._even(numbers, count, 1))
    return read_runs(kind, runs, None)
