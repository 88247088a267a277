"""Functions that use pandas, polars and PyTorch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tfrio

VALUES = np.int32([5, 1, 9, 3])


def run(fn, path, columns):
    tfrio.write(path, {"x": VALUES, "id": np.arange(4)})
    tfrio.transform(path, path, lambda batch: fn(pd.DataFrame(batch)), columns=columns)
    return tfrio.read(path)


def test_assign_keeps_the_rows(path):
    found = run(lambda frame: frame.assign(previous=frame.x.shift(fill_value=0)), path, ["x"])
    assert found["id"].tolist() == [0, 1, 2, 3]
    assert found["previous"].tolist() == [0, 5, 1, 9]


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda frame: frame.sort_values("x") * 2, "index is not 0 to n-1"),
        (lambda frame: {"y": frame.x.sort_values()}, "index is not 0 to n-1"),
        (lambda frame: frame.sort_values("x").reset_index(drop=True), "another order"),
        (lambda frame: frame.query("x > 4"), "2 rows for a batch of 4"),
    ],
)
def test_moved_rows_need_every_feature(path, fn, cause):
    with pytest.raises(tfrio.Error, match=cause):
        run(fn, path, ["x"])


def test_a_frame_of_every_feature_may_be_sorted(path):
    found = run(lambda frame: frame.sort_values("x"), path, None)
    assert found["id"].tolist() == [1, 3, 0, 2]
    assert found["x"].tolist() == [1, 3, 5, 9]


def test_a_frame_of_polars(path):
    found = run(lambda frame: pl.from_pandas(frame).with_columns(y=pl.col("x") * 2), path, ["x"])
    assert found["id"].tolist() == [0, 1, 2, 3]
    assert found["y"].tolist() == [10, 2, 18, 6]


@pytest.mark.posix
def test_workers_can_use_torch_after_the_parent_has(tmp_path):
    script = """
import numpy as np, tfrio, torch
torch.set_num_threads(2)
def squared(batch):
    x = torch.from_numpy(batch["x"])
    return {"y": torch.relu(x @ torch.ones(300, 300)).numpy()}
tfrio.write("in", {"x": np.ones((2048, 300), "float32")})
squared(tfrio.read("in"))
tfrio.transform("in", "out", squared, workers=2)
assert (tfrio.read("out")["y"] == 300).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
