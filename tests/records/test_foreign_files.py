import bz2
import io
import lzma
import pickle
import struct
import tarfile

import numpy as np
import pytest

import tfrio
from tests.damage.files import compressed, outcome, shard_of
from tests.support import example, framed

LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 9\n"
)


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def as_tar(file):
    member = tarfile.TarInfo("a.tfrecord")
    member.size = len(framed(b"a"))
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member, io.BytesIO(framed(b"a")))


def as_hadoop(plain_size, chunk):
    return struct.pack(">II", plain_size, len(chunk)) + chunk


FOREIGN = [
    ("Git LFS pointer", LFS_POINTER),
    ("CSV", b"id,label\n1,cat\n2,dog\n"),
    ("CSV", b"\xef\xbb\xbfid;label\r\n1;cat\r\n"),
    ("CSV", b"80,81\n82,83\n84,85\n"),  # its first two bytes pass as a zlib header
    ("CSV", compressed(b"id,label\n1,cat\n2,dog\n", "gzip")),
    ("npz", saved(lambda file: np.savez(file, x=np.arange(3)))),
    ("npy", saved(lambda file: np.save(file, np.arange(3)))),
    ("Parquet", b"PAR1\x15\x04\x15\x30\x15\x2e\x4c\x15\x06" + bytes(40) + b"PAR1"),
    ("ArrayRecord", bytes.fromhex("83af70d10d884a3f") + bytes(56)),
    ("HTML", b"\n<!DOCTYPE html>\n<html><title>404</title></html>"),
    ("XML", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ("JSON", b'{"error": "not found"}'),
    ("text", b"Not Found"),
    ("no record framing", example(label=[1, 2, 3])),
    ("no record framing", compressed(example(image=[b"x" * 500]), "gzip")),
    ("record index", b"0 16\n16 19\n35 20\n"),
    ("tar archive", saved(as_tar)),
    ("xz", lzma.compress(framed(b"a"))),
    ("bzip2", bz2.compress(framed(b"a"))),
    ("Snappy", as_hadoop(19, b"\x13\x48" + framed(b"abc"))),
    ("Snappy", as_hadoop(300_000, b"\x80\x80\x0d\x48" + framed(b"abc"))),  # one chunk of several
    ("LZ4", as_hadoop(19, b"\xf0\x04" + framed(b"abc"))),
    ("Snappy", b"\xff\x06\x00\x00sNaPpY\x01\x17\x00\x00" + bytes(4) + framed(b"abc")),
    ("LZ4", bytes.fromhex("04224d18604082130000800a") + framed(b"abc")),
    ("LZMA", lzma.compress(framed(b"a"), lzma.FORMAT_ALONE)),
    ("7z", b"7z\xbc\xaf\x27\x1c\x00\x04" + bytes(range(24))),
    ("Avro", b"Obj\x01\x04\x14avro.codec\x08null"),
    ("SequenceFile", b"SEQ\x06\x19org.apache.hadoop.io.Text"),
    ("SQLite", b"SQLite format 3\x00\x10\x00\x01\x01"),
    ("RecordIO", bytes.fromhex("0a23d7ce18000000") + bytes(24)),
    ("safetensors", (56).to_bytes(8, "little") + b'{"x":{"dtype":"U8","shape":[0]}}'),
    ("gzip data", compressed(compressed(framed(b"a"), "gzip"), "gzip")),
    ("pickle", pickle.dumps({"a": list(range(9))})),
    ("not a TFRecord file", b"\xff" * 8 + b"\x01\x02\x03\x04" + bytes(30)),
]


@pytest.mark.parametrize(("kind", "content"), FOREIGN, ids=[kind for kind, _ in FOREIGN])
@pytest.mark.parametrize("use", [tfrio.read, lambda path: tfrio.open(path).count(), tfrio.index])
def test_the_error_says_what_the_file_looks_like(path, kind, content, use):
    path.write_bytes(content)
    is_refused_sooner = use is tfrio.index and content.startswith(b"\x1f\x8b")
    with pytest.raises(tfrio.Error if is_refused_sooner else tfrio.FormatError) as caught:
        use(path)
    assert ("uncompressed" if is_refused_sooner else kind) in str(caught.value)
    assert caught.value.path == str(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_pointer_in_place_of_one_shard_is_named(path, compression):
    tfrio.write(path, {"id": range(4)}, shards=2, compression=compression)
    shard_of(path, 1, 2).write_bytes(LFS_POINTER)
    records, error = outcome(path)
    assert (len(records), type(error)) == (2, tfrio.FormatError)
    assert "git lfs pull" in str(error)


@pytest.mark.parametrize("name", ["x.tfrecords", "x", "x.gz", "x.zlib"])
@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_compression_goes_by_content(tmp_path, name, compression):
    (tmp_path / name).write_bytes(compressed(framed(b"a", b"b"), compression))
    assert outcome(tmp_path / name) == ([b"a", b"b"], None)


@pytest.mark.parametrize("length", [376, 35_615, 40_056, 559_903])
def test_a_first_length_that_spells_a_magic_is_plain(path, length):
    path.write_bytes(framed(bytes(length)))
    assert outcome(path) == ([bytes(length)], None)
    for size in range(1, 14):
        path.write_bytes(framed(bytes(length))[:size])
        assert isinstance(outcome(path)[1], tfrio.CorruptError)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_the_wrong_compression_is_an_error(path, has_manifest):
    tfrio.write(path, [b"a"], compression="gzip", manifest=has_manifest)
    assert "looks like gzip" in str(outcome(path, compression=None)[1])
    assert "zlib stream is broken" in str(outcome(path, compression="ZLIB")[1])
