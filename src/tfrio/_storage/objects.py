"""Reading from and writing to binary file objects that the user opened. tfrio never closes them."""

from __future__ import annotations

import errno
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfrio._storage.store import Info, Reader, Source, fill
from tfrio._wire.ranges import Buffer, Ints
from tfrio.errors import UsageError

# Two passes may read one object from different threads. The lock is global because a lock kept in
# a source would stop it from being pickled.
_SEEK_LOCK = threading.RLock()


def name_of(file: Any) -> str:
    """What to call a file object in messages. Refuses one in text mode."""
    if isinstance(file, io.TextIOBase):
        raise TypeError('the file is open in text mode: open it with "rb" or "wb"')
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else "<stream>"


def source_for(file: Any) -> Source:
    """A source of one file, which starts at the object's present position."""
    return _Seekable(file) if getattr(file, "seekable", bool)() else _OneShot(file)


def _read_into(file: Any, target: memoryview) -> int:
    content = file.read(len(target))
    if content is None:
        raise BlockingIOError(errno.EAGAIN, "the stream is non-blocking, and has no data yet")
    target[: len(content)] = content
    return len(content)


class _Seekable(Source):
    is_local = True
    allows_threads = False

    def __init__(self, file: Any) -> None:
        self._file = file
        self._origin = file.tell()

    def info(self, path: str) -> Info:
        with _SEEK_LOCK:
            self._file.seek(0, io.SEEK_END)
            return Info("file", self._file.tell() - self._origin)

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        yield _Cursor(self._file, self._origin + start)

    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        at = 0
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            count = fill(_Cursor(self._file, self._origin + start), target.data[at : at + size])
            at += count
            if count < size:
                break
        return at


class _Cursor:
    """A reader with its own position in a shared object."""

    def __init__(self, file: Any, position: int) -> None:
        self._file = file
        self._position = position

    def readinto(self, target: memoryview) -> int:
        with _SEEK_LOCK:
            self._file.seek(self._position)
            count = _read_into(self._file, target)
        self._position += count
        return count


class _OneShot(Source):
    """An object that cannot seek, such as a pipe. `read_head` keeps what it reads for `open`."""

    allows_threads = False

    def __init__(self, file: Any) -> None:
        self._file = file
        self._head = bytearray()
        self._head_read: int | None = None  # None until the stream is opened
        self._keeps = False

    @contextmanager
    def rewinding(self) -> Iterator[None]:
        is_unread = self._keeps = self._head_read is None
        try:
            yield
        finally:
            self._keeps = False
            if is_unread:
                self._head_read = None

    def info(self, path: str) -> Info:
        return Info("stream")

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        while self._head_read is None and len(self._head) < size:
            more = memoryview(bytearray(size - len(self._head)))
            if not (count := _read_into(self._file, more)):
                break
            self._head += more[:count]
        return bytes(self._head[:size])

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        if self._head_read is not None:
            raise UsageError("the stream has been read, and cannot go back to its start", path=path)
        self._head_read = 0
        yield self

    def readinto(self, target: memoryview) -> int:
        at = self._head_read or 0
        if head := self._head[at : at + len(target)]:
            target[: len(head)] = head
            self._head_read = at + len(head)
            return len(head)
        count = _read_into(self._file, target)
        if self._keeps:
            self._head += target[:count]
            self._head_read = at + count
        return count

    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        raise UsageError("a stream cannot seek", path=path)


class ObjectSink:
    """Writes to a file object, which may take only part of what it is given."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, content: bytes | memoryview) -> None:
        rest = memoryview(content)
        while rest:
            count = self._file.write(rest)
            if count is None and not isinstance(self._file, io.RawIOBase):
                return  # this object returns no count, so it always writes everything
            if not count:
                raise OSError(errno.EIO, "the destination accepts no more bytes")
            rest = rest[count:]

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()

    def close(self, sync: bool = False) -> None:
        self.flush()

    def abandon(self) -> None:
        pass
