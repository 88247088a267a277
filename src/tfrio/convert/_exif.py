"""EXIF's orientation tag, and moving boxes between the stored pixels and the upright image.

A camera stores pixels as its sensor read them, and sets this tag to say how a viewer should turn
them. TensorFlow ignores the tag. OpenCV, and so Ultralytics, applies it.

    tag                           1   2      3   4       5      6       7       8
    swap x and y                                         yes    yes     yes     yes
    then mirror left and right        yes    yes                yes     yes
    and top and bottom                       yes yes                    yes     yes
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence

from tfrio._example.images import open_image
from tfrio._wire.ranges import Values

UPRIGHT = 1

_SWAPS_SIDES = (5, 6, 7, 8)
_MIRRORS_X = (2, 3, 6, 7)
_MIRRORS_Y = (3, 4, 7, 8)
_UNDONE_BY = {6: 8, 8: 6}  # each of the others undoes itself

_ORIENTATION_TAG = 0x0112
_SHORT, _LONG = 3, 4  # TIFF's types
_ENTRY_BYTES = 12
# What comes before the EXIF in JPEG, PNG and WebP files, by their first bytes.
_MARKS = {b"\xff\xd8": b"Exif", b"\x89P": b"eXIf", b"RI": b"EXIF"}


def turn_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    """Return the width and height of the upright image."""
    return (height, width) if orientation in _SWAPS_SIDES else (width, height)


def turn_upright(edges: Sequence[float], orientation: int) -> list[float]:
    """Move edges, which run from 0 to 1, from the stored pixels to the upright image."""
    left, top, right, bottom = edges
    if orientation in _SWAPS_SIDES:
        left, top, right, bottom = top, left, bottom, right
    if orientation in _MIRRORS_X:
        left, right = 1 - right, 1 - left
    if orientation in _MIRRORS_Y:
        top, bottom = 1 - bottom, 1 - top
    return [left, top, right, bottom]


def turn_to_stored(edges: Sequence[float], orientation: int) -> list[float]:
    """Move edges, which run from 0 to 1, from the upright image to the stored pixels."""
    return turn_upright(edges, _UNDONE_BY.get(orientation, orientation))


def turn_pixels_to_stored(pixels: Values, orientation: int) -> Values:
    """Move a mask from the upright image to the stored pixels, by undoing the table's steps."""
    if orientation in _MIRRORS_Y:
        pixels = pixels[::-1]
    if orientation in _MIRRORS_X:
        pixels = pixels[:, ::-1]
    return pixels.T if orientation in _SWAPS_SIDES else pixels


def read_orientation(content: bytes) -> int:
    """Return an image file's orientation, which is `UPRIGHT` if it has no valid tag."""
    return _find_tag(_read_exif(content))[0]


def clear_orientation(content: bytes) -> bytes:
    """Return the file of a turned image with its tag set to `UPRIGHT`, and the same pixels."""
    exif = _read_exif(content)
    _, offset = _find_tag(exif)
    start = content.find(exif[: offset + _ENTRY_BYTES])
    changed = bytearray(content)
    entry = _ORIENTATION_TAG, _SHORT, 1, UPRIGHT
    struct.pack_into(f"{_byte_order(exif)}HHIH2x", changed, start + offset, *entry)
    if content.startswith(b"\x89PNG"):  # a chunk is its length, type, data and checksum
        chunk = content.rindex(b"eXIf", 0, start)
        stop = chunk + 4 + int.from_bytes(content[chunk - 4 : chunk], "big")
        struct.pack_into(">I", changed, stop, zlib.crc32(changed[chunk:stop]))
    return bytes(changed)


def _read_exif(content: bytes) -> bytes:
    mark = _MARKS.get(content[:2])
    if mark is None or mark not in content:  # this saves opening most images a second time
        return b""
    with open_image(content) as image:
        if image.format == "PNG":
            image.load()  # the chunk may come after the pixels
        exif: bytes = image.info.get("exif", b"")
    return exif.removeprefix(b"Exif\0\0")


def _byte_order(exif: bytes) -> str:
    return "<" if exif.startswith(b"II") else ">"


def _find_tag(exif: bytes) -> tuple[int, int]:
    """Return the orientation and the offset of its entry, which Pillow does not tell.

    EXIF is a TIFF header, whose bytes 4 to 8 point to a count of entries and then the entries.
    """
    order = _byte_order(exif)
    try:
        (table,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, table)
        for offset in range(table + 2, table + 2 + count * _ENTRY_BYTES, _ENTRY_BYTES):
            tag, kind = struct.unpack_from(f"{order}HH", exif, offset)
            if tag == _ORIENTATION_TAG:
                layout = "I" if kind == _LONG else "H2x"
                (value,) = struct.unpack_from(order + layout, exif, offset + 8)
                return (value if 1 <= value <= 8 else UPRIGHT), offset
    except struct.error:  # viewers ignore broken EXIF too
        pass
    return UPRIGHT, 0
