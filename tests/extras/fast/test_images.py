"""With the decoders of `fast`, every file gives the same pixels or the same error as without."""

import io
import zlib
from unittest import mock

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.differential.wire import chunk
from tests.extras.fast.images import both_ways
from tfrio._example import png

generators = st.integers(0, 2**32).map(np.random.default_rng)
channels = st.sampled_from([None, 1, 2, 3, 4])


def picture(rng, mode):
    size = tuple(rng.integers(1, 70, 2).tolist())
    coarse = PIL.Image.fromarray(rng.integers(0, 256, (rng.integers(1, 40), 9, 4), np.uint8))
    return coarse.resize(size).convert(mode)


def jpeg(rng, mode):
    options = {
        "quality": int(rng.integers(1, 101)),
        "subsampling": int(rng.integers(3)),
        "progressive": bool(rng.integers(2)),
        "restart_marker_blocks": int(rng.integers(3)),
    }
    picture(rng, mode).save(file := io.BytesIO(), "jpeg", **options)
    return file.getvalue()


def a_png(rng, mode):
    picture(rng, mode).save(file := io.BytesIO(), "png", compress_level=int(rng.integers(10)))
    return file.getvalue()


def damaged(rng, file):
    at, way = rng.integers(len(file)), rng.integers(4)
    if way == 0:
        return file[:at]
    if way == 1:
        return file[:at] + file[at + rng.integers(1, 9) :]
    return file[:at] + bytes([file[at] ^ 1 << rng.integers(8)]) + file[at + (way == 2) :]


def with_damaged_stream(rng, file):
    """Every CRC is right, so only inflating or unfiltering can notice."""
    stream = b"".join(file[a + 8 : b - 4] for name, a, b in png.chunks(file) if name == b"IDAT")
    if rng.integers(2):
        stream = damaged(rng, stream)
    else:
        stream = zlib.compress(damaged(rng, zlib.decompress(stream)))
    cut = rng.integers(len(stream) + 1)
    parts = [stream[:cut], stream[cut:]] if rng.integers(2) else [stream]
    return file[:33] + b"".join(chunk(b"IDAT", part) for part in parts) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("make", "mode"), [(jpeg, "L"), (jpeg, "RGB"), (a_png, "L"), (a_png, "RGB"), (a_png, "RGBA")]
)
@settings(max_examples=40)
@given(generators, channels)
def test_ordinary_files_take_the_fast_decoders(make, mode, rng, wanted):
    file = make(rng, mode)
    fast, plain, was_fast = both_ways(file, wanted)
    assert fast == plain and was_fast


@pytest.mark.parametrize(
    ("make", "mode"), [(jpeg, "CMYK"), (a_png, "P"), (a_png, "LA"), (a_png, "1")]
)
@settings(max_examples=10)
@given(generators, channels)
def test_other_kinds_go_to_pillow(make, mode, rng, wanted):
    fast, plain, was_fast = both_ways(make(rng, mode), wanted)
    assert fast == plain and not was_fast


@settings(max_examples=600)
@given(generators, st.sampled_from(["L", "RGB"]), channels)
def test_damaged_files(rng, mode, wanted):
    for file in (
        damaged(rng, jpeg(rng, mode)),
        damaged(rng, a_png(rng, mode)),
        with_damaged_stream(rng, a_png(rng, mode)),
    ):
        fast, plain, _ = both_ways(file, wanted)
        assert fast == plain


def test_the_limit_on_pixels_comes_first():
    with mock.patch("tfrio._example.images.MAX_IMAGE_PIXELS", 0):
        fast, plain, was_fast = both_ways(jpeg(np.random.default_rng(0), "RGB"), 3)
    assert fast == plain and fast[0] == "LimitError" and not was_fast
