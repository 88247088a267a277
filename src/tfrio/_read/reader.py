"""`Reader`: a plan, a `Decoding` and `on_error`. Every pass over records starts here.

A pass goes like this: `Plan.blocks` gives verified payloads, `DecodeLoop` applies a decoder or any
other function to them, and the result is cut into examples or batches.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from tfrio._columns import Batch
from tfrio._example.decode.decoder import Decoder
from tfrio._read.batches import Cursor, collect, cursors_after, cut_batches, cut_examples
from tfrio._read.decoding import Decoding
from tfrio._read.loop import DecodedBlock, DecodeLoop, Work
from tfrio._read.plan import Effort, Losses, OnError, Plan, Run
from tfrio._read.progress import Progress
from tfrio._records import data_file
from tfrio._records.framer import Loss
from tfrio._records.window import Pace
from tfrio._storage import Store
from tfrio._threads import default_threads
from tfrio._wire.block import Block, regrouped
from tfrio.errors import Error, UsageError
from tfrio.schema._description import Description

T = TypeVar("T")


class FileFacts(NamedTuple):
    """One file of a dataset.

    Attributes:
        size: Its stored bytes, if the store can tell.
        has_path: False for a file object, which no other process or program can open.
        can_reread: False for a pipe, which gives its bytes only once.
        can_seek: Whether reading can start at any record.
    """

    path: str
    size: int | None
    compression: str | None
    is_local: bool
    has_path: bool
    can_reread: bool
    can_seek: bool


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the records that a plan chooses. It is immutable, and it pickles.

    Attributes:
        description: What the files' manifests say of all their features, whatever is decoded.
        threads: How many to use, or None for the default.
        missing: An error for each absent shard. Every pass reports them.
        progress: Follows each pass.
    """

    plan: Plan
    decoding: Decoding = field(default_factory=Decoding)
    description: Description = field(default_factory=Description)
    on_error: OnError = "raise"
    threads: int | None = None
    missing: Sequence[Error] = ()
    progress: Progress | None = None

    # Facts

    @property
    def skips(self) -> bool:
        """Whether `on_error` passes over bad records instead of raising."""
        return self.on_error != "raise"

    @property
    def known_length(self) -> int | None:
        """The number of records, if it is known without reading any."""
        return None if self.plan.is_endless else self.plan.length(Effort.KNOWN)

    @property
    def can_reread(self) -> bool:
        """Whether a second pass is possible, which it is not from a pipe."""
        return all(data.file.info.kind == "file" for data in self.plan.data_files().values())

    def list_files(self) -> dict[int, FileFacts]:
        """Return the files in order, under the numbers that `Block.origins[0]` gives them."""
        return {
            number: FileFacts(
                data.path,
                data.file.info.size,
                data.compression,
                data.file.source.is_local,
                isinstance(data.file.source, Store),
                data.file.info.kind == "file",
                data.can_seek,
            )
            for number, data in self.plan.data_files().items()
        }

    def check_ends(self, job: str) -> None:
        """Raise if the plan repeats for ever. `job` is a name such as "count()"."""
        if self.plan.is_endless:
            raise UsageError(f"{job} would never end, since the view repeats for ever: use take()")

    # The same records, read another way

    def with_plan(self, plan: Plan) -> Reader:
        """Return a reader of other records of the same files."""
        return replace(self, plan=plan)

    def with_decoding(self, decoding: Decoding) -> Reader:
        """Return a reader that decodes the same records in another way."""
        return replace(self, decoding=decoding)

    def without_reports(self) -> Reader:
        """Return a reader that skips in silence, for a look at records that will be read again."""
        return replace(self, on_error=_ignore) if self.skips else self

    # Passes

    def start(self, batch_size: int = 1) -> Run:
        """Begin a pass. Its blocks tend to end where batches of this size do, to save copying."""
        return Run(Losses(self.on_error), self.threads or default_threads(), Pace(batch_size))

    def blocks(self, run: Run | None = None, start: int = 0) -> Generator[Block, None, None]:
        """Yield the verified payloads from position `start` on. No block is empty."""
        run = run or self.start()
        files = [data.file for data in self.plan.data_files().values()]
        with data_file.reading(files), closing(run.losses):
            for error in self.missing:
                run.losses.report(Loss(error, 0))
            blocks: Iterable[Block] = self.plan.blocks(run, start)
            if self.progress:
                blocks = self.progress.following(self.plan, blocks, start)
            yield from _refuse_after_fork(blocks)

    def block_batches(self, run: Run) -> Iterator[Block]:
        """Yield blocks that each hold a whole number of the run's batches, but for the last."""
        return regrouped(self.blocks(run), run.pace.batch_size, Block.join)

    def map(
        self,
        work: Work,
        run: Run | None = None,
        start: int = 0,
        *,
        blocks: Iterable[Block] | None = None,
        may_divide: bool = False,
    ) -> Iterator[DecodedBlock]:
        """Yield what `work` makes of each piece. The records that it rejects follow `on_error`.

        Args:
            work: A decoder, or a `Function` of payloads.
            blocks: Records that `run` has read, in place of a new pass over the plan.
            may_divide: Rows that cannot share a column may come in pieces of their own.
        """
        run = run or self.start()
        loop = DecodeLoop(work, run, self.plan, may_divide)
        with closing(run.losses):
            pieces = loop.pieces(self.blocks(run, start) if blocks is None else blocks, start)
            yield from _refuse_after_fork(pieces)

    def batches(
        self, size: int, start: int = 0, drop_remainder: bool = False
    ) -> Generator[tuple[Batch, Cursor], None, None]:
        """Return a pass from position `start` on, as each batch and the place after it."""
        decoder = self.decoding.new_decoder(leaves_strings=True)
        return self._cut_batches(decoder, size, start, drop_remainder)

    def _cut_batches(
        self, decoder: Decoder, size: int, start: int, drop_remainder: bool
    ) -> Generator[tuple[Batch, Cursor], None, None]:
        pieces = self.map(decoder, self.start(size), start)
        yield from cut_batches(pieces, decoder, size, drop_remainder)
        if not start:
            decoder.finish()

    def column_batches(
        self, run: Run | None = None, blocks: Iterable[Block] | None = None
    ) -> Iterator[tuple[Batch, int]]:
        """Yield dicts of columns of a few megabytes, each with its length.

        Without a schema, a feature's type may differ from one batch to the next.
        """
        decoder = self.decoding.new_decoder(by_example=True)
        for piece in self.map(decoder, run, blocks=blocks, may_divide=True):
            yield decoder.batch(piece.columns, len(piece.positions)), len(piece.positions)
        decoder.finish()

    def example_pieces(
        self, start: int = 0, blocks: Iterable[Block] | None = None
    ) -> Iterator[tuple[Iterator[dict[str, Any]], DecodedBlock]]:
        """Yield the examples of each decoded piece, and that piece."""
        decoder = self.decoding.new_decoder(by_example=True, leaves_strings=True)
        for piece in self.map(decoder, start=start, blocks=blocks, may_divide=True):
            yield cut_examples(piece, decoder), piece
        if not start and blocks is None:
            decoder.finish()

    def examples(self, start: int = 0) -> Iterator[tuple[dict[str, Any], Cursor]]:
        """Yield each example from position `start` on, with the place after it."""
        for examples, piece in self.example_pieces(start):
            cursors = cursors_after(piece.positions, piece.block.origins)
            yield from zip(examples, cursors, strict=True)

    def read(self) -> Batch:
        """Return every record, as one dict of columns."""
        decoder = self.decoding.new_decoder()
        columns = collect(self.map(decoder), self.plan.length(Effort.KNOWN) or 0)
        return self.empty_batch() if columns is None else decoder.whole(columns)

    def empty_batch(self) -> Batch:
        """Return a batch of no rows, whose columns have the types that every batch has."""
        decoder = self.decoding.new_decoder()
        return decoder.batch(decoder.decode(Block.of([]).payloads), 0)

    def count(self) -> int:
        """Return the number of intact records: from the manifests, or else by reading them."""
        known = None if self.skips else self.plan.length(Effort.KNOWN)
        return sum(map(len, self.blocks())) if known is None else known


def _ignore(damage: object) -> None:
    pass


def _refuse_after_fork(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, as long as no fork comes between two of them.

    A forked child has none of the reading threads, and shares each open file's position with its
    parent. If it went on, it would hang, or take bytes from the parent.
    """
    process = os.getpid()
    for item in items:
        yield item
        if os.getpid() != process:
            raise UsageError(
                "this iterator was started before the process forked, so it cannot go on here: "
                "start a new one in this process, with batches(state=) to keep the place"
            )
