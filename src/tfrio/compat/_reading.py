"""Datasets of the records in files."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

import tfrio
from tfrio._wire.block import Block, regrouped
from tfrio.compat._dataset import AUTOTUNE, UNKNOWN, Dataset, batches_of, bound, repeated
from tfrio.compat._files import open_binary, path_of, paths_of
from tfrio.compat._records import Group, Record, Records
from tfrio.compat._run import Run
from tfrio.compat._shuffling import shuffle_blocks
from tfrio.compat._tensor import tensor
from tfrio.compat.errors import file_errors

# Starts a pass. It takes the size of the batches, which it may ignore.
Blocks = Callable[[Run, int], Iterator[Block]]


class _InBlocks(Dataset):
    """Records that stay in blocks, so that a batch costs no Python for each record.

    Args:
        paths: What the file numbers of the blocks stand for, once a pass has started.
    """

    def __init__(self, blocks: Blocks, paths: list[str], length: int = UNKNOWN) -> None:
        super().__init__(lambda run: chain.from_iterable(self._records_by_block(run)), length)
        self._blocks, self._paths = blocks, paths

    def _records_by_block(self, run: Run) -> Iterator[Iterator[Record]]:
        for block in self._blocks(run, 1):
            files, numbers, offsets = block.origins.tolist()
            origins = zip(map(self._paths.__getitem__, files), numbers, offsets, strict=True)
            yield map(Record, block.payloads.tolist(), origins)

    def _batches(self, size: int, drop_remainder: bool, run: Run) -> Iterator[Records]:
        for block in regrouped(self._blocks(run, size), size, Block.join):
            yield from batches_of(_group(block, self._paths), size, drop_remainder)

    def _view(self, change: Callable[[Iterator[Block]], Iterator[Block]], length: int) -> Dataset:
        return _InBlocks(lambda run, size: change(self._blocks(run, size)), self._paths, length)

    def _shuffled(self, size: int, next_order: Callable[[], np.random.Generator]) -> Dataset:
        return self._view(lambda blocks: shuffle_blocks(blocks, size, next_order()), self._length)

    def _sharded(self, start: int, step: int) -> Dataset:
        length = super()._sharded(start, step)._length
        return self._view(partial(_pick, start=start, step=step), length)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""

        def passes(run: Run, size: int) -> Iterator[Block]:
            return repeated(partial(self._blocks, run, size), bound(count))

        return _InBlocks(passes, self._paths, super().repeat(count)._length)

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` records, or with -1 all of them."""
        most = bound(count)
        if most is None:
            return self
        return self._view(partial(_take, count=most), super().take(most)._length)


def _take(blocks: Iterator[Block], count: int) -> Iterator[Block]:
    while count > 0:
        block = next(blocks, None)
        if block is None:
            return
        yield block[:count]
        count -= len(block)


def _pick(blocks: Iterator[Block], start: int, step: int) -> Iterator[Block]:
    """Yield every `step`th record from number `start`."""
    for block in blocks:
        if start < len(block):
            yield block[start::step]
            start = (start - len(block)) % step
        else:
            start -= len(block)


def _group(block: Block, paths: list[str]) -> Group:
    def origin_of(row: int) -> tuple[str, int, int]:
        file, record, offset = block.origins[:, row].tolist()
        return paths[file], record, offset

    return Group(block.payloads, origin_of)


class TFRecordDataset(_InBlocks):
    """The records of files, each as one string.

    Args:
        filenames: A path, several, or a dataset of them.
        compression_type, buffer_size: Ignored: the content shows the compression.
        num_parallel_reads: Interleave the records of this many files.
    """

    def __new__(
        cls,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> Any:
        if not isinstance(filenames, Dataset) and num_parallel_reads in (None, AUTOTUNE):
            return super().__new__(cls)
        return _read_each(cls, filenames, num_parallel_reads)

    def __init__(self, filenames: Any, *_ignored: Any, **_also_ignored: Any) -> None:
        given = paths_of(filenames)
        found: list[str] = []

        @lru_cache(1)  # so that `repeat` does not look for the files again
        def open_files(run: Run) -> tfrio.Dataset:
            dataset = tfrio.open(given, manifest=False, on_error=run.skip or "raise")
            found[:] = dataset.files
            return dataset

        def blocks(run: Run, size: int) -> Iterator[Block]:
            if not given:
                return
            with file_errors():
                reader = open_files(run)._reader
                yield from reader.block_batches(reader.start(size))

        super().__init__(blocks, found)


def _read_each(read: Callable[[Any], Dataset], filenames: Any, num_parallel_reads: Any) -> Dataset:
    if not isinstance(filenames, Dataset):
        filenames = Dataset.from_tensor_slices(paths_of(filenames))
    is_in_turn = num_parallel_reads in (None, AUTOTUNE)
    records: Dataset = filenames.interleave(read, 1 if is_in_turn else num_parallel_reads)
    return records


class TextLineDataset(Dataset):
    """The lines of text files, without their line ends. `compression_type` may be "GZIP"."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        if compression_type not in (None, "", "GZIP"):
            raise NotImplementedError('as compression_type, use "GZIP" or ""')

        def lines(path: Any) -> Iterator[Any]:
            with open_binary(path, "rb") as file:
                for line in gzip.GzipFile(fileobj=file) if compression_type else file:
                    if line.strip(b"\r"):  # only a last line with no end can be empty
                        yield tensor(line.rstrip(b"\n").replace(b"\r", b""))

        def read(path: Any) -> Dataset:
            return Dataset(lambda _: lines(path))

        super().__init__(_read_each(read, filenames, num_parallel_reads)._elements)


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Each record of a file, as `bytes`. Compression is told from the content."""
    with file_errors():
        yield from tfrio.open([path_of(path)], manifest=False).records()
