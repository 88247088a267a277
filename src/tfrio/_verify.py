"""`verify`, `repair` and `index`: checking files, rescuing their records and indexing them."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tfrio._dataset import open as open_dataset
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._read.plan import damage_of
from tfrio._read.progress import Progress
from tfrio._read.reader import Reader
from tfrio._records.data_file import ChangedError
from tfrio._records.framer import Loss
from tfrio._records.index import Locator, write_index
from tfrio._records.matching import UnfinishedWriteError
from tfrio._records.publish import Destination
from tfrio._records.schemas import SchemaLike
from tfrio._storage import StorageOptions, locate
from tfrio._storage.store import Store
from tfrio._wire.block import Frames
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.write import writing
from tfrio.errors import CorruptError, Damage, FormatError, LimitError, UsageError
from tfrio.schema._description import Description


@dataclass(frozen=True)
class Report:
    """What `verify` or `repair` found.

    Attributes:
        records: The number of intact records.
        damage: Every damaged stretch of a file, every disagreement with a manifest, and every
            record that `verify` could not decode by its `schema`.
    """

    records: int
    damage: list[Damage]

    @property
    def ok(self) -> bool:
        """Whether nothing is damaged."""
        return not self.damage

    def __bool__(self) -> bool:
        return self.ok


def verify(
    source: Any,
    *,
    schema: SchemaLike = None,
    split: str | None = None,
    compression: str | None = "auto",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    storage_options: StorageOptions = None,
    progress: bool = False,
) -> Report:
    """Check every record's checksums, and the files against their manifest.

    With `schema`, every record is also decoded, and one that cannot be is reported as damage.
    "auto" is the manifest's schema, or else an inferred one.

    `progress` shows a bar on stderr. The other arguments are as for `open`.
    """
    reader, damage = _open_whatever_there_is(
        source,
        schema,
        split=split,
        compression=compression,
        manifest=manifest,
        max_record_bytes=max_record_bytes,
        storage_options=storage_options,
        progress=progress,
    )
    if schema is None:
        return Report(sum(map(len, reader.blocks())), damage)
    pieces = reader.map(reader.decoding.new_decoder())
    return Report(sum(len(piece.positions) for piece in pieces), damage)


def repair(
    source: Any,
    dest: Any,
    *,
    schema: SchemaLike = None,
    split: str | None = None,
    compression: str | None = "auto",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    storage_options: StorageOptions = None,
    progress: bool = False,
) -> Report:
    """Write every intact record of `source` to `dest`, with its schema, and report what was lost.

    The source is never changed. `dest` is compressed if its suffix says so. `schema` is for the
    new manifest, if the source's is lost. The other arguments are as for `verify`.
    """
    reader, damage = _open_whatever_there_is(
        source,
        schema,
        split=split,
        compression=compression,
        manifest=manifest,
        max_record_bytes=max_record_bytes,
        storage_options=storage_options,
        progress=progress,
    )
    _check_is_elsewhere(dest, reader, storage_options)

    def describe() -> Description:
        if schema is not None:
            return reader.description.with_schema(reader.decoding.schema)
        if reader.description.disputed_fields:  # a manifest never hides a feature
            return reader.description.with_schema(None)
        return reader.description

    with writing(dest, {}, WriteOptions(storage_options=storage_options), describe=describe) as job:
        run = reader.start()
        for block in reader.blocks(run):
            job.add_copies(Frames.around(block.payloads), describe)
        if not job.records and isinstance(run.losses.first, FormatError):
            raise run.losses.first
    return Report(job.records, damage)


def index(
    source: Any,
    *,
    split: str | None = None,
    compression: str | None = "auto",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Write an index beside each plain file, as DALI and the `tfrecord` package read it.

    tfrio itself needs one only to save scanning a large or remote file. The arguments are as for
    `open`. Returns the indexes' paths.
    """
    dataset = open_dataset(
        source,
        split=split,
        compression=compression,
        manifest=manifest,
        max_record_bytes=max_record_bytes,
        storage_options=storage_options,
    )
    targets = []
    for data in dataset._reader.plan.data_files().values():
        store = data.file.source
        if not data.can_seek or not isinstance(store, Store):
            raise UsageError("only an uncompressed file with a path can be indexed", path=data.path)
        targets.append((data, Destination(store, data.path)))
    paths = []
    for data, beside in targets:
        paths.append(beside.write_index(partial(write_index, bounds=Locator(data).bounds())))
    return paths


def _open_whatever_there_is(
    source: Any, schema: SchemaLike, *, manifest: bool, progress: bool, **options: Any
) -> tuple[Reader, list[Damage]]:
    """Return a reader, and the list to which it adds the damage that it finds.

    A manifest that is broken, or that the files contradict, is damage like any other.
    """
    damage: list[Damage] = []
    open_source = partial(open_dataset, source, schema, on_error=damage.append, **options)
    try:
        dataset = open_source(manifest=manifest)
    except (ChangedError, UnfinishedWriteError):  # nothing is damaged, and the message has advice
        raise
    except (CorruptError, FormatError, LimitError) as error:
        damage.append(damage_of(Loss(error, 0)))
        dataset = open_source(manifest=False)
    return replace(dataset._reader, progress=Progress(progress)), damage


def _check_is_elsewhere(dest: Any, reader: Reader, storage_options: StorageOptions) -> None:
    if not isinstance(dest, str | os.PathLike):
        return
    destination = Destination.resolved(*locate(dest, storage_options))
    identity = destination.store.identity
    replaced = {identity(destination.path_of(name)) for name in destination.old_files()}
    if any(identity(data.path) in replaced for data in reader.plan.data_files().values()):
        message = "repair never touches its source: give another destination"
        raise UsageError(message, path=destination.path)
