"""The marker beside each output of a conversion until all are published: `.<name>.unfinished`.

A shard's number is `NNN` in the name, so `.a-NNN.tar.unfinished` marks every shard of `a.tar`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from tfrio._hints import hinted
from tfrio._storage import SetName, Store
from tfrio.errors import FormatError

_MARKER = re.compile(r"\.(.+)\.unfinished", re.DOTALL)
_MOST_NAME_BYTES = 200


def marker_name(name: str) -> str:
    plain = SetName(name).manifest.removeprefix("_").removesuffix(".json")
    return f".{os.fsencode(plain)[:_MOST_NAME_BYTES].decode(errors='ignore')}.unfinished"


def refuse_unfinished_source(store: Store, path: str) -> None:
    """Raise if a source, or any output in a folder that is the source, is marked."""
    refuse_unfinished(store, [path])
    info = store.info(path)
    if info is None or info.kind != "folder":
        return
    refuse_any_marker(store, path, store.names(path) or ())


def refuse_any_marker(store: Store, folder: str, listing: Iterable[str]) -> None:
    """Raise if a folder's listing has a marker."""
    for name in filter(_MARKER.fullmatch, listing):
        raise _make_error(store.join(folder, name))


def refuse_unfinished(store: Store, paths: Iterable[str]) -> None:
    """Raise if any of these files or folders is marked."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        folder, name = store.split(path.rstrip("/" + os.sep))
        by_folder.setdefault(folder, []).append(name)
    for folder, names in by_folder.items():
        if "*" in folder:  # a glob's matches are checked once they are known
            continue
        refuse_marked(store, folder, store.names(folder) or (), names)


def refuse_marked(store: Store, folder: str, listing: Iterable[str], names: Sequence[str]) -> None:
    """Raise if a folder's listing has a marker for any of these names."""
    for marker in filter(None, map(_MARKER.fullmatch, listing)):
        marked = re.compile(re.escape(marker[1]).replace("NNN", "(NNN|[0-9]+)"))
        if any(marked.fullmatch(SetName.holding(name).name) for name in names):
            raise _make_error(store.join(folder, marker[0]))


def _make_error(marker: str) -> FormatError:
    cause = "the conversion that wrote this source has not finished, so files may be missing"
    advice = "if it was stopped, run it again with {}"
    return FormatError(hinted(cause, advice, "overwrite=True"), path=marker)
