"""The output's schema. Each batch is encoded apart, and their fields are reconciled afterwards."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfrio._columns import GivenColumn, missing_rows, present_rows, rows_of
from tfrio._example.decode.schemaless import length_range, schema_of_stored, tight_shape
from tfrio._example.feature_lists import MIXED, Stored, with_encoding
from tfrio._example.images import is_pillow_image
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._hints import hinted
from tfrio._wire.block import Block
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Schema,
    Steps,
    Text,
    fits_shape,
    leaf_of,
    replace_leaf,
    stored_key,
)
from tfrio.schema._widening import widen

# None stands for a feature whose kind differs between records, so that no field fits it.
Guesses: TypeAlias = dict[str, Field | None]


class Fields(NamedTuple):
    """What one batch of output holds.

    Attributes:
        known: Fields from the source's schema, the user or the function's values.
        guessed: Fields that fit what passed through from a source with no schema.
        only_empty: Provisional fields for new features that held only empty lists, of no type.
    """

    known: Schema
    guessed: Guesses
    only_empty: Schema


def infer_fields(stored: Stored) -> Guesses:
    """Return the tightest fields for these lists. A feature with no kind counts as missing."""
    features = {key: lists for key, lists in stored.features.items() if lists.kind}
    stored = Stored(stored.count, features, stored.feature_lists)
    fields: Guesses = {}
    for name, field in schema_of_stored(stored).items():
        if isinstance(field, Steps):
            found = stored.feature_lists[stored_key(name, field)]
            lists, is_optional = found.steps, found.valid is not None and not found.valid.all()
            rows = lists.rows
        else:
            lists = stored.features[name]
            rows, is_optional = present_rows(lists.rows), missing_rows(lists.rows) is not None
        if lists.kind == MIXED:
            fields[name] = None
        elif lists.kind and len(rows):
            field = replace_leaf(field, shape=tight_shape(*length_range(rows)))
            fields[name] = with_encoding(field._replace(optional=is_optional))
    return fields


def inherit_field(old: Field, column: GivenColumn) -> Field | None:
    """Return the field for a changed column: its old one where the new values are of that sort.

    An image stays an image at any size. None leaves the field to be inferred.
    """
    is_dense = type(column) is np.ndarray and column.dtype != object
    rows = list(column[:1] if is_dense else rows_of(column))
    values = [row for row in rows if row is not None]
    if len(values) < len(rows) and old.default is None:
        old = old._replace(optional=True)
    if isinstance(old, Steps):
        if not all(isinstance(row, np.ndarray | Ragged | list) for row in values):
            return None
        step = inherit_field(old.field, [step for row in values for step in row])
        return step and old._replace(field=step)
    leaf = leaf_of(old)
    if isinstance(leaf, Image):
        return _inherit_image(leaf, values, is_dense)
    if isinstance(leaf, Array):
        if is_dense and None in leaf.shape and leaf.encoding != "tensor":
            return None  # padded or cut to one length, which is worth recording
        is_alike = all(getattr(value, "dtype", None) == leaf.dtype for value in values)
        return old if is_alike and all(fits_shape(v.shape, leaf.shape) for v in values) else None
    items = [np.asarray(value, object) for value in values]
    kind = str if isinstance(leaf, Text) else bytes
    is_alike = all(isinstance(item, kind) for array in items for item in array.flat)
    return old if is_alike and all(fits_shape(a.shape, leaf.shape) for a in items) else None


def remove_named_sizes(field: Field) -> Field:
    """Return an image's field without the size features, which may be out of date."""
    shape = tuple(size if isinstance(size, int) else None for size in leaf_of(field).shape)
    return replace_leaf(field, shape=shape)


def _inherit_image(old: Image, values: list[Any], is_dense: bool) -> Field | None:
    shape = leaf_of(remove_named_sizes(old)).shape
    arrays = [v for v in values if not isinstance(v, bytes) and not is_pillow_image(v)]
    if len(arrays) < len(values):
        shape = (None,) * len(shape)
    if len(shape) == 4:
        arrays = [image for images in arrays for image in (images if np.iterable(images) else [0])]
        if not all(isinstance(image, np.ndarray) and image.ndim == 3 for image in arrays):
            return None
    if not all(isinstance(array, np.ndarray) and array.dtype == old.dtype for array in arrays):
        return None
    shapes = {array.shape for array in arrays}
    if not all(len(s) == 2 or (len(s) == 3 and 1 <= s[2] <= 4) for s in shapes):
        return None
    if len(shape) == 4:
        is_fitting = all(fits_shape(s, shape[1:]) for s in shapes)
        is_fitting &= all(shape[0] in (None, len(images)) for images in values)
        shape = shape if is_fitting else (None,) * 4
    elif not all(fits_shape(s, shape) for s in shapes):
        shape = shapes.pop() if is_dense else (None,) * max(map(len, shapes))
    return old if shape == old.shape else old._replace(shape=shape, default=None, resize=None)


class OutputSchema:
    """A schema that is widened by each batch, so that it reads them all."""

    def __init__(self, source: Schema | None) -> None:
        self._source = source
        self._fields: Schema | None = None
        self._last: Fields | None = None
        self._absent: set[str] = set()  # the features that some batch lacks
        self._only_empty: Schema = {}
        self._is_needed = source is not None
        self._conflict: SchemaError | None = None

    def add(self, batch: Fields) -> None:
        if batch == self._last:
            return
        found = {name: field for name, field in batch.guessed.items() if field} | batch.known
        for name in batch.guessed.keys() - found.keys():
            message = "its kind differs between records, so no schema can describe the output"
            self._conflict = self._conflict or SchemaError(message, feature=name)
        names = found.keys() | batch.only_empty.keys()
        if self._fields is not None:
            self._absent |= names ^ (self._fields.keys() | self._only_empty.keys())
        self._fields = fields = self._fields or {}
        self._last = batch
        self._only_empty |= batch.only_empty
        self._is_needed |= bool(batch.known or batch.only_empty)
        for name, field in found.items():
            try:
                fields[name] = _reconcile(name, fields.get(name, field), field)
            except SchemaError as error:
                self._conflict = self._conflict or error
        if self._conflict and self._is_needed:
            raise self._conflict

    def schema(self) -> Schema | None:
        """Return the schema so far, or None if the source has none and `fn` made nothing."""
        if self._fields is None or not self._is_needed:
            return self._source and resolve_encodings(self._source, Block.of([]).payloads)
        fields = dict(self._fields)
        for name, stand_in in self._only_empty.items():
            field = fields.get(name, stand_in)
            if not isinstance(field, Steps):
                field = field._replace(shape=(None, *leaf_of(field).shape[1:]))
            is_optional = field.optional or stand_in.optional or name in self._absent
            fields[name] = field._replace(optional=is_optional, default=None if is_optional else [])
        for name in self._absent:
            if fields[name].default is None:
                fields[name] = fields[name]._replace(optional=True)
        places = {name: place for place, name in enumerate(self._source or ())}
        return dict(sorted(fields.items(), key=lambda item: places.get(item[0], len(places))))


def _reconcile(name: str, one: Field, other: Field) -> Field:
    field = widen(one, other, scalar_as_list=True)
    if field is None:
        cause = f"it is {one!r} in one batch of the output and {other!r} in another"
        advice = "have fn return one dtype and shape, or give its field in {}"
        raise SchemaError(hinted(cause, advice, "schema="), feature=name)
    return field
