"""TensorProto values, as `tf.io.serialize_tensor` writes them and `tf.io.parse_tensor` reads them.

The int32 scalar 1 is `08 03` (dtype) `12 00` (shape) `22 04 01000000` (content). On reading,
content wins and must fit exactly. Without it the typed values are used: too few repeat the last,
none give zeros, and extras are dropped. Strings are object arrays of bytes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfrio._limits import MAX_ARRAY_BYTES, MAX_FILLED_TENSOR_BYTES, MAX_RANK
from tfrio._wire.ranges import Values, object_array
from tfrio.errors import LimitError, SchemaError

# DataType number: the numpy dtype, the typed field, and the dtype of that field's values.
_TYPES = {
    1: ("float32", "float_val", "float32"),
    2: ("float64", "double_val", "float64"),
    3: ("int32", "int_val", "int32"),
    4: ("uint8", "int_val", "int32"),
    5: ("int16", "int_val", "int32"),
    6: ("int8", "int_val", "int32"),
    7: ("object", "string_val", "object"),
    8: ("complex64", "scomplex_val", "float32"),
    9: ("int64", "int64_val", "int64"),
    10: ("bool", "bool_val", "bool"),
    17: ("uint16", "int_val", "int32"),
    18: ("complex128", "dcomplex_val", "float64"),
    19: ("float16", "half_val", "int32"),
    22: ("uint32", "uint32_val", "uint32"),
    23: ("uint64", "uint64_val", "uint64"),
}
_NUMBERS = {dtype: number for number, (dtype, _, _) in _TYPES.items()}


def as_raw(array: Values) -> Values:
    """The array as `decode_raw` reads it: flat, little-endian, and with True as the byte 1."""
    array = array.view(np.uint8) != 0 if array.dtype == np.bool_ else array
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)


def encode_tensor(array: Values) -> bytes:
    """The serialised TensorProto of an array."""
    from tfrio.proto import TensorProto

    if array.dtype.name not in _NUMBERS:
        raise SchemaError(f"TensorFlow has no tensors of {array.dtype}")
    tensor = TensorProto(dtype=_NUMBERS[array.dtype.name])
    tensor.tensor_shape.SetInParent()
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if array.dtype == object:
        tensor.string_val.extend(array.flat)
    else:
        tensor.tensor_content = as_raw(array).tobytes()
    return bytes(tensor.SerializeToString())


def decode_tensor(value: bytes) -> Values:
    """The array in a serialised TensorProto, with the dtype that it was stored with."""
    from google.protobuf.message import DecodeError

    from tfrio.proto import TensorProto

    try:
        tensor = TensorProto.FromString(value)
    except (DecodeError, UnicodeDecodeError):
        raise SchemaError("the bytes are not a serialised tensor") from None
    if tensor.dtype not in _TYPES:
        raise SchemaError(f"the bytes are not a tensor of a numpy dtype (DataType {tensor.dtype})")
    dtype = np.dtype(_TYPES[tensor.dtype][0])
    shape = _checked_shape(tensor.tensor_shape, dtype)
    content = tensor.tensor_content
    if not content:
        return _from_typed_values(tensor, dtype, math.prod(shape)).reshape(shape)
    if dtype.kind == "O":
        return _strings_from_content(content, math.prod(shape)).reshape(shape)
    if len(content) != (expected := math.prod(shape) * dtype.itemsize):
        raise SchemaError(f"a {dtype} tensor {shape} needs {expected} bytes, found {len(content)}")
    if dtype.kind == "b" and max(content) > 1:
        raise SchemaError("a bool tensor holds a byte other than 0 or 1")
    return np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype).reshape(shape)


def _checked_shape(stored: Any, dtype: np.dtype[Any]) -> tuple[int, ...]:
    if len(stored.dim) > MAX_RANK:
        raise LimitError(
            f"a tensor of {len(stored.dim)} dimensions is past the limit of {MAX_RANK}"
        )
    shape = tuple(dim.size for dim in stored.dim)
    if stored.unknown_rank or min(shape, default=0) < 0:
        raise SchemaError("the tensor's shape is not fully known")
    if math.prod(size or 1 for size in shape) * dtype.itemsize > MAX_ARRAY_BYTES:
        raise LimitError(f"a tensor of shape {shape} is past the limit of {MAX_ARRAY_BYTES} bytes")
    return shape


def _from_typed_values(tensor: Any, dtype: np.dtype[Any], count: int) -> Values:
    _, field, stored_dtype = _TYPES[tensor.dtype]
    stored = np.array(list(getattr(tensor, field)), stored_dtype)
    if dtype.kind == "c":
        values = stored[: len(stored) // 2 * 2].view(dtype)
    elif dtype == np.float16:
        values = stored.astype(np.uint16).view(dtype)
    else:
        values = stored.astype(dtype)
    if len(values) >= count:
        return values[:count]
    if count * dtype.itemsize > MAX_FILLED_TENSOR_BYTES:
        raise LimitError(
            f"a tensor of {count} values stores only {len(values)}, and filling it is past the "
            f"limit of {MAX_FILLED_TENSOR_BYTES} bytes"
        )
    filled = np.empty(count, dtype)
    filled.fill(values[-1] if len(values) else b"" if dtype.kind == "O" else 0)
    filled[: len(values)] = values
    return filled


def _strings_from_content(content: bytes, count: int) -> Values:
    """Content for strings is every length as a varint, then every string."""
    sizes: list[int] = []
    at = size = shift = 0
    while len(sizes) < count and at < len(content) and shift < 35:
        size |= (content[at] & 0x7F) << shift
        shift += 7
        if content[at] < 0x80:
            sizes.append(size)
            size = shift = 0
        at += 1
    if len(sizes) < count or at + sum(sizes) != len(content):
        raise SchemaError("the lengths in a string tensor do not match its bytes")
    return object_array([content[at : (at := at + size)] for size in sizes])
