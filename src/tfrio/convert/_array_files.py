"""Arrays in files, read a few rows at a time: what npy, npz and IDX have in common."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from tfrio import Array, Bytes, FormatError, LimitError, SchemaError, Text
from tfrio._columns import Batch
from tfrio._hints import hinted
from tfrio._limits import MAX_ARRAY_BYTES
from tfrio.convert._table import CHUNK_BYTES
from tfrio.schema._fields import Field

# An array such as (10**11, 0) takes no room in its file, but would take for ever to convert.
MAX_EMPTY_ITEMS = 2**24
_OBJECT_BYTES = 64  # what a short string takes in memory


def _too_many_empty_items(shape: tuple[int, ...], path: str) -> LimitError:
    cause = (
        f"the shape {shape} holds no data, and is past the limit of {MAX_EMPTY_ITEMS} empty rows"
    )
    return LimitError(cause, path=path)


class ArrayFile:
    """An array whose items start at a file's present position. Its rows are read in order."""

    def __init__(
        self, file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...], path: str
    ) -> None:
        self.dtype, self.shape, self.path = dtype, shape, path
        self._file = file
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize
        if min(shape, default=0) < 0 or self.row_bytes > MAX_ARRAY_BYTES:
            raise LimitError(f"a row of {shape} is past {MAX_ARRAY_BYTES} bytes", path=path)
        if not self.row_bytes and math.prod(filter(None, shape[1:])) > MAX_EMPTY_ITEMS:
            raise _too_many_empty_items(shape, path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def take(self, rows: int) -> Any:
        """The next rows."""
        return self._items(rows * self.row_bytes, (rows, *self.shape[1:]))

    def _items(self, size: int, shape: tuple[int, ...]) -> Any:
        content = bytearray()
        while len(content) < size:  # the header may lie, so memory grows only as data arrives
            more = self._file.read(min(size - len(content), CHUNK_BYTES))
            if not more:
                raise FormatError(f"it ends before its array of {self.shape} does", path=self.path)
            content += more
        return np.ndarray(shape, self.dtype, content)

    def check_ended(self) -> None:
        """Refuse data after the array. Reading to the end also makes gzip check its CRC."""
        if self._file.read(1):
            raise FormatError(f"it holds more than its array of {self.shape}", path=self.path)


class FortranArrayFile(ArrayFile):
    """An array in Fortran order, where the values of one row lie all over the file."""

    _row = 0

    def seekable_in(self, stack: ExitStack) -> FortranArrayFile:
        """Move to a plain copy, which lasts as long as `stack`."""
        copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        shutil.copyfileobj(self._file, copy)
        self._file = copy
        return self

    def take(self, rows: int) -> Any:
        if not self.row_bytes:
            return super().take(rows)
        found = np.empty((math.prod(self.shape[1:]), rows), self.dtype)
        for place, run in enumerate(found):
            self._file.seek((place * self.shape[0] + self._row) * self.dtype.itemsize)
            run[:] = self._items(run.nbytes, run.shape)
        self._row += rows
        return found.reshape(*self.shape[:0:-1], rows).T


@dataclass
class StoredColumn:
    """A feature in one or more arrays.

    Attributes:
        count: None for a lone scalar, which repeats down its column.
        nbytes: About how much memory all of its rows would take. 0 if the file holds no data.
        take: Gives the next rows.
    """

    field: Field
    count: int | None
    nbytes: int
    take: Callable[[int], Any]
    class_names: Sequence[str] = ()

    @classmethod
    def of(cls, array: ArrayFile) -> StoredColumn:
        field = field_of(array.dtype, array.shape[1:], array.path)
        if array.shape:
            return cls(field, array.shape[0], memory_for(array), array.take)
        value = array.take(1)
        return cls(field, None, 0, lambda rows: np.broadcast_to(value, rows))


def memory_for(array: ArrayFile) -> int:
    """About how many bytes the array's rows take on their way to the encoder."""
    is_strings = array.dtype.kind in "SUV" and array.nbytes > 0
    return array.nbytes + _OBJECT_BYTES * math.prod(array.shape) * is_strings


def field_of(dtype: np.dtype[Any], shape: tuple[int, ...], path: str) -> Field:
    if dtype.names:
        raise SchemaError("a structured array cannot be one feature", path=path)
    if dtype.kind in "SUV":
        return Text(shape) if dtype.kind == "U" else Bytes(shape)
    return Array(dtype, shape)


def row_count(columns: Mapping[str, StoredColumn], path: str) -> int:
    counts = {column.count: name for name, column in columns.items() if column.count is not None}
    if len(counts) > 1:
        found = ", ".join(f"{name!r} has {count}" for count, name in counts.items())
        cause = f"the arrays differ in their number of rows ({found})"
        advice = "pick those that belong together with {}"
        raise SchemaError(hinted(cause, advice, "columns="), path=path)
    count = next(iter(counts), int(bool(columns)))
    if count > MAX_EMPTY_ITEMS and not any(column.nbytes for column in columns.values()):
        raise _too_many_empty_items((count, 0), path)
    return count


def rows_in(columns: Mapping[str, StoredColumn], count: int) -> Iterator[tuple[Batch, int]]:
    row_bytes = sum(max(column.nbytes / max(count, 1), 8) for column in columns.values())
    step = max(int(CHUNK_BYTES / max(row_bytes, 1)), 1)
    for start in range(0, count, step):
        rows = min(step, count - start)
        yield {name: column.take(rows) for name, column in columns.items()}, rows
