"""What Spark calls. It runs in a Python process beside the driver, not in the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

import tfrio
from tfrio._arrow import arrow_schema
from tfrio._arrow.types import ArrowField, implied_field, is_binary, pa, recorded_field
from tfrio._dataset.arrow import record_batches
from tfrio._dataset.auto import survey_of
from tfrio._dataset.files import Files
from tfrio._dataset.open import with_stored_parts
from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Array, Bytes, Field, Schema, Steps, replace_leaf
from tfrio.spark._options import Options
from tfrio.spark._types import exchanged_schema, spark_schema
from tfrio.spark._writer import Writer


class TFRecordSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "tfrecord"

    def schema(self) -> StructType:
        return schema_to_read(self.options)

    def reader(self, schema: StructType) -> Reader:
        return Reader(self.options, schema)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        return Writer(self.options, schema, overwrite)


_OPTIONS = ("splitBytes", "columns", "onError", "manifest", "inferLimit", "split")
_SPLIT_BYTES = 128 << 20


def schema_to_read(given: Mapping[str, str]) -> StructType:
    """The columns, when the user has not given Spark a schema."""
    options = Options(given, *_OPTIONS)
    dataset = with_stored_parts(_open(options))
    if (fields := dataset.schema) is None:
        limit = options.number("inferLimit")
        fields = _inferred_schema(dataset.take(limit) if limit else dataset)
    if not fields:
        raise SchemaError("there are no features to infer a schema from", path=dataset.files[0])
    names = _columns(options) or list(fields)
    if absent := set(names) - fields.keys():
        raise SchemaError("columns names it, but no record has it", feature=min(absent))
    return spark_schema({name: fields[name] for name in names})


def _columns(options: Options) -> list[str] | None:
    text = options.text("columns")
    return [name.strip() for name in text.split(",")] if text else None


def _open(options: Options) -> tfrio.Dataset:
    return tfrio.open(
        options.source,
        options.schema,
        columns=_columns(options),
        on_error="skip" if options.choice("onError", "raise", "skip") == "skip" else "raise",
        manifest=options.choice("manifest", "true", "false") != "false",
        split=options.text("split"),
        threads=1,  # Spark gives each task one core
        storage_options=options.storage_options,
    )


class Reader(DataSourceReader):
    """Goes to every task, so it holds nothing that grows with the number of files."""

    def __init__(self, given: Mapping[str, str], columns: StructType) -> None:
        self._options = Options(given, *_OPTIONS)
        self._target = exchanged_schema(columns)
        if (names := _columns(self._options)) and set(names) != set(columns.names):
            raise UsageError("give Spark a schema, or the option columns, but not both")

    def partitions(self) -> list[InputPartition]:
        dataset = _open(self._options)
        listed = dataset.schema or {}
        fields = {column.name: self._field_for(column, listed) for column in self._target}
        self._cast(pa.RecordBatch.from_pylist([], arrow_schema(fields)))  # fails before any task
        split_bytes = self._options.number("splitBytes") or _SPLIT_BYTES
        splits = dataset.splits(split_bytes)
        _warn_of_uncut_files(splits, split_bytes)
        return [InputPartition((split, fields)) for split in splits]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        return map(self._cast, record_batches(*partition.value))

    def _field_for(self, column: ArrowField, listed: Schema) -> Field:
        """The dataset's own field if it has one, and otherwise what the column's type means."""
        field = listed.get(column.name) or recorded_field(column)
        if isinstance(field, Array) and is_binary(column.type):  # its bytes, as they are stored
            field = Bytes(optional=True, key=field.key)
        elif field is None:
            try:
                field = (implied_field(column.type) or Bytes())._replace(optional=True)
            except SchemaError as error:
                error.feature = column.name
                raise
            key = column.name.removesuffix(STEPS_SUFFIX)
            if isinstance(field, Steps) and key in self._target.names:
                field = field._replace(key=key)
        return field._replace(optional=field.optional and column.nullable)

    def _cast(self, batch: Any) -> Any:
        arrays = []
        for array, column in zip(batch.columns, self._target, strict=True):
            try:
                arrays.append(array if array.type == column.type else array.cast(column.type))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
                message = f"it cannot be read as {column.type} ({error}): give Spark another type"
                raise SchemaError(message, feature=column.name) from None
        return pa.RecordBatch.from_arrays(arrays, schema=self._target)


def _warn_of_uncut_files(splits: list[tfrio.Dataset], split_bytes: int) -> None:
    uncut = [
        piece.data.path
        for split in splits
        if isinstance(plan := split._plan, Files)
        for piece in plan.pieces
        if piece.size > 2 * split_bytes and piece.size == piece.data.file.info.size
        if piece.data.can_seek and not piece.data.file.source.is_local
    ]
    if uncut:
        others = f" (and {len(uncut) - 1} more)" * (len(uncut) > 1)
        warn(f"{uncut[0]}{others} is read by one task: run `tfrio index` on it to divide the work")


def _inferred_schema(dataset: tfrio.Dataset) -> Schema:
    """As `infer_schema`, but a lone value is a scalar even if optional, and a step is a list."""
    fields = survey_of(dataset).schema(optional_scalars=True)
    return {
        name: replace_leaf(field, shape=field.field.shape or (1,))
        if isinstance(field, Steps)
        else field
        for name, field in fields.items()
    }
