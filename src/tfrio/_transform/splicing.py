"""The function's result as records. What it did not change is copied, not encoded again.

Copying the stored entries keeps every bit, which matters most for JPEGs and for features that the
function never saw.
"""

from __future__ import annotations

from collections.abc import Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfrio._columns import Batch, GivenBatch, GivenColumn, rows_of
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import names_of
from tfrio._example.encode.encoder import Encoder
from tfrio._example.feature_lists import FeatureKey, Wanted, key_of
from tfrio._example.parse import parse
from tfrio._example.parse.mapped import Entries, MappedPayloads
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._example.splice import (
    has_kind,
    join_entries,
    map_entries,
    merge_rows,
    read_entries,
    rename_entries,
)
from tfrio._transform.fields import Fields, Guesses, infer_fields, inherit_field, remove_named_sizes
from tfrio._transform.rows import check_positions, find_values, is_same, match_rows
from tfrio._wire.block import Frames
from tfrio._wire.ranges import Ints, Spans
from tfrio._writer.tables import as_columns
from tfrio.schema._fields import Field, Image, Schema, leaf_of


class Records(NamedTuple):
    """Output records, the fields that describe them, and the columns changed or dropped."""

    frames: Frames
    fields: Fields
    changed: Set[str] = frozenset()


class Rules(NamedTuple):
    """What is the same for every batch.

    Attributes:
        schema: The source's, if it has one.
        declared: The fields that the user gave for the output.
        has_columns: Whether the user chose the columns that the function sees.
        float32: Store new float64 columns as float32.
        threads: How many decode and encode images.
    """

    schema: Schema | None
    declared: Schema
    has_columns: bool
    float32: bool
    threads: int


class _Origin(NamedTuple):
    """The input column that an output column is copied from.

    Attributes:
        rows: The input row for each row, or -1 for an image that has changed.
    """

    name: str
    rows: Ints


class Splicer:
    """Builds the output records for one batch, whose decoded columns are `batch`."""

    def __init__(self, payloads: Spans, batch: Batch, rules: Rules) -> None:
        self._payloads = payloads
        self._batch = batch
        self._rules = rules
        self._schema = resolve_encodings(rules.schema or {}, payloads)
        self._all_rows = np.arange(len(payloads), dtype=np.int64)

    @cached_property
    def _source(self) -> MappedPayloads:
        return map_entries(self._payloads)

    @property
    def _entries(self) -> Entries:
        return self._source.entries

    @cached_property
    def _labels(self) -> dict[str, FeatureKey]:
        if self._rules.schema is not None:
            return {name: key_of(name, field) for name, field in self._schema.items()}
        labels = _drop_kindless(self._entries).keys()
        return {name: label for label, name in names_of(labels).items()}

    @cached_property
    def _hidden(self) -> set[FeatureKey]:
        """The features that the function does not see."""
        if self._rules.schema is None and not self._rules.has_columns:
            return set()
        return self._entries.keys() - {self._labels.get(name) for name in self._batch}

    def copy_rows(self, rows: Ints) -> Records | None:
        """Return these records, whole."""
        if not len(rows):
            return None
        payloads = self._payloads[rows]
        guessed = self._infer_rest(payloads, {})
        return Records(Frames.around(payloads), Fields(self._schema, guessed, {}))

    def splice(self, table: object) -> Records | None:
        """Return the records of the function's new batch."""
        columns, count = as_columns(table, self._rules.declared)
        if not columns and self._hidden:  # it dropped its columns, but keeps the rows
            count = len(self._payloads)
        if not count:
            return None
        is_paired = self._rules.has_columns or bool(self._hidden)
        if is_paired:
            check_positions(table, columns, self._batch, len(self._payloads))
        origins = self._find_origins(columns, is_paired)
        if self._is_untouched(columns, origins):
            return self.copy_rows(self._all_rows)

        replaced = {self._labels.get(name, FeatureKey(name, False)) for name in columns}
        entries = {label: self._entries[label] for label in self._hidden - replaced}
        kept = {n: f for n, f in self._schema.items() if n not in self._batch and n not in columns}
        for name, origin in origins.items():
            self._copy_column(name, columns[name], origin, entries, kept)
        self._keep_sizes(columns, origins, entries, kept)
        changed = {name: column for name, column in columns.items() if name not in origins}
        encoded, fields = self._encode(changed, columns, count)
        entries |= encoded
        frames = join_entries(entries, count, self._source)

        known = kept | _refit(kept, fields.known.keys(), frames) | fields.known
        guessed = self._infer_rest(
            MappedPayloads(frames.payloads, entries.copy), known | fields.only_empty
        )
        dropped = self._batch.keys() - columns.keys()
        return Records(frames, Fields(known, guessed, fields.only_empty), changed.keys() | dropped)

    def _is_untouched(self, columns: GivenBatch, origins: dict[str, _Origin]) -> bool:
        unmoved = {name for name, origin in origins.items() if origin.rows is self._all_rows}
        return bool(columns) and unmoved == columns.keys() == self._batch.keys()

    def _infer_rest(self, payloads: Spans, described: Schema) -> Guesses:
        """Return fields for what passes through from a source with no schema."""
        if self._rules.schema is not None:
            return {}
        fields = infer_fields(parse(payloads, Wanted()))
        return {name: field for name, field in fields.items() if name not in described}

    def _find_origins(self, columns: GivenBatch, is_paired: bool) -> dict[str, _Origin]:
        """Return the origin of each column that can be copied. The others must be encoded."""
        shared = {name: column for name, column in columns.items() if name in self._batch}
        rows = {
            n: self._all_rows for n, column in shared.items() if is_same(self._batch[n], column)
        }
        if not is_paired and _may_have_moved(shared, rows.keys(), self._batch):
            rows = match_rows(shared, self._batch) | rows
        origins = {}
        for name, column in columns.items():
            origin = _Origin(name, rows[name]) if name in rows else self._find_images(name, column)
            declared = self._rules.declared.get(name)
            if origin and (declared is None or declared == self._schema.get(origin.name)):
                origins[name] = origin
        return origins

    def _find_images(self, name: str, column: GivenColumn) -> _Origin | None:
        """Look for each image among the old ones, since encoding it again may lose detail.

        A column with a new name may come from any column of images.
        """
        for source in [name] if name in self._batch else self._batch:
            field = self._schema.get(source)
            if field is None or not _is_image(field):
                continue
            rows = find_values(column, self._batch[source])
            is_old = rows >= 0
            if is_old.all() or (is_old.any() and inherit_field(field, column)):
                return _Origin(source, rows)
        return None

    def _copy_column(
        self, name: str, column: GivenColumn, origin: _Origin, entries: Entries, kept: Schema
    ) -> None:
        """Add a column that has an origin to `entries`, and its field to `kept`."""
        label = self._labels.get(origin.name, FeatureKey(origin.name, False))
        old = self._entries.get(label, merge_rows([], len(self._payloads)))
        if origin.name in self._schema:
            kept[name] = self._schema[origin.name]
        if name != origin.name:
            label, old = label._replace(key=name), rename_entries(old, name)
            kept[name] = kept[name]._replace(key=None)
        changed = np.flatnonzero(origin.rows < 0)
        if not len(changed):
            entries[label] = old if origin.rows is self._all_rows else old[origin.rows]
            return

        field = self._rules.declared.get(name) or inherit_field(kept[name], column) or kept[name]
        kept[name] = field
        values = list(rows_of(column))
        new_images = {name: [values[row] for row in changed]}
        frames = Encoder({name: field}, {}, 1).encode(new_images, len(changed), 0)
        unchanged = np.flatnonzero(origin.rows >= 0)
        parts = [(unchanged, old[origin.rows[unchanged]])]
        new = read_entries(frames.payloads, Wanted())
        if label in new:
            parts.append((changed, new[label]))
        entries[label] = merge_rows(parts, len(origin.rows))

    def _keep_sizes(
        self, columns: GivenBatch, origins: dict[str, _Origin], entries: Entries, kept: Schema
    ) -> None:
        """Keep the features that a kept feature's shape names, even if `fn` left them out."""
        left_out = self._batch.keys() - columns.keys()
        for name, field in list(kept.items()):
            rows = origins[name].rows if name in origins else self._all_rows
            for size in _find_size_names(field) & left_out:
                if (rows < 0).any():  # some images are new, so the old sizes may not be theirs
                    kept[name] = remove_named_sizes(field)
                    continue
                label = self._labels[size]
                kept[size] = self._schema[size]
                if label in self._entries:
                    entries[label] = self._entries[label][rows]

    def _encode(
        self, changed: GivenBatch, columns: GivenBatch, count: int
    ) -> tuple[Entries, Fields]:
        fields = Fields({}, {}, {})
        if not changed:
            return {}, fields
        declared: Schema = {}
        for name, column in changed.items():
            field = self._rules.declared.get(name)
            if field is None and name in self._batch and name in self._schema:
                field = inherit_field(self._schema[name], column)
            if field is not None:
                declared[name] = field
        # The encoder checks shapes against the sizes that they name.
        size_names = {size for field in declared.values() for size in _find_size_names(field)}
        sizes = {name: column for name, column in columns.items() if name in size_names}
        declared |= {n: self._schema[n] for n in sizes if n in self._schema and n not in changed}
        encoder = Encoder(declared, {}, self._rules.threads, float32=self._rules.float32)
        entries = read_entries(encoder.encode({**changed, **sizes}, count, 0).payloads, Wanted())
        entries = _drop_kindless(entries)
        for name, field in encoder.schema.items():
            if name in declared or key_of(name, field) in entries:
                fields.known[name] = field
            elif leaf_of(field).shape:  # a column of nothing but None gives no field at all
                fields.only_empty[name] = field
        return entries, fields


def _drop_kindless(entries: Entries) -> Entries:
    """Leave out the features that have no kind in any record, which read as missing."""
    return {
        label: found
        for label, found in entries.items()
        if label.is_steps or has_kind(found, label.key)
    }


def _may_have_moved(shared: GivenBatch, unchanged: Set[str], batch: Batch) -> bool:
    """Return whether a column that differs holds only old values. It saves comparing the rest."""
    differing = shared.keys() - unchanged
    return any((find_values(shared[name], batch[name]) >= 0).all() for name in differing)


def _refit(kept: Schema, changed: Set[str], frames: Frames) -> Schema:
    """Return new fields for kept images whose sizes have changed. An array must still fit."""
    affected = {name: field for name, field in kept.items() if _find_size_names(field) & changed}
    arrays = {name: field for name, field in affected.items() if not _is_image(field)}
    if arrays:
        SchemaDecoder(arrays).load(parse(frames.payloads, Wanted()))
    return {name: remove_named_sizes(affected[name]) for name in affected.keys() - arrays.keys()}


def _is_image(field: Field) -> bool:
    return isinstance(leaf_of(field), Image)


def _find_size_names(field: Field) -> set[str]:
    return {size for size in leaf_of(field).shape if isinstance(size, str)}
