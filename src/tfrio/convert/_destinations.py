"""Where each split goes, and how many records it gets."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from tfrio._records.publish import Destination
from tfrio._storage import StorageOptions, locate
from tfrio.convert._files import is_path
from tfrio.convert._formats import Misuse, is_folder

PLACEHOLDER = "{split}"

_SUFFIX = re.compile(r"(\.[^./\\]*[^./\\0-9][^./\\]*)?(\.(gz|zlib|zz))?$", re.I)


def check_split(split: Mapping[str, float]) -> None:
    for name, share in split.items():
        if not re.fullmatch(r"\w[\w.-]*", name) or not 0 <= share <= 1:
            raise Misuse(f"a split is a plain name and a share from 0 to 1, not {name}={share}")
    if abs((total := sum(split.values())) - 1) > 1e-6:
        raise Misuse(f"the shares of the splits add up to {total:g}, not 1")


def split_sizes(split: Mapping[str, float], count: int) -> dict[str, int]:
    """Sizes that add up to `count`, each less than one record from its share."""
    totals = [Fraction(0), *accumulate(Fraction(str(share)) for share in split.values())]
    bounds = [round(total * count / totals[-1]) for total in totals]
    return dict(zip(split, (stop - start for start, stop in pairwise(bounds)), strict=True))


def dest_of(dest: Any, part: str | None, format: str) -> Any:
    """The destination of one split, or with None of the whole."""
    if not is_path(dest):
        if part is not None:
            raise Misuse("splits need a path to write to, not a stream")
        return dest
    path = os.fspath(dest)
    if PLACEHOLDER in path:
        if part is None:
            raise Misuse(f"the destination holds {PLACEHOLDER}, so give split= as well")
        return dest_of(path.replace(PLACEHOLDER, part), None, format)
    if format == "images":
        return path if part is None else os.path.join(path, part)
    if is_folder(path):
        return os.path.join(path, f"{part or 'data'}.{format}")
    return path if part is None else _SUFFIX.sub(lambda end: f"-{part}{end[0]}", path, count=1)


def refuse_existing(dest: Any, storage_options: StorageOptions = None) -> None:
    """Stop if a file, a shard set or a folder with anything in it is at `dest`."""
    if not is_path(dest):
        return
    store, path = locate(dest, storage_options)
    if (info := store.info(path)) is None:
        destination = Destination(store, path.rstrip("/"))
        taken = [destination.path_of(name) for name in destination.old_files()]
    else:
        is_taken = store.names(path) if info.kind == "folder" else info.kind == "file"
        taken = [path] if is_taken else []
    if taken:
        raise FileExistsError(errno.EEXIST, "It exists; overwrite=True replaces it", min(taken))
