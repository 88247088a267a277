"""The scripts run with no TensorFlow, and what it has but `compat` lacks says what to do."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tfrio.compat as tf
from tests.compat import scripts
from tests.support import assert_same


def test_tutorial(tmp_path):
    found = scripts.tutorial(tf, tmp_path)
    assert_same(found["dogs"], [np.float32(i / 7) for i in (1, 4, 7, 10)])
    assert_same(found["matrices"][3].numpy(), np.float32([[3, 2.5]]))
    pairs = zip(found["mapped then batched"], found["batched then mapped"], strict=True)
    for one, other in pairs:
        assert_same(one, {name: column.numpy() for name, column in other.items()})


def test_object_detection(tmp_path):
    (images, boxes), _ = scripts.object_detection(tf, tmp_path)
    assert_same(images.numpy(), (scripts.PIXELS[:4] - np.float32([123.5, 116.25, 103])) / 64)
    assert boxes["text"].numpy()[1].tolist() == [b"pawn", b"", b""]


def test_bert(tmp_path):
    count, batches = scripts.bert(tf, tmp_path)
    assert count == 7
    assert_same(batches[0][0]["input_ids"][:, 0].numpy(), np.int32([3, 5, 0, 2]))


def test_sequences(tmp_path):
    single, _, batched, padded = scripts.sequences(tf, tmp_path)
    assert single[1][1]["names"].to_list() == [[b"b"], []]
    assert batched[0][2]["scores"].tolist() == [1, 2, 3]
    assert padded[0][1][1].tolist() == [[1, 0], [1, 1]] + [[-1, -1]] * 4


def test_catching(tmp_path):
    expected = ["element", "invalid", "element", "element", "lost", "lost", "absent"]
    assert scripts.catching(tf, tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("tf.Session", "eagerly"),
        ("tf.compat.v1.Session", "eagerly"),
        ("tf.TFRecordReader", "TFRecordDataset"),
        ("tf.train.string_input_producer", "TFRecordDataset"),
        ("tf.train.start_queue_runners", "TFRecordDataset"),
        ("tf.train.shuffle_batch", "TFRecordDataset"),
        ("tf.keras", "TensorFlow itself"),
        ("tf.image.ssim", "numpy"),
        ("tf.io.decode_proto", "numpy"),
        ("tf.data.Dataset.window", "numpy"),
        ("tf.data.experimental.scan", "numpy"),
        ("tf.data.TFRecordDataset([]).make_one_shot_iterator", "eagerly"),
        ("tf.constant(1).eval", "eagerly"),
    ],
)
def test_other_names_say_what_to_use(name, advice):
    with pytest.raises(AttributeError, match=f"{name.rpartition('.')[2]}.*{advice}"):
        eval(name)


def test_every_way_to_import():
    script = """
import tfrio.compat.v1 as tf
from tfrio.compat.train import Example
from tfrio.compat.v1 import *
from tfrio.compat import io
assert tf.train.Example is Example and python_io.TFRecordWriter is io.TFRecordWriter
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_tensor_is_a_numpy_value_that_does_not_change():
    tensor = same = tf.constant([1, 2])
    same += 1
    tensor.numpy()[0] = 9
    assert isinstance(tensor, np.ndarray) and tensor.tolist() == [1, 2]
    assert_same(pickle.loads(pickle.dumps(tensor)).numpy(), np.int32([1, 2]))
    assert (int(tensor[1]), f"{tensor[0]:02d}", tensor.mean().numpy()) == (2, "01", 1.5)
    assert repr(tensor) == f"<Tensor: shape=(2,), dtype=int32, numpy={np.int32([1, 2])!r}>"
    assert {tensor[0].numpy(), tf.constant("a").numpy(), bytes(tf.constant("a"))} == {1, b"a"}


def test_gfile_reads_and_writes_text(tmp_path):
    with tf.io.gfile.GFile(tmp_path / "vocab.txt", "w") as file:
        file.write("é\r\n")
        file.write(b"b\n")
    with tf.gfile.Open(tmp_path / "vocab.txt") as file:
        assert (file.readline(), list(file)) == ("é\n", ["b\n"])  # as in TensorFlow
    assert tf.io.read_file(tmp_path / "vocab.txt").numpy() == "é\r\nb\n".encode()
    assert tf.io.gfile.exists(tmp_path) and not tf.io.gfile.exists(tmp_path / "no")
    with pytest.raises(tf.errors.NotFoundError):
        tf.io.read_file(tmp_path / "no")
