"""Getting batches from a DataLoader's workers to its main process.

PyTorch gives each tensor fresh shared memory, whose handle takes a connection to hand over. That
costs far more than copying the tensor, and a table has dozens in every batch. So these containers
send small tensors as bytes, and middling ones through shared memory that is used again and again.
They arrive as a plain dict or list, of tensors that own their memory.
"""

from __future__ import annotations

import multiprocessing
import os
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from tfrio._wire.ranges import Values

_TRAY_BYTES = range(1 << 16, 1 << 24)  # the tensors that go by tray (`raw` through a DataLoader)
_MOST_TRAYS = 16  # for each worker
_FLAG_BYTES = 64  # the content that follows stays aligned


class LightDict(dict[str, Any]):
    """A batch, while it is in a worker."""


class LightList(list[Any]):
    """A batch of tuples, while it is in a worker."""


class _Call(tuple[Any, ...]):
    """A function and its arguments, which unpickle as its result."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return self[0], self[1:]


# Each worker's trays, by its process id, in that worker and in the main process. A tray is shared
# bytes. The worker sets the first when it fills the rest, and the main process clears it.
_trays: dict[int, list[Values]] = {}
if hasattr(os, "register_at_fork"):  # a new worker may be given an old one's id
    os.register_at_fork(after_in_child=_trays.clear)


def _light(value: Any) -> Any:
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
    """None if every tray is in use. A new tray's memory is sent along, this once."""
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
    """Have a type of dict cross between processes as a plain one, with its tensors copied."""
    ForkingPickler.register(cls, lambda batch: (dict, ({k: _light(v) for k, v in batch.items()},)))


send_lightly(LightDict)
ForkingPickler.register(LightList, lambda parts: (list, ([_light(part) for part in parts],)))
