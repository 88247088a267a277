"""Which schema applies: the user's, or that of the manifests."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tfrio._records.manifest import read_json
from tfrio._storage import PathLike, StorageOptions, locate
from tfrio._storage.store import File
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Field, Schema, Steps, checked_schema, leaf_of
from tfrio.schema._json import from_json

SchemaLike: TypeAlias = Mapping[str, Field] | PathLike | None


def given_schema(schema: SchemaLike, storage_options: StorageOptions) -> Schema | None:
    """A `schema=` argument: a dict, or the path of a schema's JSON or of a manifest."""
    if not isinstance(schema, str | os.PathLike):
        return None if schema is None else checked_schema(schema)
    store, path = locate(schema, storage_options)
    if (info := store.info(path)) is None:
        raise FileNotFoundError(errno.ENOENT, "No such schema file", path)
    try:
        return from_json(read_json(File(store, path, info)))
    except Error as error:
        error.path = path
        raise


def common_schema(schemas: Sequence[Schema]) -> Schema:
    """The schema that reads the records of all of these, which may differ as a writer's widens."""
    distinct = list({id(schema): schema for schema in schemas}.values())
    common: Schema = {}
    for schema in distinct:
        for name, field in schema.items():
            common[name] = _common_field(name, common.get(name, field), field)
    for name, field in common.items():
        if field.default is None and not all(name in schema for schema in distinct):
            common[name] = field._replace(optional=True)
    return common


def _common_field(name: str, one: Field, other: Field) -> Field:
    if one is other or one == other:
        return one
    is_optional = one.optional or other.optional
    widened = []
    for field in (one, other):
        leaf = leaf_of(field)
        if leaf.shape and leaf_of(one).shape[:1] != leaf_of(other).shape[:1]:
            leaf = leaf._replace(shape=(None, *leaf.shape[1:]))
        field = field._replace(field=leaf) if isinstance(field, Steps) else leaf
        widened.append(field._replace(optional=is_optional))
    if widened[0] != widened[1]:
        raise SchemaError(
            f"the files' manifests disagree: {one!r} and {other!r}; pass schema= or manifest=False",
            feature=name,
        )
    return widened[0]
