"""Inferring the field for a column of JSON values, from all of them, a chunk at a time.

CSV uses it too, for its numbers and for cells that hold lists.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from tfrio import Array, Bytes, Error, Image, Ragged, SchemaError, Steps, Text
from tfrio._columns import Column, ragged_of_counts
from tfrio._example.images import check_decodable, open_image
from tfrio._limits import MAX_RANK
from tfrio._wire.ranges import Spans, Values
from tfrio.convert._json_values import NamedFloat, StepArray, StepList, TaggedImage
from tfrio.schema._fields import Field, Leaf

MAX_COLUMNS = 2**16  # each column of a text file has a fixed cost in time and memory

_CHANNELS = {"L": 1, "I": 1, "I;16": 1, "LA": 2, "RGB": 3, "RGBA": 4}  # by Pillow's mode
_SORTS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    NamedFloat: "a number",
    str: "text",
    bytes: "text",
    TaggedImage: "an image",
}


def packed(values: list[Any]) -> Column | Spans | None:
    """JSON values as an array, as `Spans` of UTF-8, or as a `Ragged` of either.

    That takes a fraction of the time and memory of the Python objects. It gives None unless all the
    values have one plain type, and any lists within their lists have one length.
    """
    if values and type(values[0]) is str:
        return _packed_text(values)
    types = set(map(type, values))
    with suppress(OverflowError):
        if types in ({int}, {bool}):
            return np.fromiter(values, np.int64 if int in types else np.bool_, len(values))
        if types and types <= {int, float, NamedFloat}:
            floats = np.fromiter(values, np.float64, len(values))
            # An infinity may be a number that overflowed, and a large integer may be rounded.
            return None if (np.abs(floats) >= (2**53 if int in types else np.inf)).any() else floats
    if types != {list}:
        return None
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    items = list(chain.from_iterable(values))
    shape = [len(items)]
    while items and type(items[0]) is list and len(shape) < MAX_RANK - 1:
        if set(map(type, items)) != {list} or len(set(map(len, items))) > 1:
            return None
        shape.append(len(items[0]))
        items = list(chain.from_iterable(items))
    inner = packed(items) if items and type(items[0]) is not list else None
    if isinstance(inner, np.ndarray):
        return ragged_of_counts(inner.reshape(shape), lengths)
    return ragged_of_counts(inner, lengths) if inner is not None and len(shape) == 1 else None


def _packed_text(values: list[Any]) -> Spans | None:
    """Encodes them all at once, and finds their ends by a NUL after each."""
    try:
        data = np.frombuffer(("\0".join(values) + "\0").encode(), np.uint8)
    except (TypeError, UnicodeError):
        return None
    ends = np.flatnonzero(data == 0)
    sizes = np.diff(ends, prepend=-1) - 1
    return Spans(data, ends - sizes, sizes) if len(ends) == len(values) else None


@dataclass
class Numbers:
    """The narrowest of int64, uint64, float32 and float64 that holds some numbers exactly."""

    low: int = 0
    high: int = 0
    has_floats: bool = False
    fits_float32: bool = True
    inexact: int | None = None  # an integer that a float64 would round

    def add_ints(self, values: Sequence[int] | Values) -> None:
        if not len(values):
            return
        ints = values if isinstance(values, np.ndarray) else np.array(values, object)
        low, high = int(ints.min()), int(ints.max())
        self.low, self.high = min(self.low, low), max(self.high, high)
        if self.low < -(2**63) or self.high >= 2 ** (63 if self.low < 0 else 64):
            raise SchemaError("its integers do not fit 64 bits")
        if max(high, -low) > 2**53 and self.inexact is None:
            self.inexact = next((value for value in ints.tolist() if float(value) != value), None)
        self._add(ints.astype(np.float64))

    def add_floats(self, values: Sequence[float] | Values) -> None:
        self.has_floats |= len(values) > 0
        self._add(np.asarray(values, np.float64))

    def _add(self, values: Any) -> None:
        if self.has_floats and self.inexact is not None:
            raise SchemaError(f"it holds floats, and also {self.inexact}, which a float rounds")
        if self.fits_float32:
            with np.errstate(over="ignore"):
                is_exact = (values.astype(np.float32) == values) | np.isnan(values)
            self.fits_float32 = bool(is_exact.all())

    @property
    def dtype(self) -> str:
        if self.has_floats:
            return "float32" if self.fits_float32 else "float64"
        return "uint64" if self.high >= 2**63 else "int64"


@dataclass
class Images:
    """The tightest `Image` field for some files, or `Bytes` if one cannot be decoded exactly."""

    shape: tuple[int | None, ...] | None = None
    dtype: str = "uint8"
    are_decodable: bool = True

    def add(self, file: bytes) -> None:
        try:
            with open_image(file) as image:
                check_decodable(image, file, (None, None), np.dtype(np.uint16))
                found = (image.height, image.width, _CHANNELS.get(image.mode))
                dtype = "uint16" if image.mode.startswith("I") else "uint8"
        except Error:
            self.are_decodable = False
            return
        self.are_decodable &= self.shape is None or dtype == self.dtype
        sizes = zip(self.shape or found, found, strict=True)
        self.shape, self.dtype = tuple(a if a == b else None for a, b in sizes), dtype

    def leaf(self, outer: tuple[int | None, ...]) -> Leaf:
        if not self.are_decodable or len(outer) > 1:
            return Bytes(outer)
        return Image((*outer, *(self.shape or ())), dtype=self.dtype)


@dataclass
class ColumnSurvey:
    """A column's type and shape so far. A value that does not fit them is a `SchemaError`.

    Attributes:
        sizes: The length of the lists at each depth, or None where it varies.
        rank: The depth at which values lie, once one has been seen.
        is_steps: Whether it is a feature list, because it is tagged `$steps` or because the lists
            within one value differ in length.
        sort: What the values are, in the words that an error uses.
    """

    present: int = 0
    sizes: list[int | None] = field(default_factory=list)
    rank: int | None = None
    is_steps: bool = False
    has_missing_steps: bool = False
    sort: str | None = None
    has_bytes: bool = False
    numbers: Numbers = field(default_factory=Numbers)
    images: Images = field(default_factory=Images)
    dtype: np.dtype[Any] | None = None

    def add(self, values: list[Any]) -> None:
        level = [value for value in values if value is not None]
        self.present += len(level)
        rows = level
        self.is_steps |= not {StepList, StepArray}.isdisjoint(map(type, rows))
        for depth in range(MAX_RANK):
            level = self._add_level(level, depth)
            if not level:
                break
        else:
            raise SchemaError(f"its lists nest deeper than the limit of {MAX_RANK}")
        if not self.is_steps and None in self.sizes[1:]:
            lists = (row for row in rows if isinstance(row, list))
            self.is_steps = any(len(set(map(len, row))) > 1 for row in lists)

    def add_packed(self, column: Column | Spans) -> None:
        """As `add`, for values that `packed` has taken."""
        self.present += len(column)
        sizes: list[set[int]] = []
        if isinstance(column, Ragged):
            sizes.append({int(column.lengths.min()), int(column.lengths.max())})
            column = column.values
            sizes += [{size} for size in getattr(column, "shape", ())[1:]]
        for depth, found in enumerate(sizes):
            for size in found:
                self._add_size(depth, size)
        self._add_rank(len(sizes))
        if isinstance(column, Spans):
            self._add_sort(_SORTS[str])
            return
        kind = column.dtype.kind
        self._add_sort(_SORTS[bool if kind == "b" else int])
        if kind == "i":
            self.numbers.add_ints(column.reshape(-1))
        elif kind == "f":
            self.numbers.add_floats(column.reshape(-1))

    def copy(self) -> ColumnSurvey:
        parts: dict[str, Any] = {n: copy(getattr(self, n)) for n in ("sizes", "numbers", "images")}
        return replace(self, **parts)

    def _add_level(self, level: list[Any], depth: int) -> list[Any]:
        """Note the items at one depth, and return the items inside them, one level deeper."""
        types = set(map(type, level))
        if type(None) in types:
            if depth != 1 or not self.is_steps:
                raise SchemaError("a list holds null; only a whole feature can be missing")
            self.has_missing_steps = True
            return self._add_level([item for item in level if item is not None], depth)
        if types & {np.ndarray, StepArray}:
            for item in level:
                if isinstance(item, np.ndarray):
                    self._add_array(item, depth)
            return self._add_level([i for i in level if not isinstance(i, np.ndarray)], depth)
        leaves = types - {list, StepList}
        if leaves:
            self._add_rank(depth, is_mixed=leaves != types)
            self._add_leaves(level, types)
            return []
        for size in set(map(len, level)):
            self._add_size(depth, size)
        return list(chain.from_iterable(level))

    def _add_size(self, depth: int, size: int) -> None:
        if depth == len(self.sizes):
            self.sizes.append(size)
        elif self.sizes[depth] != size:
            self.sizes[depth] = None
        if self.rank is not None:
            self._add_rank(self.rank)

    def _add_rank(self, rank: int, is_mixed: bool = False) -> None:
        if is_mixed or self.rank not in (None, rank) or len(self.sizes) > rank:
            raise SchemaError("it is a list in one place, and a single value in another")
        self.rank = rank

    def _add_sort(self, sort: str) -> None:
        if self.sort not in (None, sort):
            raise SchemaError(f"it is {sort} here, and was {self.sort} before")
        self.sort = sort

    def _add_array(self, array: Any, depth: int) -> None:
        for axis, size in enumerate(array.shape):
            self._add_size(depth + axis, size)
        self._add_rank(depth + array.ndim)
        if array.dtype == object:
            self._add_sort("text")
        elif array.size or array.dtype.kind in "cMm" or array.dtype.char == "g":
            self._add_sort(array.dtype.name)
            self.dtype = array.dtype
        else:
            self._add_sort(_SORTS[bool if array.dtype == bool else int])
            self.numbers.has_floats |= array.dtype.kind == "f"

    def _add_leaves(self, level: list[Any], types: set[type]) -> None:
        if dict in types:
            raise SchemaError("a list holds objects beside other values")
        for sort in sorted({_SORTS[cls] for cls in types}):
            self._add_sort(sort)
        self.has_bytes |= bytes in types
        self.numbers.has_floats |= NamedFloat in types
        for file in level if TaggedImage in types else ():
            self.images.add(file)
        if int in types:
            self.numbers.add_ints([item for item in level if type(item) is int])
        if float in types:
            floats = [item for item in level if type(item) is float]
            if np.isinf(floats).any():
                raise SchemaError("a number is too large for a float64")
            self.numbers.add_floats(floats)

    def field(self, count: int) -> Field:
        """The field for a column of `count` rows, of which those not added are missing."""
        shape = tuple(size or None for size in self.sizes)
        if not self.is_steps:
            return self._leaf(shape)._replace(optional=self.present < count)
        step = self._leaf(shape[1:] if self.sort or shape[1:] else (None,))
        return Steps(step._replace(optional=self.has_missing_steps), optional=self.present < count)

    def _leaf(self, shape: tuple[int | None, ...]) -> Leaf:
        if self.sort == _SORTS[TaggedImage]:
            return self.images.leaf(shape)
        if self.sort == "text" or not (self.sort or self.sizes):
            return Bytes(shape) if self.has_bytes else Text(shape)
        if self.dtype is not None:
            return Array(self.dtype, shape)
        return Array("bool" if self.sort == _SORTS[bool] else self.numbers.dtype, shape)
