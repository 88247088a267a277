"""tfrio to Arrow, through a Parquet file, and back."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfrio
from tests.support import assert_same
from tfrio import Array, Bytes, Image, Steps, Text
from tfrio._arrow import arrow_schema
from tfrio._read.arrow import record_batches

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
TIMES = [f"{kind}8[{unit}]" for kind in "Mm" for unit in ("Y", "D", "h", "s", "10ms", "us", "ns")]

CASES = [
    (Array("uint64"), [2**64 - 1, 0]),
    (Array("float64"), [0.1, float("nan")]),
    (Array("complex64"), [1 + 2j, -3j]),
    (Array("complex128", (2,)), [[0.1j, 2], [3, 4]]),
    (Array("complex64", (None,)), [[1j], []]),
    (Array("float32", (None, 2)), [[[1, 2], [3, 4]], []]),
    (Array("int32", (None, None)), [np.ones((2, 3)), np.ones((0, 5))]),
    (Array("uint8", (2, None), "tensor"), [np.ones((2, 3)), np.ones((2, 0))]),
    (Array("int64", (2,), "tensor"), [[1, 2], [3, 4]]),
    (Array("int64", key="stored/as"), [1, 2]),
    (Array("M8[s]", (None,)), [np.array([5, "NaT"], "M8[s]"), []]),
    (Bytes(), [b"a\0\0", b""]),
    (Bytes((None,)), [[b"", b"\xff"], []]),
    (Text(), ["é", ""]),
    (Text((2, 1)), [[["a"], [""]], [["b"], ["c"]]]),
    (Text((None, None)), [[["a", "b"]], [["c"], ["d"]]]),
    (Image(), [PIXELS, PIXELS[:1]]),
    (Image((2, 4, 3), "jpeg"), [PIXELS, PIXELS]),
    (Image((None, 2, 4, 3)), [[PIXELS, PIXELS], []]),
    (Image((1, 2, 4, 3)), [[PIXELS], [PIXELS]]),
    (Steps(Array("int64")), [[1, 2], []]),
    (Steps(Array("float32", (2,))), [[[1, 2], [3, 4]], []]),
    (Steps(Array("uint8", (None,))), [[[1], [], [2, 3]], []]),
    (Steps(Array("int64", (None,), optional=True)), [[[1], None, []], []]),
    (Steps(Array("int64", optional=True)), [[1, None], [None]]),
    (Steps(Text((None,))), [[["a"], []], []]),
    (Steps(Text(optional=True)), [["a", None], []]),
    (Steps(Image((2, 4, 3))), [[PIXELS], []]),
    *[(Array(dtype), [1, 0]) for dtype in DTYPES.split()],
    *[(Array(dtype, (2, 1)), [[[1], [0]], [[0], [1]]]) for dtype in DTYPES.split()],
    *[(Array(dtype), list(np.array([-3, 40]).astype(dtype))) for dtype in TIMES],
]


def as_table(path):
    dataset = tfrio.open(path)
    batches = record_batches(dataset._reader, dataset.schema)
    return pa.Table.from_batches(batches, arrow_schema(dataset.schema))


def through_parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return pq.read_table(file)


def assert_round_trip(path, schema, examples):
    tfrio.write(path, examples, schema)
    table = as_table(path)
    table.validate(full=True)
    tfrio.write(copy := path.with_name("copy.tfrecord"), through_parquet(table))
    assert tfrio.open(copy).schema == tfrio.open(path).schema
    assert list(tfrio.open(copy).records()) == list(tfrio.open(path).records())
    return table


@pytest.mark.parametrize(("field", "values"), CASES, ids=[repr(field) for field, _ in CASES])
def test_records_and_fields_survive_parquet(path, field, values):
    table = assert_round_trip(path, {"x": field}, [{"x": value} for value in values])
    assert table["x"].null_count == 0

    optional = {"x": field._replace(optional=True)}
    table = assert_round_trip(path, optional, [{"x": value} for value in (None, *values, None)])
    assert table["x"].is_null().to_pylist() == [True, False, False, True]
    assert assert_round_trip(path, optional, [{}])["x"].null_count == 1
    assert assert_round_trip(path, {"x": field}, []).num_rows == 0


def test_shapes_of_size_zero_and_shapes_that_name_features(path):
    schema = {"none": Array("float32", (0, 3)), "x": Array("uint8", ("h", "w"))}
    examples = [{"none": np.ones((0, 3)), "x": np.ones(shape)} for shape in [(1, 2), (0, 3)]]
    assert assert_round_trip(path, schema, examples)["w"].to_pylist() == [2, 3]


def test_not_a_time_is_null_and_comes_back(path):
    examples = [{"t": time} for time in np.array(["NaT", 7], "M8[ns]")]
    assert assert_round_trip(path, {}, examples)["t"].null_count == 1


def test_other_programs_see_ordinary_types(path):
    schema = {"image": Image(), "steps": Steps(Text())}
    example = {"image": PIXELS, "steps": ["a"], "grid": PIXELS, "n": np.uint64(2**63), "ids": [1]}
    tfrio.write(path, [example], schema)
    table = as_table(path)
    assert dict(zip(table.column_names, table.schema.types, strict=True)) == {
        "image": pa.binary(),
        "steps": pa.list_(pa.string()),
        "grid": pa.list_(pa.list_(pa.list_(pa.uint8(), 3), 4), 2),
        "n": pa.uint64(),
        "ids": pa.list_(pa.int64()),
    }
    [row] = table.to_pylist()
    assert row["image"].startswith(b"\x89PNG")
    assert row["grid"] == PIXELS.tolist()


def test_metadata_lapses_when_the_column_changes(path):
    tfrio.write(path, {"x": [1.5], "y": [2]}, {"y": Array("int8", key="why")})
    x, y = map(as_table(path).schema.field, "xy")
    schema = pa.schema([x.with_type(pa.float64()), y.with_name("z")])
    tfrio.write(path, pa.table([[0.1], [2]], schema=schema))
    assert tfrio.open(path).schema["z"].key is None
    assert_same(tfrio.read(path), {"x": np.array([0.1]), "z": np.array([2], np.int8)})


def test_what_arrow_cannot_hold_names_its_column(path):
    with pytest.raises(tfrio.SchemaError, match="'wide'.*no type"):
        arrow_schema({"wide": Array("clongdouble")})
    tfrio.write(path, {"day": np.array([2**40], "M8[D]")})
    with pytest.raises(tfrio.SchemaError, match="'day'.*does not fit"):
        as_table(path)


def test_strings_follow_their_fields_rules(path):
    tfrio.write(path, [{"x": ["a"]}, {}, {"x": ["b", "c"]}])
    dataset = tfrio.open(path)
    [batch] = record_batches(dataset.take(2)._reader, {"x": Text(default="none")})
    assert batch["x"].to_pylist() == ["a", "none"]
    for field, cause in [(Text(), "record 1.*missing"), (Text(optional=True), "record 2.*found 2")]:
        with pytest.raises(tfrio.SchemaError, match=cause):
            list(record_batches(dataset._reader, {"x": field}))
