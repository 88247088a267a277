"""What the plans that take records from several datasets share, and how their readers merge."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from tfrio._dataset.plan import Effort, EpochEffect, Plan, Run
from tfrio._dataset.views import fetch_by_group
from tfrio._description import merge_all
from tfrio._example.feature_lists import with_encoding
from tfrio._read.decoding import Decoding
from tfrio._read.reader import Reader
from tfrio._records.data_file import DataFile
from tfrio._row_errors import UsageError
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio.errors import SchemaError
from tfrio.schema._fields import Field, Schema, stored_key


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


def combine_readers(readers: Sequence[Reader], plan: Plan) -> Reader:
    """Return the reader of a plan over these readers' records. Raises if they do not agree."""
    first = readers[0]
    for number, reader in enumerate(readers):
        if reader.on_error != first.on_error:
            raise UsageError(f"datasets 0 and {number} must be opened with the same on_error")
    decoding = _merge_decodings(readers)
    description = merge_all(reader.description for reader in readers)
    needed = description.with_schema(None)
    if decoding.columns is not None:
        keys = [stored_key(name, field) for name, field in (decoding.schema or {}).items()]
        needed = needed.select({*decoding.columns, *keys})
    advice = "write them with the same class names, or open them with {} to ignore the names"
    needed.check("the datasets", advice, "manifest=False")
    missing = [error for reader in readers for error in reader.missing]
    return replace(first, plan=plan, decoding=decoding, description=description, missing=missing)


def _merge_decodings(readers: Sequence[Reader]) -> Decoding:
    first = readers[0]
    schema, names = first.decoding.schema, first.empty_batch().keys()
    for number, reader in enumerate(readers[1:], 1):
        other = reader.decoding.schema
        if schema is not None and other is not None:
            schema = _agree_on_schema(schema, other, number)
        elif schema is not None or other is not None:
            raise _disagree(number, "only one of them has a schema")
        # Without a schema this compares `columns`. It also shows features that are assembled.
        if reader.empty_batch().keys() != names:
            raise _disagree(number, "they give different columns")
        if (reader.decoding.stored or {}) != (first.decoding.stored or {}):
            raise _disagree(number, "they are converted from different stored dtypes")
    decodings = [reader.decoding for reader in readers]
    # A schema that "auto" took from a sample must go on checking for new features.
    sampled = [d.expected for d in decodings if d.expected and not d.expected.is_complete]
    narrowed = [d.columns for d in decodings if d.columns is not None]
    return replace(
        first.decoding,
        fields=None if schema is None else (first.decoding.fields or {}) | schema,
        columns=narrowed[0] if narrowed else None,
        expected=sampled[0] if sampled else None,
    )


def _agree_on_schema(schema: Schema, other: Schema, number: int) -> Schema:
    for name in sorted(schema.keys() ^ other.keys()):
        raise _disagree(number, "only one of them has this feature", name)
    agreed: dict[str, Field] = {}
    for name, field in schema.items():
        if with_encoding(field) != with_encoding(other[name]):
            raise _disagree(number, f"they have {field!r} and {other[name]!r}", name)
        # A manifest names each field's encoding. A field that leaves it open reads that one too.
        agreed[name] = other[name] if field == with_encoding(field) else field
    return agreed


def _disagree(number: int, cause: str, feature: str | None = None) -> SchemaError:
    message = f"the schemas of datasets 0 and {number} differ: {cause}"
    return SchemaError(f"{message}; open them with the same schema and columns", feature=feature)
