"""Features as they are stored: for each key, one list of int64, float32 or bytes to a record."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import ragged_of_counts
from tfrio._wire.delimited import FIELD_1, FIELD_2, FIELD_3
from tfrio._wire.ranges import Flags, Ints, Spans, Values
from tfrio.ragged import Ragged
from tfrio.schema._fields import Array, Field, Image, Steps, is_deducible, leaf_of, stored_key

# A kind is the tag of its list in a Feature.
NO_KIND, BYTES, FLOAT, INT = 0, FIELD_1, FIELD_2, FIELD_3
MIXED = 0xFF

KIND_NAMES = {BYTES: "bytes_list", FLOAT: "float_list", INT: "int64_list"}
NUMBER_DTYPES: dict[int, np.dtype[Any]] = {FLOAT: np.dtype("<f4"), INT: np.dtype(np.int64)}


@dataclass(slots=True)
class Lists:
    """One feature, in every record of a block (or in every step).

    Attributes:
        rows: Its values are an array, or `Spans` for bytes. A missing key or unset kind is invalid.
        kinds: Each row's kind, only if `kind` is MIXED. That is always an error, so no values come.
    """

    kind: int
    rows: Ragged
    kinds: Values | None = None

    @classmethod
    def of_counts(cls, kind: int, values: Any, counts: Ints, valid: Flags | None = None) -> Lists:
        return cls(kind, ragged_of_counts(values, counts, valid))

    @classmethod
    def without_values(cls, kinds: Values) -> Lists:
        """Lists that are all missing, or that are of more than one kind."""
        rows = Ragged._of(no_values(NO_KIND), np.zeros(len(kinds) + 1, np.int64), kinds != NO_KIND)
        return cls(MIXED, rows, kinds) if kinds.any() else cls(NO_KIND, rows)

    @classmethod
    def missing(cls, count: int) -> Lists:
        return cls.without_values(np.zeros(count, np.uint8))

    def row_kinds(self) -> Values:
        return self.rows.valid * np.uint8(self.kind) if self.kinds is None else self.kinds


@dataclass(slots=True)
class StepLists:
    """One feature list, in every record of a block: `steps`, divided by the n+1 `offsets`."""

    steps: Lists
    offsets: Ints
    valid: Flags | None = None

    @classmethod
    def missing(cls, count: int) -> StepLists:
        return cls(Lists.missing(0), np.zeros(count + 1, np.int64), np.zeros(count, np.bool_))


@dataclass(slots=True)
class Stored:
    """`count` records: their features (or context) and their feature lists, by stored key.

    Attributes:
        other_keys: The keys that some record has, but that were not asked for.
    """

    count: int
    features: dict[str, Lists]
    feature_lists: dict[str, StepLists]
    other_keys: Set[str] = frozenset()

    def all_keys(self) -> set[str]:
        return {*self.features, *self.feature_lists, *self.other_keys}


class FeatureKey(NamedTuple):
    """A stored key, and whether it is that of a feature list."""

    key: str
    is_steps: bool


def key_of(name: str, field: Field) -> FeatureKey:
    """Return where a record stores the feature `name`."""
    return FeatureKey(stored_key(name, field), isinstance(field, Steps))


class Wanted(NamedTuple):
    """The keys to parse. None is all of them."""

    features: Set[str] | None = None
    feature_lists: Set[str] | None = None


class TooSparse(Exception):
    """A table of keys by records would be mostly empty and large. Parse fewer records at once."""

    @classmethod
    def check(cls, keys: int, records: int, entries: int) -> None:
        if keys * records > max(1 << 20, 8 * entries):
            raise cls


def features_of(stored: Stored) -> Iterator[tuple[FeatureKey, Lists | StepLists]]:
    """Yield the features and feature lists that some record has. One with no type is missing."""
    for key, lists in stored.features.items():
        if lists.kind != NO_KIND:
            yield FeatureKey(key, False), lists
    for key, steps in stored.feature_lists.items():
        yield FeatureKey(key, True), steps


def lists_of(found: Lists | StepLists) -> Lists:
    """Return the lists that hold the values: a feature's records, or a feature list's steps."""
    return found if isinstance(found, Lists) else found.steps


def no_values(kind: int) -> Values | Spans:
    return Spans.of([]) if kind == BYTES else np.empty(0, NUMBER_DTYPES.get(kind, np.int64))


def common_kind(kinds: Values) -> int:
    """The one kind among the rows that have any; otherwise NO_KIND or MIXED."""
    kind = int(kinds.max(initial=NO_KIND))
    return kind if ((kinds == kind) | (kinds == NO_KIND)).all() else MIXED


def list_kind(dtype: np.dtype[Any]) -> int:
    """The kind of list that holds numbers of this dtype."""
    return FLOAT if dtype.kind == "f" else INT


def written_kind(field: Field) -> int:
    """The kind of list that a field with its encoding spelt out is written as."""
    is_numbers = isinstance(field, Array) and field.encoding == "list"
    return list_kind(field.dtype) if isinstance(field, Array) and is_numbers else BYTES


def with_encoding(field: Field) -> Field:
    """The field with its encoding spelt out: one that loses nothing and TensorFlow users expect."""
    if isinstance(field, Steps):
        return field._replace(field=with_encoding(field.field))
    if isinstance(field, Image) or vars(field)["encoding"] is not None:
        return field
    if not is_deducible(vars(field)["shape"]):
        return field._replace(encoding="tensor")
    if not isinstance(field, Array):
        return field._replace(encoding="list")
    kind, size = field.dtype.kind, field.dtype.itemsize
    is_too_wide = kind in "cMm" or (kind in "fu" and size >= 8)
    is_compact = kind in "iu" and size <= 2 and field.shape != ()
    return field._replace(encoding="raw" if is_too_wide or is_compact else "list")


def is_plain(field: Field) -> bool:
    """Whether reading with no schema gives the field's values."""
    leaf = leaf_of(field)
    if isinstance(leaf, Array):
        return leaf.encoding == "list"
    return not isinstance(leaf, Image) and leaf.encoding == "list"
