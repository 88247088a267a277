"""Files by path or URL, for `tf.io` and `tf.io.gfile`."""

from __future__ import annotations

import glob as globbing
import os
import re
from collections.abc import Iterator
from typing import Any, Self

from tfrio._row_errors import import_extra
from tfrio._storage import Store, locate
from tfrio._wire.ranges import object_array
from tfrio.compat._conversion import as_bytes, one_string, strings_of
from tfrio.compat._tensor import Tensor, tensor
from tfrio.compat.errors import InvalidArgumentError, OpError, file_errors


def path_of(name: Any) -> str:
    return _keep_tilde(os.fsdecode(one_string(name)))


def paths_of(names: Any) -> list[str]:
    return [_keep_tilde(os.fsdecode(name)) for name in strings_of(names).reshape(-1).tolist()]


def _keep_tilde(path: str) -> str:
    """To TensorFlow "~" is a name like any other, so `rmtree` must not take it for the home."""
    return os.path.join(os.curdir, path) if path.startswith("~") else path


def locate_name(name: Any) -> tuple[Store, str]:
    return locate(path_of(name))


def filesystem_of(name: Any) -> tuple[Any, str]:
    """The fsspec file system of a URL, or None for a local path; and the path within it."""
    store, path = locate_name(name)
    if store.is_local:
        return None, path
    remote, inner = import_extra("fsspec", "remote").url_to_fs(path)
    remote.invalidate_cache()  # another machine may have written since it last listed a folder
    return remote, inner


def exists(path: Any) -> bool:
    """Whether there is a file or a folder at the path."""
    store, path = locate_name(path)
    return bool(path) and store.info(path) is not None


def open_binary(name: Any, mode: str, buffering: int = -1) -> Any:
    remote, path = filesystem_of(name)
    with file_errors():
        return remote.open(path, mode) if remote else open(path, mode, buffering)


class _Stream:
    """What a `GFile` does. As in TensorFlow, the file is opened by the first read or write."""

    def __init__(self, name: Any, mode: str) -> None:
        self.name, self.mode = name, mode
        self._access = mode.replace("b", "").replace("w+", "w")  # whose reads are not reliable
        if self._access not in ("r", "w", "a", "r+", "a+"):
            raise InvalidArgumentError(f'use the mode "r", "w" or "a", not {mode!r}')
        self._files: dict[str, Any] = {}  # by the mode that each was opened with
        self.closed = False

    def _open(self, mode: str) -> Any:
        if mode not in self._files:
            is_allowed = "+" in self._access or mode[0] == self._access
            if self.closed or not is_allowed:
                raise OpError(f"the file is not open for this: use the mode {mode[0]!r}")
            self._files[mode] = open_binary(self.name, mode)
        return self._files[mode]

    def _decode(self, content: bytes) -> Any:
        return content if "b" in self.mode else content.decode()

    def write(self, content: bytes) -> None:
        self._open("ab" if "a" in self._access else "wb").write(content)

    def read(self, n: int | None = -1) -> Any:
        """Read `n` bytes, even of text, or the rest."""
        return self._decode(self._open("rb").read(n))

    def readline(self) -> Any:
        """Read a line. As in TensorFlow, every carriage return in it is dropped."""
        return self._decode(self._open("rb").readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(iter(self.readline, self._decode(b"")))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._open_for_position().seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._open_for_position().tell())

    def _open_for_position(self) -> Any:
        return self._open("rb" if "+" in self._access else f"{self._access}b")

    def flush(self) -> None:
        for mode, file in self._files.items():
            if mode != "rb":
                file.flush()

    def close(self) -> None:
        self.closed = True
        while self._files:
            self._files.popitem()[1].close()


class GFile:
    """A file object. Without "b" in `mode` it reads UTF-8 text; it writes text or bytes alike."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._stream = _Stream(name, mode)

    def write(self, file_content: Any) -> None:
        """Add text or bytes."""
        self._stream.write(as_bytes(file_content))

    def size(self) -> int:
        """The file's length in bytes."""
        with open_binary(self._stream.name, "rb") as file:
            return int(file.seek(0, os.SEEK_END))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._stream, name):
            raise AttributeError(f"a GFile has no {name!r}: use Python's open")
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        line = self._stream.readline()
        if not line:
            raise StopIteration
        return line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stream.close()


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """A file's bytes, as one string."""
    with open_binary(filename, "rb") as file:
        return tensor(file.read())


@file_errors()
def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Write one string to a file, making its folder if need be."""
    remote, path = filesystem_of(filename)
    if not remote:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open_binary(filename, "wb") as file:
        file.write(one_string(contents))


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of several, each pattern's in sorted order."""
    return [path for one in paths_of(pattern) for path in sorted(_match(one))]


def _match(pattern: str) -> list[str]:
    """As in TensorFlow, `*` matches hidden names, and a name in this folder starts with "./"."""
    store, pattern = locate(pattern)
    fixed_part = re.split(r"[*?[]", pattern)[0]
    has_wildcard = fixed_part != pattern
    pattern = re.sub(r"\*+", "*", pattern).replace("[^", "[!")
    if os.name == "posix":
        pattern = re.sub(r"\\(.)", lambda escaped: globbing.escape(escaped[1]), pattern)
    if not store.is_local:
        return store.glob(pattern)
    if has_wildcard and (re.search(r"//[^/]*[*?[]|[*?[].*//", pattern) or pattern.endswith("/")):
        raise NotImplementedError("use a pattern with no doubled or final slash")
    if has_wildcard and not os.path.dirname(fixed_part):
        pattern = os.path.join(os.curdir, pattern)
    return globbing.glob(pattern, include_hidden=True)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """`gfile.glob`, as a tensor."""
    return tensor(object_array(sorted(map(os.fsencode, glob(pattern)))))
