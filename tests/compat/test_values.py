"""Values that must be TensorFlow's, checked here without it. tests/extras/compat compares more."""

import os

import numpy as np
import pytest

import tfrio.compat as tf
from tests.support import assert_same
from tfrio.compat import _csv


@pytest.mark.parametrize(
    ("call", "right"),
    [
        ("tf.stack([np.array([1e9 + 0.25])] * 2)", np.full((2, 1), 1e9 + 0.25)),
        ("tf.reduce_prod([tf.constant(70000, tf.int64)] * 2)", np.int64(49 * 10**8)),
        ("tf.io.decode_csv('1700000001.5', [[np.float64(0)]])[0]", np.float64(1700000001.5)),
        ("next(iter(tf.data.Dataset.from_tensor_slices([np.uint8([1])])))", np.uint8([1])),
        ("tf.cast([-3.0, 255.9, 300.0, np.nan], tf.uint8)", np.uint8([0, 255, 255, 0])),
        ("tf.image.convert_image_dtype([1.05, -0.1], tf.uint8)", np.uint8([255, 0])),
        ("tf.size(tf.range(0, 0.3, 0.1))", np.int32(3)),
        ("tf.size(tf.range(0, 1, 0.01))", np.int32(100)),
        ("tf.cast(1, float)", np.float32(1)),
        ("np.sqrt(4.0) * tf.constant(1.5)", np.float32(3)),
        ("tf.constant(7.0) // 0.1", np.float32(70)),
        ("tf.concat(np.int32([[1], [2]]), 0)", np.int32([[1], [2]])),
        ("tf.atan2(x=1.0, y=0.0)", np.float32(0)),
        (r"tf.strings.regex_replace('a\n', 'a$', '')", b"a\n"),
        ("tf.strings.regex_replace('baac', 'a*', '-')", b"-b-c-"),
        ("tf.strings.regex_replace('a, b!', '[[:punct:]]', '')", b"a b"),
    ],
)
def test_values(call, right):
    assert_same(eval(call).numpy(), right)


@pytest.mark.parametrize(
    "call",
    [
        "tf.constant(1) + tf.constant(1.0)",
        "tf.constant(1, tf.uint8) / 255.0",
        "tf.constant(1, tf.uint8) < 300",
        "tf.constant(2**40, tf.int32)",
        "tf.constant([[1, 2], [3, 4]])[[0, 1]]",
        "tf.argmax([0.0, np.nan])",
        "tf.strings.split(['a']) == 'a'",
        "tf.strings.regex_full_match('a', '(?=a)a')",
        "tf.data.experimental.CsvDataset('a.csv', [1])",
    ],
)
def test_refusals_say_what_to_use(call):
    with pytest.raises((TypeError, NotImplementedError, tf.errors.OpError), match=r"\buse\b"):
        eval(call)


def test_numpy_may_mix_the_dtypes_of_tensors():
    pixels = tf.constant([1, 3], tf.uint8)
    assert (np.std(pixels), np.median(pixels), np.allclose(pixels, [1.0, 3.0])) == (1, 2, True)
    np.testing.assert_array_equal(pixels, [1.0, 3.0])


def test_a_csv_with_an_open_quote_is_scanned_once():
    format, scanned = _csv._Format([0, ""], ",", True, "", None), []
    pattern = format._unfinished

    class Counting:
        def fullmatch(self, text):
            scanned.append(len(text))
            return pattern.fullmatch(text)

    format._unfinished = Counting()
    lines = ['1,"oops\n', *["2,text\n"] * 500]
    (record,) = format.records(lines)
    assert sum(scanned) < 2 * len(record)
    with pytest.raises(tf.errors.InvalidArgumentError, match="quote"):
        format.values(record)


def test_a_tilde_is_not_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    with pytest.raises(tf.errors.NotFoundError):
        tf.io.gfile.rmtree("~")
    assert os.listdir() == ["home"]
