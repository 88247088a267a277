"""Datasets of the records in files."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterator
from itertools import chain
from operator import methodcaller
from typing import Any

import tfrio
from tfrio._reading import Block, block_batches
from tfrio.compat._dataset import UNKNOWN, Dataset, Skip, batches_of, bound
from tfrio.compat._files import open_binary, path_of, paths_of
from tfrio.compat._records import Group, Record, Records
from tfrio.compat._tensor import tensor
from tfrio.compat.errors import file_errors


class _InBlocks(Dataset):
    """Records that a `tfrio.Dataset` chooses, so that a batch costs no Python for each record.

    Args:
        native: Takes `skip`, and opens the dataset. It gives None if there are no files.
    """

    def __init__(
        self, native: Callable[[Skip], tfrio.Dataset | None], length: int = UNKNOWN
    ) -> None:
        super().__init__(lambda skip: chain.from_iterable(self._records_by_block(skip)), length)
        self._native = native

    def _blocks(self, batch_size: int, skip: Skip) -> Iterator[tuple[Block, list[str]]]:
        with file_errors():
            if dataset := self._native(skip):
                paths = dataset.files
                for block in block_batches(dataset, batch_size):
                    yield block, paths

    def _records_by_block(self, skip: Skip) -> Iterator[Iterator[Record]]:
        for block, paths in self._blocks(1, skip):
            files, numbers, offsets = block.origins.tolist()
            origins = zip(map(paths.__getitem__, files), numbers, offsets, strict=True)
            yield map(Record, block.payloads.tolist(), origins)

    def _batches(self, size: int, drop_remainder: bool, skip: Skip) -> Iterator[Records]:
        for block, paths in self._blocks(size, skip):
            yield from batches_of(_group(block, paths), size, drop_remainder)

    def _view(self, change: Callable[[tfrio.Dataset], tfrio.Dataset], like: Dataset) -> Dataset:
        """`like` is the same step done element by element, which knows the new length."""
        return _InBlocks(lambda skip: (d := self._native(skip)) and change(d), like._length)

    def _shuffled(self, size: int, next_seed: Callable[[], int]) -> Dataset:
        # Straight after `open`, a native shuffle would also mix the files.
        return self._view(lambda records: records.skip(0).shuffle(next_seed(), buffer=size), self)

    def _sharded(self, start: int, step: int) -> Dataset:
        return self._view(methodcaller("shard", start, step), super()._sharded(start, step))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""
        return self._view(methodcaller("repeat", bound(count)), super().repeat(count))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` records, or with -1 all of them."""
        n = bound(count)
        return self if n is None else self._view(methodcaller("take", n), super().take(n))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` records, or with -1 none."""
        n = bound(count)
        return (
            self.take(0)
            if n is None
            else self._view(methodcaller("skip", n), super()._sharded(n, 1))
        )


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
        if not isinstance(filenames, Dataset) and num_parallel_reads is None:
            return super().__new__(cls)
        if not isinstance(filenames, Dataset):
            filenames = Dataset.from_tensor_slices(paths_of(filenames))
        return filenames.interleave(cls, num_parallel_reads or 1)

    def __init__(self, filenames: Any, *_ignored: Any, **_also_ignored: Any) -> None:
        paths = paths_of(filenames)

        def native(skip: Skip) -> tfrio.Dataset | None:
            return tfrio.open(paths, manifest=False, on_error=skip or "raise") if paths else None

        super().__init__(native)


class TextLineDataset(Dataset):
    """The lines of text files, without their line ends. `compression_type` may be "GZIP"."""

    def __init__(
        self, filenames: Any, compression_type: Any = None, *_ignored: Any, **_also_ignored: Any
    ) -> None:
        if compression_type not in (None, "", "GZIP"):
            raise NotImplementedError('compression_type is "GZIP" or "" here')

        def lines(_: Skip) -> Iterator[Any]:
            for path in filenames if isinstance(filenames, Dataset) else paths_of(filenames):
                with open_binary(path, "rb") as file:
                    for line in gzip.GzipFile(fileobj=file) if compression_type else file:
                        yield tensor(line.rstrip(b"\n").replace(b"\r", b""))

        super().__init__(lines)


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Each record of a file, as `bytes`. Compression is told from the content."""
    with file_errors():
        yield from tfrio.open([path_of(path)], manifest=False).records()
