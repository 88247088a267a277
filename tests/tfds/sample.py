"""The examples in tests/tfds/data, under their flat names. Uneven values are lists."""

from pathlib import Path

import numpy as np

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
