"""The parent's part of a transform: read the view, hand out its batches and write the results.

The function works on the records that saving the view would store, so what the view leaves out
never reaches the output.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tfrio._columns import UserBatch
from tfrio._example.decode.schemaless import no_such_column
from tfrio._example.feature_lists import key_of
from tfrio._read.columns import select_names
from tfrio._read.decoding import Decoding
from tfrio._read.progress import progress_bar
from tfrio._read.reader import Reader
from tfrio._threads import default_threads
from tfrio._transform.fields import OutputSchema
from tfrio._transform.processes import worker_pool
from tfrio._transform.splicing import Records, Rules
from tfrio._transform.step import Step
from tfrio._wire.block import Block, regrouped
from tfrio._writer.copying import Copy
from tfrio._writer.outputs import WriteOptions
from tfrio._writer.write import writing
from tfrio.schema._description import ClassNames, Description, select_tfds_features
from tfrio.schema._fields import Image, Schema, find_message, leaf_of, stored_key

# Batches that one step may decode and encode together, to share the cost of each numpy call.
# Measured by the "add-column" benchmark.
_MOST_BATCHES = 16


def run_transform(
    reader: Reader,
    dest: Any,
    fn: Callable[[UserBatch], object],
    options: WriteOptions,
    *,
    columns: Sequence[str] | None,
    batch_size: int,
    workers: int,
    progress: bool,
    declared: Schema,
    float32: bool,
    class_names: ClassNames,
) -> None:
    """Do the work of `transform`, whose arguments have been checked."""
    copy = Copy(reader, describes=options.manifest)
    schema = _find_copied_fields(reader, copy)
    decoding = _choose_decoding(reader, schema, columns)
    threads = default_threads() if workers == 1 else 1
    rules = Rules(schema, declared, columns is not None, float32, threads)
    paths = {number: file.path for number, file in reader.list_files().items()}
    step = Step(fn, batch_size, decoding, rules, paths)
    # An in-place write stores each batch at once. With no schema and no `columns`, each batch has
    # its own features.
    has_fixed_features = schema is not None or decoding.columns is not None
    may_group = options.atomic and has_fixed_features and not decoding.new_decoder().expands
    output = _Output(copy, schema, class_names)
    warned = set()
    present: set[str] = set()
    rows_read = 0
    with (
        worker_pool(step, workers) as map_step,  # first, so that no thread or file is forked
        writing(dest, {}, options, describe=output.describe) as job,
        progress_bar(progress, reader.known_length) as advance,
    ):
        maps_entries = workers == 1 and not decoding.is_message
        copied = copy.blocks(reader.start(batch_size), maps_entries=maps_entries)
        blocks = regrouped(copied, batch_size, Block.join)
        batches = _MOST_BATCHES if may_group and workers == 1 else 1
        parts = _divide(blocks, batches * batch_size)
        if workers > 1:  # only a part's own bytes should go to a worker
            parts = (Block.join([part]) for part in parts)
        for result in map_step(parts):
            for category, message in result.warnings:
                if (category, message) not in warned:
                    warned.add((category, message))
                    warnings.warn(message, category, stacklevel=3)
            for records in result.outputs:
                output.add(records)
                job.add_copies(records.frames, output.describe)
            present |= result.present
            rows_read += result.rows_read
            advance(result.rows_read)
        if schema is None and rows_read:
            _check_spelling(columns or (), present)
        output.is_started = True


def _find_copied_fields(reader: Reader, copy: Copy) -> Schema | None:
    """Return the view's fields, as they read the copy. Its images have been resized already."""
    schema = reader.decoding.schema
    if schema is None or reader.decoding.is_message:
        return schema
    copied = copy.describe().schema or schema
    return {n: copied[n] if isinstance(leaf_of(f), Image) else f for n, f in schema.items()}


def _choose_decoding(
    reader: Reader, schema: Schema | None, columns: Sequence[str] | None
) -> Decoding:
    """Return the decoding of what the function sees, which must be part of the view."""
    if reader.decoding.is_message:
        return reader.decoding.select(columns)
    if schema is not None:
        names = schema if columns is None else select_names(columns, schema)
        return Decoding((reader.decoding.fields or {}) | schema, tuple(names))
    opened = reader.decoding.columns
    if opened is not None and columns is not None:
        columns = select_names(columns, opened, "the source was opened without it")
    return Decoding().select(opened if columns is None else columns)


def _check_spelling(columns: Iterable[str], present: set[str]) -> None:
    """Without a schema, only the whole pass can show that no record has a column."""
    for name in columns:
        if name not in present:
            raise no_such_column(name, present)


def _divide(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """Yield the records in parts of at most `size`."""
    for block in blocks:
        for start in range(0, len(block), size):
            yield block[start : start + size]


class _Output:
    """Describes what has been written so far.

    Attributes:
        is_started: Until it is true, nothing is known of the output, since `fn` may change it all.
    """

    def __init__(self, copy: Copy, schema: Schema | None, class_names: ClassNames) -> None:
        self._copy = copy
        self._view_names = set(schema or ())
        self._is_message = find_message(schema) is not None
        self._schema = OutputSchema(None if self._is_message else schema)
        self._class_names = class_names
        self._changed: set[str] = set()
        self.is_started = False

    def add(self, records: Records) -> None:
        self.is_started = True
        self._schema.add(records.fields)
        self._changed |= records.changed

    def describe(self) -> Description:
        if not self.is_started:
            return Description(class_names=self._class_names)
        source = self._copy.describe()
        schema = source.schema if self._is_message else self._schema.schema()
        if not self._is_message and schema is not None and source.schema is not None:
            schema = self._add_others(schema, source.schema)
        kept = {n: classes for n, classes in source.class_names.items() if n not in self._changed}
        document = source.tfds_features
        if schema is not None and not schema.keys() >= set(source.schema or ()):
            keys = {stored_key(name, field) for name, field in schema.items()}
            document = select_tfds_features(document, keys)
        return Description(schema, kept | self._class_names, document)

    def _add_others(self, schema: Schema, copied: Schema) -> Schema:
        """Add the fields of the features that pass through although the view does not name them."""
        keys = {key_of(name, field) for name, field in schema.items()}
        others = {name: field for name, field in copied.items() if name not in self._view_names}
        for name, field in others.items():
            key = key_of(name, field)
            if key in keys:
                continue
            if name in self._changed and field.default is None:  # `fn` may have set it to None
                field = field._replace(optional=True)
            while name in schema:
                name += "_"
                field = field._replace(key=key.key)
            schema = schema | {name: field}
        return schema
