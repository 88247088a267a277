"""TFRecord's side of a conversion: writing a `Table`, and describing or trimming a `Dataset`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

import tfrio
from tfrio import Array, Dataset, Error, SchemaError
from tfrio._dataset.progress import progress_bar
from tfrio._warnings import warn
from tfrio._writer.job import WriteOptions, even_sizes
from tfrio._writer.write import writing
from tfrio.convert._table import Options, Table, with_leaf, with_schema
from tfrio.schema._fields import leaf_of


def write_table(
    table: Table, dest: Any, origin: str, progress: bool, shards: int | None = None, **options: Any
) -> None:
    """A row that does not fit is blamed on `origin`."""
    sizes = even_sizes(table.count, shards) if shards else []
    with (
        writing(dest, table.schema, WriteOptions(**options), sizes) as job,
        progress_bar(progress, table.count) as advance,
    ):
        for columns, count in table.batches:
            try:
                job.add_columns(columns, count)
            except Error as error:
                error.path = error.path or origin
                raise
            advance(count)
        for payload in table.payloads:
            job.add_payload(payload)
            advance(1)
        if job.encoder.count != table.count:
            raise tfrio.FormatError("it changed while it was being read", path=origin)


def with_fields(table: Table, options: Options, float32: bool, warns: bool) -> Table:
    """The table with the user's fields in place of its own, and float64 narrowed if they asked."""
    declared = options.schema
    for name in options.columns or declared:
        if name not in table.schema and not declared[name].optional:
            raise SchemaError(
                "the schema names it, but the source has no such column", feature=name
            )
    schema = {name: declared.get(name, field) for name, field in table.schema.items()}
    wide = [name for name in schema if name not in declared and _is_float64(leaf_of(schema[name]))]
    for name in wide if float32 else ():
        schema[name] = with_leaf(
            schema[name], lambda leaf: leaf._replace(dtype="f4", encoding=None)
        )
    unexpected = [name for name in wide if table.is_inferred or not leaf_of(schema[name]).shape]
    if unexpected and warns and not float32:
        warn(
            f"stored as raw bytes, so that no digit is lost: float64 "
            f"{', '.join(map(repr, unexpected[:10]))}; --float32, or float32=True, gives the "
            "floats that TensorFlow code expects"
        )
    return replace(table, schema=schema)


def _is_float64(leaf: Any) -> bool:
    return isinstance(leaf, Array) and leaf.dtype == np.float64


def described(dataset: Dataset) -> Dataset:
    """The dataset under its own schema, or else under the one that its records show."""
    if dataset.schema is not None:
        return dataset
    found = tfrio.infer_schema(dataset)
    for name in (columns := dataset._settings.columns) or ():
        if name not in found:
            raise SchemaError("columns= names it, but no record has it", feature=name)
    return with_schema(dataset, found if columns is None else {n: found[n] for n in columns})
