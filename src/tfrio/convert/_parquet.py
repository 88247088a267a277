"""Parquet files and Arrow record batches, through the one mapping in `tfrio._arrow`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from tfrio import Dataset, Error, FormatError, Ragged, Text, _arrow
from tfrio._columns import Batch
from tfrio._dataset.arrow import record_batches
from tfrio._records.schemas import common_schema
from tfrio._row_errors import import_extra
from tfrio.convert._files import Input
from tfrio.convert._table import CHUNK_BYTES, Options, Table, in_chunks
from tfrio.schema._fields import Schema

pa = import_extra("pyarrow", "arrow")
pq = import_extra("pyarrow.parquet", "arrow")

_ROW_GROUP_BYTES = 1 << 24
_PROBED_ROWS = 16
_MOST_ROWS = 1 << 16


def reader_of(dataset: Dataset) -> Any:
    """A `RecordBatchReader` of a dataset that has a schema."""
    fields = dataset.schema or {}
    return pa.RecordBatchReader.from_batches(
        _arrow.arrow_schema(fields), record_batches(dataset, fields)
    )


def write(dataset: Dataset, file: IO[bytes], options: Options) -> None:
    reader = reader_of(dataset)
    with pq.ParquetWriter(file, reader.schema) as writer:
        for group in in_chunks(((batch, batch.nbytes) for batch in reader), _ROW_GROUP_BYTES):
            writer.write_table(pa.Table.from_batches(group))


def read(inputs: list[Input], options: Options) -> Table:
    schemas, count = [], 0
    for source in inputs:
        with _opened(source) as file:
            schemas.append(_fields(file, _columns(file, options), options.schema))
            count += file.metadata.num_rows
    found = common_schema(schemas)
    schema = {name: found[name] for name in options.chosen(found, inputs[0].name)}

    def batches() -> Iterator[tuple[Batch, int]]:
        for source in inputs:
            with _opened(source) as file:
                for batch, rows in _batches(file, _columns(file, options), schema):
                    yield {name: batch[name] for name in schema if name in batch}, rows

    return Table(schema, count, batches())


@contextmanager
def _opened(source: Input) -> Iterator[Any]:
    try:
        # With a buffer, a row group is not read whole, however large it is.
        with pq.ParquetFile(source.path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except Error as error:
        error.path = source.name
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:200]
        raise FormatError(f"not a readable Parquet file ({cause})", path=source.name) from None


def _columns(file: Any, options: Options) -> list[str]:
    """The file's columns that hold the wanted features. A struct `a` holds `a/b`."""
    names: list[str] = file.schema_arrow.names
    wanted = [n for n in names if any(f"{c}/".startswith(f"{n}/") for c in options.columns or ())]
    return wanted or names


def _fields(file: Any, columns: list[str], declared: Schema) -> Schema:
    """A field is optional only if its column does hold a null."""
    arrow = pa.schema([field for field in file.schema_arrow if field.name in columns])
    implied = _arrow.implied_schema(arrow, declared)
    names = _arrow.from_arrow(arrow.empty_table(), declared)
    fields = {n: declared.get(n) or implied.get(n) or Text(optional=True) for n in names}
    paths = _paths_that_may_hold_nulls(file.metadata)
    unsure = [name for name in columns if any(f"{p}.".startswith(f"{name}.") for p in paths)]
    for batch, _ in _batches(file, unsure, fields) if unsure else ():
        for name, column in batch.items():
            if name not in declared and not fields[name].optional and _has_missing(column):
                fields[name] = fields[name]._replace(optional=True)
    return fields


def _paths_that_may_hold_nulls(metadata: Any) -> set[str]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    return {c.path_in_schema for c in chunks if not c.is_stats_set or c.statistics.null_count != 0}


def _has_missing(column: Any) -> bool:
    if isinstance(column, Ragged):
        return not column.valid.all()
    if column.dtype == object:
        return any(item is None for item in column.flat)
    return bool(np.ma.is_masked(column))


def _batches(file: Any, columns: list[str], fields: Schema) -> Iterator[tuple[Batch, int]]:
    first = 0
    for number in range(file.metadata.num_row_groups):
        for batch in file.iter_batches(_batch_rows(file, number, columns), [number], columns):
            yield _arrow.from_arrow(batch, fields, first), batch.num_rows
            first += batch.num_rows


def _batch_rows(file: Any, number: int, columns: list[str]) -> int:
    """A dictionary makes a row group's stated size too small, so its first rows have a say."""
    group = file.metadata.row_group(number)
    values = sum(group.column(n).num_values for n in range(group.num_columns))
    row_bytes = max(group.total_byte_size, 8 * values) / max(group.num_rows, 1)
    for probe in file.iter_batches(_PROBED_ROWS, [number], columns):
        row_bytes = max(row_bytes, probe.nbytes / max(probe.num_rows, 1))
        break
    return min(max(int(CHUNK_BYTES / max(row_bytes, 1)), 1), _MOST_ROWS)
