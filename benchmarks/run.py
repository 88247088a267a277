"""Run tfrio and its peers on the same files, check that their outputs agree, and print the ratios.

pip install ".[tensorflow,torch,arrow,fast]" -r benchmarks/requirements.txt
pip install --no-deps tfx-bsl
python benchmarks/run.py --corpus FOLDER
"""

import argparse
import tempfile
from pathlib import Path

import calls
import chart
import events
import growth
import jobs
import photos
import preparing
import throughput
from measure import Clock, apart
from workloads import Data

GROUPS = {
    group.__name__: group
    for group in (
        throughput.read,
        throughput.write,
        throughput.shapes,
        photos.photos,
        photos.photos_core,
        throughput.memory,
        calls.calls,
        calls.features,
        jobs.jobs,
        preparing.preparing,
        events.events,
        growth.growth,
    )
}
# The first hides packages. The second forks, which is unsafe once TensorFlow is loaded.
NEED_OWN_PROCESS = {"photos_core", "jobs"}


def run_group(name, folder, options):
    data = Data(folder, 0.01 if options.quick else 1, options.corpus, options.mnist)

    def chosen(names):
        return [name for name in names if not options.only or name in options.only]

    return GROUPS[name](data, Clock(1 if options.quick else 15), chosen)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", metavar="CASE", help="only these workloads or cases")
    parser.add_argument("--quick", action="store_true", help="small data, to check outputs only")
    parser.add_argument("--corpus", help="the folder that holds the real files")
    parser.add_argument("--mnist", help="an npz of MNIST digits, with `image` and `label`")
    parser.add_argument("--chart", default="out/benchmark.svg", help="where the chart goes")
    options = parser.parse_args()

    tables = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.groups:
            if options.quick and name not in NEED_OWN_PROCESS:  # to import TensorFlow only once
                tables[name] = run_group(name, folder, options)
            else:  # in a fresh process, so that no group warms up the next
                tables[name] = apart(run_group, name, folder, options)
            print(tables[name].markdown(), flush=True)
    if charted := [
        tables[name] for name in ("read", "shapes", "photos", "write") if name in tables
    ]:
        Path(options.chart).parent.mkdir(parents=True, exist_ok=True)
        chart.draw(charted, options.chart)


if __name__ == "__main__":
    main()
