"""What released versions stored, where reading it needs an extra."""

import json

import pytest

import tfrio
from tests.compatibility.make_fixtures import SINCE_0_2
from tests.compatibility.saved_states import LOADER_VIEWS, collect_ids, make_loader
from tests.compatibility.test_newer_fixtures import assert_holds_the_boxes
from tfrio.convert import convert

pytestmark = [
    pytest.mark.parametrize("folder", SINCE_0_2, ids=lambda folder: folder.name),
    pytest.mark.filterwarnings("ignore:'set_vital' is deprecated"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


def expected_rest(name, view, saved):
    """Version 0.2 cut a new shuffle in each epoch, so its state of a cut keeps only its place."""
    if name != "shuffle, skip":
        return saved["rest"]
    return collect_ids(make_loader(view, 0))[-len(saved["rest"]) :]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", LOADER_VIEWS)
def test_a_loaders_state(folder, name, workers):
    saved = json.loads((folder / "loader_states.json").read_text())[f"{name}, {workers} workers"]
    view = LOADER_VIEWS[name](tfrio.open(folder / "set.tfrecord"))
    loader = make_loader(view, workers)
    loader.load_state_dict(saved["state"])
    assert collect_ids(loader) == expected_rest(name, view, saved) != []


@pytest.mark.parametrize("name", LOADER_VIEWS)
def test_a_datasets_state(folder, name):
    saved = json.loads((folder / "loader_states.json").read_text())[f"{name}, 0 workers"]
    view = LOADER_VIEWS[name](tfrio.open(folder / "set.tfrecord"))
    dataset = make_loader(view, 0).dataset
    dataset.load_state_dict(saved["dataset state"])
    assert collect_ids(dataset) == expected_rest(name, view, saved) != []


def test_a_yolo_folder(folder, path):
    convert(folder / "converted" / "yolo", path, from_format="yolo")
    assert_holds_the_boxes(tfrio.open(path))
