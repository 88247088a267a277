"""Shuffling through a buffer: each new item replaces a random one there, which comes out.

Elements come one at a time and records in blocks, but both make the same draws. So records and
labels that are shuffled with one seed stay paired.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import TypeVar

import numpy as np

from tfrio._read.buffer_shuffle import exchange, fill_buffer
from tfrio._wire.block import BLOCK_BYTES, Block
from tfrio._wire.ranges import Ints

T = TypeVar("T")

_DRAWS_AT_ONCE = 256


def _draw_slots(stream: np.random.Generator, size: int, count: int) -> Ints:
    """Return the next slots of the buffer. They do not depend on how many are drawn at once."""
    return (stream.random(count) * size).astype(np.int64)


def shuffle_elements(items: Iterator[T], size: int, stream: np.random.Generator) -> Iterator[T]:
    buffer = list(islice(items, size))
    last_order = stream.permutation(len(buffer))
    draws = (_draw_slots(stream, len(buffer), count).tolist() for count in repeat(_DRAWS_AT_ONCE))
    for item, slot in zip(items, chain.from_iterable(draws), strict=False):
        yield buffer[slot]
        buffer[slot] = item
    yield from map(buffer.__getitem__, last_order.tolist())


def shuffle_blocks(
    blocks: Iterator[Block], size: int, stream: np.random.Generator
) -> Iterator[Block]:
    payloads, origins, rest = fill_buffer(blocks, size)
    last_order = stream.permutation(len(payloads))
    for block in chain([rest] if rest else [], blocks):
        yield exchange(payloads, origins, block, _draw_slots(stream, len(payloads), len(block)))
    for rows in np.array_split(last_order, sum(map(len, payloads)) // BLOCK_BYTES + 1):
        if len(rows):
            yield Block.of(payloads[rows].tolist(), origins[:, rows])
