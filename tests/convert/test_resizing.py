"""`resize` on records."""

import io

import numpy as np
import PIL.Image
import pytest

import tfrio
from tfrio.convert import convert


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode(format, pixels=None, **options):
    file = io.BytesIO()
    pixels = np.full((20, 40, 3), 90, "u1") if pixels is None else pixels
    PIL.Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def look_at(content):
    image = PIL.Image.open(io.BytesIO(content))
    return image.format, image.size


@pytest.mark.parametrize("manifest", [True, False])
def test_sizes_formats_and_areas_stay_true(manifest):
    facts = {"image/height": 20, "image/width": 40, "height": 180, "image/object/area": [400.0]}
    rows = [{"image/encoded": encode(f), "image/format": f, **facts} for f in ("jpeg", "bmp")]
    tfrio.write("a.tfrecord", rows, manifest=manifest)
    convert("a.tfrecord", "b.tfrecord", resize=(8, 5))
    found = tfrio.read("b.tfrecord", {"image/encoded": tfrio.Bytes()})["image/encoded"]
    assert list(map(look_at, found)) == [("JPEG", (8, 5)), ("PNG", (8, 5))]
    found = tfrio.read("b.tfrecord", "auto")
    assert found["image/format"].tolist() == ["jpeg", "png"]
    assert [np.ravel(found[name])[0] for name in facts] == [5, 8, 180, 20]


def test_declared_shapes_follow_and_masks_are_not_blended():
    mask = np.tile(np.array([0, 9], "u1"), (20, 20))
    schema = {
        "photo": tfrio.Image((20, 40, 3), "jpeg"),
        "mask": tfrio.Image((20, 40)),
        "video": tfrio.Steps(tfrio.Image((20, 40, 3))),
    }
    row = {"photo": encode("jpeg"), "mask": mask, "video": [encode("png")] * 2}
    tfrio.write("a.tfrecord", [row], schema)
    convert("a.tfrecord", "b.tfrecord", resize=(8, 5))
    [found] = tfrio.open("b.tfrecord")
    assert (found["photo"].shape, found["mask"].shape) == ((5, 8, 3), (5, 8))
    assert [frame.shape for frame in found["video"]] == [(5, 8, 3)] * 2
    assert set(np.unique(found["mask"])) <= {0, 9}
    convert("a.tfrecord", "c.npz", resize=(8, 5), image="photo", columns=["photo", "mask"])
    with np.load("c.npz") as arrays:
        assert (arrays["photo"].shape, arrays["mask"].shape) == ((1, 5, 8, 3), (1, 20, 40))


@pytest.mark.parametrize(("boxes", "corner"), [({}, 0), ({"image/object/bbox/xmin": [0.1]}, 255)])
def test_an_image_with_boxes_is_not_turned(boxes, corner):
    exif = PIL.Image.Exif()
    exif[0x0112] = 3
    pixels = np.repeat([[255, 0]], 2, axis=0).astype("u1")
    tfrio.write("a.tfrecord", [{"image/encoded": encode("png", pixels, exif=exif), **boxes}])
    convert("a.tfrecord", "b.tfrecord", resize=(2, 2))
    [found] = tfrio.open("b.tfrecord", {"image/encoded": tfrio.Image((2, 2))})
    assert found["image/encoded"][0, 0] == corner


def test_a_damaged_image_is_named_or_counted():
    good = encode("jpeg")
    tfrio.write("a.tfrecord", [{"image": good}, {"image": good[:-12]}], {"image": tfrio.Bytes()})
    with pytest.raises(tfrio.Error, match=r"a\.tfrecord.*record 1.*'image'"):
        convert("a.tfrecord", "b.tfrecord", resize=(8, 5))
    with pytest.warns(UserWarning, match="passed over 1 records"):
        assert convert("a.tfrecord", "b.tfrecord", resize=(8, 5), on_error="skip") == {
            "b.tfrecord": 1
        }


def test_arrays_are_refused():
    tfrio.write("a.tfrecord", {"image": np.zeros((2, 8, 8, 3), "u1")})
    with pytest.raises(tfrio.SchemaError, match="no feature holds encoded images"):
        convert("a.tfrecord", "b.tfrecord", resize=(4, 4))
    row = {"image": encode("png"), "height": 20, "width": 40, "depth": np.zeros((20, 40), "f4")}
    tfrio.write("c.tfrecord", [row], {"depth": tfrio.Array("float32", ("height", "width"))})
    with pytest.raises(tfrio.UsageError, match="'depth'.*cannot be resized"):
        convert("c.tfrecord", "b.tfrecord", resize=(4, 4))


def test_a_height_with_no_width_is_corrected():
    tfrio.write("a.tfrecord", [{"photo": encode("jpeg"), "height": 20}])
    convert("a.tfrecord", "b.tfrecord", resize=(8, 5))
    assert tfrio.read("b.tfrecord")["height"].tolist() == [5]


def test_columns_that_leave_out_the_images_are_named_as_the_cause():
    tfrio.write("a.tfrecord", [{"image": encode("png"), "id": 1}])
    with pytest.raises(tfrio.SchemaError, match="none of the chosen columns holds"):
        convert("a.tfrecord", "b.tfrecord", resize=(4, 4), columns=["id"])
