"""The other readers and writers, each used as well as its documentation allows."""

import os
from functools import partial

import numpy as np
from crc32c import crc32c
from measure import apart, digest

import tfrio
from tfrio import Array, Bytes, Image, Steps

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

BUFFER_SIZES = (256 << 10, 8 << 20)


def _kind(field):
    """ "bytes", "float" or "int": the list that a field is stored in."""
    if isinstance(field, Steps):
        return _kind(field.field)
    if not isinstance(field, Array) or field.dtype == np.uint8:
        return "bytes"
    return "float" if field.dtype.kind == "f" else "int"


def start_tensorflow():
    """So that no timing includes its import or its first operation."""
    import tensorflow as tf

    tf.constant(0).numpy()


def tensorflow_spec(tf, field):
    """`tf` is TensorFlow or tfrio.compat."""
    dtype = {"bytes": tf.string, "float": tf.float32, "int": tf.int64}[_kind(field)]
    if isinstance(field, Steps) or None in field.shape:
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(
        field.shape if _kind(field) != "bytes" or isinstance(field, Bytes) else (), dtype
    )


def tensorflow_parser(tf, schema):
    """From a batch of records to dense tensors, with a ragged one as its values and splits."""
    context = {n: tensorflow_spec(tf, f) for n, f in schema.items() if not isinstance(f, Steps)}
    steps = {n: tensorflow_spec(tf, f) for n, f in schema.items() if isinstance(f, Steps)}

    def parse(records):
        if steps:
            parsed, lists, _ = tf.io.parse_sequence_example(records, context, steps)
            parsed |= lists
        else:
            parsed = tf.io.parse_example(records, context)
        for name, field in schema.items():
            if hasattr(parsed[name], "flat_values"):
                parsed[name] = (parsed[name].flat_values, parsed[name].row_splits)
            elif isinstance(field, Array) and _kind(field) == "bytes":
                parsed[name] = tf.io.decode_raw(parsed[name], tf.uint8)
        return parsed

    return parse


def tensorflow_reads(workload, path=None, compression="", shuffle=0, resize=None):
    """Ways for TensorFlow to read a workload into numpy. The fastest is the one that counts."""
    import tensorflow as tf

    parse, auto = tensorflow_parser(tf, workload.schema), tf.data.AUTOTUNE
    image = workload.schema.get("image")

    def decode(file):
        if image.format == "jpeg":  # the method that gives Pillow's pixels
            pixels = tf.io.decode_jpeg(file, image.shape[-1], dct_method="INTEGER_ACCURATE")
        else:
            pixels = tf.io.decode_png(file, image.shape[-1])
        if resize:
            return tf.saturate_cast(tf.image.resize(pixels, resize, antialias=True) + 0.5, tf.uint8)
        return pixels

    def by_batch(batch):
        return batch | {"image": tf.map_fn(decode, batch["image"], fn_output_signature=tf.uint8)}

    def by_image(dataset):
        images = dataset.unbatch().map(lambda one: one | {"image": decode(one["image"])}, auto)
        return images.batch(workload.batch)

    reads = []
    for size in BUFFER_SIZES[-1:] if isinstance(image, Image) else BUFFER_SIZES:
        records = tf.data.TFRecordDataset(path or workload.path, compression, buffer_size=size)
        records = records.shuffle(shuffle, seed=0) if shuffle else records
        batches = records.batch(workload.batch).map(parse, auto)
        ways = (
            [batches.map(by_batch, auto), by_image(batches)]
            if isinstance(image, Image)
            else [batches]
        )
        reads += [way.prefetch(auto).as_numpy_iterator for way in ways]
    return reads


def tensorflow_write(workload, path):
    """The usual loop: an Example for each row, serialised deterministically."""
    import tensorflow as tf

    train = tf.train

    def feature(field, value):
        if isinstance(field, Image):
            encode = tf.io.encode_png if field.format == "png" else tf.io.encode_jpeg
            return train.Feature(bytes_list=train.BytesList(value=[encode(value).numpy()]))
        if _kind(field) == "bytes":
            strings = (
                [value.tobytes()] if isinstance(field, Array) else value if field.shape else [value]
            )
            return train.Feature(bytes_list=train.BytesList(value=strings))
        numbers = value.tolist() if field.shape else [value]
        if _kind(field) == "float":
            return train.Feature(float_list=train.FloatList(value=numbers))
        return train.Feature(int64_list=train.Int64List(value=numbers))

    context = {n: f for n, f in workload.schema.items() if not isinstance(f, Steps)}
    steps = {n: f.field for n, f in workload.schema.items() if isinstance(f, Steps)}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in workload.rows():
            features = train.Features(feature={n: feature(f, row[n]) for n, f in context.items()})
            if steps:
                lists = {
                    n: train.FeatureList(feature=[feature(f, s) for s in row[n]])
                    for n, f in steps.items()
                }
                message = train.SequenceExample(
                    context=features, feature_lists=train.FeatureLists(feature_list=lists)
                )
            else:
                message = train.Example(features=features)
            writer.write(message.SerializeToString(deterministic=True))


def tfrecord_description(schema):
    return {name: _kind(field).replace("bytes", "byte") for name, field in schema.items()}


def by_example_ratios(workload, clock):
    """How many times faster `for example in dataset` is than `tfrecord` and `tfrecord-lite` (C++).

    Neither checks a checksum. They are slow enough that the first 5,000 records must do.
    """
    tfrio.write(path := f"{workload.path}.head", tfrio.open(workload.path).take(5_000))
    ours, *theirs = apart(_by_example_times, path, workload.schema, clock)
    return [seconds / ours for seconds in theirs]


def _by_example_times(path, schema, clock):
    from tfrecord.reader import tfrecord_loader
    from tfrecord_lite import tf_record_iterator

    ours = partial(tfrio.open, path, schema)
    plain = partial(tfrecord_loader, path, None, tfrecord_description(schema))
    return clock.read(digest(ours().batches(1024)), ours, plain, partial(tf_record_iterator, path))


def tensorflow_add_column(source, dest, name):
    """Add the feature `new`, one more than `name`, in a loop over protobuf messages."""
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(dest)) as writer:
        for payload in tf.compat.v1.io.tf_record_iterator(source):
            message = tf.train.Example.FromString(payload)
            features = message.features.feature
            features["new"].int64_list.value.append(features[name].int64_list.value[0] + 1)
            writer.write(message.SerializeToString())


def tfrio_read(workload, path=None, size=None, **options):
    options = {"schema": workload.schema, **options}
    return lambda: tfrio.open(path or workload.path, **options).batches(size or workload.batch)


def floor(path):
    """Read the bytes and checksum them, on one thread, and nothing more."""
    buffer = memoryview(bytearray(1 << 22))
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(buffer):
            crc32c(buffer[:size])
