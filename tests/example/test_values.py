"""Numbers, strings, shapes, steps and missing features under a declared schema."""

import datetime

import numpy as np
import pytest

import tfrio
from tests.differential.wire import INT, serialised
from tests.support import assert_same, example
from tfrio import Array, Bytes, Ragged, Steps, Text


def test_extreme_numbers_are_exact(path):
    columns = {
        "floats": np.array([[0.1, 16777217.0]]),
        "ints": np.array([[-1, 2**40, -(2**63), 2**63 - 1]]),
        "special": np.float32([[np.nan, -np.inf, -0.0, 1e-45]]),
    }
    tfrio.write(path, columns)
    assert_same(tfrio.read(path), columns)


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        (Array("int64"), 1, 2**63),
        (Array("uint64", encoding="list"), np.uint64(1), np.uint64(2**63)),
        (Array("uint64"), np.int64(1), np.int64(-1)),
        (Array("int8", (None,)), np.int64([1]), np.int64([128])),
        (Array("int64"), np.float64(1), np.float64(1.5)),
        (Array("bool"), np.int64(1), np.int64(2)),
        (Array("float32"), np.float64(np.inf), np.float64(1e300)),
        (Array("float64", encoding="list"), 0.1, 1e300),
        (Array("float16"), np.float32(1), np.float32(1e5)),
        (Array("datetime64[s]"), np.datetime64(1000, "ms"), np.datetime64(1, "ms")),
        (Array("datetime64[s]"), "2020-01-01", datetime.timedelta(1)),
        (Array("int64", (2,)), [1, 2], [1, 2, 3]),
        (Array("int64"), 1, None),
        (Text(), b"a", b"\xff"),
        (Bytes(), b"a", 1),
        (Steps(Array("int64")), [1], [None]),
    ],
)
def test_a_value_that_does_not_fit_is_named_by_column_and_by_example(path, field, good, bad):
    column = np.array([good, bad]) if hasattr(bad, "dtype") else [good, bad]
    for data in ({"x": column}, [{"x": good}, {"x": bad}]):
        with pytest.raises(tfrio.SchemaError) as caught:
            tfrio.write(path, data, {"x": field})
        assert (caught.value.record, caught.value.feature) == (1, "x")
    assert not path.exists()


def test_a_masked_row_needs_an_optional_field(path):
    with pytest.raises(tfrio.SchemaError, match="record 1: feature 'x': it is missing"):
        tfrio.write(path, {"x": np.ma.array([1, 2], mask=[0, 1])}, {"x": Array("int64")})


@pytest.mark.parametrize(
    ("field", "good", "bad", "complaint"),
    [
        (Array("uint8"), [1], [256], "256 does not fit uint8"),
        (Array("uint64"), [1], [-1], "-1 does not fit"),
        (Array("float16"), [1.0], [1e9], "does not fit float16"),
        (Array("int64"), [1], [1.0], "found float_list"),
        (Array("int64", default=0), [1], [], "needs 1 value, found 0"),
        (Array("int64", (None, 2)), [1, 2], [1, 2, 3], "a multiple of 2 values, found 3"),
        (Array("uint8", (2, 2)), [bytes(4)], [bytes(8)], "needs 4 bytes, found 8"),
        (Array("int32", (None,)), [bytes(4)], [bytes(5)], "a multiple of 4 bytes, found 5"),
        (Array("bool"), [b"\1"], [b"\2"], "not a bool"),
        (Text(), [b"a"], [b"\xff"], "not UTF-8"),
        (Bytes(), [b"a"], [b"a", b"b"], "needs 1 value, found 2"),
    ],
)
def test_a_stored_value_that_does_not_fit_is_named(foreign, field, good, bad, complaint):
    with pytest.raises(tfrio.SchemaError, match=complaint) as caught:
        foreign([{"x": good}] * 30 + [{"x": bad}], {"x": field}).read()
    assert (caught.value.record, caught.value.feature) == (30, "x")


@pytest.mark.parametrize("encoding", ["list", "raw", "tensor"])
def test_memory_layout_makes_no_difference(path, round_trip, encoding):
    base = np.arange(48, dtype=np.int32).reshape(4, 3, 4)
    for column in (base.T, base[::2, :, ::-2], base.astype(">i4"), np.asfortranarray(base)):
        field, expected = Array("int32", column.shape[1:], encoding), column.astype("=i4")
        assert_same(round_trip(column, field), list(expected))
        tfrio.write(path, {"x": column}, {"x": field})
        assert_same(tfrio.read(path)["x"], expected)


@pytest.mark.parametrize("encoding", ["list", "raw", "tensor"])
def test_true_may_be_any_byte_in_memory(round_trip, encoding):
    flags = np.uint8([0, 255]).view(bool)
    found = round_trip([flags] * 2, Array("bool", (2,), encoding))
    assert_same(found, [np.array([False, True])] * 2)


def test_strings_keep_their_full_length(path):
    rows = [[b"a", b"bc", b""], [b"a\0\0"], [bytes(16)]]
    tfrio.write(path, {"x": rows, "first": [row[0] for row in rows]})
    for options in ({}, {"manifest": False}):
        dataset = tfrio.open(path, **options)
        assert [found["x"].tolist() for found in dataset] == rows
        assert next(dataset.batches(3))["x"].to_list() == rows
        assert dataset.read()["first"].tolist() == [row[0] for row in rows]


def test_a_missing_feature_takes_its_default_or_is_an_error(foreign):
    records = [{"x": [7]}, {}]
    assert foreign(records, {"x": Array("int64", default=-1)}).read()["x"].tolist() == [7, -1]
    with pytest.raises(tfrio.SchemaError) as caught:
        foreign(records, {"x": Array("int64")}).read()
    assert (caught.value.feature, caught.value.record) == ("x", 1)


def test_missing_is_not_empty(foreign):
    dataset = foreign([{"x": []}, {}], {"x": Array("int64", (None,), optional=True)})
    assert_same(list(dataset), [{"x": np.int64([])}, {"x": None}])
    assert dataset.read()["x"].valid.tolist() == [True, False]


def test_a_mask_has_a_flag_for_each_value_in_every_batch(foreign):
    records = [{"x": [1]}] * 12
    batches = foreign(records, {"x": Array("int8", optional=True)}).repeat(2).batches(5)
    assert [batch["x"].mask.shape for batch in batches] == [(5,)] * 4 + [(4,)]


def test_a_column_has_its_fields_type_whatever_is_missing(foreign):
    for records in ([{"x": [1]}], [{}], []):
        column = foreign(records, {"x": Array("int8", optional=True)}).read()["x"]
        assert (type(column), column.dtype) == (np.ma.MaskedArray, np.int8)


@pytest.mark.parametrize("shape", [(2,), (None,), (None, None)])
def test_results_are_writable_and_share_nothing(round_trip, shape):
    value = np.ones([2] * len(shape), np.uint8)
    found = round_trip([value, None, None, value], Array("uint8", shape, default=value))
    for number, array in enumerate(found):
        array += number
    assert [int(array.max()) for array in found] == [1, 2, 3, 4]


def test_shapes_held_in_other_features(foreign):
    records = [{"h": [1], "w": [2], "raw": [bytes(2)]}, {"h": [2], "w": [3], "raw": [bytes(6)]}]
    schema = {"raw": Array("uint8", ("h", "w"))}
    assert [array.shape for array in foreign(records, schema).read()["raw"]] == [(1, 2), (2, 3)]
    for odd, complaint in [({"h": [1], "w": [3]}, "needs 3 bytes, found 2"), ({"h": [1]}, "'w'")]:
        with pytest.raises(tfrio.SchemaError, match=f"record 2.*{complaint}"):
            foreign([*records, {**odd, "raw": [bytes(2)]}], schema).read()


def test_a_size_is_read_as_its_own_field_says(foreign):
    schema = {
        "h": Array("uint16", key="height"),
        "w": Array("int64", default=2),
        "raw": Array("uint8", ("h", "w")),
    }
    records = [{"height": [b"\3\0"], "raw": [bytes(6)]}]
    assert foreign(records, schema, columns=["raw"])[0]["raw"].shape == (3, 2)


def test_a_size_that_could_not_be_read_back_is_refused(path):
    with pytest.raises(tfrio.SchemaError, match="names 'n'"):
        tfrio.write(path, [{"x": [1]}], {"x": Array("uint8", ("n",)), "n": Array("float32")})


def test_sizes_are_filled_in_or_checked_on_writing(path):
    schema = {"x": Array("uint8", ("h", "w"))}
    tfrio.write(path, [{"x": np.ones((1, 2), "u1")}, {"x": []}, {"x": [], "w": 4}], schema)
    assert [(e["h"], e["w"]) == e["x"].shape for e in tfrio.open(path)] == [True] * 3
    assert tfrio.read(path)["w"].tolist() == [2, 0, 4]
    for wrong in (2, 1.0, [1, 1]):
        with pytest.raises(tfrio.SchemaError, match="its 'h' is 1"):
            tfrio.write(path, [{"x": np.ones((1, 2), "u1"), "h": wrong}], schema)


def test_a_shape_that_no_values_would_tell_is_refused(round_trip):
    field = Array("uint8", (None, "w"))
    assert round_trip([np.ones((0, 0), "u1")], field)[0].shape == (0, 0)
    with pytest.raises(tfrio.SchemaError, match="tensor"):
        round_trip([np.ones((3, 0), "u1")], field)


def test_steps_pad_and_give_their_lengths(foreign):
    payload = serialised(({}, {"x": [(INT, [5]), (INT, [6, 7, 8])]}))
    for schema in (None, {"x": Steps(Array("int64", (None,)))}):
        steps = foreign([payload], schema)[0]["x"]
        assert steps.to_padded(0).tolist() == [[5, 0, 0], [6, 7, 8]]
        assert steps.lengths.tolist() == [1, 3]


def test_single_steps_may_be_missing(path, round_trip):
    field = Steps(Array("int64", optional=True))
    found = round_trip([[None, 1], [None]], field)
    assert [steps.tolist() for steps in found] == [[None, 1], [None]]
    assert_same(round_trip(found, field), found)
    assert round_trip([[None, 1]], Steps(Array("int64", default=7)))[0].tolist() == [7, 1]


def test_nested_ragged_columns_become_steps(path):
    columns = {"x": Ragged.from_rows([[["a"], ["b", "c"]], [], None])}
    tfrio.write(path, columns)
    assert_same(tfrio.read(path), columns)
    with pytest.raises(tfrio.SchemaError, match="nothing deeper"):
        tfrio.write(path, [{"x": Ragged.from_rows([[[1], [1, 2]], [[3]]])}])


def test_a_raw_array_may_be_one_value_for_each_item(foreign):
    found = foreign([example(x=[b"ab", b"cd"])], {"x": Array("uint8", (None, 2))})[0]["x"]
    assert found.tolist() == [[97, 98], [99, 100]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "M8[s]", "m8[s]"])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_missing_value_is_nan_or_nat_under_its_mask(path, dtype, shape):
    value = np.ones(shape, "int64").astype(dtype)
    tfrio.write(path, [{"x": value}, {}, {}], {"x": Array(dtype, shape, optional=True)})
    dataset = tfrio.open(path)
    whole, (first, last) = dataset.read()["x"], [batch["x"] for batch in dataset.batches(2)]
    for column in (whole, first, last):
        assert np.array_equal(np.isnan(np.asarray(column)), column.mask)
    assert last.mask.all()
    assert not whole.mask[0].any()
