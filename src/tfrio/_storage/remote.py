"""Object stores, and whatever else fsspec reaches.

A request costs far more than its bytes, so reads are few and large. An object may be replaced
between two of them, so each is checked against what `info` last said. Trouble on the way is an
`OSError` and never a `CorruptError`, which `on_error="skip"` would take for damage and pass over.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from tfrio._row_errors import UsageError, import_extra
from tfrio._storage.names import SetName
from tfrio._storage.store import FileChangedError, Info, Reader, Sink, Store
from tfrio._threads import map_ahead
from tfrio._wire.ranges import Buffer, Ints, copy_ranges, offsets_from_lengths

_FIRST_READ_BYTES = 1 << 22  # so that a look at the first records is quick
_READ_BYTES = 1 << 24
_GAP_BYTES = 1 << 17  # ranges this close are fetched as one
_SPAN_BYTES = 1 << 22  # ranges that start further apart than this are not
_REQUESTS_AT_ONCE = 16

# The names that file systems give to a file's revision, and to the time of its last change.
_TAG_KEYS = ("ETag", "etag", "blob_id")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")

_OPTIONAL_FILE = re.compile(r"^[_.]|\.(tfindex|index|idx)$")

# A forked child must not collect its parent's file systems: that closes connections in both.
_kept_alive: dict[int, Any] = {}


class RemoteStore(Store):
    """The file system of one URL. Each process connects for itself, when it first needs to."""

    # What follows the file's own path: the archive in `zip://a.tfrecord::s3://bucket/b.zip`.
    _SUFFIX = re.compile(r"(.*?://.*?)(::.*|)", re.DOTALL)

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        self._url = url
        self._options = dict(storage_options or {})
        self._connections: dict[int, Any] = {}  # by process
        self._seen: dict[str, Info] = {}  # what reads are held to
        self._listed: dict[str, Info] = {}  # from the last listing: each saves one request

    def __getstate__(self) -> dict[str, Any]:
        """Each `File` that is pickled too hands its own version back, through `expect`."""
        return {**vars(self), "_connections": {}, "_seen": {}, "_listed": {}}

    @property
    def _fs(self) -> Any:
        if (process := os.getpid()) not in self._connections:
            fsspec = import_extra("fsspec", "remote")
            try:
                fs, _ = fsspec.core.url_to_fs(self._url, **self._options)
            except ValueError as error:
                raise UsageError(str(error), path=self._url) from error
            self._connections[process] = fs
            if fs.async_impl:
                _kept_alive[id(fs)] = fs
        return self._connections[process]

    @property
    def allows_threads(self) -> bool:  # type: ignore[override]
        """The others, such as FTP, may have one connection that cannot be shared."""
        return bool(self._fs.async_impl)

    @contextmanager
    def _asking(self, path: str) -> Iterator[Any]:
        """The file system. Whatever it raises becomes an `OSError` that names the path."""
        fs = self._fs
        try:
            yield fs
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, "No such file or bucket", path) from error
        except PermissionError as error:
            raise PermissionError(errno.EACCES, f"Access refused ({error})", path) from error
        except MemoryError:
            raise
        except Exception as error:
            raise OSError(errno.EIO, f"{type(error).__name__}: {error}", path) from error

    def _divided(self, path: str) -> tuple[str, str]:
        found = self._SUFFIX.fullmatch(path)
        assert found
        return found[1], found[2]

    def _inner(self, path: str) -> str:
        """The path as the file system spells it."""
        return str(self._fs._strip_protocol(self._divided(path)[0].rpartition("::")[2]))

    def split(self, path: str) -> tuple[str, str]:
        own, suffix = self._divided(path)
        scheme, _, rest = own.partition("://")
        folder, _, name = rest.rpartition("/")
        return f"{scheme}://{folder}{suffix}", name

    def join(self, folder: str, name: str) -> str:
        own, suffix = self._divided(folder)
        return f"{own}{'' if own.endswith('/') else '/'}{name}{suffix}"

    def info(self, path: str) -> Info | None:
        try:
            listed = self._listed.pop(path, None)
            self._seen[path] = listed or self._look(path)
        except FileNotFoundError:
            return None
        except PermissionError:  # which is how a bucket that may not be listed says "absent"
            folder, name = self.split(path)
            if _OPTIONAL_FILE.search(name) or self.info(self.join(folder, SetName(name).manifest)):
                return None
            raise
        return self._seen[path]

    def _look(self, path: str) -> Info:
        with self._asking(path) as fs:
            fs.invalidate_cache()
            return _info_from(fs.info(self._inner(path)))

    def names(self, folder: str) -> list[str] | None:
        try:
            with self._asking(folder) as fs:
                fs.invalidate_cache()
                entries = fs.ls(self._inner(folder), detail=True)
                fs.invalidate_cache()
        except FileNotFoundError:
            return []
        except PermissionError:  # its files may still be readable
            return None
        by_name = {
            entry["name"].rstrip("/").rpartition("/")[2]: entry
            for entry in entries
            if entry["name"].strip("/") != self._inner(folder).strip("/")  # a folder's own marker
        }
        self._listed = {
            self.join(folder, name): _info_from(entry)
            for name, entry in by_name.items()
            if _first_of(entry, _TAG_KEYS)
        }
        return list(by_name)

    def glob(self, pattern: str) -> list[str]:
        own, suffix = self._divided(pattern)
        base, _ = self.split(re.split(r"[*?[]", own)[0] + suffix)
        with self._asking(pattern) as fs:
            fs.invalidate_cache()
            found = fs.glob(self._inner(pattern))
        inner_base = self._inner(base).strip("/")
        return [self.join(base, p.lstrip("/").removeprefix(inner_base).lstrip("/")) for p in found]

    def expect(self, path: str, info: Info) -> None:
        self._seen[path] = info

    def _expected(self, path: str) -> Info:
        if path not in self._seen:
            self._seen[path] = self._look(path)
        return self._seen[path]

    def _end(self, path: str, stop: int | None) -> int:
        size = self._expected(path).size or 0
        return size if stop is None else min(size, stop)

    def _fetch(self, path: str, start: int, stop: int) -> bytes:
        """Exactly these bytes, which the file is known to have. Follow with `_confirm`."""
        try:
            with self._asking(path) as fs:
                content: bytes = fs.cat_file(self._inner(path), start=start, end=stop)
            if len(content) != stop - start:
                message = f"Asked for {stop - start} bytes at byte {start}, and got {len(content)}"
                raise ConnectionError(errno.EIO, message, path)
        except OSError:
            self._confirm(path)  # the likelier cause
            raise
        return content

    def _confirm(self, path: str) -> None:
        """Make sure that what has been fetched so far came from the expected file."""
        check_is_same(path, self._expected(path), self._look(path))

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        end = self._end(path, size)
        return self._fetch(path, 0, end) if end else b""

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        def fetch(start: int, stop: int) -> bytes:
            content = self._fetch(path, start, stop)
            self._confirm(path)
            return content

        yield _ChunkReader(fetch, start, self._end(path, stop))

    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        ends = np.minimum(starts + sizes, self._end(path, None))
        starts, ends = starts[starts < ends], ends[starts < ends]
        if not len(starts):
            return 0
        places = offsets_from_lengths(ends - starts)
        is_apart = (starts[1:] - ends[:-1] > _GAP_BYTES) | (np.diff(starts // _SPAN_BYTES) > 0)
        cuts = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(starts)]
        spans = [slice(*pair) for pair in pairwise(cuts)]

        def fetch(span: slice) -> bytes:
            return self._fetch(path, int(starts[span.start]), int(ends[span].max()))

        threads = min(len(spans), _REQUESTS_AT_ONCE) if self.allows_threads else 1
        for span, content in zip(spans, map_ahead(fetch, spans, threads), strict=True):
            within = starts[span] - starts[span.start]
            fetched = np.frombuffer(content, np.uint8)
            copy_ranges(target, places[span], fetched, within, ends[span] - starts[span])
        self._confirm(path)
        return int(places[-1])

    @contextmanager
    def _changing(self, path: str) -> Iterator[Any]:
        self._listed = {}
        self._seen.pop(path, None)
        with self._asking(path) as fs:
            yield fs

    def create(self, path: str, append: bool = False) -> Sink:
        if not append:
            return self._upload(path)
        # Not mode "ab", which some stores take to mean "wb".
        with tempfile.TemporaryFile() as old:
            with self._asking(path) as fs, fs.open(self._inner(path), "rb") as file:
                shutil.copyfileobj(file, old)
            old.seek(0)
            upload = self._upload(path)
            shutil.copyfileobj(old, upload)
        return upload

    def _upload(self, path: str) -> _Upload:
        with self._changing(path) as fs:
            try:
                file = fs.open(self._inner(path), "wb")
            except FileNotFoundError:  # only now, since `makedirs` would also make a bucket
                fs.makedirs(self._inner(self.split(path)[0]), exist_ok=True)
                file = fs.open(self._inner(path), "wb")
        return _Upload(self, path, file)

    def copy(self, path: str, target: str) -> None:
        with self._changing(target) as fs:
            fs.cp_file(self._inner(path), self._inner(target))

    def rename(self, path: str, target: str) -> None:
        if self._fs.async_impl:  # their `mv` does the same, but reads the names as patterns
            self.copy(path, target)
            self.delete(path)
            return
        with self._changing(target) as fs:
            fs.mv(self._inner(path), self._inner(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._changing(path) as fs:
            fs.rm_file(self._inner(path))


def check_is_same(path: str, expected: Info, found: Info) -> None:
    """Raise if two looks at a file disagree on anything that both of them saw."""
    pairs = (expected.size, found.size), (expected.version, found.version)
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise FileChangedError.at(path)


def _first_of(entry: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if entry.get(key)), None)


def _info_from(entry: Mapping[str, Any]) -> Info:
    if entry["type"] == "directory":
        return Info("folder")
    tag, time = _first_of(entry, _TAG_KEYS), _first_of(entry, _TIME_KEYS)
    seconds = time.timestamp() if isinstance(time, datetime) else time
    # Whole seconds, because a listing may give finer times than a look at one object does.
    modified = int(seconds) if isinstance(seconds, int | float) else None
    return Info("file", entry["size"], modified, str(tag).strip('"') if tag else seconds)


class _ChunkReader:
    def __init__(self, fetch: Callable[[int, int], bytes], start: int, stop: int) -> None:
        self._fetch = fetch
        self._next, self._stop = start, stop
        self._chunk_bytes = _FIRST_READ_BYTES
        self._rest = memoryview(b"")

    def readinto(self, target: memoryview) -> int:
        if not self._rest and self._next < self._stop:
            end = min(self._next + self._chunk_bytes, self._stop)
            self._rest = memoryview(self._fetch(self._next, end))
            self._next, self._chunk_bytes = end, _READ_BYTES
        count = min(len(target), len(self._rest))
        target[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


class _Upload:
    """A file being written. On an object store, nothing of it can be read until it is closed."""

    def __init__(self, store: RemoteStore, path: str, file: Any) -> None:
        self._store, self._path, self._file = store, path, file

    def write(self, content: bytes | memoryview) -> None:
        with self._store._asking(self._path):
            self._file.write(content)

    def flush(self) -> None:
        with self._store._asking(self._path):
            self._file.flush()

    def close(self, sync: bool = False) -> None:
        with self._store._changing(self._path):
            self._file.close()

    def abandon(self) -> None:
        """A buffered file commits when it is closed or collected, so it is marked closed first."""
        from fsspec.spec import AbstractBufferedFile

        with suppress(Exception):
            if not isinstance(self._file, AbstractBufferedFile):
                self._file.close()
            elif not self._file.closed:
                self._file.closed = True
                self._file.discard()
