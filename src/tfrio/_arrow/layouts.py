"""Arrow has many layouts for the same values. These functions reduce them to scalars and lists."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrio._arrow.types import ArrowArray, ArrowType, is_list, is_wrapped, pa
from tfrio._row_errors import import_extra
from tfrio._wire.ranges import Flags, Ints, Spans, offsets_from_lengths
from tfrio.errors import SchemaError

compute = import_extra("pyarrow.compute", "arrow")

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def bytes_in(table: Any) -> int:
    """Return about how much memory a table or record batch takes."""
    try:
        return int(table.nbytes)
    except pa.ArrowTypeError:  # older versions cannot tell which bytes a view type uses
        return int(table.get_total_buffer_size())


def nulls_in(array: ArrowArray) -> Flags:
    if not array.null_count:
        return np.zeros(len(array), np.bool_)
    is_null: Flags = array.is_null().to_numpy(zero_copy_only=False)
    return is_null


def list_parts(array: ArrowArray) -> tuple[ArrowArray, Ints]:
    """Return the items of any kind of list array, and n+1 offsets. A null list has no items."""
    lengths = compute.list_value_length(array)
    lengths = lengths.fill_null(0) if lengths.null_count else lengths
    return array.flatten(), offsets_from_lengths(lengths.to_numpy())


def unwrapped(array: ArrowArray) -> ArrowArray:
    """Return the values themselves, in place of a dictionary, runs, views or an extension type."""
    while is_wrapped(array.type):
        if pa.types.is_dictionary(array.type):
            array = unwrapped(array.dictionary).take(array.indices)
        elif pa.types.is_run_end_encoded(array.type):
            array = compute.run_end_decode(array)
        elif isinstance(array.type, pa.FixedShapeTensorType):
            array = _tensor_lists(array)
        else:
            array = array.storage
    if array.type in _VIEWS:  # few of Arrow's functions take views, which polars uses
        return array.cast(_VIEWS[array.type])
    return array


def _tensor_lists(array: ArrowArray) -> ArrowArray:
    """Return tensors as nested lists, with the axes in their logical order."""
    items, _ = list_parts(array.storage)
    is_null = nulls_in(array)
    shape = array.type.shape
    order = array.type.permutation
    if order:
        places = np.arange(len(items), dtype=np.int64).reshape(
            len(array) - array.null_count, *shape
        )
        items = items.take(places.transpose(0, *(axis + 1 for axis in order)).ravel())
        shape = [shape[axis] for axis in order]
    for size in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, size)
    if not shape:
        return items.take(pa.array(np.cumsum(~is_null, dtype=np.int64) - 1, mask=is_null))
    return list_array(items, offsets_from_lengths(shape[0] * ~is_null), is_null)


def flattened(name: str, array: ArrowArray) -> Iterator[tuple[str, ArrowArray]]:
    """Yield the array, or a struct's parts as `name/part`. A list of structs gives lists."""
    if not _holds_struct(array.type):
        yield name, array
        return
    array = unwrapped(array)
    if is_list(array.type):
        items, offsets = list_parts(array)
        for part_name, part in flattened(name, items):
            yield part_name, list_array(part, offsets, nulls_in(array))
        return
    if not array.type.num_fields:
        raise SchemaError("cannot store a struct that has no parts")
    for field, part in zip(array.type, array.flatten(), strict=True):
        yield from flattened(f"{name}/{field.name}", part)


def _holds_struct(arrow: ArrowType) -> bool:
    while is_list(arrow) or is_wrapped(arrow):
        arrow = arrow.storage_type if isinstance(arrow, pa.BaseExtensionType) else arrow.value_type
    return bool(pa.types.is_struct(arrow))


def list_array(items: ArrowArray, offsets: Ints, is_null: Flags | None) -> ArrowArray:
    """The inverse of `list_parts`."""
    mask = pa.array(is_null) if is_null is not None and is_null.any() else None
    return pa.ListArray.from_arrays(pa.array(offsets).cast(pa.int32()), items, mask=mask)


def spans_of(array: ArrowArray) -> Spans:
    """Return the values of a large binary array, without copying them."""
    _, bounds, content = array.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(array) + 1, array.offset * 8)
    return Spans.between(np.frombuffer(content or b"", np.uint8), offsets)
