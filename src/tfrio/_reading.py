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
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from tfrio._columns import Batch
from tfrio._dataset.auto import selection_of, survey_of, with_auto_schema
from tfrio._dataset.batches import Resumption
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.decoding import DecodedBlock
from tfrio._dataset.files import Files
from tfrio._dataset.open import is_auto, with_encoded_images, with_stored_parts
from tfrio._dataset.plan import Effort, HeldLosses, OnError
from tfrio._dataset.progress import Progress, progress_bar
from tfrio._dataset.views import Shard
from tfrio._example.content import Look, look_of, look_of_payload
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
    Label,
    SchemalessDecoder,
    names_of,
    no_such_column,
)
from tfrio._example.decode.shapes import for_each, nested
from tfrio._example.feature_lists import (
    MIXED,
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
from tfrio._example.pictures import (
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
from tfrio._example.profile import Profile
from tfrio._example.tensors import decode_tensor
from tfrio._records.schemas import SchemaLike, common_schema, given_schema
from tfrio._storage import Store
from tfrio._wire.block import BLOCK_BYTES, Block, regrouped
from tfrio._wire.ranges import (
    Flags,
    Ints,
    Spans,
    Values,
    object_array,
    offsets_from_lengths,
    owners,
)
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
    "Flags",
    "HeldLosses",
    "Ints",
    "Label",
    "Lists",
    "Look",
    "OnError",
    "Pass",
    "Profile",
    "Progress",
    "Resumption",
    "SchemaDecoder",
    "SchemaLike",
    "SchemalessDecoder",
    "Spans",
    "StepLists",
    "Stored",
    "TooSparse",
    "Values",
    "Wanted",
    "at_epoch",
    "batches_from",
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
    "empty_batch",
    "encoded_shape",
    "examples_from",
    "files_of",
    "flat_values",
    "for_each",
    "full_length",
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
    "resumption_of",
    "selection_of",
    "skips_damage",
    "survey_of",
    "tfds_features_of",
    "thumbnail",
    "uncut_files",
    "watched",
    "with_auto_schema",
    "with_default_threads",
    "with_encoded_images",
    "with_schema",
    "with_stored_parts",
    "worker_share",
]


# Facts about a dataset


class FileFacts(NamedTuple):
    """One file of a dataset.

    Attributes:
        size: Its stored bytes, if the store can tell.
        has_path: False for a file object, which no other process or program can open.
        can_reread: False for a pipe, which gives its bytes only once.
        can_seek: Whether reading can start at any record.
    """

    path: str
    size: int | None
    compression: str | None
    is_local: bool
    has_path: bool
    can_reread: bool
    can_seek: bool


def files_of(dataset: Dataset) -> dict[int, FileFacts]:
    """The dataset's files in order, under the numbers that `Block.origins[0]` gives them."""
    return {
        number: FileFacts(
            data.path,
            data.file.info.size,
            data.compression,
            data.file.source.is_local,
            isinstance(data.file.source, Store),
            data.file.info.kind == "file",
            data.can_seek,
        )
        for number, data in dataset._plan.data_files().items()
    }


def uncut_files(split: Dataset) -> list[FileFacts]:
    """The files that one of the results of `Dataset.splits` holds whole."""
    if not isinstance(plan := split._plan, Files):
        return []
    files = files_of(split)
    return [files[part.number] for part in plan.pieces if part.size == part.data.file.info.size]


def known_length(dataset: Dataset) -> int | None:
    """The number of records, if it is known without reading any."""
    return None if dataset._plan.is_endless else dataset._plan.length(Effort.KNOWN)


def full_length(dataset: Dataset) -> int:
    """The number of positions in a view that ends, even if that means reading every record."""
    return dataset._plan.full_length()


def empty_batch(dataset: Dataset) -> Batch:
    """A batch of no rows, whose columns have the types that every batch has."""
    return dataset._no_rows(dataset._decoder())


def has_random_access(dataset: Dataset) -> bool:
    """Whether `dataset[i]` and the global shuffle work."""
    return not dataset._plan.why_not_indexable()


def columns_of(dataset: Dataset) -> Sequence[str] | None:
    """What `open` was given as `columns`."""
    return dataset._settings.columns


def tfds_features_of(dataset: Dataset) -> Any:
    """The content of the features.json that describes the dataset, or None."""
    return dataset._settings.tfds_features


def skips_damage(dataset: Dataset) -> bool:
    """Whether `on_error` passes over bad records instead of raising."""
    return dataset._settings.on_error != "raise"


def check_ends(dataset: Dataset, what: str) -> None:
    """Raise if the view repeats for ever. `what` names the job, as in "transform()"."""
    dataset._check_ends(what)


# The same records, read another way


def with_schema(
    dataset: Dataset, schema: Schema | None, columns: Sequence[str] | None = None
) -> Dataset:
    """The same records, decoded by `schema`. With None, `columns` chooses among the features."""
    return Dataset(dataset._plan, replace(dataset._settings, schema=schema, columns=columns))


def watched(dataset: Dataset, progress: Progress) -> Dataset:
    """The same dataset. `progress` follows every pass over it, and over views made from it."""
    return Dataset(dataset._plan, replace(dataset._settings, progress=progress))


def with_default_threads(dataset: Dataset, threads: int) -> Dataset:
    """The same dataset, read with this many threads unless `open` was given a number."""
    settings = dataset._settings
    return Dataset(dataset._plan, replace(settings, threads=settings.threads or threads))


# Views that have no public method


def at_epoch(dataset: Dataset, epoch: int) -> Dataset:
    """The view with `epoch` added to the epoch of each of its shuffles."""
    return dataset._view(dataset._plan.at_epoch(epoch))


def worker_share(dataset: Dataset, worker: int, workers: int, batch_size: int) -> Dataset:
    """The records of every `workers`th batch, starting with batch number `worker`."""
    return dataset._view(Shard(dataset._plan, worker, workers, run_length=batch_size))


# A pass over the records


class Pass:
    """One pass over a dataset, for a caller that acts between reading and decoding.

    Args:
        batch_size: Blocks then tend to end where batches of this size do, which saves copying.

    Attributes:
        losses: Where to `report` a bad record that the caller finds, so that `on_error` applies.
            `close` it at the end, to warn of the total.
    """

    def __init__(self, dataset: Dataset, batch_size: int = 1) -> None:
        self._dataset = dataset
        self._run = dataset._run(batch_size)
        self.losses = self._run.losses

    def blocks(self) -> Iterator[Block]:
        """The verified payloads, a few megabytes at a time. No block is empty."""
        return self._dataset._blocks(self._run)

    def block_batches(self) -> Iterator[Block]:
        """Blocks that each hold a whole number of batches. Only the last may hold part of one."""
        return regrouped(self.blocks(), self._run.pace.batch_size, Block.join)

    def column_batches(self, blocks: Iterable[Block]) -> Iterator[tuple[Batch, int]]:
        """This pass's blocks decoded: dicts of columns of a few megabytes, each with its length.

        Without a schema, a feature's type may differ from one batch to the next.
        """
        decoder = self._dataset._decoder(by_example=True)
        with closing(self.losses):
            for piece in self._dataset._decoding(decoder, self._run, True).pieces(blocks):
                yield decoder.batch(piece.columns, len(piece.positions)), len(piece.positions)
        decoder.finish()


def blocks(dataset: Dataset) -> Iterator[Block]:
    """`Pass.blocks` of a new pass."""
    return Pass(dataset).blocks()


def block_batches(dataset: Dataset, size: int) -> Iterator[Block]:
    """`Pass.block_batches` of a new pass."""
    return Pass(dataset, size).block_batches()


def column_batches(dataset: Dataset) -> Iterator[tuple[Batch, int]]:
    """`Pass.column_batches` of every block of a new pass."""
    reading = Pass(dataset)
    return reading.column_batches(reading.blocks())


def decoded_blocks(dataset: Dataset, decoder: Decoder) -> Iterator[DecodedBlock]:
    """The records as `decoder` decodes them. Those that it rejects follow `on_error`."""
    return dataset._pieces(decoder, dataset._run())


def record_batches(dataset: Dataset, schema: Schema) -> Iterator[Any]:
    """The records as Arrow record batches of a few megabytes. It imports pyarrow."""
    from tfrio._dataset import arrow

    return arrow.record_batches(dataset, schema)


# A pass that can be resumed


def resumption_of(dataset: Dataset) -> Resumption:
    """Turns this view's positions into resume states, and states back into positions."""
    return Resumption(dataset._plan)


def batches_from(
    dataset: Dataset, start: int, size: int, drop_remainder: bool
) -> Iterator[tuple[Batch, int]]:
    """The batches from position `start` on, each with the position that follows it."""
    return dataset._batches(dataset._decoder(), size, drop_remainder, start)


def examples_from(dataset: Dataset, start: int) -> Iterator[tuple[dict[str, Any], int]]:
    """The examples from position `start` on, each with the position that follows it."""
    for examples, positions in dataset._example_blocks(start):
        yield from zip(examples, (positions + 1).tolist(), strict=True)
