"""Casting that refuses to wrap, overflow or truncate a value. Floats may still be rounded."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfrio._row_errors import BadRows, reject
from tfrio._wire.ranges import Values
from tfrio.errors import SchemaError

PART_MASKED = "only part of the value is masked; only a whole feature can be missing"


def cast(values: Values, dtype: np.dtype[Any]) -> Values:
    """`values` as `dtype`. Raises `BadRows` with the flat positions of any that do not fit."""
    if values.dtype == dtype:
        return values
    source, target = values.dtype.kind, dtype.kind
    if not values.size:
        return np.empty(values.shape, dtype)
    if source in "biu" and target in "biu":
        low, high = integer_range(dtype)
        if low <= int(values.min()) and int(values.max()) <= high:
            return values.astype(dtype)
    allowed = {"f": "biuf", "c": "biufc", "M": "M", "m": "m"}.get(target, "biuf")
    if source not in allowed:
        error = SchemaError(f"expected {dtype}, found {_describe(values)}")
        raise BadRows(np.zeros(1, np.int64), lambda _: error)

    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        if target in "fc":
            is_lost = ~np.isfinite(result) & np.isfinite(values)
        elif target in "Mm":
            is_lost = (result.astype(values.dtype) != values) & ~np.isnat(values)
        else:
            # Casting back is not a full test: -1 cast to uint64 and back is -1 again.
            is_lost = (result.astype(values.dtype) != values) | ((result < 0) != (values < 0))
            if source == "f":  # a float past the range may be clamped, and so cast back unchanged
                is_lost |= values >= float(integer_range(dtype)[1] + 1)
    reject(is_lost, lambda i: SchemaError(f"{values.flat[i]} does not fit {dtype}"))
    return result


def check_is_numpy_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse a number type that another package has added to numpy, such as bfloat16."""
    if dtype.isbuiltin == 2 and dtype.kind != "T":
        raise SchemaError(f"cannot store the dtype {dtype}: cast it to one of numpy's own first")


def from_tensor(value: Any) -> Values:
    """A numpy array, or another library's tensor as one. Raises if its dtype cannot be stored."""
    if not isinstance(value, np.ndarray):
        if hasattr(value, "requires_grad") and hasattr(value, "detach"):  # PyTorch
            value = value.detach().cpu()
        try:
            value = np.asarray(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SchemaError(
                f"numpy cannot convert this {type(value).__name__} of dtype "
                f"{getattr(value, 'dtype', 'unknown')} ({error}): cast it to another first"
            ) from None
    array: Values = value
    check_is_numpy_dtype(array.dtype)
    return array


def as_array(value: Any, dtype: DTypeLike | None = None) -> Values:
    """One example's value as an array, or a `SchemaError`."""
    if _hides_values(value):
        raise SchemaError(PART_MASKED)
    try:
        return np.asarray(value, dtype)
    except ValueError:
        raise SchemaError("the rows of the value differ in length") from None


def _hides_values(value: Any) -> bool:
    """Whether anything in it is masked, since `np.asarray` drops masks."""
    if not isinstance(value, list | tuple):
        return isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value)
    is_nested = any(issubclass(cls, list | tuple | np.ndarray) for cls in set(map(type, value)))
    return is_nested and any(map(_hides_values, value))


def cast_value(value: Any, dtype: np.dtype[Any]) -> Values:
    """One example's number, nested list or array as an array of `dtype`, or a `SchemaError`."""
    array = as_array(value)
    try:
        if dtype.kind in "Mm" and array.dtype.kind in "OU":
            times = [_as_time(item, dtype) for item in array.flat]
            array = np.array(times, dtype.char).reshape(array.shape)
        elif dtype.kind == "m" and array.dtype.kind in "iu":  # counts of the unit
            array = cast(array, np.dtype(np.int64)).astype(dtype)
        elif not isinstance(value, np.ndarray) and dtype.kind in "iu" and array.dtype.kind == "f":
            array = np.array(value, object)  # numpy turns [1, 2**63] into floats
        if array.dtype == object:
            array = _from_objects(array, dtype)
        return cast(array, dtype)
    except BadRows as bad:
        raise bad.explain(0) from None
    except SchemaError:
        raise
    except (OverflowError, ValueError, TypeError) as error:
        raise SchemaError(f"a value does not fit {dtype} ({error})") from None


def _as_time(item: Any, dtype: np.dtype[Any]) -> Any:
    """A time in a form that numpy converts exactly.

    numpy itself would drop the nanoseconds of a pandas time, and overflow on a long `timedelta`.
    """
    spans, times = (datetime.timedelta, np.timedelta64), (datetime.date, np.datetime64)
    if item is None or (isinstance(item, spans if dtype.kind == "M" else times) and item == item):
        raise SchemaError(f"expected {dtype}, found {item!r:.40}")
    if isinstance(item, str) and item.lower() == "nat":  # NaT alone has no unit
        return np.array(item, dtype)[()]
    if hasattr(item, "to_numpy"):
        return item.to_numpy()
    if isinstance(item, datetime.timedelta):
        return np.timedelta64(item // datetime.timedelta(microseconds=1), "us")
    if isinstance(item, datetime.datetime) and item.tzinfo:
        return item.astimezone(datetime.UTC).replace(tzinfo=None)
    return item


def _from_objects(array: Values, dtype: np.dtype[Any]) -> Values:
    """Python numbers that numpy found no common type for."""
    items = [item.item() if isinstance(item, np.generic) else item for item in array.flat]
    for item in items:
        if not isinstance(item, int | float | complex):
            raise SchemaError(f"expected {dtype}, found {item!r:.40}")
        if dtype.kind in "biu":
            low, high = integer_range(dtype)
            if isinstance(item, complex) or not low <= item <= high or item != int(item):
                raise SchemaError(f"{item} does not fit {dtype}")
    wide = {"f": np.float64, "c": np.complex128}.get(dtype.kind, dtype)
    return np.array(items, wide).reshape(array.shape)


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and greatest value of an integer or boolean dtype."""
    if dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)


def _describe(values: Values) -> str:
    return {"S": "bytes", "U": "text"}.get(values.dtype.kind, str(values.dtype))
