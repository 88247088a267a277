"""The image decoders of the `fast` extra, which write straight into a numpy array.

They take only ordinary 8-bit files, whose headers Pillow has already read. If they find anything
wrong, they decline, and Pillow decodes the file or reports the fault. So the pixels and the errors
are the same with and without them, which `tests/extras/fast/test_images.py` checks.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tfrio._example import png
from tfrio._wire.ranges import Values

if TYPE_CHECKING:
    import PIL.Image

_CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}
_PLAIN_CHUNKS = {b"IHDR", b"IDAT", b"IEND"}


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


def fast_pixels(image: PIL.Image.Image, file: bytes, out: Values | None) -> Values | None:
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
                decode(file, out=out[..., 0] if image.mode == "L" else out)
                return out
    except Exception:  # whatever is wrong, even an imagecodecs built without libspng
        pass
    return None


def _is_plain_png(file: bytes) -> bool:
    """Whether it is 8-bit and not interlaced, and holds only its pixels, up to a proper end."""
    names = [name for name, _, end in png.chunks(file) if end <= len(file)]
    is_bare = set(names) == _PLAIN_CHUNKS and names.count(b"IHDR") == 1
    return is_bare and file[png.DEPTH_AT] == 8 and not file[png.INTERLACE_AT]
