"""One file of a dataset. Every read of its records goes through `DataFile`.

A `DataFile` stands for the version of the file that `open` found, because the schema, counts and
offsets were taken from that version. If the file is replaced or deleted, reading raises a
`ChangedError`. A file without a manifest entry may grow, as it does under an `atomic=False` writer.

With `cache=`, a compressed or remote file is read from a plain local copy, made on first use.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tfrio._hints import hinted
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.cache import CacheSlot, is_damaged
from tfrio._records.framer import Framer, Loss
from tfrio._records.manifest import (
    SAMPLE_BYTES,
    Entry,
    Fingerprint,
    Likeness,
    Tally,
    with_way_to_ignore,
)
from tfrio._records.window import Pace, Window
from tfrio._storage.compression import inflating
from tfrio._storage.store import File, FileChangedError, FileGoneError, Reader, Sink, Store
from tfrio._threads import map_ahead
from tfrio._warnings import warn
from tfrio._wire.block import Block
from tfrio._wire.ranges import Buffer, Ints
from tfrio._wire.recognise import HEAD_BYTES, compression_of
from tfrio.errors import CorruptError, Error, LimitError, TruncatedError

T = TypeVar("T")


class ReadOptions(NamedTuple):
    """How files are read.

    Attributes:
        skips: Damage is passed over and reported as a `Loss`, instead of being raised.
        cache: The folder for plain local copies of compressed and remote files.
    """

    compression: str | None = "auto"
    max_record_bytes: int = MAX_RECORD_BYTES
    skips: bool = False
    cache: str | os.PathLike[str] | None = None


class Mark(NamedTuple):
    """A record's number and offset, or the count and length of a whole file."""

    record: int
    offset: int


# The stores raise `FileChangedError`, which the framer knows not to skip as damage. Once it is past
# the framer, it becomes one of these, so that callers can catch it as a `CorruptError`.


class ChangedError(CorruptError, FileChangedError):
    """The data was replaced after it was opened."""


class _GoneError(ChangedError, FileNotFoundError):
    """The file was deleted after it was opened."""


class _CutError(ChangedError, TruncatedError):
    """The file was cut short while it was being read."""


@dataclass(eq=False)
class DataFile:
    """A file, the options that it is read with, and what is known about it.

    Attributes:
        entry: What the manifest lists, if this is the listed file or a damaged copy of it.
        is_whole: The file has the listed size, so the entry's counts and marks can be used.
        expected_records: How many records a TFDS dataset_info.json lists.
    """

    file: File
    options: ReadOptions
    entry: Entry | None = None
    is_whole: bool = False
    expected_records: int | None = None
    _pinned: Fingerprint | None = field(default=None, repr=False)
    _copy: File | None = field(default=None, repr=False)
    _copy_failure: Error | None = field(default=None, repr=False)
    _one_use_version: str | None = field(default=None, repr=False)

    @property
    def path(self) -> str:
        return self.file.path

    @cached_property
    def compression(self) -> str | None:
        """That of the stored file, whether or not it is cached."""
        if self.options.compression != "auto":
            return self.options.compression
        if self.entry and self.is_whole and not self.file.info.is_inflated:
            return self.entry.compression
        self.refresh()
        with self._as_opened():
            return compression_of(self.file.head(HEAD_BYTES))

    @property
    def can_be_cached(self) -> bool:
        """False for a pipe or a file object, which has no name to keep a copy under."""
        return isinstance(self.file.source, Store)

    @property
    def is_cached(self) -> bool:
        """Whether the records are read from a copy in the cache, which may not be made yet."""
        if self.options.cache is None or not self.can_be_cached:
            return False
        return not self.file.source.is_local or self.compression is not None

    @property
    def can_seek(self) -> bool:
        """Whether reading can start at any record."""
        return self.is_cached or (self.file.can_seek and self.compression is None)

    @property
    def is_local(self) -> bool:
        """Whether many small reads are cheap."""
        return self.file.source.is_local or self.is_cached

    @property
    def size(self) -> int | None:
        """The stored size, or for a cached file the size of its copy, which this may make."""
        if not self.is_cached or (self.compression is None and self.file.info.size is not None):
            return self.file.info.size
        return self.listed.length if self.listed else self.plain_file().info.size

    @property
    def _is_as_listed(self) -> bool:
        return bool(self.entry and self.is_whole and self.entry.compression == self.compression)

    @property
    def listed(self) -> Tally | None:
        """The manifest's counts and marks, if a read will either agree with them or raise."""
        is_trusted = self._is_as_listed and not self.options.skips
        return self.entry.tally if self.entry and is_trusted else None

    def identity(self) -> list[Any]:
        """What a resume state records of this file. Saved states hold its hash: never change it."""
        if entry := self.entry:
            return [entry.fingerprint.size, entry.fingerprint.tail, entry.tally.digest]
        if self.file.info.kind == "stream":
            return [self.file.head(SAMPLE_BYTES).hex()]
        with self._as_opened():
            self._pinned = self._pinned or Fingerprint.of(self.file)
        return list(self._pinned)

    def adopt(self, entry: Entry, look_harder: bool = False) -> bool:
        """Take the entry if this is the file that it lists, perhaps damaged. Returns whether it is.

        A file that differs from the entry was replaced if its checksums pass, and is damaged if
        they do not. One that has nothing in common with the entry, not even its size, is taken to
        have been replaced without being read, unless `look_harder` is set.
        """
        likeness = entry.fingerprint.compare(self.file)
        is_whole = self.file.info.size in (None, entry.fingerprint.size)
        if likeness in (Likeness.SAME, Likeness.SHORTER):
            is_listed = True
        elif likeness is not Likeness.UNRELATED or look_harder or (is_whole and entry.compression):
            # No checksum covers a gzip header, so a file can differ and hold the same records.
            is_listed = self.stored_digest() in (None, entry.tally.digest)
        else:
            is_listed = is_whole and self.stored_digest(before=SAMPLE_BYTES) is None
        if is_listed:
            self.entry, self.is_whole = entry, is_whole
        return is_listed

    def stored_digest(self, before: int | None = None) -> int | None:
        """The digest of the records, or of those up to an offset. None if they are damaged."""
        tally = Tally()
        try:
            for _ in DataFile(self.file, ReadOptions()).blocks(tally=tally):
                if before and tally.length >= before:
                    break
        except ChangedError:
            raise
        except Error:
            return None
        return tally.digest

    # Keeping to one version of the file

    def pin(self) -> None:
        """Note what is needed to recognise this version later, where no manifest entry says it."""
        file = self.file
        if self.entry or not isinstance(file.source, Store):
            return
        if file.source.is_local:
            with suppress(PermissionError):  # reading it will say so
                self._pinned = Fingerprint.of(file)
        elif self.is_cached:
            # A server's version may be only a date, which cannot tell two writes in one second
            # apart. The compression is found now, so that workers need not each ask again.
            self._pinned = Fingerprint.of(file)
            _ = self.compression
            if file.info.version is None:
                self._one_use_version = os.urandom(8).hex()

    def refresh(self) -> None:
        """Notice if the file has grown. Raises `ChangedError` if it was replaced or deleted."""
        with self._as_opened():
            self._check_version()

    def _check_version(self) -> None:
        file = self.file
        if not file.source.is_local or (info := file.source.info(file.path)) == file.info:
            return
        if info is None:
            raise FileGoneError.at(file.path)
        now = DataFile(replace(file, info=info), self.options)
        if info.kind != "file" or not self._is_same_version(now):
            raise FileChangedError.at(file.path)
        self.file, self.is_whole, self._copy = now.file, now.is_whole, None
        for stale in ("compression", "_slot"):
            vars(self).pop(stale, None)

    def _is_same_version(self, now: DataFile) -> bool:
        """Whether a file whose size, time or inode has changed still holds what was opened."""
        before, after = self.file.info, now.file.info
        # Some network file systems give a file another inode number on each machine.
        is_unmodified = (before.size, before.version) == (after.size, after.version)
        if self.entry is None:
            is_same_file = is_unmodified or before.inode == after.inode
            if self._pinned is None:
                return not isinstance(self.file.source, Store)
            return is_same_file and self._pinned.is_start_of(now.file)
        try:
            if not now.adopt(self.entry):
                return False
            if not now.is_whole:
                return before.inode == after.inode  # it was cut short, which reading will report
            return is_unmodified or now.stored_digest() in (None, self.entry.tally.digest)
        except FileChangedError:
            return False

    @contextmanager
    def _as_opened(self) -> Iterator[None]:
        try:
            yield
        except ChangedError:
            raise
        except FileChangedError as error:
            raise self._changed(error) from None

    def _changed(self, error: FileChangedError) -> ChangedError:
        source, before = self.file.source, self.file.info
        now = source.info(self.path) if source.is_local else None
        kind = _GoneError if isinstance(error, FileNotFoundError) else ChangedError
        if now and now.inode == before.inode and (now.size or 0) < (before.size or 0):
            kind = _CutError
        changed = kind(error.args[0], path=error.path)
        changed.errno = error.errno
        return changed

    # Reading

    def read_ranges(self, starts: Ints, sizes: Ints, target: Buffer) -> int:
        """Read ascending ranges of a file that `can_seek` into `target`, end to end.

        Returns the number of bytes read, which is less than asked for if the file ends first.
        """
        return self.with_plain_file(lambda file: file.read_ranges(starts, sizes, target))

    def with_plain_file(self, read: Callable[[File], T]) -> T:
        """Call `read` on the file to seek in, and make sure that it read the opened version."""
        try:
            try:
                result = read(self.plain_file())
            except FileChangedError:
                # Perhaps only the file's time has changed, or the cache has been cleared.
                if not self.is_local:
                    raise
                self._check_version()
                self._copy = None
                result = read(self.plain_file())
            self._check_version()
        except FileChangedError as error:
            raise self._changed(error) from None
        return result

    @contextmanager
    def stored_bytes(self) -> Iterator[Reader]:
        """The whole file as it is stored, unchecked and not inflated."""
        with self._as_opened(), self._open(self.file, 0, self.file.info.size) as reader:
            yield reader

    @contextmanager
    def _open(self, file: File, start: int, stop: int | None) -> Iterator[Reader]:
        with file.open(start, stop) as reader:
            # The store takes a longer file with the same inode for one that has grown. But a new
            # file may have been given the inode of a deleted one.
            self._check_version()
            yield reader

    def blocks(
        self,
        start: Mark = Mark(0, 0),  # noqa: B008
        stop: int | None = None,
        *,
        number: int = 0,
        pace: Pace | None = None,
        tally: Tally | None = None,
    ) -> Generator[Block | Loss, None, None]:
        """The records from `start` to the offset `stop`, or to the end.

        Args:
            number: The file's number, for the blocks' origins.
            tally: The records are added to it.
        """
        self.refresh()
        copy = self._copy_to_stream(is_whole_pass=not start.offset and stop is None)
        yield from self._blocks(copy, start, stop, number, pace or Pace(), tally)

    def _blocks(
        self,
        copy: File | None,
        start: Mark,
        stop: int | None,
        number: int,
        pace: Pace,
        tally: Tally | None,
        copy_to: Sink | None = None,
    ) -> Generator[Block | Loss, None, None]:
        if self.entry and not start.offset and stop is None:
            tally = tally or Tally()
        limit, is_known = self.options.max_record_bytes, self._is_as_listed
        is_checked_copy = copy is not None and not is_damaged(copy)
        lost_to = fault_in_copy = None
        with self._as_opened(), self._window(copy, start.offset, stop, copy_to) as window:
            framer = Framer(window, self.path, number, start.record, limit, is_known, tally)
            for item in framer.blocks(pace, self.options.skips or is_checked_copy):
                if isinstance(item, Loss):
                    if isinstance(item.error, FileChangedError):
                        raise item.error
                    if is_checked_copy and not isinstance(item.error, LimitError):
                        fault_in_copy = item.error
                        break
                    if not self.options.skips:
                        raise item.error
                    lost_to = window.offset
                yield item
        if fault_in_copy:  # only now, because Windows cannot delete the copy while it is open
            raise self.blame_copy(fault_in_copy)
        if stop is not None or lost_to == window.offset:  # a cut has been reported already
            return
        end = Mark(framer.record, window.offset)
        if error := self._disagreement(end, tally, is_counted=lost_to is None):
            error.path, error.record, error.offset = self.path, *end
            if not self.options.skips:
                raise error
            yield Loss(error, 0)

    @contextmanager
    def _window(
        self, copy: File | None, start: int, stop: int | None, copy_to: Sink | None
    ) -> Iterator[Window]:
        file = copy or self.file
        size = file.info.size
        opened: AbstractContextManager[Reader]
        if copy or self.compression is None:
            stop = size if stop is None else stop
            opened = self._open(file, start, stop)
        else:
            can_reopen = file.info.kind == "file"
            opened = inflating(lambda: self._open(file, 0, size), self.compression, can_reopen)
            start, stop = 0, None
        with opened as reader:
            yield Window(_Tee(reader, copy_to) if copy_to else reader, start, stop)

    def _disagreement(self, end: Mark, tally: Tally | None, is_counted: bool) -> Error | None:
        """Faults that checksums cannot show: a cut between records, or different records."""
        listed, expected = self.entry.tally if self.entry else None, self.expected_records
        kind: type[Error]
        if listed and end.offset < listed.length and (is_counted or end.record < listed.records):
            kind = TruncatedError
            cause = (
                f"the file ends here, but its manifest lists {listed.records} records in "
                f"{listed.length} bytes"
            )
        elif not is_counted:
            return None
        elif listed and tally and (tally.digest, end.record) != (listed.digest, listed.records):
            kind, cause = CorruptError, "these are not the records that the manifest lists"
        elif expected is not None and end.record != expected:
            kind = TruncatedError if end.record < expected else CorruptError
            cause = f"the file has {end.record} records, but dataset_info.json lists {expected}"
        else:
            return None
        return kind(with_way_to_ignore(cause))

    # The cached copy

    def plain_file(self) -> File:
        """The file to seek in: the copy if this file is cached, which is made now if need be."""
        if self.options.cache is None or not self.is_cached:
            return self.file
        if self._copy_failure:
            raise self._copy_failure
        if self._copy is None:
            self.refresh()
            self._copy = self._slot.get(self.options.skips, self._fill)
        return self._copy

    def blame_copy(self, error: Error) -> Error:
        """The error for a record that failed its checksums.

        A copy was checked when it was made, so the fault is then the cache's and it is deleted.
        """
        if (copy := self._copy) is None or is_damaged(copy):
            return error
        self._copy = None
        with suppress(OSError):
            os.unlink(copy.path)
        message = f"its cached copy {copy.path} was damaged, and has been deleted: read it again"
        return CorruptError(message, path=self.path, record=error.record, offset=error.offset)

    def _copy_to_stream(self, is_whole_pass: bool) -> File | None:
        """None to read the source, which is where damage can be reported exactly."""
        if not self.is_cached:
            return None
        self._copy = None  # the cache may have been cleared since the last pass
        try:
            copy = self.plain_file()
        except Error as error:
            if error is self._copy_failure and is_whole_pass:
                return None
            raise
        return None if is_whole_pass and is_damaged(copy) else copy

    @cached_property
    def _slot(self) -> CacheSlot:
        assert self.options.cache is not None
        if self._one_use_version:
            warn(
                hinted(
                    f"the server gives no ETag or date for {self.path}, so a cached copy could be "
                    "out of date, and each open makes a new one",
                    "download the file yourself instead of using {}",
                    "cache=",
                )
            )
        info = self.file.info
        version = [
            info.size,
            info.version,
            self.identity(),
            self.compression,
            self._one_use_version,
        ]
        return CacheSlot(
            os.fspath(self.options.cache), self.file, version, not self._one_use_version
        )

    def _fill(self, sink: Sink) -> bool:
        """Check the source while its plain bytes go to `sink`. Returns whether it is intact."""
        items = self._blocks(None, Mark(0, 0), None, 0, Pace(), None, copy_to=sink)
        try:
            return not sum(isinstance(item, Loss) for item in items)
        except Error as error:
            if not isinstance(error, OSError):
                self._copy_failure = error
            raise


def make_copies(files: Iterable[DataFile], threads: int) -> None:
    """Make the cached copies that these files lack, several at a time."""
    lacking = [data for data in files if data.is_cached and data._copy is None]
    if len(lacking) > 1 and all(data.file.source.allows_threads for data in lacking):
        deque(map_ahead(DataFile.plain_file, lacking, threads), 0)


class _Tee:
    """A reader that also writes what it reads to a sink."""

    def __init__(self, reader: Reader, sink: Sink) -> None:
        self._reader, self._sink = reader, sink

    def readinto(self, target: memoryview) -> int:
        count = self._reader.readinto(target)
        self._sink.write(target[:count])
        return count


# The files that this process is part-way through reading, so that none is overwritten in place.
_passes: dict[object, Sequence[File]] = {}


@contextmanager
def reading(files: Sequence[File]) -> Iterator[None]:
    """Mark the files as being read, for `is_being_read`."""
    token = object()
    _passes[token] = files
    try:
        yield
    finally:
        del _passes[token]


def is_being_read(paths: set[str]) -> bool:
    """Whether this process is reading any of these paths, as `Store.identity` spells them."""
    files = (file for files in list(_passes.values()) for file in files)
    return any(isinstance(f.source, Store) and f.source.identity(f.path) in paths for f in files)
