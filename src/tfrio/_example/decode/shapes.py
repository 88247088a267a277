"""Giving each row's values its field's shape, and the column the type that the shape implies.

Lists of lists that are stored flat, with the inner lists' lengths in another feature.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfrio._columns import Column
from tfrio._row_errors import BadRows, blaming, reject
from tfrio._wire.ranges import Ints, Values, object_array, offsets_from_lengths, owners
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Shape, fits_shape, is_fixed

T = TypeVar("T")
R = TypeVar("R")

# The features that shapes name, for each row. -1 where a row lacks it.
Sizes: TypeAlias = dict[str, Ints]


def size_field(declared: Field | None) -> Array:
    """How to read a feature that a shape names: as the schema says, if that is one integer."""
    if isinstance(declared, Array) and declared.dtype.kind in "iu" and declared.shape in ((), (1,)):
        return declared._replace(optional=True)
    return Array("int64", encoding="list", optional=True, key=declared.key if declared else None)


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
    """The shape with each named dimension replaced by its size in that row."""
    for name in shape:
        if isinstance(name, str) and sizes[name][row] < 0:
            raise SchemaError(f"its shape names {name!r}, which is missing or negative")
    return tuple(int(sizes[size][row]) if isinstance(size, str) else size for size in shape)


def count_error(shape: Shape, found: int, unit_bytes: int = 0) -> SchemaError:
    """The error for `found` values (or bytes, if a value takes `unit_bytes`) in that shape."""
    needed = math.prod(size for size in shape if isinstance(size, int)) * (unit_bytes or 1)
    amount = f"{needed}" if is_fixed(shape) else f"a multiple of {needed}"
    unit = "byte" if unit_bytes else "value"
    return SchemaError(
        f"the shape {shape} needs {amount} {unit}{'s' * (needed != 1)}, found {found}"
    )


def shaped(items: Ragged, shape: Shape, sizes: Sizes, unit_bytes: int = 0) -> Column:
    """The column for rows of flat values. `unit_bytes` words the errors in bytes."""

    def misfit(row: int, row_shape: Shape = shape) -> SchemaError:
        return count_error(row_shape, int(items.lengths[row]) * (unit_bytes or 1), unit_bytes)

    dims: Any = shape
    if is_fixed(shape):
        if items._width != math.prod(dims):
            reject(items.lengths != math.prod(dims), misfit)
        return items.values.reshape(len(items), *dims)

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
    if not is_fixed(shape[1:]):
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
    with blaming(lambda rows: owners(lengths.offsets, rows)):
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
