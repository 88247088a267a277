"""`tf.random`. A seed makes the numbers repeat from run to run, but they are not TensorFlow's."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tfrio.compat._names import refusing
from tfrio.compat._tensor import array, integers, operation

__all__ = [
    "normal",
    "set_random_seed",
    "set_seed",
    "shuffle",
    "stateless_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
]

_global_seed: list[int] = []
_generators: dict[tuple[int, ...], np.random.Generator] = {}
if hasattr(os, "register_at_fork"):  # or a loader's workers would all draw the same numbers
    os.register_at_fork(after_in_child=lambda: _generators.pop((), None))


def generator(seed: Any = None) -> np.random.Generator:
    """The stream of numbers for an operation's seed. As in TensorFlow, each call moves it on.

    The pair of seeds that a `stateless_` function takes starts a new stream every time.
    """
    seeds = [number % 2**64 for number in np.ravel([] if seed is None else seed).tolist()]
    if np.ndim(seed):
        return np.random.default_rng(seeds)
    if (key := (*_global_seed, *seeds)) not in _generators:
        _generators[key] = np.random.default_rng(key or None)
    return _generators[key]


def set_seed(seed: int | None) -> None:
    """Start every stream again, from this seed."""
    _global_seed[:] = [] if seed is None else [int(seed) % 2**64]
    _generators.clear()


set_random_seed = set_seed


@operation
def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = np.float32,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Numbers from `minval` up to but not including `maxval`, which is 1 for floats by default."""
    sizes, dtype = integers(shape), np.dtype(dtype)
    if dtype.kind in "iu":
        if maxval is None:
            raise ValueError("integers need a maxval")
        return generator(seed).integers(int(minval), int(maxval), sizes, dtype)
    low, high = array(minval, dtype), array(1 if maxval is None else maxval, dtype)
    steps = 2 ** np.finfo(dtype).nmant  # so that no fraction rounds up to 1 in this dtype
    fractions = generator(seed).integers(0, steps, sizes, np.int64) / steps
    return low + np.asarray(fractions, dtype) * (high - low)


@operation
def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Numbers from a normal distribution."""
    return np.asarray(generator(seed).normal(array(mean), array(stddev), integers(shape)), dtype)


@operation
def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """As `normal`, but values over two standard deviations from the mean are drawn again."""
    stream, values = generator(seed), np.full(integers(shape), np.inf)
    while (is_far := abs(values) > 2).any():
        values[is_far] = stream.standard_normal(is_far.sum())
    return np.asarray(values * array(stddev) + array(mean), dtype)


@operation
def shuffle(value: Any, seed: Any = None, name: str | None = None) -> Any:
    """In random order along the first dimension."""
    return generator(seed).permutation(array(value))


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = np.float32,
    name: str | None = None,
) -> Any:
    """As `uniform`, but the same two seeds always give the same numbers."""
    return uniform(shape, minval, maxval, dtype, seed)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    name: str | None = None,
) -> Any:
    """As `normal`, but the same two seeds always give the same numbers."""
    return normal(shape, mean, stddev, dtype, seed)


__getattr__ = refusing(__name__)
