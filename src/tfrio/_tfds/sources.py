"""TFDS's part in `open`, in two steps around the search for files.

tfds = TfdsSources(options, use_manifests, storage_options)
found = find(tfds.with_split(source, split), ...)   # a TFDS folder becomes a list of shards
described = tfds.describe(found)                    # what features.json says of those files
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Any

from tfrio._hints import hinted
from tfrio._records.data_file import DataFile, ReadOptions
from tfrio._records.discover import Found
from tfrio._records.folder import Folder
from tfrio._storage import StorageOptions, Store, locate
from tfrio._tfds.assembly import TfdsFeatures
from tfrio._tfds.folder import USUAL_NAME, TfdsFolder
from tfrio._tfds.splits import Selection, Shards, select
from tfrio.errors import Error, FormatError, SchemaError, UsageError
from tfrio.schema._description import Description

# Remote requests are slow, so TFDS's JSON is looked for only if the names could be TFDS's.
_RECORD_FILE = re.compile(r"\.(tf)?records?\b|-of-[0-9]|[*?]")
_NUMBERED = re.compile(r"[0-9]{5}")

_MOST_MISSING = 1000  # at most this many absent shards are reported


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
        self._ranges: list[tuple[int, int] | None] = []
        self._listed: dict[str, tuple[TfdsFolder, int]] = {}  # by a shard's path

    @property
    def ranges(self) -> list[tuple[int, int] | None] | None:
        """For each file, its first record and the one after its last, or None for all of it.

        The whole result is None unless the split expression cuts a file.
        """
        return self._ranges if any(self._ranges) else None

    def with_split(self, source: Any, split: str | None) -> Any:
        """The source, with the shards that `split` selects in place of each TFDS folder."""
        if split is not None and not isinstance(split, str):
            raise UsageError(f"a split is a string such as 'train[:10%]+test', not {split!r:.60}")
        if isinstance(source, list | tuple):
            return [self.with_split(item, split) for item in source]
        if isinstance(source, str | os.PathLike):
            store, path = locate(source, self._storage_options)
            may_be_folder = store.is_local or split or not _RECORD_FILE.search(store.split(path)[1])
            if may_be_folder and (info := store.info(path)) and info.kind == "folder":
                folder = self._folder(store, path)
                listed = folder.listed_splits if self._use_manifests else {}
                if splits := listed or folder.named_splits():
                    return self._paths(folder, _selected(splits, split, path))
                self._refuse_versions(folder)
        if split is not None:
            raise UsageError(f"a split needs a TFDS folder, and {source!r:.200} is not one")
        return source

    def describe(self, found: Found) -> tuple[list[Description], TfdsFeatures] | None:
        """Return each folder's description and their features, or None if no file is a TFDS shard.

        Raises a `SchemaError` if the files do not all have the same features. Each shard is also
        told how many records dataset_info.json lists for it.
        """
        folders = [
            None if description.schema or data.entry else self._folder_of(data)
            for data, description in zip(found.files, found.descriptions, strict=True)
        ]
        distinct = list(dict.fromkeys(folders))
        variants = {frozenset((folder and folder.features) or ()) for folder in distinct}
        if not any(variants):
            return None
        if len(variants) > 1:
            cause = "the files do not share one features.json"
            message = hinted(cause, "pass {} or {}", "schema=", "manifest=False")
            raise SchemaError(message, path=found.files[0].path)
        known = [folder for folder in distinct if folder]
        features = TfdsFeatures({feature.name: feature for feature in known[0].features or ()})
        return [Description(features.schema, f.class_names, f.document) for f in known], features

    def _refuse_versions(self, folder: TfdsFolder) -> None:
        """Name the versions, if a folder has no records of its own and is above some."""
        listing = Folder(folder.store, folder.path, self._options)

        def has_records() -> bool:
            return any(map(listing.is_data, listing.names or ()))

        if folder.store.is_local and has_records():
            return
        versions = folder.versions(depth=2 if folder.store.is_local else 1)
        if versions and not has_records():
            message = f"it holds versions of a TFDS dataset: open one of {', '.join(versions[:20])}"
            raise UsageError(message, path=folder.path)

    def _folder_of(self, data: DataFile) -> TfdsFolder | None:
        """The TFDS folder that a file is a shard of."""
        store = data.file.source
        if not self._use_manifests or not isinstance(store, Store):
            return None
        if data.path in self._listed:
            folder, data.expected_records = self._listed[data.path]
            return folder
        path, name = store.split(data.path)
        is_usual = USUAL_NAME.fullmatch(name) is not None
        if not (is_usual or path in self._folders or (store.is_local and _NUMBERED.search(name))):
            return None
        folder = self._folder(store, path)
        data.expected_records = folder.listed_shards.get(name)
        if data.expected_records is not None or (is_usual and folder.features):
            return folder
        if store.is_local:  # the template may give each split a folder of its own
            above, own = os.path.split(os.path.abspath(path))
            folder = self._folder(store, above)
            with suppress(FormatError):  # that folder's JSON need not be about this file
                data.expected_records = folder.listed_shards.get(f"{own}/{name}")
        return None if data.expected_records is None else folder

    def _folder(self, store: Store, path: str) -> TfdsFolder:
        path = store.split(store.join(path, "_"))[0]  # normalised, as `split` gives it for a file
        return self._folders.setdefault(path, TfdsFolder(store, path))

    def _paths(self, tfds: TfdsFolder, selections: list[Selection]) -> list[str]:
        """The paths of the selected shards. An absent one is an error, unless damage is skipped."""
        listings: dict[str, Folder] = {}
        paths, missing = [], list[Error]()
        for shard, records in selections:
            *below, name = shard.split("/")
            place = tfds.path
            for part in below:
                place = tfds.store.join(place, part)
            listing = listings.setdefault(place, Folder(tfds.store, place, self._options))
            if listing.file(name):
                paths.append(listing.path_of(name))
                self._ranges.append(records)
                if self._use_manifests and (length := tfds.listed_shards.get(shard)) is not None:
                    self._listed[paths[-1]] = tfds, length
            elif not self._options.skips:
                raise listing.missing_shard(name)
            elif len(missing) < _MOST_MISSING:
                missing.append(listing.missing_shard(name))
        if not paths:
            raise missing[0]
        self.missing += missing
        return paths


def _selected(splits: dict[str, Shards], expression: str | None, path: str) -> list[Selection]:
    try:
        selections = select(splits, expression)
    except UsageError as error:
        error.path = path
        raise
    if not selections:
        raise FileNotFoundError(f"{path}: the split has no shards")
    return selections
