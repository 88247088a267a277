"""Hugging Face datasets, made in memory, as input to `write`."""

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
