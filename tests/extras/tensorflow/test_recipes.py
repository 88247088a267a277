"""TensorFlow reads each recipe's output, with the spec that users of that layout have."""

import numpy as np
import pytest
import tensorflow as tf

from tests.recipes import running

STRING = tf.io.FixedLenFeature([], tf.string)
INT = tf.io.FixedLenFeature([], tf.int64)


def parsed(pattern, spec):
    records = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(str(pattern))))
    return tf.io.parse_example(list(records.as_numpy_iterator()), spec)


def test_cifar10_shards(tmp_path):
    images, labels = running.cifar(tmp_path, "cifar10_shards.py", "--shard-size", "20")
    found = parsed(tmp_path / "out/cifar10_data_*", {"image": STRING, "label": INT})
    pixels = tf.io.decode_raw(found["image"], tf.float64).numpy().tolist()
    expected = zip(images.reshape(50, -1).tolist(), labels, strict=True)
    assert sorted(zip(pixels, found["label"].numpy(), strict=True)) == sorted(expected)


def test_cifar10_channels_first(tmp_path):
    images, labels = running.cifar(tmp_path, "cifar10_channels_first.py")
    found = parsed(tmp_path / "out/train*", {"img": STRING, "label": STRING})
    pixels = tf.reshape(tf.io.decode_raw(found["img"], tf.float32), [-1, 3, 32, 32])
    assert np.array_equal(tf.transpose(pixels, [0, 2, 3, 1]), images)
    assert np.array_equal(tf.io.decode_raw(found["label"], tf.int64)[:, 0], labels)


def test_svhn(tmp_path):
    arrays = running.svhn(tmp_path)
    sizes, digits = ["height", "width", "depth"], [f"digit{place}" for place in range(6)]
    spec = {"image_raw": STRING} | dict.fromkeys(sizes + digits, INT)
    for split in ("train", "test", "valid"):
        found = parsed(tmp_path / f"out/{split}*", spec)
        shape = [-1, *(int(found[name][0]) for name in sizes)]
        pixels = tf.reshape(tf.io.decode_raw(found["image_raw"], tf.uint8), shape)
        assert np.array_equal(pixels, arrays[f"{split}_images"])
        assert np.array_equal(tf.stack([found[d] for d in digits], 1), arrays[f"{split}_labels"])


def test_npz(tmp_path):
    X, y = running.npz_xy(tmp_path, "raw")
    found = parsed(tmp_path / "out/xy*", {"X": STRING, "y": INT})
    assert np.array_equal(tf.io.decode_raw(found["X"], tf.float64), X)
    assert np.array_equal(found["y"], y)
    running.npz_xy(tmp_path, "list")
    found = parsed(tmp_path / "out/xy*", {"X": tf.io.FixedLenFeature([5], tf.float32)})
    assert np.array_equal(found["X"], X.astype(np.float32))


@pytest.mark.parametrize("as_floats", [True, False])
def test_mnist_png(tmp_path, as_floats):
    images, labels = running.mnist(tmp_path, as_floats)
    found = parsed(
        tmp_path / "out/mnist-train-*", {"image/encoded": STRING, "image/class/label": INT}
    )
    pixels = [tf.io.decode_png(png)[..., 0] for png in found["image/encoded"]]
    floats = tf.image.convert_image_dtype(images, tf.float32)
    assert np.array_equal(pixels, tf.image.convert_image_dtype(floats, tf.uint8))
    assert np.array_equal(found["image/class/label"], labels)
