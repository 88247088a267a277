import io
import json

import numpy as np
import pytest

import tfrio
from tests.convert.samples import picture, rows
from tests.support import peak_of
from tfrio.convert import convert


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.fixture
def partitioned(tmp_path):
    files = {
        "day=1/city=S%C3%A3o/a.csv": "x\n1\n2\n",
        "day=2/city=none/empty.csv": "x\n",
        "day=10/city=__HIVE_DEFAULT_PARTITION__/a.csv": "x\n3\n",
        "_SUCCESS": "",
    }
    return make(tmp_path / "run=7", files)


def test_partition_folders_become_columns(partitioned, path):
    convert(partitioned, path)
    assert rows(path) == [
        {"x": 1, "day": 1, "city": "São"},
        {"x": 2, "day": 1, "city": "São"},
        {"x": 3, "day": 10, "city": None},
    ]
    convert(partitioned, path, columns=["day"], schema={"day": tfrio.Text()}, overwrite=True)
    assert rows(path) == [{"day": "1"}, {"day": "1"}, {"day": "10"}]


def test_a_glob_or_a_list_keeps_the_partition_columns_that_were_not_typed(partitioned, path):
    convert(partitioned, path)
    convert(partitioned / "*" / "*" / "*.csv", path.with_name("glob"))
    assert rows(path.with_name("glob")) == rows(path)
    convert(
        sorted(partitioned.glob("*/*/a.csv"), key=lambda p: len(str(p))), path.with_name("list")
    )
    assert rows(path.with_name("list")) == rows(path)


def test_a_stored_column_wins_over_a_folders_name(tmp_path, path):
    convert(make(tmp_path / "f", {"day=1/a.jsonl": '{"day": "Monday"}'}), path)
    assert rows(path) == [{"day": "Monday"}]


def test_each_table_embeds_the_files_beside_it(tmp_path, path):
    files = {
        "a/t.csv": "image,mask,y\nsub\\p.png,17,0\n./sub/p.png,,1\n",
        "a/sub/p.png": b"first",
        "a/17": b"\xff",
        "b/t.csv": "image,y\nsub/p.png,2\n",
        "b/sub/p.png": b"second",
    }
    convert(make(tmp_path, files) / "*" / "t.csv", path, embed=["image", "mask"])
    assert rows(path) == [
        {"image": b"first", "mask": b"\xff", "y": 0},
        {"image": b"first", "mask": None, "y": 1},
        {"image": b"second", "mask": None, "y": 2},
    ]


def test_lists_of_paths_and_declared_images(tmp_path, path):
    make(tmp_path, {"p.png": picture(), "q.wav": b"sound"})
    line = json.dumps({"image": str(tmp_path / "p.png"), "clips": ["q.wav", "q.wav"]}).encode()
    options = {"from_format": "jsonl", "embed": ["image", "clips"]}
    with pytest.raises(tfrio.Error, match="name one with images="):
        convert(io.BytesIO(line), path, **options)
    schema = {"image": tfrio.Image((3, 4, 3))}
    convert(io.BytesIO(line), path, images=tmp_path, schema=schema, **options)
    found = tfrio.open(path)[0]
    assert (found["image"].shape, found["clips"].tolist()) == ((3, 4, 3), [b"sound", b"sound"])
    assert picture() in path.read_bytes()


def test_an_npz_of_paths(tmp_path, path):
    np.savez(make(tmp_path, {"p": b"1"}) / "a.npz", path=["p", "p"], y=[1, 2])
    convert(tmp_path / "a.npz", path, embed="path")
    assert rows(path) == [{"path": b"1", "y": 1}, {"path": b"1", "y": 2}]
    with pytest.raises(tfrio.SchemaError, match="'y'.*column of paths"):
        convert(tmp_path / "a.npz", path, embed="y", overwrite=True)
    with pytest.raises(tfrio.SchemaError, match="no such column.*'path'"):
        convert(tmp_path / "a.npz", path, embed="paths", overwrite=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../secret", "outside the folder"),
        ("..\\secret", "outside the folder"),
        ("../in2/secret", "outside the folder"),
        ("{parent}/secret", "outside the folder"),
        pytest.param("link", "outside the folder", marks=pytest.mark.posix),
        ("absent", "no file 'absent'"),
        ("a\0b", "no file"),
        (".", "no file"),
    ],
)
def test_a_path_must_name_a_file_inside_the_folder(tmp_path, path, name, cause):
    lines = [json.dumps({"p": each}) for each in ("ok", name.format(parent=tmp_path))]
    make(tmp_path, {"secret": "x", "in2/secret": "x", "in/ok": "", "in/a.jsonl": "\n".join(lines)})
    if name == "link":
        (tmp_path / "in" / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(tfrio.FormatError, match=f"a.jsonl: record 1: feature 'p': .*{cause}"):
        convert(tmp_path / "in" / "a.jsonl", path, embed="p")
    assert not path.exists()


def test_embedded_files_are_not_all_held_at_once(tmp_path):
    class Nowhere(io.RawIOBase):
        def write(self, content):
            return len(content)

    make(tmp_path, {"big": bytes(2**20), "a.csv": "p\n" + "big\n" * 150})
    assert peak_of(lambda: convert(tmp_path / "a.csv", Nowhere(), embed="p")) < 80 * 2**20


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "npz", "tar"])
def test_each_format_takes_columns_from_folders(tmp_path, path, suffix):
    for day in (1, 2):
        tfrio.write(path, {"cls": [day * 10] * day})
        convert(path, tmp_path / "in" / f"day={day}" / f"a.{suffix}")
    convert(tmp_path / "in", path, columns=["cls", "day"], overwrite=True)
    assert rows(path) == [{"cls": 10, "day": 1}] + [{"cls": 20, "day": 2}] * 2


def test_an_id_without_an_extension_embeds_the_one_file_of_that_stem(tmp_path, path):
    files = {"t.csv": "id\nIMG_0\n1.2.3\n17\n", "f/IMG_0.jpg": b"a", "f/1.2.3.dcm": b"b"}
    make(tmp_path, files | {"f/17": b"c", "f/17.txt": b"no"})
    options = {"embed": "id", "images": tmp_path / "f", "overwrite": True}
    convert(tmp_path / "t.csv", path, **options)
    assert [row["id"] for row in rows(path)] == [b"a", b"b", b"c"]
    make(tmp_path, {"f/IMG_0.png": b"d"})
    with pytest.raises(tfrio.FormatError, match="could be IMG_0.jpg or IMG_0.png"):
        convert(tmp_path / "t.csv", path, **options)
    make(tmp_path, {"t.csv": "id\nIMG_9\n"})
    with pytest.raises(tfrio.FormatError, match="no file 'IMG_9'") as caught:
        convert(tmp_path / "t.csv", path, **options)
    assert "images=" not in str(caught.value)
