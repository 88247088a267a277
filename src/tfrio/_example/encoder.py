"""Examples and columns to frames, under a schema that is part declared and part inferred."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfrio._example.columns import Column, examples_of, rows_of
from tfrio._example.decoder import SchemaDecoder
from tfrio._example.parse import parse
from tfrio._example.serialise import serialise
from tfrio._example.store import arrays, cells, infer, quick, sizes
from tfrio._example.store.cells import Cell
from tfrio._example.store.slot import Basis, Slot
from tfrio._example.stored import NO_KIND, Lists, StepLists, Stored, Wanted, with_encoding
from tfrio._example.survey import schema_of_stored
from tfrio._faults import BadRows
from tfrio._framing.block import BLOCK_BYTES, Block, Frames
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._messages import warn
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Array, Schema, Steps, stored_key

_CELL_BYTES = 16  # what each feature is reckoned to add to a record, beyond its strings and lists


class Encoder:
    """Checks each example as it comes, and encodes them a block at a time.

    A call that raises changes nothing: not the schema, nor what is waiting.

    Attributes:
        count: The records accepted so far.
    """

    def __init__(self, declared: Schema, inferred: Schema, threads: int, count: int = 0) -> None:
        self.count = count
        self._threads = threads
        self._slots = {name: Slot(name, field, Basis.INFERRED) for name, field in inferred.items()}
        for name, field in declared.items():
            Slot.unseen(stored_key(name, field), False)
            self._slots[name] = Slot(name, with_encoding(field), Basis.DECLARED)
        self._check_keys_differ()
        self._sized = sizes.fields_naming_sizes(self.schema)
        self._waiting: list[dict[str, Cell]] = []
        self._waiting_bytes = 0
        self._rounded: set[str] = set()

    @property
    def schema(self) -> Schema:
        return {name: slot.field for name, slot in self._slots.items()}

    @property
    def declared(self) -> set[str]:
        return {name for name, slot in self._slots.items() if slot.basis is Basis.DECLARED}

    @property
    def is_full(self) -> bool:
        """Whether a block's worth of examples is waiting."""
        return self._waiting_bytes >= BLOCK_BYTES

    def add(self, example: Mapping[str, Any]) -> None:
        """Check one example, and keep it until `drain`."""
        before = self._slots
        row = {}
        size = _CELL_BYTES * (len(example) + 1)
        name = None
        try:
            for name, value in (
                sizes.with_sizes(example, self._sized) if self._sized else example
            ).items():
                slot = before.get(name)
                shortcut = slot and slot.shortcuts.get(type(value))
                cell = shortcut(value) if shortcut else None
                if cell is None and (cell := self._cell(name, value)) is None:
                    continue
                row[name] = cell
                if type(cell) is bytes:
                    size += len(cell)
                elif type(cell) is not int and type(cell) is not float:
                    size += cells.weight(cell)
            if len(row) < len(self._slots):
                for name in self._slots.keys() - row.keys():
                    self._replace(self._slots[name].absent())
            name = None
            if size >= MAX_RECORD_BYTES // 2:  # rare enough to find out exactly
                self._frames([row])
        except BaseException as error:
            self._slots = before
            _locate(error, name, self.count)
            raise
        self._waiting.append(row)
        self._waiting_bytes += size
        self.count += 1

    def drain(self) -> Frames | None:
        """The examples that are waiting, if there are any."""
        frames = self._frames(self._waiting) if self._waiting else None
        self._waiting, self._waiting_bytes = [], 0
        return frames

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo every call inside if one fails. Nothing may be waiting."""
        slots, count, sized = self._slots, self.count, self._sized
        try:
            yield
        except BaseException:
            self._slots, self.count, self._waiting, self._waiting_bytes = slots, count, [], 0
            self._sized = sized
            raise

    def encode(self, columns: Mapping[str, Column], count: int, first: int) -> Frames:
        """One or more rows of columns, the first of them record `first`. Nothing may be waiting."""
        with self.all_or_nothing():
            if self._sized:
                return self._encode_by_example(columns, count, first)
            found = {}
            name = None
            try:
                for name, column in columns.items():
                    found[name] = self._column(name, column, first)
                for name in self._slots.keys() - found.keys():
                    self._replace(self._slots[name].absent())
                name = None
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
            self._replace(self._slot(name).implying(field))
        self._check_keys_differ()
        self._sized = sizes.fields_naming_sizes(self.schema)

    def declare_from(self, columns: Mapping[str, Column]) -> None:
        """Take fields from columns with no rows, so that their dtypes and shapes still come back."""
        for name, column in columns.items():
            if not (slot := self._slot(name)).is_declared and not isinstance(column, list):
                self._replace(slot.holding(infer.field_of_column(column), False, self._slots))

    def admit(self, payload: bytes) -> bool:
        """Count a record that is already serialised. It must fit the schema; False if there is none."""
        if self._slots:
            with self.all_or_nothing():
                try:
                    self._fit(parse(Block.of([payload]).payloads, Wanted()))
                except BadRows as bad:
                    raise _locate(bad.explain(0), None, self.count) from None
        self.count += 1
        return bool(self._slots)

    def _fit(self, stored: Stored) -> None:
        known = {(stored_key(n, f), isinstance(f, Steps)): n for n, f in self.schema.items()}
        found = {
            (stored_key(name, field), isinstance(field, Steps)): (name, field)
            for name, field in schema_of_stored(stored).items()
        }
        for label, name in known.items():
            if label not in found and not self._slots[name].is_declared:
                self._replace(self._slots[name].absent())
        for label, (name, field) in found.items():
            if label not in known:
                field = with_encoding(field._replace(optional=self.count > 0))
                self._replace(Slot(name, field, Basis.INFERRED))
        SchemaDecoder(self.schema).load(stored)

    def _encode_by_example(self, columns: Mapping[str, Column], count: int, first: int) -> Frames:
        total, self.count = self.count + count, first
        for example in examples_of(columns, count):
            self.add(example)
        self.count = total
        frames = self.drain()
        assert frames is not None
        return frames

    def _slot(self, name: str) -> Slot:
        if name not in self._slots:
            self._replace(Slot.unseen(name, self.count > 0))
            self._check_keys_differ()
        return self._slots[name]

    def _replace(self, slot: Slot) -> Slot:
        if self._slots.get(slot.name) is not slot:
            self._slots = {**self._slots, slot.name: slot}  # a copy: the old dict is the undo
        return slot

    def _check_keys_differ(self) -> None:
        seen = set()
        for name, slot in self._slots.items():
            label = (stored_key(name, slot.field), isinstance(slot.field, Steps))
            if label in seen:
                raise SchemaError(f"another feature is stored as {label[0]!r} too", feature=name)
            seen.add(label)

    def _cell(self, name: str, value: Any) -> Cell:
        """The general path for one value: widen the field if need be, then check and copy."""
        slot = self._slot(name)
        if (value := value if isinstance(slot.field, Steps) else cells.unmasked(value)) is None:
            return None
        if not slot.is_declared:
            try:
                found = infer.field_of(value)
            except infer.NeedsSchema as error:
                raise slot.explain(error) from None
            slot = self._replace(slot.holding(found, infer.is_python_value(value), self._slots))
            if found is None:
                return cells.EMPTY_LIST
        cell = cells.to_cell(slot.field, value)
        if not slot.is_declared:
            self._warn_of_rounding(slot, value)
        if type(value) not in slot.shortcuts:
            slot.shortcuts[type(value)] = quick.shortcut(slot.field, type(value))
        return cell

    def _warn_of_rounding(self, slot: Slot, value: Any) -> None:
        field = slot.field
        if not isinstance(field, Array) or field.dtype.kind != "f" or slot.name in self._rounded:
            return
        if hasattr(value, "dtype") and value.dtype == field.dtype:
            return
        exact = np.asarray(getattr(value, "values", value), np.longdouble)
        with np.errstate(invalid="ignore"):
            is_changed = np.abs(exact.astype(field.dtype) - exact) >= 0.5
        if is_changed.any():
            self._rounded.add(slot.name)
            changed = exact[is_changed][0]
            warn(
                f"feature {slot.name!r} is stored as {field.dtype}, which turns {changed:.17g} into "
                f'{field.dtype.type(changed):.17g}; declare Array("float64") to keep it'
            )

    def _column(self, name: str, column: Column, first: int) -> Lists | StepLists | list[Cell]:
        slot = self._slot(name)
        if arrays.is_numeric(column):
            if not slot.is_declared:
                slot = self._replace(
                    slot.holding(infer.field_of_column(column), False, self._slots)
                )
            if arrays.is_vectorisable(slot.field, column):
                if (is_missing := arrays.missing_in(column)) is not None:
                    self._note_missing(slot, is_missing)
                lists = arrays.store_column(slot.field, column)
                if not slot.is_declared:
                    self._warn_of_rounding(slot, getattr(column, "values", column))
                return lists
        return self._cells(name, column, first)

    def _cells(self, name: str, column: Column, first: int) -> list[Cell]:
        is_strings = (
            isinstance(column, np.ndarray) and column.dtype.kind in "OSUT" and column.ndim == 1
        )
        values = column.tolist() if is_strings else list(rows_of(column))
        found: list[Cell] = []
        try:
            found.append(self._cell(name, values[0]))
            if len(set(map(type, values))) == 1 and found[0] is not None:
                shortcut = self._slots[name].shortcuts.get(type(values[0]), quick.no_shortcut)
                if None not in (quickly := list(map(shortcut, values))):
                    return quickly
            for value in values[1:]:
                cell = self._slots[name].shortcuts.get(type(value), quick.no_shortcut)(value)
                found.append(self._cell(name, value) if cell is None else cell)
        except Error as error:
            raise _locate(error, name, first + len(found)) from None
        is_missing = np.array([cell is None for cell in found])
        if is_missing.any():
            self._note_missing(self._slots[name], is_missing)
        return found

    def _note_missing(self, slot: Slot, is_missing: Any) -> None:
        try:
            self._replace(slot.absent())
        except SchemaError as error:
            raise BadRows.each({int(is_missing.argmax()): error}) from None

    def _frames(self, rows: list[dict[str, Cell]]) -> Frames:
        found = {name: [row.get(name) for row in rows] for name in self._slots}
        try:
            return self._serialise(found, len(rows))
        except BadRows as bad:
            raise bad.explain(0) from None

    def _serialise(self, found: Mapping[str, Lists | StepLists | list[Cell]], count: int) -> Frames:
        stored = Stored(count, {}, {})
        for name, content in found.items():
            slot = self._slots[name]
            lists = (
                cells.gather(slot.field, content, self._threads)
                if isinstance(content, list)
                else content
            )
            if isinstance(lists, StepLists):
                stored.feature_lists[stored_key(name, slot.field)] = lists
                continue
            if slot.basis is Basis.ONLY_EMPTY:
                lists.kind = NO_KIND
                self._replace(slot.without_kind())
            stored.features[stored_key(name, slot.field)] = lists
        return serialise(stored)


def _locate(error: Any, feature: Any, record: int) -> Any:
    """Add the place to one of our errors, where it has none yet."""
    if isinstance(error, Error):
        if error.feature is None and isinstance(feature, str):
            error.feature = feature
        if error.record is None:
            error.record = record
    return error
