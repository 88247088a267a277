"""One feature of a writer's schema: its field, and whether that was declared or is still moving."""

from __future__ import annotations

from dataclasses import dataclass, replace
from dataclasses import field as attribute
from enum import Enum, auto
from typing import Any

import numpy as np

from tfrio._example.schemaless import STEPS_SUFFIX
from tfrio._example.store.infer import NeedsSchema, widen
from tfrio._example.store.quick import Shortcut
from tfrio._example.stored import with_encoding
from tfrio._messages import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Array, Bytes, Field, Steps, leaf_of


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
            return widen(field, found, is_python), self.basis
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
