"""What `tfrio inspect` reports: a `Survey`, the figures of numbers, and what the bytes hold.

It parses the payloads itself, so that it can also describe what no column could hold: records that
are not Examples, and features whose kind changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from tfrio._survey.content import Look, look_of, tensor_in
from tfrio._survey.inference import Extent, FeatureSurvey, Survey
from tfrio._survey.nested import Explorer, Value, look_of_payload
from tfrio._survey.statistics import Counts, Moments
from tfrio._wire.block import Block
from tfrio._wire.ranges import Flags, Spans, Values, offsets_from_lengths
from tfrio.schema._fields import Array, Field, Schema, leaf_of

_KINDS = {BYTES: "bytes", FLOAT: "float", INT: "int64"}
# The sample of other messages whose nested fields are listed.
_MOST_MESSAGES = 100
_MOST_REPEATS = 20
_MOST_STEPS = 500_000
_MOST_PATHS = 200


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
        return _describe_looks(self.sizes, self.looks)


def _describe_looks(sizes: Extent, looks: dict[str, str]) -> dict[str, Any]:
    return {
        "value_bytes": _bounds(sizes),
        "looks_like": list(looks),
        "sample": next(filter(None, looks.values()), None),
    }


class _FeatureProfile(FeatureSurvey):
    """`field` is the feature's field in the schema, which says how to read raw bytes as numbers."""

    def __init__(self, field: Field | None) -> None:
        super().__init__()
        self._field = field
        self._numbers = Extent()
        self._not_finite = 0
        self._moments, self._counts = Moments(), Counts()
        leaf = field and leaf_of(field)
        self._array = leaf if isinstance(leaf, Array) else None
        is_raw = self._array is not None and self._array.encoding in (None, "raw")
        self._strings = _Strings((lambda _: Look("raw")) if is_raw else look_of)

    def _add_values(self, kind: int, values: Any) -> None:
        array = self._array
        if kind == BYTES:
            self._strings.add(values)
            if array is None or array.encoding == "list":
                self._counts.add_strings(values)
            elif array.dtype.kind in "biuf":
                self._add_encoded(array, values)
        elif kind == INT and array is not None and array.dtype == np.uint64:
            self._add_numbers(values.view(np.uint64))
        else:
            self._add_numbers(values)

    def _add_encoded(self, array: Array, strings: Spans) -> None:
        if array.encoding == "tensor":
            tensors = [tensor_in(value) for value in strings.tolist()]
            parts = [t.reshape(-1) for t in tensors if t is not None and t.dtype == array.dtype]
            self._add_numbers(np.concatenate([np.empty(0, array.dtype), *parts]))
        else:
            whole = strings[strings.sizes % array.dtype.itemsize == 0]
            self._add_numbers(whole.joined().view(array.dtype.newbyteorder("<")))

    def _add_numbers(self, numbers: Values) -> None:
        if numbers.dtype.kind == "b":
            numbers = numbers.astype(np.uint8)
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            is_finite = np.isfinite(numbers)
            self._not_finite += len(numbers) - int(np.count_nonzero(is_finite))
            numbers = numbers[is_finite]
        self._numbers.add(numbers)
        self._moments.add(numbers)
        self._counts.add_numbers(numbers)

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
            **self._moments.summary(),
            **self._counts.summary(),
            **self._strings.summary(),
            "field": self._field and repr(self._field),
        }


class _NestedField:
    """The sampled values at one path of field numbers, in records that are not Examples."""

    def __init__(self) -> None:
        self.most_repeats = 0
        self._looks: dict[str, str] = {}
        self._sizes = Extent()
        self._examples: list[bytes] = []

    def add(self, value: Value) -> None:
        name, detail = value.look
        if not isinstance(value.content, bytes):
            self._looks.setdefault(
                name, f"{value.content:.7g}" if name == "float" else str(value.content)
            )
            return
        if value.content:
            self._looks.setdefault(name, "" if value.fields else detail)
        self._sizes.add(np.array([len(value.content)]))
        if name == "Example":
            self._examples.append(value.content)

    def summary(self) -> dict[str, Any]:
        examples = Profile({}, {})
        examples.add_payloads(Block.of(self._examples).payloads)
        return {
            "most_repeats": self.most_repeats,
            **_describe_looks(self._sizes, self._looks),
            "features": examples.summary()["features"],
        }


class _OtherRecords:
    """The records that are not Examples, and the nested fields of the first few."""

    def __init__(self) -> None:
        self._strings = _Strings(look_of_payload)
        self._explorer = Explorer(_MOST_STEPS, _MOST_REPEATS)
        self._explored = 0
        self._fields: dict[tuple[int, ...], _NestedField] = {}

    def add(self, payloads: Spans) -> None:
        self._strings.add(payloads)
        for payload in payloads[: _MOST_MESSAGES - self._explored].views():
            if self._explorer.is_spent:
                return
            self._explored += 1
            self._add_fields((), self._explorer.explore(payload.tobytes()))

    def _add_fields(self, parent: tuple[int, ...], message: Value) -> None:
        for number, repeats in message.fields.items():
            path = (*parent, number)
            if path not in self._fields and len(self._fields) == _MOST_PATHS:
                continue
            field = self._fields.setdefault(path, _NestedField())
            field.most_repeats = max(field.most_repeats, repeats.total)
            for value in repeats.first:
                field.add(value)
                self._add_fields(path, value)

    def summary(self) -> dict[str, Any]:
        fields = {".".join(map(str, p)): self._fields[p].summary() for p in sorted(self._fields)}
        return {**self._strings.summary(), "sampled": self._explored, "fields": fields}


class Profile(Survey):
    """Describes records of any sort. It lists a feature of `schema` even if no record has it.

    Args:
        is_wanted: Says whether to describe a feature that `schema` lacks.
    """

    def __init__(
        self,
        schema: Schema,
        class_names: Mapping[str, Sequence[str]],
        is_wanted: Callable[[str], bool] = lambda key: True,
    ) -> None:
        super().__init__()
        self._class_names = class_names
        self._is_wanted = is_wanted
        self._messages: Counter[str] = Counter()
        self._sizes = Extent()
        self._others = _OtherRecords()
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
            features = every | dict(features_of(stored))
            self.keys.update(feature.key for feature in features)
            wanted = {
                feature: lists
                for feature, lists in features.items()
                if feature in self._profiles or self._is_wanted(feature.key)
            }
            self.add(wanted, stored.count)
            is_sequence = np.zeros(stored.count, np.bool_)
            for found in stored.feature_lists.values():
                is_sequence |= True if found.valid is None else found.valid
            sequences = int(np.count_nonzero(is_sequence))
            self._messages += Counter(Example=stored.count - sequences, SequenceExample=sequences)

    def summary(self) -> dict[str, Any]:
        """The figures as JSON values, under the keys that `tfrio inspect --json` prints."""
        features = {}
        for feature_key, name in names_of(self._profiles).items():
            features[name] = self._profiles[feature_key].summary(feature_key.is_steps, self.records)
            if name in self._class_names:
                features[name]["class_names"] = list(self._class_names[name])
        return {
            "record_bytes": _bounds(self._sizes),
            "messages": dict(sorted(self._messages.items())),
            "other": self._others.summary() if self._messages["other"] else None,
            "features": features,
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
