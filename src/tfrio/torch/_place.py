"""The epoch of an `IterableDataset`, and how far its current pass has come.

Each worker of a DataLoader has its own copy of the dataset, which learns of later changes only
through shared memory. A state can be loaded in two places:

- In each worker, by torchdata's `StatefulDataLoader`. It holds that worker's own position.
- In the main process. It holds a position in the whole view, and any workers share out the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from tfrio._read.batches import Cursor
from tfrio._read.resume import Resumption, cursor_at

# The places in the shared tensor. After these comes a flag for each worker, which says that the
# worker has yet to start from the state that the main process loaded.
_EPOCH, _IS_EPOCH_SET, _WAS_READ_BY_WORKERS, _LOADED_EPOCH, _LOADED_POSITION, _FLAGS = range(6)
_MOST_WORKERS = 1024
_START = cursor_at(0)


@dataclass
class Place:
    """A point in one process's part of a pass.

    Attributes:
        skipped: How many records of the view came before those that the workers share out.
        cursor: How far the pass has come, among this process's records.
        is_finished: Whether the pass has ended.
        resumption: Makes the states of this process's records. It is kept to reuse its hashes.
    """

    epoch: int
    skipped: int = 0
    cursor: Cursor = _START
    is_finished: bool = False
    resumption: Resumption | None = None


class Tracker:
    """Decides where each pass starts, and knows where the latest one is."""

    def __init__(self) -> None:
        self._shared = torch.zeros(_FLAGS + _MOST_WORKERS, dtype=torch.int64)
        self._share()
        self._loaded_in_worker: Place | None = None
        self.latest: Place | None = None

    def _share(self) -> None:
        self._shared.share_memory_()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share()

    @property
    def was_read_by_workers(self) -> bool:
        """Whether the latest pass of this epoch ran in workers."""
        return bool(self._shared[_WAS_READ_BY_WORKERS])

    def set_epoch(self, epoch: int) -> None:
        self._shared[_EPOCH], self._shared[_IS_EPOCH_SET] = epoch, True
        self._shared[_WAS_READ_BY_WORKERS] = False
        if epoch != self._shared[_LOADED_EPOCH]:  # the position belongs to another epoch
            self._shared[_FLAGS:] = False
        self.latest = None

    def load(self, place: Place) -> None:
        """Make the next pass, and only that one, start at `place`."""
        is_in_worker = torch.utils.data.get_worker_info() is not None
        # StatefulDataLoader loads a state only when iteration begins, which is after `set_epoch`.
        # If the saved pass was over, it goes straight on to a new one, which needs the epoch that
        # was set. A worker's state does not show whether the pass was over.
        if not self._shared[_IS_EPOCH_SET] or not (place.is_finished or is_in_worker):
            self._shared[_EPOCH] = place.epoch
        if is_in_worker:
            self._loaded_in_worker = place
        else:
            self._shared[_LOADED_EPOCH] = place.epoch
            self._shared[_LOADED_POSITION] = place.cursor[0]
            self._shared[_FLAGS:] = True
            self._shared[_WAS_READ_BY_WORKERS] = False
        self.latest = place

    def next_start(self) -> Place:
        """Where the next pass of this process would start."""
        worker = torch.utils.data.get_worker_info()
        if self._loaded_in_worker:
            return self._loaded_in_worker
        if not self._shared[_FLAGS + (worker.id if worker else 0)]:
            return Place(int(self._shared[_EPOCH]))
        epoch, position = int(self._shared[_LOADED_EPOCH]), int(self._shared[_LOADED_POSITION])
        return (
            Place(epoch, skipped=position) if worker else Place(epoch, cursor=cursor_at(position))
        )

    def start_pass(self) -> Place:
        """Where this pass starts. The caller keeps the result up to date."""
        worker = torch.utils.data.get_worker_info()
        self.latest, self._loaded_in_worker = self.next_start(), None
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        self._shared[_FLAGS + number] = self._shared[_FLAGS + workers :] = False
        self._shared[_WAS_READ_BY_WORKERS] = worker is not None
        return self.latest
