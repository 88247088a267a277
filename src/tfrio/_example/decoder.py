"""Payloads to columns by a schema, and what every decoder offers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np

from tfrio._example.columns import Batch, Column, examples_of
from tfrio._example.load import load, load_steps
from tfrio._example.load.shapes import Sizes, size_field
from tfrio._example.parse import parse
from tfrio._example.stored import Lists, StepLists, Stored, Wanted
from tfrio._faults import BadRows
from tfrio._wire.ranges import Spans
from tfrio.errors import Error
from tfrio.schema._fields import Array, Image, Leaf, Schema, Steps, leaf_of, stored_key

# Decoded columns under a decoder's own labels, which `batch` and `examples` turn into names.
DecodedColumns: TypeAlias = dict[Any, Column]


class Decoder(Protocol):
    """`decode` may run on any thread; the other methods see the pieces in order."""

    row_bytes: int  # what one row takes at least, once decoded
    expands: bool  # whether a row can take far more than its record, as an image does

    def decode(self, payloads: Spans) -> DecodedColumns:
        """Rejects the records that do not parse or do not fit."""

    def accept(self, decoded: DecodedColumns) -> None:
        """Rejects the records that disagree with earlier pieces."""

    def batch(self, decoded: DecodedColumns, count: int) -> Batch: ...

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]: ...

    def whole(self, decoded: DecodedColumns) -> Batch:
        """The batch that holds every record."""

    def finish(self) -> None:
        """The last record has been seen."""


class SchemaDecoder:
    """Decodes the features that a schema names.

    Args:
        others: Fields that are not wanted, but that a shape may name.
    """

    def __init__(self, schema: Schema, others: Schema | None = None) -> None:
        self._schema = schema
        leaves = [leaf_of(field) for field in schema.values()]
        named = {size for leaf in leaves for size in leaf.shape if isinstance(size, str)}
        known = (others or {}) | schema
        self._size_fields = {name: size_field(known.get(name)) for name in sorted(named)}
        fields = [*schema.items(), *self._size_fields.items()]
        keys = [(stored_key(name, field), isinstance(field, Steps)) for name, field in fields]
        self._wanted = Wanted(
            {key for key, is_steps in keys if not is_steps},
            {key for key, is_steps in keys if is_steps},
        )
        self.row_bytes = sum(map(_least_bytes, leaves))
        self.expands = any(isinstance(f, Image) or f.encoding == "tensor" for f in leaves)

    def decode(self, payloads: Spans) -> DecodedColumns:
        return self.load(parse(payloads, self._wanted))

    def load(self, stored: Stored) -> DecodedColumns:
        """The columns of records that are already parsed."""
        sizes: Sizes = {}
        columns = {}
        name = ""
        try:
            for name, size in self._size_fields.items():
                column = load(size, _feature(stored, stored_key(name, size)), {})
                sizes[name] = np.ma.filled(column.astype(np.int64), -1).ravel()
            for name, field in self._schema.items():
                key = stored_key(name, field)
                if isinstance(field, Steps):
                    steps = stored.feature_lists.get(key) or StepLists.missing(stored.count)
                    columns[name] = load_steps(field, steps, sizes)
                else:
                    columns[name] = load(leaf_of(field), _feature(stored, key), sizes)
        except BadRows as bad:
            raise naming(bad, name) from None
        return columns

    def accept(self, decoded: DecodedColumns) -> None:
        pass

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        return decoded

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        return examples_of(decoded, count)

    def whole(self, decoded: DecodedColumns) -> Batch:
        return decoded

    def finish(self) -> None:
        pass


def naming(bad: BadRows, feature: str) -> BadRows:
    """The same rows, with errors that name the feature."""

    def explain(i: int) -> Error:
        error = bad.explain(i)
        error.feature = feature
        return error

    return BadRows(bad.rows, explain)


def _feature(stored: Stored, key: str) -> Lists:
    return stored.features.get(key) or Lists.missing(stored.count)


def _least_bytes(field: Leaf) -> int:
    itemsize = field.dtype.itemsize if isinstance(field, Array | Image) else 8
    fixed = math.prod(size for size in field.shape if isinstance(size, int))
    return max(fixed, int(np.size(field.default))) * itemsize
