"""Which source each position of a mix draws from.

The draws come in rounds of 1,024. Within a round each source has its share of the draws, in a
random order. The shares carry their fractions over from round to round, so the proportions are
exact in the long run. How often each source is drawn before any round is then a matter of
arithmetic, which is what lets a mix start at any position at once.
"""

from __future__ import annotations

import math
import numbers
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tfrio._read.permutation import key_of, random_bits
from tfrio._read.plan import ENDLESS
from tfrio._wire.ranges import Ints
from tfrio.errors import UsageError

_ROUND = 1024  # part of the order: changing it changes every mix


def reduce_weights(weights: list[Any]) -> list[int]:
    """Return the smallest whole numbers in exactly the same proportions."""
    ratios = []
    for weight in weights:
        if not isinstance(weight, numbers.Real):
            raise TypeError(f"a weight must be a number, not {weight!r:.40}")
        if not 0 <= float(weight) < math.inf:
            raise UsageError(f"a weight must be finite and at least 0, not {weight}")
        ratios.append(float(weight).as_integer_ratio())
    if not any(weights):
        raise UsageError("at least one weight must be above 0")
    scale = math.lcm(*(denominator for _, denominator in ratios))
    whole = [numerator * scale // denominator for numerator, denominator in ratios]
    divisor = math.gcd(*whole)
    return [weight // divisor for weight in whole]


@dataclass(frozen=True)
class Draws:
    """Which source each position of a mix draws from.

    Attributes:
        weights: Whole numbers above 0, one for each source.
    """

    weights: tuple[int, ...]
    seed: int

    def counts_before(self, round_number: int) -> list[int]:
        """Return how many of the earlier rounds' draws went to each source.

        Each source takes its share, rounded, of what the sources before it have left. So no count
        ever falls from one round to the next.
        """
        counts, draws, weight_left = [], round_number * _ROUND, sum(self.weights)
        for weight in self.weights:
            counts.append((2 * draws * weight + weight_left) // (2 * weight_left))
            draws, weight_left = draws - counts[-1], weight_left - weight
        return counts

    def at(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return each position's source, and its position in that source."""
        rounds, within = np.divmod(positions, _ROUND)
        by_round = np.argsort(rounds, kind="stable")
        drawn = np.empty((2, len(positions)), np.int64)
        for rows in np.split(by_round, np.flatnonzero(np.diff(rounds[by_round])) + 1):
            drawn[:, rows] = _draw_round(self, int(rounds[rows[0]]))[:, within[rows]]
        return drawn[0], drawn[1]

    def one_at(self, position: int) -> tuple[int, int]:
        """Return one position's source, and its position in that source."""
        source, within = _draw_round(self, position // _ROUND)[:, position % _ROUND].tolist()
        return source, within

    def counts_at(self, position: int) -> list[int]:
        """Return how many of the draws before a position went to each source."""
        number, within = divmod(position, _ROUND)
        earlier = np.bincount(_draw_round(self, number)[0, :within], minlength=len(self.weights))
        return [a + b for a, b in zip(self.counts_before(number), earlier.tolist(), strict=True)]

    def end(self, lengths: Sequence[int]) -> int:
        """Return the first position that draws from a source with no record left."""

        def has_run_out(number: int) -> bool:
            return any(map(int.__gt__, self.counts_before(number + 1), lengths))

        number = bisect_right(range(ENDLESS // _ROUND), False, key=has_run_out)
        if number == ENDLESS // _ROUND:
            return ENDLESS
        sources, positions = _draw_round(self, number)
        return number * _ROUND + int((positions >= np.array(lengths, np.int64)[sources]).argmax())


@lru_cache(32)
def _draw_round(draws: Draws, number: int) -> Ints:
    """Return a (2, 1024) array: each draw's source, and its position in that source."""
    before = np.array(draws.counts_before(number), np.int64)
    counts = np.array(draws.counts_before(number + 1), np.int64) - before
    places = np.arange(_ROUND, dtype=np.int64)
    in_order = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
    drawn = np.empty((2, _ROUND), np.int64)
    bits = random_bits(key_of(draws.seed, 0, 4), number * _ROUND + places)
    drawn[0] = in_order[np.argsort(bits)]
    offsets = before - (np.cumsum(counts) - counts)
    drawn[1, np.argsort(drawn[0], kind="stable")] = places + offsets[in_order]
    return drawn
