"""A dataset as Arrow record batches. Importing it imports pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfrio._arrow import arrow_schema, to_arrow
from tfrio._dataset.dataset import Dataset
from tfrio._example.decoder import SchemaDecoder
from tfrio.schema._fields import Schema
from tfrio.schema._undecoded import undecoded


def record_batches(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    """Batches of `arrow_schema(schema)`, each of about a block, however large the records are."""
    target = arrow_schema(schema)
    for piece in dataset._pieces(SchemaDecoder(undecoded(schema)), dataset._run()):
        yield to_arrow(piece.columns, target)
