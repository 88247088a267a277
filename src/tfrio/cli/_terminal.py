"""The two output streams: data goes to stdout, and remarks and progress to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click

from tfrio import Dataset
from tfrio._dataset.plan import Run
from tfrio._dataset.progress import metered_blocks
from tfrio._warnings import printable
from tfrio._wire.block import Block


def shows_progress() -> bool:
    """Whether a progress bar would be watched, and not logged."""
    return sys.stderr.isatty()


def remark(*lines: str) -> None:
    """Lines on stderr, above any progress bar."""
    from tqdm import tqdm

    tqdm.write("\n".join(map(printable, lines)), sys.stderr)


def say(*lines: str) -> None:
    """Lines for people, on stdout."""
    with standard_output(is_text=True) as out:
        out.write("".join(f"{printable(line)}\n" for line in lines).encode())


@contextmanager
def standard_output(*, is_text: bool) -> Iterator[BinaryIO]:
    """Binary stdout. The block ends quietly when its reader leaves, as under `| head`.

    Args:
        is_text: What will be written has no control characters, so it may go to a terminal.
    """
    if not is_text and sys.stdout.isatty():
        raise click.UsageError("this output is not for a terminal: redirect it, or name a file")
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit


def counted(number: int, noun: str) -> str:
    """As in "1 file" and "1,797 records"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Watched(Dataset):
    """A dataset whose whole passes show a bar, if stderr is a terminal. Its views show none."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset._plan, dataset._settings)
        self._dataset = dataset

    def _blocks(self, run: Run, start: int = 0) -> Iterator[Block]:
        if start:
            return super()._blocks(run, start)
        return metered_blocks(self._dataset, run, shows_progress())
