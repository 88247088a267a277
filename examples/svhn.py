"""Cropped SVHN house numbers from an npz, as train, test and valid files.

    python examples/svhn.py SVHN.npz out

For each split the npz has `<split>_images`, (n, height, width[, depth]) with values from 0 to 255,
and `<split>_labels`, (n, 6).
"""

import argparse
from pathlib import Path

import numpy as np

import tfrio

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("npz")
parser.add_argument("out", type=Path, help="a folder for the three files")
args = parser.parse_args()

arrays = np.load(args.npz)
for split in ("train", "test", "valid"):
    images, labels = arrays[f"{split}_images"], arrays[f"{split}_labels"]
    images = images if images.ndim == 4 else images[..., np.newaxis]
    if labels.shape[1:] != (6,):
        parser.error(f"{split}_labels has the shape {labels.shape}, not (n, 6)")

    sizes = dict(zip(("height", "width", "depth"), images.shape[1:], strict=True))
    digits = {f"digit{place}": labels[:, place] for place in range(6)}
    schema = {name: tfrio.Array("int64") for name in sizes | digits}
    schema["image_raw"] = tfrio.Array("uint8", images.shape[1:], "raw")
    dest = args.out / f"{split}.tfrecords"
    tfrio.write(dest, {"image_raw": images, **sizes, **digits}, schema, progress=True)

    found = tfrio.read(dest)
    assert np.array_equal(found["image_raw"], images)
    assert all((found[name] == value).all() for name, value in (sizes | digits).items())
    print(f"checked {len(images)} records in {dest}")
