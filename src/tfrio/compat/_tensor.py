"""`Tensor`, and the conversion of Python values by TensorFlow's rules."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._names import refuse
from tfrio.compat.errors import InvalidArgumentError

STRING = np.dtype(object)


class Shape(tuple[Any, ...]):
    """A shape: a tuple that also answers as a `TensorShape` does."""

    def as_list(self) -> list[Any]:
        return list(self)

    @property
    def rank(self) -> int:
        return len(self)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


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
    """A numpy array that also answers `.numpy()`. Strings are `bytes` in an object array.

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
