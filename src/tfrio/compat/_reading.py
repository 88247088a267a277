"""Datasets of the records in files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from operator import methodcaller
from typing import Any

import tfrio
from tfrio._wire.block import Block
from tfrio.compat._dataset import Dataset, batches_of, bound
from tfrio.compat._files import path_of, paths_of
from tfrio.compat._records import Group, Record, Records
from tfrio.compat._translate import file_errors


class _InBlocks(Dataset):
    """Records that a native dataset chooses, so that batching them takes no Python for each.

    Args:
        native: Opens the dataset, or gives None if there are no files.
    """

    def __init__(self, native: Callable[[], tfrio.Dataset | None]) -> None:
        super().__init__(lambda: chain.from_iterable(self._records_by_block()))
        self._native = native

    def _blocks(self, batch_size: int) -> Iterator[tuple[Block, list[str]]]:
        with file_errors():
            if dataset := self._native():
                paths = dataset.files
                for block in dataset._blocks(dataset._run(batch_size)):
                    yield block, paths

    def _records_by_block(self) -> Iterator[Iterator[Record]]:
        for block, paths in self._blocks(1):
            files, numbers, offsets = block.origins.tolist()
            origins = zip(map(paths.__getitem__, files), numbers, offsets, strict=True)
            yield map(Record, block.payloads.tolist(), origins)

    def _batches(self, size: int, drop_remainder: bool) -> Iterator[Records]:
        held: list[Block] = []  # the start of a batch that spans blocks
        held_rows = 0
        paths: list[str] = []
        try:
            for block, paths in self._blocks(size):
                start = min(-held_rows % size, len(block))
                stop = len(block) - (len(block) - start) % size
                if start:
                    held, held_rows = [*held, block[:start]], held_rows + start
                if held_rows == size:
                    yield Records(_group(Block.join(held), paths), 0, size)
                    held, held_rows = [], 0
                yield from batches_of(_group(block[start:stop], paths), size, drop_remainder)
                if stop < len(block):
                    held, held_rows = [block[stop:]], len(block) - stop
        except tfrio.Error:
            if held:  # the good records before damage still come
                yield from batches_of(_group(Block.join(held), paths), size, drop_remainder)
            raise
        if held:
            yield from batches_of(_group(Block.join(held), paths), size, drop_remainder)

    def _view(self, change: Callable[[tfrio.Dataset], tfrio.Dataset]) -> Dataset:
        return _InBlocks(lambda: (dataset := self._native()) and change(dataset))

    def _shuffled(self, size: int, next_seed: Callable[[], int]) -> Dataset:
        # Straight after `open`, a native shuffle would also mix the files.
        return self._view(lambda records: records.skip(0).shuffle(next_seed(), buffer=size))

    def _sharded(self, start: int, step: int) -> Dataset:
        return self._view(methodcaller("shard", start, step))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""
        return self._view(methodcaller("repeat", bound(count)))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` records, or with -1 all of them."""
        n = bound(count)
        return self if n is None else self._view(methodcaller("take", n))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` records, or with -1 none."""
        n = bound(count)
        return self.take(0) if n is None else self._view(methodcaller("skip", n))


def _group(block: Block, paths: list[str]) -> Group:
    def origin_of(row: int) -> tuple[str, int, int]:
        file, record, offset = block.origins[:, row].tolist()
        return paths[file], record, offset

    return Group(block.payloads, origin_of)


class TFRecordDataset(_InBlocks):
    """The records of files, each as one string.

    Args:
        filenames: A path, several, or a dataset of them.
        compression_type, buffer_size: Ignored: compression is told from the content.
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
        super().__init__(lambda: tfrio.open(paths, manifest=False) if paths else None)


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Each record of a file, as `bytes`. Compression is told from the content."""
    with file_errors():
        yield from tfrio.open([path_of(path)], manifest=False).records()
