"""Records with only some of their features, which stay exactly as they are stored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfrio import Dataset, SchemaError, Steps
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._example.encode.serialise import serialise
from tfrio._example.feature_lists import MIXED, TooSparse, Wanted
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Spans, object_array
from tfrio.convert._table import Table
from tfrio.schema._fields import Schema, leaf_of, stored_key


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
