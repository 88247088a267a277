"""TFRecord's side of a conversion: writing a `Table`, and describing or trimming a `Dataset`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import tfrio
from tfrio import Array, Dataset, Error, SchemaError, Steps
from tfrio._dataset.open import with_stored_parts
from tfrio._dataset.progress import progress_bar
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._example.encode.serialise import serialise
from tfrio._example.feature_lists import MIXED, TooSparse, Wanted
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._warnings import warn
from tfrio._wire.ranges import Spans, object_array
from tfrio._writer.job import WriteOptions, even_sizes
from tfrio._writer.write import writing
from tfrio.convert._table import Options, Table, with_leaf, with_schema
from tfrio.schema._fields import Schema, leaf_of, stored_key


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


@dataclass
class Scratch:
    """A folder for one conversion of the source named `origin`."""

    folder: str
    origin: str
    progress: bool

    def holding(self, table: Table) -> Dataset:
        write_table(table, path := self._new_path(), self.origin, self.progress)
        return tfrio.open(path)

    def rereadable(self, dataset: Dataset, must_seek: bool) -> Dataset:
        """The dataset, or a copy of its payloads. Damage that is skipped is reported only once."""
        files = [data.file for data in dataset._plan.data_files().values()]
        settings = dataset._settings
        is_fit = settings.on_error == "raise" and all(file.info.kind == "file" for file in files)
        can_seek = all(f.source.is_local for f in files) and not dataset._plan.why_not_indexable()
        if is_fit and (can_seek or not must_seek):
            return dataset
        tfrio.write(path := self._new_path(), with_schema(dataset, None), progress=self.progress)
        return with_schema(tfrio.open(path), dataset.schema, settings.columns)

    def _new_path(self) -> str:
        return os.path.join(tempfile.mkdtemp(dir=self.folder), "copy.tfrecord")


@contextmanager
def scratch_for(origin: str, progress: bool) -> Iterator[Scratch]:
    """An error in a temporary copy is blamed on the source."""
    with tempfile.TemporaryDirectory(prefix="tfrio-") as folder:
        try:
            yield Scratch(folder, origin, progress)
        except Error as error:
            if error.path is None or error.path.startswith(folder):
                error.path, error.offset = origin, None
            raise


class _Trimmer(SchemaDecoder):
    """Decodes each record to one value: its new payload."""

    def __init__(self, wanted: Wanted) -> None:
        super().__init__({})
        self._kept = wanted
        self.seen: set[str] = set()

    def decode(self, payloads: Spans) -> DecodedColumns:
        stored = parse(payloads, self._kept)
        steps = [lists.steps for lists in stored.feature_lists.values()]
        if any(lists.kind == MIXED for lists in (*stored.features.values(), *steps)):
            if len(payloads) > 1:
                raise TooSparse  # fewer records at once will agree on their kinds
            raise BadRows.each({0: SchemaError("the steps of a feature list differ in kind")})
        self.seen.update(key for key, lists in stored.features.items() if lists.kind)
        for key in (
            key for key, s in stored.feature_lists.items() if s.valid is None or s.valid.any()
        ):
            self.seen.update((key, key + STEPS_SUFFIX))
        found: Any = serialise(stored).payloads.tolist() if len(payloads) else []
        return {"payload": object_array(found)}


def trimmed(dataset: Dataset, columns: list[str]) -> Table:
    """The dataset's payloads without the features that it does not decode."""
    schema = dataset.schema
    keys = {*columns, *(name.removesuffix(STEPS_SUFFIX) for name in columns)}
    trimmer = _Trimmer(Wanted(set(columns), keys) if schema is None else _wanted(schema))

    def payloads() -> Iterator[bytes]:
        for piece in dataset._pieces(trimmer, dataset._run()):
            yield from piece.columns["payload"]
        for name in columns if schema is None else ():
            if name not in trimmer.seen:
                raise SchemaError("columns= names it, but no record has it", feature=name)

    return Table({}, dataset.count(), (), payloads=payloads())


def _wanted(schema: Schema) -> Wanted:
    features: set[str] = set()
    lists: set[str] = set()
    for name, field in schema.items():
        if sizes := [s for s in leaf_of(field).shape if isinstance(s, str) and s not in schema]:
            raise SchemaError(f"its shape needs {sizes[0]!r}: add that to columns=", feature=name)
        (lists if isinstance(field, Steps) else features).add(stored_key(name, field))
    return Wanted(features, lists)


def arrow_batches(dataset: Dataset) -> Any:
    """A dataset or a view as a `pyarrow.RecordBatchReader`, which reads a few megabytes at a time.

    `read_all()` gives a table, and `tfrio.write` takes a reader, a table or batches. Images stay
    encoded. A dataset with no schema is read once more, to infer one. It needs the `arrow` extra.
    """
    from tfrio.convert._parquet import reader_of

    return reader_of(described(with_stored_parts(dataset)))
