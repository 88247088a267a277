"""Writing a local folder of files: whole or not at all, and with no name that leads outside it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tfrio._row_errors import UsageError
from tfrio.convert._files import CLUTTER, temporary_folder

# Separators, what Windows forbids, hidden names, and Windows's names for devices.
_UNSAFE = re.compile(r'[/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_MOST_NAME_BYTES = 200


@contextmanager
def new_folder(folder: str, kind: str, belongs: Callable[[str], object]) -> Iterator[str]:
    """An empty hidden folder, which becomes `folder` if the block ends without an error.

    Its parent is temporary too, so the caller may keep working files there.

    Args:
        kind: What the folder is, for messages: "a folder of images".
        belongs: Whether a file, by its path within the folder, is one that this kind has. An
            existing folder with any other file is not replaced.
    """
    folder = os.path.realpath(folder)
    _check_replaceable(folder, kind, belongs)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with temporary_folder(beside=folder) as staging:
        new, old = os.path.join(staging, "new"), os.path.join(staging, "old")
        os.mkdir(new)
        yield new
        try:
            if os.path.lexists(folder):
                os.rename(folder, old)
            os.rename(new, folder)
        except BaseException:
            if os.path.lexists(old) and not os.path.lexists(folder):
                os.rename(old, folder)
            raise


def _check_replaceable(folder: str, kind: str, belongs: Callable[[str], object]) -> None:
    if os.path.isfile(folder) or folder == os.path.realpath(os.getcwd()):
        raise UsageError(f"give a new folder, which becomes {kind}", path=folder)
    for parent, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            within = os.path.relpath(path, folder).replace(os.sep, "/")
            if name.lower() not in CLUTTER and not belongs(within):
                raise UsageError(f"only {kind} is replaced, and this has {path}", path=folder)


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
        while (key := (stem + suffix).casefold()) in self._taken:
            stem += f"-{number}"
        self._taken.add(key)
        return stem
