"""The short way to decode a JPEG gives what Pillow's `open` gives, even for a damaged file."""

import io

import numpy as np
import PIL.Image
import pytest

import tfrio
from tfrio._example import images


def decode(file):
    try:
        pixels = images.decode_image(file, (None, None), None, np.dtype("uint8"))
    except (tfrio.Error, OSError, ValueError) as error:
        return type(error)
    return pixels.shape, pixels.tobytes()


def mutate(file, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        at, value = int(random.integers(len(file))), bytes([random.integers(256)])
        yield file[:at] + value + file[at + 1 :]
        yield file[:at] + file[at + 1 :]
        yield file[:at]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("shape", [(9, 17), (9, 17, 3)])
def test_a_changed_jpeg_decodes_as_it_does_when_opened(monkeypatch, shape, progressive):
    saved = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    PIL.Image.fromarray(pixels).save(saved, "JPEG", progressive=progressive, optimize=True)
    files = [saved.getvalue(), *mutate(saved.getvalue(), 150)]
    monkeypatch.setattr(images, "fast_pixels", lambda *args: None)
    assert images._decode_plain_jpeg(files[0], (None, None), None, None) is not None
    found = [decode(file) for file in files]
    monkeypatch.setattr(images, "_decode_plain_jpeg", lambda *args: None)
    assert [n for n, file in enumerate(files) if decode(file) != found[n]] == []
