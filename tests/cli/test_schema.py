import ast

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.cli.running import refusal, run
from tests.pages import ROOT
from tests.support import assert_same, example, framed


def from_json(*arguments, **options):
    return tfrio.schema.from_json(run("schema", *arguments, **options).stdout)


def from_python(*arguments, **options):
    exec(run("schema", *arguments, "--format", "python", **options).stdout, names := {})
    return names["schema"]


@pytest.mark.parametrize("load", [from_json, from_python])
def test_the_manifests_schema_loads_and_reads_the_bare_files(load, path):
    schema = {
        "image": tfrio.Image((2, 2, 3)),
        "weight": tfrio.Array("float32", default=np.inf, key="w"),
        "words": tfrio.Steps(tfrio.Text()),
    }
    tfrio.write(path, [{"image": np.ones((2, 2, 3), "u1"), "words": ["a", "b"]}], schema)
    assert load(path) == tfrio.open(path).schema
    assert_same(tfrio.read(path, load(path), manifest=False), tfrio.read(path))


@pytest.mark.parametrize("load", [from_json, from_python])
def test_without_a_manifest_it_is_inferred(load, path):
    path.write_bytes(framed(example(x=[1], s=[b"a"]), example(x=[1, 2])))
    assert load(path) == tfrio.infer_schema(path)
    assert load(path, "--limit", 1) == {"s": tfrio.Bytes(), "x": tfrio.Array("int64")}


def test_an_empty_file_has_an_empty_schema(path):
    path.touch()
    assert from_json(path) == from_python(path) == {}
    assert "no features" in refusal("schema", path, "--format", "tensorflow")


def test_tensorflow_code_promises_no_more_than_it_does(path):
    tfrio.write(
        path, [{"mask": np.ones((2, 2), np.uint8)}], {"mask": tfrio.Image((2, 2), indices=True)}
    )
    assert "decode_" not in run("schema", path, "--format", "tensorflow").stdout
    folder = ROOT / "tests" / "tfds" / "data"
    for split, lists_files in [("train", True), ("train[:1]", False)]:
        code = run("schema", folder, "--tfds-split", split, "--format", "tensorflow").stdout
        assert ("TFRecordDataset" in code) == lists_files


def code_shape(name):
    """The TensorFlow code for a feature of this name, with its name blanked out."""
    content = framed(example(**{f"@{name}": [1]}))
    tree = ast.parse(run("schema", "-", "--format", "tensorflow", stdin=content).stdout)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value == f"@{name}":
            node.value = ""
    return ast.dump(tree)


@given(st.text("\"'\\\n\r\0{}#:,\x7f\x85\u2028\U000e0001😀a") | st.text())
def test_a_name_is_only_ever_a_string_in_generated_code(name):
    content = framed(example(**{name: [1]}))
    assert list(from_python("-", stdin=content)) == list(from_json("-", stdin=content)) == [name]
    assert code_shape(name) == code_shape("plain")


def test_raw_bytes_are_read_as_stored_whatever_dtype_is_declared(path, tmp_path):
    tfrio.write(path, {"x": np.uint16([[1, 2]])})
    declared = tmp_path / "schema.json"
    declared.write_text(tfrio.schema.to_json({"x": tfrio.Array("int32", (None,), "raw")}))
    code = run("schema", path, "--schema", declared, "--format", "tensorflow").stdout
    assert "tf.uint16" in code
    assert "tf.int32" not in code
    assert "1 to 2" in run("inspect", path, "--schema", declared).stdout


def test_tensorflow_code_says_how_to_batch_optional_features(path):
    tfrio.write(path, [{"a": 1}, {}], {"a": tfrio.Array("int64", optional=True)})
    assert "ragged_batch" in run("schema", path, "--format", "tensorflow").stdout
    tfrio.write(path, [{"a": 1}])
    assert "ragged_batch" not in run("schema", path, "--format", "tensorflow").stdout
