"""`filter` and the like may name a feature that `columns=` leaves out."""

import numpy as np

import tfrio


def test_a_declared_dtype_converts_it(path):
    tfrio.write(path, {"id": [0, 1], "pair": np.array([[1, 2], [3, 4]], "uint16")})
    schema = {"id": tfrio.Array("int64"), "pair": tfrio.Array("int32", (None,))}
    dataset = tfrio.open(path, schema, columns=["id"])
    view = dataset.filter(lambda batch: [row[0] == 3 for row in batch["pair"]], columns=["pair"])
    assert view.read()["id"].tolist() == [1]


def test_it_may_be_in_any_part_of_a_concat(tmp_path):
    tfrio.write(tmp_path / "a", {"id": [0, 1], "left": [1, 0]})
    tfrio.write(tmp_path / "b", {"id": [2, 3], "right": [0, 1]})
    both = tfrio.concat([tfrio.open(tmp_path / name, columns=["id"]) for name in "ab"])
    assert both.filter(lambda b: b["left"] == 1, columns=["left"]).read()["id"].tolist() == [0]
    assert both.filter(lambda b: b["right"] == 1, columns=["right"]).read()["id"].tolist() == [3]
