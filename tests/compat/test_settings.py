"""Caches, skipped errors and seeds, which TensorFlow's results do not pin down."""

import pytest

import tfrio.compat as tf
from tests.support import framed


def values(dataset):
    return [value.tolist() for value in dataset]


@pytest.mark.parametrize("filename", ["", "cache"])
def test_a_cache_is_filled_by_the_first_whole_pass(filename):
    calls = []
    dataset = tf.data.Dataset.range(3).map(lambda x: calls.append(int(x)) or x).cache(filename)
    assert values(dataset.take(1)) == [0]
    assert values(dataset.repeat(3)) == [0, 1, 2] * 3
    assert calls == [0, 0, 1, 2]


def test_ignored_errors_are_counted_and_later_steps_go_on(path):
    content = bytearray(framed(b"1", b"x", b"3", b"4", b"5"))
    content[3 * 17 + 12] ^= 1  # the payload of the fourth record
    path.write_bytes(content)
    dataset = tf.data.TFRecordDataset(str(path)).map(tf.strings.to_number).batch(2)
    with pytest.warns(UserWarning, match="passed over 2 errors"):
        assert values(dataset.ignore_errors()) == [[1, 3], [5]]


def test_an_error_after_ignore_errors_is_raised():
    dataset = tf.data.Dataset.from_tensor_slices(["x"]).ignore_errors().map(tf.strings.to_number)
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(dataset)


def test_a_global_seed_repeats_numbers_and_shuffles():
    def drawn():
        tf.random.set_seed(7)
        shuffled = tf.data.Dataset.range(20).shuffle(20)
        return [tf.random.uniform([], seed=1).item() for _ in range(2)], values(shuffled)

    first, second = drawn(), drawn()
    tf.random.set_seed(None)
    assert first == second
    assert first[0][0] != first[0][1]


def test_options_take_any_setting():
    options = tf.data.Options()
    options.experimental_deterministic = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    options.threading.private_threadpool_size = 8
    assert options.threading.private_threadpool_size == 8
    assert values(tf.data.Dataset.range(2).with_options(options)) == [0, 1]
