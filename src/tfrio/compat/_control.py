"""Control flow, and the decorators and contexts that do nothing when everything runs eagerly."""

from __future__ import annotations

import builtins
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, wraps
from itertools import count
from typing import Any

import numpy as np

from tfrio.compat._conversion import Dense, Uneven, array, as_dtype
from tfrio.compat._elements import across, as_numpy, as_tensor, each, stacked, unstacked
from tfrio.compat._seeds import run_step, run_traced, run_untraced
from tfrio.compat._tensor import TensorSpec, tensor
from tfrio.compat.errors import InvalidArgumentError, OpError, UnknownError


def _as_tensors(result: Any) -> Any:
    """Return a function's result with tensors in place of its numbers, text and arrays."""
    if type(result) is list:
        return list(map(_as_tensors, result))
    if isinstance(result, dict | tuple) and not isinstance(result, TensorSpec):
        return each(_as_tensors, result)
    is_value = np.isscalar(result) or isinstance(result, np.ndarray | Dense)
    return as_tensor(result) if is_value else result


def _wrap_arrays(value: Any) -> Any:
    """Return an argument with tensors in place of its arrays. Python's values stay as they are."""
    if type(value) in (list, tuple):
        return type(value)(map(_wrap_arrays, value))
    if type(value) is dict:
        return {key: _wrap_arrays(item) for key, item in value.items()}
    return as_tensor(value) if isinstance(value, np.ndarray | np.generic) else value


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """The result of one of the two functions."""
    return _as_tensors(true_fn() if pred else false_fn())


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, *, name: str | None = None
) -> Any:
    """The result of the first function whose condition holds, or else of `default`."""
    chosen = [function for condition, function in pred_fn_pairs if condition]
    if (exclusive and len(chosen) > 1) or not (chosen or default):
        raise InvalidArgumentError(f"{len(chosen)} of the conditions hold")
    return _as_tensors([*chosen, default][0]())


def while_loop(cond: Any, body: Any, loop_vars: Any, **_tuning: Any) -> Any:
    """`loop_vars`, after `body` has replaced them for as long as `cond` holds."""
    limit, values = _tuning.get("maximum_iterations"), _as_tensors(list(loop_vars))
    for step in count() if limit is None else range(limit):
        if not run_step(step, cond, *values):
            break
        result = run_step(step, body, *values)
        values = _as_tensors(list(result) if isinstance(result, list | tuple) else [result])
    return type(loop_vars)(values)


def map_fn(fn: Any, elems: Any, dtype: Any = None, **_tuning: Any) -> Any:
    """`fn` of each slice along the first dimension, stacked."""
    whole = each(as_tensor, tuple(elems) if type(elems) is list else elems)
    signature = _tuning.get("fn_output_signature", dtype)
    model = whole if signature is None else signature
    is_list = type(elems if signature is None else signature) is list
    model = tuple(model) if is_list else model
    results = []
    for step, part in enumerate(unstacked(whole)):
        result = run_step(step, fn, part)
        results.append(each(as_tensor, tuple(result) if type(result) is list else result))
    if results:
        joined = across(stacked, results)
    else:
        joined = each(lambda leaf: tensor(np.zeros(0, _dtype_of(leaf))), model)
    if each(_dtype_of, joined) != each(_dtype_of, model):
        raise InvalidArgumentError("fn gives other dtypes than expected: use fn_output_signature")
    return list(joined) if is_list else joined


def _dtype_of(described: Any) -> np.dtype[Any]:
    """Return the dtype of a tensor or a `TensorSpec`, or the one that is named."""
    has_dtype = isinstance(described, Dense | Uneven | TensorSpec)
    return as_dtype(described.dtype if has_dtype else described)


@contextmanager
def python_errors() -> Iterator[None]:
    """Around the user's Python code, whose errors TensorFlow reports as its own."""
    try:
        yield
    except OpError:
        raise
    except Exception as error:
        kind = InvalidArgumentError if isinstance(error, ValueError | TypeError) else UnknownError
        raise kind(f"{type(error).__name__}: {error}") from error


def _called(func: Any, arguments: list[Any], types: Any) -> Any:
    with python_errors():
        result = run_untraced(func, *arguments)
        if not isinstance(types, list | tuple):
            return tensor(array(result, _dtype_of(types)))
        results = [] if not types else result if isinstance(result, list | tuple) else [result]
        return [_called(lambda v=v: v, [], t) for v, t in zip(results, types, strict=True)]


def py_function(func: Any, inp: Any, Tout: Any, name: str | None = None) -> Any:
    """`func` of the tensors in `inp`, as a tensor or a list of tensors of the dtypes `Tout`."""
    return _called(func, list(map(as_tensor, inp)), Tout)


def numpy_function(
    func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """As `py_function`, but `func` gets numpy values."""
    return _called(func, [as_numpy(as_tensor(value)) for value in inp], Tout)


def function(func: Any = None, *_tuning: Any, **_more_tuning: Any) -> Any:
    """A decorator, with or without arguments. Arrays go in as tensors, and tensors come out."""
    if func is None:
        return partial(function, **_more_tuning)
    signature = _tuning[0] if _tuning else _more_tuning.get("input_signature")
    calls = count()

    @wraps(func)
    def call(*arguments: Any, **options: Any) -> Any:
        given = list(_wrap_arrays(arguments))
        # From the end, since a method's signature leaves out `self`.
        specs = () if options or len(signature or ()) > len(given) else signature or ()
        for place, spec in enumerate(specs, -len(specs)):
            if isinstance(spec, TensorSpec):
                given[place] = tensor(array(arguments[place], spec.dtype))
        bound = partial(func, *given, **_wrap_arrays(options))
        return _as_tensors(run_traced(next(calls), bound))

    return call


def unchanged(func: Any = None, *_tuning: Any, **_more_tuning: Any) -> Any:
    """A decorator, with or without arguments, that leaves the function as it is."""
    return unchanged if func is None else func


def ignored(*_arguments: Any, **_options: Any) -> None:
    """Does nothing: the setting has no meaning without a graph."""


def no_devices(device_type: str | None = None) -> list[Any]:
    """An empty list, since tfrio uses no accelerator."""
    return []


@contextmanager
def name_scope(*_names: Any, **_options: Any) -> Iterator[str]:
    """A context that does nothing, since there is no graph and only one device."""
    yield ""


def enable_eager_execution() -> None:
    """Does nothing: there is no other kind."""


def executing_eagerly() -> bool:
    """Always true."""
    return True


def get_logger() -> logging.Logger:
    """The logger that `tf.logging` writes to."""
    return logging.getLogger("absl")


def print(*inputs: Any, output_stream: Any = None, **options: Any) -> None:
    """Print tensors' values, to stderr by default."""
    if isinstance(output_stream, str):
        raise NotImplementedError("as output_stream, use an open file")
    spacing = {key: options[key] for key in ("sep", "end") if key in options}
    builtins.print(
        *(each(as_numpy, value) for value in inputs), file=output_stream or sys.stderr, **spacing
    )
