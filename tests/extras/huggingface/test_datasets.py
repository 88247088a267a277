"""Hugging Face datasets, made in memory, as input to `write`."""

import datetime
import io
import os

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import datasets
import numpy as np
import PIL.Image
import pytest

import tfrio

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 6, 8, 3), np.uint8)


def encoded(pixels, format="jpeg"):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


JPEGS = [encoded(pixels) for pixels in PIXELS]


def dataset_of(files, **options):
    rows = [{"image": file and {"bytes": file, "path": None}} for file in files]
    return datasets.Dataset.from_list(rows, datasets.Features(image=datasets.Image(**options)))


def stored(path, name="image"):
    return tfrio.read(path, {name: tfrio.Bytes(optional=True)})[name].tolist()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_jpegs_keep_their_bytes_and_classes_their_names(path, is_streamed):
    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=["cat", "dog"]),
        objects=[{"kind": datasets.ClassLabel(names=["ear"]), "area": datasets.Value("int32")}],
        views=[datasets.Image()],
    )
    rows = [
        {"image": file, "label": n % 2, "objects": [{"kind": 0, "area": n}] * n, "views": JPEGS[:n]}
        for n, file in enumerate(JPEGS)
    ]
    source = datasets.Dataset.from_list(rows, features).select([0, 2])
    tfrio.write(path, source.to_iterable_dataset() if is_streamed else source)

    written = tfrio.open(path)
    assert stored(path) == [JPEGS[0], JPEGS[2]]
    assert written.class_names == {"label": ["cat", "dog"], "objects/kind": ["ear"]}
    assert written.read()["objects/area"].to_list() == [[], [2, 2]]
    assert np.array_equal(written[1]["image"], source[1]["image"])
    assert np.array_equal(list(written[1]["views"]), source[1]["views"])
    assert len(written[0]["views"]) == 0


def test_images_that_are_paths_or_missing(path, tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(JPEGS[0])
    source = datasets.Dataset.from_dict({"image": [None, str(file)]})
    tfrio.write(path, source.cast_column("image", datasets.Image()), shards=2)
    assert stored(path) == [None, JPEGS[0]]


def test_what_cannot_keep_its_bytes_keeps_its_pixels(path):
    deep = np.uint16([[1, 65535]])
    for source in [
        dataset_of([encoded(PIXELS[0], "tiff")]),
        dataset_of([encoded(deep, "png")]),
        dataset_of(JPEGS, mode="L"),
        dataset_of(JPEGS).with_format("numpy"),
        dataset_of(JPEGS).with_transform(
            lambda rows: {"image": [i.rotate(90) for i in rows["image"]]}
        ),
    ]:
        tfrio.write(path, source)
        assert np.array_equal(tfrio.open(path)[0]["image"], np.atleast_3d(source[0]["image"]))


def test_a_declared_array_gets_pixels(path):
    source = dataset_of(JPEGS)
    tfrio.write(path, source, {"image": tfrio.Array("uint8", (6, 8, 3))})
    assert np.array_equal(tfrio.open(path)[0]["image"], source[0]["image"])


TYPED = {
    "lat": (datasets.Value("float64"), [41.123456789, 1700000001.5]),
    "half": (datasets.Value("float16"), [np.float16(0.5), None]),
    "big": (datasets.Value("uint64"), [2**63 - 1, 0]),
    "never": (datasets.Value("int8"), [None, None]),
    "text": (datasets.Value("string"), ["a", None]),
    "when": (datasets.Value("timestamp[ns]"), [1, 2]),
    "zoned": (datasets.Value("timestamp[s, tz=Asia/Tokyo]"), [1, 2]),
    "day": (datasets.Value("date32"), [datetime.date(2020, 1, 2), None]),
    "span": (datasets.Value("duration[ms]"), [1, None]),
    "ids": (datasets.Sequence(datasets.Value("int32"), length=3), [[1, 2, 3], [4, 5, 6]]),
    "tokens": (datasets.Sequence(datasets.Value("uint16")), [[], [7]]),
    "rows": (datasets.Sequence(datasets.Sequence(datasets.Value("float64"))), [[[0.1], []], []]),
    "point": ({"x": datasets.Value("float64")}, [{"x": 0.1}, {"x": 0.2}]),
    "boxes": ([{"x": datasets.Value("float64")}], [[], [{"x": 0.2}]]),
}


@pytest.mark.parametrize(
    "view",
    [lambda d: d, lambda d: d.to_iterable_dataset(), lambda d: d.with_format("numpy")],
    ids=["plain", "streamed", "numpy"],
)
def test_dtypes_and_values_are_those_of_its_arrow_table(path, tmp_path, view):
    features = datasets.Features({name: feature for name, (feature, _) in TYPED.items()})
    source = datasets.Dataset.from_dict({name: rows for name, (_, rows) in TYPED.items()}, features)
    tfrio.write(path, view(source))
    tfrio.write(tmp_path / "table.tfrecord", source.data.table)
    written, expected = tfrio.open(path), tfrio.open(tmp_path / "table.tfrecord")
    assert written.schema == expected.schema
    assert list(written.records()) == list(expected.records())
    assert written.read()["lat"].tolist() == TYPED["lat"][1]


def test_arrays_keep_their_dtype_and_shape_beside_images(path):
    features = datasets.Features(image=datasets.Image(), grid=datasets.Array2D((1, 2), "float64"))
    source = datasets.Dataset.from_dict({"image": JPEGS[:1], "grid": [[[0.1, 0.2]]]}, features)
    tfrio.write(path, source)
    assert tfrio.open(path).schema["grid"] == tfrio.Array("float64", (1, 2), "raw")
    assert tfrio.read(path)["grid"].tolist() == [[[0.1, 0.2]]]
    assert stored(path) == JPEGS[:1]


def test_a_damaged_image_is_a_schema_error(path):
    with pytest.raises(tfrio.SchemaError, match="damaged"):
        tfrio.write(path, dataset_of([b"not an image"]))


def test_declared_bytes_keep_any_file(path):
    tiff = encoded(PIXELS[0], "tiff")
    tfrio.write(path, dataset_of([tiff]), {"image": tfrio.Bytes()})
    assert stored(path) == [tiff]
