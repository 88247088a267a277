import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfrio
from tests.convert.samples import SCHEMA, payloads, rows, write_everything
from tests.support import example, framed
from tfrio.convert import arrow_batches, convert


def test_every_field_survives(tmp_path, path):
    convert(write_everything(path), tmp_path / "a.parquet")
    convert(tmp_path / "a.parquet", tmp_path / "back", schema={"wide": SCHEMA["wide"]})
    assert payloads(tmp_path / "back") == payloads(path)
    assert tfrio.open(tmp_path / "back").schema == tfrio.open(path).schema


@pytest.mark.parametrize("statistics", [True, False])
def test_a_late_null_stays_null(tmp_path, path, statistics):
    table = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int16()),
            "n": [2**63 - 1, 0, None],
            "list": [[1.5], [], None],
            "full": [[], ["a"], []],
            "text": ["a", "", None],
            "none": pa.nulls(3),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1, write_statistics=statistics)
    convert(tmp_path / "a.parquet", path, shards=2)
    schema = tfrio.open(path).schema
    assert [name for name in schema if not schema[name].optional] == ["id", "full"]
    convert(path, piped := io.BytesIO(), to_format="parquet")
    back = pq.read_table(io.BytesIO(piped.getvalue()))
    assert back.drop_columns("none").equals(table.drop_columns("none"))
    assert back["none"].null_count == 3


def test_a_folder_of_parts_and_chosen_columns(tmp_path, path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for n in (2, 10):
        table = pa.table({"s": [{"a": n, "b": "x"}], "other": [n]})
        pq.write_table(table, folder / f"part-{n}.snappy.parquet")
    convert(folder, path, columns=["s/a"])
    assert rows(path) == [{"s/a": 2}, {"s/a": 10}]


def test_no_rows_keep_their_fields(tmp_path, path):
    tfrio.write(path, {"x": np.zeros((0, 2), "i2")})
    convert(path, tmp_path / "a.parquet")
    convert(tmp_path / "a.parquet", tmp_path / "back")
    assert tfrio.open(tmp_path / "back").schema == tfrio.open(path).schema


@pytest.mark.parametrize("size", [0, 20, -1])
def test_a_cut_file_is_refused(tmp_path, path, size):
    pq.write_table(pa.table({"x": [1]}), source := tmp_path / "a.parquet")
    source.write_bytes(source.read_bytes()[:size])
    with pytest.raises(tfrio.FormatError, match="a.parquet: not a readable Parquet"):
        convert(source, path)


def test_damage_leaves_no_parquet_file(tmp_path, path):
    tfrio.write(path, {"x": np.arange(1000)})
    content = path.read_bytes()
    path.write_bytes(content[:9000] + b"\xff" + content[9001:])
    with pytest.raises(tfrio.CorruptError):
        convert(path, tmp_path / "out" / "a.parquet")
    assert not list(tmp_path.glob("out/*"))


def test_record_batches_both_ways(tmp_path, path):
    path.write_bytes(framed(example(a=[1], b=[1, 2]), example(a=[2])))
    table = arrow_batches(tfrio.open(path)).read_all()
    assert table.to_pylist() == [{"a": 1, "b": [1, 2]}, {"a": 2, "b": None}]
    tfrio.write(tmp_path / "back", arrow_batches(tfrio.open(path)))
    assert payloads(tmp_path / "back") == payloads(path)
