"""Converting what users pass to a writer into columns or payloads."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfrio._columns import GivenBatch, GivenColumn
from tfrio._dataset import Dataset
from tfrio._example.encode.from_values import BYTES_TYPES
from tfrio._example.encode.nested import flattened
from tfrio._example.images import is_pillow_image
from tfrio._example.proto_bytes import serialise_message
from tfrio._warnings import warn
from tfrio._wire.block import BLOCK_BYTES
from tfrio._wire.ranges import Values
from tfrio._writer.job import Job
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._casting import from_tensor

_ARROW_BYTES = 4 * BLOCK_BYTES


def _is_from(package: str, value: Any) -> bool:
    return any(cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def is_arrow(data: Any) -> bool:
    """Return whether it is an Arrow table, record batch or stream, from pyarrow or elsewhere."""
    if not hasattr(data, "__arrow_c_stream__") or isinstance(data, Dataset) or is_huggingface(data):
        return False  # a Dataset's records are copied as they are, not converted
    has_columns = hasattr(data, "schema") or hasattr(data, "columns")
    return has_columns and not _is_from("pandas", data)


def is_huggingface(data: Any) -> bool:
    """Return whether it is a `Dataset` or `IterableDataset` of the `datasets` package."""
    return _is_from("datasets", data) and hasattr(data, "features")


def count_listed(items: Sequence[Any]) -> int:
    """Return how many records a list holds. An Arrow batch counts for each of its rows."""
    if any(hasattr(cls, "__arrow_c_stream__") for cls in set(map(type, items))):
        return sum(item.num_rows if hasattr(item, "num_rows") else 1 for item in items)
    return len(items)


def arrow_batches(data: Any) -> Iterator[Any]:
    """Yield a table or stream in parts of a few blocks. An empty one gives one, for its schema."""
    from tfrio._arrow import bytes_in, pa

    is_empty = True
    if not isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    tables = data if isinstance(data, pa.RecordBatchReader) else [data]
    for table in tables:
        rows = max(table.num_rows * _ARROW_BYTES // max(bytes_in(table), 1), 1)
        for start in range(0, table.num_rows, rows):
            is_empty = False
            yield table.slice(start, rows)
    if is_empty:
        yield pa.Table.from_batches([], data.schema)


def add_table(job: Job, table: Any) -> None:
    """Add the rows of anything that `Writer.write_batch` takes: all of them, or none."""
    encoder = job.encoder
    try:
        if job.message or not is_arrow(table):
            job.add_columns(*as_columns(table, encoder.declared))
            return
        from tfrio._arrow import from_arrow, implied_schema, pa

        table = table if isinstance(table, pa.RecordBatch | pa.Table) else pa.table(table)
        job.drain()
        with encoder.all_or_nothing():
            encoder.imply(implied_schema(table.schema, encoder.declared))
            columns = from_arrow(table, encoder.declared, encoder.count, encoder.takes_spans)
            job.add_columns(columns, table.num_rows)
    except Error as error:
        raise job.locate(error) from None


def is_table(data: Any) -> bool:
    """Return whether `as_columns` takes it. Any other data is a series of examples."""
    if is_arrow(data):
        return hasattr(data, "num_rows")
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or (_is_from("pandas", data) and hasattr(data, "columns"))


def as_columns(table: Any, declared: Container[str]) -> tuple[GivenBatch, int]:
    """Return columns of one length, and that length. A lone scalar repeats down its column."""
    if not is_table(table):
        raise TypeError(f"expected a mapping from names to columns, not {type(table).__name__}")
    if isinstance(table, np.ndarray):
        table = {name: table[name] for name in table.dtype.names or ()}
    elif is_arrow(table):
        from tfrio._arrow import from_arrow

        return from_arrow(table, {}), table.num_rows
    elif not isinstance(table, Mapping):
        table = _split_frame(table)

    given = flattened(
        pair for name, value in table.items() for pair in _convert_column(name, value)
    )
    columns = {name: _as_column(name, value, name in declared) for name, value in given.items()}
    lengths = {len(column): name for name, column in columns.items() if column is not None}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise SchemaError(f"the columns differ in their number of rows: {found}")
    count_of_scalars = 1 if columns else 0
    count = next(iter(lengths), count_of_scalars)
    filled = {n: _repeat_scalar(given[n], count) if c is None else c for n, c in columns.items()}
    return filled, count


def _convert_column(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    """Convert a column of Arrow or pandas. A struct or a dict of columns gives several."""
    if isinstance(value, Mapping):
        parts = flattened([(name, value)]).items()
        return [pair for part, column in parts for pair in _convert_column(part, column)]
    is_arrow_series = hasattr(getattr(value, "dtype", None), "pyarrow_dtype")
    if is_arrow_series or (hasattr(value, "null_count") and _is_from("pyarrow", value)):
        from tfrio._arrow import from_arrow, pa

        return from_arrow(
            pa.table({name: pa.array(value) if is_arrow_series else value}), {}
        ).items()
    if _is_from("pandas", value) and hasattr(value, "isna"):
        return [(name, _convert_series(value))]
    return [(name, value)]


def _repeat_scalar(value: Any, count: int) -> GivenColumn:
    if isinstance(value, np.number | np.bool_):
        return np.broadcast_to(value, count)
    return [value] * count


def _as_column(name: str, value: Any, is_declared: bool) -> GivenColumn | None:
    """Return the value as a column, or None if it is a scalar."""
    if isinstance(value, (str, *BYTES_TYPES)) or is_pillow_image(value):
        return None
    if isinstance(value, Ragged):
        return value
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step, dtype=np.int64)
    if hasattr(value, "__array__"):
        try:
            array = from_tensor(value)
        except SchemaError as error:
            error.feature = name
            raise
        return array if array.ndim else None
    if isinstance(value, Sequence):
        return list(value) if is_declared else _promote_first_to_float(list(value))
    if hasattr(value, "__iter__"):
        raise SchemaError(
            f"a column is an array, a list or a Ragged, not a {type(value).__name__}", feature=name
        )
    return None


def _promote_first_to_float(values: list[Any]) -> list[Any]:
    """Make `[1, 2.5]` a column of floats. The field is inferred from the first value."""
    first = next((row for row, value in enumerate(values) if value is not None), 0)
    if not values or type(values[first]) is not int:
        return values
    if abs(values[first]) < 2**53 and float in map(type, values):
        values[first] = float(values[first])
    return values


def _split_frame(frame: Any) -> dict[str, Any]:
    if any(name is not None for name in frame.index.names):  # a named index is data too
        frame = frame.reset_index()
    elif len(frame) and frame.index.inferred_type != "integer":
        warn(
            "the DataFrame's index has no name, so it is not written: use rename_axis() to keep it"
        )
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise SchemaError("two columns of the DataFrame have the same name")
    return {name: series for name, (_, series) in zip(names, frame.items(), strict=True)}


def _convert_series(series: Any) -> Values | list[None]:
    """Return a pandas Series as an array that marks its missing rows, or as a list of None."""
    dtype = series.dtype
    values: Values
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return np.asarray(series.to_numpy())
    is_missing = np.asarray(series.isna())
    if dtype.name == "category":
        if not len(dtype.categories):
            return [None] * len(series)
        values = np.asanyarray(_convert_series(dtype.categories)).take(
            np.asarray(series.array.codes)
        )
    elif getattr(dtype, "tz", None):
        return np.asarray(series.to_numpy(f"datetime64[{dtype.unit}]"))  # in UTC
    elif dtype.kind in "biuf":
        hidden = np.nan if dtype.kind == "f" else 0
        values = np.asarray(
            series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(hidden))
        )
    else:
        values = np.asarray(series.to_numpy(object, copy=True))
    if values.dtype != object:
        return np.ma.MaskedArray(values, is_missing) if is_missing.any() else values
    values[is_missing] = None
    return values


def as_payload(example: Any) -> bytes:
    """Return the payload of a record that is given as bytes or as a protobuf message."""
    if isinstance(example, BYTES_TYPES):
        return bytes(example)
    if not hasattr(example, "SerializeToString"):
        raise SchemaError(
            f"an example is a mapping, a protobuf message or bytes, not {type(example).__name__}"
        )
    return serialise_message(example)
