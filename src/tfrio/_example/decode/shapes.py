"""Giving each row's values its field's shape.

The shape also fixes the type of the column. A fixed shape gives a plain array. If only the first
dimension varies, the column is a `Ragged`. Otherwise it is an object array of arrays.

A dimension may be the name of another feature, which holds its size in each record. If that feature
holds several values, the name stands for that many dimensions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfrio._columns import Column, rows_of
from tfrio._limits import MAX_RANK
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.ranges import Values, object_array, offsets_from_lengths, owners
from tfrio.errors import Error, LimitError, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Shape, fits_shape, is_fixed

T = TypeVar("T")
R = TypeVar("R")

# For each feature that a shape names: an object array with each row's tuple of sizes, or with None
# where the row lacks the feature.
Sizes: TypeAlias = dict[str, Values]


def size_field(declared: Field | None) -> Array:
    """How to read a feature that a shape names: as the schema says, if that is as integers."""
    if (
        isinstance(declared, Array)
        and declared.dtype.kind in "iu"
        and (declared.shape == (None,) or (len(declared.shape) < 2 and is_fixed(declared.shape)))
    ):
        return declared._replace(optional=True)
    return Array("int64", (None,), "list", optional=True, key=declared.key if declared else None)


def sizes_in(column: Column) -> Values:
    """The column of a `size_field`, as an entry of `Sizes`."""
    rows = rows_of(column if isinstance(column, Ragged) or column.ndim > 1 else column[:, None])
    return object_array([None if row is None else tuple(row.tolist()) for row in rows])


def for_each(convert: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`convert` of each item. Rejects every item for which it raises an `Error`."""
    results = []
    errors: dict[int, Error] = {}
    for row, item in enumerate(items):
        try:
            results.append(convert(item))
        except Error as error:
            errors[row] = error
    if errors:
        raise BadRows.each(errors)
    return results


def shape_of_row(shape: Shape, sizes: Sizes, row: int) -> tuple[Any, ...]:
    """The shape with each name replaced by the sizes that the named feature holds in that row."""
    dims: list[int | None] = []
    for size in shape:
        if not isinstance(size, str):
            dims.append(size)
        elif (named := sizes[size][row]) is None or min(named, default=0) < 0:
            raise SchemaError(f"its shape names {size!r}, which is missing or negative")
        else:
            dims += named
    if len(dims) > MAX_RANK:
        raise LimitError(f"a shape of {len(dims)} dimensions is past the limit of {MAX_RANK}")
    return tuple(dims)


def count_error(shape: Shape, found: int, unit_bytes: int = 0) -> SchemaError:
    """The error for `found` values (or bytes, if a value takes `unit_bytes`) in that shape."""
    needed = math.prod(size for size in shape if isinstance(size, int)) * (unit_bytes or 1)
    amount = f"{needed}" if is_fixed(shape) else f"a multiple of {needed}"
    unit = "byte" if unit_bytes else "value"
    message = f"the shape {shape} needs {amount} {unit}{'s' * (needed != 1)}, found {found}"
    if not found:
        message += f"; for a list that may be empty, use the shape {(None, *shape[1:])}"
    elif not shape and not unit_bytes:
        message += "; for a list of any length, use the shape (None,)"
    return SchemaError(message)


def shaped(items: Ragged, shape: Shape, sizes: Sizes, unit_bytes: int = 0) -> Column:
    """The column for rows of flat values. With `unit_bytes`, errors count bytes."""

    def misfit(row: int, row_shape: Shape = shape) -> SchemaError:
        return count_error(row_shape, int(items.lengths[row]) * (unit_bytes or 1), unit_bytes)

    dims: Any = shape
    if is_fixed(shape):
        if items._width != math.prod(dims):
            reject(items.lengths != math.prod(dims), misfit)
        values: Values = items.values
        return values.reshape(len(items), *dims)

    if shape[0] is None and is_fixed(shape[1:]):
        if len(shape) == 1:
            return items
        item_size = math.prod(dims[1:])
        reject(items.lengths % item_size != 0, misfit)
        return Ragged._of(items.values.reshape(-1, *dims[1:]), items.offsets // item_size)

    def reshape(row: int) -> Values:
        row_shape = shape_of_row(shape, sizes, row)
        rest = -1 if rows[row].size else 0
        try:
            return rows[row].reshape([rest if size is None else size for size in row_shape])
        except ValueError:
            raise misfit(row, row_shape) from None

    rows: list[Values] = list(items)
    return stacked(for_each(reshape, range(len(rows))), shape, items.values.dtype)


def checked_shapes(arrays: list[Values], shape: Shape, sizes: Sizes) -> list[Values]:
    """Arrays that carry their own shapes. Rejects those that differ from the field's."""

    def check(row: int) -> Values:
        row_shape = shape_of_row(shape, sizes, row)
        if not fits_shape(arrays[row].shape, row_shape):
            raise SchemaError(f"expected the shape {row_shape}, found {arrays[row].shape}")
        return arrays[row]

    return for_each(check, range(len(arrays)))


def stacked(arrays: list[Values], shape: Shape, dtype: np.dtype[Any]) -> Column:
    """One array for each row, as a column."""
    if not is_fixed(shape[1:]) or any(array.ndim != len(shape) for array in arrays):
        return object_array(arrays)
    dims: Any = shape
    if is_fixed(shape):
        return np.stack(arrays) if arrays else np.empty((0, *dims), dtype)
    values = np.concatenate([np.empty((0, *dims[1:]), dtype), *arrays])
    return Ragged._of(values, offsets_from_lengths([len(array) for array in arrays]))


def nested(items: Ragged, lengths: Ragged) -> Ragged:
    """Each record's items, divided into rows. Rejects records whose lengths do not add up.

    Items `[[1, 2, 3], [4]]` and lengths `[[2, 0, 1], [1]]` give `[[[1, 2], [], [3]], [[4]]]`.
    """
    counts = items.lengths
    with map_bad_rows(lambda rows: owners(lengths.offsets, rows)):
        reject(  # checked one by one first, so that their sum cannot wrap
            (lengths.values < 0) | (lengths.values > np.repeat(counts, lengths.lengths)),
            lambda i: SchemaError(f"the row length {lengths.values[i]} does not fit its values"),
        )
    offsets = offsets_from_lengths(lengths.values)
    totals = np.diff(offsets[lengths.offsets])
    reject(
        totals != counts,
        lambda i: SchemaError(f"its row lengths add up to {totals[i]}, but it has {counts[i]}"),
    )
    return Ragged._of(Ragged._of(items.values, offsets), lengths.offsets)
