"""The ways that people really call a reader."""

import compileall
from copy import copy
from functools import partial

import peers
import random_access
import tables
from measure import Measured, Table, digest, in_new_process, removing

import tfrio

WORKLOADS = ["raw", "small", "table", "tokens", "large"]


def calls(data, clock, chosen):
    header = [
        "Workload",
        "No schema: time ÷ with one",
        "Batches of 32: time ÷ full batches",
        "By example: × tfrecord",
        "By example: × tfrecord-lite",
    ]
    table = Table("Other ways to read", header)
    for name in chosen(WORKLOADS):
        workload = data.get(name)
        ways = [{}, {"schema": None, "manifest": False}, {"size": 32}]
        reads = [peers.tfrio_read(workload, **way) for way in ways]
        usual, *others = clock.read(digest([workload.columns]), *reads)
        table.add(name, *(t / usual for t in others), *peers.by_example_ratios(workload, clock))
    return table


def _two_columns(data, clock):
    workload = data.get("wide")
    two = {name: workload.columns[name] for name in ("dense_7", "sparse_99")}
    narrow = copy(workload)
    narrow.schema = {name: workload.schema[name] for name in two}
    ours, theirs = clock.versus(
        digest([two]), peers.tfrio_read(workload, columns=list(two)), peers.tensorflow_reads(narrow)
    )
    yield "`columns=` 2 of 200", ours, "TensorFlow, those 2", theirs


def _gzip(data, clock):
    for name in ("table", "tokens"):
        workload, path = data.get(name), str(data.folder / f"{name}.gz")
        expected = digest([workload.columns])

        write = partial(tfrio.write, path, workload.columns)
        if name == "table":
            set_name = data.folder / "set.gz"
            by_shard = partial(tfrio.write, set_name, workload.columns, shards=4)
            sharded, single = clock.race([by_shard, write])
            assert digest(tfrio.open(set_name).batches(1024)) == expected
            yield "write gzip `table`, 4 shards", sharded, "one file", single
        else:
            write()
        ways = peers.tensorflow_reads(workload, path, "GZIP")
        ours, theirs = clock.versus(expected, peers.tfrio_read(workload, path), ways)
        yield f"read gzip `{name}`", ours, "TensorFlow", theirs


def _compat(data, clock):
    from tfrio import compat

    for name in ("raw", "table"):
        workload = data.get(name)
        expected = digest([workload.columns])
        parse = peers.tensorflow_parser(compat, workload.schema)
        batches = compat.data.TFRecordDataset(workload.path).batch(workload.batch).map(parse)
        ways = peers.tensorflow_reads(workload)
        ours, theirs = clock.versus(expected, batches.as_numpy_iterator, ways)
        yield f"`tfrio.compat`, `{name}`", ours, "TensorFlow", theirs


def _parquet(data, clock):
    import pyarrow
    import pyarrow.parquet

    from tfrio.convert import convert

    workload = data.head("table", 20_000)
    source, ours, theirs = (
        data.folder / name for name in ("table.parquet", "from.tfrecord", "loop.tfrecord")
    )
    pyarrow.parquet.write_table(pyarrow.table(workload.columns), source)

    class Rows:
        schema = workload.schema

        @staticmethod
        def rows():
            for batch in pyarrow.parquet.ParquetFile(source).iter_batches():
                yield from batch.to_pylist()

    peers.start_tensorflow()
    ways = [partial(convert, source, ours), partial(peers.tensorflow_write, Rows, theirs)]
    converting, loop = clock.race(ways, removing(ours, theirs))
    assert ours.read_bytes() == theirs.read_bytes()
    yield "convert `table` from Parquet", converting, "TensorFlow's loop", loop


def _import(data, clock):
    compileall.compile_dir(tfrio.__path__[0], quiet=1)  # as pip does, but not when editable
    turns = [
        [in_new_process(f"import {module}")[0] for module in ("tfrio", "numpy")]
        for _ in range(clock.repeats)
    ]
    ours, numpy = map(Measured.of, zip(*turns, strict=True))
    yield "`import tfrio`", ours, "`import numpy`", numpy


def features(data, clock, chosen):
    table = Table("Features", ["Case", "tfrio s", "Beside", "× that"])
    cases = {
        "columns": _two_columns,
        "gzip": _gzip,
        "compat": _compat,
        "parquet": _parquet,
        "text": tables.text_tables,
        "pandas": tables.data_frame,
        "arrow": tables.to_arrow,
        "index": random_access.single_records,
        "import": _import,
    }
    for name in chosen(cases):
        for case, ours, peer, theirs in cases[name](data, clock):
            table.add(case, ours, peer, theirs / ours)
    return table
