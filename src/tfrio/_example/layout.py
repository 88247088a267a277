"""Laying out many messages at once: first every size, then every byte, each written just once.

A `Part` is one stretch of n messages. Parts nest as protobuf fields do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfrio._wire import varint
from tfrio._wire.ranges import (
    Buffer,
    Flags,
    Ints,
    Spans,
    copy_ranges,
    offsets_from_lengths,
    windows,
)

# Up to this spread of sizes, making a header for every size between beats finding those in use.
_DENSE_SIZES = 32


class Part(NamedTuple):
    """The size of the stretch in each message, and a function that writes it at n positions."""

    sizes: Ints
    store: Callable[[Buffer, Ints], None]


def strings(spans: Spans) -> Part:
    """One byte string in each message."""
    return Part(
        spans.sizes, lambda out, at: copy_ranges(out, at, spans.data, spans.starts, spans.sizes)
    )


def varints(values: Ints) -> Part:
    """One varint in each message."""
    sizes = varint.encoded_sizes(values)
    return Part(sizes, lambda out, at: varint.store(out, at, values, sizes))


def headed(header_of: Callable[[int], bytes], body: Part) -> Part:
    """`body`, after a header that depends only on its size.

    All the tags and lengths that lead up to a value follow from the value's size, so Python makes
    one header for each distinct size and numpy copies it to the messages.
    """
    if not len(body.sizes):
        return body
    least, most = int(body.sizes.min()), int(body.sizes.max())
    if most - least < _DENSE_SIZES:
        distinct: Sequence[int] = range(least, most + 1)
        choices = body.sizes - least if most > least else np.zeros(1, np.int64)
    else:
        in_use, choices = np.unique(body.sizes, return_inverse=True)
        distinct = in_use.tolist()
    headers = list(map(header_of, distinct))
    if len(set(map(len, headers))) > 1:
        return chain([strings(Spans.of(headers)[choices]), body], len(choices))
    width = len(headers[0])
    table = np.frombuffer(b"".join(headers), f"V{width}")

    def store(out: Buffer, at: Ints) -> None:
        windows(out, f"V{width}")[at] = table.take(choices)
        body.store(out, at + width)

    return Part(body.sizes + width, store)


def chain(parts: Sequence[Part], count: int) -> Part:
    """The parts, one after another in each of `count` messages."""
    sizes = np.zeros(count, np.int64)
    for part in parts:
        sizes += part.sizes

    def store(out: Buffer, at: Ints) -> None:
        for part in parts:
            part.store(out, at)
            at = at + part.sizes

    return Part(sizes, store)


def repeated(items: Part, offsets: Ints) -> Part:
    """Items `offsets[i]` to `offsets[i + 1]`, one after another, in message i."""
    item_starts = offsets_from_lengths(items.sizes)
    bounds = item_starts[offsets]

    def store(out: Buffer, at: Ints) -> None:
        items.store(out, np.repeat(at - bounds[:-1], np.diff(offsets)) + item_starts[:-1])

    return Part(np.diff(bounds), store)


def sparse(part: Part, is_present: Flags | None) -> Part:
    """`part` in the messages that are flagged, and nothing in the others."""
    if is_present is None or is_present.all():
        return part
    sizes = np.zeros(len(is_present), np.int64)
    sizes[is_present] = part.sizes
    return Part(sizes, lambda out, at: part.store(out, at[is_present]))
