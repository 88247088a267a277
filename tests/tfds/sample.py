"""The examples in tests/tfds/data, under their flat names. Uneven values are lists."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.PngImagePlugin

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
    "pairs": Text((None, 2)),
    "turns": Steps(Text((2,))),
    "nothing": Array("int64", (0,)),
    "no_rows": Array("float32", (0, 2), "raw"),
    "shaded": Image((2, 3, 2)),
    "small": Image((2, 2, 3), resize="stretch"),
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
        "pairs": [["a", "b"]] * (i + 1),
        "turns": [["a", "b"]] * i,
        "nothing": ramp(0),
        "no_rows": ramp(0, 2),
        "shaded": ramp(2, 3, 2).astype("u1"),
        "small": ramp(4, 6, 3).astype("u1"),
    }


def image_files():
    """Return a small picture in each format and mode that Pillow writes, by name."""
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
    with_alpha = PIL.Image.fromarray(pixels)
    colour = with_alpha.convert("RGB")
    modes = {
        "PNG": "1 L LA P RGB RGBA",
        "JPEG": "L RGB CMYK",
        "BMP": "1 L P RGB RGBA",
        "GIF": "L P",
        "WEBP": "RGB RGBA",
    }

    def save(image, format, **options):
        image.save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    files = {
        f"{format} {mode}": save((with_alpha if "A" in mode else colour).convert(mode), format)
        for format, names in modes.items()
        for mode in names.split()
    }
    gamma = PIL.PngImagePlugin.PngInfo()
    gamma.add(b"gAMA", (45455).to_bytes(4, "big"))
    files["PNG with gamma"] = save(colour, "PNG", pnginfo=gamma)
    files["PNG of four colours"] = save(colour.quantize(4), "PNG")
    return files
