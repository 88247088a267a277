"""CSV, the dataset writer, settings and other spellings, under TensorFlow and `tfrio.compat`."""

# ruff: noqa: E501

import gzip
import io
import os
import struct
import zlib

import numpy as np
import PIL.Image
import pytest
import tensorflow

import tfrio.compat
from tests.extras.tensorflow.test_compat import outcome, plain
from tests.extras.tensorflow.test_compat_operations import BYTES, INPUTS, assert_close, check

LIBRARIES = (tfrio.compat, tensorflow)

CALLS = r"""
tf.einsum("i j, k j -> i k", X, X), tf.einsum("...j->...", N), tf.einsum("ij,ij", X, X), tf.einsum("b h w c, c ->b h w c", FLOATS, X[0])
tf.tensor_scatter_nd_update(N, [[0, 1], [1, 2]], [5, 6]), tf.tensor_scatter_nd_update(X, [[1]], [[1.0, 2.0, 3.0]]), N, X
tf.tensor_scatter_nd_update(S, [[1]], ["z"]), tf.tensor_scatter_nd_update(N, [[[0, 0]], [[1, 1]]], [[8], [9]])
tf.tensor_scatter_nd_update(X, np.zeros((0, 2), np.int32), X[0, :0])
tf.io.decode_csv('1,"a ""b"", c",', [0, "", 2.5]), tf.compat.v1.decode_csv("é;7", [[""], [1]], ";")
tf.io.decode_csv([["1,x"], ["NA,"]], [tf.constant(4, tf.int64), "none"], na_value="NA")
tf.io.decode_csv(["1, 2.5,3"], [tf.constant([], tf.float64), 0], select_cols=[1, 2])
tf.io.decode_csv('"a,b"', ["", ""], use_quote_delim=False), tf.io.decode_csv(tf.constant([], tf.string), [0, ""])
tf.constant(FLOATS).shape[1:].as_list(), tf.constant(FLOATS).shape[:-1].rank, tf.constant(FLOATS).shape[-1]
(tf.constant(X).shape[:1] + [5]).as_list(), ([5] + tf.constant(X).shape).as_list()
tf.compat.v1.where([True, False], N, N * 2), tf.compat.v1.where([True, False], N[:, :2], N[:, 1:]), tf.where([True, False], N[:, :2], N[:, 1:])
tf.compat.v1.where(N > 2), tf.compat.v1.where(N > 2, N, -N), tf.compat.v1.where([True, False], ["a", "b"], ["c", "d"]), tf.compat.v1.where(True, N, -N)
tf.data.Dataset.range(3).batch(3).get_single_element(), tf.data.experimental.get_single_element(tf.data.Dataset.from_tensors({"a": X}))
list(tf.data.Dataset.range(2).apply(tf.data.experimental.prefetch_to_device("/cpu:0")))
[tf.cast(X[1, :2], t) for t in (tf.uint32, tf.uint64, tf.half, tf.double, tf.complex128, tf.as_dtype("int8"))]
tf.compat.v1.py_func(lambda x: x * 2, [N], tf.int32), tf.compat.v1.sparse_tensor_to_dense(tf.sparse.from_dense(N))
tf.compat.v1.string_join(["a", "b"], "-"), tf.compat.v1.string_to_number("2"), tf.compat.v2.abs(N)
tf.compat.v1.random_uniform([2], 3, 4, tf.int32), tf.compat.v1.random_normal([2], 5, 0), tf.compat.v1.random_shuffle([7, 7])
tf.compat.as_str(b"a"), tf.compat.as_text("é".encode()), tf.compat.as_str_any(None), tf.version.VERSION == tf.__version__
tf.data.INFINITE_CARDINALITY, tf.data.UNKNOWN_CARDINALITY, tf.data.experimental.INFINITE_CARDINALITY, tf.data.experimental.UNKNOWN_CARDINALITY
[int(getattr(tf.data.experimental.AutoShardPolicy, name)) for name in ("OFF", "AUTO", "FILE", "DATA")]
[getattr(tf.compat.v1.io.TFRecordCompressionType, name) for name in ("NONE", "ZLIB", "GZIP")]
tf.compat.v1.image.resize_image_with_crop_or_pad(BYTES, 8, 20), I.resize(BYTES, (4, 5), I.ResizeMethod.NEAREST_NEIGHBOR)
"""

FAILING = """
tf.einsum("ij,jk->ik", X, X)
tf.einsum("ij,ij", tf.constant(X), tf.constant(N))
tf.tensor_scatter_nd_update(N, [[2, 0]], [1])
tf.tensor_scatter_nd_update(N, [[-1, 0]], [1])
tf.tensor_scatter_nd_update(N, [[0, 0], [0, 1]], [1])
tf.io.decode_csv("1,2", [0])
tf.io.decode_csv("1", [0, 0])
tf.io.decode_csv("", [0])
tf.io.decode_csv("a\\n", [""])
tf.strings.to_number("1_0")
tf.strings.to_number("1_0", tf.int32)
tf.io.decode_csv("1.5", [0])
tf.io.decode_csv('a"b', [""])
tf.io.decode_csv('"a"b', [""])
tf.io.decode_csv("1,", [0, tf.constant([], tf.int32)])
tf.io.decode_csv("1,2", [0, 0], select_cols=[1, 0])
tf.io.decode_csv("1,2", [0, 0], field_delim=",,")
tf.data.Dataset.range(2).get_single_element()
tf.data.Dataset.range(0).get_single_element()
"""


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_operations(call):
    check(call)


@pytest.mark.parametrize("call", FAILING.strip().splitlines())
def test_refusals(call):
    check(call, fails=True)


@pytest.mark.filterwarnings("ignore:ignore_errors")
@pytest.mark.parametrize(
    ("content", "call", "fails"),
    [
        (
            b"a,b,c\n1,2,3\r\n4,5,6",
            "C(P, [tf.float32] * 2, header=True, select_cols=[1, 2])",
            False,
        ),
        (
            b'1,"x\n""y"",",\n,\xff,NA\n',
            "C([P, P], [[7], tf.string, [0.5]], na_value='NA').batch(3)",
            False,
        ),
        (b"1,2,3\r4,5,6\r", "C(P, [tf.int64, tf.float64], exclude_cols=[1])", False),
        (b'"a\tb"\n', "C(P, ['', ''], field_delim='\\t', use_quote_delim=False)", False),
        (b'1\n\n""\n', "C(P, [[9]])", False),
        (b"", "C(P, [[9]])", False),
        (gzip.compress(b"1\n2\n", mtime=0), "C(P, [0], 'GZIP')", False),
        (b'1,2\nx,3\n4\n5",6\n7,8\n', "C(P, [0, 0]).ignore_errors()", False),
        (b"1,\n", "C(P, [tf.int32, tf.int32])", True),
        (b"1,2\n", "C(P, [0])", True),
        (b"", "C(P, [0], header=True)", True),
        (b"1,2\n", "C(P, [0], select_cols=[2])", True),
        (b'"a\n', "C(P, [''])", True),
        (b"3000000000\n", "C(P, [0])", True),
    ],
)
def test_csv_files(tmp_path, content, call, fails):
    (path := tmp_path / "rows.csv").write_bytes(content)

    def rows(tf):
        return list(eval(call, {"tf": tf, "C": tf.data.experimental.CsvDataset, "P": str(path)}))

    ours, theirs = (outcome(rows, tf) for tf in LIBRARIES)
    assert (theirs == "fails") == fails
    assert_close(ours, theirs)


def test_only_tensorflow_takes_a_small_default_for_the_number_of_a_dtype(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(b"5\n")
    ours, theirs = (
        tf.data.experimental.CsvDataset(str(path), [1]).get_single_element()[0].numpy()
        for tf in LIBRARIES
    )
    assert (ours.dtype, theirs.dtype) == (np.int32, np.float32)


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_a_dataset_is_written_to_the_same_bytes(tmp_path, compression):
    for tf in LIBRARIES:
        writer = tf.data.experimental.TFRecordWriter(str(tmp_path / tf.__name__), compression)
        writer.write(tf.data.Dataset.from_tensors("replaced"))
        writer.write(tf.data.Dataset.from_tensor_slices([b"a\0", b"", b"abc" * 99]))
    ours, theirs = (path.read_bytes() for path in tmp_path.iterdir())
    assert ours == theirs


@pytest.mark.parametrize("tf", LIBRARIES)
@pytest.mark.parametrize("element", [1, ["a", "b"], ("a", "b"), {"a": "b"}])
def test_only_a_dataset_of_strings_is_written(tmp_path, tf, element):
    writer = tf.data.experimental.TFRecordWriter(str(tmp_path / "data"))
    is_structure = isinstance(element, tuple | dict)
    theirs = AttributeError if is_structure else TypeError
    with pytest.raises(theirs if tf is tensorflow else (TypeError, tf.errors.InvalidArgumentError)):
        writer.write(tf.data.Dataset.from_tensors(element))


def test_settings_leave_results_as_they_are():
    def script(tf):
        tf.compat.v1.enable_eager_execution()
        tf.autograph.set_verbosity(0)
        tf.config.run_functions_eagerly(False)
        tf.config.set_visible_devices([], "GPU")
        tf.config.experimental.set_visible_devices([], "GPU")
        tf.get_logger().debug("hidden")
        options = tf.data.Options()
        options.deterministic = True
        options.experimental_optimization.map_parallelization = True
        with tf.device("/cpu:0"), tf.name_scope("input"), tf.control_dependencies([]):
            doubled = (
                tf.data.Dataset.range(3).with_options(options).map(tf.function(lambda x: x * 2))
            )
        return plain([list(doubled), tf.config.list_physical_devices("TPU")])

    assert_close(*map(script, LIBRARIES))


@pytest.mark.parametrize(
    "spelling",
    [
        "io.gfile GFile GFile exists glob isdir listdir makedirs remove rmtree walk",
        "gfile Open FastGFile Exists Glob IsDirectory ListDirectory MakeDirs Remove DeleteRecursively Walk",
    ],
)
def test_gfile_in_both_spellings(tmp_path, spelling):
    module, *names = spelling.split()

    def script(tf):
        gfile = eval(f"tf.compat.v1.{module}")
        write, read, exists, glob, isdir, listdir, makedirs, remove, rmtree, walk = (
            getattr(gfile, name) for name in names
        )
        top = str(tmp_path / "top")
        makedirs(os.path.join(top, "a", "b"))
        with write(path := os.path.join(top, "a", "c.txt"), "w") as file:
            file.write("é\nb")
        with read(path, "r") as text, read(path, "rb") as binary:
            found = [text.readlines(), binary.read(2), binary.tell()]
        found += [exists(path), isdir(path), glob(f"{top}/*/*.txt"), listdir(top), list(walk(top))]
        remove(path)
        found.append(exists(path))
        rmtree(top)
        return [*found, exists(top)]

    assert script(tfrio.compat) == script(tensorflow)


@pytest.mark.parametrize(
    "call",
    [
        "I.stateless_random_flip_left_right(BYTES, (i, 0))[0, 0]",
        "I.stateless_random_flip_up_down(FLOATS, (i, 0))[:, 0, 0]",
        "I.stateless_random_contrast(FLOATS, 0.2, 1.8, (i, 0))[0, 0, 0]",
        "I.stateless_random_saturation(FLOATS, 0.2, 1.8, (i, 0))[0, 0, 0]",
        "I.stateless_random_hue(FLOATS, 0.3, (i, 0))[0, 0, 0]",
        "tf.reduce_mean(tf.abs(I.random_jpeg_quality(FLOATS[0], 5, 95) - FLOATS[0]))",
    ],
)
def test_random_images_have_the_same_distribution(call):
    samples = []
    for tf in LIBRARIES:
        tf.compat.v1.set_random_seed(0)
        names = {"tf": tf, "I": tf.image, **INPUTS}
        samples.append(np.stack([eval(call, names | {"i": i}).numpy() for i in range(400)]))
    ours, theirs = samples
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    spread = theirs.std(axis=0)
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.3 * spread).all()
    assert (abs(ours.std(axis=0) - spread) <= 0.25 * spread).all()


# The differences between image decoders that docs/from-tensorflow.md lists.


def encoded(pixels, format, **options):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_only_tensorflow_applies_gamma_when_it_makes_a_png_grey():
    png, gamma = encoded(BYTES, "PNG"), b"gAMA" + struct.pack(">I", 45455)
    chunk = struct.pack(">I", 4) + gamma + struct.pack(">I", zlib.crc32(gamma))
    with_gamma = png[:33] + chunk + png[33:]  # after the signature and the header
    for tf in LIBRARIES:
        is_same = np.array_equal(tf.io.decode_png(png, 1), tf.io.decode_png(with_gamma, 1))
        assert is_same == (tf is tfrio.compat)
        assert np.array_equal(tf.io.decode_png(with_gamma), BYTES)


def test_only_tensorflow_gives_webp_an_axis_of_frames():
    webp = encoded(BYTES, "WEBP", lossless=True)
    ours, theirs = (tf.io.decode_image(webp).numpy() for tf in LIBRARIES)
    assert_close(ours[np.newaxis], theirs)


def test_only_tensorflow_keeps_the_fourth_byte_of_a_bmp():
    bmp = encoded(np.dstack([BYTES, BYTES[..., 0]]), "BMP")
    ours, theirs = (tf.io.decode_bmp(bmp).numpy() for tf in LIBRARIES)
    assert theirs.shape[-1] == 4
    assert_close(ours, theirs[..., :3])
