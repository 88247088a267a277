"""TFDS's part in `open`: choosing a folder's split, and describing the shards that were found."""

from __future__ import annotations

import os
import re
from itertools import islice
from typing import Any

from tfrio._dataset.tfds.features import Feature, Unknown
from tfrio._dataset.tfds.folder import USUAL_NAME, Shards, TfdsFolder
from tfrio._faults import UsageError
from tfrio._records.reading.data_file import DataFile, ReadOptions
from tfrio._records.reading.folder import Folder
from tfrio._storage.locate import StorageOptions, locate
from tfrio._storage.store import Store
from tfrio.errors import Error

# A remote store is asked about TFDS only where the names make it likely.
_RECORD_FILE = re.compile(r"\.(tf)?records?\b|-of-[0-9]|[*?]")
_NUMBERED = re.compile(r"[0-9]{5}")

_MOST_NAMED = 1000  # missing shards


class TfdsSources:
    """The TFDS folders that one call of `open` meets. Each one's JSON is read once.

    Attributes:
        missing: An error for each absent shard, if damage is being skipped.
    """

    def __init__(
        self, options: ReadOptions, use_manifests: bool, storage_options: StorageOptions
    ) -> None:
        self.missing: list[Error] = []
        self._options = options
        self._use_manifests = use_manifests
        self._storage_options = storage_options
        self._folders: dict[str, TfdsFolder] = {}

    def with_split(self, source: Any, split: str | None) -> Any:
        """The source, with the shards of one split in place of each TFDS folder."""
        if isinstance(source, list | tuple):
            return [self.with_split(item, split) for item in source]
        if isinstance(source, str | os.PathLike):
            store, path = locate(source, self._storage_options)
            may_be_folder = store.is_local or split or not _RECORD_FILE.search(store.split(path)[1])
            if may_be_folder and (info := store.info(path)) and info.kind == "folder":
                folder = self._folder(store, path)
                listed = folder.listed_splits if self._use_manifests else {}
                if splits := listed or folder.named_splits():
                    return self._paths(folder, _chosen(splits, split, path))
        if split is not None:
            raise UsageError(f"split= needs a TFDS folder, and {source!r:.200} is not one")
        return source

    def describe(self, data: DataFile) -> list[Feature | Unknown] | None:
        """A file's features, if it is a TFDS shard. It is also told how many records it has."""
        store = data.file.source
        if not self._use_manifests or not isinstance(store, Store):
            return None
        path, name = store.split(data.path)
        is_usual = USUAL_NAME.fullmatch(name) is not None
        if not (is_usual or path in self._folders or (store.is_local and _NUMBERED.search(name))):
            return None
        folder = self._folder(store, path)
        data.expected_records = folder.listed_shards.get(name)
        return folder.features if is_usual or data.expected_records is not None else None

    def _folder(self, store: Store, path: str) -> TfdsFolder:
        path = store.split(store.join(path, "_"))[0]  # as its files' paths spell it
        return self._folders.setdefault(path, TfdsFolder(store, path))

    def _paths(self, tfds: TfdsFolder, shards: Shards) -> list[str]:
        folder = Folder(tfds.store, tfds.path, self._options)
        paths = [folder.path_of(name) for name in shards if folder.file(name)]
        absent = (name for name in shards if not folder.file(name))
        for error in map(folder.missing_shard, islice(absent, _MOST_NAMED)):
            if not self._options.skips or not paths:
                raise error
            self.missing.append(error)
        return paths


def _chosen(splits: dict[str, Shards], split: str | None, path: str) -> Shards:
    names = ", ".join(map(repr, sorted(splits)[:50]))
    if split is None and len(splits) > 1:
        message = f"it has the splits {names}: choose one with split=, or read them all by a glob"
        raise UsageError(message, path=path)
    if split is not None and split not in splits:
        raise UsageError(f"it has no split {split!r}, only {names}", path=path)
    shards = next(iter(splits.values())) if split is None else splits[split]
    if not shards:
        raise FileNotFoundError(f"{path}: the split has no shards")
    return shards
