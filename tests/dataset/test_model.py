"""Composed views equal the same operations on a list, whatever the storage, blocks and threads."""

import json
import pickle
from functools import partial
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tfrio
from tests.dataset import model
from tests.dataset.sources import KINDS, SEEKABLE, files_of, ids, ids_in
from tfrio._records.window import Pace

pytestmark = pytest.mark.filterwarnings("ignore:repeat.. has ended")


@st.composite
def cases(draw, kinds=KINDS, keeps_random_access=False):
    """A kind of source, a view that it allows, and the ids that the view holds."""
    kind = draw(st.sampled_from(kinds))
    view = draw(model.views(kind in SEEKABLE, kind != "stream", keeps_random_access))
    expected = model.expected(files_of(kind), view)
    assume(len(expected) <= 300)  # resuming at every step takes the square of this
    return kind, view, expected


def blocks_of(size):
    return mock.patch("tfrio._read.reader.Pace", partial(Pace, block_bytes=size))


block_sizes = st.sampled_from([1 << 22, 400, 100])


@given(cases(), block_sizes, st.sampled_from([1, 3]))
def test_every_way_of_reading_gives_the_models_order(source, case, block_bytes, threads):
    kind, view, expected = case

    def dataset():
        return model.applied(source(kind, threads=threads), view)

    with blocks_of(block_bytes):
        assert ids(dataset()) == expected
        assert dataset().read()["id"].tolist() == expected
        assert dataset().count() == len(expected)
        assert ids_in(dataset().batches(4, drop_remainder=True)) == expected[: len(expected) & ~3]
        try:
            assert len(dataset()) == len(expected)
        except TypeError:
            assert kind in ("bare gzip shards", "stream", "damaged") or model.has_filter(view)


@settings(max_examples=settings().max_examples // 2)
@given(cases(KINDS[:-1]), st.sampled_from([1, 300, 10**9]))
def test_splits_hold_each_record_once_in_order(source, case, target):
    kind, view, _ = case
    for dataset, whole in [
        (source(kind), model.expected(files_of(kind), [])),
        (model.applied(source(kind), view[:2]), model.expected(files_of(kind), view[:2])),
    ]:
        splits = pickle.loads(pickle.dumps(dataset.splits(target)))
        parts = [ids(split) for split in splits]
        assert [number for part in parts for number in part] == whole
        assert [split.count() for split in splits] == list(map(len, parts))
        assert [ids(split.skip(1)) for split in splits[:3]] == [part[1:] for part in parts[:3]]


@given(cases(SEEKABLE, keeps_random_access=True), st.data())
def test_random_access_agrees_with_iteration(source, case, data):
    kind, view, expected = case
    dataset = model.applied(source(kind), view)
    cut = data.draw(st.slices(len(expected)))
    assert dataset[cut]["id"].tolist() == expected[cut]
    assert len(dataset) == len(expected)  # known by now, even after skipped damage or a filter
    if expected:
        places = data.draw(st.lists(st.integers(-len(expected), len(expected) - 1), min_size=1))
        assert dataset[places]["id"].tolist() == [expected[place] for place in places]
        assert dataset[places[0]]["id"] == expected[places[0]]


@given(cases(), block_sizes, st.sampled_from([3, 8]))
@pytest.mark.slow
def test_resuming_at_every_step_gives_the_remainder(source, case, block_bytes, size):
    kind, view, expected = case
    with blocks_of(block_bytes):
        batches = model.applied(source(kind), view).batches(size)
        states = [batches.state(), *(batches.state() for _ in batches)]
    assert len(states) == 1 + -(-len(expected) // size)
    for step, state in enumerate(json.loads(json.dumps(states))):
        resumed = model.applied(source(kind), view).batches(5, state=state)
        assert ids_in(resumed) == expected[step * size :]
        assert resumed.state() == states[-1]


@given(cases(KINDS[:-1]), st.integers(0, 30), st.integers(1, 3))
def test_the_sides_of_a_cut_share_no_record_in_any_epoch(source, case, cut, epochs):
    kind, view, expected = case
    dataset = model.applied(source(kind), view)
    held, rest = dataset.take(cut), dataset.skip(cut)
    assert ids(held.repeat(epochs)) == expected[:cut] * epochs
    assert ids(rest.repeat(epochs)) == expected[cut:] * epochs
    seen = ids(rest.shuffle(1, buffer=5).repeat(epochs))
    assert sorted(seen) == sorted(expected[cut:] * epochs)


@settings(max_examples=settings().max_examples // 2)
@given(cases(), st.sampled_from([None, ["id"]]), st.sampled_from([None, 3]))
def test_a_saved_copy_reads_as_the_view_and_hides_nothing(
    source, tmp_path_factory, case, columns, shards
):
    kind, view, expected = case
    path = tmp_path_factory.mktemp("copy") / "copy.tfrecord"
    shards = None if kind == "stream" else shards
    tfrio.write(path, model.applied(source(kind, columns=columns), view), shards=shards)
    saved = tfrio.open(path)
    assert ids(saved) == expected
    stored = {name for example in tfrio.open(path, manifest=False) for name in example}
    assert stored <= saved.schema.keys()
    assert stored == (set(columns or ["id", "filler"]) if expected else set())
