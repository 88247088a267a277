"""The outputs of `convert` that are stored, and the code that stores them."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image

import tfrio
from tfrio.convert import convert

CLASSES = ["cat", "dog"]
PIXELS = np.arange(3 * 8 * 16 * 3, dtype=np.uint8).reshape(3, 8, 16, 3)
PICTURE_LABELS = [0, 1, 1]
# For each picture: the class's id, and the box's left, top, width and height in pixels.
BOXES = [[(1, 2, 2, 6, 4), (2, 8, 0, 8, 8)], [(2, 4, 2, 4, 2)], []]
EPISODES = [
    {"steps/reward": np.float32([0.5] * n), "points": np.int16([[n, 2], [3, 4]]), "name": f"é{n}"}
    for n in (1, 3)
]


def encode_png(pixels):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def write_sources(folder):
    """Write the pictures in class folders, with a COCO file beside them."""
    coco = {"images": [], "annotations": []}
    coco["categories"] = [{"id": n, "name": name} for n, name in enumerate(CLASSES, 1)]
    for number, pixels in enumerate(PIXELS):
        path = folder / "pictures" / CLASSES[PICTURE_LABELS[number]] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_png(pixels))
        coco["images"].append({"id": number, "file_name": path.name, "width": 16, "height": 8})
        for label, *box in BOXES[number]:
            annotation = {"image_id": number, "category_id": label, "bbox": box}
            coco["annotations"].append({"id": len(coco["annotations"]), **annotation})
    (folder / "coco.json").write_text(json.dumps(coco))


def write_converted(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as name:
        sources = Path(name)
        write_sources(sources)
        convert(sources / "coco.json", folder / "boxes.record", from_format="coco")
        convert(sources / "pictures", folder / "pictures.tfrecord", from_format="images")
        tfrio.write(sources / "episodes.tfrecord", EPISODES)
        convert(sources / "episodes.tfrecord", folder / "episodes" / "1.0.0", to_format="tfds")
    for layout in ("coco", "voc", "yolo"):
        convert(folder / "boxes.record", folder / layout, to_format=layout)
    convert(folder / "pictures.tfrecord", folder / "pictures.tar")
    convert(folder / "pictures.tfrecord", folder / "pets" / "1.0.0", to_format="tfds")
    tfrio.write(folder / "from_tfds.tfrecord", tfrio.open(folder / "pets" / "1.0.0"))
