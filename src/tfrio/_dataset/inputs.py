"""What users hand to a writer, in the two forms that it works with: columns and payloads."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from tfrio._example.columns import Batch, Column
from tfrio._example.messages import serialise_message
from tfrio._example.store.cells import BYTES_TYPES, is_pillow_image
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged


def _is_from(package: str, value: Any) -> bool:
    return any(cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def is_table(data: Any) -> bool:
    """Whether `as_columns` takes it. Anything else that is written is a series of examples."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or (_is_from("pandas", data) and hasattr(data, "columns"))


def as_columns(table: Any, declared: Container[str]) -> tuple[Batch, int]:
    """Columns of one length, and that length. A lone scalar repeats down its column."""
    if not is_table(table):
        raise TypeError(f"expected a mapping from names to columns, not {type(table).__name__}")
    if isinstance(table, np.ndarray):
        table = {name: table[name] for name in table.dtype.names or ()}
    elif not isinstance(table, Mapping):
        table = _frame_columns(table)

    given = dict(table)
    columns = {name: _as_column(name, value, name in declared) for name, value in given.items()}
    lengths = {len(column): name for name, column in columns.items() if column is not None}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise SchemaError(f"the columns differ in their number of rows: {found}")
    count = next(iter(lengths), int(bool(columns)))
    return {
        name: _repeated(given[name], count) if c is None else c for name, c in columns.items()
    }, count


def _repeated(value: Any, count: int) -> Column:
    return (
        np.broadcast_to(value, count)
        if isinstance(value, np.number | np.bool_)
        else [value] * count
    )


def _as_column(name: str, value: Any, is_declared: bool) -> Column | None:
    """None for a scalar."""
    if isinstance(value, (str, *BYTES_TYPES)) or is_pillow_image(value):
        return None
    if _is_from("pandas", value) and hasattr(value, "isna"):
        return _series_column(value)
    if isinstance(value, Ragged):
        return value
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step)
    if hasattr(value, "__array__"):
        array = value if isinstance(value, np.ndarray) else np.asarray(value)
        return array if array.ndim else None
    if isinstance(value, Sequence):
        return list(value) if is_declared else _with_floats_first(list(value))
    if hasattr(value, "__iter__") and not isinstance(value, Mapping):
        raise SchemaError(
            f"a column is an array, a list or a Ragged, not a {type(value).__name__}", feature=name
        )
    return None


def _with_floats_first(values: list[Any]) -> list[Any]:
    """The whole column is in view, so `[1, 2.5]` is one of floats, not of ints gone wrong."""
    first = next((row for row, value in enumerate(values) if value is not None), 0)
    if (
        values
        and type(values[first]) is int
        and abs(values[first]) < 2**53
        and float in map(type, values)
    ):
        values[first] = float(values[first])
    return values


def _frame_columns(frame: Any) -> dict[str, Any]:
    if any(name is not None for name in frame.index.names):  # a named index is data too
        frame = frame.reset_index()
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise SchemaError("two columns of the DataFrame have the same name")
    return {name: series for name, (_, series) in zip(names, frame.items(), strict=True)}


def _series_column(series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return series.to_numpy()
    is_missing = np.asarray(series.isna())
    if dtype.name == "category":
        if not len(dtype.categories):
            return [None] * len(series)
        values = _series_column(dtype.categories)[np.asarray(series.array.codes)]
    elif getattr(dtype, "tz", None):
        return series.to_numpy(f"datetime64[{dtype.unit}]")  # in UTC
    elif dtype.kind in "biuf":
        values = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
    else:
        values = series.to_numpy(object, copy=True)
    if values.dtype != object:
        return np.ma.MaskedArray(values, is_missing) if is_missing.any() else values
    values[is_missing] = None
    return values


def as_payload(example: Any) -> bytes:
    """A record that is given as bytes, or as a protobuf message."""
    if isinstance(example, BYTES_TYPES):
        return bytes(example)
    if not hasattr(example, "SerializeToString"):
        raise SchemaError(
            f"an example is a mapping, a protobuf message or bytes, not {type(example).__name__}"
        )
    return serialise_message(example)
