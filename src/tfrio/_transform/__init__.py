"""`transform`: a function applied to every batch of a dataset.

This process reads the records and writes the results. Each batch is decoded, given to the function
and encoded by `step`, here or in a worker (`processes`). What the function leaves alone is copied,
not encoded again (`splicing`, `rows`), and `fields` makes one schema for all the batches.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from tfrio._columns import Batch
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.open import open
from tfrio._records.outputs import WriteOptions
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._row_errors import UsageError, whole_number
from tfrio._storage import StorageOptions
from tfrio._wire.block import Block
from tfrio._writer.write import write_data, writing


def transform(
    source: Any,
    dest: Any,
    fn: Callable[[Batch], Any],
    *,
    columns: Iterable[str] | None = None,
    batch_size: int = 1024,
    workers: int | None = None,
    progress: bool = False,
    schema: SchemaLike = None,
    shards: int | None = None,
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

    Args:
        source: Anything that `open` takes, or a `Dataset`.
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
        compression, max_records, max_bytes, append, atomic, manifest: As for `Writer`.
        float32: Store new float64 columns as float32 lists, as TensorFlow code expects.
        storage_options: For the store of `dest`, and of `source` unless it is a `Dataset`.
    """
    # `import tfrio` should not wait for these, which load numpy.ma and multiprocessing.
    import tempfile

    from tfrio._reading import Pass, check_ends, known_length, progress_bar, tfds_features_of
    from tfrio._transform.fields import OutputSchema
    from tfrio._transform.processes import worker_pool
    from tfrio._transform.step import Step

    if not callable(fn):
        raise TypeError(f"fn must be a function of one batch, not {fn!r:.40}")
    options = WriteOptions(
        compression=compression,
        max_records=max_records,
        max_bytes=max_bytes,
        append=append,
        atomic=atomic,
        manifest=manifest,
        storage_options=storage_options,
    )
    size = whole_number("batch_size", batch_size, 1)
    workers = 1 if workers is None else whole_number("workers", workers, 1)
    if shards is not None and whole_number("shards", shards, 1) and options.has_limit:
        raise UsageError("give shards, or max_records and max_bytes, but not both")
    if not isinstance(source, Dataset):
        source = open(source, storage_options=options.storage_options)
    check_ends(source, "transform()")
    step = Step(source, fn, columns, given_schema(schema, storage_options) or {}, float32)

    def run(dest: Any, options: WriteOptions) -> None:
        output, reader = OutputSchema(source.schema), Pass(source, size)
        warned: set[tuple[type[Warning], str]] = set()
        class_names = source.class_names  # a feature that `fn` changes may have other classes
        changed: set[str] = set()
        with (
            worker_pool(step, workers) as results_of,  # first: no thread or file is forked
            writing(dest, {}, options) as job,
            progress_bar(progress, known_length(source)) as advance,
            closing(reader.losses),
        ):
            job.add_payloads(Block.of([]).payloads)  # the schema is set below, not inferred
            for result in results_of(_batches(reader.block_batches(), size)):
                for loss in result.losses:
                    reader.losses.report(loss)
                for category, message in result.warnings:
                    if (category, message) not in warned:
                        warned.add((category, message))
                        warnings.warn(message, category, stacklevel=3)
                if result.records is not None:
                    output.add(result.records.fields)
                    changed |= result.records.changed
                    job.encoder.count += len(result.records.frames)
                    job.add_frames(result.records.frames)
                    job.copied_schema = output.schema()  # an in-place write keeps it on failure
                advance(result.rows_read)
            job.copied_schema = output.schema()
            job.output.class_names = {n: c for n, c in class_names.items() if n not in changed}
            job.output.tfds_features = tfds_features_of(source)

    if shards is None:
        run(dest, options)
        return
    with tempfile.TemporaryDirectory() as folder:  # even shards need the count before they start
        run(whole := os.path.join(folder, "whole.tfrecord"), WriteOptions())
        write_data(dest, open(whole), None, options, shards=shards)


def _batches(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """Each batch is copied into a buffer of its own, so that only its bytes go to a worker."""
    for block in blocks:
        for start in range(0, len(block), size):
            yield Block.join([block[start : start + size]])
