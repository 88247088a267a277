"""Temporary TFRecord files, for what has to be read twice or out of order."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import tfrio
from tfrio import Dataset, Error
from tfrio.convert._table import Table, with_schema
from tfrio.convert._tfrecord import write_table


@dataclass
class Scratch:
    """A folder for one conversion of the source named `origin`."""

    folder: str
    origin: str
    progress: bool

    def holding(self, table: Table) -> Dataset:
        write_table(table, path := self._new_path(), self.origin, self.progress)
        return tfrio.open(path)

    def rereadable(self, dataset: Dataset, must_seek: bool) -> Dataset:
        """The dataset, or a copy of its payloads. Damage that is skipped is reported only once."""
        files = [data.file for data in dataset._plan.data_files().values()]
        settings = dataset._settings
        is_fit = settings.on_error == "raise" and all(file.info.kind == "file" for file in files)
        can_seek = all(f.source.is_local for f in files) and not dataset._plan.why_not_indexable()
        if is_fit and (can_seek or not must_seek):
            return dataset
        tfrio.write(path := self._new_path(), with_schema(dataset, None), progress=self.progress)
        return with_schema(tfrio.open(path), dataset.schema, settings.columns)

    def _new_path(self) -> str:
        return os.path.join(tempfile.mkdtemp(dir=self.folder), "copy.tfrecord")


@contextmanager
def scratch_for(origin: str, progress: bool) -> Iterator[Scratch]:
    """An error in a temporary copy is blamed on the source."""
    with tempfile.TemporaryDirectory(prefix="tfrio-") as folder:
        try:
            yield Scratch(folder, origin, progress)
        except Error as error:
            if error.path is None or error.path.startswith(folder):
                error.path, error.offset = origin, None
            raise
