"""What `tfrio inspect` reports: a `Survey`, the ranges of numbers, and what the bytes hold.

It parses the payloads itself, so that it can also describe what no column could hold: records that
are not Examples, and features whose kind changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfrio._example.decode.schemaless import names_of
from tfrio._example.feature_lists import (
    BYTES,
    FLOAT,
    INT,
    MIXED,
    FeatureKey,
    Stored,
    TooSparse,
    Wanted,
    features_of,
    key_of,
)
from tfrio._example.parse import parse
from tfrio._row_errors import BadRows
from tfrio._survey.content import Look, look_of, look_of_payload
from tfrio._survey.inference import Extent, FeatureSurvey, Survey
from tfrio._wire.ranges import Flags, Spans, Values, offsets_from_lengths
from tfrio.schema._fields import Array, Field, Schema, leaf_of

_KINDS = {BYTES: "bytes", FLOAT: "float", INT: "int64"}


class _Strings:
    """The sizes of byte strings, and the looks of a sample of them.

    Formats differ in their first byte. So the sample is the first string to start with each byte,
    and the last string of every block.
    """

    def __init__(self, look: Callable[[bytes], Look]) -> None:
        self.sizes = Extent()
        self.looks: dict[str, str] = {}  # each format, with its first value's detail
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

    def summary(self) -> dict[str, Any]:
        return {
            "value_bytes": _bounds(self.sizes),
            "looks_like": list(self.looks),
            "sample": next(filter(None, self.looks.values()), None),
        }


class _FeatureProfile(FeatureSurvey):
    """`field` is the feature's field in the schema, which says how to read raw bytes as numbers."""

    def __init__(self, field: Field | None) -> None:
        super().__init__()
        self._field = field
        self._numbers = Extent()
        self._not_finite = 0
        leaf = field and leaf_of(field)
        is_raw = isinstance(leaf, Array) and leaf.encoding == "raw"
        self._strings = _Strings((lambda _: Look("raw")) if is_raw else look_of)
        is_ordered = isinstance(leaf, Array) and leaf.dtype.kind in "iuf"
        self._raw_dtype = leaf.dtype if isinstance(leaf, Array) and is_raw and is_ordered else None

    def _add_values(self, kind: int, values: Any) -> None:
        if kind != BYTES:
            self._add_numbers(values)
            return
        self._strings.add(values)
        if self._raw_dtype is not None and not (values.sizes % self._raw_dtype.itemsize).any():
            self._add_numbers(values.joined().view(self._raw_dtype.newbyteorder("<")))

    def _add_numbers(self, numbers: Values) -> None:
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            is_finite = np.isfinite(numbers)
            self._not_finite += len(numbers) - int(np.count_nonzero(is_finite))
            numbers = numbers[is_finite]
        self._numbers.add(numbers)

    def summary(self, is_steps: bool, examples: int) -> dict[str, Any]:
        kinds = {_KINDS[kind]: count for kind, count in self.kinds.most_common()}
        return {
            "kind": "mixed" if len(kinds) > 1 else next(iter(kinds), None),
            "kinds": kinds,
            "feature_list": is_steps,
            "steps": _bounds(self.steps),
            "lengths": _bounds(self.lengths),
            "missing": (examples - self.records) / max(examples, 1),
            "range": _bounds(self._numbers),
            "not_finite": self._not_finite,
            **self._strings.summary(),
            "field": self._field and repr(self._field),
        }


class Profile(Survey):
    """Describes records of any sort. It lists a feature of `schema` even if no record has it."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._messages: Counter[str] = Counter()
        self._sizes = Extent()
        self._others = _Strings(look_of_payload)
        self._profiles = {
            key_of(name, field): _FeatureProfile(field) for name, field in schema.items()
        }
        self.features.update(self._profiles)

    def _new_feature(self, feature_key: FeatureKey) -> FeatureSurvey:
        return self._profiles.setdefault(feature_key, _FeatureProfile(None))

    def add_payloads(self, payloads: Spans) -> None:
        self._sizes.add(payloads.sizes)
        for stored in self._parsed(payloads):
            # A key whose lists all lack a type is listed too.
            every = {FeatureKey(key, False): lists for key, lists in stored.features.items()}
            self.add(every | dict(features_of(stored)), stored.count)
            is_sequence = np.zeros(stored.count, np.bool_)
            for found in stored.feature_lists.values():
                is_sequence |= True if found.valid is None else found.valid
            sequences = int(np.count_nonzero(is_sequence))
            self._messages += Counter(Example=stored.count - sequences, SequenceExample=sequences)

    def summary(self) -> dict[str, Any]:
        """The figures as JSON values, under the keys that `tfrio inspect --json` prints."""
        return {
            "record_bytes": _bounds(self._sizes),
            "messages": dict(sorted(self._messages.items())),
            "other": self._others.summary() if self._messages["other"] else None,
            "features": {
                name: self._profiles[feature_key].summary(feature_key.is_steps, self.records)
                for feature_key, name in names_of(self._profiles).items()
            },
        }

    def _parsed(self, payloads: Spans) -> Iterator[Stored]:
        """The Examples among the payloads, in groups whose kinds agree."""
        if not len(payloads):
            return
        rows = np.arange(len(payloads), dtype=np.int64)
        try:
            stored = parse(payloads, Wanted())
        except TooSparse:
            groups = np.array_split(rows, 2)
        except BadRows as bad:
            others = np.unique(bad.rows)
            self._messages["other"] += len(others)
            self._others.add(payloads[others])
            groups = [np.delete(rows, others)]
        else:
            groups = _groups_by_kind(stored)
            if len(groups) == 1:
                yield stored
                return
        for group in groups:
            yield from self._parsed(payloads[group])


def _groups_by_kind(stored: Stored) -> list[Values]:
    """The rows, divided so that records which differ in any feature's kind are apart."""
    has_kind: list[Flags] = []
    for lists in stored.features.values():
        if lists.kind == MIXED:
            has_kind += [lists.row_kinds() == kind for kind in _KINDS]
    for found in stored.feature_lists.values():
        if found.steps.kind == MIXED:
            steps_before = (offsets_from_lengths(found.steps.row_kinds() == k) for k in _KINDS)
            has_kind += [np.diff(before[found.offsets]) > 0 for before in steps_before]
    if not has_kind:
        return [np.arange(stored.count, dtype=np.int64)]
    _, group_of, sizes = np.unique(has_kind, axis=1, return_inverse=True, return_counts=True)
    return np.split(np.argsort(group_of.ravel(), kind="stable"), np.cumsum(sizes)[:-1])


def _bounds(extent: Extent) -> list[float] | None:
    """The ends as Python numbers. A float32 keeps its shortest digits: 0.1, not 0.10000000149."""
    if extent.bounds is None:
        return None
    return [int(end) if end.dtype.kind in "iu" else float(str(end)) for end in extent.bounds]
