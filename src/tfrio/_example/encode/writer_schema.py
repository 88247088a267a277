"""A writer's schema, which changes as records arrive.

Each feature has a `Slot`: its field, and where that came from. A declared field never changes. An
inferred one widens, or becomes optional. `Slots` holds them all, and logs each change so that it
can be undone if the example that caused it is rejected.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Set
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from enum import Enum, auto
from typing import Any

import numpy as np

from tfrio._columns import Column, missing_rows
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX, schema_of_stored
from tfrio._example.encode import from_values, infer
from tfrio._example.encode.from_values import Cell, Shortcut
from tfrio._example.encode.infer import NeedsSchema
from tfrio._example.feature_lists import FeatureKey, Lists, StepLists, Stored, key_of, with_encoding
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Schema,
    Steps,
    is_fixed,
    leaf_of,
    replace_leaf,
    stored_key,
)

# `plainly_fits` takes time for every feature, so it serves only while few have been inferred.
_FEW_FEATURES = 64


class Basis(Enum):
    """Where a slot's field came from."""

    DECLARED = auto()
    IMPLIED = auto()  # by an Arrow type: as if declared, but it can become optional
    INFERRED = auto()
    ONLY_EMPTY = auto()  # only empty lists so far: the field is a placeholder until a value comes
    ONLY_ABSENT = auto()  # only None so far: the field is a placeholder too


@dataclass(frozen=True)
class Slot:
    """One feature's field. Slots are immutable: the methods return the slot to use from now on.

    Attributes:
        is_assumed: The field is int64 only because empty lists had to be written with some type.
    """

    name: str
    field: Field
    basis: Basis
    is_assumed: bool = False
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

    @property
    def is_known(self) -> bool:
        """Whether the field is more than a placeholder."""
        return self.basis not in (Basis.ONLY_EMPTY, Basis.ONLY_ABSENT)

    def imply(self, field: Field) -> Slot:
        """Return the slot for a table whose type for this feature corresponds to `field`."""
        field = with_encoding(field._replace(optional=field.optional or self.field.optional))
        if self.basis is Basis.ONLY_ABSENT:
            return Slot(self.name, field, Basis.IMPLIED)
        if self.basis is Basis.IMPLIED and field != self.field._replace(optional=field.optional):
            # From now on, the field is inferred from the values.
            return Slot(self.name, self.field, Basis.INFERRED)
        return self

    def allow_absence(self) -> Slot:
        """Return a slot that lets an example lack this feature."""
        if not self.is_required:
            return self
        if self.basis is Basis.DECLARED:
            raise SchemaError(
                hinted(
                    "it is missing",
                    "its field has no default= and is not optional=True",
                    command='its field has no "default" and is not "optional"',
                )
            )
        if self.field.default is not None:
            cause = (
                "it is missing, and could not be told from the empty lists that were written "
                "before its type was known"
            )
            raise SchemaError(hinted(cause, "declare it as optional in {}", "schema="))
        return replace(self, field=_make_ragged_if_zero_length(self.field._replace(optional=True)))

    def settle_empty_lists(self) -> Slot:
        """Return the slot to write its lists with, while all are empty and its type is unknown.

        A list with no kind leaves the type open, but reads as missing. That will do, with `[]` as
        the default, only if the feature is never really missing.
        """
        if self.field.optional:
            return Slot(self.name, self.field, Basis.INFERRED, is_assumed=True)
        if self.field.default is None:
            return replace(self, field=self.field._replace(default=[]))
        return self

    def widen_for(self, found: Field | None, is_python: bool, taken: Container[str]) -> Slot:
        """Return a slot whose field can also store a value of type `found`, or `[]` if it is None.

        Args:
            taken: The names that are in use.
        """
        try:
            field, basis = self._widened(found, is_python)
        except NeedsSchema as error:
            if self.is_assumed and found is not None and leaf_of(found).shape:
                cause = "its empty lists were written as int64, before its type was known"
                wanted = _with_open_length(found)._replace(optional=True)
                raise self.explain(NeedsSchema(cause, wanted)) from None
            raise self.explain(error) from None
        if field is self.field:
            return self
        key = self.name.removesuffix(STEPS_SUFFIX)
        if isinstance(field, Steps) and key != self.name and key in taken:
            field = field._replace(key=key)  # as a read without a schema names it
        is_new = self.basis is not Basis.INFERRED
        if is_new and isinstance(field, Array) and field.dtype == np.float64 and not field.shape:
            warn(
                hinted(
                    f"feature {self.name!r} is float64, so it is stored whole, as 8 raw bytes",
                    "for the float that TensorFlow code expects, pass {} or declare "
                    'Array("float64", encoding="list")',
                    "float32=True",
                )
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
        return with_encoding(_make_ragged_if_zero_length(found)), Basis.INFERRED

    def explain(self, error: NeedsSchema) -> SchemaError:
        """The error, with the schema line to pass."""
        if error.field is None:
            advice = "pass a field for it in {}, or make the values agree"
            return SchemaError(hinted(error.args[0], advice, "schema="))
        advice = "pass {}, or make the values agree"
        return SchemaError(hinted(error.args[0], advice, self._spell_option(error.field)))

    def explain_rounding(self, number: int | float) -> SchemaError:
        """Return the error for a number whose whole part the field would change."""
        leaf = leaf_of(self.field)
        assert isinstance(leaf, Array)
        keeper = "float64"
        if float(number) != number:
            keeper = "int64" if number < 2**63 else "uint64"
        field = replace_leaf(self.field, dtype=keeper, encoding=None)
        cause = f"it would be stored as {leaf.dtype}, which changes the whole part of {number}"
        advice = f"pass {{}} to keep the value, or declare {leaf.dtype} to round it"
        return SchemaError(hinted(cause, advice, self._spell_option(field)))

    def _spell_option(self, field: Field) -> str:
        source = f"tfrio.{field!r}".replace("Steps(", "Steps(tfrio.")
        return f"schema={{{self.name!r}: {source}}}"


def _is_empty_list(field: Field) -> bool:
    return isinstance(field, Array) and field.shape == (0,)


def _make_ragged_if_zero_length(field: Field) -> Field:
    """A mask cannot mark a row of zero values as missing, so such a field reads as a `Ragged`."""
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


class Slots:
    """The features seen or declared so far. No call takes time for features that it does not touch.

    Attributes:
        records: How many have been accepted. A feature that first appears after them is optional.
        declared: The fields that the user gave, with their encodings filled in.
        typed: The features whose fields are declared, or implied by an Arrow type.
        groups: For each name that has held dicts, the features that its parts became.
        changes: The slot that each change replaced, or None if it added one. `undo` takes a length
            of this list.
    """

    def __init__(self, declared: Schema, inferred: Schema, records: int, float32: bool) -> None:
        self.records = records
        self.declared = {name: with_encoding(field) for name, field in declared.items()}
        self.by_name: dict[str, Slot] = {}
        self.typed: set[str] = set()
        self.groups: dict[str, dict[str, None]] = {}
        self.changes: list[tuple[str, Slot | None]] = []
        self._float32 = float32
        self._required: dict[str, None] = {}  # a set that keeps its order
        self._holders: dict[FeatureKey, str] = {}  # the feature that has each key
        self._decode_one: Callable[[bytes], object] | None = None  # for the current fields
        for name, field in (inferred | declared).items():
            Slot.unseen(stored_key(name, field), False)  # checks the key
            basis = Basis.DECLARED if name in declared else Basis.INFERRED
            self.put(Slot(name, with_encoding(field), basis))
            self.note_part(name)

    @property
    def schema(self) -> Schema:
        """A name that was None at first, and then held dicts, is not a feature."""
        return {
            name: slot.field
            for name, slot in self.by_name.items()
            if slot.basis is not Basis.ONLY_ABSENT or name not in self.groups
        }

    def __getitem__(self, name: str) -> Slot:
        return self.by_name.get(name) or self.put(Slot.unseen(name, self.records > 0))

    def put(self, slot: Slot) -> Slot:
        old = self.by_name.get(slot.name)
        if old is not slot:
            key = key_of(slot.name, slot.field)
            other = self._holders.get(key, slot.name)
            if other != slot.name:
                raise SchemaError(f"{other!r} is stored as {key.key!r} too", feature=slot.name)
            self.changes.append((slot.name, old))
            self._set(slot.name, slot)
        return slot

    def undo(self, moment: int) -> None:
        while len(self.changes) > moment:
            self._set(*self.changes.pop())

    def _set(self, name: str, slot: Slot | None) -> None:
        self._decode_one = None
        old = self.by_name.get(name)
        if old is not None:
            del self._holders[key_of(name, old.field)]
            self._required.pop(name, None)
            self.typed.discard(name)
        if slot is None:
            del self.by_name[name]
            return
        self.by_name[name], self._holders[key_of(name, slot.field)] = slot, name
        if slot.is_required:
            self._required[name] = None
        if slot.is_declared:
            self.typed.add(name)

    def note_part(self, name: str) -> None:
        """Record that a feature such as `a/b/c` is a part of `a` and of `a/b`."""
        parent = name.rpartition("/")[0]
        while parent:
            self.groups.setdefault(parent, {})[name] = None
            parent = parent.rpartition("/")[0]

    def note_absent(self, present: Set[str]) -> None:
        """Allow for a record that has only the `present` features."""
        if self._required.keys() <= present:
            return
        for name in [name for name in self._required if name not in present]:
            try:
                self.put(self.by_name[name].allow_absence())
            except SchemaError as error:
                error.feature = name
                raise

    def imply(self, name: str, field: Field) -> None:
        """Take the field that a table's type for this feature corresponds to."""
        self.put(self[name].imply(infer.with_float32(field) if self._float32 else field))

    def _hold(self, slot: Slot, found: Field | None, is_python: bool) -> Slot:
        found = infer.with_float32(found) if found and self._float32 else found
        return self.put(slot.widen_for(found, is_python, self.by_name))

    def widened_for(self, name: str, column: Column) -> Slot:
        """The slot, once it can hold the rows of an array or a `Ragged`."""
        slot = self[name]
        if slot.is_declared:
            return slot
        return self._hold(slot, infer.field_of_column(column), False)

    def cell(self, name: str, value: Any) -> Cell:
        """The general path for one value: widen the field if need be, then check and copy."""
        slot = self[name]
        value = from_values.without_tensors(value)
        if not isinstance(slot.field, Steps):
            value = from_values.unmasked(value)
        if value is None:
            return None
        if not slot.is_declared:
            try:
                found = infer.field_of(value)
            except infer.NeedsSchema as error:
                raise slot.explain(error) from None
            slot = self._hold(slot, found, infer.is_python_value(value))
            if found is None:
                return from_values.EMPTY_LIST
        rounded = self.find_rounded(slot, value)
        if rounded is not None:
            raise slot.explain_rounding(rounded)
        cell = from_values.to_cell(slot.field, value)
        if type(value) not in slot.shortcuts:
            slot.shortcuts[type(value)] = from_values.shortcut(slot.field, type(value))
        return cell

    def find_rounded(self, slot: Slot, value: Any) -> int | float | None:
        """Return a number in the value whose whole part the slot's float field would change.

        Returns None if there is none, or if the user chose the field and so asked for rounding.
        """
        leaf = leaf_of(slot.field)
        if slot.basis is Basis.DECLARED or not isinstance(leaf, Array) or leaf.dtype.kind != "f":
            return None
        if self._float32 and leaf.dtype == np.float32:
            return None
        return _first_rounded(value, leaf.dtype)

    def plainly_fits(self, payload: bytes) -> bool:
        """Return True if the fields read all of a serialised record. If not, `fit` decides."""
        if len(self.by_name) > len(self.typed) + _FEW_FEATURES:
            return False
        if self._decode_one is None:
            from tfrio._example.decode.one_record import schema_decoder  # it loads protobuf

            fields = {name: slot.field for name, slot in self.by_name.items()}
            self._decode_one = schema_decoder(fields, allows_other_keys=False)
        return self._decode_one(payload) is not None

    def fit(self, stored: Stored) -> None:
        """Take in records that came serialised. Raises `BadRows` if the schema cannot read them."""
        present: dict[str, bool] = {}  # whether every record has the feature
        for name, field in schema_of_stored(stored).items():
            key = key_of(name, field)
            if key not in self._holders:
                field = with_encoding(field._replace(optional=self.records > 0))
                self.put(Slot(name, field, Basis.INFERRED))
            found = (stored.feature_lists if key.is_steps else stored.features)[key.key]
            present[self._holders[key]] = _is_in_every_record(found)
        for name in [name for name in self._required if not present.get(name)]:
            if name not in self.typed:
                self.put(self.by_name[name].allow_absence())
        to_check = {name: self.by_name[name].field for name in [*sorted(self.typed), *present]}
        SchemaDecoder(to_check).load(stored)


def _is_in_every_record(found: Lists | StepLists) -> bool:
    if isinstance(found, Lists):
        return missing_rows(found.rows) is None
    return found.valid is None or bool(found.valid.all())


def _first_rounded(value: Any, dtype: np.dtype[Any]) -> int | float | None:
    """Return the first large number whose whole part would change if cast to a float dtype.

    Small numbers are let through. They keep part of their fraction, so 0.999999999 becoming 1 is
    the ordinary rounding of any float.
    """
    while isinstance(value, Ragged):
        value = value.values
    if getattr(value, "dtype", object) == dtype:
        return None
    try:
        is_large = np.abs(np.asarray(value, np.float64)) >= 2.0 ** np.finfo(dtype).nmant
    except (OverflowError, TypeError, ValueError):
        # Steps of different lengths are searched one by one. `to_cell` refuses anything else.
        steps = value if isinstance(value, list | tuple) else ()
        return next(filter(None, (_first_rounded(step, dtype) for step in steps)), None)
    if not is_large.any():
        return None
    # Python compares ints exactly, where numpy would round them to float64 first.
    with np.errstate(over="ignore"):
        for item in np.asarray(value, object)[is_large]:
            number = item.item() if isinstance(item, np.generic) else item
            if isinstance(number, int | float) and math.isfinite(number):
                stored = dtype.type(number)
                if np.isinf(stored) or int(stored) != int(number):
                    return number
    return None


def appending_schemas(given: Schema, old: Schema | None) -> tuple[Schema, Schema]:
    """For an append: the fields to treat as declared, and those that may still widen.

    Both must go on reading the `old` records.
    """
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
