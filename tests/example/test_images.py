import io
import zlib

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.differential.wire import chunk
from tests.support import assert_same, example
from tfrio import Image


def encoded(mode, format, colour=0, size=(2, 2), **options):
    file = io.BytesIO()
    PIL.Image.new(mode, size, colour).save(file, format, **options)
    return file.getvalue()


def palette_image():
    image = PIL.Image.new("P", (2, 1))
    image.putpalette([10, 20, 30])
    return image


def test_reading_goes_by_content_and_converts_channels(foreign):
    files = [
        encoded("RGB", "jpeg", (200, 200, 200)),
        encoded("L", "jpeg", 200),
        encoded("RGBA", "png", (200, 200, 200, 0)),
    ]
    records, schema = [{"x": [file]} for file in files], {"x": Image((2, 2, 3))}
    assert_same(foreign(records, schema).read()["x"], np.full((3, 2, 2, 3), 200, np.uint8))
    with pytest.raises(tfrio.SchemaError, match="not an encoded image") as caught:
        foreign([*records, {"x": [bytes(12)]}], schema).read()
    assert (caught.value.feature, caught.value.record) == ("x", 3)


def test_palette_cmyk_and_one_bit_images(round_trip):
    palette_image().save(file := io.BytesIO(), "png")
    files = [file.getvalue(), encoded("CMYK", "jpeg", (0, 255, 255, 0)), encoded("1", "png", 1)]
    found = [pixels[0, 0].tolist() for pixels in round_trip(files, Image((None, None, 4)))]
    assert found == [[10, 20, 30, 255], [255, 0, 0, 255], [255] * 4]


def test_encoded_bytes_are_stored_untouched(round_trip, path):
    file = encoded("RGB", "jpeg")
    round_trip([file], Image((2, 2, 1), "png"))
    assert list(tfrio.open(path).records()) == [example(x=[file])]


def test_pillow_images_lose_nothing(round_trip):
    found = round_trip([palette_image(), PIL.Image.new("1", (1, 1), 1)])
    assert [pixels.tolist() for pixels in found] == [[[[10, 20, 30]] * 2], [[[255]]]]
    assert_same(round_trip([PIL.Image.new("I", (1, 1), 1000)]), [np.uint16([[[1000]]])])
    [grey] = round_trip([PIL.Image.new("L", (1, 1), 9)], Image((1, 1, 3)))
    assert grey.tolist() == [[[9, 9, 9]]]


def test_named_sizes_are_those_of_the_decoded_pixels(round_trip):
    palette_image().save(file := io.BytesIO(), "png", transparency=0)
    found = round_trip([palette_image(), bytearray(file.getvalue())], Image(("h", "w", "c")))
    assert [pixels.shape for pixels in found] == [(1, 2, 3), (1, 2, 4)]


def test_sixteen_bits_are_kept_or_refused(round_trip, path):
    pixels = np.uint16([[[1], [65535]]])
    assert_same(round_trip([pixels], Image(dtype="uint16")), [pixels])
    with pytest.raises(tfrio.SchemaError, match="16 bits"):
        tfrio.read(path, {"x": Image()})


@pytest.mark.parametrize(("interlace", "lines"), [(0, [3, 3, 3]), (1, [1, 1, 2, 1, 1, 3])])
def test_a_png_with_rows_missing_is_not_padded(foreign, interlace, lines):
    def read(widths, height=3):
        head = (3).to_bytes(4) + height.to_bytes(4) + bytes([8, 0, 0, 0, interlace])
        stream = zlib.compress(b"".join(b"\0" + b"\7" * width for width in widths))
        chunks = chunk(b"IHDR", head) + chunk(b"IDAT", stream) + chunk(b"IEND", b"")
        return foreign([{"x": [b"\x89PNG\r\n\x1a\n" + chunks]}], {"x": Image()})[0]["x"]

    assert_same(read(lines), np.full((3, 3, 1), 7, np.uint8))
    for damaged in [(lines[:-1], 3), (lines, 20_000_000)]:
        with pytest.raises(tfrio.SchemaError, match="fewer rows"):
            read(*damaged)


def test_jpeg_quality(round_trip):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 1), np.uint8)
    errors = [
        np.abs(round_trip([pixels], Image(format="jpeg", quality=q))[0] - pixels.astype(int)).mean()
        for q in (100, None, 10)
    ]
    assert errors[0] < 1 < errors[1] < errors[2]


@pytest.mark.parametrize(
    ("value", "field", "complaint"),
    [
        (np.zeros((2, 2, 3)), Image(), "not float64"),
        (PIL.Image.new("F", (1, 1)), Image(), "not float32"),
        (PIL.Image.new("I", (1, 1), 1000), Image(), "does not fit"),
        ("cat.png", Image(), "file's bytes"),
        ([[1], [1, 2]], Image(), "differ in length"),
        (np.zeros((2, 2, 4), "u1"), Image(format="jpeg"), "cannot hold"),
        (np.zeros((0, 2, 3), "u1"), Image(), "cannot hold"),
        (np.zeros((2, 2, 3), "u2"), Image(dtype="uint16"), "grey only"),
        (encoded("L", "png"), Image((3, 3, 1)), "height and width"),
        (encoded("L", "gif", save_all=True, append_images=[palette_image()]), Image(), "animated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_images_that_cannot_be_kept(round_trip, value, field, complaint):
    with pytest.raises(tfrio.SchemaError, match=f"record 0: feature 'x': .*{complaint}"):
        round_trip([value], field)


@pytest.mark.parametrize("side", [8, 300])
def test_a_jpeg_of_any_size_is_the_file_that_pillow_makes(path, side):
    photos = np.random.default_rng(0).integers(0, 256, (3, side, side, 3), np.uint8)
    tfrio.write(path, {"x": photos}, {"x": Image(format="jpeg", quality=80)})
    for photo, stored in zip(photos, tfrio.read(path, {"x": tfrio.Bytes()})["x"], strict=True):
        PIL.Image.fromarray(photo).save(expected := io.BytesIO(), "JPEG", quality=80)
        assert stored == expected.getvalue()
