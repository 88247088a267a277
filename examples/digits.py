"""Write the UCI handwritten digits as sharded TFRecords, read them back, and compare.

python examples/digits.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import tfrio

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
digits = dict(np.load(Path(__file__).parent / "data" / "digits.npz"))

tfrio.write(folder / "digits.tfrecord", digits, shards=4)
dataset = tfrio.open(folder / "digits.tfrecord")
print(f"wrote {len(dataset)} digits to {len(dataset.files)} shards:")
for path in dataset.files:
    print(f"  {path}  {Path(path).stat().st_size} bytes")

found = dataset.read()
for name, column in digits.items():
    if found[name].dtype != column.dtype or not np.array_equal(found[name], column):
        sys.exit(f"{name} came back changed")
    print(f"read {name}: {found[name].dtype} {found[name].shape}, equal to the original")
