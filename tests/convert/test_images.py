import io
import os

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.convert.samples import payloads, picture, rows
from tests.tfds.sample import FOLDER
from tfrio.convert import convert

FILES = {
    "cat/2.JPG": picture("JPEG", (6, 4)),
    "cat/10.png": picture(mode="P"),
    "dog/é.jpeg": picture("JPEG", mode="CMYK"),
}


@pytest.fixture
def folder(tmp_path):
    clutter = dict.fromkeys([".DS_Store", "cat/._2.JPG", "cat/Thumbs.db", "__MACOSX/a.jpg"], b"")
    for name, content in (FILES | clutter).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_there_and_back(folder, tmp_path, path):
    convert(folder, path)
    assert rows(path)[0] == {
        "image/encoded": FILES["cat/2.JPG"],
        "image/format": "jpeg",
        "image/filename": "2.JPG",
        "image/height": 4,
        "image/width": 6,
        "image/class/label": 0,
        "image/class/text": "cat",
    }
    convert(path, f"{tmp_path}/out/")
    assert contents(tmp_path / "out") == FILES
    convert(tmp_path / "out", tmp_path / "again")
    assert payloads(tmp_path / "again") == payloads(path)


def test_other_files_are_counted(folder, path):
    (folder / "cat" / "notes.txt").write_text("")
    with pytest.warns(UserWarning, match="not named as images: 1, such as .*notes.txt"):
        assert convert(folder, path) == {str(path): 3}


@pytest.mark.parametrize(
    "content", [b"", b"<html>", picture("JPEG", (64, 64))[:-900]], ids=range(3)
)
def test_an_unreadable_image_is_named(folder, path, content):
    (folder / "dog" / "bad.jpg").write_bytes(content)
    with pytest.raises(tfrio.FormatError, match="bad.jpg: cannot read the image"):
        convert(folder, path)
    assert not path.exists()


def test_resize(folder, path):
    PIL.Image.fromarray(np.full((2, 2), 60000, np.uint16)).save(folder / "dog" / "deep.png")
    convert(folder, path, resize=(5, 7))
    found = tfrio.read(path)
    images = [PIL.Image.open(io.BytesIO(content)) for content in found["image/encoded"]]
    assert {image.size for image in images} == {(5, 7)}
    assert [image.format for image in images] == ["JPEG", "PNG", "PNG", "JPEG"]
    assert np.array(images[2]).max() == 60000
    assert (set(found["image/width"]), set(found["image/height"])) == ({5}, {7})


def test_a_split_is_not_cut_class_by_class(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / "f" / name).mkdir(parents=True)
        for number in range(10):
            (tmp_path / "f" / name / f"{number}.png").write_bytes(picture())
    for path in convert(tmp_path / "f", tmp_path / "{split}", split={"a": 0.5, "b": 0.5}):
        assert set(tfrio.read(path)["image/class/text"]) == {"cat", "dog"}


def test_names_from_records_stay_inside_and_none_is_lost(tmp_path, path):
    names = [
        "../../up.png",
        f"{tmp_path}/abs.png",
        "..",
        "a\\..\\b",
        "\x1b\0",
        "x" * 999,
        "",
        "up.png",
    ]
    columns = {"image/filename": names * 2, "image/class/text": [".."] * 8 + names}
    tfrio.write(path, {"image/encoded": picture(), **columns})
    before = contents(tmp_path)
    with pytest.warns(UserWarning, match="renamed 15 images"):
        convert(path, tmp_path / "deep" / "out", to_format="images")
    written = contents(tmp_path).keys() - before.keys()
    assert len(written) == 16
    assert all(n.startswith("deep/out/") and n.count("/") == 3 and n.isprintable() for n in written)
    # Wine cannot resolve a path of over 260 characters, which the check of links would ask of it.
    back = convert(tmp_path / "deep" / "out", tmp_path / "back", follow_links=os.name == "nt")
    assert back == {str(tmp_path / "back"): 16}


def test_bare_pixels_become_png(tmp_path, path):
    pixels = np.arange(12, dtype="u1").reshape(2, 2, 3)
    tfrio.write(path, {"x": pixels, "label": [7, 8], "id": [0, 1]})
    with pytest.warns(UserWarning, match="no place for 1 features: id"):
        convert(path, tmp_path / "out", to_format="images")
    assert np.array_equal(PIL.Image.open(tmp_path / "out" / "8" / "000001.png"), pixels[1])


def test_only_a_folder_of_images_is_replaced_and_only_by_a_whole_one(tmp_path, path):
    out = tmp_path / "out"
    tfrio.write(path, {"image/encoded": [picture(), picture()]})
    convert(path, out, to_format="images")
    before = contents(out)
    tfrio.write(path, {"image/encoded": [picture(seed=1), b"junk"]})
    with pytest.raises(tfrio.SchemaError, match="record 1"):
        convert(path, out, overwrite=True)
    assert contents(out) == before
    tfrio.write(path, {"image/encoded": [picture(seed=1)]})
    convert(path, out, overwrite=True)
    assert contents(out) == {"000000.png": picture(seed=1)}
    (out / "thesis.tex").write_text("")
    with pytest.raises(tfrio.Error, match="thesis.tex"):
        convert(path, out, overwrite=True)


def test_class_names_are_kept(folder, path):
    convert(folder, path)
    assert tfrio.open(path).class_names == {"image/class/label": ["cat", "dog"]}


def test_a_resized_palette_image_keeps_its_indices(tmp_path, path):
    mask = PIL.Image.fromarray(np.array([[0, 255]], np.uint8))
    mask.putpalette(list(range(256)) * 3)
    mask.save(tmp_path / "mask.png")
    convert(tmp_path / "mask.png", path, resize=(4, 1))
    resized = PIL.Image.open(io.BytesIO(rows(path)[0]["image/encoded"]))
    assert (resized.mode, np.array(resized).tolist()) == ("P", [[0, 0, 255, 255]])
    assert resized.getpalette() == mask.getpalette()


def test_the_count_is_of_the_images_written(tmp_path, path):
    tfrio.write(path, [{"image/encoded": b""}, {"image/encoded": picture()}, {}], manifest=False)
    with pytest.warns(UserWarning, match="passed over 2 records"):
        assert list(convert(path, f"{tmp_path}/out/").values()) == [1]


@pytest.mark.parametrize(
    "stored",
    [
        lambda pixels: {"img": pixels.tobytes(), "height": 4, "width": 5},
        lambda pixels: {"img": pixels.tobytes(), "shape": [4, 5, 3]},
        lambda pixels: {"img": pixels.ravel().tolist(), "height": 4, "width": 5},
    ],
)
def test_the_export_finds_what_show_finds(tmp_path, path, stored):
    pixels = np.arange(60, dtype="u1").reshape(4, 5, 3)
    tfrio.write(path, [stored(pixels) | {"target": 9}], manifest=False)
    convert(path, f"{tmp_path}/out/")
    assert np.array_equal(PIL.Image.open(tmp_path / "out" / "9" / "000000.png"), pixels)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.ones((4, 4), "f4") / 3, "float32 pixels"),
        (np.ones((6, 8, 8), "u1"), "several images"),
    ],
)
def test_the_export_names_an_image_that_it_cannot_write(tmp_path, path, value, cause):
    tfrio.write(path, [{"scan": value}])
    with pytest.raises(tfrio.SchemaError, match=f"'scan'.*{cause}"):
        convert(path, f"{tmp_path}/out/")


def test_the_image_and_the_label_can_be_chosen(tmp_path, path):
    tfrio.write(path, [{"image": picture(), "mask": picture(seed=1), "label": 1, "site": "x"}])
    with pytest.warns(UserWarning, match="no place for 2 features: image, label"):
        convert(path, f"{tmp_path}/out/", image="mask", label="site")
    assert contents(tmp_path / "out") == {"x/000000.png": picture(seed=1)}
    with pytest.raises(tfrio.SchemaError, match=r"'sight'.*only 'site'"):
        convert(path, f"{tmp_path}/other/", label="sight")


def test_folders_are_named_after_the_classes(tmp_path):
    with pytest.warns(UserWarning, match="no place"):
        convert(FOLDER, f"{tmp_path}/out/", tfds_split="train", image="image")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a", "b", "c"]


def test_classes_are_not_merged_and_lost_numbers_are_pointed_out(tmp_path, path):
    classes = {"image/class/text": ["a/b", "a_b"], "image/class/label": [5, 6]}
    tfrio.write(path, {"image/encoded": picture(), **classes})
    with pytest.warns(UserWarning, match="no place for 1 features: image/class/label"):
        convert(path, f"{tmp_path}/out/")
    assert sorted(contents(tmp_path / "out")) == ["a_b-1/000001.png", "a_b/000000.png"]


def test_an_image_of_another_kind_is_left_out_only_if_asked(folder, path):
    (folder / "cat" / "scan.TIF").write_bytes(picture("TIFF"))
    with pytest.raises(tfrio.FormatError, match="scan.TIF.*on_error="):
        convert(folder, path)
    with pytest.warns(UserWarning, match="passed over.*scan.TIF"):
        assert convert(folder, path, on_error="skip") == {str(path): 3}


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_resizing_turns_a_photo_upright(tmp_path, path, mode):
    pixels = np.zeros((16, 16, 3), np.uint8)
    pixels[:8] = 255
    tags = PIL.Image.Exif()
    tags[0x0112] = 3  # upside down
    PIL.Image.fromarray(pixels).convert(mode).save(tmp_path / "a.jpg", exif=tags)
    convert(tmp_path / "a.jpg", path, resize=(16, 16))
    found = np.array(PIL.Image.open(io.BytesIO(rows(path)[0]["image/encoded"])))
    assert found[0].max() < 20 < 235 < found[-1].min()
