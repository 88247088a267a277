"""Columns to Arrow arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfrio._arrow.layouts import list_array
from tfrio._arrow.types import ArrowArray, ArrowType, is_list, pa
from tfrio._columns import Batch, Column, is_masked
from tfrio._wire.ranges import Flags, Values, offsets_from_lengths
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged


def to_arrow(batch: Batch, schema: Any) -> Any:
    """A record batch of `arrow_schema(fields)`, from columns read with `undecoded(fields)`."""
    arrays = []
    for field in schema:
        try:
            arrays.append(_array(batch[field.name], field.type))
        except pa.ArrowInvalid as error:
            message = f"a value does not fit Arrow's {field.type} ({error})"
            raise SchemaError(message, feature=field.name) from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _array(column: Column, arrow: ArrowType) -> ArrowArray:
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, Ragged):
        return list_array(_array(column.values, arrow.value_type), column.offsets, ~column.valid)
    if pa.types.is_struct(arrow):
        return _tensors(column, arrow)
    is_missing = _missing_rows(column)
    values = column.data if is_masked(column) else column
    if not is_list(arrow):
        return _scalars(values, is_missing, arrow)

    if values.ndim == 1:  # complex numbers
        values = np.stack([values.real, values.imag], axis=1)
    present = values if is_missing is None else values[~is_missing]
    width = values.shape[1]
    items = _array(present.reshape(len(present) * width, *values.shape[2:]), arrow.value_type)
    if pa.types.is_fixed_size_list(arrow):
        return pa.FixedSizeListArray.from_arrays(items, width)
    lengths = np.full(len(values), width) if is_missing is None else width * ~is_missing
    return list_array(items, offsets_from_lengths(lengths), is_missing)


def _missing_rows(column: Column) -> Flags | None:
    """None if no row is, and for lone strings, among which Arrow itself finds the None."""
    is_shaped_strings = column.dtype == object and column.ndim > 1
    if not column.size or not (is_masked(column) or is_shaped_strings):
        return None
    first_items = column.reshape(len(column), -1)[:, 0]
    is_missing: Flags = (
        np.ma.getmaskarray(first_items) if is_masked(column) else first_items == None  # noqa: E711
    )
    return is_missing if is_missing.any() else None


def _scalars(values: Values, is_missing: Flags | None, arrow: ArrowType) -> ArrowArray:
    if values.dtype.kind not in "Mm":
        return pa.array(values, arrow, mask=is_missing)
    is_null = np.isnat(values) if is_missing is None else np.isnat(values) | is_missing
    counts = pa.array(values.view(np.int64), mask=is_null)
    return counts.cast(f"int{arrow.bit_width}").view(arrow)


def _tensors(column: Values, arrow: ArrowType) -> ArrowArray:
    """An object array of arrays, which differ in shape."""
    arrays = [array for array in column if array is not None]
    if not arrays:
        return pa.nulls(len(column), arrow)
    is_missing = np.array([array is None for array in column])
    sizes = np.array([0 if array is None else array.size for array in column])
    data = Ragged._of(np.concatenate(arrays, axis=None), offsets_from_lengths(sizes))
    dims = np.array([array.shape for array in arrays], np.int64)
    shapes = Ragged._of(dims.ravel(), offsets_from_lengths(dims.shape[1] * ~is_missing))
    parts = [_array(part, field.type) for part, field in zip((data, shapes), arrow, strict=True)]
    return pa.StructArray.from_arrays(parts, fields=list(arrow), mask=pa.array(is_missing))
