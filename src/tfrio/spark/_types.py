"""Spark's types as Arrow's, and back. Spark has no unsigned types and no fixed sizes.

A column carries its tfrio field in its metadata, as in Arrow. So a dtype and a shape that were read
survive a query, and are written back.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyspark.sql import types

from tfrio._arrow import METADATA_KEY, ArrowField, ArrowType, arrow_schema, pa, portable
from tfrio.errors import SchemaError
from tfrio.schema._fields import Array, Field, Schema, leaf_of, replace_leaf

_SCALARS: dict[type[types.DataType], ArrowType] = {
    types.BooleanType: pa.bool_(),
    types.ByteType: pa.int8(),
    types.ShortType: pa.int16(),
    types.IntegerType: pa.int32(),
    types.LongType: pa.int64(),
    types.FloatType: pa.float32(),
    types.DoubleType: pa.float64(),
    types.StringType: pa.string(),
    types.BinaryType: pa.binary(),
    types.DateType: pa.date32(),
    types.TimestampType: pa.timestamp("us", "UTC"),
    types.TimestampNTZType: pa.timestamp("us"),
    types.DayTimeIntervalType: pa.duration("us"),
}


def spark_schema(fields: Schema) -> types.StructType:
    """Return the columns that these fields are read as."""
    columns = types.StructType()
    for field in arrow_schema(fields):
        metadata = {METADATA_KEY: field.metadata[METADATA_KEY.encode()].decode()}
        leaf = leaf_of(fields[field.name])
        is_wall_clock = isinstance(leaf, Array) and leaf.wall_clock
        columns.add(field.name, _spark_type(portable(field.type), is_wall_clock), metadata=metadata)
    return columns


def _spark_type(arrow: ArrowType, is_wall_clock: bool) -> types.DataType:
    if pa.types.is_list(arrow):
        return types.ArrayType(_spark_type(arrow.value_type, is_wall_clock))
    if pa.types.is_struct(arrow):
        parts = [types.StructField(f.name, _spark_type(f.type, is_wall_clock)) for f in arrow]
        return types.StructType(parts)
    if pa.types.is_timestamp(arrow):
        return types.TimestampNTZType() if is_wall_clock else types.TimestampType()
    if pa.types.is_decimal(arrow):
        return types.DecimalType(arrow.precision, arrow.scale)
    return next(cls for cls, scalar in _SCALARS.items() if portable(scalar) == arrow)()


def mark_wall_clocks(fields: Schema, columns: Any) -> Schema:
    """Return the fields, with `wall_clock` set for just those whose column is a `timestamp_ntz`."""
    marked = dict(fields)
    for column in columns:
        for name, time in _find_times(column.name, column.type, fields):
            if _holds_times(fields[name]):
                marked[name] = replace_leaf(fields[name], wall_clock=time.tz is None)
    return marked


def _holds_times(field: Field) -> bool:
    leaf = leaf_of(field)
    return isinstance(leaf, Array) and leaf.dtype.kind == "M"


def _find_times(name: str, arrow: ArrowType, fields: Schema) -> Iterator[tuple[str, ArrowType]]:
    """Yield each timestamp type in a column, with the name of the field that it belongs to."""
    if pa.types.is_list(arrow):
        yield from _find_times(name, arrow.value_type, fields)
    elif pa.types.is_struct(arrow):
        for part in arrow:
            inner = name if name in fields else f"{name}/{part.name}"
            yield from _find_times(inner, part.type, fields)
    elif pa.types.is_timestamp(arrow) and name in fields:
        yield name, arrow


def exchanged_schema(columns: types.StructType) -> Any:
    """Return the Arrow schema in which Spark sends and expects these columns."""
    return pa.schema([_arrow_field(column, column.name) for column in columns])


def _arrow_field(column: types.StructField, name: str) -> ArrowField:
    recorded = column.metadata.get(METADATA_KEY)
    metadata = {METADATA_KEY: recorded} if recorded else None
    return pa.field(column.name, _arrow_type(column.dataType, name), column.nullable, metadata)


def _arrow_type(spark: types.DataType, name: str) -> ArrowType:
    if isinstance(spark, types.ArrayType):
        item = _arrow_type(spark.elementType, name)
        return pa.list_(pa.field("element", item, spark.containsNull))
    if isinstance(spark, types.StructType):
        return pa.struct([_arrow_field(part, name) for part in spark])
    if isinstance(spark, types.DecimalType):
        return pa.decimal128(spark.precision, spark.scale)
    if type(spark) not in _SCALARS:
        message = f"a record cannot hold the type {spark.simpleString()}: cast or drop the column"
        raise SchemaError(message, feature=name)
    return _SCALARS[type(spark)]
