"""The progress bar that `progress=True` asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(is_wanted: bool, total: int | None) -> Iterator[Callable[[int], object]]:
    """A function to call with each number of records done."""
    if not is_wanted:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=" records", unit_scale=True) as bar:
        yield bar.update
