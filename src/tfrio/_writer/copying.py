"""Saving a view: what is saved is what is read.

Payloads are copied untouched wherever that gives the view's records. Otherwise:

- the features that `columns=` leaves out are dropped;
- the records that `on_error` would skip are dropped;
- an image that is resized, or an array that is converted to another dtype, is encoded again.

The copy's description covers every feature that is left, so its manifest hides none.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from tfrio._example.decode.conversion import find_sources
from tfrio._example.decode.decoder import DecodedColumns, Decoder, SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX, names_of, no_such_column
from tfrio._example.encode.encoder import Encoder
from tfrio._example.feature_lists import (
    FeatureKey,
    Stored,
    Wanted,
    features_of,
    key_of,
    with_encoding,
)
from tfrio._example.parse import parse
from tfrio._example.parse.mapped import Entries, MappedPayloads
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._example.splice import join_entries, map_entries, read_entries
from tfrio._hints import hinted
from tfrio._read.loop import Function
from tfrio._read.plan import Run
from tfrio._read.reader import Reader
from tfrio._survey.inference import Survey
from tfrio._wire.block import Block, Frames
from tfrio._wire.ranges import Spans
from tfrio.errors import SchemaError
from tfrio.schema._description import Description, select_tfds_features
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Schema,
    leaf_of,
    named_sizes,
    replace_leaf,
    stored_key,
    undecoded,
)


class _Edit(NamedTuple):
    """What a copy makes of one piece of records.

    Attributes:
        entries: Those of the features to store.
        frames: The new records, or None if the old ones will do.
        keys: The keys of the old records.
        others: The stored lists of the features that have no field yet.
    """

    entries: Entries
    frames: Frames | None
    keys: set[str]
    others: Stored | None


class Copy:
    """One copy of a reader's records.

    Args:
        declared: Fields that join or replace the reader's, and that every record must fit.
        describes: False if there will be no manifest, so that features need no fields.
    """

    def __init__(
        self, reader: Reader, declared: Schema | None = None, describes: bool = True
    ) -> None:
        decoding = reader.decoding
        self._reader = reader
        self._drops = decoding.columns is not None
        self._written = reader.description.schema or {}
        # A `Message` is copied whole, so whatever described the source describes the copy.
        own = reader.description.schema if decoding.is_message else decoding.schema
        if declared and self._drops:
            kept = set(_list_keys(own)) if own else set(decoding.columns or ())
            declared = {n: f for n, f in declared.items() if stored_key(n, f) in kept}
        self._declared = declared or {}
        self._has_schema = own is not None or bool(self._declared)
        self._describes = describes and self._has_schema
        self._fields = self._add_size_fields((own or {}) | self._declared)
        self._stored = (own or {}) | (decoding.stored or {}) | self._written
        self._new_fields = self._choose_new_fields()
        self._listed = _collect_keys(self._fields)
        self._unresolved = {n for n, f in self._fields.items() if with_encoding(f) != f}
        self._resolved: Schema = {}
        self._others = Survey()  # of the features that `_fields` lacks
        self._keys: set[str] = set()

    def count(self) -> int:
        """Return how many records the copy will have, even if that means reading them all."""
        length = self._reader.plan.full_length()  # a filter now has its answers, for both passes
        if not self._reader.skips:
            return length
        trial = Copy(self._reader.without_reports(), self._declared, self._describes)
        return sum(map(len, trial.blocks()))

    def blocks(
        self, run: Run | None = None, start: int = 0, *, maps_entries: bool = False
    ) -> Iterator[Block]:
        """Yield the records to store. Their origins are those of the source.

        Args:
            maps_entries: Find their features' entries, on threads, even if nothing here needs them.
        """
        reader = self._reader
        run = run or reader.start()
        with closing(run.losses):
            blocks = reader.blocks(run, start)
            for check in self._make_checks():
                pieces = reader.map(check, run, blocks=blocks, may_divide=True)
                blocks = (piece.block for piece in pieces)
            if not (maps_entries or self._drops or self._describes or self._new_fields):
                yield from blocks
                return
            encoded = SchemaDecoder(self._new_fields)
            work = Function(self._edit, row_bytes=encoded.row_bytes, expands=encoded.expands)
            for piece in reader.map(work, run, blocks=blocks):
                edit: _Edit = piece.columns["edit"]
                self._note(edit, piece.block.payloads)
                payloads = piece.block.payloads if edit.frames is None else edit.frames.payloads
                mapped = MappedPayloads(payloads, edit.entries.copy, edit.frames)
                yield Block(mapped, piece.block.origins)
        if not start:
            self._check_spelling()

    def describe(self) -> Description:
        """Return the description of the records that `blocks` has given so far."""
        source = self._reader.description
        schema = self._describe_features() if self._describes else None
        names = {stored_key(name, field): name for name, field in self._written.items()}
        class_names = {}
        features = self._list_features(schema)
        for name, key in features.items():
            classes = source.class_names.get(names.get(key, key))
            if classes:
                class_names[name] = classes
        document, kept = source.tfds_features, set(features.values())
        if self._drops and not kept >= names.keys() | self._keys:
            document = select_tfds_features(document, kept)
        return Description(schema, class_names, document)

    # Planning

    def _add_size_fields(self, fields: Schema) -> Schema:
        """Return the fields with those that their shapes name, which the copy cannot do without."""
        known = self._written | (self._reader.decoding.fields or {})
        sizes = {size for field in fields.values() for size in named_sizes(leaf_of(field).shape)}
        stand_in = Array("int64", (None,), "list", optional=True)
        absent = sorted(sizes - fields.keys()) if self._drops else []
        return fields | {size: known.get(size, stand_in) for size in absent}

    def _choose_new_fields(self) -> Schema:
        """Return the field to write for each feature whose stored values are not what is read."""
        written = {key_of(name, field): field for name, field in self._written.items()}
        own = {name: field for name, field in self._fields.items() if name not in self._declared}
        sources = find_sources(own, self._reader.decoding.stored)
        sources |= find_sources(self._declared, self._stored)
        new_fields = {}
        for name, field in self._fields.items():
            leaf = leaf_of(field)
            is_resized = isinstance(leaf, Image) and leaf.resize is not None
            if is_resized and written.get(key_of(name, field)) != field:
                new_fields[name] = replace_leaf(field, resize=None)
            elif name in sources:
                new_fields[name] = with_encoding(field)
        keys = _list_keys(self._fields)
        for name, field in new_fields.items():
            if keys.count(stored_key(name, field)) > 1:
                message = "it is changed as it is read, and another field has its key: keep one"
                raise SchemaError(message, feature=name)
        return new_fields

    def _make_checks(self) -> list[Decoder]:
        """Return the decoders that every record must pass.

        Fields that the records were written with need no check, unless bad records are to be left
        out. Only then are images decoded too.
        """
        decoding, checks = self._reader.decoding, []
        own = decoding.schema
        if self._reader.skips:
            checks.append(decoding.new_decoder(by_example=True))
        elif own and any(self._written.get(name) != field for name, field in own.items()):
            checks.append(decoding.with_schema(undecoded(own)).new_decoder())
        if self._declared:
            checks.append(SchemaDecoder(self._declared, self._fields, self._stored))
        return checks

    # One piece. This part may run on any thread.

    def _edit(self, payloads: Spans) -> DecodedColumns:
        """Return an `_Edit`, as the one "column" of a piece."""
        payloads = map_entries(payloads)
        entries = payloads.entries
        extra = {feature for feature in entries.keys() - self._listed if self._keeps(feature)}
        others = parse(payloads, _want(extra)) if extra and self._describes else None
        kept = {feature: entries[feature] for feature in entries.keys() & (self._listed | extra)}
        if self._new_fields and len(payloads):
            kept |= self._encode(payloads)
        is_changed = bool(self._new_fields) or len(kept) < len(entries)
        frames = join_entries(kept, len(payloads), payloads) if is_changed else None
        return {"edit": _Edit(kept, frames, {feature.key for feature in entries}, others)}

    def _keeps(self, feature: FeatureKey) -> bool:
        """Return whether a feature that has no field is part of the view."""
        decoding = self._reader.decoding
        if not self._drops:
            return True
        if decoding.fields is not None:
            return decoding.has_undescribed(feature.key)
        names = decoding.columns or ()
        return feature.key in names or (feature.is_steps and feature.key + STEPS_SUFFIX in names)

    def _encode(self, payloads: Spans) -> Entries:
        """Return the entries of `_new_fields`, from the values that reading gives."""
        read = {name: self._fields[name] for name in self._new_fields}
        columns = SchemaDecoder(read, self._fields, self._stored).decode(payloads)
        frames = Encoder(self._new_fields, {}, threads=1).encode(columns, len(payloads), 0)
        return read_entries(frames.payloads, _want(_collect_keys(self._new_fields)))

    # The description

    def _note(self, edit: _Edit, payloads: Spans) -> None:
        self._keys |= edit.keys
        if not self._describes:
            return
        others = edit.others
        self._others.add(dict(features_of(others)) if others else {}, len(payloads))
        # A field that leaves its encoding open takes that of the first records that have it.
        waiting = {name: self._fields[name] for name in self._unresolved}
        met = {name: f for name, f in waiting.items() if stored_key(name, f) in self._keys}
        self._unresolved -= met.keys()
        self._resolved |= resolve_encodings(met, payloads)

    def _describe_features(self) -> Schema:
        schema = {name: with_encoding(field) for name, field in self._fields.items()}
        schema |= self._resolved | self._new_fields
        written = {key_of(name, field): (name, field) for name, field in self._written.items()}
        if not self._drops:
            for feature, (name, field) in written.items():
                if feature not in self._listed:
                    _add_field(schema, name, field)
        inferred = self._others.schema()
        for feature, name in names_of(self._others.features).items():
            if feature in written and not self._drops:
                continue
            if len(self._others.features[feature].kinds) > 1:
                cause = "its type differs from record to record, so no manifest can describe it"
                advice = "leave it out with {}, or write with {}"
                raise SchemaError(hinted(cause, advice, "columns=", "manifest=False"), feature=name)
            _add_field(schema, name, with_encoding(inferred[name]))
        return schema

    def _list_features(self, schema: Schema | None) -> dict[str, str]:
        """Return the stored key of each feature that the copy may have, by name."""
        if schema is not None:
            return {name: stored_key(name, field) for name, field in schema.items()}
        columns = self._reader.decoding.columns
        names = self._reader.description.class_names if columns is None else columns
        return {name: name for name in names}

    def _check_spelling(self) -> None:
        """Without a schema, only the whole pass can show that no record has a column."""
        decoding = self._reader.decoding
        if decoding.fields is not None or not self._keys:
            return
        for name in decoding.columns or ():
            if self._keys.isdisjoint((name, name.removesuffix(STEPS_SUFFIX))):
                raise no_such_column(name, self._keys)


def _collect_keys(fields: Schema) -> set[FeatureKey]:
    return {key_of(name, field) for name, field in fields.items()}


def _list_keys(fields: Schema) -> list[str]:
    return [stored_key(name, field) for name, field in fields.items()]


def _want(features: set[FeatureKey]) -> Wanted:
    plain = {feature.key for feature in features if not feature.is_steps}
    return Wanted(plain, {feature.key for feature in features if feature.is_steps})


def _add_field(schema: Schema, name: str, field: Field) -> None:
    """Add a field, under a longer name if the view has given its name to another feature."""
    key = stored_key(name, field)
    while name in schema:
        name += "_"
    schema[name] = field._replace(key=None if name == key else key)
