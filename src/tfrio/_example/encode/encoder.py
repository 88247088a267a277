"""Examples and columns to framed records, under a schema that is part declared and part inferred.

`Encoder.add` takes one example at a time, and `Encoder.encode` takes columns. `Chunker` feeds it
long columns a block at a time.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from tfrio._columns import (
    GivenBatch,
    GivenColumn,
    bytes_in,
    examples_of,
    is_masked,
    missing_rows,
    numbered_rows,
    ragged_of_width,
    rows_of,
    with_values,
)
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.encode import from_columns, from_values, nested, sizes
from tfrio._example.encode.from_columns import is_numeric
from tfrio._example.encode.from_values import Cell
from tfrio._example.encode.serialise import serialise
from tfrio._example.encode.writer_schema import Basis, Slots
from tfrio._example.feature_lists import (
    BYTES,
    NO_KIND,
    Lists,
    StepLists,
    Stored,
    TooSparse,
    Wanted,
)
from tfrio._example.parse import parse
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._row_errors import BadRows
from tfrio._wire.block import BLOCK_BYTES, MOST_BLOCK_BYTES, Block, Frames, block_bytes_for, rows_in
from tfrio._wire.ranges import Flags, Spans, Values
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Bytes, Image, Schema, Steps, Text, leaf_of, named_sizes, stored_key

_CELL_BYTES = 16  # an estimate of what each feature adds to a record, beyond its strings and lists
# Threads wait for each other at the end of a block, so a block should hold many images.
_IMAGE_BLOCK_BYTES = 1 << 24
# A block of short rows needs temporary arrays several times its size, so a smaller block stays in
# the cache. Measured by the "table" and "strings" benchmarks.
_SHORT_ROW_BYTES = 1 << 10
_CHECKED_IMAGES = 64  # records with images or tensors that `admit_all` decodes at once


class Encoder:
    """Checks each example as it comes, and encodes them a block at a time.

    A call that raises changes neither the schema nor the examples that are waiting.

    Args:
        inferred: Fields of earlier records, which may still widen.
        count: The number of those records.
        float32: Store inferred float64 features as float32.
    """

    def __init__(
        self,
        declared: Schema,
        inferred: Schema,
        threads: int,
        count: int = 0,
        float32: bool = False,
    ) -> None:
        has_images = any(isinstance(leaf_of(field), Image) for field in declared.values())
        self.block_bytes = _IMAGE_BLOCK_BYTES if has_images else BLOCK_BYTES
        self._threads = threads
        self._slots = Slots(declared, inferred, count, float32)
        self._sized = sizes.fields_naming_sizes(self.schema)
        self._waiting: list[dict[str, Cell]] = []
        self._waiting_bytes = 0

    @property
    def count(self) -> int:
        """The records accepted so far."""
        return self._slots.records

    @count.setter
    def count(self, count: int) -> None:
        self._slots.records = count

    @property
    def schema(self) -> Schema:
        return self._slots.schema

    @property
    def declared(self) -> Schema:
        return self._slots.declared

    @property
    def takes_spans(self) -> set[str]:
        """The features whose strings `encode` accepts as a `Ragged` over `Spans`, unchecked."""
        return set() if self._sized else self._slots.typed

    @property
    def is_full(self) -> bool:
        """Whether a block's worth of examples is waiting."""
        return self._waiting_bytes >= self.block_bytes

    def add(self, example: Mapping[str, Any], is_flat: bool = False) -> None:
        """Check one example, and keep it until `drain`."""
        slots = self._slots
        by_name, moment = slots.by_name, len(slots.changes)
        row = {}
        size = _CELL_BYTES * (len(example) + 1)
        name = None
        try:
            if self._sized:
                example, is_flat = self._flattened(example), True
                example = sizes.with_sizes(example, self._sized, slots.declared)
            for name, value in example.items():
                try:
                    cell = by_name[name].shortcuts[type(value)](value)
                except KeyError:
                    cell = None
                if cell is None:
                    if not is_flat and self._is_nested(name, value, example):
                        slots.undo(moment)
                        self.add(self._flattened(example), is_flat=True)
                        return
                    cell = slots.cell(name, value)
                    if cell is None:
                        continue
                row[name] = cell
                kind = type(cell)
                if kind is bytes:
                    size += len(cell)
                elif kind is not int and kind is not float:
                    size += from_values.weight(cell)
            name = None
            if len(row) < len(by_name):
                slots.note_absent(row.keys())
            if size >= MAX_RECORD_BYTES // 2:  # it may be too large: encode it to find out
                self._frames([row])
        except BaseException as error:
            slots.undo(moment)
            _locate(error, name, self.count)
            raise
        self._waiting.append(row)
        self._waiting_bytes += size
        slots.records += 1

    def _is_nested(self, name: str, value: Any, example: Mapping[str, Any]) -> bool:
        """Whether the value holds dicts, or is None or `[]` where other examples have dicts."""
        slots = self._slots
        if name not in slots.groups or not nested.is_blank(value):
            return nested.holds_dicts(value)
        is_feature = name in slots.by_name and slots.by_name[name].is_known
        return not is_feature and example.keys().isdisjoint(slots.groups[name])

    def _flattened(self, example: Mapping[str, Any]) -> dict[str, Any]:
        flat = nested.flattened(example.items())
        for name in flat.keys() - example.keys():
            self._slots.note_part(name)
        for name in [n for n, value in flat.items() if self._is_nested(n, value, flat)]:
            if flat.pop(name) is not None:
                flat |= dict.fromkeys(self._slots.groups[name], ())
        return flat

    def drain(self) -> Frames | None:
        """The examples that are waiting, if there are any."""
        frames = self._frames(self._waiting) if self._waiting else None
        self._waiting, self._waiting_bytes = [], 0
        return frames

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo every call in the block if one fails. No example may be waiting at the start."""
        moment, count, sized = len(self._slots.changes), self.count, self._sized
        try:
            yield
        except BaseException:
            self._slots.undo(moment)
            self.count, self._sized, self._waiting, self._waiting_bytes = count, sized, [], 0
            raise

    def encode(self, columns: GivenBatch, count: int, first: int) -> Frames:
        """Encode `count` rows, which errors number from `first`. No example may be waiting."""
        with self.all_or_nothing():
            if self._sized:
                return self.encode_examples(examples_of(columns, count), first)
            found = {}
            name = None
            try:
                for name, column in columns.items():
                    found[name] = store_whole(self._slots, name, column)
                name = None
                self._slots.note_absent(found.keys())
                frames = self._serialise(found, count)
            except BadRows as bad:
                raise _locate(bad.explain(0), name, first + int(bad.rows[0])) from None
            except Error as error:
                raise _locate(error, name, first) from None
            self.count += count
            return frames

    def imply(self, fields: Schema) -> None:
        """Take the fields that a table's types imply, for features that are not declared."""
        for name, field in fields.items():
            self._slots.imply(name, field)
        if self._sized or any(named_sizes(leaf_of(field).shape) for field in fields.values()):
            self._sized = sizes.fields_naming_sizes(self.schema)

    def declare_from(self, columns: GivenBatch) -> None:
        """Infer fields from the columns' dtypes and shapes, without encoding any row."""
        for name, column in columns.items():
            if isinstance(column, list):
                self._slots.cell(name, None)
            else:
                self._slots.widened_for(name, column)

    def look_past_empty_lists(self, columns: GivenBatch) -> None:
        """Infer the field of each column that starts with empty lists from its first real value.

        Otherwise the first block could be written before the column's type is known.
        """
        found = {name: _find_value_after_empty_lists(column) for name, column in columns.items()}
        if any(value is not None for value in found.values()):
            for name, value in found.items():  # all of them, so that the schema keeps their order
                with suppress(Error):  # it is raised again, with its record, when that is encoded
                    self._slots.cell(name, value)

    def admit(self, payload: bytes) -> bool:
        """Count a serialised record, which must fit the schema. Returns whether there is one."""
        has_schema = bool(self._slots.by_name)
        if has_schema and not self._slots.plainly_fits(payload):
            return self.admit_all(Block.of([payload]).payloads)
        self._slots.records += 1
        return has_schema

    def admit_all(self, payloads: Spans) -> bool:
        """Do as `admit` does for each payload in turn, but many times faster.

        If one is refused, `count` includes those before it.
        """
        if not self._slots.by_name:
            self.count += len(payloads)
            return False
        decoder = SchemaDecoder(self.schema)
        # Checking a record decodes it, and the values of one block must fit in memory.
        rows = _CHECKED_IMAGES if decoder.expands else rows_in(MOST_BLOCK_BYTES, decoder.row_bytes)
        for start in range(0, len(payloads), rows):
            self._admit_block(payloads[start : start + rows])
        return True

    def _admit_block(self, payloads: Spans) -> None:
        """Admit the payloads together, or else in halves, down to the first that is refused."""
        try:
            with self.all_or_nothing():
                self._slots.fit(parse(payloads, Wanted()))
        except (BadRows, TooSparse, Error) as trouble:
            if len(payloads) == 1:
                error = trouble.explain(0) if isinstance(trouble, BadRows) else trouble
                raise _locate(error, None, self.count) from None
            self._admit_block(payloads[: len(payloads) // 2])
            self._admit_block(payloads[len(payloads) // 2 :])
        else:
            self.count += len(payloads)

    def encode_examples(self, examples: Iterable[Mapping[str, Any]], first: int) -> Frames:
        """As `encode`, for one or more examples."""
        with self.all_or_nothing():
            before, self.count = self.count, first
            for example in examples:
                self.add(example, is_flat=True)
            self.count += before - first
            frames = self.drain()
        assert frames is not None
        return frames

    def _frames(self, rows: list[dict[str, Cell]]) -> Frames:
        """Encoding costs time for each feature in each row, so sparse rows go a few at a time."""
        names = set().union(*rows)
        try:
            TooSparse.check(len(names), len(rows), sum(map(len, rows)))
            found = {name: [row.get(name) for row in rows] for name in sorted(names)}
            return self._serialise(found, len(rows))
        except TooSparse:
            halves = [self._frames(rows[: len(rows) // 2]), self._frames(rows[len(rows) // 2 :])]
            return Frames.around(Spans.of([p for half in halves for p in half.payloads.tolist()]))
        except BadRows as bad:
            raise bad.explain(0) from None

    def _serialise(self, found: Mapping[str, Content], count: int) -> Frames:
        stored = Stored(count, {}, {})
        for name, lists in found.items():
            slot = self._slots[name]
            if isinstance(lists, list):
                lists = from_values.gather(slot.field, lists, self._threads)
            if isinstance(lists, StepLists):
                stored.feature_lists[stored_key(name, slot.field)] = lists
                continue
            if slot.basis is Basis.ONLY_EMPTY:
                slot = self._slots.put(slot.settle_empty_lists())
                if not slot.is_assumed:
                    lists.kind = NO_KIND
            stored.features[stored_key(name, slot.field)] = lists
        return serialise(stored)


def _find_value_after_empty_lists(column: GivenColumn) -> Any:
    """Return the first value that has a type, if an empty list comes before it. Otherwise None."""
    if not nested.is_list(column):
        return None
    has_empty_list = False
    for value in column:
        if not nested.is_blank(value):
            return value if has_empty_list else None
        has_empty_list = has_empty_list or value is not None
    return None


def _locate(error: Any, feature: Any, record: int) -> Any:
    """Add the place to one of our errors, where it has none yet."""
    if isinstance(error, Error):
        if error.feature is None and isinstance(feature, str):
            error.feature = feature
        if error.record is None:
            error.record = record
    return error


Content: TypeAlias = Lists | StepLists | list[Cell]


def store_whole(slots: Slots, name: str, column: GivenColumn) -> Content:
    """A column's feature lists, or else its cells. Rejects the first row that does not fit."""
    if isinstance(column, Ragged) and _spans_in(column) is not None:
        _note_missing(slots, name, missing_rows(column))
        return Lists(BYTES, column)
    if from_columns.is_numeric(column):
        slot = slots.widened_for(name, column)
        # A number that would be rounded sends the column row by row, which finds its record.
        is_exact = slots.find_rounded(slot, column) is None
        if is_exact and from_columns.is_vectorisable(slot.field, column):
            _note_missing(slots, name, from_columns.missing_in(column))
            return from_columns.store_column(slot.field, column)
    elif isinstance(column, Ragged):
        strings = _ragged_strings(slots, name, column)
        if strings is not None:
            _note_missing(slots, name, missing_rows(column))
            return strings
    return _cells(slots, name, column)


def _spans_in(column: GivenColumn) -> Spans | None:
    """The strings of a column that holds them as they are stored. See `Encoder.takes_spans`."""
    if isinstance(column, Ragged) and isinstance(column.values, Spans):
        return column.values
    return None


def _known_bytes(column: GivenColumn) -> int:
    spans = _spans_in(column)
    return bytes_in(column) if spans is None else int(spans.sizes.sum())


def _is_flat_strings(column: GivenColumn) -> TypeGuard[Values]:
    if not isinstance(column, np.ndarray) or is_masked(column):
        return False
    return column.dtype.kind in "OSUT" and column.ndim == 1


def _ragged_strings(slots: Slots, name: str, column: Ragged) -> Lists | StepLists | None:
    """The feature lists for strings that are all `bytes` or all `str`. None for any others."""
    if not _is_flat_strings(column.values):
        return None
    strings = column.values.tolist()
    types = set(map(type, strings))
    if types not in ({bytes}, {str}):
        return None
    field = slots.widened_for(name, ragged_of_width(column.values[:1], 1, 1)).field
    leaf = leaf_of(field)
    if not isinstance(leaf, Bytes if bytes in types else Text) or vars(leaf)["encoding"] != "list":
        return None
    if leaf.shape != (() if isinstance(field, Steps) else (None,)):
        return None
    try:
        spans = Spans.of(strings if bytes in types else list(map(str.encode, strings)))
    except UnicodeError:
        return None
    if isinstance(field, Steps):
        steps = Lists(BYTES, ragged_of_width(spans, len(spans), 1))
        return StepLists(steps, column.offsets, column.valid)
    return Lists(BYTES, with_values(column, spans))


def _cells(slots: Slots, name: str, column: GivenColumn) -> list[Cell]:
    values: list[Any] = column.tolist() if _is_flat_strings(column) else list(rows_of(column))
    cells: list[Cell] = []
    try:
        cells.append(_convert_value(slots, name, values[0]))
        if len(set(map(type, values))) == 1 and cells[0] is not None:
            shortcut = slots[name].shortcuts.get(type(values[0]), from_values.no_shortcut)
            quickly = values if shortcut is bytes else list(map(shortcut, values))
            if None not in quickly:
                return quickly
        for value in values[1:]:
            cell = slots[name].shortcuts.get(type(value), from_values.no_shortcut)(value)
            cells.append(_convert_value(slots, name, value) if cell is None else cell)
    except Error as error:
        raise BadRows.each({len(cells): error}) from None
    return cells


def _convert_value(slots: Slots, name: str, value: Any) -> Cell:
    """Return the cell for one value of a column. A missing one makes the field optional."""
    cell = slots.cell(name, value)
    if cell is None and slots[name].is_required:
        slots.put(slots[name].allow_absence())
    return cell


def _note_missing(slots: Slots, name: str, is_missing: Flags | None) -> None:
    if is_missing is not None:
        try:
            slots.put(slots[name].allow_absence())
        except SchemaError as error:
            raise BadRows.each({int(is_missing.argmax()): error}) from None


_FIRST_ROWS = 16  # to measure, where the size of a row is not known
_MANY_COLUMNS = 256


class Chunker:
    """Encodes long columns about a block at a time, estimating a row's size from the last block."""

    def __init__(self, encoder: Encoder, columns: GivenBatch, count: int) -> None:
        self._encoder = encoder
        self._columns = columns
        self._first_record = encoder.count
        self._block_bytes = max(encoder.block_bytes, block_bytes_for(len(columns)))
        self._row_bytes = sum(map(_known_bytes, columns.values())) / max(count, 1)
        is_measured = all(is_numeric(c) or _spans_in(c) is not None for c in columns.values())
        self._rows = self._rows_for(4 * self._row_bytes)
        self._rows = self._rows if is_measured else min(self._rows, _FIRST_ROWS)
        self._is_sparse = _is_sparse(columns, count)
        encoder.look_past_empty_lists(columns)
        if not count:
            encoder.declare_from(columns)
        elif self._is_sparse:
            encoder.declare_from({n: c for n, c in columns.items() if is_numeric(c)})

    def _rows_for(self, row_bytes: float) -> int:
        row_bytes = max(row_bytes, self._row_bytes, 16 * len(self._columns), 1)
        is_short = row_bytes < _SHORT_ROW_BYTES
        return max(
            int((self._encoder.block_bytes if is_short else self._block_bytes) / row_bytes), 1
        )

    def frames(self, start: int, stop: int) -> Iterator[Frames]:
        """Rows `start` to `stop`."""
        if self._is_sparse:
            yield from self._sparse_frames(start, stop)
            return
        while start < stop:
            end = min(start + self._rows, stop)
            chunk = {name: column[start:end] for name, column in self._columns.items()}
            frames = self._encoder.encode(chunk, end - start, self._first_record + start)
            self._rows = min(self._rows_for(len(frames.content) / len(frames)), 64 * self._rows)
            for column in chunk.values():
                _release_pages(column)
            yield frames
            start = end

    def _sparse_frames(self, start: int, stop: int) -> Iterator[Frames]:
        """By way of examples, which hold only the values that are present."""
        examples: list[dict[str, Any]] = [{} for _ in range(start, stop)]
        for name, column in self._columns.items():
            part = column[start:stop]
            numbers, rows = (
                numbered_rows(part) if isinstance(part, Ragged) else (None, rows_of(part))
            )
            for at, row in enumerate(rows) if numbers is None else zip(numbers, rows, strict=True):
                examples[at][name] = row
        step = max(int(self._block_bytes / max(self._row_bytes, _CELL_BYTES)), 1)
        for at in range(0, len(examples), step):
            first = self._first_record + start + at
            yield self._encoder.encode_examples(examples[at : at + step], first)


def _is_sparse(columns: GivenBatch, count: int) -> bool:
    """Whether so few of the columns have a value in each row that going row by row is quicker."""
    if len(columns) < _MANY_COLUMNS or any(_spans_in(c) is not None for c in columns.values()):
        return False
    present = (
        len(numbered_rows(c)[0]) if isinstance(c, Ragged) else count for c in columns.values()
    )
    return sum(present) * _MANY_COLUMNS < len(columns) * count


def _release_pages(column: GivenColumn) -> None:
    """Free the pages that were read from a memory-mapped array, so that memory stays flat."""
    # A copy-on-write map would lose its changes.
    if (
        not isinstance(column, np.memmap)
        or column.mode == "c"
        or not hasattr(mmap, "MADV_DONTNEED")
    ):
        return
    base: object = column
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap):
        base.madvise(mmap.MADV_DONTNEED)
