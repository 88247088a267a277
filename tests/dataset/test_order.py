"""Seed, epoch and shard fix the order, and the order is well mixed."""

from collections import Counter

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import COUNT, KINDS, SEEKABLE, files_of, ids
from tfrio._read.permutation import key_of, permute


@pytest.fixture(scope="module")
def sorted_labels(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "data.tfrecord"
    tfrio.write(path, {"id": np.arange(10_000), "label": np.arange(10_000) // 5000}, shards=2)
    return tfrio.open(path)


def test_orders_are_pinned(source):
    """Saved states and repeatable experiments rest on these. They must never change."""
    assert ids(source("plain").shuffle(0))[:12] == [12, 14, 18, 0, 9, 1, 13, 21, 17, 15, 8, 6]
    assert ids(source("shards").shuffle(2**70, epoch=3).take(8)) == [17, 2, 19, 20, 13, 16, 12, 5]
    assert ids(source("bare gzip shards").shuffle(1, buffer=4))[::3] == [10, 1, 13, 9, 16, 4, 6, 17]
    assert permute(key_of(7, 0), np.arange(3), 10**12).tolist() == [
        89242824247,
        799298876012,
        879374683041,
    ]


@pytest.mark.parametrize("buffer", [None, 100])
def test_sorted_labels_are_mixed_from_the_start(sorted_labels, buffer):
    def first(seed, epoch):
        return next(sorted_labels.shuffle(seed, epoch=epoch, buffer=buffer).batches(100))

    assert 30 < first(0, 0)["label"].sum() < 70
    orders = [first(*pair)["id"].tolist() for pair in [(0, 0), (0, 0), (0, 1), (1, 0)]]
    assert orders[0] == orders[1]
    assert len({tuple(order) for order in orders}) == 3


def test_a_global_shuffle_keeps_no_trace_of_the_file_order(sorted_labels):
    order = sorted_labels.shuffle(0).read()["id"]
    assert sorted(order.tolist()) == list(range(10_000))
    for lag in (1, 2, 100):
        assert abs(np.corrcoef(order[:-lag], order[lag:])[0, 1]) < 0.04
    cells = np.bincount(np.arange(10_000) // 1000 * 10 + order // 1000)
    assert ((cells - 100) ** 2 / 100).sum() < 130  # chi-squared with 81 degrees of freedom


@pytest.mark.parametrize("count", [3, 4])
def test_every_order_of_a_few_records_is_as_likely(count):
    orders = Counter(tuple(permute(key_of(s, 0), np.arange(count), count)) for s in range(1200))
    share = 1200 / {3: 6, 4: 24}[count]
    assert len(orders) * share == 1200
    assert sum((seen - share) ** 2 / share for seen in orders.values()) < 2 * len(orders) + 10


def test_repeat_moves_to_the_next_epoch(source):
    dataset = source("shards")
    epochs = [number for epoch in (2, 3) for number in ids(dataset.shuffle(5, epoch=epoch))]
    assert ids(dataset.shuffle(5, epoch=2).repeat().take(2 * COUNT)) == epochs


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in SEEKABLE])
def test_what_cannot_seek_says_what_to_do(source, kind):
    with pytest.raises(ValueError, match="buffer="):
        source(kind).shuffle(0)
    with pytest.raises(ValueError, match="no random access"):
        source(kind)[0]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("remainder", "sizes"), [("keep", [4, 3, 3]), ("drop", [3, 3, 3]), ("pad", [4, 4, 4])]
)
def test_three_ranks_over_uneven_files(path, compression, remainder, sizes):
    with tfrio.Writer(path, max_records=7, compression=compression) as writer:
        writer.write_batch({"id": np.arange(10)})
    ranks = [ids(tfrio.open(path).shard(rank, 3, remainder=remainder)) for rank in range(3)]
    assert list(map(len, ranks)) == sizes
    assert len({number for rank in ranks for number in rank}) == min(sum(sizes), 10)


@pytest.mark.parametrize("kind", ["shards", "bare gzip shards"])
def test_sharding_by_file(source, kind):
    dataset, files = source(kind), files_of(kind)
    even, odd = files[0] + files[2], files[1] + files[3]

    def ranks(view, remainder="keep"):
        return [ids(view.shard(rank, 2, by="file", remainder=remainder)) for rank in range(2)]

    assert dataset.shard(1, 2, by="file").files == dataset.files[1::2]
    assert ranks(dataset) == [even, odd]
    assert ranks(dataset, "drop") == [even, odd[:10]]
    assert ranks(dataset, "pad") == [even + even[:3], odd]
    assert list(map(sorted, ranks(dataset.shuffle(0, buffer=3)))) == [even, odd]
    with pytest.raises(ValueError, match="there are 4"):
        dataset.shard(0, 5, by="file")
    with pytest.raises(ValueError, match="must come before"):
        dataset.take(3).shard(0, 2, by="file")


def test_an_endless_shard_starts_without_counting_the_data(path):
    tfrio.write(path, {"id": np.arange(100_000)}, compression="gzip", manifest=False)
    path.write_bytes(path.read_bytes()[:-100])
    assert next(iter(tfrio.open(path).repeat().shard(1, 2)))["id"] == [1]
