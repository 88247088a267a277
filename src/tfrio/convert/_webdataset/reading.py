"""Reading WebDataset. One pass finds the features and counts the samples; a second gives them.

Each member becomes a feature named by its extension in lower case, beside `__key__`. `txt` is text,
and `cls` is an integer unless that would change a value such as 007. The others keep their bytes,
so a round trip gives the same members. A hard link has its target's bytes.
"""

from __future__ import annotations

import gzip
import posixpath
import re
import tarfile
import tempfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import groupby, islice
from typing import IO, Any, NamedTuple

from tfrio import Array, Bytes, FormatError, LimitError, Text
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._warnings import warn
from tfrio.convert._class_folders import valid_text
from tfrio.convert._files import Input
from tfrio.convert._table import ConvertOptions, Table, batches_of
from tfrio.schema._fields import Field

KEY = "__key__"
INTEGER = re.compile(rb"\s*[-+]?[0-9]{1,100}\s*")

_PLAIN_INTEGER = re.compile(rb"\s*(0|-?[1-9][0-9]{0,18})\s*")
_MEMBER = re.compile(r"(?s)(?!__[^/]*__(?:/|$))((?:.*/)?[^./]+)\.([^/]*)")  # the key, the feature
_WHOLE_DATASET = re.compile(r"(.*\.)?(csv|tsv|jsonl|ndjson|parquet|tfrec[^.]*|record)(\.gz)?")
_MOST_FEATURES = 1000
_KEYS_REMEMBERED = 100_000  # of each shard, to notice members that are out of order


class _Member(NamedTuple):
    """One file of a sample. Its content is empty unless it is wanted."""

    key: str
    feature: str
    name: str
    content: bytes


def last_suffix(feature: str) -> str:
    return feature.rpartition(".")[2].lower()


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    shards = [_Shard(source) for source in inputs]
    survey = _Survey()
    counts = [survey.add(shard) for shard in shards]
    total = sum(counts)
    passed_over = [name for shard in shards for name in shard.passed_over]
    if passed_over and not total:
        cause = f"no member is named key.extension, as in WebDataset; one is {passed_over[0]:.200}"
        raise FormatError(f"{cause}; unpack it, and convert what it holds", path=inputs[0].name)
    if total and options.from_format is None:
        _check_is_webdataset(survey.features, total, inputs[0].name)
    if passed_over:
        warn(
            f"passed over {len(passed_over)} members that are not named key.extension, "
            f"such as {passed_over[0]}"
        )
    chosen = options.chosen(survey.features or [KEY], inputs[0].name)
    schema = {name: survey.choose_field(name, total) for name in chosen}
    fields = schema | dict(options.schema)

    def examples(shard: _Shard) -> Iterator[tuple[dict[str, Any], int]]:
        for key, members in shard.read_samples(schema):
            example: dict[str, Any] = {KEY: key}
            for member in members:
                if member.feature in schema:
                    example[member.feature] = _decode(member, fields[member.feature], shard.name)
            yield example, sum(len(member.content) for member in members) + 256 * len(schema)

    batches = (batch for shard in shards for batch in batches_of(examples(shard), schema))
    return Table(schema, total, batches, counts=counts)


def _check_is_webdataset(features: Counter[str], total: int, path: str) -> None:
    """Refuse a tar file that was not called WebDataset, if it holds some other dataset's files."""
    extensions = [name for name in features if name != KEY]
    shared = [name for name in extensions if features[name] == total]
    if any(not _WHOLE_DATASET.fullmatch(name) for name in shared):
        return
    cause = f"it is an archive of {', '.join(extensions[:5]):.200} files"
    advice = "unpack it and convert what it holds, or set {} to webdataset if it is a shard"
    raise FormatError(hinted(cause, advice, "from_format="), path=path)


class _Survey:
    """What the first pass finds.

    Attributes:
        features: The number of samples that have each feature.
    """

    def __init__(self) -> None:
        self.features: Counter[str] = Counter()
        self._codes: set[str] = set()  # `cls` features with a value such as 007

    def add(self, shard: _Shard) -> int:
        """Look at a shard, and return its number of samples."""
        count = 0
        first_features: dict[str, str] = {}
        for key, members in shard.read_samples(None):
            count += 1
            names = Counter([KEY, *(member.feature for member in members)])
            if max(names.values()) > 1:
                repeated = f"{key}.{names.most_common(1)[0][0]}"
                raise FormatError(f"it has the member {repeated!r:.200} twice", path=shard.name)
            if first_features.get(key, members[0].feature) not in names:
                cause = f"the members of the sample {key!r:.200} are not neighbours"
                raise FormatError(f"{cause}; pack it with `tar --sort=name`", path=shard.name)
            if len(first_features) < _KEYS_REMEMBERED:
                first_features[key] = members[0].feature
            self.features.update(names)
            if len(self.features) > _MOST_FEATURES:
                cause = f"its members have over {_MOST_FEATURES} different extensions"
                raise LimitError(f"{cause}, which start at a name's first dot", path=shard.name)
            self._codes.update(member.feature for member in members if _is_code(member.content))
        return count

    def choose_field(self, name: str, total: int) -> Field:
        optional = self.features[name] < total
        if last_suffix(name) == "cls" and name not in self._codes:
            return Array("int64", optional=optional)
        if name == KEY or last_suffix(name) in ("cls", "txt"):
            return Text(optional=optional)
        return Bytes(optional=optional)


def _is_code(content: bytes) -> bool:
    """Return whether digits would change as an int64, as 007 and +1 would."""
    if not INTEGER.fullmatch(content):
        return False
    return not (_PLAIN_INTEGER.fullmatch(content) and -(2**63) <= int(content) < 2**63)


def _decode(member: _Member, field: Field, path: str) -> int | str | bytes:
    if isinstance(field, Array) and last_suffix(member.feature) == "cls":
        if INTEGER.fullmatch(member.content):
            return int(member.content)
        cause = f"{member.name} is not an integer"
    elif isinstance(field, Text):
        try:
            return member.content.decode()
        except UnicodeError:
            cause = f"{member.name} is not UTF-8 text"
    else:
        return member.content
    message = hinted(cause, "declare it as Bytes with {} to keep it as it is", "schema=")
    raise FormatError(message, path=path)


class _Shard:
    """One tar file.

    A hard link has no bytes of its own, and a gzipped archive cannot go back for its target's. So
    the first pass notes the targets, and the second keeps them in a temporary file.

    Attributes:
        passed_over: The names of the members that belong to no sample.
    """

    def __init__(self, source: Input) -> None:
        self.name = source.name
        self.passed_over: list[str] = []
        self._path = source.path
        self._targets: set[str] = set()
        self._kept: dict[str, tuple[int, int]] = {}  # each target's start and size

    def read_samples(self, wanted: Collection[str] | None) -> Iterator[tuple[str, list[_Member]]]:
        """Yield each key with its members. The first pass has no `wanted`, and reads `cls`."""
        for key, group in groupby(self._read_members(wanted), lambda member: member.key):
            yield key, list(islice(group, _MOST_FEATURES + 1))

    def _read_members(self, wanted: Collection[str] | None) -> Iterator[_Member]:
        try:
            with (
                tarfile.open(self._path, encoding="utf-8") as tar,
                tempfile.TemporaryFile() as kept,
            ):
                archive: Any = tar
                for header in iter(tar.next, None):
                    archive.members.clear()  # `tarfile` would keep every header
                    member = self._read_member(tar, header, wanted, kept)
                    if member is not None:
                        yield member
                # `tarfile` also stops silently at a header that is damaged or cut off.
                ending = iter(partial(archive.fileobj.read, 1 << 20), b"")
                if {bool(chunk.strip(b"\0")) for chunk in ending} != {False}:
                    raise tarfile.ReadError("it is cut short, or has a damaged header")
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, RecursionError) as error:
            cause = str(error).partition(":\n")[0]
            raise FormatError(f"it is not a whole tar file ({cause})", path=self.name) from None

    def _read_member(
        self,
        tar: tarfile.TarFile,
        header: tarfile.TarInfo,
        wanted: Collection[str] | None,
        kept: IO[bytes],
    ) -> _Member | None:
        if header.isdir():
            return None
        name = valid_text(header.name)
        own_path = posixpath.normpath(header.name)
        is_kept = wanted is not None and header.isreg() and own_path in self._targets
        if is_kept:
            content = self._read_content(tar, header)
            self._kept[own_path] = kept.seek(0, 2), len(content)
            kept.write(content)
        found = _MEMBER.fullmatch(name)
        if found is None:
            if wanted is None:
                self.passed_over.append(name)
            return None
        if not (header.isreg() or header.islnk()):
            cause = f"{name:.200} is a symbolic link or a device, and has no bytes"
            raise FormatError(f"{cause}; pack it with `tar --dereference`", path=self.name)

        feature = found[2].lower()
        target = posixpath.normpath(header.linkname) if header.islnk() else own_path
        content = b""
        if wanted is None:
            if header.islnk():
                self._targets.add(target)
            elif last_suffix(feature) == "cls":
                content = self._read_content(tar, header)
        elif feature in wanted and (is_kept or header.islnk()):
            content = self._read_kept(target, name, kept)
        elif feature in wanted:
            content = self._read_content(tar, header)
        return _Member(found[1], feature, name, content)

    def _read_content(self, tar: tarfile.TarFile, header: tarfile.TarInfo) -> bytes:
        if not 0 <= header.size < MAX_RECORD_BYTES:
            cause = f"{valid_text(header.name):.200} is past the limit of {MAX_RECORD_BYTES} bytes"
            raise LimitError(cause, path=self.name)
        file = tar.extractfile(header)
        assert file is not None
        return file.read()

    def _read_kept(self, target: str, name: str, kept: IO[bytes]) -> bytes:
        if target not in self._kept:
            cause = f"{name:.200} is a hard link to {target!r:.200}, which no earlier member is"
            raise FormatError(cause, path=self.name)
        start, size = self._kept[target]
        kept.seek(start)
        return kept.read(size)
