"""From a destination and the options of a write to its output."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfrio._faults import UsageError, whole_number
from tfrio._records.writing.dataset_output import InPlaceOutput, ShardLayout, StagedOutput
from tfrio._records.writing.destination import Destination
from tfrio._records.writing.existing import Existing
from tfrio._records.writing.output import ObjectOutput, Output
from tfrio._storage import objects
from tfrio._storage.compression import checked_compression, compression_by_suffix
from tfrio._storage.locate import StorageOptions, locate


@dataclass
class WriteOptions:
    """`Writer`'s keyword arguments, checked."""

    compression: str | None = "auto"
    max_records: int | None = None
    max_bytes: int | None = None
    append: bool = False
    atomic: bool = True
    manifest: bool = True
    storage_options: StorageOptions = None

    def __post_init__(self) -> None:
        self.compression = checked_compression(self.compression)
        if self.max_records is not None:
            self.max_records = whole_number("max_records", self.max_records, 1)
        if self.max_bytes is not None:
            self.max_bytes = whole_number("max_bytes", self.max_bytes, 1)

    @property
    def has_limit(self) -> bool:
        return self.max_records is not None or self.max_bytes is not None


class Opened(NamedTuple):
    """What to call the destination in messages, its output, and the dataset being appended to."""

    path: str
    output: Output
    existing: Existing | None = None


def open_output(dest: Any, options: WriteOptions, is_sharded: bool) -> Opened:
    """Nothing that is at the destination changes yet."""
    if not isinstance(dest, str | os.PathLike):
        if not hasattr(dest, "write"):
            raise TypeError(
                f"a destination is a path, a URL or a binary file object, not {dest!r:.40}"
            )
        path = objects.name_of(dest)
        _check_suits_a_stream(path, options, is_sharded)
        # The name is no guide: an object that is named "x.gz" may be compressing already.
        compression = None if options.compression == "auto" else options.compression
        return Opened(path, ObjectOutput(dest, compression, is_ours=False))

    store, path = locate(dest, options.storage_options)
    is_auto = options.compression == "auto"
    compression = compression_by_suffix(path) if is_auto else options.compression
    if (info := store.info(path)) and info.kind == "stream":
        _check_suits_a_stream(path, options, is_sharded)
        return Opened(path, ObjectOutput(open(path, "wb"), compression, is_ours=True))

    destination = Destination(store, path)
    is_sharded |= destination.set_name.has_placeholder
    layout = ShardLayout(destination, compression, is_sharded, options.manifest, options.append)
    if options.append:
        _take_after_existing(layout, options)
    output = StagedOutput(layout) if options.atomic else InPlaceOutput(layout)
    return Opened(path, output, layout.existing)


def _check_suits_a_stream(path: str, options: WriteOptions, is_sharded: bool) -> None:
    if is_sharded or options.append:
        raise UsageError("shards and append=True need a path, not a stream", path=path)


def _take_after_existing(layout: ShardLayout, options: WriteOptions) -> None:
    """An append keeps to the sharding and the compression of what is there."""
    destination = layout.destination
    layout.existing = Existing.at(destination, options.storage_options, options.manifest)
    if layout.existing is None:
        return
    last = layout.existing.files[-1]
    layout.is_sharded |= destination.store.split(last.path)[1] != destination.set_name.name
    if last.file.info.size:
        if options.compression not in ("auto", last.compression):
            message = f"its compression is {last.compression}, not {options.compression}"
            raise UsageError(message, path=last.path)
        layout.compression = last.compression
