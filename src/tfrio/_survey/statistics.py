"""The mean, deviation and value counts of a feature, from one pass in bounded memory."""

from __future__ import annotations

import math
from collections import Counter
from decimal import Context
from fractions import Fraction

import numpy as np

from tfrio._survey.content import are_text
from tfrio._wire.ranges import Spans, Values

MOST_DISTINCT = 1000
_MOST_TEXT_BYTES = 16 << 20  # in a feature's distinct values together
_CHUNK = 1 << 17  # values to work on at once, so that temporary arrays stay in the cache


class Moments:
    """The mean and standard deviation of finite numbers.

    Each chunk's own figures come from two passes in float64. The sums over chunks are exact
    fractions, so they neither overflow nor cancel.
    """

    def __init__(self) -> None:
        self._count = 0
        self._sum = self._squares = Fraction()

    def add(self, numbers: Values) -> None:
        for start in range(0, len(numbers), _CHUNK):
            chunk = numbers[start : start + _CHUNK]
            mean, variance = _measure(chunk)
            self._count += len(chunk)
            self._sum += len(chunk) * mean
            self._squares += len(chunk) * (variance + mean**2)

    def summary(self) -> dict[str, float | None]:
        if not self._count:
            return {"mean": None, "std": None}
        mean = self._sum / self._count
        variance = self._squares / self._count - mean**2
        decimals = Context(prec=40)  # a variance can be past the range of float64
        deviation = decimals.sqrt(decimals.divide(variance.numerator, variance.denominator))
        return {"mean": float(mean), "std": float(deviation)}


def _measure(numbers: Values) -> tuple[Fraction, Fraction]:
    """Return the mean and variance of one or more numbers."""
    least, most = numbers.min(), numbers.max()
    if numbers.dtype.kind == "f":
        if least == most:
            return Fraction(float(least)), Fraction()
        _, exponent = math.frexp(max(-float(least), float(most)))
        origin, scale = 0, Fraction(2) ** exponent
        scaled = np.ldexp(numbers.astype(np.float64), -exponent)  # so that squares stay in range
    else:
        origin, scale = int(least), Fraction(1)
        scaled = _subtract_least(numbers).astype(np.float64)
    mean = float(scaled.mean())
    scaled -= mean
    variance = float(np.square(scaled, out=scaled).mean())
    return origin + scale * Fraction(mean), scale**2 * Fraction(variance)


def _subtract_least(integers: Values) -> Values:
    """Return how far each integer is above the least. Unsigned, that is always exact."""
    distances: Values = (integers - integers.min()).view(f"u{integers.dtype.itemsize}")
    return distances


class Counts:
    """How often each integer or text occurs. It gives up at other values, or at too many."""

    def __init__(self) -> None:
        self._integers: Counter[int] = Counter()
        self._texts: Counter[bytes] = Counter()
        self._has_given_up = False

    def add_numbers(self, numbers: Values) -> None:
        if len(numbers) and numbers.dtype.kind == "f":
            self._give_up()
        for start in range(0, len(numbers), _CHUNK):
            if self._has_given_up:
                return
            self._add_integers(numbers[start : start + _CHUNK])

    def _add_integers(self, integers: Values) -> None:
        least = int(integers.min())
        if int(integers.max()) - least < MOST_DISTINCT:  # counting is far quicker than sorting
            bins = np.bincount(_subtract_least(integers).astype(np.intp))
            found = {least + place: count for place, count in enumerate(bins.tolist()) if count}
        else:
            values, counts = np.unique(integers, return_counts=True)
            found = dict(zip(values.tolist(), counts.tolist(), strict=True))
        self._integers.update(found)
        if len(self._integers) > MOST_DISTINCT:
            self._give_up()

    def add_strings(self, strings: Spans) -> None:
        if self._has_given_up:
            return
        if not are_text(strings[:1]):  # so that a block of images is not copied
            self._give_up()
            return
        known = len(self._texts)
        self._texts.update(strings.tolist())
        if len(self._texts) == known:
            return
        is_too_much = (
            len(self._texts) > MOST_DISTINCT or sum(map(len, self._texts)) > _MOST_TEXT_BYTES
        )
        if is_too_much or not are_text(Spans.of(list(self._texts)[known:])):
            self._give_up()

    def _give_up(self) -> None:
        self._has_given_up = True
        self._integers.clear()
        self._texts.clear()

    def summary(self) -> dict[str, dict[str, int]]:
        """Return `counts` in the order of the values, or nothing. JSON's keys are always text."""
        if self._integers and not self._texts:
            return {"counts": {str(value): n for value, n in sorted(self._integers.items())}}
        if self._texts and not self._integers:
            return {"counts": {value.decode(): n for value, n in sorted(self._texts.items())}}
        return {}
