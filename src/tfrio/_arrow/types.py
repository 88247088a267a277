"""Fields to Arrow types, and back."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tfrio._limits import parse_json
from tfrio._row_errors import import_extra
from tfrio.errors import SchemaError
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Leaf,
    Schema,
    Steps,
    Text,
    is_fixed,
    leaf_of,
    undecoded_field,
)
from tfrio.schema._json import from_document, to_document

pa = import_extra("pyarrow", "arrow")

ArrowType: TypeAlias = Any
ArrowField: TypeAlias = Any
ArrowArray: TypeAlias = Any

METADATA_KEY = "tfrio"

_TIME_UNITS = ("s", "ms", "us", "ns")
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
}


def arrow_schema(schema: Schema) -> Any:
    """Return the Arrow schema for these fields, each of which it carries in its metadata."""
    fields = []
    for name, field in schema.items():
        try:
            arrow = arrow_type(undecoded_field(field))
        except SchemaError as error:
            error.feature = name
            raise
        metadata = {METADATA_KEY: json.dumps(to_document({name: field}))}
        fields.append(pa.field(name, arrow, metadata=metadata))
    return pa.schema(fields)


def arrow_type(field: Field) -> ArrowType:
    """Return the type of a field that is not an image."""
    leaf = leaf_of(field)
    if isinstance(field, Steps):
        return pa.list_(arrow_type(leaf))
    if isinstance(leaf, Array):
        found = _number_type(leaf.dtype, leaf.optional and not leaf.shape)
    else:
        found = pa.string() if isinstance(leaf, Text) else pa.binary()
    if not is_fixed(leaf.shape[1:]):
        return pa.struct({"data": pa.list_(found), "shape": pa.list_(pa.int64())})
    for axis, size in reversed(list(enumerate(leaf.shape))):
        # Parquet does not give back a fixed-size list that is null, or of size 0.
        is_sized = isinstance(size, int) and size and (axis or not leaf.optional)
        found = pa.list_(found, size if is_sized else -1)
    return found


def _number_type(dtype: np.dtype[Any], is_optional: bool) -> ArrowType:
    if dtype.char in "gG":
        raise SchemaError(f"Arrow has no type that holds {dtype}")
    if dtype.kind == "c":
        return pa.list_(pa.from_numpy_dtype(np.finfo(dtype).dtype), -1 if is_optional else 2)
    if dtype.kind in "Mm" and dtype != np.dtype("datetime64[D]"):
        unit, step = np.datetime_data(dtype)
        if unit not in _TIME_UNITS or step != 1:
            return pa.int64()
    return pa.from_numpy_dtype(dtype)


def is_list(arrow: ArrowType) -> bool:
    """Say whether it is any of the kinds of list. A map is not."""
    return isinstance(arrow, _LISTS) and not pa.types.is_map(arrow)


def is_text(arrow: ArrowType) -> bool:
    return arrow in _TEXT


def is_binary(arrow: ArrowType) -> bool:
    return arrow in _BINARY or bool(pa.types.is_fixed_size_binary(arrow))


def portable(arrow: ArrowType) -> ArrowType:
    """Return the type as Spark has it: signed, in plain lists, and in microseconds."""
    if is_list(arrow):
        return pa.list_(portable(arrow.value_type))
    if pa.types.is_struct(arrow):
        return pa.struct([(part.name, portable(part.type)) for part in arrow])
    if pa.types.is_dictionary(arrow):
        return portable(arrow.value_type)
    if pa.types.is_timestamp(arrow):
        return pa.timestamp("us")
    if pa.types.is_duration(arrow):
        return pa.duration("us")
    if is_text(arrow):
        return pa.string()
    return pa.binary() if is_binary(arrow) else _SIGNED.get(arrow, arrow)


def without_float16(arrow: ArrowType) -> ArrowType:
    """Return one of our own types with float32 in place of float16, which DuckDB refuses."""
    if is_list(arrow):
        return pa.list_(without_float16(arrow.value_type), getattr(arrow, "list_size", -1))
    if pa.types.is_struct(arrow):
        return pa.struct([(part.name, without_float16(part.type)) for part in arrow])
    return pa.float32() if pa.types.is_float16(arrow) else arrow


def recorded_field(arrow: ArrowField) -> Field | None:
    """Return the field in the metadata, unless the column's type has since been changed."""
    text = (arrow.metadata or {}).get(METADATA_KEY.encode())
    return _recorded_field(text, arrow.name, arrow.type) if text else None


@lru_cache(1 << 12)  # every batch of a stream asks again
def _recorded_field(text: bytes, column: str, arrow: ArrowType) -> Field | None:
    for name, field in from_document(parse_json(text), ignore_unknown=True).items():
        if portable(arrow_type(undecoded_field(field))) == portable(arrow):
            return field if name == column else field._replace(key=None)
    return None


def implied_field(arrow: ArrowType) -> Field | None:
    """Return the field of a type with no struct in it, or None for the null type."""
    shape: list[int | None] = []
    while is_list(arrow) or is_wrapped(arrow):
        if isinstance(arrow, pa.FixedShapeTensorType):
            shape += [arrow.shape[axis] for axis in arrow.permutation or range(len(arrow.shape))]
        elif is_list(arrow):
            shape.append(getattr(arrow, "list_size", None))
        elif isinstance(arrow, pa.BaseExtensionType):
            arrow = arrow.storage_type
            continue
        arrow = arrow.value_type
    if pa.types.is_null(arrow):
        return None
    is_steps = None in shape[1:]
    if is_steps:
        shape = shape[1:]
    leaf: Leaf
    if is_text(arrow):
        leaf = Text(shape)
    elif is_binary(arrow):
        leaf = Bytes(shape)
    else:
        leaf = Array(dtype_of(arrow), shape)
    return Steps(leaf) if is_steps else leaf


def is_wrapped(arrow: ArrowType) -> bool:
    """Say whether it is another type, stored in some other way or under another name."""
    return isinstance(arrow, pa.DictionaryType | pa.RunEndEncodedType | pa.BaseExtensionType)


def dtype_of(arrow: ArrowType) -> np.dtype[Any]:
    """Return the dtype that holds every value of a number or time type."""
    types = pa.types
    if types.is_boolean(arrow) or types.is_integer(arrow) or types.is_floating(arrow):
        return np.dtype(str(arrow).replace("halffloat", "half").replace("float", "single"))
    if types.is_date(arrow):
        return np.dtype("datetime64[D]" if types.is_date32(arrow) else "datetime64[ms]")
    if types.is_timestamp(arrow):
        return np.dtype(f"datetime64[{arrow.unit}]")
    if types.is_duration(arrow) or types.is_time(arrow):
        return np.dtype(f"timedelta64[{arrow.unit}]")
    message = f"cannot store a column of type {arrow}"
    if types.is_decimal(arrow):
        message += ": declare it as Text() or as an Array, or cast it"
    raise SchemaError(message)
