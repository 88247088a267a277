"""The header of an ordinary JPEG file, read in a tenth of the time that Pillow takes.

    ff d8 | segment ... | the segment ff da | the coded pixels
    segment: ff, a marker, a big-endian length that counts itself, and the content

Any file that Pillow might refuse, or read in its own way, is left to Pillow.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

_START = b"\xff\xd8"
_SEGMENT = struct.Struct(">HH")
_FRAME = struct.Struct(">BHHB")  # bits to a sample, height, width and channels

_FRAMES = {0xFFC0, 0xFFC1, 0xFFC2}  # baseline, extended and progressive
_SCAN, _QUANTISATION, _ADOBE = 0xFFDA, 0xFFDB, 0xFFEE
_TABLE_BYTES = 65
_UNREAD = {0xFFC4, 0xFFDD, 0xFFFE}  # Huffman tables, the restart interval and comments
_METADATA = {0xFFE0, 0xFFE1, 0xFFE2}  # JFIF, Exif and colour profiles
_LEAST_METADATA_BYTES = 14
_ADOBE_BYTES = 12
_MOST_SEGMENTS = 64
_MODES = {1: "L", 3: "RGB"}


class Header(NamedTuple):
    """What a Pillow image of the file would say."""

    height: int
    width: int
    mode: str
    format: str = "JPEG"


def read_header(file: bytes) -> Header | None:
    """Return the header of an 8-bit grey or colour JPEG, or None for any other file."""
    if not file.startswith(_START):
        return None
    header, at = None, len(_START)
    try:
        for _ in range(_MOST_SEGMENTS):
            marker, length = _SEGMENT.unpack_from(file, at)
            if marker == _SCAN:
                return header
            if marker in _FRAMES and header is None:
                bits, height, width, channels = _FRAME.unpack_from(file, at + _SEGMENT.size)
                if bits != 8 or channels not in _MODES or not height * width:
                    return None
                header = Header(height, width, _MODES[channels])
            elif not _is_ordinary(marker, length - 2):
                return None
            at += 2 + length
    except struct.error:
        pass
    return None


def _is_ordinary(marker: int, size: int) -> bool:
    if marker == _QUANTISATION:
        return size > 0 and size % _TABLE_BYTES == 0
    if marker == _ADOBE:
        return size == _ADOBE_BYTES
    if marker in _METADATA:
        return size >= _LEAST_METADATA_BYTES
    return marker in _UNREAD and size >= 0
