"""Order, failure and memory, on real processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import tfrio
from tests.support import assert_same, example, framed
from tfrio._transform import processes
from tfrio._transform.processes import worker_pool


@pytest.fixture
def source(path):
    tfrio.write(path, {"id": np.arange(100)}, shards=3)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "out.tfrecord"


@pytest.mark.posix
def test_order_and_batches_do_not_depend_on_workers(source, out):
    def fn(batch):
        time.sleep(0.02 * (batch["id"][0] == 0))
        return batch | {"first": batch["id"][0], "process": os.getpid()}

    for workers in (1, 3):
        tfrio.transform(source, out, fn, batch_size=7, workers=workers)
        found = tfrio.read(out)
        assert found["id"].tolist() == list(range(100))
        assert found["first"].tolist() == [i - i % 7 for i in range(100)]
        assert len(set(found["process"])) == workers
    assert not multiprocessing.active_children()


def test_by_default_a_function_keeps_its_state(source, out):
    seen = []
    tfrio.transform(source, out, lambda b: seen.extend(b["id"]) or {"n": len(seen)}, batch_size=40)
    assert seen == list(range(100))
    assert tfrio.read(out)["n"].tolist() == [40, 80, 100]


def test_a_write_in_place_that_fails_can_be_resumed(path, out):
    columns = {"id": np.arange(9), "image": np.ones((9, 4, 4), np.uint8)}
    tfrio.write(path, columns)
    source, options = tfrio.open(path), {"batch_size": 2, "atomic": False}
    with pytest.raises(ZeroDivisionError):
        tfrio.transform(source, out, lambda b: 1 / 0 if 4 in b["id"] else b, **options)
    done = tfrio.open(out).count()
    assert done == 4
    tfrio.transform(source.skip(done), out, dict, append=True, **options)
    assert_same(tfrio.read(out), columns)


@pytest.mark.posix
def test_a_view_is_resharded(source, out, capsys):
    view = tfrio.open(source).shuffle(1).take(50)
    tfrio.transform(view, out, lambda b: b["id"] % 2 == 0, workers=2, shards=4, progress=True)
    expected = [i for i in view.read()["id"] if i % 2 == 0]
    assert tfrio.read(out)["id"].tolist() == expected
    sizes = [len(tfrio.open(file)) for file in tfrio.open(out).files]
    assert sizes == [len(part) for part in np.array_split(expected, 4)]
    assert "100%" in capsys.readouterr().err


@pytest.mark.posix
def test_a_dataset_can_replace_itself(source):
    tfrio.transform(source, source, lambda b: {"id": b["id"] + 1}, workers=2, max_records=60)
    assert tfrio.read(source)["id"].tolist() == list(range(1, 101))
    assert len(tfrio.open(source).files) == 2


class Unsendable(Exception):
    def __init__(self):
        super().__init__("held a lock")
        self.lock = threading.Lock()


def throw(error):
    raise error


@pytest.mark.posix
@pytest.mark.parametrize(
    ("fail", "kind", "text"),
    [
        (lambda: 1 / 0, ZeroDivisionError, r"(?s)Traceback.*1 / 0.*starts with record 16 of"),
        (lambda: throw(Unsendable()), tfrio.Error, "Unsendable: held a lock"),
        (lambda: next(iter([])), RuntimeError, "StopIteration"),
        (lambda: sys.exit(0), tfrio.Error, "SystemExit"),
        (lambda: os._exit(0), tfrio.Error, "exited with status 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), tfrio.Error, "killed by signal 9"),
    ],
)
def test_a_failed_worker_leaves_the_old_dataset(source, out, fail, kind, text):
    tfrio.write(out, {"old": [1]})
    before = {file: file.read_bytes() for file in out.parent.iterdir()}
    with pytest.raises(kind, match=text):
        tfrio.transform(
            source, out, lambda b: fail() if 50 in b["id"] else b, batch_size=10, workers=2
        )
    assert {file: file.read_bytes() for file in out.parent.iterdir()} == before
    assert not multiprocessing.active_children()


@pytest.mark.posix
def test_a_slow_batch_does_not_let_the_others_pile_up():
    taken = []

    def items():
        for item in range(200):
            taken.append(item)
            yield item

    with worker_pool(lambda item: time.sleep(0.2 * (item == 0)) or item, 2) as results_of:
        leads = [len(taken) - result for result in results_of(items())]
    assert len(leads) == 200
    assert max(leads) < 10


@pytest.mark.posix
def test_workers_draw_different_random_numbers(source, out):
    np.random.seed(0)
    tfrio.transform(
        source, out, lambda b: {"r": [np.random.randint(2**62)]}, batch_size=25, workers=2
    )
    assert len(set(tfrio.read(out)["r"])) == 4


@pytest.mark.posix
def test_a_workers_warning_comes_once(source, out):
    def fn(batch):
        warnings.warn("take care", stacklevel=1)
        return batch

    with pytest.warns(UserWarning, match="take care") as caught:
        tfrio.transform(source, out, fn, batch_size=10, workers=2)
    assert sum(warning.category is UserWarning for warning in caught) == 1


@pytest.mark.posix
def test_a_bad_record_is_located_or_skipped(path, out):
    path.write_bytes(framed(example(id=[0]), example(id=[1]), example(id=[b"x"]), example(id=[3])))
    schema = {"id": tfrio.Array("int64", encoding="list")}
    with pytest.raises(tfrio.SchemaError) as caught:
        tfrio.transform(tfrio.open(path, schema), out, lambda b: b, batch_size=2, workers=2)
    assert (caught.value.path, caught.value.record) == (str(path), 2)
    lost = []
    source = tfrio.open(path, schema, on_error=lost.append)
    tfrio.transform(source, out, lambda b: b, batch_size=2, workers=2)
    assert tfrio.read(out)["id"].tolist() == [0, 1, 3]
    assert len(lost) == 1


@pytest.mark.slow
def test_spawned_workers_need_a_function_that_pickles(source, out, monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none=False: "spawn")
    with pytest.raises(tfrio.Error, match="top level of a module, or pass workers=1"):
        tfrio.transform(source, out, lambda b: b, workers=2)
    tfrio.transform(source, out, dict, batch_size=30, workers=2)
    assert tfrio.read(out)["id"].tolist() == list(range(100))


@pytest.mark.posix
def test_workers_that_stand_still_are_reported(source, out, monkeypatch):
    monkeypatch.setattr(processes, "_PATIENCE", 0.05)
    with pytest.warns(UserWarning, match="doing no work.*workers=1"):
        tfrio.transform(source, out, lambda b: time.sleep(0.6) or b, workers=2)
    assert len(tfrio.open(out)) == 100


@pytest.mark.slow
def test_a_spawning_script_with_no_main_guard_is_told_so(source, out, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, sys, tfrio\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "tfrio.transform(*sys.argv[1:], dict, workers=2)"
    )
    done = subprocess.run(
        [sys.executable, script, source, out], input="", capture_output=True, text=True
    )
    assert '__name__ == "__main__"' in done.stderr.splitlines()[-1]
