"""Where each split goes, and how many records it gets."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import tfrio
from tfrio import Dataset, FormatError, SchemaError
from tfrio._dataset.plan import Effort, Run
from tfrio._dataset.progress import progress_bar
from tfrio._records.publish import Destination
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions, locate
from tfrio._wire.block import Block
from tfrio.convert import _formats, _images_writing, _tfrecord
from tfrio.convert._files import is_path, write_whole
from tfrio.convert._formats import Misuse, is_folder

PLACEHOLDER = "{split}"

_SUFFIX = re.compile(r"(\.[^./\\]*[^./\\0-9][^./\\]*)?(\.(gz|zlib|zz))?$", re.I)


def check_split(split: Mapping[str, float]) -> None:
    for name, share in split.items():
        if not re.fullmatch(r"\w[\w.-]*", name) or not 0 <= share <= 1:
            raise Misuse(f"a split is a plain name and a share from 0 to 1, not {name}={share}")
    if abs((total := sum(split.values())) - 1) > 1e-6:
        raise Misuse(f"the shares of the splits add up to {total:g}, not 1")


def split_sizes(split: Mapping[str, float], count: int) -> dict[str, int]:
    """Sizes that add up to `count`, each less than one record from its share."""
    totals = [Fraction(0), *accumulate(Fraction(str(share)) for share in split.values())]
    bounds = [round(total * count / totals[-1]) for total in totals]
    return dict(zip(split, (stop - start for start, stop in pairwise(bounds)), strict=True))


def dest_of(dest: Any, part: str | None, format: str) -> Any:
    """The destination of one split, or with None of the whole."""
    if not is_path(dest):
        if part is not None:
            raise Misuse("splits need a path to write to, not a stream")
        return dest
    path = os.fspath(dest)
    if PLACEHOLDER in path:
        if part is None:
            raise Misuse(f"the destination holds {PLACEHOLDER}, so give split= as well")
        return dest_of(path.replace(PLACEHOLDER, part), None, format)
    if format == "images":
        return path if part is None else os.path.join(path, part)
    if is_folder(path):
        return os.path.join(path, f"{part or 'data'}.{format}")
    return path if part is None else _SUFFIX.sub(lambda end: f"-{part}{end[0]}", path, count=1)


def refuse_existing(dest: Any, storage_options: StorageOptions = None) -> None:
    """Stop if a file, a shard set or a folder with anything in it is at `dest`."""
    if not is_path(dest):
        return
    store, path = locate(dest, storage_options)
    if (info := store.info(path)) is None:
        destination = Destination(store, path.rstrip("/"))
        taken = [destination.path_of(name) for name in destination.old_files()]
    else:
        is_taken = store.names(path) if info.kind == "folder" else info.kind == "file"
        taken = [path] if is_taken else []
    if taken:
        raise FileExistsError(errno.EEXIST, "It exists; overwrite=True replaces it", min(taken))


@dataclass(frozen=True)
class Target:
    """`convert` describes each attribute."""

    format: str
    shards: int | None
    max_bytes: int | None
    compression: str | None
    delimiter: str | None
    storage_options: StorageOptions

    def check(self, dest: Any) -> None:
        """Refuse what cannot be written, before any work is done."""
        if self.format not in _formats.WRITABLE:
            raise Misuse(
                f"to_format= is one of {', '.join(_formats.WRITABLE)}, not {self.format!r}"
            )
        limits = [n for n in ("shards", "max_bytes") if getattr(self, n) is not None]
        for name in limits:
            whole_number(name, getattr(self, name), 1)
            if self.format != "tfrecord" or not is_path(dest):
                raise Misuse(f"{name}= is for writing TFRecord files to a path")
        if len(limits) > 1:
            raise Misuse("give shards= or max_bytes= but not both")
        may_gzip = self.format in ("jsonl", "csv") and self.compression == "gzip"
        if self.format != "tfrecord" and self.compression not in ("auto", None) and not may_gzip:
            raise Misuse(f"{self.format} does not take {self.compression} compression")
        if self.format == "images":
            if not is_path(dest) or not locate(dest, self.storage_options)[0].is_local:
                raise Misuse("images are written to a local folder")
        elif self.format != "tfrecord":
            _formats.writer(self.format)  # its extra may be missing

    @property
    def layout(self) -> dict[str, Any]:
        """The arguments for writing TFRecord."""
        names = ("shards", "max_bytes", "compression", "storage_options")
        return {name: getattr(self, name) for name in names}

    def described(self, dataset: Dataset) -> Dataset:
        """The dataset with the schema that the format needs. JSON Lines can do without."""
        if self.format == "jsonl" and dataset._settings.columns is None:
            with suppress(FormatError, SchemaError):
                return _tfrecord.described(dataset)
        elif self.format != "tfrecord":
            return _tfrecord.described(dataset)
        return dataset

    def write(self, dataset: Dataset, dest: Any, progress: bool) -> int:
        """Returns the number of records."""
        with progress_bar(progress, dataset._plan.length(Effort.KNOWN)) as advance:
            counted = _Counted(dataset, advance)
            if self.format == "tfrecord":
                tfrio.write(dest, counted, **self.layout)
            elif self.format == "images":
                _images_writing.write(counted, locate(dest)[1])
            else:
                self._write_file(counted, dest)
        return counted.most

    def _write_file(self, dataset: Dataset, dest: Any) -> None:
        name = os.fspath(dest).lower() if is_path(dest) else ""
        write = partial(_formats.writer(self.format), dataset)
        if self.format == "csv":
            is_tabbed = name.removesuffix(".gz").endswith(".tsv")
            write = partial(write, delimiter=self.delimiter or ("\t" if is_tabbed else ","))
        is_gzipped = name.endswith(".gz") if self.compression == "auto" else bool(self.compression)
        write_whole(dest, write, is_gzipped, self.storage_options)


class _Counted(Dataset):
    """A dataset that reports how far its furthest pass has come."""

    def __init__(self, dataset: Dataset, advance: Any) -> None:
        super().__init__(dataset._plan, dataset._settings)
        self._advance = advance
        self._furthest = [0]  # in a list, which copies share

    @property
    def most(self) -> int:
        return self._furthest[0]

    def _blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        for block in super()._blocks(run, start):
            start += len(block)
            self._advance(max(start - self.most, 0))
            self._furthest[0] = max(start, self.most)
            yield block
