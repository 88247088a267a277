"""A cheap fingerprint of a file's stored bytes: two small reads, and no times.

The head is checksummed at several lengths, so that a shortened copy is still recognised.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from tfrio._framing.checksum import FRAME_BYTES, HEADER_BYTES, checked_length, crc_function
from tfrio._storage.store import File

SAMPLE_BYTES = 4096
_PREFIXES = (HEADER_BYTES, 32, 64, 256, 1024, SAMPLE_BYTES)
_TELLING_PREFIX = 256  # a shorter one is shared by any two files of the same features


class Likeness(Enum):
    """How a file compares with a fingerprint."""

    SAME = auto()
    SHORTER = auto()  # it starts the same, and ends sooner
    LONGER = auto()
    ALTERED = auto()  # its start or its end is the same
    UNRELATED = auto()


class Fingerprint(NamedTuple):
    """A file's size, the (length, CRC-32C) of some of its prefixes, and the CRC-32C of its tail."""

    size: int
    head: list[tuple[int, int]]
    tail: int

    @classmethod
    def of(cls, file: File) -> Fingerprint:
        head = file.head(SAMPLE_BYTES)
        lengths = set(_PREFIXES)
        if len(head) >= HEADER_BYTES and (first := checked_length(head)) is not None:
            lengths.add(first + FRAME_BYTES)
        crc = crc_function()
        prefixes = [(n, crc(head[:n])) for n in sorted(lengths) if n <= len(head)]
        return cls(file.info.size or 0, prefixes, _tail_checksum(file, head) or 0)

    def compare(self, file: File) -> Likeness:
        head, crc = file.head(SAMPLE_BYTES), crc_function()
        differing = [n for n, checksum in self.head if n <= len(head) and crc(head[:n]) != checksum]
        if differing:
            is_akin = min(differing) > _TELLING_PREFIX or _tail_checksum(file, head) == self.tail
            return Likeness.ALTERED if is_akin else Likeness.UNRELATED
        if file.info.size not in (None, self.size):
            return Likeness.SHORTER if (file.info.size or 0) < self.size else Likeness.LONGER
        is_same = _tail_checksum(file, head) in (None, self.tail)
        return Likeness.SAME if is_same else Likeness.ALTERED


def _tail_checksum(file: File, head: bytes) -> int | None:
    """None where the tail is out of reach."""
    size = file.info.size
    if size == len(head):
        return crc_function()(head)
    if size is None or not file.can_seek:
        return None
    return crc_function()(file.read(max(size - SAMPLE_BYTES, 0), min(size, SAMPLE_BYTES)))
