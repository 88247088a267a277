"""A batch is the same whoever makes it, with no collate function."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import tfrio
import tfrio.torch
from tests.support import assert_same, example, framed
from tfrio import Array, Bytes, Steps, Text

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SCHEMA = {
    "id": Array("int64"),
    "pixels": Array("uint8", (2, 2)),
    "when": Array("datetime64[s]"),
    "img": Bytes(),
    "pair": Text(2),
    "name": Text(optional=True),
    "ids": Array("int64", (None,)),
    "words": Text((None,), optional=True),
    "score": Array("float32", optional=True),
    "grid": Array("int32", (None, None), "tensor"),
    "steps": Steps(Array("int64", (None,))),
}


def row(i):
    return {
        "id": i,
        "pixels": np.full((2, 2), i, np.uint8),
        "when": np.datetime64(i, "s"),
        "img": b"a\0" * i,
        "pair": ["x", str(i)],
        "name": None if i < 3 else "é",
        "ids": [i] * max(i, 1),
        "words": None if i < 3 else ["w"] * i,
        "score": None if i < 3 else 0.5,
        "grid": np.ones((i // 2 + 1, i // 3 + 1), np.int32),
        "steps": [[i] * k for k in range(i)],
    }


@pytest.fixture(params=["ours", "theirs", "map"])
def way(request):
    return request.param


@pytest.fixture(params=[0, 1])
def batches(request, way):
    def batches(view, transform=None):
        if way == "map":
            dataset = tfrio.torch.Dataset(view, transform)
        else:
            dataset = tfrio.torch.IterableDataset(view, 2 if way == "ours" else None, transform)
        return list(DataLoader(dataset, None if way == "ours" else 2, num_workers=request.param))

    return batches


@pytest.mark.parametrize("transform", [None, dict])
def test_every_kind_of_feature(path, batches, transform):
    tfrio.write(path, map(row, range(6)), SCHEMA)
    found = batches(tfrio.open(path), transform)
    assert len(found) == 3
    for batch, columns in zip(found, tfrio.open(path).batches(2), strict=True):
        assert type(batch) is dict
        assert list(batch) == list(SCHEMA)
        for name in ("id", "pixels"):
            assert_same(batch[name].numpy(), columns[name])
        assert batch["when"].tolist() == batch["id"].tolist()
        for name in ("img", "pair", "name"):
            assert_same(batch[name], columns[name].tolist())
        for name in ("ids", "words", "score", "steps"):
            assert_same(batch[name], columns[name])
        assert_same([grid.numpy() for grid in batch["grid"]], list(columns["grid"]))


def test_a_file_with_no_schema(path, batches):
    path.write_bytes(framed(example(img=[b"a"], ids=[1]), example(img=[b"bcd"], ids=[2, 3], z=[4])))
    [batch] = batches(tfrio.open(path))
    assert {name: column.to_list() for name, column in batch.items()} == {
        "img": [[b"a"], [b"bcd"]],
        "ids": [[1], [2, 3]],
        "z": [None, [4]],
    }


def test_what_a_transform_makes_goes_by_its_values(path, batches):
    tfrio.write(path, {"ids": [[1], [2, 3]], "x": np.ones((2, 3), np.float32), "name": ["a", "b"]})

    def transform(example):
        ids = example["ids"]
        example["x"] = torch.from_numpy(example["x"]).bfloat16()
        example["ids"] = np.resize(ids, 2)
        example["tail"] = ids[1:]
        example["length"] = len(ids)
        example["nested"] = {"first": ids[0]}
        example["large"] = np.full(1 << 18, ids[0])
        del example["name"]
        return example

    [batch] = batches(tfrio.open(path), transform)
    assert list(batch) == ["ids", "x", "tail", "length", "nested", "large"]
    assert torch.equal(batch["ids"], torch.tensor([[1, 1], [2, 3]]))
    assert torch.equal(batch["x"], torch.ones(2, 3, dtype=torch.bfloat16))
    assert batch["tail"].to_list() == [[], [3]]
    assert torch.equal(batch["length"], torch.tensor([1, 2]))
    assert torch.equal(batch["nested"]["first"], torch.tensor([1, 2]))
    assert batch["large"][:, -1].tolist() == [1, 2]


def test_a_transform_may_return_a_tuple(path, batches):
    tfrio.write(path, {"ids": [[1], [2, 3]], "label": np.array([7, 8])})
    [(ids, labels)] = batches(tfrio.open(path), lambda example: (example["ids"], example["label"]))
    assert ids.to_list() == [[1], [2, 3]]
    assert torch.equal(labels, torch.tensor([7, 8]))


def test_a_collate_function_of_the_users_gets_examples(path):
    tfrio.write(path, {"id": np.arange(3)})
    view = tfrio.open(path)
    for dataset in (tfrio.torch.Dataset(view), tfrio.torch.IterableDataset(view)):
        assert list(DataLoader(dataset, 2, collate_fn=list)) == [
            [{"id": 0}, {"id": 1}],
            [{"id": 2}],
        ]
