"""Kinds of input that need more than a plain encoding, and what the writer says about them."""

import warnings
from unittest import mock

import numpy as np
import pytest

import tfrio
from tests.support import example
from tfrio import Array, Image, Ragged, Steps
from tfrio._example.encode import encoder


def plain(path):
    return [
        {name: value.tolist() if hasattr(value, "tolist") else value for name, value in row.items()}
        for row in tfrio.open(path)
    ]


ROWS = [
    {"answers": None, "boxes": [{"x": 1, "tag": {"id": 7}}, {"x": 2, "tag": {"id": 8}}]},
    {"answers": {"text": ["a"], "span": {"start": 3}}, "boxes": []},
    {"answers": {"text": []}, "boxes": None},
]
FLAT = [
    {"answers/text": None, "answers/span/start": None, "boxes/x": [1, 2], "boxes/tag/id": [7, 8]},
    {"answers/text": ["a"], "answers/span/start": 3, "boxes/x": [], "boxes/tag/id": []},
    {"answers/text": [], "answers/span/start": None, "boxes/x": None, "boxes/tag/id": None},
]


def test_nested_dicts_become_features_from_rows_and_from_columns(path):
    for data in (ROWS, {name: [row[name] for row in ROWS] for name in ROWS[0]}):
        tfrio.write(path, data)
        assert plain(path) == FLAT
    tfrio.write(path, {"a": {"b": np.arange(2), "c": "same"}})
    assert plain(path) == [{"a/b": 0, "a/c": "same"}, {"a/b": 1, "a/c": "same"}]


def test_nested_dicts_follow_the_schema_of_their_parts(path):
    schema = {"a/x": Array("int8", (None,)), "b/raw": Array("uint8", ("b/n",))}
    tfrio.write(path, [{"a": [], "b": {"raw": [1, 2]}}], schema)
    assert plain(path) == [{"a/x": [], "b/raw": [1, 2], "b/n": 2}]


def test_nested_dicts_that_clash_or_never_end_are_refused(path):
    loop = {}
    loop["again"] = loop
    with tfrio.Writer(path) as writer:
        with pytest.raises(tfrio.SchemaError, match=r"'a/b'.*both have this name"):
            writer.write({"a": {"b": 1}, "a/b": 2})
        with pytest.raises(tfrio.LimitError, match="nest deeper"):
            writer.write(loop)
        writer.write({"c": 1})
    assert plain(path) == [{"c": 1}]


def test_float32_narrows_inferred_float64_and_nothing_declared(path):
    columns = {"a": np.array([0.1, 1e10 + 1]), "b": np.ones((2, 2)), "kept": np.array([0.1, 0.2])}
    rows = [{name: column[row] for name, column in columns.items()} for row in range(2)]
    schema = {"kept": Array("float64")}
    tfrio.write(path, columns, schema, float32=True)
    by_column = path.read_bytes()
    with tfrio.Writer(path, schema, float32=True) as writer:
        for row in rows:
            writer.write(row)
    assert path.read_bytes() == by_column
    assert tfrio.open(path).schema == {
        "kept": Array("float64", (), "raw"),
        "a": Array("float32", (), "list"),
        "b": Array("float32", (2,), "list"),
    }
    assert tfrio.read(path)["a"].tolist() == columns["a"].astype("f4").tolist()


def test_float32_reaches_steps_and_never_overflows(path):
    tfrio.write(path, [{"s": Ragged.from_rows([np.ones(2)])}], float32=True)
    assert tfrio.open(path).schema == {"s": Steps(Array("float32", (None,), "list"))}
    with pytest.raises(tfrio.SchemaError, match="does not fit float32"):
        tfrio.write(path, {"a": np.array([1e300])}, float32=True)


def test_float32_narrows_copied_records(path, tmp_path):
    tfrio.write(path, {"a": np.ones((1, 2))})
    tfrio.write(copy := tmp_path / "copy.tfrecord", tfrio.open(path), float32=True)
    assert list(tfrio.open(copy).records()) == [example(a=[1.0, 1.0])]


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timedelta64[s]"])
def test_nat_is_left_out_of_an_optional_list_encoded_field(path, dtype):
    times = np.array([5, "NaT"], dtype)
    for data in ({"t": times}, {"t": list(times)}, [{"t": time} for time in times]):
        tfrio.write(path, data, {"t": Array(dtype, encoding="list", optional=True)})
        assert list(tfrio.open(path).records()) == [example(t=[5]), b"\n\0"]
    for field in (Array(dtype, encoding="list"), Array(dtype, optional=True)):
        tfrio.write(path, {"t": times}, {"t": field})
        assert np.isnat(tfrio.open(path)[1]["t"])


@pytest.mark.parametrize("name", ["y.parquet", "y.CSV", "y.jsonl.gz", "y.npz", "y.tar"])
def test_another_formats_suffix_gets_a_warning(tmp_path, name):
    with pytest.warns(UserWarning, match=r"tfrio\.convert"):
        tfrio.write(tmp_path / name, {"a": [1]})
    with pytest.warns(UserWarning, match=r"tfrio\.convert"):
        tfrio.Writer(tmp_path / name).close()
    with warnings.catch_warnings(action="error"):
        tfrio.write(tmp_path / f"{name}.tfrecord", {"a": [1]})


@pytest.mark.parametrize("later", [2**53 + 1, np.int64(2**53 + 1), np.uint64(2**64 - 1)])
def test_an_integer_that_float64_rounds_is_refused(path, later, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    with pytest.raises(tfrio.SchemaError, match=f"whole part of {later}"):
        tfrio.write(path, [{"a": np.ones(1)}, {"a": [later]}])
    with warnings.catch_warnings(action="error"):
        tfrio.write(path, [{"a": np.ones(1)}, {"a": [2**53 + 2]}])


def test_a_name_stands_for_several_dimensions(path):
    arrays = [np.ones((2, 3, 4), "u1"), np.ones((1, 5, 4), "u1")]
    for shape, first in [("shape", [2, 3, 4]), (("shape", 4), [2, 3])]:
        for field in (Array("uint8", shape), Array("uint8", shape, "tensor"), Image(shape)):
            tfrio.write(path, {"x": arrays}, {"x": field})
            data = tfrio.read(path)
            assert [x.shape for x in data["x"]] == [(2, 3, 4), (1, 5, 4)]
            assert data["shape"][0].tolist() == first
    with pytest.raises(tfrio.SchemaError, match=r"its 'shape' is \[2, 3, 4\], but"):
        tfrio.write(path, [{"x": arrays[0], "shape": [4, 3, 2]}], {"x": Array("uint8", "shape")})
    for shape in [("shape", 5), ("h", "w")]:
        with pytest.raises(tfrio.SchemaError, match="expected the shape"):
            tfrio.write(path, [{"x": arrays[0]}], {"x": Array("uint8", shape)})


def test_a_declared_list_of_sizes_holds_any_number_of_dimensions(path):
    schema = {"x": Array("uint8", "shape"), "shape": Array("int64", (None,))}
    tfrio.write(path, {"x": [np.ones(2, "u1"), np.ones((1, 3), "u1")]}, schema)
    assert plain(path) == [{"x": [1, 1], "shape": [2]}, {"x": [[1, 1, 1]], "shape": [1, 3]}]


@pytest.mark.parametrize("form", ["examples", "columns"])
@pytest.mark.slow
def test_no_block_holds_a_cell_for_every_key_of_every_record(path, form):
    count = 1030
    rows = [{f"k{row}": [row]} for row in range(count)]
    if form == "columns":
        tfrio.write(path, [example(**row) for row in rows])
    data = rows if form == "examples" else tfrio.read(path)
    with mock.patch.object(encoder, "serialise", wraps=encoder.serialise) as serialise:
        tfrio.write(path, data)
    blocks = [call.args[0] for call in serialise.call_args_list]
    assert sum(block.count * len(block.features) for block in blocks) <= count**2 // 2
    assert list(tfrio.open(path).records()) == [example(**row) for row in rows]


def test_a_copy_keeps_class_names(path, tmp_path):
    tfrio.write(path, {"label": [0, 1]}, class_names={"label": np.array(["cat", "dog"])})
    for wrong in ("cat", [1, 2], {"cat", "dog"}):
        with pytest.raises(tfrio.SchemaError, match="list of strings"):
            tfrio.write(path, {"label": [0, 1]}, class_names={"label": wrong})
    kept = tfrio.open(path).filter(lambda batch: batch["label"] == 1)
    for view in (kept, tfrio.mix([kept, kept], seed=0, until="all")):
        tfrio.write(copy := tmp_path / "copy.tfrecord", view)
        assert tfrio.open(copy).class_names == {"label": ["cat", "dog"]}
        assert set(tfrio.open(copy).records()) == {example(label=[1])}
