import subprocess
import sys

import numpy as np
import pytest

import tfrio
import tfrio.compat as tf
from tests.support import framed


def test_it_writes_in_place_and_nothing_else(path):
    with pytest.raises(KeyError), tf.io.TFRecordWriter(path) as writer:
        writer.write(b"a")
        writer.flush()
        assert path.read_bytes() == framed(b"a")
        writer.write(b"b")
        raise KeyError
    writer.close()
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == framed(b"a", b"b")
    with pytest.raises(tfrio.Error, match="closed"):
        writer.write(b"c")


def test_a_dropped_writer_keeps_its_records(path):
    path.write_bytes(framed(b"old"))
    tf.io.TFRecordWriter(path, "GZIP").write(b"new")
    assert list(tf.python_io.tf_record_iterator(path)) == [b"new"]


@pytest.mark.parametrize("ending", ["", "raise SystemExit(3)"])
def test_a_writer_that_is_never_closed_keeps_its_records(path, ending):
    script = f"""
import tfrio.compat as tf
writer = tf.python_io.TFRecordWriter({str(path)!r}, tf.python_io.TFRecordOptions(2))
for _ in range(3000):
    writer.write(bytes(2000))
{ending}
"""
    done = subprocess.run([sys.executable, "-Werror", "-c", script], capture_output=True)
    assert done.stderr == b""
    assert tfrio.open(path).count() == 3000


def test_only_the_named_file_and_its_manifest_are_replaced(path):
    tfrio.write(path, {"x": np.arange(3)})
    first = next(tfrio.open(path).records())
    shard = path.with_name("data-00000-of-00001.tfrecord")
    shard.write_bytes(b"")
    with tf.io.TFRecordWriter(path) as writer:
        writer.write(first)
    assert set(path.parent.iterdir()) == {path, shard}


def test_bad_arguments(path):
    with pytest.raises(ValueError, match="GZIP"):
        tf.io.TFRecordWriter(path, "gz")
    with tf.io.TFRecordWriter(path) as writer, pytest.raises(TypeError):
        writer.write(tf.train.Example())
