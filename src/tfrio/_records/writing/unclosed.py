"""Whether a writer that was never closed was left by code that ran to its end.

Python does not tell a finaliser why its object died, and an exception that has been handled leaves
no trace. So this looks for positive signs of a normal end; without one, older data is kept.
"""

from __future__ import annotations

import sys
from types import FrameType


class Birthplace:
    """The calls that were under way when a writer was made."""

    def __init__(self, creator: FrameType) -> None:
        # A class that wraps or extends the writer hands it on to whoever made that.
        while creator.f_code.co_name == "__init__" and creator.f_back:
            creator = creator.f_back
        # Holding these frames would keep their locals, the writer among them, alive.
        self._creator = _identity(creator)
        self._callers = set()
        frame = creator
        while frame.f_back:
            frame = frame.f_back
            self._callers.add((_identity(frame), frame.f_lasti))
        self._outermost = frame

    def was_left_normally(self, dropped_in: FrameType | None) -> bool:
        """`dropped_in` is the frame that let go of the writer, or None as the program ends."""
        if dropped_in is None:
            from opcode import opname

            last = self._outermost.f_code.co_code[self._outermost.f_lasti]
            return opname[last].startswith("RETURN")
        # A function that returns frees its locals while its caller is still at the call. One that
        # raises is kept by the traceback until the caller has moved on.
        is_returning = (_identity(dropped_in), dropped_in.f_lasti) in self._callers
        frame: FrameType | None = dropped_in
        while frame and _identity(frame) != self._creator:
            frame = frame.f_back
        return sys.exception() is None and (is_returning or frame is not None)


def _identity(frame: FrameType) -> tuple[int, int]:
    return id(frame), id(frame.f_code)
