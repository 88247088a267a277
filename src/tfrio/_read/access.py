"""Random access: the example or the batch that `dataset[index]` gives."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from tfrio._columns import Batch, missing_rows
from tfrio._example.decode.decoder import DecodedColumns, Decoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX, no_such_column
from tfrio._example.feature_lists import Wanted
from tfrio._example.parse import parse
from tfrio._hints import hinted
from tfrio._read.batches import collect
from tfrio._read.files import Files
from tfrio._read.plan import ENDLESS, Losses, Plan, Run
from tfrio._read.reader import Reader
from tfrio._row_errors import BadRows
from tfrio._warnings import warn
from tfrio._wire.ranges import Ints, Values
from tfrio.errors import Error, SchemaError, UsageError

_INTEGERS = (int, np.integer)
_SEARCH_BYTES = 1 << 28  # of records that `_check_columns_exist` looks through


class PositionError(UsageError, IndexError):
    """Positions or a mask that do not fit the dataset."""


def fetch_item(reader: Reader, index: Any) -> dict[str, Any]:
    """Return the example at an integer, or the batch at a slice, an index array or a mask."""
    if isinstance(index, str):
        raise TypeError(f"an index chooses records; read()[{index!r}] gives a column")
    obstacle = reader.plan.why_not_indexable()
    if obstacle:
        cause = f"there is no random access, because {obstacle}"
        raise refuse_access(reader.plan, cause, "skip() and take()")
    length = reader.plan.full_length()
    if length == ENDLESS and _needs_end(index):
        raise UsageError("a view that repeats for ever has no end to count from: use take()")
    if isinstance(index, slice):
        return _fetch_batch(reader, np.arange(*index.indices(length), dtype=np.int64))
    if not isinstance(index, _INTEGERS) and np.ndim(index):
        return _fetch_batch(reader, check_positions(np.asarray(index), length))
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"record {position} is outside a dataset of {length}")
    return _fetch_example(reader, position % length)


def refuse_access(plan: Plan, cause: str, other_way: str) -> UsageError:
    """Return the error for a call that needs random access. It names `cache=` if that may help."""
    if all(data.can_seek for data in plan.data_files().values()):
        return UsageError(hinted(cause, f"use {other_way}", command=""))
    advice = f"use {other_way}, or open the files by path or URL with {{}} for plain local copies"
    return UsageError(hinted(cause, advice, "cache=", command=""))


def check_positions(indices: Values, length: int) -> Ints:
    """Return the positions that an index array or a mask chooses. Negative ones count back."""
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "biu"):
        raise PositionError(
            "indices are integers, or one boolean for each record, in one dimension"
        )
    if indices.dtype == np.bool_:
        if len(indices) != length:
            raise PositionError(f"the mask has {len(indices)} values, for {length} records")
        return np.flatnonzero(indices)
    if not indices.size:
        return np.zeros(0, np.int64)
    for position in (int(indices.min()), int(indices.max())):
        if not -length <= position < length:
            raise PositionError(f"position {position} is outside a dataset of {length}")
    positions: Ints = indices.astype(np.int64) % length
    return positions


def _needs_end(index: Any) -> bool:
    """Return whether an index counts from the end, or runs to it."""
    if isinstance(index, _INTEGERS):
        return bool(index < 0)
    if not isinstance(index, slice):
        return bool(np.any(np.asarray(index) < 0))
    is_backward = (index.step or 1) < 0
    low, high = (index.stop, index.start) if is_backward else (index.start, index.stop)
    return high is None or high < 0 or (low or 0) < 0


def _fetch_example(reader: Reader, position: int) -> dict[str, Any]:
    decoding = reader.decoding
    payload = reader.plan.payload_at(position)
    example = None if payload is None else decoding.decode_one(payload)
    if example is None:
        decoder = decoding.new_decoder(by_example=True)
        columns, _ = _fetch_columns(reader, np.array([position], np.int64), decoder)
        if columns is None:
            raise SchemaError(f"the record at {position} could not be decoded, and was skipped")
        example = next(decoder.examples(columns, 1))
    if decoding.fields is None and decoding.columns:
        _check_spelling(reader.plan, [name for name in decoding.columns if name not in example])
    return example


def _fetch_batch(reader: Reader, positions: Ints) -> Batch:
    if not len(positions):
        return reader.empty_batch()
    decoder = reader.decoding.new_decoder()
    columns, count = _fetch_columns(reader, positions, decoder)
    if columns is None:
        return reader.empty_batch()
    batch = decoder.batch(columns, count)
    if reader.decoding.fields is None and reader.decoding.columns:
        gaps = {name: missing_rows(column) for name, column in batch.items()}
        absent = [name for name, gap in gaps.items() if gap is not None and gap.all()]
        _check_spelling(reader.plan, absent)
    return batch


def _fetch_columns(
    reader: Reader, positions: Ints, decoder: Decoder
) -> tuple[DecodedColumns | None, int]:
    """Return the columns, and how many rows they have after any skipping."""
    run = reader.start()
    run.threads = min(run.threads, len(positions) // 4 + 1)
    with closing(run.losses):
        block = reader.plan.fetch(run, positions, None)
        assert block is not None
        pieces = list(reader.map(decoder, run, blocks=[block]))
    count = sum(len(piece.positions) for piece in pieces)
    return pieces[0].columns if len(pieces) == 1 else collect(pieces, 0), count


def _check_spelling(plan: Plan, absent_columns: list[str]) -> None:
    """Tell a misspelt column from one that only the fetched records lack."""
    doubtful = [name for name in absent_columns if name not in plan.known_columns]
    if doubtful:
        _check_columns_exist(plan, doubtful)
        plan.known_columns.update(doubtful)


def _check_columns_exist(plan: Plan, names: Iterable[str]) -> None:
    """Raise if no record in the plan's files has one of these columns.

    The search stops as soon as every name is found. If it reaches `_SEARCH_BYTES` first, it can
    only warn.
    """
    unseen, keys = list(names), set[str]()
    records = size = 0
    try:
        for block in Files.under(plan).blocks(Run(Losses("raise"))):
            keys |= parse(block.payloads, Wanted(set(), set())).all_keys()
            unseen = [n for n in unseen if keys.isdisjoint((n, n.removesuffix(STEPS_SUFFIX)))]
            records += len(block)
            size += int(block.payloads.sizes.sum())
            if not unseen:
                return
            if size > _SEARCH_BYTES:
                warn(str(no_such_column(unseen[0], keys, f"none of the first {records} records")))
                return
    except (Error, BadRows):
        return  # the search cannot go on, and damage elsewhere must not fail the caller's record
    if unseen:
        raise no_such_column(unseen[0], keys)
