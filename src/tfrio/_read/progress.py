"""Progress bars, and following how far the passes over a dataset have come."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tfrio._read.files import Files
from tfrio._read.plan import Effort, Plan
from tfrio._records.data_file import DataFile
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES


@contextmanager
def progress_bar(
    is_wanted: bool, total: int | None, unit: str = " records", stays: bool = True
) -> Iterator[Callable[[int], object]]:
    """Show a bar on stderr, and give a function to call with each amount that is done."""
    if not is_wanted:
        yield lambda amount: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, unit_scale=True, leave=stays) as bar:
        yield bar.update


class Progress:
    """Follows the passes over a dataset, and shows a bar during each if `is_shown`.

    Attributes:
        records: How many records the longest pass so far has read.
    """

    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.records = 0

    def following(self, plan: Plan, blocks: Iterable[Block], start: int = 0) -> Iterator[Block]:
        """Yield the blocks of one pass, which begins at position `start` of `plan`."""
        # Whole files are measured in bytes, since their sizes are known even without a manifest.
        is_in_bytes = isinstance(plan, Files) and not start
        total = None
        if self.is_shown:
            total = _count_total_bytes(plan) if is_in_bytes else _count_records_left(plan, start)
        unit = "B" if is_in_bytes else " records"
        with progress_bar(self.is_shown, total, unit, stays=False) as advance:
            for block in blocks:
                start += len(block)
                self.records = max(self.records, start)
                yield block
                advance(_count_framed_bytes(block) if is_in_bytes else len(block))


def _count_framed_bytes(block: Block) -> int:
    return int(block.payloads.sizes.sum()) + FRAME_BYTES * len(block)


def _count_records_left(plan: Plan, start: int) -> int | None:
    length = None if plan.is_endless else plan.length(Effort.KNOWN)
    return None if length is None else length - start


def _count_total_bytes(plan: Plan) -> int | None:
    lengths = [_find_uncompressed_length(data) for data in plan.data_files().values()]
    return None if None in lengths else sum(filter(None, lengths))


def _find_uncompressed_length(data: DataFile) -> int | None:
    if data.entry:
        return data.entry.tally.length
    return None if data.compression else data.file.info.size
