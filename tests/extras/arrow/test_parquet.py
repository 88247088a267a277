import io
import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfrio
from tests.convert.samples import SCHEMA, STORED, payloads, rows, write_everything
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


def test_what_the_first_release_wrote_still_converts_back(tmp_path, path):
    convert(STORED / "0.1.0" / "everything.parquet", path, schema={"wide": SCHEMA["wide"]})
    assert payloads(path) == payloads(STORED / "0.1.0" / "everything.tfrecord")
    assert tfrio.open(path).schema == tfrio.open(STORED / "0.1.0" / "everything.tfrecord").schema


def test_class_names_are_kept(tmp_path, path):
    convert(STORED / "class_names" / "labelled.parquet", tmp_path / "a.parquet")
    convert(tmp_path / "a.parquet", path)
    assert tfrio.open(path).class_names == {"y": ["cat", "dög"]}


def test_class_labels_from_hugging_face_give_class_names(tmp_path, path):
    label = {"names": ["no", "yes"], "_type": "ClassLabel"}
    features = {"y": label, "tags": {"feature": label, "_type": "List"}, "s": {"z": [label]}}
    table = pa.table({"y": [1], "tags": [[0, 1]], "s": [{"z": [0]}]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    convert(tmp_path / "a.parquet", path)
    assert tfrio.open(path).class_names == dict.fromkeys(["y", "tags", "s/z"], label["names"])


def test_a_partitioned_dataset_keeps_its_columns(tmp_path, path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "day": [5, 6]}), tmp_path / "f", ["day"])
    convert(tmp_path / "f", path)
    assert rows(path) == [{"x": 1, "day": 5}, {"x": 2, "day": 6}]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pa.table({"t": pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))}), "zone Asia/Tokyo"),
        (
            pa.table(
                {"x": [1]},
                metadata={"pandas": '{"index_columns": [{"kind": "range", "name": "id"}]}'},
            ),
            "index 'id'",
        ),
    ],
)
def test_what_only_the_metadata_holds_is_not_dropped_silently(tmp_path, path, table, words):
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match=words):
        convert(tmp_path / "a.parquet", path)


def test_arrow_batches_have_the_types_of_auto(path):
    path.write_bytes(framed(example(name=[b"Tom"], age=[3]), example(name=[b"Rex"])))
    table = arrow_batches(tfrio.open(path)).read_all()
    assert table.to_pydict() == {"name": ["Tom", "Rex"], "age": [3, None]}
    assert table.schema == pa.table(tfrio.open(path, "auto")).schema


@pytest.mark.parametrize("stream_of", [arrow_batches, lambda dataset: dataset])
def test_duckdb_reads_float16_and_it_comes_back(tmp_path, path, stream_of):
    tenth = np.float16(0.1)
    fields = {
        "one": tfrio.Array("float16", optional=True),
        "pair": tfrio.Array("float16", (2,)),
        "grid": tfrio.Array("float16", (None, None)),
    }
    tfrio.write(path, [{"one": tenth, "pair": [tenth, 1], "grid": [[tenth]]}], fields)
    stream = stream_of(tfrio.open(path))  # noqa: F841, DuckDB finds it by its name
    found = duckdb.sql("select one, pair[1], grid.data[1] from stream").fetchall()
    assert found == [(float(tenth),) * 3]
    tfrio.write(tmp_path / "back", pa.table(stream_of(tfrio.open(path))))
    assert payloads(tmp_path / "back") == payloads(path)
    convert(path, tmp_path / "a.parquet")
    assert pq.read_schema(tmp_path / "a.parquet").field("one").type == pa.float16()
