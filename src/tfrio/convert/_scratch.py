"""Temporary copies, for data that has to be read twice or out of order."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import tfrio
from tfrio import Dataset, Error
from tfrio._storage.local import LocalStore
from tfrio.convert._publishing import hidden_folder
from tfrio.convert._table import ConvertOptions, Table
from tfrio.convert._tfrecord import write_table
from tfrio.convert._views import with_schema, with_stored_parts
from tfrio.schema._fields import Schema


@dataclass
class Scratch:
    """A temporary folder.

    Attributes:
        origin: The name of the source that is being converted.
    """

    folder: str
    origin: str
    progress: bool

    def hold(self, table: Table) -> Dataset:
        """Return a table's rows as records."""
        path = self.make_path()
        write_table(table, path, self.origin, ConvertOptions(progress=self.progress))
        return tfrio.open(path)

    def make_rereadable(self, dataset: Dataset, must_seek: bool = False) -> Dataset:
        """Return the dataset, or if it cannot be read again or seek, `copy_payloads` of it."""
        reader = dataset._reader
        if not reader.can_reread:
            return self.copy_payloads(dataset)
        is_local = all(file.is_local for file in reader.list_files().values())
        if must_seek and (not is_local or reader.plan.why_not_indexable()):
            return self.copy_payloads(dataset)
        return dataset

    def copy_payloads(self, dataset: Dataset, keeps_any: bool = False) -> Dataset:
        """Return a dataset that decodes as this one does, over a copy of its intact payloads.

        Args:
            keeps_any: When damage is skipped, keep the payloads that are not Examples too.
        """
        path = self.make_path()
        is_raw = keeps_any or dataset._reader.decoding.is_message
        schema: Schema | None = {"payload": tfrio.Message()} if is_raw else None
        tfrio.write(path, with_schema(dataset, schema), progress=self.progress)
        plan = tfrio.open(path)._reader.plan
        return Dataset(replace(dataset._reader, plan=plan, missing=()))

    def save(self, view: Dataset, keeps_undescribed: bool) -> Dataset:
        """Return the view as `tfrio.write` saves it: with what is read, and nothing to skip.

        Args:
            keeps_undescribed: Also keep the features that a partial schema does not name.
        """
        reader = view._reader
        path = self.make_path()
        if reader.decoding.is_message:  # no manifest holds such a field
            tfrio.write(path, view, progress=self.progress)
            return tfrio.open(path, view.schema)
        names = reader.decoding.columns if view.schema is None else list(view.schema)
        if not keeps_undescribed and reader.decoding.columns is None:
            view = Dataset(reader.with_decoding(reader.decoding.select(names)))
        tfrio.write(path, view, progress=self.progress)
        saved = with_stored_parts(tfrio.open(path))._reader
        if keeps_undescribed:
            return Dataset(saved)
        return Dataset(saved.with_decoding(saved.decoding.select(names)))

    def make_path(self) -> str:
        return os.path.join(tempfile.mkdtemp(dir=self.folder), "copy.tfrecord")


@contextmanager
def open_scratch(origin: str, progress: bool) -> Iterator[Scratch]:
    """Give a `Scratch` that is removed at the end. An error in a copy names the source instead."""
    with hidden_folder(LocalStore(), tempfile.gettempdir(), "convert") as folder:
        try:
            yield Scratch(folder, origin, progress)
        except Error as error:
            if error.path is None or error.path.startswith(folder):
                error.path, error.offset = origin, None
            raise
