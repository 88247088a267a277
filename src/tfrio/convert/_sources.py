"""Opening a conversion's source: a `Table` for other formats, or a `Dataset` for each split."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tfrio
from tfrio import Dataset
from tfrio._read.opening import is_auto
from tfrio._records.data_file import ReadOptions
from tfrio._records.folder import Folder
from tfrio._records.markers import refuse_unfinished, refuse_unfinished_source
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._storage import PathLike, locate, natural_key, warn_of_partitions
from tfrio._storage.local import LocalStore
from tfrio._tfds.folder import TfdsFolder
from tfrio.convert._added_columns import with_embedded_files, with_partitions
from tfrio.convert._files import Input, Source, find_inputs, is_path
from tfrio.convert._formats import Format, load
from tfrio.convert._links import check_links
from tfrio.convert._splits import SPLIT_NAME, Splits, name_file_splits
from tfrio.convert._table import ConvertOptions, Misuse, Table
from tfrio.schema._fields import Schema


def find_table_inputs(
    sources: Sequence[Source], format: Format, options: ConvertOptions
) -> list[Input]:
    is_member = None if format.reads_folder else format.is_member
    return find_inputs(sources, is_member, options)


def read_table(
    sources: Sequence[Source], inputs: list[Input], format: Format, options: ConvertOptions
) -> Table:
    """Run a format's reader, and add the columns that folder names and embedded files give."""
    keys = list(dict.fromkeys(key for source in inputs for key in source.partitions))
    # A field that is declared for an embedded column describes the files, and not their paths.
    declared = {name: field for name, field in options.schema.items() if name not in options.embed}
    options = replace(options, schema=declared, partition_keys=keys)
    table: Table = load(format.reader)(inputs, options)
    if keys and table.counts:
        table = with_partitions(table, inputs, options)
    elif options.columns is None:
        typed = os.fspath(sources[0]) if len(sources) == 1 and is_path(sources[0]) else None
        advice = "convert the folder above them"
        warn_of_partitions([source.name for source in inputs], typed, table.schema, advice)
    return with_embedded_files(table, inputs, options) if options.embed else table


def sort_by_split(inputs: list[Input]) -> list[Input]:
    """Return the files with those of each split together, if they are named after splits."""
    names = name_file_splits([source.name for source in inputs])
    if not names:
        return inputs
    by_name = dict(zip(inputs, names, strict=True))
    order = list(dict.fromkeys(names))
    return sorted(inputs, key=lambda source: order.index(by_name[source]))


def count_by_split(table: Table, inputs: list[Input]) -> dict[str, int]:
    """Return the rows of each split, for inputs such as train.csv and test.csv. Otherwise {}."""
    names = name_file_splits([source.name for source in inputs])
    if len(table.counts) != len(names):
        return {}
    sizes: dict[str, int] = {}
    for name, count in zip(names, table.counts, strict=True):
        sizes[name] = sizes.get(name, 0) + count
    return sizes


def declared_fields(schema: SchemaLike, options: ConvertOptions) -> Schema:
    """Return the user's fields for a source that is not TFRecord. Its others are inferred."""
    if is_auto(schema):
        return {}
    return given_schema(schema, options.storage_options) or {}


class RecordSource:
    """TFRecord files, a TFDS folder, or a `Dataset`.

    Args:
        open_options: Further keyword arguments for `tfrio.open`.
    """

    def __init__(
        self,
        sources: Sequence[Source | Dataset],
        schema: SchemaLike,
        options: ConvertOptions,
        open_options: Mapping[str, Any],
    ) -> None:
        self._sources = list(sources)
        self._schema = None if is_auto(schema) else schema
        self._options = options
        self._open_options = open_options
        for source in filter(is_path, sources):
            refuse_unfinished_source(*locate(source, options.storage_options))

    def open_whole(self) -> Dataset:
        first = self._sources[0]
        if not isinstance(first, Dataset):
            whole = self._sources if len(self._sources) > 1 else first
            return self._open(whole, self._options.tfds_split)
        options = self._options
        if self._schema is not None or options.columns is not None or options.tfds_split:
            raise Misuse("a Dataset gets its schema, columns and split from tfrio.open")
        if len(self._sources) > 1:
            raise Misuse("give one Dataset, and no other source with it")
        first._reader.check_ends("convert()")
        return first

    def open_tfds_splits(self) -> Splits:
        """Return the splits of a TFDS folder, or those that `tfds_split` names. Otherwise {}."""
        if not all(map(is_path, self._sources)):
            return {}
        expressions: dict[str, list[str]] = {}
        if self._options.tfds_split in (None, "all"):
            expressions = {name: [name] for name in self._list_tfds_splits()}
        else:
            for term in str(self._options.tfds_split).split("+"):
                expressions.setdefault(term.partition("[")[0].strip(), []).append(term)
        if "all" in expressions or not all(map(SPLIT_NAME.fullmatch, expressions)):
            return {}
        return {n: self._open(self._sources, "+".join(terms)) for n, terms in expressions.items()}

    def open_named_splits(self) -> Splits:
        """Return the splits that file names such as train.tfrecord give. Otherwise {}."""
        if not all(map(is_path, self._sources)) or self._options.tfds_split is not None:
            return {}
        paths = [path for source in filter(is_path, self._sources) for path in self._list(source)]
        groups: dict[str, list[str]] = {}
        for name, path in zip(name_file_splits(paths), paths, strict=False):
            groups.setdefault(name, []).append(path)
        if len(groups) == 1:
            return dict.fromkeys(groups, self.open_whole())
        return {name: self._open(files, None) for name, files in groups.items()}

    def _list(self, source: PathLike) -> list[str]:
        """Return the record files that a folder or a glob stands for, or else the source itself."""
        store, path = locate(source, self._options.storage_options)
        info = store.info(path)
        if info and info.kind == "folder":
            folder = Folder(store, path, ReadOptions())
            names = sorted(filter(folder.is_data, folder.names or ()), key=natural_key)
            return [folder.path_of(name) for name in names]
        if info is None and glob.has_magic(path):
            return list(self._open(source, None).files)
        return [path]

    def _list_tfds_splits(self) -> list[str]:
        store, path = locate(str(self._sources[0]), self._options.storage_options)
        info = store.info(path)
        if info is None or info.kind != "folder":
            return []
        folder = TfdsFolder(store, path)
        splits = folder.listed_splits or folder.named_splits()
        return [name for name, shards in splits.items() if shards]

    def _open(self, source: Any, split: str | None) -> Dataset:
        options = self._options
        dataset = tfrio.open(
            source,
            self._schema,
            split=split,
            columns=options.columns,
            storage_options=options.storage_options,
            on_error=options.on_error,
            **self._open_options,
        )
        files = dataset._reader.list_files().values()
        local = [file.path for file in files if file.is_local and file.has_path and file.can_reread]
        refuse_unfinished(LocalStore(), local)
        for path in local:
            check_links(path, options)
        return dataset
