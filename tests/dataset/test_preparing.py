"""select, random_split, drop_duplicates and concat. test_model.py composes them with the others."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.dataset.sources import ids
from tests.support import assert_same, example, framed
from tests.writer.test_saving import jpeg
from tfrio import Array, Bytes, Image, Steps, Text
from tfrio._example.parse import records_parsed
from tfrio._read.choosing import _mark_firsts
from tfrio._read.shares import apportion

SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}


def written(path, data, schema=None, **options):
    tfrio.write(path, data, schema, **options)
    return tfrio.open(path)


def test_select_takes_indices_lists_and_masks(source):
    dataset = source("shards")
    assert ids(dataset.select([5, -1, 5, 0])) == [5, 22, 5, 0]
    assert ids(dataset.select(np.arange(23) % 10 == 1)) == [1, 11, 21]
    assert ids(dataset.select(range(3))) == [0, 1, 2]
    assert ids(dataset.select([])) == []
    assert ids(dataset.select(np.ma.MaskedArray([True] * 23, np.arange(23) > 1))) == [0, 1]


def test_select_keeps_its_own_copy_of_the_positions(source):
    positions = np.array([3, 1])
    view = source("plain").select(positions)
    positions[:] = 0
    assert ids(pickle.loads(pickle.dumps(view))) == [3, 1]


@pytest.mark.parametrize(
    ("positions", "complaint"),
    [
        ([23], "position 23 is outside a dataset of 23"),
        ([0, -24], "position -24"),
        ([True] * 22, "22 values, for 23 records"),
        ([0.5], "integers"),
        (3, "integers"),
        (["id"], "integers"),
    ],
)
def test_select_refuses_bad_positions_at_once(source, positions, complaint):
    with pytest.raises(tfrio.UsageError, match=complaint):
        source("gzip").select(positions)


def test_only_positions_out_of_order_need_random_access(source, tmp_path):
    assert ids(source("gzip").select([1, 1, 20])) == ids(source("stream").select([1, 1, 20]))
    with pytest.raises(tfrio.UsageError, match="cache="):
        source("gzip").select([2, 1])
    assert ids(source("gzip", cache=tmp_path).select([2, 1])) == [2, 1]
    with pytest.raises(tfrio.UsageError, match="position 23 is outside"):
        ids(source("stream").select([1, 23]))


def test_a_state_belongs_to_its_positions(source):
    state = source("plain").select([1, 2, 3]).batches(1).state()
    with pytest.raises(tfrio.UsageError, match="another view"):
        source("plain").select([1, 2, 4]).batches(1, state=state)


def test_a_saved_selection_of_photographs_has_the_same_bytes(path, tmp_path):
    photos = [jpeg(side) for side in (16, 24, 32)]
    dataset = written(path, {"photo": photos}, {"photo": Image(format="jpeg")})
    tfrio.write(tmp_path / "chosen", dataset.drop_duplicates().select([2, 0]))
    saved = tfrio.read(tmp_path / "chosen", {"photo": Bytes()})
    assert saved["photo"].tolist() == [photos[2], photos[0]]


@pytest.mark.parametrize(
    ("options", "pinned"),
    [
        ({}, [0, 1, 7, 8, 9, 10]),
        ({"group": "id"}, [2, 3, 7, 11]),
        ({"group": "name"}, [0, 1, 4, 5, 8, 9]),
        ({"stratify": "name"}, [1, 3, 4, 7, 8, 10]),
    ],
)
def test_the_parts_are_pinned(path, options, pinned):
    dataset = written(path, {"id": np.arange(12), "name": list("aabbccddeeff")})
    assert ids(dataset.random_split({"a": 0.5, "b": 0.5}, seed=1, **options)["a"]) == pinned


@given(
    st.lists(st.integers(0, 40), max_size=30),
    st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any),
    st.integers(0, 9),
)
def test_every_class_and_every_part_is_within_one_record(sizes, weights, seed):
    sizes, fractions = np.array(sizes, np.int64), np.array(weights) / sum(weights)
    counts = apportion(sizes, fractions, seed)
    assert counts.sum(axis=1).tolist() == sizes.tolist()
    assert (abs(counts - np.outer(sizes, fractions)) < 0.9999).all()
    assert (abs(counts.sum(axis=0) - sizes.sum() * fractions) < 0.9999).all()


@pytest.mark.parametrize("manifest", [True, False])
def test_stratified_parts_hold_each_record_once(path, manifest):
    labels = [None] * 10 + ["cat"] * 500 + ["dog"] * 33 + [f"rare {n}" for n in range(457)]
    labels = np.random.default_rng(0).permutation(np.array(labels, object)).tolist()
    dataset = written(path, {"id": np.arange(1000), "label": labels}, manifest=manifest)
    parts = dataset.random_split(SHARES, seed=0, stratify="label")
    found = {name: part.read()["id"].tolist() for name, part in parts.items()}
    assert sorted(n for part in found.values() for n in part) == list(range(1000))
    for name, share in SHARES.items():
        assert found[name] == sorted(found[name]) and len(found[name]) == round(1000 * share)
        classes = Counter(labels[n] for n in found[name])
        assert all(abs(classes[c] - n * share) < 1 for c, n in Counter(labels).items())
    assert len(set(found["test"]) & set(range(500))) in range(35, 66)


def test_a_plain_split_decodes_nothing_and_differs_by_seed(path):
    dataset = written(path, {"id": np.arange(1000)})
    before = records_parsed.total()
    first, second = (dataset.random_split(SHARES, seed=seed)["test"] for seed in (0, 1))
    assert records_parsed.total() == before
    assert len(first) == 100 and len(set(ids(first)) & set(ids(second))) < 25


@pytest.mark.parametrize("make", [int, "patient {}".format, ("a long name " * 9 + "{}").format])
def test_a_group_keeps_its_part_as_the_data_grows_or_is_stored_otherwise(tmp_path, make):
    def sides(count, **options):
        groups = [make(n % 400) for n in range(count)]
        dataset = written(tmp_path / "a", {"id": np.arange(count), "who": groups}, **options)
        parts = dataset.random_split(SHARES, seed=3, group="who")
        return {(n % 400, name) for name, part in parts.items() for n in part.read()["id"]}

    large = sides(1200)
    assert len(large) == 400 and sides(90, manifest=False) < large
    assert 250 < Counter(name for _, name in large)["train"] < 310


@pytest.mark.parametrize(
    ("shares", "options", "complaint"),
    [
        ({"a": 0.5, "b": 0.4}, {}, "sum to 1, not 0.9"),
        ({"a": 90, "b": 10}, {}, "from 0 to 1"),
        ({"a": float("nan")}, {}, "from 0 to 1"),
        ({}, {}, "sum to 1"),
        (SHARES, {"group": "id", "stratify": "id"}, "not both"),
        (SHARES, {"group": "pair"}, "must be a scalar"),
        (SHARES, {"stratify": "di"}, "'di'"),
    ],
)
@pytest.mark.parametrize("manifest", [True, False])
def test_a_bad_split_is_refused(path, shares, options, complaint, manifest):
    dataset = written(path, {"id": [1], "pair": [[1, 2]]}, manifest=manifest)
    with pytest.raises(tfrio.Error, match=complaint):
        dataset.random_split(shares, seed=0, **options)


def test_a_pipe_or_an_endless_view_is_refused(source):
    with pytest.raises(tfrio.UsageError, match="pipe"):
        source("stream").drop_duplicates()
    with pytest.raises(tfrio.UsageError, match="never end"):
        source("plain").repeat().random_split(SHARES, seed=0)


NAN = np.frombuffer(b"\1\0\0\0\0\0\xf8\xff")[0]
LONG = b"x" * 100
# Each list has distinct values, and then some that are equal to earlier ones.
VALUES = [
    (Array("float64", optional=True), [0.0, 1.0, np.nan, None], [-0.0, NAN, None]),
    (Array("int64", (None,), optional=True), [[], [0], [0, 0], [1, 2], [2, 1], None], [[1, 2]]),
    (Array("uint8", (100,)), [[0] * 100, [0] * 99 + [1]], [[0] * 100]),
    (Array("float32", (2,)), [[0, 1], [1, 0]], [[-0.0, 1]]),
    (Array("complex64"), [1j, 1, 0], [1j]),
    (Array("int8", (None, None)), [[[1, 2]], [[1], [2]], np.zeros((0, 2))], [[[1, 2]]]),
    (Array("datetime64[s]"), [np.datetime64(n, "s") for n in (0, 1)], [np.datetime64(1, "s")]),
    (Bytes(optional=True), [b"", b"\0", b"a", b"a\0", LONG, LONG + b"y", None], [b"a", LONG]),
    (Text((None,)), [["a", "b"], ["ab"], ["ab", ""], []], [["ab"]]),
    (Text((2,)), [["a", "b"], ["b", "a"]], [["a", "b"]]),
    (Steps(Array("int64", (None,))), [[[1], [2]], [[1, 2]], [[1, 2], []], []], [[[1, 2]]]),
]


@pytest.mark.parametrize(("field", "distinct", "repeats"), VALUES)
def test_duplicates_go_by_value(tmp_path, field, distinct, repeats):
    """The repeats are in another file, so that their batch has other widths."""
    for name, values in [("a", distinct), ("b", repeats)]:
        tfrio.write(tmp_path / name, [{"x": value} for value in values], {"x": field})
    first = tfrio.open(tmp_path / "a")
    both = tfrio.concat([first, tfrio.open(tmp_path / "b")])
    assert list(both.drop_duplicates().records()) == list(first.records())


def test_the_order_of_keys_does_not_matter_but_their_names_do(path):
    swapped = example(b=[2]) + example(a=[1])
    path.write_bytes(framed(example(a=[1], b=[2]), swapped, example(a=[2], b=[1]), example(a=[1])))
    dataset = tfrio.open(path)
    assert [len(dataset.drop_duplicates(c)) for c in (None, "a", ["b"])] == [3, 2, 3]
    with pytest.raises(tfrio.SchemaError, match="'c'"):
        dataset.drop_duplicates(["c"])


def test_only_the_named_features_are_decoded_and_only_once(path):
    tfrio.write(path, {"id": [1, 1, 2], "photo": [b"junk"] * 3}, manifest=False)
    view = tfrio.open(path, {"id": Array("int64"), "photo": Image()}).drop_duplicates(["id"])
    before = records_parsed.total()
    assert len(list(pickle.loads(pickle.dumps(view)).repeat(2).records())) == 4
    assert records_parsed.total() == before


def test_records_that_are_skipped_do_not_shift_the_others(path):
    tfrio.write(path, {"id": [[1], [1, 1], [1], [2]]}, manifest=False)
    view = tfrio.open(path, {"id": Array("int64")}, on_error=str)
    assert ids(view.drop_duplicates()) == [1, 2]
    assert ids(view.random_split({"all": 1}, seed=0, stratify="id")["all"]) == [1, 1, 2]


def test_select_refuses_a_view_whose_rows_are_not_its_positions(path, tmp_path):
    tfrio.write(path, {"id": [[0], [1, 1], [2], [3]]}, manifest=False)
    reports = []
    view = tfrio.open(path, {"id": Array("int64")}, on_error=reports.append)
    with pytest.raises(tfrio.UsageError, match=r"skips 1 of the 4 records.*clean copy"):
        view.select([2])
    assert ids(view.skip(2).select([1])) == [3]
    assert reports == []
    assert ids(written(tmp_path / "clean", view).select([2])) == [3]


def test_select_counts_past_damaged_bytes_as_reading_does(path):
    frames = [framed(example(id=[n])) for n in range(4)]
    frames[1] = frames[1][:-4] + bytes(4)
    with open(path, "wb") as file:
        file.write(b"".join(frames))
    view = tfrio.open(path, {"id": Array("int64")}, on_error=str)
    assert ids(view.select(view.read()["id"] >= 2)) == [2, 3]


def test_select_takes_payloads_that_are_not_examples(path):
    with open(path, "wb") as file:
        file.write(framed(b"\xff1", b"\xff2"))
    assert list(tfrio.open(path, on_error=str).select([1]).records()) == [b"\xff2"]


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2**40, 2**64 - 1]), st.integers(0, 2))))
def test_hashes_that_share_their_high_bits_are_told_apart(pairs):
    found = _mark_firsts(np.array(pairs, np.uint64).reshape(-1, 2))
    assert found.tolist() == [pair not in pairs[:n] for n, pair in enumerate(pairs)]


def test_concat_merges_schemas_as_files_do(tmp_path):
    one = written(tmp_path / "a", {"x": np.ones((1, 2), "i4"), "y": ["t"]})
    other = written(tmp_path / "b", {"x": np.ones((2, 3), "i4")})
    both = tfrio.concat([one, other])
    assert both.schema == tfrio.open([tmp_path / "a", tmp_path / "b"]).schema
    assert (len(both), both[-1]["y"], both[[0, 2]]["x"].lengths.tolist()) == (3, None, [2, 3])
    with pytest.raises(tfrio.SchemaError, match="'x'.*disagree"):
        tfrio.concat([one, written(tmp_path / "c", {"x": ["text"]})])
    with pytest.raises(tfrio.UsageError, match="only the last"):
        tfrio.concat([one.repeat(), other])


def test_concat_never_shows_a_feature_that_a_part_left_out(path):
    whole = written(path, {"id": [1], "email": ["a@example.com"]})
    with pytest.raises(tfrio.SchemaError, match="'email'.*dataset 1 leaves it out"):
        tfrio.concat([whole, tfrio.open(path, columns=["id"])])


@pytest.mark.parametrize("columns", [None, ["x"]])
@pytest.mark.parametrize("values", [("a", b"\xff"), (1, [1, 2]), (jpeg(8), b"no image")], ids=len)
def test_concat_infers_as_one_open_of_all_the_files_does(tmp_path, values, columns):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path, value in zip(paths, values, strict=True):
        tfrio.write(path, [{"x": value, "y": 0}], manifest=False)
    joined = tfrio.concat([tfrio.open(path, "auto", columns=columns) for path in paths])
    whole = tfrio.open(paths, "auto", columns=columns)
    assert joined.schema == whole.schema
    assert_same(joined.read(), whole.read())
    assert_same(written(tmp_path / "copy", joined).read(), whole.read())


def test_concat_refuses_inferred_integers_beside_floats(tmp_path):
    for name, value in {"a": 1, "b": 1.5}.items():
        tfrio.write(tmp_path / name, [{"x": value}], manifest=False)
    with pytest.raises(tfrio.SchemaError, match="feature 'x'"):
        tfrio.concat([tfrio.open(tmp_path / name, "auto") for name in "ab"])


def test_concat_refuses_classes_that_are_numbered_differently(tmp_path):
    parts = [written(tmp_path / n, {"y": [0]}, class_names={"y": list(n)}) for n in ("ab", "ba")]
    with pytest.raises(tfrio.SchemaError, match="number its classes differently"):
        tfrio.concat(parts)
