"""What the JSON files of one TFDS folder say: its splits' shards, and its features.

TFDS's part in `open`: choosing a folder's split, and describing the shards that were found.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

from tfrio._limits import parse_json
from tfrio._records.data_file import DataFile, ReadOptions
from tfrio._records.manifest import HOW_TO_IGNORE, read_json
from tfrio._records.matching import Folder
from tfrio._row_errors import UsageError
from tfrio._storage import StorageOptions, locate
from tfrio._storage.names import natural_key
from tfrio._storage.store import File, Store
from tfrio._tfds.features import Feature, Unknown, fields_of, is_features, leaves
from tfrio.errors import Error, FormatError, LimitError

INFO, FEATURES = "dataset_info.json", "features.json"
USUAL_NAME = re.compile(r"[^-]+-(?P<split>.+)\.tfrecord-[0-9]{5,}(-of-[0-9]{5,})?")

_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MAX_NAME = 255
_MAX_SHARDS = 1 << 20

# Each shard's file name, and its number of records if that is listed.
Shards = dict[str, int | None]


class TfdsFolder:
    """Any folder. One that is not TFDS's has no splits and no features."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = path

    @cached_property
    def features(self) -> list[Feature | Unknown] | None:
        with self._document(FEATURES) as document:
            if not is_features(document):
                return None
            found = list(leaves(document))
            for feature in found:
                if isinstance(feature, Feature):
                    fields_of(feature)  # checks its shape against the limits
            return found

    @cached_property
    def listed_splits(self) -> dict[str, Shards]:
        """The splits for which dataset_info.json lists shards."""
        with self._document(INFO) as info:
            splits = info.get("splits") if isinstance(info, dict) else None
            if not isinstance(splits, list) or not any("shardLengths" in s for s in splits):
                return {}
            if (file_format := info.get("fileFormat", "tfrecord")) != "tfrecord":
                raise FormatError(f"the dataset is stored as {file_format!r:.40}, not as TFRecord")
            if sum(len(split.get("shardLengths", ())) for split in splits) > _MAX_SHARDS:
                raise LimitError(f"it is past the limit of {_MAX_SHARDS} shards")
            return {str(split["name"]): _shards(info["name"], split) for split in splits}

    @cached_property
    def listed_shards(self) -> Shards:
        return {name: n for shards in self.listed_splits.values() for name, n in shards.items()}

    def named_splits(self) -> dict[str, Shards]:
        """The splits by the names of the files alone."""
        names = self.store.names(self.path) or []
        splits: dict[str, Shards] = {}
        for name in sorted(names, key=natural_key) if INFO in names or FEATURES in names else ():
            if found := USUAL_NAME.fullmatch(name):
                splits.setdefault(found["split"], {})[name] = None
        return splits

    @contextmanager
    def _document(self, name: str) -> Iterator[Any]:
        """The JSON in a file, or None. What goes wrong in using it is blamed on the file."""
        path = self.store.join(self.path, name)
        info = self.store.info(path)
        try:
            is_file = info is not None and info.kind == "file"
            yield parse_json(read_json(File(self.store, path, info))) if info and is_file else None
        except (Error, AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            cause = error.args[0] if isinstance(error, Error) else f"malformed ({error!r:.80})"
            kind = LimitError if isinstance(error, LimitError) else FormatError
            raise kind(f"it cannot be used: {cause}; {HOW_TO_IGNORE}", path=path) from None


def _shards(dataset: str, split: Any) -> Shards:
    lengths = split.get("shardLengths", [])
    template = split.get("filepathTemplate") or _USUAL_TEMPLATE
    for variable, value in {
        "{SHARD_X_OF_Y}": "{SHARD_INDEX}-of-{NUM_SHARDS}",
        "{NUM_SHARDS}": f"{len(lengths):05d}",
        "{FILEFORMAT}": "tfrecord",
        "{DATASET}": dataset,
        "{SPLIT}": split["name"],
    }.items():
        if max(len(template), len(value)) > _MAX_NAME:
            raise ValueError("a name is too long")
        template = template.replace(variable, value)
    if len(template) > _MAX_NAME or set(template) & set("/\\\0"):
        raise ValueError(f"{template!r:.40} is not a file's name")
    digits = max(len(str(len(lengths))), 5)
    return {
        template.replace("{SHARD_INDEX}", str(number).zfill(digits)): int(length)
        for number, length in enumerate(lengths)
    }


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
