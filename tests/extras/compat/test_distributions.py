"""Random operations draw other numbers than TensorFlow's, but from the same distributions."""

import numpy as np
import pytest
import tensorflow

import tfrio.compat
from tests.extras.compat.differential import names_for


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
        "I.stateless_random_flip_left_right(BYTES, (i, 0))[0, 0]",
        "I.stateless_random_flip_up_down(FLOATS, (i, 0))[:, 0, 0]",
        "I.stateless_random_contrast(FLOATS, 0.2, 1.8, (i, 0))[0, 0, 0]",
        "I.stateless_random_saturation(FLOATS, 0.2, 1.8, (i, 0))[0, 0, 0]",
        "I.stateless_random_hue(FLOATS, 0.3, (i, 0))[0, 0, 0]",
        "tf.reduce_mean(tf.abs(I.random_jpeg_quality(FLOATS[0], 5, 95) - FLOATS[0]))",
    ],
)
def test_means_and_spreads_agree(call):
    samples = []
    for tf in (tfrio.compat, tensorflow):
        tf.random.set_seed(0)
        names = names_for(tf)
        samples.append(np.stack([eval(call, names | {"i": i}).numpy() for i in range(400)]))
        tf.random.set_seed(None)
    ours, theirs = samples
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    spread = theirs.std(axis=0)
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.3 * spread).all()
    assert (abs(ours.std(axis=0) - spread) <= 0.25 * spread).all()
