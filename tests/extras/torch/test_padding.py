"""`pad`, `drop_last`, and batches that a sampler makes."""

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader

import tfrio
from tfrio import Array, Steps
from tfrio.torch import Dataset, IterableDataset

SCHEMA = {
    "ids": Array("int32", (None,)),
    "weight": Array("float32", optional=True),
    "mask": Array("uint8", (None, None), optional=True),
    "steps": Steps(Array("int64", (None,))),
    "name": tfrio.Text(),
}
ROWS = [
    {"ids": [1, 2], "weight": 0.5, "mask": [[1, 2]], "steps": [[1], [2, 3]], "name": "a"},
    {"ids": [3], "mask": [[3], [4]], "steps": [[4]], "name": "b"},
    {"ids": [5, 6], "weight": 1.5, "steps": [[5]], "name": "c"},
    {"ids": [7, 8], "weight": 2.5, "steps": [[6]], "name": "d"},
]


@pytest.fixture
def view(path):
    tfrio.write(path, ROWS, SCHEMA)
    return tfrio.open(path)


def loaders(view, **options):
    """Every way to make batches of two."""
    sampler = BatchSampler(range(len(view)), 2, drop_last=False)
    return [
        DataLoader(IterableDataset(view, 2, **options), None),
        DataLoader(IterableDataset(view, **options), 2),
        DataLoader(Dataset(view, **options), 2),
        DataLoader(Dataset(view, **options), None, sampler=sampler),
        DataLoader(Dataset(view, **options), None, sampler=sampler, num_workers=1),
    ]


@pytest.mark.parametrize("transform", [None, dict])
def test_a_padded_feature_is_always_a_tensor(view, transform):
    pad = {"ids": -1, "weight": 0, "mask": 255, "steps": 9}
    for loader in loaders(view, pad=pad, transform=transform):
        first, second = loader
        assert {name: first[name].tolist() for name in pad} == {
            "ids": [[1, 2], [3, -1]],
            "weight": [0.5, 0],
            "mask": [[[1, 2], [255, 255]], [[3, 255], [4, 255]]],
            "steps": [[[1, 9], [2, 3]], [[4, 9], [9, 9]]],
        }
        assert (second["ids"].tolist(), second["mask"].shape) == ([[5, 6], [7, 8]], (2, 0, 0))
        for batch in (first, second):
            dtypes = [batch[name].dtype for name in pad]
            assert dtypes == [torch.int32, torch.float32, torch.uint8, torch.int64]
        assert first["name"] == ["a", "b"]


@pytest.mark.parametrize("make", [list, np.array, torch.tensor])
def test_what_a_transform_makes_is_padded(view, make):
    def as_dict(example):
        return {"twice": make((example["ids"] * 2).tolist())}

    def as_pair(example):
        return example["name"], as_dict(example)["twice"]

    for transform, key in [(as_dict, "twice"), (as_pair, 1)]:
        for loader in loaders(view, pad={key: 0}, transform=transform)[:4]:
            assert [batch[key].tolist() for batch in loader] == [
                [[2, 4], [6, 0]],
                [[10, 12], [14, 16]],
            ]


def test_padding_with_no_schema(path):
    tfrio.write(path, [{"ids": [1, 2]}, {"other": 1}], manifest=False)
    for loader in loaders(tfrio.open(path), pad={"ids": 0})[:4]:
        assert next(iter(loader))["ids"].tolist() == [[1, 2], [0, 0]]


def test_what_cannot_be_padded(view):
    with pytest.raises(ValueError, match=r"'idz'.*nearest.*'ids'"):
        IterableDataset(view, 2, pad={"idz": 0})
    for pad in (0, ["ids"], {"ids": "x"}):
        with pytest.raises(TypeError, match="fill value"):
            Dataset(view, pad=pad)
    for pad, cause in [({"name": 0}, "numbers"), ({"mask": -1}, "fit"), ({"ids": 0.5}, "fit")]:
        for loader in loaders(view, pad=pad)[:4]:
            with pytest.raises(tfrio.SchemaError, match=cause):
                list(loader)
    with pytest.raises(ValueError, match="by their places"):
        list(IterableDataset(view, 2, lambda example: (example["ids"], 1), pad={"ids": 0}))


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("workers", [0, 2])
def test_drop_last_drops_only_the_short_batch(path, transform, workers):
    tfrio.write(path, {"id": np.arange(11)})
    dataset = IterableDataset(tfrio.open(path), 3, transform, drop_last=True)
    batches = [batch["id"].tolist() for batch in DataLoader(dataset, None, num_workers=workers)]
    assert (batches, len(dataset)) == ([[0, 1, 2], [3, 4, 5], [6, 7, 8]], 3)


def test_drop_last_needs_a_batch_size(view):
    with pytest.raises(ValueError, match="batch_size"):
        IterableDataset(view, drop_last=True)


def test_a_transform_that_returns_none_is_told_to_filter(view):
    for loader in loaders(view, transform=lambda example: None)[:4]:
        with pytest.raises(tfrio.Error, match=r"filter\(\)"):
            list(loader)
