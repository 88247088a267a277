"""A Dataset handed to pandas, polars, DuckDB and pyarrow."""

import io
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tfrio
from tests.inference.test_auto import COUNT, LATE, Pipe, ending_with
from tests.support import example, framed
from tfrio._example.images import encode_image
from tfrio._read import auto

BIG = 2**53 + 1
PNG = encode_image(np.zeros((2, 3, 3), np.uint8), "png")
CONTENT = framed(
    example(id=[BIG], job=["café".encode()], score=[0.5], tags=[1, 2], image=[PNG], n=[1]),
    example(tags=[], image=[PNG], n=[2]),
)
ROWS = [
    {"id": BIG, "image": PNG, "job": "café", "n": 1, "score": 0.5, "tags": [1, 2]},
    {"id": None, "image": PNG, "job": None, "n": 2, "score": None, "tags": []},
]
CONSUMERS = {
    "pyarrow": lambda dataset: pa.table(dataset).to_pylist(),
    "polars": lambda dataset: pl.DataFrame(dataset).to_dicts(),
    "duckdb": lambda dataset: [
        dict(zip(ROWS[0], row, strict=True)) for row in duckdb.sql("from dataset").fetchall()
    ],
}


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize("view", [lambda dataset: dataset, lambda dataset: dataset.take(9)])
@pytest.mark.parametrize("schema", [None, "auto"])
def test_pandas_gets_natural_types(file, view, schema):
    frame = view(tfrio.open(file(CONTENT), schema)).to_pandas()
    assert list(frame) == list(ROWS[0])
    assert [str(frame[name].dtype) for name in ("id", "n", "score")] == [
        "Int64",
        "int64",
        "float32",
    ]
    assert (frame.id[0], frame.job[0], frame.image[1]) == (BIG, "café", PNG)
    assert frame.isna().sum().tolist() == [1, 0, 1, 0, 1, 0]
    assert [tags.tolist() for tags in frame.tags] == [[1, 2], []]


def test_pandas_follows_the_manifest(path):
    columns = {
        "wide": np.ma.array([2**64 - 1, 0], np.uint64, mask=[False, True]),
        "flag": np.ma.array([True, False], mask=[False, True]),
        "day": np.array(["2020-01-02", "2021-03-04"], "M8[D]"),
        "x": np.array([0.1, 0.2]),
    }
    tfrio.write(path, columns, {"x": tfrio.Array("float64", encoding="raw")})
    frame = tfrio.open(path).to_pandas()
    assert frame.wide.tolist() == [2**64 - 1, pd.NA] and frame.flag.tolist() == [True, pd.NA]
    assert frame.day.dt.year.tolist() == [2020, 2021] and frame.x.tolist() == [0.1, 0.2]
    assert list(tfrio.open(path, columns=["wide"]).to_pandas()) == ["wide"]


def test_a_view_has_the_columns_of_its_files():
    dataset = tfrio.open(io.BytesIO(CONTENT))
    for rows, view in enumerate([dataset.take(0), dataset.skip(1)]):
        assert view.to_pandas().dtypes.equals(dataset.to_pandas().dtypes)
        assert len(view.to_pandas()) == rows
    assert tfrio.open(io.BytesIO()).to_pandas().shape == (0, 0)
    with pytest.raises(tfrio.Error, match="never end"):
        dataset.repeat().to_pandas()


def test_a_tfds_folder_converts():
    dataset = tfrio.open(Path(__file__).parents[2] / "tfds" / "data", split="train")
    assert dataset.to_pandas()["id"].tolist() == dataset.read()["id"].tolist()


def test_an_array_whose_shape_is_another_feature_is_flat():
    content = framed(example(x=[bytes(range(6))], shape=[2, 3]), example(x=[b"\7"], shape=[1, 1]))
    dataset = tfrio.open(io.BytesIO(content), {"x": tfrio.Array("uint8", "shape")})
    assert pa.table(dataset)["x"].to_pylist() == [[0, 1, 2, 3, 4, 5], [7]]


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize("rows_of", CONSUMERS.values(), ids=CONSUMERS)
def test_the_stream_gives_every_value(rows_of, file):
    assert rows_of(tfrio.open(file(CONTENT))) == ROWS


def test_the_stream_is_lazy(path):
    tfrio.write(path, {"n": np.arange(100_000)})
    endless = tfrio.open(path).repeat()
    assert pa.RecordBatchReader.from_stream(endless).read_next_batch()["n"][5].as_py() == 5
    assert duckdb.sql("select n from endless limit 2").fetchall() == [(0,), (1,)]


@pytest.mark.parametrize("rows_of", CONSUMERS.values(), ids=CONSUMERS)
def test_the_stream_drops_no_late_feature(rows_of, path, monkeypatch):
    monkeypatch.setattr(auto, "MOST_BYTES", 1)
    monkeypatch.setattr(auto, "SAMPLE_BYTES", 1)
    dataset = tfrio.open(ending_with(path, LATE["new"]))
    with pytest.raises(Exception, match=f"record {COUNT}.*'new'.*infer from every record"):
        rows_of(dataset)
    assert dataset.to_pandas()["new"].count() == 1


def test_write_still_copies_payloads(path):
    unusual = framed(example(b=[1]) + example(a=[b"x"]))
    tfrio.write(path, tfrio.open(io.BytesIO(unusual)))
    assert path.read_bytes() == unusual


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["b", "a"]), pl.String])
def test_polars_categories_are_text(dtype, path):
    frame = pl.DataFrame(
        {"one": ["a", None, "b"], "many": [["a", "b"], [], None]},
        {"one": dtype, "many": pl.List(dtype)},
    )
    tfrio.write(path, frame)
    assert pa.table(tfrio.open(path)).to_pydict() == frame.to_dict(as_series=False)
    assert tfrio.open(path).schema["one"] == tfrio.Text(encoding="list", optional=True)


def test_chunks_with_different_categories(path):
    frames = [pl.DataFrame({"x": words}, {"x": pl.Categorical}) for words in (["a"], ["b", "a"])]
    tfrio.write(path, pa.concat_tables(map(pa.table, frames)))
    assert tfrio.read(path)["x"].tolist() == ["a", "b", "a"]


LONG = "longer than the twelve bytes that a view holds"


@pytest.mark.parametrize(
    ("arrow", "values"),
    [
        (pa.string_view(), ["a", None, LONG, ""]),
        (pa.binary_view(), [b"\xff", None, LONG.encode(), b""]),
        (pa.list_(pa.string_view()), [["a"], None, [LONG, ""], []]),
        (pa.list_view(pa.int64()), [[1], None, [2, 3], []]),
        (pa.large_list_view(pa.string_view()), [["a"], None, [LONG, ""], []]),
    ],
    ids=str,
)
def test_view_types_are_written(arrow, values, path):
    array = pa.array(values, arrow)
    tfrio.write(path, pa.table({"x": pa.chunked_array([array, array[1:]])}))
    assert pa.table(tfrio.open(path))["x"].to_pylist() == values + values[1:]


def test_the_stream_never_shortens_a_name(path):
    tfrio.write(path, {"a\0b": [1]})
    assert list(tfrio.open(path).to_pandas()) == ["a\0b"]
    with pytest.raises(tfrio.SchemaError, match="NUL"):
        pa.table(tfrio.open(path))
