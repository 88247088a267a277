"""npy and npz files, read and written a few rows at a time. Nothing is ever pickled or unpickled.

A column that numpy has no plain array for is stored as several. The array `name` holds the values,
and each *layer* around them is another array, `name.<layer>`:

    valid, step_valid       which rows (or steps) are present
    lengths, step_lengths   how many items each row (or step) has; the items lie end to end
    shapes                  the shape of each array, where more than the first dimension varies
    sizes                   the length of each string, where the values are their bytes

So the rows [1, 2], missing, [3] are valid [1, 0, 1], lengths [2, 0, 1] and values [1, 2, 3]. The
zip comment of `name`, which `numpy.load` does not see, is a JSON note of its field, its layers and
any class names.
"""

from __future__ import annotations

import json
import math
import os
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tfrio import Array, Dataset, Error, FormatError, Image, Ragged, SchemaError, Steps, Text
from tfrio._columns import Batch, mark_missing, valid_rows
from tfrio._hints import hinted
from tfrio._limits import parse_json
from tfrio._warnings import warn
from tfrio._wire.ranges import object_array, offsets_from_lengths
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
from tfrio.convert._table import (
    CHUNK_BYTES,
    ConvertOptions,
    Table,
    agreed_class_names,
    warn_of_class_names,
)
from tfrio.convert._views import with_schema
from tfrio.schema._description import common_schema
from tfrio.schema._fields import Field, is_fixed, leaf_of, undecoded
from tfrio.schema._json import from_document, to_document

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
        if any(array is not None and array.ndim != len(leaf.shape) for array in column):
            raise SchemaError("npz needs each dimension of a shape declared on its own")
        shapes = [(0,) * len(leaf.shape) if array is None else array.shape for array in column]
        yield f"{prefix}valid", valid_rows(column)
        yield "shapes", np.array(shapes, np.int64).reshape(len(column), len(leaf.shape))
        yield from _values(np.concatenate([no_values, *arrays]))
    else:
        yield f"{prefix}valid", valid_rows(column)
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
        return mark_missing(put_together(arrays, inner, rows), ~numbers.astype(np.bool_))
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


# Reading


Columns = dict[str, StoredColumn]


def read_npz(inputs: list[Input], options: ConvertOptions) -> Table:
    """Several files' rows follow one another."""
    return _table([(s.name, partial(_npz_columns, s, options)) for s in inputs])


def read_npy(inputs: list[Input], options: ConvertOptions) -> Table:
    """Several files are the columns of one table, each named after its file."""
    for source in inputs:
        _refuse_later_arrays(source)
    table = _table([(inputs[0].name, partial(_npy_columns, inputs, options))])
    return replace(table, counts=())


def _refuse_later_arrays(source: Input) -> None:
    """Calling `np.save` twice on one open file puts a second array after the first."""
    with _refusing(source.name), source.open() as file:
        shape, _, dtype = _header(file, source.name)
        end = file.tell() + math.prod(shape) * dtype.itemsize
    if not source.name.lower().endswith(".gz") and os.path.getsize(source.path) > end:
        cause = "it goes on after its first array, and an npy file is read as one array"
        raise FormatError(f"{cause}; save each to a file of its own", path=source.name)


def _table(openers: list[tuple[str, Callable[[ExitStack], Columns]]]) -> Table:
    schemas, counts, class_names = [], [], []
    for path, opener in openers:
        with _refusing(path), ExitStack() as stack:
            columns = opener(stack)
        schemas.append({name: column.field for name, column in columns.items()})
        counts.append(row_count(columns, path))
        class_names.append({n: c.class_names for n, c in columns.items() if c.class_names})

    def batches() -> Iterator[tuple[Batch, int]]:
        for (path, opener), count in zip(openers, counts, strict=True):
            with _refusing(path), ExitStack() as stack:
                yield from rows_in(opener(stack), count)

    names = agreed_class_names(class_names)
    return Table(common_schema(schemas), sum(counts), batches(), class_names=names, counts=counts)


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


def _header(file: IO[bytes], path: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran order, and its dtype."""
    version = npy.read_magic(file)
    if version not in ((1, 0), (2, 0)):
        raise ValueError("only versions 1 and 2 of the format are read")
    read_header: Any = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        cause = "the array is pickled, and loading it could run code"
        advice = "leave it out with {}, or if you trust it, load it yourself and call tfrio.write"
        raise FormatError(hinted(cause, advice, "columns="), path=path)
    return shape, is_fortran, dtype


def _array(file: IO[bytes], path: str, stack: ExitStack) -> ArrayFile:
    shape, is_fortran, dtype = _header(file, path)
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


def _npy_columns(inputs: list[Input], options: ConvertOptions, stack: ExitStack) -> Columns:
    columns: Columns = {}
    for source in inputs:
        stem = os.path.basename(source.name).removesuffix(".npy")
        array = _array(stack.enter_context(source.open()), source.name, stack)
        _add(columns, _plain_columns("data" if stem.startswith("<") else stem, array, ""), source)
    return {name: columns[name] for name in options.chosen(columns, inputs[0].name)}


def _add(columns: dict[str, Any], more: dict[str, Any], source: Input) -> None:
    for name in more:
        if name in columns:
            raise FormatError(f"two arrays would be named {name!r}", path=source.name)
    columns |= more


def _npz_columns(source: Input, options: ConvertOptions, stack: ExitStack) -> Columns:
    archive = stack.enter_context(zipfile.ZipFile(source.path))
    members: dict[str, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        _add(members, {member.filename.removesuffix(".npy"): member}, source)
    notes = {n: parse_json(m.comment) for n, m in members.items() if m.comment[:9] == b'{"tfrio":'}
    layer_names = {f"{name}.{layer}" for name, note in notes.items() for layer in note["layers"]}

    def opened(name: str) -> ArrayFile:
        file = stack.enter_context(archive.open(members[name]))
        return _array(file, f"{source.name}: {name}", stack)

    columns: Columns = {}
    for name in options.chosen([name for name in members if name not in layer_names], source.name):
        if name not in notes:
            _add(columns, _plain_columns(name, opened(name), prefix=f"{name}/"), source)
            continue
        layers = [layer for layer in LAYERS if layer in notes[name]["layers"]]
        arrays = {**{layer: opened(f"{name}.{layer}") for layer in layers}, VALUES: opened(name)}
        columns[name] = StoredColumn(
            from_document({name: notes[name]["tfrio"]}, ignore_unknown=True)[name],
            next(iter(arrays.values())).shape[0],
            sum(map(memory_for, arrays.values())),
            partial(put_together, arrays, layers),
            list(map(str, notes[name].get("class_names", ()))),
        )
    return columns


# Writing. An array's header states its length, so each array is collected in a temporary file
# until the last row has been read.

# Strings are padded to the longest, unless that makes them over 16 times larger and over 64 MiB.
_MOST_PADDING = 16
_SMALL_BYTES = 1 << 26
_MOST_COMMENT_BYTES = 65535  # the zip format's limit


@dataclass
class _Waiting:
    """An array that grows in a file."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def add(self, rows: Any) -> None:
        with open(self.path, "ab") as file:
            file.write(rows.astype(self.dtype, copy=False).tobytes())
        self.shape = (self.shape[0] + len(rows), *self.shape[1:])

    def write(self, file: IO[bytes]) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        npy.write_array_header_1_0(file, header)
        with open(self.path, "rb") as content:
            shutil.copyfileobj(content, file)
        os.unlink(self.path)


class _Feature:
    """The arrays of one feature, by layer."""

    def __init__(self, field: Field, folder: str) -> None:
        self.field = field
        self.arrays: dict[str, _Waiting] = {}
        self._folder = folder
        self._needed = {"lengths", "step_lengths", "shapes", "sizes", VALUES}
        self._longest = 1
        self._may_pad = True

    def add(self, column: Any, field: Field) -> None:
        parts = dict(take_apart(column, field))
        for layer, rows in parts.items():
            if layer not in self.arrays:
                self.arrays[layer] = self._waiting(rows.dtype, rows.shape[1:])
            self.arrays[layer].add(rows)
            if layer.endswith("valid") and not rows.all():
                self._needed.add(layer)
        if "sizes" in parts:
            sizes = parts["sizes"].ravel()
            lengths = sizes
            if isinstance(leaf_of(field), Text):  # count the bytes that start a character
                starts = offsets_from_lengths(parts[VALUES] & 0xC0 != 0x80)
                lengths = np.diff(starts[offsets_from_lengths(sizes)])
            self._longest = max(self._longest, int(lengths.max(initial=0)))
            # numpy drops the NULs at the end of a padded string.
            self._may_pad &= bool(parts[VALUES][np.cumsum(sizes)[sizes > 0] - 1].all())

    def _waiting(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Waiting:
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            return _Waiting(file.name, dtype, (0, *shape))

    def finish(self) -> None:
        self.arrays = {layer: a for layer, a in self.arrays.items() if layer in self._needed}
        if "sizes" not in self.arrays or not self._may_pad:
            return
        sizes, values = self.arrays["sizes"], self.arrays[VALUES]
        most = max(_MOST_PADDING * values.shape[0], _SMALL_BYTES)
        if math.prod(sizes.shape) * self._longest <= most:
            is_text = isinstance(leaf_of(self.field), Text)
            padded = self._waiting(
                np.dtype(("U" if is_text else "S", self._longest)), sizes.shape[1:]
            )
            for strings in self._strings(padded.dtype.itemsize):
                decoded = [item.decode() if is_text else item for item in strings.flat]
                padded.add(np.array(decoded, padded.dtype).reshape(strings.shape))
            del self.arrays["sizes"]
            self.arrays[VALUES] = padded

    def _strings(self, itemsize: int) -> Iterator[Any]:
        sizes, values = self.arrays["sizes"], self.arrays[VALUES]
        step = max(CHUNK_BYTES // max((itemsize + 64) * math.prod(sizes.shape[1:]), 1), 1)
        with open(sizes.path, "rb") as sizes_file, open(values.path, "rb") as values_file:
            arrays = {
                "sizes": ArrayFile(sizes_file, sizes.dtype, sizes.shape, sizes.path),
                VALUES: ArrayFile(values_file, values.dtype, values.shape, values.path),
            }
            for start in range(0, sizes.shape[0], step):
                yield put_together(arrays, ["sizes"], min(step, sizes.shape[0] - start))


def write_npz(dataset: Dataset, file: IO[bytes], options: ConvertOptions) -> None:
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        features = _features(dataset, folder)
        with zipfile.ZipFile(file, "w") as archive:
            for name, feature in features.items():
                for layer, array in feature.arrays.items():
                    member = _member(name, layer, features)
                    member.comment = b"" if layer else _note(name, feature, dataset)
                    with archive.open(member, "w", force_zip64=True) as content:
                        array.write(content)
    gappy = [name for name, feature in features.items() if "valid" in feature.arrays]
    if gappy:
        warn(
            f"npz has no nulls, so the missing rows of {', '.join(map(repr, gappy[:10]))} are NaN, "
            f"zero or empty; an array such as {gappy[0] + '.valid'!r} marks those that are present"
        )


def _note(name: str, feature: _Feature, dataset: Dataset) -> bytes:
    layers = [layer for layer in feature.arrays if layer != VALUES]
    note = {"tfrio": to_document({name: feature.field})[name], "layers": layers}
    class_names = dataset.class_names.get(name)
    if class_names:
        longer = json.dumps(note | {"class_names": class_names})
        if len(longer) <= _MOST_COMMENT_BYTES:
            return longer.encode()
        warn(f"npz has no room for the {len(class_names)} class names of {name!r}")
    return json.dumps(note).encode()


def _member(name: str, layer: str, features: dict[str, _Feature]) -> zipfile.ZipInfo:
    key = f"{name}.{layer}" if layer else name
    if layer and key in features:
        raise SchemaError(f"its {layer} need the name {key!r}, which is taken", feature=name)
    if {"", ".."} & set(name.split("/")[:-1]) or {"\\", "\0"} & set(name):
        raise SchemaError("a zip file cannot safely hold this name", feature=name)
    return zipfile.ZipInfo(f"{key}.npy")


def write_npy(dataset: Dataset, file: IO[bytes], options: ConvertOptions) -> None:
    names = list(dataset.schema or {})
    if len(names) != 1:
        found = ", ".join(map(repr, names[:20])) or "none"
        cause = f"npy holds one feature, and the data has {found}"
        raise SchemaError(hinted(cause, "pick one with {}", "columns="))
    warn_of_class_names(dataset, "npy")
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        [feature] = _features(dataset, folder).values()
        if len(feature.arrays) > 1:
            raise SchemaError(
                "npy cannot hold missing rows, or rows that differ in size: write npz",
                feature=names[0],
            )
        feature.arrays[VALUES].write(file)


def _features(dataset: Dataset, folder: str) -> dict[str, _Feature]:
    """Images of a fixed shape become pixels. Others stay the files that they are."""
    schema = dataset.schema or {}
    sized = {name: field for name, field in schema.items() if is_fixed(leaf_of(field).shape)}
    fields = undecoded(schema) | sized
    dataset = with_schema(dataset, fields)
    features = {name: _Feature(_kept(field), folder) for name, field in schema.items()}
    for name, column in dataset.take(0).read().items():  # so that no rows still have a dtype
        features[name].add(column, fields[name])
    for batch, _ in dataset._reader.column_batches():
        for name, column in batch.items():
            features[name].add(column, fields[name])
    for feature in features.values():
        feature.finish()
    return features


def _kept(field: Field) -> Field:
    """The field that the arrays are read back with."""
    if isinstance(field, Steps):
        return field._replace(field=_kept(field.field))
    if isinstance(field, Image) and is_fixed(field.shape):
        return Array(field.dtype, field.shape, optional=field.optional, key=field.key)
    return field._replace(default=None, optional=field.optional or field.default is not None)
