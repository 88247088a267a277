"""`Tensor`, its shape and its operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, Self

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._conversion import (
    STRING,
    Dense,
    array,
    as_dtype,
    check_kind,
    name_dtype,
    one_string,
)
from tfrio.compat._names import refuse
from tfrio.compat.errors import value_errors
from tfrio.errors import Error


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


class _Spec(NamedTuple):
    shape: Any
    dtype: Any
    name: str | None


class TensorSpec(_Spec):
    """The shape and dtype that a tensor should have."""

    __slots__ = ()

    def __new__(cls, shape: Any, dtype: Any = np.float32, name: str | None = None) -> Self:
        return super().__new__(cls, TensorShape(shape), as_dtype(dtype), name)


def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of numpy arrays give tensors, and raise TensorFlow's errors."""

    def as_result(result: Any) -> Any:
        if type(result) is list:
            return list(map(as_result, result))
        return tensor(result) if isinstance(result, np.ndarray | np.generic | bytes) else result

    @wraps(function)
    def operate(*arguments: Any, **options: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return as_result(function(*arguments, **options))
        except (Error, ValueError, IndexError):
            with value_errors():  # entered only now, as it takes longer than a small operation
                raise

    return operate


def _divide(x: Values, y: Values) -> Any:
    if x.dtype.kind in "iu" and x.itemsize <= 2:
        return x.astype(np.float32) / y.astype(np.float32)
    return x / y


def _floor_divide(x: Values, y: Values) -> Any:
    """TensorFlow rounds the quotient of floats before it takes the floor, so 7 // 0.1 is 70."""
    return np.floor(x / y) if x.dtype.kind == "f" else x // y


def _refusing_zero(function: Callable[[Values, Values], Any]) -> Callable[[Values, Values], Any]:
    def divide(x: Values, y: Values) -> Any:
        if y.dtype.kind in "iu" and x.size and not y.all():
            raise ValueError("an integer is divided by zero")
        return function(x, y)

    return divide


def _operator(
    function: Callable[[Values, Values], Any], kinds: str = "iufc", is_reflected: bool = False
) -> Any:
    """As in TensorFlow, the other operand must take the tensor's dtype, which is one of `kinds`."""

    @operation
    def operate(self: Tensor, other: Any) -> Any:
        mine = check_kind(np.asarray(self), kinds)
        theirs = array(other, mine.dtype)
        return function(theirs, mine) if is_reflected else function(mine, theirs)

    return operate


def _equality(function: Callable[[Values, Values], Any], if_unlike: bool) -> Any:
    """A tensor is unequal to None, and to a tensor whose shape does not broadcast with its own."""

    def compare(self: Tensor, other: Any) -> Any:
        if other is None:
            return if_unlike
        is_infinity = type(other) is float and np.isinf(other)  # numpy 1's assertions ask this
        theirs = np.asarray(other) if is_infinity else array(other, self.dtype)
        try:
            return tensor(function(np.asarray(self), theirs))
        except ValueError:
            return tensor(np.bool_(if_unlike))

    return compare


_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.mod: "__rmod__",
    np.power: "__rpow__",
}


def _unwrap(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrap, value))
    return np.asarray(value) if isinstance(value, Tensor) else value


class Tensor(np.ndarray[Any, Any], Dense):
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

    def copy(self, order: Any = "C") -> Any:
        """A plain array, so that pandas, which copies what it is given, gets numpy's operators."""
        return np.asarray(self).copy(order)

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
        if type(index) is list:  # numpy would take rows, where TensorFlow takes one element
            raise TypeError("a list is no index: use x[i, j] for an element, or gather for rows")
        item = np.asarray(self)[index]
        return np.asarray(item, self.dtype).view(Tensor)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        """A numpy scalar to the left of an operator comes here, and not to the reflected method."""
        is_operator = ufunc in _REFLECTED and method == "__call__" and not options
        if is_operator and isinstance(inputs[0], np.generic):
            return getattr(self, _REFLECTED[ufunc])(inputs[0])
        options = {name: _unwrap(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*_unwrap(inputs), **options)
        return tensor(result) if isinstance(result, np.ndarray | np.generic) else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """numpy's functions get plain arrays, since they count on its way of mixing dtypes."""
        options = {name: _unwrap(value) for name, value in kwargs.items()}
        return super().__array_function__(func, types, _unwrap(args), options)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        dtype = name_dtype(self.dtype)
        return f"<Tensor: shape={self.shape}, dtype={dtype}, numpy={self.numpy()!r}>"

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __bytes__(self) -> bytes:
        return one_string(self) if self.dtype == STRING else self.tobytes()

    def __getattr__(self, name: str) -> Any:
        refuse("a tensor", name)

    __add__ = __iadd__ = _operator(np.add, "iufcO")
    __sub__ = __isub__ = _operator(np.subtract)
    __mul__ = __imul__ = _operator(np.multiply, "biufc")
    __truediv__ = __itruediv__ = _operator(_divide)
    __floordiv__ = __ifloordiv__ = _operator(_refusing_zero(_floor_divide), "iuf")
    __mod__ = __imod__ = _operator(_refusing_zero(np.mod), "iuf")
    __pow__ = __ipow__ = _operator(np.power, "iuf")
    __matmul__ = __imatmul__ = _operator(np.matmul)
    __and__ = __iand__ = __rand__ = _operator(np.bitwise_and, "biu")
    __or__ = __ior__ = __ror__ = _operator(np.bitwise_or, "biu")
    __xor__ = __ixor__ = __rxor__ = _operator(np.bitwise_xor, "biu")
    __radd__ = _operator(np.add, "iufcO", is_reflected=True)
    __rsub__ = _operator(np.subtract, is_reflected=True)
    __rmul__ = _operator(np.multiply, "biufc", is_reflected=True)
    __rtruediv__ = _operator(_divide, is_reflected=True)
    __rfloordiv__ = _operator(_refusing_zero(_floor_divide), "iuf", is_reflected=True)
    __rmod__ = _operator(_refusing_zero(np.mod), "iuf", is_reflected=True)
    __rpow__ = _operator(np.power, "iuf", is_reflected=True)
    __rmatmul__ = _operator(np.matmul, is_reflected=True)
    __lt__ = _operator(np.less, "iuf")
    __le__ = _operator(np.less_equal, "iuf")
    __gt__ = _operator(np.greater, "iuf")
    __ge__ = _operator(np.greater_equal, "iuf")
    __eq__ = _equality(np.equal, if_unlike=False)
    __ne__ = _equality(np.not_equal, if_unlike=True)


def tensor(values: Any) -> Tensor:
    """An array, numpy scalar or `bytes` as a tensor, not copied."""
    return np.asarray(values, STRING if type(values) is bytes else None).view(Tensor)
