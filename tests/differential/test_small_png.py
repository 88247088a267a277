"""PNGs that are decoded together come out as Pillow gives them one by one."""

import io
import zlib
from unittest import mock

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.differential.paths import opened
from tests.differential.wire import chunk
from tests.support import assert_same, example

COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def png(rng, height, width, channels, before=b""):
    """Random scanlines, each with a random one of the five filters."""
    lines = rng.integers(0, 256, (height, 1 + width * channels), np.uint8)
    lines[:, 0] %= 5
    head = width.to_bytes(4) + height.to_bytes(4) + bytes([8, COLOUR_TYPES[channels], 0, 0, 0])
    stream = chunk(b"IDAT", zlib.compress(lines.tobytes()))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + before + stream + chunk(b"IEND", b"")


def by_pillow(file):
    return np.atleast_3d(np.array(PIL.Image.open(io.BytesIO(file))))


def dataset_of(files, field):
    return opened([example(image=[file]) for file in files], {"image": field})


sides = st.sampled_from([1, 2, 7, 28])
generators = st.integers(0, 2**32).map(np.random.default_rng)


@settings(max_examples=30)
@given(sides, sides, st.integers(1, 4), generators)
def test_alike_pngs_are_decoded_together(height, width, channels, rng):
    files = [png(rng, height, width, channels) for _ in range(40)]
    dataset = dataset_of(files, tfrio.Image((height, width, channels)))
    with mock.patch("PIL.Image.open", wraps=PIL.Image.open) as one_by_one:
        found = dataset.read()["image"]
    assert one_by_one.call_count < 10
    assert_same(found, np.stack([by_pillow(file) for file in files]))


@settings(max_examples=20)
@given(st.integers(1, 4), st.sampled_from([None, 1, 2, 3, 4]), generators)
def test_odd_pngs_among_them_and_other_channels(stored, wanted, rng):
    files = [png(rng, 3, 4, stored) for _ in range(20)]
    files[rng.integers(20)] = png(rng, 4, 3, stored)
    files[rng.integers(20)] = png(rng, 3, 4, stored % 4 + 1)
    files[rng.integers(20)] = png(rng, 3, 4, stored, chunk(b"tEXt", b"a\0b"))
    files[rng.integers(20)] = png(rng, 3, 4, 1, chunk(b"tRNS", b"\0\7"))
    field = tfrio.Image((None, None, wanted))
    alone = [dataset_of([file], field).read()["image"][0] for file in files]
    assert_same(list(dataset_of(files, field).read()["image"]), alone)


@pytest.mark.parametrize("damage", ["stream", "filter"])
def test_a_damaged_png_is_named_and_spoils_no_other(damage):
    rng = np.random.default_rng(0)
    files = [png(rng, 3, 4, 1) for _ in range(20)]
    stream = zlib.compress(bytes([9, 0, 0, 0, 0] * 3)) if damage == "filter" else b"x\x9c\xff\xff"
    files[11] = files[11][:33] + chunk(b"IDAT", stream) + chunk(b"IEND", b"")
    found = []
    with pytest.raises(tfrio.SchemaError, match="damaged") as caught:
        for one in dataset_of(files, tfrio.Image((3, 4, 1))):
            found.append(one["image"])
    assert (caught.value.record, caught.value.feature) == (11, "image")
    assert_same(found, [by_pillow(file) for file in files[:11]])
