"""Arrow record batches out of a dataset. `tfrio.write` takes them back in."""

from __future__ import annotations

from typing import Any

from tfrio import Dataset
from tfrio._dataset.open import with_stored_parts
from tfrio.convert._tfrecord import described


def arrow_batches(dataset: Dataset) -> Any:
    """A dataset or a view as a `pyarrow.RecordBatchReader`, which reads a few megabytes at a time.

    `read_all()` gives a table, and `tfrio.write` takes a reader, a table or batches. Images stay
    encoded. A dataset with no schema is read once more, to infer one. It needs the `arrow` extra.
    """
    from tfrio.convert._parquet import reader_of

    return reader_of(described(with_stored_parts(dataset)))
