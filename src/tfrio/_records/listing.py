"""Which files a folder or a glob stands for. The rule is the same for every format."""

from __future__ import annotations

import re

from tfrio._storage.names import is_hidden, is_manifest
from tfrio._storage.store import Store

_MANIFEST_START = re.compile(rb'\{\s*"version"\s*:\s*[0-9.]+\s*,\s*"schema"\s*:\s*(\{|null)')
_MANIFEST_START_BYTES = 256


def is_passed_over(store: Store, path: str) -> bool:
    """Return whether a file or folder that the user did not name is left out.

    A file such as `_a.json` may be a manifest or may hold rows, so its first keys are read.
    """
    name = store.split(path)[1]
    if is_hidden(name):
        return True
    if not is_manifest(name):
        return False
    info = store.info(path)
    if info is None or info.kind != "file":
        return False
    return bool(_MANIFEST_START.search(store.read_head(path, _MANIFEST_START_BYTES, info)))


def find_matches(store: Store, pattern: str) -> list[str]:
    """Return a glob's matches, without those that are passed over or are in hidden folders."""
    return [path for path in glob_visible(store, pattern) if not is_passed_over(store, path)]


def glob_visible(store: Store, pattern: str) -> list[str]:
    """Return a glob's matches, except in hidden folders that only a wildcard leads to."""
    typed = _count_hidden_folders(pattern)
    return [path for path in store.glob(pattern) if _count_hidden_folders(path) <= typed]


def _count_hidden_folders(path: str) -> int:
    folders = re.split(r"[/\\]", path)[:-1]
    return sum(is_hidden(name) for name in folders if name not in (".", ".."))
