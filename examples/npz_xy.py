"""Any npz with `X` and `y`, read back as shuffled float32 batches for several epochs.

python examples/npz_xy.py data.npz out/data.tfrecords --encoding list
"""

import argparse

import numpy as np

import tfrio

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("npz")
parser.add_argument("dest", help="the file to write")
parser.add_argument(
    "--encoding",
    choices=["raw", "list"],
    default="raw",
    help="X as the bytes of float64, or narrowed to a float list",
)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

arrays = np.load(args.npz)
X, y = arrays["X"], arrays["y"]
schema = {
    "X": tfrio.Array("float64", X.shape[1:], args.encoding),
    "y": tfrio.Array("int64", y.shape[1:]),
}
try:
    tfrio.write(args.dest, {"X": X, "y": y}, schema, progress=True)
except tfrio.Error as error:  # such as unequal lengths; nothing has been written
    parser.exit(1, f"{error}\n")


def as_rows(X, y):
    return [(x.astype(np.float32).tobytes(), label.tolist()) for x, label in zip(X, y, strict=True)]


expected = sorted(as_rows(X, y))
dataset = tfrio.open(args.dest)
for epoch in range(args.epochs):
    seen = []
    for batch in dataset.shuffle(seed=0, epoch=epoch).batches(128):
        seen += as_rows(batch["X"].astype(np.float32), batch["y"])
    assert sorted(seen) == expected
print(f"checked {len(y)} records in each of {args.epochs} epochs")
