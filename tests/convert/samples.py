"""A dataset with every kind of field, and ways to compare what comes back."""

import io
from pathlib import Path

import numpy as np
import PIL.Image

import tfrio
from tfrio import Array, Bytes, Image, Steps, Text

STORED = Path(__file__).parent / "stored"  # see test_stored.py

SCHEMA = {
    "id": Array("int64"),
    "flag": Array("bool"),
    "wide": Array("float64"),
    "narrow": Array("float32", (3,)),
    "half": Array("float16"),
    "huge": Array("uint64"),
    "pixels": Array("uint8", (2, 2)),
    "when": Array("datetime64[s]"),
    "wave": Array("complex64", (2,)),
    "gappy": Array("int32", optional=True),
    "gappy_pair": Array("float32", (2,), optional=True),
    "tokens": Array("int64", (None,), optional=True),
    "boxes": Array("float32", (None, 4)),
    "grid": Array("int16", (None, None), optional=True),
    "never": Array("float32", (None,)),
    "text": Text(optional=True),
    "pair": Text((2,), optional=True),
    "words": Text((None,)),
    "blob": Bytes(),
    "photo": Image(optional=True),
    "frames": Steps(Array("float32", (2,))),
    "uneven": Steps(Array("int64", (None,)), optional=True),
    "said": Steps(Text(optional=True)),
}


def picture(format="PNG", size=(4, 3), mode="RGB", seed=0, **options):
    noise = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(noise).convert(mode).save(file, format, **options)
    return file.getvalue()


def write_everything(path):
    columns = {
        "id": [2**63 - 1, -(2**63), 0],
        "flag": [True, False, True],
        "wide": [0.1, 16777217.0, -0.0],
        "narrow": [[0.1, np.nan, np.inf], [-np.inf, 1, 2], [3, 4, -np.nan]],
        "half": [0.5, 1, 65504],
        "huge": [2**64 - 1, 0, 1],
        "pixels": np.arange(12).reshape(3, 2, 2),
        "when": np.array(["2024-01-31T01:02:03", "NaT", "1900-01-01"], "datetime64[s]"),
        "wave": [[1 + 2j, 0.1j], [0, 0], [-1, 1]],
        "gappy": [None, 0, 7],
        "gappy_pair": [[1, 2], None, [0, 0]],
        "tokens": [[], None, [1, 2]],
        "boxes": [np.ones((2, 4)), np.ones((0, 4)), np.zeros((1, 4))],
        "grid": [np.ones((1, 2), int), None, np.zeros((3, 0), int)],
        "never": [[], [], []],
        "text": ["Zoë\x1b[0m\x9b\u2028", "", None],
        "pair": [["a", "b"], None, ["", "é"]],
        "words": [["x", "yy"], [], ["nul\0"]],
        "blob": [b"\xff\xfe\x00\x80", b"a\0\0", b""],
        "photo": [picture(), None, picture("JPEG", (2, 5))],
        "frames": [[[1, 2], [3, 4]], [], [[5, 6]]],
        "uneven": [[[5], [], [6, 7, 8]], None, []],
        "said": [["a", None], [], ["b"]],
    }
    tfrio.write(path, columns, SCHEMA)
    return path


def payloads(source):
    return list(tfrio.open(source).records())


def rows(source):
    """The examples, as plain Python values."""
    return [{name: plain(value) for name, value in row.items()} for row in tfrio.open(source)]


def plain(value):
    if isinstance(value, tfrio.Ragged):
        return value.to_list()
    return value.tolist() if hasattr(value, "tolist") else value
