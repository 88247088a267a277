"""Scripts in the styles that people write, each a function of `tf` and a folder to work in.

The cross-check runs them under TensorFlow too, so they use nothing that it lacks.
"""

import collections
import hashlib
import io

import numpy as np
import PIL.Image

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 4, 5, 3), np.uint8)


def ints(tf, values):
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(tf, values):
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def strings(tf, values):
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


def serialised(tf, feature):
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


def tutorial(tf, folder):
    def string(value):
        if isinstance(value, type(tf.constant(0))):
            value = value.numpy()
        return strings(tf, [value])

    path = str(folder / "tutorial.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for i, animal in enumerate([b"cat", b"dog", b"horse"] * 4):
            feature = {
                "flag": ints(tf, [tf.cast(i % 2, tf.int64)]),
                "animal": string(animal),
                "size": floats(tf, [tf.constant(i / 7)]),
                "matrix": string(tf.io.serialize_tensor([[i, 2.5]])),
            }
            writer.write(serialised(tf, feature))
    raw = tf.data.TFRecordDataset([path])
    for record in raw.take(1):
        first = tf.train.Example()
        first.ParseFromString(record.numpy())
    spec = {
        "flag": tf.io.FixedLenFeature([], tf.int64, default_value=0),
        "animal": tf.io.FixedLenFeature([], tf.string, default_value=""),
        "size": tf.io.FixedLenFeature([], tf.float32, default_value=0.0),
        "matrix": tf.io.FixedLenFeature([], tf.string),
        "absent": tf.io.FixedLenFeature([2], tf.float32, default_value=np.ones(2, np.float32)),
    }
    parsed = raw.map(lambda record: tf.io.parse_single_example(record, spec))
    return {
        "first": str(first.features.feature["animal"]),
        "examples": list(parsed),
        "dogs": [e["size"].numpy() for e in parsed.filter(lambda e: e["animal"] == "dog")],
        "matrices": list(parsed.map(lambda e: tf.io.parse_tensor(e["matrix"], tf.float32))),
        "mapped then batched": list(parsed.batch(5).as_numpy_iterator()),
        "batched then mapped": list(raw.batch(5).map(lambda b: tf.io.parse_example(b, spec))),
    }


def object_detection(tf, folder):
    tf.io.gfile.makedirs(str(folder / "images" / "train"))
    for i, pixels in enumerate(PIXELS):
        with tf.io.gfile.GFile(str(folder / "images" / "train" / f"{i}.png"), "wb") as file:
            PIL.Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
            file.write(buffer.getvalue())
    paths = [str(folder / f"boxes.record-{n:05d}-of-00002") for n in range(2)]
    writers = [tf.io.TFRecordWriter(path, options="GZIP") for path in paths]
    for i, name in enumerate(sorted(tf.io.gfile.glob(str(folder / "images" / "*" / "*.png")))):
        with tf.io.gfile.GFile(name, "rb") as file:
            encoded = file.read()
        feature = {
            "image/encoded": strings(tf, [encoded]),
            "image/height": ints(tf, [tf.io.decode_image(tf.io.read_file(name)).shape[0]]),
            "image/key/sha256": strings(
                tf, [tf.compat.as_bytes(hashlib.sha256(encoded).hexdigest())]
            ),
            "image/object/bbox/xmin": floats(tf, np.linspace(0, 0.5, i)),
            "image/object/class/text": strings(tf, [b"pawn"] * i),
            "image/object/class/label": ints(tf, range(i)),
        }
        writers[i % 2].write(serialised(tf, feature))
    for writer in writers:
        writer.close()

    def decode(record):
        found = tf.io.parse_single_example(
            serialized=record,
            features={
                "image/encoded": tf.io.FixedLenFeature((), tf.string),
                "image/height": tf.io.FixedLenFeature((), tf.int64),
                "image/object/bbox/xmin": tf.io.VarLenFeature(tf.float32),
                "image/object/class/text": tf.io.VarLenFeature(tf.string),
                "image/object/class/label": tf.io.VarLenFeature(tf.int64),
            },
        )
        image = tf.image.decode_png(found["image/encoded"], channels=3)
        image.set_shape([None, None, 3])
        image = tf.reshape(image, tf.stack([tf.cast(found["image/height"], tf.int32), -1, 3]))
        image = tf.cast(image, tf.float32)
        image -= [123.5, 116.25, 103.0]
        image /= 64
        return image, {
            "xmin": tf.sparse.to_dense(found["image/object/bbox/xmin"]),
            "text": tf.sparse.to_dense(found["image/object/class/text"], default_value=""),
            "label": tf.one_hot(found["image/object/class/label"].values - 1, 4),
        }

    files = tf.data.Dataset.list_files(str(folder / "boxes.record-*"), shuffle=False)
    records = files.interleave(
        lambda name: tf.data.TFRecordDataset(name, compression_type="GZIP"), cycle_length=2
    )
    dataset = records.map(decode, num_parallel_calls=tf.data.AUTOTUNE)
    return list(dataset.padded_batch(4).prefetch(tf.data.experimental.AUTOTUNE))


def bert(tf, folder):
    tf = tf.compat.v1
    path = str(folder / "bert.tf_record")
    writer = tf.python_io.TFRecordWriter(path)
    for i in range(7):
        features = collections.OrderedDict()
        features["input_ids"] = ints(tf, list(range(i, i + 8)))
        features["weights"] = floats(tf, [1.0] * 2)
        features["image_raw"] = strings(tf, [PIXELS[i % 6].tobytes()])
        writer.write(serialised(tf, features))
    writer.close()

    def decode(record):
        spec = {
            "input_ids": tf.FixedLenFeature([8], tf.int64),
            "weights": tf.FixedLenFeature([2], tf.float32),
            "image_raw": tf.FixedLenFeature([], tf.string),
        }
        example = tf.parse_single_example(record, spec)
        for name in list(example.keys()):
            if example[name].dtype == tf.int64:
                example[name] = tf.cast(example[name], tf.int32)
        image = tf.reshape(tf.decode_raw(example.pop("image_raw"), tf.uint8), [4, 5, 3])
        return example, tf.transpose(image, [2, 0, 1]) / 255

    dataset = tf.data.TFRecordDataset(tf.gfile.Glob(path)).repeat().shard(2, 1).skip(1)
    count = sum(1 for _ in tf.python_io.tf_record_iterator(path))
    return count, list(dataset.map(decode).batch(4, drop_remainder=True).take(3))


def sequences(tf, folder):
    path = str(folder / "movies.tfrecord")
    with tf.io.TFRecordWriter(path, tf.io.TFRecordOptions(compression_type="ZLIB")) as writer:
        for i in range(5):
            example = tf.train.SequenceExample()
            example.context.feature["id"].int64_list.value.append(i)
            for step in range(i + 1):
                lists = example.feature_lists.feature_list
                lists["scores"].feature.add().float_list.value.extend([i, step])
                lists["actors"].feature.add().bytes_list.value.extend([b"a"] * step)
                lists["cast"].feature.add().bytes_list.value.extend([b"b"] * (i - step))
            writer.write(example.SerializeToString())
    context = {"id": tf.io.FixedLenFeature([], tf.int64)}
    lists = {
        "scores": tf.io.FixedLenSequenceFeature([2], tf.float32),
        "actors": tf.io.VarLenFeature(tf.string),
        "names": tf.io.RaggedFeature(tf.string, value_key="cast"),
    }
    raw = tf.data.TFRecordDataset(path, "ZLIB")
    single = raw.map(lambda r: tf.io.parse_single_sequence_example(r, context, lists))
    scores = single.map(lambda context, lists: (context["id"], lists["scores"]))
    return (
        list(single),
        list(single.map(lambda _, lists: (lists["actors"], lists["names"])).batch(3)),
        list(raw.batch(3).map(lambda b: tf.io.parse_sequence_example(b, context, lists))),
        list(scores.padded_batch(2, ([], [6, None]), (np.int64(0), -1.0))),
    )


def catching(tf, folder):
    path = folder / "damaged.tfrecord"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for i in range(3):
            writer.write(serialised(tf, {"x": ints(tf, [1] * (i + 1))}))
    spec = {"x": tf.io.FixedLenFeature([1], tf.int64)}
    parsed = tf.data.TFRecordDataset(str(path)).map(lambda r: tf.io.parse_single_example(r, spec))
    (folder / "cut").write_bytes(path.read_bytes()[:-2])
    (folder / "text").write_text("this is not a file of records\n")
    seen = []
    for dataset in (
        parsed,
        *(tf.data.TFRecordDataset(str(folder / n)) for n in ("cut", "text", "no")),
    ):
        elements = iter(dataset)
        try:
            while True:
                elements.get_next()
                seen.append("element")
        except tf.errors.InvalidArgumentError:
            seen.append("invalid")
        except (tf.errors.DataLossError, tf.errors.OutOfRangeError) as error:
            seen.append("lost" if isinstance(error, tf.errors.DataLossError) else "end")
        except tf.errors.NotFoundError as error:
            seen.append("absent" if str(folder / "no") in error.message else "unnamed")
    return seen


SCRIPTS = [tutorial, object_detection, bert, sequences, catching]
