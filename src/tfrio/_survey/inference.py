"""The tightest schema for the records seen.

A `Survey` takes parsed records, block by block, and keeps a few facts about each feature. It is the
one analysis behind `infer_schema`, "auto", `tfrio inspect`, the notebook view and Spark's columns.
Its memory does not grow with the number of records.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tfrio._columns import known_width
from tfrio._example.decode.schemaless import make_field, make_plain_leaf, names_of, tight_shape
from tfrio._example.feature_lists import (
    BYTES,
    MIXED,
    NO_KIND,
    FeatureKey,
    Lists,
    StepLists,
)
from tfrio._survey.content import Content
from tfrio._wire.ranges import Values
from tfrio.schema._fields import Leaf, Schema, Shape


class Extent:
    """The least and greatest of the numbers seen, or None before there are any."""

    def __init__(self) -> None:
        self.bounds: tuple[Any, Any] | None = None

    def add(self, numbers: Values) -> None:
        if len(numbers):
            ends = (numbers.min(), numbers.max(), *(self.bounds or ()))
            self.bounds = min(ends), max(ends)


class FeatureSurvey:
    """The facts about one feature, or one feature list.

    Attributes:
        records: How many records have it.
        kinds: How many of its lists are of each kind.
        lengths: The number of values in a list. A feature list has one list for each step.
        steps: The number of steps in a record, for a feature list.
    """

    def __init__(self, content: Content | None = None) -> None:
        self.records = 0
        self.kinds: Counter[int] = Counter()
        self.lengths, self.steps = Extent(), Extent()
        self._content = content
        self._has_untyped_step = False

    def add(self, found: Lists | StepLists) -> None:
        if isinstance(found, Lists):
            self.records += self._add_lists(found)
            return
        counts = np.diff(found.offsets)
        counts = counts if found.valid is None else counts[found.valid]
        self.records += len(counts)
        self.steps.add(counts)
        self._has_untyped_step |= self._add_lists(found.steps) < len(found.steps.rows)

    def _add_lists(self, lists: Lists) -> int:
        """Returns how many of the lists are present."""
        rows = lists.rows
        if lists.kind in (NO_KIND, MIXED):
            kinds = lists.row_kinds()
            self.kinds.update(kinds[kinds != NO_KIND].tolist())
            return int(np.count_nonzero(kinds))
        width = known_width(rows)
        lengths = rows.lengths[rows.valid] if width is None else np.full(1, width, np.int64)
        present = len(lengths) if width is None else len(rows)
        self.kinds[lists.kind] += present
        self.lengths.add(lengths[:present])
        self._add_values(lists.kind, rows.values)
        return present

    def _add_values(self, kind: int, values: Any) -> None:
        if kind == BYTES and self._content:
            self._content.add(values)

    def shape(self) -> Shape:
        """The tightest shape for the lists that are present. A step with no type is empty."""
        if self.lengths.bounds is None or self._has_untyped_step:
            return (None,)
        return tight_shape(*map(int, self.lengths.bounds))

    def leaf(self, shape: Shape, is_complete: bool) -> Leaf:
        """The field for one list of this shape."""
        kind = next(iter(self.kinds), NO_KIND)
        if kind == BYTES and self._content:
            return self._content.field(shape, is_complete)
        return make_plain_leaf(kind, shape)


class Survey:
    """The facts about every feature of the records seen.

    Args:
        content: Also find out whether each feature's bytes are text, images or tensors.

    Attributes:
        keys: For error messages, the keys that were met, including any that were not surveyed.
    """

    def __init__(self, content: bool = False) -> None:
        self.records = 0
        self.features: dict[FeatureKey, FeatureSurvey] = {}
        self.keys: set[str] = set()
        self._content = content

    def add(self, features: dict[FeatureKey, Lists | StepLists], count: int) -> None:
        """Take in `count` more records."""
        self.records += count
        for feature_key, found in features.items():
            if feature_key not in self.features:
                self.features[feature_key] = self._new_feature(feature_key)
            self.features[feature_key].add(found)

    def _new_feature(self, feature_key: FeatureKey) -> FeatureSurvey:
        return FeatureSurvey(Content() if self._content else None)

    def schema(self, *, optional_scalars: bool = False, is_complete: bool = True) -> Schema:
        """The tightest schema. Each feature must be of one kind.

        Args:
            optional_scalars: A feature that is sometimes missing, and otherwise has one value, is
                an optional scalar. Without this it is an optional list.
            is_complete: Every record was seen, so images that agree in size can have it fixed.
        """
        schema = {}
        for feature_key, name in names_of(self.features).items():
            feature = self.features[feature_key]
            is_optional = feature.records < self.records
            shape = feature.shape()
            if is_optional and not feature_key.is_steps and (shape or not optional_scalars):
                shape = (None,)
            schema[name] = make_field(
                feature_key, name, feature.leaf(shape, is_complete), is_optional
            )
        return schema
