"""Shapes that name other features, such as `("height", "width")`.

On writing, each named feature is checked against the value's real shape, or filled in if the
example lacks it. A feature that holds several values stands for that many dimensions.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfrio._example.encode.from_values import BYTES_TYPES
from tfrio._example.images import encoded_shape, is_pillow_image, shape_of
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Leaf,
    Schema,
    Shape,
    Steps,
    leaf_of,
    named_sizes,
)


def fields_naming_sizes(schema: Schema) -> Schema:
    """The fields whose shapes name features. Raises if a named feature is not an integer."""
    naming = {}
    for name, field in schema.items():
        for size_name in named_sizes(leaf_of(field).shape):
            size = schema.get(size_name)
            if size and not (isinstance(size, Array) and size.dtype.kind in "iu"):
                raise SchemaError(f"its shape names {size_name!r}, which is {size!r}", feature=name)
            naming[name] = field
    return naming


def with_sizes(example: Mapping[str, Any], fields: Schema, declared: Schema) -> dict[str, Any]:
    """The example, with every size that the shapes of `fields` name."""
    completed = dict(example)

    def fill(size_name: str, sizes: list[int]) -> None:
        is_list = size_name in declared and leaf_of(declared[size_name]).shape
        completed[size_name] = sizes if is_list or len(sizes) != 1 else sizes[0]

    for name, field in fields.items():
        try:
            for size_name, sizes in _sizes_in(field, example.get(name), completed):
                given = completed.get(size_name)
                if given is None:
                    fill(size_name, sizes)
                elif np.asarray(given).dtype.kind not in "iu" or np.ravel(given).tolist() != sizes:
                    found = sizes[0] if len(sizes) == 1 else sizes
                    raise SchemaError(f"its {size_name!r} is {found}, but that feature is {given}")
        except Error as error:
            error.feature = name
            raise
        except (TypeError, ValueError, RuntimeError):
            continue  # it is not an array at all, which is reported when it is encoded
    for name, field in fields.items():  # `[]` has no items to take sizes from
        for size_name in named_sizes(leaf_of(field).shape) if example.get(name) is not None else ():
            if completed.get(size_name) is None:
                fill(size_name, [0])
    return completed


def _sizes_in(
    field: Field, value: Any, example: Mapping[str, Any]
) -> Iterator[tuple[str, list[int]]]:
    """Each name in the field's shape, with the dimensions of `value` that it stands for."""
    if value is None:
        return
    leaf = leaf_of(field)
    if isinstance(field, Steps):
        for step in value:
            yield from _sizes_in(leaf, step, example)
    elif isinstance(leaf, Image) and len(leaf.shape) == 4:
        if isinstance(leaf.shape[0], str):
            yield leaf.shape[0], [len(value)]
        one = leaf._replace(shape=leaf.shape[1:], default=None)
        for image in value:
            yield from _sizes_in(one, image, example)
    else:
        yield from _sizes_in_array(leaf, value, example)


def _sizes_in_array(
    field: Leaf, value: Any, example: Mapping[str, Any]
) -> list[tuple[str, list[int]]]:
    shape = field.shape
    given = {n: int(np.size(example[n])) for n in named_sizes(shape) if example.get(n) is not None}
    widths = [max(given.get(size, 1), 1) if isinstance(size, str) else 1 for size in shape]
    is_file = isinstance(field, Image) and (
        isinstance(value, BYTES_TYPES) or is_pillow_image(value)
    )
    found = (
        _image_shape(field, value, is_file, sum(widths))
        if isinstance(field, Image)
        else np.shape(value)
    )
    if sum(widths) > len(found):  # the given sizes are wrong, which the caller reports
        widths = [1] * len(shape)
    absent = [at for at, size in enumerate(shape) if isinstance(size, str) and size not in given]
    if len(absent) == 1 and len(found) > sum(widths):
        widths[absent[0]] += len(found) - sum(widths)

    dims: Shape = tuple(
        size for size, width in zip(shape, widths, strict=True) for _ in range(width)
    )
    pairs = list(zip(dims, found, strict=False))
    # An image file's channels are converted on reading, so they need not be those of the field.
    is_wrong = any(
        isinstance(want, int) and want != got for want, got in pairs[: 2 if is_file else None]
    )
    if (is_wrong or len(found) != len(dims)) and found != (0,):
        raise SchemaError(f"expected the shape {dims}, found {found}")
    is_lost = 0 in found and any(want is None and got for want, got in pairs)
    if is_lost and not isinstance(field, Image) and field.encoding in ("list", "raw"):
        raise SchemaError(
            f'reading cannot work out the shape {found} from no values: use encoding="tensor"'
        )
    starts = np.cumsum([0, *widths], dtype=np.int64).tolist()
    return [
        (size, list(found[start : start + width]))
        for size, start, width in zip(shape, starts, widths, strict=False)
        if isinstance(size, str) and start < len(found)
    ]


def _image_shape(field: Image, value: Any, is_file: bool, rank: int) -> tuple[int, ...]:
    """The shape of an image as it will be read, given that the field implies `rank` dimensions."""
    if not is_file:
        found: tuple[int, ...] = np.shape(value)
        if rank == 3 and len(found) == 2:
            return (*found, 1)
        return found[:2] if rank == 2 and found[2:] == (1,) else found
    *sides, channels = shape_of(value) if is_pillow_image(value) else encoded_shape(bytes(value))
    return tuple(sides) if rank == 2 else (*sides, 1 if field.indices else channels)
