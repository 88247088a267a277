"""Shapes that name other features: on writing, those features are checked, or filled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfrio._values.image import open_image
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Field, Image, Schema, Steps, leaf_of


def fields_naming_sizes(schema: Schema) -> Schema:
    return {n: f for n, f in schema.items() if any(isinstance(s, str) for s in leaf_of(f).shape)}


def with_sizes(example: Mapping[str, Any], fields: Schema) -> dict[str, Any]:
    """The example with every size that the shapes of `fields` name."""
    completed = dict(example)
    for name, field in fields.items():
        try:
            for size_name, size in _sizes_in(field, example.get(name)):
                given = completed.get(size_name)
                if given is None:
                    completed[size_name] = size
                elif np.ndim(given) or given != size:
                    raise SchemaError(f"its {size_name!r} is {size}, but that feature is {given}")
        except Error as error:
            error.feature = name
            raise
        except (TypeError, ValueError):
            continue  # not an array at all: making its cell says why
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
    if isinstance(field, Image) and isinstance(value, bytes):
        with open_image(value) as image:
            found: tuple[int, ...] = (image.height, image.width)
            if isinstance(shape[-1], str):
                found += (len(image.getbands()) if image.mode not in ("P", "CMYK") else 3,)
    else:
        found = (*np.shape(value), 1) if isinstance(field, Image) else np.shape(value)
    return [(name, size) for name, size in zip(shape, found, strict=False) if isinstance(name, str)]
