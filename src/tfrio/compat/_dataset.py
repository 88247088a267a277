"""`Dataset`: lazy steps over elements. Arguments that only tune TensorFlow's speed are ignored.

The orders of `shuffle` and `interleave`.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from random import Random
from typing import Any, TypeVar

from tfrio.compat._elements import across, as_numpy, as_tensor, each, padded, stacked
from tfrio.compat._files import glob
from tfrio.compat._names import refuse
from tfrio.compat._records import Group, Record, Records, chunks, grouped
from tfrio.compat.errors import InvalidArgumentError, OutOfRangeError

AUTOTUNE = -1


class Elements(Iterator[Any]):
    """A dataset's iterator."""

    def __init__(self, elements: Iterator[Any]) -> None:
        self._elements = elements

    def __next__(self) -> Any:
        return next(self._elements)

    next = __next__

    def get_next(self) -> Any:
        """The next element, or an `OutOfRangeError`."""
        for element in self._elements:
            return element
        raise OutOfRangeError("the dataset has ended")


class _Refusing(type):
    def __getattr__(cls, name: str) -> Any:
        refuse("tfrio.compat's Dataset", name)


class Dataset(metaclass=_Refusing):
    """A sequence of elements that can be iterated any number of times.

    Make one with `TFRecordDataset`, `Dataset.list_files` or `Dataset.from_tensor_slices`.
    """

    def __init__(self, elements: Callable[[], Iterator[Any]]) -> None:
        self._elements = elements

    def __iter__(self) -> Elements:
        return Elements(each(as_tensor, element) for element in self._elements())

    def __getattr__(self, name: str) -> Any:
        refuse("tfrio.compat's Dataset", name)

    def as_numpy_iterator(self) -> Elements:
        """The elements, with plain numpy values in place of tensors."""
        return Elements(each(as_numpy, element) for element in self._elements())

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """One element for each place along the first dimension of an array, or of several."""
        whole = each(as_tensor, tensors)
        lengths: set[int] = set()
        each(lambda leaf: lengths.add(len(leaf) if leaf.ndim else -1), whole)
        if len(lengths) != 1 or -1 in lengths:
            raise ValueError("the tensors must share a first dimension")
        return Dataset(lambda: (each(operator.itemgetter(i), whole) for i in range(*lengths)))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
    ) -> Dataset:
        """The paths that match one or more patterns: shuffled on each pass, unless told not to."""
        if not (paths := sorted(glob(file_pattern))):
            raise InvalidArgumentError(f"no files match {file_pattern}")
        files = Dataset.from_tensor_slices(paths)
        return files.shuffle(len(paths), seed) if shuffle is None or shuffle else files

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` of each element, in order. A tuple is passed as separate arguments."""

        def mapped() -> Iterator[Any]:
            for element in _in_groups(self._elements()):
                result = _call(map_func, element)
                yield each(as_tensor, tuple(result) if type(result) is list else result)

        return Dataset(mapped)

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        return Dataset(lambda: (e for e in _in_groups(self._elements()) if _call(predicate, e)))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """The datasets that `map_func` makes, mixed `block_length` elements at a time.

        `cycle_length` of them are open at once; by default one for each core.
        """
        is_open = cycle_length is None or cycle_length == AUTOTUNE
        cycle = (os.cpu_count() or 1) if is_open else positive("cycle_length", cycle_length)
        block = 1 if block_length is None else positive("block_length", block_length)

        def mixed() -> Iterator[Any]:
            sources = (_call(map_func, each(as_tensor, e))._elements() for e in self._elements())
            return interleaved(sources, cycle, block)

        return Dataset(mixed)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """`batch_size` elements at a time, stacked along a new first dimension."""
        size = positive("batch_size", batch_size)
        return Dataset(lambda: self._batches(size, drop_remainder))

    def _batches(self, size: int, drop_remainder: bool) -> Iterator[Any]:
        first, elements = _peek(self._elements())
        if type(first) is not Record:
            full = _full(chunks(elements, size), size, drop_remainder)
            yield from (across(stacked, chunk) for chunk in full)
            return
        for chunk in grouped(elements, size):
            yield from batches_of(Group.of(chunk), size, drop_remainder)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """As `batch`, with each tensor padded to `padded_shapes`, or to its batch's largest."""
        size = positive("batch_size", batch_size)

        def batches() -> Iterator[Any]:
            for chunk in _full(chunks(self._elements(), size), size, drop_remainder):
                yield across(padded, chunk, padded_shapes, padding_values)

        return Dataset(batches)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Mixed through a buffer. A seed fixes the order, though not to TensorFlow's."""
        size = positive("buffer_size", buffer_size)
        seeds = Random(None if seed is None else operator.index(seed))
        if reshuffle_each_iteration is None or reshuffle_each_iteration:
            return self._shuffled(size, lambda: seeds.getrandbits(63))
        lasting = seeds.getrandbits(63)
        return Dataset._shuffled(self, size, lambda: lasting)

    def _shuffled(self, size: int, next_seed: Callable[[], int]) -> Dataset:
        return Dataset(lambda: shuffled(self._elements(), size, Random(next_seed())))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""
        limit = bound(count)

        def passes() -> Iterator[Iterable[Any]]:
            done = 0
            while done != limit:
                first, elements = _peek(self._elements())
                if first is _NOTHING and limit is None:
                    return
                yield elements
                done += 1

        return Dataset(lambda: chain.from_iterable(passes()))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` elements, or with -1 all of them."""
        return Dataset(lambda: islice(self._elements(), bound(count)))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or with -1 none."""
        start = bound(count)
        return Dataset(lambda: iter(()) if start is None else islice(self._elements(), start, None))

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from number `index`."""
        step, start = positive("num_shards", num_shards), operator.index(index)
        if not 0 <= start < step:
            raise InvalidArgumentError(f"index must be from 0 to {step - 1}, not {start}")
        return self._sharded(start, step)

    def _sharded(self, start: int, step: int) -> Dataset:
        return Dataset(lambda: islice(self._elements(), start, None, step))

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """The same dataset: files are always read ahead."""
        return self


def positive(name: str, value: Any) -> int:
    if (number := operator.index(value)) < 1:
        raise InvalidArgumentError(f"{name} must be at least 1, not {number}")
    return number


def bound(count: Any) -> int | None:
    """A count, or None for TensorFlow's two ways to say that there is no limit."""
    return None if count is None or count < 0 else operator.index(count)


def batches_of(group: Group, size: int, drop_remainder: bool) -> Iterator[Records]:
    rows = len(group.payloads)
    for start in range(0, rows - rows % size if drop_remainder else rows, size):
        yield Records(group, start, min(start + size, rows))


_NOTHING: Any = object()


def _peek(elements: Iterator[Any]) -> tuple[Any, Iterator[Any]]:
    first = next(elements, _NOTHING)
    return first, elements if first is _NOTHING else chain([first], elements)


def _full(batches: Iterable[list[Any]], size: int, drop_remainder: bool) -> Iterator[list[Any]]:
    return (batch for batch in batches if len(batch) == size or not drop_remainder)


def _call(function: Callable[..., Any], element: Any) -> Any:
    if type(element) is tuple:
        return function(*element)
    return function(dict(element) if type(element) is dict else element)


def _in_groups(elements: Iterator[Any]) -> Iterator[Any]:
    """The same elements. If they are records, each is told the group to be parsed with."""
    first, elements = _peek(elements)
    if type(first) is not Record:
        yield from elements
        return
    for chunk in grouped(elements):
        group = Group.of(chunk)
        for row, record in enumerate(chunk):
            record.group, record.row = group, row
            yield record
            record.group, record.row = None, 0  # a shuffle buffer must not hold whole groups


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
