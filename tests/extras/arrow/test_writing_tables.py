"""What `write` keeps of a DataFrame or an Arrow table, and what it says about the rest."""

import pandas as pd
import pyarrow as pa
import pytest

import tfrio


def test_an_unnamed_index_that_is_not_row_numbers_gets_a_warning(path):
    with pytest.warns(UserWarning, match="index has no name"):
        tfrio.write(path, pd.DataFrame({"a": [1, 2]}, index=["x", "y"]))


def test_a_column_of_dicts_gives_a_feature_for_each_key(path):
    tfrio.write(path, pd.DataFrame({"a": [{"b": 1}, None, {"b": 3}]}))
    assert tfrio.read(path)["a/b"].tolist() == [1, None, 3]


def test_float32_narrows_arrows_doubles(path):
    tfrio.write(path, pa.table({"a": [0.5, None], "b": [[1.5], []]}), float32=True)
    assert tfrio.open(path).schema == {
        "a": tfrio.Array("float32", (), "list", optional=True),
        "b": tfrio.Array("float32", (None,), "list"),
    }
