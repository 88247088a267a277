"""Running figures for every feature of the records seen. Memory does not grow with the records.

It works on lists as they are stored, and not on a dataset's columns, so that it can describe what
no column could hold: other messages, and features whose kind changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfrio._example.content import Look, look_of, look_of_payload
from tfrio._example.decode.schemaless import Label
from tfrio._example.feature_lists import BYTES, FLOAT, INT, MIXED, Lists, Stored, TooSparse, Wanted
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._wire.ranges import Flags, Spans, Values, offsets_from_lengths
from tfrio.schema._fields import Array, Field, Schema, Steps, leaf_of, stored_key

KINDS = {BYTES: "bytes", FLOAT: "float", INT: "int64"}


class Extent:
    """The least and greatest of the numbers seen, or None before there are any."""

    def __init__(self) -> None:
        self.bounds: tuple[Any, Any] | None = None

    def add(self, numbers: Values) -> None:
        if len(numbers):
            ends = (numbers.min(), numbers.max(), *(self.bounds or ()))
            self.bounds = min(ends), max(ends)


class Strings:
    """The sizes of byte strings, and the looks of a sample of them.

    Formats differ in their first byte. So the sample is the first string to start with each byte,
    and the last string of every block.
    """

    def __init__(self, look: Callable[[bytes], Look]) -> None:
        self.sizes = Extent()
        self.looks: dict[str, str] = {}  # each name, with the detail of the first that had it
        self._look = look
        self._is_first_byte_seen = np.zeros(256, np.bool_)

    def add(self, strings: Spans) -> None:
        self.sizes.add(strings.sizes)
        filled = strings[strings.sizes > 0]
        if not len(filled):
            return
        first_bytes = filled.data[filled.starts]
        new_rows = np.flatnonzero(~self._is_first_byte_seen[first_bytes])
        new_bytes, firsts = np.unique(first_bytes[new_rows], return_index=True)
        self._is_first_byte_seen[new_bytes] = True
        for value in filled[np.union1d(new_rows[firsts], [len(filled) - 1])].tolist():
            self.looks.setdefault(*self._look(value))


class FeatureProfile:
    """One feature, or one feature list, whose `lengths` are then those of its steps."""

    def __init__(self, field: Field | None) -> None:
        self.field = field
        self.records = 0
        self.kinds: Counter[str] = Counter()
        self.steps, self.lengths, self.numbers = Extent(), Extent(), Extent()
        self.not_finite = 0
        leaf = field and leaf_of(field)
        is_raw = isinstance(leaf, Array) and leaf.encoding == "raw"
        self.strings = Strings((lambda _: Look("raw")) if is_raw else look_of)
        is_ordered = isinstance(leaf, Array) and leaf.dtype.kind in "iuf"
        self._raw_dtype = leaf.dtype if isinstance(leaf, Array) and is_raw and is_ordered else None

    def add(self, lists: Lists) -> None:
        row_kinds = lists.row_kinds()
        self.kinds += Counter({name: int((row_kinds == k).sum()) for k, name in KINDS.items()})
        if lists.kind not in KINDS:
            return
        values = lists.rows.values
        self.lengths.add(lists.rows.lengths[lists.rows.valid])
        if lists.kind != BYTES:
            self._add_numbers(values)
            return
        self.strings.add(values)
        if self._raw_dtype is not None and not (values.sizes % self._raw_dtype.itemsize).any():
            self._add_numbers(values.joined().view(self._raw_dtype.newbyteorder("<")))

    def _add_numbers(self, numbers: Values) -> None:
        if numbers.dtype.kind == "f" and not (is_finite := np.isfinite(numbers)).all():
            self.not_finite += len(numbers) - int(is_finite.sum())
            numbers = numbers[is_finite]
        self.numbers.add(numbers)


class Profile:
    """Every record so far.

    Attributes:
        messages: How many records are an "Example", a "SequenceExample" or "other".
        others: The payloads that are neither.
    """

    def __init__(self, schema: Schema) -> None:
        self.messages: Counter[str] = Counter()
        self.features: dict[Label, FeatureProfile] = {}
        self.sizes = Extent()
        self.others = Strings(look_of_payload)
        self._fields = {
            Label(stored_key(name, field), isinstance(field, Steps)): field
            for name, field in schema.items()
        }
        for label in self._fields:
            self._feature(label)

    def add(self, payloads: Spans) -> None:
        self.sizes.add(payloads.sizes)
        for stored in self._parsed(payloads):
            self._add_stored(stored)

    def _parsed(self, payloads: Spans) -> Iterator[Stored]:
        """The Examples among the payloads, in groups whose kinds agree."""
        if not len(payloads):
            return
        rows = np.arange(len(payloads))
        try:
            stored = parse(payloads, Wanted())
        except TooSparse:
            groups = np.array_split(rows, 2)
        except BadRows as bad:
            others = np.unique(bad.rows)
            self.messages["other"] += len(others)
            self.others.add(payloads[others])
            groups = [np.delete(rows, others)]
        else:
            groups = _groups_by_kind(stored)
            if len(groups) == 1:
                yield stored
                return
        for group in groups:
            yield from self._parsed(payloads[group])

    def _add_stored(self, stored: Stored) -> None:
        for key, lists in stored.features.items():
            feature = self._feature(Label(key, False))
            feature.records += int(np.count_nonzero(lists.row_kinds()))
            feature.add(lists)
        is_sequence = np.zeros(stored.count, np.bool_)
        for key, found in stored.feature_lists.items():
            is_present = np.ones(stored.count, np.bool_) if found.valid is None else found.valid
            is_sequence |= is_present
            feature = self._feature(Label(key, True))
            feature.records += int(is_present.sum())
            feature.steps.add(np.diff(found.offsets)[is_present])
            feature.add(found.steps)
        sequences = int(is_sequence.sum())
        self.messages += Counter(Example=stored.count - sequences, SequenceExample=sequences)

    def _feature(self, label: Label) -> FeatureProfile:
        if label not in self.features:
            self.features[label] = FeatureProfile(self._fields.get(label))
        return self.features[label]


def _groups_by_kind(stored: Stored) -> list[Values]:
    """The rows, divided so that records which differ in any feature's kind are apart."""
    has_kind: list[Flags] = []
    for lists in stored.features.values():
        if lists.kind == MIXED:
            has_kind += [lists.row_kinds() == kind for kind in KINDS]
    for found in stored.feature_lists.values():
        if found.steps.kind == MIXED:
            steps_before = (offsets_from_lengths(found.steps.row_kinds() == k) for k in KINDS)
            has_kind += [np.diff(before[found.offsets]) > 0 for before in steps_before]
    if not has_kind:
        return [np.arange(stored.count)]
    _, group_of, sizes = np.unique(has_kind, axis=1, return_inverse=True, return_counts=True)
    return np.split(np.argsort(group_of.ravel(), kind="stable"), np.cumsum(sizes)[:-1])
