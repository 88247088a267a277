"""The schema to go on with, when records are added to a dataset that has one."""

from __future__ import annotations

from tfrio._example.stored import with_encoding
from tfrio.errors import SchemaError
from tfrio.schema._fields import Field, Image, Schema, Steps, is_fixed, leaf_of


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
