"""The image decoders of the `fast` extra, which write straight into a numpy array.

They take only ordinary 8-bit files, whose headers have been read already. If they find anything
wrong, they decline, and Pillow decodes the file or reports the fault. So the pixels and the errors
are the same with and without them, which `tests/extras/fast/test_images.py` checks.
"""

from __future__ import annotations

import zlib
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tfrio._example import jpeg, png
from tfrio._wire.ranges import Values

if TYPE_CHECKING:
    import PIL.Image

_CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}
_PLAIN_CHUNKS = {b"IHDR", b"IDAT", b"IEND"}
_PNG_HEAD_BYTES = 33  # the signature and IHDR
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


@cache
def _installed(module: str, function: str) -> Any:
    try:
        return getattr(import_module(module), function)
    except ImportError:
        return None


@cache
def _jpeg_decoder() -> Any:
    """simplejpeg holds libjpeg-turbo. A Pillow built on another libjpeg gives other pixels."""
    import PIL.features

    is_turbo = PIL.features.check_feature("libjpeg_turbo")
    return _installed("simplejpeg", "decode_jpeg") if is_turbo else None


def fast_pixels(
    image: PIL.Image.Image | jpeg.Header, file: bytes, out: Values | None
) -> Values | None:
    """The pixels of an opened image in its own mode, or None to leave it to Pillow.

    They are written into `out` if it has the right shape and dtype.
    """
    if image.mode not in _CHANNELS:
        return None
    shape = (image.height, image.width, _CHANNELS[image.mode])
    if out is None or out.shape != shape or out.dtype != np.uint8:
        out = np.empty(shape, np.uint8)
    try:
        if image.format == "JPEG" and (decode := _jpeg_decoder()):
            found = decode(file, "GRAY" if image.mode == "L" else "RGB", buffer=out, strict=True)
            return out if found.shape == shape else None
        if image.format == "PNG" and (decode := _installed("imagecodecs", "spng_decode")):
            file = png.without_metadata(file)
            if _is_plain_png(file):
                file = _inflate_pixels(file, out.size + len(out))
                decode(file, out=out[..., 0] if image.mode == "L" else out)
                return out
    except Exception:  # whatever is wrong, even an imagecodecs built without libspng
        pass
    return None


def _inflate_pixels(file: bytes, size: int) -> bytes:
    """Return a plain PNG with its `size` bytes of scanlines stored instead of compressed.

    Inflating is over half of libspng's work, and libdeflate does it in under half the time.
    """
    chunks = [file[a + 4 : b] for name, a, b in png.chunks(file) if name == b"IDAT"]
    if any(zlib.crc32(chunk[:-4]).to_bytes(4) != chunk[-4:] for chunk in chunks):
        raise ValueError("a checksum is wrong")
    stream = b"".join(chunk[4:-4] for chunk in chunks)
    scanlines = _installed("imagecodecs", "deflate_decode")(stream, out=size)
    chunk = b"IDAT" + _installed("imagecodecs", "deflate_encode")(scanlines, level=0)
    checksum = _installed("imagecodecs", "deflate_crc32")(chunk)
    parts = [file[:_PNG_HEAD_BYTES], (len(chunk) - 4).to_bytes(4), chunk, checksum.to_bytes(4)]
    return b"".join([*parts, _PNG_END])


def _is_plain_png(file: bytes) -> bool:
    """Whether it is 8-bit and not interlaced, and holds only its pixels, up to a proper end."""
    names = [name for name, _, end in png.chunks(file) if end <= len(file)]
    is_bare = set(names) == _PLAIN_CHUNKS and names.count(b"IHDR") == 1
    return is_bare and file[png.DEPTH_AT] == 8 and not file[png.INTERLACE_AT]
