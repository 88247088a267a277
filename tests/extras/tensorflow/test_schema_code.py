"""What `tfrio schema --format tensorflow` prints, run under TensorFlow."""

import json
from io import BytesIO

import numpy as np
import tensorflow as tf

import tfrio
from tests.cli.running import run
from tests.pages import ROOT
from tests.support import example, framed
from tfrio import Array, Bytes, Image, Steps, Text


def parsed_by_generated_code(tmp_path, *sources):
    code = run("schema", *sources, "--format", "tensorflow").stdout
    (tmp_path / "generated.py").write_text(code)  # AutoGraph reads the source
    exec(compile(code, tmp_path / "generated.py", "exec"), names := {"__name__": "generated"})
    return names["dataset"]


def plain(value):
    """Nested lists of numbers and bytes."""
    if isinstance(value, tfrio.Ragged | tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, bytes | str):
        return value.encode() if isinstance(value, str) else value
    array = np.asarray(value.numpy() if isinstance(value, tf.Tensor) else value, order="C")
    if isinstance(value, tf.Tensor) and isinstance(value.numpy(), bytes):
        return value.numpy()
    if array.dtype == object:
        return list(map(plain, array))
    return (array.astype(np.int64) if array.dtype.kind in "Mm" else array).tolist()


def assert_agree(found, expected):
    for theirs, ours in zip(found, expected, strict=True):
        assert theirs.keys() == ours.keys()
        for name, value in ours.items():
            is_optional_scalar = np.isscalar(value) and theirs[name].shape == (1,)
            wanted = [] if value is None else [plain(value)] if is_optional_scalar else plain(value)
            is_same = repr(plain(theirs[name])) == repr(wanted)  # by which NaN is NaN
            assert is_same, name
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
                assert theirs[name].dtype == value.dtype, name


def test_every_kind_of_field(path, tmp_path):
    grid, pixels = np.arange(6).reshape(2, 3), np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    dtypes = ["bool", "int8", "uint16", "int32", "uint32", "uint64", "float16", "float64"]
    dtypes += ["complex64", "datetime64[s]"]
    always = {
        **{dtype: (Array(dtype, (2, 3)), grid.astype(dtype)) for dtype in dtypes},
        **{f"raw {dtype}": (Array(dtype, (2, 3), "raw"), grid.astype(dtype)) for dtype in dtypes},
        "scalar": (Array("float64"), 0.1),
        "rows": (Array("int32", (None, 3)), grid),
        "raw rows": (Array("int16", (None, 3)), grid),
        "tensor": (Array("float32", (None, None)), grid),
        "h": (Array("int32", key="height"), 2),
        "sized": (Array("uint8", ("h", 3)), grid),
        "text": (Text(), "é"),
        "strings": (Bytes((None,)), [b"a", b"\0"]),
        "string tensor": (Bytes((None, None)), np.array([[b"a"], [b"b"]], object)),
        "png": (Image(), pixels),
        "grey": (Image((4, 4)), pixels[..., 0]),
        "deep": (Image((4, 4, 1), dtype="uint16"), pixels[..., :1].astype("u2") * 999),
        "jpeg": (Image((4, 4, 3), "jpeg"), pixels),
        "frames": (Image((None, 4, 4, 3)), np.stack([pixels] * 2)),
        "steps": (Steps(Array("int32", 3)), grid),
        "ragged steps": (Steps(Array("int32", (None,))), [[1], [2, 3]]),
        "raw steps": (Steps(Array("uint8", 3)), grid),
        "image steps": (Steps(Image((4, 4, 3))), np.stack([pixels] * 2)),
    }
    sometimes = {
        "default": (Array("int32", default=-1), 5),
        "default text": (Text(default='"é\n'), "a"),
        "optional list": (Array("float32", 2, optional=True), [1.0, 2.0]),
        "optional grid": (Array("int32", (2, 3), optional=True), grid),
        "optional raw": (Array("uint8", (2, 3), optional=True), grid),
        "optional image": (Image(optional=True), pixels),
        "optional steps": (Steps(Array("uint8", 3), optional=True), grid),
    }
    both = always | sometimes
    records = [{name: value for name, (_, value) in part.items()} for part in (both, always)]
    tfrio.write(path, records, {name: field for name, (field, _) in both.items()}, shards=2)
    assert_agree(parsed_by_generated_code(tmp_path, path), list(tfrio.open(path)))


def test_a_missing_feature_is_its_default(path, tmp_path):
    grid, pixels = np.arange(6).reshape(2, 3), np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    fields = {
        "pair": (Array("int32", 2, default=[7, 8]), [1, 2]),
        "filled": (Array("float32", (2, 3), default=0.1), grid),
        "raw": (Array("uint8", (2, 3), default=grid + 1), grid),
        "raw scalar": (Array("float64", default=0.1), 2.0),
        "nan": (Array("float32", default=np.nan), 2.0),
        "huge": (Array("uint64", default=2**64 - 1), 2),
        "flags": (Array("bool", 2, default=True), [False, True]),
        "complex": (Array("complex64", default=1 - 2j), 1j),
        "time": (Array("datetime64[s]", default=np.datetime64(9, "s")), np.datetime64(5, "s")),
        "tensor": (Array("float32", (None, None), default=[[1.5]]), grid),
        "empty list": (Array("int64", (None,), default=[4, 5]), []),
        "empty raw": (Array("int16", (None,), default=3), []),
        "no rows": (Array("int64", (None, 3), default=[]), grid),
        "words": (Text(2, default=['é"', "\n"]), ["a", "b"]),
        "image": (Image((4, 4, 3), default=9), pixels),
        "frames": (Image((None, 4, 4, 3), default=9), np.stack([pixels] * 2)),
        "steps": (Steps(Array("uint8", 3), default=[1, [2, 3, 4]]), grid),
        "no steps": (Steps(Array("int32"), default=[1]), []),
        "ragged steps": (Steps(Array("int32", (None,)), default=[[1], [2, 3]]), [[4]]),
    }
    record = {name: value for name, (_, value) in fields.items()}
    schema = {name: field for name, (field, _) in fields.items()}
    tfrio.write(path, [record], schema)
    (bare := tmp_path / "bare").write_bytes(path.read_bytes() + framed(example()))
    (declared := tmp_path / "schema.json").write_text(tfrio.schema.to_json(tfrio.open(path).schema))
    found = list(parsed_by_generated_code(tmp_path, bare, "--schema", declared))
    assert_agree(found, list(tfrio.open(bare, declared)))
    assert found[1]["nan"].shape == ()


def test_a_raw_array_with_a_value_for_each_row(path, tmp_path):
    rows = tfrio.open(BytesIO(framed(example(x=[b"ab", b"cd"]))), {"x": Array("uint8", (None, 2))})
    tfrio.write(path, rows)
    assert plain(next(iter(parsed_by_generated_code(tmp_path, path)))["x"]) == [[97, 98], [99, 100]]


def test_a_size_that_the_columns_leave_out(path, tmp_path):
    tfrio.write(path, [{"n": 2, "x": [[1], [2]]}], {"x": Array("uint8", ("n", 1))})
    [record] = parsed_by_generated_code(tmp_path, path, "--columns", "x")
    assert {name: plain(value) for name, value in record.items()} == {"x": [[1], [2]]}


def test_a_whole_shape_in_one_feature(path, tmp_path):
    content = framed(example(raw=[bytes(range(6))], numbers=[*range(6)], shape=[2, 3]))
    schema = {"raw": Array("uint8", "shape", "raw"), "numbers": Array("int64", "shape")}
    path.write_bytes(content)
    (tmp_path / "schema.json").write_text(tfrio.schema.to_json(schema))
    [record] = parsed_by_generated_code(tmp_path, path, "--schema", tmp_path / "schema.json")
    assert plain(record["raw"]) == plain(record["numbers"]) == [[0, 1, 2], [3, 4, 5]]


def test_a_tfds_split(tmp_path):
    source = ROOT / "tests" / "tfds" / "data" / "*-train.*"
    as_stored = tfrio.open(source, tfrio.open(source).schema)
    assert_agree(parsed_by_generated_code(tmp_path, source), list(as_stored))


def test_odd_names_and_mixed_compression(tmp_path):
    names = ['"); raise SystemExit #', "a\nb", "\\", "é😀\x1b", "class", "0 {x}"]
    record = example(**{name: [n] for n, name in enumerate(names)})
    (first := tmp_path / 'it"s\n').write_bytes(framed(record))
    tfrio.write(second := tmp_path / "b.gz", [record], manifest=False)
    expected = {name: np.int64(n) for n, name in enumerate(names)}
    assert_agree(parsed_by_generated_code(tmp_path, first, second), [expected] * 2)


def test_every_file_of_the_corpus(corpus, tmp_path):
    files = [f for f in json.loads((corpus / "files.json").read_text()) if f["kind"] != "other"]
    assert files
    for file in files:
        source = corpus / file["name"]
        found = parsed_by_generated_code(tmp_path, source)
        assert found.reduce(0, lambda count, _: count + 1) == file["records"], source
        schema = tfrio.open(source).schema or tfrio.infer_schema(source)
        assert_agree(found.take(20), list(tfrio.open(source, schema).take(20)))
