"""Files by path or URL, as `tf.io.gfile` offers them."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any, Self

from tfrio._row_errors import import_extra
from tfrio._storage import locate
from tfrio.compat._tensor import Tensor, as_bytes, one_string, strings_of, tensor
from tfrio.compat._translate import file_errors


def path_of(name: Any) -> str:
    return os.fsdecode(one_string(name))


def paths_of(names: Any) -> list[str]:
    return [os.fsdecode(name) for name in strings_of(names).reshape(-1).tolist()]


def open_binary(name: Any, mode: str, buffering: int = -1) -> Any:
    store, path = locate(path_of(name))
    with file_errors():
        if store.is_local:
            return open(path, mode, buffering)
        filesystem, path = import_extra("fsspec", "remote").url_to_fs(path)
        return filesystem.open(path, mode)


class GFile:
    """A file object. Without "b" in `mode` it reads UTF-8 text; it writes text or bytes alike."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._binary = self._file = open_binary(name, mode.replace("b", "") + "b")
        if "b" not in mode:
            self._file = io.TextIOWrapper(self._binary, "utf-8", newline="\n")

    def write(self, file_content: Any) -> None:
        """Add text or bytes."""
        self._binary.write(as_bytes(file_content))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """A file's bytes, as one string."""
    with open_binary(filename, "rb") as file:
        return tensor(file.read())


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of several, each pattern's in sorted order."""
    return [
        path for store, one in map(locate, paths_of(pattern)) for path in sorted(store.glob(one))
    ]


def exists(path: Any) -> bool:
    """Whether there is a file or a folder at the path."""
    store, path = locate(path_of(path))
    return store.info(path) is not None


def makedirs(path: Any) -> None:
    """Make a folder and its parents, unless they exist."""
    store, path = locate(path_of(path))
    if store.is_local:
        os.makedirs(path or ".", exist_ok=True)
    else:
        filesystem, path = import_extra("fsspec", "remote").url_to_fs(path)
        filesystem.makedirs(path, exist_ok=True)
