"""The dataset that an append adds to."""

from __future__ import annotations

from collections import deque
from copy import deepcopy
from dataclasses import dataclass

from tfrio._faults import UsageError
from tfrio._records.manifest import Tally
from tfrio._records.reading.data_file import DataFile, Mark, ReadOptions
from tfrio._records.reading.sources import find
from tfrio._records.schemas import common_schema
from tfrio._records.writing.destination import Destination, Staged
from tfrio._storage.locate import StorageOptions
from tfrio._storage.names import backup_name
from tfrio.schema._fields import Schema


@dataclass
class Existing:
    """Its files, the tally of each, and its manifest's schema if it has one."""

    files: list[DataFile]
    tallies: list[Tally]
    schema: Schema | None

    @classmethod
    def at(
        cls, destination: Destination, storage_options: StorageOptions, use_manifest: bool = True
    ) -> Existing | None:
        """Check what is there, changing nothing. Raises if its tail is cut or damaged."""
        if not (old := destination.old_files()):
            return None
        options = ReadOptions(max_record_bytes=2**62)
        found = find(destination.path, options, use_manifest, storage_options)
        _check_is_one_dataset(destination, old, found.files)
        tallies = [_checked_tally(data, data is found.files[-1]) for data in found.files]
        schemas = [schema for schema in found.schemas if schema is not None]
        is_described = len(schemas) == len(found.files)
        return cls(found.files, tallies, common_schema(schemas) if is_described else None)

    @property
    def records(self) -> int:
        return sum(tally.records for tally in self.tallies)

    def as_staged(self, destination: Destination) -> list[Staged]:
        """Its files as they stand, ready to be listed again."""
        staged = []
        for data, tally in zip(self.files, self.tallies, strict=True):
            name = destination.store.split(data.path)[1]
            if data.entry and data.listed:
                staged.append(Staged(name, data.entry))
            else:
                staged.append(destination.staged(name, data.compression, tally))
        return staged


def _check_is_one_dataset(destination: Destination, old: list[str], files: list[DataFile]) -> None:
    """Refuse where publishing would delete a file, or leave another manifest untrue."""
    manifest = destination.set_name.manifest
    if destination.file(backup_name(manifest)):  # any other files are an interrupted write's
        return
    names = {destination.store.split(data.path)[1] for data in files}
    if strays := set(old) - names:
        message = "it is named like the dataset's files, but is not one: move it, then append"
        raise UsageError(message, path=destination.path_of(min(strays)))
    if files[0].entry and destination.set_name.name in names and not destination.file(manifest):
        message = "it is one shard of a set: append under the set's name"
        raise UsageError(message, path=destination.path)


def _checked_tally(data: DataFile, is_last: bool) -> Tally:
    """A manifest saves reading all but the tail. Without one, the whole file is read."""
    if (listed := data.listed) and (data.can_seek or not is_last):
        if is_last and listed.marks:
            deque(data.blocks(Mark(*listed.marks[-1])), 0)
        return deepcopy(listed)
    tally = Tally()
    deque(data.blocks(tally=tally), 0)
    return tally
