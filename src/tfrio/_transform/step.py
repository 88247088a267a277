"""What a worker does with one batch of records: decode, call the function, and encode."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Batch, copy_of, join_pieces
from tfrio._dataset.auto import chosen
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.decoding import DecodeLoop
from tfrio._dataset.plan import Losses, Run
from tfrio._example.decode.decoder import Decoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.feature_lists import TooSparse
from tfrio._reading import HeldLosses, columns_of, files_of, selection_of, skips_damage
from tfrio._records.framer import Loss
from tfrio._row_errors import BadRows, UsageError
from tfrio._transform.splicing import Records, Rules, Splicer
from tfrio._warnings import printable
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints, Spans
from tfrio._writer.inputs import is_table
from tfrio.errors import LimitError
from tfrio.schema._fields import Schema


class Result(NamedTuple):
    """One batch's output, if it has any, and what the parent must tell the user."""

    records: Records | None
    rows_read: int
    losses: list[Loss]
    warnings: list[tuple[type[Warning], str]]


class Step:
    """The job for one batch. It keeps no state, so the output does not depend on the workers."""

    def __init__(
        self,
        source: Dataset,
        fn: Callable[[Batch], Any],
        columns: Iterable[str] | None,
        declared: Schema,
        float32: bool,
    ) -> None:
        self._fn = fn
        self._rules = Rules(source.schema, declared, columns is not None, float32)
        self._schema = source.schema
        self._select = selection_of(source)
        self._skips = skips_damage(source)
        self._paths = {number: file.path for number, file in files_of(source).items()}
        self._columns = columns_of(source)
        if columns is not None:
            self._columns = [columns] if isinstance(columns, str) else list(columns)
        if self._schema is not None:
            fields = chosen(self._schema, self._columns, self._schema, "the schema lacks it")
            self._columns = list(fields)

    def __call__(self, block: Block) -> Result:
        losses = HeldLosses(self._skips)
        with warnings.catch_warnings(record=True) as caught:
            records = self._records(block, losses)
        told = [(warning.category, str(warning.message)) for warning in caught]
        return Result(records, len(block), losses.held, told)

    def _decoder(self) -> Decoder:
        if self._schema is None:
            return SchemalessDecoder(self._columns)
        names = self._schema if self._columns is None else self._columns
        return self._select({name: self._schema[name] for name in names})

    def _records(self, block: Block, losses: Losses) -> Records | None:
        decoder = self._decoder()
        pieces = list(DecodeLoop(decoder, Run(losses), self._paths.__getitem__).pieces([block]))
        if not pieces:
            return None
        parts = [(piece.columns, len(piece.positions)) for piece in pieces]
        batch = decoder.batch(join_pieces(parts), sum(rows for _, rows in parts))
        payloads = block.payloads[np.concatenate([piece.positions for piece in pieces])]
        try:
            return self._apply(payloads, batch)
        except Exception as error:
            number, record, _ = block.origins[:, 0].tolist()
            path = printable(self._paths[number])
            error.add_note(f"In the batch that starts with record {record} of {path}")
            if isinstance(error, StopIteration):  # it would look like the end of the data
                raise RuntimeError("fn raised StopIteration") from error
            raise

    def _apply(self, payloads: Spans, batch: Batch) -> Records | None:
        # The function gets copies, so that what it edits in place can be told from the original.
        returned = self._fn({name: copy_of(column) for name, column in batch.items()})
        if returned is None:
            return None
        splicer = Splicer(payloads, batch, self._rules)
        try:
            if is_table(returned):
                return splicer.splice(returned)
            return splicer.copy_rows(_choose_rows(returned, len(payloads)))
        except BadRows as bad:
            raise bad.explain(0) from None
        except TooSparse:
            message = "the records of one batch have too many different keys: lower batch_size"
            raise LimitError(message) from None


def _choose_rows(returned: Any, count: int) -> Ints:
    rows = np.ma.filled(returned, False) if _is_masked_flags(returned) else np.asarray(returned)
    if rows.dtype == np.bool_ and rows.shape in ((count,), (count, 1)):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise UsageError(
            f"fn returns a dict of columns, a mask of {count} booleans, an index array or None; "
            f"not {type(returned).__name__} ({rows.dtype}, of shape {rows.shape})"
        )
    if rows.size and not -count <= int(rows.min()) <= int(rows.max()) < count:
        raise UsageError(f"fn returned an index outside its batch of {count}")
    chosen: Ints = rows.astype(np.int64) % count
    return chosen


def _is_masked_flags(returned: Any) -> bool:
    """Comparing an optional column gives a masked mask. Its missing rows count as False."""
    return isinstance(returned, np.ma.MaskedArray) and returned.dtype == np.bool_
