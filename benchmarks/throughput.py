"""Reading batches and writing columns, beside every peer."""

import filecmp
from pathlib import Path

import peers
from measure import Table, digest, in_new_process
from workloads import CORPUS_FILES

import tfrio

READS = ["raw", "digits", "small", "table", "mixed", "tokens", "embedding", "large", "png"]
WRITES = ["raw", "digits", "small", "table", "tokens", "embedding", "large"]
OTHER_SHAPES = ["sequences", "strings", "photo-jpeg", "photo-png"]

_STREAM = """
import collections, types, peers, tfrio
schema = tfrio.schema.from_json({schema!r})
workload = types.SimpleNamespace(path={path!r}, batch={batch}, schema=schema)
collections.deque(peers.{read}(), 0)
"""


def _peak(workload, read):
    schema = tfrio.schema.to_json(workload.schema)
    code = _STREAM.format(path=workload.path, batch=workload.batch, schema=schema, read=read)
    return round(in_new_process(code)[1])


def _beside_tensorflow(workload, clock):
    ways = peers.tensorflow_reads(workload)
    expected = digest(ways[0]())
    return expected, clock.read(expected, peers.tfrio_read(workload)), clock.read(expected, *ways)


def read(data, clock, chosen):
    header = [
        "Workload",
        "tfrio s",
        "TensorFlow s",
        "× TensorFlow",
        "× tfrecord",
        "× tfrecord-lite",
        "Floor s",
    ]
    table = Table("Reading batches", header)
    for name in chosen(READS):
        workload = data.get(name)
        expected, ours, theirs = _beside_tensorflow(workload, clock)
        others = ["", ""]  # they do not decode images
        if name != "png":
            others = [
                seconds / ours for seconds in peers.by_example_times(workload, clock, expected)
            ]
        floor = clock.time(lambda: peers.floor(workload.path))  # noqa: B023
        table.add(name, ours, theirs, theirs / ours, *others, floor)
    return table


def memory(data, clock, chosen):
    table = Table("Peak memory while reading batches", ["Workload", "tfrio MB", "TensorFlow MB"])
    for name in chosen(READS if data.scale == 1 else READS[:1]):
        reads = ("tfrio_read(workload)", "tensorflow_reads(workload)[0]")
        table.add(name, *(_peak(data.get(name), way) for way in reads))
    return table


def shapes(data, clock, chosen):
    table = Table(
        "Reading other shapes, and real files",
        ["Workload", "tfrio s", "TensorFlow s", "× TensorFlow"],
    )
    for name in chosen([*OTHER_SHAPES, *(CORPUS_FILES if data.corpus else ())]):
        _, ours, theirs = _beside_tensorflow(data.get(name), clock)
        table.add(name, ours, theirs, theirs / ours)
    return table


def write(data, clock, chosen):
    header = ["Workload", "tfrio s", "TensorFlow s", "× TensorFlow", "Writer.write × TensorFlow"]
    table = Table("Writing", header)
    for name in chosen(WRITES + OTHER_SHAPES):
        table.add(name, *_write_times(data.get(name), data.folder, clock))
    return table


def _write_times(workload, folder, clock):
    ours, theirs = Path(folder, "ours.tfrecord"), Path(folder, "theirs.tfrecord")
    image = workload.schema.get("image")

    def by_example():
        with tfrio.Writer(ours, workload.schema) as writer:
            for row in workload.rows():
                writer.write(row)

    def checked_time(job):
        seconds = clock.time(job, lambda: ours.unlink(missing_ok=True))
        if isinstance(image, tfrio.Image):  # two encoders make different bytes of the same pixels
            mine, other = (
                tfrio.read(path, workload.schema)["image"].astype(int) for path in (ours, theirs)
            )
            assert abs(mine - other).mean() <= (3 if image.format == "jpeg" else 0)
        else:
            assert filecmp.cmp(ours, theirs, shallow=False), "the files differ"
        return seconds

    loop = clock.time(
        lambda: peers.tensorflow_write(workload, theirs), lambda: theirs.unlink(missing_ok=True)
    )
    columns = checked_time(lambda: tfrio.write(ours, workload.columns, workload.schema))
    return columns, loop, loop / columns, loop / checked_time(by_example)
