"""Object stores, and anything else that fsspec can reach.

A request costs far more than its bytes, so reads are few and large. An object may be replaced
between two reads, so its version is checked after each one.

A network failure is always an `OSError`. It is never a `CorruptError`, because `on_error="skip"`
would skip it as damage.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from http import HTTPStatus
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from tfrio._row_errors import import_extra
from tfrio._storage.names import INDEX_SUFFIXES, SetName, expanded
from tfrio._storage.store import FileChangedError, FileGoneError, Info, Reader, Sink, Store
from tfrio._threads import Workers, map_ahead
from tfrio._wire.ranges import Buffer, Ints, copy_ranges, offsets_from_lengths
from tfrio.errors import UsageError

R = TypeVar("R")

_FIRST_READ_BYTES = 1 << 22  # small, so that the first records arrive quickly
_READ_BYTES = 1 << 24
_GAP_BYTES = 1 << 17  # ranges this close are fetched as one
_SPAN_BYTES = 1 << 22  # ranges that start further apart than this are not
_REQUESTS_AT_ONCE = 16

# How long to wait for a copy that the store makes in the background.
_COPY_SECONDS = 20
_COPY_BYTES_PER_SECOND = 1 << 22

# What each file system calls the version of a file's content, and the time that it was written.
_VERSION_KEYS = ("generation", "ETag", "etag", "blob_id")
_TIME_KEYS = ("LastModified", "last_modified", "timeCreated", "mtime", "created")

# tfrio looks for these files, but can read without them: indexes, manifests and TFDS's JSON.
_OPTIONAL_JSON = re.compile(r"[_.]|(dataset_info|features)\.json$")

_PACKAGES = {
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "s3": "s3fs",
    "s3a": "s3fs",
    "hf": "huggingface_hub",
    "az": "adlfs",
    "abfs": "adlfs",
    "http": "aiohttp",
    "https": "aiohttp",
}

# The file systems whose `pipe_file(mode="create")` is one step. fsspec's own first looks and then
# writes, as does the one in memory, where a lock can join the two.
_CREATING_IF_ABSENT = {"s3", "gs", "memory"}
_MEMORY_LOCK = threading.Lock()

# If a forked child garbage-collected its parent's file systems, it would close their connections
# in the parent too.
_kept_alive: dict[int, Any] = {}


class RemoteStore(Store):
    """The file system of one URL. Each process makes its own connection, on first use."""

    # What follows the file's own path: the archive in `zip://a.tfrecord::s3://bucket/b.zip`.
    _SUFFIX = re.compile(r"(.*?://.*?)(::.*|)", re.DOTALL)
    _REFUSALS: tuple[type[OSError], ...] = (PermissionError,)

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        self._url = url
        self._options = dict(storage_options or {})
        self._connections: dict[int, Any] = {}  # by process
        self._listed: dict[str, Info] = {}  # from the last listing; each saves `info` one request
        self._being_copied: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_connections": {}, "_listed": {}}

    @property
    def _fs(self) -> Any:
        if (process := os.getpid()) not in self._connections:
            self._connections[process] = fs = self._connect()
            if fs.async_impl:
                _kept_alive[id(fs)] = fs
        return self._connections[process]

    def _connect(self) -> Any:
        schemes = re.findall(r"(?:^|::)(\w+)(?=:)", self._url)
        packages = [_PACKAGES[scheme] for scheme in schemes if scheme in _PACKAGES]
        try:
            fsspec = import_extra("fsspec", "remote")
            return fsspec.core.url_to_fs(self._url, **self._options)[0]
        except ValueError as error:
            raise UsageError(str(error), path=self._url) from error
        except ImportError as error:
            if not packages:
                raise
            needed = " ".join(dict.fromkeys(["fsspec", *packages]))
            raise ImportError(
                f"{schemes[0]}:// needs {' and '.join(packages)}, besides the extra "
                f"tfrio[remote]: pip install {needed} ({error.__cause__ or error})"
            ) from error

    @property
    def allows_threads(self) -> bool:  # type: ignore[override]
        """File systems that are not async, such as FTP, may have one connection for all."""
        return bool(self._fs.async_impl)

    @contextmanager
    def _asking(self, path: str) -> Iterator[Any]:
        """Gives the file system, and turns what it raises into an `OSError` that names the path."""
        fs = self._fs
        if fs.async_impl and not Workers.is_available():
            fs.loop.set_default_executor(_InlineExecutor())
        try:
            yield fs
        except MemoryError:
            raise
        except Exception as error:
            raise _as_os_error(error, path) from error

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

    # Finding files

    def info(self, path: str) -> Info | None:
        try:
            return self._listed.pop(path, None) or self._fresh_info(path)
        except FileNotFoundError:
            return None
        except self._REFUSALS:
            if self._need_not_exist(path):
                return None
            raise

    def _need_not_exist(self, path: str) -> bool:
        """Whether a path may name an optional file, or a shard set, which is not a file itself.

        A bucket that may not be listed answers "forbidden" for objects that do not exist.
        """
        folder, name = self.split(path)
        if name.endswith(INDEX_SUFFIXES) or _OPTIONAL_JSON.match(name):
            return True
        sign = next(expanded(name) or iter([SetName(name).manifest]))
        return self.info(self.join(folder, sign)) is not None

    def _fresh_info(self, path: str) -> Info:
        with self._asking(path) as fs:
            self._clear_cache(path)
            return self._info_from(fs.info(self._inner(path)))

    def _clear_cache(self, path: str) -> None:
        """Drop fsspec's listings. All go, as some file systems keep a parent's if given a path."""
        self._fs.invalidate_cache()

    def _info_from(self, entry: Mapping[str, Any]) -> Info:
        if entry["type"] == "directory":
            return Info("folder")
        tag, seconds = _first_of(entry, _VERSION_KEYS), _seconds(_first_of(entry, _TIME_KEYS))
        # Whole seconds, because a listing may give finer times than a request for one object does.
        modified = None if seconds is None else int(seconds)
        return Info("file", entry["size"], modified, str(tag).strip('"') if tag else seconds)

    def names(self, folder: str) -> list[str] | None:
        try:
            with self._asking(folder) as fs:
                self._clear_cache(folder)
                entries = fs.ls(self._inner(folder), detail=True)
                self._clear_cache(folder)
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
            self.join(folder, name): self._info_from(entry)
            for name, entry in by_name.items()
            if _first_of(entry, _VERSION_KEYS)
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

    # Reading

    def _download(self, path: str, start: int, stop: int, expected: Info) -> bytes:
        """One request for a range. The caller checks the answer's length and the file's version."""
        with self._asking(path) as fs:
            content: bytes = fs.cat_file(self._inner(path), start=start, end=stop)
        return content

    def _fetch(self, path: str, start: int, stop: int, expected: Info) -> bytes:
        """Exactly these bytes, which the file is known to have. Call `_confirm` afterwards."""
        try:
            content = self._download(path, start, stop, expected)
            if len(content) != stop - start:
                message = f"Asked for {stop - start} bytes at byte {start}, and got {len(content)}"
                raise ConnectionError(errno.EIO, message, path)
        except OSError:
            self._check_version(path, expected)  # the likeliest cause is that it has changed
            raise
        return content

    def _check_version(self, path: str, expected: Info) -> None:
        try:
            check_is_same(path, expected, self._fresh_info(path))
        except FileNotFoundError as error:
            raise FileGoneError.at(path) from error

    def _confirm(self, path: str, expected: Info) -> None:
        """Make sure that what has been fetched so far came from the expected version."""
        self._check_version(path, expected)

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        expected = expected or self._fresh_info(path)
        if not (end := _end(expected, size)):
            return b""
        content = self._fetch(path, 0, end, expected)
        self._confirm(path, expected)
        return content

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        info = expected or self._fresh_info(path)

        def fetch(start: int, stop: int) -> bytes:
            content = self._fetch(path, start, stop, info)
            self._confirm(path, info)
            return content

        yield _ChunkReader(fetch, start, _end(info, stop))

    def read_ranges(
        self, path: str, starts: Ints, sizes: Ints, target: Buffer, expected: Info | None = None
    ) -> int:
        info = expected or self._fresh_info(path)
        ends = np.minimum(starts + sizes, _end(info, None))
        starts, ends = starts[starts < ends], ends[starts < ends]
        if not len(starts):
            return 0
        places = offsets_from_lengths(ends - starts)
        is_apart = (starts[1:] - ends[:-1] > _GAP_BYTES) | (np.diff(starts // _SPAN_BYTES) > 0)
        cuts = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(starts)]
        spans = [slice(*pair) for pair in pairwise(cuts)]

        def fetch(span: slice) -> bytes:
            return self._fetch(path, int(starts[span.start]), int(ends[span].max()), info)

        threads = min(len(spans), _REQUESTS_AT_ONCE) if self.allows_threads else 1
        for span, content in zip(spans, map_ahead(fetch, spans, threads), strict=True):
            within = starts[span] - starts[span.start]
            fetched = np.frombuffer(content, np.uint8)
            copy_ranges(target, places[span], fetched, within, ends[span] - starts[span])
        self._confirm(path, info)
        return int(places[-1])

    # Writing

    @contextmanager
    def _changing(self, path: str) -> Iterator[Any]:
        self._listed = {}
        with self._asking(path) as fs:
            yield fs

    def create(self, path: str, append: bool = False) -> Sink:
        return self._upload_copy(path, path) if append else self._upload(path)

    def create_if_absent(self, path: str, content: bytes) -> bool:
        protocols = _protocols_of(self._fs) & _CREATING_IF_ABSENT
        if not protocols:
            raise NotImplementedError
        alone = _MEMORY_LOCK if "memory" in protocols else nullcontext()
        try:
            with alone, self._changing(path) as fs:
                fs.pipe_file(self._inner(path), content, mode="create")
        except OSError as error:
            status = _s3_status(error.__cause__)
            if status == HTTPStatus.NOT_IMPLEMENTED:
                raise NotImplementedError from error
            # S3 answers "conflict" while another request for the same name is under way.
            is_taken = status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT)
            if is_taken or isinstance(error.__cause__, FileExistsError):
                return False
            raise
        return True

    def _upload(self, path: str) -> _Upload:
        with self._changing(path) as fs:
            try:
                file = fs.open(self._inner(path), "wb")
            except FileNotFoundError:  # not sooner, because `makedirs` would also make a bucket
                fs.makedirs(self._inner(self.split(path)[0]), exist_ok=True)
                file = fs.open(self._inner(path), "wb")
        return _Upload(self, path, file)

    def _upload_copy(self, path: str, target: str) -> _Upload:
        """An upload that starts with a file's bytes. Some stores take mode "ab" to mean "wb"."""
        with tempfile.TemporaryFile() as old:
            chunk = memoryview(bytearray(_FIRST_READ_BYTES))
            with self.open(path, 0, None, self._fresh_info(path)) as reader:
                while size := reader.readinto(chunk):
                    old.write(chunk[:size])
            old.seek(0)
            upload = self._upload(target)
            try:
                shutil.copyfileobj(old, upload)
            except BaseException:
                upload.abandon()
                raise
        return upload

    def copy(self, path: str, target: str) -> None:
        """Returns only once the copy is complete. Azure's `cp_file`, for one, just starts it."""
        source, before = self._fresh_info(path), self._info_or_none(target)
        try:
            with self._changing(target) as fs:
                fs.cp_file(self._inner(path), self._inner(target))
        except OSError as error:
            if not isinstance(error.__cause__, NotImplementedError):
                raise
            self._upload_copy(path, target).close()
            return
        self._being_copied.add(path)
        deadline = time.monotonic() + _COPY_SECONDS + (source.size or 0) / _COPY_BYTES_PER_SECOND
        pause = 0.05
        while not self._is_copied(path, source, target, before):
            if time.monotonic() > deadline:
                message = f"The store has not finished copying {path}, which is therefore kept"
                raise TimeoutError(errno.ETIMEDOUT, message, target)
            time.sleep(pause)
            pause = min(2 * pause, 2)
        self._being_copied.discard(path)

    def _info_or_none(self, path: str) -> Info | None:
        try:
            return self._fresh_info(path)
        except FileNotFoundError:
            return None

    def _is_copied(self, path: str, source: Info, target: str, before: Info | None) -> bool:
        """Whether `target` is a whole copy, and not the file that was there `before`."""
        found = self._info_or_none(target)
        if found is None or found.size != source.size:
            return False
        if found != before:
            return True
        # Nothing has changed. That is also what a finished copy of equal bytes can look like.
        size = source.size or 0
        ranges = ((at, min(at + _READ_BYTES, size)) for at in range(0, size, _READ_BYTES))
        return all(self._fetch(path, *r, source) == self._fetch(target, *r, found) for r in ranges)

    def rename(self, path: str, target: str) -> None:
        if not self._move(path, target):
            self.copy(path, target)
            self.delete(path)

    def _move(self, path: str, target: str) -> bool:
        """Use the file system's own move, and return False if it has none.

        fsspec's default `mv` is not used: it deletes without checking the copy, and it takes names
        for glob patterns.
        """
        from fsspec import AbstractFileSystem

        with self._changing(target) as fs:
            if fs.async_impl or type(fs).mv is AbstractFileSystem.mv:
                return False
            fs.mv(self._inner(path), self._inner(target))
        return True

    def delete(self, path: str) -> None:
        """A file whose copy has not been confirmed is kept: it may be the only whole one."""
        if path not in self._being_copied:
            with suppress(FileNotFoundError), self._changing(path) as fs:
                fs.rm_file(self._inner(path))


def check_is_same(path: str, expected: Info, found: Info) -> None:
    """Raise if two descriptions of a file differ in a size or version that both of them give."""
    pairs = (expected.size, found.size), (expected.version, found.version)
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise FileChangedError.at(path)


def _as_os_error(error: Exception, path: str) -> OSError:
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such file or bucket", path)
    # gcsfs raises a plain OSError for status 403, and its own HttpError for 401.
    is_forbidden = type(error) is OSError and str(error).startswith("Forbidden")
    if isinstance(error, PermissionError) or is_forbidden or getattr(error, "code", 0) == 401:
        return PermissionError(errno.EACCES, f"Access refused ({error})", path)
    return OSError(errno.EIO, f"{type(error).__name__}: {error}", path)


def _protocols_of(fs: object) -> set[str]:
    """Return the URL schemes of a file system's class and of the classes that it extends."""
    protocols: set[str] = set()
    for kind in type(fs).__mro__:
        own = vars(kind).get("protocol", ())
        protocols.update([own] if isinstance(own, str) else own)
    return protocols


def _s3_status(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error of s3fs, whose cause is botocore's error."""
    response = getattr(error and error.__cause__, "response", None)
    if not isinstance(response, dict):
        return None
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _end(info: Info, stop: int | None) -> int:
    size = info.size or 0
    return size if stop is None else min(size, stop)


def _first_of(entry: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if entry.get(key)), None)


def _seconds(when: Any) -> float | None:
    if isinstance(when, str):
        with suppress(ValueError):
            when = datetime.fromisoformat(when)
    when = when.timestamp() if isinstance(when, datetime) else when
    return when if isinstance(when, int | float) else None


class _InlineExecutor(ThreadPoolExecutor):
    """Runs jobs in the caller. asyncio looks hosts up in a pool, and pools stop as Python ends."""

    def submit(self, job: Callable[..., R], /, *arguments: Any, **keywords: Any) -> Future[R]:
        done: Future[R] = Future()
        done.set_result(job(*arguments, **keywords))
        return done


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
        self._is_finished = False

    def write(self, content: bytes | memoryview) -> None:
        with self._store._asking(self._path):
            self._file.write(content)

    def flush(self) -> None:
        with self._store._asking(self._path):
            self._file.flush()

    def close(self, sync: bool = False) -> None:
        with self._store._changing(self._path):
            self._file.close()
        self._is_finished = True

    def abandon(self) -> None:
        """A buffered file commits when it is closed or collected, so it is marked closed first.

        One whose `close` failed is marked closed already, but the store still holds its parts.
        """
        from fsspec.spec import AbstractBufferedFile

        with suppress(Exception):
            if not isinstance(self._file, AbstractBufferedFile):
                self._file.close()
            elif not self._is_finished:
                self._file.closed = True
                self._file.discard()
