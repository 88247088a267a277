"""Finding a dataset's manifest and files when names are not quite the ones it was written with."""

import gzip
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

import tfrio
from tests.damage.files import contents, ids_in, manifest_of
from tests.support import example, framed
from tfrio._storage.local import LocalStore

HALVES = [0.5, 1.5]  # float64, which reads as bytes without its manifest


def halves(path, values=HALVES, **options):
    tfrio.write(path, {"id": values}, schema={"id": tfrio.Array("float64")}, **options)


def move(change):
    def act(path, target):
        target.write_bytes(change(path.read_bytes()))
        path.unlink()

    return act


@pytest.mark.parametrize(
    ("name", "new_name", "act"),
    [
        ("a.rec", "b.rec", os.rename),
        ("a.gz", "b.gz", os.rename),
        ("a.rec", "a.rec.gz", move(gzip.compress)),
        ("a.rec.gz", "a.rec", move(gzip.decompress)),
        ("a.rec", "b.rec", os.link),
        ("a.rec", "b.rec", shutil.copy),
    ],
)
def test_a_manifest_that_was_left_behind_is_named(tmp_path, name, new_name, act):
    halves(path := tmp_path / name)
    act(path, target := tmp_path / new_name)
    with pytest.warns(UserWarning, match=f"_{name}.json.*schema="):
        assert tfrio.open(target).schema is None
    assert ids_in(target, schema=manifest_of(path)) == HALVES
    assert tfrio.open(target, manifest=False).schema is None


def test_another_datasets_manifest_gets_no_warning(path):
    halves(path)
    path.unlink()
    path.with_name("_broken.json").write_text("{")
    for content in (framed(example(id=[7])), gzip.compress(framed(example(id=[7])))):
        (other := path.with_name("other")).write_bytes(content)
        assert ids_in(other) == [7]


@pytest.mark.posix
def test_a_link_is_followed_to_read_append_and_write(tmp_path):
    halves(target := tmp_path / "store" / "a.gz")
    (link := tmp_path / "latest").symlink_to("store/a.gz")
    assert ids_in(link) == ids_in(tmp_path) == ids_in([link]) == HALVES
    assert tfrio.open(link).files == [str(link)]
    halves(link, append=True)
    assert ids_in(target) == HALVES * 2
    halves(link)
    assert (ids_in(target), target.read_bytes()[:2]) == (HALVES, b"\x1f\x8b")
    assert (link.is_symlink(), sorted(os.listdir(tmp_path))) == (True, ["latest", "store"])


@pytest.mark.posix
def test_a_link_with_its_own_manifest_is_a_dataset_of_its_own(tmp_path):
    """As in the Hugging Face cache, where every file is a link to a blob that others share."""
    halves(path := tmp_path / "a")
    for file in (path, manifest_of(path)):
        file.symlink_to(file.rename(tmp_path / f"blob{len(file.name)}"))
    blob = path.read_bytes()
    halves(path, append=True)
    assert (ids_in(path), (tmp_path / "blob1").read_bytes()) == (HALVES * 2, blob)


NUMBERED = {
    "fold1{shard:03d}.rec": [0.5, 1.5],
    "fold2{shard:03d}.rec": [2.5, 3.5],
    "fold{shard}0.rec": [4.5, 5.5],
    "fold{shard}.rec": [6.5, 7.5],
}


def test_digits_next_to_a_placeholder_keep_sets_apart(tmp_path):
    for name, values in NUMBERED.items():
        halves(tmp_path / name, values, shards=2)
    for name, values in NUMBERED.items():
        assert ids_in(tmp_path / name) == ids_in(tfrio.open(tmp_path / name).files) == values
    assert ids_in(tmp_path / "fold2*") == [2.5, 3.5]


def test_a_manifest_under_the_first_releases_name_is_read_and_kept(tmp_path):
    halves(path := tmp_path / "fold1{shard:03d}.rec", shards=2)
    (tmp_path / "_fold1NNN.rec.json").rename(tmp_path / "_foldNNN.rec.json")
    halves(tmp_path / "fold2{shard:03d}.rec")
    assert ids_in(path) == ids_in(tmp_path / "fold1*") == HALVES
    halves(path, append=True)
    assert ids_in(path) == HALVES * 2
    assert sorted(contents(tmp_path))[:2] == ["_fold2NNN.rec.json", "_foldNNN.rec.json"]


def test_a_set_never_takes_over_another_sets_manifest(tmp_path):
    halves(tmp_path / "a{shard:02d}", shards=2)
    with pytest.raises(tfrio.Error, match="another dataset, which holds a00"):
        halves(tmp_path / "a{shard:03d}", shards=2)
    assert ids_in(tmp_path / "a{shard:02d}") == HALVES


@pytest.fixture
def ignoring_case():
    """Look files up as Windows and macOS do."""

    def full(store, path):
        folder, name = os.path.split(os.path.join(store._base, path))
        listed = {n.lower(): n for n in os.listdir(folder)} if os.path.isdir(folder) else {}
        return os.path.join(folder, listed.get(name.lower(), name))

    with mock.patch.object(LocalStore, "_full", full):
        yield


@pytest.mark.parametrize(
    ("name", "shards"), [("train.rec", None), ("train.rec", 2), ("train{shard}.rec", 2)]
)
def test_another_letter_case_is_the_same_dataset(tmp_path, ignoring_case, name, shards):
    halves(tmp_path / name, shards=shards)
    other = tmp_path / name.capitalize()
    assert ids_in(other) == HALVES
    halves(other, append=True)
    assert ids_in(tmp_path / name) == HALVES * 2
    halves(other)
    assert (ids_in(tmp_path), len(contents(tmp_path))) == (HALVES, 2)


def test_a_partitioned_folder_gives_its_glob_which_warns_of_the_columns(tmp_path):
    for day in (1, 2):
        tfrio.write(tmp_path / f"day={day}" / "hour=0" / "part-0", {"id": [day]}, manifest=False)
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(FileNotFoundError) as caught:
        tfrio.open(tmp_path)
    pattern = tmp_path / "day=*" / "hour=*" / "*"
    assert f"the glob {pattern} reads" in caught.value.strerror
    with pytest.warns(UserWarning, match="partition column") as warned:
        assert ids_in(pattern) == [1, 2]
    assert [str(warning.message).split("'")[1] for warning in warned] == ["day", "hour"]
    with pytest.warns(UserWarning, match="partition column 'day' is"):
        assert ids_in(sorted(tmp_path.glob("*/*/part-0"))) == [1, 2]
    assert ids_in(tmp_path / "day=2" / "hour=0") == [2]


def test_a_partition_column_that_the_records_hold_gets_no_warning(tmp_path):
    for day in (1, 2):
        tfrio.write(tmp_path / f"id={day}" / "a", {"id": [day]})
    assert ids_in(tmp_path / "*" / "a") == [1, 2]


def write_with_names(path, names, **options):
    tfrio.write(path, {"id": [0]}, class_names={"id": names}, **options)


def test_class_names_are_stored_and_kept_by_appends_and_repairs(path):
    write_with_names(path, ["cat", "dog"])
    document = json.loads(manifest_of(path).read_bytes())
    manifest_of(path).write_text(json.dumps({**document, "tfds_features": {"a": [1]}}))
    tfrio.write(path, {"id": [1]}, append=True)
    write_with_names(path, ["cat", "dog", "émeu"], append=True, atomic=False)
    document = json.loads(manifest_of(path).read_bytes())
    assert (document["version"], document["tfds_features"]) == (1, {"a": [1]})
    tfrio.repair(path, fixed := path.with_name("fixed"))
    assert (
        tfrio.open(fixed).class_names == document["class_names"] == {"id": ["cat", "dog", "émeu"]}
    )
    assert json.loads(manifest_of(fixed).read_bytes())["tfds_features"] == {"a": [1]}
    tfrio.write(path, {"id": [1]})
    assert b"class_names" not in manifest_of(path).read_bytes()


@pytest.mark.parametrize("atomic", [True, False])
def test_classes_that_are_numbered_differently_are_not_appended(path, atomic):
    write_with_names(path, ["cat", "dog"])
    before = contents(path.parent)
    with pytest.raises(tfrio.SchemaError, match="number its classes differently"):
        write_with_names(path, ["dog"], append=True, atomic=atomic)
    assert contents(path.parent) == before


def test_a_stored_dataset_with_class_names_and_digits_in_its_name_keeps_opening():
    dataset = tfrio.open(Path(__file__).parent / "data" / "fold1{shard:02d}.tfrecord")
    assert dataset.class_names == {"label": ["cat", "dog"]}
    assert list(dataset) == [{"label": 1, "weight": 0.5}, {"label": 0, "weight": 1.5}]


def test_manifests_that_disagree_on_class_names_are_refused(tmp_path):
    write_with_names(tmp_path / "a", ["cat", "dog"])
    write_with_names(tmp_path / "b", ["dog"])
    dataset = tfrio.open(tmp_path)
    assert dataset.class_names == {}
    with pytest.raises(tfrio.SchemaError, match="number its classes differently"):
        dataset.read()
