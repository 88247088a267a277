"""The data source in real Spark, with two threads and one retry for each task."""

import datetime
import os
from decimal import Decimal

import numpy as np
import pytest
from pyspark import TaskContext
from pyspark.errors import PySparkException

import tfrio
from tests.extras.spark.sessions import session
from tests.support import assert_same, example, framed


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with session("local[2,2]", tmp_path_factory.mktemp("warehouse")) as spark:
        yield spark


def save(table, out, mode="overwrite", **options):
    table.write.format("tfrecord").options(**options).mode(mode).save(str(out))


def load(spark, source, **options):
    return spark.read.format("tfrecord").options(**options).load(source)


def test_a_filter_keeps_dtypes_and_shapes(spark, path, tmp_path):
    rng = np.random.default_rng(0)
    data = {
        "image": rng.integers(0, 256, (500, 4, 2, 3), np.uint8),
        "label": rng.integers(0, 10, 500, np.int8),
        "id": np.arange(500, dtype=np.uint64) + np.uint64(2**63),
        "loss": rng.random(500),
        "half": rng.random((500, 2)).astype(np.float16),
        "phase": np.arange(500, dtype=np.complex64) * 1j,
        "when": np.arange(500).astype("M8[s]"),
        "name": np.array([f"né{n}" for n in range(500)], object),
    }
    tfrio.write(path, data, {"loss": tfrio.Array("float64")})
    table = load(spark, str(path), splitBytes=path.stat().st_size // 3)
    assert dict(table.dtypes)["image"] == "array<array<array<smallint>>>"
    renamed = table.join(spark.range(1)).withColumnRenamed("image", "x")
    assert renamed.schema["x"].metadata == table.schema["image"].metadata != {}
    save(table.where("label < 5"), out := tmp_path / "out")
    assert len(tfrio.open(out).files) >= 3
    assert tfrio.open(out).schema == tfrio.open(path).schema
    assert_same(tfrio.read(out), {name: c[data["label"] < 5] for name, c in data.items()})


def test_sparks_own_types_and_nulls_come_back(spark, tmp_path):
    values = {
        "boolean": True,
        "tinyint": -128,
        "int": 2**31 - 1,
        "bigint": -(2**63),
        "double": 0.1,
        "string": "",
        "binary": b"\0",
        "date": datetime.date(2001, 2, 3),
        "timestamp": datetime.datetime(2001, 2, 3, 4, 5, 6, 7),
        "interval day to second": datetime.timedelta(1, 2, 3),
        "array<double>": [],
        "array<string>": ["a", ""],
        "array<array<bigint>>": [[5], [], [6, 7]],
    }
    schema = ", ".join(f"c{n} {kind}" for n, kind in enumerate(values))
    rows = [tuple(values.values()), (None,) * len(values)]
    save(spark.createDataFrame(rows, schema), tmp_path, compression="gzip")
    table = load(spark, str(tmp_path))
    assert [kind for _, kind in table.dtypes] == list(values)
    assert list(map(tuple, table.collect())) == rows


def test_both_kinds_of_time_come_back_in_another_zone(spark, tmp_path):
    clock = "2020-01-01 09:00:00"
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        save(
            spark.sql(f"select timestamp_ntz'{clock}' a, timestamp'{clock}' b"), tmp_path / "day=1"
        )
        table = load(spark, f"{tmp_path}/day=*/part-*")
        assert tuple(table.selectExpr("string(a)", "string(b)", "day").first()) == (clock, clock, 1)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_foreign_files_by_inference_and_by_a_schema(spark, tmp_path):
    (one := tmp_path / "one").write_bytes(framed(example(n=[1], ids=[1, 2], f=[0.5], s=[b"a"])))
    (two := tmp_path / "two").write_bytes(framed(example(n=[2], ids=[]), example(n=[3])))
    sources = [str(one), str(two)]
    assert [row.asDict() for row in load(spark, sources).collect()] == [
        {"n": 1, "ids": [1, 2], "f": 0.5, "s": b"a"},
        {"n": 2, "ids": [], "f": None, "s": None},
        {"n": 3, "ids": None, "f": None, "s": None},
    ]
    table = spark.read.format("tfrecord").schema("s string, n int, f double").load(sources)
    assert list(map(tuple, table.collect())) == [("a", 1, 0.5), (None, 2, None), (None, 3, None)]


def test_a_task_that_fails_once_or_always(spark, tmp_path):
    def failing(attempts):
        def pass_on(batches):
            yield from batches
            task = TaskContext.get()
            if task.partitionId() == 1 and task.attemptNumber() < attempts:
                (tmp_path / f"failed-{attempts}").touch()
                raise RuntimeError("made to fail")

        return spark.range(0, 60_000, 1, 2).mapInArrow(pass_on, "id long")

    save(failing(1), out := tmp_path / "out", maxRecords=20_000)
    assert (tmp_path / "failed-1").exists()
    assert_same(tfrio.read(out), {"id": np.arange(60_000)})
    parts = [f"part-0000{n}.tfrecord" for n in range(4)]
    assert sorted(os.listdir(out)) == ["_part-NNN.tfrecord.json", *parts]

    with pytest.raises(PySparkException, match="made to fail"):
        save(failing(2).where("id > 5"), out)
    assert_same(tfrio.read(out), {"id": np.arange(60_000)})

    save(spark.range(60_000, 60_010, 1, 1), out, "append")
    assert_same(tfrio.read(out), {"id": np.arange(60_010)})


def test_a_type_that_cannot_be_stored_stops_the_job_before_it_starts(spark, tmp_path):
    table = spark.createDataFrame([(Decimal("1.5"),)], "price decimal(4, 1)")
    spark.sparkContext.setJobGroup("refused", "")
    with pytest.raises(PySparkException, match="feature 'price': cannot store"):
        save(table, tmp_path / "out")
    assert spark.sparkContext.statusTracker().getJobIdsForGroup("refused") == []
    assert os.listdir(tmp_path) == []
