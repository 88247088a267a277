"""The shortcut for Examples that all have the first record's keys, in the same order.

A table's rows are written like that. One cursor is held for each record, and they all move through
the entries together. The key at each step is known beforehand, so it only has to be checked. The
general parser must find out each entry's key, and takes about twice as long.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Set
from typing import NamedTuple

import numpy as np

from tfrio._columns import ragged_of_width
from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    KIND_NAMES,
    NO_KIND,
    NUMBER_DTYPES,
    Lists,
    Stored,
    Wanted,
)
from tfrio._example.parse import short
from tfrio._example.parse.features import read_lists, read_runs
from tfrio._wire.delimited import FIELD_1, FIELD_2, count_fields, read_bounds, read_one
from tfrio._wire.ranges import PADDING, Buffer, Ints, Spans, every, windows

# Each key has a fixed cost here, which the general parser shares among all the keys. With fewer
# records than this, that outweighs the saving, unless there are also few keys.
_FEW_RECORDS = 256
_FEW_KEYS = 8

# Floats and small integers have one size, so neighbouring entries of them are read together.
# Measured by the "digits" and "table" benchmarks.
_RUN_VALUE_BYTES = {FLOAT: 4, INT: 1}
_LEAST_RUN = 2
_MOST_RUN_BYTES = PADDING - 8


class _Entry(NamedTuple):
    """One feature of the first record.

    Attributes:
        key_field: The key's tag, length and bytes.
        kind: NO_KIND unless the feature is one string or one packed run.
        header: If it has a kind, all the bytes that come before that value.
        size: That of the whole entry.
    """

    key: str
    key_field: bytes
    is_wanted: bool
    kind: int
    header: bytes
    value: memoryview
    size: int

    @property
    def is_short(self) -> bool:
        return len(self.header) == len(self.key_field) + 8


class _NotAlike(Exception):
    """The shortcut does not apply."""


def parse(data: Buffer, cursors: Ints, ends: Ints, wanted: Wanted) -> Stored | None:
    """The records whose maps lie in these spans, or None. It may decline some of them."""
    if not _is_worth_trying(data, cursors, ends):
        return None
    try:
        return _follow(data, cursors, ends, wanted.features)
    except _NotAlike:
        return None


def find_whole_entries(data: Buffer, cursors: Ints, ends: Ints) -> dict[str, Spans] | None:
    """Return where each key's whole entry is in the maps in these spans, or None."""
    if not _is_worth_trying(data, cursors, ends):
        return None
    entries: dict[str, Spans] = {}
    first_end = int(ends[0])
    try:
        while int(cursors[0]) < first_end:
            key, key_field, _, _ = _key_at(data.data, int(cursors[0]), first_end)
            if key in entries:
                return None
            sizes = _measure_short(data, cursors, key_field)
            if sizes is None:
                sizes = _measure_any(data, cursors, ends, key_field)
            entries[key] = Spans(data, cursors, sizes)
            cursors = _within(cursors + sizes, ends)
    except _NotAlike:
        return None
    return entries if every(cursors == ends) else None


def _is_worth_trying(data: Buffer, cursors: Ints, ends: Ints) -> bool:
    key_count = count_fields(data.data, int(cursors[0]), int(ends[0]), _FEW_KEYS + 1)
    return len(cursors) >= _FEW_RECORDS or key_count <= _FEW_KEYS


def _measure_short(data: Buffer, cursors: Ints, key_field: bytes) -> Ints | None:
    """Return the sizes of entries that all have this key and a one-byte length, or None."""
    head = bytes([FIELD_1, 0, *key_field, FIELD_2, 0])  # with 0 for its two lengths
    lengths = data[1:].take(cursors)
    if not lengths.tobytes().isascii():
        return None
    heads = windows(data, f"V{len(head)}")[cursors].view(np.uint8).reshape(-1, len(head))
    sizes = lengths.astype(np.int64) + 2
    if not every(sizes - heads[:, -1] == len(head)):
        return None
    heads[:, 1] = heads[:, -1] = 0
    return sizes if heads.tobytes() == head * len(cursors) else None


def _measure_any(data: Buffer, cursors: Ints, ends: Ints, key_field: bytes) -> Ints:
    """Return the sizes of entries that all have this key, and then one value."""
    bodies, entry_ends = read_bounds(data, cursors)
    key_ends = bodies + len(key_field)
    is_usual = (data.take(cursors) == FIELD_1) & (key_ends < _within(entry_ends, ends))
    is_usual &= data.take(bodies - 1) != 0  # the last byte of a padded length
    if not every(is_usual) or not _all_start_with(data, bodies, key_field + bytes([FIELD_2])):
        raise _NotAlike
    if not every(read_bounds(data, key_ends)[1] == entry_ends):
        raise _NotAlike
    sizes: Ints = entry_ends - cursors
    return sizes


def _follow(data: Buffer, cursors: Ints, ends: Ints, wanted: Set[str] | None) -> Stored:
    """Move every record's cursor through the entries, and read those that are wanted."""
    entries = _list_entries(data.data, int(cursors[0]), int(ends[0]), wanted)
    # A wanted key that is not valid Unicode is in no record, like any other misspelt one.
    wanted_bytes = [key.encode(errors="surrogatepass") for key in wanted or ()]
    endings = {(len(key), key[-1:]) for key in wanted_bytes}
    keys = {entry.key for entry in entries}
    features: dict[str, Lists] = {}
    beyond = ends + 1  # a cursor that leaves its record stops here, within the buffer
    steady_kinds = {FLOAT, INT}  # whose numbers have not been seen to vary in size
    while entries:
        run = _choose_run(entries, steady_kinds)
        if len(run) >= _LEAST_RUN:
            count = _read_run(data, cursors, run, features)
            cursors = _within(cursors + sum(entries.popleft().size for _ in range(count)), ends)
            if count < len(run):
                steady_kinds.remove(run[count].kind)
            continue
        entry = entries.popleft()
        key_field = entry.key_field
        is_unlike_wanted = not entry.is_wanted and (key_field[1], key_field[2:][-1:]) not in endings
        if is_unlike_wanted and (after := _pass_over(data, cursors, key_field)) is not None:
            cursors = np.minimum(after, beyond, out=after)
            continue
        read = _read_short if entry.is_short else _read_same_size
        step = read(data, cursors, ends, entry) if entry.kind else None
        cursors, lists = step or _read_any(data, cursors, ends, entry)
        if lists:
            features[entry.key] = lists
    if not every(cursors == ends):
        raise _NotAlike
    return Stored(len(cursors), features, {}, keys - features.keys())


def _list_entries(data: memoryview, at: int, end: int, wanted: Set[str] | None) -> deque[_Entry]:
    """Return the entries of one record."""
    entries: dict[str, _Entry] = {}
    while at < end:
        key, key_field, key_end, entry_end = _key_at(data, at, end)
        if key in entries:
            raise _NotAlike
        kind, start = _find_value(data, key_end, entry_end)
        header, value = data[at:start].tobytes(), data[start:entry_end]
        is_wanted = wanted is None or key in wanted
        entries[key] = _Entry(key, key_field, is_wanted, kind, header, value, entry_end - at)
        at = entry_end
    return deque(entries.values())


def _key_at(data: memoryview, at: int, record_end: int) -> tuple[str, bytes, int, int]:
    """The key of the entry at `at`, its whole field, where that ends, and where the entry ends."""
    body, end = read_one(data, at)
    key_end = body + 2 + data[body + 1]
    is_usual = data[at] == data[body] == FIELD_1 and data[body + 1] <= short.LONGEST_LENGTH
    if not (is_usual and key_end < end <= record_end):
        raise _NotAlike
    key_field = data[body:key_end].tobytes()
    try:
        return key_field[2:].decode(), key_field, key_end, end
    except UnicodeDecodeError:
        raise _NotAlike from None


def _find_value(data: memoryview, key_end: int, end: int) -> tuple[int, int]:
    """Return the kind of an entry that holds one value, and where that starts."""
    tags, inner = [], key_end
    for _ in range(3):  # the Feature, its list, and the list's value
        tags.append(data[inner])
        inner, stop = read_one(data, inner)
        if stop != end:
            return NO_KIND, key_end
    if tags[0] == FIELD_2 and tags[1] in KIND_NAMES and tags[2] == FIELD_1:
        return tags[1], inner
    return NO_KIND, key_end


def _choose_run(entries: Iterable[_Entry], kinds: Set[int]) -> list[_Entry]:
    """Return the leading entries that are each one float, or one integer below 128."""
    run, size = [], 0
    for entry in entries:
        size += entry.size
        if entry.kind not in kinds or size > _MOST_RUN_BYTES:
            break
        if len(entry.value) != _RUN_VALUE_BYTES[entry.kind] or not _is_one_number(entry):
            break
        run.append(entry)
    return run


def _read_run(data: Buffer, cursors: Ints, run: list[_Entry], features: dict[str, Lists]) -> int:
    """Read neighbouring entries with one gather, as far as every record has the first's headers.

    Adds the wanted ones to `features`, and returns how many entries were read.
    """
    words = -(-sum(entry.size for entry in run) // 8)
    rows = windows(data, f"V{8 * words}")[cursors].view("<u8").reshape(-1, words)
    varying_bits = (np.bitwise_or.reduce(rows) ^ np.bitwise_and.reduce(rows)).tobytes()
    fields, at = rows.view(np.uint8), 0
    for count, entry in enumerate(run):
        start = at + len(entry.header)
        if any(varying_bits[at:start]):
            return count
        if entry.kind == INT and varying_bits[start] >= 0x80:
            return count
        if entry.is_wanted:
            value = fields[:, start : start + len(entry.value)]
            numbers = value.view("<f4") if entry.kind == FLOAT else value
            column = numbers[:, 0].astype(NUMBER_DTYPES[entry.kind])
            features[entry.key] = Lists(entry.kind, ragged_of_width(column, len(column), 1))
        at += entry.size
    return len(run)


def _pass_over(data: Buffer, cursors: Ints, key_field: bytes) -> Ints | None:
    """The cursors after a short entry whose key is known not to be wanted, or None.

    The key's size and last byte show that, so the rest of it is not compared.
    """
    count, key_end = len(cursors), 2 + len(key_field)
    lengths = data[1:].take(cursors)
    if not lengths.tobytes().isascii():  # a length of more than one byte
        return None
    for at, byte in ((0, FIELD_1), (2, FIELD_1), (3, key_field[1]), (key_end - 1, key_field[-1])):
        if data[at:].take(cursors).tobytes() != bytes([byte]) * count:
            return None
    # One field must fill the rest of the entry, because a second key there would count.
    rest = data[key_end + 1 :].take(cursors)
    if not rest.tobytes().isascii() or (lengths - rest).tobytes() != bytes([key_end]) * count:
        return None
    lengths += 2
    after: Ints = cursors + lengths
    return after


# Each way to read an entry gives the cursors after it, and its values if they are wanted.
_Step = tuple[Ints, Lists | None]


def _read_short(data: Buffer, cursors: Ints, ends: Ints, entry: _Entry) -> _Step | None:
    """For an entry that is one short value in every record. See `short`."""
    width, size = len(entry.header), len(entry.value)
    empty_header = bytearray(entry.header)
    for length_at in (1, -5, -3, -1):
        empty_header[length_at] -= size
    is_number = entry.is_wanted and _is_one_number(entry)
    forms = short.forms_of(bytes(empty_header), entry.kind if is_number else None)
    # This comes first, because `take` waits for many cache misses at once, and `fetch` does not.
    sizes = data[width - 1 :].take(cursors).astype(np.int64)
    fields = short.fetch(data, cursors, forms)
    if np.count_nonzero(short.differences(fields, sizes, forms)):
        return None
    starts = cursors + width
    cursors = _within(starts + sizes, ends)
    if is_number:
        numbers = short.numbers_in(fields[:, width:], sizes, entry.kind)
        return cursors, Lists(entry.kind, ragged_of_width(numbers, len(numbers), 1))
    return cursors, _values(entry.kind, Spans(data, starts, sizes)) if entry.is_wanted else None


def _read_same_size(data: Buffer, cursors: Ints, ends: Ints, entry: _Entry) -> _Step | None:
    """For an entry that is one value of the same size in every record, as a raw array is."""
    if not _all_start_with(data, cursors, entry.header):
        return None
    starts, sizes = cursors + len(entry.header), np.full(len(cursors), len(entry.value), np.int64)
    cursors = _within(starts + sizes, ends)
    return cursors, _values(entry.kind, Spans(data, starts, sizes)) if entry.is_wanted else None


def _read_any(data: Buffer, cursors: Ints, ends: Ints, entry: _Entry) -> _Step:
    """For an entry that has the same key in every record, whatever it holds."""
    bodies, entry_ends = read_bounds(data, cursors)
    key_ends = bodies + len(entry.key_field)
    if not (
        _all_start_with(data, bodies, entry.key_field)
        and every((data.take(cursors) == FIELD_1) & (key_ends < _within(entry_ends, ends)))
    ):
        raise _NotAlike
    if entry.is_wanted:
        [lists] = read_lists(data, key_ends[np.newaxis], entry_ends[np.newaxis], FIELD_2)
        return entry_ends, lists
    if not every(read_bounds(data, key_ends)[1] == entry_ends):  # a second key would count
        raise _NotAlike
    return entry_ends, None


def _is_one_number(entry: _Entry) -> bool:
    value = entry.value
    if len(value) not in short.NUMBER_SIZES.get(entry.kind, ()):
        return False
    return entry.kind == FLOAT or min(value[:-1], default=0x80) >= 0x80 > value[-1]


def _all_start_with(data: Buffer, starts: Ints, prefix: bytes) -> bool:
    return windows(data, f"V{len(prefix)}")[starts].tobytes() == prefix * len(starts)


def _within(cursors: Ints, ends: Ints) -> Ints:
    """The cursors, once it is checked that none has left its record."""
    if np.count_nonzero(cursors > ends):
        raise _NotAlike
    return cursors


def _values(kind: int, runs: Spans) -> Lists:
    if kind == BYTES:
        return Lists(BYTES, ragged_of_width(runs, len(runs), 1))
    return read_runs(kind, runs, None)
