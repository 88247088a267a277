"""`tfrio diff`: comparing two datasets by value, record by record, in one pass over each.

If both have a schema, each is decoded by its own, so encodings and the widths of dtypes do not
matter. Otherwise, and for any feature that a schema leaves out, the stored lists are compared.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfrio._columns import Column, insert_missing, present_rows, rows_of, valid_rows
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.feature_lists import TooSparse, key_of
from tfrio._read.columns import may_select, select_names
from tfrio._read.message_json import drop_unknown_fields
from tfrio._read.reader import Reader
from tfrio._row_errors import BadRows
from tfrio._wire.block import Block
from tfrio._wire.ranges import Flags, Ints, Values, object_array
from tfrio.ragged import Ragged
from tfrio.schema._fields import Steps, undecoded

MOST_SHOWN = 10
PAYLOAD = "$payload"  # stands for the whole of a record that features do not account for
_FAMILIES = {"b": "i", "u": "i"}  # dtype kinds that are compared as integers


class Mismatch(NamedTuple):
    """A feature of one record, with its value on each side. A missing value is None."""

    record: int
    feature: str
    first: object
    second: object


@dataclass
class Differences:
    """How two datasets differ. Only the records that both have are compared.

    Attributes:
        counts: The number of records in each.
        records: How many of the compared records differ.
        changed, only_first, only_second: For each feature, in how many records it has two
            different values, or is on one side alone.
        classes: The features whose classes the two name differently.
        shown: The first few mismatches.
    """

    counts: list[int] = field(default_factory=lambda: [0, 0])
    records: int = 0
    changed: Counter[str] = field(default_factory=Counter)
    only_first: Counter[str] = field(default_factory=Counter)
    only_second: Counter[str] = field(default_factory=Counter)
    classes: list[str] = field(default_factory=list)
    shown: list[Mismatch] = field(default_factory=list)

    @property
    def are_none(self) -> bool:
        return self.counts[0] == self.counts[1] and not self.records and not self.classes


def find_differences(first: Reader, second: Reader, columns: Sequence[str] | None) -> Differences:
    """Compare the named features of two datasets, or all that their records hold."""
    comparer = _Comparer(first, second, columns)
    found = comparer.found
    for one, other in _align(first.blocks(), second.blocks(), found.counts):
        comparer.add(one, other)
    if columns is not None and min(found.counts):
        select_names(columns, comparer.names, "no record has it")
    class_names = second.description.class_names
    for name, names in first.description.class_names.items():
        if may_select(columns, name) and class_names.get(name, names) != names:
            found.classes.append(name)
    return found


def _align(
    first: Iterator[Block], second: Iterator[Block], counts: list[int]
) -> Iterator[tuple[Block, Block]]:
    """Yield pairs of equally long blocks, and count the records of each side in `counts`."""
    one, other = next(first, None), next(second, None)
    while one is not None and other is not None:
        size = min(len(one), len(other))
        yield one[:size], other[:size]
        counts[:] = counts[0] + size, counts[1] + size
        one = one[size:] if size < len(one) else next(first, None)
        other = other[size:] if size < len(other) else next(second, None)
    counts[0] += len(one or ()) + sum(map(len, first))
    counts[1] += len(other or ()) + sum(map(len, second))


class _Key(NamedTuple):
    """Two columns are compared only if all of this agrees."""

    name: str
    is_steps: bool
    has_field: bool


class _Side:
    """Decodes one dataset's records, with images left as files."""

    def __init__(self, reader: Reader, uses_schema: bool) -> None:
        self._reader = reader
        self.schema = undecoded(reader.decoding.schema or {}) if uses_schema else {}
        self._decoder = reader.decoding.with_schema(self.schema).new_decoder()
        self._described = {key_of(name, field) for name, field in self.schema.items()}

    def decode(self, block: Block) -> dict[_Key, Column]:
        stored = SchemalessDecoder(None).decode(block.payloads)
        columns: dict[_Key, Column] = {
            _Key(feature.key, feature.is_steps, False): column
            for feature, column in stored.items()
            if feature not in self._described
        }
        if not self.schema:
            return columns
        try:
            decoded = self._decoder.decode(block.payloads)
        except BadRows:
            list(self._reader.map(self._decoder, blocks=[block]))  # raises with the record's place
            raise
        for name, column in decoded.items():
            columns[_Key(name, isinstance(self.schema[name], Steps), True)] = column
        return columns


class _Comparer:
    """Compares pairs of blocks, in order.

    Attributes:
        names: The features that it has met, if only some are compared.
    """

    def __init__(self, first: Reader, second: Reader, columns: Sequence[str] | None) -> None:
        uses_schemas = first.decoding.schema is not None and second.decoding.schema is not None
        self._first, self._second = _Side(first, uses_schemas), _Side(second, uses_schemas)
        self._columns = columns
        self._reads_alike = (
            self._first.schema == self._second.schema
            and first.decoding.stored == second.decoding.stored
        )
        self.names: set[str] = set()
        self.found = Differences()

    def add(self, one: Block, other: Block) -> None:
        rows = np.arange(len(one), dtype=np.int64)
        if self._reads_alike and self._columns is None:  # equal bytes need no decoding
            rows = rows[one.payloads.objects() != other.payloads.objects()]
        if len(rows):
            self._compare(one[rows], other[rows], rows + self.found.counts[0])

    def _compare(self, one: Block, other: Block, positions: Ints) -> None:
        try:
            first, second = self._first.decode(one), self._second.decode(other)
        except (BadRows, TooSparse):
            if len(one) > 1:
                for half in (slice(len(one) // 2), slice(len(one) // 2, None)):
                    self._compare(one[half], other[half], positions[half])
                return
            first, second = {}, {}  # no column can hold this record, so its bytes are compared
            is_opaque = np.ones(1, np.bool_)
        else:
            is_opaque = np.zeros(len(one), np.bool_)
            if self._columns is None:
                is_opaque = _have_unknown_fields(one) | _have_unknown_fields(other)
        if self._columns is not None:
            self.names.update(key.name for key in first | second)
            first, second = self._select(first), self._select(second)
        if is_opaque.any():
            key = _Key(PAYLOAD, True, True)
            first[key] = insert_missing(one.payloads[is_opaque].objects(), ~is_opaque)
            second[key] = insert_missing(other.payloads[is_opaque].objects(), ~is_opaque)
        self._tally(first, second, positions)

    def _select(self, columns: dict[_Key, Column]) -> dict[_Key, Column]:
        return {key: c for key, c in columns.items() if may_select(self._columns, key.name)}

    def _tally(
        self, first: dict[_Key, Column], second: dict[_Key, Column], positions: Ints
    ) -> None:
        found = self.found
        absent = np.full(len(positions), None)
        any_differs = np.zeros(len(positions), np.bool_)
        for key in sorted(first | second):
            one, other = first.get(key, absent), second.get(key, absent)
            differs = find_unequal_rows(one, other)
            if not differs.any():
                continue
            any_differs |= differs
            in_first, in_second = valid_rows(one), valid_rows(other)
            found.changed[key.name] += int(np.count_nonzero(differs & in_first & in_second))
            found.only_first[key.name] += int(np.count_nonzero(in_first & ~in_second))
            found.only_second[key.name] += int(np.count_nonzero(in_second & ~in_first))
            if found.records < MOST_SHOWN:
                rows = np.flatnonzero(differs)[:MOST_SHOWN]
                values = zip(rows, rows_of(one[rows]), rows_of(other[rows]), strict=True)
                found.shown += [Mismatch(int(positions[r]), key.name, a, b) for r, a, b in values]
                found.shown.sort(key=lambda mismatch: mismatch[:2])
                del found.shown[MOST_SHOWN:]
        found.records += int(np.count_nonzero(any_differs))


def _have_unknown_fields(block: Block) -> Flags:
    """Return which Examples also hold fields that the format does not define."""
    from tfrio.proto._pool import Record

    records = map(Record.FromString, block.payloads.tolist())
    return np.fromiter(map(drop_unknown_fields, records), np.bool_, len(block))


def find_unequal_rows(one: Column, other: Column) -> Flags:
    """Return which rows of two equally long columns differ in presence, shape or any value."""
    in_one, in_other = valid_rows(one), valid_rows(other)
    differs: Flags = in_one != in_other
    in_both = in_one & in_other
    if in_both.any():
        differs[in_both] = _compare_present(
            present_rows(one[in_both]), present_rows(other[in_both])
        )
    return differs


def _compare_present(one: Column, other: Column) -> Flags:
    count = len(one)
    if _holds_arrays(one) or _holds_arrays(other):
        return np.array([_are_unequal(a, b) for a, b in zip(one, other, strict=True)], np.bool_)
    if isinstance(one, Ragged) or isinstance(other, Ragged):
        return _compare_lists(one, other)
    if one.shape != other.shape:
        return np.ones(count, np.bool_)
    if not one.size:
        return np.zeros(count, np.bool_)
    is_equal = _are_equal_values(one.reshape(-1), other.reshape(-1))
    return np.asarray(~is_equal.reshape(count, -1).all(axis=1))


def _holds_arrays(column: Column) -> bool:
    """Return whether each row is an array of its own, because their shapes vary."""
    if isinstance(column, Ragged) or column.ndim > 1:
        return False
    return isinstance(column[0], np.ndarray | Ragged)


def _are_unequal(one: object, other: object) -> bool:
    return bool(_compare_present(_as_column(one), _as_column(other))[0])


def _as_column(row: object) -> Column:
    if isinstance(row, Ragged):
        return Ragged(row, [0, len(row)])
    if isinstance(row, bytes | str):
        return object_array([row])
    return np.asarray(row)[np.newaxis]


def _compare_lists(one: Column, other: Column) -> Flags:
    if any(isinstance(column, np.ndarray) and column.ndim == 1 for column in (one, other)):
        return np.ones(len(one), np.bool_)  # a scalar is not a list
    one, other = _as_ragged(one), _as_ragged(other)
    differs: Flags = one.lengths != other.lengths
    rows = np.flatnonzero(~differs)
    one, other = one[rows], other[rows]
    differs[np.repeat(rows, one.lengths)[find_unequal_rows(one.values, other.values)]] = True
    return differs


def _as_ragged(column: Column) -> Ragged:
    if isinstance(column, Ragged):
        return column
    count, width, *shape = column.shape
    return Ragged(column.reshape(count * width, *shape), np.arange(count + 1) * width)


def _are_equal_values(one: Values, other: Values) -> Flags:
    """Compare exactly. NaN equals NaN, and an integer never equals a float."""
    family, other_family = (_FAMILIES.get(a.dtype.kind, a.dtype.kind) for a in (one, other))
    is_equal: Flags
    if family != other_family:
        is_equal = np.zeros(len(one), np.bool_)
    elif family == "O":
        is_equal = _encode(one) == _encode(other)
    elif family == "c":
        is_equal = _are_equal_values(one.real, other.real) & _are_equal_values(one.imag, other.imag)
    elif family == "f":
        is_equal = (one == other) | (np.isnan(one) & np.isnan(other))
    else:  # numpy's common type could round or overflow, so each side must convert to the other
        is_equal = (one.astype(other.dtype) == other) & (other.astype(one.dtype) == one)
        if family == "i":
            is_equal &= (one < 0) == (other < 0)
        else:
            is_equal |= np.isnat(one) & np.isnat(other)
    return is_equal


def _encode(strings: Values) -> Values:
    if isinstance(strings[0], bytes):
        return strings
    return object_array([text.encode() for text in strings])
