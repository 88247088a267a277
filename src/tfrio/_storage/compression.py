"""Reading and writing gzip and zlib.

The whole file is compressed, not each record. A file may hold several compressed streams end to
end, which gzip calls members. They are read as one.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from tfrio._storage.store import Reader, Sink
from tfrio.errors import CorruptError, TruncatedError, UsageError

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_SUFFIXES = {"gz": "gzip", "zlib": "zlib", "zz": "zlib"}

# TensorFlow's settings. isal is never used for writing, since it would change the bytes.
_LEVEL, _MEMORY_LEVEL = 6, 9

_INPUT_BYTES = 1 << 18
_OUTPUT_BYTES = 1 << 20


def checked_compression(name: str | None) -> str | None:
    """Returns "auto", "gzip", "zlib" or None. Letter case is ignored, and "" means None."""
    spelt = str(name).lower()
    if spelt in ("none", ""):
        return None
    if spelt not in ("auto", *_WINDOW_BITS):
        raise UsageError(f'compression is "auto", "gzip", "zlib" or None, not {name!r}')
    return spelt


def compression_by_suffix(path: str) -> str | None:
    return _SUFFIXES.get(path.rpartition(".")[2].lower())


@cache
def _isal() -> Any:
    if find_spec("isal") is None:
        return None
    from isal import isal_zlib

    return isal_zlib


@contextmanager
def inflating(
    open_stored: Callable[[], AbstractContextManager[Reader]], compression: str, can_reopen: bool
) -> Iterator[Reader]:
    """Give a reader of the inflated bytes, which raises `CorruptError` on reaching damage."""
    with closing(_pieces(open_stored, compression, can_reopen)) as pieces:
        yield _PieceReader(pieces)


def _pieces(
    open_stored: Callable[[], AbstractContextManager[Reader]], compression: str, can_reopen: bool
) -> Generator[bytes, None, None]:
    """Inflate with isal if it is installed, because it is faster.

    If the stream is broken, start again with zlib. Only its state can be copied, which is needed
    to recover the bytes just before the damage.
    """
    delivered = 0
    isal = _isal()
    if can_reopen and isal:
        try:
            with open_stored() as stored:
                for piece in _inflate(stored, compression, isal):
                    delivered += len(piece)
                    yield piece
            return
        except CorruptError:
            pass
    with open_stored() as stored:
        for piece in _inflate(stored, compression, zlib):
            yield piece[delivered:]
            delivered = max(delivered - len(piece), 0)


def _inflate(stored: Reader, compression: str, library: Any) -> Iterator[bytes]:
    chunk = memoryview(bytearray(_INPUT_BYTES))
    member = None
    members = 0
    pending: bytes | memoryview = b""
    while True:
        pending = pending or chunk[: stored.readinto(chunk)]
        if not pending:
            break
        member = member or library.decompressobj(_WINDOW_BITS[compression])
        while True:
            before = member.copy() if library is zlib else None
            try:
                piece = member.decompress(pending, _OUTPUT_BYTES)
            except library.error as error:
                if before:
                    yield _inflate_up_to_damage(before, pending)
                place = f" after member {members}" if members else ""
                cause = str(error).rpartition(": ")[2]
                raise CorruptError(f"the {compression} stream is broken{place} ({cause})") from None
            yield piece
            pending = member.unused_data if member.eof else member.unconsumed_tail
            if member.eof or (not pending and len(piece) < _OUTPUT_BYTES):
                break
        if member.eof:
            member, members = None, members + 1
    if member:
        raise TruncatedError(f"the {compression} stream is cut short")


def _inflate_up_to_damage(member: Any, compressed: bytes | memoryview) -> bytes:
    """Inflate up to the damage, byte by byte, because a call that fails returns nothing."""
    inflated = bytearray()
    try:
        for at in range(len(compressed)):
            inflated += member.decompress(compressed[at : at + 1])
    except zlib.error:
        pass
    return bytes(inflated)


class _PieceReader:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readinto(self, target: memoryview) -> int:
        while not self._rest:
            piece = next(self._pieces, None)
            if piece is None:
                return 0
            self._rest = memoryview(piece)
        count = min(len(target), len(self._rest))
        target[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


class Deflating:
    """A sink that compresses into another.

    Args:
        is_continued: The sink already holds members. TensorFlow takes an empty member for the end
            of the file, so a member is added only if something is written.
    """

    def __init__(self, sink: Sink, compression: str, is_continued: bool = False) -> None:
        self._sink = sink
        self._is_needed = not is_continued
        self._is_header_next = compression == "gzip"
        self._member = zlib.compressobj(
            _LEVEL, zlib.DEFLATED, _WINDOW_BITS[compression], _MEMORY_LEVEL
        )

    def _write_compressed(self, piece: bytes) -> None:
        """A gzip header names the operating system. Always name Unix, so that files are equal."""
        if piece and self._is_header_next:
            piece, self._is_header_next = piece[:9] + b"\x03" + piece[10:], False
        self._sink.write(piece)

    def write(self, content: bytes | memoryview) -> None:
        self._is_needed = True
        self._write_compressed(self._member.compress(content))

    def flush(self) -> None:
        if self._is_needed:
            self._write_compressed(self._member.flush(zlib.Z_SYNC_FLUSH))
        self._sink.flush()

    def close(self, sync: bool = False) -> None:
        if self._is_needed:
            self._write_compressed(self._member.flush())
        self._sink.close(sync)

    def abandon(self) -> None:
        self._sink.abandon()
