"""Seeded random data goes both ways between tfrio and TensorFlow's ordinary calls."""

import io
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import tfrio
from tests.conformance.tensorflow_io import example_of, read_records, sequence_of, write_records
from tests.schema.strategies import DTYPES, NUMBERS, numbers
from tests.support import assert_same


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parsed(path, kind, shape=()):
    spec = {"x": tf.io.FixedLenFeature(shape, kind)}
    return tf.io.parse_example(read_records(path), spec)["x"]


def random_examples(rng, count):
    def strings(size):
        return np.array([rng.bytes(rng.integers(200)) for _ in range(size)], object)

    makers = {
        "a": lambda size: numbers(rng, "int64", (size,)) >> rng.integers(64),
        "aa": lambda size: numbers(rng, "float32", (size,)),
        "a/b": strings,
        "B": lambda size: rng.integers(0, 30_000, 40 * size),
    }
    return [
        {key: make(int(rng.integers(5))) for key, make in makers.items() if rng.random() < 0.9}
        for _ in range(count)
    ]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("count", [0, 1, 300, 9000])
def test_files_are_byte_for_byte_tensorflows(tmp_path, rng, compression, count):
    examples = random_examples(rng, count)
    write_records(theirs := tmp_path / "theirs", map(example_of, examples), compression)
    assert_same(list(tfrio.open(theirs)), examples)
    for data in (examples, tfrio.read(theirs), map(example_of, examples)):
        tfrio.write(tmp_path / "ours", data, compression=compression.lower() or None)
        assert (tmp_path / "ours").read_bytes() == theirs.read_bytes()


def test_sequence_examples_both_ways(path, tmp_path, rng):
    rows = [[rng.integers(-9, 9, rng.integers(3)) for _ in range(row % 4)] for row in range(60)]
    columns = {"id": np.arange(60), "steps": rows}
    tfrio.write(path, columns, {"steps": tfrio.Steps(tfrio.Array("int64", (None,)))})
    messages = (sequence_of({"id": np.int64([n])}, {"steps": row}) for n, row in enumerate(rows))
    write_records(tmp_path / "theirs", messages)
    assert path.read_bytes() == (tmp_path / "theirs").read_bytes()
    spec = {"steps": tf.io.RaggedFeature(tf.int64)}
    _, lists, _ = tf.io.parse_sequence_example(read_records(path), sequence_features=spec)
    assert lists["steps"].to_list() == tfrio.read(tmp_path / "theirs")["steps"].to_list()


@pytest.mark.filterwarnings("ignore:feature .* is float64")
@pytest.mark.parametrize("shape", [(), (2, 3)])
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != "longdouble"])
def test_tensorflow_parses_every_dtype(path, rng, dtype, shape):
    column = numbers(rng, dtype, (50, *shape))
    tfrio.write(path, {"x": column})
    kind, size = column.dtype.kind, column.dtype.itemsize
    is_small_array = kind in "iu" and size <= 2 and shape
    if is_small_array or kind in "cMm" or dtype in ("float64", "uint64"):
        stored = "int64" if kind in "Mm" or dtype == "uint64" else dtype
        found = tf.io.decode_raw(parsed(path, tf.string), stored).numpy().view(dtype)
    else:
        found = parsed(path, tf.float32 if kind == "f" else tf.int64, shape).numpy().astype(dtype)
    assert_same(found.reshape(column.shape), column)


def test_tensorflow_parses_text_ragged_rows_and_gaps(path):
    columns = {
        "text": ["é", "", "a\0"],
        "rows": tfrio.Ragged.from_rows([[1, -1], [], None]),
        "gaps": np.ma.array(np.float32([1, 2, 3]), mask=[0, 1, 0]),
        "unknown": [[], [], []],
    }
    tfrio.write(path, columns)
    spec = {
        "text": tf.io.FixedLenFeature((), tf.string),
        "rows": tf.io.RaggedFeature(tf.int64),
        "gaps": tf.io.FixedLenFeature((), tf.float32, -1),
        "unknown": tf.io.RaggedFeature(tf.string),
    }
    found = tf.io.parse_example(read_records(path), spec)
    assert [text.decode() for text in found["text"].numpy()] == columns["text"]
    assert found["rows"].to_list() == [[1, -1], [], []]
    assert found["gaps"].numpy().tolist() == [1, -1, 3]
    assert found["unknown"].to_list() == columns["unknown"]


@pytest.mark.parametrize("dtype", [*NUMBERS, "string"])
def test_tensors_are_those_of_serialize_tensor(path, rng, dtype):
    for shape in [(), (3,), (2, 0), (2, 1, 3)]:
        if dtype == "string":
            value, field = np.full(shape, b"a\0", object), tfrio.Bytes(shape, "tensor")
        else:
            value, field = numbers(rng, dtype, shape), tfrio.Array(dtype, shape, "tensor")
        tfrio.write(path, [{"x": value}], {"x": field})
        assert parsed(path, tf.string)[0].numpy() == tf.io.serialize_tensor(value).numpy()
        typed = tf.make_tensor_proto(value).SerializeToString()
        write_records(path, [example_of({"x": np.array([typed], object)})])
        assert_same(tfrio.read(path, {"x": field}, manifest=False)["x"], value[np.newaxis])


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 4), ("uint16", 1)]
)
def test_tensorflow_decodes_our_pngs(path, rng, dtype, channels):
    images = numbers(rng, dtype, (8, 5, 7, channels))
    tfrio.write(path, {"x": images}, {"x": tfrio.Image((5, 7, channels), dtype=dtype)})
    found = [tf.io.decode_png(file, dtype=dtype).numpy() for file in parsed(path, tf.string)]
    assert_same(np.stack(found), images)


@pytest.mark.parametrize("wanted", [None, 1, 3])
@pytest.mark.parametrize("stored", ["png L", "png RGB", "png RGBA", "png P", "jpeg L", "jpeg RGB"])
def test_images_decode_as_in_tensorflow(path, rng, stored, wanted):
    format, mode = stored.split()
    files = []
    for pixels in numbers(rng, "uint8", (40, 9, 12, 4)):
        image = PIL.Image.fromarray(pixels if mode == "RGBA" else pixels[..., :3])
        image.convert(mode).save(file := io.BytesIO(), format)
        files.append(file.getvalue())
    tfrio.write(path, {"x": files}, {"x": tfrio.Image((9, 12, wanted))})
    expected = [
        tf.io.decode_jpeg(file, wanted or 0, dct_method="INTEGER_ACCURATE").numpy()
        for file in files
    ]
    assert_same(list(tfrio.read(path)["x"]), expected)


@pytest.mark.parametrize(
    ("other", "example"),
    [("tensorflow", "tensorflow.train.Example"), ("tfrecord", "tfrecord.example_pb2.Example")],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_either_import_order_works(path, other, example, is_first):
    imports = [other, "tfrio.proto"] if is_first else ["tfrio.proto", other]
    code = f"""
import {", ".join(imports)}
features = {{"feature": {{"a": {{"int64_list": {{"value": [7]}}}}}}}}
tfrio.write({str(path)!r}, [{example}(features=features), tfrio.proto.Example(features=features)])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert tfrio.read(path)["a"].tolist() == [7, 7]
