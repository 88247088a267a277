"""`tfrio diff`."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.cli.running import refusal, run
from tests.support import example, framed
from tfrio import Array, Bytes, Image, Steps, Text

GRID = np.arange(6).reshape(2, 3)
DAY = np.datetime64("2020-01-01")
LIST = Array("int64", (None,), optional=True)
ANY = Array("int64", (None, None))
RAGGED_STEPS = Steps(Array("int64", (None,)))


@pytest.fixture
def a(tmp_path):
    return tmp_path / "a.tfrecord"


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.tfrecord"


@pytest.mark.parametrize(
    ("one", "value", "other", "other_value", "is_equal"),
    [
        (Array("uint8", (2, 3)), GRID, Array("int64", (2, 3)), GRID, True),
        (ANY, GRID, Array("int16", (None, 3)), GRID, True),
        (Array("float32"), np.nan, Array("float64"), -np.nan, True),
        (Array("complex64"), 1j, Array("complex128"), 1j, True),
        (Array("bool"), True, Array("int8"), 1, True),
        (Text(), "é", Bytes(), "é".encode(), True),
        (Array("datetime64[D]"), DAY, Array("datetime64[ns]"), DAY, True),
        (Array("int64", default=3), None, Array("int64"), 3, True),
        (Steps(Array("uint8", 3)), GRID, RAGGED_STEPS, GRID, True),
        (Array("int64", default=3), None, Array("int64", default=4), None, False),
        (Array("uint8", (2, 3)), GRID, Array("uint8", (3, 2)), GRID.reshape(3, 2), False),
        (ANY, GRID, ANY, GRID.reshape(3, 2), False),
        (ANY, GRID, Array("int64"), 0, False),
        (Array("uint8", 1), [255], Array("int8", 1), [-1], False),
        (Array("uint64"), 2**64 - 1, Array("int64"), -1, False),
        (Array("uint64"), 2**53 + 1, Array("int64"), 2**53, False),
        (Array("int64"), 256, Array("uint8"), 0, False),
        (Array("int64"), 1, Array("float32"), 1, False),
        (Array("float32"), 0.1, Array("float64"), 0.1, False),
        (Array("datetime64[D]"), DAY, Array("datetime64[h]"), DAY + np.timedelta64(1, "h"), False),
        (LIST, None, LIST, [], False),
        (LIST, [1], Array("int64"), 1, False),
        (Bytes(), b"a", Bytes(), b"a\0", False),
        (RAGGED_STEPS, [[1], [2, 3]], RAGGED_STEPS, [[1, 2], [3]], False),
        (Image(), np.zeros((2, 2, 3), "u1"), Image(), np.ones((2, 2, 3), "u1"), False),
    ],
)
def test_what_is_equal(a, b, one, value, other, other_value, is_equal):
    for path, field, x in ((a, one, value), (b, other, other_value)):
        record = {"id": 0} if x is None else {"id": 0, "x": x}
        tfrio.write(path, [record], {"id": Array("int64"), "x": field})
    for pair in ((a, b), (b, a)):
        printed = run("diff", *pair, code=0 if is_equal else 1).stdout
        assert ("equal: 1 record" if is_equal else "record 0: 'x'") in printed


def test_the_report(a, b):
    tfrio.write(a, {"x": np.arange(8).reshape(4, 2), "old": list("abcd")}, shards=3)
    tfrio.write(b, {"x": np.array([[0, 1], [2, 9]])})
    assert run("diff", a, b, code=1).stdout.splitlines() == [
        f"{a} has 4 records, and {b} has 2",
        f"feature 'old' is missing from {b} in 2 records",
        "feature 'x' differs in 1 record",
        "record 0: 'old': \"a\" != missing",
        "record 1: 'old': \"b\" != missing",
        "record 1: 'x' at [1]: 3 != 9",
        "2 of 2 records compared differ",
    ]
    assert "'old'" not in run("diff", a, b, "--columns", "x", code=1).stdout
    assert "no record has it" in refusal("diff", a, a, "--columns", "y")


def test_key_order_sharding_and_compression_do_not_matter(a, tmp_path):
    pairs = [(example(n=[n]), example(f=[float("nan")])) for n in range(50)]
    a.write_bytes(framed(*(one + other for one, other in pairs)))
    tfrio.write(tmp_path / "b.gz", [other + one for one, other in pairs], shards=7)
    assert run("diff", a, tmp_path / "b.gz").stdout == "equal: 50 records\n"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (b"\x28\x01", b"\x28\x02"),
        (b"text", example(x=[1])),
        (example(x=[1]) + b"\x28\x01", example(x=[1])),
    ],
)
def test_what_features_do_not_hold_is_compared_as_bytes(a, b, one, other):
    a.write_bytes(framed(example(x=[1]), b"same", one))
    b.write_bytes(framed(example(x=[1]), b"same", other))
    printed = run("diff", a, b, code=1).stdout
    assert "record 2: '$payload'" in printed and "1 of 3" in printed


def test_a_schema_hides_nothing(a, b, tmp_path):
    a.write_bytes(framed(example(x=[1], y=[1])))
    b.write_bytes(framed(example(x=[1], y=[2])))
    (schema := tmp_path / "schema.json").write_text(tfrio.schema.to_json({"x": Array("int64")}))
    assert "'y'" in run("diff", a, b, "--schema", schema, code=1).stdout
    b.write_bytes(framed(example(x=[1, 2])))
    assert f"{b}: record 0" in refusal("diff", a, b, "--schema", schema)


def test_a_copy_without_its_manifest_is_equal_but_other_class_names_are_not(a, b):
    tfrio.write(a, {"x": GRID.astype("u1"), "y": [0, 1]}, class_names={"y": ["cat", "dog"]})
    run("diff", a, "-", stdin=a.read_bytes())
    tfrio.write(b, {"x": GRID.astype("u1"), "y": [0, 1]}, class_names={"y": ["dog", "cat"]})
    assert "class names differ" in run("diff", a, b, code=1).stdout


VALUES = st.sampled_from([[], [1], [2], [1, 2], [1.5], [b""], [b"a"]])
RECORDS = st.dictionaries(st.sampled_from("xy"), VALUES)


@given(st.lists(st.tuples(RECORDS, RECORDS), max_size=6))
def test_the_count_agrees_with_plain_python(tmp_path_factory, pairs):
    other = tmp_path_factory.getbasetemp() / "other.tfrecord"
    other.write_bytes(framed(*(example(**record) for _, record in pairs)))
    content = framed(*(example(**record) for record, _ in pairs))
    last = run("diff", "-", other, stdin=content, code=None).stdout.splitlines()[-1]
    unequal = sum(one != other for one, other in pairs)
    assert last.startswith(f"{unequal} of {len(pairs)} " if unequal else "equal")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_files(a, b):
    def measure_peak(hundreds):
        for path, n in ((a, 1), (b, 2)):
            with path.open("wb") as file:
                file.writelines([framed(example(x=[bytes(100_000)], n=[n])) * 100] * hundreds)
        tracemalloc.start()
        try:
            assert f"{hundreds * 100:,} records compared" in run("diff", a, b, code=1).stdout
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak(30) < 1.5 * measure_peak(10)
