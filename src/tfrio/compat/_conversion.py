"""Turning Python and numpy values into plain arrays, by TensorFlow's rules.

An array keeps its dtype, and a list that holds a tensor takes that tensor's. Any other list goes by
its first value, even one inside a numpy array:

    an integer of any width       int32, or int64 if need be, or float32 if a float follows
    numpy's float16 or float64    the same
    any other float               float32

TensorFlow wraps or truncates a value that does not fit the dtype asked for. Here that is refused.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat.errors import InvalidArgumentError

STRING = np.dtype(object)

_SEQUENCES = (list, tuple, range)
_TEXT = (bytes, str, os.PathLike)
_PYTHON_NUMBERS = (bool, int, float, complex)


class Dense:
    """The base of the tensors whose dtype an operation never changes to suit another operand."""

    __slots__ = ()
    dtype: Any


class Uneven:
    """The base of sparse and ragged tensors, which most operations here refuse."""

    def _refuse(self, *_operands: object) -> Any:
        raise NotImplementedError(
            f"this operation takes no {type(self).__name__} here: use its .values, or make it "
            "dense with to_tensor() or sparse.to_dense"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = _refuse
    __hash__ = object.__hash__


def as_dtype(type_value: Any) -> np.dtype[Any]:
    """The dtype that a type or a name stands for. As in TensorFlow, `float` is float32."""
    if isinstance(type_value, np.dtype):
        return type_value
    if type_value in (float, "float"):
        return np.dtype(np.float32)
    if type_value in (int, "int", None):
        raise TypeError(f"{type_value!r} is not a dtype: use one such as tf.int32 or tf.int64")
    dtype: np.dtype[Any] = STRING if type_value == "string" else np.dtype(type_value)
    return STRING if dtype.kind in "SU" else dtype


def array(value: Any, dtype: Any = None) -> Values:
    """Return the value as a plain array, of `dtype` if that is given. Text becomes bytes."""
    if dtype is None and isinstance(value, Dense):
        return np.asarray(value)
    if dtype is not None and _is_sure_to_fit(value, as_dtype(dtype)):
        return np.asarray(value, as_dtype(dtype))
    leaves = _find_leaves(value)
    tensor_dtypes = {leaf.dtype for leaf in leaves if isinstance(leaf, Dense)}
    if dtype is not None:
        tensor_dtypes.add(as_dtype(dtype))
    if len(tensor_dtypes) > 1:
        found = " and ".join(sorted(map(name_dtype, tensor_dtypes)))
        raise InvalidArgumentError(f"the dtypes {found} differ: use cast")
    values = _read(value, leaves)
    target = tensor_dtypes.pop() if tensor_dtypes else None
    if isinstance(value, _SEQUENCES) or type(value) in _PYTHON_NUMBERS:
        if target is None:
            target = _infer_dtype(values, leaves)
        _check_leaves(leaves, target)
    return values if target is None else _convert(values, target)


def _is_sure_to_fit(value: Any, dtype: np.dtype[Any]) -> bool:
    """Return True for the usual operands in a `map` function, which can skip the slower checks."""
    if type(value) is int and dtype.kind in "iu":
        return 0 <= value < 128
    if type(value) in (int, float):
        return dtype.kind == "f" and abs(value) < 65504  # the largest float16
    return isinstance(value, Dense) and value.dtype == dtype


def name_dtype(dtype: np.dtype[Any]) -> str:
    return "string" if dtype == STRING else dtype.name


def _find_leaves(value: Any) -> list[Any]:
    """Return the first item of nested lists, then one of each other type and dtype among them."""
    if not isinstance(value, _SEQUENCES):
        return [value]
    level: Sequence[Any] = value
    leaves: list[Any] = []
    while level:
        by_type = dict(zip(map(type, level), level, strict=True))
        for kind, item in by_type.items():
            if issubclass(kind, np.ndarray):
                leaves += {each.dtype: each for each in level if type(each) is kind}.values()
            elif not issubclass(kind, _SEQUENCES):
                leaves.append(item)
        if not any(issubclass(kind, _SEQUENCES) for kind in by_type):
            break
        level = list(chain.from_iterable(item for item in level if isinstance(item, _SEQUENCES)))
    first: Any = value
    while isinstance(first, _SEQUENCES) and first:
        first = first[0]
    return [first, *leaves] if leaves else []


def _read(value: Any, leaves: list[Any]) -> Values:
    """Return the value in whichever dtype numpy gives it, with text as bytes."""
    for leaf in leaves:
        if isinstance(leaf, Uneven):
            leaf._refuse()
    if not any(isinstance(leaf, _TEXT) for leaf in leaves):
        values = np.asarray(value)
        if values.dtype.kind not in "SUO":
            return values
    strings = np.array(value, STRING)  # from the start, since an "S" array drops trailing NULs
    return np.array([as_bytes(item) for item in strings.flat], STRING).reshape(strings.shape)


def _infer_dtype(values: Values, leaves: list[Any]) -> np.dtype[Any]:
    if not values.size:
        return np.dtype(np.float32)
    kinds = {np.asarray(leaf).dtype.kind for leaf in leaves}
    first = getattr(leaves[0], "dtype", None)
    if values.dtype.kind == "c":
        if np.asarray(leaves[0]).dtype.kind != "c":
            raise TypeError("a list cannot mix real and complex numbers: use cast")
        return np.dtype(np.complex128)
    if kinds <= {"i", "u"}:
        limits = np.iinfo(np.int32)
        is_narrow = limits.min <= values.min() and values.max() <= limits.max
        return np.dtype(np.int32 if is_narrow else np.int64)
    if values.dtype.kind != "f":
        return values.dtype
    return np.dtype(first if first in (np.float16, np.float64) else np.float32)


def _check_leaves(leaves: list[Any], dtype: np.dtype[Any]) -> None:
    """Refuse what TensorFlow converts only in an array, such as 2.0 to an integer."""
    if dtype == STRING:
        return
    kinds = {np.asarray(leaf).dtype.kind for leaf in leaves if np.size(leaf)}
    if "b" in kinds and len(kinds) > 1:
        raise TypeError("a list cannot mix booleans and numbers: use cast")
    for kind in kinds:
        if kind == "b":
            fits = dtype.kind in "bf" or dtype in (np.int32, np.int64)
        else:
            fits = dtype.kind in ("fc" if kind in "fc" else "iufc")
        if not fits:
            raise TypeError(f"{leaves[0]!r:.60} cannot become {dtype}: use cast")


def _convert(values: Values, dtype: np.dtype[Any]) -> Values:
    """Return the values in `dtype`, if that loses nothing but the precision of floats."""
    source = values.dtype
    if source == dtype:
        return values
    if not values.size:
        return np.empty(values.shape, dtype)
    if STRING not in (source, dtype) and (source.kind != "c" or dtype.kind == "c"):
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
        if dtype.kind in "fc" or (converted == values).all():
            return converted
    shown = np.array2string(values, threshold=4, edgeitems=2)
    raise TypeError(f"{shown:.60} cannot become {name_dtype(dtype)}: use cast")


def alike(*operands: Any) -> list[Values]:
    """Return arrays of one dtype: that of the tensors among them, or else that of the first."""
    leader = next((value for value in operands if isinstance(value, Dense)), operands[0])
    first = array(leader)
    return [first if value is leader else array(value, first.dtype) for value in operands]


def integers(value: Any) -> Any:
    """Return a size, shape or axis as numpy takes it: an int, a tuple of ints, or None."""
    if value is None:
        return None
    numbers = np.asarray(value)
    if numbers.size and numbers.dtype.kind not in "iu":
        raise InvalidArgumentError(f"expected integers, not {value!r:.60}: use cast")
    return tuple(numbers.tolist()) if numbers.ndim else numbers.item()


def sizes_of(shape: Any, least: int = 0) -> tuple[int, ...]:
    """Return a list of sizes as a tuple, after a check that none is below `least`."""
    sizes = integers(shape)
    if not isinstance(sizes, tuple) or min(sizes, default=least) < least:
        raise InvalidArgumentError(f"use a list of sizes of {least} or more, not {shape!r:.60}")
    return sizes


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Text, bytes or a path as `bytes`."""
    value = bytes_or_text
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    if hasattr(value, "numpy"):
        value = value.numpy()
    elif isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, str):
        return value.encode(encoding)
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"use bytes or text, not {value!r:.60}")
    return bytes(value)


def strings_of(value: Any) -> Values:
    """Return an object array of bytes."""
    values = array(value)
    if values.dtype != STRING and values.size:
        raise InvalidArgumentError(f"expected strings, found {values.dtype}")
    return values


def one_string(value: Any) -> bytes:
    values = strings_of(value)
    if values.ndim:
        raise InvalidArgumentError(f"use one string at a time, not the shape {values.shape}")
    return as_bytes(values[()])


def check_kind(values: Values, kinds: str) -> Values:
    """Return the values if their dtype is of one of numpy's `kinds`, in which "O" means strings."""
    if values.dtype.kind not in kinds:
        raise InvalidArgumentError(f"this operation takes no {name_dtype(values.dtype)}: use cast")
    return values
