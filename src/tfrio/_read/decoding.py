"""`Decoding`: how a dataset's payloads become columns. `open` chooses it once."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from tfrio._example.decode.decoder import Decoder, SchemaDecoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.messages import MessageCodec
from tfrio._read.columns import select_names
from tfrio._read.expected import ExpectedKeys
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema, find_message, undecoded


class Assembly(Protocol):
    """Features that may be stored in several parts, or that no field describes."""

    @property
    def names(self) -> Collection[str]:
        """The names of the features."""

    @property
    def schema(self) -> Schema:
        """The fields of their stored parts."""

    @property
    def is_plain(self) -> bool:
        """Whether those fields alone read all the features."""

    @property
    def gives_undescribed(self) -> bool:
        """Whether any of the features has no field, and so is given as it is stored."""

    def select(self, names: Sequence[str]) -> Assembly:
        """Return the assembly of only these features."""

    def has_undescribed(self, key: str) -> bool:
        """Return whether a stored key belongs to one of the features, but has no field."""

    def warn_of_undescribed(self) -> None:
        """Warn of each feature that has no field."""

    def with_encoded_images(self) -> Assembly:
        """Return the same features, with images left as bytes."""

    def new_decoder(self) -> Decoder:
        """Return a decoder that puts the parts together."""


@dataclass(frozen=True)
class Decoding:
    """Which features are decoded, and by which fields.

    Attributes:
        fields: Every known field, selected or not, since a shape may name any of them. With None,
            each feature is a list of int64, float32 or bytes.
        columns: The selected names, or None for all.
        stored: The fields as they were written, for those that `fields` converts to another dtype.
        expected: If "auto" inferred the fields, the keys that it saw.
        assembly: If there is one, `columns` names its features, and `fields` holds their parts.
        refusal: Why nothing can be decoded. Payloads can still be counted and read.
    """

    fields: Schema | None = None
    columns: tuple[str, ...] | None = None
    stored: Schema | None = None
    expected: ExpectedKeys | None = None
    assembly: Assembly | None = None
    refusal: SchemaError | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @property
    def schema(self) -> Schema | None:
        """The fields of the selected features."""
        if self.refusal:
            raise self.refusal
        if self._selected_assembly:
            return self._selected_assembly.schema
        if self.fields is None:
            return None
        names = self.fields if self.columns is None else self.columns
        return {name: self.fields[name] for name in names}

    @property
    def is_message(self) -> bool:
        """Whether the one field is a `Message`, so that the records need not be Examples."""
        return find_message(self.fields) is not None

    @cached_property
    def _selected_assembly(self) -> Assembly | None:
        if self.assembly is None or self.columns is None:
            return self.assembly
        return self.assembly.select(self.columns)

    @property
    def needed_assembly(self) -> Assembly | None:
        """The selected features' assembly, unless their fields alone can read them."""
        assembly = self._selected_assembly
        return None if assembly is None or assembly.is_plain else assembly

    def select(self, columns: str | Iterable[str] | None) -> Decoding:
        """Return the decoding of these features. They need not be among those selected now.

        This is the one rule for `columns=`: where the fields are known, a name that is not a
        feature selects all those under `name/`, and a name that selects nothing is an error.
        """
        if columns is None:
            return self
        names = [columns] if isinstance(columns, str) else list(columns)
        known = self.assembly.names if self.assembly else self.fields
        if known is not None:
            names = select_names(names, known)
        if self.is_message:
            return self  # a record has no parts to leave out
        return replace(self, columns=tuple(names), expected=None)

    def with_schema(self, schema: Schema | None) -> Decoding:
        """Return the decoding of the same records by other fields. What was left out stays out."""
        if schema is None:
            return Decoding()
        if self.columns is None:
            return Decoding(schema, None, self.stored, self.expected)
        return Decoding((self.fields or {}) | schema, tuple(schema), self.stored, self.expected)

    def with_encoded_images(self) -> Decoding:
        """Return the same decoding, but with images left as bytes."""
        if self.assembly:
            assembly = self.assembly.with_encoded_images()
            return replace(self, fields=assembly.schema, assembly=assembly)
        return replace(self, fields=self.fields and undecoded(self.fields))

    @property
    def gives_undescribed(self) -> bool:
        """Whether batches hold features that `schema` lacks."""
        assembly = self._selected_assembly
        return assembly is not None and assembly.gives_undescribed

    def has_undescribed(self, key: str) -> bool:
        """Return whether a stored key is read as it is stored, although there is a schema."""
        assembly = self._selected_assembly
        return assembly is not None and assembly.has_undescribed(key)

    def new_decoder(self, by_example: bool = False, leaves_strings: bool = False) -> Decoder:
        """Return the decoder for one pass.

        Args:
            by_example: Rows will not share a column.
            leaves_strings: The caller takes `Spans` in place of a column of long strings.
        """
        schema = self.schema
        if schema is None:
            return SchemalessDecoder(self.columns, by_example)
        if self.needed_assembly:
            return self.needed_assembly.new_decoder()
        codec = MessageCodec.for_schema(schema)
        if codec:
            return codec
        guard = self.expected.decode if self.expected else None
        return SchemaDecoder(schema, self.fields, self.stored, guard, leaves_strings)

    @cached_property
    def decode_one(self) -> Callable[[bytes], dict[str, Any] | None]:
        """A function that decodes one ordinary payload quickly, and gives None for any other."""
        from tfrio._example.decode import one_record  # it loads protobuf

        schema = self.schema
        if self.needed_assembly or os.environ.get("TFRIO_REFERENCE"):
            return lambda payload: None
        if schema is None:
            return one_record.schemaless_decoder(self.columns)
        codec = MessageCodec.for_schema(schema)
        if codec:
            return codec.decode_one
        allows_other_keys = self.expected is None
        return one_record.schema_decoder(schema, allows_other_keys, self.stored)
