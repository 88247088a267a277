"""A progress bar over a pass through whole files. It counts bytes, which are known beforehand."""

from __future__ import annotations

from collections.abc import Iterator

from tfrio._dataset.dataset import Dataset
from tfrio._dataset.plan.base import Run
from tfrio._framing.block import Block
from tfrio._framing.checksum import FRAME_BYTES
from tfrio._records.reading.data_file import DataFile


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
