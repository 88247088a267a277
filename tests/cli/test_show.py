import base64
import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import tfrio
from tests.cli.running import refusal, run
from tests.support import example, framed
from tfrio._example.images import encode_image
from tfrio._example.tensors import encode_tensor

# 8 by 16, in four flat quarters, so that a turned or misfolded picture differs.
COLOURS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]], np.uint8)
RGB = COLOURS.repeat(4, axis=0).repeat(8, axis=1)
PNG = encode_image(RGB, "png")
SIZE = {"height": [8], "width": [16]}


def sheet_of(*arguments, stdin=None):
    result = run("show", *arguments, "-o", "-", stdin=stdin)
    return np.array(Image.open(io.BytesIO(result.stdout_bytes))), result.stderr


def sheet_of_records(*records, options=()):
    return sheet_of("-", *options, stdin=framed(*(example(**record) for record in records)))


def holds(sheet, picture):
    """Whether the picture is on the sheet, four times as large."""
    large = picture.repeat(4, axis=0).repeat(4, axis=1)
    windows = np.lib.stride_tricks.sliding_window_view(sheet, large.shape)
    return bool((windows == large).all(axis=(-3, -2, -1)).any())


@pytest.mark.parametrize(
    "record",
    [
        {"a": [PNG]},
        {"a": [PNG, b"later frames"]},
        {"a": [encode_tensor(RGB)]},
        {"a": [RGB.tobytes()], **SIZE},
        {"a": RGB.ravel().tolist(), **SIZE},
        {"a": (RGB / 255).ravel().tolist(), **SIZE},
        {"a": [(RGB / 255).astype("<f4").tobytes()], **SIZE},
        {"a": [np.dstack([RGB, np.full((8, 16), 255, "u1")]).tobytes()], **SIZE},
        {"image": [base64.urlsafe_b64encode(RGB)], "image_height": [8], "image_width": [16]},
        {"a": [RGB.tobytes()], "shape": [8, 16, 3]},
        {"image/encoded": [RGB.transpose(2, 0, 1).tobytes()], "image/shape": [3, 8, 16]},
        {"a": [RGB.transpose(2, 0, 1).astype("<f4").tobytes()], "a_shape": [1, 3, 8, 16]},
        {"a": RGB.ravel().tolist(), "a/shape": [8, 16, 3]},
        {"a": [bytes([sample]) for sample in RGB.flat], **SIZE},
        {"a/mask": [encode_image(RGB[::-1], "png")], "b": [PNG]},
    ],
    ids=range(15),
)
def test_pictures_are_found_with_no_schema(record):
    assert holds(sheet_of_records(record)[0], RGB)


@pytest.mark.parametrize(
    ("pixels", "field"),
    [
        (RGB, tfrio.Image()),
        (RGB, None),
        (RGB.transpose(2, 0, 1), None),
        (np.stack([RGB, RGB * 0]), None),
        (RGB.astype("f4") / 127.5 - 1, None),
        (RGB // 255 * 16, None),
        (RGB // 255 * 16, tfrio.Image()),
    ],
    ids=range(7),
)
def test_pictures_are_found_and_made_visible_with_a_schema(pixels, field, path):
    tfrio.write(path, [{"x": pixels}], field and {"x": field})
    assert holds(sheet_of(path)[0], RGB)


@pytest.mark.parametrize(
    "value",
    [
        encode_image(RGB[..., :1].astype("u2") * 200, "png"),
        (RGB[..., 0] / 2).astype("<f4").tobytes(),
    ],
    ids=["16-bit PNG", "raw float32"],
)
def test_deep_grey_is_scaled(value):
    assert holds(sheet_of_records({"a": [value], **SIZE})[0], RGB[..., :1].repeat(3, axis=2))


def test_flat_values_are_a_square_only_on_the_users_word():
    square = RGB[..., :1].repeat(2, axis=0)
    record = {"x": [square.tobytes()]}
    assert (
        "no images" in run("show", "-", "-o", "-", stdin=framed(example(**record)), code=1).stderr
    )
    assert holds(sheet_of_records(record, options=["--image", "x"])[0], square.repeat(3, axis=2))


def test_the_label_is_drawn():
    def drawn(options=(), **features):
        return sheet_of_records({"image": [PNG], **features}, options=options)[0].tobytes()

    assert drawn(label=[3]) != drawn(label=[4])
    assert drawn(label=[3]) == drawn(label=[b"3"]) == drawn(["--label", "z"], label=[4], z=[3])
    assert drawn(**{"image/class/label": [4], "image/class/text": [b"3"]}) == drawn(label=[3])


def test_classes_are_drawn_by_name(path):
    columns = {"image": [PNG] * 2, "species": [1, 7]}
    tfrio.write(path, columns, class_names={"species": ["cat", "dog"]})
    by_hand = sheet_of_records(*({"image": [PNG], "label": [word]} for word in (b"dog", b"7")))
    assert np.array_equal(sheet_of(path)[0], by_hand[0])


@pytest.mark.parametrize("field", [tfrio.Image(), tfrio.Bytes()])
def test_a_large_image_never_becomes_an_array(field, path):
    Image.new("1", (5000, 5000), 1).save(png := io.BytesIO(), "PNG")
    tfrio.write(path, [{"x": png.getvalue()}], {"x": field})
    tracemalloc.start()
    try:
        assert "1 image" in sheet_of(path)[1]
        assert tracemalloc.get_traced_memory()[1] < 5000 * 5000
    finally:
        tracemalloc.stop()


def test_a_box_is_drawn_where_its_edges_say():
    edges = {"xmin": [0.25], "xmax": [0.5], "ymin": [0.5], "ymax": [1.0]}
    record = {f"image/object/bbox/{name}": values for name, values in edges.items()}
    sheet, _ = sheet_of_records({"image/encoded": [encode_image(RGB[:, :8] * 0, "png")], **record})
    picture = np.argwhere((sheet == 0).all(axis=2))
    corner, side = picture.min(axis=0), np.ptp(picture[:, 1])
    box = (np.argwhere(np.ptp(sheet, axis=2) > 100) - corner) / side
    np.testing.assert_allclose(
        [box.min(axis=0), box.max(axis=0)], [[0.5, 0.25], [1, 0.5]], atol=0.01
    )


@pytest.mark.parametrize("xmin", [[np.nan], [1e30], [], [b"text"], [0.9]])
def test_odd_boxes_and_labels_do_no_harm(xmin):
    edges = {"xmin": xmin, "xmax": [0.5], "ymin": [-np.inf], "ymax": [1.0]}
    record = {f"image/object/bbox/{name}": values for name, values in edges.items()}
    words = [b"\xff\n\0" * 1000]
    record |= {"image": [PNG], "label": words, "image/object/class/text": words}
    assert "1 image" in sheet_of_records(record)[1]


def test_records_without_a_readable_image_are_counted():
    _, remark = sheet_of_records({"n": [1]}, {"a": [PNG]}, {"a": [PNG[:50]]})
    assert "1 image from 'a', 2 records with no readable image" in remark


def test_refusals(path, tmp_path):
    out = tmp_path / "new" / "sheet.jpg"
    path.touch()
    assert "no records" in refusal("show", path, "-o", out)
    path.write_bytes(framed(example(a=[PNG])))
    assert "no feature 'b'" in refusal("show", path, "-o", out, "--label", "b")
    assert not out.exists()
    run("show", path, "-o", out)
    assert out.read_bytes().startswith(b"\xff\xd8")
    assert "--overwrite" in refusal("show", path, "-o", out)
    run("show", path, "-o", out, "--overwrite")


@pytest.mark.parametrize("values", [[base64.urlsafe_b64encode(RGB)], [b"A"] * RGB.size])
def test_pixels_that_auto_takes_for_text_are_still_found(values):
    record = {"image": values, **SIZE}
    with_auto, _ = sheet_of_records(record, options=["--schema", "auto"])
    assert np.array_equal(with_auto, sheet_of_records(record)[0])


def test_text_is_not_a_square_picture(path):
    tfrio.write(path, [{"image_id": "a" * 64}])
    assert "no images" in refusal("show", path, "-o", "-")


def test_a_format_that_cannot_be_drawn_is_named(path):
    Image.fromarray(RGB).save(tiff := io.BytesIO(), "TIFF")
    path.write_bytes(framed(example(scan=[tiff.getvalue()], name=[b"x"])))
    cause = "(tfrio does not read the TIFF data in 'scan')"
    assert cause in refusal("show", path, "-o", "-")
    assert cause in refusal("convert", path, path.with_name("out"), "--to", "images")
