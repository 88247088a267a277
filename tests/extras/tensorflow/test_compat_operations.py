"""The operations of parse functions, under TensorFlow and `tfrio.compat`.

Dtypes and shapes are equal, and so are the inputs that fail. Floats agree to rounding.
"""

# ruff: noqa: E501

import io
import itertools
import os

import numpy as np
import PIL.Image
import pytest
import tensorflow

import tfrio.compat
from tests.extras.tensorflow.test_compat import outcome, plain

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (13, 17, 3), np.uint8)
PHOTO = np.asarray(PIL.Image.fromarray(BYTES).resize((64, 48)))
INPUTS = {
    "np": np,
    "BYTES": BYTES,
    "FLOATS": RNG.random((2, 6, 9, 3), np.float32),
    "X": np.float32([[-1.5, 0.5, 2.5], [3, 0, -0.25]]),
    "N": np.int32([[4, -7, 2], [2, 0, 9]]),
    "S": [b" Ab c ", b"", "É,x,,y".encode()],
    "JPEG": tensorflow.io.encode_jpeg(PHOTO).numpy(),
}


def assert_close(ours, theirs, levels=0):
    """Integers may differ by `levels`."""
    if isinstance(theirs, list | dict):
        assert type(ours) is type(theirs) and len(ours) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_close(ours[key], theirs[key], levels)
    elif isinstance(theirs, np.ndarray | np.generic):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            scale = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-5 * scale)
        elif levels:
            assert np.abs(ours.astype(int) - theirs).max() <= levels
        else:
            np.testing.assert_array_equal(ours, theirs)
    else:
        assert ours == theirs


def check(call, levels=0, fails=False):
    ours, theirs = (
        outcome(lambda tf: eval(call, {"tf": tf, "I": tf.image, **INPUTS}), tf)
        for tf in (tfrio.compat, tensorflow)
    )
    assert (isinstance(theirs, str) and theirs == "fails") == fails
    assert_close(ours, theirs, levels)


CALLS = r"""
tf.convert_to_tensor([1, 2], tf.float32), tf.identity(N), tf.is_tensor(tf.constant(1)), tf.is_tensor(N)
tf.zeros([2, 0]), tf.zeros(2, tf.string), tf.ones((1, 2), tf.int64), tf.fill([2], "a"), tf.fill([], 1.5)
tf.zeros_like(N), tf.ones_like(N, tf.float32), tf.zeros_like(S)
tf.range(3), tf.range(1, 2, 0.25), tf.range(tf.constant(5, tf.int64), 0, -2), tf.range(2, dtype=tf.float32)
tf.linspace(0.0, 1.0, 5), tf.linspace(0, 1, 3), tf.sequence_mask([1, 3]), tf.sequence_mask(2, 3, tf.int32)
tf.saturate_cast(X * 100, tf.uint8), tf.dtypes.cast(X, tf.dtypes.int32), tf.saturate_cast(N, tf.uint8)
tf.bitcast(X, tf.int32), tf.bitcast(N, tf.uint8), tf.bitcast(np.uint8([[1, 2, 3, 4]]), tf.int32)
tf.compat.v1.to_float(N), tf.compat.v1.to_int32(X), tf.compat.v1.to_int64(X)
tf.size(X), tf.size(1), tf.rank(X), tf.rank(1), tf.ensure_shape(X, [None, 3])
tf.expand_dims(X, -1), tf.squeeze(X[:1, :1]), tf.squeeze(X[:1, :1], [0]), tf.constant(X)[..., tf.newaxis]
tf.broadcast_to(X[0], [2, 3]), tf.tile(N, [1, 2]), tf.repeat(N, 2), tf.repeat(N, [1, 2], axis=0)
tf.concat([X, X], -1), tf.concat([[1], tf.constant([2], tf.int64)], 0), tf.concat([S, ["z"]], 0)
tf.unstack(X, axis=1), tf.split(X, 3, 1), tf.split(N, [1, -1], axis=1)
tf.pad(N, [[1, 0], [0, 2]]), tf.pad(X, [[0, 0], [2, 1]], "REFLECT"), tf.pad(X, [[1, 1], [0, 0]], "SYMMETRIC")
tf.pad(N[0], [[0, 1]], constant_values=-1), tf.pad(S, [[1, 1]], constant_values="p")
tf.slice(N, [0, 1], [-1, 2]), tf.gather(N, [2, 0], axis=1), tf.gather(S, 2), tf.gather_nd(N, [[0, 1], [1, 2]])
tf.boolean_mask(N, N > 2), tf.boolean_mask(N, [True, False, True], axis=1)
tf.where(N > 2), tf.where(N > 2, tf.constant(X), 0), tf.where(True, "a", "b"), tf.where(N > 2, 1, 0)
tf.reverse(N, [1]), tf.roll(N, 1, 1), tf.sort(N), tf.argsort(X, direction="DESCENDING"), tf.sort(N, 0, "DESCENDING")
tf.unique([3, 1, 3]), tf.unique(["b", "a", "b"]).y
tf.TensorShape([None, 2]).as_list(), tf.TensorShape([3, 2]).num_elements(), tf.constant(X).shape.ndims
[f(X) for f in (tf.abs, tf.negative, tf.sign, tf.square, tf.round, tf.sqrt, tf.exp, tf.floor, tf.sigmoid)]
[f(X) for f in (tf.sin, tf.cos, tf.tan, tf.tanh, tf.asin, tf.acos, tf.atan, tf.math.ceil, tf.math.rsqrt)]
[f(tf.math.log(X)) for f in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)], tf.math.log1p(X)
tf.abs(N), tf.round(N), tf.logical_not(N > 0), tf.logical_and(N > 0, True), tf.logical_or(N > 3, N < 0)
[f(tf.constant(X), 2) for f in (tf.add, tf.subtract, tf.multiply, tf.divide, tf.pow, tf.maximum, tf.atan2)]
[f(tf.constant(N), 2) for f in (tf.truediv, tf.math.floordiv, tf.math.floormod, tf.math.mod, tf.minimum)]
[f(N, 2) for f in (tf.equal, tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal)]
tf.equal(S, ""), tf.subtract(1, tf.constant(X)), tf.multiply(X, 1 / 3), tf.math.divide_no_nan(1.0, X)
[f(N) for f in (tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.argmax)]
[f(X, -1, True) for f in (tf.reduce_mean, tf.reduce_min, tf.math.reduce_std, tf.math.reduce_variance)]
tf.reduce_all(N > 0, 0), tf.reduce_any(N > 5, [0, 1]), tf.reduce_max(X[:0]), tf.reduce_sum(BYTES)
tf.argmin(X, 1, tf.int32), tf.add_n([X, X]), tf.math.count_nonzero(N), tf.matmul(X, X, transpose_b=True)
tf.cumsum(N, 1), tf.cumsum(N, 1, exclusive=True, reverse=True), tf.clip_by_value(X, 0, 1), tf.clip_by_value(N, 0, 3)
tf.strings.split(S), tf.strings.split(S[2], ","), tf.strings.split(S, ",", 1), tf.strings.split(S[2], ",")[-1]
tf.strings.bytes_split("ab"), tf.compat.v1.string_split(S, ", "), tf.compat.v1.string_split(S, ",", False)
tf.strings.join([S, "x"], "-"), tf.strings.join(["a", "b"]), tf.strings.reduce_join([S, S], 0, True, "/")
tf.strings.reduce_join(S, separator=" "), tf.strings.length(S), tf.strings.length(S, "UTF8_CHAR")
tf.strings.strip(S), tf.strings.lower(S), tf.strings.lower(S, "utf-8"), tf.strings.upper(tf.strings.split(S))
tf.strings.substr(S, 0, 2), tf.strings.substr(S[2], -3, 9), tf.strings.substr(S[2], 0, 1, "UTF8_CHAR")
tf.strings.regex_full_match(S, ".*c."), tf.strings.regex_replace(S, r"(\w),", r"<\1\0>")
tf.strings.regex_replace(S, "[ ,]", "", False), tf.strings.to_number(["1.5", " 2e3"]), tf.strings.to_number("-7", tf.int64)
tf.as_string(N), tf.as_string(X), tf.as_string(X, 1), tf.as_string(7, width=3, fill="0"), tf.as_string(True)
tf.sparse.from_dense(N), tf.sparse.reshape(tf.sparse.from_dense(N), [-1, 2]), tf.sparse.expand_dims(tf.sparse.from_dense(S), 0)
tf.sparse.reorder(tf.SparseTensor([[1, 0], [0, 1]], ["b", "a"], [2, 2]))
tf.cond(tf.constant(1) < 2, lambda: tf.constant(X), lambda: tf.constant(-X))
tf.case([(tf.constant(False), lambda: tf.constant(1))], lambda: tf.constant(2))
tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), [tf.constant(0), tf.constant(X)])
tf.map_fn(lambda row: row * 2, tf.constant(X)), tf.map_fn(tf.strings.length, tf.constant(S), fn_output_signature=tf.int32)
tf.py_function(lambda s: s.numpy().decode().upper(), ["a"], tf.string), tf.py_function(lambda x: (x, 1), [X], [tf.float32, tf.int64])
tf.numpy_function(lambda x: x.sum(axis=0), [X], tf.float32), tf.py_function(lambda x: x * 2, [N], [tf.int32])
tf.function(lambda x: x + 1)(tf.constant(1)), tf.function(reduce_retracing=True)(tf.abs)(tf.constant(-1))
tf.autograph.experimental.do_not_convert(tf.abs)(-1), tf.executing_eagerly(), tf.__version__[:2]
tf.compat.as_str_any(b"a"), tf.compat.as_str_any(1.5), tf.data.Dataset.range(4).reduce(np.int64(1), tf.add)
I.crop_to_bounding_box(BYTES, 1, 2, 3, 4), I.pad_to_bounding_box(FLOATS, 1, 0, 9, 10), I.central_crop(BYTES, 0.6)
I.resize_with_crop_or_pad(BYTES, 8, 20), I.resize_with_crop_or_pad(FLOATS, 9, 4), I.central_crop(FLOATS, 1)
I.resize_with_pad(BYTES, 10, 10), I.resize_with_pad(FLOATS, 20, 7, "nearest"), I.resize(BYTES, (9, 9), preserve_aspect_ratio=True)
I.flip_left_right(BYTES), I.flip_up_down(FLOATS), I.rot90(BYTES), I.rot90(FLOATS, -1), I.transpose(FLOATS)
I.rgb_to_grayscale(FLOATS), I.grayscale_to_rgb(tf.constant(BYTES[..., :1])), I.rgb_to_hsv(FLOATS), I.hsv_to_rgb(FLOATS)
I.adjust_brightness(FLOATS, 0.3), I.adjust_contrast(FLOATS, 1.7), I.adjust_gamma(FLOATS, 2, 0.5)
I.adjust_saturation(FLOATS, 1.6), I.adjust_saturation(FLOATS * 255, 0.3), I.adjust_hue(FLOATS, -0.2), I.adjust_hue(FLOATS * 2 - 1, 0.4)
I.per_image_standardization(BYTES), I.per_image_standardization(FLOATS), I.per_image_standardization(BYTES * 0)
I.extract_jpeg_shape(JPEG), I.is_jpeg(JPEG), tf.io.is_jpeg("no")
tf.shape(I.decode_and_crop_jpeg(JPEG, [1, 2, 30, 40], 3)), tf.shape(I.adjust_jpeg_quality(FLOATS[0], 50))
(cut := I.decode_jpeg(JPEG[:-300], try_recover_truncated=True, dct_method="INTEGER_ACCURATE"))[:30], tf.shape(cut)
I.decode_jpeg(JPEG, try_recover_truncated=True, dct_method="INTEGER_ACCURATE")
"""

FAILING = """
tf.convert_to_tensor(tf.constant(1), tf.float32)
tf.range(3, 0)
tf.ensure_shape(X, [3, None])
tf.squeeze(X, [0])
tf.concat([tf.constant(X), tf.constant(N)], 0)
tf.split(X, 2, 1)
tf.tile(X, [2])
tf.slice(N, [0, 2], [1, 2])
tf.gather(N, [2])
tf.gather(N, [-1])
tf.sqrt(N)
tf.add(tf.constant(X), tf.constant(N))
tf.strings.to_number("a")
tf.strings.to_number("3000000000", tf.int32)
tf.strings.substr("ab", 3, 1)
tf.py_function(lambda: 1 / 0, [], tf.int32)
tf.random.uniform([], dtype=tf.int32)
I.resize(X, (2, 2))
I.resize(BYTES, (0, 2))
I.resize(BYTES, (2, 2), "other")
I.crop_to_bounding_box(BYTES, 10, 0, 4, 4)
I.pad_to_bounding_box(BYTES, 1, 0, 13, 17)
I.random_crop(BYTES, [14, 4, 3])
I.central_crop(BYTES, 0)
I.rgb_to_hsv(FLOATS[..., :2])
I.decode_jpeg(JPEG[:-300])
I.decode_and_crop_jpeg(JPEG, [40, 0, 9, 9])
"""


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_operations(call):
    check(call)


@pytest.mark.parametrize("call", FAILING.strip().splitlines())
def test_refusals(call):
    check(call, fails=True)


@pytest.mark.parametrize(
    "call",
    [
        *("adjust_brightness(BYTES, 0.2)", "adjust_contrast(BYTES, 1.5)", "adjust_hue(BYTES, 0.3)"),
        *("adjust_saturation(BYTES, 0.5)", "adjust_gamma(BYTES, 0.5)", "rgb_to_grayscale(BYTES)"),
    ],
)
def test_bytes_are_recoloured_to_within_one_level(call):
    check(f"I.{call}", levels=1)


SIZES = [(5, 7), (13, 17), (30, 4), (1, 1), (26, 51)]
V1_METHODS = ["bilinear", "nearest", "bicubic", "area"]


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize(
    "method", [*V1_METHODS, "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
)
def test_resize(method, antialias):
    for images, size in itertools.product(["BYTES", "FLOATS"], SIZES):
        check(f"I.resize({images}, {size}, {method!r}, antialias={antialias})")


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("method", V1_METHODS)
def test_resize_as_in_tensorflow_1(method, align_corners):
    for name, size in itertools.product(["resize", "resize_images"], SIZES):
        check(f"tf.compat.v1.image.{name}(BYTES, {size}, {method!r}, {align_corners})")


@pytest.mark.parametrize(
    "call",
    [
        "tf.random.uniform([2])",
        "tf.random.uniform([], 2, 5, tf.int64)",
        "tf.random.uniform([], -3.0, 7.0, seed=1)",
        "tf.random.normal([2], 5, 2)",
        "tf.random.truncated_normal([2], 1, 3)",
        "tf.random.shuffle(N[0])",
        "tf.random.stateless_uniform([], [i, 1], 1, 2)",
        "tf.random.stateless_normal([], [i, 1])",
        "I.random_crop(N, [1, 2])",
        "I.stateless_random_crop(N, [1, 2], [i, 0])",
        "I.random_flip_left_right(FLOATS)[:, 0, 0]",
        "I.random_flip_up_down(BYTES)[0, 0]",
        "I.random_brightness(FLOATS, 0.4)[0, 0, 0]",
        "I.stateless_random_brightness(FLOATS, 0.4, (i, 0))[0, 0, 0]",
        "I.random_contrast(FLOATS, 0.2, 1.8)[0, 0, 0]",
        "I.random_saturation(FLOATS, 0.2, 1.8)[0, 0, 0]",
        "I.random_hue(FLOATS, 0.3)[0, 0, 0]",
        "I.sample_distorted_bounding_box([60, 80, 3], [[[0.2, 0.2, 0.7, 0.6]]])[2]",
    ],
)
def test_random_values_have_the_same_distribution(call):
    samples = []
    for tf in (tfrio.compat, tensorflow):
        tf.random.set_seed(0)
        names = {"tf": tf, "I": tf.image, **INPUTS}
        samples.append(np.stack([eval(call, names | {"i": i}).numpy() for i in range(400)]))
    ours, theirs = samples
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    spread = theirs.std(axis=0)
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.3 * spread).all()
    assert (abs(ours.std(axis=0) - spread) <= 0.25 * spread).all()


def test_gfile(tmp_path):
    def script(tf, folder):
        gfile, old = tf.io.gfile, tf.compat.v1.gfile
        a, b, sub = (os.path.join(folder, name) for name in ("a.txt", "b.txt", "sub"))
        gfile.makedirs(folder)
        old.MkDir(sub)
        gfile.mkdir(sub)
        tf.io.write_file(a, "abc")
        gfile.copy(a, b)
        found = [outcome(lambda _: gfile.copy(a, b), tf), outcome(lambda _: old.Rename(a, b), tf)]
        old.Copy(a, b, overwrite=True)
        gfile.rename(b, gfile.join(sub, "c.txt"))
        found += [sorted(gfile.listdir(folder)), gfile.isdir(sub), old.IsDirectory(a)]
        found += [gfile.stat(a).length, old.Stat(sub).is_directory, gfile.GFile(a).size()]
        found += [[os.path.relpath(top, folder), *rest] for top, *rest in gfile.walk(folder)]
        found.append(tf.size(tf.io.matching_files(os.path.join(folder, "*.txt"))))
        gfile.remove(a)
        old.DeleteRecursively(sub)
        for call in (gfile.remove, gfile.listdir, gfile.stat, gfile.rmtree):
            with pytest.raises(tf.errors.NotFoundError):
                call(a)
        return plain([*found, old.ListDirectory(folder)])

    assert_close(*(script(tf, str(tmp_path / tf.__name__)) for tf in (tfrio.compat, tensorflow)))


@pytest.mark.parametrize(("format", "call"), [("BMP", "decode_bmp"), ("GIF", "decode_gif")])
def test_other_image_files(format, call):
    PIL.Image.fromarray(BYTES).save(file := io.BytesIO(), format)
    check(f"tf.io.{call}({file.getvalue()!r})")
