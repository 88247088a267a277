"""The function's result as records. What it did not change is copied, not encoded again.

Copying the stored lists keeps every bit, which matters most for JPEGs and for features that the
function never saw.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Batch, Column, rows_of
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import Label, names_of
from tfrio._example.encode.encoder import Encoder
from tfrio._example.encode.serialise import serialise
from tfrio._example.feature_lists import MIXED, NO_KIND, Lists, StepLists, Stored, Wanted
from tfrio._example.parse import merge, parse
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._row_errors import BadRows
from tfrio._transform.fields import Fields, fields_of_stored, inherited_field, without_named_sizes
from tfrio._transform.pairing import Pairing, is_same, row_keys
from tfrio._transform.tracing import untraced
from tfrio._wire.block import Frames
from tfrio._wire.ranges import Ints, Spans, expand_ranges, offsets_from_lengths
from tfrio._writer.inputs import as_columns
from tfrio.errors import SchemaError
from tfrio.schema._fields import Field, Image, Schema, Steps, leaf_of, stored_key

Features = dict[Label, Lists | StepLists]


class Records(NamedTuple):
    """Output records, the fields that describe them, and the columns changed or dropped."""

    frames: Frames
    fields: Fields
    changed: Set[str] = frozenset()


class Splicer:
    """Builds the output records for one batch of input.

    Args:
        batch: The columns that the function is to see. It gets copies of them.
        schema: The source's, if it has one.
        declared: The fields that the user gave for the output.
    """

    def __init__(self, payloads: Spans, batch: Batch, schema: Schema | None, declared: Schema):
        self._payloads = payloads
        self._batch = batch
        self._schema = resolve_encodings(schema or {}, payloads)
        self._has_schema = schema is not None
        self._declared = declared

    @cached_property
    def _features(self) -> Features:
        return _parsed(self._payloads)

    @cached_property
    def _labels(self) -> dict[str, Label]:
        if self._has_schema:
            return {name: _label(name, field) for name, field in self._schema.items()}
        return {name: label for label, name in names_of(self._features).items()}

    @cached_property
    def _hidden(self) -> set[Label]:
        return self._features.keys() - {self._labels[name] for name in self._batch}

    @cached_property
    def pairing(self) -> Pairing:
        """Holds the copy of the batch that the function is given."""
        hidden = min(self._hidden).key if self._hidden else None
        return Pairing(self._batch, len(self._payloads), hidden)

    def records_at(self, rows: Ints) -> Records | None:
        """These records, whole."""
        if not len(rows):
            return None
        frames = Frames.around(self._payloads[rows])
        if self._has_schema:
            return Records(frames, Fields(self._schema, {}, {}))
        guessed = fields_of_stored(_stored(len(rows), _parsed(frames.payloads)))
        return Records(frames, Fields({}, guessed, {}))

    def records_from(self, table: Any) -> Records | None:
        """The records of the function's new batch."""
        returned, count = as_columns(table, self._declared)
        if not returned and self._hidden:  # it dropped its columns, but keeps the rows
            count = len(self._payloads)
        if not count:
            return None
        rows = self.pairing.rows_of(table, returned, count)
        columns = {name: untraced(column) for name, column in returned.items()}
        origins = {name: self._origin(name, column, rows) for name, column in columns.items()}
        is_untouched = columns.keys() == self._batch.keys() and all(
            origin and origin[0] == name and origin[1] is rows for name, origin in origins.items()
        )
        if rows is not None and is_untouched:
            return self.records_at(rows)

        features: Features = {}
        known = {n: f for n, f in self._schema.items() if n not in self._batch and n not in columns}
        if rows is not None:
            replaced = {self._labels.get(name) for name in columns}
            features = {label: self._taken(label, rows) for label in self._hidden - replaced}
        for name, origin in origins.items():
            if origin:
                self._splice(name, columns[name], *origin, features, known)
        self._keep_sizes(known, columns, rows, features)
        guessed = {} if self._has_schema else fields_of_stored(_stored(count, features))
        changed = {name: columns[name] for name, origin in origins.items() if not origin}
        encoded, fields = self._encoded(changed, columns, count)
        stored = _stored(count, features | encoded)
        try:
            known |= _refitted(known, fields.known.keys(), stored)
            frames = serialise(stored)
        except BadRows as bad:
            raise bad.explain(0) from None
        all_fields = Fields(known | fields.known, guessed, fields.only_empty)
        return Records(frames, all_fields, changed.keys() | (self._batch.keys() - columns.keys()))

    def _origin(self, name: str, column: Column, rows: Ints | None) -> tuple[str, Ints] | None:
        """The input column to copy this one from, and the input row for each of its rows.

        None means that it must be encoded. Encoding an image may lose detail, so images are
        compared one by one, with -1 for those that changed, and are found under a new name too.
        """
        images = [n for n in self._batch if n in self._schema and _is_image(self._schema[n])]
        for source in [name] if name in self._batch else images:
            if name in self._declared and self._declared[name] != self._schema.get(source):
                continue
            before = self._batch[source]
            if rows is not None and is_same(before[rows], column):
                return source, rows
            if rows is not None and source not in images:
                continue
            old, new = row_keys(before), row_keys(column)
            places = {key: row for row, key in enumerate(old)}
            found = np.array([places.get(key, -1) for key in new])
            if rows is not None:  # two files may hold the same pixels, so each keeps its own
                is_own = [old[row] == key for row, key in zip(rows.tolist(), new, strict=True)]
                found = np.where(is_own, rows, found)
            if (found >= 0).all():
                return source, found
            has_old_images = source in images and (found >= 0).any()
            if has_old_images and inherited_field(self._schema[source], column):
                return source, found
        return None

    def _splice(
        self, name: str, column: Column, source: str, rows: Ints, features: Features, known: Schema
    ) -> None:
        """Add a column that has an origin to `features` and `known`."""
        old_label = self._labels[source]
        label = old_label if name == source else old_label._replace(key=name)
        kept, changed = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        features[label] = self._taken(old_label, rows[kept])
        if not self._has_schema:
            return
        field = self._schema[source]
        known[name] = field if name == source else field._replace(key=None)
        if len(changed):
            known[name] = self._declared.get(name) or inherited_field(known[name], column) or field
            values = list(rows_of(column))
            new = {name: [values[row] for row in changed]}
            frames = Encoder({name: known[name]}, {}, 1).encode(new, len(changed), 0)
            parts = [
                (kept, _stored(len(kept), {label: features[label]})),
                (changed, parse(frames.payloads, Wanted())),
            ]
            features[label] = _by_label(merge(len(rows), parts))[label]

    def _keep_sizes(
        self, known: Schema, columns: Batch, rows: Ints | None, features: Features
    ) -> None:
        """Keep the features that a kept feature's shape names, even if `fn` left them out."""
        for name, field in list(known.items()):
            for size in _size_names(field) & (self._batch.keys() - columns.keys()):
                if rows is None:
                    raise SchemaError(f"its shape needs {size!r}, which fn left out", feature=name)
                features[self._labels[size]] = self._taken(self._labels[size], rows)
                known[size] = self._schema[size]

    def _encoded(self, changed: Batch, columns: Batch, count: int) -> tuple[Features, Fields]:
        if not changed:
            return {}, Fields({}, {}, {})
        declared: Schema = {}
        for name, column in changed.items():
            old = self._schema.get(name) if name in self._batch else None
            if field := self._declared.get(name) or (old and inherited_field(old, column)):
                declared[name] = field
        # The encoder checks shapes against the sizes that they name.
        sizes = {n: columns[n] for f in declared.values() for n in _size_names(f) if n in columns}
        declared |= {n: self._schema[n] for n in sizes.keys() - changed if n in self._schema}
        encoder = Encoder(declared, {}, 1)
        encoded = _parsed(encoder.encode(changed | sizes, count, 0).payloads)
        fields = Fields({}, {}, {})
        for name, field in encoder.schema.items():
            if name in declared or _label(name, field) in encoded:
                fields.known[name] = field
            elif leaf_of(field).shape:  # a column of nothing but None gives no field at all
                fields.only_empty[name] = field
        return encoded, fields

    def _taken(self, label: Label, rows: Ints) -> Lists | StepLists:
        found = self._features.get(label)
        if found is None:
            return (StepLists if label.is_steps else Lists).missing(len(rows))
        lists = found if isinstance(found, Lists) else found.steps
        if lists.kind == MIXED:
            message = "it is of different kinds in different records, so it cannot be carried over"
            raise SchemaError(f"{message}; batch_size=1 keeps them apart", feature=label.key)
        if isinstance(found, Lists):
            return Lists(lists.kind, lists.rows[rows])
        counts = np.diff(found.offsets)[rows]
        steps = Lists(lists.kind, lists.rows[expand_ranges(found.offsets[rows], counts)])
        valid = None if found.valid is None else found.valid[rows]
        return StepLists(steps, offsets_from_lengths(counts), valid)


def _refitted(kept: Schema, changed: Set[str], stored: Stored) -> Schema:
    """New fields for kept images whose sizes have changed. An array must still fit its sizes."""
    affected = {name: field for name, field in kept.items() if _size_names(field) & changed}
    SchemaDecoder({n: f for n, f in affected.items() if not _is_image(f)}).load(stored)
    return {n: without_named_sizes(f) for n, f in affected.items() if _is_image(f)}


def _is_image(field: Field) -> bool:
    return isinstance(leaf_of(field), Image)


def _size_names(field: Field) -> set[str]:
    return {size for size in leaf_of(field).shape if isinstance(size, str)}


def _label(name: str, field: Field) -> Label:
    return Label(stored_key(name, field), isinstance(field, Steps))


def _parsed(payloads: Spans) -> Features:
    try:
        return _by_label(parse(payloads, Wanted()))
    except BadRows as bad:
        raise bad.explain(0) from None


def _by_label(stored: Stored) -> Features:
    features = {Label(k, False): v for k, v in stored.features.items() if v.kind != NO_KIND}
    return {**features, **{Label(k, True): v for k, v in stored.feature_lists.items()}}


def _stored(count: int, features: Mapping[Label, Lists | StepLists]) -> Stored:
    return Stored(
        count,
        {label.key: v for label, v in features.items() if isinstance(v, Lists)},
        {label.key: v for label, v in features.items() if isinstance(v, StepLists)},
    )
