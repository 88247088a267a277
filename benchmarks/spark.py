"""The Spark data source beside Spark's own Parquet, on one core and on two. Linux only.

    python benchmarks/spark.py [--quick]

A read goes to Spark's "noop" sink, which takes every value of every row. A write gets its rows
from Parquet, whichever format it writes. A session is pinned to its cores, JVM and Python together.
The records go from TFRecord through Parquet and back, and must come out as they went in.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import workloads
from pyspark.sql import SparkSession

import tfrio
import tfrio.spark

# What makes the rows, how many of them, and the Spark schema if it is not the manifest's.
CASES = {
    "`table`": (workloads.table, 1_000_000, None),
    "`raw` as `binary`": (workloads.raw, 250_000, "image binary, label long"),
    "`raw` as `array<smallint>`": (workloads.raw, 20_000, None),
}
TASKS = 8
WARM_UP_SHARE = 20  # a twentieth of the rows, untimed, lets the JVM compile its loops
PLANNED_FILES = 2000


def generate(path, make, rows):
    rng = np.random.default_rng(0)
    with tfrio.Writer(path) as writer:
        for start in range(0, rows, 50_000):
            writer.write_batch(make(rng, min(50_000, rows - start)).columns)


def digest(source):
    """The same for the same records, in any order."""
    return sorted(map(zlib.crc32, tfrio.open(source).records()))


def cpu_seconds():
    """Of this process and all those under it, living or not."""
    parents, ticks = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            process = int(stat.parent.name)
            parents[process], ticks[process] = int(fields[1]), sum(map(int, fields[11:15]))
    ours = [os.getpid()]
    for process in ours:
        ours += [child for child, parent in parents.items() if parent == process]
    return sum(map(ticks.get, ours)) / os.sysconf("SC_CLK_TCK")


def run_jobs(spark, source, schema):
    """Each job's seconds and CPU seconds."""
    parquet, out = str(source.parent / "parquet"), source.parent / "out"

    def from_tfrecord():
        reader = spark.read.format("tfrecord").option(
            "splitBytes", source.stat().st_size // TASKS + 1
        )
        return (reader.schema(schema) if schema else reader).load(str(source))

    def from_parquet():
        return spark.read.parquet(parquet)

    if not os.path.exists(parquet):
        from_tfrecord().write.parquet(parquet)
    size = sum(file.stat().st_size for file in Path(parquet).iterdir())
    spark.conf.set("spark.sql.files.maxPartitionBytes", size // TASKS + (1 << 20))
    jobs = {
        ("read", "TFRecord"): (from_tfrecord, "noop"),
        ("read", "Parquet"): (from_parquet, "noop"),
        ("write", "Parquet"): (from_parquet, "parquet"),
        ("write", "TFRecord"): (from_parquet, "tfrecord"),
    }
    times = {}
    for job, (read, sink) in jobs.items():
        shutil.rmtree(out, ignore_errors=True)
        cpu, start = cpu_seconds(), time.perf_counter()
        read().write.format(sink).mode("overwrite").save(str(out))
        times[job] = time.perf_counter() - start, cpu_seconds() - cpu
    assert digest(out) == digest(source), f"the records of {source} changed"
    shutil.rmtree(out)
    return times


def session(cores, sources):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.sql.files.openCostInBytes": "0",
    }
    with SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        tfrio.spark.register(spark)
        # A case's last source is the one that counts.
        return {name: run_jobs(spark, source, CASES[name][2]) for name, source in sources}


def planning_seconds(folder):
    """What the driver spends on each file of a dataset that has a manifest."""
    tfrio.write(
        folder / "many.tfrecord", {"id": np.arange(50 * PLANNED_FILES)}, shards=PLANNED_FILES
    )
    start = time.process_time()
    splits = tfrio.open(folder).splits(1 << 12)
    seconds = time.process_time() - start
    assert sum(map(len, splits)) == 50 * PLANNED_FILES
    return seconds / PLANNED_FILES


def report(sources, one, two):
    print(
        "| Job | Rows | MB | 1 core, s | 2 cores, s | Speed-up | MB per CPU-second "
        "| Parquet, 1 core, s | Parquet, 2 cores, s |"
    )
    print("|---" * 9 + "|")
    for name, source in dict(sources).items():
        rows, megabytes = len(tfrio.open(source)), source.stat().st_size / 1e6
        for verb in ("read", "write"):
            (alone, _), (paired, cpu) = (times[name][verb, "TFRecord"] for times in (one, two))
            parquet = " | ".join(f"{times[name][verb, 'Parquet'][0]:.1f}" for times in (one, two))
            print(
                f"| {verb} {name} | {rows:,} | {megabytes:,.0f} | {alone:.1f} | {paired:.1f} "
                f"| {alone / paired:.2f} | {megabytes / cpu:.0f} | {parquet} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="few rows: a check, not a measure")
    is_quick = parser.parse_args().quick
    shares = [200] if is_quick else [WARM_UP_SHARE, 1]
    with tempfile.TemporaryDirectory() as folder:
        sources = []
        for number, (name, (make, rows, _)) in enumerate(CASES.items()):
            for share in shares:
                sources.append((name, Path(folder, f"{number}-{share}", "source.tfrecord")))
                generate(sources[-1][1], make, rows // share)
        times = {}
        for cores in (2,) if is_quick else (2, 1):  # the first also makes the Parquet files
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                times[cores] = process.submit(session, cores, sources).result()
        if not is_quick:
            report(sources, times[1], times[2])
        print(f"\nPlanning takes {planning_seconds(Path(folder, 'many')) * 1e3:.2f} ms a file.")


if __name__ == "__main__":
    main()
