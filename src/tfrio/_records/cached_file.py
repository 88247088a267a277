"""A file of a dataset that was opened with `cache=`.

A compressed or remote file is read from a plain local copy, which is made on first use and checked
as it is made. The cache may be deleted at any time, and the copy is then made again.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from tfrio._hints import hinted
from tfrio._records.cache import MOST_TRIES, CacheSlot, is_damaged, make_deletion_error
from tfrio._records.data_file import DataFile, Mark, Pass
from tfrio._records.framer import Loss
from tfrio._records.manifest import Fingerprint
from tfrio._records.window import Window
from tfrio._storage.store import File, FileChangedError, Reader, Sink
from tfrio._warnings import warn
from tfrio._wire.block import Block
from tfrio.errors import CorruptError, Error, FormatError, LimitError

T = TypeVar("T")


@dataclass(eq=False)
class CachedFile(DataFile):
    """A `DataFile` in a store, whose options name a cache. A plain local file needs no copy."""

    _copy: File | None = field(default=None, repr=False)
    _source_damage: Error | None = field(default=None, repr=False)  # which stopped the copying
    _one_use_version: str | None = field(default=None, repr=False)

    @property
    def is_cached(self) -> bool:
        return not self.file.source.is_local or self.compression is not None

    @property
    def needs_copy(self) -> bool:
        return self.is_cached and self._copy is None

    @property
    def size(self) -> int | None:
        is_stored_plain = self.compression is None and self.file.info.size is not None
        if is_stored_plain or not self.is_cached:
            return self.file.info.size
        if self.listed:
            return self.listed.length
        return self.plain_file().info.size

    def pin(self) -> None:
        super().pin()
        if self.entry or self.file.source.is_local:
            return
        # A server's version may be only a date, which cannot tell two writes in one second apart.
        self._pinned = Fingerprint.of(self.file)
        _ = self.compression  # found now, so that workers need not each ask again
        if self.file.info.version is None:
            self._one_use_version = os.urandom(8).hex()

    def _move_to(self, now: DataFile) -> None:
        super()._move_to(now)
        self._copy = None
        vars(self).pop("_slot", None)

    # Reading the copy

    def with_plain_file(self, read: Callable[[File], T]) -> T:
        if not self.is_cached:
            return super().with_plain_file(read)
        for _ in range(MOST_TRIES):
            copy = self.plain_file()
            try:
                result = read(copy)
            except FileChangedError:  # the cache has been cleared
                self._copy = None
            else:
                self.refresh()
                return result
        raise make_deletion_error(os.fspath(self.options.cache or ""), self.path)

    def _read(self, reading: Pass) -> Generator[Block | Loss, None, None]:
        copy = self._choose_copy(reading) if self.is_cached else None
        if copy is None:
            yield from super()._read(reading)
            return
        items = self._frame(self._open_copy(reading), reading)
        if is_damaged(copy):
            yield from items
            return
        try:
            with closing(items):  # Windows cannot delete the copy while it is open
                for item in items:
                    if isinstance(item, Loss) and not isinstance(item.error, LimitError):
                        raise item.error
                    yield item
        except FileChangedError:
            raise
        except (CorruptError, FormatError) as error:
            raise self.blame_copy(error) from None

    def _choose_copy(self, reading: Pass) -> File | None:
        """Return None for a whole pass over damage, which only the source can report exactly."""
        self._copy = None  # the cache may have been cleared since the last pass
        try:
            copy = self.plain_file()
        except Error as error:
            if error is self._source_damage and reading.is_whole:
                return None
            raise
        return None if reading.is_whole and is_damaged(copy) else copy

    @contextmanager
    def _open_copy(self, reading: Pass) -> Iterator[Window]:
        start = reading.start.offset
        with ExitStack() as stack:

            def open_window(copy: File) -> Window:
                stop = copy.info.size if reading.stop is None else reading.stop
                return Window(stack.enter_context(copy.open(start, stop)), start, stop)

            yield self.with_plain_file(open_window)

    def blame_copy(self, error: Error) -> Error:
        """A copy was checked when it was made, so the fault is the cache's and it is deleted."""
        copy = self._copy
        if copy is None or is_damaged(copy):
            return error
        self._copy = None
        with suppress(OSError):
            os.unlink(copy.path)
        message = f"its cached copy {copy.path} was damaged, and has been deleted: read it again"
        return CorruptError(message, path=self.path, record=error.record, offset=error.offset)

    # Making the copy

    def plain_file(self) -> File:
        if not self.is_cached:
            return self.file
        if self._source_damage:
            raise self._source_damage
        copy = self._copy
        if copy is None:
            self.refresh()
            copy = self._copy = self._slot.get(self.options.skips, self._fill)
        return copy

    @cached_property
    def _slot(self) -> CacheSlot:
        assert self.options.cache is not None
        if self._one_use_version:
            cause = (
                f"the server gives no ETag or date for {self.path}, so a cached copy could be "
                "out of date, and each open makes a new one"
            )
            warn(hinted(cause, "download the file yourself instead of using {}", "cache="))
        version = [
            self.file.info.size,
            self.file.info.version,
            self.identity(),
            self.compression,
            self.expected_records,
            self._one_use_version,
        ]
        cache = os.fspath(self.options.cache)
        return CacheSlot(cache, self.file, version, replaces_others=not self._one_use_version)

    def _fill(self, sink: Sink) -> bool:
        """Check the source while its plain bytes go to `sink`. Return whether it is intact."""

        @contextmanager
        def open_copying() -> Iterator[Window]:
            with self._open_plain(0, None) as (reader, stop):
                yield Window(_Tee(reader, sink), 0, stop)

        try:
            items = self._frame(open_copying(), Pass(Mark(0, 0)))
            losses = sum(isinstance(item, Loss) for item in items)
        except Error as error:
            if not isinstance(error, OSError):
                self._source_damage = error
            raise
        return losses == 0


class _Tee:
    """A reader that also writes what it reads to a sink."""

    def __init__(self, reader: Reader, sink: Sink) -> None:
        self._reader = reader
        self._sink = sink

    def readinto(self, target: memoryview) -> int:
        count = self._reader.readinto(target)
        self._sink.write(target[:count])
        return count
