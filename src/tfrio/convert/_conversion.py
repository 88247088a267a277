"""`convert`. Everything passes through TFRecord, so each format is read once and written once.

other format -> Table -+-> TFRecord, if nothing more is asked
                       +-> a temporary file -+
TFRecord ------------------------------------+-> Dataset -> shuffle -> splits -> any format
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import tfrio
from tfrio import Dataset
from tfrio._dataset.open import with_stored_parts
from tfrio._dataset.plan import OnError
from tfrio._limits import MAX_IMAGE_PIXELS, MAX_RECORD_BYTES
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions
from tfrio._storage.compression import checked_compression
from tfrio._storage.objects import name_of
from tfrio._warnings import warn
from tfrio.convert import _formats, _tfrecord
from tfrio.convert._destinations import (
    PLACEHOLDER,
    Target,
    check_split,
    dest_of,
    refuse_existing,
    split_sizes,
)
from tfrio.convert._files import find_inputs, is_path
from tfrio.convert._formats import Misuse
from tfrio.convert._table import Options, Table, with_schema
from tfrio.convert._tfrecord import Scratch, scratch_for, trimmed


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
    on_error: OnError = "raise",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    overwrite: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> dict[str, int]:
    """Convert a dataset from one format to another, in bounded memory.

    Args:
        src: A path, glob, folder, URL or binary file object, or a list of these.
        dest: A path, URL or binary file object. Each file appears whole or not at all.
        from_format, to_format: "tfrecord", "npz", "npy", "parquet", "jsonl", "csv" or "images", and
            to read also "cifar" or "idx". By default they go by name.
        columns: Keep only these features.
        schema: Fields for some or all of a source's columns; or how to decode a TFRecord source.
        float32: Store float64 columns as the float32 lists that TensorFlow code expects.
        shuffle: A seed. The shuffle is global, and comes before the split.
        split: Shares that add up to 1, as in `{"train": 0.9, "test": 0.1}`. Each name replaces
            `{split}` in `dest`; without that, `a.tfrecord` gives `a-train.tfrecord`.
        shards, max_bytes, compression: As for `tfrio.write`.
        resize: Re-encode a folder's images at this width and height.
        encoding: Of a CSV or JSON Lines source. UTF-8 by default.
        delimiter: Between CSV cells. By default it is found on reading, and a comma on writing.
        decimal: A CSV source's decimal mark, "." or ",", if its numbers leave that open.
        header_line: The line of a CSV source's header, from 1; or 0 if it has none.
        missing: Cells such as "NA" that stand for no value, as an empty cell does.
        on_error, manifest, max_record_bytes: As for `tfrio.open`, for a TFRecord source.
        overwrite: Replace a destination that exists. Otherwise that is a `FileExistsError`.
        progress: Show a progress bar on stderr.
        storage_options: For fsspec, when `src` or `dest` is a URL.

    Returns:
        The number of records that went to each destination.
    """
    sources = list(src) if isinstance(src, list | tuple) else [src]
    given = given_schema(schema, storage_options)
    names = None if columns is None else _strings(columns)
    options = Options(
        given or {}, names, resize, encoding, delimiter, decimal, header_line, _strings(missing)
    )
    from_format = from_format or _formats.source_format(sources)
    compression = checked_compression(compression)
    is_laid_out = bool(shards or max_bytes or split) or compression != "auto"
    to_format = to_format or _formats.dest_format(
        dest, from_format == "tfrecord" and not is_laid_out
    )
    target = Target(to_format, shards, max_bytes, compression, delimiter, storage_options)
    target.check(dest)
    check_reading(from_format, to_format, options, float32)
    shuffle = None if shuffle is None else whole_number("shuffle", shuffle)
    if split is not None:
        check_split(split)

    def dests_of(parts: Iterable[str | None]) -> list[Any]:
        dests = [dest_of(dest, part, target.format) for part in parts]
        for each in () if overwrite else dests:
            refuse_existing(each, storage_options)
        return dests

    # CIFAR brings its own splits, which are not known until it has been looked over.
    may_divide = from_format == "cifar" and not split and is_path(dest)
    may_divide = may_divide and (PLACEHOLDER in os.fspath(dest) or _formats.is_folder(dest))
    dests = [] if may_divide else dests_of(split or [None])
    origin = _name(sources[0])
    is_reordered = shuffle is not None or split is not None
    parts: dict[str, int] = {}

    with scratch_for(origin, progress) as scratch:
        if from_format == "tfrecord":
            dataset = tfrio.open(
                sources if len(sources) > 1 else sources[0],
                given,
                columns=names,
                on_error=on_error,
                manifest=manifest,
                max_record_bytes=max_record_bytes,
                storage_options=storage_options,
            )
            dataset = _prepared(with_stored_parts(dataset), names, target, is_reordered, scratch)
        else:
            member_test = _formats.member_test(from_format)
            inputs = find_inputs(sources, member_test, scratch.folder, storage_options)
            table = _formats.reader(from_format)(inputs, options)
            table = _tfrecord.with_fields(table, options, float32, warns=to_format == "tfrecord")
            if may_divide:
                parts = table.parts
                dests = dests_of(parts)
            else:
                _warn_of_mixing(table, origin, from_format == "images" and bool(split), shuffle)
            if to_format == "tfrecord" and not is_reordered and len(dests) == 1:
                _tfrecord.write_table(table, dests[0], origin, progress, **target.layout)
                return {_name(dests[0]): table.count}
            dataset = scratch.holding(table)

        dataset = target.described(dataset)
        if parts:
            pieces = [_shuffled(piece, shuffle) for piece in _cut(dataset, parts.values())]
        elif split:
            pieces = _cut(_shuffled(dataset, shuffle), split_sizes(split, dataset.count()).values())
        else:
            pieces = [_shuffled(dataset, shuffle)]
        return {
            _name(each): target.write(piece, each, progress)
            for each, piece in zip(dests, pieces, strict=True)
        }


def _prepared(
    dataset: Dataset, columns: list[str] | None, target: Target, must_seek: bool, scratch: Scratch
) -> Dataset:
    """A TFRecord source, able to be read as often as the target needs. A plain copy needs once."""
    is_copy = target.format == "tfrecord"
    if must_seek or columns is not None or target.shards or not is_copy:
        dataset = scratch.rereadable(dataset, must_seek)
    if is_copy and columns is not None:
        return with_schema(scratch.holding(trimmed(dataset, columns)), dataset.schema)
    return dataset


def _warn_of_mixing(table: Table, origin: str, splits_images: bool, shuffle: int | None) -> None:
    if len(table.parts) > 1:
        warn(
            f"{origin} holds {' and '.join(table.parts)}, which the feature 'split' tells apart; "
            f"put {PLACEHOLDER} in the destination to write each on its own"
        )
    if splits_images and shuffle is None:
        warn("the images come class by class, so each split has other classes: add shuffle=")


def _strings(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _name(dest: Any) -> str:
    return os.fspath(dest) if is_path(dest) else name_of(dest)


def _shuffled(dataset: Dataset, seed: int | None) -> Dataset:
    return dataset if seed is None else dataset.shuffle(seed)


def _cut(dataset: Dataset, sizes: Iterable[int]) -> list[Dataset]:
    pieces, start = [], 0
    for size in sizes:
        pieces.append(dataset.skip(start).take(size))
        start += size
    return pieces


def check_reading(format: str, to_format: str, options: Options, float32: bool) -> None:
    """An option that would do nothing is refused."""
    if format not in _formats.READABLE:
        raise Misuse(f"from_format= is one of {', '.join(_formats.READABLE)}, not {format!r}")
    applies = {
        "resize": format == "images",
        "encoding": format in ("csv", "jsonl"),
        "delimiter": "csv" in (format, to_format),
        **dict.fromkeys(("decimal", "header_line", "missing"), format == "csv"),
    }
    for name, does_apply in applies.items():
        if not does_apply and getattr(options, name) not in (None, []):
            raise Misuse(f"{name}= does not apply to a {format} source")
    if float32 and format == "tfrecord":
        raise Misuse("float32= does not apply to a tfrecord source")
    if options.decimal not in (None, ".", ","):
        raise Misuse("decimal= is a point or a comma")
    if (mark := options.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise Misuse("delimiter= is one character, and not a quote or a line ending")
    if options.header_line is not None:
        whole_number("header_line", options.header_line)
    if options.resize is not None:
        width, height = (whole_number("resize", side, 1) for side in options.resize)
        if width * height > MAX_IMAGE_PIXELS or max(width, height) > 65500:
            raise Misuse(f"resize= is past {MAX_IMAGE_PIXELS} pixels, or 65500 to a side")
