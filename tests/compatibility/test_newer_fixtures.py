"""What versions since 0.2 store, beyond what `test_fixtures.py` checks."""

import io
import json

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.compatibility.converted import BOXES, CLASSES, EPISODES, PICTURE_LABELS, PIXELS
from tests.compatibility.make_fixtures import FIXTURES, NEW_VIEWS, SINCE_0_2
from tests.compatibility.saved_states import (
    BATCH_SIZE,
    KEPT_ORDERS,
    KEPT_POSITIONS,
    PREPARED,
    collect_ids,
)
from tests.support import assert_same
from tfrio.convert import convert


@pytest.fixture(params=SINCE_0_2, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def read_manifest(path):
    return json.loads(path.with_name(f"_{path.name}.json").read_text("utf-8"))


def decode_png(content):
    return np.asarray(PIL.Image.open(io.BytesIO(content)))


def test_image_options_in_a_manifest(folder):
    dataset = tfrio.open(folder / "labelled.tfrecord")
    assert dataset.schema["mask"].indices
    assert dataset.read()["mask"].tolist() == [[[[7], [7]], [[7], [7]]]] * 2


def test_class_names_that_are_not_ascii():
    dataset = tfrio.open(FIXTURES / "0.2.0" / "labelled.tfrecord")
    assert dataset.class_names == {"label": ["cat", "é"]}


@pytest.mark.parametrize("view", NEW_VIEWS)
def test_resume_state(folder, view):
    saved = json.loads((folder / "states.json").read_text())[view]
    batches = NEW_VIEWS[view](tfrio.open(folder / "set.tfrecord")).batches(3, state=saved["state"])
    assert [n for batch in batches for n in batch["id"].tolist()] == saved["rest"] != []


@pytest.mark.parametrize("name", KEPT_ORDERS)
def test_a_state_gives_the_same_rest(folder, name):
    saved = json.loads((folder / "view_states.json").read_text())[name]
    view = KEPT_ORDERS[name](tfrio.open(folder / "set.tfrecord"))
    assert collect_ids(view.batches(BATCH_SIZE, state=saved["state"])) == saved["rest"] != []


@pytest.mark.parametrize("name", PREPARED)
def test_the_state_of_a_prepared_view_gives_the_same_rest(name):
    saved = json.loads((FIXTURES / "0.3.0" / "view_states.json").read_text())[name]
    view = PREPARED[name](tfrio.open(FIXTURES / "0.3.0" / "set.tfrecord"))
    assert collect_ids(view.batches(BATCH_SIZE, state=saved["state"])) == saved["rest"] != []


@pytest.mark.parametrize("name", KEPT_POSITIONS)
def test_the_state_of_a_repeated_cut_keeps_its_position(folder, name):
    saved = json.loads((folder / "view_states.json").read_text())[name]
    view = KEPT_POSITIONS[name](tfrio.open(folder / "set.tfrecord"))
    position, count = saved["state"]["position"], len(saved["rest"])
    from_the_start = collect_ids(view.batches(1), position + count)
    rest = collect_ids(view.batches(BATCH_SIZE, state=saved["state"]))
    assert len(rest) == count
    assert rest == from_the_start[position:]


@pytest.mark.parametrize("name", ["pictures.tfrecord", "pets/1.0.0", "from_tfds.tfrecord"])
def test_pictures_with_class_names(folder, name):
    dataset = tfrio.open(folder / "converted" / name)
    assert dataset.class_names == {"image/class/label": CLASSES}
    found = dataset.read()
    images = found["image/encoded"]
    if name == "pictures.tfrecord":  # its field is Bytes, and that of a TFDS folder is Image
        images = np.stack([decode_png(content) for content in images])
    assert_same(images, PIXELS)
    assert found["image/class/label"].tolist() == PICTURE_LABELS
    assert list(found["image/filename"]) == ["0.png", "1.png", "2.png"]


def test_tfds_features_in_a_manifest_reach_a_copy(folder, path):
    source = folder / "converted" / "from_tfds.tfrecord"
    tfrio.write(path, tfrio.open(source))
    features = json.loads((folder / "converted/pets/1.0.0/features.json").read_text())
    assert read_manifest(path)["tfds_features"] == features


def test_a_tfds_folder_of_tensors(folder):
    assert_same(list(tfrio.open(folder / "converted/episodes/1.0.0", split="train")), EPISODES)


def test_a_webdataset(folder, path):
    convert(folder / "converted" / "pictures.tar", path)
    found = tfrio.read(path)
    assert_same(np.stack([decode_png(content) for content in found["png"]]), PIXELS)
    assert found["cls"].tolist() == PICTURE_LABELS
    assert list(found["image_class_text.txt"]) == [CLASSES[n] for n in PICTURE_LABELS]


def assert_holds_the_boxes(dataset):
    for example, pixels, boxes in zip(dataset, PIXELS, BOXES, strict=True):
        assert_same(decode_png(example["image/encoded"]), pixels)
        labels, left, top, width, height = np.reshape(boxes, (-1, 5)).astype(int).T
        assert example["image/object/class/label"].tolist() == labels.tolist()
        assert list(example["image/object/class/text"]) == [CLASSES[n - 1] for n in labels]
        edges = {"xmin": left / 16, "xmax": (left + width) / 16}
        edges |= {"ymin": top / 8, "ymax": (top + height) / 8}
        for edge, expected in edges.items():
            assert example[f"image/object/bbox/{edge}"].tolist() == expected.tolist()


def test_detection_records(folder):
    assert_holds_the_boxes(tfrio.open(folder / "converted" / "boxes.record"))


@pytest.mark.parametrize("layout", ["coco", "voc"])
def test_detection_folders(folder, layout, path):
    label_map = folder / "converted" / "label_map.pbtxt"
    convert(folder / "converted" / layout, path, from_format=layout, label_map=label_map)
    assert_holds_the_boxes(tfrio.open(path))
