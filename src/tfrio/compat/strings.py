"""`tf.strings`. Strings are bytes. Patterns use Python's `re`, where TensorFlow uses RE2."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio._columns import object_array, offsets_from_lengths
from tfrio.compat._names import refusing
from tfrio.compat._tensor import STRING, array, as_bytes, integers, operation, strings_of, tensor
from tfrio.compat._uneven import RaggedTensor, sparse_of
from tfrio.ragged import Ragged

__all__ = [
    *("as_string", "bytes_split", "join", "length", "lower", "reduce_join", "regex_full_match"),
    *("regex_replace", "split", "strip", "substr", "to_number", "upper"),
]


def _each(function: Callable[[bytes], Any], strings: Any, dtype: Any = STRING) -> Any:
    if isinstance(strings, RaggedTensor):
        return strings.with_flat_values(tensor(_each(function, strings.flat_values, dtype)))
    values = strings_of(strings)
    return np.array(list(map(function, values.flat)), dtype).reshape(values.shape)


def _parts(divide: Callable[[bytes], list[bytes]], strings: Any) -> Any:
    """One string gives a vector of parts, and a vector of strings gives ragged rows."""
    values = strings_of(strings)
    if values.ndim > 1:
        raise ValueError(f"expected one string or a vector, not the shape {values.shape}")
    rows = list(map(divide, values.flat))
    parts = object_array([part for row in rows for part in row])
    offsets = offsets_from_lengths(list(map(len, rows)))
    return RaggedTensor(Ragged(parts, offsets), np.int64) if values.ndim else parts


@operation
def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The parts between `sep`, or between runs of white space."""
    separator = None if sep is None else as_bytes(sep) or None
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
    return reduce_join(np.stack(np.broadcast_arrays(*map(strings_of, inputs))), 0, False, separator)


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
    rows = values.reshape(-1) if axis is None else np.moveaxis(values, int(axis), -1)
    joined = np.empty(rows.shape[:-1], STRING)
    for place in np.ndindex(joined.shape):
        joined[place] = as_bytes(separator).join(rows[place])
    if keepdims:
        return np.expand_dims(joined, tuple(range(values.ndim)) if axis is None else integers(axis))
    return joined


@operation
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The number of bytes in each string, or with "UTF8_CHAR" of characters."""
    return _each(lambda value: len(value if unit == "BYTE" else value.decode()), input, np.int32)


@operation
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """At most `len` bytes or characters from position `pos`."""

    def cut(value: bytes) -> bytes:
        text = value if unit == "BYTE" else value.decode()
        if abs(int(pos)) > text.__len__():
            raise ValueError(f"position {int(pos)} is outside {value!r:.40}")
        return as_bytes(text[int(pos) :][: None if len < 0 else int(len)])

    return _each(cut, input)


@operation
def strip(input: Any, name: str | None = None) -> Any:
    """Without white space at either end."""
    return _each(bytes.strip, input)


@operation
def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In lower case: ASCII letters only, unless `encoding` is "utf-8"."""
    return _each(lambda v: v.decode().lower().encode() if encoding else v.lower(), input)


@operation
def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In upper case: ASCII letters only, unless `encoding` is "utf-8"."""
    return _each(lambda v: v.decode().upper().encode() if encoding else v.upper(), input)


def _text(value: Any) -> str:
    return as_bytes(value).decode(errors="surrogateescape")


def _compiled(pattern: Any) -> re.Pattern[str]:
    if re.search(r"\[:\^?[a-z]+:\]", text := _text(pattern)):  # `re` would misread these
        raise NotImplementedError("classes such as [[:punct:]] are RE2's: list the characters")
    return re.compile(text, re.ASCII)


@operation
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether each whole string matches."""
    match = _compiled(pattern).fullmatch
    return _each(lambda value: bool(match(_text(value))), input, np.bool_)


@operation
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""With each match, or the first, replaced. `\0` to `\9` in `rewrite` stand for groups."""
    replace, template = _compiled(pattern).sub, re.sub(r"\\(\d)", r"\\g<\1>", _text(rewrite))

    def replaced(value: bytes) -> bytes:
        text = replace(template, _text(value), count=0 if replace_global else 1)
        return text.encode(errors="surrogateescape")

    return _each(replaced, input)


@operation
def to_number(input: Any, out_type: Any = np.float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    limits = None if np.dtype(out_type).kind == "f" else np.iinfo(out_type)

    def parsed(value: bytes) -> float:
        if b"_" in value:  # Python would read 1_0 as 10
            raise ValueError(f"{value!r:.40} is not a number")
        if limits is None:
            return float(value)
        if not limits.min <= (number := int(value)) <= limits.max:
            raise ValueError(f"{number} does not fit {limits.dtype}")
        return number

    return _each(parsed, input, out_type)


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
    values = array(input)
    if values.dtype.kind in "bO":
        texts = [v if isinstance(v, bytes) else str(v).lower().encode() for v in values.flat]
    else:
        style = (
            "d" if values.dtype.kind in "iu" else "e" if scientific else "g" if shortest else "f"
        )
        form = f"%{fill}{width if width >= 0 else ''}{f'.{precision}' * (precision >= 0)}{style}"
        texts = [(form % value).encode() for value in values.flat]
    return object_array(texts).reshape(values.shape)


__getattr__ = refusing(__name__)
