"""A dataset as Arrow record batches, and as a DataFrame. Importing this module imports pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from tfrio._arrow import arrow_schema, data_frame, pa, to_arrow
from tfrio._arrow.strings import arrow_strings
from tfrio._dataset.auto import parsed_whole, selection_of, with_auto_schema
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.files import Files
from tfrio._dataset.open import with_stored_parts
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.feature_lists import Stored
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema, stored_key, undecoded

# DuckDB asks for the stream several times in one query, and inference should run only once.
_typed: WeakKeyDictionary[Dataset, Dataset] = WeakKeyDictionary()


def to_pandas(dataset: Dataset) -> Any:
    """Every record, as one DataFrame."""
    import_module("pandas")  # if it is absent, say so before reading anything
    dataset._check_ends("to_pandas()")
    if dataset.schema is None and isinstance(dataset._plan, Files):  # one pass is enough
        pieces, schema, make = parsed_whole(dataset)
        target = arrow_schema(schema)
        decoder = _ArrowDecoder(undecoded(schema), make.fields)
        batches = (to_arrow(decoder.load(pieces.popleft()), target) for _ in range(len(pieces)))
        return data_frame(pa.Table.from_batches(batches, target), schema)
    typed, schema = _with_schema(dataset)
    table = pa.Table.from_batches(record_batches(typed, schema), arrow_schema(schema))
    return data_frame(table, schema)


def arrow_stream(dataset: Dataset, requested_schema: object = None) -> object:
    """A capsule of Arrow's C stream interface. Batches are read as the consumer asks for them."""
    typed, schema = _with_schema(dataset)
    for name in schema:
        if "\0" in name:  # C would end the name there
            message = "Arrow's stream cannot carry a name with a NUL: use to_pandas(), or columns="
            raise SchemaError(message, feature=name)
    reader = pa.RecordBatchReader.from_batches(arrow_schema(schema), record_batches(typed, schema))
    return reader.__arrow_c_stream__(requested_schema)


def record_batches(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    """Batches of `arrow_schema(schema)`, each of about a block, however large the records are."""
    target = arrow_schema(schema)
    decoder = selection_of(dataset)(undecoded(schema), _ArrowDecoder)
    for piece in dataset._pieces(decoder, dataset._run()):
        yield to_arrow(piece.columns, target)


def _with_schema(dataset: Dataset) -> tuple[Dataset, Schema]:
    typed = _typed.get(dataset) or with_stored_parts(with_auto_schema(dataset))
    if typed is not dataset:
        _typed[dataset] = typed
    return typed, typed.schema or {}


class _ArrowDecoder(SchemaDecoder):
    """Gives strings as Arrow arrays where it can."""

    def __init__(self, schema: Schema, others: Schema | None = None) -> None:
        super().__init__(schema, others)
        self._all_fields = (others or {}) | schema

    def load(self, stored: Stored) -> DecodedColumns:
        strings = {
            name: arrow_strings(stored.features.get(stored_key(name, field)), field)
            for name, field in self._schema.items()
        }
        rest = {name: field for name, field in self._schema.items() if strings[name] is None}
        return strings | SchemaDecoder(rest, self._all_fields).load(stored)
