"""Stored lists to columns, as a field describes them. Rows that do not fit are rejected."""

from __future__ import annotations

import numpy as np

from tfrio._example.columns import Column
from tfrio._example.load.gaps import with_defaults, with_gaps
from tfrio._example.load.images import load_images
from tfrio._example.load.shapes import Sizes
from tfrio._example.load.values import load_array, load_strings
from tfrio._example.stored import (
    BYTES,
    KIND_NAMES,
    MIXED,
    NO_KIND,
    Lists,
    StepLists,
    list_kind,
    missing_rows,
    no_values,
    present_rows,
    ragged_of_counts,
    with_encoding,
    with_values,
    written_kind,
)
from tfrio._faults import blaming, reject
from tfrio._wire.ranges import Flags, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Image, Leaf, Steps, is_deducible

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
