"""Examples and columns to frames, under a schema that is part declared and part inferred."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfrio._example.columns import Column, examples_of
from tfrio._example.parse import parse
from tfrio._example.serialise import serialise
from tfrio._example.store import cells, sizes
from tfrio._example.store.cells import Cell
from tfrio._example.store.slot import Basis
from tfrio._example.store.slots import Slots
from tfrio._example.store.whole import Content, store_whole
from tfrio._example.stored import NO_KIND, StepLists, Stored, Wanted
from tfrio._faults import BadRows
from tfrio._framing.block import BLOCK_BYTES, Block, Frames
from tfrio._limits import MAX_RECORD_BYTES
from tfrio.errors import Error
from tfrio.schema._fields import Image, Schema, leaf_of, stored_key

_CELL_BYTES = 16  # what each feature is reckoned to add to a record, beyond its strings and lists
# Threads wait for each other at the end of a block, so it needs many images (`photo-jpeg`).
_IMAGE_BLOCK_BYTES = 1 << 24


class Encoder:
    """Checks each example as it comes, and encodes them a block at a time.

    A call that raises changes nothing: not the schema, nor what is waiting.
    """

    def __init__(self, declared: Schema, inferred: Schema, threads: int, count: int = 0) -> None:
        has_images = any(isinstance(leaf_of(field), Image) for field in declared.values())
        self.block_bytes = _IMAGE_BLOCK_BYTES if has_images else BLOCK_BYTES
        self._threads = threads
        self._slots = Slots(declared, inferred, count)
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
    def declared(self) -> set[str]:
        return {name for name, slot in self._slots.by_name.items() if slot.basis is Basis.DECLARED}

    @property
    def takes_spans(self) -> set[str]:
        """The features whose strings `encode` takes as stored: a `Ragged` over `Spans`."""
        slots = () if self._sized else self._slots.by_name.values()
        return {slot.name for slot in slots if slot.is_declared}

    @property
    def is_full(self) -> bool:
        """Whether a block's worth of examples is waiting."""
        return self._waiting_bytes >= self.block_bytes

    def add(self, example: Mapping[str, Any]) -> None:
        """Check one example, and keep it until `drain`."""
        slots = self._slots
        by_name, moment = slots.by_name, len(slots.changes)
        row = {}
        size = _CELL_BYTES * (len(example) + 1)
        name = None
        try:
            if self._sized:
                example = sizes.with_sizes(example, self._sized)
            for name, value in example.items():
                try:
                    cell = by_name[name].shortcuts[type(value)](value)
                except KeyError:
                    cell = None
                if cell is None and (cell := slots.cell(name, value)) is None:
                    continue
                row[name] = cell
                if (kind := type(cell)) is bytes:
                    size += len(cell)
                elif kind is not int and kind is not float:
                    size += cells.weight(cell)
            name = None
            if len(row) < len(by_name):
                slots.note_absent(row)
            if size >= MAX_RECORD_BYTES // 2:  # rare enough to find out exactly
                self._frames([row])
        except BaseException as error:
            slots.undo(moment)
            _locate(error, name, self.count)
            raise
        self._waiting.append(row)
        self._waiting_bytes += size
        slots.records += 1

    def drain(self) -> Frames | None:
        """The examples that are waiting, if there are any."""
        frames = self._frames(self._waiting) if self._waiting else None
        self._waiting, self._waiting_bytes = [], 0
        return frames

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo every call inside if one fails. Nothing may be waiting."""
        moment, count, sized = len(self._slots.changes), self.count, self._sized
        try:
            yield
        except BaseException:
            self._slots.undo(moment)
            self.count, self._sized, self._waiting, self._waiting_bytes = count, sized, [], 0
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
                    found[name] = store_whole(self._slots, name, column)
                name = None
                self._slots.note_absent(found)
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
            self._slots.put(self._slots[name].implying(field))
        self._sized = sizes.fields_naming_sizes(self.schema)

    def declare_from(self, columns: Mapping[str, Column]) -> None:
        """Take fields from columns with no rows, so that their dtypes and shapes come back."""
        for name, column in columns.items():
            if isinstance(column, list):
                self._slots.cell(name, None)
            else:
                self._slots.widened_for(name, column)

    def admit(self, payload: bytes) -> bool:
        """Count a serialised record, which must fit the schema. False if there is none yet."""
        if has_schema := bool(self._slots.by_name):
            with self.all_or_nothing():
                try:
                    self._slots.fit(parse(Block.of([payload]).payloads, Wanted()))
                except BadRows as bad:
                    raise _locate(bad.explain(0), None, self.count) from None
        self._slots.records += 1
        return has_schema

    def _encode_by_example(self, columns: Mapping[str, Column], count: int, first: int) -> Frames:
        total, self.count = self.count + count, first
        for example in examples_of(columns, count):
            self.add(example)
        self.count = total
        frames = self.drain()
        assert frames is not None
        return frames

    def _frames(self, rows: list[dict[str, Cell]]) -> Frames:
        found = {name: [row.get(name) for row in rows] for name in self._slots.by_name}
        try:
            return self._serialise(found, len(rows))
        except BadRows as bad:
            raise bad.explain(0) from None

    def _serialise(self, found: Mapping[str, Content], count: int) -> Frames:
        stored = Stored(count, {}, {})
        for name, lists in found.items():
            slot = self._slots[name]
            if isinstance(lists, list):
                lists = cells.gather(slot.field, lists, self._threads)
            if isinstance(lists, StepLists):
                stored.feature_lists[stored_key(name, slot.field)] = lists
                continue
            if slot.basis is Basis.ONLY_EMPTY:
                lists.kind = NO_KIND
                if slot.field.default is None:
                    self._slots.put(slot.without_kind())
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
