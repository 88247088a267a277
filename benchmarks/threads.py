"""What more threads gain in reading. It needs no peer, so it runs on free-threaded Python too.

python benchmarks/threads.py [--quick]
"""

import os
import sys
import tempfile

from measure import Clock, Table, digest
from workloads import Data

import tfrio


def main():
    is_quick = "--quick" in sys.argv
    cores = os.cpu_count()
    table = Table(sys.version, ["Workload", "One thread, s", f"{cores} threads: × one"])
    with tempfile.TemporaryDirectory() as folder:
        data = Data(folder, 0.01 if is_quick else 1, None)
        for name in ("raw", "small", "table", "mixed", "tokens", "sequences", "strings"):
            workload = data.get(name)
            views = [tfrio.open(workload.path, threads=threads) for threads in (1, cores)]
            ways = [lambda view=view, size=workload.batch: view.batches(size) for view in views]
            one, more = Clock(1 if is_quick else 15).read(digest([workload.columns]), *ways)
            table.add(name, one, one / more)
    print(table.markdown())


if __name__ == "__main__":
    main()
