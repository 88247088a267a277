"""Our own randomness, so that an order is the same on any machine and any numpy.

Nothing has state: each result is a function of a key and a position, so any stretch of an order
can be computed alone. Stored resume states depend on these exact results.
"""

from __future__ import annotations

import math

import numpy as np

from tfrio._wire.ranges import Ints, Values

_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = 8


def _mix(words: Values) -> Values:
    """SplitMix64's finaliser, on a uint64 array."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> np.uint64(31)))


def key_of(*numbers: int) -> int:
    """One 64-bit key from integers of any size."""
    key = np.zeros(1, np.uint64)
    for number in numbers:
        for shift in range(0, max(number.bit_length(), 1), 64):
            key = _mix(key + np.uint64(((number >> shift) + _GOLDEN) % 2**64))
    return int(key[0])


def choices(key: int, positions: Values, count: int) -> Values:
    """For each position, a uint64 below `count`, which is at most 2**32."""
    bits = _mix(positions.view(np.uint64) * np.uint64(_GOLDEN) + np.uint64(key))
    return ((bits >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)


def permute(key: int, positions: Ints, count: int) -> Ints:
    """Where a permutation of `range(count)` sends each position.

    A position is a cell of a nearly square grid. Each round of this Feistel network turns every row
    (then every column) by a keyed amount, which can be undone, so no two cells ever meet. The few
    cells past `count` are sent round again.
    """
    sides = [math.isqrt(max(count - 1, 0)) + 1]
    sides.append(max(-(-count // sides[0]), 1))
    keys = _mix(np.uint64(key) + np.arange(_ROUNDS, dtype=np.uint64)).tolist()
    result = positions.astype(np.uint64)
    outside = np.arange(len(result))
    while len(outside):
        place = list(np.divmod(result[outside], np.uint64(sides[1])))
        for turn, round_key in enumerate(keys):
            axis = turn % 2
            turned = place[axis] + choices(round_key, place[1 - axis], sides[axis])
            place[axis] = np.minimum(turned, turned - np.uint64(sides[axis]))  # modulo, by wrapping
        result[outside] = cells = place[0] * np.uint64(sides[1]) + place[1]
        outside = outside[cells >= count]
    return result.view(np.int64)


def shuffled_range(key: int, count: int) -> Ints:
    """A whole permutation of `range(count)`."""
    return np.argsort(_mix(np.arange(count, dtype=np.uint64) * np.uint64(_GOLDEN) + np.uint64(key)))
