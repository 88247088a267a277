"""Real processes that write, append to and read one dataset at once, and are sometimes killed.

Each operation is logged with its times, and the log is checked afterwards. For a long run:

    python -m tests.records.stress 10000
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import tfrio
from tests.damage.faults import AtStep, hooked

WORKERS = 3
BASE_ROWS, APPENDED_ROWS = 6, 2
KINDS = {"write": 8, "append": 35, "read": 47, "killed write": 2, "killed append": 8}
LAYOUTS = {
    "single": ("data.tfrecord", [None]),
    "sharded": ("data.tfrecord", [2, 3]),
    "numbered": ("data_{shard:02d}.tfrecord", [2, 3]),
    "changing": ("data.tfrecord", [None, 2]),
}


def rows(token, count):
    """Without their manifest, these come back as bytes and as flat lists."""
    return {"token": np.full(count, token, np.uint64), "m": np.ones((count, 2, 2), np.float32)}


def change(path, kind, token, shards):
    if "append" in kind:
        tfrio.write(path, rows(token, APPENDED_ROWS), append=True)
    else:
        tfrio.write(path, rows(token, BASE_ROWS), shards=shards)


def tokens_in(path, chance):
    source = chance.choice([path, path, path.parent, path.with_name("data*")])
    dataset = tfrio.open(source, threads=1)
    batch = dataset.read() if chance.random() < 0.5 else dataset[np.arange(len(dataset))]
    assert (batch["token"].dtype, batch["m"].shape[1:]) == (np.uint64, (2, 2)), batch
    return batch["token"].tolist()


def in_child(job):
    if child := os.fork():
        return child
    status = 1
    try:
        job()
        status = 0
    except tfrio.Error:
        status = 2
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def operate(path, kind, token, shard_counts, chance):
    """The outcome: the tokens that were read, "done", "error" or "killed"."""
    shards = chance.choice(shard_counts)
    if "killed" in kind:
        steps = 30 if shard_counts == [None] else 70  # a little more than a write takes
        kill = AtStep(chance.randrange(steps), lambda: signal.raise_signal(signal.SIGKILL))

        def doomed():
            with hooked(kill):
                change(path, kind, token, shards)

        return {0: "done", 2: "error", -signal.SIGKILL: "killed"}[exit_code(in_child(doomed))]
    try:
        if kind == "read":
            return tokens_in(path, chance)
        change(path, kind, token, shards)
    except tfrio.Error:
        return "error"
    return "done"


def work(path, shard_counts, tokens, seed, log):
    warnings.simplefilter("ignore")  # of the files that a killed writer left
    chance, events = random.Random(seed), []
    for token in tokens:
        [kind] = chance.choices(list(KINDS), list(KINDS.values()))
        start = time.monotonic()
        outcome = operate(path, kind, token, shard_counts, chance)
        events.append([kind, token, start, time.monotonic(), outcome])
    log.write_text(json.dumps(events))


def check(events):
    """Returns how often each outcome was seen, and each promise put to the test."""
    counts = Counter(f"{kind}: {o if isinstance(o, str) else 'done'}" for kind, *_, o in events)
    writes = {token: (start, end) for kind, token, start, end, _ in events if "write" in kind}
    appends = {token: rest for kind, token, *rest in events if "append" in kind}
    returned = [
        (t, start, end) for t, (start, end, outcome) in appends.items() if outcome == "done"
    ]
    assert not counts["write: error"]
    for kind, _, start, end, found in events:
        if kind != "read" or found == "error":
            continue
        # One whole write, and then whole appends, each once and none that was refused.
        added = found[BASE_ROWS::APPENDED_ROWS]
        assert found == [found[0]] * BASE_ROWS + np.repeat(added, APPENDED_ROWS).tolist(), found
        assert found[0] == 0 or found[0] in writes, found
        assert len(set(added)) == len(added), found
        assert all(appends[token][2] != "error" for token in added), found
        # An append that has returned is there, unless a write may have replaced it since.
        last_write = max((e for s, e in writes.values() if s < end), default=0)
        due = {token for token, s, e in returned if last_write < s and e < start}
        assert due <= set(added), (due, found)
        counts["appends found again"] += len(due)
    return counts


def run(folder, layout, operations, seed):
    name, shard_counts = LAYOUTS[layout]
    path = folder / "dataset" / name
    change(path, "write", 0, shard_counts[0])
    logs = [folder / f"log-{worker}" for worker in range(WORKERS)]
    children = [
        in_child(
            lambda n=n: work(
                path, shard_counts, range(n + 1, operations + 1, WORKERS), f"{seed} {n}", logs[n]
            )
        )
        for n in range(WORKERS)
    ]
    assert list(map(exit_code, children)) == [0] * WORKERS
    counts = check([event for log in logs for event in json.loads(log.read_text())])
    change(path, "write", 0, shard_counts[0])
    assert len(os.listdir(path.parent)) == (shard_counts[0] or 1) + 1, os.listdir(path.parent)
    return counts


if __name__ == "__main__":
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as scratch:
            counts = run(Path(scratch), layout, int(sys.argv[1]) // len(LAYOUTS), seed=1)
            print(layout, dict(sorted(counts.items())), flush=True)
