"""CIFAR-10's training set, shuffled, as raw float64 images in shards of 5,000.

python examples/cifar10_shards.py cifar-10-python.tar.gz out
"""

import argparse
from pathlib import Path

import numpy as np

import tfrio
from tfrio.convert import read_cifar

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cifar", help="the python version's tar.gz, or its unpacked folder")
parser.add_argument("out", type=Path, help="a folder for the shards")
parser.add_argument("--shard-size", type=int, default=5000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

cifar = read_cifar(args.cifar, "train")
order = np.random.default_rng(args.seed).permutation(len(cifar["label"]))
images, labels = cifar["image"][order], cifar["label"][order]

# The schema widens the uint8 pixels a block at a time, so they are never all in memory as float64.
schema = {"image": tfrio.Array("float64", (32, 32, 3), "raw"), "label": tfrio.Array("int64")}
dest = args.out / "cifar10_data_{shard:03d}.tfrecords"
columns = {"image": images, "label": labels}
tfrio.write(dest, columns, schema, max_records=args.shard_size, progress=True)

dataset = tfrio.open(dest)
done = 0
for batch in dataset.batches(1000):
    assert np.array_equal(batch["image"], images[done : done + 1000])
    assert np.array_equal(batch["label"], labels[done : done + 1000])
    done += len(batch["label"])
assert done == len(labels)
print(f"checked {done} records in {len(dataset.files)} shards")
