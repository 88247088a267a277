"""Copying entries as bytes gives what the protobuf library gives."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.support import example, framed
from tfrio import proto
from tfrio._example import splice
from tfrio._example.feature_lists import FeatureKey, Wanted
from tfrio._example.proto_bytes import serialise_message
from tfrio._row_errors import BadRows
from tfrio._wire.block import Block
from tfrio.proto._pool import Record

KEYS = ["", "a", "aa", "ab", "b", "é", "k" * 127]
LONG_KEY = "k" * 128

features = st.one_of(
    st.just(proto.Feature()),
    st.lists(st.integers(-1, 300), max_size=3).map(
        lambda v: proto.Feature(int64_list={"value": v})
    ),
    st.lists(st.just(0.5), max_size=40).map(lambda v: proto.Feature(float_list={"value": v})),
    st.sampled_from([0, 1, 118, 119, 120, 17000]).map(
        lambda size: proto.Feature(bytes_list={"value": [b"\n" * size]})
    ),
)
feature_lists = st.lists(features, max_size=2).map(lambda steps: proto.FeatureList(feature=steps))


def field(tag, body, is_padded=False):
    size, length = len(body), b""
    while size >= 0x80 or is_padded:
        is_padded = is_padded and size >= 0x80
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([tag]) + length + bytes([size]) + body


@st.composite
def records(draw, is_usual):
    """A payload whose keys are in any order. An unusual one is still legal."""
    keys = st.sampled_from(KEYS if is_usual else [*KEYS, LONG_KEY])
    payload = b""
    for tag, values in ((0x0A, features), (0x12, feature_lists)):
        unique_by = (lambda pair: pair[0]) if is_usual else None
        entries = b""
        for key, value in draw(st.lists(st.tuples(keys, values), max_size=4, unique_by=unique_by)):
            oddity = None if is_usual else draw(st.sampled_from([None, "swapped", "padded"]))
            parts = [field(0x0A, key.encode()), field(0x12, value.SerializeToString())]
            body = b"".join(parts[::-1] if oddity == "swapped" else parts)
            entries += field(0x0A, body, oddity == "padded")
        if entries or draw(st.booleans()):
            payload += field(tag, entries)
    return payload


def edit_with_protobuf(payload, dropped, old_key, new_key, added):
    record = proto.SequenceExample.FromString(payload)
    edited = proto.SequenceExample()
    edited.context.SetInParent()
    for key, value in record.context.feature.items():
        if key not in (dropped, old_key, new_key):
            edited.context.feature[key].CopyFrom(value)
    if old_key in record.context.feature:
        edited.context.feature[new_key].CopyFrom(record.context.feature[old_key])
    for key, value in record.feature_lists.feature_list.items():
        edited.feature_lists.feature_list[key].CopyFrom(value)
    for key, value in proto.Example.FromString(added).features.feature.items():
        edited.context.feature[key].CopyFrom(value)
    return serialise_message(edited)


def read_all(payloads):
    return splice.read_entries(Block.of(payloads).payloads, Wanted())


def check_edits(payloads, dropped, old_key, new_key, added_key):
    added = [example(**{added_key: [200 * row]}) for row in range(len(payloads))]
    entries = read_all(payloads)
    renamed = entries.pop(FeatureKey(old_key, False), None)
    for key in (dropped, new_key):
        entries.pop(FeatureKey(key, False), None)
    if renamed is not None:
        entries[FeatureKey(new_key, False)] = splice.rename_entries(renamed, new_key)
    frames = splice.join_entries(entries | read_all(added), len(payloads))
    expected = [
        edit_with_protobuf(payload, dropped, old_key, new_key, more)
        for payload, more in zip(payloads, added, strict=True)
    ]
    assert bytes(frames.content) == framed(*expected)


edits = st.tuples(*[st.sampled_from(KEYS)] * 4)


@given(st.lists(records(True), min_size=1, max_size=4), st.sampled_from([1, 20]), edits)
def test_usual_records_need_no_library(payloads, times, keys):
    with mock.patch.object(splice, "_read_with_protobuf", side_effect=AssertionError):
        check_edits(payloads * times, *keys)


@given(st.lists(records(False) | records(True), min_size=1, max_size=4), edits)
def test_unusual_records(payloads, keys):
    check_edits(payloads, *keys)


@given(st.lists(records(False) | records(True), max_size=4), st.sets(st.sampled_from(KEYS)))
def test_selecting_features(payloads, keys):
    expected = []
    for record in map(proto.SequenceExample.FromString, payloads):
        record.context.SetInParent()
        for key in set(record.context.feature) - keys:
            del record.context.feature[key]
        record.ClearField("feature_lists")
        expected.append(serialise_message(record))
    frames = splice.select_features(Block.of(payloads).payloads, Wanted(keys, set()))
    assert bytes(frames.content) == framed(*expected)


def test_a_payload_that_is_cut_anywhere_is_rejected_by_its_row():
    good = example(a=[1], b=[b"xyz"])
    for size in range(1, len(good)):
        with pytest.raises(BadRows) as caught:
            read_all([good, good[:size], good])
        assert np.unique(caught.value.rows).tolist() == [1]


def test_neighbouring_entries_are_copied_as_one_run():
    entries = read_all([example(a=[n], b=[b"x" * n], c=[0.5], d=[1], e=[2]) for n in range(200)])
    del entries[FeatureKey("c", False)]
    with mock.patch.object(splice, "strings", wraps=splice.strings) as copying:
        splice.join_entries(entries, 200)
    assert copying.call_count == 2


def edit_in_place(payloads, dropped, added_key):
    """The records without one key and with a new value for another, by copying runs."""
    source = splice.map_entries(Block.of(payloads).payloads)
    entries = {label: s for label, s in source.entries.items() if label != (dropped, False)}
    added = [example(**{added_key: [200 * row]}) for row in range(len(payloads))]
    with mock.patch.object(splice, "_FEATURES_PER_CHANGE", 0):
        frames = splice.join_entries(entries | read_all(added), len(payloads), source)
    expected = [
        edit_with_protobuf(payload, dropped, "none", "none", more)
        for payload, more in zip(payloads, added, strict=True)
    ]
    assert bytes(frames.content) == framed(*frames.payloads.tolist())
    return frames.payloads.tolist(), expected


def keys_in(payload):
    return [entry.key for entry in Record.FromString(payload).features.entry]


@given(
    st.lists(records(False) | records(True), min_size=1, max_size=4),
    st.sampled_from([1, 20]),
    edits,
)
def test_copying_runs_gives_the_same_features_with_no_key_twice(payloads, times, keys):
    found, expected = edit_in_place(payloads * times, *keys[:2])
    for payload, wanted in zip(found, expected, strict=True):
        assert serialise_message(proto.SequenceExample.FromString(payload)) == wanted
        assert sorted(keys_in(payload)) == sorted(keys_in(wanted))


@given(st.lists(records(True), min_size=1, max_size=4), edits)
def test_copying_runs_keeps_sorted_keys_sorted(payloads, keys):
    payloads = [serialise_message(proto.SequenceExample.FromString(p)) for p in payloads]
    found, expected = edit_in_place(payloads, *keys[:2])
    assert found == expected


def test_a_transform_keeps_each_records_order_of_keys(tmp_path):
    rng = np.random.default_rng(0)
    orders = [rng.permutation(list("abcdefghij")).tolist() for _ in range(3000)]
    entry = {key: example(**{key: [7]})[2:] for key in "abcdefghij"}
    payloads = [field(0x0A, b"".join(map(entry.get, order))) for order in orders]
    (tmp_path / "source").write_bytes(framed(*payloads))

    def change(batch):
        return dict.fromkeys("cz", np.asarray(batch["c"]).reshape(-1) * 100)

    tfrio.transform(tmp_path / "source", tmp_path / "dest", change, columns=["c"])
    dest = tfrio.open(tmp_path / "dest")
    assert list(map(keys_in, dest.records())) == [[*order, "z"] for order in orders]
    values = {name: set(column.tolist()) for name, column in dest.read().items()}
    assert values == {key: {7} for key in "abdefghij"} | {"c": {700}, "z": {700}}
