"""Which schema applies: the user's, or that of the manifests."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tfrio._hints import hinted
from tfrio._records.manifest import read_json
from tfrio._storage import PathLike, StorageOptions, locate
from tfrio._storage.store import File
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Field, Schema, checked_schema
from tfrio.schema._json import from_json
from tfrio.schema._widening import widen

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
    """The narrowest schema that reads the records of all of these schemas."""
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
    if (widened := widen(one, other)) is None:
        cause = f"the files' manifests disagree: {one!r} and {other!r}"
        advice = hinted(cause, "pass {} or {}", "schema=", "manifest=False")
        raise SchemaError(advice, feature=name)
    return widened
