"""What the JSON files of one TFDS folder say: its splits' shards, and its features."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tfrio._dataset.tfds.features import Feature, Unknown, is_features, leaves
from tfrio._dataset.tfds.layout import fields_of
from tfrio._json import parse_json
from tfrio._records.manifest import HOW_TO_IGNORE, read_json
from tfrio._storage.names import natural_key
from tfrio._storage.store import File, Store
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
