"""`Dataset`: the records of some files, chosen by a plan and decoded by a schema.

One pass goes: `Plan.blocks` gives verified payloads, `DecodeLoop` decodes them, and the result is
cut into examples or batches.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from tfrio._columns import Batch
from tfrio._dataset import splits
from tfrio._dataset.batches import Batches, Resumption, collect, cut_batches
from tfrio._dataset.buffer_shuffle import BufferShuffle
from tfrio._dataset.decoding import DecodedBlock, DecodeLoop, check_columns_exist
from tfrio._dataset.filtering import Condition, filtered
from tfrio._dataset.plan import ENDLESS, Effort, Losses, OnError, Plan, Run, digest
from tfrio._dataset.progress import Progress
from tfrio._dataset.views import Range, Repeat, Shard, Shuffle
from tfrio._example.decode.decoder import DecodedColumns, Decoder, SchemaDecoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._hints import hinted
from tfrio._records import data_file
from tfrio._records.framer import Loss
from tfrio._records.window import Pace
from tfrio._row_errors import UsageError, whole_number
from tfrio._tfds.decoder import TfdsDecoder
from tfrio._threads import default_threads
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import CorruptError, Error, SchemaError
from tfrio.schema._fields import Schema

T = TypeVar("T")

_MOST_FIELDS_SHOWN = 20  # in a repr
_INTEGERS = (int, np.integer)

# What to use for methods that other libraries' datasets have.
_INSTEAD = {
    "map": "use a loop, tfrio.transform() to save the results, or transform= in tfrio.torch",
    "batch": "batches(size) iterates over dicts of columns",
    "head": "take(n).read() gives the first n records, and take(n).to_pandas() a DataFrame",
    "prefetch": "it reads ahead by itself, and open(threads=) sets how many threads it uses",
}


@dataclass(frozen=True)
class Settings:
    """What `open` was given and what it found. All views of a dataset share it.

    Attributes:
        schema: An error if the manifests disagree. It is raised only when something is decoded.
        missing: An error for each absent shard. Every pass reports them.
        decoder: Makes the decoder of a schema.
        class_names: For each feature whose classes have names, those names in order.
        tfds_features: The content of TFDS's features.json, if the schema came from there.
        progress: Follows each pass.
    """

    schema: Schema | SchemaError | None
    columns: Sequence[str] | None
    on_error: OnError
    threads: int | None
    missing: Sequence[Error]
    decoder: Callable[[Schema], Decoder] = SchemaDecoder
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tfds_features: Any = None
    progress: Progress | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    def new_decoder(self, by_example: bool = False) -> Decoder:
        """The decoder for one pass. With `by_example`, rows will not be put in one column."""
        if isinstance(self.schema, SchemaError):
            raise self.schema
        if self.schema is None:
            return SchemalessDecoder(self.columns, by_example)
        return self.decoder(dict(self.schema))

    def new_decoder_of(self, columns: Sequence[str]) -> Decoder:
        """The decoder of only these features, which need not be among `self.columns`."""
        from tfrio._dataset.auto import Selection, chosen  # which imports this module

        decoder = self.new_decoder()
        if not isinstance(self.schema, dict):
            return SchemalessDecoder(columns)
        if isinstance(decoder, TfdsDecoder):
            return decoder.only(columns)
        fields = (self.decoder.fields if isinstance(self.decoder, Selection) else {}) | self.schema
        selected = chosen(fields, columns, fields, "the schema has no such feature")
        return SchemaDecoder(selected, fields)

    @cached_property
    def decode_one(self) -> Callable[[bytes], dict[str, Any] | None]:
        """Decodes one ordinary payload quickly, and gives None for any other."""
        from tfrio._example.decode import one_record  # it loads protobuf

        decoder = self.new_decoder()
        if isinstance(decoder, TfdsDecoder) or os.environ.get("TFRIO_REFERENCE"):
            return lambda payload: None
        if not isinstance(self.schema, dict):
            return one_record.schemaless_decoder(self.columns)
        # The decoder of "auto" must see any key that its schema lacks.
        return one_record.schema_decoder(self.schema, type(decoder) is SchemaDecoder)

    @cached_property
    def existing_columns(self) -> set[str]:
        """Without a schema, the names in `columns` that some record is known to have."""
        return set()


class _NoLength(CorruptError, TypeError):
    """Damage that `len()` met. As a `TypeError`, it lets `list()` go on to the good records."""


class Dataset:
    """A lazy, immutable, picklable sequence of records. `tfrio.open` makes one.

    Iterating gives one dict for each example. `ds[i]` is an example; `ds[slice]`, `ds[indices]` and
    `ds[mask]` are batches. `len(ds)` answers from a manifest, an index or a scan of local plain
    files, and is otherwise a `TypeError`; `count()` always answers.
    """

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self._plan = plan
        self._settings = settings

    @property
    def schema(self) -> Schema | None:
        """The fields that are decoded: those given, or the manifest's, or else None."""
        schema = self._settings.schema
        if isinstance(schema, SchemaError):
            raise schema
        return None if schema is None else dict(schema)

    @property
    def files(self) -> list[str]:
        """The paths of the files, in order."""
        return [data.path for data in self._plan.data_files().values()]

    @property
    def class_names(self) -> dict[str, list[str]]:
        """The names of each feature's classes, from TFDS's label files or the manifest."""
        return {feature: list(names) for feature, names in self._settings.class_names.items()}

    def __repr__(self) -> str:
        """The same in every process, because grain compares it when it loads a checkpoint."""
        words = [self._plan.expression()]
        if self._plan.is_endless:
            words.append("endless")
        elif (count := self._plan.length(Effort.LISTED)) is not None:
            words.append(f"{count:,} record{'s' * (count != 1)}")
        return f"<tfrio.Dataset of {', '.join(words)}, {_fields_in_words(self._settings)}>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the fields and the first few rows."""
        from tfrio._dataset.notebook import html_of

        return html_of(self)

    if not TYPE_CHECKING:  # type checkers should still report an unknown attribute

        def __getattr__(self, name: str) -> Any:
            advice = f": {_INSTEAD[name]}" if name in _INSTEAD else ""
            raise AttributeError(f"'Dataset' object has no attribute {name!r}{advice}")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        try:
            length = None if self._plan.is_endless else self._plan.length(Effort.CHEAP)
        except Error as error:
            raise _NoLength(*error.args, **vars(error)) from error
        if length is None:
            cause = (
                "it repeats for ever"
                if self._plan.is_endless
                else "count() reads the data to find it"
            )
            raise TypeError(f"the length is not known: {cause}")
        return length

    def count(self) -> int:
        """The number of records: from the manifest if there is one, and otherwise by reading."""
        self._check_ends("count()")
        known = self._plan.length(Effort.KNOWN) if self._settings.on_error == "raise" else None
        return sum(map(len, self._blocks(self._run()))) if known is None else known

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for examples, _ in self._example_blocks():
            yield from examples

    def records(self) -> Iterator[bytes]:
        """Each record's payload, verified but not decoded. It need not be an Example."""
        for block in self._blocks(self._run()):
            yield from block.payloads.tolist()

    def batches(
        self,
        size: int,
        *,
        drop_remainder: bool = False,
        state: Mapping[str, Any] | str | None = None,
    ) -> Batches:
        """Dicts of columns, `size` examples at a time.

        The iterator's `state()` is a small dict of JSON values. Passing it back as `state`, to the
        same view of the same data, gives exactly the examples that were still to come.
        """
        size = whole_number("size", size, 1)
        resumption = Resumption(self._plan)
        start = 0 if state is None else resumption.position_of(state)
        batches = self._batches(self._decoder(), size, drop_remainder, start)
        return Batches(batches, start, resumption.state_at)

    def read(self) -> Batch:
        """Every example, as one dict of columns: by the schema, or as `infer_schema` has them."""
        self._check_ends("read()")
        decoder = self._decoder()
        columns = collect(self._pieces(decoder, self._run()), self._plan.length(Effort.KNOWN) or 0)
        return self._no_rows(decoder) if columns is None else decoder.whole(columns)

    def to_pandas(self) -> Any:
        """Every example, as a pandas DataFrame. It needs pandas and the `arrow` extra.

        Text is `str`, a missing value is null, and images stay encoded. A dataset with no schema
        is read with `"auto"`.
        """
        self._check_ends("to_pandas()")
        from tfrio._dataset.arrow import to_pandas

        return to_pandas(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets polars, DuckDB and pyarrow read the dataset lazily. The types are `to_pandas`'s."""
        from tfrio._dataset.arrow import arrow_stream

        return arrow_stream(self, requested_schema)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        if isinstance(index, str):
            raise TypeError(f"an index chooses records; read()[{index!r}] gives a column")
        if obstacle := self._plan.why_not_indexable():
            raise self._refusal(
                f"there is no random access, because {obstacle}", "skip() and take()"
            )
        length = self._plan.full_length()
        if length == ENDLESS and _needs_end(index):
            raise UsageError("a view that repeats for ever has no end to count from: use take()")
        if isinstance(index, slice):
            return self._batch_at(np.arange(*index.indices(length), dtype=np.int64))
        if not isinstance(index, _INTEGERS) and np.ndim(index):
            return self._batch_at(_checked_positions(np.asarray(index), length))
        if not -length <= (position := operator.index(index)) < length:
            raise IndexError(f"record {position} is outside a dataset of {length}")
        return self._example_at(position % length)

    # Views

    def shuffle(self, seed: int, *, epoch: int = 0, buffer: int | None = None) -> Dataset:
        """A view in random order, which `seed` and `epoch` alone fix.

        The shuffle is global, so it needs random access. Compressed files have that only with
        `open(cache=)`. With `buffer`, the shuffle works on anything: the files are shuffled and
        interleaved, and the records are mixed through a buffer that holds that many.
        """
        seed, epoch = whole_number("seed", seed), whole_number("epoch", epoch)
        if buffer is not None:
            return self._view(
                BufferShuffle(self._plan, seed, epoch, whole_number("buffer", buffer, 1))
            )
        obstacle = (
            "it repeats for ever" if self._plan.is_endless else self._plan.why_not_indexable()
        )
        if obstacle:
            raise self._refusal(f"a global shuffle is not possible, because {obstacle}", "buffer=")
        return self._view(Shuffle(self._plan, seed, epoch))

    def filter(
        self, fn: Callable[[Batch], Any], *, columns: Iterable[str] | None = None
    ) -> Dataset:
        """A view of the records for which `fn` is true. Its length is not known without reading.

        Args:
            fn: Takes a dict of columns, and returns one boolean for each row. The answer for a row
                must depend on that row alone.
            columns: Decode only these for `fn`. The view still gives all of the dataset's features.
        """
        if not callable(fn):
            raise TypeError(f"fn must be a function of one batch, not {fn!r:.40}")
        settings = self._settings
        names, new_decoder = None, partial(settings.new_decoder)
        if columns is not None:
            from tfrio._dataset.auto import with_fields_for  # which imports this module

            names = [columns] if isinstance(columns, str) else list(columns)
            new_decoder = partial(with_fields_for(self, names)._settings.new_decoder_of, names)
        new_decoder()  # refuses a misspelt column now
        condition = Condition(fn, names, new_decoder, settings.on_error != "raise")
        return self._view(filtered(self._plan, condition))

    def shard(
        self,
        index: int,
        count: int,
        *,
        remainder: Literal["keep", "drop", "pad"] = "keep",
        by: Literal["record", "file"] = "record",
    ) -> Dataset:
        """Part `index` of `count` parts that share no record.

        Args:
            remainder: "keep" uses every record once, so parts may differ in length. "drop" cuts
                them all to the shortest; "pad" repeats records to bring them all to the longest.
            by: "record" takes every `count`th record. "file" takes every `count`th file, so that no
                part reads another's bytes; it must come before `take`, `skip` and other shards.
        """
        index, count = whole_number("index", index), whole_number("count", count, 1)
        if index >= count:
            raise UsageError(f"index must be below count, {count}, not {index}")
        if remainder not in ("keep", "drop", "pad") or by not in ("record", "file"):
            raise UsageError('remainder is "keep", "drop" or "pad", and by is "record" or "file"')
        if by == "file":
            return self._view(splits.shard_by_file(self._plan, index, count, remainder))
        return self._view(Shard(self._plan, index, count, remainder))

    def repeat(self, n: int | None = None) -> Dataset:
        """`n` passes, or passes without end. Each pass adds 1 to the epoch of every shuffle."""
        return self._view(Repeat(self._plan, None if n is None else whole_number("n", n)))

    def take(self, n: int) -> Dataset:
        """The first `n` records."""
        return self._view(Range(self._plan, 0, min(whole_number("n", n), ENDLESS)))

    def skip(self, n: int) -> Dataset:
        """All but the first `n` records."""
        return self._view(Range(self._plan, min(whole_number("n", n), ENDLESS)))

    def splits(self, target_bytes: int) -> list[Dataset]:
        """Datasets of about `target_bytes` each, for other processes: every record once, in order.

        Large plain files are cut, at offsets from the manifest, an index or a scan of local
        headers. Small files are packed together. A compressed file is never cut.
        """
        plans = splits.splits(self._plan, whole_number("target_bytes", target_bytes, 1))
        return [self._view(plan) for plan in plans]

    # Passes

    def _view(self, plan: Plan) -> Dataset:
        return Dataset(plan, self._settings)

    def _check_ends(self, what: str) -> None:
        if self._plan.is_endless:
            raise UsageError(f"{what} would never end, since the view repeats for ever: use take()")

    def _run(self, batch_size: int = 1) -> Run:
        threads = self._settings.threads or default_threads()
        return Run(Losses(self._settings.on_error), threads, Pace(batch_size))

    def _decoder(self, by_example: bool = False) -> Decoder:
        return self._settings.new_decoder(by_example)

    def _blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        """One pass over the chosen records, from position `start`."""
        files = [data.file for data in self._plan.data_files().values()]
        with data_file.reading(files), closing(run.losses):
            for error in self._settings.missing:
                run.losses.report(Loss(error, 0))
            blocks, progress = self._plan.blocks(run, start), self._settings.progress
            yield from _in_one_process(
                progress.following(self._plan, blocks, start) if progress else blocks
            )

    def _decoding(self, decoder: Decoder, run: Run, may_divide: bool = False) -> DecodeLoop:
        return DecodeLoop(
            decoder, run, lambda number: self._plan.data_files()[number].path, may_divide
        )

    def _pieces(
        self, decoder: Decoder, run: Run, start: int = 0, may_divide: bool = False
    ) -> Iterator[DecodedBlock]:
        """One pass, decoded."""
        with closing(run.losses):
            loop = self._decoding(decoder, run, may_divide)
            yield from _in_one_process(loop.pieces(self._blocks(run, start), start))

    def _batches(
        self, decoder: Decoder, size: int, drop_remainder: bool, start: int
    ) -> Generator[tuple[Batch, int], None, None]:
        """One pass, as each batch and the position after it."""
        pieces = self._pieces(decoder, self._run(size), start)
        yield from cut_batches(pieces, decoder, size, drop_remainder)
        if not start:
            decoder.finish()

    def _example_blocks(self, start: int = 0) -> Iterator[tuple[Iterator[dict[str, Any]], Ints]]:
        """One pass, as the examples of each decoded block and their positions."""
        decoder = self._decoder(by_example=True)
        for piece in self._pieces(decoder, self._run(), start, may_divide=True):
            yield decoder.examples(piece.columns, len(piece.positions)), piece.positions
        if not start:
            decoder.finish()

    # Random access

    def _refusal(self, cause: str, other_way: str) -> UsageError:
        """The error for a call that needs random access. It mentions `cache=` if that may help."""
        if all(data.can_seek for data in self._plan.data_files().values()):
            return UsageError(hinted(cause, f"use {other_way}", command=""))
        advice = (
            f"use {other_way}, or open the files by path or URL with {{}} for plain local copies"
        )
        return UsageError(hinted(cause, advice, "cache=", command=""))

    def _example_at(self, position: int) -> dict[str, Any]:
        payload = self._plan.payload_at(position)
        example = None if payload is None else self._settings.decode_one(payload)
        if example is None:
            decoder = self._decoder(by_example=True)
            columns, _ = self._decoded_at(np.array([position], np.int64), decoder)
            if columns is None:
                raise SchemaError(f"the record at {position} could not be decoded, and was skipped")
            example = next(decoder.examples(columns, 1))
        if self._settings.schema is None and self._settings.columns:
            self._check_spelling(name for name in self._settings.columns if name not in example)
        return example

    def _batch_at(self, positions: Ints) -> Batch:
        decoder = self._decoder()
        columns, count = self._decoded_at(positions, decoder) if len(positions) else (None, 0)
        if columns is None:
            return self._no_rows(decoder)
        if isinstance(decoder, SchemalessDecoder):
            self._check_spelling(decoder.unseen_columns())
        return decoder.batch(columns, count)

    def _check_spelling(self, absent_columns: Iterable[str]) -> None:
        """A column that the fetched records lack may be misspelt, or only missing from them."""
        existing = self._settings.existing_columns
        if doubtful := [name for name in absent_columns if name not in existing]:
            check_columns_exist(self._plan, doubtful)
            existing.update(doubtful)

    def _decoded_at(self, positions: Ints, decoder: Decoder) -> tuple[DecodedColumns | None, int]:
        """The columns, and how many rows they have after any skipping."""
        run = self._run()
        run.threads = min(run.threads, len(positions) // 4 + 1)
        with closing(run.losses):
            block = self._plan.fetch(run, positions, None)
            assert block is not None
            pieces = list(self._decoding(decoder, run).pieces([block]))
        count = sum(len(piece.positions) for piece in pieces)
        return pieces[0].columns if len(pieces) == 1 else collect(pieces, 0), count

    @staticmethod
    def _no_rows(decoder: Decoder) -> Batch:
        return decoder.batch(decoder.decode(Block.of([]).payloads), 0)


def _in_one_process(items: Iterable[T]) -> Iterator[T]:
    """The items, as long as no fork comes between two of them.

    A forked child has none of the reading threads, and shares each open file's position with its
    parent. If it went on, it would hang, or take bytes from the parent.
    """
    process = os.getpid()
    for item in items:
        yield item
        if os.getpid() != process:
            raise UsageError(
                "this iterator was started before the process forked, so it cannot go on here: "
                "start a new one in this process, with batches(state=) to keep the place"
            )


def _fields_in_words(settings: Settings) -> str:
    if isinstance(settings.schema, SchemaError):
        return "with schemas that disagree"
    if settings.schema is None:
        columns = settings.columns
        return "with no schema" + ("" if columns is None else f" and columns={list(columns)}")
    fields = [f"{name!r}: {field!r}" for name, field in settings.schema.items()]
    if len(fields) > _MOST_FIELDS_SHOWN:
        rest = fields[_MOST_FIELDS_SHOWN:]
        fields[_MOST_FIELDS_SHOWN:] = [f"... {len(rest)} more (#{digest(rest)[:8]})"]
    return f"with {{{', '.join(fields)}}}"


def _needs_end(index: Any) -> bool:
    """Whether an index counts from the end, or runs to it."""
    if isinstance(index, _INTEGERS):
        return bool(index < 0)
    if not isinstance(index, slice):
        return bool(np.any(np.asarray(index) < 0))
    low, high = (index.stop, index.start) if (index.step or 1) < 0 else (index.start, index.stop)
    return high is None or high < 0 or (low or 0) < 0


def _checked_positions(indices: Any, length: int) -> Ints:
    if indices.dtype == np.bool_ and indices.shape == (length,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise IndexError("indices are integers, or one boolean for each record, in one dimension")
    if indices.size and not -length <= int(indices.min()) <= int(indices.max()) < length:
        raise IndexError(f"an index is outside a dataset of {length}")
    positions: Ints = indices.astype(np.int64) % max(length, 1)
    return positions
