"""`tf.math`: elementwise arithmetic, comparisons and reductions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._conversion import alike, array, as_dtype, check_kind, sizes_of
from tfrio.compat._names import refusing
from tfrio.compat._tensor import operation, tensor

__all__ = [
    *("abs", "acos", "add", "add_n", "argmax", "argmin", "asin", "atan", "atan2", "ceil", "cos"),
    *("count_nonzero", "cumsum", "divide", "divide_no_nan", "equal", "exp", "floor", "floordiv"),
    *("floormod", "greater", "greater_equal", "is_finite", "is_inf", "is_nan", "less"),
    *("less_equal", "log", "log1p", "logical_and", "logical_not", "logical_or", "maximum"),
    *("minimum", "mod", "multiply", "negative", "not_equal", "pow", "reduce_all", "reduce_any"),
    *("reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_std", "reduce_sum"),
    *("reduce_variance", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square"),
    *("subtract", "tan", "tanh", "truediv"),
]


def _unary(function: Callable[[Any], Any], kinds: str = "fc") -> Callable[..., Any]:
    """`kinds` are the dtypes that TensorFlow accepts. numpy would turn integers into float64."""

    def apply(x: Any, name: str | None = None) -> Any:
        """The function of each value."""
        return function(check_kind(array(x), kinds))

    return operation(apply)


def _binary(function: Callable[[Any, Any], Any], kinds: str = "iufc") -> Callable[..., Any]:
    def apply(x: Any, y: Any, name: str | None = None) -> Any:
        """The function of each pair of values."""
        return function(*(tensor(check_kind(values, kinds)) for values in alike(x, y)))

    return operation(apply)


def _led_by_first(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply(x: Any, y: Any, name: str | None = None) -> Any:
        """The function of each pair of values, of which the first sets the dtype."""
        return function(tensor(array(x)), y)

    return apply


def _axes(values: Values, axis: Any) -> tuple[int, ...] | None:
    """Return the axes as a tuple. Given an int, numpy would let a scalar pass for a vector."""
    return None if axis is None else sizes_of(np.ravel(axis), -values.ndim)


def _reduction(function: Callable[..., Any], kinds: str = "iufc") -> Callable[..., Any]:
    def apply(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Any:
        """One value for all the values along `axis`, in their own dtype."""
        values = check_kind(array(input_tensor), kinds)
        return np.asarray(function(values, _axes(values, axis), keepdims=keepdims)).astype(
            values.dtype
        )

    return operation(apply)


def _extreme(function: Callable[..., Any], end: int) -> Callable[..., Any]:
    """The least or greatest value. Of no values, that is the `end` of the dtype's range."""

    def reduce(values: Any, axis: Any, keepdims: bool) -> Any:
        if values.dtype.kind == "f":
            return function(values, axis, keepdims=keepdims, initial=(-np.inf, np.inf)[end])
        limits = np.iinfo(values.dtype)
        return function(values, axis, keepdims=keepdims, initial=(limits.min, limits.max)[end])

    return _reduction(reduce, "iuf")


def _widened(function: Callable[..., Any]) -> Callable[..., Any]:
    """numpy sums the columns of a float32 matrix row by row, and so loses many digits."""

    def reduce(values: Any, axis: Any, keepdims: bool) -> Any:
        wide = np.float64 if values.dtype.kind == "f" else None
        return function(values, axis, dtype=wide, keepdims=keepdims)

    return reduce


_sum = _widened(np.sum)


def _mean(values: Any, axis: Any, keepdims: bool) -> Any:
    """The mean of integers is exact, and is rounded towards zero."""
    total = _sum(values, axis, keepdims)
    count = values.size // max(np.size(total), 1)
    if values.dtype.kind == "f":
        return total / np.float64(count)
    if not count and np.size(total):
        raise ValueError("an empty tensor of integers has no mean: use cast to get NaN")
    return np.sign(total) * (np.abs(total) // total.dtype.type(max(count, 1)))


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(
        input: Any, axis: Any = None, output_type: Any = np.int64, name: str | None = None
    ) -> Any:
        """The index of the first extreme value along `axis`, which is 0 by default."""
        values = check_kind(array(input), "biuf")
        if not values.ndim:
            raise ValueError("a scalar has no axis")
        if np.isnan(values).any():
            raise NotImplementedError("with NaN among the values, use np.nanargmax or np.nanargmin")
        return np.asarray(function(values, int(axis or 0)), as_dtype(output_type))

    return operation(apply)


abs, negative, square = (_unary(f, "iufc") for f in (np.abs, np.negative, np.square))
round, sign = _unary(np.round, "iuf"), _unary(np.sign, "iuf")
sqrt, exp, log, log1p = map(_unary, (np.sqrt, np.exp, np.log, np.log1p))
sin, cos, tan, tanh = map(_unary, (np.sin, np.cos, np.tan, np.tanh))
asin, acos, atan = map(_unary, (np.arcsin, np.arccos, np.arctan))
floor, ceil = map(_unary, (np.floor, np.ceil))
is_nan, is_inf, is_finite = map(_unary, (np.isnan, np.isinf, np.isfinite))
rsqrt = _unary(lambda x: np.reciprocal(np.sqrt(x)))
sigmoid = _unary(lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)))
logical_not = _unary(np.logical_not, "b")

add, truediv = map(_led_by_first, (operator.add, operator.truediv))
subtract, multiply, divide = map(_binary, (operator.sub, operator.mul, operator.truediv))
divide_no_nan = _binary(lambda x, y: np.where(y == 0, np.zeros_like(x / y), x / y))
floordiv, pow = map(_binary, (operator.floordiv, operator.pow))
floormod = mod = _binary(operator.mod)
maximum, minimum = _binary(np.maximum, "iuf"), _binary(np.minimum, "iuf")
equal, not_equal = _binary(np.equal, "biufcO"), _binary(np.not_equal, "biufcO")
less, less_equal = map(_binary, (operator.lt, operator.le))
greater, greater_equal = map(_binary, (operator.gt, operator.ge))
logical_and, logical_or = _binary(np.logical_and, "b"), _binary(np.logical_or, "b")

reduce_sum, reduce_prod = _reduction(_sum), _reduction(np.prod)
reduce_mean = _reduction(_mean, "iuf")
reduce_std, reduce_variance = _reduction(_widened(np.std), "f"), _reduction(_widened(np.var), "f")
reduce_all, reduce_any = _reduction(np.all, "b"), _reduction(np.any, "b")
reduce_max, reduce_min = _extreme(np.max, 0), _extreme(np.min, 1)
argmax, argmin = map(_position, (np.argmax, np.argmin))


@operation
def atan2(y: Any, x: Any, name: str | None = None) -> Any:
    """The angle of each point (x, y), from -pi to pi."""
    return np.arctan2(*(check_kind(values, "f") for values in alike(y, x)))


@operation
def add_n(inputs: Any, name: str | None = None) -> Any:
    """The sum of several tensors."""
    return reduce_sum(np.stack(alike(*(tensor(array(value)) for value in inputs))), 0)


@operation
def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = np.int64,
    name: str | None = None,
) -> Any:
    """The number of values that are not zero."""
    values = array(input)
    counts = np.count_nonzero(values, _axes(values, axis), keepdims=keepdims)
    return np.asarray(counts, as_dtype(dtype))


@operation
def cumsum(
    x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Any:
    """The running total along `axis`."""
    values = np.flip(check_kind(array(x), "iufc"), axis if reverse else ())
    if not values.ndim:
        raise ValueError("a scalar has no axis")
    if exclusive:
        values = np.roll(values, 1, axis)
        np.moveaxis(values, axis, 0)[:1] = 0
    return np.flip(values.cumsum(axis, values.dtype), axis if reverse else ())


@operation
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each value, brought within the two limits."""
    values, low, high = alike(tensor(array(t)), clip_value_min, clip_value_max)
    clipped = np.maximum(np.minimum(check_kind(values, "iuf"), high), low)
    return clipped.reshape(values.shape)  # the limits may not broadcast it to a larger shape


@operation
def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, *, name: str | None = None
) -> Any:
    """The product of two matrices, or of two batches of them."""
    left, right = alike(tensor(array(a)), b)
    if min(check_kind(left, "iufc").ndim, right.ndim) < 2:
        raise ValueError("matmul takes two dimensions or more: use expand_dims")
    left = left.swapaxes(-1, -2) if transpose_a else left
    return left @ (right.swapaxes(-1, -2) if transpose_b else right)


@operation
def einsum(equation: str, *inputs: Any, optimize: Any = None, name: str | None = None) -> Any:
    """The sum of products that `equation` describes, such as "ij,jk->ik"."""
    operands = [check_kind(values, "iufc") for values in alike(*inputs)]
    if not all(values.size for values in operands):
        raise NotImplementedError("for empty tensors, use np.einsum")
    return np.einsum(equation.replace(" ", ""), *operands)


__getattr__ = refusing(__name__)
