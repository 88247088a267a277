"""Files, wherever they are: names, opening and compression. Nothing here knows of records.

From a path or a URL to the store that holds it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from tfrio._storage.local import LocalStore
from tfrio._storage.store import Store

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
