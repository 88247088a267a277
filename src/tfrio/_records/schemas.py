"""A `schema=` argument, which may be the path of a JSON file."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import TypeAlias

from tfrio._records.manifest import read_json
from tfrio._storage import PathLike, StorageOptions, locate
from tfrio._storage.store import File
from tfrio.errors import Error
from tfrio.schema._fields import Field, Schema, checked_schema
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
