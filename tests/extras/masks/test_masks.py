"""COCO's polygons and RLE, against pycocotools."""

import io
import json

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageOps
from pycocotools import mask as reference
from pycocotools.coco import COCO

import tfrio
from tests.convert.detection import EDGES, JPEG, OBJECT, PNG, coco, record, tree, voc
from tfrio.convert import _masks, convert

MASK = f"{OBJECT}mask"
TRIANGLE = [4, 2, 24, 2, 24, 10]


def to_records(folder, document, image=JPEG, **options):
    tree(folder, {"x.json": document, "a.jpg": image})
    convert(folder / "x.json", folder / "a.record", from_format="coco", masks=True, **options)
    return tfrio.open(folder / "a.record")[0]


def masks_of(example):
    return [np.asarray(PIL.Image.open(io.BytesIO(content))) for content in example[MASK]]


def reference_masks(path):
    dataset = COCO(path)
    return [dataset.annToMask(entry) for entry in dataset.dataset["annotations"]]


def with_objects(*changes):
    document = json.loads(coco())
    [first] = document["annotations"]
    document["annotations"] = [first | {"id": at} | each for at, each in enumerate(changes)]
    return json.dumps(document)


def encode(pixels, format="PNG", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def test_masks_equal_pycocotools_both_ways(tmp_path):
    noise = np.asfortranarray(np.random.default_rng(0).integers(0, 2, (20, 40), np.uint8))
    compressed = reference.encode(noise)["counts"].decode()
    segmentations = [[TRIANGLE], [TRIANGLE, [-5, -5, 30.5, 4.2, 10, 25]]]
    for counts in (compressed, [0, 800], [800], [5, 0, 5, 100, 0, 7, 683]):
        segmentations.append({"size": [20, 40], "counts": counts})
    example = to_records(tmp_path, with_objects(*({"segmentation": s} for s in segmentations)))
    expected = reference_masks(tmp_path / "x.json")
    np.testing.assert_array_equal(masks_of(example), expected)
    assert example[f"{OBJECT}area"].tolist() == [mask.sum() for mask in expected]
    convert(tmp_path / "a.record", tmp_path / "out", to_format="coco", masks=True)
    np.testing.assert_array_equal(reference_masks(tmp_path / "out/annotations.json"), expected)


POINTS = st.tuples(st.floats(-40, 80), st.floats(-20, 40))


@settings(max_examples=200)
@given(st.lists(st.lists(POINTS, min_size=3, max_size=8), min_size=1, max_size=4))
def test_any_polygons_equal_pycocotools(shapes):
    polygons = [np.ravel(points).tolist() for points in shapes]
    expected = reference.decode(reference.merge(reference.frPyObjects(polygons, 20, 40)))
    np.testing.assert_array_equal(_masks.draw(_masks.pack_polygons(polygons), 40, 20), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_stay_on_their_objects_in_turned_photos(tmp_path, orientation):
    stored = np.zeros((20, 40), np.uint8)
    stored[2:10, 4:24] = 1
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    photo = encode(stored, exif=exif)
    upright = ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(photo)))
    left, top, right, bottom = upright.getbbox()
    outline = [left, top, right, top, right, bottom, left, bottom]
    bbox = [left, top, right - left, bottom - top]
    document = coco(size=upright.size, bbox=bbox, segmentation=[outline])
    example = to_records(tmp_path, document, photo, exif="apply")
    np.testing.assert_array_equal(masks_of(example), [stored])
    assert [example[key][0] for key in EDGES] == pytest.approx([0.1, 0.1, 0.6, 0.5])

    if orientation >= 5:  # as other programs write records, with the size of the upright image
        foreign = record(mask=[encode(np.asarray(upright) * np.uint8(255))])
        foreign |= {"image/encoded": photo, "image/width": 20, "image/height": 40}
        tfrio.write(tmp_path / "b.record", [foreign])
        with pytest.warns(UserWarning, match="cleared the EXIF"):
            convert(tmp_path / "b.record", tmp_path / "out", to_format="coco", masks=True)
        np.testing.assert_array_equal(reference_masks(tmp_path / "out/annotations.json"), [stored])


def test_masks_stay_with_their_boxes_when_some_are_skipped_or_clipped(tmp_path):
    document = with_objects(
        {"bbox": [], "segmentation": [TRIANGLE]},
        {"segmentation": []},
        {"bbox": [30, 0, 20, 5], "segmentation": [[1, 1, 2, 2], [30, 0, 50, 0, 50, 5, 30, 5]]},
    )
    with pytest.warns(UserWarning, match="(skipped|clipped) 1 "):
        example = to_records(tmp_path, document, on_error="skip")
    [mask] = masks_of(example)
    assert PIL.Image.fromarray(mask).getbbox() == (30, 0, 40, 5)
    assert [example[key].tolist() for key in EDGES] == [[0.75], [0], [1], [0.25]]


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], 'no "segmentation"'),
        ("text", "neither RLE nor"),
        (TRIANGLE, "neither RLE nor"),
        ([[1, 2, 3, 4, 5, None]], "neither RLE nor"),
        ([[1, 2, 3, 4, 5, 10**400]], "neither RLE nor"),
        ([[1, 2, 3, 4, 5, 6, 7]], "odd number"),
        ([[1, 2, 3, 4]], "three points"),
        ([[1, 2, 3, 4, 5, 1e9]], "far outside"),
        ([[1, 2, 3, 4, 5, float("nan")]], "far outside"),
        ([[-40, 0, 80, 0] * 10_000], "outline is past the limit"),
        ({"size": [10**6, 10**6], "counts": [10**12]}, '"size"'),
        ({"size": [20, 40]}, "whole numbers"),
        ({"size": [20, 40], "counts": [900, -100]}, "whole numbers"),
        ({"size": [20, 40], "counts": [799]}, "add up"),
        ({"size": [20, 40], "counts": [2**32, 800]}, "add up"),
        ({"size": [20, 40], "counts": ""}, "add up"),
        ({"size": [20, 40], "counts": "0o"}, "cut short"),
        ({"size": [20, 40], "counts": "o" * 100}, "compressed form"),
        ({"size": [20, 40], "counts": "é\0"}, "compressed form"),
    ],
)
def test_malformed_masks_never_reach_pycocotools(tmp_path, monkeypatch, segmentation, message):
    for name in ("frPyObjects", "decode", "merge"):
        monkeypatch.delattr(reference, name)
    with pytest.raises(tfrio.Error, match=message) as caught:
        to_records(tmp_path, coco(segmentation=segmentation))
    assert caught.value.path.endswith("x.json")
    assert not (tmp_path / "a.record").exists()


@pytest.mark.parametrize(("count", "side"), [(1, 7100), (400, 7000)])
def test_sizes_are_refused_before_drawing(tmp_path, count, side):
    document = json.loads(with_objects(*[{"segmentation": [TRIANGLE]}] * count))
    document["images"][0] |= {"width": side, "height": side}
    with pytest.raises(tfrio.LimitError, match=f"{side}x{side}"):
        to_records(tmp_path, json.dumps(document), encode(np.zeros((side, side), bool)))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({}, "0 values for 1 boxes"),
        ({"mask": [PNG]}, "a mask is 10x10, but its image is 40x20"),
        ({"mask": [b"\xffnothing"]}, "a.jpg"),
        ({"mask": [1.0] * 800}, "800 values for 1 boxes"),
    ],
)
def test_records_whose_masks_do_not_fit_are_refused(tmp_path, features, message):
    tfrio.write(tmp_path / "a.record", [record(**features)])
    with pytest.raises(tfrio.SchemaError, match=message) as caught:
        convert(tmp_path / "a.record", tmp_path / "out", to_format="coco", masks=True)
    assert (caught.value.record, caught.value.feature) == (0, MASK)


def test_resizing_is_refused(tmp_path):
    with pytest.raises(tfrio.Error, match="resize"):
        to_records(tmp_path, coco(segmentation=[TRIANGLE]), resize=(8, 8))


def test_a_format_with_no_masks_is_refused(tmp_path):
    source = tree(tmp_path / "in", {"a.xml": voc(), "a.jpg": JPEG})
    with pytest.raises(tfrio.Error, match="masks=True"):
        convert(source, tmp_path / "out", from_format="voc", to_format="coco", masks=True)


def test_an_export_without_masks_names_the_option(tmp_path):
    to_records(tmp_path, coco(segmentation=[TRIANGLE]))
    with pytest.warns(UserWarning, match=f"{MASK} is not carried over; pass masks=True"):
        convert(tmp_path / "a.record", tmp_path / "out", to_format="coco")
