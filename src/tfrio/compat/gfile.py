"""`tf.io.gfile`, and TensorFlow 1's `tf.gfile`. URLs need the `remote` extra."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfrio.compat._conversion import one_string
from tfrio.compat._files import (
    GFile,
    exists,
    filesystem_of,
    glob,
    locate_name,
    open_binary,
    path_of,
)
from tfrio.compat._names import refusing
from tfrio.compat.errors import AlreadyExistsError, NotFoundError, OpError, file_errors

__all__ = [
    *("Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory"),
    *("ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Stat", "Walk", "copy"),
    *("exists", "glob", "isdir", "join", "listdir", "makedirs", "mkdir", "remove", "rename"),
    *("rmtree", "stat", "walk"),
]

# These have no folders, but take an empty object whose name ends in "/" for one.
_OBJECT_STORES = {"s3", "gs"}


class _Statistics(NamedTuple):
    length: int
    is_directory: bool
    mtime_nsec: int


def isdir(path: Any) -> bool:
    """Whether there is a folder at the path."""
    remote, path = filesystem_of(path)
    return bool((remote or os.path).isdir(path))


@file_errors()
def stat(path: Any) -> _Statistics:
    """A file's `length`, `is_directory` and `mtime_nsec`."""
    remote, name = filesystem_of(path)
    if not remote:
        return _Statistics(os.stat(name).st_size, isdir(path), os.stat(name).st_mtime_ns)
    modified = 0 if isdir(path) else int(remote.modified(name).timestamp() * 1e9)
    return _Statistics(remote.size(name), isdir(path), modified)


def join(path: Any, *paths: Any) -> str:
    """The parts joined into one path or URL."""
    joined, *parts = (os.fsdecode(one_string(part)) for part in (path, *paths))
    if "://" not in joined:
        return os.path.join(joined, *parts)
    return posixpath.join(joined, *parts)


def listdir(path: Any) -> list[str]:
    """The names in a folder."""
    if not isdir(path):
        raise NotFoundError("there is no such folder", path=path_of(path))
    store, folder = locate_name(path)
    names = store.names(folder)
    if names is None:
        raise OpError("the folder may not be listed", path=folder)
    return sorted(names)


def walk(top: Any, topdown: bool = True, onerror: Any = None) -> Iterator[Any]:
    """Each folder from `top` down, with the names of its folders and of its files."""
    if not isdir(top):
        return
    names = {name: isdir(join(top, name)) for name in listdir(top)}
    folders = [name for name, is_folder in names.items() if is_folder]
    here = join(top), folders, [name for name, is_folder in names.items() if not is_folder]
    if topdown:
        yield here
    for name in folders:
        yield from walk(join(top, name), topdown)
    if not topdown:
        yield here


def _is_object_store(remote: Any) -> bool:
    return remote is not None and not _OBJECT_STORES.isdisjoint(remote.protocol)


@file_errors()
def makedirs(path: Any) -> None:
    """Make a folder and its parents, unless they exist. It never makes a bucket."""
    remote, name = filesystem_of(path)
    if not _is_object_store(remote):
        (remote or os).makedirs(name or ".", exist_ok=True)
    elif not isdir(path):
        if "/" not in name.strip("/"):
            raise NotFoundError("there is no such bucket", path=path_of(path))
        remote.pipe_file(name.rstrip("/") + "/", b"")


@file_errors()
def mkdir(path: Any) -> None:
    """Make a folder whose parent exists, unless it exists too."""
    remote, name = filesystem_of(path)
    if _is_object_store(remote):
        makedirs(path)
    elif name and not exists(path):
        (remote or os).mkdir(name)


@file_errors()
def remove(path: Any) -> None:
    """Delete a file."""
    remote, path = filesystem_of(path)
    (remote.rm_file if remote else os.remove)(path)


def _check_exists(path: Any) -> None:
    if not exists(path):
        raise NotFoundError("there is no such file or folder", path=path_of(path))


@file_errors()
def rmtree(path: Any) -> None:
    """Delete a folder and all that it holds. The path is never taken for a pattern."""
    remote, name = filesystem_of(path)
    if not remote and os.path.islink(name):
        os.remove(name)
        return
    _check_exists(path)
    if not isdir(path):
        remove(path)
    elif not remote:
        shutil.rmtree(name)
    else:  # fsspec's own `rm` would expand "run[1]" to "run1"
        locate_name(path)[0].map(remote.rm_file, remote.find(name))
        if not _is_object_store(remote):
            for folder, _, _ in walk(path, topdown=False):
                remote.rmdir(filesystem_of(folder)[1])


def _check_is_free(path: Any, overwrite: bool) -> None:
    if not overwrite and exists(path):
        raise AlreadyExistsError("it exists, and overwrite is not set", path=path_of(path))


@file_errors()
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file, from any store to any other."""
    _check_is_free(dst, overwrite)
    _check_exists(src)
    if len({store.identity(path) for store, path in map(locate_name, (src, dst))}) == 1:
        raise NotImplementedError("TensorFlow would empty a file copied to itself: use another dst")
    with open_binary(src, "rb") as source, open_binary(dst, "wb") as target:
        shutil.copyfileobj(source, target)


@file_errors()
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or a folder within one store."""
    _check_is_free(dst, overwrite)
    (remote, old), (other, new) = filesystem_of(src), filesystem_of(dst)
    if type(remote) is not type(other):
        raise NotImplementedError("rename works within one store: use copy, then remove")
    if not remote:
        os.replace(old, new)
        return
    _check_exists(src)
    old, new = old.rstrip("/"), new.rstrip("/")
    if old == new:
        return
    if new.startswith(old + "/") or (isdir(dst) and listdir(dst)):
        raise OpError("it is inside the source, or is a folder with files", path=path_of(dst))
    if not isdir(src):
        store, source = locate_name(src)
        store.rename(source, path_of(dst))
        return
    names = listdir(src)
    if not names or not _is_object_store(remote):
        makedirs(dst)
    for name in names:
        rename(join(src, name), join(dst, name))
    if isdir(src) and not listdir(src):
        rmtree(src)


FastGFile = Open = GFile
Copy, Rename, Remove, DeleteRecursively = copy, rename, remove, rmtree
Exists, IsDirectory, Stat, MakeDirs, MkDir = exists, isdir, stat, makedirs, mkdir
Glob, ListDirectory, Walk = glob, listdir, walk

__getattr__ = refusing(__name__)
