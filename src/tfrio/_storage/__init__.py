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
from tfrio._storage.names import SetName, backup_name, is_companion, natural_key
from tfrio._storage.objects import ObjectSink, name_of
from tfrio._storage.store import File, Info, Sink, Store, write_file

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
    "write_file",
]

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::[\w:]+://)")


def locate(where: PathLike, storage_options: StorageOptions = None) -> tuple[Store, str]:
    """The store for a path or URL, and the path within it."""
    path = os.fsdecode(where).removeprefix("file://")
    if not _URL.match(path):
        return LocalStore(), os.path.expanduser(path)
    from tfrio._storage.remote import RemoteStore
    from tfrio._storage.web import WebStore

    is_web = path.startswith(("http://", "https://"))
    return (WebStore if is_web else RemoteStore)(path, storage_options), path
