"""Spark's types as Arrow's, and back. Spark has no unsigned types and no fixed sizes.

A column carries its tfrio field in its metadata, as in Arrow. So a dtype and a shape that were read
survive a query, and are written back.
"""

from __future__ import annotations

from typing import Any

from pyspark.sql import types

from tfrio._arrow import METADATA_KEY, ArrowField, ArrowType, arrow_schema, pa, portable
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema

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
    """The columns that these fields are read as."""
    columns = types.StructType()
    for field in arrow_schema(fields):
        metadata = {METADATA_KEY: field.metadata[METADATA_KEY.encode()].decode()}
        columns.add(field.name, _spark_type(portable(field.type)), metadata=metadata)
    return columns


def _spark_type(arrow: ArrowType) -> types.DataType:
    if pa.types.is_list(arrow):
        return types.ArrayType(_spark_type(arrow.value_type))
    if pa.types.is_struct(arrow):
        return types.StructType([types.StructField(f.name, _spark_type(f.type)) for f in arrow])
    if pa.types.is_decimal(arrow):
        return types.DecimalType(arrow.precision, arrow.scale)
    return next(cls for cls, scalar in _SCALARS.items() if portable(scalar) == arrow)()


def exchanged_schema(columns: types.StructType) -> Any:
    """The Arrow schema in which Spark sends and expects these columns."""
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
