"""The data source, driven by hand as Spark drives it, so that no JVM is needed."""

import gzip
import json
import os
import pickle

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import types
from pyspark.sql.datasource import CaseInsensitiveDict
from pyspark.sql.pandas.types import from_arrow_schema

import tfrio
from tests.support import assert_same, example, framed
from tfrio import Array, Steps
from tfrio.spark._source import TFRecordSource
from tfrio.spark._types import exchanged_schema

MANIFEST = "_part-NNN.tfrecord.json"


def sent(value):
    return pickle.loads(pickle.dumps(value))


def source(path, options):
    texts = {name: str(value) for name, value in {"path": path, **options}.items()}
    return TFRecordSource(CaseInsensitiveDict(texts))


def tasks(path, columns=None, /, **options):
    """What each task reads."""
    data_source = source(path, options)
    reader = data_source.reader(columns or data_source.schema())
    return [list(sent(reader).read(sent(partition))) for partition in reader.partitions()]


def rows(path, columns=None, /, **options):
    return [r for task in tasks(path, columns, **options) for b in task for r in b.to_pylist()]


def writer_of(path, batch, overwrite=True, **options):
    return sent(source(path, options).writer(from_arrow_schema(batch.schema), overwrite))


def save(path, *batches, overwrite=True, **options):
    writer = writer_of(path, batches[0], overwrite, **options)
    writer.commit([sent(sent(writer).write(iter([batch]))) for batch in batches])


def ids(*bounds):
    return pa.record_batch({"id": np.arange(*bounds)})


def ids_in(path):
    return tfrio.read(path)["id"].tolist()


def columns_of(**kinds):
    return types.StructType([types.StructField(name, kind) for name, kind in kinds.items()])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize(
    ("options", "task_counts"),
    [
        ({}, range(4, 8)),
        ({"manifest": False}, range(4, 8)),
        ({"compression": "gzip"}, [1]),
        ({"shards": 100}, range(4, 8)),
    ],
)
def test_files_are_cut_and_packed_with_each_record_once(path, options, task_counts):
    tfrio.write(path, {"id": np.arange(3000)}, **options)
    size = sum(map(os.path.getsize, tfrio.open(path).files))
    assert len(tasks(path, splitBytes=size // 4)) in task_counts
    assert rows(path, splitBytes=size // 4) == [{"id": n} for n in range(3000)]


def test_a_large_remote_file_is_one_task_until_it_is_indexed(tmp_path):
    url = f"memory://{tmp_path.name}/data.tfrecord"
    tfrio.write(url, {"id": np.arange(1000)}, manifest=False)
    with pytest.warns(UserWarning, match="one task: run `tfrio index`"):
        assert len(tasks(url, splitBytes=5000)) == 1
    tfrio.index(url)
    assert len(tasks(url, splitBytes=5000)) > 4
    assert rows(url, splitBytes=5000) == [{"id": n} for n in range(1000)]


def test_writing_to_a_url(tmp_path):
    url = f"memory://{tmp_path.name}/out"
    save(url, ids(3), ids(3, 5), storageOptions=json.dumps({}))
    save(url, ids(5, 6), overwrite=False)
    assert ids_in(url) == list(range(6))
    assert len(fsspec.filesystem("memory").ls(url)) == 4


def test_inference_sees_every_record_unless_limited(path):
    path.write_bytes(framed(*[example(a=[1])] * 100, example(a=[2], late=[b"x"])))
    assert rows(path)[-2:] == [{"a": 1, "late": None}, {"a": 2, "late": b"x"}]
    assert rows(path, inferLimit=10)[-1] == {"a": 2}
    assert rows(path, columns="late, a")[-1] == {"late": b"x", "a": 2}
    with pytest.raises(tfrio.SchemaError, match="'lote'.*nearest key that exists is 'late'"):
        rows(path, columns="a,lote")
    assert rows(path, schema="auto")[-1] == {"a": 2, "late": "x"}


def test_columns_can_name_a_group(path):
    tfrio.write(path, {"a/x": [1], "a/y": [2], "b": [3]})
    assert rows(path, columns="a") == [{"a/x": 1, "a/y": 2}]
    with pytest.raises(ValueError, match="not both"):
        rows(path, columns_of(b=types.LongType()), columns="a")


def test_columns_in_folder_names_are_read(tmp_path):
    for number, folder in enumerate(["day=1/at=a%20b", "day=2/at=__HIVE_DEFAULT_PARTITION__"]):
        save(tmp_path / folder, ids(number, number + 1))
    glob = tmp_path / "day=*" / "at=*" / "part-*"
    assert rows(glob) == [{"id": 0, "day": 1, "at": "a b"}, {"id": 1, "day": 2, "at": None}]
    assert rows(glob, columns="day,id") == [{"id": 0, "day": 1}, {"id": 1, "day": 2}]
    assert rows(glob, columns="day") == [{"day": 1}, {"day": 2}]
    as_text = types.StructType().add("day", types.StringType()).add("id", types.LongType())
    assert rows(glob, as_text) == [{"day": "1", "id": 0}, {"day": "2", "id": 1}]
    assert rows(tmp_path / "day=1" / "at=a%20b") == [{"id": 0}]


def test_times_with_no_zone_stay_apart_from_instants(tmp_path):
    local, instant = types.TimestampNTZType(), types.TimestampType()
    columns = types.StructType().add("a", local).add("b", instant).add("c", types.ArrayType(local))
    columns.add("d", types.StructType().add("e", local))
    batch = pa.record_batch([[5], [5], [[5]], [{"e": 5}]], schema=exchanged_schema(columns))
    writer = source(tmp_path, {}).writer(columns, True)
    writer.commit([writer.write(iter([batch]))])
    found = {column.name: column.dataType for column in source(tmp_path, {}).schema()}
    assert found == {"a": local, "b": instant, "c": types.ArrayType(local), "d/e": local}
    with pytest.raises(tfrio.SchemaError, match="'a'.*cast the column"):
        source(tmp_path, {}).writer(types.StructType().add("a", instant), False)


def test_append_keeps_class_names(tmp_path):
    names = {"id": ["cat", "dog"]}
    tfrio.write(tmp_path / "part-{shard:05d}.tfrecord", {"id": np.arange(1)}, class_names=names)
    save(tmp_path, ids(1, 2), overwrite=False)
    assert tfrio.open(tmp_path).class_names == {"id": ["cat", "dog"]}


def test_sequence_examples_are_nested_arrays(path):
    schema = {"n": Array("int64"), "n/steps": Steps(Array("int64", (None,)), key="n")}
    examples = [{"n": 1, "n/steps": [[5], [6]]}, {"n": 2, "n/steps": []}]
    tfrio.write(path, examples, schema, manifest=False)
    assert rows(path) == examples
    nested = types.ArrayType(types.ArrayType(types.IntegerType()))
    assert rows(path, columns_of(n=types.IntegerType(), **{"n/steps": nested})) == examples


def test_a_spark_schema_chooses_among_a_datasets_forms(path):
    tfrio.write(path, {"image": np.ones((1, 2, 1), np.uint8), "n": [300]})
    columns = columns_of(image=types.BinaryType(), n=types.DoubleType(), new=types.StringType())
    assert rows(path, columns) == [{"image": b"\1\1", "n": 300.0, "new": None}]
    with pytest.raises(tfrio.SchemaError, match="'n'.*int8"):
        rows(path, columns_of(n=types.ByteType()))
    with pytest.raises(tfrio.SchemaError, match="'image'.*another type"):
        source(path, {}).reader(columns_of(image=types.LongType())).partitions()
    with pytest.raises(tfrio.SchemaError, match="'new'.*missing"):
        rows(path, types.StructType().add("new", types.LongType(), nullable=False))


def test_the_schema_option_gives_fields_both_ways(tmp_path):
    text = tfrio.schema.to_json({"image": Array("uint8", (1, 2))})
    save(tmp_path, pa.record_batch({"image": [b"\1\2"]}), schema=text)
    assert_same(tfrio.read(tmp_path), {"image": np.array([[[1, 2]]], np.uint8)})
    assert rows(tmp_path, manifest=False) == [{"image": b"\1\2"}]
    assert rows(tmp_path, manifest=False, schema=tmp_path / MANIFEST) == [{"image": [[1, 2]]}]


def test_damage_is_an_error_unless_skipped(path):
    tfrio.write(path, {"id": np.arange(3)})
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(tfrio.CorruptError, match="record 1"):
        rows(path)
    with pytest.warns(UserWarning, match="skipped"):
        assert rows(path, onError="skip") == [{"id": 0}, {"id": 2}]


@pytest.mark.parametrize(
    "options",
    [{"splitByte": 1}, {"splitBytes": "1m"}, {"onError": "ignore"}, {"storageOptions": "[1]"}],
)
def test_a_bad_option_is_named(path, options):
    tfrio.write(path, {"id": [1]})
    with pytest.raises(ValueError, match=f"(?i){next(iter(options))}"):
        rows(path, **options)


@pytest.mark.parametrize(
    "kind",
    [
        types.MapType(types.StringType(), types.LongType()),
        types.ArrayType(types.DecimalType(5, 2)),
        types.YearMonthIntervalType(),
        types.VariantType(),
        types.NullType(),
    ],
    ids=str,
)
def test_types_that_cannot_be_stored(tmp_path, kind):
    with pytest.raises(tfrio.SchemaError, match="'odd'"):
        source(tmp_path, {}).writer(columns_of(odd=kind), True)


def test_only_the_kept_attempt_is_published(tmp_path):
    def dying():
        yield ids(5)
        raise OSError("lost")

    writer = writer_of(tmp_path, ids(0), maxRecords=2)
    with pytest.raises(OSError, match="lost"):
        writer.write(dying())
    assert os.listdir(tmp_path) == []
    kept, _duplicate = writer.write(iter([ids(5)])), writer.write(iter([ids(5)]))
    writer.commit([kept, writer.write(iter([]))])
    assert ids_in(tmp_path) == list(range(5))
    assert len(os.listdir(tmp_path)) == 4


def test_an_abort_leaves_the_old_data_and_another_jobs_files(tmp_path):
    save(tmp_path, ids(3))
    before = contents(tmp_path)
    writer, other = writer_of(tmp_path, ids(0)), writer_of(tmp_path, ids(0), overwrite=False)
    message = other.write(iter([ids(3, 4)]))
    writer.write(iter([ids(7, 8)]))
    writer.abort([writer.write(iter([ids(8, 9)])), None])
    assert contents(tmp_path).items() >= before.items()
    assert len(os.listdir(tmp_path)) == len(before) + 1
    other.commit([message])
    assert ids_in(tmp_path) == list(range(4))


def test_a_file_that_the_driver_cannot_see_publishes_nothing(tmp_path):
    save(tmp_path, ids(3))
    writer = writer_of(tmp_path, ids(0))
    messages = [writer.write(iter([ids(n, n + 1)])) for n in (8, 9)]
    (tmp_path / messages[1].files[0].name).unlink()
    with pytest.raises(FileNotFoundError, match="shared by all machines"):
        writer.commit(messages)
    assert ids_in(tmp_path) == [0, 1, 2]


def test_overwrite_removes_every_old_part_and_nothing_else(tmp_path):
    save(tmp_path, ids(3), ids(3), compression="zlib")
    record = framed(example(id=[9]))
    old = {
        "part-00000-5d1c-c000.tfrecord.gz": gzip.compress(record),
        ".part-00000-5d1c-c000.tfrecord.gz.crc": b"crc\0",
        "part-r-00000": record,
        "part-00007.tfrecord": record,
        "part-00007.tfindex": b"0 33\n",
    }
    others = dict.fromkeys(["notes.txt", "part-00000.csv", "_SUCCESS", "model.bin"], b"keep")
    for name, content in (old | others).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "part-1").mkdir()
    save(tmp_path, ids(2))
    assert set(os.listdir(tmp_path)) == {*others, "part-1", MANIFEST, "part-00000.tfrecord"}
    assert ids_in(tmp_path / "part-*.tfrecord") == [0, 1]


def test_overwrite_refuses_a_folder_with_other_records(tmp_path):
    tfrio.write(tmp_path / "train.tfrecord", {"id": [1]})
    with pytest.raises(ValueError, match="train.tfrecord.*only part-"):
        writer_of(tmp_path, ids(0))


def test_a_size_limit_and_compression(tmp_path):
    save(tmp_path, ids(100), compression="gzip", maxBytes=1000)
    sizes = [len(gzip.decompress(file.read_bytes())) for file in tmp_path.glob("part-*.gz")]
    assert len(sizes) > 2
    assert max(sizes) <= 1000
    save(tmp_path, ids(100, 101), overwrite=False)
    assert ids_in(tmp_path) == list(range(101))
    assert not list(tmp_path.glob("*.tfrecord"))
    with pytest.raises(ValueError, match="compression is gzip"):
        writer_of(tmp_path, ids(0), False, compression="none")


def test_a_part_is_the_file_that_tfrio_writes(tmp_path, path):
    save(tmp_path / "out", pa.record_batch({"id": [1, 2], "words": [["a", ""], None]}))
    tfrio.write(path, [{"id": 1, "words": ["a", ""]}, {"id": 2}])
    assert (tmp_path / "out" / "part-00000.tfrecord").read_bytes() == path.read_bytes()


def test_no_rows_keep_their_fields(tmp_path):
    save(tmp_path, ids(0))
    assert_same(tfrio.read(tmp_path), {"id": np.arange(0)})
    assert rows(tmp_path) == []


def test_a_null_in_one_task_makes_the_field_optional(tmp_path):
    save(tmp_path, ids(1), pa.record_batch({"id": pa.array([None], pa.int64())}))
    assert ids_in(tmp_path) == [0, None]


def test_append_goes_by_the_datasets_fields(tmp_path):
    tfrio.write(tmp_path / "part-{shard:05d}.tfrecord", {"x": np.ones((1, 2), np.uint8)})
    pairs = pa.array([[2, 3]], pa.list_(pa.int16()))
    save(tmp_path, pa.record_batch({"x": pairs, "new": ["a"]}), overwrite=False)
    expected = {"x": np.array([[1, 1], [2, 3]], np.uint8), "new": np.array([None, "a"], object)}
    assert_same(tfrio.read(tmp_path), expected)
    with pytest.raises(tfrio.SchemaError, match="'x'.*the dataset has it as"):
        writer_of(tmp_path, pa.record_batch({"x": [0.5]}), False)


@pytest.mark.parametrize("name", ["part-00000.tfrecord", "part-r-00000"])
def test_append_to_foreign_parts_stores_only_what_reads_without_a_schema(tmp_path, name):
    (tmp_path / name).write_bytes(framed(example(id=[9])))
    with pytest.raises(tfrio.SchemaError, match="'x'.*no schema"):
        writer_of(tmp_path, pa.record_batch({"x": [0.5]}), False)
    save(tmp_path, ids(1), overwrite=False)
    assert sorted(tfrio.read(tmp_path, manifest=False)["id"]) == [0, 9]


def test_append_never_takes_a_strangers_name(tmp_path):
    (tmp_path / "part-00001.tfrecord").write_bytes(framed(example(id=[9])))
    with pytest.raises(ValueError, match="could take its name"):
        writer_of(tmp_path, ids(0), False)
