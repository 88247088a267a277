"""Blocks to decoded pieces: on threads where that pays, and around the records that fail."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tfrio._columns import bytes_in, integer_bytes_in
from tfrio._dataset.files import FileRange, Files
from tfrio._dataset.plan import Losses, Plan, Run
from tfrio._example.decode.decoder import DecodedColumns, Decoder
from tfrio._example.decode.schemaless import STEPS_SUFFIX, MixedKinds, no_such_column
from tfrio._example.feature_lists import TooSparse, Wanted
from tfrio._example.parse import parse
from tfrio._records.framer import Loss
from tfrio._row_errors import BadRows
from tfrio._threads import map_ahead
from tfrio._warnings import warn
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, LimitError

_MOST_PIECE_BYTES = 1 << 24  # once decoded, which can be far more than the block

_SEARCH_BYTES = 1 << 28  # of records that `check_columns_exist` looks through

# Images and tensors come in smaller pieces, so that every thread has one (`png`, `photo-jpeg`).
_THREAD_PIECE_BYTES = 1 << 22
_THREAD_PIECE_ROWS = 1024

# A second thread gains with an entry in every this many bytes (`mixed`, `taxi`), or where a block
# is mostly runs of varints (`tokens`, `bert`).
_DENSE_BYTES = 48
# With this many features a block has few records, and the cost per feature rules (`wide`).
_WIDE_FEATURES = 96


class DecodedBlock(NamedTuple):
    """Decoded rows, each one's position in the plan, and the records near them that were lost."""

    columns: DecodedColumns
    positions: Ints
    block: Block
    losses: list[Loss]


def check_columns_exist(plan: Plan, names: Iterable[str]) -> None:
    """Raise if no record in the plan's files has one of these columns.

    A record that is fetched alone may lack a feature that others have, so its own keys cannot show
    that a name is misspelt. The search stops as soon as every name is found. If it reaches
    `_SEARCH_BYTES` first, it can only warn.
    """
    unseen, keys = list(names), set[str]()
    records = size = 0
    files = Files([FileRange(data, number) for number, data in plan.data_files().items()])
    try:
        for block in files.blocks(Run(Losses("raise"))):
            keys |= parse(block.payloads, Wanted(set(), set())).all_keys()
            unseen = [n for n in unseen if keys.isdisjoint((n, n.removesuffix(STEPS_SUFFIX)))]
            records, size = records + len(block), size + int(block.payloads.sizes.sum())
            if not unseen:
                return
            if size > _SEARCH_BYTES:
                warn(str(no_such_column(unseen[0], keys, f"none of the first {records} records")))
                return
    except (Error, BadRows):
        return  # the search cannot go on, and damage elsewhere must not fail the caller's record
    if unseen:
        raise no_such_column(unseen[0], keys)


class DecodeLoop:
    """One pass of a decoder over blocks.

    Args:
        path_of: A file's path, from its number in a block's origins.
        may_divide: Rows that cannot share a column may come in pieces of their own.
    """

    def __init__(
        self, decoder: Decoder, run: Run, path_of: Callable[[int], str], may_divide: bool = False
    ) -> None:
        self._decoder = decoder
        self._run = run
        self._path_of = path_of
        self._may_divide = may_divide
        self._most_rows = max(_MOST_PIECE_BYTES // max(decoder.row_bytes, 1), 1)
        self._rows = 1 if decoder.expands else self._most_rows

    def pieces(self, blocks: Iterable[Block], start: int = 0) -> Iterator[DecodedBlock]:
        """The good rows in order. A bad record is reported, or raised, after those before it."""
        parts = self._parts(blocks, start)
        for first in islice(parts, 1):
            pieces = self._decode(first)
            threads = self._tune(pieces[0], is_stream=isinstance(blocks, Iterator))
            for piece in chain(
                pieces, chain.from_iterable(map_ahead(self._decode, parts, threads))
            ):
                yield from self._accepted(piece)

    def _tune(self, sample: DecodedBlock, is_stream: bool) -> int:
        """Suit a stream's blocks to the data, and say how many threads should decode them.

        Threads pay only where the time goes in long calls that release the GIL.
        """
        if self._decoder.expands:
            return self._run.threads
        columns, size = sample.columns.values(), int(sample.block.payloads.sizes.sum())
        has_many_entries = len(columns) * len(sample.positions) * _DENSE_BYTES > size
        has_long_runs = sum(map(integer_bytes_in, columns)) > size
        threads = min(self._run.threads, 2) if has_many_entries or has_long_runs else 1
        if threads > 1 and has_many_entries:
            self._run.pace.block_bytes *= 2  # longer calls hand the GIL over less often (`table`)
        return threads

    def _parts(self, blocks: Iterable[Block], start: int) -> Iterator[tuple[Block, Ints]]:
        for block in blocks:
            at = 0
            while at < len(block):
                part = block if self._rows >= len(block) and not at else block[at : at + self._rows]
                yield part, np.arange(start + at, start + at + len(part))
                at += len(part)
            start += len(block)

    def _accepted(self, piece: DecodedBlock) -> Iterator[DecodedBlock]:
        while True:
            try:
                self._decoder.accept(piece.columns)
                break
            except BadRows as bad:
                kept, losses = self._without(piece.block, bad)
                [again] = self._decode((piece.block[kept], piece.positions[kept]))
                piece = again._replace(
                    losses=sorted(losses + piece.losses, key=lambda loss: loss.error.record or 0)
                )
        if self._run.losses.skips:
            for loss in piece.losses:
                self._run.losses.report(loss)
        if len(piece.positions):
            self._adapt(piece)
            yield piece
        if piece.losses and not self._run.losses.skips:
            raise piece.losses[0].error

    def _adapt(self, piece: DecodedBlock) -> None:
        if self._decoder.expands:
            row_bytes = sum(map(bytes_in, piece.columns.values())) / len(piece.positions)
            fitting = min(int(_THREAD_PIECE_BYTES / max(row_bytes, 1)), _THREAD_PIECE_ROWS)
            self._rows = max(min(fitting, 32 * len(piece.positions), self._most_rows), 1)

    def _decode(
        self, part: tuple[Block, Ints], known: dict[int, Loss] | None = None
    ) -> list[DecodedBlock]:
        """`known` holds losses that were found already, by position."""
        block, positions = part
        failed = dict(known or {})
        while True:
            try:
                columns = self._decoder.decode(block.payloads)
            except (BadRows, TooSparse, MemoryError) as trouble:
                bad = trouble if isinstance(trouble, BadRows) else None
                is_divisible = bad is None or (self._may_divide and isinstance(bad, MixedKinds))
                if is_divisible and len(block) > 1:
                    return self._decode_halves(block, positions, failed)
                bad = bad or BadRows.each(
                    {0: LimitError("the decoded record does not fit in memory")}
                )
                kept, losses = self._without(block, bad)
                lost = np.unique(bad.rows)[: len(losses)]
                failed.update(zip(positions[lost].tolist(), losses, strict=True))
                block, positions = block[kept], positions[kept]
            else:
                return [
                    DecodedBlock(
                        columns, positions, block, [failed[position] for position in sorted(failed)]
                    )
                ]

    def _decode_halves(
        self, block: Block, positions: Ints, failed: dict[int, Loss]
    ) -> list[DecodedBlock]:
        half = len(block) // 2
        earlier = {at: loss for at, loss in failed.items() if at < positions[half]}
        later = {at: loss for at, loss in failed.items() if at not in earlier}
        return [
            *self._decode((block[:half], positions[:half]), earlier),
            *self._decode((block[half:], positions[half:]), later),
        ]

    def _without(self, block: Block, bad: BadRows) -> tuple[Ints, list[Loss]]:
        """The rows to try again, and the losses. Unless skipping, the first ends the block."""
        rows, places = np.unique(bad.rows, return_index=True)
        if not self._run.losses.skips:
            return np.arange(rows[0]), [self._loss(block, rows[0], bad.explain(places[0]))]
        losses = [
            self._loss(block, row, bad.explain(place))
            for row, place in zip(rows, places, strict=True)
        ]
        return np.delete(np.arange(len(block)), rows), losses

    def _loss(self, block: Block, row: int, error: Error) -> Loss:
        number, record, offset = block.origins[:, row].tolist()
        located = type(error)(
            error.args[0],
            path=self._path_of(number),
            record=record,
            offset=offset,
            feature=error.feature,
        )
        return Loss(located, int(block.payloads.sizes[row]) + FRAME_BYTES)
