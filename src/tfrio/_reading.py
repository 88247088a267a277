"""What adapters and converters may use of the reading side, beyond the public API.

The command, `convert`, `compat`, `torch`, `spark` and `transform` import this module instead of
the modules behind it, and never touch a `Dataset`'s private members. It offers:

    facts about a dataset    files_of, known_length, columns_of, skips_damage, check_ends, ...
    another way to decode    with_schema, with_stored_parts
    a pass over the records  blocks, block_batches, decoded_blocks, column_batches, Pass
    resuming, for a loader   batches_from, examples_from, resumption_of, at_epoch, worker_share
    progress                 watched, Progress, progress_bar

It also passes on the names of the codec and of the wire format that those callers need.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tfrio._columns import Batch
from tfrio._dataset import Dataset
from tfrio._example.decode.decoder import (
    DecodedColumns,
    Decoder,
    SchemaDecoder,
    load,
    load_steps,
    naming,
)
from tfrio._example.decode.schemaless import (
    STEPS_SUFFIX,
    SchemalessDecoder,
    names_of,
    no_such_column,
)
from tfrio._example.decode.shapes import for_each, nested
from tfrio._example.feature_lists import (
    MIXED,
    FeatureKey,
    Lists,
    StepLists,
    Stored,
    TooSparse,
    Wanted,
)
from tfrio._example.images import (
    PNG_SIGNATURE,
    check_decodable,
    decode_image,
    encoded_shape,
    open_image,
)
from tfrio._example.parse import parse
from tfrio._example.tensors import decode_tensor
from tfrio._read import auto
from tfrio._read.decoding import Decoding
from tfrio._read.files import Files
from tfrio._read.loop import DecodedBlock
from tfrio._read.opening import is_auto
from tfrio._read.plan import HeldLosses, OnError
from tfrio._read.progress import Progress, progress_bar
from tfrio._read.reader import FileFacts
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._survey.content import Look, look_of, look_of_payload
from tfrio._survey.pictures import (
    OBJECT_PREFIX,
    Example,
    class_name,
    flat_values,
    image_feature,
    label_feature,
    other_formats_in,
    picture_of,
    thumbnail,
)
from tfrio._survey.profile import Profile
from tfrio._wire.block import BLOCK_BYTES, Block
from tfrio._wire.ranges import (
    Flags,
    Ints,
    Spans,
    Values,
    object_array,
    offsets_from_lengths,
    owners,
)
from tfrio.schema._description import common_schema
from tfrio.schema._fields import Schema

__all__ = [
    "BLOCK_BYTES",
    "MIXED",
    "OBJECT_PREFIX",
    "PNG_SIGNATURE",
    "STEPS_SUFFIX",
    "Block",
    "DecodedColumns",
    "Decoder",
    "Example",
    "FeatureKey",
    "Flags",
    "HeldLosses",
    "Ints",
    "Lists",
    "Look",
    "OnError",
    "Pass",
    "Profile",
    "Progress",
    "SchemaDecoder",
    "SchemaLike",
    "SchemalessDecoder",
    "Spans",
    "StepLists",
    "Stored",
    "TooSparse",
    "Values",
    "Wanted",
    "block_batches",
    "blocks",
    "check_decodable",
    "check_ends",
    "class_name",
    "column_batches",
    "columns_of",
    "common_schema",
    "decode_image",
    "decode_tensor",
    "decoded_blocks",
    "encoded_shape",
    "files_of",
    "flat_values",
    "for_each",
    "given_schema",
    "has_random_access",
    "image_feature",
    "is_auto",
    "known_length",
    "label_feature",
    "load",
    "load_steps",
    "look_of",
    "look_of_payload",
    "names_of",
    "naming",
    "nested",
    "no_such_column",
    "object_array",
    "offsets_from_lengths",
    "open_image",
    "other_formats_in",
    "owners",
    "parse",
    "picture_of",
    "progress_bar",
    "record_batches",
    "selection_of",
    "skips_damage",
    "survey_of",
    "tfds_features_of",
    "thumbnail",
    "uncut_files",
    "watched",
    "with_auto_schema",
    "with_encoded_images",
    "with_schema",
    "with_stored_parts",
]


def files_of(dataset: Dataset) -> dict[int, FileFacts]:
    return dataset._reader.list_files()


def uncut_files(split: Dataset) -> list[FileFacts]:
    """The files that one of the results of `Dataset.splits` holds whole."""
    if not isinstance(plan := split._reader.plan, Files):
        return []
    files = files_of(split)
    return [files[part.number] for part in plan.pieces if part.size == part.data.file.info.size]


def known_length(dataset: Dataset) -> int | None:
    return dataset._reader.known_length


def has_random_access(dataset: Dataset) -> bool:
    return not dataset._reader.plan.why_not_indexable()


def columns_of(dataset: Dataset) -> Sequence[str] | None:
    columns = dataset._reader.decoding.columns
    return None if columns is None else list(columns)


def tfds_features_of(dataset: Dataset) -> Any:
    return dataset._reader.description.tfds_features


def skips_damage(dataset: Dataset) -> bool:
    return dataset._reader.skips


def check_ends(dataset: Dataset, what: str) -> None:
    dataset._reader.check_ends(what)


def survey_of(dataset: Dataset, content: bool = False) -> Any:
    return auto.survey_records(dataset._reader, content)


def selection_of(dataset: Dataset) -> Any:
    return lambda schema: dataset._reader.decoding.with_schema(schema).new_decoder()


def with_auto_schema(dataset: Dataset) -> Dataset:
    return Dataset(auto.with_auto_schema(dataset._reader))


def with_stored_parts(dataset: Dataset) -> Dataset:
    return Dataset(auto.with_stored_parts(dataset._reader))


def with_encoded_images(dataset: Dataset) -> Dataset:
    reader = dataset._reader
    return Dataset(reader.with_decoding(reader.decoding.with_encoded_images()))


def with_schema(
    dataset: Dataset, schema: Schema | None, columns: Sequence[str] | None = None
) -> Dataset:
    reader = dataset._reader
    decoding = Decoding().select(columns) if schema is None else reader.decoding.with_schema(schema)
    return Dataset(reader.with_decoding(decoding))


def watched(dataset: Dataset, progress: Progress) -> Dataset:
    return Dataset(replace(dataset._reader, progress=progress))


class Pass:
    def __init__(self, dataset: Dataset, batch_size: int = 1) -> None:
        self._reader = dataset._reader
        self._run = self._reader.start(batch_size)
        self.losses = self._run.losses

    def blocks(self) -> Iterator[Block]:
        return self._reader.blocks(self._run)

    def block_batches(self) -> Iterator[Block]:
        return self._reader.block_batches(self._run)

    def column_batches(self, blocks: Iterable[Block]) -> Iterator[tuple[Batch, int]]:
        return self._reader.column_batches(self._run, blocks)


def blocks(dataset: Dataset) -> Iterator[Block]:
    return dataset._reader.blocks()


def block_batches(dataset: Dataset, size: int) -> Iterator[Block]:
    return Pass(dataset, size).block_batches()


def column_batches(dataset: Dataset) -> Iterator[tuple[Batch, int]]:
    return dataset._reader.column_batches()


def decoded_blocks(dataset: Dataset, decoder: Decoder) -> Iterator[DecodedBlock]:
    return dataset._reader.map(decoder)


def record_batches(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    from tfrio._read import arrow

    return arrow.record_batches(dataset._reader, schema)
