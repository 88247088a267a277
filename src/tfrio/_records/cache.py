"""The folder of plain local copies that `open(cache=)` keeps.

    CACHE/train.tfrecord.gz-<source>/<version>-<length>.tfrecord

Each source file has a folder, named with a hash of its path or URL. The copy in it is named with a
hash of the source's version, so a source that changes gets a new copy, and with its own length, so
a copy that was cut short is not used. A copy is written under a hidden name while a lock is held,
and takes its name only when it is complete. A copy of a damaged source ends in `.damaged`.
"""

from __future__ import annotations

import errno
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tfrio._hints import hinted
from tfrio._records.lock import locked
from tfrio._row_errors import UsageError
from tfrio._storage import locate
from tfrio._storage.local import LocalStore
from tfrio._storage.store import File, Sink, Store
from tfrio.errors import Error

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_INTACT, _DAMAGED = ".tfrecord", ".damaged"


class _FullCacheError(Error, OSError):
    """The cache's disk has no room for a copy."""


def cache_folder(cache: Any) -> str | None:
    """A `cache=` argument as an absolute path."""
    if cache is None:
        return None
    if not isinstance(cache, str | os.PathLike):
        raise TypeError(f"cache is the path of a local folder, not {cache!r:.40}")
    store, path = locate(cache)
    if not store.is_local or not path or ((info := store.info(path)) and info.kind != "folder"):
        raise UsageError("the cache must be a folder on this machine", path=path)
    return store.identity(path)


def is_damaged(copy: File) -> bool:
    """Whether the source was found to be damaged when this copy was made."""
    return copy.path.endswith(_DAMAGED)


class CacheSlot:
    """The place in a cache for one version of one file.

    Args:
        version: JSON values that differ between any two contents of the file.
        replaces_others: Whether making this copy deletes those of the file's other versions.
    """

    def __init__(self, cache: str, source: File, version: Any, replaces_others: bool) -> None:
        assert isinstance(source.source, Store)
        name = re.sub(r"[^A-Za-z0-9._-]", "_", source.source.split(source.path)[1])[:40]
        self._store = LocalStore()
        self._source_path = source.path
        self._folder = os.path.join(cache, f"{name}-{_hash(source.source.identity(source.path))}")
        self._version = _hash(version)
        self._replaces_others = replaces_others

    def find(self, accepts_damage: bool) -> File | None:
        """The finished copy, if there is one."""
        endings = (_INTACT, _DAMAGED) if accepts_damage else (_INTACT,)
        for name in self._store.names(self._folder) or ():
            path = os.path.join(self._folder, name)
            info = self._store.info(path) if name.startswith(self._version) else None
            if info and name in (f"{self._version}-{info.size}{ending}" for ending in endings):
                return File(self._store, path, info)
        return None

    def get(self, accepts_damage: bool, fill: Callable[[Sink], bool]) -> File:
        """The copy, which is made if no process has made it yet.

        Args:
            fill: Writes the source's plain bytes, and returns whether they were all intact.
        """
        if copy := self.find(accepts_damage):
            return copy
        try:
            os.makedirs(self._folder, exist_ok=True)
            with locked(os.path.join(self._folder, ".lock")):
                return self.find(accepts_damage) or self._make(fill)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            cause = f"the cache has no room for a copy of {self._source_path} ({error.strerror})"
            full = _FullCacheError(
                hinted(cause, "free some space, or give another folder as {}", "cache="),
                path=os.path.dirname(self._folder),
            )
            full.errno = error.errno
            raise full from error

    def _make(self, fill: Callable[[Sink], bool]) -> File:
        self._clear()
        staged = os.path.join(self._folder, f".{os.urandom(8).hex()}.tmp")
        try:
            sink = self._store.create(staged)
            try:
                ending = _INTACT if fill(sink) else _DAMAGED
                sink.close(sync=True)
            finally:
                sink.abandon()
            path = os.path.join(self._folder, f"{self._version}-{os.path.getsize(staged)}{ending}")
            self._store.rename(staged, path)
        except FileNotFoundError:
            # On a file system without locks, another process may have cleared the staged file.
            if copy := self.find(accepts_damage=False):
                return copy
            raise
        finally:
            with suppress(OSError):
                self._store.delete(staged)
        info = self._store.info(path)
        assert info
        return File(self._store, path, info)

    def _clear(self) -> None:
        """Delete what killed processes left, and the copies of older versions."""
        for name in self._store.names(self._folder) or ():
            is_outdated = self._replaces_others and not name.startswith((".", self._version))
            if is_outdated or name.endswith(".tmp"):
                with suppress(OSError):  # on Windows, another process may still be reading it
                    self._store.delete(os.path.join(self._folder, name))


def _hash(value: Any) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, default=str).encode()).hexdigest()[:24]
