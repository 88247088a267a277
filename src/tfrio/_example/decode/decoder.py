"""Payloads to columns by a schema, and what every decoder offers.

Stored lists to columns, as a field describes them. Rows that do not fit are rejected.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np

from tfrio._columns import Batch, Column, examples_of
from tfrio._example.decode.images import load_images
from tfrio._example.decode.missing import with_defaults, with_gaps
from tfrio._example.decode.shapes import Sizes, size_field
from tfrio._example.decode.values import load_array, load_strings
from tfrio._example.feature_lists import (
    BYTES,
    KIND_NAMES,
    MIXED,
    NO_KIND,
    Lists,
    StepLists,
    Stored,
    Wanted,
    list_kind,
    missing_rows,
    no_values,
    present_rows,
    ragged_of_counts,
    with_encoding,
    with_values,
    written_kind,
)
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows, blaming, reject
from tfrio._wire.ranges import Flags, Spans, owners
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Leaf,
    Schema,
    Steps,
    is_deducible,
    leaf_of,
    stored_key,
)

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


_MISSING = "it is missing, and its field has no default= and is not optional=True"


def load(field: Leaf, lists: Lists, sizes: Sizes) -> Column:
    """The column of one feature. `sizes` holds the features that its shape names."""
    kind = _checked_kind(field, lists)
    rows = lists.rows if lists.kind == kind else with_values(lists.rows, no_values(kind))
    is_missing = missing_rows(rows)
    if is_missing is None:
        column = _load_present(field, kind, rows, sizes)
        if not field.optional or field.default is not None:
            return column
        return with_gaps(column, np.zeros(len(rows), np.bool_))  # the type follows the schema
    _check_may_be_missing(field, is_missing)
    present = np.flatnonzero(~is_missing)
    with blaming(present.take):
        sizes = {name: values[present] for name, values in sizes.items()}
        column = _load_present(field, kind, present_rows(rows), sizes)
    return _filled(field, column, is_missing)


def load_steps(field: Steps, lists: StepLists, sizes: Sizes) -> Column:
    """The column of one feature list."""
    counts = np.diff(lists.offsets)
    steps, inner = lists.steps, field.field
    if None in inner.shape and inner.default is None and not inner.optional and steps.kind != MIXED:
        # As in TensorFlow, a step with no kind is an empty step.
        steps = Lists(steps.kind, ragged_of_counts(steps.rows.values, steps.rows.lengths))
    with blaming(lambda bad_steps: owners(lists.offsets, bad_steps)):
        values = load(inner, steps, {name: np.repeat(s, counts) for name, s in sizes.items()})
    if lists.valid is None or lists.valid.all():
        return Ragged._of(values, lists.offsets)
    _check_may_be_missing(field, ~lists.valid)
    return _filled(field, ragged_of_counts(values, counts[lists.valid]), ~lists.valid)


def _load_present(field: Leaf, kind: int, rows: Ragged, sizes: Sizes) -> Column:
    if isinstance(field, Array):
        return load_array(field, kind, rows, sizes)
    if isinstance(field, Image):
        return load_images(field, rows, sizes)
    return load_strings(field, rows, sizes)


def _check_may_be_missing(field: Field, is_missing: Flags) -> None:
    if field.default is None and not field.optional:
        reject(is_missing, lambda _: SchemaError(_MISSING))


def _filled(field: Field, column: Column, is_missing: Flags) -> Column:
    if field.default is None:
        return with_gaps(column, is_missing)
    return with_defaults(column, is_missing, field)


def accepted_kinds(field: Leaf) -> list[int]:
    """The kinds of list that the field reads."""
    if not isinstance(field, Array) or field.encoding is not None:
        return [written_kind(field)]
    is_listable = field.dtype.kind != "c" and is_deducible(field.shape)
    return [list_kind(field.dtype), BYTES] if is_listable else [BYTES]


def _checked_kind(field: Leaf, lists: Lists) -> int:
    accepted = accepted_kinds(field)
    if lists.kind in accepted:
        return lists.kind
    if lists.kind == NO_KIND:
        return written_kind(with_encoding(field))
    kinds = lists.row_kinds()
    is_accepted = np.isin(kinds, accepted)
    if (is_accepted | (kinds == NO_KIND)).all():  # numbers in some records, raw bytes in others
        accepted = [kinds[is_accepted.argmax()]]
    expected = " or ".join(KIND_NAMES[kind] for kind in accepted)
    reject(
        ~np.isin(kinds, [NO_KIND, *accepted]),
        lambda i: SchemaError(f"{field!r} reads {expected}, but found {KIND_NAMES[kinds[i]]}"),
    )
    return accepted[0]
