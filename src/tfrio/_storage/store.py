"""What tfrio needs from a place that holds files, and one file in such a place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from tfrio._threads import Workers
from tfrio._wire.ranges import Buffer, Ints

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 16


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
        """Let go of the file without finishing it. Never raises."""


class Info(NamedTuple):
    """What is at a path. A "stream", such as a pipe, can be read once, from its start.

    Attributes:
        size: None where the store cannot tell.
        version: Anything that differs once the file has been changed or replaced.
        inode: Where the store has one, a number that differs once the file has been replaced.
    """

    kind: Literal["file", "folder", "stream"]
    size: int | None = None
    modified: float | None = None
    version: Any = None
    inode: int | None = None


class Source(ABC):
    """The reading half of a store. Paths are as the user wrote them, with any URL scheme."""

    is_local = False  # whether many small reads are cheap
    allows_threads = True

    @abstractmethod
    def info(self, path: str) -> Info | None:
        """None if nothing is there."""

    def expect(self, path: str, info: Info) -> None:  # noqa: B027
        """Hold reads of a file to this version of it, in a source that has just been unpickled."""

    def map(self, request: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Several requests at once, where each is a round trip. None outlasts a failure."""
        if self.is_local or len(items) < 2 or not (self.allows_threads and Workers.is_available()):
            return [request(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "tfrio") as pool:
            return list(pool.map(request, items))

    def can_seek(self, path: str) -> bool:
        """Whether `read_ranges`, and `open` at an offset, work."""
        return True

    @abstractmethod
    def open(self, path: str, start: int, stop: int | None) -> AbstractContextManager[Reader]:
        """Stream a file from `start`. Nothing at or past `stop` will be asked for."""

    @abstractmethod
    def read_ranges(self, path: str, starts: Ints, sizes: Ints, target: Buffer) -> int:
        """Read rising ranges into `target`, end to end. Returns less if the file ends first."""

    def read_head(self, path: str, size: int) -> bytes:
        """The first `size` bytes, or all that there are. It works where seeking does not."""
        target = memoryview(bytearray(size))
        with self.open(path, 0, size) as reader:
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
        """The names in a folder: none if it is absent, and None if the store cannot list."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def create(self, path: str, append: bool = False) -> Sink:
        """A new file, with its folders made as needed; or the end of an existing one."""

    @abstractmethod
    def copy(self, path: str, target: str) -> None:
        """Make a second name for a file that will not be changed."""

    @abstractmethod
    def rename(self, path: str, target: str) -> None:
        """Move a file, over any that is there."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it is there."""

    def sync_folder(self, folder: str) -> None:
        """Make the renames so far survive a power cut."""


@dataclass
class File:
    """A file to read, as it was last seen."""

    source: Source
    path: str
    info: Info

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.source.expect(self.path, self.info)

    @property
    def can_seek(self) -> bool:
        is_sized = self.info.kind == "file" and self.info.size is not None
        return is_sized and self.source.can_seek(self.path)

    def head(self, size: int) -> bytes:
        size = size if self.info.size is None else min(size, self.info.size)
        return self.source.read_head(self.path, size) if size else b""

    def read(self, start: int, size: int) -> bytes:
        target = np.empty(size, np.uint8)
        found = self.source.read_ranges(self.path, np.array([start]), np.array([size]), target)
        return target[:found].tobytes()


def fill(reader: Reader, target: memoryview) -> int:
    """Read until `target` is full or the stream ends."""
    filled = 0
    while filled < len(target) and (count := reader.readinto(target[filled:])):
        filled += count
    return filled


def write_file(store: Store, path: str, write: Callable[[Sink], None], sync: bool = False) -> None:
    """Create a file, and have `write` fill it."""
    sink = store.create(path)
    try:
        write(sink)
        sink.close(sync)
    except BaseException:
        sink.abandon()
        raise
