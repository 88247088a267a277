"""The orders of `shuffle` and `interleave`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

_END: Any = object()


def shuffled(items: Iterable[T], buffer_size: int, random: Random) -> Iterator[T]:
    """Each item is drawn from a buffer, and its place taken by the next to come."""
    source = iter(items)
    buffer = list(islice(source, buffer_size))
    size, draw = len(buffer), random.random
    for item in source:
        place = int(draw() * size)
        yield buffer[place]
        buffer[place] = item
    random.shuffle(buffer)
    yield from buffer


def interleaved(
    sources: Iterator[Iterator[T]], cycle_length: int, block_length: int
) -> Iterator[T]:
    """A block from each open source in turn. One that ends gives up its turn, as in TensorFlow."""
    cycle: list[Iterator[T] | None] = [None] * cycle_length
    has_more = True
    while has_more or any(cycle):
        for place, source in enumerate(cycle):
            if source is None and has_more:
                source = cycle[place] = next(sources, None)
                has_more = source is not None
            for _ in range(block_length) if source else ():
                assert source is not None
                if (item := next(source, _END)) is _END:
                    cycle[place] = None
                    break
                yield item
