"""The interface that every store has, and `File`, which is one version of one file in a store.

A `Source` can be read. A `Store` can also be listed and written to. Read through a `File`: it
raises `FileChangedError` if the file at its path is no longer the one that was opened.
"""

from __future__ import annotations

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from tfrio._threads import Workers
from tfrio._wire.ranges import Buffer, Ints
from tfrio.errors import Error

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 16


class FileChangedError(Error, OSError):
    """A file was changed or replaced after it was opened.

    It is not a `CorruptError`, because `on_error="skip"` must not skip it as damage.
    """

    @staticmethod
    def at(path: str) -> FileChangedError:
        error = FileChangedError(
            "the file has changed since it was opened: open it again", path=path
        )
        error.errno = errno.ESTALE
        return error


class FileGoneError(FileChangedError, FileNotFoundError):
    """A file was deleted or renamed after it was opened."""

    @staticmethod
    def at(path: str) -> FileGoneError:
        error = FileGoneError("the file has gone since it was opened: open it again", path=path)
        error.errno = errno.ENOENT
        return error


class Reader(Protocol):
    """A stream of bytes. `readinto` may fill less than it is given, and returns 0 at the end."""

    def readinto(self, target: memoryview, /) -> int: ...


class Sink(Protocol):
    """A file being written. `write` takes all of the bytes, or raises."""

    def write(self, content: bytes | memoryview, /) -> None: ...

    def flush(self) -> None:
        """Let other processes read what is written so far."""

    def close(self, sync: bool = False) -> None:
        """Finish the file; with `sync`, so that it survives a power cut."""

    def abandon(self) -> None:
        """Stop writing, and leave the file unfinished. Never raises."""


class Info(NamedTuple):
    """What is at a path. A "stream", such as a pipe, can be read once, from its start.

    Attributes:
        size: None if the store cannot tell.
        version: A value that changes when the content does, such as an ETag or a time.
        inode: For a local file, a number that changes when the file is replaced.
        is_inflated: The store holds the file gzipped (`Content-Encoding: gzip`), and reading it
            gives the inflated bytes.
    """

    kind: Literal["file", "folder", "stream"]
    size: int | None = None
    modified: float | None = None
    version: Any = None
    inode: int | None = None
    is_inflated: bool = False


class Permissions(NamedTuple):
    """Who may use a local file on POSIX."""

    mode: int
    user: int
    group: int


class Source(ABC):
    """Something that files can be read from. Paths keep their URL scheme.

    The reading methods take the `Info` that the file is `expected` to have, and raise
    `FileChangedError` if it has another.
    """

    is_local = False  # whether many small reads are cheap
    allows_threads = True

    @abstractmethod
    def info(self, path: str) -> Info | None:
        """What is at the path now, or None if nothing is."""

    def map(self, request: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`request(item)` for each item, in threads if remote. All have ended when this does."""
        if self.is_local or len(items) < 2 or not (self.allows_threads and Workers.is_available()):
            return [request(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "tfrio") as pool:
            return list(pool.map(request, items))

    @contextmanager
    def rewinding(self) -> Iterator[None]:
        """Keep what is read from a pipe in this block, so that it can be read again afterwards."""
        yield

    def can_seek(self, path: str) -> bool:
        """Whether `read_ranges`, and `open` at an offset, work."""
        return True

    @abstractmethod
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> AbstractContextManager[Reader]:
        """Stream a file from `start`. Nothing at or past `stop` will be asked for."""

    @abstractmethod
    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        """Read ascending ranges into `target`, end to end, and return how many bytes there were."""

    def read_range(self, path: str, start: int, size: int, expected: Info | None = None) -> bytes:
        """One range, which comes short if the file ends first."""
        target = np.empty(size, np.uint8)
        starts, sizes = np.array([[start], [size]], np.int64)
        return target[: self.read_ranges(path, starts, sizes, target, expected)].tobytes()

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        """The first `size` bytes, or all that there are. It works where seeking does not."""
        target = memoryview(bytearray(size))
        with self.open(path, 0, size, expected) as reader:
            return bytes(target[: fill(reader, target)])


class Store(Source):
    """A place with folders, that can be written to."""

    def split(self, path: str) -> tuple[str, str]:
        """A path's folder and name."""
        folder, _, name = path.rpartition("/")
        return folder, name

    def join(self, folder: str, name: str) -> str:
        return f"{folder.removesuffix('/')}/{name}"

    def identity(self, path: str) -> str:
        """One spelling for all the paths to a file."""
        return path

    @abstractmethod
    def names(self, folder: str) -> list[str] | None:
        """The names in a folder: `[]` if it does not exist, and None if it cannot be listed."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def create(self, path: str, append: bool = False) -> Sink:
        """A new file, with its folders made as needed; or the end of an existing one."""

    def permissions(self, paths: Sequence[str]) -> Permissions | None:
        """Return what all of these files allow. None if there are no files, or no such thing."""
        return None

    def create_with(self, path: str, permissions: Permissions | None) -> Sink:
        """Create a file that at no moment allows more than `permissions`."""
        return self.create(path)

    def create_if_absent(self, path: str, content: bytes) -> bool:
        """Write a small file unless there is one, in one step, and return whether it was written.

        Raises `NotImplementedError` if the store has no such step.
        """
        raise NotImplementedError

    @abstractmethod
    def copy(self, path: str, target: str) -> None:
        """Copy a file that will not be changed afterwards, so a hard link will do."""

    @abstractmethod
    def rename(self, path: str, target: str) -> None:
        """Move a file, replacing any that is at `target`."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it is there."""

    def check_replaceable(self, path: str) -> None:
        """Raise if the file cannot be replaced or deleted now, as on Windows while it is open."""

    def sync_folder(self, folder: str) -> None:
        """Make the renames so far survive a power cut."""


@dataclass
class File:
    """One version of a file: the one that `info` describes. A local file may have grown since."""

    source: Source
    path: str
    info: Info

    @property
    def can_seek(self) -> bool:
        is_sized = self.info.kind == "file" and self.info.size is not None
        return is_sized and self.source.can_seek(self.path)

    def open(self, start: int = 0, stop: int | None = None) -> AbstractContextManager[Reader]:
        return self.source.open(self.path, start, stop, self.info)

    def read_ranges(self, starts: Ints, sizes: Ints, target: Buffer) -> int:
        return self.source.read_ranges(self.path, starts, sizes, target, self.info)

    def head(self, size: int) -> bytes:
        size = size if self.info.size is None else min(size, self.info.size)
        return self.source.read_head(self.path, size, self.info) if size else b""

    def read(self, start: int, size: int) -> bytes:
        return self.source.read_range(self.path, start, size, self.info)


def fill(reader: Reader, target: memoryview) -> int:
    """Read until `target` is full or the stream ends."""
    filled = 0
    while filled < len(target) and (count := reader.readinto(target[filled:])):
        filled += count
    return filled


def write_file(store: Store, path: str, write: Callable[[Sink], None], sync: bool = False) -> None:
    """Create a file, and call `write` to fill it."""
    fill_sink(store.create(path), write, sync)


def fill_sink(sink: Sink, write: Callable[[Sink], None], sync: bool = False) -> None:
    """Call `write` and close the sink, or abandon it if that fails."""
    try:
        write(sink)
        sink.close(sync)
    except BaseException:
        sink.abandon()
        raise
