"""`Dataset` and the functions that make one. They check arguments, and a `Reader` does the work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tfrio._columns import UserBatch
from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._read import splits
from tfrio._read.access import fetch_item, refuse_access
from tfrio._read.auto import choose_decoding, select_fields, survey_records
from tfrio._read.buffer_shuffle import BufferShuffle
from tfrio._read.choosing import divide_at_random, find_distinct
from tfrio._read.combining import combine_readers
from tfrio._read.concat import Concat
from tfrio._read.decoding import Decoding
from tfrio._read.draws import Draws, reduce_weights
from tfrio._read.filtering import Condition, filtered
from tfrio._read.mix import Mix
from tfrio._read.opening import open_reader
from tfrio._read.plan import ENDLESS, Effort, OnError, Plan, check_on_error, digest
from tfrio._read.reader import Reader
from tfrio._read.resume import Batches
from tfrio._read.selection import Select, select
from tfrio._read.summary import summarise
from tfrio._read.views import Range, Repeat, Shard, Shuffle
from tfrio._records.data_file import ReadOptions
from tfrio._records.schemas import SchemaLike
from tfrio._row_errors import whole_number
from tfrio._storage import PathLike, StorageOptions, checked_compression
from tfrio.errors import CorruptError, Error, UsageError
from tfrio.schema._fields import Schema

_MOST_FIELDS_SHOWN = 20  # in a repr

# What to use for methods that other libraries' datasets have.
_INSTEAD = {
    "map": "use a loop, tfrio.transform() to save the results, or transform= in tfrio.torch",
    "batch": "batches(size) iterates over dicts of columns",
    "head": "take(n).read() gives the first n records, and take(n).to_pandas() a DataFrame",
    "prefetch": "it reads ahead by itself, and open(threads=) sets how many threads it uses",
}


class _NoLength(CorruptError, TypeError):
    """Damage that `len()` met. As a `TypeError`, it lets `list()` go on to the good records."""


class Dataset:
    """A lazy, immutable, picklable sequence of records. `tfrio.open` makes one.

    Iterating gives one dict for each example. `ds[i]` is an example; `ds[slice]`, `ds[indices]` and
    `ds[mask]` are batches. `len(ds)` answers from a manifest, an index or a scan of local plain
    files, and is otherwise a `TypeError`; `count()` always answers.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def _plan(self) -> Plan:
        return self._reader.plan

    def _view(self, plan: Plan) -> Dataset:
        return Dataset(self._reader.with_plan(plan))

    @property
    def schema(self) -> Schema | None:
        """The fields that are decoded: those given, or the manifest's, or else None."""
        return self._reader.decoding.schema

    @property
    def files(self) -> list[str]:
        """The paths of the files, in order."""
        return [data.path for data in self._plan.data_files().values()]

    @property
    def class_names(self) -> dict[str, list[str]]:
        """The names of each feature's classes, from TFDS's label files or the manifest."""
        class_names = self._reader.description.class_names
        return {feature: list(names) for feature, names in class_names.items()}

    def __repr__(self) -> str:
        """The same in every process, because grain compares it when it loads a checkpoint."""
        return f"<{self._describe_records()}, {_describe_fields(self._reader.decoding)}>"

    def _describe_records(self) -> str:
        words = f"tfrio.Dataset of {self._plan.expression()}"
        if self._plan.is_endless:
            return f"{words}, endless"
        count = self._plan.length(Effort.LISTED)
        if count is None:
            return words
        return f"{words}, 1 record" if count == 1 else f"{words}, {count:,} records"

    def _repr_html_(self) -> str:
        """Return what a notebook shows: the fields and the first few rows."""
        from tfrio._read.notebook import render_html  # it loads Pillow

        return render_html(self._reader, f"<{self._describe_records()}>")

    if not TYPE_CHECKING:  # type checkers should still report an unknown attribute

        def __getattr__(self, name: str) -> Any:
            advice = f": {_INSTEAD[name]}" if name in _INSTEAD else ""
            raise AttributeError(f"'Dataset' object has no attribute {name!r}{advice}")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self._plan.is_endless:
            raise TypeError("the length is not known: it repeats for ever")
        try:
            length = self._plan.length(Effort.CHEAP)
        except Error as error:
            raise _NoLength(*error.args, **vars(error)) from error
        if length is None:
            raise TypeError("the length is not known: count() reads the data to find it")
        return length

    def count(self) -> int:
        """Return the number of records: from the manifest if there is one, or else by reading."""
        self._reader.check_ends("count()")
        return self._reader.count()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for examples, _ in self._reader.example_pieces():
            yield from examples

    def __getitem__(self, index: Any) -> dict[str, Any]:
        return fetch_item(self._reader, index)

    def records(self) -> Iterator[bytes]:
        """Yield each record's payload, verified but not decoded. It need not be an Example."""
        for block in self._reader.blocks():
            yield from block.payloads.tolist()

    def batches(
        self,
        size: int,
        *,
        drop_remainder: bool = False,
        state: Mapping[str, Any] | str | None = None,
    ) -> Batches:
        """Return an iterator over dicts of columns, `size` examples at a time.

        The iterator's `state()` is a small dict of JSON values. Passing it back as `state`, to the
        same view of the same data, gives exactly the examples that were still to come.
        """
        return Batches(self._reader, whole_number("size", size, 1), drop_remainder, state)

    def read(self) -> UserBatch:
        """Return every example as one dict of columns: by the schema, or as `infer_schema` says."""
        self._reader.check_ends("read()")
        return self._reader.read()

    def describe(self) -> dict[str, Any]:
        """Read every record, and return what `tfrio inspect --json` prints, as a dict.

        Under "features", numbers have a `range`, `mean` and `std`. Integers and text also have
        `counts`, if there are at most 1,000 distinct values.
        """
        self._reader.check_ends("describe()")
        return summarise(self._reader)

    def to_pandas(self) -> Any:
        """Return every example as a pandas DataFrame. It needs pandas and the `arrow` extra.

        Text is `str`, a missing value is null, and images stay encoded. A dataset with no schema
        is read with `"auto"`.
        """
        self._reader.check_ends("to_pandas()")
        from tfrio._read.arrow import to_pandas

        return to_pandas(self._reader)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Let polars, DuckDB and pyarrow read the dataset lazily. The types are `to_pandas`'s."""
        from tfrio._read.arrow import arrow_stream

        return arrow_stream(self._reader, requested_schema)

    # Views

    def shuffle(self, seed: int, *, epoch: int = 0, buffer: int | None = None) -> Dataset:
        """Return a view in random order, which `seed` and `epoch` alone fix.

        The shuffle is global, so it needs random access. Compressed files have that only with
        `open(cache=)`. With `buffer`, the shuffle works on anything: the files are shuffled and
        interleaved, and the records are mixed through a buffer that holds that many.
        """
        seed, epoch = whole_number("seed", seed), whole_number("epoch", epoch)
        if buffer is not None:
            size = whole_number("buffer", buffer, 1)
            return self._view(BufferShuffle(self._plan, seed, epoch, size))
        obstacle = self._plan.why_not_indexable()
        if self._plan.is_endless:
            obstacle = "it repeats for ever"
        if obstacle:
            cause = f"a global shuffle is not possible, because {obstacle}"
            raise refuse_access(self._plan, cause, "buffer=")
        if any(data.is_rate_limited for data in self._plan.data_files().values()):
            cause = "a global shuffle downloads each record apart, and the Hub limits downloads"
            advice = "use buffer=, or open the files with {} for local copies"
            raise UsageError(hinted(cause, advice, "cache=", command=""))
        return self._view(Shuffle(self._plan, seed, epoch))

    def filter(
        self, fn: Callable[[UserBatch], Any], *, columns: Iterable[str] | None = None
    ) -> Dataset:
        """Return a view of the records for which `fn` is true.

        Its length is not known without reading.

        Args:
            fn: Takes a dict of columns, and returns one boolean for each row. The answer for a row
                must depend on that row alone.
            columns: Decode only these for `fn`. The view still gives all of the dataset's features.
        """
        if not callable(fn):
            raise TypeError(f"fn must be a function of one batch, not {fn!r:.40}")
        names = _list_names(columns)
        decoding = choose_decoding(self._reader, names)
        decoding.new_decoder()  # refuses a dataset that cannot be decoded, before any work
        return self._view(filtered(self._plan, Condition(fn, names, decoding, self._reader.skips)))

    def select(self, positions: Any) -> Dataset:
        """Return a view of the records at these positions, in this order.

        If `on_error` skips, this call decodes every record once. It refuses a view in which some
        do not decode, since the rows of `read()` would not match the positions.

        Args:
            positions: An index array, a list, or a mask with one boolean for each record. Positions
                may repeat. Unless they ascend, they need random access.
        """
        return self._view(select(self._reader, positions))

    def random_split(
        self,
        shares: Mapping[str, float],
        *,
        seed: int,
        group: str | None = None,
        stratify: str | None = None,
    ) -> dict[str, Dataset]:
        """Return a view for each name in `shares`. Every record is in one, in the source's order.

        With `group` or `stratify`, this call reads that feature of every record.

        Args:
            shares: Such as `{"train": 0.9, "val": 0.1}`. Sizes are within one record of them.
            group: A scalar feature. Records with one value stay together, in a part that only the
                value, the shares and the seed choose. Sizes then follow the shares on average.
            stratify: A scalar feature. Each of its classes is divided by the shares too.
        """
        parts = divide_at_random(self._reader, shares, whole_number("seed", seed), group, stratify)
        return {name: self._view(Select(self._plan, chosen)) for name, chosen in parts.items()}

    def drop_duplicates(self, columns: Iterable[str] | None = None) -> Dataset:
        """Return a view of the first record with each distinct value of these features, or of all.

        This call reads those features of every record, and keeps a 128-bit hash of each. Images are
        compared as files. NaN equals NaN, and a missing value equals another.
        """
        return self._view(Select(self._plan, find_distinct(self._reader, _list_names(columns))))

    def shard(
        self,
        index: int,
        count: int,
        *,
        remainder: Literal["keep", "drop", "pad"] = "keep",
        by: Literal["record", "file"] = "record",
    ) -> Dataset:
        """Return part `index` of `count` parts that share no record.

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
        """Return `n` passes, or passes without end.

        Each pass adds 1 to the epoch of every shuffle, except one beneath `take` or `skip`.
        """
        return self._view(Repeat(self._plan, None if n is None else whole_number("n", n)))

    def take(self, n: int) -> Dataset:
        """Return the first `n` records. They are the same records in every epoch."""
        return self._view(Range(self._plan, 0, min(whole_number("n", n), ENDLESS)))

    def skip(self, n: int) -> Dataset:
        """Return all but the first `n` records. They are the same records in every epoch."""
        return self._view(Range(self._plan, min(whole_number("n", n), ENDLESS)))

    def splits(self, target_bytes: int) -> list[Dataset]:
        """Return datasets of about `target_bytes` each, which hold every record once, in order.

        Large plain files are cut, at offsets from the manifest, an index or a scan of local
        headers. Small files are packed together. A compressed file is never cut.
        """
        plans = splits.splits(self._plan, whole_number("target_bytes", target_bytes, 1))
        return [self._view(plan) for plan in plans]


def open(
    source: Any,
    schema: SchemaLike = None,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    compression: str | None = "auto",
    on_error: OnError = "raise",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    threads: int | None = None,
    storage_options: StorageOptions = None,
    cache: PathLike | None = None,
) -> Dataset:
    """Find a source's files, and return a lazy `Dataset` of their records.

    Args:
        source: A path, glob, folder, shard set's name, URL or binary file object, or a list of
            these.
        schema: A dict of fields, or the path of its JSON or of a manifest. By default that of the
            manifest, or of TFDS's features.json. With none, each feature is a 1-D array of int64,
            float32 or bytes. "auto" is the default schema if there is one, and otherwise
            `infer_schema(source, content=True)`: from every record up to 256 MB of files, and from
            a sample beyond that. A later record that does not fit, or has a new key, is an error.
        split: What to read of a TFDS folder, such as "train" or "train[:10%]+test". Needed if it
            has several splits.
        columns: Read only these features, and drop the others from any saved copy. "steps" also
            stands for "steps/reward" and the like, if there is a schema.
        compression: "auto" goes by content. Or "gzip", "zlib" or None.
        on_error: "raise"; "skip", which passes over damage and warns of it; or a function, which
            is handed each `Damage` in place of the warning.
        manifest: False ignores the manifest, or TFDS's JSON files, beside the data.
        max_record_bytes: A longer record is a `LimitError`.
        threads: For reading ahead and decoding. By default one for each core, up to 8.
        storage_options: For fsspec, when the source is a URL.
        cache: A folder for plain local copies of compressed or remote files, which gives them
            random access and the global shuffle.
    """
    check_on_error(on_error)
    limit = whole_number("max_record_bytes", max_record_bytes)
    reader = open_reader(
        source,
        schema,
        ReadOptions(checked_compression(compression), limit, on_error != "raise", cache),
        split=split,
        columns=columns,
        on_error=on_error,
        manifest=manifest,
        threads=None if threads is None else whole_number("threads", threads, 1),
        storage_options=storage_options,
    )
    return Dataset(reader)


def read(
    source: Any,
    schema: SchemaLike = None,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    compression: str | None = "auto",
    on_error: OnError = "raise",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    threads: int | None = None,
    storage_options: StorageOptions = None,
    cache: PathLike | None = None,
) -> UserBatch:
    """Return every example of a source, as one dict of columns. The arguments are `open`'s."""
    return open(
        source,
        schema,
        split=split,
        columns=columns,
        compression=compression,
        on_error=on_error,
        manifest=manifest,
        max_record_bytes=max_record_bytes,
        threads=threads,
        storage_options=storage_options,
        cache=cache,
    ).read()


def infer_schema(source: Any, *, limit: int | None = None, content: bool = False) -> Schema:
    """Return the tightest schema for the records of a source or a `Dataset`, or its first `limit`.

    It goes by the records alone. The schema of a manifest is `open(source).schema`.

    Args:
        content: Without it the fields are int64, float32 and `Bytes`. With it, bytes are `Text`, an
            `Image` or a tensor if every value is one, and a feature that has one value wherever it
            is present is a scalar. An image's size is fixed only if all records were seen and
            agree.
    """
    dataset = source if isinstance(source, Dataset) else open(source)
    seen = dataset if limit is None else dataset.take(whole_number("limit", limit))
    seen._reader.check_ends("infer_schema()")
    survey = survey_records(seen._reader, content)
    is_complete = limit is None or survey.records < limit or dataset._reader.known_length == limit
    schema = survey.schema(optional_scalars=content, is_complete=is_complete)
    return select_fields(dataset._reader, schema)


def mix(
    datasets: Iterable[Dataset],
    weights: Iterable[float] | None = None,
    *,
    seed: int,
    until: Literal["first", "all"] | None = None,
) -> Dataset:
    """Return a dataset that draws each record from one of several, and keeps the order of each.

    Args:
        datasets: Datasets or views with the same schema, class names and `on_error`.
        weights: Each dataset is drawn in proportion to its weight. By default they are equal.
        seed: Fixes the order of the draws.
        until: "first" ends the mix when it draws from a dataset that has run out, which leaves out
            the rest of the others. "all" goes on with the others. It is required if two or more
            datasets have an end, and is otherwise "first".
    """
    readers = _list_readers("mix", datasets)
    shares = reduce_weights([1] * len(readers) if weights is None else list(weights))
    if len(shares) != len(readers):
        raise UsageError(f"there are {len(readers)} datasets and {len(shares)} weights")
    if until not in (None, "first", "all"):
        raise UsageError(f'until is "first" or "all", not {until!r:.40}')
    plans = tuple(reader.plan for reader, share in zip(readers, shares, strict=True) if share)
    draws = Draws(tuple(share for share in shares if share), whole_number("seed", seed))
    mixed = combine_readers(readers, Mix(plans, draws, goes_on=until == "all"), widens=False)
    if until is None and sum(not plan.is_endless for plan in plans) > 1:
        raise UsageError(
            'several of these datasets have an end, so say when the mix should: until="all" gives '
            'every record, and until="first" stops when one dataset runs out'
        )
    return Dataset(mixed)


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Return a dataset of these datasets or views, one after another.

    Their schemas merge as those of files do: sizes that differ may vary, and a feature that some
    lack is optional. If "auto" gave them fields that do not merge, it looks at all their files
    together. Their class names and `on_error` must agree.
    """
    readers = _list_readers("concat", datasets)
    if any(reader.plan.is_endless for reader in readers[:-1]):
        raise UsageError("only the last dataset may repeat for ever, or the later ones never come")
    plan = Concat(tuple(reader.plan for reader in readers))
    return Dataset(combine_readers(readers, plan, widens=True))


def _list_readers(job: str, datasets: Iterable[Dataset]) -> list[Reader]:
    views = [None] if isinstance(datasets, Dataset | str) else list(datasets)
    readers = [view._reader for view in views if isinstance(view, Dataset)]
    if len(readers) < len(views):
        raise TypeError(f"{job} takes a list of datasets, each from tfrio.open() or a view of one")
    if not readers:
        raise UsageError(f"{job} needs at least one dataset")
    return readers


def _list_names(columns: str | Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, str) else list(columns)


def _describe_fields(decoding: Decoding) -> str:
    if decoding.refusal:
        return "with schemas that disagree"
    schema = decoding.schema
    if schema is None and decoding.columns is None:
        return "with no schema"
    if schema is None:
        return f"with no schema and columns={list(decoding.columns or ())}"
    fields = [f"{name!r}: {field!r}" for name, field in schema.items()]
    if len(fields) > _MOST_FIELDS_SHOWN:
        rest = fields[_MOST_FIELDS_SHOWN:]
        fields[_MOST_FIELDS_SHOWN:] = [f"... {len(rest)} more (#{digest(rest)[:8]})"]
    return f"with {{{', '.join(fields)}}}"
