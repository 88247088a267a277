"""The names of a dataset's files, and of the files beside them.

    train.tfrecord                       the set's name, and its file when it has one
    train-00001-of-00004.tfrecord        a shard; "-of-00000" while it is written in place
    _train.tfrecord.json                 the manifest
    ._train.tfrecord.json.old            the manifest being replaced, during publishing
    .train.tfrecord.<owner>.<n>.tmp      a staged file
    .train.tfrecord.lock                 the lock, during publishing
    train.tfindex                        an index

With a placeholder, `d_{shard:03d}.tfrecord` has `d_001.tfrecord` and `_d_NNN.tfrecord.json`.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfrio._warnings import warn
from tfrio.errors import UsageError

_SHARD = re.compile(r"-([0-9]{5,})-of-([0-9]{5,})(?!.*-[0-9]{5,}-of-)")
_PLACEHOLDER = re.compile(r"\{shard(?::(?:0([0-9]{1,2}))?d?)?\}")
_EXTENSION = re.compile(r"(?<=.)(\.[^.]*[^.0-9][^.]*)?(\.(gz|zlib|zz))?$", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")

INDEX_SUFFIXES = (".tfindex", ".index", ".idx")
_CLUTTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
# What Spark, Hadoop and Databricks keep beside a job's output.
_JOB_MARKER = re.compile(
    r"_(SUCCESS(\.crc)?|temporary|metadata|common_metadata|spark_metadata|delta_log|change_data)"
    r"|_(started|committed|committed_vacuum)_?[0-9]+|.*_\$folder\$"
)
_COMPANION = re.compile(
    r"^(README|LICENSE)$|\.(tfindex|index|idx|jsonl?|txt|csv|tsv"
    r"|pbtxt|md|ya?ml|toml|html|log|crc|md5|sha256|py|ipynb|png|jpe?g|np[yz]|parquet)$",
    re.IGNORECASE,
)


class ShardName(NamedTuple):
    """A file's place in a set. The count is None for a single file, and 0 if the name has none."""

    number: int
    of: int | None


@dataclass(frozen=True)
class SetName:
    """The name that a dataset is written and read under, without its folder."""

    name: str

    @classmethod
    def holding(cls, file_name: str) -> SetName:
        """The set that a file belongs to by its name alone."""
        return cls(_SHARD.sub("", file_name))

    @property
    def has_placeholder(self) -> bool:
        return bool(_PLACEHOLDER.search(self.name))

    def check(self) -> None:
        """Refuse a misspelt or repeated placeholder, which would end up in the files' names."""
        expected = 1 if self.has_placeholder else 0
        if self.name.count("{shard") != expected:
            raise UsageError("a name takes one placeholder: {shard} or {shard:03d}", path=self.name)

    @property
    def manifest(self) -> str:
        return f"_{_PLACEHOLDER.sub('NNN', self.name)}.json"

    @property
    def manifests(self) -> list[str]:
        """`manifest`, and any other name that the first release gave to this set's manifest.

        That release left out the digits next to a placeholder, so two sets could share a name.
        """
        older = re.sub(f"[0-9]*{_PLACEHOLDER.pattern}[0-9]*", "NNN", self.name)
        return list(dict.fromkeys([self.manifest, f"_{older}.json"]))

    def file_name(self, shard: ShardName) -> str:
        found = _PLACEHOLDER.search(self.name)
        if found:
            return _PLACEHOLDER.sub(str(shard.number).zfill(int(found[1] or 0)), self.name)
        if shard.of is None:
            return self.name
        extension = _EXTENSION.search(self.name)
        at = extension.start() if extension else len(self.name)
        return f"{self.name[:at]}-{shard.number:05d}-of-{shard.of:05d}{self.name[at:]}"

    def shard_of(self, file_name: str) -> ShardName | None:
        """The file's place in this set, or None if it is not one of its files."""
        found = _PLACEHOLDER.search(self.name)
        if found:
            digits = file_name[found.start() : len(file_name) - len(self.name) + found.end()]
            shard = ShardName(int(digits), 0) if _DIGITS.fullmatch(digits) else None
            return shard if shard and self.file_name(shard) == file_name else None
        if file_name == self.name:
            return ShardName(0, None)
        found = _SHARD.search(file_name)
        if not found or file_name[: found.start()] + file_name[found.end() :] != self.name:
            return None
        return ShardName(int(found[1]), int(found[2]))

    def files_among(self, names: list[str]) -> list[str]:
        """The names that are this set's, in order."""
        near = (name for name in names if "-of-" in name or name == self.name)
        return sorted(
            filter(self.shard_of, names if self.has_placeholder else near), key=natural_key
        )


def renumbered(file_name: str, number: int) -> str:
    """The name of another shard of the same write. A single file's name stays as it is."""
    return _SHARD.sub(rf"-{number:05d}-of-\2", file_name)


def expanded(name: str) -> Iterator[str] | None:
    """The shards that `train@4.tfrecord` stands for. None for any other kind of name."""
    found = re.fullmatch(r"(.+)@([1-9][0-9]{0,8})(\..*|)", name)
    if not found:
        return None
    stem, count, extension = found[1], int(found[2]), found[3]
    return (f"{stem}-{number:05d}-of-{count:05d}{extension}" for number in range(count))


def manifests_for(file_name: str) -> list[str]:
    """The manifests that might list a file, the likeliest first."""
    numbered = [
        f"_{file_name[: m.start()]}NNN{file_name[m.end() :]}.json"
        for m in _DIGITS.finditer(file_name)
    ]
    return list(
        dict.fromkeys([f"_{file_name}.json", SetName.holding(file_name).manifest, *numbered])
    )


def numbered_files_of(manifest_name: str) -> re.Pattern[str] | None:
    """The pattern of a manifest's files, or its backup's, if `manifests_for` cannot find it.

    That is when a digit is next to the placeholder, as in `_fold1NNN.json`.
    """
    found = re.fullmatch(r"\.?_(.*?)((?<=[0-9])NNN|NNN(?=[0-9]))(.*)\.json(\.old)?", manifest_name)
    return re.compile(f"{re.escape(found[1])}[0-9]+{re.escape(found[3])}") if found else None


def is_manifest(file_name: str) -> bool:
    return file_name.startswith("_") and file_name.endswith(".json")


def backup_name(manifest_name: str) -> str:
    return f".{manifest_name}.old"


def index_names(file_name: str) -> list[str]:
    """Where a file's index may be. The first is where tfrio writes it, as `tfrecord` does."""
    stem = re.sub(r"\.tfrecords?$", "", file_name)
    names = [base + suffix for base in (stem, file_name) for suffix in INDEX_SUFFIXES]
    return list(dict.fromkeys(names))


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is no data in any format.

    That is a name with a leading dot, an operating system's clutter, or a marker of Spark's.
    """
    return name.startswith(".") or name.lower() in _CLUTTER or bool(_JOB_MARKER.fullmatch(name))


def is_companion(file_name: str) -> bool:
    """Return whether a folder or a glob of TFRecord files passes over this file."""
    return is_hidden(file_name) or bool(_COMPANION.search(file_name))


def partition_key(folder_name: str) -> str | None:
    """The column that a folder such as `day=1` stands for, as Spark and Hive write them."""
    key, equals, _ = folder_name.partition("=")
    return key if key and equals else None


def warn_of_partitions(
    paths: Sequence[str],
    source: str | None,
    stored: Container[str],
    advice: str = "read one folder at a time and add the column",
) -> None:
    """Warn of the columns that exist only in the names of the files' folders, such as `day=1/`.

    A folder that holds all of the files, and that the user typed, is not counted.

    Args:
        source: The folder or glob that the user gave. None for a list of files.
        stored: The columns that the files themselves are known to have.
        advice: How to keep such a column.
    """

    def partitions(path: str) -> set[str]:
        return set(filter(partition_key, re.split(r"[/\\]", path)[:-1]))

    by_file = [partitions(path.partition("?")[0]) for path in paths if "=" in path]
    shared = set.intersection(*by_file) if by_file and len(by_file) == len(paths) else set()
    typed = shared if source is None else shared & partitions(source + "/")
    keys = {name.partition("=")[0] for names in by_file for name in names - typed}
    for key in sorted(key for key in keys if key not in stored):
        warn(
            f"the partition column {key!r} is only in the folders' names, and is not read; "
            f"to keep it, {advice}"
        )


def natural_key(text: str) -> list[tuple[str, int]]:
    """Sorts `part-2` before `part-10`."""
    parts = [*_DIGITS.split(text), "-1"]
    return [*zip(parts[::2], map(int, parts[1::2]), strict=True), (text, 0)]
