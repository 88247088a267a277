"""The formats, and telling them by name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tfrio._row_errors import UsageError
from tfrio.convert._cifar import ARCHIVE_SUFFIXES, is_batch_name
from tfrio.convert._files import is_path
from tfrio.convert._images_reading import files_under, is_image_name

WRITABLE = ("tfrecord", "npz", "npy", "parquet", "jsonl", "csv", "images")
READABLE = (*WRITABLE, "cifar", "idx")

_READERS = {
    "npz": "_numpy.read_npz",
    "npy": "_numpy.read_npy",
    "parquet": "_parquet.read",
    "jsonl": "_jsonl.read",
    "csv": "_csv.read",
    "images": "_images_reading.read",
    "cifar": "_cifar.read",
    "idx": "_idx.read",
}
_WRITERS = {
    "npz": "_numpy.write_npz",
    "npy": "_numpy.write_npy",
    "parquet": "_parquet.write",
    "jsonl": "_jsonl.write",
    "csv": "_csv.write",
}
_NAMES = {
    "npz": r"\.npz$",
    "npy": r"\.npy$",
    "parquet": r"\.(parquet|parq|pq)$",
    "jsonl": r"\.(jsonl|ndjson|json)(\.gz)?$",
    "csv": r"\.(csv|tsv)(\.gz)?$",
    "idx": r"idx\d-[a-z]+(\.gz)?$|\.idx\d?(\.gz)?$",
}
_SURELY_TFRECORD = r"\.tfr|\.rec|-of-\d+(\.gz)?$"
_TFRECORD_NAME = r"tfr|\.rec|-of-\d|\{shard|^[^.]*(\.\d+)?(\.(gz|zlib|zz))?$"


class Misuse(UsageError):
    """Arguments that do not go together, whatever the data."""


def _by_name(name: str) -> str | None:
    return next((format for format, ends in _NAMES.items() if re.search(ends, name, re.I)), None)


def member_test(format: str) -> Callable[[str], bool] | None:
    """Which of a folder's files are of a format. None if the folder itself is the source."""
    if format == "images":
        return None
    return is_batch_name if format == "cifar" else lambda name: _by_name(name) == format


def reader(format: str) -> Any:
    """The function that makes a `Table` of a format's files."""
    return _function(_READERS[format])


def writer(format: str) -> Any:
    """The function that writes a `Dataset` to a file of a format."""
    return _function(_WRITERS[format])


def _function(name: str) -> Any:
    """Parquet's module needs an extra, so each is imported when it is used."""
    module, _, function = name.partition(".")
    return getattr(import_module(f"tfrio.convert.{module}"), function)


def source_format(sources: list[Any]) -> str:
    """TFRecord files go by any name, so that is what an unknown name is taken for."""
    found = sorted(set(map(_format_of, sources)))
    if len(found) != 1:
        raise Misuse(f"give sources of one format, not {' and '.join(found) or 'none'}")
    return found[0]


def _format_of(source: Any) -> str:
    path = os.path.expanduser(source) if is_path(source) else ""
    if os.path.isdir(path):
        return _folder_format(path)
    name = os.path.basename(path)
    if name.lower().endswith(ARCHIVE_SUFFIXES) or _is_cifar_batch(path):
        return "cifar"
    return _by_name(name) or ("images" if is_image_name(name) else "tfrecord")


def _is_cifar_batch(path: str) -> bool:
    """CIFAR-100's are named just `train` and `test`, so they must also start as a pickle does."""
    if not is_batch_name(os.path.basename(path)) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return "batch" in path or bool(re.match(rb"\x80[\x02-\x05][}\x95]", file.read(3)))


def _folder_format(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if name[0] not in "._")
    files = [name for name in names if os.path.isfile(os.path.join(folder, name))]
    if any(re.search(_SURELY_TFRECORD, name) and not _by_name(name) for name in files):
        return "tfrecord"
    if any(_is_cifar_batch(os.path.join(folder, name)) for name in files):
        return "cifar"
    if any(map(is_image_name, files_under(folder))):
        return "images"
    found = {format for name in files if not name.endswith(".json") and (format := _by_name(name))}
    if len(found) > 1:
        raise Misuse(f"{folder} holds {' and '.join(sorted(found))}: pick one with from_format=")
    return found.pop() if found else "tfrecord"


def is_folder(dest: Any) -> bool:
    return is_path(dest) and (os.fspath(dest).endswith(("/", os.sep)) or os.path.isdir(dest))


def dest_format(dest: Any, may_be_images: bool) -> str:
    if is_folder(dest):
        return "images" if may_be_images else "tfrecord"
    name = os.path.basename(dest) if is_path(dest) else ""
    if (format := _by_name(name)) in WRITABLE:
        return str(format)
    if not re.search(_TFRECORD_NAME, name, re.I):
        raise Misuse(f"{name} names no format to write: set to_format= to {', '.join(WRITABLE)}")
    return "tfrecord"
