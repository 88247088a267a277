"""The schema "auto": inferred from the records, and then enforced on every record that is read.

Up to `MOST_BYTES` of files, every record is looked at. Past that, only the first records of some
files are, so a later record may not fit or may have a new key. Either is an error.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tfrio._columns import Spans, owners, with_values
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.files import FileRange, Files
from tfrio._dataset.plan import Run
from tfrio._example.content import packed
from tfrio._example.decode.decoder import DecodedColumns, SchemaDecoder, naming
from tfrio._example.decode.schemaless import STEPS_SUFFIX, Label, reject_other_kinds
from tfrio._example.feature_lists import BYTES, MIXED, NO_KIND, Lists, StepLists, Stored, Wanted
from tfrio._example.inference import Survey, features_of, lists_of
from tfrio._example.parse import parse
from tfrio._hints import Hinted, hinted
from tfrio._row_errors import BadRows, blaming, reject, with_nearest_keys
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import Schema, undecoded

T = TypeVar("T")

MOST_BYTES = 256 << 20  # stored bytes, up to which every record is looked at
SAMPLE_BYTES = 64 << 20  # the size of the sample from a larger dataset
SAMPLE_FILES = 64  # the sample is taken in equal parts from at most this many files


def survey_of(dataset: Dataset, content: bool = False, blocks: list[Block] | None = None) -> Survey:
    """The facts about every record of a dataset or view, or about `blocks` that it has given."""
    run, surveyor = dataset._run(), _Surveyor(dataset, content)
    deque(surveyor.parsed(run, dataset._blocks(run) if blocks is None else blocks), maxlen=0)
    return surveyor.survey


def with_auto_schema(dataset: Dataset) -> Dataset:
    """The dataset if it has a schema. Otherwise the same view, with one inferred from its files."""
    if dataset.schema is not None:
        return dataset
    settings = dataset._settings
    # Whatever is skipped now is skipped again, and reported, when the dataset is read.
    on_error = settings.on_error if settings.on_error == "raise" else lambda damage: None
    quiet = Dataset(dataset._plan, replace(settings, on_error=on_error))
    run, surveyor, sample = quiet._run(), _Surveyor(quiet, content=True), _Sample(quiet)
    with ExitStack() as stack:
        for data in dataset._plan.data_files().values():
            stack.enter_context(data.file.source.rewinding())
        deque(surveyor.parsed(run, sample.blocks(run)), maxlen=0)
    schema, inferred = surveyor.inferred(sample.is_complete)
    columns = None if settings.columns is None else list(schema)
    settings = replace(settings, schema=schema, columns=columns, decoder=inferred)
    return Dataset(dataset._plan, settings)


def with_fields_for(dataset: Dataset, columns: Sequence[str]) -> Dataset:
    """The dataset, or the same view with these columns inferred if "auto" looked only at others."""
    make = dataset._settings.decoder
    if not isinstance(make, Inferred) or all(_is_wanted(name, make.columns) for name in columns):
        return dataset
    settings = replace(dataset._settings, schema=None, columns=columns)
    return with_auto_schema(Dataset(dataset._plan, settings))


def parsed_whole(dataset: Dataset) -> tuple[deque[Stored], Schema, Selection]:
    """Every record, parsed and kept in memory, with the schema that fits them and its decoders.

    For a caller that holds the whole dataset anyway, this saves a second pass.
    """
    run, surveyor = dataset._run(), _Surveyor(dataset, content=True)
    return deque(surveyor.parsed(run, dataset._blocks(run))), *surveyor.inferred(is_complete=True)


def blocks_to_copy(dataset: Dataset, run: Run) -> Iterator[Block]:
    """One pass over the payloads, for a copy whose manifest will have the dataset's schema.

    A schema that was inferred from a sample is checked against each record. Otherwise the manifest
    could lack a late feature, and readers of the copy would never see it.
    """
    make = dataset._settings.decoder
    if not isinstance(make, Inferred) or make.is_complete:
        return dataset._blocks(run)
    return (piece.block for piece in dataset._pieces(make(undecoded(make.fields)), run))


def selection_of(dataset: Dataset) -> Selection:
    """Makes decoders for some of a dataset's fields. For "auto", they check for late features."""
    make, schema = dataset._settings.decoder, dataset._settings.schema
    fields = schema if isinstance(schema, dict) else {}
    return make if isinstance(make, Selection) else Selection(fields)


def chosen(
    fields: dict[str, T], columns: Sequence[str] | None, keys: Collection[str], absence: str
) -> dict[str, T]:
    """The fields that `columns` names. A name that is not a feature selects all under `name/`.

    A name that selects nothing is an error, which states `absence` and suggests some of `keys`.
    """
    if columns is None:
        return fields
    selected = {}
    for name in columns:
        if not (names := names_under(name, fields)):
            message = f"it is among the chosen columns, but {absence}"
            raise SchemaError(with_nearest_keys(message, name, keys), feature=name)
        selected.update({name: fields[name] for name in names})
    return selected


def names_under(name: str, features: Collection[str]) -> list[str]:
    """The name itself if it is a feature, and otherwise the features under `name/`."""
    return [name] if name in features else [n for n in features if n.startswith(_folder(name))]


def _folder(name: str) -> str:
    return name.rstrip("/") + "/"


def _is_wanted(key: str, columns: Sequence[str] | None) -> bool:
    if columns is None or key in columns or key + STEPS_SUFFIX in columns:
        return True
    return key.startswith(tuple(map(_folder, columns)))


# Looking at the records


class _Surveyor(SchemaDecoder):
    """Surveys records. It acts as a decoder that only parses, so that `on_error` applies.

    It rejects a record in which a feature has changed its kind.
    """

    def __init__(self, dataset: Dataset, content: bool) -> None:
        super().__init__({})
        self.survey = Survey(content)
        self._dataset = dataset
        self._content = content
        self._columns = dataset._settings.columns
        self._kinds: dict[Label, int] = {}

    def parsed(self, run: Run, blocks: Iterable[Block]) -> Iterator[Stored]:
        """The selected features of the blocks' records. Each piece is added to `survey`."""
        with closing(run.losses):
            for piece in self._dataset._decoding(self, run).pieces(blocks):
                self.survey.add(piece.columns, len(piece.positions))
                features = piece.columns.items()
                yield Stored(
                    len(piece.positions),
                    {label.key: found for label, found in features if not label.is_steps},
                    {label.key: found for label, found in features if label.is_steps},
                )

    def inferred(self, is_complete: bool) -> tuple[Schema, Inferred]:
        """The schema of the selected features so far, and what makes its decoder."""
        fields = self.survey.schema(optional_scalars=True, is_complete=is_complete)
        try:
            schema = chosen(fields, self._columns, self.survey.keys, "no record has it")
        except SchemaError as error:
            error.args = error.args if is_complete else (_with_advice(error.args[0]),)
            raise
        return schema, Inferred(fields, frozenset(self.survey.features), self._columns, is_complete)

    def decode(self, payloads: Spans) -> DecodedColumns:
        features = dict(features_of(parse(payloads, Wanted())))
        self.survey.keys.update([label.key for label in features])
        wanted = {label: f for label, f in features.items() if _is_wanted(label.key, self._columns)}
        for label, found in wanted.items():
            lists = lists_of(found)
            if lists.kind == MIXED:
                self._reject_other_kinds(label, found)
            if lists.kind == BYTES and self._content:  # done here, where it can run on threads
                lists.rows = with_values(lists.rows, packed(lists.rows.values))
        return wanted

    def accept(self, decoded: DecodedColumns) -> None:
        kinds = {label: kind for label, f in decoded.items() if (kind := lists_of(f).kind)}
        for label, kind in kinds.items():
            if self._kinds.get(label, kind) != kind:
                self._reject_other_kinds(label, decoded[label])
        self._kinds.update(kinds)

    def _reject_other_kinds(self, label: Label, found: Lists | StepLists) -> None:
        kinds = lists_of(found).row_kinds()
        with blaming(lambda bad: bad if isinstance(found, Lists) else owners(found.offsets, bad)):
            reject_other_kinds(label, kinds, self._kinds.get(label) or kinds[kinds != NO_KIND][0])


class _Sample:
    """The records that "auto" looks at.

    Attributes:
        is_complete: Whether they were all the records of the files. Known after `blocks`.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._files = [FileRange(data, n) for n, data in dataset._plan.data_files().items()]
        self.is_complete = True

    def blocks(self, run: Run) -> Iterator[Block]:
        files = self._files
        sizes = [part.data.file.info.size for part in files]
        if sum(filter(None, sizes)) <= MOST_BYTES:
            yield from self._start_of(files, run, MOST_BYTES if None in sizes else None)
            return
        places = np.linspace(0, len(files) - 1, min(len(files), SAMPLE_FILES)).round()
        self.is_complete = False
        for place in places:
            yield from self._start_of([files[int(place)]], run, SAMPLE_BYTES // len(places))

    def _start_of(
        self, files: list[FileRange], run: Run, most_bytes: int | None
    ) -> Iterator[Block]:
        """The files' blocks, until they hold more than `most_bytes`."""
        total = 0
        blocks: Any = Dataset(Files(files), self._dataset._settings)._blocks(run)
        with closing(blocks):
            for block in blocks:
                yield block
                total += int(block.payloads.sizes.sum()) + FRAME_BYTES * len(block)
                if most_bytes is not None and total > most_bytes:
                    self.is_complete = False
                    return


# Reading by the inferred schema


@dataclass(frozen=True)
class Selection:
    """Makes the decoder for some of `fields`. It keeps the rest, since a shape may name one."""

    fields: Schema

    def __call__(self, schema: Schema, base: type[SchemaDecoder] = SchemaDecoder) -> SchemaDecoder:
        return base(schema, self.fields)


@dataclass(frozen=True)
class Inferred(Selection):
    """Makes the decoder for inferred fields.

    Attributes:
        labels: The features that were seen, among those that `columns` selects.
        is_complete: Whether every record was seen.
    """

    labels: frozenset[Label]
    columns: Sequence[str] | None
    is_complete: bool

    def __call__(self, schema: Schema, base: type[SchemaDecoder] = SchemaDecoder) -> SchemaDecoder:
        return _GuardedDecoder(schema, super().__call__(schema, base), self)


class _GuardedDecoder(SchemaDecoder):
    """Decodes as `inner` does, but rejects a record with a feature that inference never saw."""

    def __init__(self, schema: Schema, inner: SchemaDecoder, inferred: Inferred) -> None:
        super().__init__(schema, inferred.fields)
        self._inner = inner
        self._inferred = inferred
        # A new key matters only if `columns` selects it by a prefix, as "steps" does "steps/x".
        keys = {label.key for label in inferred.labels}
        self._groups = inferred.columns and [n for n in inferred.columns if n not in keys]

    def decode(self, payloads: Spans) -> DecodedColumns:
        stored = parse(payloads, self._wanted if self._groups == [] else Wanted())
        try:
            for label, found in features_of(stored):
                if label not in self._inferred.labels and _is_wanted(label.key, self._groups):
                    _reject_new_feature(label, found, stored.count)
            return self._inner.load(stored)
        except BadRows as bad:
            if self._inferred.is_complete:
                raise
            raise _advising(bad) from None


def _reject_new_feature(label: Label, found: Lists | StepLists, count: int) -> None:
    is_present = found.row_kinds() != NO_KIND if isinstance(found, Lists) else found.valid
    try:
        reject(
            np.ones(count, np.bool_) if is_present is None else is_present,
            lambda _: SchemaError("the schema does not have this feature"),
        )
    except BadRows as bad:
        raise naming(bad, label.key) from None


def _advising(bad: BadRows) -> BadRows:
    """The same rows, with errors that say how to infer from everything."""

    def explain(i: int) -> Error:
        error = bad.explain(i)
        if isinstance(error, SchemaError):
            error.args = (_with_advice(error.args[0]),)
        return error

    return BadRows(bad.rows, explain)


def _with_advice(message: str) -> Hinted:
    cause = message.cause if isinstance(message, Hinted) else message
    return hinted(
        f'{cause}; "auto" inferred the schema from a sample',
        "to infer from every record, pass {}",
        "schema=tfrio.infer_schema(source, content=True)",
        command="to infer from every record, run `tfrio schema SOURCE --schema auto --limit all "
        "> schema.json`, and pass --schema schema.json",
    )
