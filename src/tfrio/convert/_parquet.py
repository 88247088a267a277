"""Parquet files and Arrow record batches, through the one mapping in `tfrio._arrow`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from tfrio import Dataset, Error, FormatError, Text, _arrow
from tfrio._columns import Batch, missing_rows
from tfrio._limits import parse_json
from tfrio._read.arrow import record_batches
from tfrio._row_errors import import_extra
from tfrio._warnings import warn
from tfrio.convert._files import Input
from tfrio.convert._table import (
    CHUNK_BYTES,
    ConvertOptions,
    Table,
    agreed_class_names,
    in_chunks,
    is_under,
)
from tfrio.schema._description import common_schema
from tfrio.schema._fields import Schema

pa = import_extra("pyarrow", "arrow")
pq = import_extra("pyarrow.parquet", "arrow")

_CLASS_NAMES = b"tfrio.class_names"  # in the file's metadata: JSON, as in a manifest
_ROW_GROUP_BYTES = 1 << 24
_PROBED_ROWS = 16
_MOST_ROWS = 1 << 16


def reader_of(dataset: Dataset) -> Any:
    """Return a `RecordBatchReader` of a dataset that has a schema."""
    fields = dataset.schema or {}
    return _arrow.make_stream(record_batches(dataset._reader, fields), _arrow.arrow_schema(fields))


def write(dataset: Dataset, file: IO[bytes], options: ConvertOptions) -> None:
    fields = dataset.schema or {}
    schema = _arrow.arrow_schema(fields)
    names = {name: found for name, found in dataset.class_names.items() if name in fields}
    if names:
        schema = schema.with_metadata((schema.metadata or {}) | {_CLASS_NAMES: json.dumps(names)})
    sized = ((batch, batch.nbytes) for batch in record_batches(dataset._reader, fields))
    with pq.ParquetWriter(file, schema) as writer:
        for group in in_chunks(sized, _ROW_GROUP_BYTES):
            writer.write_table(pa.Table.from_batches(group))


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    schemas, counts, class_names = [], [], []
    losses: dict[str, str] = {}
    for source in inputs:
        with _opened(source) as file:
            schemas.append(_fields(file, _columns(file, options), options.schema))
            counts.append(file.metadata.num_rows)
            class_names.append(_class_names(file))
            losses |= dict.fromkeys(_losses(file, options), source.name)
    for loss, path in losses.items():
        warn(f"{path}: {loss}")
    found = common_schema(schemas)
    schema = {name: found[name] for name in options.chosen(found, inputs[0].name)}

    def batches() -> Iterator[tuple[Batch, int]]:
        for source in inputs:
            with _opened(source) as file:
                for batch, rows in _batches(file, _columns(file, options), schema):
                    yield {name: batch[name] for name in schema if name in batch}, rows

    names = agreed_class_names(class_names)
    return Table(schema, sum(counts), batches(), class_names=names, counts=counts)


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


def _columns(file: Any, options: ConvertOptions) -> list[str]:
    """The file's columns that hold the wanted features. A struct `a` holds `a/b`."""
    names: list[str] = file.schema_arrow.names
    asked = [*options.columns, *options.spare_columns] if options.columns else []
    wanted = [name for name in names if any(is_under(c, name) or is_under(name, c) for c in asked)]
    return wanted or names


def _fields(file: Any, columns: list[str], declared: Schema) -> Schema:
    """A field is optional only if its column does hold a null."""
    wanted = set(columns)
    arrow = pa.schema([field for field in file.schema_arrow if field.name in wanted])
    implied = _arrow.implied_schema(arrow, declared)
    names = _arrow.from_arrow(arrow.empty_table(), declared)
    fields = {n: declared.get(n) or implied.get(n) or Text(optional=True) for n in names}
    paths = _paths_that_may_hold_nulls(file.metadata)
    parents = {path[:at] for path in paths for at, mark in enumerate(f"{path}.") if mark == "."}
    unsure = [name for name in columns if name in parents]
    if not unsure:
        return fields
    for batch, _ in _batches(file, unsure, fields):
        for name, column in batch.items():
            if (
                name not in declared
                and not fields[name].optional
                and missing_rows(column) is not None
            ):
                fields[name] = fields[name]._replace(optional=True)
    return fields


def _paths_that_may_hold_nulls(metadata: Any) -> set[str]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    return {c.path_in_schema for c in chunks if not c.is_stats_set or c.statistics.null_count != 0}


def _metadata(file: Any, key: bytes) -> Any:
    return parse_json((file.schema_arrow.metadata or {}).get(key, b"{}"))


def _class_names(file: Any) -> dict[str, list[str]]:
    """Ours, or those of the `ClassLabel` features of a file from Hugging Face."""
    found: dict[str, list[str]] = {}
    with suppress(Error, LookupError, TypeError, AttributeError):
        for name, feature in _metadata(file, b"huggingface")["info"]["features"].items():
            found |= _class_labels(name, feature)
    with suppress(Error, ValueError, TypeError):
        found |= _metadata(file, _CLASS_NAMES)
    return {name: list(map(str, names)) for name, names in found.items() if isinstance(names, list)}


def _class_labels(name: str, feature: Any) -> dict[str, Any]:
    """A list of labels is `[feature]` or `{"feature": feature}`, and a struct has no "_type"."""
    if isinstance(feature, list):
        return _class_labels(name, feature[0])
    if "_type" not in feature:
        parts = (_class_labels(f"{name}/{key}", part) for key, part in feature.items())
        return {key: names for part in parts for key, names in part.items()}
    if "feature" in feature:
        return _class_labels(name, feature["feature"])
    return {name: feature["names"]} if feature["_type"] == "ClassLabel" else {}


def _losses(file: Any, options: ConvertOptions) -> Iterator[str]:
    """Warnings about metadata that records cannot hold: time zones, and a named range index."""
    schema = file.schema_arrow  # which is built anew each time
    for name in _columns(file, options):
        zone = getattr(schema.field(name).type, "tz", None)
        if zone not in (None, "UTC", "+00:00", "Etc/UTC"):
            yield f"the times of {name!r} are stored in UTC, without their zone {zone}"
    if options.columns:
        return
    with suppress(Error, LookupError, TypeError):
        for index in _metadata(file, b"pandas")["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None:
                yield (
                    f"pandas wrote the index {index['name']!r} as a range and not as a column, so "
                    "it is left out; to_parquet(index=True) writes it as a column"
                )


def _batches(file: Any, columns: list[str], fields: Schema) -> Iterator[tuple[Batch, int]]:
    first = 0
    for number in range(file.metadata.num_row_groups):
        for batch in file.iter_batches(_batch_rows(file, number, columns), [number], columns):
            yield _arrow.from_arrow(batch, fields, first), batch.num_rows
            first += batch.num_rows


def _batch_rows(file: Any, number: int, columns: list[str]) -> int:
    """How many rows to read at once.

    The stored size understates dictionary-encoded rows, so a few rows are decoded and measured.
    """
    group = file.metadata.row_group(number)
    values = sum(group.column(n).num_values for n in range(group.num_columns))
    row_bytes = max(group.total_byte_size, 8 * values) / max(group.num_rows, 1)
    for probe in file.iter_batches(_PROBED_ROWS, [number], columns):
        row_bytes = max(row_bytes, probe.nbytes / max(probe.num_rows, 1))
        break
    return min(max(int(CHUNK_BYTES / max(row_bytes, 1)), 1), _MOST_ROWS)
