"""The examples in tests/tfds/data, under their flat names. Uneven values are lists."""

from pathlib import Path

import numpy as np

from tfrio import Array, Bytes, Image, Steps, Text

FOLDER = Path(__file__).parent / "data"
SPLITS = {"train": [[0, 1, 2], [3, 4]], "test": [[5]]}


def example(i):
    def ramp(dtype, *shape):
        return (np.arange(np.prod(shape, dtype=int)) * 7 + i).reshape(shape).astype(dtype)

    steps = i % 3
    return {
        "id": np.int32(i),
        "label": np.int64(i % 3),
        "text": f"naïve {i}",
        "blob": b"\xff" + bytes([i + 1]),
        "flags": np.array([i % 2, 1], bool),
        "rows": ramp("float16", steps, 2),
        "huge": np.array([2**64 - 1 - i, i], np.uint64),
        "maybe": np.int64(i) if i % 2 else None,
        "raw": ramp("float64", 2, 2) / 10,
        "zipped": ramp("int16", i + 1, 3),
        "dynamic": ramp("uint8", i + 1, steps + 1, 2),
        "image": ramp("uint8", i + 1, 2, 3),
        "deep": ramp("uint16", 2, 3, 1) * np.uint16(1000),
        "depth": ramp("float32", 2, 3, 1) / np.float32(3),
        "video": ramp("uint8", steps + 1, 2, 3, 3),
        "audio": ramp("int64", i + 2),
        "box": np.array([0, 0.25, 0.5, 1], np.float32),
        "pair/de": "ja",
        "pair/en": f"yes {i}",
        "many/language": ["de", "en"][: 1 + i % 2],
        "many/translation": ["nein", "no"][: 1 + i % 2],
        "fixed": ramp("int8", 2, 2),
        "words": [["a", "b"], [], ["c"]][: i % 4],
        "cube": [[[1, 2], []], [], [[i]]][: (i + 1) % 4],
        "steps/reward": ramp("float32", steps),
        "steps/state": ramp("float64", steps, 2) / 10,
        "steps/points": [ramp("int32", 1 + step, 2) for step in range(steps)],
        "steps/observation/image": ramp("uint8", steps, 2, 3, 3),
        "steps/views": [ramp("uint8", 1 + step, 2, 3, 1) for step in range(steps)],
    }


# Fields of tfrio's own, for conversions to TFDS.
UNUSUAL_FIELDS = {
    "flag": Array("bool"),
    "wide": Array("float64"),
    "half": Array("float16", (2,)),
    "huge": Array("uint64", (2,)),
    "wave": Array("complex64", (2,)),
    "pixels": Array("uint8", (2, 2)),
    "mask": Array("bool", (2, 2), "raw"),
    "tokens": Array("int32", (None,)),
    "boxes": Array("float64", (None, 4)),
    "columns": Array("float32", (2, None), "list"),
    "grid": Array("int16", (None, None)),
    "rows": Array("int64"),
    "sized": Array("uint8", ("rows", 2), "raw"),
    "tensor": Array("float32", (2,), "tensor"),
    "alias": Array("int64", key="stored"),
    "filled": Array("int64", default=7),
    "maybe": Array("int32", optional=True),
    "perhaps": Array("bool", optional=True),
    "share": Array("float32", optional=True),
    "exact": Steps(Array("float64", (None,))),
    "a": Text(),
    "a/b": Bytes(optional=True),
    "c/d": Text((None,)),
    "c/e": Bytes((2, 2)),
    "photo": Image(),
    "grey": Image((2, 3, 1)),
    "clip": Image((None, 2, 3, 3)),
    "frames": Steps(Array("float32", (2,))),
    "uneven": Steps(Array("int64", (None,))),
    "said": Steps(Text((None,))),
}


def unusual_example(i):
    def ramp(*shape):
        return np.arange(np.prod(shape, dtype=int)).reshape(shape) + i

    return {
        "flag": bool(i),
        "wide": i / 10,
        "half": [0.5, i],
        "huge": np.array([2**64 - 1, i], np.uint64),
        "wave": [1j, i],
        "pixels": ramp(2, 2),
        "mask": ramp(2, 2) > 2,
        "tokens": ramp(i),
        "boxes": ramp(i, 4) / 10,
        "columns": ramp(2, i + 1),
        "grid": ramp(i + 1, 2),
        "rows": i + 1,
        "sized": ramp(i + 1, 2),
        "tensor": ramp(2),
        "alias": i,
        **({"filled": i, "maybe": i, "perhaps": True, "share": 0.5, "a/b": b"\xff"} if i else {}),
        "a": f"é{i}",
        "c/d": ["x", "y"][:i],
        "c/e": [[b"a", b"b"], [b"c", b"\xff"]],
        "photo": ramp(i + 1, 2, 3).astype("u1"),
        "grey": ramp(2, 3, 1).astype("u1"),
        "clip": ramp(i + 1, 2, 3, 3).astype("u1"),
        "frames": ramp(i, 2),
        "uneven": [ramp(step + 1) for step in range(i)],
        "exact": [ramp(step) / 10 for step in range(i)],
        "said": [["a"], [], ["b", "c"]][: i + 1],
    }
