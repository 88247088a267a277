"""npy and npz files, read without loading them. A pickled array is refused."""

from __future__ import annotations

import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from numpy.lib import format as npy

from tfrio import Error, FormatError
from tfrio._columns import Batch
from tfrio._limits import parse_json
from tfrio._records.schemas import common_schema
from tfrio.convert._array_files import (
    ArrayFile,
    FortranArrayFile,
    StoredColumn,
    field_of,
    memory_for,
    row_count,
    rows_in,
)
from tfrio.convert._files import Input
from tfrio.convert._npz_layers import LAYERS, VALUES, put_together
from tfrio.convert._table import Options, Table
from tfrio.schema._json import from_document

Columns = dict[str, StoredColumn]


def read_npz(inputs: list[Input], options: Options) -> Table:
    """Several files' rows follow one another."""
    return _table([(s.name, partial(_npz_columns, s, options)) for s in inputs])


def read_npy(inputs: list[Input], options: Options) -> Table:
    """Several files are the columns of one table, each named after its file."""
    return _table([(inputs[0].name, partial(_npy_columns, inputs, options))])


def _table(openers: list[tuple[str, Callable[[ExitStack], Columns]]]) -> Table:
    schemas, counts = [], []
    for path, opener in openers:
        with _refusing(path), ExitStack() as stack:
            columns = opener(stack)
        schemas.append({name: column.field for name, column in columns.items()})
        counts.append(row_count(columns, path))

    def batches() -> Iterator[tuple[Batch, int]]:
        for (path, opener), count in zip(openers, counts, strict=True):
            with _refusing(path), ExitStack() as stack:
                yield from rows_in(opener(stack), count)

    return Table(common_schema(schemas), sum(counts), batches())


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.path = error.path or path
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        EOFError,
        RuntimeError,  # encrypted, or compressed in an unknown way
        SyntaxError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise FormatError(f"not a readable numpy file ({error!s:.200})", path=path) from None


def _array(file: IO[bytes], path: str, stack: ExitStack) -> ArrayFile:
    version = npy.read_magic(file)
    if version not in ((1, 0), (2, 0)):
        raise ValueError("only versions 1 and 2 of the format are read")
    read_header: Any = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise FormatError(
            "the array is pickled, and loading it could run code: leave it out with columns=, or "
            "if you trust it, load it yourself and hand it to tfrio.write",
            path=path,
        )
    if is_fortran and len(shape) > 1:
        return FortranArrayFile(file, dtype, shape, path).seekable_in(stack)
    return ArrayFile(file, dtype, shape, path)


def _plain_columns(name: str, array: ArrayFile, prefix: str) -> Columns:
    """The array as one column, or each part of a structured array as one."""
    if not array.dtype.names or not array.shape:
        return {name: StoredColumn.of(array)}
    rows_read: dict[str, Any] = {}

    def take(part: str, rows: int) -> Any:
        if part not in rows_read:  # the first part to be asked reads for all of them
            whole = array.take(rows)
            rows_read.update({name: whole[name] for name in whole.dtype.names})
        return rows_read.pop(part)

    columns = {}
    for part in array.dtype.names:
        dtype = array.dtype[part]
        field = field_of(dtype.base, (*array.shape[1:], *dtype.shape), array.path)
        columns[prefix + part] = StoredColumn(
            field, array.shape[0], array.nbytes, partial(take, part)
        )
    return columns


def _npy_columns(inputs: list[Input], options: Options, stack: ExitStack) -> Columns:
    columns: Columns = {}
    for source in inputs:
        stem = os.path.basename(source.name).removesuffix(".npy")
        array = _array(stack.enter_context(source.open()), source.name, stack)
        found = _plain_columns("data" if stem.startswith("<") else stem, array, prefix="")
        if twice := columns.keys() & found.keys():
            raise FormatError(f"two arrays would be named {min(twice)!r}", path=source.name)
        columns |= found
    return {name: columns[name] for name in options.chosen(columns, inputs[0].name)}


def _npz_columns(source: Input, options: Options, stack: ExitStack) -> Columns:
    archive = stack.enter_context(zipfile.ZipFile(source.path))
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    notes = {n: parse_json(m.comment) for n, m in members.items() if m.comment[:9] == b'{"tfrio":'}
    layer_names = {f"{name}.{layer}" for name, note in notes.items() for layer in note["layers"]}

    def opened(name: str) -> ArrayFile:
        file = stack.enter_context(archive.open(members[name]))
        return _array(file, f"{source.name}: {name}", stack)

    columns: Columns = {}
    for name in options.chosen([name for name in members if name not in layer_names], source.name):
        if name not in notes:
            columns |= _plain_columns(name, opened(name), prefix=f"{name}/")
            continue
        layers = [layer for layer in LAYERS if layer in notes[name]["layers"]]
        arrays = {**{layer: opened(f"{name}.{layer}") for layer in layers}, VALUES: opened(name)}
        columns[name] = StoredColumn(
            from_document({name: notes[name]["tfrio"]}, ignore_unknown=True)[name],
            next(iter(arrays.values())).shape[0],
            sum(map(memory_for, arrays.values())),
            partial(put_together, arrays, layers),
        )
    return columns
