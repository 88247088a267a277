"""Length-delimited protobuf fields, read across many messages at once.

    tag (1 byte) | length (varint) | body          `0a 03 61 62 63` is field 1, b"abc"

One cursor is held for each message, and all advance together, so Python's cost is per field, not
per message. No cursor leaves its own message unnoticed: one that overshoots is rejected.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from tfrio._row_errors import map_bad_rows, reject
from tfrio._wire.ranges import (
    Buffer,
    Flags,
    Ints,
    Values,
    every,
    expand_ranges,
    offsets_from_lengths,
    owners,
)
from tfrio._wire.varint import encode_one

FIELD_1, FIELD_2, FIELD_3 = 0x0A, 0x12, 0x1A

_TOO_LONG = 1 << 40  # stands for a length of more than five bytes; past the end of any message
_LATER_SHIFTS = (7, 14, 21, 28)

# With fewer cursors than this, a Python loop beats a vectorised step (`chess`, `audioset`).
_FEW_CURSORS = 24


def header(tag: int, size: int) -> bytes:
    """What goes before a body of `size` bytes."""
    return bytes([tag]) + encode_one(size)


def read_bounds(data: Buffer, tags_at: Ints) -> tuple[Ints, Ints]:
    """Where the body of the field at each position starts, and where it claims to end."""
    byte = data[1:].take(tags_at)
    bodies = tags_at + 2
    goes_on = byte >= 0x80
    if not np.count_nonzero(goes_on):
        return bodies, bodies + byte
    # The lengths are widened before each shift, which would otherwise drop bits. Two bytes are
    # by far the most common, and fit in 16 bits.
    lengths: Values = (byte & 0x7F).astype(np.uint16)
    for shift in _LATER_SHIFTS:
        byte = data.take(bodies)
        byte *= goes_on
        bodies += goes_on
        goes_on = byte >= 0x80
        bits: Values = (byte & 0x7F).astype(np.uint16 if shift == 7 else np.int64)
        lengths = lengths | bits << shift
        if not np.count_nonzero(goes_on):
            break
    else:
        lengths[goes_on] = _TOO_LONG
    return bodies, bodies + lengths


def enter(data: Buffer, starts: Ints, ends: Ints) -> tuple[Values, Ints, Flags]:
    """Step into the first field of each message: its tag, its body's start, and if it is alone.

    An empty message counts as one field with tag 0 and an empty body; a real tag 0 never passes.
    """
    tags = data.take(starts)
    bodies, stops = read_bounds(data, starts)
    is_alone = (stops == ends) & (tags != 0)
    if not every(is_alone):
        is_empty = starts == ends
        tags *= ~is_empty
        np.copyto(bodies, ends, where=is_empty)
        is_alone |= is_empty
    return tags, bodies, is_alone


def enter_only(data: Buffer, starts: Ints, ends: Ints, tag: int) -> Ints:
    """The body's start in messages that are one field `tag`, or empty. Rejects any other."""
    tags, bodies, is_alone = enter(data, starts, ends)
    reject(~is_alone | ((tags != tag) & (tags != 0)))
    return bodies


class Items(NamedTuple):
    """The items of a repeated field 1, from many messages, in the order that they lie in memory.

    Attributes:
        fields: Where each item's tag is. `starts` and `ends` are those of its body.
        offsets: Which items each of the n messages holds, as n+1 offsets.
    """

    fields: Ints
    starts: Ints
    ends: Ints
    offsets: Ints


def walk(data: Buffer, starts: Ints, ends: Ints) -> Items:
    """Find the items of messages that hold a repeated field 1. Rejects any that hold more."""
    counts = np.zeros(len(starts), np.int64)
    is_overshot = np.zeros(len(starts), np.bool_)
    messages = np.flatnonzero(starts < ends)
    cursors, limits = starts[messages], ends[messages]
    steps: list[tuple[Ints, Ints]] = []  # the messages that have an nth item, and where it is
    first_length_bytes, is_short = data[1:], True

    while len(messages) >= _FEW_CURSORS:
        steps.append((messages, cursors))
        if is_short and (lengths := first_length_bytes.take(cursors)).max() < 0x80:
            lengths += 2
            cursors = cursors + lengths
        else:
            cursors, is_short = read_bounds(data, cursors)[1], False
        has_more = cursors < limits
        if not every(has_more):
            done, going = np.flatnonzero(~has_more), np.flatnonzero(has_more)
            counts[messages[done]] = len(steps)
            is_overshot[messages[done]] = cursors[done] > limits[done]
            messages, cursors, limits = messages[going], cursors[going], limits[going]

    later: list[int] = []
    for message, at, end in zip(messages.tolist(), cursors.tolist(), limits.tolist(), strict=True):
        known = len(later)
        is_overshot[message] = _walk_one(data.data, at, end, later) > end
        counts[message] = len(steps) + len(later) - known
    reject(is_overshot)

    offsets = offsets_from_lengths(counts)
    fields = np.empty(offsets[-1], np.int64)
    for rank, (holders, found) in enumerate(steps):
        fields[rank:][offsets.take(holders)] = found
    fields[expand_ranges(offsets[messages] + len(steps), counts[messages] - len(steps))] = later
    with map_bad_rows(partial(owners, offsets)):
        reject(data.take(fields) != FIELD_1)
    if later or not is_short or not steps:
        return Items(fields, *read_bounds(data, fields), offsets)
    # Each item ends where the next begins, or else where its message ends.
    item_ends, filled = np.empty_like(fields), np.flatnonzero(counts)
    item_ends[:-1] = fields[1:]
    item_ends[offsets[1:][filled] - 1] = ends[filled]
    return Items(fields, fields + 2, item_ends, offsets)


def _walk_one(data: memoryview, at: int, end: int, fields: list[int]) -> int:
    """Add the position of each field from `at` on, and return where the last one ends."""
    while at < end:
        fields.append(at)
        length = data[at + 1]
        at = at + 2 + length if length < 0x80 else read_one(data, at)[1]
    return at


def count_fields(data: memoryview, at: int, end: int, most: int) -> int:
    """How many fields one message has, up to `most`. Their tags are not checked."""
    count = 0
    while at < end and count < most:
        at, count = read_one(data, at)[1], count + 1
    return count


def read_one(data: memoryview, tag_at: int) -> tuple[int, int]:
    """`read_bounds` for one field."""
    at, length = tag_at + 2, data[tag_at + 1]
    if length < 0x80:
        return at, at + length
    length &= 0x7F
    for shift in _LATER_SHIFTS:
        byte = data[at]
        at += 1
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            return at, at + length
    return at, at + _TOO_LONG


def count_features(data: memoryview, start: int, end: int, most: int) -> int:
    """How many entries a payload has, up to `most`, if it is an Example; and otherwise 0."""
    first_entry, map_end = read_one(data, start)
    return count_fields(data, first_entry, end, most) if map_end == end else 0
