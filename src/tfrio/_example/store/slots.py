"""A writer's schema as it moves: a slot for each feature, and a way back after a rejection."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np

from tfrio._example.columns import Column
from tfrio._example.decoder import SchemaDecoder
from tfrio._example.store import cells, infer, quick
from tfrio._example.store.cells import Cell
from tfrio._example.store.slot import Basis, Slot
from tfrio._example.stored import Stored, with_encoding
from tfrio._example.survey import schema_of_stored
from tfrio._messages import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Array, Field, Schema, Steps, stored_key


def _label(name: str, field: Field) -> tuple[str, bool]:
    """Where a feature is stored: its key, and whether that is among the feature lists."""
    return stored_key(name, field), isinstance(field, Steps)


class Slots:
    """The features seen or declared so far.

    Attributes:
        records: How many have been accepted. A feature first seen after one is optional.
        changes: Each slot that was replaced, or None for a new one; its length marks a moment.
    """

    def __init__(self, declared: Schema, inferred: Schema, records: int) -> None:
        self.records = records
        self.by_name: dict[str, Slot] = {}
        self.changes: list[tuple[str, Slot | None]] = []
        self._holders: dict[tuple[str, bool], str] = {}  # who last took each label
        self._rounded: set[str] = set()
        for name, field in (inferred | declared).items():
            Slot.unseen(stored_key(name, field), False)  # checks the key
            basis = Basis.DECLARED if name in declared else Basis.INFERRED
            self.put(Slot(name, with_encoding(field), basis))

    @property
    def schema(self) -> Schema:
        return {name: slot.field for name, slot in self.by_name.items()}

    def __getitem__(self, name: str) -> Slot:
        return self.by_name.get(name) or self.put(Slot.unseen(name, self.records > 0))

    def put(self, slot: Slot) -> Slot:
        if (old := self.by_name.get(slot.name)) is not slot:
            label = _label(slot.name, slot.field)
            other = self.by_name.get(self._holders.get(label, slot.name))
            if other and other is not old and _label(other.name, other.field) == label:
                raise SchemaError(
                    f"{other.name!r} is stored as {label[0]!r} too", feature=slot.name
                )
            self.changes.append((slot.name, old))
            self.by_name[slot.name], self._holders[label] = slot, slot.name
        return slot

    def undo(self, moment: int) -> None:
        while len(self.changes) > moment:
            name, old = self.changes.pop()
            if old is None:
                del self.by_name[name]
            else:
                self.by_name[name], self._holders[_label(name, old.field)] = old, name

    def note_absent(self, present: Container[str]) -> None:
        """After a record that has only the `present` features."""
        for name, slot in self.by_name.items():
            if name not in present and slot.is_required:
                try:
                    self.put(slot.absent())
                except SchemaError as error:
                    error.feature = name
                    raise

    def widened_for(self, name: str, column: Column) -> Slot:
        """The slot, once it can hold the rows of an array or a `Ragged`."""
        slot = self[name]
        if slot.is_declared:
            return slot
        return self.put(slot.holding(infer.field_of_column(column), False, self.by_name))

    def cell(self, name: str, value: Any) -> Cell:
        """The general path for one value: widen the field if need be, then check and copy."""
        slot = self[name]
        if (value := value if isinstance(slot.field, Steps) else cells.unmasked(value)) is None:
            return None
        if not slot.is_declared:
            try:
                found = infer.field_of(value)
            except infer.NeedsSchema as error:
                raise slot.explain(error) from None
            slot = self.put(slot.holding(found, infer.is_python_value(value), self.by_name))
            if found is None:
                return cells.EMPTY_LIST
        cell = cells.to_cell(slot.field, value)
        self.warn_of_rounding(slot, value)
        if type(value) not in slot.shortcuts:
            slot.shortcuts[type(value)] = quick.shortcut(slot.field, type(value))
        return cell

    def warn_of_rounding(self, slot: Slot, value: Any) -> None:
        """Once for each inferred float feature, if storing a value changes its whole part."""
        field = slot.field
        if slot.is_declared or not isinstance(field, Array) or field.dtype.kind != "f":
            return
        if slot.name in self._rounded or (hasattr(value, "dtype") and value.dtype == field.dtype):
            return
        exact = np.asarray(getattr(value, "values", value), np.longdouble)
        with np.errstate(invalid="ignore"):
            is_changed = np.abs(exact.astype(field.dtype) - exact) >= 0.5
        if is_changed.any():
            self._rounded.add(slot.name)
            changed = exact[is_changed][0]
            warn(
                f"feature {slot.name!r} is stored as {field.dtype}, which turns {changed:.17g} "
                f'into {field.dtype.type(changed):.17g}; declare Array("float64") to keep it'
            )

    def fit(self, stored: Stored) -> None:
        """Take in a record that came serialised. Rejects it unless the schema can read it."""
        known = {_label(name, slot.field): slot for name, slot in self.by_name.items()}
        found = {_label(*item): item for item in schema_of_stored(stored).items()}
        for label, slot in known.items():
            if label not in found and not slot.is_declared:
                self.put(slot.absent())
        for label, (name, field) in found.items():
            if label not in known:
                field = with_encoding(field._replace(optional=self.records > 0))
                self.put(Slot(name, field, Basis.INFERRED))
        SchemaDecoder(self.schema).load(stored)
