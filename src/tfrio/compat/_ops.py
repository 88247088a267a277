"""The operations that parse functions use. `name` is accepted and ignored throughout."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio.compat._tensor import STRING, Tensor, array, tensor
from tfrio.compat._translate import value_errors
from tfrio.compat._uneven import RaggedTensor, SparseTensor
from tfrio.compat.errors import InvalidArgumentError


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor of a copy of `value`. With `shape`, it is reshaped, or a lone value repeated."""
    values = array(value, dtype).copy()
    if shape is not None:
        values = np.resize(values, shape) if values.size == 1 else values.reshape(shape)
    return tensor(values)


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` as another dtype. Floats become integers by dropping their fraction."""
    if isinstance(x, SparseTensor):
        return x.with_values(cast(x.values, dtype))
    if isinstance(x, RaggedTensor):
        return x.with_flat_values(cast(x.flat_values, dtype))
    values, target = array(x), np.dtype(dtype)
    if (values.dtype == STRING) != (target == STRING):
        raise InvalidArgumentError("strings and numbers cannot be cast to each other")
    if values.dtype.kind == "c" and target.kind != "c":
        values = values.real
    with np.errstate(all="ignore"):
        return tensor(values.astype(target, copy=False))


def shape(input: Any, out_type: Any = np.int32, name: str | None = None) -> Tensor:
    """The shape of a tensor, as a tensor."""
    sizes = input.shape if isinstance(input, SparseTensor) else array(input).shape
    return tensor(np.array(sizes, out_type))


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same values in another shape, in which one size may be -1."""
    with value_errors():
        return array(tensor).reshape(np.asarray(shape).tolist()).view(Tensor)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Tensor:
    """The dimensions in the order `perm`, or reversed."""
    with value_errors():
        values = array(a).transpose(None if perm is None else np.asarray(perm).tolist())
    return tensor(values.conj() if conjugate else values)


def stack(values: Any, axis: int = 0, name: str | None = None) -> Tensor:
    """Tensors of one shape and dtype, joined along a new dimension."""
    dtypes = {value.dtype for value in values if isinstance(value, Tensor)}
    if len(dtypes) > 1:
        raise InvalidArgumentError(f"the dtypes differ: {sorted(map(str, dtypes))}")
    with value_errors():
        if not dtypes and not axis:
            return tensor(array(values))
        return tensor(np.stack([array(value, *dtypes) for value in values], axis))


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`on_value` (1) at each index along a new dimension, and `off_value` (0) elsewhere.

    An index outside `depth` gives only `off_value`. The dtype is theirs, or float32.
    """
    places = array(indices)
    if places.dtype.kind not in "iu" or depth < 0:
        raise InvalidArgumentError("one_hot takes integer indices, and a depth of 0 or more")
    given = [array(value).dtype for value in (on_value, off_value) if value is not None]
    dtype = [*given, np.float32][0] if dtype is None else dtype
    on = array(1 if on_value is None else on_value, dtype)
    off = array(0 if off_value is None else off_value, dtype)
    values = np.where(places[..., np.newaxis] == np.arange(int(depth)), on, off)
    return tensor(np.moveaxis(values, -1, -1 if axis is None else axis))
