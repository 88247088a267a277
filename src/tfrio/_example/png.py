"""What tfrio checks in a PNG file itself, where Pillow is too strict or too lenient.

    signature (8) | chunk | chunk | ...
    chunk:  length n (4) | name (4) | n bytes | CRC-32 of the name and the bytes (4)

Numbers are big-endian. The first chunk, IHDR, holds the width (4), height (4), bit depth, colour
type, compression, filter and interlace method. The IDAT chunks together hold one zlib stream, which
inflates to *scanlines*: for each row, a filter byte and then the row's samples. A chunk whose name
starts with a lower-case letter is *ancillary*, and a decoder may ignore it.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

from tfrio.errors import SchemaError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
DEPTH_AT, COLOUR_TYPE_AT, INTERLACE_AT = 24, 25, 28

# Transparency, orientation and animation. The others are text, colour profiles and the like.
_NEEDED_ANCILLARY = (b"tRNS", b"eXIf", b"acTL", b"fcTL", b"fdAT")
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by colour type
# Each pass of an interlaced image: its first column and row, then the step across and down.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_ADAM7 += [(0, 1, 1, 2)]
_MOST_INFLATION = 1032  # no deflate stream grows by more than this factor
_TOO_SHORT = "the image is damaged (it has fewer rows than it claims)"


def chunks(png: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and end. In a cut file, the last end lies past the file's."""
    start = len(SIGNATURE)
    while start + 8 <= len(png):
        size, name = struct.unpack_from(">I4s", png, start)
        yield name, start, start + size + 12
        if name == b"IEND":
            return
        start += size + 12


def without_metadata(png: bytes) -> bytes:
    """The file without the ancillary chunks that are damaged, or that the pixels do not need.

    Pillow refuses a whole image for a bad CRC in one of them, or for text or a profile that
    inflates past 1 MB. libpng, and so TensorFlow, passes over such chunks.
    """
    kept, at = [], 0
    for name, start, end in chunks(png):
        if name[:1].islower() and name.isalpha() and end <= len(png):
            is_intact = zlib.crc32(png[start + 4 : end - 4]).to_bytes(4) == png[end - 4 : end]
            if name not in _NEEDED_ANCILLARY or not is_intact:
                kept.append(png[at:start])
                at = end
    return b"".join([*kept, png[at:]]) if kept else png


def check_could_be_whole(png: bytes) -> None:
    """Refuse a file that is too small for its pixels, before anything is allocated for them."""
    if _scanline_bytes(png) > _MOST_INFLATION * len(png):
        raise SchemaError(_TOO_SHORT)


def check_is_whole(png: bytes) -> None:
    """Refuse a stream that ends before the last row. Pillow fills missing rows with zeros."""
    needed = _scanline_bytes(png)
    stream = b"".join(png[a + 8 : b - 4] for name, a, b in chunks(png) if name == b"IDAT")
    if len(zlib.decompressobj().decompress(stream, needed)) < needed:
        raise SchemaError(_TOO_SHORT)


def _scanline_bytes(png: bytes) -> int:
    name, width, height, depth, colour = struct.unpack_from(">4sIIBB", png, 12)
    if name != b"IHDR" or colour not in _SAMPLES:
        raise SchemaError("the image is damaged (it does not start with a valid header)")
    total = 0
    for left, top, across, down in _ADAM7 if png[INTERLACE_AT] else [(0, 0, 1, 1)]:
        if bits := len(range(left, width, across)) * depth * _SAMPLES[colour]:
            total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
    return total
