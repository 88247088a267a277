"""`pad=`: making a feature one array, however its rows differ in length or are missing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch

import tfrio
from tfrio._columns import is_masked
from tfrio._row_errors import with_nearest_keys
from tfrio.errors import UsageError
from tfrio.schema._fields import Schema


class Padding:
    """Pads the features that `fills` names. For a tuple, its keys are places in the tuple."""

    def __init__(self, fills: Mapping[Any, Any], schema: Schema | None) -> None:
        if not isinstance(fills, Mapping):
            raise TypeError(f'pad maps features to fill values, as in {{"ids": 0}}: {fills!r:.40}')
        for name, fill in fills.items():
            if not isinstance(fill, int | float | complex | np.number | np.bool_):
                raise TypeError(f"the fill value of {name!r} must be a number, not {fill!r:.40}")
        self.fills = dict(fills)
        self._schema = schema or {}

    def check_names(self, names: Collection[Any]) -> None:
        for name in self.fills:
            if name in names:
                continue
            message = f"pad= names {name!r}, but the batch has no such feature"
            if 0 in names:
                raise UsageError(f"{message}: name the parts of a tuple by their places, from 0")
            raise UsageError(with_nearest_keys(message, str(name), map(str, names)))

    def applied(self, columns: Mapping[Any, Any]) -> dict[Any, Any]:
        """The columns, with an array or a tensor for each that is to be padded."""
        self.check_names(columns)
        padded = dict(columns)
        for name, fill in self.fills.items():
            column = columns[name]
            try:
                if _is_list_of_rows(column) and all(row is None for row in column):
                    padded[name] = self._all_missing(name, len(column))
                else:
                    padded[name] = _padded(column, fill)
            except ValueError as error:
                raise tfrio.SchemaError(f"it cannot be padded: {error}", feature=name) from None
        return padded

    def _all_missing(self, name: Any, count: int) -> Any:
        """With no row to go by, the field gives the dtype and the number of dimensions."""
        fill, field = self.fills[name], self._schema.get(name)
        if not isinstance(field, tfrio.Array | tfrio.Image):
            return np.full(count, fill, _dtype_of(fill))
        sizes = [size if isinstance(size, int) else 0 for size in field.shape]
        return np.full((count, *sizes), _checked(fill, field.dtype), field.dtype)


def _is_list_of_rows(value: Any) -> bool:
    is_objects = isinstance(value, np.ndarray) and value.dtype == object
    return is_objects or isinstance(value, list | tuple)


def _padded(value: Any, fill: Any) -> Any:
    """A column, or one row of it, as an array or a tensor."""
    if isinstance(value, str | bytes):
        raise ValueError("only numbers can be a tensor")
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, tfrio.Ragged):
        leaves = value.values
        while isinstance(leaves, tfrio.Ragged):
            leaves = leaves.values
        return _stacked(list(value), fill) if leaves.dtype == object else value.to_padded(fill)
    if is_masked(value):
        return value.filled(_checked(fill, value.dtype))
    if isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        return np.array(
            value, np.result_type(*{_dtype_of(kind(0)) for kind in set(map(type, value or [fill]))})
        )
    if _is_list_of_rows(value):
        return _stacked(list(value), fill)
    array = np.asarray(value, _dtype_of(value))
    if array.dtype.kind in "OSU":
        raise ValueError("only numbers can be a tensor")
    return array


def _stacked(rows: list[Any], fill: Any) -> Any:
    """The rows in one array, in which each dimension is as long as the longest row's."""
    arrays = {n: _padded(row, fill) for n, row in enumerate(rows) if row is not None}
    filled = {n: array for n, array in arrays.items() if array.shape != (0,)} or arrays
    if not filled:
        return np.full(len(rows), fill, _dtype_of(fill))
    shapes = {tuple(array.shape) for array in filled.values()}
    if len(set(map(len, shapes))) > 1:
        raise ValueError(f"its rows differ in their number of dimensions: {sorted(shapes)[:4]}")
    shape = (len(rows), *map(max, zip(*shapes, strict=True)))
    stacked: Any
    if any(isinstance(array, torch.Tensor) for array in filled.values()):
        filled = {n: torch.as_tensor(array) for n, array in filled.items()}
        stacked = torch.empty(
            shape, dtype=reduce(torch.promote_types, (t.dtype for t in filled.values()))
        )
        is_whole = not (stacked.is_floating_point() or stacked.is_complex())
        stacked.fill_(_checked(fill, stacked.numpy().dtype) if is_whole else fill)
    else:
        dtype = np.result_type(*{array.dtype for array in filled.values()})
        stacked = np.full(shape, _checked(fill, dtype), dtype)
    for n, array in filled.items():
        stacked[(n, *map(slice, array.shape))] = array
    return stacked


def _dtype_of(value: Any) -> np.dtype[Any]:
    """A Python integer is an int64, on Windows too."""
    return np.dtype(np.int64) if type(value) is int else np.asarray(value).dtype


def _checked(fill: Any, dtype: np.dtype[Any]) -> Any:
    with np.errstate(invalid="ignore"):
        if dtype.kind in "biu" and np.asarray(fill).astype(dtype).item() != fill:
            raise ValueError(f"the fill value {fill!r} does not fit {dtype}")
    return fill
