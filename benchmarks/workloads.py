"""The data that is measured: seeded columns, their schema, and a file that holds them."""

import io
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import PIL.Image

import tfrio
from tfrio import Array, Bytes, Image, Ragged, Steps

DIGITS = Path(__file__).parents[1] / "examples" / "data" / "digits.npz"

CORPUS_FILES = {
    "adult": "ydf-adult-test.recordio.gz",
    "taxi": "tfx-taxi-transformed.gz",
    "bert": "bert-pretraining.tfrecord",
    "audioset": "audioset-bal-train-D.tfrecord",
    "chess": "od-roboflow-chess.tfrecord",
}


@dataclass
class Workload:
    columns: dict
    schema: dict
    batch: int = 1024
    path: str = field(default="", init=False)

    def rows(self):
        return (
            dict(zip(self.columns, row, strict=True))
            for row in zip(*self.columns.values(), strict=True)
        )


def _strings(rng, count, least, most):
    return np.array([rng.bytes(size) for size in rng.integers(least, most + 1, count)], object)


def _ragged(values_for, lengths):
    offsets = np.append(0, np.cumsum(lengths))
    return Ragged(values_for(offsets[-1]), offsets)


def _labels(rng, n):
    return rng.integers(0, 1000, n)


def _integers(names):
    return {name: Array("int64") for name in names}


def raw(rng, n, size=3072):
    """A label takes one byte or two, so the records differ in length."""
    columns = {"image": rng.integers(0, 256, (n, size), np.uint8), "label": _labels(rng, n)}
    return Workload(columns, {"image": Array("uint8", (size,)), "label": Array("int64")})


def digits(rng, n):
    sizes = {"height": np.full(n, 32), "width": np.full(n, 32), "depth": np.full(n, 3)}
    numbers = sizes | {f"digit{i}": rng.integers(0, 11, n) for i in range(5)}
    numbers["label"] = _labels(rng, n)
    columns = {"image_raw": rng.integers(0, 256, (n, 3072), np.uint8), **numbers}
    return Workload(columns, {"image_raw": Array("uint8", (3072,)), **_integers(numbers)})


def small(rng, n):
    columns = {"text": _strings(rng, n, 150, 400), "label": _labels(rng, n)}
    return Workload(columns, {"text": Bytes(), "label": Array("int64")})


def table(rng, n, floats=13, integers=27):
    dense = {f"dense_{i}": rng.random(n, np.float32) for i in range(floats)}
    sparse = {f"sparse_{i}": rng.integers(0, 2**31, n) for i in range(integers)}
    return Workload(dense | sparse, {name: Array("float32") for name in dense} | _integers(sparse))


def wide(rng, n):
    return table(rng, n, 65, 135)


def tokens(rng, n):
    ids = _ragged(lambda total: rng.integers(0, 50_000, total), rng.integers(64, 513, n))
    return Workload({"ids": ids}, {"ids": Array("int64", (None,))})


def embedding(rng, n):
    columns = {"vector": rng.random((n, 768), np.float32), "id": np.arange(n)}
    return Workload(columns, {"vector": Array("float32", (768,)), "id": Array("int64")})


def large(rng, n):
    columns = {
        "encoded": _strings(rng, n, 50_000, 170_000),
        "label": _labels(rng, n),
        "name": np.array([b"n%08d.jpg" % i for i in range(n)], object),
    }
    return Workload(columns, {"encoded": Bytes(), "label": Array("int64"), "name": Bytes()}, 64)


def png(rng, n):
    """The UCI digits, enlarged to 28×28."""
    with np.load(DIGITS) as source:
        small_images, labels = source["image"][:n] * np.uint8(15), source["label"]
    images = np.stack([PIL.Image.fromarray(image).resize((28, 28)) for image in small_images])
    return _pngs(rng, n, images, labels)


def mnist(rng, n, path):
    with np.load(path) as source:
        return _pngs(rng, n, source["image"], source["label"])


def _pngs(rng, n, images, labels):
    rows = rng.integers(0, len(images), n)
    columns = {"image": images[rows].reshape(n, 28, 28, 1), "label": labels[rows]}
    return Workload(columns, {"image": Image((28, 28, 1)), "label": Array("int64")})


def sequences(rng, n):
    steps = rng.integers(5, 40, n)
    columns = {
        "label": rng.integers(0, 100, n),
        "frames": _ragged(lambda total: rng.random((total, 16), np.float32), steps),
        "words": _ragged(lambda total: rng.integers(0, 30_000, total), steps),
    }
    schema = {"frames": Steps(Array("float32", (16,))), "words": Steps(Array("int64"))}
    return Workload(columns, {"label": Array("int64"), **schema})


def strings(rng, n):
    words = _ragged(lambda total: _strings(rng, total, 3, 12), rng.integers(5, 40, n))
    return Workload({"words": words}, {"words": Bytes((None,))})


def _generated_photo(rng, size):
    """Smooth colour with grain, which compresses about as a photograph does."""
    coarse = PIL.Image.fromarray(rng.integers(20, 236, (24, 32, 3), np.uint8))
    smooth = np.asarray(coarse.resize(size, PIL.Image.Resampling.BICUBIC), np.int16)
    return np.clip(smooth + rng.integers(-6, 7, (*size[::-1], 1)), 0, 255).astype(np.uint8)


def photos(rng, n, format, corpus, size=(500, 375)):
    """The photographs of the chess file in turn, resized. With no corpus, generated pictures."""
    if corpus:
        files = tfrio.read(Path(corpus) / CORPUS_FILES["chess"], {"image/encoded": Bytes()})
        opened = [PIL.Image.open(io.BytesIO(file)) for file in files["image/encoded"][:n]]
        pictures = [np.asarray(image.convert("RGB").resize(size)) for image in opened]
    else:
        pictures = [_generated_photo(rng, size) for _ in range(min(n, 32))]
    columns = {"image": np.stack(pictures)[np.arange(n) % len(pictures)], "label": _labels(rng, n)}
    schema = {"image": Image((*size[::-1], 3), format), "label": Array("int64")}
    return Workload(columns, schema, 32)


# Each workload's maker, and its number of records in a full run.
MAKERS = {
    "raw": (raw, 50_000),
    "digits": (digits, 50_000),
    "small": (small, 200_000),
    "table": (table, 100_000),
    "mixed": (table, 100_000),
    "tokens": (tokens, 30_000),
    "embedding": (embedding, 50_000),
    "large": (large, 2_000),
    "png": (png, 20_000),
    "mnist": (mnist, 20_000),
    "wide": (wide, 20_000),
    "sequences": (sequences, 30_000),
    "strings": (strings, 100_000),
    "photo-jpeg": (partial(photos, format="jpeg"), 400),
    "photo-jpeg-large": (partial(photos, format="jpeg", size=(1024, 768)), 100),
    "photo-png": (partial(photos, format="png"), 100),
}


def _with_keys_shuffled(payloads, rng):
    """The same Examples, each with its own order of keys. Their entries are under 128 bytes."""
    for payload in payloads:
        entries, at = [], 3
        while at < len(payload):
            entries.append(payload[at : (at := at + 2 + payload[at + 1])])
        yield payload[:3] + b"".join(entries[i] for i in rng.permutation(len(entries)))


class Data:
    """Makes each workload's file once, in `folder`. `scale` shrinks them for a quick run."""

    def __init__(self, folder, scale, corpus, mnist=None):
        self.folder, self.scale, self.corpus, self.mnist = Path(folder), scale, corpus, mnist
        self.get = cache(self._make)

    def _make(self, name):
        path = str(self.folder / f"{name}.tfrecord")
        workload = self._repeated(name, path) if name in CORPUS_FILES else self._seeded(name, path)
        workload.path = path
        return workload

    def head(self, name, count):
        """The first records of a workload, for peers that are too slow for all of it."""
        whole = self.get(name)
        part = Workload({k: column[:count] for k, column in whole.columns.items()}, whole.schema)
        part.path = f"{whole.path}.head"
        tfrio.write(part.path, part.columns, part.schema)
        return part

    def _seeded(self, name, path):
        maker, count = MAKERS[name]
        maker = partial(maker, path=self.mnist) if name == "mnist" else maker
        maker = partial(maker, corpus=self.corpus) if name.startswith("photo") else maker
        rng = np.random.default_rng(0)
        workload = maker(rng, max(int(count * self.scale), 4))
        if name == "mixed" and not Path(path).exists():
            tfrio.write(ordered := io.BytesIO(), workload.columns, workload.schema)
            ordered.seek(0)
            tfrio.write(path, _with_keys_shuffled(tfrio.open(ordered).records(), rng))
        elif not Path(path).exists():
            tfrio.write(path, workload.columns, workload.schema)
        return workload

    def _repeated(self, name, path):
        """A real file, repeated to 100 MB."""
        source = tfrio.open(Path(self.corpus) / CORPUS_FILES[name])
        times = round(100e6 * self.scale / sum(map(len, source.records()))) or 1
        if not Path(path).exists():
            tfrio.write(path, list(source.records()) * times)
        return Workload({}, tfrio.infer_schema(source), 64 if name == "chess" else 1024)
