"""JSON Lines: one object to a line. `_json_values` says how each value is spelt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain, islice
from typing import IO, Any

from tfrio import Bytes, Dataset, FormatError, LimitError, SchemaError, Steps
from tfrio._columns import Batch, dicts_of
from tfrio._limits import MAX_JSON_DEPTH
from tfrio._reading import STEPS_SUFFIX, Block, Pass, Wanted, columns_of, parse, with_stored_parts
from tfrio._row_errors import BadRows
from tfrio.convert._files import Input
from tfrio.convert._inference import ColumnSurvey, as_column
from tfrio.convert._json_values import dumps, has_values, json_column, loads, tagged_bytes
from tfrio.convert._table import (
    ROWS_AT_ONCE,
    TEXT_CHUNK_BYTES,
    Options,
    Table,
    in_chunks,
    with_schema,
)
from tfrio.schema._undecoded import undecoded

_PAYLOAD = "$payload"
# Keys that are really data, such as ids, would make the work grow as the square of the rows.
_MANY_CELLS, _MOST_GAPS = 2**24, 1000

Row = tuple[int, dict[str, Any]]  # a line's number, and its features


class _Part(str):
    """The name of a nested object's part, as against a key that happens to hold a slash."""


def jsonl_lines(dataset: Dataset) -> Iterator[str]:
    """Each example of a dataset as one line of strict JSON, with no line ending.

    The values are those that iterating gives, but images stay encoded. Nothing is lost, and
    `convert` reads the lines back. Control characters are escaped, so they are safe to print.
    Records of some other message come as `{"$payload": {"$base64": ...}}`.
    """
    dataset = with_stored_parts(dataset)
    schema = dataset.schema
    shown: set[str] = set()
    stored = dataset if schema is None else with_schema(dataset, undecoded(schema))
    reading = Pass(stored)  # just one, so that a stream works too
    blocks = filter(len, reading.blocks())
    first = list(islice(blocks, 1))
    if schema is None and columns_of(dataset) is None and first and not _is_example(first[0]):
        payloads = (
            payload for block in chain(first, blocks) for payload in block.payloads.tolist()
        )
        yield from (dumps({_PAYLOAD: tagged_bytes(payload)}) for payload in payloads)
        return
    for batch, count in reading.column_batches(chain(first, blocks)):
        shown.update(name for name, column in batch.items() if has_values(column))
        for start in range(0, count, ROWS_AT_ONCE):
            stop = min(start + ROWS_AT_ONCE, count)
            columns: list[Any] = [
                json_column(column[start:stop], schema[name] if schema else None, name in shown)
                for name, column in batch.items()
            ]
            for row in dicts_of(list(batch), columns, stop - start):
                yield dumps(row if schema else {n: v for n, v in row.items() if v is not None})


def _is_example(block: Block) -> bool:
    """Whether the block's first record is an Example or a SequenceExample."""
    try:
        parse(block.payloads[:1], Wanted(set(), set()))
    except BadRows:
        return False
    return True


def write(dataset: Dataset, file: IO[bytes], options: Options) -> None:
    for line in jsonl_lines(dataset):
        file.write(f"{line}\n".encode())


def read(inputs: list[Input], options: Options) -> Table:
    """The first pass finds each column's field, so that a late row can still widen it."""
    surveys: dict[str, ColumnSurvey] = defaultdict(ColumnSurvey)
    count = 0
    for source in inputs:
        for rows in in_chunks(_rows(source, options), TEXT_CHUNK_BYTES):
            count += len(rows)
            _survey(rows, surveys, source, options)
    parents = _take_parents(surveys)
    schema = {
        name: options.schema.get(name) or surveys[name].field(count)
        for name in options.chosen(surveys, inputs[0].name)
    }
    cells = len(schema) * count
    present = sum(survey.present for survey in surveys.values())
    if not (options.columns or options.schema) and cells > max(_MANY_CELLS, _MOST_GAPS * present):
        raise LimitError(
            f"its {count} rows have {len(schema)} different keys, so under 1 value in "
            f"{_MOST_GAPS} is present: choose some with columns=",
            path=inputs[0].name,
        )
    if schema == {_PAYLOAD: Bytes()}:
        payloads = (row[_PAYLOAD] for source in inputs for (_, row), _ in _rows(source, options))
        return Table({}, count, (), payloads=payloads)
    for name, field in schema.items():
        key = name.removesuffix(STEPS_SUFFIX)
        if isinstance(field, Steps) and key != name and key in schema and not field.key:
            schema[name] = field._replace(key=key)

    def batches() -> Iterator[tuple[Batch, int]]:
        for source in inputs:
            sized = ((row, size + 8 * len(schema)) for row, size in _rows(source, options))
            for rows in in_chunks(sized, TEXT_CHUNK_BYTES):
                batch = {name: [row.get(name) for _, row in rows] for name in schema}
                for name in parents.keys() & schema.keys():
                    batch[name] = [row.get(name, row.get(parents[name])) for _, row in rows]
                inferred = batch.keys() - options.schema.keys()
                yield batch | {n: as_column(batch[n], schema[n]) for n in inferred}, len(rows)

    return Table(schema, count, batches(), is_inferred=True)


def _take_parents(surveys: dict[str, ColumnSurvey]) -> dict[str, str]:
    """An object's parts, `a/x`, are null or `[]` in the rows where `a` is. Gives each one's `a`."""
    parents = {}
    for name, survey in list(surveys.items()):
        above = (name[:at] for at, mark in enumerate(name) if mark == "/")
        for parent in above if isinstance(name, _Part) else ():
            if parent not in surveys or surveys[parent].sort:
                continue
            parents[name] = parent
            if surveys[parent].present:
                survey.add([[]] * surveys[parent].present)
    for parent in set(parents.values()):
        del surveys[parent]
    return parents


def _survey(
    rows: list[Row], surveys: dict[str, ColumnSurvey], source: Input, options: Options
) -> None:
    columns = defaultdict(list)
    for _, row in rows:
        for name, value in row.items():
            columns[name].append(value)
    for name, values in columns.items():
        before = deepcopy(surveys[name])
        is_wanted = any(f"{column}/".startswith(f"{name}/") for column in options.columns or [name])
        if name in options.schema or not is_wanted:
            continue
        try:
            surveys[name].add(values)
        except SchemaError:
            for line, row in rows:  # again, slowly, to find the line
                try:
                    before.add([row.get(name)])
                except SchemaError as error:
                    raise SchemaError(
                        f"line {line}: {name!r} cannot be one column: {error}; "
                        "make the values agree, or leave it out with columns=",
                        path=source.name,
                    ) from None
            raise


def _rows(source: Input, options: Options) -> Iterator[tuple[Row, int]]:
    for number, line in enumerate(source.lines(options.encoding), 1):
        if line.isspace():
            continue
        try:
            if line.startswith("["):
                raise ValueError("it is an array; `jq -c '.[]'` puts its items on lines")
            row = loads(line)
            if not isinstance(row, dict):
                raise ValueError("it is some other value")
            if line.count("{") > 1:
                row = _flattened(row)
        except ValueError as error:
            raise FormatError(
                f"line {number} is not one JSON object, as JSON Lines needs ({error})",
                path=source.name,
            ) from None
        yield (number, row), len(line)


def _flattened(row: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a/b": 1}`, and a list of objects as one list for each key."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"it nests deeper than the limit of {MAX_JSON_DEPTH}")
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if type(value) is list and value and all(type(item) is dict for item in value):
            keys = dict.fromkeys(key for item in value for key in item)
            if any(len(item) < len(keys) for item in value):
                raise ValueError(f"the objects in {name!r} differ in their keys")
            value = {key: [item[key] for item in value] for key in keys}
        parts = {name: value}
        if type(value) is dict:
            parts = {_Part(f"{name}/{key}"): v for key, v in _flattened(value, depth + 1).items()}
        if twice := flat.keys() & parts.keys():
            raise ValueError(f"two values would be named {min(twice)!r}")
        flat |= parts
    return flat
