"""PyTorch datasets over a `tfrio.Dataset`.

    view = tfrio.open("train.tfrecord").shuffle(seed=0)
    dataset = tfrio.torch.IterableDataset(view, batch_size=256)
    loader = DataLoader(dataset, batch_size=None, num_workers=2)

An example is a dict of numpy values, as the view gives it. A batch is the same whoever makes it:
numbers of a fixed shape are tensors, bytes and text are lists, lists of varying length are a
`tfrio.Ragged`, and optional numbers are a masked array. No collate function is needed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import tfrio
from tfrio._columns import examples_of
from tfrio._dataset.views import Shard
from tfrio._row_errors import UsageError, import_extra, whole_number
from tfrio._storage.store import Store

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

from tfrio.torch._batching import ExampleMaker, batch_of, collate

__all__ = ["Dataset", "IterableDataset"]


class IterableDataset(torch.utils.data.IterableDataset[Any]):
    """Streams a view, divided among a DataLoader's workers so that each record comes once.

    Ranks are the view's business: give each `view.shard(rank, world_size, remainder="drop")`.
    Ranks with equal numbers of records and of workers get equal numbers of batches.

    Args:
        view: A `tfrio.Dataset`, with any views applied.
        batch_size: Yield batches, for a DataLoader with `batch_size=None`. This is the fastest way,
            and the batches do not depend on the number of workers. By default, yield examples.
        transform: Called with each example, before batching.
    """

    def __init__(
        self,
        view: tfrio.Dataset,
        batch_size: int | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        self._view = _checked(view)
        self._size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        self._maker = ExampleMaker(view, transform)
        self._epoch = torch.zeros((), dtype=torch.int64)
        self._share_epoch()

    def _share_epoch(self) -> None:
        """Persistent workers keep their own copy of the dataset, and see only shared memory."""
        self._epoch.share_memory_()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share_epoch()

    def set_epoch(self, epoch: int) -> None:
        """Move the view's shuffles on by `epoch`, from the next pass. Call it before each."""
        self._epoch.fill_(whole_number("epoch", epoch))

    def __len__(self) -> int:
        """The number of batches, or of examples. A `TypeError` where `len(view)` is one."""
        return -(-len(self._view) // (self._size or 1))

    def __iter__(self) -> Iterator[Any]:
        plan = self._view._plan.at_epoch(int(self._epoch))
        worker = torch.utils.data.get_worker_info()
        if worker and worker.num_workers > 1:
            plan = Shard(plan, worker.id, worker.num_workers, run_length=self._size or 1)
        view = _for_this_process(self._view._view(plan))
        if self._size is None:
            return map(self._maker, view)
        if self._maker.transform is None:
            return map(batch_of, view.batches(self._size))
        examples = map(self._maker, view)
        return map(collate, iter(lambda: list(islice(examples, self._size)), []))


class Dataset(torch.utils.data.Dataset[Any]):
    """A map-style dataset, for samplers. A DataLoader's batch is fetched and decoded as one block.

    Args:
        view: A `tfrio.Dataset` with random access, so of files that are not compressed.
        transform: Called with each example, before batching.
    """

    def __init__(
        self, view: tfrio.Dataset, transform: Callable[[dict[str, Any]], Any] | None = None
    ) -> None:
        self._view = _checked(view)
        view._check_ends("a map-style dataset")
        view[:0]  # refuses a view with no random access
        self._length = view._plan.full_length()
        self._maker = ExampleMaker(view, transform)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return self._maker(_for_this_process(self._view)[index.__index__()])

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        batch = _for_this_process(self._view)[indices]
        examples = examples_of(batch, min(map(len, batch.values()), default=len(indices)))
        if self._view.schema is None:  # an example then holds only the features that it has
            examples = ({k: v for k, v in row.items() if v is not None} for row in examples)
        return list(map(self._maker, examples))


def _checked(view: Any) -> tfrio.Dataset:
    if not isinstance(view, tfrio.Dataset):
        raise TypeError(f"expected a dataset from tfrio.open(), not {type(view).__name__}")
    return view


def _for_this_process(view: tfrio.Dataset) -> tfrio.Dataset:
    """In a worker, the view with one thread: the other cores have workers of their own."""
    worker = torch.utils.data.get_worker_info()
    if worker is None:
        return view
    for data in view._plan.data_files().values() if worker.num_workers > 1 else ():
        if not isinstance(data.file.source, Store):
            message = "workers cannot share a file object or a pipe: open a path, or use one worker"
            raise UsageError(message, path=data.path)
    return tfrio.Dataset(view._plan, replace(view._settings, threads=view._settings.threads or 1))
