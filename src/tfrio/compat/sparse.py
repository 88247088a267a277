"""`tf.sparse`."""

import typing as _typing

import numpy as _np

from tfrio.compat import _names, _tensor, _translate, _uneven
from tfrio.compat._uneven import SparseTensor

__all__ = ["SparseTensor", "to_dense"]


def to_dense(
    sp_input: SparseTensor,
    default_value: _typing.Any = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> _tensor.Tensor:
    """The dense array, with `default_value` (0, or the empty string) where there is no value."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"to_dense takes a SparseTensor, not {type(sp_input).__name__}")
    dense = _np.empty(sp_input.shape, sp_input.dtype)
    dense.fill(_uneven.fill_value(default_value, sp_input.dtype))
    if len(sp_input.values):
        with _translate.value_errors():
            places = _np.ravel_multi_index(tuple(_np.asarray(sp_input.indices).T), dense.shape)
            dense.reshape(-1)[places] = sp_input.values
    return _tensor.tensor(dense)


__getattr__ = _names.refusing(__name__)
