"""The local file system."""

from __future__ import annotations

import glob
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO

import numpy as np

from tfrio._storage.objects import ObjectSink
from tfrio._storage.store import Info, Reader, Sink, Store, fill
from tfrio._wire.ranges import Buffer, Ints, offsets_from_lengths


class LocalStore(Store):
    """Relative paths stay relative to the working folder of the moment when this was made."""

    is_local = True

    def __init__(self) -> None:
        self._base = os.getcwd()

    def _full(self, path: str) -> str:
        return os.path.join(self._base, path)

    def split(self, path: str) -> tuple[str, str]:
        return os.path.split(path)

    def join(self, folder: str, name: str) -> str:
        return os.path.join(folder, name)

    def identity(self, path: str) -> str:
        return os.path.realpath(self._full(path))

    def info(self, path: str) -> Info | None:
        try:
            found = os.stat(self._full(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(found.st_mode):
            return Info("folder" if stat.S_ISDIR(found.st_mode) else "stream")
        return Info("file", found.st_size, found.st_mtime, found.st_mtime_ns, found.st_ino)

    def names(self, folder: str) -> list[str] | None:
        try:
            return os.listdir(self._full(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except PermissionError:  # its files may still be readable
            return None

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=self._base, recursive=True)

    @contextmanager
    def open(self, path: str, start: int, stop: int | None) -> Iterator[Reader]:
        with FileIO(self._full(path)) as file:
            if start:
                file.seek(start)
            yield file

    def read_ranges(self, path: str, starts: Ints, sizes: Ints, target: Buffer) -> int:
        offsets = offsets_from_lengths(sizes)
        follows_last = np.append(False, starts[1:] == starts[:-1] + sizes[:-1])
        bounds = offsets[np.append(~follows_last, True)].tolist()
        view = target.data
        with FileIO(self._full(path)) as file:
            descriptor, preadv = file.fileno(), getattr(os, "preadv", None)
            for start, at, end in zip(
                starts[~follows_last].tolist(), bounds, bounds[1:], strict=False
            ):
                if preadv and preadv(descriptor, [view[at:end]], start) == end - at:
                    continue
                file.seek(start)
                if (count := fill(file, view[at:end])) < end - at:
                    return int(at + count)
        return int(offsets[-1])

    def create(self, path: str, append: bool = False) -> Sink:
        os.makedirs(os.path.dirname(self._full(path)), exist_ok=True)
        return _LocalSink(FileIO(self._full(path), "a" if append else "w"))

    def copy(self, path: str, target: str) -> None:
        try:
            os.link(self._full(path), self._full(target))
        except OSError:  # not every file system has hard links
            shutil.copyfile(self._full(path), self._full(target))

    def rename(self, path: str, target: str) -> None:
        with suppress(FileNotFoundError):  # a private file stays private when it is rewritten
            shutil.copymode(self._full(target), self._full(path))
        os.replace(self._full(path), self._full(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._full(path))

    def sync_folder(self, folder: str) -> None:
        if os.name == "posix":
            descriptor = os.open(self._full(folder), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _LocalSink(ObjectSink):
    """Unbuffered, so a forked child holds no bytes that it could write a second time."""

    def close(self, sync: bool = False) -> None:
        if sync:
            os.fsync(self._file.fileno())
        self._file.close()

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()
