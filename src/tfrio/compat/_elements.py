"""A dataset's elements: tensors, in tuples and dicts. Converting them, and joining them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfrio._columns import join
from tfrio._wire.ranges import offsets_from_lengths
from tfrio.compat._conversion import array
from tfrio.compat._records import Unparsed
from tfrio.compat._tensor import Tensor, TensorSpec, tensor
from tfrio.compat._uneven import RaggedTensor, SparseTensor, fill_value
from tfrio.compat.errors import InvalidArgumentError
from tfrio.ragged import Ragged

_DENSE = (Tensor, Unparsed)
_READY = (Tensor, TensorSpec, SparseTensor, RaggedTensor, type(None))


def each(function: Callable[[Any], Any], element: Any) -> Any:
    """The element with `function` applied to every leaf. A list is a leaf."""
    if isinstance(element, _READY):
        return function(element)
    if type(element) is dict or isinstance(element, Mapping):
        return {
            key: function(value) if type(value) is Tensor else each(function, value)
            for key, value in element.items()
        }
    if isinstance(element, tuple):
        return _like(element, [each(function, value) for value in element])
    return function(element)


def _like(model: tuple[Any, ...], values: list[Any]) -> tuple[Any, ...]:
    return type(model)(*values) if hasattr(model, "_fields") else tuple(values)


def as_tensor(leaf: Any) -> Any:
    if isinstance(leaf, _READY):
        return leaf
    if isinstance(leaf, Unparsed):
        return leaf.tensor()
    return tensor(array(leaf, _shared_dtype(leaf)))


def _shared_dtype(leaf: Any) -> np.dtype[Any] | None:
    """In a dataset, though nowhere else, a list of numpy arrays of one dtype keeps it."""
    if type(leaf) is np.ndarray:
        return leaf.dtype if leaf.dtype.kind in "iuc" else None
    if type(leaf) is not list or not leaf or _shared_dtype(leaf[0]) is None:
        return None
    dtypes = set(map(_shared_dtype, leaf))
    return dtypes.pop() if len(dtypes) == 1 else None


def as_numpy(leaf: Any) -> Any:
    return leaf.numpy() if isinstance(leaf, _DENSE) else leaf


def across(function: Callable[..., Any], elements: Sequence[Any], *options: Any) -> Any:
    """One element, from `function` of each leaf's values in all the elements.

    Each option is a structure like theirs, or one value that stands for every leaf.
    """
    first = elements[0]
    if not isinstance(first, dict | tuple):
        return None if first is None else function(elements, *options)
    keys = first.keys() if isinstance(first, dict) else range(len(first))
    if set(map(len, elements)) != {len(first)}:
        raise InvalidArgumentError("the elements of a batch differ in structure")
    joined = {
        key: across(function, [e[key] for e in elements], *(_part(o, key) for o in options))
        for key in keys
    }
    return joined if isinstance(first, dict) else _like(first, list(joined.values()))


def _part(option: Any, key: Any) -> Any:
    return option[key] if isinstance(option, dict | tuple | list) else option


def leaves_of(element: Any) -> list[Any]:
    leaves: list[Any] = []
    each(leaves.append, element)
    return leaves


def length_of(element: Any) -> int:
    """The size of the first dimension, which all the leaves must share."""
    lengths = {leaf.shape[:1] for leaf in leaves_of(element)}
    if len(lengths) != 1 or () in lengths:
        raise InvalidArgumentError("the tensors must share a first dimension")
    return int(lengths.pop()[0])


def unstacked(element: Any) -> Iterator[Any]:
    """The inverse of `stacked`: one element for each place along the first dimension."""
    return (each(partial(_row_of, row), element) for row in range(length_of(element)))


def _row_of(row: int, leaf: Any) -> Any:
    if not isinstance(leaf, SparseTensor):
        return leaf[row]
    is_in_row = np.asarray(leaf.indices)[:, 0] == row
    return SparseTensor(leaf.indices[is_in_row, 1:], leaf.values[is_in_row], leaf.shape[1:])


def stacked(leaves: Sequence[Any]) -> Any:
    """The leaves along a new first dimension."""
    first = leaves[0]
    if isinstance(first, SparseTensor):
        rows = np.repeat(np.arange(len(leaves)), [len(leaf.values) for leaf in leaves])
        indices = np.column_stack([rows, np.concatenate([leaf.indices for leaf in leaves])])
        shape = np.max([leaf.shape for leaf in leaves], axis=0)
        values = tensor(np.concatenate([leaf.values for leaf in leaves]))
        return SparseTensor(indices, values, [len(leaves), *shape])
    if isinstance(first, RaggedTensor):
        parts = [leaf._rows for leaf in leaves]
        offsets = offsets_from_lengths(list(map(len, parts)))
        return RaggedTensor(Ragged(join(parts), offsets), first._splits_dtype)
    arrays = list(map(np.asarray, leaves))
    if len({values.dtype for values in arrays}) > 1:
        raise InvalidArgumentError("the elements of a batch differ in dtype: use cast")
    shapes = {values.shape for values in arrays}
    if len(shapes) > 1:
        found = " and ".join(map(str, sorted(shapes)[:2]))
        raise InvalidArgumentError(f"the shapes {found} cannot share a batch: use padded_batch")
    if arrays[0].ndim:
        return tensor(np.concatenate(arrays).reshape(len(arrays), *arrays[0].shape))
    return tensor(np.array([values[()] for values in arrays], arrays[0].dtype))


def padded(leaves: Sequence[Any], shape: Any, fill: Any) -> Tensor:
    """The leaves along a new first dimension, padded to `shape`, or where that is None the most."""
    if isinstance(leaves[0], SparseTensor | RaggedTensor):
        raise TypeError("padded_batch takes dense tensors: use sparse.to_dense or to_tensor first")
    arrays = list(map(np.asarray, leaves))
    if len({values.ndim for values in arrays}) > 1:
        raise InvalidArgumentError("the elements of a batch differ in rank")
    most = [max(sizes) for sizes in zip(*(values.shape for values in arrays), strict=True)]
    asked = most if shape is None else np.reshape(shape, -1).tolist()
    sizes = [m if size in (None, -1) else size for size, m in zip(asked, most, strict=False)]
    if len(asked) != len(most) or any(size < m for size, m in zip(sizes, most, strict=True)):
        raise InvalidArgumentError(f"an element of shape {most} cannot be padded to {asked}")
    batch = np.empty((len(arrays), *sizes), arrays[0].dtype)
    batch.fill(fill_value(fill, batch.dtype))
    for row, values in enumerate(arrays):
        corner: Any = (row, *map(slice, values.shape), ...)
        batch[corner] = values
    return tensor(batch)
