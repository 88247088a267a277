"""Whether a PNG holds all the rows that it claims. Pillow fills in missing ones with zeros.

signature (8) | length, "IHDR" (8) | width, height, depth, colour type, ..., interlace | chunks
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

from tfrio.errors import SchemaError

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_INTERLACE_AT = 28
# Each pass of an interlaced image: its first column and row, then the step across and down.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_ADAM7 += [(0, 1, 1, 2)]
_MOST_INFLATION = 1032  # of any deflate stream
_TOO_SHORT = "the image is damaged (it has fewer rows than it claims)"


def check_could_be_whole(png: bytes) -> None:
    """Refuse, before anything is allocated, a file too small for its pixels."""
    if _scanline_bytes(png) > _MOST_INFLATION * len(png):
        raise SchemaError(_TOO_SHORT)


def check_is_whole(png: bytes, ends_in_zeros: bool) -> None:
    """Inflate it again, unless its last row shows that the stream got that far."""
    if ends_in_zeros or png[_INTERLACE_AT]:
        needed = _scanline_bytes(png)
        if len(zlib.decompressobj().decompress(b"".join(_idat_chunks(png)), needed)) < needed:
            raise SchemaError(_TOO_SHORT)


def _scanline_bytes(png: bytes) -> int:
    name, width, height, depth, colour = struct.unpack_from(">4sIIBB", png, 12)
    if name != b"IHDR" or colour not in _SAMPLES:
        raise SchemaError("the image is damaged (it does not start with a valid header)")
    total = 0
    for left, top, across, down in _ADAM7 if png[_INTERLACE_AT] else [(0, 0, 1, 1)]:
        if bits := len(range(left, width, across)) * depth * _SAMPLES[colour]:
            total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
    return total


def _idat_chunks(png: bytes) -> Iterator[bytes]:
    at = 8
    while at + 8 <= len(png):
        size, name = struct.unpack_from(">I4s", png, at)
        if name == b"IDAT":
            yield png[at + 8 : at + 8 + size]
        at += size + 12
