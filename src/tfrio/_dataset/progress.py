"""The progress bar that `progress=True` asks for.

A progress bar over a pass through whole files. It counts bytes, which are known beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfrio._dataset.dataset import Dataset
from tfrio._dataset.plan import Run
from tfrio._records.data_file import DataFile
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES


@contextmanager
def progress_bar(is_wanted: bool, total: int | None) -> Iterator[Callable[[int], object]]:
    """A function to call with each number of records done."""
    if not is_wanted:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=" records", unit_scale=True) as bar:
        yield bar.update


def metered_blocks(dataset: Dataset, run: Run, progress: bool) -> Iterator[Block]:
    """The dataset's blocks. With `progress`, a bar is on stderr while they come."""
    if not progress:
        yield from dataset._blocks(run)
        return
    from tqdm import tqdm

    lengths = [_uncompressed_length(data) for data in dataset._plan.data_files().values()]
    total = None if None in lengths else sum(filter(None, lengths))
    with tqdm(total=total, unit="B", unit_scale=True, leave=False) as bar:
        for block in dataset._blocks(run):
            yield block
            bar.update(int(block.payloads.sizes.sum()) + FRAME_BYTES * len(block))


def _uncompressed_length(data: DataFile) -> int | None:
    if data.entry:
        return data.entry.tally.length
    return None if data.compression else data.file.info.size
