"""Length-delimited protobuf fields, read across many messages at once.

    tag (1 byte) | length (varint) | body          `0a 03 61 62 63` is field 1, b"abc"

One cursor is held for each message, and all advance together, so Python's cost is per field, not
per message. No cursor leaves its own message unnoticed: one that overshoots is rejected.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfrio._faults import blaming, reject
from tfrio._wire.ranges import Buffer, Flags, Ints, Values, every, offsets_from_lengths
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
    lengths = (byte & 0x7F).astype(np.int64)
    for shift in _LATER_SHIFTS:
        byte = data.take(bodies) * goes_on
        lengths |= (byte & 0x7F).astype(np.int64) << shift  # widened first: uint8 would drop bits
        bodies += goes_on
        goes_on = byte >= 0x80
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


@dataclass(slots=True)
class Items:
    """The bodies of a repeated field 1, from many messages, in the order that they were met.

    Attributes:
        messages: The message that holds each item.
        ranks: Each item's place in its message; None if the items form a full (rank, message) grid.
    """

    starts: Ints
    ends: Ints
    messages: Ints
    ranks: Ints | None

    def by_message(self, count: int) -> tuple[Ints, Ints, Ints]:
        """Starts and ends sorted by message, and the count+1 offsets of the messages."""
        if self.ranks is None:
            each = len(self.starts) // count
            starts, ends = (a.reshape(each, count).T.ravel() for a in (self.starts, self.ends))
            return starts, ends, np.arange(count + 1) * each
        offsets = offsets_from_lengths(np.bincount(self.messages, minlength=count))
        places = offsets.take(self.messages) + self.ranks
        starts, ends = np.empty_like(self.starts), np.empty_like(self.ends)
        starts[places], ends[places] = self.starts, self.ends
        return starts, ends, offsets


def _walk_one(data: memoryview, at: int, end: int) -> list[int]:
    """The body start and end of each item, in turn. A bad tag or length overshoots `end`."""
    bounds: list[int] = []
    while at < end:
        length = data[at + 1] if data[at] == FIELD_1 else _TOO_LONG
        at += 2
        if 0x80 <= length < _TOO_LONG:
            length &= 0x7F
            for shift in _LATER_SHIFTS:
                byte = data[at]
                at += 1
                length |= (byte & 0x7F) << shift
                if byte < 0x80:
                    break
            else:
                length = _TOO_LONG
        bounds += (at, at + length)
        at += length
    return bounds


def walk(data: Buffer, starts: Ints, ends: Ints) -> Items:
    """Find the items of messages that hold a repeated field 1. Rejects any that hold more."""
    messages = np.flatnonzero(starts < ends)
    cursors, limits = starts[messages], ends[messages]
    is_bad = np.zeros(len(starts), np.bool_)
    found: list[tuple[Ints, Ints, Ints]] = []
    tags = []

    while len(messages) >= _FEW_CURSORS:
        tags.append(data.take(cursors))
        bodies, cursors = read_bounds(data, cursors)
        found.append((bodies, cursors, messages))
        has_more = cursors < limits
        if not every(has_more):
            is_bad[messages[cursors > limits]] = True
            messages, cursors, limits = messages[has_more], cursors[has_more], limits[has_more]
    step_sizes = [len(step) for step in tags]
    is_grid = bool(tags) and not len(messages) and step_sizes[-1] == len(starts)
    ranks = [] if is_grid else [np.repeat(np.arange(len(tags)), step_sizes)]

    walks = [
        _walk_one(data.data, *span) for span in zip(cursors.tolist(), limits.tolist(), strict=True)
    ]
    if not is_grid:
        counts = np.array([len(bounds) // 2 for bounds in walks], np.int64)
        bounds = np.array([bound for bounds in walks for bound in bounds], np.int64)
        offsets = offsets_from_lengths(counts)
        is_bad[messages] = bounds[2 * offsets[1:] - 1] > limits
        found.append((bounds[::2], bounds[1::2], np.repeat(messages, counts)))
        ranks.append(np.arange(offsets[-1]) - np.repeat(offsets[:-1] - len(tags), counts))

    reject(is_bad)
    item_starts, item_ends, holders = map(np.concatenate, zip(*found, strict=True))
    if tags:
        with blaming(holders.take):
            reject(np.concatenate(tags) != FIELD_1)
    return Items(item_starts, item_ends, holders, None if is_grid else np.concatenate(ranks))
