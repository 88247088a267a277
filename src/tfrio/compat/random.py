"""`tf.random`. A seed makes the numbers repeat from run to run, but they are not TensorFlow's."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._conversion import array, as_dtype, check_kind, sizes_of
from tfrio.compat._names import refusing
from tfrio.compat._seeds import generator, set_seed
from tfrio.compat._tensor import operation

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
    sizes, dtype = sizes_of(shape), as_dtype(dtype)
    if dtype.kind in "iu":
        if maxval is None:
            raise ValueError("integers need a maxval")
        return generator(seed).integers(array(minval, dtype), array(maxval, dtype), sizes, dtype)
    low = check_kind(array(minval, dtype), "f")
    high = array(1 if maxval is None else maxval, dtype)
    steps = 2 ** np.finfo(dtype).nmant  # so that no fraction rounds up to 1 in this dtype
    fractions = np.floor(generator(seed).random(sizes) * steps) / steps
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
    return _scale(generator(seed).standard_normal(sizes_of(shape)), mean, stddev, dtype)


def _scale(values: Values, mean: Any, stddev: Any, dtype: Any) -> Any:
    floats = check_kind(values.astype(as_dtype(dtype)), "f")
    return floats * array(stddev, dtype) + array(mean, dtype)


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
    stream, values = generator(seed), np.zeros(sizes_of(shape))
    is_far = np.ones(values.shape, np.bool_)
    while is_far.any():
        values[is_far] = stream.standard_normal(is_far.sum())
        is_far = abs(values) > 2
    return _scale(values, mean, stddev, dtype)


@operation
def shuffle(value: Any, seed: Any = None, name: str | None = None) -> Any:
    """In random order along the first dimension."""
    values = array(value)
    return values[generator(seed).permutation(len(values))] if values.ndim else values


def _pair(seed: Any) -> Any:
    if np.shape(seed) != (2,):
        raise ValueError(f"use two integers as the seed, not {seed!r:.60}")
    return seed


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = np.float32,
    name: str | None = None,
) -> Any:
    """As `uniform`, but the same two seeds always give the same numbers."""
    return uniform(shape, minval, maxval, dtype, _pair(seed))


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    name: str | None = None,
) -> Any:
    """As `normal`, but the same two seeds always give the same numbers."""
    return normal(shape, mean, stddev, dtype, _pair(seed))


__getattr__ = refusing(__name__)
