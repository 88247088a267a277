"""Many small PNGs in one call to Pillow, whose cost per call would otherwise dominate.

    signature (8) | IHDR chunk (25) | length, "IDAT" (8) | zlib stream | CRC (4) | IEND chunk (12)

Each stream inflates to scanlines: a filter byte, then a row of pixels coded against the row above.
With a zero row between images, the scanlines of all of them make one tall image.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

from tfrio._values.image import MODES, PNG_SIGNATURE
from tfrio._wire.ranges import Flags, Spans, Values, windows

_HEAD_BYTES = 33
_STREAM_AT = _HEAD_BYTES + 8
_IEND = b"\x00\x00\x00\x00IEND\xaeB`\x82"
_OVERHEAD = _STREAM_AT + 4 + len(_IEND)
_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}  # by colour type; a palette is not here

# Up to about 100×100 RGB. Past it Pillow's cost per call no longer matters, and threads do.
_MAX_SCANLINE_BYTES = 1 << 15


def decode_small_pngs(images: Spans) -> tuple[Flags, Values] | None:
    """Decode the images that are plain PNGs like the first: which ones, and their pixels.

    Returns None, for the caller to go one by one, if the first is not small, 8-bit and
    uninterlaced, or if any stream is damaged.
    """
    import PIL.Image

    if images.sizes[0] <= _OVERHEAD:
        return None
    head = images.data[images.starts[0] :][:_HEAD_BYTES].tobytes()
    size, name, width, height, depth, colour, *methods, crc = struct.unpack(">I4sII5BI", head[8:])
    is_sound = head.startswith(PNG_SIGNATURE) and crc == zlib.crc32(head[12:-4])
    if not is_sound or (size, name, depth) != (13, b"IHDR", 8) or any(methods):
        return None
    channels = _CHANNELS.get(colour, 0)
    row_bytes = 1 + width * channels
    if not (width and channels and 0 < height * row_bytes <= _MAX_SCANLINE_BYTES):
        return None

    is_plain = _are_plain(images, head)
    plain = images[is_plain]
    streams = Spans(plain.data, plain.starts + _STREAM_AT, plain.sizes - _OVERHEAD)
    scanlines = []
    try:
        for stream in streams.views():
            scanlines.append(zlib.decompress(stream, bufsize=height * row_bytes + 1))
            if len(scanlines[-1]) != height * row_bytes:
                return None
        stacked = zlib.compress(bytes(row_bytes).join([b"", *scanlines]), 0)
        mode = MODES[channels]
        tall = PIL.Image.frombytes(mode, (width, len(plain) * (height + 1)), stacked, "zip", mode)
    except (zlib.error, ValueError):
        return None
    pixels = np.frombuffer(tall.tobytes(), np.uint8).reshape(
        len(plain), height + 1, width, channels
    )
    return is_plain, pixels[:, 1:].copy()


def _are_plain(images: Spans, head: bytes) -> Flags:
    """Which images are `head`, one IDAT chunk and the end, with nothing between."""
    is_plain = (images.sizes > _OVERHEAD) & (images.sizes < 2 * _MAX_SCANLINE_BYTES)
    data, starts, sizes = images.data, images.starts[is_plain], images.sizes[is_plain]

    def holds(content: bytes, positions: Values) -> Flags:
        found: Flags = windows(data, f"V{len(content)}")[positions] == np.void(content)
        return found

    is_plain[is_plain] = (
        holds(head, starts)
        & (windows(data, ">u4")[starts + _HEAD_BYTES] == sizes - _OVERHEAD)
        & holds(b"IDAT", starts + _HEAD_BYTES + 4)
        & holds(_IEND, starts + sizes - len(_IEND))
    )
    return is_plain
