"""One file of a dataset. Every read of its records goes through `DataFile`.

A `DataFile` stands for the version of the file that `open` found, because the schema, counts and
offsets were taken from that version. If the file is replaced or deleted, reading raises a
`ChangedError`. A file without a manifest entry may grow, as it does under an `atomic=False` writer.

`cached_file.py` has the subclass that reads from a plain local copy.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tfrio._limits import MAX_RECORD_BYTES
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
from tfrio._storage.store import File, FileChangedError, FileGoneError, Reader, Store
from tfrio._threads import map_ahead
from tfrio._wire.block import Block
from tfrio._wire.framing import crc_function
from tfrio._wire.ranges import Buffer, Ints, Values
from tfrio._wire.recognise import HEAD_BYTES, compression_of
from tfrio.errors import CorruptError, Error, TruncatedError

T = TypeVar("T")

_APPEND_SECONDS = 0.05  # how long an append may take to change the size, after changing the time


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


@dataclass
class Pass:
    """One reading of a file, from `start` to the offset `stop` or to the end.

    Attributes:
        number: The file's number, for the blocks' origins.
        tally: The records are added to it.
    """

    start: Mark
    stop: int | None = None
    number: int = 0
    pace: Pace = field(default_factory=Pace)
    tally: Tally | None = None

    @property
    def is_whole(self) -> bool:
        return self.start.offset == 0 and self.stop is None


class _Digest(Tally):
    """A tally without marks, which costs next to nothing to keep."""

    def add(self, bounds: Ints, checksums: Values) -> None:
        self.records += len(checksums)
        self.length += int(bounds[-1] - bounds[0])
        self.digest = crc_function()(checksums, self.digest)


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
    _last_pass: Tally | None = field(default=None, repr=False)  # the last whole, intact one

    @property
    def path(self) -> str:
        return self.file.path

    @cached_property
    def compression(self) -> str | None:
        """The compression of the stored file, whether or not it is cached."""
        if self.options.compression != "auto":
            return self.options.compression
        if self.entry and self.is_whole and not self.file.info.is_inflated:
            return self.entry.compression
        self.refresh()
        with self._as_opened():
            return compression_of(self.file.head(HEAD_BYTES))

    @property
    def is_cached(self) -> bool:
        """Whether the records are read from a copy in the cache, which may not be made yet."""
        return False

    @property
    def needs_copy(self) -> bool:
        """Whether the file is cached, and its copy has still to be found or made."""
        return False

    @property
    def can_seek(self) -> bool:
        """Whether reading can start at any record."""
        return self.is_cached or (self.file.can_seek and self.compression is None)

    @property
    def is_local(self) -> bool:
        """Whether many small reads are cheap."""
        return self.file.source.is_local or self.is_cached

    @property
    def is_rate_limited(self) -> bool:
        """Whether each read counts against a quota. The Hub's is a few thousand in five minutes."""
        return self.path.startswith("hf://") and not self.is_cached

    @property
    def size(self) -> int | None:
        """The stored size, or for a cached file the size of its copy, which this may make."""
        return self.file.info.size

    @property
    def _is_as_listed(self) -> bool:
        return bool(self.entry and self.is_whole and self.entry.compression == self.compression)

    @property
    def listed(self) -> Tally | None:
        """The manifest's counts and marks, if a read will either agree with them or raise."""
        is_trusted = self._is_as_listed and not self.options.skips
        return self.entry.tally if self.entry and is_trusted else None

    def identity(self) -> list[Any]:
        """Return what a resume state records of this file. Saved states forbid changing it."""
        entry = self.entry
        if entry:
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
        """Return the digest of the records, or of those up to an offset. None if damaged."""
        tally = _Digest()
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
        source = self.file.source
        if self.entry is None and isinstance(source, Store) and source.is_local:
            with suppress(PermissionError):  # reading it will say so
                self._pinned = Fingerprint.of(self.file)

    def refresh(self) -> None:
        """Notice if the file has grown. Raises `ChangedError` if it was replaced or deleted."""
        with self._as_opened():
            self._check_version()

    def _check_version(self) -> None:
        file = self.file
        if not file.source.is_local:
            return
        info = file.source.info(file.path)
        if info == file.info:
            return
        is_in_place = info and (info.inode, info.size) == (file.info.inode, file.info.size)
        if is_in_place and self.entry is None:  # an append may be under way
            time.sleep(_APPEND_SECONDS)
            info = file.source.info(file.path)
        if info is None:
            raise FileGoneError.at(file.path)
        now = DataFile(replace(file, info=info), self.options, _pinned=self._pinned)
        if info.kind != "file" or not self._is_same_version(now):
            raise FileChangedError.at(file.path)
        self._move_to(now)

    def _move_to(self, now: DataFile) -> None:
        """Go on with a file that was touched or has grown."""
        if now.file.info.size != self.file.info.size:
            self._last_pass = (
                None  # so that a growing file is read again at most once for each pass
            )
        self.file = now.file
        self.is_whole = now.is_whole
        vars(self).pop("compression", None)

    def _is_same_version(self, now: DataFile) -> bool:
        """Return whether a file whose size, time or inode has changed holds what was opened."""
        if not isinstance(self.file.source, Store):
            return True  # a file object has only a size
        before, after = self.file.info, now.file.info
        # Some network file systems give a file another inode number on each machine.
        is_unmodified = (before.size, before.version) == (after.size, after.version)
        has_grown = before.inode == after.inode and (after.size or 0) > (before.size or 0)

        if self.entry:
            try:
                if not now.adopt(self.entry):
                    return False
                if is_unmodified:
                    return True
                if not now.is_whole:
                    return has_grown  # it is still being copied here
                return now.stored_digest() == self.entry.tally.digest
            except FileChangedError:
                return False

        if self._pinned is None or not self._pinned.is_start_of(now.file):
            return False
        if is_unmodified:
            return True
        if before.inode != after.inode:
            return False
        last_pass = self._last_pass
        if last_pass:
            return now._starts_with(last_pass)
        # A new time at the same size may be a rewrite, and a fingerprint covers only the two ends.
        is_all_pinned = before.size == self._pinned.size <= 2 * SAMPLE_BYTES
        return has_grown or is_all_pinned

    def _starts_with(self, earlier: Tally) -> bool:
        """Return whether the first records are the ones that an earlier pass read."""
        found = _Digest()

        @contextmanager
        def open_start() -> Iterator[Window]:
            with self._open_plain(0, earlier.length) as (reader, _):
                yield Window(reader, 0, earlier.length)

        try:
            deque(self._frame(open_start(), Pass(Mark(0, 0), earlier.length, tally=found)), 0)
        except Error:
            return False
        return found.digest == earlier.digest

    @contextmanager
    def _as_opened(self) -> Iterator[None]:
        try:
            yield
        except ChangedError:
            raise
        except FileChangedError as error:
            raise self._explain_change(error) from None

    def _explain_change(self, error: FileChangedError) -> ChangedError:
        source, before = self.file.source, self.file.info
        now = source.info(self.path) if source.is_local else None
        kind = ChangedError
        if now and now.inode == before.inode and (now.size or 0) < (before.size or 0):
            kind = _CutError
        elif isinstance(error, FileNotFoundError):
            kind = _GoneError
        changed = kind(error.args[0], path=error.path)
        changed.errno = error.errno
        return changed

    # Reading

    def read_ranges(self, starts: Ints, sizes: Ints, target: Buffer) -> int:
        """Read ascending ranges of a file that `can_seek` into `target`, end to end.

        Returns the number of bytes read, which is less than asked for if the file ends first.
        """
        return self.with_plain_file(lambda file: file.read_ranges(starts, sizes, target))

    def plain_file(self) -> File:
        """Return the file to seek in. For a cached file that is its copy, which this may make."""
        return self.file

    def with_plain_file(self, read: Callable[[File], T]) -> T:
        """Call `read` on the file to seek in, and make sure that it read the opened version."""
        try:  # `_as_opened` would add to the cost of every `dataset[i]`
            try:
                result = read(self.file)
            except FileChangedError:
                if not self.file.source.is_local:
                    raise
                self._check_version()  # which passes if only the file's time has changed
                result = read(self.file)
            self._check_version()
        except FileChangedError as error:
            raise self._explain_change(error) from None
        return result

    def blame_copy(self, error: Error) -> Error:
        """Return the error to raise for a record that failed its checksums."""
        return error

    @contextmanager
    def stored_bytes(self) -> Iterator[Reader]:
        """Open the whole file as it is stored, unchecked and not inflated."""
        with self._as_opened(), self._open(0, self.file.info.size) as reader:
            yield reader

    @contextmanager
    def _open(self, start: int, stop: int | None) -> Iterator[Reader]:
        with self.file.open(start, stop) as reader:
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
        """Yield the records from `start` to the offset `stop`, or to the end. See `Pass`."""
        self.refresh()
        yield from self._read(Pass(start, stop, number, pace or Pace(), tally))

    def _read(self, reading: Pass) -> Generator[Block | Loss, None, None]:
        @contextmanager
        def open_window() -> Iterator[Window]:
            start = 0 if self.compression else reading.start.offset
            with self._open_plain(start, reading.stop) as (reader, stop):
                yield Window(reader, start, stop)

        return self._frame(open_window(), reading)

    @contextmanager
    def _open_plain(self, start: int, stop: int | None) -> Iterator[tuple[Reader, int | None]]:
        """Give a reader of the plain bytes, and the offset where they end if that is known.

        A compressed file is always read from its start.
        """
        size = self.file.info.size
        if self.compression is None:
            stop = size if stop is None else stop
            with self._open(start, stop) as reader:
                yield reader, stop
        else:
            can_reopen = self.file.info.kind == "file"
            with inflating(lambda: self._open(0, size), self.compression, can_reopen) as reader:
                yield reader, None

    def _frame(
        self, opening: AbstractContextManager[Window], reading: Pass
    ) -> Generator[Block | Loss, None, None]:
        """Yield the records in a window, and then compare them with what is listed."""
        tally = reading.tally
        if tally is None and reading.is_whole:
            tally = _Digest()
        lost_to = None
        with self._as_opened(), opening as window:
            framer = Framer(
                window,
                self.path,
                reading.number,
                reading.start.record,
                self.options.max_record_bytes,
                self._is_as_listed,
                tally,
            )
            for item in framer.blocks(reading.pace, self.options.skips):
                if isinstance(item, Loss):
                    if isinstance(item.error, FileChangedError):
                        raise item.error
                    lost_to = window.offset
                yield item
        if reading.stop is not None or lost_to == window.offset:  # a cut has been reported already
            return
        end = Mark(framer.record, window.offset)
        error = self._find_disagreement(end, tally, is_counted=lost_to is None)
        if error:
            error.path, error.record, error.offset = self.path, end.record, end.offset
            if not self.options.skips:
                raise error
            yield Loss(error, 0)
        elif tally and reading.is_whole and lost_to is None:
            self._last_pass = _Digest(tally.records, tally.length, tally.digest)

    def _find_disagreement(self, end: Mark, tally: Tally | None, is_counted: bool) -> Error | None:
        """Find a fault that checksums cannot show: a cut between records, or different records."""
        listed = self.entry.tally if self.entry else None
        expected = self.expected_records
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


def make_copies(files: Iterable[DataFile], threads: int) -> None:
    """Make the cached copies that these files lack, several at a time."""
    lacking = [data for data in files if data.needs_copy]
    if len(lacking) > 1 and all(data.file.source.allows_threads for data in lacking):
        deque(map_ahead(lambda data: data.plain_file(), lacking, threads), 0)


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
