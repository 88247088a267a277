"""Time this checkout beside another, to see whether a change cost any speed.

git worktree add ../before REVISION
python benchmarks/compare.py ../before [--corpus FOLDER] [--only WORKLOAD ...]
"""

import argparse
import copyreg
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Clock, Table, digest
from workloads import CORPUS_FILES, MAKERS, Data

import tfrio

# Each checkout runs in a process of its own, which does one job for each line that it is sent.
_WORKER = """
import collections, pickle, sys, tfrio
path, schema, batch, columns, out = pickle.load(open(sys.argv[1], "rb"))
schema = tfrio.schema.from_json(schema)
for job in sys.stdin:
    if job == "read\\n":
        collections.deque(tfrio.open(path, schema).batches(batch), 0)
    else:
        tfrio.write(out + sys.argv[2], columns, schema)
    print(flush=True)
"""

# By its public constructor, since the other checkout's private attributes may differ.
copyreg.pickle(tfrio.Ragged, lambda rows: (tfrio.Ragged, (rows.values, rows.offsets)))


def _ask(worker, job):
    print(job, file=worker.stdin, flush=True)
    assert worker.stdout.readline(), "the job failed"


def _ratios(workload, checkouts, folder):
    task, out = folder / "task.pickle", str(folder / "written")
    schema = tfrio.schema.to_json(workload.schema)
    task.write_bytes(pickle.dumps((workload.path, schema, workload.batch, workload.columns, out)))
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", _WORKER, task, str(number)],
            env=os.environ | {"PYTHONPATH": str(checkout / "src")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for number, checkout in enumerate(checkouts)
    ]
    for job in ("read", "write") if workload.columns else ("read",):
        ways = [lambda worker=worker, job=job: _ask(worker, job) for worker in workers]
        Clock(1).race(ways)  # imports happen here
        before, after = Clock(9).race(ways)
        yield before / after
    for worker in workers:
        worker.communicate()
    if workload.columns:
        first, second = (digest(tfrio.open(out + n).batches(workload.batch)) for n in "01")
        assert first == second


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("before", type=Path, help="the other checkout")
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD")
    parser.add_argument("--corpus", help="the folder that holds the real files")
    options = parser.parse_args()

    names = [
        *(name for name in MAKERS if name != "mnist"),
        *(CORPUS_FILES if options.corpus else ()),
    ]
    checkouts = [options.before.resolve(), Path(__file__).resolve().parents[1]]
    table = Table("Speed, as a multiple of the other checkout's", ["Workload", "Read", "Write"])
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or names:
            workload = Data(folder, 1, options.corpus).get(name)
            table.add(name, *_ratios(workload, checkouts, Path(folder)))
            Path(workload.path).unlink()
    print(table.markdown())


if __name__ == "__main__":
    main()
