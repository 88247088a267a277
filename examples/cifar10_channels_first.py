"""CIFAR-10 batches as raw float32, channels first, read back for training and drawn.

python examples/cifar10_channels_first.py cifar-10-batches-py out
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import PIL.Image

import tfrio
from tfrio.convert import read_cifar

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cifar", help="the python version's tar.gz, its folder, or one batch file")
parser.add_argument("out", type=Path, help="a folder for train.tfrecords and batch.png")
args = parser.parse_args()

cifar = read_cifar(args.cifar, "train")  # no code in the pickles can run
schema = {
    "img": tfrio.Array("float32", (3, 32, 32), "raw"),
    "label": tfrio.Array("int64", encoding="raw"),
}
dest = args.out / "train.tfrecords"
columns = {"img": cifar["image"].transpose(0, 3, 1, 2), "label": cifar["label"]}
tfrio.write(dest, columns, schema, progress=True)

batches = tfrio.open(dest).shuffle(seed=0).repeat().batches(32)

# However the first epoch is ordered, it holds each labelled image once.
unseen = Counter(zip(map(np.ndarray.tobytes, cifar["image"]), cifar["label"], strict=True))
left = len(cifar["label"])
while left > 0:
    batch = next(batches)
    images = batch["img"].transpose(0, 2, 3, 1).astype(np.uint8)
    for image, label in zip(images[:left], batch["label"][:left], strict=True):
        unseen[image.tobytes(), label] -= 1
    left -= 32
assert not any(unseen.values())

grid = images.reshape(4, 8, 32, 32, 3).swapaxes(1, 2).reshape(4 * 32, 8 * 32, 3)
PIL.Image.fromarray(grid).save(args.out / "batch.png")
print(f"checked {len(cifar['label'])} records, and drew a batch in {args.out / 'batch.png'}")
