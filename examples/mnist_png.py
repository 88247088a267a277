"""MNIST's training set, from floats to PNG in even shards, read back for several epochs.

python examples/mnist_png.py train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz out
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import tfrio
from tfrio.convert import read_idx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", help="an IDX file of bytes, or of floats from 0 to 1")
parser.add_argument("labels", help="an IDX file")
parser.add_argument("out", type=Path, help="a folder for the shards")
parser.add_argument("--shards", type=int, default=10)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

floats, labels = read_idx(args.images), read_idx(args.labels)
if floats.dtype == np.uint8:  # most MNIST loaders hand out floats
    floats = floats * np.float32(1 / 255)
if not ((floats >= 0) & (floats <= 1)).all():
    parser.error("the pixels are not all from 0 to 1")

# As tf.image.convert_image_dtype does it: times 255.5 in the input's dtype, then cut.
pixels = (floats * floats.dtype.type(255.5)).astype(np.uint8)[..., np.newaxis]

schema = {
    "image": tfrio.Image(pixels.shape[1:], "png", key="image/encoded"),
    "label": tfrio.Array("int64", key="image/class/label"),
}
dest = args.out / "mnist-train-{shard:02d}.tfrecord"
tfrio.write(dest, {"image": pixels, "label": labels}, schema, shards=args.shards, progress=True)


def as_rows(images, labels):
    return zip(map(np.ndarray.tobytes, images), labels.tolist(), strict=True)


seen = Counter()
for batch in tfrio.open(dest).shuffle(seed=0).repeat(args.epochs).batches(256):
    seen.update(as_rows(batch["image"], batch["label"]))
assert seen == Counter(list(as_rows(pixels, labels)) * args.epochs)
print(f"checked {seen.total()} records: {len(labels)} in each of {args.epochs} epochs")
