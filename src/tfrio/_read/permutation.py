"""Our own random numbers, so that an order is the same on any machine and with any numpy.

There is no generator with a state. Each result is a function of a key and a position, so any part
of an order can be computed alone. Saved resume states depend on these exact results.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from tfrio._wire.ranges import Ints, Values

_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = 8
_MOST_TABLE_ITEMS = 1 << 15  # enough for a billion records, in 2 MiB of tables


def scramble(words: Values) -> Values:
    """SplitMix64's finaliser, on a uint64 array."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> np.uint64(31)))


@lru_cache(256)
def key_of(*numbers: int) -> int:
    """Return one 64-bit key from integers of any size."""
    key = np.zeros(1, np.uint64)
    for number in numbers:
        for shift in range(0, max(number.bit_length(), 1), 64):
            key = scramble(key + np.uint64(((number >> shift) + _GOLDEN) % 2**64))
    return int(key[0])


def random_bits(key: int, positions: Values) -> Values:
    """Return a uint64 for each position. No two positions get the same one."""
    return scramble(positions.astype(np.uint64) * np.uint64(_GOLDEN) + np.uint64(key))


def choices(key: int, positions: Values, count: int) -> Ints:
    """Return for each position a number below `count`, which is at most 2**32."""
    high_bits = random_bits(key, positions) >> np.uint64(32)
    chosen: Ints = ((high_bits * np.uint64(count)) >> np.uint64(32)).view(np.int64)
    return chosen


def shuffled_range(key: int, count: int) -> Ints:
    """Return a whole permutation of `range(count)`."""
    return np.argsort(random_bits(key, np.arange(count, dtype=np.int64)))


def permute(key: int, positions: Ints, count: int) -> Ints:
    """Return where a permutation of `range(count)` sends each position."""
    return _network(key, count).send(positions)


def permute_one(key: int, position: int, count: int) -> int:
    """`permute`, for one position."""
    return _network(key, count).send_one(position)


class _FeistelNetwork:
    """A permutation that needs no array of `count` items.

    Each position is a cell of a nearly square grid. One round rotates every column by a random
    amount, the next every row, and so on. A rotation can be undone, so two cells never meet. The
    grid has a few more cells than `count`; a position that lands on one goes through again.
    """

    def __init__(self, key: int, count: int) -> None:
        rows = math.isqrt(max(count - 1, 0)) + 1
        self._count = count
        self._sides = rows, max(-(-count // rows), 1)
        self._keys = scramble(np.uint64(key) + np.arange(_ROUNDS, dtype=np.uint64)).tolist()
        self._tables: list[Ints] = []  # each round's amounts, for every row or column
        if rows <= _MOST_TABLE_ITEMS:
            lines = np.arange(rows, dtype=np.int64)
            self._tables = [self._amounts(turn, lines) for turn in range(_ROUNDS)]
        views = [table.data for table in self._tables]  # which give Python integers
        self._table_pairs = list(zip(views[::2], views[1::2], strict=True))

    def _amounts(self, turn: int, lines: Ints) -> Ints:
        """Return how far one round rotates these rows or columns."""
        if self._tables:
            return self._tables[turn].take(lines)
        return choices(self._keys[turn], lines, self._sides[turn % 2])

    def send(self, positions: Ints) -> Ints:
        result = positions.astype(np.int64)
        outside = np.arange(len(result), dtype=np.int64)
        while len(outside):
            cell = list(np.divmod(result[outside], self._sides[1]))
            for turn in range(_ROUNDS):
                axis = turn % 2
                moved = (cell[axis] + self._amounts(turn, cell[1 - axis])).view(np.uint64)
                # A quick modulo: below the side, the subtraction wraps round to a huge number.
                cell[axis] = np.minimum(moved, moved - np.uint64(self._sides[axis])).view(np.int64)
            result[outside] = sent = cell[0] * self._sides[1] + cell[1]
            outside = outside[sent >= self._count]
        return result

    def send_one(self, position: int) -> int:
        if not self._tables:
            return int(self.send(np.array([position], np.int64))[0])
        rows, columns = self._sides
        row, column = divmod(position, columns)
        while True:
            for down, across in self._table_pairs:
                row = (row + down[column]) % rows
                column = (column + across[row]) % columns
            if (position := row * columns + column) < self._count:
                return position


_network = lru_cache(16)(_FeistelNetwork)
