"""Reading JSON Lines. Each column's type is inferred from all of its rows.

So no record can be written before the last line has been parsed. Parsing takes most of the time,
and is done just once: the parsed columns are kept in a temporary file, in a compact form.
"""

from __future__ import annotations

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrio import Array, Bytes, LimitError, Ragged, SchemaError, Steps, Text
from tfrio._columns import Column, GivenBatch, insert_missing
from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio._wire.ranges import Ints, Spans, object_array
from tfrio.convert._files import Input
from tfrio.convert._inference import MAX_COLUMNS, ColumnSurvey, packed
from tfrio.convert._json_values import PAYLOAD
from tfrio.convert._jsonl.parsing import Keyed, PartName, parse_each, parse_together, without_nulls
from tfrio.convert._table import ConvertOptions, Table, encoded_text, is_under, text_chunk_size
from tfrio.schema._fields import Field, Schema

# Keys that are really data, such as ids, would make the work grow as the square of the rows.
_MANY_CELLS, _MOST_GAPS = 2**24, 1000
_COCO_KEYS = {"images/file_name", "annotations/image_id"}
_CELLS_AT_ONCE = 1 << 22  # rows times columns in a batch, where most values are missing


class _PresentValues(NamedTuple):
    """The values that one column has in a chunk, as a list or `packed`, and their rows."""

    rows: Ints
    values: Any

    def between(self, start: int, stop: int) -> _PresentValues:
        first, last = np.searchsorted(self.rows, [start, stop])
        return _PresentValues(self.rows[first:last] - start, self.values[first:last])


Chunk = tuple[dict[str, _PresentValues], int]  # the columns of some lines, and the number of rows


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    surveys: dict[str, ColumnSurvey] = defaultdict(ColumnSurvey)
    counts = [0] * len(inputs)
    extent = _Extent()
    with tempfile.NamedTemporaryFile(dir=options.scratch, delete=False) as waiting:
        for number, source in enumerate(inputs):
            for chunk in _surveyed_chunks(source, surveys, extent, options):
                counts[number] += chunk[1]
                pickle.dump(chunk, waiting, pickle.HIGHEST_PROTOCOL)
    count, path = sum(counts), inputs[0].name
    if count == len(inputs) and surveys.keys() >= _COCO_KEYS:
        cause = f"{path} is read as JSON Lines, so all of it becomes one record"
        warn(hinted(cause, "to read it as COCO's annotations, set {} to coco", "from_format="))
    parents = _take_parents(surveys)
    schema = {
        name: options.schema.get(name) or surveys[name].field(count)
        for name in options.chosen(surveys, path)
    }
    if schema == {PAYLOAD: Bytes()}:
        chunks = _waiting_chunks(waiting.name)
        payloads = (value for found, _ in chunks for value in _unpacked(found[PAYLOAD].values))
        return Table({}, count, (), payloads=payloads)
    for name, field in schema.items():
        key = name.removesuffix(STEPS_SUFFIX)
        if isinstance(field, Steps) and key != name and key in schema and not field.key:
            schema[name] = field._replace(key=key)
    batches = _batches(_waiting_chunks(waiting.name), schema, parents)
    return Table(schema, count, batches, is_inferred=True, counts=counts)


class _Extent:
    """The keys, rows and values so far. They are checked before the costly work on each key."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.rows = 0
        self.values = 0

    def add(self, columns: dict[str, Keyed], rows: int, path: str) -> None:
        self.keys.update(columns)
        self.rows += rows
        self.values += sum(len(column.values) for column in columns.values())
        cause = f"its first {self.rows} rows have {len(self.keys)} different keys"
        is_sparse = len(self.keys) * self.rows > max(_MANY_CELLS, _MOST_GAPS * self.values)
        if len(self.keys) > MAX_COLUMNS:
            cause += f", past the limit of {MAX_COLUMNS}"
        elif is_sparse:
            cause += f", so under 1 value in {_MOST_GAPS} is present"
        else:
            return
        raise LimitError(hinted(cause, "choose some with {}", "columns="), path=path)


def _surveyed_chunks(
    source: Input, surveys: dict[str, ColumnSurvey], extent: _Extent, options: ConvertOptions
) -> Iterator[Chunk]:
    """Parse a file, and add the wanted columns to their surveys."""
    first = 1
    with source.open_text(options.encoding, newline=None) as file:
        while text := file.read_lines(text_chunk_size(len(surveys))):
            lines = text.split("\n")
            columns, count = parse_together(lines, text) or parse_each(lines, first, source.name)
            if not (options.columns or options.schema):
                extent.add(columns, count, source.name)
            found = {}
            for name, column in columns.items():
                survey = surveys[name]  # even a column that is not read has its name recorded
                if _is_wanted(name, options):
                    try:
                        found[str(name)] = _surveyed(column, survey, name in options.schema)
                    except _Misfit as misfit:
                        numbers = [n for n, line in enumerate(lines, first) if line.strip()]
                        raise misfit.error(name, numbers, source.name) from None
            if count:
                yield found, count
            first += len(lines) - 1


def _is_wanted(name: str, options: ConvertOptions) -> bool:
    if options.columns is None or name in options.spare_columns:
        return True
    return any(is_under(name, wanted) or is_under(wanted, name) for wanted in options.columns)


class _Misfit(Exception):
    """A row of a chunk, and why its value does not fit the column."""

    def error(self, name: str, line_numbers: list[int], path: str) -> SchemaError:
        row, reason = self.args
        cause = f"line {line_numbers[row]}: {name!r} cannot be one column: {reason}"
        advice = "make the values agree, or leave it out with {}"
        return SchemaError(hinted(cause, advice, "columns="), path=path)


def _surveyed(column: Keyed, survey: ColumnSurvey, is_declared: bool) -> _PresentValues:
    compact = packed(column.values)
    if compact is None and type(None) in map(type, column.values):
        column = without_nulls(column)
        compact = packed(column.values)
    rows, values = column
    before = survey.copy()
    try:
        if compact is None and not is_declared:
            survey.add(values)
        elif compact is not None and not is_declared:
            survey.add_packed(compact)
    except SchemaError:
        for row, value in zip(rows, values, strict=True):  # again, slowly, to find the row
            try:
                before.add([value])
            except SchemaError as error:
                raise _Misfit(row, error) from None
        raise
    places = (
        np.arange(len(rows), dtype=np.int64)
        if isinstance(rows, range)
        else np.array(rows, np.int64)
    )
    return _PresentValues(places, values if compact is None else compact)


def _take_parents(surveys: dict[str, ColumnSurvey]) -> dict[str, str]:
    """Handle a key `a` that holds an object in some rows, and null or `[]` in others.

    In those other rows, each column `a/x` is null or `[]` too. This removes `a` from the surveys,
    and returns a dict such as `{"a/x": "a"}`.
    """
    parents: dict[str, str] = {}
    for name, survey in list(surveys.items()):
        if not isinstance(name, PartName):
            continue
        for parent in (name[:at] for at, mark in enumerate(name) if mark == "/"):
            if parent not in surveys or surveys[parent].sort:
                continue
            parents[name] = parent
            if surveys[parent].present:
                survey.add([[]] * surveys[parent].present)
    for parent in set(parents.values()):
        del surveys[parent]
    return parents


def _waiting_chunks(path: str) -> Iterator[Chunk]:
    with open(path, "rb") as file:
        while file.peek(1):
            yield pickle.load(file)  # only what `read` has just written, in a private folder


def _batches(
    chunks: Iterator[Chunk], schema: Schema, parents: dict[str, str]
) -> Iterator[tuple[GivenBatch, int]]:
    step = max(_CELLS_AT_ONCE // max(len(schema), 1), 1)
    nothing = _PresentValues(np.zeros(0, np.int64), [])
    for found, count in chunks:
        for name, parent in parents.items():
            if len(found.get(parent, nothing).rows):
                found[name] = _merged(found[parent], found.get(name, nothing))
        for start in range(0, count, step):
            rows = min(step, count - start)
            parts = {n: found.get(n, nothing).between(start, start + rows) for n in schema}
            yield {n: _column(part, rows, schema[n]) for n, part in parts.items()}, rows


def _merged(one: _PresentValues, other: _PresentValues) -> _PresentValues:
    values = {
        row: value
        for part in (one, other)
        for row, value in zip(part.rows.tolist(), _unpacked(part.values), strict=True)
    }
    rows = sorted(values)
    return _PresentValues(np.array(rows, np.int64), [values[row] for row in rows])


def _column(present: _PresentValues, count: int, field: Field) -> Column:
    """A column of `count` rows, in the form that the encoder takes most quickly for the field."""
    column = _for_field(present.values, field)
    if column is None:
        column = object_array(_unpacked(present.values))
    if len(present.rows) == count:
        return column
    is_missing = np.ones(count, np.bool_)
    is_missing[present.rows] = False
    return insert_missing(column, is_missing)


def _for_field(values: Any, field: Field) -> Column | None:
    """Packed values as a column, if they plainly have the field's type and shape."""
    if isinstance(values, list) or not isinstance(field, Array | Text | Bytes):
        return None
    is_lists = isinstance(values, Ragged)
    items = values.values if is_lists else values
    shape = (None, *getattr(items, "shape", ())[1:]) if is_lists else ()
    if is_lists and field.shape and field.shape[0] and np.all(values.lengths == field.shape[0]):
        shape = (field.shape[0], *shape[1:])
    if shape != field.shape or field.encoding == "tensor":
        return None
    if isinstance(items, Spans):
        if isinstance(field, Array):
            return None
        return values if is_lists else encoded_text(items)
    if not isinstance(field, Array) or field.dtype.kind not in "biuf":
        return None
    column: Column = values
    if shape and shape[0] is not None:
        column = items.reshape(len(values), *shape)
    return column


def _unpacked(values: Any) -> list[Any]:
    """The JSON values that were packed."""
    if isinstance(values, list):
        return values
    if isinstance(values, Spans):
        return list(map(bytes.decode, values.tolist()))
    if isinstance(values, Ragged):
        items = _unpacked(values.values)
        return [items[start:stop] for start, stop in pairwise(values.offsets.tolist())]
    return list(values.tolist())
