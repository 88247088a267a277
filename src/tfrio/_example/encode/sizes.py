"""Shapes that name other features: on writing, those features are checked, or filled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfrio._example.encode.from_values import BYTES_TYPES, is_pillow_image
from tfrio._example.images import encoded_shape, pixels_of
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Array, Field, Image, Schema, Steps, leaf_of


def fields_naming_sizes(schema: Schema) -> Schema:
    """The fields whose shapes name features. Any of those that has a field must be an integer."""
    naming = {}
    for name, field in schema.items():
        for dim in (dim for dim in leaf_of(field).shape if isinstance(dim, str)):
            size = schema.get(dim)
            if size and not (isinstance(size, Array) and size.dtype.kind in "iu"):
                raise SchemaError(f"its shape names {dim!r}, which is {size!r}", feature=name)
            naming[name] = field
    return naming


def with_sizes(example: Mapping[str, Any], fields: Schema) -> dict[str, Any]:
    """The example with every size that the shapes of `fields` name."""
    completed = dict(example)
    for name, field in fields.items():
        try:
            for size_name, size in _sizes_in(field, example.get(name)):
                given = completed.get(size_name)
                if given is None:
                    completed[size_name] = size
                elif np.asarray(given).dtype.kind not in "iu" or np.ravel(given).tolist() != [size]:
                    raise SchemaError(f"its {size_name!r} is {size}, but that feature is {given}")
        except Error as error:
            error.feature = name
            raise
        except (TypeError, ValueError):
            continue  # not an array at all: making its cell says why
    for name, field in fields.items():  # `[]` has no items to tell their sizes
        for dim in leaf_of(field).shape if example.get(name) is not None else ():
            if isinstance(dim, str) and completed.get(dim) is None:
                completed[dim] = 0
    return completed


def _sizes_in(field: Field, value: Any) -> list[tuple[str, int]]:
    if value is None:
        return []
    if isinstance(field, Steps):
        return [size for step in value for size in _sizes_in(field.field, step)]
    shape = leaf_of(field).shape
    if isinstance(field, Image) and len(shape) == 4:
        one = field._replace(shape=shape[1:], default=None)
        count = [(shape[0], len(value))] if isinstance(shape[0], str) else []
        return count + [size for image in value for size in _sizes_in(one, image)]
    found = _image_shape(value) if isinstance(field, Image) else np.shape(value)
    dims = list(zip(shape, found, strict=False))
    is_lost = 0 in found and any(name is None and size for name, size in dims)
    if is_lost and vars(field).get("encoding") in ("list", "raw"):
        raise SchemaError(f'no values are stored to tell the shape {found}: use encoding="tensor"')
    return [(name, size) for name, size in dims if isinstance(name, str)]


def _image_shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, BYTES_TYPES):
        return encoded_shape(bytes(value))
    return pixels_of(value).shape if is_pillow_image(value) else (*np.shape(value), 1)
