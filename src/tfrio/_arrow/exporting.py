"""Columns to Arrow arrays, and an Arrow table to a DataFrame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfrio._arrow.layouts import list_array
from tfrio._arrow.types import ArrowArray, ArrowType, is_list, pa, without_float16
from tfrio._columns import Batch, Column, is_masked, missing_rows, ragged_of_offsets
from tfrio._wire.ranges import Flags, Values, offsets_from_lengths
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Schema


def to_arrow(batch: Batch, schema: Any) -> Any:
    """Make a record batch of `arrow_schema(fields)` from columns read with `undecoded(fields)`."""
    arrays = []
    for field in schema:
        try:
            arrays.append(_array(batch[field.name], field.type))
        except pa.ArrowInvalid as error:
            message = f"a value does not fit Arrow's {field.type} ({error})"
            raise SchemaError(message, feature=field.name) from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def make_stream(batches: Iterable[Any], schema: Any) -> Any:
    """Return a `RecordBatchReader` for other programs, from batches that `to_arrow` made."""
    target = pa.schema([field.with_type(without_float16(field.type)) for field in schema])
    if target != schema:
        batches = (batch.cast(target) for batch in batches)
    return pa.RecordBatchReader.from_batches(target, batches)


def data_frame(table: Any, fields: Schema) -> Any:
    """Return a table of `arrow_schema(fields)` as a pandas DataFrame.

    An optional integer or boolean gets one of pandas' nullable dtypes, such as Int64. By default
    Arrow would turn such integers into floats, which rounds those above 2**53.
    """
    import pandas as pd

    def nullable(arrow: ArrowType) -> Any:
        if pa.types.is_integer(arrow):
            return pd.api.types.pandas_dtype(str(arrow).replace("int", "Int").replace("u", "U"))
        return pd.BooleanDtype() if pa.types.is_boolean(arrow) else None

    def converted(names: list[str], **options: Any) -> Any:
        return table.select(names).to_pandas(
            integer_object_nulls=True, date_as_object=False, **options
        )

    def is_nullable(name: str) -> bool:
        has_nulls = fields[name].optional or table[name].null_count
        return bool(has_nulls) and nullable(table[name].type) is not None

    masked = dict.fromkeys(filter(is_nullable, fields))
    frame = converted([name for name in fields if name not in masked])
    if not masked:
        return frame
    return pd.concat([frame, converted(list(masked), types_mapper=nullable)], axis=1)[list(fields)]


def _array(column: Column, arrow: ArrowType) -> ArrowArray:
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, Ragged):
        return list_array(_array(column.values, arrow.value_type), column.offsets, ~column.valid)
    if pa.types.is_struct(arrow):
        return _tensors(column, arrow)
    if is_list(arrow) and column.dtype == object and column.ndim == 1:
        return _flattened_rows(column, arrow)  # their whole shape is in another feature
    # A 1-D column of strings needs no mask: Arrow turns each None into a null.
    is_missing = None if column.dtype == object and column.ndim == 1 else missing_rows(column)
    values: Values = column.data if is_masked(column) else column
    if not is_list(arrow):
        return _scalars(values, is_missing, arrow)

    if values.ndim == 1:  # complex numbers
        values = np.stack([values.real, values.imag], axis=1)
    present = values if is_missing is None else values[~is_missing]
    width = values.shape[1]
    items = _array(present.reshape(len(present) * width, *values.shape[2:]), arrow.value_type)
    if pa.types.is_fixed_size_list(arrow):
        return pa.FixedSizeListArray.from_arrays(items, width)
    lengths = np.full(len(values), width, np.int64)
    if is_missing is not None:
        lengths[is_missing] = 0
    return list_array(items, offsets_from_lengths(lengths), is_missing)


def _scalars(values: Values, is_missing: Flags | None, arrow: ArrowType) -> ArrowArray:
    if values.dtype.kind not in "Mm":
        return pa.array(values, arrow, mask=is_missing)
    is_null = np.isnat(values) if is_missing is None else np.isnat(values) | is_missing
    counts = pa.array(values.view(np.int64), mask=is_null)
    return counts.cast(f"int{arrow.bit_width}").view(arrow)


def _flattened_rows(column: Values, arrow: ArrowType) -> ArrowArray:
    """Return an object array of arrays, as a list of the values of each, in C order."""
    arrays = [array for array in column if array is not None]
    if not arrays:
        return pa.nulls(len(column), arrow)
    sizes = np.array([0 if array is None else array.size for array in column], np.int64)
    items = _array(np.concatenate(arrays, axis=None), arrow.value_type)
    return list_array(items, offsets_from_lengths(sizes), missing_rows(column))


def _tensors(column: Values, arrow: ArrowType) -> ArrowArray:
    """Return an object array of arrays that differ in shape, as `struct<data, shape>`."""
    arrays = [array for array in column if array is not None]
    if not arrays:
        return pa.nulls(len(column), arrow)
    is_missing = np.array([array is None for array in column])
    dims = np.array([array.shape for array in arrays], np.int64)
    shapes = ragged_of_offsets(dims.ravel(), offsets_from_lengths(dims.shape[1] * ~is_missing))
    parts = [_flattened_rows(column, arrow[0].type), _array(shapes, arrow[1].type)]
    return pa.StructArray.from_arrays(parts, fields=list(arrow), mask=pa.array(is_missing))
