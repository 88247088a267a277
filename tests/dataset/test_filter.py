"""`filter`. test_model.py composes it with the other views."""

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import COUNT, ids
from tfrio import Array, Image


def is_odd(batch):
    return batch["id"] % 2 == 1


def test_only_the_chosen_columns_of_rejected_records_are_decoded(path):
    png = tfrio.Bytes()
    tfrio.write(path, {"image": np.zeros((1, 2, 2, 3), np.uint8)}, {"image": Image((2, 2, 3))})
    good = tfrio.open(path, {"image": png})[0]["image"]
    tfrio.write(path, {"id": np.arange(6), "image": [b"not an image", good] * 3})
    dataset = tfrio.open(path, {"id": Array("int64"), "image": Image((2, 2, 3))})
    given = []
    view = dataset.filter(lambda batch: given.append(list(batch)) or is_odd(batch), columns="id")
    assert view.read()["image"].shape == (3, 2, 2, 3)
    assert given == [["id"]]
    with pytest.raises(tfrio.Error, match="record 0"):
        dataset.filter(is_odd).read()


def test_auto_infers_a_column_that_only_the_filter_uses(path):
    tfrio.write(path, {"name": ["a", "b", "a"], "label": [5, 6, 7]}, manifest=False)
    dataset = tfrio.open(path, "auto", columns=["label"])
    view = dataset.filter(lambda batch: batch["name"] == "a", columns=["name"])
    assert list(view) == [{"label": 5}, {"label": 7}]
    with pytest.raises(tfrio.SchemaError, match="'name'"):
        dataset.filter(is_odd, columns=["nme"])


def test_a_column_that_the_dataset_leaves_out_can_be_tested(path):
    tfrio.write(path, {"id": np.arange(4), "label": [5, 6, 7, 8]})
    view = tfrio.open(path, columns=["label"]).filter(is_odd, columns=["id"])
    assert list(view) == [{"label": 6}, {"label": 8}]


def test_with_no_schema_the_columns_are_ragged(path):
    tfrio.write(path, [{"id": 0}, {"id": 1, "tags": [1, 2]}], manifest=False)
    view = tfrio.open(path).filter(lambda batch: batch["tags"].lengths > 0, columns=["tags"])
    assert view.read()["id"].tolist() == [1]


@pytest.mark.parametrize(
    "fn",
    [
        lambda batch: batch["size"] > 1,  # a masked array
        lambda batch: [size == 2 for size in batch["size"].tolist()],
        lambda batch: (batch["id"] == 2)[:, None],
    ],
)
def test_the_forms_of_a_mask(path, fn):
    tfrio.write(path, [{"id": 0, "size": 1}, {"id": 1}, {"id": 2, "size": 2}])
    assert ids(tfrio.open(path).filter(fn)) == [2]


@pytest.mark.parametrize(
    "fn", [lambda b: None, lambda b: True, lambda b: b["id"] % 2, lambda b: is_odd(b)[1:], dict]
)
def test_anything_but_a_mask_is_refused(source, fn):
    with pytest.raises(tfrio.Error, match="one boolean for each"):
        source("plain").filter(fn).read()


def test_bad_arguments_are_refused_at_once(source):
    with pytest.raises(TypeError, match="function"):
        source("plain").filter("id")
    with pytest.raises(tfrio.SchemaError, match=r"'idd'.*'id'"):
        source("plain").filter(is_odd, columns=["idd"])


def test_the_length_takes_a_read(source):
    view = source("plain").filter(is_odd)
    with pytest.raises(TypeError, match=r"count\(\)"):
        len(view)
    assert view.count() == COUNT // 2


def test_random_access_needs_the_filter_to_come_before_any_shuffle(source):
    assert sorted(ids(source("plain").filter(is_odd).shuffle(0))) == list(range(1, COUNT, 2))
    with pytest.raises(ValueError, match="filtered after a shuffle"):
        source("plain").shuffle(0).filter(is_odd)[0]


def test_a_filter_that_keeps_nothing_comes_to_an_end(source):
    def never(batch):
        return batch["id"] < 0

    shuffled = source("plain").shuffle(0)
    assert ids(shuffled.filter(never).repeat()) == ids(shuffled.repeat().filter(never)) == []
    with pytest.warns(UserWarning, match="kept no record in pass 1"):
        assert ids(shuffled.shard(0, 5).filter(never).repeat()) == []


@pytest.mark.parametrize("count", [1, 50])
def test_payloads_are_saved_untouched_whatever_the_function_does(path, tmp_path, count):
    def spoil(batch):
        batch["pixels"][...] = 0
        return batch["id"] % 2 == 0

    tfrio.write(path, {"id": np.arange(count), "pixels": np.ones((count, 9), np.uint8)})
    dataset = tfrio.open(path)
    tfrio.write(tmp_path / "saved", dataset.filter(spoil), shards=2)
    tfrio.transform(dataset.filter(spoil), tmp_path / "mapped", dict, workers=1)
    for saved in map(tfrio.open, [tmp_path / "saved", tmp_path / "mapped"]):
        assert (list(saved.records()), saved.schema) == ([*dataset.records()][::2], dataset.schema)


@pytest.mark.parametrize("shuffles", [False, True])
def test_records_that_cannot_be_tested_follow_on_error(path, shuffles):
    tfrio.write(path, [{"id": 1}, {"other": 2}, {"id": 3}], manifest=False)
    lost = []
    view = tfrio.open(path, {"id": Array("int64")}, on_error=lost.append).filter(is_odd)
    view = view.shuffle(0) if shuffles else view
    for passes in (1, 2):
        assert (sorted(ids(view)), len(lost)) == ([1, 3], passes)
    with pytest.raises(tfrio.SchemaError, match="record 1"):
        ids(tfrio.open(path, {"id": Array("int64")}).filter(is_odd))


def test_sharding_by_file_may_follow(source):
    view = source("shards").filter(is_odd)
    assert ids(view.shard(0, 2, by="file")) == [1, 3, 5, 7, 9]
    assert ids(view.shard(1, 2, by="file", remainder="drop")) == [11, 13, 15, 17, 19]
