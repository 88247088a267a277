"""A CSV with a row for each box."""

import csv
from functools import partial

import pytest

import tfrio
from tests.convert.detection import CAT, EDGES, JPEG, boxes, convert_files, record, tree
from tests.convert.samples import picture
from tfrio.convert import convert

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
ROW = "a.jpg,40,20,cat,4,2,24,10\n"


@pytest.fixture
def read(tmp_path):
    return partial(convert_files, tmp_path / "in", tmp_path / "data.tfrecord", "boxes")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HEADER + ROW, {}),
        ("\ufeff" + (HEADER + "\n" + ROW + ",,,,,,,\n").replace("\n", "\r\n"), {}),
        ("Y Max,x_max,YMIN,x-min,Label,Image\n10,24,2,4,cat,a.jpg", {}),
        ((HEADER + ROW).replace(",", ", "), {}),
        ("," + HEADER + "0," + ROW, {}),
        (HEADER.replace(",", ";") + "a.jpg;40;20;cat;4,0;2,0;24,0;10,0", {}),
        ("sep=|\n" + (HEADER + ROW).replace(",", "|"), {}),
        (HEADER + "C:\\old\\A.JPG,NA,NA,cat,4,2,24,10", {"missing": ["NA"]}),
        (ROW, {"header_line": 0}),
    ],
)
def test_files_as_people_save_them(read, text, options):
    assert read({"x.csv": text, "a.jpg": JPEG}, "x.csv", **options) == {"a.jpg": [CAT]}


def test_a_title_is_mentioned_once(read):
    with pytest.warns(UserWarning, match="under a title") as caught:
        assert read({"x.csv": "Cats\n\n" + HEADER + ROW, "a.jpg": JPEG}) == {"a.jpg": [CAT]}
    assert len(caught) == 1


def test_rows_are_grouped_and_names_stay_text(read):
    rows = "007,,,01,4,2,24,10\n7,,,1,4,2,24,10\n./007,40,20,1.0,4,2,24,10\n8,40,20,,,,,\n"
    found = read({"x.csv": HEADER + rows, "007.jpg": JPEG, "7.jpg": JPEG, "8.jpg": JPEG})
    classes = {name: [box[0] for box in each] for name, each in found.items()}
    assert classes == {"007.jpg": ["01", "1.0"], "7.jpg": ["1"], "8.jpg": []}


def test_classes_that_look_alike_are_mentioned(read):
    with pytest.warns(UserWarning, match="both 'cat' and 'Cat'"):
        found = read({"x.csv": HEADER + ROW + ROW.replace("cat", "Cat"), "a.jpg": JPEG})
    assert [box[:2] for box in found["a.jpg"]] == [("cat", 2), ("Cat", 1)]


def test_a_roboflow_folder_keeps_its_splits_and_its_background_images(tmp_path):
    files = {"train/_annotations.csv": HEADER + ROW.replace("cat", "dog"), "train/a.jpg": JPEG}
    files |= {"valid/_annotations.csv": HEADER + ROW, "valid/a.jpg": JPEG}
    files |= {"test/_annotations.csv": HEADER, "test/b.jpg": JPEG}
    with pytest.warns(UserWarning, match="1 images have no row"):
        convert(tree(tmp_path / "in", files), tmp_path / "{split}.record", from_format="boxes")
    assert boxes(tmp_path / "train.record") == {"a.jpg": [("dog", 2, *CAT[2:])]}
    assert boxes(tmp_path / "valid.record") == {"a.jpg": [CAT]}
    assert boxes(tmp_path / "test.record") == {"b.jpg": []}


def test_another_splits_images_do_not_become_background(read):
    files = {"train_labels.csv": HEADER + ROW, "images/a.jpg": JPEG, "images/b.jpg": JPEG}
    with pytest.warns(UserWarning, match="passed over 1 images that no row names"):
        assert read(files, "train_labels.csv") == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("xmax", "w") + ROW, "line 1: the header lacks xmax"),
        (HEADER.replace("width", "XMIN") + ROW, "line 1: both 'XMIN' and 'xmin'"),
        (HEADER + ROW + "b.jpg,40,20,cat,4,2,24,10", "line 3: its image 'b.jpg' is not in"),
        (HEADER + ROW + "a.jpg,40,20,cat,24,2,4,10", "line 3: .* inverted"),
        (HEADER + ROW + "a.jpg,40,20,cat,4,2,,10", "line 3: it has no xmax"),
        (HEADER + ROW + ",40,20,,4,2,24,10", "line 3: it has no filename, class"),
        (HEADER + ROW + "a.jpg,40,20,cat,4,2,wide,10", "line 3: 'wide'"),
        (HEADER + ROW + "a.jpg,40,20,cat,4,2,inf,10", "line 3: xmax is inf"),
        (HEADER + ROW + "a.jpg,41,20,cat,4,2,24,10", "line 3: 'a.jpg' is 41x20"),
        (HEADER + "a.jpg,80,40,cat,4,2,24,10", "line 2: .* listed as 80x40"),
        (HEADER + "a.jpg,40,20,cat,0.1,0.1,1.01,0.5", "line 2: .* edges are in pixels"),
        (HEADER, "it has no rows"),
    ],
)
def test_bad_input_names_the_file_and_line(read, tmp_path, text, message):
    with pytest.raises(tfrio.Error, match=message) as caught:
        read({"x.csv": text, "a.jpg": JPEG}, "x.csv")
    assert caught.value.path.endswith("x.csv")
    assert not (tmp_path / "data.tfrecord").exists()


def test_skipping_counts_what_it_leaves_out(read):
    text = HEADER + ROW + "a.jpg,,,cat,4,,,\nb.jpg,,,cat,4,2,24,10\nc.jpg,,,cat,24,2,4,10"
    with pytest.warns(UserWarning, match="skipped 1 ") as caught:
        found = read({"_annotations.csv": text, "a.jpg": JPEG, "c.jpg": JPEG}, on_error="skip")
    assert found == {"a.jpg": [CAT]}
    assert len(caught) == 3


def test_formulas_stay_text_and_come_back_with_their_ids(tmp_path):
    names = ["=1+1", "'=1+1", "'tis", "@a", "-b", "\tc", 'd,"e"\nf', "007"]
    tfrio.write(tmp_path / "a.record", [record("+a.jpg", names, range(18, 10, -1))])
    with pytest.warns(UserWarning, match="apostrophe"):
        convert(tmp_path / "a.record", tmp_path / "out", to_format="boxes")
    with open(tmp_path / "out/_annotations.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[1] == ["'+a.jpg", "40", "20", "'=1+1", "4", "2", "24", "10"]
    assert not any(cell.startswith(tuple("=+-@\t")) for row in rows for cell in row)
    convert(tmp_path / "out", tmp_path / "b.record", from_format="boxes")
    assert boxes(tmp_path / "b.record") == boxes(tmp_path / "a.record")


def test_without_the_format_it_is_a_table_and_says_so(tmp_path):
    tree(tmp_path, {"_annotations.csv": HEADER + ROW + ROW, "a.jpg": JPEG})
    with pytest.warns(UserWarning, match='from_format="boxes"'):
        convert(tmp_path / "_annotations.csv", tmp_path / "a.record")
    assert len(tfrio.open(tmp_path / "a.record")) == 2


def read_back(path):
    back = path.parent.parent / f"{path.stem}-back.record"
    convert(path, back, from_format="boxes", overwrite=True)
    return boxes(back)


def list_contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_csv_destination_gets_its_images_beside_it(tmp_path):
    empty = {"image/encoded": JPEG, "image/filename": "b.jpg"}
    tfrio.write(tmp_path / "a.record", [record(label=[7]), empty | dict.fromkeys(EDGES, ())])
    out = tree(tmp_path / "out", {"notes.txt": "mine", "a.jpg": JPEG})
    written = convert(tmp_path / "a.record", out / "labels.csv", to_format="boxes")
    assert written == {str(out / "labels.csv"): 2}
    expected = {"notes.txt", "a.jpg", "b.jpg", "labels.csv", "label_map.pbtxt"}
    assert list_contents(out).keys() == expected
    assert read_back(out / "labels.csv") == {"a.jpg": [("cat", 7, *CAT[2:])], "b.jpg": []}


def test_a_csv_destination_replaces_only_its_own_images_and_only_if_asked(tmp_path):
    other = picture("JPEG", (80, 40))
    tfrio.write(tmp_path / "a.record", [record()])
    tfrio.write(tmp_path / "b.record", [record() | {"image/encoded": other}])
    out = tmp_path / "out"
    convert(tmp_path / "a.record", out / "a.csv", to_format="boxes")
    before = list_contents(out)
    with pytest.raises(FileExistsError, match=r"a\.csv"):
        convert(tmp_path / "b.record", out / "a.csv", to_format="boxes")
    with pytest.raises(tfrio.Error, match=r"a\.jpg.*new folder"):
        convert(tmp_path / "b.record", out / "b.csv", to_format="boxes", overwrite=True)
    assert list_contents(out) == before
    convert(tmp_path / "b.record", out / "a.csv", to_format="boxes", overwrite=True)
    assert list_contents(out).keys() == before.keys()
    assert (out / "a.jpg").read_bytes() == other


@pytest.mark.filterwarnings("ignore:renamed", "ignore:passed over")
def test_splits_in_one_folder_do_not_share_images(tmp_path):
    other = picture("JPEG", (80, 40))
    tfrio.write(tmp_path / "a.record", [record(), record() | {"image/encoded": other}])
    shares = {"train": 0.5, "test": 0.5}
    convert(tmp_path / "a.record", tmp_path / "out/{split}.csv", to_format="boxes", split=shares)
    assert read_back(tmp_path / "out/train.csv") == {"a.jpg": [CAT]}
    assert read_back(tmp_path / "out/test.csv") == {"a-0.jpg": [CAT]}
    assert (tmp_path / "out/a-0.jpg").read_bytes() == other
