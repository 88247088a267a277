"""Text for people: warnings, and names made safe for a terminal."""

import sys
import warnings
from types import FrameType

from tfrio._hints import Hinted, hinted

# An unclosed writer warns from a finalizer, which `weakref` calls.
_OWN_MODULES = ("tfrio", "weakref")


def printable(text: str) -> str:
    """`text` with control characters and lone surrogates written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(message: str) -> None:
    """Issue a `UserWarning` that points at the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_MODULES:
        frame, level = frame.f_back, level + 1
    if isinstance(message, Hinted):
        cause = printable(message.cause)
        message = hinted(cause, message.advice, *message.options, command=message.command)
    else:
        message = printable(message)
    warnings.warn(UserWarning(message), stacklevel=level)
