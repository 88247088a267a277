"""Writing and reading with TensorFlow alone."""

import numpy as np
import tensorflow as tf

DTYPES = {"int64_list": np.int64, "float_list": np.float32, "bytes_list": object}


def feature_of(array):
    [kind] = (kind for kind, dtype in DTYPES.items() if array.dtype == dtype)
    return tf.train.Feature(**{kind: {"value": array.ravel().tolist()}})


def features_of(arrays):
    return tf.train.Features(feature={key: feature_of(array) for key, array in arrays.items()})


def example_of(arrays):
    return tf.train.Example(features=features_of(arrays))


def sequence_of(context, steps):
    lists = {key: {"feature": list(map(feature_of, arrays))} for key, arrays in steps.items()}
    return tf.train.SequenceExample(
        context=features_of(context), feature_lists={"feature_list": lists}
    )


def write_records(path, messages, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for message in messages:
            writer.write(message.SerializeToString(deterministic=True))


def read_records(path, compression=""):
    batches = tf.data.TFRecordDataset(str(path), compression).batch(10_000)
    return [payload for batch in batches.as_numpy_iterator() for payload in batch]


def stored_values(payload):
    """A record's features as arrays, and its feature lists as lists of arrays."""

    def array_of(feature):
        kind = feature.WhichOneof("kind")
        return np.array(list(getattr(feature, kind).value), DTYPES[kind])

    record = tf.train.SequenceExample.FromString(payload)
    features = record.context.feature
    values = {key: array_of(found) for key, found in features.items() if found.WhichOneof("kind")}
    for key, steps in record.feature_lists.feature_list.items():
        values[f"{key}/steps" if key in values else key] = list(map(array_of, steps.feature))
    return values
