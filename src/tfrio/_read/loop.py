"""The loop that decodes blocks: in pieces of a good size, on threads, and around bad records.

A decoder rejects all the rows of a block that fail one check. The loop notes them as losses and
decodes the rest again, so the records before a bad one always come first.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple, Protocol

import numpy as np

from tfrio._columns import bytes_in, integer_bytes_in, objects_in
from tfrio._example.decode.decoder import DecodedColumns
from tfrio._example.decode.images import image_threads
from tfrio._example.decode.schemaless import MixedKinds
from tfrio._example.feature_lists import TooSparse
from tfrio._read.plan import Plan, Run
from tfrio._records.data_file import DataFile
from tfrio._records.framer import Loss
from tfrio._row_errors import BadRows
from tfrio._threads import has_gil, map_ahead
from tfrio._wire.block import MOST_BLOCK_BYTES, Block, regrouped, rows_in
from tfrio._wire.delimited import count_features
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import OBJECT_BYTES, Ints, Spans
from tfrio.errors import Error, LimitError

# Images and tensors come in smaller pieces, so that every thread has one. Measured by the "png" and
# "photo-jpeg" benchmarks.
_THREAD_PIECE_BYTES = 1 << 22
_THREAD_PIECE_ROWS = 1024
_LARGE_ROW_BYTES = 1 << 16
_GROWTH = 32  # the first rows may be the smallest, so a piece has at most this many times the last
# With a value in every this many bytes, parsing takes far longer than reading, and a second thread
# for it pays. Measured by the "mixed" and "taxi" benchmarks.
_DENSE_BYTES = 48
_MOST_ENTRIES = 4096  # that are counted in a record


class DecodedBlock(NamedTuple):
    """Decoded rows, each one's position in the plan, their records, and the bad ones among them."""

    columns: DecodedColumns
    positions: Ints
    block: Block
    losses: list[Loss]


class Work(Protocol):
    """What the loop applies to payloads: a `Decoder`, or a `Function`."""

    @property
    def row_bytes(self) -> int:
        """What one row takes at least, once it is decoded."""

    @property
    def expands(self) -> bool:
        """Whether a row can take far more than its record, as an image does."""

    @property
    def decode(self) -> Callable[[Spans], DecodedColumns]:
        """Turns payloads into a dict, or raises `BadRows`. It may run on any thread."""

    @property
    def accept(self) -> Callable[[DecodedColumns], None]:
        """Sees each result in order, and raises `BadRows` if it disagrees with earlier ones."""


class Function(NamedTuple):
    """Any function of payloads, as `Work`."""

    decode: Callable[[Spans], DecodedColumns]
    accept: Callable[[DecodedColumns], None] = lambda columns: None
    row_bytes: int = 0
    expands: bool = False


class DecodeLoop:
    """One pass of a decoder, or of other work, over blocks.

    Args:
        plan: Where the blocks come from. Errors name its files.
        may_divide: Rows that cannot share a column may come in pieces of their own.
    """

    def __init__(self, decoder: Work, run: Run, plan: Plan, may_divide: bool = False) -> None:
        self._decoder = decoder
        self._run = run
        self._plan = plan
        self._may_divide = may_divide
        self._most_rows = self._rows_for(decoder.row_bytes)
        self._rows = 1 if decoder.expands else self._most_rows
        # Large images of a fixed size are decoded a whole batch at a time, with the threads sharing
        # its images. Joining smaller pieces would copy every pixel again.
        self._fills_batches = decoder.expands and decoder.row_bytes > _LARGE_ROW_BYTES
        if self._fills_batches:
            rows = rows_in(run.threads * _THREAD_PIECE_BYTES, decoder.row_bytes)
            self._rows = rows_in(max(rows, run.threads), 1, run.pace.batch_size)

    @cached_property
    def _files(self) -> dict[int, DataFile]:
        return self._plan.data_files()

    def pieces(self, blocks: Iterable[Block], start: int = 0) -> Iterator[DecodedBlock]:
        """The good rows in order. A bad record is reported, or raised, after those before it."""
        if self._fills_batches:
            blocks = regrouped(blocks, self._run.pace.batch_size, Block.join)
        parts = self._parts(blocks, start)
        firsts = deque(chain.from_iterable(map(self._decode, islice(parts, 1))))
        if not firsts:
            return
        threads = self._threads_for(firsts[0])
        while firsts:  # each is let go, since it may be a large batch
            yield from self._accepted(firsts.popleft())
        later = map_ahead(self._decode, parts, threads, one_at_a_time=self._fills_batches)
        for piece in chain.from_iterable(later):
            yield from self._accepted(piece)

    def _threads_for(self, sample: DecodedBlock) -> int:
        """Under the GIL, threads pay only where the time goes in long calls that release it."""
        if self._decoder.expands or self._run.threads == 1 or not has_gil():
            return self._run.threads
        columns, payloads = sample.columns.values(), sample.block.payloads
        size, entries = int(payloads.sizes.sum()), len(columns)
        if len(payloads):  # features that were not chosen count too, since they are stepped over
            start, end = payloads.starts.item(0), payloads.starts.item(0) + payloads.sizes.item(0)
            entries = max(entries, count_features(payloads.data.data, start, end, _MOST_ENTRIES))
        has_many_entries = entries * len(payloads) * _DENSE_BYTES > size
        is_mostly_varints = sum(map(integer_bytes_in, columns)) > size
        return 2 if has_many_entries or is_mostly_varints else 1

    def _rows_for(self, row_bytes: float) -> int:
        """The most rows in a piece, if each takes `row_bytes` once it is decoded.

        Decoded values can be many times the size of their records. A piece is kept to about two
        blocks' worth of them, so that it stays in the cache, and is cut where batches end.
        """
        pace = self._run.pace
        batch_size = pace.batch_size if pace.batch_size * row_bytes <= MOST_BLOCK_BYTES else 1
        return rows_in(2 * pace.block_bytes, row_bytes, batch_size)

    def _learn_sizes(self, piece: DecodedBlock) -> None:
        """Size the coming pieces by this one."""
        if self._fills_batches:
            return
        columns, count = piece.columns.values(), len(piece.positions)
        size = sum(map(bytes_in, columns))
        if self._decoder.expands:
            most = min(_THREAD_PIECE_ROWS, _GROWTH * count, self._most_rows)
            self._rows = min(rows_in(_THREAD_PIECE_BYTES, size / count), most)
        else:
            size += OBJECT_BYTES * sum(map(objects_in, columns))
            self._rows = self._rows_for(max(size / count, self._decoder.row_bytes))

    def _parts(self, blocks: Iterable[Block], start: int) -> Iterator[tuple[Block, Ints]]:
        """The blocks, cut into pieces, with each row's position."""
        batch_size, done = self._run.pace.batch_size, 0
        for block in blocks:
            at = 0
            while at < len(block):
                rows = self._rows - (done % batch_size if self._rows % batch_size == 0 else 0)
                part = block if rows >= len(block) and not at else block[at : at + rows]
                yield part, np.arange(start + done, start + done + len(part), dtype=np.int64)
                at, done = at + len(part), done + len(part)

    def _accepted(self, piece: DecodedBlock) -> Iterator[DecodedBlock]:
        """The piece without the rows that disagree with earlier pieces. Reports its losses."""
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
            self._learn_sizes(piece)
            yield piece
        if piece.losses and not self._run.losses.skips:
            raise piece.losses[0].error

    def _decode(
        self, part: tuple[Block, Ints], known: dict[int, Loss] | None = None
    ) -> list[DecodedBlock]:
        """One piece, or several if it had to be halved. `known` has earlier losses by position."""
        block, positions = part
        failed = dict(known or {})
        while True:
            try:
                with image_threads(self._run.threads if self._fills_batches else 1):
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
        """The rows to try again, and the losses. Unless skipping, the first bad row ends them."""
        rows, places = np.unique(bad.rows, return_index=True)
        if not self._run.losses.skips:
            return np.arange(rows[0], dtype=np.int64), [
                self._loss(block, rows[0], bad.explain(places[0]))
            ]
        losses = [
            self._loss(block, row, bad.explain(place))
            for row, place in zip(rows, places, strict=True)
        ]
        return np.delete(np.arange(len(block), dtype=np.int64), rows), losses

    def _loss(self, block: Block, row: int, error: Error) -> Loss:
        number, record, offset = block.origins[:, row].tolist()
        located = type(error)(
            error.args[0],
            path=self._files[number].path,
            record=record,
            offset=offset,
            feature=error.feature,
        )
        return Loss(located, int(block.payloads.sizes[row]) + FRAME_BYTES)
