"""Sending batches from a DataLoader's workers to its main process, faster than PyTorch does.

PyTorch puts each tensor in new shared memory, and opens a connection to hand over its handle. That
costs far more than copying a small tensor, and a table has dozens of them in every batch. So the
containers here send small tensors as bytes, and medium ones in *trays*: pieces of shared memory
that are handed over once and then reused. They arrive as a plain dict or list of ordinary tensors.
"""

from __future__ import annotations

import multiprocessing
import os
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from tfrio._wire.ranges import Values

# The sizes of tensor that are sent in a tray. Measured by the "raw" benchmark with a DataLoader.
_TRAY_BYTES = range(1 << 16, 1 << 24)
_MOST_TRAYS = 16  # for each worker
_FLAG_BYTES = 64  # before a tray's content, which this keeps aligned


class LightDict(dict[str, Any]):
    """A batch, while it is in a worker."""


class LightList(list[Any]):
    """A batch of tuples, while it is in a worker."""


class _Call(tuple[Any, ...]):
    """A function and its arguments, which unpickle as its result."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return self[0], self[1:]


# Each worker's trays, by its process id, both in that worker and in the main process. A tray's
# first byte says that it is in use: the worker sets it, and the main process clears it.
_trays: dict[int, list[Values]] = {}
if hasattr(os, "register_at_fork"):  # a new worker may be given an old one's id
    os.register_at_fork(after_in_child=_trays.clear)


def _light(value: Any) -> Any:
    """The value, or something that is cheaper to send and unpickles as the value."""
    if type(value) is list and not (value and isinstance(value[0], str | bytes)):
        return [_light(item) for item in value]
    if type(value) is not torch.Tensor:
        return value
    try:
        array = value.numpy()
    except (TypeError, RuntimeError):  # not one that numpy can hold
        return value
    if array.nbytes < _TRAY_BYTES.start:
        return _Call((_from_bytes, array.tobytes(), array.dtype.char, array.shape))
    is_for_tray = array.nbytes in _TRAY_BYTES and torch.utils.data.get_worker_info()
    return (is_for_tray and _on_tray(array)) or value


def _from_bytes(content: bytes, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, dtype, bytearray(content)))


def _on_tray(array: Values) -> _Call | None:
    """Copy an array into a tray. None if all are in use. A new tray's handle goes with the call."""
    trays, size = _trays.setdefault(os.getpid(), []), _FLAG_BYTES + array.nbytes
    fitting = (n for n, tray in enumerate(trays) if not tray[0] and size <= len(tray) <= 4 * size)
    number, memory = next(fitting, len(trays)), None
    if number == _MOST_TRAYS:
        return None
    if number == len(trays):
        memory = torch.empty(size + size // 4, dtype=torch.uint8).share_memory_()  # type: ignore[no-untyped-call]
        trays.append(memory.numpy())
    trays[number][0] = True
    np.ndarray(array.shape, array.dtype, trays[number], _FLAG_BYTES)[...] = array
    return _Call((_from_tray, os.getpid(), number, memory, array.dtype.char, array.shape))


def _from_tray(
    worker: int, number: int, memory: torch.Tensor | None, dtype: str, shape: tuple[int, ...]
) -> torch.Tensor:
    if memory is not None:
        if number == 0:
            _forget_ended_workers()
            _trays[worker] = []
        _trays[worker].append(memory.numpy())
    tray = _trays[worker][number]
    array: Values = np.ndarray(shape, dtype, tray, _FLAG_BYTES).copy()
    tray[0] = False
    return torch.from_numpy(array)


def _forget_ended_workers() -> None:
    for worker in _trays.keys() - {child.pid for child in multiprocessing.active_children()}:
        _trays.pop(worker, None)


def send_lightly(cls: type[dict[str, Any]]) -> None:
    """Make a subclass of dict arrive in another process as a plain dict, with tensors copied."""
    ForkingPickler.register(cls, lambda batch: (dict, ({k: _light(v) for k, v in batch.items()},)))


send_lightly(LightDict)
ForkingPickler.register(LightList, lambda parts: (list, ([_light(part) for part in parts],)))
