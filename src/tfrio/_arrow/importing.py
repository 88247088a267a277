"""Arrow arrays to columns that the encoder can write without a Python loop over the rows."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfrio._arrow.layouts import flattened, list_parts, nulls_in, spans_of, unwrapped
from tfrio._arrow.strings import stored_strings
from tfrio._arrow.types import (
    ArrowArray,
    dtype_of,
    implied_field,
    is_binary,
    is_list,
    pa,
    recorded_field,
)
from tfrio._columns import Batch, Column, insert_missing, ragged_of_offsets
from tfrio._example.decode.shapes import count_error, for_each
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.ranges import Values, object_array, owners
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Leaf, Schema, Shape, Steps, is_fixed, leaf_of


def implied_schema(schema: Any, declared: Container[str] = ()) -> Schema:
    """The fields that an Arrow schema implies for the columns that are not `declared`.

    A nullable column is not made optional, since nearly every Arrow column is nullable and few
    hold a null. Only its metadata can say that it is.
    """
    no_rows = [pa.nulls(0, field.type) for field in schema]
    fields = {}
    for name, array, recorded in _features(schema, no_rows):
        with _name_errors(name, 0):
            if name in declared:
                continue
            field = recorded or implied_field(array.type)
            if field:
                fields[name] = field
    return fields


def from_arrow(table: Any, fields: Schema, first: int = 0, as_spans: Container[str] = ()) -> Batch:
    """The columns of a table or record batch, for `fields` or else for those that it implies.

    Errors count the rows from `first`. Strings that `as_spans` names may stay in Arrow's buffers,
    in a form that only the encoder takes.
    """
    columns = {}
    for name, array, recorded in _features(table.schema, table.columns):
        with _name_errors(name, first):
            field = fields.get(name) or recorded or implied_field(array.type)
            if field is None:
                columns[name] = array.to_pylist()
                continue
            strings = stored_strings(array, field) if name in as_spans else None
            columns[name] = _column(array, field, recorded) if strings is None else strings
    return columns


def _features(
    schema: Any, arrays: list[ArrowArray]
) -> Iterator[tuple[str, ArrowArray, Field | None]]:
    """Each feature's name, its values, and the field in its metadata."""
    seen = set()
    for field, array in zip(schema, arrays, strict=True):
        with _name_errors(field.name, 0):
            recorded = recorded_field(field)
            whole = array
            if isinstance(array, pa.ChunkedArray):
                whole = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
            parts = [(field.name, whole)] if recorded else list(flattened(field.name, whole))
        for name, part in parts:
            if name in seen:
                raise SchemaError("two columns of the table have this name", feature=name)
            seen.add(name)
            yield name, part, recorded


@contextmanager
def _name_errors(name: str, first: int) -> Iterator[None]:
    try:
        yield
    except BadRows as bad:
        message = bad.explain(0).args[0]
        raise SchemaError(message, feature=name, record=first + int(bad.rows[0])) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SchemaError(f"Arrow could not convert the column ({error})", feature=name) from None
    except Error as error:
        error.feature = name
        raise


def _column(array: ArrowArray, field: Field, recorded: Field | None) -> Column:
    array, leaf = unwrapped(array), leaf_of(field)
    if isinstance(field, Steps) and is_list(array.type):
        steps, offsets = list_parts(array)
        with map_bad_rows(lambda bad: owners(offsets, bad)):
            values = _column(steps, leaf, recorded and leaf_of(recorded))
        return ragged_of_offsets(values, offsets, ~nulls_in(array))
    if pa.types.is_struct(array.type):
        return _tensors(array, leaf)
    if isinstance(leaf, Array) and is_binary(array.type) and is_fixed(leaf.shape):
        return _raw_arrays(array, leaf)
    return _values(array, leaf, leaf.shape, has_nat=recorded is not None and not recorded.optional)


def _values(array: ArrowArray, leaf: Leaf, shape: Shape, has_nat: bool) -> Column:
    """Lists that fit `shape` become arrays. Others stay `Ragged`, for the encoder to refuse.

    Args:
        has_nat: A null time is NaT, and not a missing feature.
    """
    array = unwrapped(array)
    if not is_list(array.type):
        return _scalars(array, leaf, has_nat)
    is_complex = not shape and isinstance(leaf, Array) and leaf.dtype.kind == "c"
    flat, offsets = list_parts(array)
    with map_bad_rows(lambda bad: owners(offsets, bad)):
        flat = unwrapped(flat)
        is_time = isinstance(leaf, Array) and leaf.dtype.kind in "Mm" and not is_list(flat.type)
        if flat.null_count and not is_time:
            reject(
                nulls_in(flat),
                lambda _: SchemaError("a list holds a null; only a whole feature can be missing"),
            )
        items = _values(flat, leaf, shape[1:], has_nat=True)

    is_missing = nulls_in(array)
    width = shape[0] if shape else None
    if is_complex:
        width = 2
    lengths = np.diff(offsets)[~is_missing]
    if not isinstance(width, int) or isinstance(items, Ragged) or (lengths != width).any():
        return ragged_of_offsets(items, offsets, ~is_missing)
    if array.null_count and (items.dtype == object or 0 in (width, *items.shape[1:])):
        return ragged_of_offsets(items, offsets, ~is_missing)  # a mask could not mark these rows
    rows = items.reshape(len(lengths), width, *items.shape[1:])
    if is_complex:
        rows = np.ascontiguousarray(rows, np.result_type(rows, np.float32))
        rows = rows.view(np.result_type(rows, np.complex64))[:, 0]
    return insert_missing(rows, is_missing) if array.null_count else rows


def _scalars(array: ArrowArray, leaf: Leaf, has_nat: bool) -> Column:
    if pa.types.is_null(array.type):
        array = array.cast(pa.binary() if not isinstance(leaf, Array) else pa.bool_())
    if pa.types.is_decimal(array.type):
        array = array.cast(_type_for_decimals(leaf))
    if not isinstance(implied_field(array.type), Array):
        array.validate(full=True)  # a string that is not UTF-8
        strings: Values = array.to_numpy(zero_copy_only=False)
        return strings

    dtype = dtype_of(array.type)
    if isinstance(leaf, Array) and leaf.dtype.kind in "Mm" and dtype == np.int64:
        dtype = leaf.dtype
    is_missing = nulls_in(array)
    values: Values
    if dtype.kind in "Mm":
        array = array.view(f"int{array.type.bit_width}").cast(pa.int64())
        values = array.fill_null(np.iinfo(np.int64).min).to_numpy().view(dtype)
    elif dtype.kind == "b":
        values = array.fill_null(False).to_numpy(zero_copy_only=False)
    else:  # read the buffer directly, since `to_numpy` turns integers with nulls into floats
        content = array.buffers()[1] or b""
        values = np.frombuffer(content, dtype, len(array), array.offset * dtype.itemsize)
    is_whole = not array.null_count or (has_nat and dtype.kind in "Mm")
    return values if is_whole else insert_missing(values[~is_missing], is_missing)


def _type_for_decimals(leaf: Leaf) -> Any:
    """The cast to an integer refuses to drop a fraction."""
    if isinstance(leaf, Array):
        return {"u": pa.uint64(), "i": pa.int64()}.get(leaf.dtype.kind, pa.float64())
    return pa.string()


def _raw_arrays(array: ArrowArray, leaf: Array) -> Column:
    """Binary values that are declared to be arrays."""
    shape: Any = leaf.shape
    size = math.prod(shape) * leaf.dtype.itemsize
    is_missing = nulls_in(array)
    spans = spans_of(array.cast(pa.large_binary()).drop_null())
    with map_bad_rows(np.flatnonzero(~is_missing).take):
        sizes = spans.sizes
        reject(sizes != size, lambda i: count_error(shape, int(sizes[i]), leaf.dtype.itemsize))
    values = spans.joined()
    rows = values.view(leaf.dtype.newbyteorder("<")).reshape(len(spans), *shape)
    return insert_missing(rows, is_missing) if array.null_count else rows


def _tensors(array: ArrowArray, leaf: Leaf) -> Values:
    """Flat values beside their shapes, as an object array of arrays."""
    data, shapes = array.flatten()
    rows = _values(data, leaf, (None,), has_nat=True)
    dims = _values(shapes, Array("int64"), (None,), has_nat=False)

    def reshape(pair: tuple[Any, Any]) -> Any:
        row, shape = pair
        if row is not None and (
            shape is None or min(shape, default=0) < 0 or math.prod(shape.tolist()) != len(row)
        ):
            raise SchemaError(f"{len(row)} values do not fill the shape {shape}")
        return None if row is None else row.reshape(shape)

    return object_array(for_each(reshape, list(zip(rows, dims, strict=True))))
