"""One file of a dataset, with what its manifest says of it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tfrio._framing.block import Block
from tfrio._framing.recognise import HEAD_BYTES, compression_of
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.fingerprint import SAMPLE_BYTES, Likeness
from tfrio._records.manifest import HOW_TO_IGNORE, Entry, Tally
from tfrio._records.reading.framer import Framer, Loss
from tfrio._records.reading.pace import Pace
from tfrio._records.reading.window import Window
from tfrio._storage.compression import inflating
from tfrio._storage.store import File
from tfrio.errors import CorruptError, Error, TruncatedError


class ReadOptions(NamedTuple):
    """How files are read. With `skips`, damage is passed over and reported as a `Loss`."""

    compression: str | None = "auto"
    max_record_bytes: int = MAX_RECORD_BYTES
    skips: bool = False


class Mark(NamedTuple):
    """A record's number and offset, or the count and length of a whole file."""

    record: int
    offset: int


@dataclass(eq=False)
class DataFile:
    """Attributes:

    entry: What the manifest lists, if this is that file or a damaged copy of it.
    is_whole: It has the listed size, so the entry's counts and marks hold.
    """

    file: File
    options: ReadOptions
    entry: Entry | None = None
    is_whole: bool = False

    @property
    def path(self) -> str:
        return self.file.path

    @cached_property
    def compression(self) -> str | None:
        if self.options.compression != "auto":
            return self.options.compression
        return self.entry.compression if self.entry else compression_of(self.file.head(HEAD_BYTES))

    @property
    def can_seek(self) -> bool:
        """Whether reading can start at any record."""
        return self.file.can_seek and self.compression is None

    @property
    def listed(self) -> Tally | None:
        """The manifest's counts and marks, where a read will agree with them or raise."""
        return self.entry.tally if self.entry and self.is_whole and not self.options.skips else None

    def adopt(self, entry: Entry, look_harder: bool = False) -> bool:
        """Take the entry if this is the file that it lists, perhaps damaged, and say if it is.

        Damage must not pass for replacement: another program's file is intact, a damaged one not.
        """
        likeness = entry.fingerprint.compare(self.file)
        is_whole = self.file.info.size in (None, entry.fingerprint.size)
        is_listed = likeness in (Likeness.SAME, Likeness.SHORTER)
        if not is_listed and (is_whole or look_harder):
            is_in_head = (
                likeness is Likeness.OTHER_HEAD and not entry.compression and not look_harder
            )
            is_listed = self._has_damage(SAMPLE_BYTES if is_in_head else None)
        if is_listed:
            self.entry, self.is_whole = entry, is_whole
        return is_listed

    def _has_damage(self, before: int | None) -> bool:
        try:
            for block in DataFile(self.file, self.options._replace(skips=False)).blocks(
                is_known=True
            ):
                if before and isinstance(block, Block) and block.origins[2, -1] >= before:
                    break
        except CorruptError:
            return True
        except Error:
            pass
        return False

    def refresh(self, may_differ: bool) -> None:
        """Look at the file again. It is an error if what was learnt about it no longer holds."""
        source, before = self.file.source, self.file.info
        info = source.info(self.path) if source.is_local else before
        if info is None:
            raise FileNotFoundError(f"{self.path} has gone since the dataset was opened")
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
        is_known: bool = False,
    ) -> Generator[Block | Loss, None, None]:
        """The records from `start` to the offset `stop`, or to the end. They add to `tally`."""
        is_whole_read = not start.offset and stop is None
        tally = tally or (Tally() if self.entry and is_whole_read else None)
        is_known = is_known or self.entry is not None
        lost_to = None
        with self._window(start.offset, stop) as window:
            limit = self.options.max_record_bytes
            framer = Framer(window, self.path, number, start.record, limit, is_known, tally)
            for item in framer.blocks(pace or Pace(), self.options.skips):
                if isinstance(item, Loss):
                    lost_to = window.offset
                yield item
        if self.entry and stop is None and lost_to != window.offset:
            digest = tally.digest if tally and is_whole_read and lost_to is None else None
            if loss := self._disagreement(
                self.entry.tally, Mark(framer.record, window.offset), digest
            ):
                if not self.options.skips:
                    raise loss.error
                yield loss

    def _disagreement(self, listed: Tally, end: Mark, digest: int | None) -> Loss | None:
        """What only the manifest can show: a cut between records, or other records altogether."""
        error: Error
        if end.offset < listed.length:
            error = TruncatedError(
                f"the file ends here, but its manifest lists {listed.records} records in "
                f"{listed.length} bytes; {HOW_TO_IGNORE}"
            )
        elif digest is not None and (digest, end.record) != (listed.digest, listed.records):
            error = CorruptError(
                f"these are not the records that the manifest lists; {HOW_TO_IGNORE}"
            )
        else:
            return None
        error.path, error.record, error.offset = self.path, *end
        return Loss(error, max(listed.length - end.offset, 0))
