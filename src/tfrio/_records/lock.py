"""A lock that lets one process at a time publish a dataset, or fill a cached copy.

It is the operating system's lock on an empty file, so it is released when its holder dies, however
that happens. The file is in the folder that is being changed, where every user and machine that
writes there will find it. The holder deletes it on release. If the holder is killed, the next one
does.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.005
_OPEN_TRIES = 20  # Windows refuses to open a file for a moment while another process deletes it

_descriptors: dict[tuple[str, int], int] = {}  # the open lock files, by path and thread


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait for the lock at an absolute path, and hold it. A thread may take its own lock again.

    The body runs without the lock if the file system has no locks, or the file cannot be made.
    """
    key = path, threading.get_ident()
    if key in _descriptors:
        yield
        return
    is_ours = False
    try:
        is_ours = _acquire(key)
        yield
    finally:
        _release(key, is_ours)


def _acquire(key: tuple[str, int]) -> bool:
    """Whether the lock file is now ours to delete."""
    from filelock import lock_descriptor

    path = key[0]
    while (descriptor := _open(path)) is not None:
        _descriptors[key] = descriptor
        try:
            lock_descriptor(descriptor, poll_interval=_POLL_SECONDS)
        except OSError:  # ENOLCK, ENOSYS or ENOTSUP, depending on the file system
            return True
        # The last holder deletes the file, and a lock on a deleted file keeps nobody out.
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return True
        _release(key, False)
    return False


def _open(path: str) -> int | None:
    for _ in range(_OPEN_TRIES):
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        except PermissionError:
            with suppress(OSError):  # another user's lock file can be locked through a reading
                return os.open(path, os.O_RDONLY)
            time.sleep(_POLL_SECONDS)
        except OSError:
            break
    return None


def _release(key: tuple[str, int], deletes: bool) -> None:
    """POSIX must delete before it unlocks. Windows deletes only a file that nobody has open."""
    if (descriptor := _descriptors.pop(key, None)) is None:
        return
    try:
        if deletes and os.name == "posix":
            with suppress(OSError):
                os.unlink(key[0])
    finally:
        os.close(descriptor)
    if deletes and os.name != "posix":
        with suppress(OSError):
            os.unlink(key[0])


def _close_inherited() -> None:
    """A forked child would otherwise keep its parent's locks held for as long as it lives."""
    while _descriptors:
        os.close(_descriptors.popitem()[1])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
