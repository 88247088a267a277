"""`Dataset`: lazy steps over elements. Arguments that only tune TensorFlow's speed are ignored.

A dataset is a function that starts a pass. Each step hands the pass's `Run` on to its source.
"""

from __future__ import annotations

import operator
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from tfrio._warnings import warn
from tfrio.compat._control import python_errors
from tfrio.compat._conversion import array, as_bytes, as_dtype
from tfrio.compat._elements import (
    across,
    as_numpy,
    as_tensor,
    each,
    leaves_of,
    length_of,
    padded,
    stacked,
    unstacked,
)
from tfrio.compat._files import exists, glob, path_of
from tfrio.compat._names import refuse
from tfrio.compat._records import Group, Record, Records, chunks, grouped
from tfrio.compat._run import Run
from tfrio.compat._seeds import make_orders, run_traced
from tfrio.compat._shuffling import shuffle_elements
from tfrio.compat._tensor import Tensor, TensorShape, TensorSpec, tensor
from tfrio.compat.errors import InvalidArgumentError, OutOfRangeError

AUTOTUNE = -1
INFINITE, UNKNOWN = -1, -2  # as cardinalities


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

    Make one with `TFRecordDataset`, or with one of the static methods.
    """

    def __init__(self, elements: Callable[[Run], Iterator[Any]], length: int = UNKNOWN) -> None:
        self._elements = elements
        self._length = length

    def __iter__(self) -> Elements:
        return Elements(each(as_tensor, element) for element in self._elements(Run()))

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self._length < 0:
            kind = "infinite" if self._length == INFINITE else "unknown"
            raise TypeError(f"the dataset's length is {kind}")
        return self._length

    def cardinality(self) -> Tensor:
        """The number of elements: -1 if it is infinite, and -2 if only a pass could tell."""
        return tensor(np.int64(self._length))

    def _length_by(self, rule: Callable[[int], int]) -> int:
        return self._length if self._length < 0 else rule(self._length)

    def __getattr__(self, name: str) -> Any:
        refuse("tfrio.compat's Dataset", name)

    def as_numpy_iterator(self) -> Elements:
        """The elements, with plain numpy values in place of tensors."""
        return Elements(each(as_numpy, element) for element in self._elements(Run()))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """One element for each place along the first dimension of an array, or of several."""
        whole = each(as_tensor, tensors)
        return Dataset(lambda _: unstacked(whole), length_of(whole))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element."""
        element = each(as_tensor, tensors)
        return Dataset(lambda _: iter([element]), 1)

    @staticmethod
    def range(*args: Any, output_type: Any = np.int64, name: str | None = None) -> Dataset:
        """The numbers of Python's `range`."""
        numbers = range(*args)
        return Dataset(
            lambda _: map(tensor, map(as_dtype(output_type).type, numbers)), len(numbers)
        )

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields, typed by `output_signature` or `output_types`."""
        signature = output_types if output_signature is None else output_signature
        if signature is None:
            raise TypeError("from_generator needs output_signature or output_types")
        arguments = [as_numpy(as_tensor(value)) for value in args or ()]

        def generated(run: Run) -> Iterator[Any]:
            typed = python_errors()(partial(_typed, signature=signature, shapes=output_shapes))
            with python_errors():
                yield from run.map(typed, generator(*arguments))

        return Dataset(generated)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """An element from each dataset of a tuple or dict, until the shortest ends."""
        structure = (args[0] if len(args) == 1 else args) if datasets is None else datasets
        parts = leaves_of(structure)
        lengths = {part._length for part in parts}
        length = UNKNOWN if UNKNOWN in lengths else min(lengths - {INFINITE}, default=INFINITE)

        def zipped(run: Run) -> Iterator[Any]:
            counted = run.counting_in("zip")
            sources = [part._elements(counted.branch(n)) for n, part in enumerate(parts)]
            for values in zip(*sources, strict=False):
                remaining = iter(values)
                yield each(lambda _: each(as_tensor, next(remaining)), structure)  # noqa: B023

        return Dataset(zipped, length)

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
    ) -> Dataset:
        """The paths that match one or more patterns: shuffled on each pass, unless told not to."""
        paths = sorted(glob(file_pattern))
        if not paths:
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

        def mapped(run: Run) -> Iterator[Any]:
            elements = _in_groups(self._elements(run.branch(0)))
            for result in run.map(run.trace(partial(_call, map_func)), elements):
                yield each(as_tensor, tuple(result) if type(result) is list else result)

        return Dataset(mapped, self._length)

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""

        def choose(element: Any) -> list[Any]:
            answer = np.asarray(_call(predicate, element))
            if answer.dtype != np.bool_ or answer.ndim:
                raise ValueError("a predicate must give one boolean: use a comparison")
            return [element] if answer else []

        def kept(run: Run) -> Iterator[Any]:
            elements = _in_groups(self._elements(run.branch(0)))
            return chain.from_iterable(run.map(run.trace(choose), elements))

        return Dataset(kept)

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """The elements of each dataset that `map_func` makes, in turn."""
        return self.interleave(map_func, 1)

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

        def mixed(run: Run) -> Iterator[Any]:
            elements = (each(as_tensor, element) for element in self._elements(run.branch(0)))
            datasets = run.map(run.trace(partial(_call, map_func)), elements)
            sources = (dataset._elements(run.branch(1)) for dataset in datasets)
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
        length = self._batch_count(size, drop_remainder)
        return Dataset(lambda run: self._batches(size, drop_remainder, run), length)

    def _batch_count(self, size: int, drop_remainder: bool) -> int:
        return self._length_by(lambda n: n // size if drop_remainder else -(-n // size))

    def _batches(self, size: int, drop_remainder: bool, run: Run) -> Iterator[Any]:
        first, elements = _peek(self._elements(run))
        if type(first) is not Record:
            full = _full(chunks(elements, size), size, drop_remainder)
            yield from run.map(partial(across, stacked), full)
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

        def batches(run: Run) -> Iterator[Any]:
            full = _full(chunks(self._elements(run), size), size, drop_remainder)
            return run.map(lambda c: across(padded, c, padded_shapes, padding_values), full)

        return Dataset(batches, self._batch_count(size, drop_remainder))

    def unbatch(self, name: str | None = None) -> Dataset:
        """Each element divided along its first dimension."""

        def rows(run: Run) -> Iterator[Any]:
            batches = (each(as_tensor, element) for element in self._elements(run))
            return chain.from_iterable(run.map(unstacked, batches))

        return Dataset(rows, INFINITE if self._length == INFINITE else UNKNOWN)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Mixed through a buffer. A seed fixes the order, though not to TensorFlow's."""
        size = _EVERYTHING if buffer_size == UNKNOWN else positive("buffer_size", buffer_size)
        reshuffles = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return self._shuffled(size, make_orders(seed, reshuffles))

    def _shuffled(self, size: int, next_order: Callable[[], np.random.Generator]) -> Dataset:
        return Dataset(
            lambda run: shuffle_elements(self._elements(run), size, next_order()), self._length
        )

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""
        limit = bound(count)
        if limit == 0 or self._length == 0:
            return self.take(0)
        length = INFINITE if limit is None else self._length_by(lambda n: n * (limit or 0))
        return Dataset(lambda run: repeated(partial(self._elements, run), limit), length)

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` elements, or with -1 all of them."""
        most = bound(count)
        if most is None:
            return self
        length = most if self._length == INFINITE else self._length_by(partial(min, most))
        return Dataset(lambda run: islice(self._elements(run), most), length if most else 0)

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or with -1 none."""
        start = bound(count)
        return self.take(0) if start is None else self._sharded(start, 1)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from number `index`."""
        step, start = positive("num_shards", num_shards), operator.index(index)
        if not 0 <= start < step:
            raise InvalidArgumentError(f"index must be from 0 to {step - 1}, not {start}")
        return self._sharded(start, step)

    def _sharded(self, start: int, step: int) -> Dataset:
        length = self._length_by(lambda n: len(range(start, n, step)))

        def chosen(run: Run) -> Iterator[Any]:
            return islice(self._elements(run.counting_in("skip or shard")), start, None, step)

        return Dataset(chosen, length)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """The same dataset: files are always read ahead."""
        return self

    def with_options(self, options: Any, name: str | None = None) -> Dataset:
        """The same dataset: the options only tune TensorFlow's speed."""
        return self

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func` of this dataset."""
        return transformation_func(self)

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Each element with its number."""

        def numbered(run: Run) -> Iterator[Any]:
            elements = self._elements(run.counting_in("enumerate"))
            for number, element in enumerate(elements, int(start)):
                yield tensor(np.int64(number)), each(as_tensor, element)

        return Dataset(numbered, self._length)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """This dataset's elements, and then the other's."""
        lengths = (self._length, dataset._length)
        length = (
            INFINITE if INFINITE in lengths else UNKNOWN if UNKNOWN in lengths else sum(lengths)
        )

        def both(run: Run) -> Iterator[Any]:
            kinds = []
            for branch, part in enumerate([self, dataset]):
                for number, element in enumerate(part._elements(run.branch(branch))):
                    if not number:
                        kinds.append(each(lambda leaf: getattr(leaf, "dtype", None), element))
                    if kinds[0] != kinds[-1]:
                        raise TypeError("the datasets differ in dtype or structure: use map")
                    yield each(as_tensor, element)

        return Dataset(both, length)

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        """The state, after `reduce_func(state, element)` has replaced it for every element."""
        state = each(as_tensor, initial_state)
        for number, element in enumerate(self):
            state = each(as_tensor, run_traced(number, reduce_func, state, element))
        return state

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element. It is an error if there is none, or more than one."""
        elements = list(islice(self, 2))
        if len(elements) != 1:
            raise InvalidArgumentError(
                f"the dataset has {'several' if elements else 'no'} elements"
            )
        return elements[0]

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Every pass after the first whole one repeats its elements, without computing them.

        They are kept in memory, or with a `filename` in a temporary file that ends with the run.
        """
        if as_bytes(filename) and exists(as_bytes(filename) + b".index"):
            raise NotImplementedError(
                f"TensorFlow would read the cache that it left at {path_of(filename)}, which "
                "tfrio cannot: use another name to compute the elements again"
            )
        whole: list[Iterable[Any]] = []

        def cached(run: Run) -> Iterator[Any]:
            if whole:
                yield from whole[0]
                return
            kept: Any = _Spool() if as_bytes(filename) else []
            for element in self._elements(run):
                kept.append(element)
                yield element
            whole.append(kept)

        return Dataset(cached, self._length)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Without the elements that fail in an earlier step. A warning gives their number."""

        def without_failures(run: Run) -> Iterator[Any]:
            first, failures = None, 0

            def skip(error: Any) -> None:
                nonlocal first, failures
                first, failures = first or error, failures + 1

            try:
                yield from self._elements(replace(run, skip=skip))
            finally:
                if failures:
                    warn(f"ignore_errors passed over {failures} errors; the first was: {first}")

        return Dataset(without_failures)


class _Spool:
    """A list of elements in a temporary file, which only this process can reach."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, element: Any) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(each(as_tensor, element), self._file)

    def __iter__(self) -> Iterator[Any]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def _typed(value: Any, signature: Any, shapes: Any) -> Any:
    """What a generator gave, as tensors of the dtypes or `TensorSpec`s in `signature`."""
    if isinstance(signature, TensorSpec):
        return _typed(value, signature.dtype, signature.shape)
    if isinstance(signature, Mapping):
        return {
            key: _typed(value[key], part, shapes and shapes[key]) for key, part in signature.items()
        }
    if isinstance(signature, tuple | list):
        parts = zip(value, signature, shapes or [None] * len(signature), strict=True)
        return tuple(_typed(*part) for part in parts)
    result = tensor(array(value, signature))
    result.set_shape(TensorShape(shapes))
    return result


def positive(name: str, value: Any) -> int:
    number = operator.index(value)
    if number < 1:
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
_EVERYTHING = 2**31 - 1  # as the size of a shuffle buffer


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


def repeated(start_pass: Callable[[], Iterator[T]], limit: int | None) -> Iterator[T]:
    """The items of `limit` passes. With no limit, a pass that has none is the last."""

    def passes() -> Iterator[Iterator[T]]:
        done = 0
        while done != limit:
            first, items = _peek(start_pass())
            if first is _NOTHING and limit is None:
                return
            yield items
            done += 1

    return chain.from_iterable(passes())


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
            if source is None:
                continue
            for _ in range(block_length):
                item = next(source, _END)
                if item is _END:
                    cycle[place] = None
                    break
                yield item
