"""Split expressions. tests/extras/tensorflow holds the same arithmetic against TFDS's own."""

import shutil

import pytest

import tfrio
from tests.tfds.sample import FOLDER


def opened(split, folder=FOLDER, **options):
    return tfrio.open(folder, split=split, columns=["id"], **options)


@pytest.mark.parametrize(
    ("split", "ids"),
    [
        ("train+test", [0, 1, 2, 3, 4, 5]),
        ("test + train[:1]", [5, 0]),
        ("all", [0, 1, 2, 3, 4, 5]),
        ("train[1:4]", [1, 2, 3]),
        ("train[-1:]", [4]),
        ("train[:50%]", [0, 1]),
        ("train[50%:]", [2, 3, 4]),
        ("train[-30%:]", [3, 4]),
        ("train[1shard]", [3, 4]),
        ("train[:1]+train[:2]", [0, 0, 1]),
        ("train[3:2]", []),
    ],
)
def test_an_expression_selects_records(split, ids):
    dataset = opened(split)
    assert dataset.read()["id"].tolist() == ids
    assert [dataset[n]["id"] for n in range(len(dataset))] == ids
    assert sorted(dataset.shuffle(0).read()["id"]) == sorted(ids)


def test_shards_outside_a_slice_are_not_needed(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "1.0.0")
    (folder / "sample-train.tfrecord-00000-of-00002").unlink()
    assert opened("train[4:]", folder).read()["id"].tolist() == [4]


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("train[:6]", "'train' has 5 records"),
        ("train[:101%]", "not a split's name, or a slice"),
        ("train[2]", "not a split's name, or a slice"),
        ("train[1:2:3]", "not a split's name, or a slice"),
        ("train+", "not a split's name, or a slice"),
        ("all[:5%]", "cannot be sliced"),
        ("train+dev[:1]", "no split 'dev', only 'test', 'train'"),
        (["train"], "a split is a string"),
    ],
)
def test_a_bad_expression_is_explained(split, cause):
    with pytest.raises(tfrio.Error, match=cause):
        opened(split)


def test_a_slice_needs_the_listed_lengths():
    assert opened("train+test", manifest=False).count() == 6
    with pytest.raises(tfrio.Error, match=r"dataset_info\.json"):
        opened("train[:1]", manifest=False)
