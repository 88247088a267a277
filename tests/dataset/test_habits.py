"""How a dataset presents itself, and how it behaves after a fork or with other integer widths."""

import os
import subprocess
import sys
import warnings
from unittest import mock

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import ids


def test_the_repr_tells_the_files_views_count_and_fields(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfrio.write("a.tfrecord", {"id": np.arange(1500)})
    dataset = tfrio.open("a.tfrecord", {"id": tfrio.Array("int64")})
    assert repr(dataset.shuffle(3).take(1200)) == (
        "<tfrio.Dataset of 'a.tfrecord'.shuffle(3).take(1200), 1,200 records, "
        """with {'id': Array("int64")}>"""
    )
    bare = tfrio.open("a.tfrecord", manifest=False, columns=["id"])
    assert repr(bare.repeat()) == (
        "<tfrio.Dataset of 'a.tfrecord'.repeat(), endless, with no schema and columns=['id']>"
    )


def test_the_repr_differs_between_views(source):
    dataset = source("shards")
    views = [
        dataset,
        *(dataset.shuffle(0), dataset.shuffle(1), dataset.shuffle(0, epoch=1)),
        *(dataset.shuffle(0, buffer=size) for size in (2, 3)),
        *(dataset.take(3), dataset.skip(3), dataset.repeat(2), dataset.filter(len)),
        *(dataset.shard(n, 2, by=by) for n in (0, 1) for by in ("file", "record")),
        dataset.shard(0, 2, remainder="pad"),
        *(
            tfrio.mix([dataset, dataset], [1, n], seed=seed, until="first")
            for n in (1, 2)
            for seed in (0, 1)
        ),
        *dataset.splits(300),
        tfrio.open([dataset.files[n] for n in (0, 2, 1, 3)], dataset.schema),
    ]
    assert len(set(map(repr, views))) == len(views)


def test_the_repr_is_the_same_in_every_process(source):
    """Neither addresses, hash seeds nor counts that were learnt on the way may be in it."""
    files = source("bare shards").files
    code = f"tfrio.open({files!r}, 'auto').filter(lambda batch: batch['id'] > 3).shuffle(0)"
    view = eval(code)
    view[0]
    command = [sys.executable, "-c", f"import tfrio; print({code})"]
    assert subprocess.check_output(command, text=True).strip() == repr(view)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("map", "transform"), ("batch", "batches"), ("head", "take"), ("prefetch", "threads=")],
)
def test_other_libraries_methods_say_what_to_use(source, name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(source("plain"), name)
    assert not hasattr(source("plain"), "anything")


def test_errors_about_random_access_mention_the_cache(source):
    for call in (lambda view: view[0], lambda view: view.shuffle(0)):
        with pytest.raises(ValueError, match="cache="):
            call(source("gzip"))
        with pytest.raises(ValueError, match="through a buffer") as caught:
            call(source("plain").shuffle(0, buffer=2))
        assert "cache=" not in str(caught.value)


def test_the_first_records_need_only_the_first_files_copy(source, tmp_path):
    dataset = source("bare gzip shards", cache=tmp_path)
    assert len(list(dataset.take(3))) == 3
    assert len(list(tmp_path.iterdir())) == 1
    assert len(dataset) == 23


@pytest.mark.posix
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("start", [iter, tfrio.Dataset.records, lambda view: view.batches(1)])
def test_a_forked_child_cannot_go_on_and_leaves_its_parent_unharmed(path, threads, start):
    import signal

    tfrio.write(path, {"x": np.zeros((200, 60_000), np.uint8)})
    dataset = tfrio.open(path, threads=threads)
    items = start(dataset)
    for _ in range(10):
        next(items)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            list(items)
        except tfrio.Error as error:
            os._exit("forked" not in str(error) or len(dataset.read()["x"]) != 200)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert len(list(items)) == 190


def test_orders_do_not_depend_on_the_width_of_default_integers(source):
    """On Windows, numpy 1.26 makes int32 arrays by default."""

    def orders():
        plain, gzip = source("shards"), source("bare gzip shards")
        views = [
            gzip.shuffle(0, buffer=4),
            plain.shuffle(0),
            tfrio.mix([plain, gzip], seed=0, until="first"),
        ]
        return [*map(ids, views), ids(plain.shuffle(0).repeat().skip(2**31 - 2).take(4))]

    def arange(*arguments, dtype=np.int32, usual=np.arange):
        return usual(*arguments, dtype=dtype)

    with mock.patch("numpy.arange", arange):
        narrow = orders()
    assert narrow == orders()
