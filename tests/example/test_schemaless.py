"""Reading with no schema guesses nothing."""

import sys

import numpy as np
import pytest

import tfrio
from tests.differential.wire import BYTES, FLOAT, INT, serialised
from tests.support import assert_same
from tfrio import Array, Bytes, Ragged, Steps

RECORDS = [
    {"one": [1], "two": [0.5, 1.5], "any": [1, 1, 1], "rare": [b"a"]},
    {"one": [2], "two": [2.5, 3.5], "any": []},
    {"one": [3], "two": [4.5, 5.5], "any": [4]},
]


def test_examples_hold_one_dimensional_arrays(foreign):
    found = list(foreign(RECORDS))
    assert_same([e["any"] for e in found], [np.int64([1, 1, 1]), np.int64([]), np.int64([4])])
    assert_same(
        found[1], {"one": np.int64([2]), "two": np.float32([2.5, 3.5]), "any": np.int64([])}
    )


def test_batches_are_ragged(foreign):
    first, second = foreign(RECORDS).batches(2)
    assert {type(column) for column in first.values()} == {Ragged}
    assert first["rare"].to_list() == [[b"a"], None]
    assert second.keys() == RECORDS[2].keys()


def test_read_gives_what_the_inferred_schema_does(foreign):
    schema = tfrio.infer_schema(foreign(RECORDS))
    assert schema == {
        "one": Array("int64"),
        "two": Array("float32", (2,)),
        "any": Array("int64", (None,)),
        "rare": Bytes((None,), optional=True),
    }
    assert_same(foreign(RECORDS).read(), foreign(RECORDS, schema).read())
    assert tfrio.infer_schema(foreign(RECORDS), limit=1)["any"] == Array("int64", (3,))


def test_read_has_seen_records_in_every_block(foreign):
    usual = {"x": [1], "early": [bytes(5000)]}
    found = foreign([usual] * 200 + [{"x": [1, 2], "late": [0.5]}]).read()
    assert found["x"].lengths.tolist() == [1] * 200 + [2]
    assert found["late"].to_list() == [None] * 200 + [[0.5]]
    assert found["early"].valid.tolist() == [True] * 200 + [False]


def test_a_feature_list_gives_way_to_a_feature_of_its_name(foreign, path):
    payload = serialised(({"a": (BYTES, [b"x"])}, {"a": [(INT, [1])], "b": [(FLOAT, [0, 0])]}))
    dataset = foreign([payload] * 2)
    assert list(dataset[0]) == ["a", "a/steps", "b"]
    assert list(foreign([payload], columns=["a/steps"]).read()) == ["a/steps"]
    assert tfrio.infer_schema(dataset)["a/steps"] == Steps(Array("int64"), key="a")
    assert_same(dataset.read(), foreign([payload] * 2, tfrio.infer_schema(dataset)).read())
    tfrio.write(path, list(dataset))
    assert list(tfrio.open(path).records()) == [payload] * 2


def test_a_name_depends_on_no_other_example_or_batch(foreign):
    dataset = foreign([{"a": [1]}, serialised(({}, {"a": [(INT, [1])]}))])
    assert [list(found) for found in (*dataset, *dataset.batches(1))] == [["a"]] * 4


def test_another_message_is_never_an_empty_example(foreign):
    dataset = foreign([b"\x28\x01"])
    assert list(dataset.records()) == [b"\x28\x01"]
    for decode in (list, tfrio.Dataset.read, tfrio.infer_schema, lambda d: next(d.batches(1))):
        with pytest.raises(tfrio.FormatError, match=r"records\(\)"):
            decode(dataset)


def test_a_kind_that_changes_reads_by_example_only(foreign):
    dataset = foreign([{"x": [1]}, {"x": [b"a"]}])
    assert [found["x"].tolist() for found in dataset] == [[1], [b"a"]]
    with pytest.raises(tfrio.SchemaError, match="record 1.*cannot share a column"):
        dataset.read()


def test_columns_chooses_features_and_notices_a_slip(foreign):
    assert list(foreign(RECORDS, columns=["two", "one"]).read()) == ["two", "one"]
    with pytest.raises(tfrio.SchemaError, match="'tow'"):
        foreign(RECORDS, columns=["tow"]).read()
    with pytest.warns(UserWarning, match="'tow'"):
        list(foreign(RECORDS, columns=["tow"]))


def test_a_chosen_column_is_in_every_batch_whatever_its_records_hold(foreign):
    dataset = foreign([{"rare": [1]}, {"a": [2]}, {"a": [3]}], columns=["rare"])
    assert [batch["rare"].to_list() for batch in dataset.batches(sys.maxsize)] == [
        [[1], None, None]
    ]
    assert dataset[1:]["rare"].to_list() == [None, None]
