"""`tf.strings`. Strings are bytes. Patterns have RE2's meaning, or are refused."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tfrio._wire.ranges import object_array, offsets_from_lengths
from tfrio.compat._conversion import (
    STRING,
    array,
    as_bytes,
    as_dtype,
    check_kind,
    integers,
    strings_of,
)
from tfrio.compat._names import refusing
from tfrio.compat._patterns import Pattern
from tfrio.compat._tensor import operation, tensor
from tfrio.compat._uneven import RaggedTensor, sparse_of
from tfrio.ragged import Ragged

__all__ = [
    *("as_string", "bytes_split", "join", "length", "lower", "reduce_join", "regex_full_match"),
    *("regex_replace", "split", "strip", "substr", "to_number", "upper"),
]

_compile = lru_cache(256)(Pattern)


def _each(function: Callable[[bytes], Any], strings: Any, dtype: Any = STRING) -> Any:
    if isinstance(strings, RaggedTensor):
        return strings.with_flat_values(tensor(_each(function, strings.flat_values, dtype)))
    values = strings_of(strings)
    return np.array(list(map(function, values.flat)), dtype).reshape(values.shape)


def _parts(divide: Callable[[bytes], list[bytes]], strings: Any) -> Any:
    """One string gives a vector of parts, and a vector of strings gives ragged rows."""
    values = strings_of(strings)
    if values.ndim > 1:
        raise ValueError(f"use one string or a vector, not the shape {values.shape}")
    rows = list(map(divide, values.flat))
    parts = object_array([part for row in rows for part in row])
    offsets = offsets_from_lengths(list(map(len, rows)))
    return RaggedTensor(Ragged(parts, offsets), np.int64) if values.ndim else parts


@operation
def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The parts between `sep`, or between runs of white space."""
    separator = None if sep is None else as_bytes(sep) or None
    if separator is None and maxsplit >= 0:
        raise NotImplementedError("with maxsplit, use a sep")
    return _parts(lambda value: value.split(separator, maxsplit), input)


@operation
def bytes_split(input: Any, name: str | None = None) -> Any:
    """Each byte as a string of its own."""
    return _parts(lambda value: [bytes([byte]) for byte in value], input)


@operation
def string_split(
    source: Any, sep: Any = " ", skip_empty: bool = True, delimiter: Any = None
) -> Any:
    """TensorFlow 1's split, at any of the bytes in `sep`. It gives a `SparseTensor`."""
    marks = re.escape(as_bytes(sep if delimiter is None else delimiter))

    def divide(value: bytes) -> list[bytes]:
        parts = re.split(b"[%s]" % marks, value) if marks else re.findall(b"(?s).", value)
        return [part for part in parts if part or not skip_empty] if value else []

    return sparse_of(_parts(divide, source)._rows)


@operation
def join(inputs: Any, separator: Any = "", name: str | None = None) -> Any:
    """The strings at the same place in several tensors, joined."""
    parts = list(map(strings_of, inputs))
    if len({part.shape for part in parts} - {()}) > 1:
        raise ValueError("the tensors must be scalars or share a shape")
    return reduce_join(np.stack(np.broadcast_arrays(*parts)), 0, False, separator)


@operation
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: Any = "",
    name: str | None = None,
) -> Any:
    """The strings along one axis, or all of them, joined."""
    values = strings_of(inputs)
    if np.ndim(axis):
        if len(axis) != 1:
            raise NotImplementedError("use one axis at a time")
        axis = axis[0]
    rows = values.reshape(-1) if axis is None else np.moveaxis(values, int(axis), -1)
    joined = np.empty(rows.shape[:-1], STRING)
    for place in np.ndindex(joined.shape):
        joined[place] = as_bytes(separator).join(rows[place])
    if keepdims:
        return np.expand_dims(joined, tuple(range(values.ndim)) if axis is None else integers(axis))
    return joined


def _decode(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise ValueError(f"{value!r:.40} is not UTF-8: use it as bytes") from None


def _in_units(value: bytes, unit: str) -> bytes | str:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise ValueError(f'use the unit "BYTE" or "UTF8_CHAR", not {unit!r}')
    return value if unit == "BYTE" else _decode(value)


@operation
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The number of bytes in each string, or with "UTF8_CHAR" of characters."""
    return _each(lambda value: len(_in_units(value, unit)), input, np.int32)


@operation
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """At most `len` bytes or characters from position `pos`."""
    if np.ndim(pos) or np.ndim(len) or (len < 0 and unit != "BYTE"):
        raise NotImplementedError("use one pos and one len, which for characters is 0 or more")

    def cut(value: bytes) -> bytes:
        text = _in_units(value, unit)
        if abs(int(pos)) > text.__len__():
            raise ValueError(f"position {int(pos)} is outside {value!r:.40}")
        return as_bytes(text[int(pos) :][: None if len < 0 else int(len)])

    return _each(cut, input)


@operation
def strip(input: Any, name: str | None = None) -> Any:
    """Without white space at either end."""
    return _each(bytes.strip, input)


def _change_case(method: str, strings: Any, encoding: str) -> Any:
    if encoding not in ("", "utf-8"):
        raise ValueError(f'use the encoding "" or "utf-8", not {encoding!r}')

    def change(value: bytes) -> bytes:
        if encoding and b"\0" in value:
            raise ValueError('TensorFlow would cut this string at its NUL: use encoding=""')
        return as_bytes(getattr(_decode(value) if encoding else value, method)())

    return _each(change, strings)


@operation
def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In lower case: ASCII letters only, unless `encoding` is "utf-8"."""
    return _change_case("lower", input, encoding)


@operation
def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In upper case: ASCII letters only, unless `encoding` is "utf-8"."""
    return _change_case("upper", input, encoding)


@operation
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether each whole string matches."""
    return _each(_compile(as_bytes(pattern)).matches, input, np.bool_)


@operation
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""With each match, or the first, replaced. `\0` to `\9` in `rewrite` stand for groups."""
    replace = _compile(as_bytes(pattern)).make_replacer(as_bytes(rewrite), replace_global)
    return _each(replace, input)


@operation
def to_number(input: Any, out_type: Any = np.float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    dtype = as_dtype(out_type)
    limits = None if dtype.kind == "f" else np.iinfo(dtype)

    def parsed(value: bytes) -> float:
        if b"_" in value:  # Python would read 1_0 as 10
            raise ValueError(f"{value!r:.40} is not a number")
        if limits is None:
            return float.fromhex(value.decode()) if b"0x" in value.lower() else float(value)
        number = int(value)
        if not limits.min <= number <= limits.max or (b"-" in value and not limits.min):
            raise ValueError(f"{number} does not fit {limits.dtype}")
        return number

    return _each(parsed, input, dtype)


@operation
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Each value as text, formatted as by C's `printf`."""
    values = check_kind(array(input), "biufO")
    kind = values.dtype.kind
    if kind != "f" and (precision >= 0 or scientific or shortest):
        raise ValueError("precision, scientific and shortest are for floats: use cast")
    if fill not in ("", " ", "0", "+", "-") or (scientific and shortest):
        raise ValueError('use one of scientific and shortest, and a fill of " ", "0", "+" or "-"')
    if kind in "bO":
        if width >= 0 or fill:
            raise NotImplementedError("use width and fill with numbers only")
        texts = [v if isinstance(v, bytes) else str(v).lower().encode() for v in values.flat]
    else:
        style = "f" if kind == "f" else "d"
        if scientific or shortest:
            style = "e" if scientific else "g"
        if kind == "u" and fill in (" ", "+"):  # C gives an unsigned number no sign
            fill = ""
        size = str(width) if width >= 0 else ""
        digits = f".{precision}" if precision >= 0 else ""
        form = f"%{fill}{size}{digits}{style}"
        spaced = f"%{fill.strip('0')}{size}{style}"  # C pads "nan" and "inf" with no zeros
        texts = [((form if np.isfinite(v) else spaced) % v).encode() for v in values.flat]
    return object_array(texts).reshape(values.shape)


__getattr__ = refusing(__name__)
