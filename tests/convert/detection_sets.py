"""Generated detection sets, with writers and readers of each format that use none of tfrio's.

Each object is a rectangle in a shade of grey that no other has. So the pixels alone tell whether a
box is on its object, in the right image, whatever happened to names, ids and EXIF tags on the way.
"""

import csv
import io
import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import PIL.Image
from hypothesis import strategies as st
from PIL import ImageOps

import tfrio
from tests.convert.detection import EDGES, OBJECT, tree
from tfrio.convert import convert

CLASSES = ["dog", "ant", "cat"]
STEP = 20  # between shades, which is far more than JPEG changes them


class Photo(NamedTuple):
    split: str
    name: str
    content: bytes
    objects: dict[int, str]  # the class of each shade


@st.composite
def photo_sets(draw):
    places = st.tuples(*map(st.sampled_from, (["train", "val", "test"], ["one", "two"], "ab")))
    photos, shade = [], 0
    for split, folder, stem in draw(st.lists(places, min_size=1, max_size=5, unique=True)):
        height, width = draw(st.sampled_from([(16, 24), (24, 16), (16, 16)]))
        pixels, objects = np.zeros((height, width), np.uint8), {}
        for band in range(draw(st.integers(0 if photos else 1, 2))):
            shade += STEP
            top, left = 8 * band + draw(st.integers(0, 4)), draw(st.integers(0, width - 1))
            pixels[top : top + draw(st.integers(1, 4)), left : left + draw(st.integers(1, 9))] = (
                shade
            )
            objects[shade] = draw(st.sampled_from(CLASSES))
        exif = PIL.Image.Exif()
        exif[0x0112] = draw(st.integers(1, 8))
        format, file = draw(st.sampled_from(["jpeg", "png", "webp"])), io.BytesIO()
        PIL.Image.fromarray(pixels).save(file, format, exif=exif, quality=100, lossless=True)
        photos.append(Photo(split, f"{folder}/{stem}.{format}", file.getvalue(), objects))
    return photos


def find_objects(content, upright):
    """Return an image's size, and the edges in pixels of each shade."""
    image = PIL.Image.open(io.BytesIO(content))
    image = ImageOps.exif_transpose(image) if upright else image
    shades = np.round(np.array(image.convert("L")) / STEP).astype(int) * STEP
    found = {}
    for shade in set(shades.ravel().tolist()) - {0}:
        rows, columns = np.nonzero(shades == shade)
        edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        found[shade] = tuple(map(int, edges))
    return image.size, found


def write_coco(folder, photos, upright):
    """Each split's file lists only the classes that it has, with ids from 0."""
    for split in {photo.split for photo in photos}:
        images, annotations, used = [], [], set()
        for number, photo in enumerate(photo for photo in photos if photo.split == split):
            (width, height), found = find_objects(photo.content, upright)
            tree(folder, {f"{split}/{photo.name}": photo.content})
            images.append({"id": number, "file_name": photo.name, "width": width, "height": height})
            for shade, (left, top, right, bottom) in found.items():
                category = CLASSES.index(photo.objects[shade])
                used.add(category)
                bbox = [left, top, right - left, bottom - top]
                annotations.append({"image_id": number, "category_id": category, "bbox": bbox})
        categories = [{"id": number, "name": CLASSES[number]} for number in used]
        document = {"images": images, "annotations": annotations, "categories": categories}
        tree(folder, {f"{split}.json": json.dumps(document)})


def write_voc(folder, photos, upright):
    for photo in photos:
        (width, height), found = find_objects(photo.content, upright)
        text = f"<annotation><size><width>{width}</width><height>{height}</height></size>"
        for shade, edges in found.items():
            tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
            box = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in tags)
            text += f"<object><name>{photo.objects[shade]}</name><bndbox>{box}</bndbox></object>"
        stem = photo.name.partition(".")[0]
        tree(folder, {f"{photo.split}/JPEGImages/{photo.name}": photo.content})
        tree(folder, {f"{photo.split}/Annotations/{stem}.xml": text + "</annotation>"})


def write_yolo(folder, photos, upright):
    tree(folder, {"classes.txt": "\n".join(CLASSES)})
    for photo in photos:
        (width, height), found = find_objects(photo.content, upright)
        rows = ""
        for shade, (left, top, right, bottom) in found.items():
            centre = f"{(left + right) / 2 / width} {(top + bottom) / 2 / height}"
            size = f"{(right - left) / width} {(bottom - top) / height}"
            rows += f"{CLASSES.index(photo.objects[shade])} {centre} {size}\n"
        stem = photo.name.partition(".")[0]
        tree(folder, {f"images/{photo.split}/{photo.name}": photo.content})
        tree(folder, {f"labels/{photo.split}/{stem}.txt": rows})


def write_boxes(folder, photos, upright):
    """The rows are in the order of their classes, and a photo with no objects has only a name."""
    for split in {photo.split for photo in photos}:
        rows = []
        for photo in (photo for photo in photos if photo.split == split):
            (width, height), found = find_objects(photo.content, upright)
            tree(folder, {f"{split}/{photo.name}": photo.content})
            for shade, edges in found.items():
                rows.append([photo.objects[shade], photo.name, height, width, *edges])
            if not found:
                rows.append(["", photo.name, *[""] * 6])
        lines = sorted(",".join(map(str, row)) for row in rows)
        header = "Class,FileName,Height,Width,XMin,YMin,XMax,YMax"
        tree(folder, {f"{split}_labels.csv": "\n".join([header, *lines])})


def write_records(folder, photos, _):
    """The records have class names, and no ids."""
    for split in {photo.split for photo in photos}:
        examples = []
        for photo in (photo for photo in photos if photo.split == split):
            size, found = find_objects(photo.content, upright=False)
            shares = np.array(list(found.values()), np.float32).reshape(-1, 4) / (size * 2)
            example = dict(zip(EDGES, shares.T.astype(np.float32), strict=True))
            example[f"{OBJECT}class/text"] = [photo.objects[shade] for shade in found]
            examples.append(
                example | {"image/encoded": photo.content, "image/filename": photo.name}
            )
        schema = dict.fromkeys(EDGES, tfrio.Array("float32", (None,)))
        schema |= {f"{OBJECT}class/text": tfrio.Text((None,))}
        schema |= {"image/encoded": tfrio.Bytes(), "image/filename": tfrio.Text()}
        tfrio.write(folder / f"{split}.tfrecord", examples, schema)


# Each reader yields an image's bytes, whether its boxes are in the upright image, and its boxes as
# (id, name, edges from 0 to 1). COCO and VOC have to be right for both kinds of image loader.


def read_records(out, split):
    for example in tfrio.open(out / f"{split}.tfrecord"):
        edges = np.stack([example[key] for key in EDGES], axis=1)
        names = example[f"{OBJECT}class/text"]
        ids = example.get(f"{OBJECT}class/label", names)
        yield example["image/encoded"], [False], list(zip(ids, names, edges, strict=True))


def read_coco(out, split):
    document = json.loads((out / split / "annotations.json").read_text())
    names = {entry["id"]: entry["name"] for entry in document["categories"]}
    for image in document["images"]:
        sides, found = np.array([image["width"], image["height"]] * 2), []
        for entry in document["annotations"]:
            if entry["image_id"] == image["id"]:
                left, top, width, height = entry["bbox"]
                edges = np.array([left, top, left + width, top + height]) / sides
                found.append((entry["category_id"], names[entry["category_id"]], edges))
        yield (out / split / "images" / image["file_name"]).read_bytes(), [False, True], found


def read_voc(out, split):
    for file in (out / split / "Annotations").iterdir():
        root, found = ElementTree.parse(file), []
        sides = np.array([int(root.findtext(f"size/{side}")) for side in ("width", "height")] * 2)
        for element in root.iter("object"):
            pixels = [int(element.findtext(f"bndbox/{key[-4:]}")) for key in EDGES]
            name = element.findtext("name")
            found.append((name, name, (np.array(pixels) - [1, 1, 0, 0]) / sides))
        image = out / split / "JPEGImages" / root.findtext("filename")
        yield image.read_bytes(), [False, True], found


def read_boxes(out, split):
    rows = list(csv.DictReader((out / split / "_annotations.csv").read_text().splitlines()))
    for image in (out / split).iterdir():
        if image.suffix in (".csv", ".pbtxt"):
            continue
        found = []
        for row in (row for row in rows if row["filename"] == image.name):
            sides = np.array([int(row["width"]), int(row["height"])] * 2)
            edges = np.array([float(row[key[-4:]]) for key in EDGES]) / sides
            found.append((row["class"], row["class"], edges))
        yield image.read_bytes(), [False, True], found


def read_yolo(out, split):
    import yaml

    settings = yaml.safe_load((out / "data.yaml").read_text())
    for image in (out / settings[split]).iterdir():
        found = []
        for row in (image.parents[1] / "labels" / f"{image.stem}.txt").read_text().splitlines():
            index, x, y, width, height = map(float, row.split())
            edges = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            found.append((index, settings["names"][index], edges))
        yield image.read_bytes(), [True], found


WRITERS = {"coco": write_coco, "voc": write_voc, "yolo": write_yolo, "tfrecord": write_records}
WRITERS["boxes"] = write_boxes
READERS = {"coco": read_coco, "voc": read_voc, "yolo": read_yolo, "tfrecord": read_records}
READERS["boxes"] = read_boxes


def assert_boxes_are_on_their_objects(photos, format, out):
    classes = set()
    for split in {photo.split for photo in photos}:
        objects = [photo.objects for photo in photos if photo.split == split]
        for content, frames, boxes in READERS[format](out, split):
            classes |= {(number, name) for number, name, _ in boxes}
            for upright in frames:
                size, found = find_objects(content, upright)
                named = {tuple((e * (size * 2)).round(2).tolist()): name for _, name, e in boxes}
                assert len(boxes) == len(found)
                assert named.keys() == set(found.values())
            objects.remove({shade: named[edges] for shade, edges in found.items()})
        assert not objects
    assert len(classes) == len(dict(classes)) == len({name for _, name in classes})


def check_conversion(photos, source, target, upright):
    """Convert from one format to another, and from there to records."""
    with TemporaryDirectory() as name, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "renamed|cleared the EXIF|.* has no place for|.* have no row"
        )
        first, second, third = (Path(name) / folder for folder in "xyz")
        first.mkdir()
        WRITERS[source](first, photos, upright)
        options = {"exif": "apply" if upright else "ignore"}
        if source == "tfrecord" or (source == "yolo" and upright):
            options = {}
        is_one_split = len({photo.split for photo in photos}) == 1
        dest = f"{second}/"
        if target == "tfrecord":
            dest += "{split}.tfrecord"
        elif is_one_split and source == "tfrecord":
            options["split"] = {photos[0].split: 1}
        convert(first, dest, from_format=source, to_format=target, **options)
        assert_boxes_are_on_their_objects(photos, target, second)
        if target != "tfrecord":
            convert(second, third / "{split}.tfrecord", from_format=target)
            assert_boxes_are_on_their_objects(photos, "tfrecord", third)
