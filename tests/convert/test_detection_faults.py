"""Ways in which a box could land on another image, place, class or split."""

import io
import json
import zlib
from functools import partial

import PIL.Image
import pytest

import tfrio
from tests.convert.detection import (
    CAT,
    JPEG,
    YOLO_CAT,
    boxes,
    coco,
    convert_files,
    record,
    tree,
    voc,
)
from tests.convert.samples import picture
from tfrio.convert import _exif, convert

NAMES = {"obj.names": "cat\ndog\n"}
DEVKIT = "<annotation><source><annotation>PASCAL VOC2007</annotation></source>"


@pytest.fixture
def read(tmp_path, path):
    return partial(convert_files, tmp_path / "in", path)


def coco_of(*names):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    found = [{"image_id": i["id"], "category_id": 1, "bbox": [4, 2, 20, 8]} for i in images]
    categories = [{"id": 1, "name": "cat"}]
    return json.dumps({"images": images, "annotations": found, "categories": categories})


def photos(*names):
    return dict.fromkeys(names, JPEG)


def turned(orientation, size=(40, 20), format="JPEG", endian=">"):
    exif = PIL.Image.Exif()
    exif.endian, exif[0x010F], exif[0x0112] = endian, "a camera", orientation
    return picture(format, size, exif=exif)


# Images


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("coco", {"x.json": coco_of("l/a.jpg", "r/a.jpg")} | photos("l/a.jpg")),
        ("coco", {"x.json": coco_of("r/a.jpg")} | photos("images/l/a.jpg")),
        ("coco", {"x.json": coco_of("2/l/a.jpg")} | photos("1/l/a.jpg")),
        ("coco", {"x.json": coco_of("/l/a.jpg", "/r/a.jpg")} | photos("images/a.jpg")),
        (
            "coco",
            {"x.json": coco_of("/old/l/a.jpg", "/old/r/b.jpg")} | photos("p/a.jpg", "p/b.jpg"),
        ),
        ("coco", {"x.json": coco_of("a.jpg", "a.png")} | photos("a.jpg")),
        ("coco", {"x.json": coco_of("a.jpg", "b.jpg")} | photos("p/a.jpg", "masks/b.png")),
        ("coco", {"x.json": coco_of("a.jpg", "b.jpg")} | photos("p/a.jpg", "masks/b.jpg")),
        ("coco", {"test.json": coco()} | photos("train/a.jpg")),
        ("coco", {"test.json": coco()} | photos("test/b.jpg", "images/a.jpg")),
        ("coco", {"x.json": coco(), "y.json": coco(bbox=[1, 1, 2, 2])} | photos("a.jpg")),
        ("coco", {"l/x.json": coco(), "r/x.json": coco("b.jpg")} | photos("l/a.jpg", "l/b.jpg")),
        ("yolo", {"labels/r/a.txt": YOLO_CAT} | photos("images/l/a.jpg")),
        ("yolo", {"r/labels/a.txt": YOLO_CAT} | photos("l/images/a.jpg")),
        ("yolo", {"labels/r/a.txt": YOLO_CAT} | photos("images/r/b.jpg", "images/a.jpg")),
        ("yolo", {"l/a.txt": YOLO_CAT, "r/b.txt": YOLO_CAT} | photos("l/a.jpg", "l/b.jpg")),
        ("voc", {"Annotations/a.xml": voc("r/a.jpg")} | photos("images/l/a.jpg")),
        (
            "voc",
            {"a.xml": voc().replace("<filename>", "<folder>r</folder><filename>")}
            | photos("l/a.jpg", "r/b.jpg"),
        ),
    ],
)
def test_another_image_never_stands_in(read, path, format, files):
    with pytest.raises(tfrio.FormatError, match=r"its image|both"):
        read(format, files | NAMES)
    assert not path.exists()


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("coco", {"x.json": coco("/home/me/old/a.jpg")} | photos("renamed/a.jpg")),
        ("coco", {"x.json": coco(), "p/a.jpg": JPEG, "masks/a.png": b""}),
        ("coco", {"x.json": coco(), "copy.json": coco()} | photos("a.jpg")),
        ("coco", {"annotations.json": coco(), "images/a.jpg": JPEG, "annotations/a.png": b""}),
        ("voc", {"xml/a.xml": voc("a.png")} | photos("pictures/a.jpg")),
        ("yolo", {"train_labels/a.txt": YOLO_CAT} | photos("train_images/a.jpg")),
    ],
)
def test_a_stale_path_finds_an_image_that_is_nobody_else_s(read, format, files):
    assert read(format, files | NAMES) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("format", "files", "told"),
    [
        ("coco", {"x.json": coco_of("a.jpg", "b.jpg")}, "1 entries whose images are missing"),
        ("voc", {"a.xml": voc(), "b.xml": voc("b.jpg")}, "1 entries whose images are missing"),
        ("yolo", {"a.txt": YOLO_CAT, "b.txt": YOLO_CAT}, "1 entries whose images are missing"),
        ("yolo", {"a.txt": YOLO_CAT, "train.txt": "a.jpg\nb.jpg"}, "1 entries whose images"),
        ("yolo", {"a.txt": YOLO_CAT, "b.txt": "0 .5", "b.jpg": JPEG}, "1 images that are damaged"),
        ("yolo", {"a.txt": YOLO_CAT, "b.txt": "", "b.jpg": b"?"}, "1 images that are damaged"),
        (
            "voc",
            {"a.xml": voc().replace("<object>", "<object><name>dog</name></object><object>")},
            "1 objects with no box",
        ),
        (
            "coco",
            {"x.json": coco().replace('"annotations": [', '"annotations": [{"image_id": 7},')},
            "1 annotations with no box",
        ),
    ],
)
def test_nothing_is_left_out_unless_that_is_asked(read, format, files, told):
    with pytest.raises(tfrio.FormatError):
        read(format, files | NAMES | photos("a.jpg"))
    with pytest.warns(UserWarning, match=f"skipped {told}"):
        assert read(format, {}, on_error="skip") == {"a.jpg": [CAT]}


@pytest.mark.parametrize("folder", ["images", "photos"])
def test_a_name_finds_its_file_as_macos_spells_it(read, folder):
    found = read("coco", {"x.json": coco("\u00e9.jpg"), f"{folder}/e\u0301.jpg": JPEG})
    assert list(found.values()) == [[CAT]]


def test_skipping_everything_fails(read, path):
    with pytest.warns(UserWarning, match="skipped 1"), pytest.raises(tfrio.Error, match="no image"):
        read("coco", {"x.json": coco()}, on_error="skip")
    assert not path.exists()


@pytest.mark.parametrize("encoded", [{"image/encoded": b""}, {}])
def test_records_without_their_images_get_them_from_a_folder(tmp_path, path, encoded):
    example = {key: value for key, value in record().items() if key != "image/encoded"}
    tfrio.write(path, [example | encoded], manifest=False)
    with pytest.raises(tfrio.SchemaError, match=r"is missing; images=|no feature holds images"):
        convert(path, tmp_path / "out", to_format="coco")
    folder = tree(tmp_path / "photos", photos("a.jpg"))
    convert(path, tmp_path / "out", to_format="coco", images=folder)
    convert(tmp_path / "out", tmp_path / "back.record", from_format="coco")
    assert boxes(tmp_path / "back.record") == {"a.jpg": [CAT]}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("format", "link"),
    [
        *[("coco", link) for link in ("x.json", "images/a.jpg", "images")],
        *[("voc", link) for link in ("a.xml", "label_map.pbtxt", "ImageSets/train.txt")],
        *[("yolo", link) for link in ("obj.names", "labels/a.txt", "labels", "train.txt")],
    ],
)
def test_a_link_that_leaves_the_source_is_followed_only_if_asked(read, tmp_path, format, link):
    files = {"x.json": coco(), "a.xml": voc(), "labels/a.txt": YOLO_CAT, "images/a.jpg": JPEG}
    files |= {"label_map.pbtxt": "item { id: 1 name: 'cat' }", **NAMES}
    files |= {"ImageSets/train.txt" if format == "voc" else "train.txt": "a"}
    inside = tree(tmp_path / "in", files) / link
    inside.symlink_to(inside.rename(tmp_path / "private"))
    with pytest.raises(tfrio.FormatError, match="follow_links"):
        read(format, {})
    assert read(format, {}, follow_links=True) == {"a.jpg": [CAT]}


@pytest.mark.posix
def test_a_link_within_the_dataset_is_followed(read, tmp_path):
    source = tree(tmp_path / "in", {"annotations/x.json": coco(), "store/a.jpg": JPEG})
    (source / "images").symlink_to("store")
    assert read("coco", {}, "annotations/x.json") == {"a.jpg": [CAT]}


# Places

ROTATED_CAT = ("cat", 1, 0.1, 0.4, 0.5, 0.9)  # in the stored pixels, if the tag is 6
FLIPPED_CAT = ("cat", 1, 0.4, 0.5, 0.9, 0.9)  # if it is 3


@pytest.mark.parametrize(
    ("format", "files", "expected"),
    [
        ("yolo", {"a.txt": YOLO_CAT} | NAMES, ROTATED_CAT),
        ("voc", {"a.xml": voc(size=(20, 40), edges=(2, 4, 12, 20))}, ROTATED_CAT),
        ("coco", {"x.json": coco(size=(20, 40), bbox=[2, 4, 10, 16])}, ROTATED_CAT),
        ("coco", {"x.json": coco()}, CAT),
    ],
)
def test_boxes_are_turned_to_fit_the_stored_pixels(read, format, files, expected):
    assert read(format, files | {"a.jpg": turned(6)}) == {"a.jpg": [expected]}


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_size_that_fits_either_way_up_asks_for_the_option(read, on_error):
    with pytest.raises(tfrio.Error, match=r"a\.jpg.* either way up.*exif="):
        read("coco", {"x.json": coco(), "a.jpg": turned(3)}, on_error=on_error)
    assert read("coco", {}, exif="ignore") == {"a.jpg": [CAT]}
    assert read("coco", {}, exif="apply", overwrite=True) == {"a.jpg": [FLIPPED_CAT]}


def test_exports_of_version_0_2_ignore_the_tag_and_count_from_0(read):
    start = "<annotation><folder>JPEGImages</folder>"
    text = voc().replace("<annotation>", start).replace("</size>", "</size><segmented/>")
    files = {"Annotations/a.xml": text, "label_map.pbtxt": "item { id: 1 name: 'cat' }"}
    assert read("voc", files | {"JPEGImages/a.jpg": turned(3)}) == {"a.jpg": [CAT]}
    start = '{"info": {}, "licenses": [],\n"categories": [\n{"id": 1, "name": "cat"}],'
    rest = json.dumps({key: json.loads(coco())[key] for key in ("images", "annotations")})
    assert read("coco", {"x.json": start + rest[1:]}, overwrite=True) == {"a.jpg": [CAT]}


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_clearing_a_rotation_changes_nothing_else(format, endian):
    cleared = _exif.clear_orientation(turned(6, format=format, endian=endian))
    assert cleared == turned(1, format=format, endian=endian)


def test_a_rotation_is_found_after_a_png_s_pixels():
    exif = PIL.Image.Exif()
    exif[0x0112] = 8
    data = exif.tobytes().removeprefix(b"Exif\0\0")
    checksum = zlib.crc32(b"eXIf" + data).to_bytes(4, "big")
    plain = picture("PNG")
    content = plain[:-12] + len(data).to_bytes(4, "big") + b"eXIf" + data + checksum + plain[-12:]
    assert _exif.read_orientation(content) == 8
    assert PIL.Image.open(io.BytesIO(_exif.clear_orientation(content))).getexif()[0x0112] == 1


def test_a_record_that_lists_the_upright_size_has_upright_boxes(tmp_path, path):
    tfrio.write(
        path, [record() | {"image/encoded": turned(6), "image/width": 20, "image/height": 40}]
    )
    with pytest.warns(UserWarning, match="cleared the EXIF rotation of 1"):
        convert(path, tmp_path / "out", to_format="coco")
    convert(tmp_path / "out", tmp_path / "back.record", from_format="coco")
    assert boxes(tmp_path / "back.record") == {"a.jpg": [ROTATED_CAT]}


def test_voc_counts_from_1_if_it_says_that_it_follows_the_devkit(read):
    text = voc(edges=(5, 3, 24, 10)).replace("<annotation>", DEVKIT)
    assert read("voc", {"a.xml": text, "a.jpg": JPEG}) == {"a.jpg": [CAT]}


def test_voc_is_written_as_the_devkit_counts(tmp_path, path):
    tfrio.write(path, [record(edges=(0.0, 0.0, 1.0, 1.0))])
    convert(path, tmp_path / "out", to_format="voc")
    text = "".join((tmp_path / "out" / "Annotations" / "a.xml").read_text().split())
    assert "<xmin>1</xmin><ymin>1</ymin><xmax>40</xmax><ymax>20</ymax>" in text


@pytest.mark.parametrize(
    "keypoints", [".3 .3 2 .9 .9 1", "0 0 0 0 0 0", ".3 .3 .9 .9", ".3 .3", ".3 .3 2"]
)
def test_keypoints_are_not_taken_for_a_polygon(read, keypoints):
    with pytest.raises(tfrio.FormatError, match=r"a\.txt.*kpt_shape"):
        read("yolo", {"a.txt": f"{YOLO_CAT.strip()} {keypoints}", "a.jpg": JPEG} | NAMES)


def test_rows_of_several_lengths_are_polygons(read):
    rows = "0 .5 .5 .6 .6 .4 .4\n0 .5 .5 .6 .6 .4 .4 .4 .5"
    with pytest.warns(UserWarning, match="polygons of 2"):
        found = read("yolo", {"a.txt": rows, "a.jpg": JPEG} | NAMES)
    assert found == {"a.jpg": [("cat", 1, 0.4, 0.4, 0.6, 0.6)] * 2}


# Classes and splits


@pytest.mark.filterwarnings("ignore:the class ids run from")
@pytest.mark.parametrize(
    ("cat", "dog", "ids"),
    [((), (), [1, 2]), ([0], [1], [1, 2]), ([7], [10**6], [7, 10**6]), ([-1], [2**40], [1, 2])],
)
def test_all_splits_get_the_same_ids(tmp_path, path, cat, dog, ids):
    tfrio.write(path, [record(label=cat), record("b.jpg", ["dog"], dog)], manifest=False)
    convert(path, tmp_path / "{split}", to_format="coco", split={"train": 0.5, "val": 0.5})
    for split, number in zip(("train", "val"), ids, strict=True):
        document = json.loads((tmp_path / split / "annotations.json").read_text())
        assert {c["name"]: c["id"] for c in document["categories"]} == {
            "cat": ids[0],
            "dog": ids[1],
        }
        assert document["annotations"][0]["category_id"] == number


def test_a_box_with_only_an_id_has_the_name_that_others_give_it(tmp_path, path):
    tfrio.write(path, [record(label=[3]), record("b.jpg", (), [3])], manifest=False)
    convert(path, tmp_path / "out", to_format="voc")
    convert(tmp_path / "out", tmp_path / "back.record", from_format="voc")
    assert list(boxes(tmp_path / "back.record").values()) == [[("cat", 3, *CAT[2:])]] * 2


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("yolo", {"labels/train/a.txt": YOLO_CAT, "labels/test/b.txt": YOLO_CAT}),
        ("voc", {"training/a.xml": voc(), "testing/b.xml": voc("b.jpg")}),
        ("coco", {"train.json": coco(), "test.json": coco("b.jpg")}),
    ],
)
def test_a_test_split_is_not_divided_into_train(tmp_path, format, files):
    source = tree(tmp_path / "in", files | NAMES | photos("images/a.jpg", "images/b.jpg"))
    shares = {"train": 1, "val": 0}
    convert(source, tmp_path / "{split}.record", from_format=format, shuffle=0, split=shares)
    assert boxes(tmp_path / "train.record") == {"a.jpg": [CAT]}
    assert boxes(tmp_path / "test.record") == {"b.jpg": [CAT]}


def test_one_coco_file_has_the_splits_of_its_images_folders(tmp_path):
    names = "train/a.jpg", "test/a.jpg"
    source = tree(tmp_path / "in", {"x.json": coco_of(*names)} | photos(*names))
    convert(source, tmp_path / "{split}.record", from_format="coco")
    assert boxes(tmp_path / "train.record") == {"train/a.jpg": [CAT]}
