"""What versions since 0.2 store, beyond what `test_fixtures.py` checks."""

import json

import pytest

import tfrio
from tests.compatibility.make_fixtures import FIXTURES, LABELS, NEW_VIEWS
from tfrio._reading import tfds_features_of

FOLDERS = [folder for folder in sorted(FIXTURES.iterdir()) if folder.name != "0.1.0"]
pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def test_labels_and_image_options_in_a_manifest(folder):
    dataset = tfrio.open(folder / "labelled.tfrecord")
    assert dataset.class_names == LABELS.class_names
    assert tfds_features_of(dataset) == LABELS.tfds_features
    assert dataset.schema["mask"].indices
    assert dataset.read()["mask"].tolist() == [[[[7], [7]], [[7], [7]]]] * 2


@pytest.mark.parametrize("view", NEW_VIEWS)
def test_resume_state(folder, view):
    saved = json.loads((folder / "states.json").read_text())[view]
    batches = NEW_VIEWS[view](tfrio.open(folder / "set.tfrecord")).batches(3, state=saved["state"])
    assert [n for batch in batches for n in batch["id"].tolist()] == saved["rest"] != []
