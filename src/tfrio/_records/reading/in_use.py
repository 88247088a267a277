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


def identities(files: Sequence[File]) -> set[str]:
    return {file.source.identity(file.path) for file in files if isinstance(file.source, Store)}


def is_being_read(paths: set[str]) -> bool:
    """Whether a pass is under way over any of these, as `Store.identity` spells them."""
    return any(paths & identities(files) for files in list(_passes.values()))
