"""The ways that people really call a reader."""

import compileall
from copy import copy

import peers
from measure import Table, digest, in_new_process

import tfrio

WORKLOADS = ["raw", "digits", "small", "table", "tokens", "embedding", "large"]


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
    [whole] = clock.read(digest([workload.columns]), peers.tfrio_read(workload))
    yield "`columns=` 2 of 200", ours, "all 200", whole
    yield "`columns=` 2 of 200", ours, "TensorFlow, those 2", theirs


def _gzip(data, clock):
    for name in ("table", "tokens"):
        workload, path = data.get(name), str(data.folder / f"{name}.gz")
        expected = digest([workload.columns])

        def write(shards=None, path=path, workload=workload):
            tfrio.write(path, workload.columns, shards=shards)

        if name == "table":
            sharded = clock.time(lambda: write(4))
            assert digest(tfrio.open(path).batches(1024)) == expected
            yield "write gzip `table`, 4 shards", sharded, "one file", clock.time(write)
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

    workload = data.get("table")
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
    converting = clock.time(lambda: convert(source, ours), lambda: ours.unlink(missing_ok=True))
    loop = clock.time(lambda: peers.tensorflow_write(Rows, theirs))
    assert ours.read_bytes() == theirs.read_bytes()
    yield "convert `table` from Parquet", converting, "TensorFlow's loop", loop


def _import(data, clock):
    compileall.compile_dir(tfrio.__path__[0], quiet=1)  # as pip does, but not when editable
    turns = [
        [in_new_process(f"import {module}")[0] for module in ("tfrio", "numpy")]
        for _ in range(clock.repeats)
    ]
    ours, numpy = map(min, zip(*turns, strict=True))
    yield "`import tfrio`", ours, "`import numpy`", numpy


def features(data, clock, chosen):
    table = Table("Features", ["Case", "tfrio s", "Beside", "Its s", "× that"])
    cases = {
        "columns": _two_columns,
        "gzip": _gzip,
        "compat": _compat,
        "parquet": _parquet,
        "import": _import,
    }
    for name in chosen(cases):
        for case, ours, peer, theirs in cases[name](data, clock):
            table.add(case, ours, peer, theirs, theirs / ours)
    return table
