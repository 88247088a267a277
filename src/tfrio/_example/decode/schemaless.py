"""Payloads to columns with no schema. Nothing is guessed: every feature is a list of any length."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfrio._columns import (
    Batch,
    compacted,
    dicts_of,
    has_present_rows,
    missing_rows,
    numbered_rows,
    ragged_of_counts,
    with_values,
)
from tfrio._example.decode.decoder import with_feature_name
from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    KIND_NAMES,
    MIXED,
    NO_KIND,
    FeatureKey,
    Lists,
    Stored,
    Wanted,
    features_of,
    lists_of,
)
from tfrio._example.parse import parse
from tfrio._hints import hinted
from tfrio._row_errors import BadRows, map_bad_rows, reject, with_nearest_keys
from tfrio._warnings import warn
from tfrio._wire.ranges import Ints, Spans, Values, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Bytes, Field, Leaf, Schema, Shape, Steps

STEPS_SUFFIX = "/steps"

_MOST_OTHER_KEYS = 10_000  # keys kept as suggestions for a misspelt column
_KINDS_BY_DTYPE = {"O": BYTES, "f": FLOAT, "i": INT}


class MixedKinds(BadRows):
    """Records that are each fine, but cannot share a column."""


def names_of(feature_keys: Collection[FeatureKey]) -> dict[FeatureKey, str]:
    """Each key's name, in order. If a feature has its key, a feature list gets "/steps" added."""
    names = {
        feature_key: feature_key.key for feature_key in feature_keys if not feature_key.is_steps
    }
    taken = set(names.values())
    for feature_key in sorted(feature_key for feature_key in feature_keys if feature_key.is_steps):
        name = feature_key.key
        while name in taken:
            name += STEPS_SUFFIX
        names[feature_key] = name
        taken.add(name)
    return dict(sorted(names.items(), key=lambda item: item[1]))


_remembered_names = lru_cache(64)(names_of)


def value_lists(feature_key: FeatureKey, column: Ragged) -> Ragged:
    """The rows that hold the values: a feature's records, or a feature list's steps."""
    lists: Ragged = column.values if feature_key.is_steps else column
    return lists


def kind_of(feature_key: FeatureKey, column: Ragged) -> int:
    """The stored kind of a column, which a feature list with no steps does not have."""
    lists = value_lists(feature_key, column)
    if feature_key.is_steps and not len(lists.values) and lists.values.dtype == np.int64:
        return NO_KIND
    return _KINDS_BY_DTYPE[lists.values.dtype.kind]


def wanted_of(columns: Sequence[str] | None) -> Wanted:
    """The stored keys that these column names may stand for."""
    if columns is None:
        return Wanted()
    keys = {*columns, *(name.removesuffix(STEPS_SUFFIX) for name in columns)}
    return Wanted(keys, keys)


T = TypeVar("T")
# What `SchemalessDecoder` makes of one piece of records.
KeyedRows: TypeAlias = dict[FeatureKey, Ragged]


class SchemalessDecoder:
    """Decodes every feature, or those in `columns`, to a `Ragged` of int64, float32 or bytes.

    A batch has the features that its own records have, so it does not depend on the blocks.

    Args:
        by_example: The caller wants examples, not columns, so a feature's kind may change between
            records.
    """

    row_bytes = 0
    expands = False

    def __init__(self, columns: Sequence[str] | None, by_example: bool = False) -> None:
        self._columns = columns
        self._by_example = by_example
        self._kinds: dict[FeatureKey, int] = {}
        self._wanted = wanted_of(columns)
        self._other_keys: set[str] = set()  # for the message about a column that no record has

    def decode(self, payloads: Spans) -> KeyedRows:
        stored = parse(payloads, self._wanted)
        if len(self._other_keys) < _MOST_OTHER_KEYS:
            self._other_keys |= stored.other_keys
        decoded = {}
        for key, lists in stored.features.items():
            if lists.kind != NO_KIND:
                decoded[FeatureKey(key, False)] = self._rows(FeatureKey(key, False), lists)
        for key, found in stored.feature_lists.items():
            with map_bad_rows(lambda steps: owners(found.offsets, steps)):  # noqa: B023
                steps = self._rows(FeatureKey(key, True), found.steps)
            if missing_rows(steps) is not None:  # as in TensorFlow, a step with no kind is empty
                steps = ragged_of_counts(steps.values, steps.lengths)
            decoded[FeatureKey(key, True)] = ragged_of_counts(
                steps, np.diff(found.offsets), found.valid
            )
        return {feature_key: compacted(column) for feature_key, column in decoded.items()}

    def _rows(self, feature_key: FeatureKey, lists: Lists) -> Ragged:
        if lists.kind == MIXED:
            kinds = lists.row_kinds()
            reject_other_kinds(
                feature_key, kinds, self._kinds.get(feature_key) or kinds[kinds != NO_KIND][0]
            )
        if lists.kind == BYTES:
            return with_values(lists.rows, lists.rows.values.objects())
        return lists.rows

    def accept(self, decoded: KeyedRows) -> None:
        kinds = {
            feature_key: kind_of(feature_key, column) for feature_key, column in decoded.items()
        }
        for feature_key, kind in kinds.items():
            known = self._kinds.get(feature_key)
            if kind and known and kind != known and not self._by_example:
                column = decoded[feature_key]
                has_kind = column.lengths > 0 if feature_key.is_steps else column.valid
                reject_other_kinds(feature_key, has_kind * np.uint8(kind), known)
        self._kinds.update(
            {
                feature_key: kind or self._kinds.get(feature_key, 0)
                for feature_key, kind in kinds.items()
            }
        )

    def _named(self, decoded: Mapping[FeatureKey, T]) -> dict[str, T]:
        batch = {
            name: decoded[feature_key]
            for feature_key, name in _remembered_names(tuple(decoded)).items()
        }
        return (
            batch if self._columns is None else {n: batch[n] for n in self._columns if n in batch}
        )

    def batch(self, decoded: KeyedRows, count: int) -> Batch:
        present = {
            feature_key: c for feature_key, c in decoded.items() if not count or has_present_rows(c)
        }
        if self._columns is None:
            return self._named(present)
        # A name in `columns` is in every batch, even if all its rows are missing.
        named = self._named(present if _shares_a_key(decoded) else decoded)
        return {n: named[n] if n in named else Lists.missing(count).rows for n in self._columns}

    def examples(self, decoded: KeyedRows, count: int) -> Iterator[dict[str, Any]]:
        if _shares_a_key(decoded):  # an example's names depend only on its own keys
            return map(self._named, _present_values(decoded, count))
        batch = self._named(decoded)
        if all(missing_rows(column) is None for column in batch.values()):
            return dicts_of(list(batch), list(batch.values()), count)
        return iter(_present_values(batch, count))

    def whole(self, decoded: KeyedRows) -> Batch:
        unseen = self.unseen_columns()
        if unseen:
            raise self._unseen_error(unseen[0])
        return self._named(
            {
                feature_key: _tightened(feature_key, column)
                for feature_key, column in decoded.items()
            }
        )

    def finish(self) -> None:
        for name in self.unseen_columns():
            warn(str(self._unseen_error(name)))

    def unseen_columns(self) -> list[str]:
        """The names in `columns` that no record has had so far."""
        seen = set(names_of(self._kinds).values()) if self._columns else set()
        return [name for name in self._columns or () if name not in seen]

    def _unseen_error(self, name: str) -> SchemaError:
        return no_such_column(
            name, [*self._other_keys, *(feature_key.key for feature_key in self._kinds)]
        )


def no_such_column(name: str, keys: Iterable[str], records: str = "no record") -> SchemaError:
    """The error for a name in `columns=` that is not among the keys."""
    message = with_nearest_keys(f"it was asked for by name, but {records} has it", name, keys)
    return SchemaError(message, feature=name)


def _present_values(columns: Mapping[Any, Ragged], count: int) -> list[dict[Any, Any]]:
    """For each record, a dict of the values that it has. Missing values take no time."""
    examples: list[dict[Any, Any]] = [{} for _ in range(count)]
    for feature_key, column in columns.items():
        numbers, rows = numbered_rows(column)
        for number, row in zip(numbers.tolist(), rows, strict=True):
            examples[number][feature_key] = row
    return examples


def _shares_a_key(feature_keys: Collection[FeatureKey]) -> bool:
    return any(
        feature_key.is_steps and FeatureKey(feature_key.key, False) in feature_keys
        for feature_key in feature_keys
    )


def reject_other_kinds(feature_key: FeatureKey, kinds: Values, expected: int) -> None:
    try:
        reject(
            (kinds != expected) & (kinds != NO_KIND),
            lambda i: SchemaError(
                hinted(
                    f"it is {KIND_NAMES[kinds[i]]} here and {KIND_NAMES[expected]} in earlier "
                    "records, which cannot share a column",
                    "iterate by example, or leave it out with {}",
                    "columns=",
                    command="leave it out with --columns",
                )
            ),
        )
    except BadRows as bad:
        raise MixedKinds(bad.rows, with_feature_name(bad, feature_key.key).explain) from None


def tight_shape(least: int, most: int) -> tuple[int | None, ...]:
    """The shape for lists whose lengths range from `least` to `most`."""
    return (None,) if least != most or most == 0 else () if most == 1 else (most,)


def length_range(lists: Ragged) -> tuple[int, int]:
    """The least and greatest length among one or more rows. A missing row counts as empty."""
    if lists._width is not None:
        return lists._width, lists._width
    lengths: Ints = (numbered_rows(lists)[1] if lists._sparse else lists).lengths
    least = int(lengths.min()) if len(lengths) == len(lists) else 0
    return least, int(lengths.max(initial=0))


def _tightened(feature_key: FeatureKey, column: Ragged) -> Any:
    """The column as `infer_schema` would have it read."""
    lists = value_lists(feature_key, column)
    shape = tight_shape(*length_range(lists)) if len(lists) else (None,)
    if None in shape:
        return column
    values = lists.values.reshape(len(lists), *shape)
    return with_values(column, values) if feature_key.is_steps else values


def schema_of_stored(stored: Stored) -> Schema:
    """Return a schema that reads these records whatever their lists' lengths."""
    kinds = {feature_key: lists_of(found).kind for feature_key, found in features_of(stored)}
    return {
        name: make_field(feature_key, name, make_plain_leaf(kinds[feature_key], (None,)), False)
        for feature_key, name in names_of(kinds).items()
    }


def make_plain_leaf(kind: int, shape: Shape) -> Leaf:
    """Return the field that reads one list of this kind as it is stored."""
    return Bytes(shape) if kind == BYTES else Array("float32" if kind == FLOAT else "int64", shape)


def make_field(feature_key: FeatureKey, name: str, leaf: Leaf, is_optional: bool) -> Field:
    """Return the field of a feature or a feature list whose lists `leaf` reads."""
    if feature_key.is_steps:
        key = None if name == feature_key.key else feature_key.key
        return Steps(leaf, optional=is_optional, key=key)
    return leaf._replace(optional=is_optional)
