"""Shares such as `{"train": 0.9, "val": 0.1}`, and the whole numbers of records that they mean."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from tfrio._read.permutation import key_of, random_bits
from tfrio._wire.ranges import Flags, Ints, Values
from tfrio.errors import UsageError

_TOLERANCE = 1e-6  # of the sum, so that thirds may be typed as 0.3333333


def check_shares(shares: Mapping[str, float]) -> Values:
    """Return the shares as an array that sums to 1."""
    if not isinstance(shares, Mapping):
        raise TypeError(
            f'shares is a dict such as {{"train": 0.9, "val": 0.1}}, not {shares!r:.40}'
        )
    for name, share in shares.items():
        if isinstance(share, bool) or not isinstance(share, numbers.Real):
            raise TypeError(f"the share of {name!r} must be a number, not {share!r:.40}")
        if not 0 <= share <= 1:
            raise UsageError(f"the share of {name!r} is {share}, but shares run from 0 to 1")
    total = math.fsum(shares.values())
    if abs(total - 1) > _TOLERANCE:
        raise UsageError(f"the shares must sum to 1, not {total:.6g}")
    return np.array([float(share) / total for share in shares.values()])


def apportion(sizes: Ints, fractions: Values, seed: int) -> Ints:
    """Return a (class, part) table of counts, whose rows sum to the classes' sizes.

    Every count, and every part's total, is its exact share rounded up or down. Each class is first
    rounded alone, with a random offset so that small classes do not all favour one part. Then
    records move between parts until the totals are right too.
    """
    exact = np.round(sizes[:, np.newaxis] * fractions, 6)
    draws = random_bits(key_of(seed, 0, 7), np.arange(len(sizes))) >> np.uint64(48)
    offsets = (draws[:, np.newaxis] + 0.5) / 2**16
    ends = np.floor(sizes[:, np.newaxis] * np.cumsum(fractions) + offsets).astype(np.int64)
    ends[:, -1] = sizes
    counts: Ints = np.diff(ends, axis=1, prepend=0)
    wanted = np.round(int(sizes.sum()) * fractions, 6)
    for limit in (np.ceil(wanted), np.floor(wanted)):
        # First no part may be above its greatest total, and then none below its least.
        while _move(counts, exact, limit.astype(np.int64) - counts.sum(axis=0)):
            pass
    return counts


def _move(counts: Ints, exact: Values, room: Ints) -> bool:
    """Move records from a part with negative `room` to one with some. Returns whether any moved.

    A class can give a record where it was rounded up, and take one where it was rounded down. If no
    class can do both, the records go by way of other parts.
    """
    can_give, can_take = counts > exact, counts < exact
    paths = [[part] for part in np.flatnonzero(room < 0).tolist()]
    is_reached: Flags = room < 0
    for path in paths:  # a breadth-first search, which appends to the list as it goes
        if room[path[-1]] > 0:
            steps = list(pairwise(path))
            movers = [np.flatnonzero(can_give[:, a] & can_take[:, b]) for a, b in steps]
            amount = min(-room[path[0]], room[path[-1]], *map(len, movers))
            for (giver, taker), rows in zip(steps, movers, strict=True):
                counts[rows[:amount], giver] -= 1
                counts[rows[:amount], taker] += 1
            return True
        is_next = can_take[can_give[:, path[-1]]].any(axis=0) & ~is_reached
        is_reached |= is_next
        paths += [[*path, part] for part in np.flatnonzero(is_next).tolist()]
    return False
