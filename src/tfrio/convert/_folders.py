"""Filling a local folder with files whose names are distinct, and do not lead outside it."""

from __future__ import annotations

import os
import re
from typing import Any

# Separators, what Windows forbids, hidden names, and Windows's names for devices.
_UNSAFE = re.compile(r'[/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_MOST_NAME_BYTES = 200


def put(folder: str, path: str, content: bytes) -> None:
    """Write a new file, at a `path` within the folder that is made of safe names."""
    with open(os.path.join(folder, path), "xb") as file:
        file.write(content)


def as_text(value: Any) -> str:
    """A value from a record, as text. Bytes that are not UTF-8 become U+FFFD."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def safe_name(text: str) -> str:
    """The text as one name that any file system takes for a plain, visible file or folder."""
    text = "".join(c if c.isprintable() else "_" for c in text[-_MOST_NAME_BYTES:])
    return _UNSAFE.sub("_", text.encode()[-_MOST_NAME_BYTES:].decode(errors="ignore")) or "_"


class DistinctNames:
    """Gives out names that differ even where a file system ignores letter case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, stem: str, number: int, suffix: str = "") -> str:
        """The stem, with "-" and `number` added if `stem + suffix` has been given out before."""
        while (stem + suffix).casefold() in self._taken:
            stem += f"-{number}"
        self._taken.add((stem + suffix).casefold())
        return stem
