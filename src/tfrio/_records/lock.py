"""Locks that let one writer at a time publish a dataset, or fill a cached copy.

Each is a file in the folder that is being changed, where every user and machine that writes there
will find it. The holder deletes it on release.

    locked            The operating system's lock on an empty file. It is released when its holder
                      dies, however that happens, and the next holder deletes the file.
    locked_in_store   An object that the store creates only if it is absent, and that names its
                      holder. It never expires, because a holder that is only slow would go on to
                      overwrite the next one's records.

Both give True while the lock is held, and False where there are no locks. Any other failure is
tried again or raised.
"""

from __future__ import annotations

import errno
import hashlib
import os
import platform
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from tfrio._records.staging import has_ended
from tfrio._storage.store import FileChangedError, Store
from tfrio.errors import Error

_POLL_SECONDS = 0.005
_TRIES = 100
_NO_LOCKS = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
# ESTALE: on NFS, the last holder has deleted the file. EBADF: NFS locks a file only if it is open
# for writing. EACCES: Windows refuses to open a file while another process deletes it. ENOLCK: the
# kernel or the server has no lock to spare, now or ever.
_MAY_PASS = (errno.ESTALE, errno.EBADF, errno.EACCES, errno.ENOLCK, errno.EINTR)

_STORE_POLL_SECONDS = 0.1
_STORE_WAIT_SECONDS = 20  # for one holder
_HOLDER = re.compile(rb"(\w+) (\d{1,10}) (\w+)\n")  # the machine, the process and a random token
_MOST_HOLDER_BYTES = 100

_claims: set[tuple[str, int]] = set()  # the locks that are held or waited for, by path and thread
_descriptors: set[int] = set()  # the open lock files
_holders: set[bytes] = set()  # what this process has written, or is writing, in lock objects


class LockedError(Error, OSError):
    """Another writer holds a lock, and waiting for it has not helped or cannot help."""


@contextmanager
def _claiming(path: str) -> Iterator[None]:
    """Raise if this thread already holds the lock, since it would wait for itself."""
    claim = path, threading.get_ident()
    if claim in _claims:
        message = "another writer in this thread holds the lock: close that writer first"
        raise LockedError(message, path=path)
    try:
        _claims.add(claim)
        yield
    finally:
        _claims.discard(claim)


# On a file system


@contextmanager
def locked(path: str) -> Iterator[bool]:
    """Wait for the lock at an absolute path, and hold it."""
    with _claiming(path):
        descriptor = _acquire(path)
        try:
            yield descriptor is not None
        finally:
            if descriptor in _descriptors:  # a forked child has closed it
                _release(path, descriptor)


def _acquire(path: str) -> int | None:
    """Return the descriptor of the locked file, or None if the file system has no locks."""
    failures = 0
    while True:
        try:
            if (descriptor := _lock_file(path)) is not None:
                return descriptor
        except OSError as error:
            failures += 1
            is_last_try = failures == _TRIES
            if error.errno in _NO_LOCKS or (error.errno == errno.ENOLCK and is_last_try):
                return None
            if error.errno == errno.EBADF and is_last_try:
                message = "the lock file is another user's: if no writer is running, delete it"
                raise LockedError(message, path=path) from error
            if is_last_try or error.errno not in _MAY_PASS:
                error.filename = path
                raise
            time.sleep(_POLL_SECONDS)


def _lock_file(path: str) -> int | None:
    """Open and lock the file. Return None if its last holder has deleted it meanwhile."""
    from filelock import lock_descriptor

    descriptor = _open(path)
    if descriptor is None:
        return None
    try:
        _descriptors.add(descriptor)
        lock_descriptor(descriptor, poll_interval=_POLL_SECONDS)
        with suppress(FileNotFoundError):  # a lock on a deleted file keeps nobody out
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
    except BaseException:
        _close(descriptor)
        raise
    _close(descriptor)
    return None


def _open(path: str) -> int | None:
    """Create or open the file. Return None if it was deleted between those two attempts."""
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        if os.name == "posix":
            with suppress(OSError):  # whatever the umask, so that other users can lock it on NFS
                os.fchmod(descriptor, 0o666)
        return descriptor
    no_links = getattr(os, "O_NOFOLLOW", 0)
    with suppress(FileNotFoundError):
        try:
            return os.open(path, os.O_RDWR | no_links)
        except PermissionError:
            return os.open(path, os.O_RDONLY | no_links)
    return None


def _close(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    os.close(descriptor)


def _release(path: str, descriptor: int) -> None:
    """POSIX must delete before it unlocks. Windows deletes only a file that nobody has open."""
    try:
        if os.name == "posix":
            with suppress(OSError):
                os.unlink(path)
    finally:
        _close(descriptor)
    if os.name != "posix":
        with suppress(OSError):
            os.unlink(path)


def _drop_inherited() -> None:
    """A forked child would otherwise keep its parent's locks held for as long as it lives."""
    _claims.clear()
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited)


# In an object store


@contextmanager
def locked_in_store(store: Store, path: str) -> Iterator[bool]:
    """Wait a while for the lock object at `path`, and hold it."""
    holder = f"{_identify_machine()} {os.getpid()} {os.urandom(8).hex()}\n".encode()
    process = os.getpid()
    with _claiming(path):
        _holders.add(holder)
        try:
            try:
                _create_lock(store, path, holder)
            except NotImplementedError:
                is_created = False
            else:
                is_created = True
            # Some servers that imitate S3 ignore the condition, and create an object twice.
            yield is_created and not store.create_if_absent(path, holder)
        finally:
            _holders.discard(holder)
            with suppress(OSError):
                if os.getpid() == process and _read_holder(store, path) == holder:
                    store.delete(path)


def _create_lock(store: Store, path: str, holder: bytes) -> None:
    waited_for, deadline = None, time.monotonic() + _STORE_WAIT_SECONDS
    while not store.create_if_absent(path, holder):
        other = _read_holder(store, path)
        if other == holder:  # the answer to a request was lost, and the client sent it again
            return
        if other is not None and _is_abandoned(other):
            _remove_abandoned(store, path, other)
        if other != waited_for:
            waited_for, deadline = other, time.monotonic() + _STORE_WAIT_SECONDS
        if time.monotonic() >= deadline:
            raise LockedError(
                "another writer holds this lock, so nothing was written: try again, or delete the "
                "lock if that writer was killed",
                path=path,
            )
        time.sleep(_STORE_POLL_SECONDS)


def _read_holder(store: Store, path: str) -> bytes | None:
    """Return what the lock says, or None if it has gone or is changing hands."""
    with suppress(FileNotFoundError, FileChangedError):
        if info := store.info(path):
            return store.read_head(path, _MOST_HOLDER_BYTES, info)
    return None


def _is_abandoned(holder: bytes) -> bool:
    """Return whether the holder has certainly stopped, which only its own machine can tell."""
    found = _HOLDER.fullmatch(holder)
    if not found or found[1].decode() != _identify_machine():
        return False
    process = int(found[2])
    return holder not in _holders if process == os.getpid() else has_ended(process)


def _remove_abandoned(store: Store, path: str, holder: bytes) -> None:
    """This takes a second lock, or one of two writers could delete the other's new lock."""
    with locked_in_store(store, f"{path}.{holder.split()[-1].decode()}"):
        if _read_holder(store, path) == holder:
            store.delete(path)


@cache
def _identify_machine() -> str:
    """Return an id for the processes whose numbers this one can see. Containers may share names."""
    parts = [platform.node()]
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        parts += [boot.read(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
