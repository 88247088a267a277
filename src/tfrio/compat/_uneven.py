"""`SparseTensor` and `RaggedTensor`: what variable-length features parse to."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrio._wire.ranges import Values, object_array
from tfrio.compat._conversion import STRING, Uneven, array
from tfrio.compat._names import refuse
from tfrio.compat._tensor import Shape, Tensor, tensor
from tfrio.ragged import Ragged


def fill_value(value: Any, dtype: np.dtype[Any]) -> Any:
    """A scalar to pad with: by default 0, or the empty string."""
    if value is None:
        return b"" if dtype == STRING else dtype.type(0)
    fill = array(value, dtype)
    if fill.size != 1 or (fill.dtype == STRING) != (dtype == STRING):
        raise ValueError(f"the padding must be one value of the data's dtype, not {value!r:.60}")
    return fill.reshape(())[()]


class SparseTensor(Uneven):
    """`values` at `indices` in an array of `dense_shape`. `sparse.to_dense` makes that array."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = tensor(np.asarray(indices, np.int64))
        self.values = tensor(array(values))
        self.dense_shape = tensor(np.asarray(dense_shape, np.int64))

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the values."""
        return self.values.dtype  # type: ignore[no-any-return]

    @property
    def shape(self) -> Shape:
        """The dense shape."""
        return Shape(self.dense_shape.tolist())

    def with_values(self, new_values: Any) -> SparseTensor:
        """The same places, holding other values."""
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


def sparse_of(rows: Ragged | Values) -> SparseTensor:
    """Rows `[[5, 6], [], [7]]` have the indices `[[0, 0], [0, 1], [2, 0]]` in the shape (3, 2)."""
    indices = np.arange(len(rows))[:, np.newaxis]
    shape = [len(rows)]
    while isinstance(rows, Ragged):
        lengths = rows.lengths
        places = np.arange(len(rows.values)) - np.repeat(rows.offsets[:-1], lengths)
        indices = np.column_stack([np.repeat(indices, lengths, axis=0), places])
        shape.append(int(lengths.max(initial=0)))
        rows = rows.values
    return SparseTensor(indices, tensor(rows), shape)


class RaggedTensor(Uneven):
    """Rows of differing length, as `RaggedFeature` gives them."""

    def __init__(self, rows: Ragged, row_splits_dtype: Any) -> None:
        self._rows = rows
        self._splits_dtype = row_splits_dtype

    @property
    def values(self) -> Any:
        """Every row's items, end to end."""
        return ragged_or_dense(self._rows.values, self._splits_dtype)

    @property
    def flat_values(self) -> Any:
        """The innermost values."""
        values = self.values
        return values.flat_values if isinstance(values, RaggedTensor) else values

    @property
    def row_splits(self) -> Tensor:
        """Where each row starts in `values`, then where the last one ends."""
        return tensor(self._rows.offsets.astype(self._splits_dtype))

    @property
    def dtype(self) -> Any:
        """That of the values."""
        return self.flat_values.dtype

    @property
    def shape(self) -> Shape:
        """With None for each dimension that varies."""
        return Shape((len(self._rows), None, *self.values.shape[1:]))

    def row_lengths(self) -> Tensor:
        """The number of items in each row."""
        return tensor(self._rows.lengths.astype(self._splits_dtype))

    def to_list(self) -> list[Any]:
        """Nested Python lists."""
        return self._rows.to_list()

    def to_tensor(self, default_value: Any = None) -> Tensor:
        """The rows, padded to the longest."""
        return tensor(self._rows.to_padded(fill_value(default_value, self.dtype)))

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same rows, holding other values."""
        inner = self.values
        is_nested = isinstance(inner, RaggedTensor)
        values = inner.with_flat_values(new_values)._rows if is_nested else array(new_values)
        return RaggedTensor(Ragged(values, self._rows.offsets), self._splits_dtype)

    def numpy(self) -> Values:
        """An array if the rows are equally long, and otherwise an object array of them."""
        rows = [row.numpy() for row in self]
        if not rows:
            return np.zeros((0, 0, *self.flat_values.shape[1:]), self.dtype)
        return np.stack(rows) if len({row.shape for row in rows}) == 1 else object_array(rows)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            if isinstance(index, tuple) or np.ndim(index):
                raise NotImplementedError("use one row number or one slice at a time, as x[i][j]")
            index = operator.index(index)
        return ragged_or_dense(self._rows[index], self._splits_dtype)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._rows)))

    def __repr__(self) -> str:
        return f"<RaggedTensor {self.to_list()}>"

    def __getattr__(self, name: str) -> Any:
        refuse("a RaggedTensor", name)


def ragged_or_dense(rows: Ragged | Values, row_splits_dtype: Any) -> Any:
    return RaggedTensor(rows, row_splits_dtype) if isinstance(rows, Ragged) else tensor(rows)
