"""The recurring tricks for moving many ranges of bytes at once.

Positions and sizes are int64. A *buffer* is a 1-D uint8 array that starts on an 8-byte boundary
and goes on for `PADDING` bytes past its content, so a wide load near the end stays in bounds.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Buffer: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = NDArray[Any]

PADDING = 256  # more than the longest key that the vectorised parser loads, with its header

# LOW_BYTES[k] keeps the first k bytes of a little-endian word.
LOW_BYTES = np.array([(1 << 8 * k) - 1 for k in range(9)], np.uint64)

# From this size on, one slice for each range beats the vectorised ways. Measured by the "large" and
# "tokens" benchmarks.
_LONG_RANGE = 2048
# The same for copying, which numpy does without the GIL. Measured by the "shuffle" benchmark.
_LONG_COPY = 8192
# Temporaries of this size stay in the L2 cache. Measured by the "small" benchmark.
_CACHE_BYTES = 1 << 19
OBJECT_BYTES = 48  # about what Python allocates for a short string
# With fewer ranges than this, slices also win, because the vectorised ways take time to set up.
_FEW_RANGES = 48
# Strings up to this size are padded to one width. Measured by the "strings" benchmark.
SHORT_STRING = 64
_LARGE_BUFFER = 1 << 20

_cut: Callable[..., memoryview] = getitem
_dtype: Callable[[str], np.dtype[Any]] = lru_cache(256)(np.dtype)


@cache
def _keep_freed_memory() -> None:
    """Allocate one large array, untouched, and drop it.

    glibc returns freed memory to the system once there is more than twice the largest allocation
    that it has seen. Without this, each block's temporaries are faulted in afresh (`table`).
    """
    np.empty(30 << 20, np.uint8)


def new_buffer(size: int) -> Buffer:
    """An uninitialised buffer for `size` bytes."""
    if size > _LARGE_BUFFER:
        _keep_freed_memory()
    return np.empty(size + PADDING, np.uint8)


def every(flags: Flags) -> bool:
    """`flags.all()`, at a fifth of its cost per call."""
    return bool(np.count_nonzero(flags) == flags.size)


def offsets_from_lengths(lengths: Values | Sequence[int]) -> Ints:
    """`[2, 0, 3]` gives `[0, 2, 2, 5]`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def owners(offsets: Ints, items: Ints | int) -> Ints:
    """The row that holds each item: with offsets `[0, 2, 2, 5]`, item 2 is in row 2."""
    return np.searchsorted(offsets, items, side="right") - 1


def expand_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Every position in the ranges: starts `[7, 2]` and lengths `[2, 3]` give `[7, 8, 2, 3, 4]`."""
    offsets = offsets_from_lengths(lengths)
    positions: Ints = np.repeat(starts - offsets[:-1], lengths) + np.arange(
        offsets[-1], dtype=np.int64
    )
    return positions


def object_array(items: Sequence[Any]) -> Values:
    """A 1-D object array, even if the items are sequences themselves."""
    return np.fromiter(items, object, len(items))


def windows(data: Buffer, dtype: str) -> Values:
    """A view whose element i is the `dtype` value that starts at byte i."""
    item = _dtype(dtype)
    return np.ndarray((len(data) - item.itemsize + 1,), item, data, 0, (1,))


def load_words(data: Buffer, starts: Ints, count: int = 1) -> list[Values]:
    """The `count` uint64 words that follow each start.

    Each is put together from two aligned words, which is twice as fast as an unaligned gather.
    """
    aligned = data[: len(data) & ~7].view("<u8")
    index = starts >> 3
    down = ((starts & 7) << 3).view(np.uint64)
    up = np.uint64(64) - down  # numpy defines a shift by 64 as 0
    words = []
    word = aligned.take(index)
    for k in range(1, count + 1):
        following = aligned[k:].take(index)
        word >>= down
        word |= following << up
        words.append(word)
        word = following
    return words


def copy_ranges(target: Buffer, to: Ints, source: Buffer, starts: Ints, sizes: Ints) -> None:
    """`target[to[i]:][:sizes[i]] = source[starts[i]:][:sizes[i]]`, for every i.

    numpy can only move pieces of one size at a time. A range of between w and 2w bytes is covered
    by its first w bytes and at most its last w, so ranges are grouped by their power of two.
    """
    if not len(sizes):
        return
    least, most = int(sizes.min()), int(sizes.max())
    if most == 0:
        return
    if least == most and len(sizes) > 1 and every(starts[1:] - starts[:-1] == least):
        rows = source[starts[0] : starts[-1] + least]  # end to end, so there is nothing to gather
        windows(target, f"V{least}")[to] = rows.view(f"V{least}")
    elif len(sizes) < _FEW_RANGES or least >= _LONG_COPY:
        into, out_of = target.data, source.data
        for at, start, size in zip(to.tolist(), starts.tolist(), sizes.tolist(), strict=True):
            into[at : at + size] = out_of[start : start + size]
    elif most <= 2 * least:
        _copy_pieces(target, to, source, starts, least)
        if most > least:
            tail_at = sizes - (most - least)
            _copy_pieces(target, to + tail_at, source, starts + tail_at, most - least)
    else:
        size_class = np.frexp(np.minimum(sizes, _LONG_COPY))[1]
        for k in np.flatnonzero(np.bincount(size_class)):
            alike = np.flatnonzero(size_class == k)
            copy_ranges(target, to[alike], source, starts[alike], sizes[alike])


def _copy_pieces(target: Buffer, to: Ints, source: Buffer, starts: Ints, size: int) -> None:
    """`copy_ranges` for ranges of one size. They go through a temporary that fits in the cache."""
    if size < _LONG_RANGE:
        into, out_of = windows(target, f"V{size}"), windows(source, f"V{size}")
    else:  # numpy keeps the GIL for under 500 items, however long, but never for rows
        into, out_of = (windows(data, f"({size},)u1") for data in (target, source))
    step = _CACHE_BYTES // size
    for first in range(0, len(to), step):
        into[to[first : first + step]] = out_of[starts[first : first + step]]


@cache
def prefix_masks(width: int) -> Values:
    """Element k is `width` bytes, of which the first k are 0xFF and the rest are 0."""
    return (np.tri(width + 1, width, -1, np.uint8) * np.uint8(0xFF)).view(f"V{width}")[:, 0]


@cache
def _decimals() -> Values:
    """Element k is the four decimal digits of k, as ASCII in one uint32."""
    digits = np.arange(_LONG_RANGE)[:, np.newaxis] // [1000, 100, 10, 1] % 10 + ord("0")
    return digits.astype(np.uint8).view("<u4")[:, 0]


@dataclass(slots=True)
class Spans:
    """Byte strings that still lie in a larger array."""

    data: Buffer
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, values: Sequence[bytes]) -> Spans:
        """The strings, joined."""
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        data = np.frombuffer(b"".join(values), np.uint8)
        return cls(data, offsets_from_lengths(sizes)[:-1], sizes)

    @classmethod
    def between(cls, data: Buffer, offsets: Ints) -> Spans:
        """The strings that lie end to end in `data`."""
        return cls(data, offsets[:-1], offsets[1:] - offsets[:-1])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: slice | Values) -> Spans:
        return Spans(self.data, self.starts[rows], self.sizes[rows])

    def common_size(self) -> int | None:
        """The size of every string, if there are some and they agree."""
        if len(self) and every(self.sizes == self.sizes[0]):
            return int(self.sizes[0])
        return None

    def of_size(self, size: int) -> Values:
        """A fresh copy of strings that are known to share one size, as a void array."""
        return windows(self.data, f"V{size}")[self.starts]

    def joined(self) -> Buffer:
        """A fresh copy of the strings, end to end."""
        if size := self.common_size():
            return self.of_size(size).view(np.uint8)
        offsets = offsets_from_lengths(self.sizes)
        joined = np.empty(offsets[-1], np.uint8)
        copy_ranges(joined, offsets[:-1], self.data, self.starts, self.sizes)
        return joined

    def _padded_width(self) -> int | None:
        """A short width that holds every string, if that much can be read at each start."""
        longest = int(self.sizes.max(initial=0))
        width = max(8, 1 << (longest - 1).bit_length())
        fits = longest and width <= SHORT_STRING and self.starts.max() + width <= len(self.data)
        return width if fits else None

    def views(self) -> Iterator[memoryview]:
        """The strings, not copied. They come lazily: a list of them would set off the collector."""
        slices = map(slice, self.starts.tolist(), (self.starts + self.sizes).tolist())
        return map(_cut, repeat(self.data.data), slices)

    def objects(self) -> Values:
        """The strings as an object array of `bytes`."""
        if len(self) < _FEW_RANGES or self.sizes.max() >= _LONG_RANGE:
            return np.fromiter(map(memoryview.tobytes, self.views()), object, len(self))
        if size := self.common_size():  # measured by the "audioset" benchmark
            return self.of_size(size).astype(object)
        if width := self._padded_width():
            return self._short_objects(width)
        return self._unpacked()

    def object_groups(self, multiple: int = 1) -> Iterator[Values]:
        """Yield `objects` a part at a time, each a multiple of this many strings.

        A part fits in the cache. If it is dropped before the next is made, its memory is reused.
        """
        size = int(self.sizes.sum()) + OBJECT_BYTES * len(self)
        step = max(_CACHE_BYTES * len(self) // max(size * multiple, 1), 1) * multiple
        for start in range(0, len(self), step):
            yield self[start : start + step].objects()

    def _short_objects(self, width: int) -> Values:
        """`objects` through numpy's fixed-width strings, which is six times as fast as slicing."""
        padded = self.of_size(width).view(np.uint8)
        padded &= prefix_masks(width).take(self.sizes).view(np.uint8)
        strings: Values = padded.view(f"S{width}").astype(object)
        # numpy drops trailing NULs, so the strings that end in one are made again.
        ends_in_nul = np.flatnonzero(self.data.take(self.starts + self.sizes - 1) == 0)
        if len(ends_in_nul):
            strings[ends_in_nul] = self[ends_in_nul]._unpacked()
        return strings

    def _unpacked(self) -> Values:
        """`objects` through one call of `struct`, which is twice as fast as slicing.

        The format skips the bytes between the strings: "0002x0003s" is a gap of 2, then 3 bytes.
        """
        data, gaps = self.data, self.starts.copy()
        gaps[1:] -= self.starts[:-1] + self.sizes[:-1]
        first, gaps[0] = int(gaps[0]), 0
        if gaps.view(np.uint64).max() >= _LONG_RANGE:  # a negative one too
            data, first = self.joined(), 0
            gaps[:] = 0
        layout = np.empty(len(self), "<u4,S1,<u4,S1")
        layout["f0"], layout["f1"] = _decimals().take(gaps), b"x"
        layout["f2"], layout["f3"] = _decimals().take(self.sizes), b"s"
        return object_array(struct.Struct(layout.tobytes()).unpack_from(data.data, first))

    def tolist(self) -> list[bytes]:
        """The strings as `bytes`."""
        strings: list[bytes] = self.objects().tolist()
        return strings
