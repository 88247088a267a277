"""The files that describe one TFDS folder.

dataset_info.json     the splits, and the name and number of records of each shard
features.json         the features
<name>.labels.txt     the class names of one feature, one to a line
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tfrio._limits import parse_json
from tfrio._records.manifest import read_json, with_way_to_ignore
from tfrio._storage import File, Store, natural_key
from tfrio._storage.store import FileChangedError
from tfrio._tfds.features import Feature, Unknown, fields_of, is_features, leaves
from tfrio._tfds.splits import Shards
from tfrio._warnings import warn
from tfrio.errors import Error, FormatError, LimitError

INFO, FEATURES, LABELS = "dataset_info.json", "features.json", ".labels.txt"
USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
USUAL_NAME = re.compile(r"[^-]+-(?P<split>.+)\.tfrecord-[0-9]{5,}(-of-[0-9]{5,})?")

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_MAX_NAME = 255
_MAX_SHARDS = 1 << 20


class TfdsFolder:
    """A folder that may hold a TFDS dataset. If it does not, it has no splits and no features."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = path

    @cached_property
    def document(self) -> Any:
        """The content of features.json, or None."""
        with self._using(FEATURES):
            document = self._json(FEATURES)
            return document if is_features(document) else None

    @cached_property
    def features(self) -> list[Feature | Unknown] | None:
        if self.document is None:
            return None
        with self._using(FEATURES):
            found = list(leaves(self.document))
            for feature in found:
                if isinstance(feature, Feature):
                    fields_of(feature)  # checks its shape against the limits
            return found

    @cached_property
    def class_names(self) -> dict[str, list[str]]:
        """The names in each feature's label file. As in TFDS, blank lines do not count."""
        names = {}
        for feature in self.features or ():
            if not isinstance(feature, Feature) or not is_inside(feature.label_file):
                continue
            if file := self._file(feature.label_file + LABELS):
                try:
                    lines = re.split("[\r\n]", read_json(file).decode("utf-8-sig"))
                except (LimitError, UnicodeError):
                    warn(f"{file.path} is too large or is not UTF-8, so its names are not used")
                    continue
                if classes := [line.strip() for line in lines if line.strip()]:
                    names[feature.name] = classes
        return names

    @cached_property
    def listed_splits(self) -> dict[str, Shards]:
        """The splits for which dataset_info.json lists shards."""
        with self._using(INFO):
            info = self._json(INFO)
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

    @cached_property
    def _names(self) -> list[str]:
        return self.store.names(self.path) or []

    def named_splits(self) -> dict[str, Shards]:
        """The splits that the names of the files show, for when dataset_info.json is not used."""
        splits: dict[str, Shards] = {}
        if INFO in self._names or FEATURES in self._names:
            for name in sorted(self._names, key=natural_key):
                if found := USUAL_NAME.fullmatch(name):
                    splits.setdefault(found["split"], {})[name] = None
        return splits

    def versions(self, depth: int) -> list[str]:
        """The TFDS folders up to `depth` levels below, such as "1.0.0" or "config/1.0.0"."""
        found = []
        for name in sorted(self._names, key=natural_key):
            below = TfdsFolder(self.store, self.store.join(self.path, name))
            if _VERSION.fullmatch(name):
                found += [name] if below._file(INFO) or below._file(FEATURES) else []
            elif depth > 1 and not self._file(name):
                found += [f"{name}/{version}" for version in below.versions(depth - 1)]
        return found

    def _file(self, name: str) -> File | None:
        path = self.store.join(self.path, name)
        info = self.store.info(path)
        return File(self.store, path, info) if info and info.kind == "file" else None

    def _json(self, name: str) -> Any:
        file = self._file(name)
        return file and parse_json(read_json(file))

    @contextmanager
    def _using(self, name: str) -> Iterator[None]:
        """Turn any error from a malformed JSON file into one that names the file."""
        try:
            yield
        except FileChangedError:
            raise
        except (Error, AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            cause = error.args[0] if isinstance(error, Error) else f"malformed ({error!r:.80})"
            if isinstance(error, KeyError):
                cause = f"an entry lacks the key {error}"
            kind = LimitError if isinstance(error, LimitError) else FormatError
            message = with_way_to_ignore(f"it cannot be used: {cause}")
            raise kind(message, path=self.store.join(self.path, name)) from None


def is_inside(path: str) -> bool:
    """Whether a relative path, with "/" between its parts, stays inside the folder."""
    is_plain = len(path) <= _MAX_NAME - len(LABELS) and not re.search(r"[\\\0]|^.:", path)
    return is_plain and not {"", ".", ".."} & set(path.split("/"))


def _shards(dataset: str, split: Any) -> Shards:
    lengths = [int(length) for length in split.get("shardLengths", [])]
    if min(lengths, default=0) < 0:
        raise ValueError("a shard's length is negative")
    template = split.get("filepathTemplate") or USUAL_TEMPLATE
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
    if not is_inside(template):
        raise ValueError(f"{template!r:.40} is not a file's name")
    digits = max(len(str(len(lengths))), 5)
    return {
        template.replace("{SHARD_INDEX}", str(number).zfill(digits)): length
        for number, length in enumerate(lengths)
    }
