"""COCO, Pascal VOC and Darknet's YOLO. What needs PyYAML is in tests/extras/yolo."""

import gzip
import json
import re
import sys
from functools import partial

import pytest

import tfrio
from tests.convert.detection import (
    CAT,
    JPEG,
    OBJECT,
    PNG,
    YOLO_CAT,
    boxes,
    coco,
    convert_files,
    record,
    tree,
    voc,
)
from tfrio.convert import convert

DOG = ("dog", 2, *CAT[2:])
NAMES = {"obj.names": "cat\ndog\n"}


@pytest.fixture
def read(tmp_path, path):
    return partial(convert_files, tmp_path / "in", path)


def label_map(**ids):
    return "".join(f'item {{\n  name: "{name}"\n  id: {n}\n}}\n' for name, n in ids.items())


def test_a_record_has_the_api_s_keys(read, path):
    text = coco(iscrowd=1, area=99.5, attributes={"truncated": True, "occluded": False})
    read("coco", {"annotations.json": text, "images/a.jpg": JPEG}, "annotations.json")
    [example] = tfrio.open(path, manifest=False)
    assert {key: value.tolist() for key, value in example.items()} == {
        "image/encoded": [JPEG],
        "image/format": [b"jpeg"],
        "image/filename": [b"a.jpg"],
        "image/source_id": [b"7"],
        "image/height": [20],
        "image/width": [40],
        f"{OBJECT}bbox/xmin": [pytest.approx(0.1)],
        f"{OBJECT}bbox/ymin": [pytest.approx(0.1)],
        f"{OBJECT}bbox/xmax": [pytest.approx(0.6)],
        f"{OBJECT}bbox/ymax": [0.5],
        f"{OBJECT}class/text": [b"cat"],
        f"{OBJECT}class/label": [1],
        f"{OBJECT}is_crowd": [1],
        f"{OBJECT}difficult": [0],
        f"{OBJECT}truncated": [1],
        f"{OBJECT}area": [99.5],
    }
    assert (path.parent / "label_map.pbtxt").read_text() == label_map(cat=1)
    assert tfrio.open(path).class_names == {f"{OBJECT}class/label": ["", "cat"]}


@pytest.mark.parametrize(
    ("format", "files", "source"),
    [
        ("coco", {"x.json": coco(), "a.jpg": JPEG}, "x.json"),
        ("coco", {"x.json": "\ufeff" + coco("C:\\old\\A.JPG"), "images/a.jpg": JPEG}, ""),
        ("coco", {"x.json": coco("a", image_id="7", bbox=["4", 2.0, 20, 8]), "p/a.jpg": JPEG}, ""),
        ("coco", {"annotations/x.json": coco(size=(0, None)), "images/a.jpg": JPEG}, "annotations"),
        (
            "coco",
            {"annotations/x_val2017.json": coco(), "val2017/a.jpg": JPEG, "train2017/a.jpg": PNG},
            "annotations/x_val2017.json",
        ),
        ("voc", {"Annotations/a.xml": voc(), "JPEGImages/a.jpg": JPEG, "Masks/a.png": PNG}, ""),
        ("voc", {"Annotations/a.xml": voc("a"), "JPEGImages/a.jpg": JPEG}, "Annotations"),
        (
            "voc",
            {"a.xml": voc("", edges=(4.0, " 2 ", "2.4e1", 10), size=("", 0)), "a.jpg": JPEG},
            "",
        ),
        ("voc", {"1.xml": voc("D:\\pics\\A.JPG", extra="<pose/><difficult/>"), "a.jpg": JPEG}, ""),
        ("voc", {"a.xml": voc("before renaming.png"), "a.jpg": JPEG, "b.jpg": PNG}, "a.xml"),
        ("voc", {"a.xml": voc().replace("<object>", "<object/><object>"), "a.jpg": JPEG}, ""),
        ("voc", {"a.xml": voc().replace("object>", "Object>"), "a.jpg": JPEG}, ""),
        (
            "voc",
            {"a.xml": re.sub("<object>.*</object>", r"<all>\g<0></all>", voc()), "a.jpg": JPEG},
            "",
        ),
        ("voc", {"a.xml": voc(extra="<occluded>0</occluded><note> </note>"), "a.jpg": JPEG}, ""),
        ("yolo", {"labels/a.txt": YOLO_CAT, "images/a.jpg": JPEG, "labels/classes.txt": "cat"}, ""),
        ("yolo", {"labels/a.txt": YOLO_CAT, "images/a.jpg": JPEG, **NAMES}, "labels"),
        (
            "yolo",
            {"A.txt": "\r\n0.0\t.35  0.3 0.5 4e-1\r\n", "a.jpg": JPEG, "README.txt": "1", **NAMES},
            "",
        ),
        (
            "yolo",
            {"obj/a.txt": YOLO_CAT, "obj/a.jpg": JPEG, "obj/b.jpg": PNG, **NAMES}
            | {"test.txt": "/home/me/data/old/a.jpg\n"},
            "test.txt",
        ),
    ],
)
def test_untidy_layouts_give_the_same_box(read, format, files, source):
    assert read(format, files, source) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("coco", {"x.json": coco()}),
        ("voc", {"a.xml": voc()}),
        ("yolo", {"a.txt": YOLO_CAT} | NAMES),
    ],
)
def test_images_may_be_elsewhere(read, tmp_path, format, files):
    with pytest.raises(tfrio.FormatError, match=r"its image 'a(\.jpg)?' is not in .*images="):
        read(format, files)
    photos = tree(tmp_path / "photos", {"a.jpg": JPEG})
    assert read(format, files, images=photos) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("voc", {"a.xml": voc(), "b.xml": "<annotation><filename/><size/></annotation>"}),
        ("yolo", {"a.txt": YOLO_CAT, "b.txt": ""} | NAMES),
    ],
)
def test_images_with_no_boxes_or_no_file_are_kept(read, format, files):
    with pytest.warns(UserWarning, match=r"1 images have no annotation file.*c\.png"):
        found = read(format, files | {"a.jpg": JPEG, "b.png": PNG, "c.png": PNG})
    assert found == {"a.jpg": [CAT], "b.png": [], "c.png": []}


@pytest.mark.parametrize(
    ("categories", "ids"),
    [
        ([(3, "dog"), (90, "cat")], {"dog": 3, "cat": 90}),
        ([(0, "dog"), (5, "cat")], {"dog": 1, "cat": 6}),
        ([(0, "cat")], {"cat": 1}),
        ([(0, "pets"), (1, "cat")], {"cat": 1}),
        ([(0, "_background_"), (2, "cat")], {"cat": 2}),
        ([(-5, "dog"), (2**40, "cat")], {"dog": 1, "cat": 2}),
    ],
)
def test_coco_s_ids_are_kept_where_they_allow_it(read, path, categories, ids):
    listed = [{"id": n, "name": name, "supercategory": "pets"} for n, name in categories]
    [[box]] = read("coco", {"x.json": coco(categories=listed), "a.jpg": JPEG}).values()
    assert box[:2] == ("cat", ids["cat"])
    assert (path.parent / "label_map.pbtxt").read_text() == label_map(**ids)


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("coco", {"x.json": coco()}),
        ("voc", {"a.xml": voc()}),
        ("yolo", {"a.txt": YOLO_CAT} | NAMES),
    ],
)
def test_a_label_map_fixes_the_ids(read, tmp_path, format, files):
    given = tmp_path / "ids.pbtxt"
    given.write_text(label_map(dog=1, bird=2))
    with pytest.raises(tfrio.SchemaError, match=r"ids\.pbtxt.* lacks the classes 'cat'"):
        read(format, files | {"a.jpg": JPEG}, label_map=given)
    given.write_text("# ours\nitem { id: 9, name: '/m/x', display_name: 'cat', keypoints {id: 0} }")
    assert read(format, {}, label_map=given) == {"a.jpg": [("cat", 9, *CAT[2:])]}
    assert (tmp_path / "label_map.pbtxt").read_text() == given.read_text()


@pytest.mark.parametrize("text", ["", "cat\ndog", label_map(cat=0), "item { id: 1 }", "a{" * 9999])
def test_a_bad_label_map_is_named(read, tmp_path, text):
    (tmp_path / "ids.pbtxt").write_text(text)
    with pytest.raises(tfrio.FormatError, match=r"ids\.pbtxt"):
        read("voc", {"a.xml": voc(), "a.jpg": JPEG}, label_map=tmp_path / "ids.pbtxt")


DOGS = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]


@pytest.mark.parametrize(
    ("format", "files"),
    [
        (
            "coco",
            {"train/_annotations.coco.json": coco(), "train/a.jpg": JPEG}
            | {"val/_annotations.coco.json": coco("b.jpg", DOGS), "val/b.jpg": JPEG},
        ),
        (
            "coco",
            {"annotations/instances_train.json": coco(), "images/train/a.jpg": JPEG}
            | {"annotations/instances_val.json": coco("b.jpg", DOGS), "images/val/b.jpg": JPEG},
        ),
        (
            "voc",
            {"V/Annotations/a.xml": voc(), "V/Annotations/b.xml": voc("b.jpg", "dog")}
            | {"V/JPEGImages/a.jpg": JPEG, "V/JPEGImages/b.jpg": JPEG}
            | {"V/ImageSets/Main/train.txt": "a\n", "V/ImageSets/Main/val.txt": "b\n"}
            | {"V/ImageSets/Main/trainval.txt": "a\nb", "V/ImageSets/Main/cat_val.txt": "b -1"},
        ),
        (
            "voc",
            {"train/a.xml": voc(), "train/a.jpg": JPEG}
            | {"val/b.xml": voc("b.jpg", "dog"), "val/b.jpg": JPEG},
        ),
        (
            "yolo",
            {"obj/a.txt": YOLO_CAT, "obj/b.txt": "1" + YOLO_CAT[1:], **NAMES}
            | {"obj/a.jpg": JPEG, "obj/b.jpg": JPEG}
            | {"train.txt": "data/obj/a.jpg", "val.txt": "C:\\darknet\\data\\obj\\b.jpg"},
        ),
    ],
)
def test_a_source_s_splits_are_kept_apart(tmp_path, path, format, files):
    source = tree(tmp_path / "in", files)
    assert len(convert(source, tmp_path / "{split}.record", from_format=format)) == 2
    assert boxes(tmp_path / "train.record") == {"a.jpg": [CAT]}
    assert boxes(tmp_path / "val.record") == {"b.jpg": [DOG]}
    with pytest.warns(UserWarning, match="train and val"):
        convert(source, path, from_format=format)
    assert tfrio.read(path)["split"].tolist() == ["train", "val"]


def test_a_split_with_no_images_does_not_borrow_another_s(read):
    files = {"labels/val/a.txt": YOLO_CAT, "images/train/a.jpg": JPEG} | NAMES
    with pytest.raises(tfrio.FormatError, match=r"a\.txt: its image 'a' is not in"):
        read("yolo", files)


def test_another_split_s_image_never_stands_in(read):
    files = {"train/x.json": coco(), "train/b.jpg": JPEG, "val/a.jpg": JPEG}
    with pytest.raises(tfrio.FormatError, match=r"x\.json: its image 'a\.jpg' is not in"):
        read("coco", files)
    with pytest.raises(tfrio.FormatError, match=r"its image 'train/a\.jpg' is not in"):
        read("coco", {"x.json": coco("train/a.jpg")}, "x.json")


@pytest.mark.parametrize(
    ("format", "files", "told", "edges"),
    [
        ("coco", {"x.json": coco(bbox=[-1, 2, 42, 8])}, "clipped 1 boxes", (0, 0.1, 1, 0.5)),
        ("coco", {"x.json": coco(segmentation=[[1, 2, 3]])}, "polygons or masks of 1", CAT[2:]),
        ("coco", {"x.json": coco(keypoints=[1, 2, 2])}, "keypoints of 1", CAT[2:]),
        ("coco", {"x.json": coco(ignore=1)}, "attributes of 1", CAT[2:]),
        ("coco", {"x.json": coco(attributes={"occluded": True})}, "attributes of 1", CAT[2:]),
        ("voc", {"a.xml": voc(extra="<actions><run>1</run></actions>")}, "attributes of", CAT[2:]),
        ("voc", {"a.xml": voc(), "b.tif": b"II*"}, r"1 images that are not .*b\.tif", CAT[2:]),
        ("voc", {"a.xml": voc(edges=(4, 2, 24, 21))}, "clipped 1 boxes", (0.1, 0.1, 0.6, 1)),
        ("voc", {"a.xml": voc(extra="<part><name>ear</name></part>")}, "parts of 1", CAT[2:]),
        ("yolo", {"a.txt": "0 .1 .5 .3 .1 .6 .4"} | NAMES, "polygons of 1", CAT[2:]),
        ("yolo", {"a.txt": "0 .35 .3 .5 .4 .97"} | NAMES, "scores or track ids of 1", CAT[2:]),
    ],
)
def test_what_is_changed_or_left_out_is_counted(read, format, files, told, edges):
    with pytest.warns(UserWarning, match=told):
        assert read(format, files | {"a.jpg": JPEG}) == {"a.jpg": [("cat", 1, *edges)]}


@pytest.mark.parametrize(
    ("format", "files", "cause"),
    [
        ("coco", {"x.json": coco(bbox=[9, 2, -5, 8])}, r"x\.json.*a\.jpg: a box is inverted"),
        ("coco", {"x.json": coco(bbox=[40, 2, 5, 8])}, r"a\.jpg: a box lies wholly outside"),
        ("coco", {"x.json": coco(size=(41, 20))}, r"a\.jpg: the image is 40x20, but .* 41x20"),
        ("coco", {"x.json": coco(bbox=[1, 2, 3])}, "not four numbers"),
        ("coco", {"x.json": coco(bbox=[1, 2, 3, float("nan")])}, "nan, which is not a number"),
        ("coco", {"x.json": coco(category_id=4)}, "the category 4"),
        ("coco", {"x.json": coco(categories=[{"id": 1, "name": None}])}, "category 1 has no name"),
        ("coco", {"x.json": coco(categories=[{"id": 1, "name": ""}])}, "category 1 has no name"),
        ("coco", {"x.json": coco(image_id=8)}, "the image 8"),
        ("coco", {"x.json": '{"images": [{"id": 1}]}'}, "lacks 'file_name'"),
        ("coco", {"x.json": '{"images": [3]}'}, "malformed"),
        ("coco", {"x.json": "[]"}, "no COCO file"),
        ("coco", {"x.json": gzip.compress(b"{}")}, "decompress it first"),
        ("voc", {"a.xml": voc(), "label_map.pbtxt": b"\xe9"}, r"pbtxt.* saved as UTF-8"),
        ("coco", {"x.json": "{"}, "not valid JSON"),
        ("coco", {"x.json": "[" * 200_000}, "nests too deeply"),
        ("coco", {"x.json": b'{"\xe9": 1}'}, "encoding="),
        ("coco", {"x.json": coco("b.jpg"), "b.jpg": b"<html>"}, r"b\.jpg: cannot read the image"),
        ("voc", {"a.xml": voc(edges=(24, 2, 4, 10))}, r"a\.xml.*inverted"),
        ("voc", {"a.xml": voc(edges=(4, 2, "", 10))}, r"a\.xml: <xmax> is ''"),
        ("voc", {"a.xml": voc(label="")}, r"a\.xml: an object has no <name>"),
        ("voc", {"a.xml": voc()[:-3]}, r"a\.xml: not valid XML"),
        ("voc", {"a.xml": voc(), "b.xml": voc(label="dog")}, "both describe"),
        ("voc", {"a.xml": voc("a"), "a.png": PNG}, r"could be .*a\.jpg or .*a\.png"),
        ("voc", {}, "no Pascal VOC annotations"),
        ("yolo", {"a.txt": "0 14 6 20 8"} | NAMES, "wholly outside"),
        ("yolo", {"a.txt": "\n0 .5 .5 -.2 .2"} | NAMES, r"a\.txt.*inverted"),
        ("yolo", {"a.txt": "\n2 .5 .5 .2 .2"} | NAMES, r"line 2 has the class 2.*obj\.names"),
        ("yolo", {"a.txt": "0 0,5 0,5 0,2 0,2"} | NAMES, r"a\.txt: a value on line 1 is '0,5'"),
        ("yolo", {"a.txt": "0 .5 .5 .2"} | NAMES, "line 1 has 4 values"),
        ("yolo", NAMES, "no YOLO labels"),
        ("yolo", {"a.txt": YOLO_CAT, "obj.names": "cat\n\ndog"}, "line 2 is blank"),
    ],
)
def test_a_bad_source_is_refused_by_name(read, path, format, files, cause):
    with pytest.raises(tfrio.Error, match=cause):
        read(format, files | {"a.jpg": JPEG})
    assert not path.exists()


@pytest.mark.parametrize(
    "name", ["../secret.jpg", "x/../../secret.jpg", "..\\secret", "{}/secret.jpg"]
)
@pytest.mark.parametrize(
    ("format", "file", "text"), [("coco", "x.json", coco), ("voc", "x.xml", voc)]
)
def test_a_name_cannot_reach_outside_the_source(read, tmp_path, name, format, file, text):
    (tmp_path / "secret.jpg").write_bytes(JPEG)
    with pytest.raises(tfrio.FormatError, match="is not in"):
        read(format, {file: text(name.format(tmp_path))})


@pytest.mark.parametrize(
    "declaration",
    ['[<!ENTITY e "&#38;e;">]', '[<!ENTITY e SYSTEM "secret.txt">]', 'SYSTEM "a.dtd"'],
)
def test_xml_entities_are_refused(read, declaration):
    text = f"<!DOCTYPE annotation {declaration}>{voc(label='&e;')}"
    with pytest.raises(tfrio.FormatError, match="entity 'e'"):
        read("voc", {"a.xml": text, "a.jpg": JPEG, "secret.txt": "cat"})


def test_yolo_classes_with_no_names_are_their_numbers(read):
    with pytest.warns(UserWarning, match="no names"):
        found = read("yolo", {"a.txt": "4" + YOLO_CAT[1:], "a.jpg": JPEG})
    assert found == {"a.jpg": [("4", 5, *CAT[2:])]}


def test_a_source_with_no_boxes_at_all_is_pointed_out(read):
    with pytest.warns(UserWarning, match="none of the images .* has a box"):
        found = read("coco", {"x.json": coco().replace("annotations", "boxes"), "a.jpg": JPEG})
    assert found == {"a.jpg": []}


def test_an_empty_xml_file_is_pointed_out(read):
    with pytest.warns(UserWarning, match=r"1 XML files are empty.*b\.xml"):
        found = read("voc", {"a.xml": voc(), "a.jpg": JPEG, "b.xml": "", "b.png": PNG})
    assert found == {"a.jpg": [CAT], "b.png": []}


@pytest.mark.parametrize(
    ("format", "files", "lists"),
    [
        ("voc", {"a.xml": voc(), "b.xml": voc("b.jpg")}, "ImageSets/Main/"),
        ("yolo", {"a.txt": YOLO_CAT, "b.txt": YOLO_CAT} | NAMES, ""),
    ],
)
def test_an_image_in_train_and_test_is_not_trained_on(tmp_path, format, files, lists):
    files = files | {f"{lists}train.txt": "a\nb", f"{lists}test.txt": "a"}
    source = tree(tmp_path / "in", files | {"a.jpg": JPEG, "b.jpg": JPEG})
    with pytest.warns(
        UserWarning, match=r"1 images are in several.*a\.jpg.* test and not to train"
    ):
        convert(source, tmp_path / "{split}.record", from_format=format)
    assert boxes(tmp_path / "train.record") == {"b.jpg": [CAT]}
    assert boxes(tmp_path / "test.record") == {"a.jpg": [CAT]}


def test_coco_that_is_read_as_json_lines_is_pointed_out(tmp_path, path):
    with pytest.warns(UserWarning, match="one record.*from_format= to coco"):
        convert(tree(tmp_path, {"x.json": coco()}) / "x.json", path)


def test_replacing_the_label_map_of_other_records_is_pointed_out(tmp_path):
    def write(name, label):
        source = tree(tmp_path / "in", {"a.xml": voc(label=label), "a.jpg": JPEG})
        convert(source, tmp_path / name, from_format="voc", overwrite=True)

    write("train.record", "bird")
    write("train.record", "cat")
    with pytest.warns(UserWarning, match=r"label_map\.pbtxt .* may not fit train\.record"):
        write("test.record", "dog")


# Writing


@pytest.mark.parametrize("format", ["coco", "voc"])
def test_there_and_back(tmp_path, path, format):
    name = 'a<b>&"é'
    records = [record(text=[name, "dog"], label=[7, 2], difficult=[0, 1]), record("b.jpg", (), ())]
    tfrio.write(path, records, manifest=False)
    out = tmp_path / "out"
    assert convert(path, out, to_format=format) == {str(out): 2}
    convert(out, back := tmp_path / "back.record", from_format=format)
    assert boxes(back) == {"a.jpg": [(name, 7, *CAT[2:]), DOG], "b.jpg": []}
    found = tfrio.read(back)
    assert found["image/encoded"].tolist() == [JPEG, JPEG]
    assert found[f"{OBJECT}difficult"].to_list() == [[0, 1], []]

    convert(path, out, to_format=format, overwrite=True)
    (out / "notes.md").write_text("")
    with pytest.raises(tfrio.Error, match=r"notes\.md"):
        convert(path, out, to_format=format, overwrite=True)


def test_coco_is_written_in_pixels(tmp_path, path):
    tfrio.write(path, [record(is_crowd=[1], area=[99.5]) | {"image/source_id": "42"}])
    convert(path, tmp_path / "out", to_format="coco")
    document = json.loads((tmp_path / "out" / "annotations.json").read_text())
    assert document["images"] == [{"id": 42, "file_name": "a.jpg", "width": 40, "height": 20}]
    [box] = document["annotations"]
    assert box == {"id": 1, "image_id": 42, "category_id": 1, "bbox": [4, 2, 20, 8]} | {
        "area": 99.5,
        "iscrowd": 1,
        "segmentation": [],
    }
    assert (tmp_path / "out" / "images" / "a.jpg").read_bytes() == JPEG


@pytest.mark.parametrize(
    ("example", "told"),
    [
        (record(is_crowd=[1]), "no place for the image/object/is_crowd of 1 boxes"),
        (record(mask=[PNG]), "no place for 1 features: image/object/mask"),
        (record(edges=(0.11, 0.1, 0.6, 0.5)), "rounded 1 boxes"),
        (record(edges=(-0.1, 0.1, 0.6, 0.5)), "clipped 1 boxes"),
        (record() | {"image/source_id": "42"}, "no place for 1 features: image/source_id"),
        (record(label=[0]), "now start at 1"),
        (record(text=["cat", "dog"], label=[1, 1]), "numbered again"),
        (record("../../b.jpg"), "renamed 1 images"),
    ],
)
def test_what_an_export_changes_is_counted(tmp_path, path, example, told):
    tfrio.write(path, [example])
    with pytest.warns(UserWarning, match=told):
        convert(path, tmp_path / "out", to_format="voc")
    assert len(list((tmp_path / "out" / "JPEGImages").iterdir())) == 1


def test_images_of_one_stem_keep_their_own_boxes(tmp_path, path):
    tfrio.write(path, [record("a.jpg"), record("A.png", ["dog"], [2])])
    with pytest.warns(UserWarning, match="renamed 1"):
        convert(path, tmp_path / "out", to_format="voc")
    convert(tmp_path / "out", path, from_format="voc", overwrite=True)
    assert boxes(path) == {"a.jpg": [CAT], "A-1.png": [DOG]}


def test_a_label_map_names_the_ids_of_an_export(tmp_path, path):
    tfrio.write(path, [record(text=(), label=[2])])
    (ids := tmp_path / "ids.pbtxt").write_text(label_map(cat=1, dog=2))
    convert(path, tmp_path / "out", to_format="voc", label_map=ids)
    assert "<name>dog</name>" in (tmp_path / "out" / "Annotations" / "a.xml").read_text()


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ({"image/encoded": JPEG}, "no boxes"),
        (record(label=[1, 2]), "record 0.*2 values for 1 boxes"),
        (record(edges=(4.0, 2.0, 24.0, 10.0)), r"record 0: a\.jpg: a box lies wholly outside"),
    ],
)
def test_bad_records_are_not_exported(tmp_path, path, example, cause):
    tfrio.write(path, [example], manifest=False)
    with pytest.raises(tfrio.SchemaError, match=cause):
        convert(path, tmp_path / "out", to_format="coco")
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_ids_with_gaps_survive_a_tfds_folder(tmp_path, path):
    text = coco("7.jpg", [{"id": 3, "name": "cat"}])
    convert(tree(tmp_path / "in", {"x.json": text, "7.jpg": JPEG}), path, from_format="coco")
    convert(path, tmp_path / "tfds", to_format="tfds")
    convert(tmp_path / "tfds", tmp_path / "out", to_format="voc")
    assert (tmp_path / "out" / "label_map.pbtxt").read_text() == label_map(cat=3)


def test_splits_go_from_one_format_to_another_with_no_warning(tmp_path):
    files = {"train/x.json": coco(), "train/a.jpg": JPEG, "val/x.json": coco(), "val/a.jpg": JPEG}
    source, out = tree(tmp_path / "in", files), tmp_path / "out"
    written = convert(source, f"{out}/", from_format="coco", to_format="coco")
    assert list(written.values()) == [1, 1]
    convert(out, tmp_path / "{split}.record", from_format="coco")
    assert boxes(tmp_path / "val.record") == {"a.jpg": [CAT]}


def test_coco_tells_of_ids_that_it_cannot_keep(tmp_path, path):
    tfrio.write(path, [record() | {"image/source_id": "f00d"}])
    with pytest.warns(UserWarning, match="no place for 1 features: image/source_id"):
        convert(path, tmp_path / "out", to_format="coco")


def test_dropped_polygons_name_the_option(tmp_path):
    files = {"x.json": coco(segmentation=[[4, 2, 24, 2, 24, 10]]), "a.jpg": JPEG}
    with pytest.warns(UserWarning, match="polygons or masks of 1 .* masks=True"):
        convert_files(tmp_path, tmp_path / "a.record", "coco", files)


def test_masks_name_their_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    with pytest.raises(ImportError, match=r"tfrio\[masks\]"):
        convert_files(tmp_path, tmp_path / "a.record", "coco", {"x.json": coco()}, masks=True)
