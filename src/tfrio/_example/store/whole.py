"""One whole column to stored lists, or to cells, by the quickest way that applies to it."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from tfrio._example.columns import Column, is_masked, rows_of
from tfrio._example.store import arrays, quick
from tfrio._example.store.cells import Cell
from tfrio._example.store.slots import Slots
from tfrio._example.stored import BYTES, Lists, StepLists, missing_rows, with_values
from tfrio._faults import BadRows
from tfrio._wire.ranges import Flags, Spans
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Bytes, Steps, Text, leaf_of

Content: TypeAlias = Lists | StepLists | list[Cell]


def store_whole(slots: Slots, name: str, column: Column) -> Content:
    """The column's stored form. Rejects the first row that does not fit."""
    if isinstance(column, Ragged) and isinstance(column.values, Spans):
        _note_missing(slots, name, missing_rows(column))
        return Lists(BYTES, column)
    if arrays.is_numeric(column):
        slot = slots.widened_for(name, column)
        if arrays.is_vectorisable(slot.field, column):
            _note_missing(slots, name, arrays.missing_in(column))
            lists = arrays.store_column(slot.field, column)
            slots.warn_of_rounding(slot, getattr(column, "values", column))
            return lists
    elif isinstance(column, Ragged) and (strings := _ragged_strings(slots, name, column)):
        _note_missing(slots, name, missing_rows(column))
        return strings
    return _cells(slots, name, column)


def _is_flat_strings(column: Column) -> bool:
    is_array = isinstance(column, np.ndarray) and not is_masked(column)
    return is_array and column.dtype.kind in "OSUT" and column.ndim == 1


def _ragged_strings(slots: Slots, name: str, column: Ragged) -> Lists | StepLists | None:
    """Lists of strings that are all `bytes` or all `str`, with no work by the row (`strings`)."""
    if not _is_flat_strings(column.values):
        return None
    strings = column.values.tolist()
    if (types := set(map(type, strings))) not in ({bytes}, {str}):
        return None
    field = slots.widened_for(name, Ragged._even(column.values[:1], 1, 1)).field
    leaf = leaf_of(field)
    if not isinstance(leaf, Bytes if bytes in types else Text) or vars(leaf)["encoding"] != "list":
        return None
    if leaf.shape != (() if isinstance(field, Steps) else (None,)):
        return None
    try:
        spans = Spans.of(strings if bytes in types else list(map(str.encode, strings)))
    except UnicodeError:
        return None
    if isinstance(field, Steps):
        steps = Lists(BYTES, Ragged._even(spans, len(spans), 1))
        return StepLists(steps, column.offsets, column.valid)
    return Lists(BYTES, with_values(column, spans))


def _cells(slots: Slots, name: str, column: Column) -> list[Cell]:
    values: list[Any] = column.tolist() if _is_flat_strings(column) else list(rows_of(column))
    cells: list[Cell] = []
    try:
        cells.append(slots.cell(name, values[0]))
        if len(set(map(type, values))) == 1 and cells[0] is not None:
            shortcut = slots[name].shortcuts.get(type(values[0]), quick.no_shortcut)
            if None not in (
                quickly := values if shortcut is bytes else list(map(shortcut, values))
            ):
                return quickly
        for value in values[1:]:
            cell = slots[name].shortcuts.get(type(value), quick.no_shortcut)(value)
            cells.append(slots.cell(name, value) if cell is None else cell)
    except Error as error:
        raise BadRows.each({len(cells): error}) from None
    is_missing = np.array([cell is None for cell in cells])
    _note_missing(slots, name, is_missing if is_missing.any() else None)
    return cells


def _note_missing(slots: Slots, name: str, is_missing: Flags | None) -> None:
    if is_missing is not None:
        try:
            slots.put(slots[name].absent())
        except SchemaError as error:
            raise BadRows.each({int(is_missing.argmax()): error}) from None
