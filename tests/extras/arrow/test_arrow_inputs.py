"""Arrow tables, batches, streams and arrays, handed to the writers."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfrio
from tests.support import assert_same
from tfrio import Array, Bytes, Ragged, Steps, Text
from tfrio._arrow import arrow_schema
from tfrio._read.arrow import record_batches

LISTS = [[1, 2], [], None, [3]]
WORDS = ["a", "", None, "a word too long to lie in a view"]
PAIRS = [[1, 2], [3, 4], None, [5, 6]]
STEPS = [[[1], []], [], None, [[2, 3]]]
LIST_KINDS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]

COLUMNS = [
    (pa.array([2**64 - 1, 0, None, 1], pa.uint64()), Array("uint64", (), "raw")),
    (pa.array([2**63 - 1, 0, None, -1]), Array("int64", (), "list")),
    (pa.array([0.1, 16777217.0, None, 1e300]), Array("float64", (), "raw")),
    (pa.array([True, False, None, True]), Array("bool", (), "list")),
    *[(pa.array(WORDS, t), Text((), "list")) for t in ("string", "large_string", "string_view")],
    *[(pa.array(WORDS, t), Bytes((), "list")) for t in ("binary", "large_binary", "binary_view")],
    (pa.array([b"a\0", b"\0\0", None, b"bc"], pa.binary(2)), Bytes((), "list")),
    (pa.array(WORDS).dictionary_encode(), Text((), "list")),
    (pc.run_end_encode(pa.array([7, 7, None, 8])), Array("int64", (), "list")),
    *[(pa.array(LISTS, kind(pa.int32())), Array("int32", (None,), "list")) for kind in LIST_KINDS],
    (pa.array([["a", ""], [], None, ["b"]]), Text((None,), "list")),
    (pa.array(PAIRS, pa.list_(pa.uint8(), 2)), Array("uint8", (2,), "raw")),
    (pa.array(STEPS), Steps(Array("int64", (None,), "list"))),
    (pa.array([[["a"], []], [], None, [["b"]]]), Steps(Text((None,), "list"))),
    (pa.array([0, -1, None, 9], pa.date32()), Array("M8[D]", (), "raw")),
    (pa.array([0, -1, None, 9], pa.timestamp("ms")), Array("M8[ms]", (), "raw")),
    (pa.array([0, -1, None, 9], pa.duration("s")), Array("m8[s]", (), "raw")),
]


def values_of(path, name="x"):
    values = [example[name] for example in tfrio.open(path)]
    return [
        v.to_list() if isinstance(v, Ragged) else v.tolist() if hasattr(v, "tolist") else v
        for v in values
    ]


@pytest.mark.parametrize(("array", "field"), COLUMNS, ids=[str(array.type) for array, _ in COLUMNS])
def test_every_layout_keeps_its_values_and_nulls(path, array, field):
    chunked = pa.chunked_array([array[3:], array[:0], array[1:3]])
    for column in (array, array[1:], chunked):
        tfrio.write(path, pa.table({"x": column}))
        assert tfrio.open(path).schema == {"x": field._replace(optional=True)}
        assert values_of(path) == column.to_pylist()
        tfrio.write(path, {"x": column}, {"x": field._replace(optional=True)})
        assert values_of(path) == column.to_pylist()
    for column in (array[:2], array[:0]):
        tfrio.write(path, pa.record_batch({"x": column}))
        assert tfrio.open(path).schema == {"x": field}
        assert values_of(path) == column.to_pylist()


def test_times(path):
    table = pa.table(
        {
            "zoned": pa.array([5], pa.timestamp("ns", "Asia/Tokyo")),
            "date": pa.array([86_400_000], pa.date64()),
            "clock": pa.array([datetime.time(0, 1)], pa.time32("s")),
        }
    )
    tfrio.write(path, table)
    expected = {
        "zoned": np.array([5], "M8[ns]"),
        "date": np.array(["1970-01-02"], "M8[ms]"),
        "clock": np.array([60], "m8[s]"),
    }
    assert_same(tfrio.read(path), expected)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_fixed_shape_tensors(path, axes):
    values = np.arange(72, dtype=np.int16).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int16(), (2, 3, 4), permutation=[a - 1 for a in axes[1:]])
    storage = pa.FixedSizeListArray.from_arrays(values.ravel(), 24)
    tfrio.write(path, pa.table({"x": pa.ExtensionArray.from_storage(kind, storage)[1:]}))
    assert_same(tfrio.read(path), {"x": values.transpose(axes)[1:]})


def test_structs_are_flattened(path):
    rows = [
        {"image": {"size": {"h": 1}, "boxes": [{"x": 0.5, "tag": "a"}, {"x": 1.5, "tag": "b"}]}},
        {"image": None},
    ]
    tfrio.write(path, pa.Table.from_pylist(rows))
    assert {name: values_of(path, name) for name in tfrio.open(path).schema} == {
        "image/size/h": [1, None],
        "image/boxes/x": [[0.5, 1.5], None],
        "image/boxes/tag": [["a", "b"], None],
    }


def test_declared_fields_shape_and_narrow(path):
    table = pa.table(
        {
            "grid": [[[1, 2]], [[3, 4]]],
            "raw": [b"\1\0\2\0", b"\3\0\4\0"],
            "loss": [0.5, 1.5],
            "price": [Decimal("1.10"), Decimal("2.25")],
        }
    )
    schema = {
        "grid": Array("uint8", (1, 2)),
        "raw": Array("uint16", (2,)),
        "loss": Array("float32"),
        "price": Text(),
    }
    tfrio.write(path, table, schema)
    expected = {
        "grid": np.array([[[1, 2]], [[3, 4]]], np.uint8),
        "raw": np.array([[1, 2], [3, 4]], np.uint16),
        "loss": np.array([0.5, 1.5], np.float32),
        "price": np.array(["1.10", "2.25"], object),
    }
    assert_same(tfrio.read(path), expected)


@pytest.mark.parametrize(
    ("column", "field", "cause", "record"),
    [
        (pa.array([Decimal("1.5")]), None, "decimal128.*declare", None),
        (pa.array([Decimal("1.5")]), Array("int64"), "could not convert", None),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), None, "type map", None),
        (pa.array([{}], pa.struct([])), None, "no parts", None),
        (pa.array([[1], [None]]), None, "holds a null", 1),
        (pa.array([[["a"]], [], [["b", None]]]), None, "holds a null", 2),
        (pa.array([[[1]], [None]]), None, "step is missing", 1),
        (pa.array([[1, 2], [3]]), Array("int64", (2,)), "expected the shape", 1),
        (pa.array([1, None]), Array("int64"), "missing", 1),
        (pa.array([1, 300]), Array("uint8"), "300 does not fit", 1),
        (pa.array([b"ab", b"c"]), Array("uint8", (2,)), "needs 2 bytes, found 1", 1),
    ],
)
def test_what_cannot_be_stored_names_its_column(path, column, field, cause, record):
    with pytest.raises(tfrio.SchemaError, match=cause) as caught:
        tfrio.write(path, pa.table({"x": column}), field and {"x": field})
    assert (caught.value.feature, caught.value.record) == ("x", record)
    assert list(path.parent.iterdir()) == []


def test_names_must_differ(path):
    with pytest.raises(tfrio.SchemaError, match="'a/b'.*two columns"):
        tfrio.write(path, pa.table({"a": [{"b": 1}], "a/b": [2]}))


def test_tables_lists_and_streams_are_sharded_by_row(path):
    table = pa.table({"x": np.arange(10.0)})
    batches = table.to_batches(3)
    sources = [(table, None), (batches, None), (iter(batches), 10), (table.to_reader(4), 10)]
    for data, length in sources:
        tfrio.write(path, data, shards=3, length=length)
        assert [len(tfrio.open(file)) for file in tfrio.open(path).files] == [4, 3, 3]
        assert_same(tfrio.read(path), {"x": np.arange(10.0)})


def test_a_stream_with_no_batches_keeps_its_fields(path):
    tfrio.write(path, pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int8()}), []))
    assert_same(tfrio.read(path), {"x": np.empty(0, np.int8)})


def test_later_batches_widen_the_fields_and_are_never_narrowed(path):
    with tfrio.Writer(path) as writer:
        writer.write_batch(pa.table({"x": pa.array([1], pa.int8()), "late": [None]}))
        writer.write_batch(pa.table({"x": [2**40, None], "late": pa.array([1, 2], pa.float32())}))
        with pytest.raises(tfrio.SchemaError, match="float64 here, and was float32"):
            writer.write_batch(pa.table({"x": [3], "late": [0.1], "unseen": [1]}))
        writer.write({"x": 4})
    assert list(tfrio.open(path).schema) == ["x", "late"]
    assert values_of(path) == [1, 2**40, None, 4]
    assert values_of(path, "late") == [None, 1, 2, None]


def test_appending(path):
    tfrio.write(path, pa.table({"x": [0.1], "steps": [[[1], []]]}))
    tfrio.write(
        path, pa.table({"x": pa.array([None], pa.float64()), "steps": [[[2]]]}), append=True
    )
    assert values_of(path) == [0.1, None]
    assert values_of(path, "steps") == [[[1], []], [[2]]]


@pytest.mark.parametrize("column", [pa.array([b"a", b"\xff"]), pa.array([[b"a"], [b"\xff"]])])
def test_text_must_be_utf8_both_ways(path, column):
    text = Text((None,) if pa.types.is_list(column.type) else ())
    with pytest.raises(tfrio.SchemaError, match="record 1: feature 'x'"):
        tfrio.write(path, pa.table({"x": column}), {"x": text})
    with pytest.raises(tfrio.SchemaError, match="feature 'x'"):
        tfrio.write(path, pa.table({"x": column.view(arrow_schema({"x": text})[0].type)}))
    tfrio.write(path, pa.table({"x": column}))
    with pytest.raises(tfrio.SchemaError, match="record 1.*not UTF-8"):
        list(record_batches(tfrio.open(path)._reader, {"x": text}))


def test_strings_beside_a_shape_that_names_features(path):
    tfrio.write(path, pa.table({"x": ["a"], "row": [[1, 2]]}), {"row": Array("int8", ("n",))})
    assert (values_of(path), values_of(path, "n")) == (["a"], [2])


def test_a_list_may_start_with_an_example_and_go_on_with_a_batch(path):
    tfrio.write(path, [{"x": 1}, pa.record_batch({"x": [2, 3]})], shards=2)
    assert tfrio.read(path)["x"].tolist() == [1, 2, 3]
