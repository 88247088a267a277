"""Inferring a schema from records: `infer_schema`, and the schema "auto".

Up to `MOST_BYTES` of files, "auto" looks at every record. Past that, it looks only at the first
records of some files, and `ExpectedKeys` then holds the later records to what it found.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from tfrio._columns import with_values
from tfrio._example.decode.decoder import DecodedColumns
from tfrio._example.decode.schemaless import reject_other_kinds
from tfrio._example.feature_lists import (
    BYTES,
    MIXED,
    NO_KIND,
    FeatureKey,
    Lists,
    StepLists,
    Stored,
    Wanted,
    features_of,
    lists_of,
)
from tfrio._example.parse import parse
from tfrio._read.columns import find_names, may_select, select_names
from tfrio._read.decoding import Decoding
from tfrio._read.expected import ExpectedKeys, add_sample_advice
from tfrio._read.files import Files
from tfrio._read.loop import Function
from tfrio._read.plan import Run
from tfrio._read.reader import Reader
from tfrio._row_errors import map_bad_rows
from tfrio._survey.content import packed
from tfrio._survey.inference import Survey
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import Spans, owners
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema, stored_key

MOST_BYTES = 256 << 20  # stored bytes, up to which every record is looked at
SAMPLE_BYTES = 64 << 20  # the size of the sample from a larger dataset
SAMPLE_FILES = 64  # the sample is taken in equal parts from at most this many files


def survey_records(
    reader: Reader, content: bool = False, blocks: Iterable[Block] | None = None
) -> Survey:
    """Return the facts about every record of a reader, or about `blocks` that it has given."""
    surveyor = Surveyor(reader, content)
    deque(surveyor.parse_all(blocks=blocks), maxlen=0)
    return surveyor.survey


def infer_fields(reader: Reader, content: bool = False, is_complete: bool = True) -> Schema:
    """Return the tightest fields for the selected features of all the reader's records."""
    survey = survey_records(reader, content)
    return select_fields(reader, survey.schema(optional_scalars=content, is_complete=is_complete))


def select_fields(reader: Reader, inferred: Schema) -> Schema:
    """Return those of some inferred fields that the reader's `columns` selects."""
    columns = _stored_columns(reader.decoding)
    if columns is None:
        return inferred
    selected = {name for column in columns for name in find_names(column, inferred)}
    return {name: field for name, field in inferred.items() if name in selected}


def with_auto_schema(reader: Reader) -> Reader:
    """Return the reader if it has a schema, and otherwise one with a schema from its files."""
    if reader.decoding.schema is not None:
        return reader
    quiet = reader.without_reports()
    run, surveyor, sample = quiet.start(), Surveyor(quiet, content=True), _Sample(quiet)
    with ExitStack() as stack:
        for data in reader.plan.data_files().values():
            stack.enter_context(data.file.source.rewinding())
        deque(surveyor.parse_all(run, sample.blocks(run)), maxlen=0)
    return reader.with_decoding(surveyor.conclude(sample.is_complete))


def with_full_schema(reader: Reader) -> Reader:
    """Return the reader if it has a schema, and otherwise one with "auto" from all its records."""
    if reader.decoding.schema is not None:
        return reader
    surveyor = Surveyor(reader.without_reports(), content=True)
    deque(surveyor.parse_all(), maxlen=0)
    return reader.with_decoding(surveyor.conclude(is_complete=True))


def with_stored_parts(reader: Reader) -> Reader:
    """Return a reader whose batches hold just what its schema describes, as an export needs.

    A feature that is stored in several parts is then not put together, and one that has no field
    gets an inferred one.
    """
    decoding = reader.decoding
    schema = decoding.schema
    if schema is None or decoding.assembly is None:
        return reader
    if decoding.gives_undescribed:
        inferred = infer_fields(reader.without_reports().with_decoding(Decoding()))
        schema |= {key: field for key, field in inferred.items() if decoding.has_undescribed(key)}
    return reader.with_decoding(decoding.with_schema(schema))


def choose_decoding(reader: Reader, columns: str | Iterable[str] | None) -> Decoding:
    """Return the decoding of some features, which the reader's own `columns` need not include."""
    decoding = reader.decoding
    if columns is None or decoding.expected is None:
        return decoding.select(columns)
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if not all(may_select(decoding.expected.columns, name) for name in names):
        # "auto" looked only at other features.
        decoding = with_auto_schema(reader.with_decoding(Decoding(columns=names))).decoding
    return decoding.select(names)


def _stored_columns(decoding: Decoding) -> tuple[str, ...] | None:
    """Return the selected columns by their stored keys, since inference goes by records alone."""
    if decoding.columns is None or decoding.fields is None:
        return decoding.columns
    fields = decoding.fields
    return tuple(stored_key(n, fields[n]) if n in fields else n for n in decoding.columns)


class Surveyor:
    """Parses a reader's records and surveys the selected features.

    A record in which a feature has changed its kind is rejected, and follows `on_error`.
    """

    def __init__(self, reader: Reader, content: bool) -> None:
        self.survey = Survey(content)
        self._reader = reader
        self._content = content
        self._columns = _stored_columns(reader.decoding)
        self._kinds: dict[FeatureKey, int] = {}

    def parse_all(
        self, run: Run | None = None, blocks: Iterable[Block] | None = None
    ) -> Iterator[Stored]:
        """Yield the selected features of each piece of records, and add them to `survey`."""
        work = Function(self._parse, self._check_kinds)
        for piece in self._reader.map(work, run, blocks=blocks):
            self.survey.add(piece.columns, len(piece.positions))
            features = piece.columns.items()
            yield Stored(
                len(piece.positions),
                {feature.key: found for feature, found in features if not feature.is_steps},
                {feature.key: found for feature, found in features if feature.is_steps},
            )

    def conclude(self, is_complete: bool) -> Decoding:
        """Return the decoding that "auto" gives for the records so far."""
        fields = self.survey.schema(optional_scalars=True, is_complete=is_complete)
        expected = ExpectedKeys(frozenset(self.survey.features), self._columns, is_complete)
        if self._columns is None:
            return Decoding(fields, expected=expected)
        try:
            names = select_names(self._columns, fields, "no record has it", self.survey.keys)
        except SchemaError as error:
            if not is_complete:
                error.args = (add_sample_advice(error.args[0]),)
            raise
        return Decoding(fields, tuple(names), expected=expected)

    def _parse(self, payloads: Spans) -> DecodedColumns:
        features = dict(features_of(parse(payloads, Wanted())))
        self.survey.keys.update([feature.key for feature in features])
        wanted = {
            feature: f for feature, f in features.items() if may_select(self._columns, feature.key)
        }
        for feature, found in wanted.items():
            lists = lists_of(found)
            if lists.kind == MIXED:
                self._reject_other_kinds(feature, found)
            if lists.kind == BYTES and self._content:  # done here, where it can run on threads
                lists.rows = with_values(lists.rows, packed(lists.rows.values))
        return wanted

    def _check_kinds(self, parsed: DecodedColumns) -> None:
        kinds = {feature: lists_of(found).kind for feature, found in parsed.items()}
        kinds = {feature: kind for feature, kind in kinds.items() if kind != NO_KIND}
        for feature, kind in kinds.items():
            if self._kinds.get(feature, kind) != kind:
                self._reject_other_kinds(feature, parsed[feature])
        self._kinds.update(kinds)

    def _reject_other_kinds(self, feature: FeatureKey, found: Lists | StepLists) -> None:
        kinds = lists_of(found).row_kinds()
        with map_bad_rows(
            lambda bad: bad if isinstance(found, Lists) else owners(found.offsets, bad)
        ):
            reject_other_kinds(
                feature, kinds, self._kinds.get(feature) or kinds[kinds != NO_KIND][0]
            )


class _Sample:
    """The records that "auto" looks at.

    Attributes:
        is_complete: Whether they were all the records of the files. Known after `blocks`.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.is_complete = True

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield every record of a small dataset, or the first records of some files."""
        files = Files.under(self._reader.plan)
        sizes = [piece.data.file.info.size for piece in files.pieces]
        if sum(filter(None, sizes)) <= MOST_BYTES:
            yield from self._read_start(files, run, MOST_BYTES if None in sizes else None)
            return
        self.is_complete = False
        places = np.linspace(0, len(sizes) - 1, min(len(sizes), SAMPLE_FILES)).round()
        for place in places:
            one_file = Files([files.pieces[int(place)]])
            yield from self._read_start(one_file, run, SAMPLE_BYTES // len(places))

    def _read_start(self, files: Files, run: Run, most_bytes: int | None) -> Iterator[Block]:
        """Yield the files' blocks, until they hold more than `most_bytes`."""
        total = 0
        blocks = self._reader.with_plan(files).blocks(run)
        with closing(blocks):
            for block in blocks:
                yield block
                total += int(block.payloads.sizes.sum()) + FRAME_BYTES * len(block)
                if most_bytes is not None and total > most_bytes:
                    self.is_complete = False
                    return
