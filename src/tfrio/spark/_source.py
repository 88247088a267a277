"""The data source that Spark calls, and its reader.

Spark runs this code in Python processes of its own. The one beside the driver finds the columns and
divides the dataset with `splits`. Each task then decodes one split.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

import tfrio
from tfrio._arrow import ArrowField, arrow_schema, implied_field, is_binary, pa, recorded_field
from tfrio._reading import (
    STEPS_SUFFIX,
    columns_of,
    no_such_column,
    record_batches,
    survey_of,
    uncut_files,
    with_stored_parts,
)
from tfrio._row_errors import UsageError
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Array, Bytes, Field, Schema, Steps, replace_leaf
from tfrio.spark._options import Options
from tfrio.spark._types import exchanged_schema, spark_schema
from tfrio.spark._writer import Writer


class TFRecordSource(DataSource):
    """The format "tfrecord"."""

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
    return spark_schema(fields)


def _columns(options: Options) -> list[str] | None:
    text = options.text("columns")
    return [name.strip() for name in text.split(",")] if text else None


def _select_just(names: list[str], columns: list[str]) -> bool:
    """Whether each name is a column, or a group of them: "image" for "image/width"."""
    pairs = [(n, c) for n in names for c in columns if f"{c}/".startswith(f"{n.rstrip('/')}/")]
    return {n for n, _ in pairs} == set(names) and {c for _, c in pairs} == set(columns)


def _open(options: Options) -> tfrio.Dataset:
    return tfrio.open(
        options.source,
        "auto" if options.text("schema") == "auto" else options.schema,
        columns=_columns(options),
        on_error="skip" if options.choice("onError", "raise", "skip") == "skip" else "raise",
        manifest=options.choice("manifest", "true", "false") != "false",
        split=options.text("split"),
        threads=1,  # Spark gives each task one core
        storage_options=options.storage_options,
    )


class Reader(DataSourceReader):
    """Spark sends a copy to every task, so it holds nothing that grows with the number of files."""

    def __init__(self, given: Mapping[str, str], columns: StructType) -> None:
        self._options = Options(given, *_OPTIONS)
        self._target = exchanged_schema(columns)
        names = _columns(self._options)
        if names and not _select_just(names, columns.names):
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
        file.path
        for split in splits
        for file in uncut_files(split)
        if (file.size or 0) > 2 * split_bytes and file.can_seek and not file.is_local
    ]
    if uncut:
        others = f" (and {len(uncut) - 1} more)" * (len(uncut) > 1)
        warn(f"{uncut[0]}{others} is read by one task: run `tfrio index` on it to divide the work")


def _inferred_schema(dataset: tfrio.Dataset) -> Schema:
    """As `infer_schema`, but a lone value is a scalar even if optional, and a step is a list."""
    survey = survey_of(dataset)
    fields = survey.schema(optional_scalars=True)
    for name in columns_of(dataset) or ():
        if name not in fields:
            raise no_such_column(name, survey.keys)
    fields = {name: fields[name] for name in columns_of(dataset) or fields}
    return {
        name: replace_leaf(field, shape=field.field.shape or (1,))
        if isinstance(field, Steps)
        else field
        for name, field in fields.items()
    }
