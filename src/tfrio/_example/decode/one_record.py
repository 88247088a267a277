"""One payload to one example, for `dataset[i]`.

The block decoders take hundreds of microseconds however few records they are given. This decoder
takes a few, by leaving the parsing to the protobuf library. It handles only ordinary records: for
anything unusual, and for every error, it gives None, and the caller uses the block decoder. A
property test holds the two equal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfrio._columns import ragged_of_width, rows_of
from tfrio._example.decode.conversion import convert, find_sources
from tfrio._example.decode.decoder import accepted_kinds, load
from tfrio._example.feature_lists import BYTES, FLOAT, INT, KIND_NAMES, Lists
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans, Values, object_array
from tfrio.proto import FloatList, SequenceExample
from tfrio.schema._casting import cast, integer_range
from tfrio.schema._fields import (
    Array,
    Bytes,
    Leaf,
    Schema,
    Steps,
    Text,
    is_fixed,
    leaf_of,
    stored_key,
)

Example: TypeAlias = dict[str, Any]

# Gives a field's value from a `Feature` message. It raises one of `_MISFITS` if it cannot.
_Reader: TypeAlias = Callable[[Any], Any]
_MISFITS = (ValueError, BadRows, MemoryError)


def schema_decoder(
    schema: Schema, allows_other_keys: bool, stored_fields: Schema | None = None
) -> Callable[[bytes], Example | None]:
    """Return the decoder for a schema. `stored_fields` is as for `SchemaDecoder`.

    With `Steps`, a named size or a size of 0, the decoder always gives None.
    """
    sources = find_sources(schema, stored_fields)
    fields = []
    for name, field in schema.items():
        leaf = leaf_of(field)
        if isinstance(field, Steps) or any(isinstance(s, str) or s == 0 for s in leaf.shape):
            return lambda payload: None
        source = sources.get(name, leaf)
        readers = {KIND_NAMES[kind]: _reader(source, kind) for kind in accepted_kinds(source)}
        if isinstance(leaf, Array) and name in sources:
            readers = {kind: partial(_read_as, leaf.dtype, read) for kind, read in readers.items()}
        may_be_none = field.optional and field.default is None
        fields.append((name, stored_key(name, field), readers, may_be_none))
    keys = {key for _, key, _, _ in fields}

    def decode(payload: bytes) -> Example | None:
        features = _features(payload)
        if features is None:
            return None
        if not allows_other_keys and not keys.issuperset(features):
            return None
        example: Example = {}
        is_empty = True
        try:
            for name, key, readers, may_be_none in fields:
                feature = features.get(key)
                kind = feature and feature.WhichOneof("kind")
                if kind in readers:
                    example[name], is_empty = readers[kind](feature), False
                elif may_be_none and not kind:
                    example[name] = None
                else:
                    return None
        except _MISFITS:
            return None
        return None if is_empty else example  # it may be another kind of message altogether

    return decode


def schemaless_decoder(columns: Sequence[str] | None) -> Callable[[bytes], Example | None]:
    """The decoder for no schema, where every feature is a 1-D array."""
    readers = {KIND_NAMES[kind]: read for kind, read in _LIST_READERS.items()}

    def decode(payload: bytes) -> Example | None:
        features = _features(payload)
        if features is None:
            return None
        example: Example = {}
        try:
            for key in sorted(features) if columns is None else columns:
                feature = features.get(key)
                kind = feature and feature.WhichOneof("kind")
                if kind:
                    example[key] = readers[kind](feature)
        except _MISFITS:
            return None
        return example or None

    return decode


def _features(payload: bytes) -> Any:
    """An ordinary Example's map of features, or else None."""
    try:
        record = SequenceExample.FromString(payload)  # its context is an Example's features
    except (DecodeError, UnicodeDecodeError):
        return None
    # If an entry of the map has an unknown field, protobuf takes the whole entry for an unknown
    # field. The block decoders read that entry.
    features = record.context
    if len(UnknownFieldSet(features)) or record.HasField("feature_lists"):
        return None
    return features.feature


def _integers(feature: Any) -> Values:
    return np.array(feature.int64_list.value, np.int64)


def _floats(feature: Any) -> Values:
    """From the packed bytes, which is faster than through Python floats and keeps a NaN's bits."""
    floats = feature.float_list
    floats.DiscardUnknownFields()
    message = floats.SerializeToString()
    values = np.frombuffer(bytearray(message[len(message) - 4 * len(floats.value) :]), "<f4")
    if not _keeps_float_bits() and np.isnan(values).any():
        raise ValueError
    return values


@cache
def _keeps_float_bits() -> bool:
    """False with protobuf's pure Python implementation."""
    odd_nan = b"\x0a\x04\x01\x00\x80\xff"
    return bool(FloatList.FromString(odd_nan).SerializeToString() == odd_nan)


def _strings(feature: Any) -> Values:
    return object_array(list(feature.bytes_list.value))


def _texts(feature: Any) -> Values:
    return object_array([value.decode() for value in feature.bytes_list.value])


_LIST_READERS: dict[int, _Reader] = {INT: _integers, FLOAT: _floats, BYTES: _strings}


def _reader(field: Leaf, kind: int) -> _Reader:
    """How to read a field from a list of this kind."""
    if getattr(field, "encoding", None) != "tensor" and is_fixed(field.shape[1:]):
        shape = tuple(-1 if size is None else size for size in field.shape)
        if isinstance(field, Bytes | Text):
            return _string_reader(isinstance(field, Text), shape)
        if isinstance(field, Array) and kind != BYTES and field.dtype.kind not in "Mm":
            return _number_reader(field.dtype, kind, shape)
        if (
            isinstance(field, Array)
            and kind == BYTES
            and field.dtype.kind != "b"
            and np.little_endian
        ):
            return _raw_reader(field.dtype, shape)
    return partial(_as_column, field, kind)


def _read_as(dtype: np.dtype[Any], read: _Reader, feature: Any) -> Any:
    values = convert(np.asarray(read(feature)), dtype)
    return values if values.ndim else values[()]


def _string_reader(is_text: bool, shape: tuple[Any, ...]) -> _Reader:
    def one(feature: Any) -> bytes | str:
        value: bytes = _only(feature.bytes_list.value)
        return value.decode() if is_text else value

    read = _texts if is_text else _strings
    return (lambda feature: read(feature).reshape(shape)) if shape else one


def _number_reader(dtype: np.dtype[Any], kind: int, shape: tuple[Any, ...]) -> _Reader:
    read, scalar = _LIST_READERS[kind], dtype.type
    low, high = integer_range(dtype) if kind == INT else (0, 0)

    def array(feature: Any) -> Any:
        values = cast(read(feature), dtype).reshape(shape)
        return values if shape else values[()]

    def one_integer(feature: Any) -> Any:
        value = _only(feature.int64_list.value)
        if low <= value <= high:
            return scalar(value)
        raise ValueError

    def one_float(feature: Any) -> Any:
        value = _only(feature.float_list.value)
        return scalar(value) if value == value else array(feature)

    if shape or dtype == np.float16:
        return array
    return one_integer if kind == INT else one_float


def _raw_reader(dtype: np.dtype[Any], shape: tuple[Any, ...]) -> _Reader:
    def read(feature: Any) -> Any:
        content = bytearray(_only(feature.bytes_list.value))  # a copy, so the array is writable
        values = np.frombuffer(content, dtype).reshape(shape)
        return values if shape else values[()]

    return read


def _as_column(field: Leaf, kind: int, feature: Any) -> Any:
    """Images, tensors and the rarer arrays, through the block decoder's code for one field."""
    values: Any = _LIST_READERS[kind](feature)
    values = Spans.of(values.tolist()) if kind == BYTES else values
    [value] = rows_of(load(field, Lists(kind, ragged_of_width(values, 1, len(values))), {}))
    return value


def _only(values: Any) -> Any:
    if len(values) != 1:
        raise ValueError
    return values[0]
