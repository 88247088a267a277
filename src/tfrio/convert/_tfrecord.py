"""TFRecord's side of a conversion: writing a `Table` or a `Dataset`, and finding their fields."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tfrio
from tfrio import Dataset, Error, FormatError, SchemaError, Text
from tfrio._example.decode.schemaless import no_such_column
from tfrio._example.encode.infer import with_float32
from tfrio._hints import hinted
from tfrio._read.progress import progress_bar
from tfrio._warnings import warn
from tfrio._writer.job import even_sizes
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.write import write_data, writing
from tfrio.convert._files import Dest
from tfrio.convert._formats import Format
from tfrio.convert._splits import Splits
from tfrio.convert._table import ConvertOptions, Table, decoded_text, is_under
from tfrio.convert._views import has_records, with_schema, with_stored_parts
from tfrio.schema._description import Description, common_schema
from tfrio.schema._fields import leaf_of

TIPS = logging.getLogger("tfrio.convert")
_SAMPLE_RECORDS = 100


def write(dataset: Dataset, dest: Dest, options: ConvertOptions) -> int:
    """Save the view as `tfrio.write` does."""
    return write_data(dest, dataset, None, _write_options(options), shards=options.shards)


def write_table(table: Table, dest: Dest, origin: str, options: ConvertOptions) -> int:
    """Encode a table's rows. An error in one of them names `origin`, where the row came from."""
    sizes = even_sizes(table.count, options.shards) if options.shards else []

    def describe() -> Description:
        return Description(class_names=table.class_names)

    with (
        writing(dest, table.schema, _write_options(options), sizes, describe=describe) as job,
        progress_bar(options.progress, table.count) as advance,
    ):
        for columns, count in table.batches:
            others = columns.keys() - job.encoder.takes_spans
            texts = {n: decoded_text(columns[n], table.schema[n]) for n in others}
            try:
                job.add_columns({**columns, **texts}, count)
            except Error as error:
                error.path = error.path or origin
                raise
            advance(count)
        for payload in table.payloads:
            job.add_payload(payload)
            advance(1)
        if job.encoder.count != table.count:
            raise FormatError("it changed while it was being read", path=origin)
    return table.count


def _write_options(options: ConvertOptions) -> WriteOptions:
    return WriteOptions(
        compression=options.compression,
        max_records=options.max_records,
        max_bytes=options.max_bytes,
        storage_options=options.storage_options,
    )


def with_fields(table: Table, options: ConvertOptions, warns: bool) -> Table:
    """The table with the user's fields in place of its own, and float64 narrowed if they asked."""
    declared = options.schema
    for name, field in declared.items():
        if not options.columns and name not in table.schema and not field.optional:
            raise SchemaError(
                "the schema names it, but the source has no such column", feature=name
            )
    schema = {name: declared.get(name, field) for name, field in table.schema.items()}
    wide = [n for n, field in schema.items() if n not in declared and with_float32(field) != field]
    if options.float32:
        schema |= {name: with_float32(schema[name]) for name in wide}
    unexpected = [name for name in wide if table.is_inferred or not leaf_of(schema[name]).shape]
    if unexpected and warns and not options.float32:
        names = ", ".join(map(repr, unexpected[:10]))
        cause = f"stored as raw bytes, so that no digit is lost: float64 {names}"
        warn(hinted(cause, "{} gives the floats that TensorFlow code expects", "float32=True"))
    class_names = {name: names for name, names in table.class_names.items() if name in schema}
    return replace(table, schema=schema, class_names=class_names)


def describe_alike(splits: Splits, format: Format) -> Splits:
    """Return the splits with one schema that fits them all, as the format's writer needs."""
    found = {
        name: described(dataset, format.needs_schema, format.uses_auto_types)
        for name, dataset in splits.items()
    }
    if len(found) == 1:
        return found
    schemas = [dataset.schema for dataset in found.values() if has_records(dataset)]
    if not schemas or None in schemas:
        return found
    schema = common_schema([schema for schema in schemas if schema is not None])
    return {name: with_schema(dataset, schema) for name, dataset in found.items()}


def described(dataset: Dataset, is_required: bool = True, content: bool = False) -> Dataset:
    """The dataset with its own schema, or else with the one that `infer_schema` finds.

    Args:
        is_required: If False, records that no schema fits are returned without one.
        content: Use the types of "auto", from all records.
    """
    columns = dataset._reader.decoding.columns
    try:
        if dataset.schema is not None:
            return dataset
        found = tfrio.infer_schema(dataset, content=content)
    except (FormatError, SchemaError):
        if is_required or columns is not None:
            raise
        return dataset
    for name in columns or ():
        if not any(is_under(feature, name) for feature in found):
            raise no_such_column(name, next(iter(with_schema(dataset, None).take(1)), {}))
    chosen = ConvertOptions(columns=columns).chosen(found, dataset.files[0])
    return with_schema(dataset, {name: found[name] for name in chosen})


def mention_auto_schema(dataset: Dataset) -> None:
    """Log a tip if a dataset with no schema has bytes that are all text. The command shows it."""
    if not TIPS.isEnabledFor(logging.INFO) or dataset.schema is not None:
        return
    names: Sequence[str] | None = dataset._reader.decoding.columns
    for limit in (_SAMPLE_RECORDS, None):  # most datasets are ruled out by the sample alone
        try:
            found = tfrio.infer_schema(with_schema(dataset, None, names), limit=limit, content=True)
        except (FormatError, SchemaError):
            return
        names = [name for name, field in found.items() if isinstance(leaf_of(field), Text)]
        if not names:
            return
    cause = f"the bytes of {', '.join(map(repr, (names or [])[:10]))} are all text"
    advice = "{} gives them the type of text, and infers other natural types"
    TIPS.info(hinted(cause, advice, 'schema="auto"', command=advice.format("--schema auto")))


def arrow_batches(dataset: Dataset) -> Any:
    """A dataset or a view as a `pyarrow.RecordBatchReader`, which reads a few megabytes at a time.

    `read_all()` gives a table, and `tfrio.write` takes a reader, a table or batches. Images stay
    encoded. A dataset with no schema is first read whole, to infer the types of "auto". It needs
    the `arrow` extra.
    """
    from tfrio.convert._parquet import reader_of

    return reader_of(described(with_stored_parts(dataset), content=True))
