import io

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.convert.samples import payloads, picture, rows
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


def test_a_split_by_class_is_pointed_out(folder, path):
    with pytest.warns(UserWarning, match="add shuffle="):
        convert(folder, path, split={"a": 0.5, "b": 0.5})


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
    convert(path, tmp_path / "deep" / "out", to_format="images")
    written = contents(tmp_path).keys() - before.keys()
    assert len(written) == 16
    assert all(n.startswith("deep/out/") and n.count("/") == 3 and n.isprintable() for n in written)
    assert convert(tmp_path / "deep" / "out", tmp_path / "back") == {str(tmp_path / "back"): 16}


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
