"""Strings straight between Arrow's buffers and the records', with no Python object for each.

Each function returns None unless the values clearly fit their field. The caller then uses the
general path, which either converts them or raises the error.
"""

from __future__ import annotations

import numpy as np

from tfrio._arrow.layouts import list_array, list_parts, nulls_in, spans_of, unwrapped
from tfrio._arrow.types import ArrowArray, is_binary, is_list, is_text, pa
from tfrio._columns import ragged_of_counts
from tfrio._example.feature_lists import BYTES, Lists
from tfrio._survey.content import packed
from tfrio._wire.ranges import offsets_from_lengths
from tfrio.ragged import Ragged
from tfrio.schema._fields import Bytes, Field, Text, leaf_of


def _is_plain(field: Field) -> bool:
    is_strings = isinstance(field, Bytes | Text) and field.encoding != "tensor"
    return is_strings and leaf_of(field).shape in ((), (None,))


def stored_strings(array: ArrowArray, field: Field) -> Ragged | None:
    """Each row's bytes_list, as a `Ragged` over `Spans`."""
    if not _is_plain(field):
        return None
    array = unwrapped(array)
    is_present = ~nulls_in(array)
    if leaf_of(field).shape and is_list(array.type):
        items, offsets = list_parts(array)
        items, counts = unwrapped(items), np.diff(offsets)
    elif not leaf_of(field).shape:
        items, counts = array, is_present.astype(np.int64)
    else:
        return None
    if not (is_text(items.type) or is_binary(items.type)):
        return None
    items = items.cast(pa.large_binary())
    if len(items) - items.null_count != counts.sum() or not _holds(items, field):
        return None
    return ragged_of_counts(spans_of(items.drop_null()), counts, is_present)


def arrow_strings(lists: Lists | None, field: Field) -> ArrowArray | None:
    """The array for a feature that has just been parsed."""
    if not _is_plain(field) or lists is None or lists.kind != BYTES:
        return None
    rows, spans = lists.rows, lists.rows.values
    is_missing = ~rows.valid
    if is_missing.any() and (not field.optional or field.default is not None):
        return None
    offsets = offsets_from_lengths(spans.sizes)
    if offsets[-1] >= 2**31:
        return None
    validity = None
    if not leaf_of(field).shape:
        if (rows.lengths != rows.valid).any():
            return None
        offsets = offsets[rows.offsets]
        validity = pa.py_buffer(np.packbits(rows.valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(packed(spans).data)]
    items = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    if not _holds(items, field):
        return None
    items = items.view(pa.string()) if isinstance(field, Text) else items
    return list_array(items, rows.offsets, is_missing) if leaf_of(field).shape else items


def _holds(binary: ArrowArray, field: Field) -> bool:
    """Whether the field can hold these bytes: for `Text`, the cast checks that they are UTF-8."""
    try:
        return not isinstance(field, Text) or binary.cast(pa.large_string()) is not None
    except pa.ArrowInvalid:
        return False
