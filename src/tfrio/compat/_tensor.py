"""`Tensor`, and the conversion of Python values by TensorFlow's rules."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Values
from tfrio.compat._names import refuse
from tfrio.compat.errors import InvalidArgumentError, value_errors

STRING = np.dtype(object)


class Shape(tuple[Any, ...]):
    """A shape: a tuple that also has the methods of a `TensorShape`. None stands for any size."""

    def as_list(self) -> list[Any]:
        """The sizes."""
        return list(self)

    def num_elements(self) -> int | None:
        """The product of the sizes, if they are all known."""
        return None if None in self else int(np.prod(self, dtype=np.int64))

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self)

    ndims = rank

    def __getitem__(self, index: Any) -> Any:
        sizes = super().__getitem__(index)
        return Shape(sizes) if isinstance(index, slice) else sizes

    def __add__(self, other: Any) -> Shape:
        return Shape((*self, *other))

    def __radd__(self, other: Any) -> Shape:
        return Shape((*other, *self))

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def TensorShape(dims: Any) -> Shape | None:
    """A shape from its sizes. None, for a shape of any rank, stays None."""
    return None if dims is None else Shape(np.ravel(dims).tolist())


class TensorSpec(NamedTuple):
    """The shape and dtype that a tensor should have."""

    shape: Any
    dtype: Any = np.dtype(np.float32)
    name: str | None = None


def _operator(function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    """As in TensorFlow, an operand that is not a tensor takes the tensor's dtype."""

    def operate(self: Tensor, other: Any) -> Any:
        mine = np.asarray(self)
        is_text = mine.dtype == STRING and other is not None
        theirs = array(other) if is_text else np.asarray(other)
        is_number = mine.dtype.kind in "iufc" and theirs.dtype.kind in "iuf"
        if is_number and not isinstance(other, Tensor):
            narrowed = theirs.astype(mine.dtype)
            theirs = narrowed if mine.dtype.kind in "fc" or (narrowed == theirs).all() else theirs
        if function is np.true_divide and mine.dtype.kind in "iu" and mine.itemsize <= 2:
            mine, theirs = mine.astype(np.float32), theirs.astype(np.float32)
        return tensor(function(theirs, mine) if is_reflected else function(mine, theirs))

    return operate


class Tensor(np.ndarray[Any, Any]):
    """A numpy array that also has `.numpy()`. Strings are `bytes` in an object array.

    As in TensorFlow, a scalar is a tensor too, and `x += 1` makes a new one.
    """

    def numpy(self) -> Any:
        """A plain copy: an array, or a numpy scalar or `bytes`."""
        return np.array(self) if self.ndim else np.asarray(self)[()]

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        """The size of each dimension."""
        return Shape(super().shape)

    def get_shape(self) -> Shape:
        """The size of each dimension."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Check that the tensor has this shape, in which None stands for any size."""
        if shape is None:
            return
        sizes = zip(shape, self.shape, strict=False)
        if len(shape) != self.ndim or any(want not in (None, found) for want, found in sizes):
            raise ValueError(f"a tensor of shape {self.shape} does not have the shape {shape}")

    def __getitem__(self, index: Any) -> Any:
        item = np.asarray(self)[index]
        return np.asarray(item, self.dtype).view(Tensor)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        dtype = "string" if self.dtype == STRING else self.dtype
        return f"<Tensor: shape={self.shape}, dtype={dtype}, numpy={self.numpy()!r}>"

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __bytes__(self) -> bytes:
        return one_string(self) if self.dtype == STRING else self.tobytes()

    def __getattr__(self, name: str) -> Any:
        refuse("a tensor", name)

    __add__ = __iadd__ = _operator(np.add)
    __sub__ = __isub__ = _operator(np.subtract)
    __mul__ = __imul__ = _operator(np.multiply)
    __truediv__ = __itruediv__ = _operator(np.true_divide)
    __floordiv__ = __ifloordiv__ = _operator(np.floor_divide)
    __mod__ = __imod__ = _operator(np.mod)
    __pow__ = __ipow__ = _operator(np.power)
    __radd__ = _operator(np.add, is_reflected=True)
    __rsub__ = _operator(np.subtract, is_reflected=True)
    __rmul__ = _operator(np.multiply, is_reflected=True)
    __rtruediv__ = _operator(np.true_divide, is_reflected=True)
    __eq__ = _operator(np.equal)
    __ne__ = _operator(np.not_equal)


def array(value: Any, dtype: Any = None) -> Values:
    """A plain array. Python floats are float32, ints int32 where they fit, and text is bytes."""
    is_typed = hasattr(value, "dtype")
    if isinstance(value, bytes | str | os.PathLike):
        return np.array(as_bytes(value), STRING)
    values = np.asarray(value)
    if values.dtype.kind in "SUO" and not isinstance(value, Tensor):
        strings = np.array(value, STRING)  # from the start, since an "S" array drops trailing NULs
        items = [as_bytes(item) for item in strings.flat]
        return np.array(items, STRING).reshape(strings.shape)
    if dtype is not None:
        if values.dtype.kind == "f" and values.size and np.dtype(dtype).kind in "biu":
            raise TypeError(f"floats cannot become {np.dtype(dtype)}: use cast")
        return np.asarray(value, dtype)
    if is_typed:
        return values
    if values.dtype.kind == "f":
        return values.astype(np.float32)
    narrow = values.astype(np.int32) if values.dtype.kind == "i" else values
    return narrow if (narrow == values).all() else values


def tensor(values: Any) -> Tensor:
    """An array, numpy scalar or `bytes` as a tensor, not copied."""
    return np.asarray(values, STRING if type(values) is bytes else None).view(Tensor)


def alike(*operands: Any) -> list[Values]:
    """Arrays of one dtype. As in TensorFlow, Python values take the dtype of the tensors."""
    dtypes = {value.dtype for value in operands if isinstance(value, Tensor)}
    if len(dtypes) > 1:
        raise InvalidArgumentError(f"the dtypes differ: {sorted(map(str, dtypes))}")
    arrays = [array(value, *dtypes) for value in operands]
    dtype = next((a.dtype for a in arrays if a.dtype.kind == "f"), arrays[0].dtype)
    return arrays if dtypes or dtype == STRING else [array(value, dtype) for value in operands]


def integers(value: Any) -> Any:
    """A size, shape or axis as numpy takes it: an int, a tuple of ints, or None."""
    if value is None:
        return None
    numbers = np.asarray(value)
    if numbers.size and numbers.dtype.kind not in "iu":
        raise InvalidArgumentError(f"expected integers, not {value!r:.60}")
    return tuple(numbers.tolist()) if numbers.ndim else numbers.item()


def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of numpy arrays give tensors, and raise TensorFlow's errors."""

    def as_result(result: Any) -> Any:
        if type(result) is list:
            return list(map(as_result, result))
        return tensor(result) if isinstance(result, np.ndarray | np.generic | bytes) else result

    @wraps(function)
    def operate(*arguments: Any, **options: Any) -> Any:
        with value_errors(), np.errstate(all="ignore"):
            return as_result(function(*arguments, **options))

    return operate


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Text, bytes or a path as `bytes`."""
    value = bytes_or_text
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    if hasattr(value, "numpy"):
        value = value.numpy()
    if isinstance(value, str):
        return value.encode(encoding)
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"expected bytes or text, not {value!r:.60}")
    return bytes(value)


def strings_of(value: Any) -> Values:
    """An object array of bytes."""
    values = array(value)
    if values.dtype != STRING and values.size:
        raise InvalidArgumentError(f"expected strings, found {values.dtype}")
    return values


def one_string(value: Any) -> bytes:
    values = strings_of(value)
    if values.ndim:
        raise InvalidArgumentError(f"expected one string, found the shape {values.shape}")
    return as_bytes(values[()])
