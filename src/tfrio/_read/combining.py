"""What the plans that take records from several datasets share, and how their readers merge."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from tfrio._example.feature_lists import key_of, with_encoding
from tfrio._read.auto import with_auto_schema
from tfrio._read.decoding import Decoding
from tfrio._read.plan import Effort, EpochEffect, Plan, Run
from tfrio._read.reader import Reader
from tfrio._read.views import fetch_by_group
from tfrio._records.data_file import DataFile
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import SchemaError, UsageError
from tfrio.schema._description import Description, merge_all
from tfrio.schema._fields import Schema, replace_leaf, stored_key


@dataclass(frozen=True, eq=False)
class Combination(Plan):
    """A plan whose every record comes from one of `sources`."""

    sources: tuple[Plan, ...]

    @abstractmethod
    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return each position's source, and its position in that source."""

    @property
    def parents(self) -> tuple[Plan, ...]:
        return self.sources

    @cached_property
    def _file_offsets(self) -> list[int]:
        """What is added to each source's file numbers, so that no two sources share one."""
        return [0, *accumulate(max(plan.data_files(), default=0) + 1 for plan in self.sources)]

    def renumber(self, source: int, block: Block) -> Block:
        """Return a source's block, with the numbers that its files have in this plan."""
        origins = block.origins.copy()
        origins[0] += self._file_offsets[source]
        return Block(block.payloads, origins)

    def data_files(self) -> dict[int, DataFile]:
        return {
            offset + number: data
            for offset, plan in zip(self._file_offsets, self.sources, strict=False)
            for number, data in plan.data_files().items()
        }

    def source_lengths(self, effort: Effort) -> list[int] | None:
        """Return the length of each source, or None if any would take more effort."""
        lengths = []
        for plan in self.sources:
            length = plan.length(effort)
            if length is None:
                return None
            lengths.append(length)
        return lengths

    def why_not_indexable(self) -> str | None:
        return next(filter(None, (plan.why_not_indexable() for plan in self.sources)), None)

    def with_files(self, change: Callable[[Any], Plan]) -> Plan:
        return replace(self, sources=tuple(plan.with_files(change) for plan in self.sources))

    def at_epoch(self, epoch: int) -> Plan:
        if not epoch or self.epoch_effect is EpochEffect.NOTHING:
            return self
        return replace(self, sources=tuple(plan.at_epoch(epoch) for plan in self.sources))

    @property
    def epoch_effect(self) -> EpochEffect:
        return max(plan.epoch_effect for plan in self.sources)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        sources, within = self.locate(positions)

        def fetch(source: int, rows: Ints) -> Block | None:
            block = self.sources[source].fetch(run, within[rows], most_bytes)
            return None if block is None else self.renumber(source, block)

        return fetch_by_group(sources, fetch)


def combine_readers(readers: Sequence[Reader], plan: Plan, widens: bool) -> Reader:
    """Return the reader of a plan over these readers' records. Raises if they do not agree.

    Args:
        widens: Merge the schemas as those of files are. Otherwise they must be the same.
    """
    first = readers[0]
    for number, reader in enumerate(readers):
        if reader.on_error != first.on_error:
            raise UsageError(f"datasets 0 and {number} must be opened with the same on_error")
    decoding = _infer_together(readers, plan) if widens else None
    if decoding is None:
        decoding = _merge_decodings([reader.decoding for reader in readers], widens)
        _check_hides_nothing(readers, decoding)
    description = merge_all(reader.description for reader in readers)
    needed = description.with_schema(None)
    if decoding.columns is not None:
        keys = [stored_key(name, field) for name, field in (decoding.schema or {}).items()]
        needed = needed.select({*decoding.columns, *keys})
    advice = "write them with the same class names, or open them with {} to ignore the names"
    needed.check("the datasets", advice, "manifest=False")
    missing = [error for reader in readers for error in reader.missing]
    return replace(first, plan=plan, decoding=decoding, description=description, missing=missing)


def _infer_together(readers: Sequence[Reader], plan: Plan) -> Decoding | None:
    """Return "auto" for all the files, if it gave each dataset fields that do not merge.

    One file may hold only text, say, where another holds other bytes.
    """
    inferred = [reader.decoding.expected for reader in readers if reader.decoding.expected]
    if len(inferred) < len(readers) or len({expected.columns for expected in inferred}) > 1:
        return None
    merged = merge_all(Description(reader.decoding.schema) for reader in readers)
    together = replace(readers[0], plan=plan, decoding=Decoding(columns=inferred[0].columns))
    if not merged.disputed_fields or not together.can_reread:
        return None
    return with_auto_schema(together).decoding


def _merge_decodings(decodings: list[Decoding], widens: bool) -> Decoding:
    first = decodings[0]
    for number, decoding in enumerate(decodings):
        if (decoding.is_message or first.is_message) and decoding.schema != first.schema:
            raise _disagree(number, f"they have {first.schema} and {decoding.schema}")
        if (decoding.schema is None) != (first.schema is None):
            raise _disagree(number, 'only one of them has a schema, which "auto" would infer')
        if decoding.needed_assembly != first.needed_assembly:
            raise _disagree(number, "they give different columns")
        if first.schema is None and set(decoding.columns or ()) != set(first.columns or ()):
            raise _disagree(number, "they give different columns")
        if (decoding.stored or {}) != (first.stored or {}):
            raise _disagree(number, "they are converted from different stored dtypes")
    if first.is_message:
        return first
    is_narrowed = any(decoding.columns is not None for decoding in decodings)
    if first.schema is None or first.needed_assembly:
        return next((d for d in decodings if d.columns is not None), first)
    schema = _merge_schemas([decoding.schema or {} for decoding in decodings], widens)
    columns = tuple(schema) if is_narrowed else None
    # A schema that "auto" took from a sample must go on checking for new features.
    sampled = [d.expected for d in decodings if d.expected and not d.expected.is_complete]
    keys = frozenset(key_of(name, field) for name, field in schema.items())
    expected = replace(sampled[0], keys=keys) if sampled else None
    # `filter` and the like may name a feature that is not selected, of any of the datasets.
    known = merge_all(Description(decoding.fields) for decoding in decodings).schema or {}
    return Decoding(known | schema, columns, first.stored, expected)


def _merge_schemas(schemas: list[Schema], widens: bool) -> Schema:
    # A manifest names each field's encoding. A field that leaves it open reads that one too.
    stated = [{name: with_encoding(field) for name, field in s.items()} for s in schemas]
    for number, schema in enumerate(stated):
        if not widens and schema != stated[0]:
            name = next(n for n in schema | stated[0] if schema.get(n) != stated[0].get(n))
            if name in schema and name in stated[0]:
                raise _disagree(number, f"they have {stated[0][name]!r} and {schema[name]!r}", name)
            raise _disagree(number, "only one of them has this feature", name)
    merged = merge_all(Description(schema) for schema in stated)
    merged.check("the datasets", "open them with one {}", "schema=")
    open_names = {n for s in schemas for n, field in s.items() if with_encoding(field) != field}
    return {
        name: replace_leaf(field, encoding=None) if name in open_names else field
        for name, field in (merged.schema or {}).items()
    }


def _check_hides_nothing(readers: Sequence[Reader], merged: Decoding) -> None:
    """Refuse where one dataset's fields would show a feature that another leaves out."""
    for number, reader in enumerate(readers):
        own, written = reader.decoding.schema or {}, reader.description.schema or {}
        for name in merged.schema or ():
            if name not in own and (reader.decoding.columns is not None or name in written):
                message = f"dataset {number} leaves it out: open them all with the same columns"
                raise SchemaError(message, feature=name)


def _disagree(number: int, cause: str, feature: str | None = None) -> SchemaError:
    message = f"the schemas of datasets 0 and {number} differ: {cause}"
    return SchemaError(f"{message}; open them with the same schema and columns", feature=feature)
