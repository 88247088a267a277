"""Reading batches and writing columns, beside every peer."""

import filecmp
from functools import partial
from pathlib import Path

import peers
from measure import Table, digest, in_new_process, removing
from workloads import CORPUS_FILES

import tfrio

READS = ["raw", "digits", "small", "table", "mixed", "tokens", "embedding", "large", "png"]
WRITES = ["raw", "digits", "small", "table", "tokens", "embedding", "large"]
OTHER_SHAPES = ["sequences", "strings"]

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
    ours, theirs = clock.versus(digest(ways[0]()), peers.tfrio_read(workload), ways)
    return ours, theirs / ours


def read(data, clock, chosen):
    table = Table("Reading batches", ["Workload", "tfrio s", "× TensorFlow", "Floor s"])
    for name in chosen(READS + ["mnist"] * bool(data.mnist)):
        workload = data.get(name)
        [floor] = clock.race([partial(peers.floor, workload.path)])
        table.add(name, *_beside_tensorflow(workload, clock), floor)
    return table


def memory(data, clock, chosen):
    table = Table("Peak memory while reading batches", ["Workload", "tfrio MB", "TensorFlow MB"])
    for name in chosen(["raw", "mixed", "tokens", "large"] if data.scale == 1 else ["raw"]):
        reads = ("tfrio_read(workload)", "tensorflow_reads(workload)[0]")
        table.add(name, *(_peak(data.get(name), way) for way in reads))
    return table


def shapes(data, clock, chosen):
    table = Table(
        "Reading other shapes, and real files",
        ["Workload", "tfrio s", "× TensorFlow"],
    )
    for name in chosen([*OTHER_SHAPES, *(CORPUS_FILES if data.corpus else ())]):
        table.add(name, *_beside_tensorflow(data.get(name), clock))
    return table


def write(data, clock, chosen):
    header = ["Workload", "tfrio s", "× TensorFlow", "Writer.write × TensorFlow"]
    table = Table("Writing", header)
    peers.start_tensorflow()
    for name in chosen([*WRITES, *OTHER_SHAPES, "photo-jpeg", "photo-png"]):
        table.add(name, *_write_times(data.get(name), data.folder, clock))
    return table


def _write_times(workload, folder, clock):
    paths = [Path(folder, f"{way}.written") for way in ("columns", "examples", "theirs")]

    def by_example():
        with tfrio.Writer(paths[1], workload.schema) as writer:
            for row in workload.rows():
                writer.write(row)

    by_columns = partial(tfrio.write, paths[0], workload.columns, workload.schema)
    jobs = [by_columns, by_example, partial(peers.tensorflow_write, workload, paths[2])]
    columns, examples, loop = clock.race(jobs, removing(*paths))

    assert filecmp.cmp(paths[0], paths[1], shallow=False)
    if isinstance(image := workload.schema.get("image"), tfrio.Image):
        # Two encoders make different bytes of the same pixels.
        ours, theirs = (tfrio.read(path, workload.schema)["image"] for path in paths[1:])
        assert abs(ours.astype("int16") - theirs).mean() <= (3 if image.format == "jpeg" else 0)
    else:
        assert filecmp.cmp(paths[0], paths[2], shallow=False)
    for path in paths:
        path.unlink()
    return columns, loop / columns, loop / examples
