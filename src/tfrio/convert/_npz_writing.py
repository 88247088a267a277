"""npy and npz files, written without holding an array in memory.

An array's header states its length, so each waits in a temporary file until the last row has come.
An npz member's zip comment holds its field and its layers, which `numpy.load` does not see.
"""

from __future__ import annotations

import json
import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tfrio import Array, Dataset, Image, SchemaError, Text
from tfrio._warnings import warn
from tfrio._wire.ranges import offsets_from_lengths
from tfrio.convert._array_files import ArrayFile
from tfrio.convert._npz_layers import VALUES, put_together, take_apart
from tfrio.convert._table import CHUNK_BYTES, batches_of, with_leaf, with_schema
from tfrio.schema._fields import Field, is_fixed, leaf_of
from tfrio.schema._json import to_document
from tfrio.schema._undecoded import undecoded

# Strings are padded to the longest, unless that would make them this much larger, and large.
_MOST_PADDING = 16
_SMALL_BYTES = 1 << 26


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
            padded = self._waiting(np.dtype(("SU"[is_text], self._longest)), sizes.shape[1:])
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


def write_npz(dataset: Dataset, file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory(prefix="tfrio-") as folder:
        features = _features(dataset, folder)
        with zipfile.ZipFile(file, "w") as archive:
            for name, feature in features.items():
                layers = [layer for layer in feature.arrays if layer != VALUES]
                note = {"tfrio": to_document({name: feature.field})[name], "layers": layers}
                for layer, array in feature.arrays.items():
                    member = _member(name, layer, features)
                    member.comment = b"" if layer else json.dumps(note).encode()
                    with archive.open(member, "w", force_zip64=True) as content:
                        array.write(content)
    if gappy := [name for name, feature in features.items() if "valid" in feature.arrays]:
        warn(
            f"npz has no nulls, so the missing rows of {', '.join(map(repr, gappy[:10]))} are zero "
            f"or empty; an array such as {gappy[0] + '.valid'!r} marks those that are present"
        )


def _member(name: str, layer: str, features: dict[str, _Feature]) -> zipfile.ZipInfo:
    key = f"{name}.{layer}" if layer else name
    if layer and key in features:
        raise SchemaError(f"its {layer} need the name {key!r}, which is taken", feature=name)
    if {"", ".."} & set(name.split("/")[:-1]) or {"\\", "\0"} & set(name):
        raise SchemaError("a zip file cannot safely hold this name", feature=name)
    return zipfile.ZipInfo(f"{key}.npy")


def write_npy(dataset: Dataset, file: IO[bytes]) -> None:
    names = list(dataset.schema or {})
    if len(names) != 1:
        found = ", ".join(map(repr, names[:20])) or "none"
        raise SchemaError(f"npy holds one feature: pick it with columns=, from {found}")
    with tempfile.TemporaryDirectory(prefix="tfrio-") as folder:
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
    dataset = with_schema(dataset, fields := undecoded(schema) | sized)
    features = {name: _Feature(with_leaf(field, _kept), folder) for name, field in schema.items()}
    for name, column in dataset.take(0).read().items():  # so that no rows still have a dtype
        features[name].add(column, fields[name])
    for batch, _ in batches_of(dataset):
        for name, column in batch.items():
            features[name].add(column, fields[name])
    for feature in features.values():
        feature.finish()
    return features


def _kept(leaf: Any) -> Field:
    """The field that the arrays are read back with."""
    if isinstance(leaf, Image) and is_fixed(leaf.shape):
        return Array(leaf.dtype, leaf.shape, optional=leaf.optional, key=leaf.key)
    kept: Field = leaf._replace(default=None, optional=leaf.optional or leaf.default is not None)
    return kept
