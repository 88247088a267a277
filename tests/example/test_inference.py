"""Writing without a schema: what is inferred, how it widens, and what is refused."""

import datetime
import re

import numpy as np
import pytest

import tfrio
from tests.support import assert_same, example
from tfrio import Array, Bytes, Ragged, Steps, Text

ints = np.int64


def strings(*items):
    return np.array(items, object)


@pytest.mark.parametrize(
    ("values", "field", "expected"),
    [
        ([1, True], Array("int64", (), "list"), [ints(1), ints(1)]),
        ([True, 2], Array("int64", (), "list"), [ints(1), ints(2)]),
        ([2.5, 1], Array("float32", (), "list"), [np.float32(2.5), np.float32(1)]),
        ([np.uint8(1), np.int8(-1)], Array("int16", (), "list"), [np.int16(1), np.int16(-1)]),
        ([None, "a"], Text((), "list", optional=True), [None, "a"]),
        ([np.ma.masked, 1], Array("int64", (), "list", optional=True), [None, ints(1)]),
        ([[1, 2], range(2)], Array("int64", (None,), "list"), [ints([1, 2]), ints([0, 1])]),
        ([[], [b"a"]], Bytes((None,), "list"), [strings(), strings(b"a")]),
        ([[], [1.5]], Array("float32", (None,), "list"), [np.float32([]), np.float32([1.5])]),
        ([np.uint8([1]), np.uint8([1, 2])], Array("uint8", (None,), "raw"), None),
        (
            [np.ones((1, 4), "f4"), np.array([]), np.zeros((0, 4))],
            Array("float32", (None, 4), "list"),
            [np.ones((rows, 4), "f4") for rows in (1, 0, 0)],
        ),
        ([["a"], np.array([])], Text((None,), "list"), [strings("a"), strings()]),
        ([ints([]), None], Array("int64", (None,), "list", optional=True), None),
        ([None, ints([])], Array("int64", (None,), "list", optional=True), None),
        ([[np.array(1, "i8"), np.array(2, "i8")]], Array("int64", (None,), "list"), [ints([1, 2])]),
        ([[bytearray(b"ab"), bytearray(b"cd")]], Bytes((None,), "list"), [strings(b"ab", b"cd")]),
        (
            [[np.uint64(2**63 + 1), 1]],
            Array("uint64", (None,), "raw"),
            [np.array([2**63 + 1, 1], np.uint64)],
        ),
        ([Ragged.from_rows([[1], [2, 3]])], Steps(Array("int64", (None,), "list")), None),
        (
            [datetime.datetime.fromisoformat("2020-01-01T00:00+02:00")],
            Array("datetime64[us]", (), "raw"),
            [np.datetime64("2019-12-31T22", "us")],
        ),
    ],
)
def test_what_is_inferred(round_trip, path, values, field, expected):
    assert_same(round_trip(values), expected or values)
    assert tfrio.open(path).schema == {"x": field}


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5],
        [np.float32(1), np.float64(0.1)],
        [np.uint8([1]), ints([300, 1])],
        [ints([2**62 + 1]), np.uint64([2**63 + 1])],
        [np.ones((1, 2), "i4"), np.ones((3, 2), "i4"), np.ones((1, 3), "i4")],
        [np.datetime64("2020-01-01"), np.datetime64("2020-01-01T05")],
        [[[1, 2], [3]]],
        [Ragged.from_rows([[1]]), Ragged.from_rows([[0.5], []])],
        [[np.ones((1, 2), "i4"), np.ones((1, 3), "i4")]],
    ],
)
def test_what_cannot_widen_shows_a_schema_that_works(round_trip, values):
    with pytest.raises(tfrio.SchemaError) as caught:
        round_trip(values)
    assert (caught.value.record, caught.value.feature) == (len(values) - 1, "x")
    field = eval(re.search(r"schema=(\{.*\})", str(caught.value))[1])["x"]
    for found, value in zip(round_trip(values, field), values, strict=True):
        pairs = zip(found, value, strict=True) if isinstance(field, Steps) else [(found, value)]
        for one, other in pairs:
            assert (
                np.asarray(one).astype(np.asarray(other).dtype).tolist()
                == np.asarray(other).tolist()
            )


@pytest.mark.parametrize(
    "value",
    [
        2**63,
        1e300,
        [2, None],
        [1, "a"],
        [[], []],
        {1: 1},
        [{"a": 1}, 2],
        {1, 2},
        "\ud800",
        np.ma.array([1, 2], mask=[0, 1]),
        [np.ma.array([1, 2], mask=[0, 1])],
        datetime.timedelta(days=999_999_999),
        [datetime.date.min, datetime.timedelta(1)],
    ],
    ids=ascii,
)
def test_a_value_that_cannot_be_kept_is_refused(round_trip, value):
    with pytest.raises(tfrio.SchemaError) as caught:
        round_trip([None, value])
    assert (caught.value.record, caught.value.feature) == (1, "x")


STAMP = 1700000001.5


@pytest.mark.parametrize("as_column", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [STAMP],
        [1.5, None, -STAMP],
        [1.5, 2.5, 8388608.75],
        [1.5, 1e300],
        [[], [1.5], [float("nan"), STAMP]],
        [[1.5], [2**24 + 1]],
        [[[1.5, 2.5]], [[1.5, STAMP]]],
        [(1.5,), np.array([STAMP], object)],
        [np.float32(1), STAMP],
        [np.float16(1), STAMP],
        [np.ones(1), [2**53 + 1]],
        [Ragged(np.array([1.5, STAMP], object), [0, 1, 2])],
    ],
    ids=repr,
)
def test_a_whole_part_that_would_change_is_refused_with_a_schema_that_keeps_it(
    path, round_trip, values, as_column
):
    with pytest.raises(tfrio.SchemaError, match="whole part") as caught:
        tfrio.write(path, {"x": values} if as_column else [{"x": value} for value in values])
    assert (caught.value.record, caught.value.feature) == (len(values) - 1, "x")
    field = eval(re.search(r"schema=(\{.*\})", str(caught.value))[1])["x"]
    found = round_trip(values, field)[-1]
    assert np.asarray(found).ravel().tolist()[-1] == np.asarray(values[-1]).ravel().tolist()[-1]


def test_a_later_column_of_integers_is_not_rounded(path):
    with tfrio.Writer(path) as writer:
        writer.write({"x": 0.5})
        with pytest.raises(tfrio.SchemaError, match="whole part of 16777217") as caught:
            writer.write_batch({"x": ints([1, 2**24 + 1])})
        writer.write_batch({"x": np.ma.MaskedArray(ints([1, 2**24 + 1]), [False, True])})
    assert caught.value.record == 2
    assert tfrio.read(path)["x"].tolist() == [0.5, 1, None]


def test_a_float_is_rounded_if_it_keeps_its_whole_part_or_the_user_asks(path, round_trip):
    assert round_trip([0.9999999999, 1700000000.5, 1e10, np.inf]) == [1, 17e8, 1e10, np.inf]
    assert round_trip([STAMP], Array("float32")) == [17e8]
    tfrio.write(path, [{"x": STAMP}], float32=True)
    assert tfrio.read(path)["x"].tolist() == [17e8]


def test_a_float64_scalar_warns_once_and_is_exact(round_trip):
    values = [np.float64(0.1), np.float64(16777217.0)]
    with pytest.warns(UserWarning, match="float64") as caught:
        assert_same(round_trip(values), values)
    assert len(caught) == 1


def test_a_partial_schema_drops_no_column(path):
    tfrio.write(path, {"a": [1, 2], "b": ["x", None], "c": 7}, {"a": Array("int8", key="stored")})
    expected = {"a": np.int8([1, 2]), "b": strings("x", None), "c": ints([7, 7])}
    assert_same(tfrio.read(path), expected)
    assert list(tfrio.open(path).records())[1] == example(stored=[2], c=[7])


def test_a_rejected_example_changes_nothing(path):
    with tfrio.Writer(path) as writer:
        writer.write({"label": [1]})
        with pytest.raises(tfrio.SchemaError) as caught:
            writer.write({"new": 1, "label": [2, None]})
        assert (caught.value.feature, caught.value.record) == ("label", 1)
        writer.write({"label": [3]})
    assert tfrio.open(path).schema == {"label": Array("int64", (None,), "list")}
    assert tfrio.read(path)["label"].to_list() == [[1], [3]]


def test_the_schema_widens_across_blocks_and_shards(path):
    with tfrio.Writer(path, max_records=2) as writer:
        writer.write_batch({"a": np.ones((2, 2), "i4"), "open": [[], []]})
        writer.write_batch({"a": np.ones((1, 3), "i4"), "open": [["x"]], "late": [True]})
    found = tfrio.read(path)
    assert found["a"].lengths.tolist() == [2, 2, 3]
    assert found["open"].to_list() == [[], [], ["x"]]
    assert found["late"].tolist() == [None, None, True]


def test_appending_widens_the_schema_and_never_contradicts_it(path):
    tfrio.write(path, {"a": np.ones((1, 2), "u1")})
    tfrio.write(path, {"a": np.ones((1, 3), "u1"), "b": [1]}, {"b": Array("int8")}, append=True)
    with pytest.raises(tfrio.SchemaError, match="the dataset has it as"):
        tfrio.write(path, {"b": [1.5]}, {"b": Array("float32")}, append=True)
    found = tfrio.read(path)
    assert (found["a"].lengths.tolist(), found["b"].tolist()) == ([2, 3], [None, 1])


def test_columns_with_no_rows_keep_their_types(path):
    columns = {"a": np.empty((0, 2), object), "b": Ragged(strings(), [0])}
    tfrio.write(path, columns)
    assert_same(tfrio.read(path), columns)


def test_arrays_are_copied_when_they_are_written(path):
    reused = np.zeros(2, np.uint8)
    with tfrio.Writer(path) as writer:
        for number in range(3):
            reused[:] = number
            writer.write({"x": reused})
    assert tfrio.read(path)["x"][:, 0].tolist() == [0, 1, 2]


def lists_in(path):
    return tfrio.read(path)["x"].to_list()


def test_empty_lists_and_missing_ones_stay_apart(path):
    tfrio.write(path, [{"x": []}, {"x": None}])
    assert lists_in(path) == [[], None]
    column = [[], None] * 20 + [["a"]]  # the first block ends before the first text
    tfrio.write(path, {"n": range(41), "x": column})
    assert lists_in(path) == column
    assert list(tfrio.open(path).schema) == ["n", "x"]


@pytest.mark.parametrize(("first", "later"), [([[], None], [["a"]]), ([[]], [["a"], None])])
def test_a_writer_that_cannot_keep_them_apart_asks_for_the_field(path, first, later):
    with tfrio.Writer(path) as writer:
        writer.write_batch({"x": first})
        with pytest.raises(tfrio.SchemaError, match=r"before its type was known.*schema="):
            writer.write_batch({"x": later})
    assert lists_in(path) == first
