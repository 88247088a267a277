"""Which files this process is part-way through reading, so that none is overwritten in place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tfrio._storage.store import File, Store

_passes: dict[object, Sequence[File]] = {}


@contextmanager
def reading(files: Sequence[File]) -> Iterator[None]:
    token = object()
    _passes[token] = files
    try:
        yield
    finally:
        del _passes[token]


def is_being_read(paths: set[str]) -> bool:
    """Whether a pass is under way over any of these, as `Store.identity` spells them."""
    files = (file for files in list(_passes.values()) for file in files)
    return any(isinstance(f.source, Store) and f.source.identity(f.path) in paths for f in files)
