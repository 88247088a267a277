"""Writing WebDataset, under names that the `webdataset` library can decode.

In records without `__key__`, the image becomes `jpg` or `png`, and the label `cls`. Other features
get a suffix, as in `points.npy`, `caption.txt` and `id.bin`. Shards are numbered from
`name-000000.tar`, or where the name has `{shard}`.
"""

from __future__ import annotations

import io
import json
import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from typing import IO, Any

import numpy as np

from tfrio import Array, Dataset, Error, SchemaError
from tfrio._example.images import open_image
from tfrio._hints import hinted
from tfrio._storage.names import SetName, ShardName
from tfrio._warnings import warn
from tfrio._writer.job import even_sizes
from tfrio.convert._files import Dest, asks_for_gzip, fill_file, is_path
from tfrio.convert._folders import as_text
from tfrio.convert._images_reading import (
    CLASS_LABEL,
    CLASS_TEXT,
    format_of,
    is_image_name,
)
from tfrio.convert._images_writing import find_image, find_label, suffix_of
from tfrio.convert._json_values import dumps, json_column
from tfrio.convert._table import ConvertOptions, warn_of_class_names
from tfrio.convert._views import with_schema
from tfrio.convert._webdataset.reading import INTEGER, KEY, last_suffix
from tfrio.ragged import Ragged
from tfrio.schema._fields import Schema, undecoded

_END = bytes(2 * tarfile.BLOCKSIZE)

# The library chooses a decoder by a member's last suffix, and fails if the content does not fit.
_INTEGER_SUFFIXES = ("cls", "cls2", "index", "inx", "id")
_TEXT_SUFFIXES = ("txt", "text", "transcript")
_JSON_SUFFIXES = ("json", "jsn")
_BINARY_SUFFIXES = re.compile("pkl|pickle|pyd|pth|ten|tb|mp|msg|npy|npz|cbor|gz|__.*__")

Sample = list[tuple[str, bytes]]  # the name and content of each member


def write(dataset: Dataset, dest: Dest, options: ConvertOptions) -> int:
    """Write one tar file, or shards if the name of `dest` has a place for their numbers."""
    warn_of_class_names(dataset, "WebDataset")
    namer = _Namer(dataset, options)
    samples = namer.samples()
    is_gzipped = asks_for_gzip(dest, options.compression, (".gz", ".tgz"))
    shards = SetName(os.fspath(dest) if is_path(dest) else "")
    if not shards.has_placeholder:
        fill_file(dest, partial(_fill, samples), is_gzipped, options.storage_options)
        return namer.finish()
    if options.max_records or options.max_bytes:
        runs = _by_size(samples, options)
    else:
        runs = (islice(samples, n) for n in even_sizes(dataset.count(), options.shards or 1))
    for number, run in enumerate(runs):
        path = shards.file_name(ShardName(number, 0))
        fill_file(path, partial(_fill, run), is_gzipped, options.storage_options)
    return namer.finish()


def _by_size(samples: Iterator[Sample], options: ConvertOptions) -> Iterator[Iterator[Sample]]:
    """Return runs of samples that keep to `max_records` and `max_bytes`, or are one sample."""
    number = size = count = 0

    def shard_of(sample: Sample) -> int:
        nonlocal number, size, count
        own = sum(
            len(_header(*member)) + len(member[1]) + len(_padding(member[1])) for member in sample
        )
        is_too_large = options.max_bytes and size + own + len(_END) > options.max_bytes
        if count and (is_too_large or count == options.max_records):
            number, size, count = number + 1, 0, 0
        size += own
        count += 1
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

    def __init__(self, dataset: Dataset, options: ConvertOptions) -> None:
        schema = dataset.schema or {}
        self._examples = with_schema(dataset, undecoded(schema))
        self._keeps_names = KEY in schema
        self._stems = {name: re.sub(r"[/\\\0]", "_", name) for name in schema if name != KEY}
        if not self._keeps_names or options.image or options.label:
            image = find_image(dataset, options)
            label = find_label(dataset, options, image)
            field = schema.get(label or "")
            is_number = isinstance(field, Array) and not field.shape
            if not is_number and not options.label:
                label = _number_beside(label, schema)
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
            if key == last:  # neighbours with one key would be one sample
                key += f"-{number}"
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
                self._count += 1
            else:
                self._empty += 1
            if key != own:
                self._renamed += 1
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
    """Return a value's extension and content. That is `stem`, and a suffix if it needs one."""
    if isinstance(value, bytes):
        if stem and (keeps_names or _is_named_for(stem, value)):
            return stem, value
        suffix, content = _image_suffix(value), value
        if not suffix and stem and not _has_decoder(stem):
            return stem, value
        suffix = suffix or "bin"
    elif isinstance(value, str):
        suffix, content = "txt", value.encode()
        if stem and _is_named_for(stem, content):
            return stem, content
        if stem and keeps_names and (_is_integer_for(stem, content) or not _has_decoder(stem)):
            return stem, content
    elif isinstance(value, np.integer):
        suffix, content = "cls", str(value).encode()
    elif isinstance(value, Ragged) or value.dtype == object:
        suffix, content = "json", dumps(json_column(value, None)).encode()
    else:
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        suffix, content = "npy", file.getvalue()
    if last_suffix(stem) == suffix:
        return stem, content
    return f"{stem}.{suffix}" if stem else suffix, content


def _has_decoder(stem: str) -> bool:
    """Return whether the library would try to decode a member with this extension."""
    from PIL.Image import registered_extensions

    suffix = last_suffix(stem)
    if suffix in (*_INTEGER_SUFFIXES, *_TEXT_SUFFIXES, *_JSON_SUFFIXES):
        return True
    return bool(_BINARY_SUFFIXES.fullmatch(suffix)) or f".{suffix}" in registered_extensions()


def _is_named_for(stem: str, content: bytes) -> bool:
    """Return whether an extension says text, JSON or an image, and the content is that."""
    suffix = last_suffix(stem)
    if is_image_name(f".{suffix}"):
        return bool(_image_suffix(content))
    try:
        if suffix in ("txt", "text"):
            content.decode()
        elif suffix == "json":
            json.loads(content)
        else:
            return False
    except (ValueError, RecursionError):
        return False
    return True


def _is_integer_for(stem: str, content: bytes) -> bool:
    return last_suffix(stem) in _INTEGER_SUFFIXES and bool(INTEGER.fullmatch(content))


def _image_suffix(content: bytes) -> str:
    with suppress(Error), open_image(content) as image:
        return suffix_of(format_of(image))[1:]
    return ""
