"""`convert`. Everything passes through TFRecord, so each format needs one reader and one writer.

other format -> Table -+-> TFRecord, if nothing more is asked
                       +-> a temporary file -+
TFRecord ------------------------------------+-> Dataset -> shuffle -> splits -> any format
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import tfrio
from tfrio import Dataset
from tfrio._hints import hinted
from tfrio._limits import MAX_IMAGE_PIXELS, MAX_RECORD_BYTES
from tfrio._reading import (
    OnError,
    SchemaLike,
    check_ends,
    columns_of,
    given_schema,
    is_auto,
    with_auto_schema,
    with_schema,
    with_stored_parts,
)
from tfrio._row_errors import whole_number
from tfrio._storage import PathLike, StorageOptions, checked_compression, locate, warn_of_partitions
from tfrio._warnings import warn
from tfrio.convert import _destinations, _formats, _tfrecord
from tfrio.convert._added_columns import with_embedded_files, with_partitions
from tfrio.convert._destinations import PLACEHOLDER, display_name
from tfrio.convert._files import find_inputs, is_folder, is_path
from tfrio.convert._formats import FORMATS, TFRECORD, Format, Misuse, Writes
from tfrio.convert._links import list_named_paths
from tfrio.convert._table import Options, Table
from tfrio.convert._tfrecord import Scratch, scratch_for
from tfrio.schema._fields import Schema

_MAX_JPEG_SIDE = 65500


def convert(
    src: Any,
    dest: Any,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    columns: Iterable[str] | None = None,
    schema: SchemaLike = None,
    float32: bool = False,
    shuffle: int | None = None,
    split: Mapping[str, float] | None = None,
    shards: int | None = None,
    max_bytes: int | None = None,
    compression: str | None = "auto",
    resize: tuple[int, int] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    missing: Iterable[str] = (),
    quoting: str | None = None,
    follow_links: bool = False,
    on_error: OnError = "raise",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    overwrite: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
    images: PathLike | None = None,
    label_map: PathLike | None = None,
    embed: Iterable[str] = (),
    image: str | None = None,
    label: str | None = None,
    tfds_split: str | None = None,
) -> dict[str, int]:
    """Convert a dataset from one format to another, in bounded memory.

    Args:
        src: A path, glob, folder, URL or binary file object, or a list of these; or a `Dataset`.
        dest: A path, URL or binary file object. Each file appears whole or not at all.
        from_format, to_format: "tfrecord", "npz", "npy", "parquet", "jsonl", "csv", "images",
            "coco", "voc", "yolo" or "webdataset"; to read also "cifar" or "idx"; to write also
            "tfds". By default they go by name.
        columns: Keep only these features.
        schema: Fields for some or all of a source's columns. For a TFRecord source, the schema to
            decode it with, or "auto" to infer one from its contents.
        float32: Store float64 columns as the float32 lists that TensorFlow code expects.
        shuffle: A seed. The shuffle is global, and comes before the split.
        split: Shares that add up to 1, as in `{"train": 0.9, "test": 0.1}`. Each name replaces
            `{split}` in `dest`; without that, `a.tfrecord` gives `a-train.tfrecord`.
        shards, max_bytes, compression: As for `tfrio.write`.
        resize: Re-encode a folder's images at this width and height.
        encoding: Of a text source. UTF-8 by default.
        delimiter: Between CSV cells. By default it is the header's on reading, and a comma on
            writing.
        decimal: A CSV source's decimal mark, "." or ",", if its numbers leave that open.
        header_line: The line of a CSV source's header, from 1; or 0 if it has none.
        missing: Cells such as "NA" that stand for no value, as an empty cell does.
        quoting: With "none", quote marks in a CSV source are ordinary characters.
        follow_links: Read through links that lead outside the folders that were named.
        on_error, manifest, max_record_bytes: As for `tfrio.open`, for a TFRecord source.
        overwrite: Replace a destination that exists. Otherwise that is a `FileExistsError`.
        progress: Show a progress bar on stderr.
        storage_options: For fsspec, when `src` or `dest` is a URL.
        images: The folder of the files that annotations or `embed` columns name.
        label_map: A `label_map.pbtxt` that fixes the class ids of a detection set.
        embed: Columns of paths. Each path is replaced by the bytes of its file.
        image, label: The features that hold the image and its class, for formats that need them.
        tfds_split: Which split of a TFDS folder to read, as `tfrio.open`'s `split`.

    Returns:
        The number of records that went to each destination.
    """
    sources = list(src) if isinstance(src, list | tuple) else [src]
    options = Options(
        columns=None if columns is None else _strings(columns),
        float32=float32,
        resize=resize,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        header_line=header_line,
        missing=_strings(missing),
        quoting=quoting,
        follow_links=follow_links,
        named_paths=list_named_paths(_local_paths([*sources, images], storage_options)),
        images=images,
        label_map=label_map,
        embed=_strings(embed),
        image=image,
        label=label,
        tfds_split=tfds_split,
        shards=shards,
        max_bytes=max_bytes,
        compression=checked_compression(compression),
        overwrite=overwrite,
        progress=progress,
        storage_options=storage_options,
    )
    source = _formats.source_format(sources, from_format)
    is_laid_out = bool(shards or max_bytes or split) or options.compression != "auto"
    may_be_images = bool(image or label) or (source is TFRECORD and not is_laid_out)
    target = _formats.dest_format(dest, to_format, may_be_images)
    _check_options_apply(options, source, target)
    _check_values(options)
    _check_destination(dest, target, options)
    if split is not None:
        _destinations.check_split(split)
    seed = None if shuffle is None else whole_number("shuffle", shuffle)
    open_options = {
        "on_error": on_error,
        "manifest": manifest,
        "max_record_bytes": max_record_bytes,
    }

    with scratch_for(display_name(sources[0]), progress) as scratch:
        options = replace(options, scratch=scratch.folder)
        job = _Conversion(dest, target, options, open_options, seed, split, scratch)
        if source is TFRECORD:
            return job.from_tfrecord(sources, schema)
        return job.from_table(sources, source, schema)


@dataclass
class _Conversion:
    """One call of `convert`, after its arguments have been checked."""

    dest: Any
    target: Format
    options: Options
    open_options: Mapping[str, Any]
    seed: int | None
    shares: Mapping[str, float] | None
    scratch: Scratch

    @property
    def is_reordered(self) -> bool:
        return self.seed is not None or self.shares is not None

    def from_tfrecord(self, sources: list[Any], schema: SchemaLike) -> dict[str, int]:
        parts: dict[str | None, tuple[Any, str | None]] = {}
        is_opened = isinstance(sources[0], Dataset)
        if self.target.writes is Writes.FOLDER_OF_SPLITS and not (self.shares or is_opened):
            parts = _formats.load("_tfds.source_splits")(sources, self.options)
        dests = self._dests(parts or self.shares or ())
        whole = sources if len(sources) > 1 else sources[0]
        splits: dict[str | None, Dataset] = {}
        for name, (source, split) in (parts or {None: (whole, self.options.tfds_split)}).items():
            dataset = self._prepared(self._opened(source, schema, split), is_auto(schema))
            pieces = self._splits(dataset, {})
            splits |= {name: pieces[None]} if parts else pieces
        written = self._write(splits, dests)
        if self.target.writes is Writes.FILE:
            _tfrecord.mention_auto_schema(dataset)
        return written

    def _opened(self, source: Any, schema: SchemaLike, split: str | None) -> Dataset:
        options, schema = self.options, None if is_auto(schema) else schema
        if isinstance(source, Dataset):
            if schema is not None or options.columns is not None or split is not None:
                raise Misuse("a Dataset gets its schema, columns and split from tfrio.open")
            check_ends(source, "convert()")
            return source
        return tfrio.open(
            source,
            schema,
            split=split,
            columns=options.columns,
            storage_options=options.storage_options,
            **self.open_options,
        )

    def _prepared(self, opened: Dataset, infers: bool) -> Dataset:
        """A TFRecord source, ready to be read as often, and in whatever order, as is needed."""
        if self.options.source is None:
            self.options = replace(self.options, source=opened)
        columns, dataset = columns_of(opened), with_stored_parts(opened)
        is_read_once = self.target is TFRECORD and columns is None and not self.options.shards
        if self.is_reordered or infers or not is_read_once:
            dataset = self.scratch.rereadable(dataset, must_seek=self.is_reordered)
        if infers:  # last, since a copy would not check each record against the schema
            dataset = with_auto_schema(dataset)
        if self.target.copies_payloads and columns is not None:
            return self.scratch.trimmed(dataset, columns)
        return dataset

    def from_table(self, sources: list[Any], source: Format, schema: SchemaLike) -> dict[str, int]:
        options = replace(self.options, schema=_declared(schema, self.options))
        keeps_parts = source.has_parts and not self.shares and self._has_room_for_parts()
        # A source's own splits are not known until it has been looked at.
        dests = {} if keeps_parts else self._dests(self.shares or ())
        table = _read_table(sources, source, options)
        table = _tfrecord.with_fields(table, options, warns=self.target.copies_payloads)
        if keeps_parts:
            dests = self._dests(table.parts)
        else:
            self._warn_of_mixing(table, source)

        if self.target is TFRECORD and not self.is_reordered and len(dests) == 1:
            [dest] = dests.values()
            _tfrecord.write_table(table, dest, self.scratch.origin, options)
            written = {display_name(dest): table.count}
        else:
            parts = table.parts if keeps_parts else {}
            dataset = self.scratch.holding(table)
            if parts and self.target.writes is Writes.FOLDER:  # each folder is named for its split
                others = {name: f for name, f in (dataset.schema or {}).items() if name != "split"}
                dataset = with_schema(dataset, others)
            written = self._write(self._splits(dataset, parts), dests)
        if self.target is TFRECORD:
            _destinations.write_beside(table.beside, list(dests.values()), options)
        return written

    def _has_room_for_parts(self) -> bool:
        return (
            _destinations.has_placeholder(self.dest)
            or is_folder(self.dest)
            or self.target.writes is Writes.FOLDER_OF_SPLITS
        )

    def _dests(self, splits: Iterable[str | None]) -> dict[str | None, Any]:
        """Where each split goes. All are checked before any is written."""
        names = list(splits) or [None]
        dests = {name: _destinations.dest_of(self.dest, name, self.target) for name in names}
        for dest in () if self.options.overwrite else dests.values():
            _destinations.refuse_existing(dest, self.options.storage_options)
        return dests

    def _splits(self, dataset: Dataset, parts: Mapping[str, int]) -> dict[str | None, Dataset]:
        """A source's own splits are shuffled separately. `split=` divides after one shuffle."""
        if not self.target.copies_payloads:
            dataset = _tfrecord.described(dataset, self.target.needs_schema)
        if parts:
            return {name: self._shuffled(part) for name, part in _cut(dataset, parts).items()}
        if self.shares:
            sizes = _destinations.split_sizes(self.shares, dataset.count())
            return _cut(self._shuffled(dataset), sizes)
        return {None: self._shuffled(dataset)}

    def _shuffled(self, dataset: Dataset) -> Dataset:
        return dataset if self.seed is None else dataset.shuffle(self.seed)

    def _write(
        self, splits: Mapping[str | None, Dataset], dests: Mapping[str | None, Any]
    ) -> dict[str, int]:
        return _destinations.write_splits(splits, dests, self.target, self.options)

    def _warn_of_mixing(self, table: Table, source: Format) -> None:
        if len(table.parts) > 1:
            told = ", which the feature 'split' tells apart" if "split" in table.schema else ""
            warn(
                f"{self.scratch.origin} holds {' and '.join(table.parts)}{told}; "
                f"put {PLACEHOLDER} in the destination to write each on its own"
            )
        if source.name == "images" and self.shares and self.seed is None:
            cause = "the images come class by class, so each split has other classes"
            warn(hinted(cause, "add {}", "shuffle="))


def _read_table(sources: list[Any], format: Format, options: Options) -> Table:
    """Run a format's reader, and add the columns that folder names and embedded files give."""
    is_member = None if format.reads_folder else format.matches
    inputs = find_inputs(sources, is_member, options.scratch, options.storage_options)
    keys = list(dict.fromkeys(key for source in inputs for key in source.partitions))
    # A field that is declared for an embedded column describes the files, and not their paths.
    declared = {name: field for name, field in options.schema.items() if name not in options.embed}
    options = replace(options, schema=declared, partition_keys=keys)
    table = _formats.load(format.reader)(inputs, options)
    if keys and table.counts:
        table = with_partitions(table, inputs, options)
    elif options.columns is None:
        typed = os.fspath(sources[0]) if len(sources) == 1 and is_path(sources[0]) else None
        advice = "convert the folder above them"
        warn_of_partitions([source.name for source in inputs], typed, table.schema, advice)
    return with_embedded_files(table, inputs, options) if options.embed else table


def _declared(schema: SchemaLike, options: Options) -> Schema:
    """The user's fields for a source that is not TFRecord. Its other fields are always inferred."""
    return {} if is_auto(schema) else given_schema(schema, options.storage_options) or {}


def _local_paths(places: list[Any], storage_options: StorageOptions) -> list[str]:
    located = [locate(place, storage_options) for place in places if is_path(place)]
    return [path for store, path in located if store.is_local]


def _strings(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _cut(dataset: Dataset, sizes: Mapping[str, int]) -> dict[str | None, Dataset]:
    pieces: dict[str | None, Dataset] = {}
    start = 0
    for name, size in sizes.items():
        pieces[name] = dataset.skip(start).take(size)
        start += size
    return pieces


# The checks below run before any work is done.


def _check_options_apply(options: Options, source: Format, target: Format) -> None:
    """Refuse an option that would do nothing."""
    for name, value in vars(options).items():
        readers = [f.name for f in FORMATS.values() if name in f.read_options]
        writers = [f.name for f in FORMATS.values() if name in f.write_options]
        is_unset = value is None or value is False or value in ([], "auto")
        if is_unset or not (readers or writers) or source.name in readers or target.name in writers:
            continue
        if name == "compression":
            raise Misuse(f"{target.name} does not take {value} compression")
        uses = [f"reading {', '.join(readers)}"] * bool(readers)
        uses += [f"writing {', '.join(writers)}"] * bool(writers)
        advice = "{} does not apply" if readers else "{} is for another destination"
        cause = f"this converts {source.name} to {target.name}"
        raise Misuse(hinted(cause, f"{advice} (use it for {' or '.join(uses)})", f"{name}="))
    if options.images is not None and "embed" in source.read_options and not options.embed:
        advice = "{} goes with {}, which names the column of paths"
        raise Misuse(hinted(f"the source is {source.name}", advice, "images=", "embed="))


def _check_values(options: Options) -> None:
    if options.decimal not in (None, ".", ","):
        cause = f"{options.decimal!r} is not a decimal mark"
        raise Misuse(hinted(cause, "{} is a point or a comma", "decimal="))
    if (mark := options.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
        advice = "{} is one character, and not a quote or a line ending"
        raise Misuse(hinted(f"{mark!r} cannot separate cells", advice, "delimiter="))
    if options.quoting not in (None, "none"):
        cause = f"{options.quoting!r} is not a way of quoting"
        raise Misuse(hinted(cause, "{} takes only none", "quoting="))
    if options.header_line is not None:
        whole_number("header_line", options.header_line)
    if options.resize is not None:
        width, height = (whole_number("resize", side, 1) for side in options.resize)
        if width * height > MAX_IMAGE_PIXELS or max(width, height) > _MAX_JPEG_SIDE:
            advice = f"{{}} takes at most {MAX_IMAGE_PIXELS} pixels, and {_MAX_JPEG_SIDE} to a side"
            raise Misuse(hinted(f"{width}x{height} is too large", advice, "resize="))


def _check_destination(dest: Any, target: Format, options: Options) -> None:
    limits = [name for name in ("shards", "max_bytes") if getattr(options, name) is not None]
    for name in limits:
        whole_number(name, getattr(options, name), 1)
        if not is_path(dest):
            raise Misuse(hinted("a stream is one file", "{} is for writing to a path", f"{name}="))
    if len(limits) > 1:
        advice = "give {} or {} but not both"
        raise Misuse(hinted("two options set the shards' sizes", advice, "shards=", "max_bytes="))
    if target is not TFRECORD and options.compression not in ("auto", "gzip", None):
        raise Misuse(f"{target.name} does not take {options.compression} compression")
    is_local = is_path(dest) and locate(dest, options.storage_options)[0].is_local
    if target.writes_folder and not is_local:
        raise Misuse(f"the format {target.name} is written to a local folder")
    _formats.load(target.writer)  # its extra may be missing
