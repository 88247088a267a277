"""The tightest schema for the records seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfrio._example.decode.decoder import DecodedColumns
from tfrio._example.decode.schemaless import (
    Label,
    kind_of,
    length_range,
    names_of,
    tight_shape,
    value_lists,
)
from tfrio._example.feature_lists import BYTES, FLOAT, NO_KIND, Stored
from tfrio.schema._fields import Array, Bytes, Field, Schema, Shape, Steps


@dataclass
class _Seen:
    kind: int = NO_KIND
    records: int = 0
    lengths: tuple[int, int] | None = None


class Survey:
    """Takes pieces from a `SchemalessDecoder`, and keeps only each feature's kind and lengths."""

    def __init__(self) -> None:
        self._records = 0
        self._seen: dict[Label, _Seen] = {}

    def add(self, decoded: DecodedColumns, count: int) -> None:
        self._records += count
        for label, column in decoded.items():
            seen = self._seen.setdefault(label, _Seen())
            seen.kind = kind_of(label, column) or seen.kind
            seen.records += int(np.count_nonzero(column.valid))
            if len(lists := value_lists(label, column)):
                lengths = (*length_range(lists), *(seen.lengths or ()))
                seen.lengths = min(lengths), max(lengths)

    def schema(self) -> Schema:
        return {name: self._field(label, name) for label, name in names_of(self._seen).items()}

    def _field(self, label: Label, name: str) -> Field:
        seen = self._seen[label]
        is_optional = seen.records < self._records
        is_open = seen.lengths is None or (is_optional and not label.is_steps)
        shape = (None,) if is_open or seen.lengths is None else tight_shape(*seen.lengths)
        return _field(label, name, seen.kind, shape, is_optional)


def schema_of_stored(stored: Stored) -> Schema:
    """A schema that reads these records whatever their lists' lengths."""
    kinds = {Label(key, False): lists.kind for key, lists in stored.features.items() if lists.kind}
    kinds |= {Label(key, True): lists.steps.kind for key, lists in stored.feature_lists.items()}
    return {
        name: _field(label, name, kinds[label], (None,), False)
        for label, name in names_of(kinds).items()
    }


def _field(label: Label, name: str, kind: int, shape: Shape, is_optional: bool) -> Field:
    field = Bytes(shape) if kind == BYTES else Array("float32" if kind == FLOAT else "int64", shape)
    if label.is_steps:
        return Steps(field, optional=is_optional, key=None if name == label.key else label.key)
    return field._replace(optional=is_optional)
