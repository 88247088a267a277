"""Lengths, indexing, splits and saving a view."""

import io
import os
import pickle
from unittest import mock

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import COUNT, KINDS, ids
from tests.support import framed
from tfrio._read.files import plan_of
from tfrio._records import fetch
from tfrio._records.data_file import DataFile


def test_indexing_across_shards(path):
    tfrio.write(path, {"id": np.arange(10, dtype=np.int64)}, shards=2)
    dataset = tfrio.open(path)
    assert (dataset[7], dataset[-1], dataset[np.uint8(0)]) == ({"id": 7}, {"id": 9}, {"id": 0})
    assert dataset[np.arange(10) % 4 == 0]["id"].tolist() == [0, 4, 8]
    assert dataset[[9, 0, 9]]["id"].tolist() == [9, 0, 9]
    assert dataset[[]]["id"].dtype == np.int64
    for outside in (10, -11, [0, 10], [[0]], [0.5], [True]):
        with pytest.raises(IndexError):
            dataset[outside]
    with pytest.raises(TypeError, match=r"read\(\)\['id'\]"):
        dataset["id"]


def test_an_endless_view_has_no_end_to_count_from(source):
    endless = source("plain").repeat()
    assert endless[COUNT - 1 : COUNT + 1]["id"].tolist() == [COUNT - 1, 0]
    assert endless[1::-1]["id"].tolist() == [1, 0]
    for index in (-1, [-1], slice(None), slice(-1), slice(-3, 5), slice(None, 3, -1)):
        with pytest.raises(ValueError, match="for ever"):
            endless[index]
    for call in (endless.read, endless.count, lambda: endless.splits(1), lambda: len(endless)):
        with pytest.raises((ValueError, TypeError), match="for ever"):
            call()


@pytest.mark.parametrize("kind", KINDS)
def test_len_answers_only_where_that_is_cheap(source, kind):
    dataset = source(kind)
    if kind in ("bare gzip shards", "stream", "damaged"):
        with pytest.raises(TypeError, match=r"count\(\)"):
            len(dataset)
    else:
        assert len(dataset) == COUNT
    assert dataset.take(0)
    assert len(list(dataset)) == COUNT


def test_views_leave_their_parent_alone_and_pickle(source):
    dataset = source("bare shards")
    view = dataset.shuffle(0).shard(1, 2).repeat(2)
    assert ids(view) == ids(view) == ids(pickle.loads(pickle.dumps(view)))
    assert ids(dataset) == list(range(COUNT))


def test_records_are_chosen_before_they_are_decoded(path):
    tfrio.write(path, [b"\x28\x01", tfrio.proto.Example()] * 3)
    assert list(tfrio.open(path).shard(1, 2)) == [{}] * 3


@pytest.mark.parametrize("manifest", [True, False])
def test_splits_never_start_inside_a_payload_of_framed_records(path, manifest):
    payloads = [framed(*[bytes([number]) * 50] * 40) for number in range(100)]
    tfrio.write(path, payloads, manifest=manifest)
    splits = [list(split.records()) for split in tfrio.open(path).splits(30_000)]
    assert [payload for split in splits for payload in split] == payloads
    assert all(10_000 < sum(map(len, split)) < 60_000 for split in splits)


def test_a_view_is_saved_with_its_payloads_and_schema(source, path):
    view = source("shards").shuffle(3).take(10)
    tfrio.write(path, view, shards=3)
    saved = tfrio.open(path)
    assert list(saved.records()) == list(view.records())
    assert saved.schema["id"] == tfrio.Array("int64", encoding="list")
    assert list(saved.schema) == ["id", "filler"]  # which the view's own schema does not name


def test_fields_given_for_a_copy_are_added_and_checked(source, path):
    tfrio.write(path, source("plain"), {"filler": tfrio.Text()})
    assert list(tfrio.open(path).schema) == ["id", "filler"]
    with pytest.raises(tfrio.SchemaError, match="'absent'"):
        tfrio.write(path, source("plain"), {"absent": tfrio.Text()})
    assert ids(tfrio.open(path)) == list(range(COUNT))


@pytest.mark.parametrize("kind", ["shards", "bare shards", "bare gzip shards"])
def test_files_that_are_cut_at_a_record(source, kind):
    whole = source(kind)
    plan = plan_of(list(whole._reader.plan.data_files().values()), [(2, 5), None, None, (11, 13)])
    dataset, expected = whole._view(plan), [2, 3, 4, 7, 8, 9, 21, 22]
    assert (ids(dataset), dataset.count()) == (expected, 8)
    assert [ids(dataset.skip(n)) for n in range(10)] == [expected[n:] for n in range(10)]
    assert [ids(dataset.shard(rank, 2, by="file")) for rank in (0, 1)] == [expected[:6], [21, 22]]
    assert sorted(ids(dataset.shuffle(0, buffer=1))[:3]) == [2, 7, 21]
    if "gzip" not in kind:
        assert [dataset[n]["id"] for n in range(8)] == expected
        assert dataset[::-1]["id"].tolist() == expected[::-1]


def test_many_small_records_are_fetched_with_few_reads(path):
    names = [bytes([n % 251]) * (n % 90) for n in range(30_000)]
    tfrio.write(path, {"name": names}, manifest=False)
    dataset, places = tfrio.open(path, {"name": tfrio.Bytes()}), np.arange(29_999, 0, -7)
    assert len(dataset) == 30_000
    assert path.stat().st_size // fetch._STEP_BYTES == 1
    with (
        mock.patch.object(fetch, "fill", wraps=fetch.fill) as fill,
        mock.patch.object(DataFile, "read_ranges") as read_ranges,
    ):
        assert dataset[places]["name"].tolist() == [names[place] for place in places]
    assert (fill.call_count, read_ranges.call_count) == (2, 0)
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)
    with pytest.raises(tfrio.CorruptError, match="record 29999"):
        tfrio.open(path)[places]


@pytest.fixture
def names(path, monkeypatch):
    """Records that a fetch sweeps in many stretches, each of several steps."""
    monkeypatch.setattr(fetch, "_STRETCH_BYTES", 1 << 13)
    monkeypatch.setattr(fetch, "_STEP_BYTES", 1 << 11)
    monkeypatch.setattr(fetch, "_CHECK_BYTES", 1 << 13)
    names = [b"%05d" % n * (n % 40) for n in range(3000)]
    tfrio.write(path, {"name": names}, manifest=False)
    return names


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("source", ["path", "file object"])
def test_a_sweep_on_threads_gives_the_records_asked_for(path, names, repeats, source):
    places = np.random.default_rng(0).choice(3000, 1000, replace=repeats)
    with path.open("rb") as file:
        dataset = tfrio.open(path if source == "path" else file, {"name": tfrio.Bytes()}, threads=4)
        assert dataset[places]["name"].tolist() == [names[place] for place in places]


@pytest.mark.parametrize("place", [0, 300, 999])
def test_a_sweep_on_threads_names_the_damaged_record(path, names, place):
    places = np.random.default_rng(0).permutation(np.arange(1, 3000, 3))
    content = bytearray(path.read_bytes())
    content[len(framed(*tfrio.open(path).take(places[place] + 1).records())) - 5] ^= 1
    path.write_bytes(content)
    with pytest.raises(tfrio.CorruptError) as caught:
        tfrio.open(path, threads=4)[places]
    assert caught.value.record == places[place]


@pytest.mark.parametrize("record", [1, 1501, 1531, 2998])
def test_a_sweep_names_the_record_where_the_file_was_cut(path, names, record):
    file = io.BytesIO(path.read_bytes())
    dataset = tfrio.open(file, {"name": tfrio.Bytes()})
    assert len(dataset) == 3000
    file.truncate(len(framed(*tfrio.open(path).take(record + 1).records())) - 1)
    with pytest.raises(tfrio.TruncatedError) as caught:
        dataset[np.arange(1, 3000, 3)]
    assert caught.value.record == record


@pytest.mark.parametrize("change", ["cut", "replace"])
def test_a_sweep_refuses_a_file_that_changes_between_its_steps(path, names, change):
    dataset, content = tfrio.open(path, {"name": tfrio.Bytes()}, threads=1), path.read_bytes()
    assert len(dataset) == 3000

    def change_file(*_):
        path.write_bytes(content[:100] if change == "cut" else content[::-1])
        os.utime(path, (0, 0))

    with mock.patch.object(fetch, "copy_ranges", change_file), pytest.raises(OSError) as caught:
        dataset[np.arange(1, 3000, 3)]
    assert isinstance(caught.value, tfrio.Error) and str(path) in str(caught.value)


@pytest.mark.parametrize("size", [1, 7, 256, 5000])
def test_long_strings_come_whole_in_batches_and_examples(path, size, monkeypatch):
    """They are made a group at a time. Later blocks here hold short and missing ones."""
    monkeypatch.setattr("tfrio._wire.ranges._CACHE_BYTES", 1 << 13)
    monkeypatch.setattr("tfrio._records.window.block_bytes_for", lambda *_: 1 << 15)
    long = [b"%04d\0" % n * (20 + n % 90) for n in range(1500)]
    strings = [*long, *[b"s"] * 2000, *long[:200], None, *long[:300]]
    tfrio.write(path, {"s": strings}, {"s": tfrio.Bytes(optional=True)})
    batches = [batch["s"] for batch in tfrio.open(path).batches(size)]
    assert all(b.dtype == object and b.ndim == 1 and b.flags.writeable for b in batches)
    assert np.concatenate(batches).tolist() == strings
    assert [example["s"] for example in tfrio.open(path)] == strings
