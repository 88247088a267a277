"""IDX, the format of MNIST and its relatives.

    00 00 | type | rank | one big-endian uint32 for each dimension | the items, big-endian, C order

So `00 00 08 01  00 00 00 02  05 07` is the uint8 array [5, 7].
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from tfrio import FormatError
from tfrio._columns import Batch
from tfrio._limits import MAX_RANK
from tfrio.convert._array_files import ArrayFile, StoredColumn, row_count, rows_in
from tfrio.convert._files import Input
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions, Table
from tfrio.errors import UsageError

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: str | os.PathLike[str]) -> np.ndarray[Any, Any]:
    """The array in an IDX file, such as MNIST's `train-images-idx3-ubyte` or its `.gz`."""
    source = Input.at(path)
    with source.open() as file:
        array = _array(file, source.name)
        found: np.ndarray[Any, Any] = array.take(array.shape[0])
        array.check_ended()
    return found.astype(found.dtype.newbyteorder("="), copy=False)


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """An array of one dimension becomes the feature `label`, and any other `image`."""
    inputs = [*inputs, *_labels_beside(inputs)]
    if not inputs[-1].is_copy:
        check_links(inputs[-1].path, options)

    def opened(stack: ExitStack) -> tuple[dict[str, ArrayFile], dict[str, StoredColumn]]:
        found = [_array(stack.enter_context(source.open()), source.name) for source in inputs]
        arrays = {"label" if len(array.shape) == 1 else "image": array for array in found}
        if len(arrays) < len(found):
            raise UsageError("give one IDX file of images, and at most one of their labels")
        arrays = {name: arrays[name] for name in options.chosen(arrays, inputs[0].name)}
        return arrays, {name: StoredColumn.of(array) for name, array in arrays.items()}

    with ExitStack() as stack:
        _, columns = opened(stack)
    count = row_count(columns, inputs[0].name)

    def batches() -> Iterator[tuple[Batch, int]]:
        with ExitStack() as stack:
            arrays, columns = opened(stack)
            yield from rows_in(columns, count)
            for array in arrays.values():
                array.check_ended()

    return Table({name: column.field for name, column in columns.items()}, count, batches())


def _labels_beside(inputs: list[Input]) -> list[Input]:
    """`train-labels-idx1-ubyte`, gzipped or not, for a lone `train-images-idx3-ubyte`."""
    labels = re.sub(r"images([-.])idx3(?=[^/\\]*$)", r"labels\1idx1", inputs[0].path)
    if len(inputs) > 1 or labels == inputs[0].path:
        return []
    paths = (labels, labels.removesuffix(".gz"), f"{labels}.gz")
    return [Input.at(path) for path in paths if os.path.isfile(path)][:1]


def _array(file: IO[bytes], path: str) -> ArrayFile:
    try:
        zero, code, rank = struct.unpack(">HBB", file.read(4))
        if not zero and code in _DTYPES and 0 < rank <= MAX_RANK:
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            return ArrayFile(file, np.dtype(_DTYPES[code]), shape, path)
    except struct.error:
        pass
    raise FormatError("it does not start as an IDX file does", path=path)
