"""Numbers and strings, from each of their encodings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfrio._columns import Column, ragged_of_counts, with_values
from tfrio._example.decode.conversion import convert
from tfrio._example.decode.shapes import (
    Sizes,
    checked_shapes,
    count_error,
    for_each,
    shaped,
    stacked,
)
from tfrio._example.feature_lists import BYTES
from tfrio._example.tensors import decode_tensor
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.ranges import Spans, Values, object_array, offsets_from_lengths, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Bytes, Text, is_deducible, is_fixed


def load_array(field: Array, kind: int, rows: Ragged, sizes: Sizes, dtype: np.dtype[Any]) -> Column:
    """Return the column of an `Array` as `dtype`, from rows that are all present."""
    if kind == BYTES and _is_tensor(field):
        return _load_tensors(field, dtype, rows, sizes)
    if kind == BYTES:
        items = _convert_items(_raw_items(field, rows), dtype)
        return shaped(items, field.shape, sizes, field.dtype.itemsize)
    items = _convert_items(rows, field.dtype)
    return shaped(_convert_items(items, dtype), field.shape, sizes)


def _convert_items(rows: Ragged, dtype: np.dtype[Any]) -> Ragged:
    if rows.values.dtype == dtype:
        return rows
    with map_bad_rows(lambda items: owners(rows.offsets, items)):
        return with_values(rows, convert(rows.values, dtype))


def load_strings(field: Bytes | Text, rows: Ragged, sizes: Sizes) -> Column:
    """The column of a `Bytes` or `Text`, from rows that are all present."""
    if _is_tensor(field):
        return _load_tensors(field, np.dtype(object), rows, sizes)
    strings = rows.values.objects()
    if isinstance(field, Text):
        try:
            strings = np.fromiter(map(bytes.decode, strings), object, len(strings))
        except UnicodeDecodeError:
            with map_bad_rows(lambda items: owners(rows.offsets, items)):
                for_each(_text, strings)
    return shaped(with_values(rows, strings), field.shape, sizes)


def only_values(rows: Ragged, what: str, list_field: str) -> Spans:
    """The one bytes value of each row. The error for any other count suggests `list_field`."""
    if rows._width != 1:
        counts = rows.lengths
        message = f"{what} is one bytes value, found {{}}; for a list, use {list_field}"
        reject(counts != 1, lambda i: SchemaError(message.format(counts[i])))
    spans: Spans = rows.values
    return spans


def _is_tensor(field: Array | Bytes | Text) -> bool:
    return field.encoding == "tensor" or not is_deducible(field.shape)


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        raise SchemaError(f"the bytes are not UTF-8 ({error.reason}): use Bytes()") from None


def _raw_items(field: Array, rows: Ragged) -> Ragged:
    """Each row's bytes as flat values."""
    spans: Spans = rows.values
    itemsize = field.dtype.itemsize
    if rows._width == 1:
        byte_counts = spans.sizes
    else:
        _check_parts(field, rows)
        byte_counts = np.diff(offsets_from_lengths(spans.sizes)[rows.offsets])
    if itemsize > 1:
        is_cut = byte_counts % itemsize != 0
        reject(is_cut, lambda i: count_error(field.shape, int(byte_counts[i]), itemsize))

    content = spans.joined()
    items = ragged_of_counts(content.view(field.dtype.newbyteorder("<")), byte_counts // itemsize)
    if field.dtype.kind == "b":
        with map_bad_rows(lambda positions: owners(items.offsets, positions)):
            reject(content > 1, lambda i: SchemaError(f"the byte {content[i]} is not a bool"))
    return with_values(items, items.values.astype(field.dtype, copy=False))


def _check_parts(field: Array, rows: Ragged) -> None:
    """Check the rows that hold a raw array in several bytes values.

    A row's values must be all single bytes, all single numbers, or all items along the first
    dimension. Anything else is more likely a list of separate things than one array.
    """
    allowed = {1, field.dtype.itemsize}
    choices = "one for each byte or number"
    if len(field.shape) > 1 and is_fixed(field.shape[1:]):
        inner: Any = field.shape[1:]
        allowed.add(math.prod(inner) * field.dtype.itemsize)
        choices += f", or one for each item of shape {inner}"
    sizes, counts = rows.values.sizes, rows.lengths
    first_sizes = sizes[np.repeat(rows.offsets[:-1], counts)]
    is_misfit = ~np.isin(sizes, list(allowed)) | (sizes != first_sizes)
    with map_bad_rows(lambda items: owners(rows.offsets, items)):
        reject(
            is_misfit & np.repeat(counts > 1, counts),
            lambda i: SchemaError(
                f"a raw array is one bytes value, or {choices}; "
                f"found several, one of {sizes[i]} bytes"
            ),
        )


def _load_tensors(
    field: Array | Bytes | Text, dtype: np.dtype[Any], rows: Ragged, sizes: Sizes
) -> Column:
    stored = field.dtype if isinstance(field, Array) else dtype

    def decode(value: bytes) -> Values:
        array = decode_tensor(value)
        if array.dtype != stored:
            names = ["string" if d.kind == "O" else d.name for d in (stored, array.dtype)]
            raise SchemaError(f"expected a tensor of {names[0]}, found one of {names[1]}")
        if isinstance(field, Text):
            return object_array([_text(item) for item in array.flat]).reshape(array.shape)
        try:
            return convert(array, dtype)
        except BadRows as bad:
            raise bad.explain(0) from None

    arrays = for_each(decode, only_values(rows, "a tensor", "Bytes((None,))").tolist())
    return stacked(checked_shapes(arrays, field.shape, sizes), field.shape, dtype)
