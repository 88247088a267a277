"""Arrays to and from strings: raw bytes, and serialised tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._example.tensors import decode_tensor, encode_tensor
from tfrio.compat._tensor import STRING, Tensor, array, one_string, strings_of, tensor
from tfrio.compat._translate import value_errors
from tfrio.compat.errors import InvalidArgumentError


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Equally long strings as numbers, along a new last dimension.

    `fixed_length` first cuts each string, or pads it with zeros, to that many bytes.
    """
    strings, dtype = strings_of(input_bytes), np.dtype(out_type)
    values: list[bytes] = strings.reshape(-1).tolist()
    if fixed_length is not None:
        values = [value[:fixed_length].ljust(fixed_length, b"\0") for value in values]
    sizes = set(map(len, values)) or {fixed_length or 0}
    if len(sizes) > 1:
        raise InvalidArgumentError(f"the strings differ in length: {min(sizes)} and {max(sizes)}")
    count, spare = divmod(min(sizes), dtype.itemsize)
    if spare or dtype == STRING:
        raise InvalidArgumentError(f"{min(sizes)} bytes are not a whole number of {dtype} values")
    stored = np.frombuffer(bytearray().join(values), dtype.newbyteorder("><"[bool(little_endian)]))
    return tensor(stored.astype(dtype, copy=False).reshape(*strings.shape, count))


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """One string that holds an array with its dtype and shape."""
    with value_errors():
        return array(encode_tensor(array(tensor))).view(Tensor)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """The array in a string from `serialize_tensor`. It must be of `out_type`."""
    with value_errors():
        values = decode_tensor(one_string(serialized))
    if values.dtype != out_type:
        raise InvalidArgumentError(f"the tensor is {values.dtype}, not {np.dtype(out_type)}")
    return tensor(values)
