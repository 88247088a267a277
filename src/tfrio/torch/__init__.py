"""PyTorch datasets over a `tfrio.Dataset`.

    view = tfrio.open("train.tfrecord").shuffle(seed=0)
    dataset = tfrio.torch.IterableDataset(view, batch_size=256)
    loader = DataLoader(dataset, batch_size=None, num_workers=2)

An example is a dict of numpy values, as the view gives it. A batch is the same whether the dataset
or the DataLoader makes it: numbers of a fixed shape are tensors, bytes and text are lists, lists
that vary in length are a `tfrio.Ragged`, and optional numbers are a masked array. No collate
function is needed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import tfrio
from tfrio._columns import examples_of
from tfrio._read.batches import Cursor
from tfrio._read.plan import Plan
from tfrio._read.reader import Reader
from tfrio._read.resume import Resumption, cursor_at, name_epoch
from tfrio._read.views import Range, Shard
from tfrio._row_errors import import_extra, whole_number
from tfrio._warnings import warn
from tfrio.errors import UsageError

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

from tfrio.torch._batching import ExampleMaker, batch_of, collate
from tfrio.torch._place import Place, Tracker

__all__ = ["Dataset", "IterableDataset"]


class IterableDataset(torch.utils.data.IterableDataset[Any]):
    """Streams a view, divided among a DataLoader's workers so that each record comes once.

    With several ranks, give each its own `view.shard(rank, world_size, remainder="drop")`. Ranks
    with equal numbers of records and of workers get equal numbers of batches.

    Args:
        view: A `tfrio.Dataset`, with any views applied.
        batch_size: Yield batches, for a DataLoader with `batch_size=None`. This is the fastest way,
            and the batches do not depend on the number of workers. By default, yield examples.
        transform: Called with each example, before batching.
        drop_last: Leave out a last batch that is shorter than `batch_size`.
        pad: A fill value for each feature that should always be a tensor. It is padded to the
            longest row of its batch.
    """

    def __init__(
        self,
        view: tfrio.Dataset,
        batch_size: int | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        *,
        drop_last: bool = False,
        pad: Mapping[Any, Any] | None = None,
    ) -> None:
        self._view = _checked(view)
        self._size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        if drop_last and batch_size is None:
            raise UsageError("drop_last needs batch_size here; or give both to the DataLoader")
        self._drop_last = drop_last
        self._maker = ExampleMaker(view, transform, pad)
        self._tracker = Tracker()

    def set_epoch(self, epoch: int) -> None:
        """Add `epoch` to the epoch of each shuffle in the view, from the next pass on.

        A shuffle beneath `take` or `skip` stays as it is, so that they keep their records.
        """
        self._tracker.set_epoch(whole_number("epoch", epoch))

    def __len__(self) -> int:
        """The number of batches, or of examples. A `TypeError` where `len(view)` is one."""
        whole, rest = divmod(len(self._view), self._size or 1)
        return whole + bool(rest and not self._drop_last)

    def __iter__(self) -> Iterator[Any]:
        place = self._tracker.start_pass()
        return self._tracked(self._items(self._own_reader(place), place.cursor[0]), place)

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the position of this process, as a small dict of JSON values.

        torchdata's `StatefulDataLoader` calls this in each worker.
        """
        place = self._tracker.latest
        if self._tracker.was_read_by_workers and not torch.utils.data.get_worker_info():
            warn(
                "this state is of the start of an epoch, because only the workers know how far "
                "they have read: save the state_dict() of torchdata's StatefulDataLoader instead"
            )
            place = None
        place = place or self._tracker.next_start()
        place.resumption = place.resumption or self._make_resumption(place)
        ours = {"epoch": place.epoch, "skipped": place.skipped, "finished": place.is_finished}
        return place.resumption.save(place.cursor) | ours

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass give the rest of the saved epoch. Later passes are whole."""
        found = state_dict if isinstance(state_dict, Mapping) else {}
        epoch, skipped = found.get("epoch"), found.get("skipped")
        if type(epoch) is not int or type(skipped) is not int or min(epoch, skipped) < 0:
            raise tfrio.FormatError("the state is not one that IterableDataset.state_dict() gave")
        place = Place(epoch, skipped, is_finished=bool(found.get("finished")))
        place.resumption = self._make_resumption(place)
        place.cursor = cursor_at(place.resumption.load(found))
        self._tracker.load(place)

    def _own_reader(self, place: Place) -> Reader:
        """Return the reader of the records of a pass that this process gives."""
        reader = self._view._reader
        plan = self._take_own_share(reader.plan.at_epoch(place.epoch), place)
        return _for_this_process(reader.with_plan(plan))

    def _make_resumption(self, place: Place) -> Resumption:
        named = self._take_own_share(name_epoch(self._view._reader.plan, place.epoch), place)
        return Resumption(self._own_reader(place), named)

    def _take_own_share(self, plan: Plan, place: Place) -> Plan:
        if place.skipped:
            plan = Range(plan, place.skipped)
        worker = torch.utils.data.get_worker_info()
        if worker and worker.num_workers > 1:
            plan = Shard(plan, worker.id, worker.num_workers, run_length=self._size or 1)
        return plan

    def _items(self, reader: Reader, start: int) -> Iterator[tuple[Any, Cursor]]:
        """Yield each batch or example, and the place that follows it."""
        size, maker = self._size, self._maker
        if size is None:
            for example, cursor in reader.examples(start):
                yield maker(example), cursor
        elif maker.transform is None:
            for batch, cursor in reader.batches(size, start, self._drop_last):
                yield batch_of(batch, maker.padding), cursor
        else:
            examples = ((maker(example), cursor) for example, cursor in reader.examples(start))
            least = size if self._drop_last else 1
            while len(group := list(islice(examples, size))) >= least:
                yield collate([example for example, _ in group]), group[-1][1]

    def _tracked(self, items: Iterator[tuple[Any, Cursor]], place: Place) -> Iterator[Any]:
        place.is_finished = False
        for item, place.cursor in items:
            self._tracker.latest = place
            yield item
        place.is_finished = True


class Dataset(torch.utils.data.Dataset[Any]):
    """A map-style dataset, for samplers. A batch is fetched and decoded as one block.

    An integer gives an example. A list of integers, as from a `BatchSampler`, gives a batch.

    Args:
        view: A `tfrio.Dataset` with random access: of plain files, or opened with `cache=`.
        transform: Called with each example, before batching.
        pad: As for `IterableDataset`.
    """

    def __init__(
        self,
        view: tfrio.Dataset,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        *,
        pad: Mapping[Any, Any] | None = None,
    ) -> None:
        self._view = _checked(view)
        view._reader.check_ends("a map-style dataset")
        view[:0]  # refuses a view with no random access
        self._length = view._reader.plan.full_length()
        self._maker = ExampleMaker(view, transform, pad)
        self._view_in_worker: tfrio.Dataset | None = None

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        is_list = isinstance(index, Sequence) and not isinstance(index, str)
        dimensions: int = getattr(index, "ndim", 0)
        if not (is_list or dimensions):
            return self._maker(self._own_view()[operator.index(index)])
        if self._maker.transform is None or not len(index):
            return batch_of(self._own_view()[index], self._maker.padding)
        return collate(self.__getitems__(index))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        batch = self._own_view()[indices]
        examples = examples_of(batch, min(map(len, batch.values()), default=len(indices)))
        if self._view.schema is None:  # an example then holds only the features that it has
            examples = ({k: v for k, v in row.items() if v is not None} for row in examples)
        return list(map(self._maker, examples))

    def _own_view(self) -> tfrio.Dataset:
        if torch.utils.data.get_worker_info() is None:
            return self._view
        if self._view_in_worker is None:
            self._view_in_worker = tfrio.Dataset(_for_this_process(self._view._reader))
        return self._view_in_worker


def _checked(view: Any) -> tfrio.Dataset:
    if not isinstance(view, tfrio.Dataset):
        raise TypeError(f"expected a dataset from tfrio.open(), not {type(view).__name__}")
    return view


def _for_this_process(reader: Reader) -> Reader:
    """In a worker, return the reader with one thread, since other cores have their own workers."""
    worker = torch.utils.data.get_worker_info()
    if worker is None:
        return reader
    unshared = [file.path for file in reader.list_files().values() if not file.has_path]
    if unshared and worker.num_workers > 1:
        message = "workers cannot share a file object or a pipe: open a path, or use one worker"
        raise UsageError(message, path=unshared[0])
    return replace(reader, threads=reader.threads or 1)
