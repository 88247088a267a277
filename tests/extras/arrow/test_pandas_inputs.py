"""DataFrames, with each of pandas' kinds of column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tfrio
from tests.support import assert_same


def masked(values, dtype):
    return np.ma.MaskedArray(np.array([*values, values[0]], dtype), [False, False, True])


WORDS = np.array(["a", "", None], object)
BIG = 2**63 - 1


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series([BIG, 0, None], dtype="Int64"), masked([BIG, 0], "int64")),
        (pd.Series([BIG, 0, None], dtype="int64[pyarrow]"), masked([BIG, 0], "int64")),
        (pd.Series([1, 255], dtype="UInt8"), np.array([1, 255], np.uint8)),
        (pd.Series([0.5, 1, None], dtype="Float32"), masked([0.5, 1], "float32")),
        (pd.Series([0.5, np.nan], dtype="float32"), np.array([0.5, np.nan], np.float32)),
        (pd.Series([True, False, None], dtype="boolean"), masked([True, False], "bool")),
        (pd.Series([BIG, 0, None], dtype="Int64").astype("category"), masked([BIG, 0], "int64")),
        *[
            (pd.Series(WORDS, dtype=dtype), WORDS)
            for dtype in (None, object, "string[python]", "string[pyarrow]", "category")
        ],
        (pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())), WORDS),
        (
            pd.Series(["1970-01-01 09:00:05"], dtype="datetime64[s, Asia/Tokyo]"),
            np.array([5], "M8[s]"),
        ),
        (
            pd.Series([5, 6, None], dtype=pd.ArrowDtype(pa.timestamp("ns", "Asia/Tokyo"))),
            masked([5, 6], "M8[ns]"),
        ),
        (
            pd.Series([[1, 2], [], None], dtype=pd.ArrowDtype(pa.list_(pa.int16()))),
            tfrio.Ragged(np.array([1, 2], np.int16), [0, 2, 2, 2], [True, True, False]),
        ),
        (pd.Series([np.ones(2, np.uint8)] * 2), np.ones((2, 2), np.uint8)),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_columns_keep_their_dtypes_and_nulls(path, series, expected):
    tfrio.write(path, series.to_frame("x"))
    assert_same(tfrio.read(path), {"x": expected})
    tfrio.write(path, {"x": series})
    assert_same(tfrio.read(path), {"x": expected})


def test_a_named_index_is_data_and_order_is_by_position(path):
    frame = pd.DataFrame({"schema": [1, 2, 3]}, pd.Index([9, 8, 7], name="id"))
    with tfrio.Writer(path) as writer:
        writer.write_batch(frame[::-2])
    assert_same(tfrio.read(path), {"id": np.array([7, 9]), "schema": np.array([3, 1])})


def test_names_must_differ(path):
    with pytest.raises(tfrio.SchemaError, match="same name"):
        tfrio.write(path, pd.DataFrame([[1, 2]], columns=[1, "1"]))
