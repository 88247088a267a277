"""A writer's schema as it moves: a slot for each feature, and a way back after a rejection.

One feature of a writer's schema: its field, and whether that was declared or is still moving.

The schema to go on with, when records are added to a dataset that has one.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from enum import Enum, auto
from typing import Any

import numpy as np

from tfrio._columns import Column
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._example.encode import from_values, infer
from tfrio._example.encode.from_values import Cell, Shortcut
from tfrio._example.encode.infer import NeedsSchema
from tfrio._example.feature_lists import Stored, with_encoding
from tfrio._example.inference import schema_of_stored
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Schema,
    Steps,
    is_fixed,
    leaf_of,
    stored_key,
)


class Basis(Enum):
    """What a slot's field rests on."""

    DECLARED = auto()
    IMPLIED = auto()  # by an Arrow type: as if declared, but it can become optional
    INFERRED = auto()
    ONLY_EMPTY = auto()  # empty lists so far: the field stands in until a kind is seen
    ONLY_ABSENT = auto()  # None so far: likewise


@dataclass(frozen=True)
class Slot:
    """A change makes a new slot, so that a rejected example is undone by keeping the old ones."""

    name: str
    field: Field
    basis: Basis
    shortcuts: dict[type, Shortcut] = attribute(default_factory=dict, init=False)

    @classmethod
    def unseen(cls, name: str, is_optional: bool) -> Slot:
        try:
            name.encode()
        except (AttributeError, UnicodeError):
            raise SchemaError(f"a feature's name must be valid text, not {name!r:.40}") from None
        return cls(name, with_encoding(Bytes(optional=is_optional)), Basis.ONLY_ABSENT)

    @property
    def is_required(self) -> bool:
        return not self.field.optional and (self.field.default is None or not self.is_declared)

    @property
    def is_declared(self) -> bool:
        return self.basis in (Basis.DECLARED, Basis.IMPLIED)

    def implying(self, field: Field) -> Slot:
        """After a table whose type for this feature means `field`."""
        field = with_encoding(field._replace(optional=field.optional or self.field.optional))
        if self.basis is Basis.ONLY_ABSENT:
            return Slot(self.name, field, Basis.IMPLIED)
        if self.basis is Basis.IMPLIED and field != self.field._replace(optional=field.optional):
            return Slot(self.name, self.field, Basis.INFERRED)  # widen or refuse, but never narrow
        return self

    def absent(self) -> Slot:
        """After an example without this feature."""
        if not self.is_required:
            return self
        if self.basis is Basis.DECLARED:
            raise SchemaError(
                "it is missing, and its field has no default= and is not optional=True"
            )
        if self.field.default is not None:
            warn(
                f"feature {self.name!r}: empty lists were written before its kind was known, and "
                "will read as missing; declare it in schema= to keep the two apart"
            )
        return replace(
            self, field=_able_to_show_gaps(self.field._replace(optional=True, default=None))
        )

    def without_kind(self) -> Slot:
        """After its empty lists had to be written with no kind, which reads as missing."""
        if self.field.optional:
            return replace(self, field=self.field._replace(default=[], optional=False)).absent()
        return replace(self, field=self.field._replace(default=[]))

    def holding(self, found: Field | None, is_python: bool, taken: Any) -> Slot:
        """After a value of the field `found`, or an empty list. `taken` holds the other names."""
        try:
            field, basis = self._widened(found, is_python)
        except NeedsSchema as error:
            raise self.explain(error) from None
        if field is self.field:
            return self
        key = self.name.removesuffix(STEPS_SUFFIX)
        if isinstance(field, Steps) and key != self.name and key in taken:
            field = field._replace(key=key)  # as a read without a schema names it
        is_new = self.basis is not Basis.INFERRED
        if is_new and isinstance(field, Array) and field.dtype == np.float64 and not field.shape:
            warn(
                f"feature {self.name!r} is float64, so it is stored whole, as 8 raw bytes; for the "
                'float that TensorFlow code expects, declare Array("float64", encoding="list")'
            )
        return Slot(self.name, field, basis)

    def _widened(self, found: Field | None, is_python: bool) -> tuple[Field, Basis]:
        field = self.field
        if found is None and self.basis is Basis.ONLY_ABSENT:
            return Array("int64", (None,), "list", optional=field.optional), Basis.ONLY_EMPTY
        if found is None:
            return _with_open_length(field), self.basis
        if self.basis is Basis.INFERRED:
            if _is_empty_list(found) and not _is_empty_list(field):  # as `np.array([])` is
                return _with_open_length(field), self.basis
            return infer.field_holding(field, found, is_python), self.basis
        if self.basis is Basis.ONLY_EMPTY:
            found = _with_open_length(found)
        default: Any = None if field.default is None else []
        found = found._replace(optional=field.optional, default=default)
        return with_encoding(_able_to_show_gaps(found)), Basis.INFERRED

    def explain(self, error: NeedsSchema) -> SchemaError:
        """The error, with the schema line to pass."""
        line = "a field for it in schema="
        if error.field is not None:
            line = f"schema={{{self.name!r}: tfrio.{error.field!r}}}".replace(
                "Steps(", "Steps(tfrio."
            )
        return SchemaError(f"{error.args[0]}; pass {line}, or make the values agree")


def _is_empty_list(field: Field) -> bool:
    return isinstance(field, Array) and field.shape == (0,)


def _able_to_show_gaps(field: Field) -> Field:
    """Rows of no values have nothing to mask, so an optional field keeps them in a `Ragged`."""
    shape = leaf_of(field).shape
    is_empty = shape[:1] == (0,) and 0 not in shape[1:]
    return _with_open_length(field) if field.optional and is_empty else field


def _with_open_length(field: Field) -> Field:
    """The field, able to hold an empty list."""
    shape = leaf_of(field).shape
    if isinstance(field, Steps) or shape[:1] == (None,):
        return field
    if not shape:
        raise NeedsSchema("it is a list in some records, and a single value in others")
    return field._replace(shape=(None, *shape[1:]))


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
        if (
            value := value if isinstance(slot.field, Steps) else from_values.unmasked(value)
        ) is None:
            return None
        if not slot.is_declared:
            try:
                found = infer.field_of(value)
            except infer.NeedsSchema as error:
                raise slot.explain(error) from None
            slot = self.put(slot.holding(found, infer.is_python_value(value), self.by_name))
            if found is None:
                return from_values.EMPTY_LIST
        cell = from_values.to_cell(slot.field, value)
        self.warn_of_rounding(slot, value)
        if type(value) not in slot.shortcuts:
            slot.shortcuts[type(value)] = from_values.shortcut(slot.field, type(value))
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


def appending_schemas(given: Schema, old: Schema | None) -> tuple[Schema, Schema]:
    """The declared fields, and those that may still widen. Both hold for the old records too."""
    if old is None:
        return given, {}
    declared = {name: field for name, field in old.items() if not _could_be_inferred(field)}
    for name, field in given.items():
        before = old.get(name)
        is_optional = field.optional or (before.optional if before else field.default is None)
        declared[name] = with_encoding(field._replace(optional=is_optional))
        if before and before._replace(optional=is_optional) != declared[name]:
            raise SchemaError(f"the dataset has it as {before!r}, not {field!r}", feature=name)
    return declared, {name: declared.get(name, field) for name, field in old.items()}


def _could_be_inferred(field: Field) -> bool:
    leaf = leaf_of(field)
    if isinstance(field, Image | Steps) or field.default is not None:
        return False
    is_named = bool(leaf.shape) and isinstance(leaf.shape[0], str)
    return vars(leaf)["encoding"] != "tensor" and is_fixed(leaf.shape[1:]) and not is_named
