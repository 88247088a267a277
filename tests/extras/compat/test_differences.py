"""The results that docs/from-tensorflow.md lists as different. None of them is silent."""

import numpy as np
import pytest
import tensorflow

import tfrio.compat
from tests.extras.compat.arguments import ENCODED


def test_only_tensorflow_drops_the_good_elements_of_a_failed_batch():
    def batches(tf):
        numbers = tf.data.Dataset.from_tensor_slices(["1", "x", "3", "4"]).map(tf.strings.to_number)
        return [batch.numpy().tolist() for batch in numbers.batch(2).ignore_errors()]

    assert batches(tensorflow) == [[3, 4]]
    with pytest.warns(UserWarning, match="passed over 1 error"):
        assert batches(tfrio.compat) == [[1, 3], [4]]


def test_a_cut_jpeg_differs_only_in_the_part_that_it_lacks():
    def decode(tf):
        options = {"try_recover_truncated": True, "dct_method": "INTEGER_ACCURATE"}
        return tf.io.decode_jpeg(ENCODED["JPEG"][:-1000], **options).numpy()

    with pytest.warns(UserWarning, match="cut short"):
        ours = decode(tfrio.compat)
    theirs = decode(tensorflow)
    assert ours.shape == theirs.shape
    assert np.array_equal(ours[:15], theirs[:15])
    assert (ours[-1] == 128).all()


def test_a_cache_that_tensorflow_left_is_refused(tmp_path):
    cache = str(tmp_path / "cache")
    list(tensorflow.data.Dataset.range(3).cache(cache))
    with pytest.raises(NotImplementedError, match="use another name"):
        tfrio.compat.data.Dataset.range(0).cache(cache)
