"""Seeded operations agree with one another where TensorFlow's do, and forked workers differ."""

import subprocess
import sys

import numpy as np
import pytest

import tfrio.compat as tf
from tests.support import framed

Dataset = tf.data.Dataset
IMAGE = np.arange(300, dtype=np.float32).reshape(10, 10, 3)


def values(dataset):
    return [value.tolist() for value in dataset]


def augment(image):
    image = tf.image.random_flip_left_right(image, seed=1)
    return tf.image.random_crop(image, [4, 4, image.shape[-1]], seed=2)[..., 0]


def test_an_image_and_its_mask_stay_aligned():
    def both(image, mask):
        return augment(image), augment(mask)

    pairs = Dataset.from_tensors((IMAGE, IMAGE[..., :1])).repeat(20)
    traced = tf.function(both)
    for results in (list(pairs.map(both)), [traced(*pair) for pair in pairs]):
        images, masks = map(values, zip(*results, strict=True))
        assert images == masks
        assert len(np.unique(images, axis=0)) > 10


def test_two_filters_with_one_seed_split_a_dataset():
    rows = Dataset.range(100)
    train = values(rows.filter(lambda _: tf.random.uniform([], seed=7) < 0.8))
    test = values(rows.filter(lambda _: tf.random.uniform([], seed=7) >= 0.8))
    assert sorted(train + test) == values(rows) and 5 < len(test) < 40


def test_draws_go_on_through_repeat():
    drawn = values(Dataset.range(3).map(lambda _: tf.random.uniform([], seed=1)).repeat(2))
    assert len(set(drawn)) == 6


@pytest.mark.parametrize(
    "steps",
    [
        lambda d: d.shuffle(20, seed=1),
        lambda d: d.shuffle(99, seed=1).take(30).repeat(3),
        lambda d: d.repeat(2).skip(33).shard(4, 1).shuffle(7, 0, False).repeat(2),
    ],
)
def test_records_and_labels_are_shuffled_alike(tmp_path, steps):
    for file, numbers in enumerate([range(21), range(21, 50)]):
        (tmp_path / str(file)).write_bytes(framed(*(b"%d" % n for n in numbers)))
    records = steps(tf.data.TFRecordDataset([tmp_path / "0", tmp_path / "1"])).batch(8).unbatch()
    labels = steps(Dataset.range(50))
    for _ in range(2):
        found = list(map(int, values(records)))
        assert found == values(labels) != sorted(found)


WORKERS = """
import os, sys
import tfrio.compat as tf
{before}
rows = tf.data.Dataset.range(30)
shuffled, lasting, seeded = rows.shuffle(30), rows.shuffle(30, None, False), rows.shuffle(30, 1)
mapped = rows.map(lambda _: tf.random.uniform([]))
for _ in range(2):
    if not os.fork():
        drawn = [tf.random.uniform([4]), mapped, shuffled, lasting, seeded]
        print(*([value.item() for value in part] for part in drawn), sep=";", flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.posix
@pytest.mark.parametrize("before", ["", "tf.random.set_seed(0)"])
def test_forked_workers_repeat_only_what_has_a_seed_of_its_own(before):
    command = [sys.executable, "-c", WORKERS.format(before=before)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    first, second = (line.split(";") for line in lines)
    is_same = [one == other for one, other in zip(first, second, strict=True)]
    assert is_same == [False, False, False, True, True]
