"""A dataset as Arrow record batches. Importing it imports pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfrio._arrow import arrow_schema, to_arrow
from tfrio._arrow.strings import arrow_strings
from tfrio._dataset.dataset import Dataset
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder
from tfrio._example.feature_lists import Stored
from tfrio.schema._fields import Schema, stored_key
from tfrio.schema._undecoded import undecoded


def record_batches(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    """Batches of `arrow_schema(schema)`, each of about a block, however large the records are."""
    target = arrow_schema(schema)
    for piece in dataset._pieces(_ArrowDecoder(undecoded(schema)), dataset._run()):
        yield to_arrow(piece.columns, target)


class _ArrowDecoder(SchemaDecoder):
    """Gives strings as Arrow arrays where it can."""

    def load(self, stored: Stored) -> DecodedColumns:
        strings = {
            name: arrow_strings(stored.features.get(stored_key(name, field)), field)
            for name, field in self._schema.items()
        }
        rest = {name: field for name, field in self._schema.items() if strings[name] is None}
        return strings | SchemaDecoder(rest).load(stored)
