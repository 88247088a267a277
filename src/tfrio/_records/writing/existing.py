"""The dataset that an append adds to."""

from __future__ import annotations

from collections import deque
from copy import deepcopy
from dataclasses import dataclass

from tfrio._records.manifest import Tally
from tfrio._records.reading.data_file import DataFile, Mark, ReadOptions
from tfrio._records.reading.sources import find
from tfrio._records.writing.destination import Destination
from tfrio._storage.locate import StorageOptions
from tfrio.schema._fields import Schema


@dataclass
class Existing:
    """Its files, the tally of each, and its manifest's schema if it has one."""

    files: list[DataFile]
    tallies: list[Tally]
    schema: Schema | None

    @classmethod
    def at(cls, destination: Destination, storage_options: StorageOptions) -> Existing | None:
        """Check what is there, changing nothing. Raises if its tail is cut or damaged."""
        if not destination.old_files():
            return None
        found = find(destination.path, ReadOptions(max_record_bytes=2**62), True, storage_options)
        tallies = [_checked_tally(data, data is found.files[-1]) for data in found.files]
        return cls(found.files, tallies, found.schemas[0])

    @property
    def records(self) -> int:
        return sum(tally.records for tally in self.tallies)


def _checked_tally(data: DataFile, is_last: bool) -> Tally:
    """A manifest saves reading all but the tail. Without one, the whole file is read."""
    if (listed := data.listed) and (data.can_seek or not is_last):
        if is_last and listed.marks:
            deque(data.blocks(Mark(*listed.marks[-1])), 0)
        return deepcopy(listed)
    tally = Tally()
    deque(data.blocks(tally=tally), 0)
    return tally
