"""Datasets whose records are their own numbers, stored in each of the ways that change a plan."""

import io
from itertools import pairwise

import numpy as np

import tfrio

SIZES = (7, 0, 3, 13)
COUNT = sum(SIZES)
SEEKABLE = ["plain", "bare", "shards", "bare shards", "damaged"]
KINDS = [*SEEKABLE, "gzip", "bare gzip shards", "stream"]
SCHEMA = {"id": tfrio.Array("int64")}


class Stream(io.RawIOBase):
    def __init__(self, content):
        self._content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._content.readinto(buffer)


def files_of(kind):
    """The ids in each file."""
    bounds = np.cumsum([0, *SIZES]) if "shards" in kind else [0, COUNT]
    return [list(range(*pair)) for pair in pairwise(bounds)]


def write_sources(folder):
    """A function that opens the source of a kind afresh."""
    paths = {}
    for kind in KINDS:
        paths[kind] = [folder / kind / f"part-{n}.tfrecord" for n in range(len(files_of(kind)))]
        options = {
            "compression": "gzip" if "gzip" in kind else None,
            "manifest": "bare" not in kind,
        }
        for path, ids in zip(paths[kind], files_of(kind), strict=True):
            examples = [{"id": number, "filler": bytes(number % 5 * 20)} for number in ids]
            if kind == "damaged":
                examples.insert(9, {"id": -1, "filler": b"sound"})
            tfrio.write(path, examples, SCHEMA, **options)
            if kind == "damaged":
                path.write_bytes(path.read_bytes().replace(b"sound", b"wrong"))

    def opener(kind, **options):
        source = Stream(paths[kind][0].read_bytes()) if kind == "stream" else paths[kind]
        return tfrio.open(source, SCHEMA, on_error=str if kind == "damaged" else "raise", **options)

    return opener


def ids(dataset):
    return [int(example["id"]) for example in dataset]


def ids_in(batches):
    return [number for batch in batches for number in batch["id"].tolist()]
