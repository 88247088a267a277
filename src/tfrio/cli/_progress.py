"""A progress bar for any pass over a dataset."""

from __future__ import annotations

from collections.abc import Iterator

from tfrio import Dataset
from tfrio._dataset.plan import Run
from tfrio._dataset.progress import metered_blocks
from tfrio._wire.block import Block
from tfrio.cli._terminal import shows_progress


class Watched(Dataset):
    """A dataset whose whole passes show a bar, if stderr is a terminal. Its views show none."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset._plan, dataset._settings)
        self._dataset = dataset

    def _blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        if start:
            return super()._blocks(run, start)
        return metered_blocks(self._dataset, run, shows_progress())
