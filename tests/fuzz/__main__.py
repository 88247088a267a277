"""A long run of the fuzzer, under limits of memory and time: python -m tests.fuzz pngs 100000"""

import argparse
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from tests.fuzz.rounds import TARGETS, run_round

ADDRESS_SPACE = 1500 << 20
CPU_SECONDS_A_ROUND = 10


def hang(number, frame):
    raise AssertionError("a hang")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first-round", type=int, default=0)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    signal.signal(signal.SIGVTALRM, hang)

    cases, number, findings = 0, arguments.first_round, 0
    with tempfile.TemporaryDirectory() as folder:
        while cases < arguments.cases and findings < 100:
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_A_ROUND)
            try:
                cases += run_round(arguments.target, number, Path(folder))
            except Exception as error:
                findings += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(f"round {number}: {error!r:.200} at {place.filename}:{place.lineno}")
            number += 1
    print(f"{arguments.target}: {cases} cases passed, {findings} rounds failed")
    return bool(findings)


sys.exit(main())
