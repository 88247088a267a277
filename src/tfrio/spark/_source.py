"""The data source that Spark calls, and its reader.

Spark runs this code in Python processes of its own. The one beside the driver finds the columns and
divides the dataset with `splits`. Each task then decodes one split.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

import tfrio
from tfrio._arrow import ArrowField, arrow_schema, implied_field, is_binary, pa, recorded_field
from tfrio._example.decode.schemaless import STEPS_SUFFIX, no_such_column
from tfrio._read.arrow import record_batches
from tfrio._read.auto import survey_records, with_stored_parts
from tfrio._read.files import Files
from tfrio._read.reader import FileFacts
from tfrio._records.schemas import SchemaLike
from tfrio._warnings import warn
from tfrio.errors import SchemaError, UsageError
from tfrio.schema._fields import Array, Bytes, Field, Schema, Steps, replace_leaf
from tfrio.spark._folder_columns import FolderValues, group_files, infer_fields
from tfrio.spark._options import SparkOptions
from tfrio.spark._types import exchanged_schema, spark_schema
from tfrio.spark._writer import SparkWriter


class TFRecordSource(DataSource):
    """The format "tfrecord"."""

    @classmethod
    def name(cls) -> str:
        return "tfrecord"

    def schema(self) -> StructType:
        return schema_to_read(self.options)

    def reader(self, schema: StructType) -> SparkReader:
        return SparkReader(self.options, schema)

    def writer(self, schema: StructType, overwrite: bool) -> SparkWriter:
        return SparkWriter(self.options, schema, overwrite)


_OPTIONS = ("splitBytes", "columns", "onError", "manifest", "inferLimit", "split")
_SPLIT_BYTES = 128 << 20


def schema_to_read(given: Mapping[str, str]) -> StructType:
    """Return the columns, when the user has not given Spark a schema."""
    options = SparkOptions(given, *_OPTIONS)
    dataset, groups = _open_grouped(options)
    dataset = tfrio.Dataset(with_stored_parts(dataset._reader))
    fields = dataset.schema
    if fields is None:
        limit = options.number("inferLimit")
        fields = _inferred_schema(dataset.take(limit) if limit else dataset)
    in_folders = infer_fields([values for values, _ in groups])
    names = _columns(options)
    if names:
        in_folders = {name: field for name, field in in_folders.items() if name in names}
        if set(names) <= in_folders.keys():
            fields = {}
    if not fields and not in_folders:
        raise SchemaError("there are no features to infer a schema from", path=dataset.files[0])
    return spark_schema(fields | in_folders)


def _columns(options: SparkOptions) -> list[str] | None:
    text = options.text("columns")
    return [name.strip() for name in text.split(",")] if text else None


def _select_just(names: list[str], columns: list[str]) -> bool:
    """Say whether each name is a column, or a group of them: "image" for "image/width"."""
    pairs = [(n, c) for n in names for c in columns if f"{c}/".startswith(f"{n.rstrip('/')}/")]
    return {n for n, _ in pairs} == set(names) and {c for _, c in pairs} == set(columns)


def _open_grouped(
    options: SparkOptions,
) -> tuple[tfrio.Dataset, list[tuple[FolderValues, list[str]]]]:
    """Return the dataset, and its files grouped by what their folders' names say."""
    names = _columns(options)
    is_auto = options.text("schema") == "auto"
    listed = _open(options, options.source, None, None if is_auto else options.schema)
    groups = group_files(listed.files, options.source, listed.schema or ())
    if not names and not is_auto:
        return listed, groups
    keys = {key for values, _ in groups for key in values}
    return _open_features(options, options.source, keys), groups


def _open_features(options: SparkOptions, source: str | list[str], keys: set[str]) -> tfrio.Dataset:
    """Open files with the chosen columns, apart from the `keys` that folders' names give."""
    names = [name for name in _columns(options) or () if name not in keys]
    schema = "auto" if options.text("schema") == "auto" else options.schema
    return _open(options, source, names or None, schema)


def _open(
    options: SparkOptions, source: str | list[str], columns: list[str] | None, schema: SchemaLike
) -> tfrio.Dataset:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the partition column")  # this source does read them
        return tfrio.open(
            source,
            schema,
            columns=columns,
            on_error="skip" if options.choice("onError", "raise", "skip") == "skip" else "raise",
            manifest=options.choice("manifest", "true", "false") != "false",
            split=options.text("split"),
            threads=1,  # Spark gives each task one core
            storage_options=options.storage_options,
        )


class SparkReader(DataSourceReader):
    """Spark sends a copy to every task, so it holds nothing that grows with the number of files."""

    def __init__(self, given: Mapping[str, str], columns: StructType) -> None:
        self._options = SparkOptions(given, *_OPTIONS)
        self._target = exchanged_schema(columns)
        names = _columns(self._options)
        if names and not _select_just(names, columns.names):
            raise UsageError("give Spark a schema, or the option columns, but not both")

    def partitions(self) -> list[InputPartition]:
        dataset, groups = _open_grouped(self._options)
        listed = dataset.schema or {}
        keys = {key for values, _ in groups for key in values}
        fields = {c.name: self._field_for(c, listed) for c in self._target if c.name not in keys}
        no_rows = pa.RecordBatch.from_pylist([], arrow_schema(fields))
        self._cast(no_rows, 0, {})  # so that a wrong type fails before any task
        split_bytes = self._options.number("splitBytes") or _SPLIT_BYTES
        tasks = []
        for values, files in groups:
            if len(groups) > 1:
                dataset = _open_features(self._options, files, keys)
            tasks += [(split, fields, values) for split in dataset.splits(split_bytes)]
        _warn_of_uncut_files([split for split, _, _ in tasks], split_bytes)
        return list(map(InputPartition, tasks))

    def read(self, partition: InputPartition) -> Iterator[Any]:
        split, fields, values = partition.value
        if not fields:
            yield self._cast(pa.record_batch({}), split.count(), values)
            return
        for batch in record_batches(split._reader, fields):
            yield self._cast(batch, batch.num_rows, values)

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

    def _cast(self, batch: Any, count: int, values: FolderValues) -> Any:
        """Return `count` rows in Spark's types. A column that the batch lacks is in `values`."""
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays = []
        for column in self._target:
            array = stored.get(column.name)
            if array is None:
                array = pa.repeat(pa.scalar(values.get(column.name), pa.string()), count)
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
        for file in _list_uncut_files(split)
        if (file.size or 0) > 2 * split_bytes and file.can_seek and not file.is_local
    ]
    if uncut:
        others = f" (and {len(uncut) - 1} more)" if len(uncut) > 1 else ""
        warn(f"{uncut[0]}{others} is read by one task: run `tfrio index` on it to divide the work")


def _list_uncut_files(split: tfrio.Dataset) -> list[FileFacts]:
    """Return the files that one of the results of `Dataset.splits` holds whole."""
    plan = split._reader.plan
    if not isinstance(plan, Files):
        return []
    files = split._reader.list_files()
    return [files[part.number] for part in plan.pieces if part.size == part.data.file.info.size]


def _inferred_schema(dataset: tfrio.Dataset) -> Schema:
    """As `infer_schema`, but a lone value is a scalar even if optional, and a step is a list."""
    survey = survey_records(dataset._reader)
    columns = dataset._reader.decoding.columns
    fields = survey.schema(optional_scalars=True)
    for name in columns or ():
        if name not in fields:
            raise no_such_column(name, survey.keys)
    fields = {name: fields[name] for name in columns or fields}
    return {
        name: replace_leaf(field, shape=field.field.shape or (1,))
        if isinstance(field, Steps)
        else field
        for name, field in fields.items()
    }
