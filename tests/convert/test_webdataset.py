import io
import json
import tarfile

import numpy as np
import pytest

import tfrio
from tests.convert.samples import picture, rows
from tfrio.convert import convert

MEMBERS = {
    "./cats/1.jpg": picture("JPEG"),
    "./cats/1.cls": b"3",
    "./cats/1.txt": "naïve".encode(),
    "./cats/1.seg.png": picture(),
    "é" * 120 + ".cls": b"-1",
    "é" * 120 + ".json": b'{"a": 1}',
    "é" * 120 + ".pyd": b"",
}


def tar_of(path, members, mode="w"):
    with tarfile.open(path, mode, encoding="utf-8") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def members_of(path):
    with tarfile.open(path, encoding="utf-8") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_there_and_back(tmp_path, path, name):
    source = tar_of(tmp_path / name, MEMBERS, "w:gz" if name.endswith("gz") else "w")
    assert convert(source, path, from_format="webdataset") == {str(path): 2}
    assert rows(path)[0] == {
        "__key__": "./cats/1",
        "jpg": picture("JPEG"),
        "cls": 3,
        "txt": "naïve",
        "seg.png": picture(),
        "json": None,
        "pyd": None,
    }
    back = tmp_path / "back" / name
    assert convert(path, back, to_format="webdataset") == {str(back): 2}
    assert members_of(back) == MEMBERS
    assert back.read_bytes().startswith(b"\x1f\x8b") == name.endswith("gz")


def test_other_members_are_counted(tmp_path, path):
    source = tar_of(tmp_path / "a.tar", {"README": b"", "1.cls": b"0", "._1.cls": b"\0"})
    with pytest.warns(UserWarning, match="passed over 2 members.*README"):
        assert convert(source, path) == {str(path): 1}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("1.cls", b"cat")], r"1\.cls is not an integer.*schema="),
        ([("1.txt", b"\xff")], r"1\.txt is not UTF-8"),
        ([("1.cls", b"1"), ("1.cls", b"2")], r"'1\.cls' twice"),
        ([(f"{n}.{n}", b"") for n in range(1001)], "over 1000 different extensions"),
    ],
)
def test_bad_members_are_named(tmp_path, path, members, cause):
    with pytest.raises(tfrio.Error, match=rf"a\.tar.*{cause}"):
        convert(tar_of(tmp_path / "a.tar", members), path)


def test_a_schema_keeps_a_member_s_bytes(tmp_path, path):
    convert(tar_of(tmp_path / "a.tar", {"1.cls": b"cat"}), path, schema={"cls": tfrio.Bytes()})
    assert rows(path) == [{"__key__": "1", "cls": b"cat"}]


@pytest.mark.parametrize(
    "damage",
    [
        lambda tar: tar[:1024],
        lambda tar: tar[:1100],
        lambda tar: tar[:1537],
        lambda tar: tar[:1024] + b"x" + tar[1025:],
        lambda tar: tar + tar,
        lambda tar: b"not a tar file",
    ],
)
def test_no_damage_passes_for_the_end(tmp_path, path, damage):
    source = tar_of(tmp_path / "a.tar", {"1.cls": b"10", "2.cls": b"20"})
    source.write_bytes(damage(source.read_bytes()))
    with pytest.raises(tfrio.FormatError, match="not a whole tar file"):
        convert(source, path)


def test_other_records_get_extensions_that_say_how_to_decode_them(tmp_path, path):
    example = {"image": picture("JPEG"), "mask": picture(), "label": 2, "a/caption": "hi"}
    tfrio.write(path, [example | {"points": np.eye(2), "tags": ["x", "y"], "blob": b"\xff"}])
    convert(path, tmp_path / "a.tar")
    found = {
        name.removeprefix("000000000."): v for name, v in members_of(tmp_path / "a.tar").items()
    }
    assert np.array_equal(np.load(io.BytesIO(found.pop("points.npy"))), np.eye(2))
    assert json.loads(found.pop("tags.json")) == ["x", "y"]
    assert found == {
        "jpg": picture("JPEG"),
        "mask.png": picture(),
        "cls": b"2",
        "a_caption.txt": b"hi",
        "blob": b"\xff",
    }


def test_keys_stay_inside_and_apart(tmp_path, path):
    tfrio.write(path, {"__key__": ["../up", "/etc/x", "a.b", "k", "k"], "cls": range(5)})
    with pytest.warns(UserWarning, match="changed 4 keys"):
        convert(path, tmp_path / "a.tar")
    names = ["_/up.cls", "etc/x.cls", "a_b.cls", "k.cls", "k-4.cls"]
    assert list(members_of(tmp_path / "a.tar")) == names


def test_shards(tmp_path, path):
    def sizes():
        return {file.name: len(members_of(file)) for file in (tmp_path / "out").iterdir()}

    tfrio.write(path, {"cls": range(7)})
    dest = tmp_path / "out" / "a.tar"
    assert convert(path, dest, shards=3) == {str(dest): 7}
    assert sizes() == {"a-000000.tar": 3, "a-000001.tar": 2, "a-000002.tar": 2}
    with pytest.raises(FileExistsError):
        convert(path, dest, shards=2)
    convert(path, dest, max_bytes=5 * 1024, overwrite=True)
    assert sizes() == {"a-000000.tar": 4, "a-000001.tar": 3}
    convert(tmp_path / "out", tmp_path / "back")
    assert tfrio.read(tmp_path / "back")["cls"].tolist() == list(range(7))


def test_members_out_of_order_are_refused(tmp_path, path):
    source = tar_of(tmp_path / "a.tar", {"1.txt": b"a", "2.txt": b"b", "1.cls": b"0"})
    with pytest.raises(tfrio.FormatError, match="'1' are not neighbours.*--sort=name"):
        convert(source, path)


def test_extensions_have_no_letter_case(tmp_path, path):
    convert(tar_of(tmp_path / "a.tar", {"A.Seg.PNG": b"x", "b.seg.png": b"y"}), path)
    assert rows(path) == [{"__key__": "A", "seg.png": b"x"}, {"__key__": "b", "seg.png": b"y"}]


@pytest.mark.parametrize("code", ["007", "+1", "-0", str(2**63)])
def test_a_class_that_an_integer_would_change_stays_text(tmp_path, path, code):
    members = {"a.cls": code.encode(), "b.cls": b"7"}
    convert(tar_of(tmp_path / "a.tar", members), path)
    assert [row["cls"] for row in rows(path)] == [code, "7"]
    convert(path, tmp_path / "b.tar")
    assert members_of(tmp_path / "b.tar") == members


def tar_with_link(path, kind, target):
    with tarfile.open(path, "w:gz") as tar:
        for name in ("./blob", "a.bin"):
            member = tarfile.TarInfo(name)
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
        link = tarfile.TarInfo("b.bin")
        link.type, link.linkname = kind, target
        tar.addfile(link)
    return path


@pytest.mark.filterwarnings("ignore:passed over 1 members")
def test_a_hard_link_has_its_targets_bytes(tmp_path, path):
    for target, content in {"a.bin": b"a.bin", "blob": b"./blob"}.items():
        convert(tar_with_link(tmp_path / "a.tgz", tarfile.LNKTYPE, target), path, overwrite=True)
        assert [row["bin"] for row in rows(path)] == [b"a.bin", content]
    with pytest.raises(tfrio.FormatError, match="hard link to 'gone'"):
        convert(tar_with_link(tmp_path / "a.tgz", tarfile.LNKTYPE, "gone"), tmp_path / "b")
    with pytest.raises(tfrio.FormatError, match="--dereference"):
        convert(tar_with_link(tmp_path / "a.tgz", tarfile.SYMTYPE, "a.bin"), tmp_path / "b")


@pytest.mark.parametrize(
    "members",
    [
        {"voc/Annotations/a.xml": b"", "voc/JPEGImages/a.jpg": b""},
        {"train.csv": b"x", "test.csv": b"x"},
        {"README": b""},
    ],
)
def test_an_archive_of_another_dataset_is_not_taken_for_a_shard(tmp_path, path, members):
    with pytest.raises(tfrio.FormatError, match="unpack it"):
        convert(tar_of(tmp_path / "a.tar.gz", members, "w:gz"), path)
    if len(members) == 2:
        assert convert(tmp_path / "a.tar.gz", path, from_format="webdataset") == {str(path): 2}
