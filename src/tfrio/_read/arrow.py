"""Records as Arrow record batches, and as a DataFrame. Importing this module imports pyarrow."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from tfrio._arrow import arrow_schema, data_frame, make_stream, pa, to_arrow
from tfrio._arrow.strings import arrow_strings
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.feature_lists import Stored
from tfrio._example.parse import parse
from tfrio._read.auto import Surveyor, with_auto_schema, with_stored_parts
from tfrio._read.decoding import Decoding
from tfrio._read.files import Files
from tfrio._read.loop import Function
from tfrio._read.reader import Reader
from tfrio._wire.ranges import Spans
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema, stored_key, undecoded

# DuckDB asks for the stream several times in one query, and inference should run only once.
_typed: WeakKeyDictionary[Reader, Reader] = WeakKeyDictionary()


def to_pandas(reader: Reader) -> Any:
    """Return every record, as one DataFrame."""
    import_module("pandas")  # if it is absent, say so before reading anything
    if reader.decoding.schema is None and isinstance(reader.plan, Files):
        schema, batches = _infer_and_convert(reader)
    else:
        typed, schema = _with_schema(reader)
        batches = record_batches(typed, schema)
    return data_frame(pa.Table.from_batches(batches, arrow_schema(schema)), schema)


def arrow_stream(reader: Reader, requested_schema: object = None) -> object:
    """Return a capsule of Arrow's C stream interface. Batches are read as they are asked for."""
    typed, schema = _with_schema(reader)
    for name in schema:
        if "\0" in name:  # C would end the name there
            message = "Arrow's stream cannot carry a name with a NUL: use to_pandas(), or columns="
            raise SchemaError(message, feature=name)
    stream = make_stream(record_batches(typed, schema), arrow_schema(schema))
    return stream.__arrow_c_stream__(requested_schema)


def record_batches(reader: Reader, schema: Schema) -> Iterator[Any]:
    """Yield batches of `arrow_schema(schema)`, each of about a block."""
    target, decoding = arrow_schema(schema), reader.decoding
    plain = SchemaDecoder(undecoded(schema), decoding.fields, decoding.stored)
    load = _make_loader(schema, decoding)

    def decode(payloads: Spans) -> DecodedColumns:
        if decoding.expected:
            return decoding.expected.decode(plain.wanted, load, payloads)
        return load(parse(payloads, plain.wanted))

    work = Function(decode, row_bytes=plain.row_bytes, expands=plain.expands)
    for piece in reader.map(work):
        yield to_arrow(piece.columns, target)


def _infer_and_convert(reader: Reader) -> tuple[Schema, Iterator[Any]]:
    """Keep the parsed records while inferring, which saves a second pass over the files."""
    surveyor = Surveyor(reader, content=True)
    pieces = deque(surveyor.parse_all())
    decoding = surveyor.conclude(is_complete=True)
    schema = decoding.schema or {}
    target, load = arrow_schema(schema), _make_loader(schema, decoding)
    return schema, (to_arrow(load(pieces.popleft()), target) for _ in range(len(pieces)))


def _with_schema(reader: Reader) -> tuple[Reader, Schema]:
    typed = _typed.get(reader) or with_stored_parts(with_auto_schema(reader))
    if typed is not reader:
        _typed[reader] = typed
    return typed, typed.decoding.schema or {}


def _make_loader(schema: Schema, decoding: Decoding) -> Callable[[Stored], DecodedColumns]:
    fields = undecoded(schema)
    return partial(_load, fields, (decoding.fields or {}) | fields, decoding.stored)


def _load(schema: Schema, others: Schema, written: Schema | None, stored: Stored) -> DecodedColumns:
    """Return the columns of parsed records, with strings as Arrow arrays where they can be."""
    strings = {
        name: arrow_strings(stored.features.get(stored_key(name, field)), field)
        for name, field in schema.items()
    }
    rest = {name: field for name, field in schema.items() if strings[name] is None}
    return strings | SchemaDecoder(rest, others, written).load(stored)
