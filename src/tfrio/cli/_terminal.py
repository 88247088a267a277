"""The two output streams: data goes to stdout, and remarks and progress to stderr."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import click

from tfrio import Dataset
from tfrio._read.progress import Progress
from tfrio._warnings import printable


def shows_progress() -> bool:
    """Whether a progress bar would be watched, and not logged."""
    return sys.stderr.isatty()


def with_progress(dataset: Dataset) -> Dataset:
    """The dataset, with a bar for each pass if stderr is a terminal."""
    return Dataset(replace(dataset._reader, progress=Progress(shows_progress())))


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
    except OSError as error:
        # Windows reports a pipe whose reader has left as "invalid argument".
        is_windows_pipe = os.name == "nt" and error.errno == errno.EINVAL and not error.filename
        if not (isinstance(error, BrokenPipeError) or is_windows_pipe):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit


def counted(number: int, noun: str) -> str:
    """As in "1 file" and "1,797 records"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
