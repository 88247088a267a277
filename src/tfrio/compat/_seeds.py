"""Which stream of numbers a random operation draws from.

The numbers are not TensorFlow's, but the same operations agree with one another:

- Outside any function, each call with a seed continues that seed's stream.
- TensorFlow *traces* a `tf.function`, and a function given to `map` or `filter`, to a graph in
  which every operation has a stream of its own. Two with one seed therefore make the same draws
  in each call of the function. Here the seed and the number of the call choose a new stream.
- With a global seed, the nth operation of such a function that has no seed takes the seed n.

A forked process does not repeat its parent or its siblings, unless the operation has a seed or the
process has called `set_seed` itself.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class _Call(NamedTuple):
    """One call of a traced function.

    Attributes:
        numbers: The call's number, then the step of each loop that it is in.
        spare_seeds: For the operations that have none.
    """

    numbers: tuple[int, ...]
    spare_seeds: Iterator[int]


class _Process:
    """The global seed and the streams, and this process's place in the tree of forks."""

    def __init__(self) -> None:
        self.ancestry: tuple[int, ...] = ()  # which child it is, of which child, and so on
        self.set_seed(None)

    def set_seed(self, seed: int | None) -> None:
        self.seed = seed
        self.seeded_at = len(self.ancestry)
        self.children = 0
        self.streams: dict[int | None, np.random.Generator] = {}

    def count_child(self) -> None:
        self.children += 1

    def become_child(self) -> None:
        self.ancestry += (self.children,)
        self.children = 0
        self.streams.pop(None, None)


_process = _Process()
_call: ContextVar[_Call | None] = ContextVar("call", default=None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_process.count_child, after_in_child=_process.become_child)


def set_seed(seed: int | None) -> None:
    """Start every stream again, from this seed."""
    _process.set_seed(None if seed is None else int(seed))


def _start_stream(*key: object) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(repr(key).encode()))


def generator(seed: Any = None) -> np.random.Generator:
    """Return the stream for an operation's seed, or for the pair that a `stateless_` one takes."""
    if np.ndim(seed):
        return _start_stream(np.asarray(seed).tolist())
    own = None if seed is None else int(seed)
    forks = _process.ancestry[_process.seeded_at :] if own is None else ()
    is_seeded = own is not None or _process.seed is not None
    call = _call.get()
    if is_seeded and call is not None:
        own = next(call.spare_seeds) if own is None else own
        return _start_stream(_process.seed, own, forks, call.numbers)
    if own not in _process.streams:
        stream = _start_stream(_process.seed, own, forks) if is_seeded else np.random.default_rng()
        _process.streams[own] = stream
    return _process.streams[own]


def make_orders(seed: Any, reshuffles: bool) -> Callable[[], np.random.Generator]:
    """Return a function that gives a dataset's shuffle its random numbers for the next pass."""
    is_own = seed is not None
    key = (_process.seed, int(seed)) if is_own else int(generator().integers(2**63))
    made_at, passes = len(_process.ancestry), count()

    def start_pass() -> np.random.Generator:
        if not reshuffles:  # in every process alike, so that `take` and `skip` stay disjoint
            return _start_stream(key, (), 0)
        forks = () if is_own else _process.ancestry[made_at:]
        return _start_stream(key, forks, next(passes))

    return start_pass


def _run(call: _Call | None, function: Callable[..., T], *arguments: Any) -> T:
    token = _call.set(call)
    try:
        return function(*arguments)
    finally:
        _call.reset(token)


def run_traced(number: int, function: Callable[..., T], *arguments: Any) -> T:
    """Make call `number` of a traced function. Within another one, it is part of that one."""
    return _run(_call.get() or _Call((number,), count()), function, *arguments)


def run_step(step: int, function: Callable[..., T], *arguments: Any) -> T:
    """Run one step of `while_loop` or `map_fn`, each of which makes new draws."""
    call = _call.get()
    if call is not None:
        call = call._replace(numbers=(*call.numbers, step))
    return _run(call, function, *arguments)


def run_untraced(function: Callable[..., T], *arguments: Any) -> T:
    """Run code that TensorFlow never traces, such as that of `py_function`."""
    return _run(None, function, *arguments)
