"""What a pass over the data does about damage: `on_error`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from tfrio._faults import UsageError
from tfrio._messages import warn
from tfrio._records.reading.framer import Loss
from tfrio.errors import Damage, Error

OnError: TypeAlias = Literal["raise", "skip"] | Callable[[Damage], object]

_LOSSES_TOLD = 3  # one by one; after them, only the total


def check_on_error(on_error: OnError) -> None:
    if not callable(on_error) and on_error not in ("raise", "skip"):
        raise UsageError(f'on_error is "raise", "skip" or a function, not {on_error!r}')


def damage_of(loss: Loss) -> Damage:
    error = loss.error
    reason = str(Error(error.args[0], record=error.record, feature=error.feature))
    return Damage(error.path or "", error.offset or 0, loss.length, reason)


class Losses:
    """The losses of one pass."""

    def __init__(self, on_error: OnError) -> None:
        self.skips = on_error != "raise"
        self.first: Error | None = None
        self._on_error = on_error
        self._count = self._bytes = 0
        self._told = _LOSSES_TOLD

    def report(self, loss: Loss) -> None:
        if not self.skips:
            raise loss.error
        self.first = self.first or loss.error
        if callable(self._on_error):
            self._on_error(damage_of(loss))
            return
        self._count += 1
        self._bytes += loss.length
        if self._count <= _LOSSES_TOLD:
            warn(f"skipped{f' {loss.length} bytes' * bool(loss.length)}: {loss.error}")

    def close(self) -> None:
        """Tell the total, if there is more to it than has been told."""
        if self._count > self._told:
            self._told = self._count
            warn(
                f"skipped {self._count} bad records or stretches in all, {self._bytes} bytes; "
                "a function given as on_error is handed each"
            )
