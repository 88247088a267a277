"""Getting batches from a DataLoader's workers to its main process.

PyTorch sends each tensor through shared memory of its own, whose handle takes a connection to hand
over. That costs far more than copying a small tensor, and a table has dozens in every batch. So
these containers send their small tensors as bytes, and arrive as a plain dict or list.
"""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

_SHARED_BYTES = 1 << 19  # from here on, shared memory is the cheaper


class LightDict(dict[str, Any]):
    """A batch, while it is in a worker."""


class LightList(list[Any]):
    """A batch of tuples, while it is in a worker."""


class _Copied:
    """Unpickles as a tensor."""

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _tensor, (self._array.tobytes(), self._array.dtype.char, self._array.shape)


def _tensor(content: bytes, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, dtype, bytearray(content)))


def _light(value: Any) -> Any:
    if type(value) is list and not (value and isinstance(value[0], str | bytes)):
        return [_light(item) for item in value]
    if type(value) is not torch.Tensor:
        return value
    try:
        array = value.numpy()
    except (TypeError, RuntimeError):  # not one that numpy can hold
        return value
    return _Copied(array) if array.nbytes < _SHARED_BYTES else value


def send_lightly(cls: type[dict[str, Any]]) -> None:
    """Have a type of dict cross between processes as a plain one, with small tensors copied."""
    ForkingPickler.register(cls, lambda batch: (dict, ({k: _light(v) for k, v in batch.items()},)))


send_lightly(LightDict)
ForkingPickler.register(LightList, lambda parts: (list, ([_light(part) for part in parts],)))
