"""The decoder for TFDS features that fields alone cannot read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tfrio._dataset.tfds.assemble import assemble
from tfrio._dataset.tfds.features import Feature, Unknown
from tfrio._dataset.tfds.layout import is_assembled
from tfrio._example.columns import Batch, examples_of
from tfrio._example.decoder import DecodedColumns, SchemaDecoder, naming
from tfrio._example.schemaless import Label, SchemalessDecoder
from tfrio._faults import BadRows
from tfrio._wire.ranges import Spans
from tfrio.schema._fields import Schema


class TfdsDecoder(SchemaDecoder):
    """Assembles features from the parts that `schema` reads, and gives unknown ones as stored."""

    def __init__(self, features: Sequence[Feature | Unknown], schema: Schema) -> None:
        super().__init__(schema)
        self.expands = True
        self._known = [feature for feature in features if isinstance(feature, Feature)]
        names = [feature.name for feature in features if isinstance(feature, Unknown)]
        self._unknown_prefixes = tuple(f"{name}/" if name else "" for name in names)
        self.has_unknown = bool(names)
        self._as_stored = SchemalessDecoder(None)

    def decode(self, payloads: Spans) -> DecodedColumns:
        parts = super().decode(payloads)
        decoded: DecodedColumns = {}
        for feature in self._known:
            try:
                column = assemble(feature, parts) if is_assembled(feature) else parts[feature.name]
            except BadRows as bad:
                raise naming(bad, feature.name) from None
            decoded[feature.name] = column
        stored = self._as_stored.decode(payloads) if self.has_unknown else {}
        for label, column in stored.items():
            if self.is_unknown(label.key):
                decoded[label] = column
        return decoded

    def is_unknown(self, key: str) -> bool:
        """Whether a stored key belongs to a feature that cannot be decoded."""
        return f"{key}/".startswith(self._unknown_prefixes) and key not in self._schema

    def accept(self, decoded: DecodedColumns) -> None:
        self._as_stored.accept(_divided(decoded)[1])

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        known, unknown = _divided(decoded)
        return known | self._as_stored.batch(unknown, count)

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        return examples_of(self.batch(decoded, count), count)

    def whole(self, decoded: DecodedColumns) -> Batch:
        known, unknown = _divided(decoded)
        return known | self._as_stored.whole(unknown)


def _divided(decoded: DecodedColumns) -> tuple[DecodedColumns, DecodedColumns]:
    unknown = {label: column for label, column in decoded.items() if isinstance(label, Label)}
    return {name: column for name, column in decoded.items() if name not in unknown}, unknown
