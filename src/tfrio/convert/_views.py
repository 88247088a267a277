"""The same records as a dataset, read in another way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tfrio import Dataset
from tfrio._read import auto
from tfrio._read.decoding import Decoding
from tfrio._read.progress import Progress
from tfrio.schema._fields import Schema


def with_schema(
    dataset: Dataset, schema: Schema | None, columns: Sequence[str] | None = None
) -> Dataset:
    """Return the records decoded by `schema`. With None, `columns` chooses among the features."""
    reader = dataset._reader
    if schema is None:
        return Dataset(reader.with_decoding(Decoding().select(columns)))
    return Dataset(reader.with_decoding(reader.decoding.with_schema(schema)))


def with_stored_parts(dataset: Dataset) -> Dataset:
    """Return the records with just what their schema describes, as an export needs."""
    return Dataset(auto.with_stored_parts(dataset._reader))


def with_progress(dataset: Dataset, progress: Progress) -> Dataset:
    return Dataset(replace(dataset._reader, progress=progress))


def has_records(dataset: Dataset) -> bool:
    return dataset.take(1).count() > 0
