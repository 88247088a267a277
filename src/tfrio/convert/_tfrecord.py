"""TFRecord's side of a conversion: writing a `Table` or a `Dataset`, and temporary copies."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import tfrio
from tfrio import Dataset, Error, FormatError, SchemaError, Steps, Text, _reading
from tfrio._columns import Spans, object_array
from tfrio._dataset.progress import Progress
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX, no_such_column
from tfrio._example.encode.infer import with_float32
from tfrio._example.encode.serialise import serialise
from tfrio._example.feature_lists import MIXED, TooSparse, Wanted
from tfrio._hints import hinted
from tfrio._reading import with_schema
from tfrio._records.outputs import WriteOptions
from tfrio._records.schemas import common_schema
from tfrio._row_errors import BadRows
from tfrio._storage.local import LocalStore
from tfrio._warnings import warn
from tfrio._writer.job import even_sizes
from tfrio._writer.write import write_data, writing
from tfrio.convert._formats import Format
from tfrio.convert._publishing import hidden_folder
from tfrio.convert._splits import Splits
from tfrio.convert._table import Options, Table, decoded_text, is_under
from tfrio.schema._fields import Schema, leaf_of, stored_key

TIPS = logging.getLogger("tfrio.convert")
_SAMPLE_RECORDS = 100


def write(dataset: Dataset, dest: Any, options: Options) -> int:
    """Copy the payloads untouched."""
    progress = Progress(options.progress)
    watched = _reading.watched(dataset, progress)
    write_data(dest, watched, None, _write_options(options), shards=options.shards)
    return progress.records


def write_table(table: Table, dest: Any, origin: str, options: Options) -> int:
    """Encode a table's rows. An error in one of them names `origin`, where the row came from."""
    sizes = even_sizes(table.count, options.shards) if options.shards else []
    with (
        writing(dest, table.schema, _write_options(options, table.class_names), sizes) as job,
        _reading.progress_bar(options.progress, table.count) as advance,
    ):
        for columns, count in table.batches:
            others = columns.keys() - job.encoder.takes_spans
            columns = columns | {n: decoded_text(columns[n], table.schema[n]) for n in others}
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
            raise FormatError("it changed while it was being read", path=origin)
    return table.count


def _write_options(options: Options, class_names: Any = None) -> WriteOptions:
    return WriteOptions(
        compression=options.compression,
        max_bytes=options.max_bytes,
        storage_options=options.storage_options,
        class_names=class_names,
    )


def with_fields(table: Table, options: Options, warns: bool) -> Table:
    """The table with the user's fields in place of its own, and float64 narrowed if they asked."""
    declared = options.schema
    for name in () if options.columns else declared:
        if name not in table.schema and not declared[name].optional:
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
    schemas = [dataset.schema for dataset in found.values() if dataset.take(1).count()]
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
    columns = _reading.columns_of(dataset)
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
    chosen = Options(columns=columns).chosen(found, dataset.files[0])
    return with_schema(dataset, {name: found[name] for name in chosen})


def mention_auto_schema(dataset: Dataset) -> None:
    """Log a tip if a dataset with no schema has bytes that are all text. The command shows it."""
    if not TIPS.isEnabledFor(logging.INFO) or dataset.schema is not None:
        return
    names = _reading.columns_of(dataset)
    for limit in (_SAMPLE_RECORDS, None):  # most datasets are ruled out by the sample alone
        try:
            found = tfrio.infer_schema(with_schema(dataset, None, names), limit=limit, content=True)
        except (FormatError, SchemaError):
            return
        if not (names := [n for n, field in found.items() if isinstance(leaf_of(field), Text)]):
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

    return reader_of(described(_reading.with_stored_parts(dataset), content=True))


@dataclass
class Scratch:
    """A temporary folder, for data that has to be read twice or out of order.

    Attributes:
        origin: The name of the source that is being converted.
    """

    folder: str
    origin: str
    progress: bool

    def holding(self, table: Table) -> Dataset:
        path = self._new_path()
        write_table(table, path, self.origin, Options(progress=self.progress))
        return tfrio.open(path)

    def rereadable(self, dataset: Dataset, must_seek: bool) -> Dataset:
        """The dataset, or a copy of its payloads. With a copy, skipped damage is reported once."""
        files = _reading.files_of(dataset).values()
        is_fit = not _reading.skips_damage(dataset) and all(file.can_reread for file in files)
        can_seek = all(file.is_local for file in files) and _reading.has_random_access(dataset)
        if is_fit and (can_seek or not must_seek):
            return dataset
        tfrio.write(path := self._new_path(), with_schema(dataset, None), progress=self.progress)
        return with_schema(tfrio.open(path), dataset.schema, _reading.columns_of(dataset))

    def trimmed(self, dataset: Dataset, columns: Sequence[str]) -> Dataset:
        """A copy with only the features that the dataset decodes, exactly as they are stored."""
        schema = dataset.schema
        keys = {*columns, *(name.removesuffix(STEPS_SUFFIX) for name in columns)}
        trimmer = _Trimmer(Wanted(set(columns), keys) if schema is None else _wanted(schema))

        def payloads() -> Iterator[bytes]:
            for block in _reading.decoded_blocks(dataset, trimmer):
                yield from block.columns["payload"]
            for name in columns if schema is None else ():
                if name not in trimmer.seen:
                    raise no_such_column(name, trimmer.all_keys)

        names = {n: found for n, found in dataset.class_names.items() if n in (schema or columns)}
        table = Table({}, dataset.count(), (), payloads=payloads(), class_names=names)
        return with_schema(self.holding(table), schema)

    def _new_path(self) -> str:
        return os.path.join(tempfile.mkdtemp(dir=self.folder), "copy.tfrecord")


@contextmanager
def scratch_for(origin: str, progress: bool) -> Iterator[Scratch]:
    """A `Scratch` that is removed at the end. An error in a copy names the source instead."""
    with hidden_folder(LocalStore(), tempfile.gettempdir(), "convert") as folder:
        try:
            yield Scratch(folder, origin, progress)
        except Error as error:
            if error.path is None or error.path.startswith(folder):
                error.path, error.offset = origin, None
            raise


class _Trimmer(SchemaDecoder):
    """Decodes each record to one value: its payload without the features that are not wanted."""

    def __init__(self, wanted: Wanted) -> None:
        super().__init__({})
        self._kept = wanted
        self.seen: set[str] = set()
        self.all_keys: set[str] = set()

    def decode(self, payloads: Spans) -> DecodedColumns:
        stored = _reading.parse(payloads, self._kept)
        steps = [lists.steps for lists in stored.feature_lists.values()]
        if any(lists.kind == MIXED for lists in (*stored.features.values(), *steps)):
            if len(payloads) > 1:
                raise TooSparse  # the caller then retries with fewer records, until types agree
            raise BadRows.each({0: SchemaError("the steps of a feature list differ in type")})
        self.all_keys.update(stored.all_keys())
        self.seen.update(key for key, lists in stored.features.items() if lists.kind)
        for key, feature_list in stored.feature_lists.items():
            if feature_list.valid is None or feature_list.valid.any():
                self.seen.update((key, key + STEPS_SUFFIX))
        found: Any = serialise(stored).payloads.tolist() if len(payloads) else []
        return {"payload": object_array(found)}


def _wanted(schema: Schema) -> Wanted:
    features: set[str] = set()
    lists: set[str] = set()
    for name, field in schema.items():
        if sizes := [s for s in leaf_of(field).shape if isinstance(s, str) and s not in schema]:
            message = hinted(f"its shape needs {sizes[0]!r}", "add that to {}", "columns=")
            raise SchemaError(message, feature=name)
        (lists if isinstance(field, Steps) else features).add(stored_key(name, field))
    return Wanted(features, lists)
