"""Timing, checking that outputs agree, and the tables of results."""

import gc
import multiprocessing
import subprocess
import sys
import time
from collections import defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from crc32c import crc32c

import tfrio

_LEAST_ROUNDS = 3
_ENOUGH_SECONDS = 6.0


class Measured(float):
    """The median of some `runs`. Dividing two of them divides run by run, which gives a `Ratio`."""

    @classmethod
    def of(cls, runs):
        median = cls(np.median(runs))
        median.runs = list(runs)
        return median

    def __truediv__(self, other):
        return Ratio.of([mine / its for mine, its in zip(self.runs, other.runs, strict=True)])

    def __str__(self):
        return f"{float(self):.3g}"


class Ratio(Measured):
    """Shown with the first and third quartiles of its runs."""

    def __str__(self):
        digits = 0 if self >= 20 else 1 if self >= 2 else 2
        low, high = np.percentile(self.runs, [25, 75])
        return f"{self:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"


class Clock:
    """Runs rounds for six seconds: at least three, and at most `repeats`."""

    def __init__(self, repeats):
        self.repeats = repeats

    def race(self, jobs, before=None):
        """Each job's time. They take turns, so that a busy spell slows them alike.

        Args:
            before: Deletes a job's output. Such jobs first run once untimed, as reads do when
                they are checked: a virtual machine is slow to fill memory for the first time.
        """
        for number, job in enumerate(jobs if before and self.repeats > 1 else ()):
            before(number)
            job()
        times = [[] for _ in jobs]
        for done in range(self.repeats):
            if done >= _LEAST_ROUNDS and sum(map(sum, times)) > _ENOUGH_SECONDS:
                break
            for number, job in enumerate(jobs):
                if before:
                    before(number)
                gc.collect(1)
                start = time.perf_counter()
                job()
                times[number].append(time.perf_counter() - start)
        return list(map(Measured.of, times))

    def read(self, expected, *ways):
        """The time of each way to iterate, once it has given the `expected` digest."""
        for way in ways:
            if (found := digest(way(), expected)) != expected:
                raise AssertionError(f"the outputs differ: {found} and {expected}")
        return self.race([lambda way=way: deque(way(), 0) for way in ways])

    def versus(self, expected, ours, theirs):
        """The time of our way to iterate, and that of the best of theirs."""
        first, *others = self.read(expected, ours, *theirs)
        return first, min(others)


def removing(*paths):
    """For `Clock.race`: before each job, delete the file that it writes."""
    return lambda number: Path(paths[number]).unlink(missing_ok=True)


def _chunks(value):
    """A feature's values as bytes, however the reader holds them."""
    if isinstance(value, bytes):
        return [value]
    if isinstance(value, tuple):
        return _chunks(value[0])
    if isinstance(value, tfrio.Ragged):
        return _chunks(value.values)
    array = np.asarray(value, object if isinstance(value, list) else None)
    if array.dtype == object:
        return array.ravel().tolist()
    return [array.astype(np.int64).tobytes() if array.dtype.kind == "i" else array.tobytes()]


def digest(items, like=None):
    """For each feature of some batches or examples, a checksum of its values in order.

    If `like` is a digest of `unordered`, so is this one.
    """
    if isinstance(like, Unordered):
        return unordered(items)
    sums = defaultdict(int)
    for item in items:
        for name, value in item.items():
            sums[name] = crc32c(b"".join(_chunks(value)), sums[name])
    return dict(sums)


class Unordered(dict):
    pass


def unordered(items):
    """For each feature, how often each byte occurs in its values, which shuffling leaves alone."""
    counts = defaultdict(int)
    for item in items:
        for name, value in item.items():
            content = np.frombuffer(b"".join(_chunks(value)), np.uint8)
            counts[name] = counts[name] + np.bincount(content, minlength=256)
    return Unordered({name: found.tolist() for name, found in counts.items()})


def apart(function, *arguments):
    """Call a function in a fresh process. `tfrecord` and TensorFlow cannot be loaded in one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_usual_start_method, function, *arguments).result()


def _with_usual_start_method(function, *arguments):
    multiprocessing.set_start_method(None, force=True)
    return function(*arguments)


def in_new_process(code):
    """The seconds that `code` takes in a fresh interpreter, and that process's peak megabytes."""
    script = (
        f"import time; start = time.perf_counter()\n{code}\n"
        "seconds = time.perf_counter() - start\n"
        "print(seconds, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, kilobytes = done.stdout.split()[-2:]
    return float(seconds), int(kilobytes) / 1024


@dataclass
class Table:
    """Rows are shown as they come, since a full run takes minutes."""

    title: str
    header: list
    rows: list = field(default_factory=list)

    def add(self, *cells):
        self.rows.append(cells)
        print(self.title, _line(cells), file=sys.stderr, flush=True)

    def markdown(self):
        lines = [_line(self.header), "|" + "---|" * len(self.header), *map(_line, self.rows)]
        return f"### {self.title}\n\n" + "\n".join(lines) + "\n"


def _line(cells):
    return "| " + " | ".join(f"{c:.3g}" if type(c) is float else str(c) for c in cells) + " |"
