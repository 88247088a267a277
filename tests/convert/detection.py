"""Small detection sets in each format, and a way to see what a conversion made of them."""

import json

import tfrio
from tests.convert.samples import picture
from tfrio.convert import convert

JPEG, PNG = picture("JPEG", (40, 20)), picture("PNG", (10, 10))
OBJECT = "image/object/"
EDGES = [f"{OBJECT}bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
CAT = ("cat", 1, 0.1, 0.1, 0.6, 0.5)  # in JPEG's pixels: left 4, top 2, right 24, bottom 10


def tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def boxes(path):
    """Each image's name, with the class text, id and edges of its boxes."""
    found = {}
    for example in tfrio.open(path):
        edges = ([round(float(value), 5) for value in example[key]] for key in EDGES)
        classes = example[f"{OBJECT}class/text"], example[f"{OBJECT}class/label"].tolist()
        found[example["image/filename"]] = list(zip(*classes, *edges, strict=True))
    return found


def convert_files(folder, path, format, files, source="", **options):
    """Write the files in a folder, convert it to `path`, and return the boxes."""
    convert(tree(folder, files) / source, path, from_format=format, **options)
    return boxes(path)


def coco(name="a.jpg", categories=None, size=(40, 20), **annotation):
    """A file with one image and one box, which is CAT unless it is changed."""
    categories = categories or [{"id": 1, "name": "cat"}]
    box = {"id": 1, "image_id": 7, "category_id": categories[-1]["id"], "bbox": [4, 2, 20, 8]}
    image = {"id": 7, "file_name": name, "width": size[0], "height": size[1]}
    document = {"images": [image], "categories": categories, "annotations": [box | annotation]}
    return json.dumps(document)


def voc(name="a.jpg", label="cat", edges=(4, 2, 24, 10), size=(40, 20), extra=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
    box = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in tags)
    return (
        f"<annotation><filename>{name}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{label}</name>{extra}<bndbox>{box}</bndbox></object></annotation>"
    )


YOLO_CAT = "0 0.35 0.3 0.5 0.4\n"


def record(name="a.jpg", text=("cat",), label=(1,), edges=CAT[2:], **others):
    """An example as the Object Detection API's scripts write it."""
    count = len(text or label)
    example = {"image/encoded": JPEG, "image/filename": name}
    example |= {key: [edge] * count for key, edge in zip(EDGES, edges, strict=True)}
    classes = {f"{OBJECT}class/text": text, f"{OBJECT}class/label": label}
    example |= {key: list(values) for key, values in classes.items() if values}
    return example | {OBJECT + key: value for key, value in others.items()}
