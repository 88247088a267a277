"""Reading an array as another dtype than the one that it was stored with.

Raw bytes do not say what type they hold, so only the *stored fields*, from a manifest or from TFDS,
can tell the uint16 values `[1, 2]` from the int32 value 131073. Where they are known, an array is
decoded by its *source*: the declared shape, with the stored dtype and encoding. Its values are then
converted to the declared dtype.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from tfrio._example.feature_lists import key_of
from tfrio._hints import hinted
from tfrio._row_errors import reject
from tfrio._wire.ranges import Values
from tfrio.errors import SchemaError
from tfrio.schema._casting import cast
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Leaf,
    Schema,
    Steps,
    is_deducible,
    leaf_of,
)

F = TypeVar("F", bound=Field)

_INT64 = np.dtype(np.int64)
# For each kind of stored dtype, the kinds that it converts to. A time is a count of its unit.
_CONVERTS_TO = {
    "b": "biufc",
    "i": "biufcMm",
    "u": "biufcMm",
    "f": "biufc",
    "c": "c",
    "M": "iuM",
    "m": "ium",
}


def find_sources(schema: Mapping[str, Field], stored_fields: Schema | None) -> dict[str, Array]:
    """Return the source of each array in `schema` that is stored in another way than it says.

    Fields are matched by their stored keys. Raises a `SchemaError` if no value could convert.
    """
    if not stored_fields:
        return {}
    stored = {key_of(name, field): leaf_of(field) for name, field in stored_fields.items()}
    sources = {}
    for name, field in schema.items():
        declared, written = leaf_of(field), stored.get(key_of(name, field))
        if not isinstance(declared, Array) or written is None:
            continue
        if not _can_convert(written, declared):
            cause = f"it is stored as {written!r}, which does not convert to {declared!r}"
            advice = "declare it as it is stored, or pass {} to reinterpret its bytes"
            raise SchemaError(hinted(cause, advice, "manifest=False"), feature=name)
        if isinstance(written, Array) and not _reads_alike(written, declared):
            encoding = written.encoding if is_deducible(declared.shape) else "tensor"
            sources[name] = written._replace(shape=declared.shape, encoding=encoding, default=None)
    return sources


def describe_as_stored(schema: Schema, stored_fields: Schema | None) -> Schema:
    """Return the schema for a manifest of untouched records that were read by `schema`.

    A converted array keeps its declared name and shape, and takes its stored dtype and encoding.
    If the stored dtype cannot hold its default, it becomes optional.
    """
    described = dict(schema)
    for name, source in find_sources(schema, stored_fields).items():
        field = schema[name]
        leaf = _with_absence_of(leaf_of(field), source)
        described[name] = _with_absence_of(field, Steps(leaf)) if isinstance(field, Steps) else leaf
    return described


def convert(values: Values, dtype: np.dtype[Any]) -> Values:
    """Return `values` as `dtype`. Raises `BadRows` with the flat positions that do not fit."""
    if values.dtype.kind in "Mm" and dtype.kind in "iu":
        reject(np.isnat(values), lambda _: SchemaError(f"NaT does not fit {dtype}"))
        return cast(values.view(_INT64), dtype)
    if values.dtype.kind in "iu" and dtype.kind in "Mm":
        return cast(values, _INT64).view(dtype)
    return cast(values, dtype)


def _can_convert(written: Leaf, declared: Array) -> bool:
    if isinstance(written, Array):
        return declared.dtype.kind in _CONVERTS_TO[written.dtype.kind]
    if isinstance(written, Image):  # an array would get the bytes of the file, not its pixels
        return declared.dtype == np.uint8 and declared.shape == (None,)
    return True  # strings have no dtype, so the declared one is all that is known


def _reads_alike(written: Array, declared: Array) -> bool:
    """Return whether the declared field reads the stored values as it is."""
    if written.dtype != declared.dtype:
        return False
    if declared.encoding is None:
        return written.encoding != "tensor"
    return written.encoding in (None, declared.encoding)


def _with_absence_of(declared: Field, field: F) -> F:
    """Return `field` with the key of `declared`, and with its rule for a missing feature."""
    field = field._replace(key=declared.key, optional=declared.optional)
    try:
        return field._replace(default=declared.default)
    except SchemaError:
        return field._replace(optional=True)
