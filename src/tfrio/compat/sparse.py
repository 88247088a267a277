"""`tf.sparse`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio.compat._conversion import array, sizes_of
from tfrio.compat._names import refusing
from tfrio.compat._tensor import operation, tensor
from tfrio.compat._uneven import SparseTensor, fill_value

__all__ = ["SparseTensor", "expand_dims", "from_dense", "reorder", "reshape", "to_dense"]


def _flat_places(sparse: SparseTensor) -> Any:
    """Each value's place in the flattened dense array."""
    if not isinstance(sparse, SparseTensor):
        raise TypeError(f"expected a SparseTensor, not {type(sparse).__name__}")
    if not len(sparse.values):
        return np.zeros(0, np.int64)
    indices = np.asarray(sparse.indices)
    if (indices >= sparse.shape).any():
        raise ValueError(f"an index is outside {sparse.shape}: use a larger dense_shape")
    return np.ravel_multi_index(tuple(indices.T), sparse.shape)


@operation
def to_dense(
    sp_input: SparseTensor,
    default_value: Any = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Any:
    """The dense array, with `default_value` (0, or the empty string) where there is no value."""
    places = _flat_places(sp_input)
    if validate_indices and (np.diff(places) <= 0).any():
        raise ValueError("the indices are repeated or out of order: use sparse.reorder")
    dense = np.empty(sp_input.shape, sp_input.dtype)
    dense.fill(fill_value(default_value, sp_input.dtype))
    dense.reshape(-1)[places] = sp_input.values
    return dense


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The values that are not 0 or the empty string."""
    values = array(tensor)
    is_kept = values != fill_value(None, values.dtype)
    return SparseTensor(np.argwhere(is_kept), values[is_kept], values.shape)


@operation
def reorder(sp_input: SparseTensor, name: str | None = None) -> Any:
    """With its values in row-major order."""
    order = np.argsort(_flat_places(sp_input), kind="stable")
    return SparseTensor(sp_input.indices[order], sp_input.values[order], sp_input.dense_shape)


@operation
def reshape(sp_input: SparseTensor, shape: Any, name: str | None = None) -> Any:
    """The same values in another dense shape, in which one size may be -1."""
    # An array of a dtype with no fields takes no memory.
    sizes = np.empty(sp_input.shape, np.dtype([])).reshape(sizes_of(shape, -1)).shape
    indices = np.column_stack(np.unravel_index(_flat_places(sp_input), sizes))
    return SparseTensor(indices, tensor(sp_input.values), sizes)


def expand_dims(sp_input: SparseTensor, axis: int = -1, name: str | None = None) -> Any:
    """With a new dimension of size 1."""
    place = range(len(sp_input.shape) + 1)[axis]
    return reshape(sp_input, [*sp_input.shape[:place], 1, *sp_input.shape[place:]])


__getattr__ = refusing(__name__)
