"""Files and states that released versions wrote must go on working."""

import json
import shutil
from unittest import mock

import pytest

import tfrio
from tests.compatibility.make_fixtures import EXAMPLES, FIXTURES, SCHEMA, VIEWS
from tests.support import assert_same
from tfrio._records import index

NAMES = ["set.tfrecord", "numbered_{shard:02d}.tfrecord.zlib", "appended.tfrecord.gz"]


@pytest.fixture(params=sorted(FIXTURES.iterdir()), ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_this_version_has_fixtures():
    assert (FIXTURES / tfrio.__version__).is_dir()


@pytest.mark.parametrize("name", NAMES)
def test_data_and_manifest(folder, name):
    dataset = tfrio.open(folder / name)
    assert_same(list(dataset), EXAMPLES)
    assert len(dataset) == len(EXAMPLES)
    assert tfrio.verify(folder / name).ok


def test_index(folder):
    records = list(tfrio.open(folder / NAMES[0]).records())
    with mock.patch.object(index, "scan_headers", side_effect=AssertionError):
        shuffled = tfrio.open(folder / NAMES[0], manifest=False).shuffle(0)
        assert sorted(shuffled.records()) == sorted(records)


@pytest.mark.parametrize("view", VIEWS)
def test_resume_state(folder, view):
    saved = json.loads((folder / "states.json").read_text())[view]
    batches = VIEWS[view](tfrio.open(folder / NAMES[0])).batches(3, state=saved["state"])
    assert [n for batch in batches for n in batch["id"].tolist()] == saved["rest"]


@pytest.mark.parametrize("name", NAMES)
def test_appending(folder, name, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tfrio.write(tmp_path / name, EXAMPLES[:2], SCHEMA, append=True)
    assert_same(list(tfrio.open(tmp_path / name)), EXAMPLES + EXAMPLES[:2])
