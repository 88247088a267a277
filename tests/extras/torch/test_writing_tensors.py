"""PyTorch tensors, and dtypes that numpy lacks, as input to `write`."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tfrio


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.int16])
def test_tensors_are_written_as_arrays(path, dtype):
    rows = torch.arange(6).reshape(2, 3).to(dtype).requires_grad_(dtype.is_floating_point)
    expected = rows.detach().numpy()
    for data in (
        {"x": rows},
        {"x": list(rows)},
        [{"x": row} for row in rows],
        [{"x": list(row)} for row in rows],
    ):
        tfrio.write(path, data)
        found = np.asarray(tfrio.read(path)["x"])
        assert found.dtype == expected.dtype and (found == expected).all()


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        (torch.ones(2, 2, dtype=torch.bfloat16), "bfloat16"),
        (np.ones((2, 2), ml_dtypes.bfloat16), "bfloat16"),
        (np.ones((2, 2), ml_dtypes.float8_e5m2), "float8_e5m2"),
    ],
)
def test_a_dtype_that_numpy_lacks_is_named(path, rows, name):
    for data in ({"x": rows}, [{"x": rows[0]}], [{"x": rows[0, 0]}], [{"x": list(rows[0])}]):
        for schema in (None, {"x": tfrio.Bytes()}):
            with pytest.raises(tfrio.SchemaError, match=f"feature 'x': .*{name}"):
                tfrio.write(path, data, schema)
