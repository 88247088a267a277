"""`transform`: a function applied to every batch of a dataset.

This process reads the records and writes the results (`running`). Each batch is decoded, given to
the function and encoded by `step`, here or in a worker (`processes`). What the function leaves
alone is copied, not encoded again (`splicing`, `rows`). `fields` makes one schema for all batches.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tfrio._columns import UserBatch
from tfrio._dataset import Dataset, open
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.write import write_data
from tfrio.errors import UsageError
from tfrio.schema._description import check_class_names


def transform(
    source: Any,
    dest: Any,
    fn: Callable[[UserBatch], Any],
    *,
    columns: Iterable[str] | None = None,
    batch_size: int = 1024,
    workers: int | None = None,
    progress: bool = False,
    schema: SchemaLike = None,
    shards: int | None = None,
    class_names: Mapping[str, Sequence[str]] | None = None,
    compression: str | None = "auto",
    max_records: int | None = None,
    max_bytes: int | None = None,
    append: bool = False,
    atomic: bool = True,
    manifest: bool = True,
    float32: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Apply `fn` to each batch of `source`, and write the results to `dest` in the same order.

    Features that `fn` returns unchanged, or never sees, keep their stored bytes. If `fn` raises or
    a worker dies, the error is raised here and nothing appears at `dest`.

    A changed column keeps its field if its values still fit, and an image stays an image at any
    size. If a returned dict drops or reorders rows, a label keeps its class names only if each of
    its values is still beside the same values of another unchanged column. If the source has no
    schema, every column is a `Ragged`, and the output gets the tightest schema that fits.

    Args:
        source: Anything that `open` takes, or a `Dataset`. What a view leaves out is not written.
        dest: A path, URL or binary file object, as for `Writer`. It may be the source.
        fn: Takes a dict of columns. It returns the new dict, where a column that is left out is
            dropped; or a boolean mask or an index array, which chooses records to copy whole; or
            None, for no rows.
        columns: Decode only these for `fn`. The other features pass through, and row i of a
            returned dict belongs to row i of the batch.
        batch_size: The rows in each call of `fn`.
        workers: Call `fn` in this many processes, each with its own copy of any state that `fn`
            keeps. By default it runs in this process, on one batch after another.
        progress: Show a progress bar on stderr.
        schema: Fields for columns that `fn` returns. The rest keep their field, or are inferred.
        shards: Divide the results evenly among this many files, by way of a temporary copy.
        class_names: Names for the classes of columns that `fn` makes or changes.
        compression, max_records, max_bytes, append, atomic, manifest: As for `Writer`.
        float32: Store new float64 columns as float32 lists, as TensorFlow code expects.
        storage_options: For the store of `dest`, and of `source` unless it is a `Dataset`.
    """
    # `import tfrio` should not wait for these, which load numpy.ma and multiprocessing.
    import tempfile

    from tfrio._transform.running import run_transform

    if not callable(fn):
        raise TypeError(f"fn must be a function of one batch, not {fn!r:.40}")
    options = WriteOptions(
        compression, max_records, max_bytes, append, atomic, manifest, storage_options
    )
    if shards is not None:
        shards = whole_number("shards", shards, 1)
        if options.has_limit:
            raise UsageError("give shards, or max_records and max_bytes, but not both")
    if isinstance(columns, str):
        columns = [columns]
    if not isinstance(source, Dataset):
        source = open(source, storage_options=storage_options)
    source._reader.check_ends("transform()")
    run = partial(
        run_transform,
        source._reader,
        fn=fn,
        columns=None if columns is None else list(columns),
        batch_size=whole_number("batch_size", batch_size, 1),
        workers=1 if workers is None else whole_number("workers", workers, 1),
        progress=progress,
        declared=given_schema(schema, storage_options) or {},
        float32=float32,
        class_names=check_class_names(class_names),
    )
    if shards is None:
        run(dest, options=options)
        return
    with tempfile.TemporaryDirectory() as folder:  # even shards need the count before they start
        whole = os.path.join(folder, "whole.tfrecord")
        run(whole, options=WriteOptions(manifest=manifest))
        write_data(dest, open(whole), None, options, shards=shards)
