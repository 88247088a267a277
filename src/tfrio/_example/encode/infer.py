"""Inferring a field from values, and changing it as later values need."""

from __future__ import annotations

import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from tfrio._columns import Column
from tfrio._example.encode.from_values import BYTES_TYPES, EncodedImage, as_objects
from tfrio._example.feature_lists import list_kind, with_encoding
from tfrio._example.images import is_pillow_image
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._casting import check_is_numpy_dtype
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Leaf,
    Shape,
    Steps,
    Text,
    leaf_of,
    replace_leaf,
)
from tfrio.schema._message_classes import is_message_class
from tfrio.schema._widening import widen_shape

# In the order that they are tried: a bool is an int, and a datetime is a date.
_PYTHON_DTYPES: list[tuple[type, str]] = [
    (bool, "bool"),
    (int, "int64"),
    (float, "float32"),
    (complex, "complex128"),
    (datetime.datetime, "datetime64[us]"),
    (datetime.date, "datetime64[D]"),
    (datetime.timedelta, "timedelta64[us]"),
]
_UINT64 = np.dtype(np.uint64)


class NeedsSchema(SchemaError):
    """No field can be inferred, but `field` would hold the values."""

    def __init__(self, cause: str = "", field: Field | None = None) -> None:
        super().__init__(cause)
        self.field = field


def with_float32(field: Field) -> Field:
    """The field with float64 narrowed to float32, as `float32=True` asks."""
    leaf = leaf_of(field)
    if isinstance(leaf, Array) and leaf.dtype == np.float64:
        return replace_leaf(field, dtype="float32", encoding=None)
    return field


def is_python_value(value: Any) -> bool:
    """Whether the value has no dtype of its own, and so can take its field's."""
    while isinstance(value, list | tuple) and len(value):
        value = value[0]
    return not hasattr(value, "dtype") or value.dtype == object


def field_of(value: Any) -> Field | None:
    """The field of one example's value. None for an empty list, which has no type."""
    if isinstance(value, Ragged):
        is_open = not len(value) and getattr(value.values, "dtype", None) == np.dtype(object)
        return None if is_open else _steps_of(value)
    if isinstance(value, EncodedImage):
        return Image()
    if is_pillow_image(value):
        return Image(dtype="uint16" if value.mode.startswith("I") else "uint8")
    if isinstance(value, list | tuple | range):
        return _field_of_list(value) if len(value) else None
    if hasattr(value, "__array__") and not isinstance(value, str | bytes):
        array = np.asarray(value)
        if array.dtype == object:
            return None if array.shape == (0,) else _field_of_items(array, array.shape)
        return _field_of_dtype(array.dtype, array.shape)
    return _field_of_types({type(value)}, ())


def field_of_column(column: Column) -> Field:
    """The field of the rows of an array or a `Ragged`."""
    if not isinstance(column, Ragged):
        if column.dtype == object:
            return _field_of_items(column, column.shape[1:])
        return _field_of_dtype(column.dtype, column.shape[1:])
    if isinstance(column.values, Ragged):
        return _steps_of(column.values)
    inner = leaf_of(field_of_column(column.values))
    return inner._replace(shape=(None, *inner.shape))


def _steps_of(steps: Ragged) -> Steps:
    if isinstance(steps.values, Ragged):
        raise SchemaError("a SequenceExample holds lists of lists, but nothing deeper that varies")
    return Steps(leaf_of(field_of_column(steps)))


@lru_cache(1 << 10)  # asked again for each column of each block
def _field_of_dtype(dtype: np.dtype[Any], shape: Shape) -> Leaf:
    check_is_numpy_dtype(dtype)
    if dtype.kind in "UT":
        return Text(shape)
    if dtype.kind in "SV" and not dtype.names:
        return Bytes(shape)
    return Array(dtype, shape)


def _field_of_list(value: Any) -> Field:
    if isinstance(value[0], EncodedImage) or is_pillow_image(value[0]):
        return Image((None, None, None, None))
    if len({np.shape(row) for row in value if isinstance(row, np.ndarray)}) > 1:
        raise _uneven(value)
    items = as_objects(value)
    if any(isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in items.flat):
        raise _uneven(value)
    shape = (None, *items.shape[1:])
    if is_python_value(value) and not items.size:
        raise NeedsSchema("its rows are all empty, so their type is unknown")
    dtype = np.dtype(object) if is_python_value(value) else np.asarray(value).dtype
    if dtype.kind == "O":
        return _field_of_items(items, shape)
    is_whole = items.size and all(isinstance(item, int | np.integer) for item in items.flat)
    return _field_of_dtype(_UINT64 if is_whole and dtype.kind == "f" else dtype, shape)


def _uneven(value: Any) -> NeedsSchema:
    fields = [field_of(row) for row in value if row is not None]
    rows = [field for field in fields if field is not None]
    inner = leaf_of(rows[0]) if rows else Array("int64", (None,))
    step = inner._replace(shape=(None,) * len(inner.shape))
    return NeedsSchema("its rows differ in length", Steps(step))


def _field_of_items(items: Any, shape: Shape) -> Leaf:
    types = set(map(type, items.flat))
    if type(None) in types:
        raise SchemaError("a list holds None; only a whole feature can be missing")
    return _field_of_types(types or {bytes}, shape)


def _common_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """numpy's choice, except that integers never become floats, as int64 with uint64 would."""
    common = np.result_type(*dtypes)
    return _UINT64 if common.kind == "f" and all(d.kind in "biu" for d in dtypes) else common


def _field_of_types(types: set[type], shape: Shape) -> Leaf:
    if all(issubclass(cls, str) for cls in types):
        return Text(shape)
    if all(issubclass(cls, BYTES_TYPES) for cls in types):
        return Bytes(shape)
    dtypes = []
    for cls in types:
        python_dtypes = [dtype for base, dtype in _PYTHON_DTYPES if issubclass(cls, base)]
        if issubclass(cls, np.number | np.bool_):
            dtypes.append(np.dtype(cls))
        elif python_dtypes:
            dtypes.append(np.dtype(python_dtypes[0]))
        else:
            names = " and ".join(sorted(cls.__name__ for cls in types))
            cause = f"cannot store a value of type {names}"
            if any(map(is_message_class, types)):
                cause += ": to store it as the whole record, declare it as tfrio.Message(cls)"
            raise SchemaError(cause)
    # Ints fit any float field, so only the floats among the values choose its dtype.
    dtypes = [dtype for dtype in dtypes if dtype.kind not in "biu"] or dtypes
    if len({dtype.kind if dtype.kind in "Mm" else "" for dtype in dtypes}) > 1:
        raise SchemaError("cannot store times, spans of time and numbers in one list")
    return Array(_common_dtype(*dtypes), shape)


def field_holding(old: Field, new: Field, is_python: bool) -> Field:
    """The field that reads the records written under `old`, and can store values of `new` too.

    Unlike in `widen`, the new values are not written yet, so they can be cast to the old dtype.
    Python numbers (`is_python`) have no dtype, so they take the old one if it is of the same kind.
    """
    if isinstance(old, Steps) and isinstance(new, Steps):
        try:
            step = field_holding(old.field, new.field, is_python)
        except NeedsSchema as error:
            error.field = error.field and Steps(leaf_of(error.field))
            raise
        return old if step is old.field else old._replace(field=step)
    if type(old) is not type(new):
        is_strings = isinstance(old, Bytes | Text) and isinstance(new, Bytes | Text)
        hint = Bytes(leaf_of(old).shape) if is_strings else None
        raise NeedsSchema(f"it is {new!r} here, and was {old!r} in earlier records", hint)
    before, now = leaf_of(old), leaf_of(new)
    shape = before.shape if before.shape == now.shape else _shape_holding(before, now.shape)
    if shape != before.shape:
        before = before._replace(shape=shape)
    if isinstance(before, Array) and isinstance(now, Array) and 0 not in now.shape:
        dtype = _dtype_holding(before, now, is_python)
        before = before if dtype == before.dtype else before._replace(dtype=dtype)
    return before


def _dtype_holding(old: Array, new: Array, is_python: bool) -> np.dtype[Any]:
    before, now = old.dtype, new.dtype
    is_time = before.kind in "Mm" or now.kind in "Mm"
    if (before.kind == now.kind or not is_time) and np.can_cast(now, before):
        return before
    if now.kind in "biu" and before.kind in "fc":
        return before
    if not is_time and old.encoding == "list":
        wider = np.result_type(before, now)
        is_listed = vars(with_encoding(Array(wider)))["encoding"] == "list"
        if is_listed and list_kind(wider) == list_kind(before):
            return wider
    if is_python and (now.kind == before.kind or (now.kind, before.kind) == ("i", "u")):
        return before  # each value is checked as it is cast
    hint = None
    if now.kind == before.kind or not is_time:
        hint = Array(now if is_python else _common_dtype(before, now), old.shape)
    raise NeedsSchema(f"it is {now} here, and was {before} in earlier records", hint)


def _shape_holding(old: Leaf, shape: Shape) -> Shape:
    widened = widen_shape(old, shape)
    if widened is not None:
        return widened
    hint = None
    if len(shape) == len(old.shape):
        as_tensor = old._replace(encoding="tensor")
        hint = as_tensor._replace(shape=widen_shape(as_tensor, shape))
    raise NeedsSchema(f"its shape is {shape} here, and was {old.shape} in earlier records", hint)
