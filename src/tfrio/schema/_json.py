"""Schemas as strict JSON.

    {"image": {"type": "array", "dtype": "uint8", "shape": [8, 8], "encoding": "raw"}}

Each field is its `type` and its arguments. Arguments that are None or False are left out. A
default that JSON has no type for is a string: bytes are in base64, and times, complex numbers, NaN
and infinity are as numpy prints them.
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfrio._limits import parse_json
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Message,
    Schema,
    Steps,
    Text,
    checked_schema,
    leaf_of,
)

_TYPES: dict[str, Any] = {cls.__name__.lower(): cls for cls in (Array, Bytes, Text, Image, Steps)}


def to_json(schema: Mapping[str, Field]) -> str:
    """A schema as JSON text, one field to a line. `schema=` takes the path of such a file."""
    fields = to_document(checked_schema(schema)).items()
    lines = [f"\n  {json.dumps(name)}: {json.dumps(field)}" for name, field in fields]
    return "{" + ",".join(lines) + "\n}"


def from_json(text: str | bytes) -> Schema:
    """The schema in JSON text that `to_json` wrote, or in a manifest's text."""
    document = parse_json(text)
    if isinstance(document, dict) and isinstance(document.get("files"), list):
        document = document.get("schema")
        if document is None:
            raise SchemaError("the manifest has no schema")
    return from_document(document)


def to_document(schema: Schema) -> dict[str, Any]:
    """A schema as JSON values."""
    return {name: _field_document(field) for name, field in schema.items()}


def from_document(document: Any, *, ignore_unknown: bool = False) -> Schema:
    """The inverse of `to_document`. An unknown key is an error, unless `ignore_unknown` is set.

    Manifests set it, since a later version of tfrio may have added keys.
    """
    if not isinstance(document, dict):
        raise SchemaError("a schema is a JSON object from names to fields")
    schema = {}
    for name, field in document.items():
        try:
            schema[name] = _field_from(field, ignore_unknown)
        except Error as error:
            error.feature = name
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise SchemaError(f"not a valid field ({error})", feature=name) from None
    return schema


def _field_document(field: Field) -> dict[str, Any]:
    if isinstance(field, Message):
        raise SchemaError(f"JSON cannot hold {field!r}, so no manifest does: give it to open()")
    document: dict[str, Any] = {"type": type(field).__name__.lower()}
    for name, value in vars(field).items():
        if value is not None and value is not False:
            document[name] = _plain(value)
    return document


def _plain(value: Any) -> Any:
    if isinstance(value, Field):
        return _field_document(value)
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, np.timedelta64):
        return int(value.astype(np.int64))
    if isinstance(value, np.datetime64 | np.complexfloating):
        return str(value)
    if isinstance(value, np.floating):
        return float(value) if math.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def _field_from(document: Any, ignore_unknown: bool) -> Field:
    cls = _TYPES.get(str(document.get("type")).lower()) if isinstance(document, dict) else None
    if cls is None:
        raise SchemaError(f'a field is a JSON object whose "type" is one of {", ".join(_TYPES)}')
    known = {
        "optional",
        "key",
        *cls._PARAMETERS,
        *{Array: ["dtype"], Steps: ["field"]}.get(cls, []),
    }
    if not ignore_unknown and (unknown := document.keys() - known - {"type", "default"}):
        raise SchemaError(f"{cls.__name__} takes no {min(unknown)!r}")
    arguments = {name: value for name, value in document.items() if name in known}
    if cls is Steps:
        arguments["field"] = _field_from(document.get("field"), ignore_unknown)
    field: Field = cls(**arguments)
    if document.get("default") is None:
        return field
    return field._replace(default=_map_nested(_default_reader(leaf_of(field)), document["default"]))


def _default_reader(field: Field) -> Callable[[Any], Any]:
    if isinstance(field, Bytes):
        return lambda text: base64.b64decode(text, validate=True)
    if isinstance(field, Array) and field.dtype.kind in "fc":
        return float if field.dtype.kind == "f" else complex
    return lambda value: value


def _map_nested(convert: Callable[[Any], Any], value: Any) -> Any:
    return (
        [_map_nested(convert, item) for item in value]
        if isinstance(value, list)
        else convert(value)
    )
