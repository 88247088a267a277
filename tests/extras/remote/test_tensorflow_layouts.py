"""TFDS folders and `tfrio.compat`, by URL."""

import fsspec
import pytest

import tfrio
import tfrio.compat as tf
from tests.support import assert_same
from tests.tfds.sample import FOLDER, example


@pytest.fixture
def url(tmp_path):
    yield f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").rm(tmp_path.name, recursive=True)


def test_a_tfds_folder(url):
    fsspec.filesystem("memory").put(f"{FOLDER}/", url, recursive=True)
    assert_same(tfrio.open(url, split="train")[4]["dynamic"], example(4)["dynamic"])
    shard = f"{url}/sample-test.tfrecord-00000-of-00001"
    assert_same(tfrio.open(shard)[0]["image"], example(5)["image"])


def test_compat_writes_and_reads(url):
    tf.io.gfile.makedirs(f"{url}/out")
    with tf.io.TFRecordWriter(f"{url}/out/a.tfrecord", "GZIP") as writer:
        writer.write(b"a")
    with tf.io.gfile.GFile(f"{url}/out/labels.txt", "w") as file:
        file.write("cat\n")
    files = tf.data.Dataset.list_files(f"{url}/out/*.tfrecord")
    assert list(tf.data.TFRecordDataset(files).as_numpy_iterator()) == [b"a"]
    assert list(tf.io.gfile.GFile(f"{url}/out/labels.txt")) == ["cat\n"]
    assert not tf.io.gfile.exists(f"{url}/out/b.tfrecord")
