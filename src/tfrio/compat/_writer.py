"""`TFRecordWriter` and its options."""

from __future__ import annotations

import weakref
from contextlib import closing
from typing import Any, Self

from tfrio._writer.job import Job
from tfrio._writer.outputs import WriteOptions
from tfrio.compat._conversion import as_bytes, one_string
from tfrio.compat._files import locate_name, open_binary


class TFRecordCompressionType:
    """TensorFlow 1's names for `compression_type`."""

    NONE, ZLIB, GZIP = 0, 1, 2


_COMPRESSIONS = {
    None: None,
    "": None,
    0: None,
    "ZLIB": "zlib",
    1: "zlib",
    "GZIP": "gzip",
    2: "gzip",
}


class TFRecordOptions:
    """`compression_type` is "GZIP", "ZLIB" or "". zlib's settings are accepted and ignored."""

    def __init__(self, compression_type: Any = None, *_tuning: Any, **_more_tuning: Any) -> None:
        if compression_type not in _COMPRESSIONS:
            raise ValueError(f'compression_type is "GZIP", "ZLIB" or "", not {compression_type!r}')
        self.compression_type = compression_type


class TFRecordWriter:
    """Writes records to exactly this path, in place and with no manifest.

    It is closed, with its records kept, when it is dropped or the program ends.

    Args:
        options: A `TFRecordOptions`, or its `compression_type`.
    """

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        store, path = locate_name(path)
        folder, name = store.split(path)
        replaces = store.info(path) is not None
        file = open_binary(path, "wb", buffering=0)
        if replaces:  # a manifest of the old records would have the new ones refused
            store.delete(store.join(folder, f"_{name}.json"))
        compression = _COMPRESSIONS[options.compression_type]
        self._job = Job(file, {}, WriteOptions(compression=compression, manifest=False))
        self._finish = weakref.finalize(self, _finish, self._job, file)

    def write(self, record: Any) -> None:
        """Add one record, given as bytes."""
        self._job.check_is_usable()
        self._job.add_payload(record if type(record) is bytes else as_bytes(record))

    def flush(self) -> None:
        """Let others read what is written so far."""
        self._job.check_is_usable()
        self._job.flush()

    def close(self) -> None:
        """Finish the file. A second call does nothing."""
        self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class DatasetWriter:
    """`tf.data.experimental.TFRecordWriter`, which writes a whole dataset of strings to a file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename, self._options = filename, TFRecordOptions(compression_type)

    def write(self, dataset: Any) -> None:
        """Replace the file with one that has a record for each element."""
        with TFRecordWriter(self._filename, self._options) as writer:
            for record in dataset:
                writer.write(one_string(record))


def _finish(job: Job, file: Any) -> None:
    if job.is_ours:
        with closing(file):
            job.commit()
