"""Columns that numpy has no plain array for, as plain arrays. Nothing is ever pickled.

The array `name` holds the values. Each *layer* around them is another array, `name.<layer>`:

    valid, step_valid       which rows (or steps) are present
    lengths, step_lengths   how many items each row (or step) has; the items lie end to end
    shapes                  the shape of each array, where more than the first dimension varies
    sizes                   the length of each string, where the values are their bytes

So the rows [1, 2], missing, [3] are valid [1, 0, 1], lengths [2, 0, 1] and values [1, 2, 3].
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfrio import Ragged, Steps
from tfrio._columns import row_mask
from tfrio._wire.ranges import object_array, offsets_from_lengths
from tfrio.convert._array_files import ArrayFile
from tfrio.schema._fields import Array, Field, Image, is_fixed, leaf_of

VALUES = ""
LAYERS = ("valid", "lengths", "step_valid", "step_lengths", "shapes", "sizes")


def take_apart(column: Any, field: Field, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each layer of a column, and lastly its values."""
    leaf = leaf_of(field)
    if isinstance(column, Ragged):
        yield f"{prefix}valid", column.valid
        yield f"{prefix}lengths", column.lengths
        if isinstance(field, Steps):
            yield from take_apart(column.values, leaf, "step_")
        else:
            yield from _values(column.values)
    elif not is_fixed(leaf.shape):
        arrays = [array.reshape(-1) for array in column if array is not None]
        no_values = np.empty(0, leaf.dtype if isinstance(leaf, Array | Image) else object)
        shapes = [(0,) * len(leaf.shape) if array is None else array.shape for array in column]
        yield f"{prefix}valid", np.array([array is not None for array in column], np.bool_)
        yield "shapes", np.array(shapes, np.int64).reshape(len(column), len(leaf.shape))
        yield from _values(np.concatenate([no_values, *arrays]))
    else:
        is_strings = column.dtype == object
        is_missing = np.equal(column, np.array(None)) if is_strings else np.ma.getmaskarray(column)
        yield f"{prefix}valid", ~row_mask(np.ma.MaskedArray(column, is_missing)).any(axis=1)
        yield from _values(np.ma.getdata(column))


def _values(values: Any) -> Iterator[tuple[str, Any]]:
    if values.dtype == object:
        strings = [item.encode() if isinstance(item, str) else item or b"" for item in values.flat]
        yield "sizes", np.array(list(map(len, strings)), np.int64).reshape(values.shape)
        values = np.frombuffer(b"".join(strings), np.uint8)
    yield VALUES, values


def put_together(arrays: Mapping[str, ArrayFile], layers: Sequence[str], rows: int) -> Any:
    """The next rows of a column. Layers that disagree give a `ValueError`."""
    if not layers:
        return arrays[VALUES].take(rows)
    layer, inner = layers[0].removeprefix("step_"), layers[1:]
    numbers = arrays[layers[0]].take(rows)
    if layer == "valid":
        return _with_missing(put_together(arrays, inner, rows), numbers.astype(np.bool_))
    if numbers.dtype != np.int64 or (numbers < 0).any():
        raise ValueError(f"its {layer} are not counts")
    offsets = offsets_from_lengths(numbers.prod(axis=1) if layer == "shapes" else numbers.ravel())
    items = put_together(arrays, inner, int(offsets[-1]))
    pieces = Ragged(items, offsets)
    if layer == "shapes":
        return object_array([p.reshape(shape) for p, shape in zip(pieces, numbers, strict=True)])
    if layer == "sizes":
        return object_array([piece.tobytes() for piece in pieces]).reshape(numbers.shape)
    return pieces


def _with_missing(column: Any, valid: Any) -> Any:
    if isinstance(column, Ragged):
        return Ragged(column.values, column.offsets, valid)
    if column.dtype.kind in "OSU":
        return object_array([row if ok else None for row, ok in zip(column, valid, strict=True)])
    mask = np.zeros(column.shape, np.bool_)
    mask[~valid] = True
    return np.ma.MaskedArray(column, mask)
