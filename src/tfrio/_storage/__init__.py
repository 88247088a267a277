"""Files, wherever they are: names, opening and compression. Nothing here knows about records.

`locate` turns a path or URL into a `Store`, which reads, writes and lists the files there.
Adapters and converters import only the names in this module.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from tfrio._storage.compression import Deflating, checked_compression
from tfrio._storage.local import LocalStore
from tfrio._storage.names import (
    SetName,
    backup_name,
    is_companion,
    natural_key,
    partition_key,
    warn_of_partitions,
)
from tfrio._storage.objects import ObjectSink, name_of
from tfrio._storage.store import File, Info, Sink, Store, write_file
from tfrio._warnings import printable
from tfrio.errors import UsageError

__all__ = [
    "Deflating",
    "File",
    "Info",
    "ObjectSink",
    "PathLike",
    "SetName",
    "Sink",
    "StorageOptions",
    "Store",
    "backup_name",
    "checked_compression",
    "is_companion",
    "locate",
    "name_of",
    "natural_key",
    "partition_key",
    "warn_of_partitions",
    "write_file",
]

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::[\w:]+://)")
# `pathlib.Path` turns gs://b/x into gs:/b/x, or gs:\b\x. A single letter is a Windows drive.
_ONE_SLASH = re.compile(r"((?:\w+::)*[a-zA-Z][\w+.-]+:)[/\\](.*)", re.DOTALL)
_FILE_URL = re.compile(r"file:(?://(?:localhost(?=/))?|(?=[/\\]))", re.IGNORECASE)


def locate(where: PathLike, storage_options: StorageOptions = None) -> tuple[Store, str]:
    """Return the store for a path or URL, and the path within it."""
    path = os.fsdecode(where)
    scheme = _FILE_URL.match(path)
    if scheme:
        return LocalStore(), _path_from_file_url(path[scheme.end() :])
    if not _URL.match(path):
        _check_is_not_a_url(path)
        return LocalStore(), os.path.expanduser(path)
    from tfrio._storage.google import GoogleStore
    from tfrio._storage.hub import HubStore
    from tfrio._storage.remote import RemoteStore
    from tfrio._storage.web import WebStore

    if path.startswith(("http://", "https://")):
        return WebStore(path, storage_options), path
    if path.startswith(("gs://", "gcs://")):
        return GoogleStore(path, storage_options), path
    if path.startswith("hf://") and not path.startswith("hf://buckets/"):
        return HubStore(path, storage_options), path
    return RemoteStore(path, storage_options), path


def _path_from_file_url(path: str) -> str:
    """Return the local path. Escapes such as %20 are always decoded."""
    from urllib.parse import unquote

    if os.name == "nt":  # a drive, as in file:///C:/x, or a server, as in file://server/share/x
        path = re.sub(r"^[/\\](?=[a-zA-Z]:)", "", path)
        path = re.sub(r"^(?=[\w-][\w.-]+/)", "//", path)
    return os.path.expanduser(unquote(path, errors="surrogateescape"))


def _check_is_not_a_url(path: str) -> None:
    """Refuse a URL with one slash."""
    found = _ONE_SLASH.fullmatch(path)
    if not found:
        return
    url = f"{found[1]}//" + found[2].replace("\\", "/")
    message = (
        "this is a URL with one slash, which is what pathlib.Path makes of a URL: give the string "
        f"{printable(url)}, or an absolute path if you mean a local folder"
    )
    raise UsageError(message, path=path)
