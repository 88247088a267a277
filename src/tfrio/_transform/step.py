"""What a worker does with one batch of records: decode, call the function, and encode."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tfrio._columns import Batch, join_pieces
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.decoding import DecodeLoop
from tfrio._dataset.plan import Losses, Run
from tfrio._example.decode.decoder import Decoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._reading import HeldLosses, columns_of, files_of, selection_of, skips_damage
from tfrio._records.framer import Loss
from tfrio._row_errors import UsageError, with_nearest_keys
from tfrio._transform.splicing import Records, Splicer
from tfrio._warnings import printable
from tfrio._wire.block import Block
from tfrio._wire.ranges import Ints
from tfrio._writer.inputs import is_table
from tfrio.errors import SchemaError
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
    ) -> None:
        self._fn = fn
        self._declared = declared
        self._schema = source.schema
        self._select = selection_of(source)
        self._skips = skips_damage(source)
        self._paths = {number: file.path for number, file in files_of(source).items()}
        self._columns = columns_of(source)
        if columns is not None:
            self._columns = [columns] if isinstance(columns, str) else list(columns)
        for name in self._columns or ():
            if self._schema is not None and name not in self._schema:
                message = "it is among the columns asked for, but not in the schema"
                raise SchemaError(with_nearest_keys(message, name, self._schema), feature=name)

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
            splicer = Splicer(payloads, batch, self._schema, self._declared)
            returned = self._fn(splicer.pairing.given)
            if returned is None:
                return None
            if is_table(returned):
                return splicer.records_from(returned)
            return splicer.records_at(_chosen_rows(returned, len(payloads)))
        except Exception as error:
            number, record, _ = block.origins[:, 0].tolist()
            path = printable(self._paths[number])
            error.add_note(f"In the batch that starts with record {record} of {path}")
            if isinstance(error, StopIteration):  # it would look like the end of the data
                raise RuntimeError("fn raised StopIteration") from error
            raise


def _chosen_rows(returned: Any, count: int) -> Ints:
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
