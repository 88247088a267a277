"""`tf.math`: elementwise arithmetic, comparisons and reductions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio.compat._names import refusing
from tfrio.compat._tensor import alike, array, integers, operation, tensor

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
        if (values := array(x)).dtype.kind not in kinds:
            raise ValueError(f"this function does not take {values.dtype}: use cast first")
        return function(values)

    return operation(apply)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply(x: Any, y: Any, name: str | None = None) -> Any:
        """The function of each pair of values."""
        return function(*map(tensor, alike(x, y)))

    return operation(apply)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Any:
        """One value for all the values along `axis`, in their own dtype."""
        values = array(input_tensor)
        return np.asarray(function(values, integers(axis), keepdims=keepdims)).astype(values.dtype)

    return operation(apply)


def _extreme(function: Callable[..., Any], end: int) -> Callable[..., Any]:
    """The least or greatest value. Of no values, that is the `end` of the dtype's range."""

    def reduce(values: Any, axis: Any, keepdims: bool) -> Any:
        if values.dtype.kind == "f":
            return function(values, axis, keepdims=keepdims, initial=(-np.inf, np.inf)[end])
        limits = np.iinfo(values.dtype)
        return function(values, axis, keepdims=keepdims, initial=(limits.min, limits.max)[end])

    return _reduction(reduce)


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(
        input: Any, axis: Any = None, output_type: Any = np.int64, name: str | None = None
    ) -> Any:
        """The index of the first extreme value along `axis`, which is 0 by default."""
        return np.asarray(function(array(input), int(axis or 0)), output_type)

    return operation(apply)


abs, negative, sign, square, round = (
    _unary(f, "iufc") for f in (np.abs, np.negative, np.sign, np.square, np.round)
)
sqrt, exp, log, log1p = map(_unary, (np.sqrt, np.exp, np.log, np.log1p))
sin, cos, tan, tanh = map(_unary, (np.sin, np.cos, np.tan, np.tanh))
asin, acos, atan = map(_unary, (np.arcsin, np.arccos, np.arctan))
floor, ceil = map(_unary, (np.floor, np.ceil))
is_nan, is_inf, is_finite = map(_unary, (np.isnan, np.isinf, np.isfinite))
rsqrt = _unary(lambda x: np.reciprocal(np.sqrt(x)))
sigmoid = _unary(lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)))
logical_not = _unary(np.logical_not, "b")

add, subtract, multiply = map(_binary, (operator.add, operator.sub, operator.mul))
divide = truediv = _binary(operator.truediv)
divide_no_nan = _binary(lambda x, y: np.where(y == 0, x.dtype.type(0), x / y))
floordiv, pow = map(_binary, (operator.floordiv, operator.pow))
floormod = mod = _binary(operator.mod)
maximum, minimum, atan2 = map(_binary, (np.maximum, np.minimum, np.arctan2))
equal, not_equal, less = map(_binary, (operator.eq, operator.ne, operator.lt))
less_equal, greater, greater_equal = map(_binary, (operator.le, operator.gt, operator.ge))
logical_and, logical_or = map(_binary, (np.logical_and, np.logical_or))

reduce_sum, reduce_prod, reduce_mean = _reduction(np.sum), _reduction(np.prod), _reduction(np.mean)
reduce_std, reduce_variance = map(_reduction, (np.std, np.var))
reduce_all, reduce_any = _reduction(np.all), _reduction(np.any)
reduce_max, reduce_min = _extreme(np.max, 0), _extreme(np.min, 1)
argmax, argmin = map(_position, (np.argmax, np.argmin))


@operation
def add_n(inputs: Any, name: str | None = None) -> Any:
    """The sum of several tensors."""
    return reduce_sum(np.stack(alike(*inputs)), 0)


@operation
def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = np.int64,
    name: str | None = None,
) -> Any:
    """The number of values that are not zero."""
    return np.asarray(np.count_nonzero(array(input), integers(axis), keepdims=keepdims), dtype)


@operation
def cumsum(
    x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Any:
    """The running total along `axis`."""
    values = np.flip(array(x), axis if reverse else ())
    if exclusive:
        values = np.roll(values, 1, axis)
        np.moveaxis(values, axis, 0)[:1] = 0
    return np.flip(values.cumsum(axis, values.dtype), axis if reverse else ())


@operation
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each value, brought within the two limits."""
    values, low, high = alike(tensor(array(t)), clip_value_min, clip_value_max)
    return np.maximum(np.minimum(values, high), low)


@operation
def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, name: str | None = None
) -> Any:
    """The product of two matrices, or of two batches of them."""
    left, right = alike(a, b)
    left = left.swapaxes(-1, -2) if transpose_a else left
    return left @ (right.swapaxes(-1, -2) if transpose_b else right)


@operation
def einsum(equation: str, *inputs: Any, optimize: Any = None, name: str | None = None) -> Any:
    """The sum of products that `equation` describes, such as "ij,jk->ik"."""
    return np.einsum(equation.replace(" ", ""), *alike(*inputs))


__getattr__ = refusing(__name__)
