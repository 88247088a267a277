"""Payloads to columns with no schema. Nothing is guessed: every feature is a list of any length."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Batch, dicts_of
from tfrio._example.decode.decoder import DecodedColumns, naming
from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    KIND_NAMES,
    MIXED,
    NO_KIND,
    Lists,
    Wanted,
    missing_rows,
    ragged_of_counts,
    with_values,
)
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows, blaming, reject
from tfrio._warnings import warn
from tfrio._wire.ranges import Ints, Spans, Values, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged

STEPS_SUFFIX = "/steps"

_KINDS_BY_DTYPE = {"O": BYTES, "f": FLOAT, "i": INT}


class Label(NamedTuple):
    """A stored key, and whether it is that of a feature list."""

    key: str
    is_steps: bool


class MixedKinds(BadRows):
    """Records that are each fine, but cannot share a column."""


def names_of(labels: Collection[Label]) -> dict[Label, str]:
    """Each label's name, in order. A feature list gives way to a feature of the same key."""
    names = {label: label.key for label in labels if not label.is_steps}
    taken = set(names.values())
    for label in sorted(label for label in labels if label.is_steps):
        name = label.key
        while name in taken:
            name += STEPS_SUFFIX
        names[label] = name
        taken.add(name)
    return dict(sorted(names.items(), key=lambda item: item[1]))


_remembered_names = lru_cache(64)(names_of)


def value_lists(label: Label, column: Ragged) -> Ragged:
    """The rows that hold the values: a feature's records, or a feature list's steps."""
    lists: Ragged = column.values if label.is_steps else column
    return lists


def kind_of(label: Label, column: Ragged) -> int:
    """The stored kind of a column, which a feature list with no steps does not have."""
    lists = value_lists(label, column)
    if label.is_steps and not len(lists.values) and lists.values.dtype == np.int64:
        return NO_KIND
    return _KINDS_BY_DTYPE[lists.values.dtype.kind]


class SchemalessDecoder:
    """Decodes every feature, or those in `columns`, to a `Ragged` of int64, float32 or bytes.

    A batch has the features that its own records have, so it does not depend on the blocks.

    Args:
        by_example: Nothing is put in one column, so a feature's kind may change between records.
    """

    row_bytes = 0
    expands = False

    def __init__(self, columns: Sequence[str] | None, by_example: bool = False) -> None:
        self._columns = columns
        self._by_example = by_example
        self._kinds: dict[Label, int] = {}
        self._wanted = Wanted()
        if columns is not None:
            keys = {*columns, *(name.removesuffix(STEPS_SUFFIX) for name in columns)}
            self._wanted = Wanted(keys, keys)

    def decode(self, payloads: Spans) -> DecodedColumns:
        stored = parse(payloads, self._wanted)
        decoded = {}
        for key, lists in stored.features.items():
            if lists.kind != NO_KIND:
                decoded[Label(key, False)] = self._rows(Label(key, False), lists)
        for key, found in stored.feature_lists.items():
            with blaming(lambda steps: owners(found.offsets, steps)):  # noqa: B023
                steps = self._rows(Label(key, True), found.steps)
            if missing_rows(steps) is not None:  # as in TensorFlow, a step with no kind is empty
                steps = ragged_of_counts(steps.values, steps.lengths)
            decoded[Label(key, True)] = ragged_of_counts(steps, np.diff(found.offsets), found.valid)
        return decoded

    def _rows(self, label: Label, lists: Lists) -> Ragged:
        if lists.kind == MIXED:
            kinds = lists.row_kinds()
            _reject_other_kinds(label, kinds, self._kinds.get(label) or kinds[kinds != NO_KIND][0])
        if lists.kind == BYTES:
            return with_values(lists.rows, lists.rows.values.objects())
        return lists.rows

    def accept(self, decoded: DecodedColumns) -> None:
        kinds = {label: kind_of(label, column) for label, column in decoded.items()}
        for label, kind in kinds.items():
            known = self._kinds.get(label)
            if kind and known and kind != known and not self._by_example:
                column = decoded[label]
                has_kind = column.lengths > 0 if label.is_steps else column.valid
                _reject_other_kinds(label, has_kind * np.uint8(kind), known)
        self._kinds.update(
            {label: kind or self._kinds.get(label, 0) for label, kind in kinds.items()}
        )

    def _named(self, decoded: DecodedColumns) -> Batch:
        batch = {name: decoded[label] for label, name in _remembered_names(tuple(decoded)).items()}
        return (
            batch if self._columns is None else {n: batch[n] for n in self._columns if n in batch}
        )

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        present = {label: c for label, c in decoded.items() if c._valid is None or c._valid.any()}
        if self._columns is None:
            return self._named(present)
        # What was asked for is always there, if only as missing rows.
        batch = self._named(present if _shares_a_key(decoded) else decoded)
        return {n: batch[n] if n in batch else Lists.missing(count).rows for n in self._columns}

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        if _shares_a_key(decoded):  # each example is named by what it has itself
            rows = dicts_of(list(decoded), list(decoded.values()), count)
            return (self._named({k: v for k, v in row.items() if v is not None}) for row in rows)
        batch = self._named(decoded)
        examples = dicts_of(list(batch), list(batch.values()), count)
        if all(missing_rows(column) is None for column in batch.values()):
            return examples
        return ({name: v for name, v in example.items() if v is not None} for example in examples)

    def whole(self, decoded: DecodedColumns) -> Batch:
        if decoded or self._columns:
            self._check_columns_were_seen(must=True)
        return self._named({label: _tightened(label, column) for label, column in decoded.items()})

    def finish(self) -> None:
        self._check_columns_were_seen(must=False)

    def _check_columns_were_seen(self, must: bool) -> None:
        seen = names_of(self._kinds).values()
        for name in self._columns or ():
            if name not in seen:
                error = SchemaError("columns= names it, but no record has it", feature=name)
                if must:
                    raise error
                warn(str(error))


def _shares_a_key(labels: Collection[Label]) -> bool:
    return any(label.is_steps and Label(label.key, False) in labels for label in labels)


def _reject_other_kinds(label: Label, kinds: Values, expected: int) -> None:
    try:
        reject(
            (kinds != expected) & (kinds != NO_KIND),
            lambda i: SchemaError(
                f"it is {KIND_NAMES[kinds[i]]} here and {KIND_NAMES[expected]} in earlier records, "
                "which cannot share a column; iterate by example, or leave it out with columns="
            ),
        )
    except BadRows as bad:
        raise MixedKinds(bad.rows, naming(bad, label.key).explain) from None


def tight_shape(least: int, most: int) -> tuple[int | None, ...]:
    """The shape for lists whose lengths range from `least` to `most`."""
    return (None,) if least != most or most == 0 else () if most == 1 else (most,)


def length_range(lists: Ragged) -> tuple[int, int]:
    """The least and greatest length among one or more rows. A missing row counts as empty."""
    if lists._width is not None:
        return lists._width, lists._width
    lengths: Ints = lists.lengths
    return int(lengths.min()), int(lengths.max())


def _tightened(label: Label, column: Ragged) -> Any:
    """The column as `infer_schema` would have it read."""
    lists = value_lists(label, column)
    shape = tight_shape(*length_range(lists)) if len(lists) else (None,)
    if None in shape:
        return column
    values = lists.values.reshape(len(lists), *shape)
    return with_values(column, values) if label.is_steps else values
