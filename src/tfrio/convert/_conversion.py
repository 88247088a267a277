"""`convert`. Everything passes through TFRecord, so each format needs one reader and one writer.

other format -> Table -+-> TFRecord, if nothing more is asked
                       +-> a temporary file -+
TFRecord ------------------------------------+-> Dataset -> `_arrange` -> any format
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfrio import Dataset, FormatError
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._read.auto import with_auto_schema
from tfrio._read.opening import is_auto
from tfrio._read.plan import OnError
from tfrio._records.schemas import SchemaLike
from tfrio._row_errors import whole_number
from tfrio._storage import PathLike, StorageOptions, checked_compression, locate
from tfrio._warnings import warn
from tfrio.convert import _formats
from tfrio.convert._box_columns import mention_boxes
from tfrio.convert._checks import check_arguments
from tfrio.convert._choosing import Choice
from tfrio.convert._destinations import PLACEHOLDER, Destinations, display_name, has_placeholder
from tfrio.convert._files import Dest, Input, is_folder, is_path
from tfrio.convert._formats import TFRECORD, Format, Writes
from tfrio.convert._links import list_named_paths
from tfrio.convert._scratch import Scratch, open_scratch
from tfrio.convert._sources import (
    RecordSource,
    count_by_split,
    declared_fields,
    find_table_inputs,
    read_table,
    sort_by_split,
)
from tfrio.convert._splits import (
    SPLIT_FEATURE,
    TRAIN,
    Splits,
    check_division,
    cut,
    divide,
    drop_split_feature,
    may_have_split_feature,
    name_splits,
    separate_by_feature,
    share_class_names,
    split_in_name,
)
from tfrio.convert._table import ConvertOptions, Misuse, Table, is_under
from tfrio.convert._tfrecord import (
    describe_alike,
    mention_auto_schema,
    with_fields,
    write_table,
)
from tfrio.convert._views import has_records, with_stored_parts
from tfrio.schema._fields import Image, find_message, leaf_of


def convert(
    src: Any,
    dest: Any,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    columns: Iterable[str] | None = None,
    schema: SchemaLike = None,
    float32: bool = False,
    where: str | Iterable[str] = (),
    drop_duplicates: str | Iterable[str] | None = None,
    shuffle: int | None = None,
    limit: int | None = None,
    split: Mapping[str, float] | None = None,
    group: str | None = None,
    stratify: str | None = None,
    shards: int | None = None,
    max_records: int | None = None,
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
    exif: Literal["apply", "ignore"] | None = None,
    masks: bool = False,
    embed: Iterable[str] = (),
    image: str | None = None,
    label: str | None = None,
    tfds_split: str | None = None,
) -> dict[str, int]:
    """Convert a dataset from one format to another, in bounded memory.

    Args:
        src: A path, glob, folder, URL or binary file object, or a list of these; or a `Dataset`.
        dest: A path, URL or binary file object. Nothing appears until all is written.
        from_format, to_format: "tfrecord", "npz", "npy", "parquet", "jsonl", "csv", "images",
            "coco", "voc", "yolo", "boxes" or "webdataset"; to read also "text", "files", "cifar",
            "idx" or "tensorboard"; to write also "tfds" or "rlds". By default they go by name.
        columns: Keep only these features.
        schema: Fields for some or all of a source's columns. For a TFRecord source, the schema to
            decode it with, or "auto" to infer one from its contents.
        float32: Store float64 columns as the float32 lists that TensorFlow code expects.
        where: Conditions such as "age>=40" or "label=cat", which a record must all meet.
        drop_duplicates: Keep the first record with each value of these features, or with "*" of
            all that are written.
        shuffle: A seed for a global shuffle.
        limit: Keep at most this many records. The order is `where`, `drop_duplicates`, `shuffle`,
            `limit` and `split`, within each of the source's own splits.
        split: Shares that add up to 1, as in `{"train": 0.9, "test": 0.1}`. Each name replaces
            `{split}` in `dest`; without that, `a.tfrecord` gives `a-train.tfrecord`. Of a source
            with splits of its own, only train is divided.
        group, stratify: A feature, with which `Dataset.random_split` makes the split. Its seed is
            that of `shuffle`, or 0.
        shards, max_records, max_bytes, compression: As for `tfrio.write`.
        resize: Re-encode the images of a folder or of records at this width and height.
        encoding: Of a text source. UTF-8 by default.
        delimiter: Between CSV cells. By default it is the header's on reading, and a comma on
            writing.
        decimal: A CSV source's decimal mark, "." or ",", if its numbers leave that open.
        header_line: The line of a CSV source's header, from 1; or 0 if it has none.
        missing: Cells such as "NA" that stand for no value, as an empty cell does.
        quoting: With "none", quote marks in a CSV source are ordinary characters. With
            "standard", they enclose cells. It is needed only if a file can be read both ways.
        follow_links: Read through links that lead outside the folders that were named.
        on_error, manifest, max_record_bytes: As for `tfrio.open`, for a TFRecord source.
            A detection source also skips annotations whose image is missing.
        overwrite: Replace a destination that exists. Otherwise that is a `FileExistsError`.
        progress: Show a progress bar on stderr.
        storage_options: For fsspec, when `src` or `dest` is a URL.
        images: The folder of the files that annotations or `embed` columns name.
        label_map: A `label_map.pbtxt` that fixes the class ids of a detection set or a folder.
        exif: Whether boxes were drawn on the image as its EXIF tag turns it, where the annotations
            leave that open.
        masks: Also convert COCO's polygons and RLE, as `image/object/mask`.
        embed: Columns of paths. Each path is replaced by the bytes of its file.
        image, label: The features that hold the image and its class, for formats that need them.
        tfds_split: Which split of a TFDS folder to read, as `tfrio.open`'s `split`.

    Returns:
        The number of records that went to each destination.
    """
    sources = list(src) if isinstance(src, list | tuple) else [src]
    options = ConvertOptions(
        columns=None if columns is None else _strings(columns),
        from_format=from_format,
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
        exif=exif,
        masks=masks,
        on_error=on_error,
        embed=_strings(embed),
        image=image,
        label=label,
        tfds_split=tfds_split,
        shards=shards,
        max_records=max_records,
        max_bytes=max_bytes,
        compression=checked_compression(compression),
        overwrite=overwrite,
        progress=progress,
        storage_options=storage_options,
    )
    has_message = isinstance(schema, Mapping) and find_message(dict(schema)) is not None
    wants_table = _formats.is_table(dest, to_format) and not has_message
    source = _formats.source_format(sources, from_format, wants_table)
    is_laid_out = bool(shards or max_records or max_bytes or split) or options.compression != "auto"
    may_be_images = bool(image or label) or (source is TFRECORD and not is_laid_out)
    target = _formats.dest_format(dest, to_format, may_be_images)
    check_arguments(dest, source, target, options)
    distinct = None if drop_duplicates is None else _strings(drop_duplicates)
    choice = Choice(_strings(where), distinct, limit, progress)
    check_division(split, group, stratify)
    seed = None if shuffle is None else whole_number("shuffle", shuffle)
    if seed is None and split and source.name in ("images", "files"):  # they come class by class
        seed = 0

    with open_scratch(display_name(sources[0]), progress) as scratch:
        options = replace(options, scratch=scratch.folder)
        job = _Conversion(dest, target, options, choice, seed, split, group, stratify, scratch)
        if source is not TFRECORD:
            return job.from_table(sources, source, schema)
        open_options = {"manifest": manifest, "max_record_bytes": max_record_bytes}
        job.check_early(may_have_splits=True)
        records = RecordSource(sources, schema, job.source_options, open_options)
        return job.from_records(records, schema)


@dataclass
class _Conversion:
    """One call of `convert`, after its arguments have been checked."""

    dest: Dest
    target: Format
    options: ConvertOptions
    choice: Choice
    seed: int | None
    shares: Mapping[str, float] | None
    group: str | None
    stratify: str | None
    scratch: Scratch

    @property
    def source_options(self) -> ConvertOptions:
        """The options for reading, whose `columns` include the features that others name."""
        columns = self.options.columns
        if columns is None:
            return self.options
        named = filter(None, [*self.choice.features, self.group, self.stratify])
        others = [name for name in named if not any(is_under(name, kept) for kept in columns)]
        return replace(self.options, columns=[*columns, *dict.fromkeys(others)])

    # The steps

    def from_records(self, source: RecordSource, schema: SchemaLike) -> dict[str, int]:
        opened = self._open_splits(source)
        splits = {name: with_stored_parts(dataset) for name, dataset in opened.items()}
        if not is_auto(schema):
            splits = {name: self._skip_damage_only(dataset) for name, dataset in splits.items()}
        if None in splits and self._looks_for_splits and may_have_split_feature(splits[None]):
            splits = self._separate_by_feature(splits[None])
        destinations = self._plan(splits)
        splits = {name: self._prepare(dataset, is_auto(schema)) for name, dataset in splits.items()}
        _refuse_if_all_skipped(opened, splits)
        written = destinations.write(self._arrange(splits, self.options.resize))
        if self.target.writes is Writes.FILE and not self.target.uses_auto_types:
            mention_auto_schema(next(iter(splits.values())))
        return written

    def from_table(self, sources: list[Any], format: Format, schema: SchemaLike) -> dict[str, int]:
        self.check_early(may_have_splits=format.has_parts)
        options = replace(self.source_options, schema=declared_fields(schema, self.options))
        if self._looks_for_splits and not format.has_parts:
            options = replace(options, spare_columns=[SPLIT_FEATURE])
        inputs = find_table_inputs(sources, format, options)
        if self._looks_for_splits:
            inputs = sort_by_split(inputs)
        table = read_table(sources, inputs, format, options)
        is_unasked_csv = format.name == "csv" and options.from_format is None
        if is_unasked_csv and not options.embed and not self.target.uses_auto_types:
            mention_boxes(table.schema, inputs[0].name)
        table = with_fields(table, options, warns=self.target.copies_payloads)
        sizes = self._choose_parts(table, inputs)
        if not sizes and self._looks_for_splits and SPLIT_FEATURE in table.schema:
            splits = self._separate_by_feature(self.scratch.hold(table))
            return self._plan(splits, table.beside).write(self._arrange(splits))

        destinations = self._plan(sizes, table.beside)
        is_chosen = self.choice.reads_values or self.choice.limit is not None
        is_changed = self._is_reordered or is_chosen or bool(self._list_unwanted(table.schema))
        if self.target is TFRECORD and not is_changed and len(sizes) <= 1:
            origin = self.scratch.origin
            return destinations.write_one(lambda dest: write_table(table, dest, origin, options))
        dataset = self.scratch.hold(table)
        return destinations.write(self._arrange(cut(dataset, sizes) if sizes else {None: dataset}))

    def _arrange(self, splits: Splits, size: tuple[int, int] | None = None) -> Splits:
        """Choose, shuffle and divide the records, and give their images `size` if there is one."""
        has_own_splits = None not in splits
        if self.target.writes_folder and "label_map" not in self.target.write_options:
            splits = share_class_names(splits)  # detection formats number their classes anew
        splits = self.choice.keep_matching(splits)
        splits = self.choice.keep_distinct(splits, self.options.columns)
        if self.seed is None:  # the records past the limit then need not be read at all
            splits = self.choice.keep_first(splits)
        if not self.target.copies_payloads:
            splits = describe_alike(splits, self.target)
        if self._is_reordered:
            splits = {name: self.scratch.make_rereadable(splits[name], True) for name in splits}
        if self.seed is not None:
            splits = {name: dataset.shuffle(self.seed) for name, dataset in splits.items()}
            splits = self.choice.keep_first(splits)
        if size:
            from tfrio.convert._resizing import resize_records  # it loads protobuf

            splits = resize_records(splits, size, self.options, self.scratch)
        if self.shares:
            splits = divide(splits, self.shares, self.seed or 0, self.group, self.stratify)
        splits = {name: self._keep_columns(dataset) for name, dataset in splits.items()}
        if has_own_splits and self.target.writes in (Writes.FOLDERS, Writes.FILES_AMONG_IMAGES):
            splits = {name: drop_split_feature(dataset) for name, dataset in splits.items()}
        return splits

    def _list_unwanted(self, names: Iterable[str]) -> list[str]:
        """Return the features that are not among the user's `columns`."""
        columns = self.options.columns
        if columns is None:
            return []
        return [name for name in names if not any(is_under(name, kept) for kept in columns)]

    def _keep_columns(self, dataset: Dataset) -> Dataset:
        """Return the records without the features that were read only to choose or divide them."""
        reader = dataset._reader
        names = list(dataset.schema or self.source_options.columns or ())
        read_for_options = [SPLIT_FEATURE, *(self.source_options.columns or ())]
        spare = self._list_unwanted(read_for_options)
        unwanted = self._list_unwanted(n for n in names if any(is_under(n, s) for s in spare))
        kept = [name for name in names if name not in unwanted]
        if kept == names:
            return dataset
        dataset = Dataset(reader.with_decoding(reader.decoding.select(kept)))
        if self.target.copies_payloads and self.target is not TFRECORD:
            return self.scratch.save(dataset, keeps_undescribed=True)
        return dataset

    # Whether the source's own splits are kept apart

    @property
    def _is_reordered(self) -> bool:
        return self.seed is not None or self.shares is not None

    @property
    def _looks_for_splits(self) -> bool:
        """Whether names of files, or a feature `split`, count as the source's own splits."""
        return bool(self.shares) or has_placeholder(self.dest) or self.target.writes_folder

    def _keeps(self, own: Collection[str | None]) -> bool:
        """Return whether the source's own splits are written under their names."""
        if len(own) > 1:
            return self._looks_for_splits
        if not own or self.shares:  # the shares replace the name of a single split
            return False
        return has_placeholder(self.dest) or self.target.writes is Writes.FOLDER_OF_SPLITS

    def _open_splits(self, source: RecordSource) -> Splits:
        if not self._looks_for_splits:
            return {None: source.open_whole()}
        own = source.open_tfds_splits() or source.open_named_splits()
        if not own:
            return {None: source.open_whole()}
        return own if self._keeps(own) else {None: next(iter(own.values()))}

    def _separate_by_feature(self, whole: Dataset) -> Splits:
        if whole._reader.skips or not whole._reader.can_reread:  # damage is then reported once
            whole = self.scratch.copy_payloads(whole)
        return separate_by_feature(whole) or {None: whole}

    def _choose_parts(self, table: Table, inputs: list[Input]) -> dict[str, int]:
        """Return the sizes of the table's own splits, or {} if they are not kept apart."""
        if table.parts and is_folder(self.dest):
            return table.parts
        own = table.parts or count_by_split(table, inputs)
        if self._keeps(own):
            return own
        if len(table.parts) > 1:
            self._check_mixing(table)
        return {}

    def _check_mixing(self, table: Table) -> None:
        """Tell of splits that go to one file. That file must not pass for the train split."""
        cause = f"{self.scratch.origin} holds {' and '.join(table.parts)}"
        advice = f"put {PLACEHOLDER} in the destination to write each on its own"
        name = os.path.basename(display_name(self.dest))
        if split_in_name(name) == TRAIN:
            raise Misuse(f"{cause}, which would all end up in {name}; {advice}")
        if SPLIT_FEATURE in table.schema:
            cause += f", which the feature {SPLIT_FEATURE!r} tells apart"
        warn(f"{cause}; {advice}")

    # Destinations, and temporary copies

    def check_early(self, may_have_splits: bool) -> None:
        """Refuse what is in the way before the source is looked at, if its names are known."""
        is_open = has_placeholder(self.dest) or self.target.writes_folder
        if self.shares or not (is_open or (may_have_splits and is_folder(self.dest))):
            self._plan(())

    def _plan(
        self, own: Collection[str | None], beside: Mapping[str, bytes] | None = None
    ) -> Destinations:
        names = name_splits(own, self.shares)
        beside = beside if self.target is TFRECORD else None
        return Destinations(self.dest, names, self.target, self.options, beside)

    def _skip_damage_only(self, dataset: Dataset) -> Dataset:
        """Return all intact records, of any message, if the conversion reads no feature."""
        reader = dataset._reader
        if not reader.skips or self.target is not TFRECORD:
            return dataset
        is_decoded = dataset.schema is not None or reader.decoding.columns is not None
        is_chosen = self.choice.reads_values or self.group or self.stratify
        if is_decoded or is_chosen or self.options.resize:
            return dataset
        intact = self.scratch.copy_payloads(dataset, keeps_any=True)
        if self._looks_for_splits:
            first = next(iter(Dataset(intact._reader.without_reports()).take(1)), {})
            if SPLIT_FEATURE in first:
                return intact
        return Dataset(replace(intact._reader, on_error="raise"))

    def _prepare(self, dataset: Dataset, infers: bool) -> Dataset:
        """Return records that can be read as often, and in whatever order, as is needed."""
        must_save = dataset._reader.skips or self._differs_from_stored(dataset)
        is_read_again = self._is_reordered or self.choice.reads_values or self.options.shards
        is_read_once = self.target is TFRECORD and not is_read_again
        if infers or not (must_save or is_read_once):
            dataset = self.scratch.make_rereadable(dataset)
        if infers:
            dataset = Dataset(with_auto_schema(dataset._reader))
        if must_save:
            return self.scratch.save(dataset, keeps_undescribed=self.target.copies_payloads)
        return dataset

    def _differs_from_stored(self, dataset: Dataset) -> bool:
        """Return whether the target's writer would take stored bytes that are not what is read."""
        if self.target is TFRECORD:  # its writer saves any view
            return False
        reader = dataset._reader
        if reader.decoding.is_message:
            return False
        fields = map(leaf_of, (dataset.schema or {}).values())
        if any(isinstance(field, Image) and field.resize for field in fields):
            return True
        is_declared = dataset.schema not in (None, reader.description.schema)
        return self.target.copies_payloads and (reader.decoding.columns is not None or is_declared)


def _refuse_if_all_skipped(opened: Splits, kept: Splits) -> None:
    skipping = [dataset._reader for dataset in opened.values() if dataset._reader.skips]
    sizes = [file.size for reader in skipping for file in reader.list_files().values()]
    if any(size != 0 for size in sizes) and not any(map(has_records, kept.values())):
        raise FormatError("none of its records could be read, so nothing was written")


def _local_paths(places: list[Any], storage_options: StorageOptions) -> list[str]:
    located = [locate(place, storage_options) for place in places if is_path(place)]
    return [path for store, path in located if store.is_local]


def _strings(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
