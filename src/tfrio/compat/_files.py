"""Files by path or URL, for `tf.io` and `tf.io.gfile`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any, Self

from tfrio._columns import object_array
from tfrio._row_errors import import_extra
from tfrio._storage import locate
from tfrio.compat._tensor import Tensor, as_bytes, one_string, strings_of, tensor
from tfrio.compat.errors import file_errors


def path_of(name: Any) -> str:
    return os.fsdecode(one_string(name))


def paths_of(names: Any) -> list[str]:
    return [os.fsdecode(name) for name in strings_of(names).reshape(-1).tolist()]


def filesystem_of(name: Any) -> tuple[Any, str]:
    """The fsspec file system of a URL, or None for a local path; and the path within it."""
    store, path = locate(path_of(name))
    return (None, path) if store.is_local else import_extra("fsspec", "remote").url_to_fs(path)


def open_binary(name: Any, mode: str, buffering: int = -1) -> Any:
    remote, path = filesystem_of(name)
    with file_errors():
        return remote.open(path, mode) if remote else open(path, mode, buffering)


class GFile:
    """A file object. Without "b" in `mode` it reads UTF-8 text; it writes text or bytes alike."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._binary = self._file = open_binary(name, mode.replace("b", "") + "b")
        if "b" not in mode:
            self._file = io.TextIOWrapper(self._binary, "utf-8", newline="\n")

    def write(self, file_content: Any) -> None:
        """Add text or bytes."""
        self._binary.write(as_bytes(file_content))

    def size(self) -> int:
        """The file's length in bytes."""
        position = self._binary.tell()
        end: int = self._binary.seek(0, os.SEEK_END)
        self._binary.seek(position)
        return end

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


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Write one string to a file, making its folder if need be."""
    remote, path = filesystem_of(filename)
    if not remote:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open_binary(filename, "wb") as file:
        file.write(one_string(contents))


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of several, each pattern's in sorted order."""
    return [
        path for store, one in map(locate, paths_of(pattern)) for path in sorted(store.glob(one))
    ]


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """`gfile.glob`, as a tensor."""
    return tensor(object_array(list(map(os.fsencode, glob(pattern)))))
