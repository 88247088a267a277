"""Writes the golden files with TensorFlow, and beside each what TensorFlow reads from it.

    python -m tests.conformance.make [FOLDER]

Nothing here uses tfrio. In the JSON, an array is its dtype, its shape and its flat values. Bytes
are hex, and so are the little-endian bytes of each float, so that every bit is pinned.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.conformance.expected import FOLDER, described
from tests.conformance.tensorflow_io import (
    example_of,
    read_records,
    sequence_of,
    stored_values,
    write_records,
)

TENSOR_DTYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64", "complex64"]


def table():
    """Enough records for the vectorised parser's main loop, with gaps and empty lists."""
    for row in range(30):
        features = {
            "id": np.int64([row]),
            "image": np.array([bytes([row, 0, 0])], object),
            "image/size": np.float32([row / 7, -row]),
            "tokens": np.int64([-1, 2**40, 300][: row % 4]),
        }
        yield example_of(features | ({"": np.array([b"", b"\xff"], object)} if row % 3 else {}))


def extremes():
    yield example_of(
        {
            "ints": np.int64([0, 127, 128, -1, -(2**63), 2**63 - 1]),
            "floats": np.float32([0.1, -0.0, np.inf, np.nan, 1e-45, 3.4e38]),
            "ключ": np.array([b"a\0\0", bytes(200)], object),
        }
    )
    yield example_of({"ints": np.int64([]), "floats": np.float32([]), "ключ": np.array([], object)})
    yield example_of({})


def sequences():
    for row in range(4):
        steps = {
            "frames": [np.float32([row, step]) for step in range(row + 1)],
            "words": [np.array([b"w"] * step, object) for step in range(3 - row)],
        }
        yield sequence_of({"id": np.int64([row])}, steps)


def encoded():
    """One record of values that are stored as bytes, and what TensorFlow decodes them to."""
    stored, decoded = {}, {}
    numbers = np.arange(6).reshape(2, 3) * 25
    for dtype in TENSOR_DTYPES:
        for form, value in {
            "tensor": tf.io.serialize_tensor(numbers.astype(dtype)).numpy(),
            "filled": tf.make_tensor_proto(np.ones((), dtype), shape=[2, 3]).SerializeToString(),
        }.items():
            stored[f"{form}/{dtype}"] = value
            decoded[f"{form}/{dtype}"] = tf.io.parse_tensor(value, dtype)
    for dtype in ("uint8", "int16", "float64"):
        stored[f"raw/{dtype}"] = numbers.astype(dtype).tobytes()
        decoded[f"raw/{dtype}"] = tf.io.decode_raw(stored[f"raw/{dtype}"], dtype)
    pixels = (np.arange(24).reshape(2, 3, 4) * 11).astype(np.uint8)
    for channels in (1, 3, 4):
        for wanted in (1, 3, 4):
            name = f"image/{channels} as {wanted}"
            stored[name] = tf.io.encode_png(pixels[..., :channels]).numpy()
            decoded[name] = tf.io.decode_png(stored[name], wanted)
    record = example_of({name: np.array([value], object) for name, value in stored.items()})
    return record, {name: value.numpy() for name, value in decoded.items()}


def save_json(path, examples):
    lines = [json.dumps(described(example), sort_keys=True) for example in examples]
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def make(folder):
    for messages in (table, extremes, sequences):
        path = folder / f"{messages.__name__}.tfrecord"
        write_records(path, messages())
        save_json(path.with_suffix(".json"), map(stored_values, read_records(path)))
    write_records(folder / "table.tfrecord.gz", table(), "GZIP")
    write_records(folder / "table.tfrecord.zlib", table(), "ZLIB")
    record, decoded = encoded()
    write_records(folder / "encoded.tfrecord", [record])
    save_json(folder / "encoded.json", [decoded])


if __name__ == "__main__":
    make(Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER)
