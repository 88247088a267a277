"""Image columns. Small PNGs are decoded together, and everything else one by one.

For a small image, calling Pillow costs more than the decoding. So small PNGs that have the same
header and nothing but pixels are decoded in one call:

    signature (8) | IHDR chunk (25) | length, "IDAT" (8) | zlib stream | CRC (4) | IEND chunk (12)

Each stream inflates to scanlines: a filter byte, then a row of pixels coded against the row above.
With a zero row between images, the scanlines of all of them make one tall image.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tfrio._columns import Column, with_values
from tfrio._example import png
from tfrio._example.decode.shapes import Sizes, shape_of_row, shaped
from tfrio._example.decode.values import only_values
from tfrio._example.images import MODES, decode_image, with_channels
from tfrio._row_errors import BadRows, map_bad_rows
from tfrio._threads import share_out
from tfrio._wire.ranges import Flags, Spans, Values, object_array, owners, windows
from tfrio._wire.spares import Spares
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Image, Shape, fits_shape, is_fixed

# With fewer images than this, decoding them together saves nothing in the "png" benchmark.
_FEW_IMAGES = 4

_spares = Spares()
_threads: ContextVar[int] = ContextVar("threads", default=1)


@contextmanager
def image_threads(threads: int) -> Iterator[None]:
    """In this block, on this thread, the images of each column are shared among `threads`."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def load_images(field: Image, rows: Ragged, sizes: Sizes) -> Column:
    """The column of an `Image`, from rows that are all present."""
    if len(field.shape) < 4:
        files = only_values(rows, "an image", "the shape (None, height, width, channels)")
        return _decode(field, field.shape, files, sizes)

    sizes_by_image = {name: np.repeat(values, rows.lengths) for name, values in sizes.items()}
    shaped(with_values(rows, np.empty(len(rows.values))), field.shape[:1], sizes)  # checks counts
    with map_bad_rows(lambda images: owners(rows.offsets, images)):
        images = _decode(field, field.shape[1:], rows.values, sizes_by_image)
    if is_fixed(field.shape):
        return images.reshape(len(rows), *field.shape)
    return object_array(list(with_values(rows, images)))


def _decode(field: Image, shape: Shape, files: Spans, sizes: Sizes) -> Values:
    """One array for all the images if their shape is fixed, and otherwise an object array."""
    dims: Any = shape
    done, pixels = _small_pngs(field, shape, files) or (np.zeros(len(files), np.bool_), None)
    if pixels is not None and is_fixed(shape) and done.all():
        return pixels
    if is_fixed(shape):
        size = len(files) * math.prod(dims) * field.dtype.itemsize
        column = _spares.new_buffer(size)[:size].view(field.dtype).reshape(len(files), *dims)
    else:
        column = np.empty(len(files), object)
    if pixels is not None:
        column[done] = pixels if is_fixed(shape) else object_array(list(pixels))

    def decode_one(row: int, file: memoryview) -> None:
        row_shape = shape_of_row(shape, sizes, row)
        if len(row_shape) not in (2, 3):
            raise SchemaError(f"an image's shape is (height, width, channels), not {row_shape}")
        height, width, channels = (*row_shape, 1)[:3]
        if channels not in ((None, 1) if field.indices else (None, *MODES)):
            raise SchemaError(f"the image cannot have {channels} channels")
        out = np.atleast_3d(column[row]) if column.dtype != object else None
        found = decode_image(
            bytes(file),
            (height, width),
            channels,
            field.dtype,
            indices=field.indices,
            resize=field.resize,
            out=out,
        )
        if out is None:
            column[row] = found if len(row_shape) == 3 else found[..., 0]

    errors: dict[int, Error] = {}

    def try_to_decode(item: tuple[int, memoryview]) -> None:
        try:
            decode_one(*item)
        except Error as error:
            errors[item[0]] = error

    rows = np.flatnonzero(~done)
    share_out(try_to_decode, zip(rows.tolist(), files[rows].views(), strict=True), _threads.get())
    if errors:
        raise BadRows.each(dict(sorted(errors.items())))
    return column


def _small_pngs(field: Image, shape: Shape, files: Spans) -> tuple[Flags, Values] | None:
    """Which files are small PNGs that already have the field's size, and their pixels."""
    dims: Any = (*shape, 1)[:3]
    if len(files) < _FEW_IMAGES or field.dtype != np.uint8 or any(isinstance(d, str) for d in dims):
        return None
    decoded = decode_small_pngs(files)
    if decoded is None or not fits_shape(decoded[1].shape[1:3], dims[:2]):
        return None
    is_decoded, pixels = decoded
    if field.indices and pixels.shape[-1] != 1:
        return None
    pixels = with_channels(pixels, dims[2])
    return is_decoded, pixels if len(shape) == 3 else pixels[..., 0]


_HEAD_BYTES = 33
_STREAM_AT = _HEAD_BYTES + 8
_IEND = b"\x00\x00\x00\x00IEND\xaeB`\x82"
_OVERHEAD = _STREAM_AT + 4 + len(_IEND)
_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}  # by colour type; palette images go one by one

# Up to about 100×100 RGB. For larger images, Pillow's cost per call no longer matters.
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
    is_intact = head.startswith(png.SIGNATURE) and crc == zlib.crc32(head[12:-4])
    if not is_intact or (size, name, depth) != (13, b"IHDR", 8) or any(methods):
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
