"""One file of a dataset, with what its manifest says of it.

Which files this process is part-way through reading, so that none is overwritten in place.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.framer import Framer, Loss
from tfrio._records.manifest import HOW_TO_IGNORE, SAMPLE_BYTES, Entry, Likeness, Tally
from tfrio._records.window import Pace, Window
from tfrio._storage.compression import inflating
from tfrio._storage.store import File, Store
from tfrio._wire.block import Block
from tfrio._wire.recognise import HEAD_BYTES, compression_of
from tfrio.errors import CorruptError, Error, TruncatedError


class ReadOptions(NamedTuple):
    """How files are read. With `skips`, damage is passed over and reported as a `Loss`."""

    compression: str | None = "auto"
    max_record_bytes: int = MAX_RECORD_BYTES
    skips: bool = False
    cache: str | os.PathLike[str] | None = None  # the folder for plain local copies


class Mark(NamedTuple):
    """A record's number and offset, or the count and length of a whole file."""

    record: int
    offset: int


@dataclass(eq=False)
class DataFile:
    """A file, the options that it is read with, and what is known of it.

    Attributes:
        entry: What the manifest lists, if this is that file or a damaged copy of it.
        is_whole: It has the listed size, so the entry's counts and marks hold.
        expected_records: How many records a TFDS dataset_info.json lists.
    """

    file: File
    options: ReadOptions
    entry: Entry | None = None
    is_whole: bool = False
    expected_records: int | None = None

    @property
    def path(self) -> str:
        return self.file.path

    @cached_property
    def compression(self) -> str | None:
        if self.options.compression != "auto":
            return self.options.compression
        if self.entry and self.is_whole:
            return self.entry.compression
        return compression_of(self.file.head(HEAD_BYTES))

    @property
    def can_seek(self) -> bool:
        """Whether reading can start at any record."""
        return self.file.can_seek and self.compression is None

    @property
    def _is_as_listed(self) -> bool:
        return bool(self.entry and self.is_whole and self.entry.compression == self.compression)

    @property
    def listed(self) -> Tally | None:
        """The manifest's counts and marks, where a read will agree with them or raise."""
        is_trusted = self._is_as_listed and not self.options.skips
        return self.entry.tally if self.entry and is_trusted else None

    def adopt(self, entry: Entry, look_harder: bool = False) -> bool:
        """Take the entry if this is the file that it lists, perhaps damaged, and say if it is.

        Damage must not pass for replacement: another program's file is intact, a damaged one not.
        An unrelated file of another size is searched for damage only with `look_harder`.
        """
        likeness = entry.fingerprint.compare(self.file)
        is_whole = self.file.info.size in (None, entry.fingerprint.size)
        if likeness in (Likeness.SAME, Likeness.SHORTER):
            is_listed = True
        elif likeness is not Likeness.UNRELATED or look_harder or (is_whole and entry.compression):
            # A gzip header has bytes that no checksum covers, so the records may be the listed.
            is_listed = self.stored_digest() in (None, entry.tally.digest)
        else:
            is_listed = is_whole and self.stored_digest(before=SAMPLE_BYTES) is None
        if is_listed:
            self.entry, self.is_whole = entry, is_whole
        return is_listed

    def stored_digest(self, before: int | None = None) -> int | None:
        """The digest of the records, or of enough to pass an offset. None if they are damaged."""
        tally = Tally()
        try:
            for _ in DataFile(self.file, ReadOptions()).blocks(tally=tally):
                if before and tally.length >= before:
                    break
        except Error:
            return None
        return tally.digest

    def refresh(self, may_differ: bool) -> None:
        """Look at the file again. It is an error if what was learnt about it no longer holds."""
        source, before = self.file.source, self.file.info
        info = source.info(self.path) if source.is_local else before
        if info is None:
            raise FileNotFoundError(errno.ENOENT, "Gone since the dataset was opened", self.path)
        if info == before:
            return
        now = DataFile(replace(self.file, info=info), self.options)
        if not (now.adopt(self.entry) if self.entry else may_differ):
            raise CorruptError(
                "the file has changed since it was opened: open it again", path=self.path
            )
        self.file, self.is_whole = now.file, now.is_whole
        vars(self).pop("compression", None)

    @contextmanager
    def _window(self, start: int, stop: int | None) -> Iterator[Window]:
        source, size = self.file.source, self.file.info.size
        if self.compression is None:
            stop = size if stop is None else stop
            with source.open(self.path, start, stop) as reader:
                yield Window(reader, start, stop)
            return
        can_reopen = self.file.info.kind == "file"
        with inflating(
            lambda: source.open(self.path, 0, size), self.compression, can_reopen
        ) as reader:
            yield Window(reader, 0, None)

    def blocks(
        self,
        start: Mark = Mark(0, 0),  # noqa: B008
        stop: int | None = None,
        *,
        number: int = 0,
        pace: Pace | None = None,
        tally: Tally | None = None,
    ) -> Generator[Block | Loss, None, None]:
        """The records from `start` to the offset `stop`, or to the end. They add to `tally`."""
        if self.entry and not start.offset and stop is None:
            tally = tally or Tally()
        limit, is_known = self.options.max_record_bytes, self._is_as_listed
        lost_to = None
        with self._window(start.offset, stop) as window:
            framer = Framer(window, self.path, number, start.record, limit, is_known, tally)
            for item in framer.blocks(pace or Pace(), self.options.skips):
                if isinstance(item, Loss):
                    lost_to = window.offset
                yield item
        if stop is not None or lost_to == window.offset:  # a cut has been told already
            return
        end = Mark(framer.record, window.offset)
        if error := self._disagreement(end, tally, is_counted=lost_to is None):
            error.path, error.record, error.offset = self.path, *end
            if not self.options.skips:
                raise error
            yield Loss(error, 0)

    def _disagreement(self, end: Mark, tally: Tally | None, is_counted: bool) -> Error | None:
        """What only a listing can show: a cut between records, or other records altogether."""
        listed, expected = self.entry.tally if self.entry else None, self.expected_records
        if listed and end.offset < listed.length and (is_counted or end.record < listed.records):
            return TruncatedError(
                f"the file ends here, but its manifest lists {listed.records} records in "
                f"{listed.length} bytes; {HOW_TO_IGNORE}"
            )
        if not is_counted:
            return None
        if listed and tally and (tally.digest, end.record) != (listed.digest, listed.records):
            return CorruptError(
                f"these are not the records that the manifest lists; {HOW_TO_IGNORE}"
            )
        if expected is not None and end.record != expected:
            return (TruncatedError if end.record < expected else CorruptError)(
                f"the file has {end.record} records, but dataset_info.json lists {expected}; "
                f"{HOW_TO_IGNORE}"
            )
        return None


_passes: dict[object, Sequence[File]] = {}


@contextmanager
def reading(files: Sequence[File]) -> Iterator[None]:
    token = object()
    _passes[token] = files
    try:
        yield
    finally:
        del _passes[token]


def is_being_read(paths: set[str]) -> bool:
    """Whether a pass is under way over any of these, as `Store.identity` spells them."""
    files = (file for files in list(_passes.values()) for file in files)
    return any(isinstance(f.source, Store) and f.source.identity(f.path) in paths for f in files)
