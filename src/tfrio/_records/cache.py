"""The folder of plain local copies that `open(cache=)` keeps.

    CACHE/train.tfrecord.gz-<source>/<version>-<length>.tfrecord

Each source file has a folder, named with a hash of its path or URL. The copy in it is named with a
hash of the source's version, so a source that changes gets a new copy, and with its own length, so
a copy that was cut short is not used. A copy is written under a hidden name while a lock is held,
and takes its name only when it is complete. A copy of a damaged source ends in `.damaged`.

Only its maker can read a copy, because the source may be guarded by its folders' permissions or by
a store's credentials. So the folder's hash also covers the user.
"""

from __future__ import annotations

import errno
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress

from tfrio._hints import hinted
from tfrio._records.lock import locked
from tfrio._storage import locate
from tfrio._storage.local import LocalStore
from tfrio._storage.store import File, Sink, Store
from tfrio.errors import Error, UsageError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DELETED = (errno.ENOENT, errno.ESTALE)  # NFS gives the second for an open file
_INTACT, _DAMAGED = ".tfrecord", ".damaged"

MOST_TRIES = 10  # to make or open one copy, while the cache is being deleted


class _CacheError(Error, OSError):
    """The cache cannot hold a copy."""


def _make_error(number: int, cause: str, advice: str, cache: str) -> _CacheError:
    error = _CacheError(hinted(cause, advice, "cache="), path=cache)
    error.errno = number
    return error


def make_deletion_error(cache: str, source_path: str) -> Error:
    """Return the error for a copy that was deleted at every try."""
    cause = f"the copy of {source_path} was deleted {MOST_TRIES} times before it could be read"
    return _make_error(errno.ENOENT, cause, "give another folder as {}", cache)


def cache_folder(cache: object) -> str | None:
    """Return a `cache=` argument as an absolute path."""
    if cache is None:
        return None
    if not isinstance(cache, str | os.PathLike):
        raise TypeError(f"cache is the path of a local folder, not {cache!r:.40}")
    store, path = locate(cache)
    if store.is_local and path:
        info = store.info(path)
        if info is None or info.kind == "folder":
            return store.identity(path)
    raise UsageError("the cache must be a folder on this machine", path=path)


def is_damaged(copy: File) -> bool:
    """Return whether the source was found to be damaged when this copy was made."""
    return copy.path.endswith(_DAMAGED)


class CacheSlot:
    """The place in a cache for one version of one file.

    Args:
        version: JSON values that differ between any two contents of the file.
        replaces_others: Whether making this copy deletes those of the file's other versions.
    """

    def __init__(self, cache: str, source: File, version: object, replaces_others: bool) -> None:
        assert isinstance(source.source, Store)
        name = re.sub(r"[^A-Za-z0-9._-]", "_", source.source.split(source.path)[1])[:40]
        self._store = LocalStore()
        self._source_path = source.path
        self._cache = cache
        user = os.geteuid() if hasattr(os, "geteuid") else os.environ.get("USERNAME")
        key = _hash([source.source.identity(source.path), user])
        self._folder = os.path.join(cache, f"{name}-{key}")
        self._version = _hash(version)
        self._replaces_others = replaces_others

    def find(self, accepts_damage: bool) -> File | None:
        """Return the finished copy, if there is one."""
        endings = (_INTACT, _DAMAGED) if accepts_damage else (_INTACT,)
        for name in self._store.names(self._folder) or ():
            path = os.path.join(self._folder, name)
            info = self._store.info(path) if name.startswith(self._version) else None
            if info and name in (f"{self._version}-{info.size}{ending}" for ending in endings):
                return File(self._store, path, info)
        return None

    def get(self, accepts_damage: bool, fill: Callable[[Sink], bool]) -> File:
        """Return the copy, which is made if no process has made it yet.

        Args:
            fill: Writes the source's plain bytes, and returns whether they were all intact.
        """
        for _ in range(MOST_TRIES):
            try:
                copy = self.find(accepts_damage) or self._make_once(accepts_damage, fill)
            except OSError as error:
                if error.errno in _NO_ROOM:
                    cause = f"the cache has no room for a copy of {self._source_path}"
                    advice = "free some space, or give another folder as {}"
                    raise _make_error(
                        error.errno, f"{cause} ({error.strerror})", advice, self._cache
                    ) from error
                is_about_the_source = (
                    isinstance(error, Error) or error.filename == self._source_path
                )
                if is_about_the_source or error.errno not in _DELETED:
                    raise
            else:
                if copy:
                    return copy
        raise make_deletion_error(self._cache, self._source_path)

    def _make_once(self, accepts_damage: bool, fill: Callable[[Sink], bool]) -> File | None:
        """Make the copy, unless another process does so first. None if it is deleted at once."""
        with suppress(FileExistsError):  # `exist_ok` looks again, when the folder may have gone
            os.makedirs(self._folder, 0o700)
        with locked(os.path.join(self._folder, ".lock")):
            return self.find(accepts_damage) or self._make(fill)

    def _make(self, fill: Callable[[Sink], bool]) -> File | None:
        self._clear()
        staged = os.path.join(self._folder, f".{os.urandom(8).hex()}.tmp")
        try:
            sink = self._store.create(staged)
            try:
                with suppress(PermissionError):  # some file systems have no modes
                    os.chmod(staged, 0o600)
                ending = _INTACT if fill(sink) else _DAMAGED
                sink.close(sync=True)
            finally:
                sink.abandon()
            path = os.path.join(self._folder, f"{self._version}-{os.path.getsize(staged)}{ending}")
            self._store.rename(staged, path)
        finally:
            with suppress(OSError):
                self._store.delete(staged)
        info = self._store.info(path)
        return File(self._store, path, info) if info else None

    def _clear(self) -> None:
        """Delete what killed processes left, and the copies of older versions."""
        for name in self._store.names(self._folder) or ():
            is_outdated = self._replaces_others and not name.startswith((".", self._version))
            if is_outdated or name.endswith(".tmp"):
                with suppress(OSError):  # on Windows, another process may still be reading it
                    self._store.delete(os.path.join(self._folder, name))


def _hash(value: object) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, default=str).encode()).hexdigest()[:24]
