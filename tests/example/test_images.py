import io
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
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


IDS = np.uint8([[0, 1], [2, 255]])


def saved(image, format="png", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def mask(ids=IDS):
    image = PIL.Image.fromarray(ids)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])  # shorter than the largest index
    return image


def test_a_palette_image_keeps_its_indices_and_reads_as_colours(round_trip, path):
    [colours] = round_trip([mask()])
    assert_same(colours, np.array(mask().convert("RGB")))
    assert_same(tfrio.open(path, {"x": Image((2, 2), indices=True)})[0]["x"], IDS)


def test_a_palettes_transparency_is_kept(round_trip):
    keyed, with_alpha = mask(), PIL.Image.new("RGBA", (2, 2), (1, 2, 3, 40)).quantize()
    keyed.info["transparency"] = 1
    expected = [np.array(image.convert("RGBA")) for image in (keyed, with_alpha)]
    assert_same(round_trip([keyed, with_alpha]), expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_indices_are_the_stored_numbers(round_trip, dtype):
    head = (2).to_bytes(4) * 2 + bytes([2, 0, 0, 0, 0])
    two_bits = chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(b"\0\x10\0\xb0"))
    two_bits = b"\x89PNG\r\n\x1a\n" + two_bits + chunk(b"IEND", b"")
    one_bit = PIL.Image.fromarray(IDS > 1)
    values = [
        mask(),
        IDS,
        *[saved(PIL.Image.fromarray(IDS))] * 4,
        two_bits,
        one_bit,
        saved(one_bit),
    ]
    expected = [*[IDS] * 6, IDS.clip(0, 3), IDS > 1, IDS > 1]
    found = round_trip(values, Image((2, 2), dtype=dtype, indices=True))
    assert_same(np.stack(found), np.array(expected, dtype))


def test_a_colour_image_has_no_indices(round_trip, foreign):
    with pytest.raises(tfrio.SchemaError, match="needs a palette or grey image"):
        foreign([{"x": [encoded("RGB", "png")]}] * 9, {"x": Image(indices=True)}).read()
    with pytest.raises(tfrio.SchemaError, match="expected the shape"):
        round_trip([np.zeros((2, 2, 3), "u1")], Image(indices=True))


def test_one_frame_of_several_is_written_only_if_it_is_asked_for(round_trip):
    file = encoded("L", "gif", save_all=True, append_images=[palette_image()])
    image = PIL.Image.open(io.BytesIO(file))
    with pytest.raises(tfrio.SchemaError, match=r"several frames.*image\.copy\(\)"):
        round_trip([image])
    assert_same(round_trip([image.copy()])[0], np.zeros((2, 2, 3), np.uint8))


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"tEXt", b"a\0b")[:-1] + b"?",
        chunk(b"tRNS", b"\0\7")[:-1] + b"?",
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2 << 20))),
        chunk(b"iTXt", b"a\0\1\0\0\0" + zlib.compress(bytes(2 << 20))),
        chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(2 << 20))),
    ],
    ids=lambda extra: extra[4:8].decode(),
)
def test_a_png_decodes_whatever_its_metadata(round_trip, extra, at):
    file = encoded("L", "png", 7)
    [pixels] = round_trip([file[:at] + extra + file[at:]], Image((2, 2, 2)))
    assert pixels.tolist() == [[[7, 255]] * 2] * 2


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (encoded("RGB", "tiff"), "TIFF"),
        (encoded("RGB", "ppm"), "PPM"),
        (encoded("RGB", "ico", size=(16, 16)), "ICO"),
        (b"\0\0\0\x0cjP  \r\n\x87\n", "JPEG 2000"),
        (b"\0\0\0\x1cftypavif", "AVIF"),
        (b"\0\0\0\x18ftypheic", "HEIF"),
        (bytes(128) + b"DICM", "DICOM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(foreign, file, name):
    with pytest.raises(tfrio.SchemaError, match=rf"format is .*{name}.*Bytes\(\)"):
        foreign([{"x": [file]}], {"x": Image()}).read()


def photo(height, width):
    coarse = np.random.default_rng(height).integers(0, 256, (5, 5, 3), np.uint8)
    return PIL.Image.fromarray(coarse).resize((width, height), PIL.Image.Resampling.BICUBIC)


@pytest.mark.parametrize("resize", ["stretch", "crop"])
@pytest.mark.parametrize(("format", "tolerance"), [("png", 0.01), ("jpeg", 2)])
def test_resizing_is_pillows_bilinear(round_trip, path, resize, format, tolerance):
    files = [saved(photo(*size), format) for size in [(24, 32), (9, 7), (203, 411), (397, 130)]]
    round_trip(files, Image((24, 32, 3), resize=resize))
    found = tfrio.read(path)["x"]
    assert (found.shape, found.dtype) == ((4, 24, 32, 3), np.uint8)
    assert tfrio.read(path, {"x": tfrio.Bytes()})["x"].tolist() == files
    scale = PIL.ImageOps.fit if resize == "crop" else PIL.Image.Image.resize
    for pixels, file in zip(found, files, strict=True):
        expected = scale(PIL.Image.open(io.BytesIO(file)), (32, 24), PIL.Image.Resampling.BILINEAR)
        assert np.abs(pixels - np.array(expected, np.int64)).mean() < tolerance


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (np.full((3, 5, 4), [9, 8, 7, 0], "u1"), {"shape": (2, 2, 4)}, [9, 8, 7, 0]),
        (np.full((3, 5), 9, "u1"), {"shape": (2, 2, 3)}, [9, 9, 9]),
        (np.full((3, 5), 60000, "u2"), {"shape": (2, 2), "dtype": "uint16"}, 60000),
        (encoded("RGB", "jpeg", (200, 200, 200), (40, 40)), {"shape": (2, 2)}, 200),
        (palette_image(), {"shape": (2, 2, None)}, [10, 20, 30]),
    ],
    ids=["clear", "grey", "16 bits", "luminance", "palette"],
)
def test_resizing_keeps_a_flat_colour(round_trip, path, value, options, expected):
    round_trip([value], Image(dtype=options.get("dtype", "uint8")))
    found = tfrio.open(path, {"x": Image(**options, resize="crop")})[0]["x"]
    assert found.tolist() == [[expected] * 2] * 2


def test_resized_indices_are_never_blended(round_trip):
    [found] = round_trip([mask()], Image((4, 4), indices=True, resize="stretch"))
    assert_same(found, IDS.repeat(2, 0).repeat(2, 1))


def test_a_list_of_images_is_resized(round_trip):
    [found] = round_trip([[photo(5, 9), photo(8, 3)]], Image((None, 4, 4, 3), resize="crop"))
    assert found.shape == (2, 4, 4, 3)


def test_a_size_mismatch_mentions_resize(round_trip, foreign):
    with pytest.raises(tfrio.SchemaError, match='resize="crop"'):
        foreign([{"x": [encoded("RGB", "png")]}], {"x": Image((3, 3, 3))}).read()
    with pytest.raises(tfrio.SchemaError, match='resize="crop"'):
        round_trip([np.zeros((2, 2, 3), "u1")], Image((3, 3, 3)))


def test_the_new_arguments_are_checked_and_stored_only_when_set():
    for shape, options in [
        ((None, 2), {"resize": "crop"}),
        ((2, 2), {"resize": "fit"}),
        ((2, 2, 3), {"indices": True}),
    ]:
        with pytest.raises(tfrio.SchemaError, match=next(iter(options))):
            Image(shape, **options)
    start = '{\n  "x": {"type": "image", "shape": [2, 2], "format": "png", "dtype": "uint8", '
    assert tfrio.schema.to_json({"x": Image((2, 2), key="k")}) == start + '"key": "k"}\n}'
    schema = {"x": Image((2, 2), indices=True, resize="crop")}
    text = start + '"indices": true, "resize": "crop"}\n}'
    assert tfrio.schema.to_json(schema) == text and tfrio.schema.from_json(text) == schema


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("size", [1, 4, 100])
def test_large_images_keep_their_order_around_a_bad_one(path, threads, size):
    """These are large enough for the threads to share the images of each batch."""
    files = [encoded("RGB", "png", (n, 0, 0), (160, 160)) for n in range(11)]
    files[6] = files[6][:-40]
    tfrio.write(path, {"x": files}, manifest=False, max_records=3)
    schema, lost = {"x": Image((160, 160, 3))}, []
    batches = list(tfrio.open(path, schema, threads=threads, on_error=lost.append).batches(size))
    assert [n for b in batches for n in b["x"][:, -1, -1, 0]] == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10]
    assert len(lost) == 1 and {len(batch["x"]) for batch in batches[:-1]} <= {size}
    examples = iter(tfrio.open(path, schema, threads=threads))
    assert [next(examples)["x"][0, 0, 0] for _ in range(6)] == list(range(6))
    with pytest.raises(tfrio.SchemaError, match="record 0"):
        next(examples)


@pytest.mark.parametrize("field", [Image(), Image((4, 4, 3), resize="crop")])
def test_only_a_cmyk_jpeg_with_adobes_marker_is_inverted(round_trip, field):
    marked = encoded("CMYK", "jpeg", (255, 55, 155, 200), (8, 8), quality=100)
    unmarked = marked.replace(b"Adobe", b"Other")  # it stores (0, 200, 100, 55)
    found = [pixels[0, 0].tolist() for pixels in round_trip([marked, unmarked], field)]
    assert found == [[0, 43, 21], [200, 43, 121]]


def test_a_png_without_its_palette_is_a_bad_record(foreign):
    good = encoded("P", "png")
    at = good.index(b"PLTE") - 4
    bad = good[:at] + good[good.index(b"IDAT") - 4 :]
    records = [{"x": [good]}, {"x": [bad]}]
    with pytest.raises(tfrio.SchemaError, match="no palette") as caught:
        foreign(records, {"x": Image()}).read()
    assert caught.value.record == 1
    assert foreign(records, "auto").schema == {"x": tfrio.Bytes()}


@pytest.mark.parametrize("failure", [AssertionError(), KeyError(1), TypeError("x")], ids=repr)
def test_whatever_pillow_raises_names_the_record(foreign, monkeypatch, failure):
    def fail(*arguments):
        raise failure

    records = [{"x": [encoded("P", "gif")]}]
    monkeypatch.setattr(PIL.Image.Image, "convert", fail)
    with pytest.raises(tfrio.SchemaError, match=r"record 0.*damaged"):
        foreign(records, {"x": Image()}).read()


def test_a_pillow_image_of_a_cut_file_is_refused_as_it_is_written(round_trip):
    cut = PIL.Image.open(io.BytesIO(encoded("RGB", "bmp", size=(9, 9))[:-50]))
    with pytest.raises(tfrio.SchemaError, match=r"record 0.*damaged"):
        round_trip([cut])
