"""The job for some records: decode them, call the function on each batch, and encode."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tfrio._columns import Batch, UserBatch, copy_of, has_present_rows, join
from tfrio._example.decode.images import image_threads
from tfrio._example.feature_lists import TooSparse
from tfrio._example.splice import map_entries
from tfrio._read.decoding import Decoding
from tfrio._row_errors import BadRows
from tfrio._transform.fields import Fields
from tfrio._transform.splicing import Records, Rules, Splicer
from tfrio._warnings import printable
from tfrio._wire.block import Block, Frames
from tfrio._wire.ranges import Ints, Spans
from tfrio._writer.tables import is_arrow, is_table
from tfrio.errors import LimitError, UsageError
from tfrio.ragged import Ragged


class Result(NamedTuple):
    """The output for some records, and what the parent must tell the user.

    Attributes:
        present: Without a schema, the columns that at least one of the records has.
    """

    outputs: list[Records]
    rows_read: int
    present: set[str]
    warnings: list[tuple[type[Warning], str]]


@dataclass(frozen=True)
class Step:
    """Turns a block into output. It keeps no state, so the output does not depend on the workers.

    Attributes:
        paths: Each file's path, under its number in a block's origins.
    """

    fn: Callable[[UserBatch], object]
    batch_size: int
    decoding: Decoding
    rules: Rules
    paths: dict[int, str]

    def __call__(self, block: Block) -> Result:
        with warnings.catch_warnings(record=True) as caught:
            try:
                block = Block(self._map(block), block.origins)
                columns = self._decode(block)
                outputs = list(self._transform(block, columns))
            except TooSparse:
                message = "the records of one batch have too many different keys: lower batch_size"
                raise LimitError(message) from None
        present = set()
        if self.rules.schema is None:
            present = {
                n for n, c in columns.items() if isinstance(c, Ragged) and has_present_rows(c)
            }
        told = [(warning.category, str(warning.message)) for warning in caught]
        return Result(outputs, len(block), present, told)

    def _map(self, block: Block) -> Spans:
        """Return the payloads with their entries, which decoding and splicing then share."""
        if self.decoding.is_message:
            return block.payloads
        try:
            return map_entries(block.payloads)
        except BadRows:
            return block.payloads  # decoding will say which record is wrong

    def _decode(self, block: Block) -> Batch:
        decoder = self.decoding.new_decoder()
        try:
            with image_threads(self.rules.threads):
                return decoder.batch(decoder.decode(block.payloads), len(block))
        except BadRows as bad:
            first = int(np.argmin(bad.rows))
            error = bad.explain(first)
            number, error.record, error.offset = block.origins[:, bad.rows[first]].tolist()
            error.path = self.paths[number]
            raise error from None

    def _transform(self, block: Block, columns: Batch) -> Iterator[Records]:
        """Yield the output. Neighbouring results that are alike are encoded together, for speed."""
        alike: list[Batch] = []  # the results for the rows from `first` to `start`
        first = 0
        for start in range(0, len(block), self.batch_size):
            rows = slice(start, min(start + self.batch_size, len(block)))
            with self._name_batch(block, start):
                # The function gets copies, so that its edits can be told from the original.
                returned = self.fn({name: copy_of(c) for name, c in _cut(columns, rows).items()})
            dense = None
            if len(block) > self.batch_size and _is_dense(returned, rows.stop - start):
                # The function may use the same arrays again for its next result.
                dense = {name: copy_of(column) for name, column in returned.items()}
            if alike and (dense is None or _list_types(dense) != _list_types(alike[0])):
                yield from self._encode(block, columns, slice(first, start), _join(alike))
                alike = []
            if dense is None:
                yield from self._encode(block, columns, rows, returned)
                continue
            if not alike:
                first = start
            alike.append(dense)
        if alike:
            yield from self._encode(block, columns, slice(first, len(block)), _join(alike))

    def _encode(self, block: Block, columns: Batch, rows: slice, returned: object) -> list[Records]:
        """Return the records for what the function returned for these rows, if there are any."""
        if returned is None:
            return []
        if is_arrow(returned) and not is_table(returned):  # such as a DataFrame of polars
            from tfrio._arrow import pa

            returned = pa.table(returned)
        with self._name_batch(block, rows.start):
            if self.decoding.is_message:
                return _copy_messages(block.payloads[rows], returned)
            splicer = Splicer(block.payloads[rows], _cut(columns, rows), self.rules)
            try:
                if is_table(returned):
                    records = splicer.splice(returned)
                else:
                    records = splicer.copy_rows(_choose_rows(returned, rows.stop - rows.start))
            except BadRows as bad:
                raise bad.explain(0) from None
        return [] if records is None else [records]

    @contextmanager
    def _name_batch(self, block: Block, first_row: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            number, record, _ = block.origins[:, first_row].tolist()
            path = printable(self.paths[number])
            error.add_note(f"In the batch that starts with record {record} of {path}")
            if isinstance(error, StopIteration):  # it would look like the end of the data
                raise RuntimeError("fn raised StopIteration") from error
            raise


def _copy_messages(payloads: Spans, returned: object) -> list[Records]:
    """Return the records that the function chose from a batch of whole messages."""
    if is_table(returned):
        raise UsageError(
            "with a Message field, fn returns a mask, an index array or None: to change the "
            "messages, or to make Examples of them, give tfrio.write() a generator"
        )
    rows = _choose_rows(returned, len(payloads))
    return [Records(Frames.around(payloads[rows]), Fields({}, {}, {}))] if len(rows) else []


def _cut(columns: Batch, rows: slice) -> Batch:
    return {name: column[rows] for name, column in columns.items()}


def _is_dense(returned: object, count: int) -> TypeGuard[Batch]:
    """Return whether it is a dict of plain arrays, or lists of them, with `count` rows each."""
    if type(returned) is not dict:
        return False
    columns = returned.values()
    is_plain = all(type(_get_values(column)) is np.ndarray for column in columns)
    return is_plain and all(_get_values(c).ndim and len(c) == count for c in columns)


def _get_values(column: Any) -> Any:
    return column.values if isinstance(column, Ragged) else column


def _list_types(columns: Batch) -> list[object]:
    values = map(_get_values, columns.values())
    named = zip(columns.items(), values, strict=True)
    return [(name, type(column), found.dtype, found.shape[1:]) for (name, column), found in named]


def _join(batches: list[Batch]) -> Batch:
    return {name: join([batch[name] for batch in batches]) for name in batches[0]}


def _choose_rows(returned: object, count: int) -> Ints:
    # Comparing an optional column gives a masked mask. Its missing rows count as False.
    if isinstance(returned, np.ma.MaskedArray) and returned.dtype == np.bool_:
        returned = returned.filled(False)
    rows = np.asarray(returned)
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
