"""Scripts of the kinds that people publish give the same results under both libraries."""

import os

import numpy as np
import pytest
import tensorflow

import tfrio.compat
from tests.extras.compat.arguments import PHOTO
from tests.extras.compat.differential import is_close, plain


def feature_of(tf, value):
    if isinstance(value, type(tf.constant(0))):
        value = value.numpy()
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def serialized(tf, **values):
    features = {name: feature_of(tf, value) for name, value in values.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def csv_to_shards(tf, folder):
    with tf.io.gfile.GFile(f"{folder}/prices.csv", "w") as file:
        file.write("id,city,price\n")
        for n in range(10):
            file.write(f'{n},"Town, {n % 3}",{n / 4 if n % 4 else ""}\n')
    rows = tf.data.experimental.CsvDataset(
        f"{folder}/prices.csv", [tf.int64, tf.string, -1.0], header=True
    )

    def serialize(id, city, price):
        lists = {
            "id": tf.train.Feature(int64_list=tf.train.Int64List(value=[id])),
            "price": tf.train.Feature(float_list=tf.train.FloatList(value=[price])),
            "city": feature_of(tf, city),
        }
        return tf.train.Example(features=tf.train.Features(feature=lists)).SerializeToString()

    records = rows.map(lambda *row: tf.reshape(tf.py_function(serialize, row, tf.string), ()))
    tf.data.experimental.TFRecordWriter(f"{folder}/all").write(records)
    for n in range(3):
        writer = tf.data.experimental.TFRecordWriter(f"{folder}/part-{n}", "GZIP")
        writer.write(tf.data.TFRecordDataset(f"{folder}/all").shard(3, n))

    spec = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "city": tf.io.FixedLenFeature([], tf.string),
        "price": tf.io.FixedLenFeature([], tf.float32),
    }
    files = tf.data.Dataset.list_files(f"{folder}/part-*", shuffle=False)
    parts = files.interleave(lambda name: tf.data.TFRecordDataset(name, "GZIP"), cycle_length=3)
    return tf.io.parse_example(parts.batch(100).get_single_element(), spec)


def folder_of_images(tf, folder):
    for n, label in enumerate(["cat", "dog", "cat"]):
        tf.io.write_file(f"{folder}/{label}/{n}.png", tf.io.encode_png(PHOTO[n * 5 :, n:]))

    @tf.function
    def load(path):
        label = tf.argmax(tf.strings.split(path, os.sep)[-2] == ["cat", "dog"])
        image = tf.io.decode_png(tf.io.read_file(path), channels=3)
        image = tf.image.resize_with_pad(tf.image.convert_image_dtype(image, tf.float32), 20, 20)
        if label > 0:
            image = tf.image.flip_left_right(tf.image.rot90(image))
        image.set_shape([20, 20, 3])
        logarithm = tf.math.log(image + 0.01) - tf.math.log(0.01)
        return logarithm, tf.one_hot(label, depth=2, dtype="int64")

    files = tf.data.Dataset.list_files(f"{folder}/*/*.png", shuffle=False, seed=1)
    dataset = files.map(load, num_parallel_calls=tf.data.AUTOTUNE).cache().repeat(2).batch(4)
    return len(dataset), list(dataset.prefetch(tf.data.AUTOTUNE).as_numpy_iterator())


def boxes_to_heat_maps(tf, folder):
    with tf.io.TFRecordWriter(f"{folder}/boxes") as writer:
        for n in range(1, 5):
            boxes = np.float32([[n, 2, 9, 14], [np.inf] * 4, [0, n, 5, 7]])
            writer.write(serialized(tf, boxes=boxes.tobytes(), size=[16, 12 + n]))
    spec = {
        "boxes": tf.io.FixedLenFeature([], tf.string),
        "size": tf.io.FixedLenFeature([2], tf.int64),
    }

    def heat_map(boxes):
        boxes = boxes[~tf.math.is_inf(boxes)[:, 0, 0]]
        centres = tf.cast(tf.reduce_mean(boxes, axis=1), tf.int32)
        ones = tf.ones(shape=tf.shape(centres)[:1])
        return tf.tensor_scatter_nd_update(tf.zeros((8, 8)), centres, ones)

    def parse(records):
        found = tf.io.parse_example(records, spec)
        boxes = tf.reshape(tf.io.decode_raw(found["boxes"], tf.float32), [-1, 3, 2, 2])
        ratios = tf.cast(tf.constant([8, 8]) / tf.cast(found["size"], tf.int32), tf.float32)
        boxes = tf.einsum("b n c d, b d -> b n c d", boxes, ratios)
        return tf.map_fn(heat_map, boxes, fn_output_signature=tf.float32)[..., None]

    return list(tf.data.TFRecordDataset(f"{folder}/boxes").batch(3).map(parse))


def sound_clips(tf, folder):
    with tf.io.TFRecordWriter(f"{folder}/clips", options="ZLIB") as writer:
        for n in range(2, 7):
            samples = np.int16(np.sin(np.arange(n * 4)) * 30000)
            writer.write(serialized(tf, pcm=samples.tobytes(), starts=np.arange(n) / 2, length=n))
    spec = {
        "pcm": tf.io.FixedLenFeature([], tf.string),
        "starts": tf.io.VarLenFeature(tf.float32),
        "length": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record):
        assert tf.is_tensor(record)
        found = tf.io.parse_single_example(record, spec)
        sound = tf.cast(tf.io.decode_raw(found["pcm"], tf.int16), tf.float32) / 32767
        frames = tf.reshape(sound, (found["length"], 4))
        return {"frames": frames[: found["length"] - 1], "starts": found["starts"].values}

    clips = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{folder}/cl*"), "ZLIB").map(parse)
    clips = clips.filter(lambda clip: tf.size(clip["starts"]) != 4)
    return list(clips.padded_batch(3, padded_shapes={"frames": [None, 4], "starts": [-1]}))


@pytest.mark.parametrize(
    "script", [csv_to_shards, folder_of_images, boxes_to_heat_maps, sound_clips]
)
def test_scripts(script, tmp_path):
    results = []
    for tf in (tfrio.compat, tensorflow):
        (folder := tmp_path / tf.__name__).mkdir()
        results.append(plain(script(tf, folder)))
    assert is_close(*results)
