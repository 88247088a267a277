"""What is written to a private dataset is private, from the moment that each file is made."""

import os
from unittest import mock

import pytest

import tfrio
from tests.damage.faults import hooked

pytestmark = pytest.mark.posix


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes_in(folder):
    return {file.stat().st_mode & 0o777 for file in folder.iterdir() if file.suffix != ".lock"}


def write_with_mode(path, mode, **options):
    tfrio.write(path, {"id": [0, 1]}, **options)
    for file in path.parent.iterdir():
        file.chmod(mode)


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [
        ("a", {}, {}),
        ("a", {}, {"append": True}),
        ("a", {}, {"atomic": False}),
        ("a", {"manifest": False}, {"shards": 2}),
        ("a.gz", {"shards": 2}, {"append": True}),
        ("a", {"shards": 2}, {"shards": 3}),
        ("a{shard}", {"shards": 2}, {"append": True, "atomic": False}),
    ],
)
@pytest.mark.parametrize("has_hard_links", [True, False])
def test_no_file_is_ever_more_readable(tmp_path, name, first, later, has_hard_links):
    write_with_mode(tmp_path / name, 0o600, **first)
    seen = set()
    link = os.link if has_hard_links else mock.Mock(side_effect=PermissionError)
    with mock.patch("os.link", link), hooked(lambda *_: seen.update(modes_in(tmp_path))):
        tfrio.write(tmp_path / name, {"id": [2, 3, 4]}, **later)
    assert seen == {0o600}


def test_an_index_is_as_private_as_its_file(path):
    write_with_mode(path, 0o600)
    tfrio.index(path)
    assert modes_in(path.parent) == {0o600}


@pytest.mark.parametrize("mode", [0o664, 0o640, 0o444])
def test_a_shared_set_stays_shared(path, mode):
    write_with_mode(path, mode, shards=2)
    tfrio.write(path, {"id": [2]}, append=True)
    assert modes_in(path.parent) == {mode}


def test_another_group_does_not_get_the_rights_of_the_sets_own(path):
    write_with_mode(path, 0o640)
    with mock.patch("os.chown", side_effect=PermissionError):
        tfrio.write(path, {"id": [2, 3]}, shards=2)
    assert modes_in(path.parent) == {0o600}


def test_a_new_dataset_follows_the_umask(path):
    tfrio.write(path, {"id": [0, 1]}, shards=2)
    assert modes_in(path.parent) == {0o644}
