"""The local file system, on POSIX and on Windows."""

from __future__ import annotations

import errno
import glob
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import FileIO

import numpy as np

from tfrio._storage.objects import ObjectSink
from tfrio._storage.store import (
    FileChangedError,
    FileGoneError,
    Info,
    Permissions,
    Reader,
    Sink,
    Store,
    fill,
    fill_sink,
)
from tfrio._wire.ranges import Buffer, Ints

# Windows cannot replace or delete an open file, and virus scanners open every new file briefly.
_WINDOWS_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5)  # seconds before each new try
_APPEND_SECONDS = 0.05  # how long an append may take to change the size, after changing the time

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_HAS_PREAD = hasattr(os, "preadv")  # Windows does not
_MOST_PREAD_BYTES = 1 << 30  # one call reads at most 2 GiB
_FEW_RANGES = 16  # reading this many one by one costs less than joining them with numpy

_join = lru_cache(4096)(os.path.join)  # joining takes as long as reading a small record


class LocalStore(Store):
    """Relative paths are resolved from the working folder at the time that the store was made."""

    is_local = True

    def __init__(self) -> None:
        self._base = os.getcwd()

    def _full(self, path: str) -> str:
        return _join(self._base, path)

    def split(self, path: str) -> tuple[str, str]:
        return os.path.split(path)

    def join(self, folder: str, name: str) -> str:
        return os.path.join(folder, name)

    def identity(self, path: str) -> str:
        return os.path.realpath(self._full(path))

    def info(self, path: str) -> Info | None:
        try:
            found = os.stat(self._full(path))
        except OSError as error:
            if _is_absent(error):
                return None
            raise
        if not stat.S_ISREG(found.st_mode):
            return Info("folder" if stat.S_ISDIR(found.st_mode) else "stream")
        return Info("file", found.st_size, found.st_mtime, found.st_mtime_ns, found.st_ino)

    def names(self, folder: str) -> list[str] | None:
        try:
            return os.listdir(self._full(folder))
        except PermissionError:  # its files may still be readable
            return None
        except OSError as error:
            if _is_absent(error):
                return []
            raise

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=self._base, recursive=True)

    def _descriptor(self, path: str, expected: Info | None) -> int:
        try:
            return os.open(self._full(path), _READ_FLAGS)
        except FileNotFoundError as error:
            if expected is None:
                raise
            raise FileGoneError.at(path) from error

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        with FileIO(path, opener=lambda *_: self._descriptor(path, expected)) as file:
            if start:
                file.seek(start)
            yield _CheckedReader(file, path, expected)

    def read_range(self, path: str, start: int, size: int, expected: Info | None = None) -> bytes:
        """This is the cost of `dataset[i]`, so it uses neither numpy nor a file object."""
        if not _HAS_PREAD or size > _MOST_PREAD_BYTES:
            return super().read_range(path, start, size, expected)
        descriptor = self._descriptor(path, expected)
        try:
            content = os.pread(descriptor, size, start)
            check_unchanged(descriptor, path, expected)
        finally:
            os.close(descriptor)
        return content if len(content) == size else super().read_range(path, start, size, expected)

    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        view, at = target.data, 0
        with FileIO(path, opener=lambda *_: self._descriptor(path, expected)) as file:
            descriptor = file.fileno()
            for start, size in _joined(starts, sizes):
                part = view[at : at + size]
                if not _HAS_PREAD or (count := os.preadv(descriptor, [part], start)) < size:
                    file.seek(start)
                    count = fill(file, part)
                at += count
                if count < size:
                    break
            check_unchanged(descriptor, path, expected)
        return at

    def create(self, path: str, append: bool = False) -> Sink:
        os.makedirs(os.path.dirname(self._full(path)), exist_ok=True)
        return _LocalSink(FileIO(self._full(path), "a" if append else "w"))

    def permissions(self, paths: Sequence[str]) -> Permissions | None:
        found = []
        for path in paths:
            with suppress(FileNotFoundError):
                found.append(os.stat(self._full(path)))
        if not found or os.name != "posix":
            return None
        last, mode = found[-1], 0o777
        for file in found:
            mode &= file.st_mode
            if file.st_gid != last.st_gid:
                mode = _without_group(mode)
        return Permissions(mode, last.st_uid, last.st_gid)

    def create_with(self, path: str, permissions: Permissions | None) -> Sink:
        if permissions is None:
            return self.create(path)
        # It starts private, because whoever opens a file keeps access after its mode changes.
        os.close(os.open(self._full(path), os.O_WRONLY | os.O_CREAT, 0o600))
        sink = self.create(path)
        with suppress(OSError):  # some file systems have one owner and mode for all files
            _set_permissions(self._full(path), permissions)
        return sink

    def copy(self, path: str, target: str) -> None:
        try:
            os.link(self._full(path), self._full(target))
        except OSError:  # not every file system has hard links
            self.delete(target)  # NFS can make the link, and still report an error
            with open(self._full(path), "rb") as source:
                sink = self.create_with(target, self.permissions([path]))
                fill_sink(sink, lambda sink: shutil.copyfileobj(source, sink), sync=True)

    def rename(self, path: str, target: str) -> None:
        with suppress(FileNotFoundError):  # a private file stays private when it is rewritten
            shutil.copymode(self._full(target), self._full(path))
        _retry_on_windows(os.replace, self._full(path), self._full(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            _retry_on_windows(os.unlink, self._full(path))

    def check_replaceable(self, path: str) -> None:
        if os.name == "nt":
            with suppress(FileNotFoundError):  # this changes nothing, but needs the same access
                _retry_on_windows(os.rename, self._full(path), self._full(path))

    def sync_folder(self, folder: str) -> None:
        if os.name == "posix":
            descriptor = os.open(self._full(folder), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _set_permissions(path: str, permissions: Permissions) -> None:
    mode, user, group = permissions
    try:
        os.chown(path, -1, group)
    except OSError:  # this user is not in that group
        mode = _without_group(mode)
    os.chmod(path, mode)
    if os.geteuid() == 0:  # or the owner of a private dataset could no longer read all of it
        os.chown(path, user, -1)


def _without_group(mode: int) -> int:
    """Return the mode with the group allowed only what everyone else is."""
    return mode & (0o707 | (mode & 0o007) << 3)


def _joined(starts: Ints, sizes: Ints) -> Iterable[tuple[int, int]]:
    """The start and size of each range, after joining those that follow one another."""
    if len(starts) > _FEW_RANGES:
        firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1] + sizes[:-1]))
        starts, sizes = starts[firsts], np.add.reduceat(sizes, firsts, dtype=np.int64)
    return zip(starts.tolist(), sizes.tolist(), strict=True)


def _is_absent(error: OSError) -> bool:
    """Windows gives EINVAL for a name that no file can have, such as one with `*` or `?`."""
    is_impossible = os.name == "nt" and error.errno == errno.EINVAL
    return is_impossible or isinstance(error, FileNotFoundError | NotADirectoryError)


def _retry_on_windows(change: Callable[..., None], *paths: str) -> None:
    if os.name != "nt":
        change(*paths)
        return
    for pause in (*_WINDOWS_PAUSES, None):
        try:
            change(*paths)
            return
        except PermissionError as error:
            if pause is None:
                message = "Windows cannot replace or delete a file that is open or read-only"
                raise PermissionError(errno.EACCES, message, paths[-1]) from error
            time.sleep(pause)


def check_unchanged(descriptor: int, path: str, expected: Info | None) -> None:
    """Raise unless an open file is the expected one, either as it was or with more appended."""
    if expected is None or expected.size is None:
        return
    found = os.fstat(descriptor)
    if found.st_size == expected.size and found.st_mtime_ns != expected.version:
        time.sleep(_APPEND_SECONDS)
        found = os.fstat(descriptor)
    is_same = found.st_size == expected.size and found.st_mtime_ns == expected.version
    if found.st_ino != expected.inode or not (is_same or found.st_size > expected.size):
        raise FileChangedError.at(path)


class _CheckedReader:
    """Checks the file after every read, because another program may overwrite it in place."""

    def __init__(self, file: FileIO, path: str, expected: Info | None) -> None:
        self._file, self._path, self._expected = file, path, expected

    def readinto(self, target: memoryview) -> int:
        count = self._file.readinto(target)
        check_unchanged(self._file.fileno(), self._path, self._expected)
        return count


class _LocalSink(ObjectSink):
    """It has no buffer, so a forked child cannot write buffered bytes a second time."""

    def close(self, sync: bool = False) -> None:
        if sync:
            os.fsync(self._file.fileno())
        self._file.close()

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()
