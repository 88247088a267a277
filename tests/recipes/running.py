"""Small datasets in the real ones' file formats, and each recipe in examples/ run on them.

Every function returns the arrays that went in, and leaves the output in `folder / "out"`.
"""

import gzip
import pickle
import runpy
import struct
import sys
import tarfile
from contextlib import chdir
from unittest import mock

import numpy as np

from tests.pages import ROOT


def run(folder, recipe, *arguments):
    with chdir(folder), mock.patch.object(sys, "argv", [recipe, *arguments]):
        runpy.run_path(str(ROOT / "examples" / recipe), run_name="__main__")


def cifar(folder, recipe, *options):
    random = np.random.RandomState(0)
    data, labels = random.randint(0, 256, (60, 3072), np.uint8), random.randint(0, 10, 60)
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    with tarfile.open(folder / "cifar.tar.gz", "w:gz") as archive:
        for at, name in zip(range(0, 60, 10), names, strict=True):
            batch = {
                b"data": data[at : at + 10],
                b"labels": labels[at : at + 10].tolist(),
                b"filenames": [b"%d.png" % i for i in range(at, at + 10)],
            }
            (folder / name).write_bytes(pickle.dumps(batch, protocol=4))
            archive.add(folder / name, f"cifar-10-batches-py/{name}")
    run(folder, recipe, "cifar.tar.gz", "out", *options)
    return data[:50].reshape(50, 3, 32, 32).transpose(0, 2, 3, 1), labels[:50]


def svhn(folder):
    random = np.random.RandomState(0)
    arrays = {}
    for split, count in {"train": 9, "test": 4, "valid": 2}.items():
        arrays[f"{split}_images"] = random.randint(0, 256, (count, 8, 6, 3), np.uint8)
        arrays[f"{split}_labels"] = random.randint(0, 11, (count, 6), np.int8)
    np.savez(folder / "svhn.npz", **arrays)
    run(folder, "svhn.py", "svhn.npz", "out")
    return arrays


def npz_xy(folder, encoding, labels=200):
    X, y = np.random.RandomState(0).randn(200, 5), np.arange(labels)
    np.savez(folder / "xy.npz", X=X, y=y)
    run(folder, "npz_xy.py", "xy.npz", "out/xy.tfrecords", "--encoding", encoding)
    return X, y


def mnist(folder, as_floats):
    digits = np.load(ROOT / "examples" / "data" / "digits.npz")
    images, labels = digits["image"][:103], digits["label"][:103].astype(np.uint8)
    images = (images / 16).astype(">f4") if as_floats else images * np.uint8(15)
    for name, array in {"images.gz": images, "labels.gz": labels}.items():
        kind = 0x08 if array.dtype == np.uint8 else 0x0D
        head = struct.pack(f">2x2B{array.ndim}I", kind, array.ndim, *array.shape)
        (folder / name).write_bytes(gzip.compress(head + array.tobytes()))
    run(folder, "mnist_png.py", "images.gz", "labels.gz", "out", "--shards", "4")
    return images.astype(images.dtype.newbyteorder("=")), labels
