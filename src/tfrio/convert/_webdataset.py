"""WebDataset: tar files in which neighbouring members with the same key make one sample.

    cats/001.jpg  cats/001.cls  cats/001.seg.png    {"__key__": "cats/001", "jpg": b"...", "cls": 3,
                                                     "seg.png": b"..."}

The key ends at the first dot of the file's name, and the rest is the feature's name. A feature
whose name ends in `cls` is an integer, and one that ends in `txt` is text. Nothing is unpacked to
disk, and no other member is decoded.
"""

from __future__ import annotations

import gzip
import io
import os
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from typing import IO, Any

import numpy as np

from tfrio import Array, Bytes, Dataset, Error, FormatError, LimitError, SchemaError, Text
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._reading import open_image, with_schema
from tfrio._storage.names import SetName, ShardName
from tfrio._warnings import warn
from tfrio._writer.job import even_sizes
from tfrio.convert._files import Dest, Input, asks_for_gzip, fill_file, is_path
from tfrio.convert._folders import as_text
from tfrio.convert._images_reading import (
    CLASS_LABEL,
    CLASS_TEXT,
    format_of,
    is_image_name,
    valid_text,
)
from tfrio.convert._images_writing import find_image, find_label, suffix_of
from tfrio.convert._json_values import dumps, json_column
from tfrio.convert._table import Options, Table, Tally, batches_of, warn_of_class_names
from tfrio.ragged import Ragged
from tfrio.schema._fields import Field, Schema, undecoded

KEY = "__key__"

_MEMBER = re.compile(r"(?s)(?!__[^/]*__(?:/|$))((?:.*/)?[^./]+)\.([^/]*)")  # the key, the feature
_MOST_FEATURES = 1000
_KEYS_REMEMBERED = 100_000  # of each shard, to notice members that are out of order
_SCATTERED = (
    "members with one key that are not neighbours became separate records "
    "(`tar --sort=name` keeps them together): {} times"
)
_END = bytes(2 * tarfile.BLOCKSIZE)

Sample = list[tuple[str, bytes]]  # the name and content of each member


def _last_suffix(feature: str) -> str:
    return feature.rpartition(".")[2].lower()


# Reading


def read(inputs: list[Input], options: Options) -> Table:
    features: Counter[str] = Counter()
    passed_over: list[str] = []
    scattered = Tally()
    counts = []
    for source in inputs:
        counts.append(0)
        first_members: dict[str, str] = {}
        for key, members in _samples(source, passed_over):
            names = Counter([KEY, *(name for name, _, _ in members)])
            if max(names.values()) > 1:
                repeated = f"{key}.{names.most_common(1)[0][0]}"
                raise FormatError(f"it has the member {repeated!r:.200} twice", path=source.name)
            features.update(names)
            counts[-1] += 1
            if first_members.get(key, members[0][0]) not in names:
                scattered.add(_SCATTERED, f"{source.name} ({key:.200})")
            elif len(first_members) < _KEYS_REMEMBERED:
                first_members[key] = members[0][0]
            if len(features) > _MOST_FEATURES:
                cause = f"its members have over {_MOST_FEATURES} different extensions"
                raise LimitError(f"{cause}, which start at a name's first dot", path=source.name)
    scattered.warn()
    total = sum(counts)
    if passed_over:
        warn(
            f"passed over {len(passed_over)} members that are links, or are not named "
            f"key.extension, such as {passed_over[0]}"
        )
    chosen = options.chosen(features or [KEY], inputs[0].name)
    schema = {name: _field(name, features[name] < total) for name in chosen}
    fields = schema | dict(options.schema)

    def examples(source: Input) -> Iterator[tuple[dict[str, Any], int]]:
        for key, members in _samples(source, [], schema):
            example: dict[str, Any] = {KEY: key}
            for name, member, content in members:
                if name in schema:
                    example[name] = _value(content, fields[name], member, source)
            yield example, sum(len(content) for *_, content in members) + 256 * len(schema)

    batches = (batch for source in inputs for batch in batches_of(examples(source), schema))
    return Table(schema, total, batches, counts=counts)


def _field(name: str, optional: bool) -> Field:
    if _last_suffix(name) == "cls":
        return Array("int64", optional=optional)
    return (Text if name == KEY or _last_suffix(name) == "txt" else Bytes)(optional=optional)


def _value(content: bytes, field: Field, member: str, source: Input) -> Any:
    is_number = isinstance(field, Array) and _last_suffix(member) == "cls"
    try:
        return (
            int(content) if is_number else content.decode() if isinstance(field, Text) else content
        )
    except ValueError:
        cause = f"{member} is not {'an integer' if is_number else 'UTF-8 text'}"
        message = hinted(cause, "declare it as Bytes with {} to keep it as it is", "schema=")
        raise FormatError(message, path=source.name) from None


def _samples(
    source: Input, passed_over: list[str], wanted: Collection[str] = ()
) -> Iterator[tuple[str, list[tuple[str, str, bytes]]]]:
    """Each key, with each member's feature, whole name, and content if the feature is `wanted`."""
    for key, group in groupby(_members(source, passed_over, wanted), lambda member: member[0]):
        yield key, [member[1:] for member in islice(group, _MOST_FEATURES + 1)]


def _members(
    source: Input, passed_over: list[str], wanted: Collection[str]
) -> Iterator[tuple[str, str, str, bytes]]:
    try:
        with tarfile.open(source.path, encoding="utf-8") as tar:
            archive: Any = tar
            while member := tar.next():
                archive.members.clear()  # `tarfile` would keep every header
                name = valid_text(member.name)
                if not (member.isreg() and (found := _MEMBER.fullmatch(name))):
                    passed_over += [] if member.isdir() else [name]
                    continue
                if not 0 <= member.size < MAX_RECORD_BYTES:
                    cause = f"{name:.200} is past the limit of {MAX_RECORD_BYTES} bytes"
                    raise LimitError(cause, path=source.name)
                content = archive.extractfile(member).read() if found[2] in wanted else b""
                yield found[1], found[2], name, content
            # `tarfile` also stops silently at a header that is damaged or cut off.
            ending = iter(partial(archive.fileobj.read, 1 << 20), b"")
            if {bool(chunk.strip(b"\0")) for chunk in ending} != {False}:
                raise tarfile.ReadError("it is cut short, or has a damaged header")
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, RecursionError) as error:
        cause = str(error).partition(":\n")[0]
        raise FormatError(f"it is not a whole tar file ({cause})", path=source.name) from None


# Writing


def write(dataset: Dataset, dest: Dest, options: Options) -> int:
    """Write one tar file, or shards if the name of `dest` has a place for their numbers."""
    warn_of_class_names(dataset, "WebDataset")
    namer = _Namer(dataset, options)
    samples = namer.samples()
    is_gzipped = asks_for_gzip(dest, options.compression, (".gz", ".tgz"))
    shards = SetName(os.fspath(dest) if is_path(dest) else "")
    if not shards.has_placeholder:
        fill_file(dest, partial(_fill, samples), is_gzipped, options.storage_options)
        return namer.finish()
    if options.max_bytes:
        runs = _by_size(samples, options.max_bytes)
    else:
        runs = (islice(samples, n) for n in even_sizes(dataset.count(), options.shards or 1))
    for number, run in enumerate(runs):
        path = shards.file_name(ShardName(number, 0))
        fill_file(path, partial(_fill, run), is_gzipped, options.storage_options)
    return namer.finish()


def _by_size(samples: Iterator[Sample], most: int) -> Iterator[Iterator[Sample]]:
    """Runs of samples that each make a tar file of at most `most` bytes, or are one sample."""
    number = size = 0

    def shard_of(sample: Sample) -> int:
        nonlocal number, size
        own = sum(
            len(_header(*member)) + len(member[1]) + len(_padding(member[1])) for member in sample
        )
        if size and size + own + len(_END) > most:
            number, size = number + 1, 0
        size += own
        return number

    runs = (run for _, run in groupby(samples, shard_of))
    return chain([next(runs, iter(()))], runs)


def _header(name: str, content: bytes) -> bytes:
    """A member's header. It has no time or owner, so equal records give equal files."""
    member = tarfile.TarInfo(name)
    member.size = len(content)
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def _padding(content: bytes) -> bytes:
    return bytes(-len(content) % tarfile.BLOCKSIZE)


def _fill(samples: Iterator[Sample], file: IO[bytes]) -> None:
    for name, content in chain.from_iterable(samples):
        file.writelines([_header(name, content), content, _padding(content)])
    file.write(_END)


class _Namer:
    """Turns examples into samples whose names tell the `webdataset` library how to decode them.

    Records with a `__key__` came from WebDataset, so their bytes and text keep their names. In
    others, the image becomes `jpg` or `png` and an integer label `cls`, and the other features get
    an extension that fits: `caption.txt`, `mask.png`, `points.npy`.
    """

    def __init__(self, dataset: Dataset, options: Options) -> None:
        schema = dataset.schema or {}
        self._examples = with_schema(dataset, undecoded(schema))
        self._keeps_names = KEY in schema
        self._stems = {name: re.sub(r"[/\\\0]", "_", name) for name in schema if name != KEY}
        if not self._keeps_names or options.image or options.label:
            image = find_image(dataset, options)
            label = find_label(dataset, options, image)
            is_number = isinstance(field := schema.get(label or ""), Array) and not field.shape
            label = label if is_number or options.label else _number_beside(label, schema)
            if image and not is_image_name(f".{image}"):
                self._stems[image] = ""
            if label and "cls" not in schema:
                self._stems[label] = ""
        self._count = self._renamed = self._empty = 0

    def samples(self) -> Iterator[Sample]:
        """One for each record. A record with no values gives an empty one."""
        last = None
        for number, example in enumerate(self._examples):
            own = f"{number:09d}" if example.get(KEY) is None else as_text(example[KEY])
            key = _plain_key(own)
            key += f"-{number}" * (key == last)  # neighbours with one key would be one sample
            members: dict[str, tuple[str, bytes]] = {}
            for name, stem in self._stems.items():
                if example[name] is not None:
                    extension, content = _member(stem, example[name], self._keeps_names)
                    if extension.lower() in members:
                        cause = f"it and another feature would both be the member {extension!r}"
                        message = hinted(cause, "leave one out with {}", "columns=")
                        raise SchemaError(message, record=number, feature=name)
                    members[extension.lower()] = f"{key}.{extension}", content
            if members:
                last = key
            self._renamed += key != own
            self._count, self._empty = self._count + bool(members), self._empty + (not members)
            yield list(members.values())

    def finish(self) -> int:
        """Warn of what was changed or left out, and return the number of samples."""
        if self._renamed:
            warn(f"changed {self._renamed} keys that had a dot, led upwards, or were repeated")
        if self._empty:
            warn(f"passed over {self._empty} records that have no values")
        return self._count


def _number_beside(label: str | None, schema: Schema) -> str | None:
    """`cls` is an integer, so for `image/class/text` it comes from `image/class/label`."""
    return CLASS_LABEL if label == CLASS_TEXT and CLASS_LABEL in schema else None


def _plain_key(key: str) -> str:
    """A key that stays inside the folder where the tar file is unpacked, and has no extension."""
    *folders, last = re.split(r"[/\\]", re.sub(r"^[A-Za-z]:|\0", "_", key))
    folders = ["_" if re.fullmatch(r"\.[. ]+|__.*__", name) else name for name in folders if name]
    return "/".join([*folders, last.replace(".", "_") or "_"])


def _member(stem: str, value: Any, keeps_names: bool) -> tuple[str, bytes]:
    """A value's extension and content. The extension is `stem`, and a suffix if that needs one."""
    if isinstance(value, str | bytes):
        content = value.encode() if isinstance(value, str) else value
        is_named = _last_suffix(stem) in ("txt", "text", "json") or is_image_name(f".{stem}")
        if stem and (keeps_names or is_named):
            return stem, content
        suffix = "txt" if isinstance(value, str) else _image_suffix(value)
    elif isinstance(value, np.integer):
        suffix, content = "cls", str(value).encode()
    elif isinstance(value, Ragged) or value.dtype == object:
        suffix, content = "json", dumps(json_column(value, None)).encode()
    else:
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        suffix, content = "npy", file.getvalue()
    is_there = _last_suffix(stem) == suffix
    return stem if is_there else ".".join(filter(None, [stem, suffix])) or "bin", content


def _image_suffix(content: bytes) -> str:
    with suppress(Error), open_image(content) as image:
        return suffix_of(format_of(image))[1:]
    return ""
