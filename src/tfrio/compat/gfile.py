"""`tf.io.gfile`, and TensorFlow 1's `tf.gfile`. URLs need the `remote` extra."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfrio._storage import locate
from tfrio.compat._files import GFile, filesystem_of, glob, open_binary, path_of
from tfrio.compat._names import refusing
from tfrio.compat.errors import AlreadyExistsError, NotFoundError, file_errors

__all__ = [
    *("Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory"),
    *("ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Stat", "Walk", "copy"),
    *("exists", "glob", "isdir", "join", "listdir", "makedirs", "mkdir", "remove", "rename"),
    *("rmtree", "stat", "walk"),
]


class _Statistics(NamedTuple):
    length: int
    is_directory: bool
    mtime_nsec: int


def exists(path: Any) -> bool:
    """Whether there is a file or a folder at the path."""
    store, path = locate(path_of(path))
    return store.info(path) is not None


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
    store, joined = locate(path_of(path))[0], path_of(path)
    for part in map(path_of, paths):
        joined = os.path.join(joined, part) if store.is_local else f"{joined.rstrip('/')}/{part}"
    return joined


def listdir(path: Any) -> list[str]:
    """The names in a folder."""
    if not isdir(path):
        raise NotFoundError("there is no such folder", path=path_of(path))
    remote, path = filesystem_of(path)
    if not remote:
        return sorted(os.listdir(path))
    return sorted(name.rstrip("/").rpartition("/")[2] for name in remote.ls(path, detail=False))


def walk(top: Any, topdown: bool = True, onerror: Any = None) -> Iterator[Any]:
    """Each folder from `top` down, with the names of its folders and of its files."""
    if not isdir(top):
        return
    names = {name: isdir(join(top, name)) for name in listdir(top)}
    folders = [name for name, is_folder in names.items() if is_folder]
    here = [(path_of(top), folders, [name for name, is_folder in names.items() if not is_folder])]
    yield from here if topdown else ()
    for name in folders:
        yield from walk(join(top, name), topdown)
    yield from () if topdown else here


def makedirs(path: Any) -> None:
    """Make a folder and its parents, unless they exist."""
    remote, path = filesystem_of(path)
    (remote or os).makedirs(path or ".", exist_ok=True)


@file_errors()
def mkdir(path: Any) -> None:
    """Make a folder whose parent exists, unless it exists too."""
    remote, name = filesystem_of(path)
    if not isdir(path):
        (remote or os).mkdir(name)


@file_errors()
def remove(path: Any) -> None:
    """Delete a file."""
    remote, path = filesystem_of(path)
    (remote.rm_file if remote else os.remove)(path)


@file_errors()
def rmtree(path: Any) -> None:
    """Delete a folder and all that it holds."""
    remote, path = filesystem_of(path)
    if remote:
        remote.rm(path, recursive=True)
    else:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.remove)(path)


def _check_is_free(path: Any, overwrite: bool) -> None:
    if not overwrite and exists(path):
        raise AlreadyExistsError("it exists, and overwrite is not set", path=path_of(path))


@file_errors()
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file, from any store to any other."""
    _check_is_free(dst, overwrite)
    if len({store.identity(path) for store, path in map(locate, map(path_of, (src, dst)))}) > 1:
        with open_binary(src, "rb") as source, open_binary(dst, "wb") as target:
            shutil.copyfileobj(source, target)


@file_errors()
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or a folder within one store."""
    _check_is_free(dst, overwrite)
    (remote, old), (other, new) = filesystem_of(src), filesystem_of(dst)
    if type(remote) is not type(other):
        raise NotImplementedError("rename works within one store: use copy, then remove")
    if remote:
        remote.mv(old, new, recursive=True)
    else:
        os.replace(old, new)


FastGFile = Open = GFile
Copy, Rename, Remove, DeleteRecursively = copy, rename, remove, rmtree
Exists, IsDirectory, Stat, MakeDirs, MkDir = exists, isdir, stat, makedirs, mkdir
Glob, ListDirectory, Walk = glob, listdir, walk

__getattr__ = refusing(__name__)
